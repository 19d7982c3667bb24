//! The state machine: one node and its links to any number of peers.
//!
//! Each peer has a row in one table, and each handshake or rekey borrows a row, with its buffer,
//! in another. Whatever changes a row then *settles* it, which files it again under its
//! session ids, deadline and pending output. The modules follow the protocol: `dial` and `accept` are the
//! two sides of a cold start, `handshake` is what they share, and `records` and `rekey` are a
//! session's life.

mod accept;
mod dial;

mod handshake;
mod offload;
mod peers;
mod records;
mod rekey;
mod suspend;
#[cfg(test)]
mod tests;
mod timers;
mod transmit;
mod trust;
mod work;

use core::fmt;

use self::handshake::Handshake;
pub use self::offload::{Offload, OpenTicket};
pub use self::peers::Peer;
use self::peers::PeerState;
pub use self::work::Work;
use crate::context::Context;
use crate::event::bump;
use crate::fleet::Issuer;
use crate::provider::{HandshakeBuffer, Provider, accepts};
use crate::storage::{List, Queue, Storage, Table};
use crate::wire::{HELLO_LEN, Packet};
use crate::{Address, Config, ConfigError, DropReason, Event, Instant, NodeId, RekeyPolicy, Stats};

/// One node with links to many peers. For a single peer, see [`Link`](crate::Link).
///
/// `P` names the algorithms, `S` the [storage](crate::storage) and `R` each peer's
/// [`RekeyPolicy`]; `'k` is the life of borrowed keys and credentials.
///
/// # Calling order
///
/// [`configure`](Self::configure) it, then [`set_peer`](Self::set_peer) or
/// [`accept_fleet`](Self::accept_fleet). From then on, loop:
///
/// 1. [`handle_timeout`](Self::handle_timeout);
/// 2. [`work`](Self::work), while it returns true;
/// 3. [`poll_transmit`](Self::poll_transmit) and [`poll_event`](Self::poll_event), until empty;
/// 4. wait for a datagram to give to [`handle_datagram`](Self::handle_datagram), for data to
///    [`seal`](Self::seal), or for [`next_deadline`](Self::next_deadline).
///
/// Only `work` does KEM and signature operations, one a call, and only it needs a generator. To
/// keep those off the packet path, use [`take_work`](Self::take_work) in its place.
pub struct Endpoint<'k, P: Provider, S: Storage, R = ()> {
    provider: P,
    context: Context,
    peers: S::Peers<PeerState<'k, P, S, R>>,
    handshakes: S::Handshakes<Handshake<'k, P>, HandshakeBuffer<P>>,
    /// Numbers the handshakes, so that work that comes back late finds its own.
    serial: u32,
    /// The handshakes that this node dialled.
    attempts: u32,
    /// Where the next search for a slot to evict begins.
    eviction_cursor: u32,
    issuers: S::Keys<Issuer<'k>>,
    /// A Unix time in seconds, and when it was so.
    calendar: Option<(u64, Instant)>,
    /// The address is encoded, so that no padding carries bytes from the stack in here.
    cookies: S::Cookies<([u8; Address::ENCODED_LEN], [u8; HELLO_LEN])>,
    events: S::Events<(NodeId, Event)>,
    stats: Stats,
}

/// Data from an authenticated peer, decrypted where the datagram lay.
#[non_exhaustive]
pub struct Received<'a> {
    /// The sender.
    pub peer: NodeId,
    /// The data, which may be empty.
    pub data: &'a mut [u8],
}

/// A datagram to send: the first `len` bytes of the caller's buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[must_use = "the datagram is not sent until the caller sends it"]
#[non_exhaustive]
pub struct Transmit {
    /// Where it goes.
    pub to: Address,
    /// Its length.
    pub len: usize,
}

impl<P: Provider, S: Storage, R: RekeyPolicy> Endpoint<'_, P, S, R> {
    /// An endpoint that does nothing until it is configured. Being `const`, this can fill a
    /// `static` without passing over the stack.
    pub const fn new(provider: P) -> Self {
        Self {
            provider,
            context: Context::UNSET,
            peers: Table::EMPTY,
            handshakes: Table::EMPTY,
            serial: 0,
            attempts: 0,
            eviction_cursor: 0,
            issuers: List::EMPTY,
            calendar: None,
            cookies: Queue::EMPTY,
            events: Queue::EMPTY,
            stats: Stats::ZERO,
        }
    }

    /// Sets the node's id, timers and limits. Live sessions keep their MTU and take the rest; for
    /// that, this visits every peer.
    ///
    /// # Errors
    /// If a setting is out of range, or the id changes while there are peers.
    pub fn configure(&mut self, config: Config) -> Result<(), ConfigError> {
        config.check()?;
        if config.id != self.context.config.id && self.peers.used() > 0 {
            return Err(ConfigError::IdChanged);
        }
        self.context.config = config;
        (0..self.peers.end()).for_each(|row| self.settle_peer(row));
        Ok(())
    }

    /// Takes one datagram, and returns its data if it is a valid data record. The datagram is
    /// decrypted in place, and may be garbled if it is dropped.
    ///
    /// # Errors
    /// Says why the datagram was dropped, as [`stats`](Self::stats) also does. That is routine on
    /// any network, and is no reason to stop.
    #[inline]
    pub fn handle_datagram<'d>(
        &mut self,
        now: Instant,
        from: Address,
        datagram: &'d mut [u8],
    ) -> Result<Option<Received<'d>>, DropReason> {
        self.context.advance(now);
        let outcome = match Packet::parse(datagram) {
            Ok(Packet::Record(header)) => self.on_record(from, &header, datagram),
            Ok(Packet::Hello(_) | Packet::Open(_)) if !accepts::<P>() => {
                Err(DropReason::UnknownPeer)
            }
            Ok(Packet::Hello(hello)) => self.on_hello(from, &hello, datagram).map(|()| None),
            Ok(Packet::Cookie(cookie)) => self.on_cookie(&cookie, datagram).map(|()| None),
            Ok(Packet::Open(open)) => self.on_open(from, &open, datagram).map(|()| None),
            Ok(Packet::Fragment(fragment)) => self.on_fragment(&fragment, datagram).map(|()| None),
            Err(reason) => Err(reason),
        };
        outcome.inspect_err(|&reason| self.stats.count_drop(reason))
    }

    /// Whether [`poll_event`](Self::poll_event) has something to report.
    pub fn has_event(&self) -> bool {
        !self.events.is_drained()
    }

    /// The next event, and the peer that it concerns.
    pub fn poll_event(&mut self) -> Option<(NodeId, Event)> {
        self.events.get()
    }

    /// The counters.
    pub fn stats(&self) -> &Stats {
        &self.stats
    }

    /// The handshakes and rekeys under way.
    pub fn handshakes(&self) -> usize {
        self.handshakes.used() as usize
    }

    /// The provider, for making a [`StaticKey`](crate::StaticKey) or reaching a back end.
    pub fn provider_mut(&mut self) -> &mut P {
        &mut self.provider
    }

    fn emit(&mut self, peer: NodeId, event: Event) {
        #[cfg(feature = "defmt")]
        defmt::debug!("{}: {}", peer, event);
        #[cfg(feature = "log")]
        log::debug!("{peer}: {event}");
        match event {
            Event::Up(_) => bump(&mut self.stats.sessions),
            Event::Rekeyed { .. } => bump(&mut self.stats.rekeys),
            Event::HandshakeFailed(_) | Event::RekeyFailed(_) => bump(&mut self.stats.failures),
            Event::Unanswered | Event::Down(_) => {}
        }
        if !self.events.put((peer, event)) {
            // The newest events tell how things stand.
            self.events.get();
            _ = self.events.put((peer, event));
            bump(&mut self.stats.events_lost);
        }
    }

    fn sid_in_use(&self, sid: u32) -> bool {
        self.peers.find_sid(sid).is_some() || self.handshakes.find_sid(sid).is_some()
    }

    /// The first session id from `sid` on that is free.
    fn unused_sid(&self, mut sid: u32) -> u32 {
        while self.sid_in_use(sid) {
            sid = sid.wrapping_add(1);
        }
        sid
    }
}

impl<P: Provider + Default, S: Storage, R: RekeyPolicy> Default for Endpoint<'_, P, S, R> {
    fn default() -> Self {
        Self::new(P::default())
    }
}

impl<P: Provider, S: Storage, R> fmt::Debug for Endpoint<'_, P, S, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint")
            .field("id", &self.context.config.id)
            .field("peers", &self.peers.used())
            .field("handshakes", &self.handshakes.used())
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Received<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Received")
            .field("peer", &self.peer)
            .field("len", &self.data.len())
            .finish()
    }
}
