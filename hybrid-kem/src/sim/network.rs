//! The nodes, the datagrams between them, and the clock.

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec;
use alloc::vec::Vec;
use core::fmt;
use core::time::Duration;

use rand_chacha::ChaCha8Rng;
use rand_core::{CryptoRng, SeedableRng};

use super::transmitter::Transmitter;
use super::{Faults, Node, Usage};
use crate::{Address, Event, Instant, Medium, NodeId, SendError, Transmit};

/// A datagram on its way.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Datagram {
    /// Its source.
    pub from: Address,
    /// Its destination.
    pub to: Address,
    /// Its contents.
    pub bytes: Vec<u8>,
    /// When its node sent it, on the [network's clock](Network::now).
    pub sent: Instant,
}

type Tap = Box<dyn FnMut(&mut Datagram) -> Vec<Duration>>;

/// Nodes of type `N`, known by the numbers that [`add`](Self::add) returns. Time jumps from one
/// arrival or deadline to the next, so a simulated day costs only the work done in it.
pub struct Network<N> {
    now: Instant,
    hosts: Vec<Host<N>>,
    routes: BTreeMap<[u8; Address::ENCODED_LEN], usize>,
    /// Keyed by arrival, then by the order of sending.
    in_flight: BTreeMap<(Instant, u64), Datagram>,
    wake_ups: BTreeSet<(Instant, usize)>,
    faults: Faults,
    medium: Option<Medium>,
    tap: Option<Tap>,
    rng: ChaCha8Rng,
    buffer: Vec<u8>,
    carried: u64,
}

struct Host<N> {
    node: N,
    address: Address,
    booted: Instant,
    awake: bool,
    transmitter: Transmitter,
    wake_up: Option<Instant>,
    data: Vec<(NodeId, Vec<u8>)>,
    events: Vec<(NodeId, Event)>,
}

impl<N: Node> Network<N> {
    /// An empty, clean network at time zero.
    pub fn new(seed: u64) -> Self {
        Self {
            now: Instant::ZERO,
            hosts: Vec::new(),
            routes: BTreeMap::new(),
            in_flight: BTreeMap::new(),
            wake_ups: BTreeSet::new(),
            faults: Faults::new(),
            medium: None,
            tap: None,
            rng: ChaCha8Rng::seed_from_u64(seed),
            buffer: vec![0; u16::MAX.into()],
            carried: 0,
        }
    }

    /// Boots a node at an address, with its clock at zero, and returns its number.
    pub fn add(&mut self, address: Address, node: N) -> usize {
        let (number, booted) = (self.hosts.len(), self.now);
        let (data, events) = (Vec::new(), Vec::new());
        self.hosts.push(Host {
            node,
            address,
            booted,
            awake: true,
            transmitter: Transmitter::default(),
            wake_up: None,
            data,
            events,
        });
        self.routes.insert(address.encode(), number);
        self.wake(number, Some(self.now));
        number
    }

    /// Replaces a node with a fresh one whose clock starts from zero again, and returns the old.
    pub fn reboot(&mut self, number: usize, node: N) -> N {
        self.hosts[number].booted = self.now;
        self.set_awake(number, true);
        core::mem::replace(&mut self.hosts[number].node, node)
    }

    /// A node that is not awake is not run and loses what is sent to it. Its clock goes on.
    pub fn set_awake(&mut self, number: usize, awake: bool) {
        self.hosts[number].awake = awake;
        self.wake(number, Some(self.now));
    }

    /// Gives a node another address, as a NAT does. Datagrams to the old one are lost.
    pub fn move_to(&mut self, number: usize, address: Address) {
        let old = core::mem::replace(&mut self.hosts[number].address, address);
        self.routes.remove(&old.encode());
        self.routes.insert(address.encode(), number);
    }

    /// Sets what happens to datagrams sent from now on.
    pub fn set_faults(&mut self, faults: Faults) {
        self.faults = faults;
    }

    /// Gives each node a transmitter on this medium, for the datagrams sent from now on.
    ///
    /// A datagram waits for the one before it, and arrives its airtime later than it would have.
    /// One that is over the medium's MTU, or that begins in the silence which the duty cycle asks
    /// for, is [refused](Usage::refused). Where datagrams are split, each frame can be lost.
    /// Transmitters do not collide, and a node hears while it sends.
    pub fn set_medium(&mut self, medium: Medium) {
        self.medium = Some(medium);
    }

    /// What a node has sent since it was added.
    pub fn usage(&self, number: usize) -> Usage {
        self.hosts[number].transmitter.usage()
    }

    /// Shows `tap` each datagram that a node's transmitter takes, before the faults. It may change
    /// the datagram, and returns an extra delay for each copy that goes on: none to drop it.
    pub fn set_tap(&mut self, tap: impl FnMut(&mut Datagram) -> Vec<Duration> + 'static) {
        self.tap = Some(Box::new(tap));
    }

    /// The network's time.
    pub fn now(&self) -> Instant {
        self.now
    }

    /// The time on a node's own clock.
    pub fn clock(&self, number: usize) -> Instant {
        Instant::ZERO + (self.now - self.hosts[number].booted)
    }

    /// The seeded generator, for making test keys.
    pub fn rng(&mut self) -> &mut impl CryptoRng {
        &mut self.rng
    }

    /// A node.
    pub fn node(&self, number: usize) -> &N {
        &self.hosts[number].node
    }

    /// Lends a node, with the time on its clock. It is run again before time moves on.
    pub fn with_node<T>(&mut self, number: usize, lend: impl FnOnce(&mut N, Instant) -> T) -> T {
        self.wake(number, Some(self.now));
        let now = self.clock(number);
        lend(&mut self.hosts[number].node, now)
    }

    /// Has a node seal `data` for a peer and send it.
    ///
    /// # Errors
    /// If the node refuses.
    pub fn send(&mut self, number: usize, peer: NodeId, data: &[u8]) -> Result<(), SendError> {
        let now = self.clock(number);
        self.wake(number, Some(self.now));
        let host = &mut self.hosts[number];
        let transmit = host.node.seal_for(now, peer, data, &mut self.buffer)?;
        self.carry(number, transmit);
        Ok(())
    }

    /// Makes a datagram arrive at once, untouched by the tap and the faults.
    pub fn inject(&mut self, from: Address, to: Address, bytes: &[u8]) {
        self.enqueue(
            self.now,
            Datagram {
                from,
                to,
                bytes: bytes.to_vec(),
                sent: self.now,
            },
        );
    }

    /// The data that a node has received since the last call, with each sender.
    pub fn take_data(&mut self, number: usize) -> Vec<(NodeId, Vec<u8>)> {
        core::mem::take(&mut self.hosts[number].data)
    }

    /// A node's events since the last call.
    pub fn take_events(&mut self, number: usize) -> Vec<(NodeId, Event)> {
        core::mem::take(&mut self.hosts[number].events)
    }

    /// Runs for this long.
    pub fn run_for(&mut self, span: Duration) {
        self.run_until(span, |_| false);
    }

    /// Runs until `done`, which is asked after every arrival and deadline, or for `limit`. Returns
    /// whether it was done.
    pub fn run_until(&mut self, limit: Duration, mut done: impl FnMut(&mut Self) -> bool) -> bool {
        let end = self.now + limit;
        while !done(self) {
            let arrival = self
                .in_flight
                .first_key_value()
                .map_or(Instant::NEVER, |(key, _)| key.0);
            let (wake_up, number) = self
                .wake_ups
                .first()
                .copied()
                .unwrap_or((Instant::NEVER, 0));
            let next = arrival.min(wake_up);
            self.now = next.clamp(self.now, end.max(self.now));
            if next > end || next == Instant::NEVER {
                return false;
            } else if wake_up <= arrival {
                self.run_node(number);
            } else if let Some((_, datagram)) = self.in_flight.pop_first() {
                self.deliver(datagram);
            }
        }
        true
    }

    fn deliver(&mut self, mut datagram: Datagram) {
        let Some(&number) = self.routes.get(&datagram.to.encode()) else {
            return;
        };
        let now = self.clock(number);
        let host = &mut self.hosts[number];
        if host.awake {
            let received = host.node.receive(now, datagram.from, &mut datagram.bytes);
            host.data
                .extend(received.map(|received| (received.peer, received.data.to_vec())));
            self.run_node(number);
        }
    }

    fn run_node(&mut self, number: usize) {
        if !self.hosts[number].awake {
            return self.wake(number, None);
        }
        let now = self.clock(number);
        self.hosts[number].node.advance(now, &mut self.rng);
        while let Some(transmit) = self.hosts[number].node.transmit(now, &mut self.buffer) {
            self.carry(number, transmit);
        }
        let host = &mut self.hosts[number];
        host.events
            .extend(core::iter::from_fn(|| host.node.event()));
        let deadline = host
            .node
            .deadline()
            .map(|at| host.booted.plus(at.as_millis()));
        self.wake(number, deadline);
    }

    fn wake(&mut self, number: usize, at: Option<Instant>) {
        let old = core::mem::replace(&mut self.hosts[number].wake_up, at);
        if old != at {
            old.map(|old| self.wake_ups.remove(&(old, number)));
            self.wake_ups.extend(at.map(|at| (at, number)));
        }
    }

    /// Sends the datagram that a node has written into the buffer.
    fn carry(&mut self, number: usize, Transmit { to, len, .. }: Transmit) {
        let host = &mut self.hosts[number];
        let Some(on_air) = host.transmitter.send(self.medium, self.now, len) else {
            return;
        };
        let mut datagram = Datagram {
            from: host.address,
            to,
            bytes: self.buffer[..len].to_vec(),
            sent: self.now,
        };
        let delays = self
            .tap
            .as_mut()
            .map_or_else(|| vec![Duration::ZERO], |tap| tap(&mut datagram));
        for extra in delays {
            let len = datagram.bytes.len();
            for _ in 0..self.faults.copies(len, on_air.frames, &mut self.rng) {
                let mut copy = datagram.clone();
                let delay = self.faults.carry(&mut copy.bytes, &mut self.rng);
                self.enqueue(on_air.until.plus(delay) + extra, copy);
            }
        }
    }

    fn enqueue(&mut self, arrival: Instant, datagram: Datagram) {
        self.carried += 1;
        self.in_flight.insert((arrival, self.carried), datagram);
    }
}

impl<N> fmt::Debug for Network<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Network")
            .field("now", &self.now)
            .field("nodes", &self.hosts.len())
            .field("in_flight", &self.in_flight.len())
            .finish_non_exhaustive()
    }
}
