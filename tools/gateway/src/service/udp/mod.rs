//! The service as a UDP server: framed on one socket, or transparent with a socket for each device.

mod hop;
mod posts;
mod window;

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
use self::window::Window;
use super::Status;
use crate::envelope::{self, Kind};
use crate::file;
use crate::host::{self, Warnings};
use crate::metrics::Metrics;
use crate::store::{Fed, Order, Outgoing, Request, Store, Topic};

/// The stored datagrams that go at once or await an acknowledgement. A service's socket holds a few
/// hundred by default, and nothing else slows a backlog down.
const BURST: usize = 64;
const BURST_BYTES: usize = 64 << 10;
const BURST_GAP: Duration = Duration::from_millis(2);
const RETRY_PAUSE: Duration = Duration::from_millis(200);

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
    /// What has been fed and needs no acknowledgement.
    stored: VecDeque<Outgoing>,
    window: Window,
    send_at: Instant,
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
            feed: store.feed(if table.messages {
                Order::ByDevice
            } else {
                Order::Stored
            }),
            stored: VecDeque::new(),
            window: Window::default(),
            send_at: Instant::now(),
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
            let may_send = self.window.may_send() || !self.stored.is_empty();
            let send_at = may_send.then_some(self.send_at);
            let due = self.window.deadline().into_iter().chain(send_at).min();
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
                Some(fed) = self.feed.recv() => fed.items.into_iter().for_each(|it| self.on_fed(it)),
                stored = self.posts.stored() => for (peer, token) in stored {
                    self.send(Kind::Acknowledgement, peer, &token.to_be_bytes());
                },
                () = async { sleep_until(due.unwrap_or_else(Instant::now)).await }, if due.is_some() => {
                    self.note_overdue();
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
                if self.window.acknowledge(peer, token) {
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

    fn on_fed(&mut self, item: Outgoing) {
        let has_token = matches!(item.topic, Topic::Uplink | Topic::Recovery | Topic::Result);
        match self.acknowledges && has_token {
            true => self.window.push(item),
            false => self.stored.push_back(item),
        }
    }

    fn note_overdue(&mut self) {
        while let Some(peer) = self.window.poll_overdue(Instant::now()) {
            if self.warnings.is_due("overdue") {
                warn!(
                    "the service has not acknowledged a datagram of {peer}, whose later ones wait"
                );
            }
        }
    }

    fn send_stored(&mut self) {
        let (mut count, mut bytes, now) = (0, 0, Instant::now());
        while self.send_at <= now
            && let Some(len) = self.send_with_token(now).or_else(|| self.send_once(now))
        {
            (count, bytes) = (count + 1, bytes + len);
            if count == BURST || bytes >= BURST_BYTES {
                self.send_at = self.send_at.max(now + BURST_GAP);
            }
        }
    }

    /// Returns the length of the data, if there was any to send.
    fn send_once(&mut self, now: Instant) -> Option<usize> {
        let item = self.stored.pop_front()?;
        let kind = match item.topic {
            Topic::Uplink => Some(Kind::Data),
            Topic::Recovery if !self.is_transparent => Some(Kind::Recovery),
            _ => None,
        };
        if kind.is_some_and(|kind| !self.send(kind, item.peer, &item.data)) {
            self.stored.push_front(item);
            self.send_at = now + RETRY_PAUSE;
            return None;
        }
        self.on_taken(item.seq.unwrap_or_default());
        Some(item.data.len())
    }

    /// Likewise.
    fn send_with_token(&mut self, now: Instant) -> Option<usize> {
        let item = self.window.poll_send(now)?;
        let (peer, mut data) = (
            item.peer,
            item.seq.unwrap_or_default().to_be_bytes().to_vec(),
        );
        let kind = match item.topic {
            Topic::Result => {
                data.extend(item.correlation.first_chunk().unwrap_or(&[0; 8]));
                Kind::Result
            }
            Topic::Recovery => Kind::RecoveryMessage,
            _ => Kind::Message,
        };
        data.extend(&item.data);
        self.send(kind, peer, &data);
        Some(data.len())
    }
}
