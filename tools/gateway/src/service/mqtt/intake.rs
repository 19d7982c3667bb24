//! The connection that takes downlinks from the broker and posts them to the store.
//!
//! All gateways on a prefix use one client id for it, in turn, under the lease. So the broker keeps
//! one queue in one order, and sends the next holder whatever the last had not acknowledged.

use std::mem::take;
use std::time::Duration;

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use super::Shared;
use super::codec::{Incoming, Publish, Version};
use super::connection::{Connection, RECONNECT_PAUSE};
use crate::store::{self, Downlink, Request, Standing};

/// The downlinks that may wait for the next transaction. After that the connection is not read.
const MAX_WAITING: usize = 512;

pub(super) async fn run(shared: &Shared) {
    let mut standing = shared.store.standing.clone();
    while standing
        .wait_for(|&it| it == Standing::HoldsLease)
        .await
        .is_ok()
    {
        tokio::select! {
            Err(error) = converse(shared) => {
                shared.set(&shared.is_subscribed, false);
                let error = error.to_string();
                shared.warn("intake", format_args!("cannot take downlinks from the broker: {error:?}"));
                tokio::time::sleep(RECONNECT_PAUSE).await;
            }
            _ = async { standing.wait_for(|&it| it != Standing::HoldsLease).await.is_ok() } => {
                shared.set(&shared.is_subscribed, false);
            }
        }
    }
    std::future::pending().await
}

/// MQTT promises to take 23 letters and digits (3.1.3.1).
fn client_id(prefix: &str) -> String {
    format!(
        "pqlinkmail{:x}",
        base16ct::HexDisplay(&Sha256::digest(prefix)[..6])
    )
}

async fn converse(shared: &Shared) -> Result<()> {
    let (broker, store) = (shared.broker(), &shared.store);
    let mut connection = Connection::open(&broker, &client_id(&broker.prefix), None).await?;
    let mut retries = tokio::time::interval(RECONNECT_PAUSE);
    // Acknowledgements go in the order of arrival (4.6), so those of ignored packets wait too.
    let (mut waiting, mut ids, mut posted_ids) = (Vec::<Downlink>::new(), Vec::new(), Vec::new());
    let (mut call, mut is_caught_up) = (None, false);
    // The store's time at the last post, as of now and of the last two PINGRESPs.
    let mut posted_at = [None; 3];
    loop {
        while waiting.len().max(ids.len()) < MAX_WAITING
            && let Some(packet) = connection.codec.read()?
        {
            match packet {
                Incoming::SubAck(_, granted) => on_suback(shared, granted),
                Incoming::Publish(publish) => {
                    ids.extend(publish.id);
                    waiting.extend(downlink(shared, &connection, &publish));
                }
                Incoming::Pong => {
                    // The broker has had those acknowledgements, so their packet ids may now stand
                    // for other downlinks.
                    if let Some(before) = posted_at[2].take() {
                        store.ask(Request::ForgetReceipts(before));
                    }
                    posted_at.rotate_right(1);
                }
                _ => {}
            }
        }
        if call.is_none() && waiting.len() + ids.len() > 0 {
            // A resumed session's repeats come first, and need their receipts until then.
            is_caught_up |= waiting
                .iter()
                .any(|it| it.packet.is_some() && !it.may_be_repeat);
            posted_ids = take(&mut ids);
            call = Some(store.call(|answer| Request::Post(take(&mut waiting), answer)));
            continue;
        }
        tokio::select! {
            progress = connection.progress(waiting.len().max(ids.len()) < MAX_WAITING) => progress?,
            answer = store::answer(&mut call) => {
                let now = answer.context("the lease has passed to another gateway")?;
                posted_at[0] = is_caught_up.then_some(now);
                posted_ids.drain(..).try_for_each(|id| connection.codec.acknowledge(id))?;
            }
            _ = retries.tick(), if !shared.is_subscribed.get() => {
                connection.codec.subscribe(1, &broker.downlink_filter(), true)?;
            }
        }
    }
}

pub(super) fn on_suback(shared: &Shared, granted: bool) {
    if !granted {
        let filter = shared.broker.borrow().downlink_filter();
        let message =
            format_args!("the broker refuses a subscription to {filter}; trying every second");
        shared.warn("subscription", message);
    }
    shared.set(&shared.is_subscribed, granted);
}

/// The downlink in a publication. One that holds none is counted.
pub(super) fn downlink(
    shared: &Shared,
    connection: &Connection,
    publish: &Publish,
) -> Option<Downlink> {
    // A stored copy of a retained command would be carried out again at each subscription, and an
    // empty one only clears that copy. MQTT 3.1.1 flags the first, and MQTT 5 as we use it the second.
    let is_command = match connection.codec.version {
        Version::V5 => !(publish.retain && publish.payload.is_empty()),
        Version::V311 => !(publish.retain || publish.payload.is_empty()),
    };
    let peer = publish
        .topic
        .rsplit('/')
        .nth(1)
        .and_then(|id| id.parse().ok());
    let Some(peer) = peer.filter(|_| is_command) else {
        shared.metrics.on_malformed_downlink();
        shared.warn(
            "downlink",
            "ignored a downlink that is retained, empty or for no valid id",
        );
        return None;
    };
    Some(Downlink {
        peer,
        data: publish.payload.to_vec(),
        expiry: publish.expiry.map(|it| Duration::from_secs(it.into())),
        correlation: publish.correlation.to_vec(),
        packet: publish.id.map(i64::from),
        may_be_repeat: publish.dup,
    })
}
