//! The service as an MQTT broker. A thread of its own keeps two connections: the gateway's, on which
//! it publishes, and while it holds the lease the one that takes the downlinks for all gateways.

mod backlog;
mod broker;
mod codec;
mod connection;
mod intake;
mod presence;
mod publisher;

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use hybrid_kem::NodeId;
use serde_json::json;
use tokio::sync::{mpsc, watch};
use tracing::{info, warn};

pub(crate) use self::broker::Broker;
pub(crate) use self::codec::Version;
use self::publisher::Publisher;
use super::Status;
use crate::host::{self, Warnings};
use crate::metrics::Metrics;
use crate::store::{Outgoing, Standing, Store, Topic};

/// The plain records that may wait between the threads, each way.
const CHANNEL_LEN: usize = 16_384;

/// A plain downlink, or why the gateway must stop.
type Arrival = Result<(NodeId, Vec<u8>)>;

/// The packet path's side.
pub(crate) struct Mqtt {
    /// For the next connection, with a password or certificate that may have been reloaded.
    broker: watch::Sender<Broker>,
    plain: mpsc::Sender<Outgoing>,
    arrivals: mpsc::Receiver<Arrival>,
    metrics: Arc<Metrics>,
    warnings: Warnings,
}

impl Mqtt {
    pub(super) fn start(broker: Broker, store: Store, metrics: Arc<Metrics>) -> Result<Self> {
        let (plain, queue) = mpsc::channel(CHANNEL_LEN);
        let (sender, arrivals) = mpsc::channel(CHANNEL_LEN);
        let (broker, receiver) = watch::channel(broker);
        let shared = Shared {
            broker: receiver,
            store,
            metrics: metrics.clone(),
            is_publishing: Cell::new(false),
            is_subscribed: Cell::new(false),
            warnings: RefCell::default(),
        };
        let runtime = host::runtime()?;
        let run = async move || {
            tokio::select! {
                () = Publisher::new(&shared, queue, sender).run() => {}
                () = intake::run(&shared) => {}
                () = shared.follow_the_lease() => {}
            }
        };
        let thread = std::thread::Builder::new().name("mqtt".into());
        thread.spawn(move || runtime.block_on(run()))?;
        Ok(Self {
            broker,
            plain,
            arrivals,
            metrics,
            warnings: Warnings::default(),
        })
    }

    pub(super) fn reload(&self, broker: Broker) {
        self.broker.send_replace(broker);
    }

    pub(super) fn deliver(&mut self, peer: NodeId, topic: Topic, data: Vec<u8>) {
        self.metrics.plain_uplinks.inc();
        if self
            .plain
            .try_send(Outgoing::new(peer, topic, data))
            .is_err()
        {
            self.metrics.uplink_drops.inc();
            if self.warnings.is_due("uplink") {
                warn!("dropped a plain uplink: neither the broker nor the store keeps up");
            }
        }
    }

    pub(super) fn on_dropped(&self) {
        self.metrics.plain_uplinks.inc();
        self.metrics.uplink_drops.inc();
    }

    pub(super) fn announce(&mut self, peer: NodeId, status: Status) {
        let gateway = self.broker.borrow().name.clone();
        let (state, reason, serial) = match status {
            Status::Up(serial) => ("up", None, serial),
            Status::Down(reason) => ("down", Some(reason), None),
        };
        let status =
            json!({ "gateway": gateway, "reason": reason, "serial": serial, "state": state });
        self.deliver(peer, Topic::Status, status.to_string().into());
    }

    pub(super) fn is_behind(&self) -> bool {
        self.plain.capacity() < CHANNEL_LEN / 2
    }

    pub(super) async fn next(&mut self) -> Arrival {
        let arrival = self.arrivals.recv().await;
        arrival.context("the MQTT client has stopped")?
    }

    pub(super) async fn stop(mut self) {
        drop(self.plain);
        let ended = async { while self.arrivals.recv().await.is_some() {} };
        _ = tokio::time::timeout(Duration::from_secs(15), ended).await;
    }
}

/// What the two connections share.
struct Shared {
    broker: watch::Receiver<Broker>,
    store: Store,
    metrics: Arc<Metrics>,
    is_publishing: Cell<bool>,
    /// Whether either connection has the subscription to downlinks.
    is_subscribed: Cell<bool>,
    warnings: RefCell<Warnings>,
}

impl Shared {
    fn broker(&self) -> Broker {
        self.broker.borrow().clone()
    }

    fn warn(&self, kind: &'static str, message: impl std::fmt::Display) {
        if self.warnings.borrow_mut().is_due(kind) {
            warn!("{message}");
        }
    }

    fn set(&self, flag: &Cell<bool>, value: bool) {
        flag.set(value);
        self.update_health();
    }

    fn update_health(&self) {
        let is_anothers = *self.store.standing.borrow() == Standing::AwaitsLease;
        let is_connected = self.is_publishing.get() && (self.is_subscribed.get() || is_anothers);
        let was_connected = self.metrics.service_connected.get() == 1;
        self.metrics.service_connected.set(is_connected.into());
        if is_connected && !was_connected {
            info!("connected to the broker");
        }
    }

    async fn follow_the_lease(&self) {
        let mut standing = self.store.standing.clone();
        while standing.changed().await.is_ok() {
            self.update_health();
        }
        std::future::pending().await
    }
}
