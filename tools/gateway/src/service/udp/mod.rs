//! The service as a UDP server: framed on one socket, or transparent with a socket for each device.

mod hop;
mod posts;

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use hybrid_kem::NodeId;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};
use tracing::{info, warn};

use self::hop::{Arrival, Hop};
use self::posts::Posts;
use super::Status;
use crate::envelope::{self, Kind};
use crate::file;
use crate::host::{self, Warnings};
use crate::metrics::Metrics;
use crate::store::{Fed, Outgoing, Request, Store, Topic};

/// The stored datagrams that go at once or await an acknowledgement. A service's socket holds a few
/// hundred by default, and nothing else slows a backlog down.
const BURST: usize = 64;
const BURST_BYTES: usize = 64 << 10;
const BURST_GAP: Duration = Duration::from_millis(2);
const RETRY_PAUSE: Duration = Duration::from_millis(200);
const RESEND_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Udp {
    /// Our address and the service's.
    addresses: (SocketAddr, SocketAddr),
    is_transparent: bool,
    /// Whether the service has asked for the kinds that are acknowledged.
    acknowledges: bool,
    /// The one framed socket has no key.
    hops: HashMap<Option<NodeId>, Hop>,
    arrivals: (mpsc::Sender<Arrival>, mpsc::Receiver<Arrival>),
    feed: mpsc::UnboundedReceiver<Fed>,
    stored: VecDeque<Outgoing>,
    send_at: Instant,
    /// At most one for each device, which keeps its messages in order. Each has its time to resend.
    unacknowledged: HashMap<NodeId, (Outgoing, Instant)>,
    posts: Posts,
    store: Store,
    metrics: Arc<Metrics>,
    warnings: Warnings,
}

impl Udp {
    pub(super) fn start(table: &file::Udp, store: Store, metrics: Arc<Metrics>) -> Result<Self> {
        let service = table.service.0.0;
        let bind = (table.bind).map_or(host::local_address_for(&[service]), |bind| bind.0.0);
        metrics.service_connected.set(1);
        let mut udp = Self {
            addresses: (bind, service),
            is_transparent: table.transparent,
            acknowledges: table.messages,
            hops: HashMap::new(),
            arrivals: mpsc::channel(256),
            feed: store.feed(),
            stored: VecDeque::new(),
            send_at: Instant::now(),
            unacknowledged: HashMap::new(),
            posts: Posts::new(store.clone()),
            store,
            metrics,
            warnings: Warnings::default(),
        };
        let hop = udp
            .hop(None)
            .with_context(|| format!("cannot bind {bind}"))?;
        let from = hop.local_addr()?;
        if table.transparent {
            udp.hops.clear();
            host::raise_file_limit();
            info!(%service, "forwarding over UDP, from a port for each device");
        } else {
            info!(%service, %from, "forwarding over UDP");
        }
        Ok(udp)
    }

    fn hop(&mut self, key: Option<NodeId>) -> std::io::Result<&Hop> {
        Ok(match self.hops.entry(key) {
            Entry::Occupied(hop) => hop.into_mut(),
            Entry::Vacant(place) => {
                let (arrivals, metrics) = (self.arrivals.0.clone(), self.metrics.clone());
                place.insert(Hop::open(self.addresses, key, arrivals, metrics)?)
            }
        })
    }

    fn send(&mut self, kind: Kind, peer: NodeId, data: &[u8]) -> bool {
        let sent = match self.is_transparent {
            true => self.hop(Some(peer)).map(|hop| hop.send(data)),
            false => (self.hop(None)).map(|hop| hop.send(&envelope::encode(kind, peer, data))),
        };
        match sent {
            Ok(false) if self.warnings.is_due("send") => {
                warn!("the service is not taking datagrams")
            }
            Err(ref error) if self.warnings.is_due("open") => {
                warn!("no socket for {peer}: {error}")
            }
            _ => {}
        }
        sent.unwrap_or(false)
    }

    fn send_plain(&mut self, kind: Kind, peer: NodeId, data: &[u8]) {
        self.metrics.plain_uplinks.inc();
        match self.send(kind, peer, data) {
            true => self.metrics.plain_forwarded.inc(),
            false => self.metrics.uplink_drops.inc(),
        }
    }

    pub(super) fn deliver(&mut self, peer: NodeId, topic: Topic, data: &[u8]) {
        match topic {
            Topic::Uplink => self.send_plain(Kind::Data, peer, data),
            Topic::Recovery => self.send_plain(Kind::Recovery, peer, data),
            // The gateway logs the progress of updates.
            _ => {}
        }
    }

    pub(super) fn announce(&mut self, peer: NodeId, status: Status) {
        match (status, self.is_transparent) {
            (Status::Up(_), false) => self.send_plain(Kind::Up, peer, &[]),
            (Status::Down(reason), false) => self.send_plain(Kind::Down, peer, reason.as_bytes()),
            (Status::Up(_), true) => {}
            (Status::Down(_), true) => _ = self.hops.remove(&Some(peer)),
        }
    }

    pub(super) async fn next(&mut self) -> (NodeId, Vec<u8>) {
        loop {
            let resend_at = self.unacknowledged.values().map(|it| it.1).min();
            let send_at = self.may_send().then_some(self.send_at);
            let due = resend_at.into_iter().chain(send_at).min();
            tokio::select! {
                Some((peer, datagram)) = self.arrivals.1.recv(), if self.posts.has_room() => {
                    let plain = match peer {
                        Some(peer) => Some((peer, datagram)),
                        None => self.on_framed(&datagram),
                    };
                    if let Some(plain) = plain {
                        return plain;
                    }
                }
                Some(fed) = self.feed.recv() => self.stored.extend(fed.items),
                stored = self.posts.stored() => for (peer, token) in stored {
                    self.send(Kind::Acknowledgement, peer, &token.to_be_bytes());
                },
                () = async { sleep_until(due.unwrap_or_else(Instant::now)).await }, if due.is_some() => {
                    self.resend();
                    self.send_stored();
                }
            }
        }
    }

    /// Returns the datagram's contents if they are a plain downlink.
    fn on_framed(&mut self, datagram: &[u8]) -> Option<(NodeId, Vec<u8>)> {
        let parts = envelope::decode(datagram);
        let token = parts
            .and_then(|it| it.2.split_first_chunk())
            .filter(|_| self.acknowledges);
        match (
            parts,
            token.map(|(token, data)| (i64::from_be_bytes(*token), data)),
        ) {
            (Some((Kind::Data, peer, data)), _) => return Some((peer, data.into())),
            (Some((Kind::Message, peer, _)), Some((token, data))) => {
                self.posts.push(peer, token, data);
            }
            (Some((Kind::Acknowledgement, peer, _)), Some((token, []))) => {
                if let Entry::Occupied(sent) = self.unacknowledged.entry(peer)
                    && sent.get().0.seq == Some(token)
                {
                    sent.remove();
                    self.on_taken(token);
                    self.send_stored();
                }
            }
            _ => self.metrics.on_malformed_downlink(),
        }
        None
    }

    fn on_taken(&self, seq: i64) {
        self.metrics.handed_over.inc();
        self.store.ask(Request::Taken(seq));
    }

    fn may_send(&self) -> bool {
        let is_free = |it: &Outgoing| !self.unacknowledged.contains_key(&it.peer);
        self.unacknowledged.len() < BURST && self.stored.front().is_some_and(is_free)
    }

    fn send_stored(&mut self) {
        let (mut count, mut bytes, now) = (0, 0, Instant::now());
        while self.may_send()
            && self.send_at <= now
            && let Some(item) = self.stored.pop_front()
        {
            (count, bytes) = (count + 1, bytes + item.data.len());
            let (peer, seq) = (item.peer, item.seq.unwrap_or_default());
            let plain = match item.topic {
                Topic::Uplink => Some(Kind::Data),
                Topic::Recovery if !self.is_transparent => Some(Kind::Recovery),
                _ => None,
            };
            if self.acknowledges && (plain.is_some() || item.topic == Topic::Result) {
                self.send_with_token(&item);
                (self.unacknowledged).insert(peer, (item, now + RESEND_INTERVAL));
            } else if plain.is_none_or(|kind| self.send(kind, peer, &item.data)) {
                self.on_taken(seq);
            } else {
                self.stored.push_front(item);
                self.send_at = now + RETRY_PAUSE;
            }
            if count == BURST || bytes >= BURST_BYTES {
                self.send_at = self.send_at.max(now + BURST_GAP);
            }
        }
    }

    fn resend(&mut self) {
        let now = Instant::now();
        let overdue = Vec::from_iter(self.unacknowledged.extract_if(|_, it| it.1 <= now));
        for (peer, (item, _)) in overdue {
            self.send_with_token(&item);
            (self.unacknowledged).insert(peer, (item, now + RESEND_INTERVAL));
        }
    }

    fn send_with_token(&mut self, item: &Outgoing) {
        let mut data = item.seq.unwrap_or_default().to_be_bytes().to_vec();
        let kind = match item.topic {
            Topic::Result => {
                data.extend(item.correlation.first_chunk().unwrap_or(&[0; 8]));
                Kind::Result
            }
            Topic::Recovery => Kind::RecoveryMessage,
            _ => Kind::Message,
        };
        data.extend(&item.data);
        self.send(kind, item.peer, &data);
    }
}
