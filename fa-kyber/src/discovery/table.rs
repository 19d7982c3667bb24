//! The peers that we have heard of, and whom to dial.

use core::time::Duration;

use super::Station;
use crate::Instant;
use crate::time::millis;

/// The wait after a peer's first dial, in milliseconds. It doubles this many times.
const FIRST_RETRY: u32 = 5000;
const DOUBLINGS: u8 = 6;

/// What we know of a peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum PeerState {
    /// ARP says that it is there. We have yet to dial, or its MAC is lower and it will.
    Heard,
    /// We have dialled, and will again until it links or expires.
    Dialling,
    /// The channel has authenticated it. It neither expires nor yields to any hint.
    Linked,
}

/// At most `N` peers, in the caller's memory. Each call takes time in proportion to `N`.
///
/// Of each pair, the node with the lower MAC address dials, so that two handshakes never cross.
#[derive(Clone, Debug)]
pub struct PeerTable<const N: usize> {
    own: Station,
    peers: [Option<Peer>; N],
    expiry: u32,
    dial_gap: u32,
    next_dial: Instant,
}

#[derive(Clone, Copy, Debug)]
struct Peer {
    station: Station,
    state: PeerState,
    dials: u8,
    heard: Instant,
    dial_at: Instant,
}

impl<const N: usize> PeerTable<N> {
    /// An empty table for the node `own`. Hints expire after five minutes, and dials are at least
    /// 100 ms apart.
    pub const fn new(own: Station) -> Self {
        Self {
            own,
            peers: [None; N],
            expiry: 300_000,
            dial_gap: 100,
            next_dial: Instant::from_millis(0),
        }
    }

    /// Sets how long a hint lasts unless it is heard again.
    #[must_use]
    pub const fn with_expiry(mut self, expiry: Duration) -> Self {
        self.expiry = millis(expiry);
        self
    }

    /// Sets the least time between two dials, which bounds the handshakes that forged ARP can cause.
    #[must_use]
    pub const fn with_dial_gap(mut self, gap: Duration) -> Self {
        self.dial_gap = millis(gap);
        self
    }

    /// Notes an unauthenticated claim that `station` exists. Returns whether the table holds it.
    ///
    /// A claim on our own or a linked peer's address is refused. Claims that contradict only each
    /// other are all kept, since any might be the true one. A full table drops the stalest hint,
    /// and never a linked peer.
    pub fn hint(&mut self, now: Instant, station: Station) -> bool {
        self.expire(now);
        if let Some(peer) = self
            .peers
            .iter_mut()
            .flatten()
            .find(|peer| peer.station == station)
        {
            peer.heard = now;
            return true;
        }
        let taken = |(other, state)| state == PeerState::Linked && station.shares_an_address(other);
        station.is_host()
            && !station.shares_an_address(self.own)
            && !self.peers().any(taken)
            && self.insert(now, station, PeerState::Heard)
    }

    /// Reports that the channel has authenticated a peer at `station`, whichever end dialled, or
    /// has seen it move there. Entries that claim either of its addresses are dropped.
    ///
    /// Returns `false` if `N` other peers are linked. The link is none the worse for that.
    pub fn linked(&mut self, now: Instant, station: Station) -> bool {
        for slot in &mut self.peers {
            slot.take_if(|peer| peer.station.shares_an_address(station));
        }
        self.insert(now, station, PeerState::Linked)
    }

    /// Reports that the link with `station` has ended. It becomes a fresh hint.
    pub fn unlinked(&mut self, now: Instant, station: Station) {
        for peer in self.peers.iter_mut().flatten() {
            if peer.station == station && peer.state == PeerState::Linked {
                *peer = Peer::new(now, station, PeerState::Heard);
            }
        }
    }

    /// Drops expired hints, and names the peer to dial now, if any.
    ///
    /// A peer that does not link is named again after 5 s, then 10 s, and so on up to 320 s.
    pub fn poll_dial(&mut self, now: Instant) -> Option<Station> {
        self.expire(now);
        let own = self.own;
        let peers = self.peers.iter_mut().flatten();
        let peer = peers
            .filter(|peer| peer.is_dialled_by(own))
            .min_by_key(|peer| peer.dial_at)?;
        if now < peer.dial_at.max(self.next_dial) {
            return None;
        }
        peer.state = PeerState::Dialling;
        peer.dial_at = now.plus(FIRST_RETRY << peer.dials);
        peer.dials = (peer.dials + 1).min(DOUBLINGS);
        self.next_dial = now.plus(self.dial_gap);
        Some(peer.station)
    }

    /// When [`poll_dial`](Self::poll_dial) next has something to do; `None` if it has no hints.
    pub fn next_deadline(&self) -> Option<Instant> {
        let hints = self
            .peers
            .iter()
            .flatten()
            .filter(|peer| peer.state != PeerState::Linked);
        hints
            .map(|peer| {
                let expires = peer.heard.plus(self.expiry);
                if peer.is_dialled_by(self.own) {
                    expires.min(peer.dial_at.max(self.next_dial))
                } else {
                    expires
                }
            })
            .min()
    }

    /// Every entry, in no particular order.
    pub fn peers(&self) -> impl Iterator<Item = (Station, PeerState)> {
        self.peers
            .iter()
            .flatten()
            .map(|peer| (peer.station, peer.state))
    }

    fn expire(&mut self, now: Instant) {
        for slot in &mut self.peers {
            slot.take_if(|peer| {
                peer.state != PeerState::Linked && now >= peer.heard.plus(self.expiry)
            });
        }
    }

    fn insert(&mut self, now: Instant, station: Station, state: PeerState) -> bool {
        let slots = self.peers.iter_mut();
        let unlinked = slots.filter(|slot| slot.is_none_or(|peer| peer.state != PeerState::Linked));
        // An empty slot sorts before every hint.
        let slot = unlinked.min_by_key(|slot| slot.map(|peer| peer.heard));
        slot.map(|slot| *slot = Some(Peer::new(now, station, state)))
            .is_some()
    }
}

impl Peer {
    fn new(now: Instant, station: Station, state: PeerState) -> Self {
        Self {
            station,
            state,
            dials: 0,
            heard: now,
            dial_at: now,
        }
    }

    fn is_dialled_by(&self, own: Station) -> bool {
        self.state != PeerState::Linked && own.mac < self.station.mac
    }
}
