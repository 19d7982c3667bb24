//! One node and its links to any number of peers. The endpoint only routes: it finds the peer or
//! the handshake that a call, a datagram or a timer is for, and lends it the [`Node`].
//!
//! Every change to a peer goes through [`Endpoint::with_peer`], and every change to a handshake
//! through `Handshakes::update`. Those two index the row afresh, so no rule has to.
//!
//! The steps of the calling order are not inlined: a caller's loop that took them all in would be
//! larger, and would hold all their frames on the stack at once.

mod accept;
mod layer;
mod random;
mod records;
mod setup;
#[cfg(test)]
mod tests;
mod timers;
mod transmit;
mod work;

use core::fmt;

use self::accept::Reply;
use self::random::{BootSecret, DialRandom};
pub use self::records::{Offload, OpenTicket};
pub use self::work::Work;
use crate::context::Context;
use crate::handshake::Handshake;
use crate::node::Node;
use crate::peer::PeerLink;
use crate::provider::{Provider, accepts};
use crate::storage::{HandshakeIndex, PeerIndex, Queue, Roots, Storage, Table, indexes};
use crate::wire::{Answer, Cookie, Packet, RecordType};
use crate::{
    Address, DropReason, Event, Failure, Instant, NodeId, RekeyPolicy, SendError, SessionInfo,
    Stats,
};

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
    node: Node<'k, P, S, R>,
    peers: S::Peers<PeerLink<'k, P, S, R>>,
    /// `None` until `work` has drawn it.
    secret: Option<BootSecret>,
    dial_random: DialRandom,
    replies: S::Cookies<Reply>,
    /// Who has each private root.
    roots: S::Roots,
    /// A driver holds a datagram that its medium has yet to take.
    unsent: bool,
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

impl<'k, P: Provider, S: Storage, R: RekeyPolicy> Endpoint<'k, P, S, R> {
    /// An endpoint that does nothing until it is configured. Being `const`, this can fill a
    /// `static` without passing over the stack.
    pub const fn new(provider: P) -> Self {
        Self {
            node: Node::new(provider),
            peers: Table::EMPTY,
            secret: None,
            dial_random: DialRandom::NEW,
            replies: Queue::EMPTY,
            roots: Roots::EMPTY,
            unsent: false,
        }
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
        Ok(self
            .route(now, from, datagram, false)?
            .map(|(received, _)| received))
    }

    /// As [`handle_datagram`](Self::handle_datagram), with the message layer's records too.
    #[inline]
    pub(crate) fn receive<'d>(
        &mut self,
        now: Instant,
        from: Address,
        datagram: &'d mut [u8],
    ) -> Result<Option<(Received<'d>, RecordType)>, DropReason> {
        self.route(now, from, datagram, true)
    }

    #[inline]
    fn route<'d>(
        &mut self,
        now: Instant,
        from: Address,
        datagram: &'d mut [u8],
        frames: bool,
    ) -> Result<Option<(Received<'d>, RecordType)>, DropReason> {
        self.advance(now);
        let outcome = match Packet::parse(datagram) {
            Ok(Packet::Record(header)) if header.messages && !frames => {
                Err(DropReason::UnknownType)
            }
            Ok(Packet::Record(header)) => {
                let kind = if header.messages {
                    RecordType::Frames
                } else {
                    RecordType::Data
                };
                self.on_record(from, &header, datagram)
                    .map(|data| data.zip(Some(kind)))
            }
            Ok(Packet::Hello(_) | Packet::Open(_) | Packet::Query(_)) if !accepts::<P>() => {
                Err(DropReason::UnknownPeer)
            }
            Ok(Packet::Hello(hello)) => self.on_hello(from, &hello, datagram).map(|()| None),
            Ok(Packet::Cookie(cookie)) => self.on_cookie(&cookie, datagram).map(|()| None),
            Ok(Packet::Open(open)) => self.on_open(from, &open, datagram).map(|()| None),
            Ok(Packet::Query(query)) => self.on_query(from, &query, datagram).map(|()| None),
            Ok(Packet::Answer(answer)) => self.on_answer(&answer, datagram).map(|()| None),
            Ok(Packet::Fragment(fragment)) => {
                self.with_handshake(fragment.sid, |it, buffer, hash, context| {
                    it.on_fragment(&fragment, datagram, buffer, hash, context)
                        .map(|()| None)
                })
            }
            Ok(Packet::Missing(missing)) => {
                self.with_handshake(missing.sid, |it, _, hash, context| {
                    it.on_missing(&missing, datagram, hash, context)
                        .map(|()| None)
                })
            }
            Err(reason) => Err(reason),
        };
        outcome.inspect_err(|&reason| self.node.stats.count_drop(reason))
    }

    /// Not inlined, which keeps the keys that it derives off the stack of every record.
    #[inline(never)]
    fn on_cookie(&mut self, cookie: &Cookie, datagram: &[u8]) -> Result<(), DropReason> {
        let attempt = self.node.handshakes.by_sid(cookie.initiator_sid);
        let (index, id) = attempt
            .map(|(index, it)| (index, it.peer()))
            .ok_or(DropReason::UnknownSession)?;
        self.with_peer(self.find(id), |peer, node| {
            peer.on_cookie(node, index, cookie, datagram)
        })
        .ok_or(DropReason::Duplicate)?
    }

    fn on_answer(&mut self, answer: &Answer, datagram: &[u8]) -> Result<(), DropReason> {
        let (attempt, found) = match self.node.handshakes.by_sid(answer.sid) {
            Some((index, attempt)) => (Some(index), self.find(attempt.peer())),
            None => (None, self.peers.find_sid(answer.sid)),
        };
        self.with_peer(found, |peer, node| {
            peer.on_answer(node, attempt, answer, datagram)
        })
        .ok_or(DropReason::UnknownSession)?
    }

    /// Lends the cold start with this session id, and its buffer.
    fn with_handshake<T>(
        &mut self,
        sid: u32,
        change: impl FnOnce(
            &mut Handshake<'k, P>,
            &mut [u8],
            &mut P::Hash,
            &mut Context,
        ) -> Result<T, DropReason>,
    ) -> Result<T, DropReason> {
        let node = &mut self.node;
        let (index, _) = node
            .handshakes
            .by_sid(sid)
            .ok_or(DropReason::UnknownSession)?;
        (node.handshakes)
            .update(index, |it, buffer| {
                change(it, buffer.as_mut(), node.provider.hash(), &mut node.context)
            })
            .ok_or(DropReason::UnknownSession)?
    }

    /// Whether [`poll_event`](Self::poll_event) has something to report.
    pub fn has_event(&self) -> bool {
        self.node.has_event()
    }

    /// The next event, and the peer that it concerns.
    pub fn poll_event(&mut self) -> Option<(NodeId, Event)> {
        self.node.poll_event()
    }

    /// The counters.
    pub fn stats(&self) -> &Stats {
        &self.node.stats
    }

    /// The handshakes and rekeys under way.
    pub fn handshakes(&self) -> usize {
        self.node.handshakes.len() as usize
    }

    /// The provider, for making a [`StaticKey`](crate::StaticKey) or reaching a back end.
    pub fn provider_mut(&mut self) -> &mut P {
        &mut self.node.provider
    }

    /// The session with a peer, if there is one, as of the last time given.
    pub fn session(&self, id: NodeId) -> Option<SessionInfo> {
        Some(self.peer(id)?.session()?.info(self.node.context.now))
    }

    /// The configured peers, and the fleet members that have a session.
    pub fn peers(&self) -> impl Iterator<Item = NodeId> {
        indexes(self.peers.end()).filter_map(|index| self.peers.get(index).map(PeerLink::id))
    }

    /// Makes a rekey due, whichever node leads. It stays due until the epoch changes, and data
    /// flows throughout.
    ///
    /// # Errors
    /// If there is no session.
    pub fn rekey(&mut self, now: Instant, peer: NodeId) -> Result<(), SendError> {
        self.advance(now);
        self.with_peer(self.find(peer), |peer, node| peer.rekey(&node.context))
            .ok_or(SendError::NotConnected)?
    }

    /// Lends a peer's policy, to read it or to feed it counters of the caller's own, and then asks
    /// it whether a rekey is due.
    pub fn lend_policy<T>(
        &mut self,
        now: Instant,
        id: NodeId,
        lend: impl FnOnce(&mut R) -> T,
    ) -> Option<T> {
        self.advance(now);
        self.with_peer(self.find(id), |peer, node| peer.lend_policy(lend, node))
    }

    /// Sends CLOSE, ends the session and any handshake, and stops dialling the peer until
    /// [`dial`](Self::dial). The session ends when CLOSE has been polled.
    pub fn close(&mut self, id: NodeId) {
        self.with_peer(self.find(id), |peer, _| peer.close());
        while let Some(index) = self.node.handshakes.of_peer(id, None) {
            self.end_handshake(index, None);
        }
    }

    fn find(&self, id: NodeId) -> Option<PeerIndex> {
        self.peers.find_id(id, None)
    }

    fn peer(&self, id: NodeId) -> Option<&PeerLink<'k, P, S, R>> {
        self.peers.get(self.find(id)?)
    }

    /// Lends the peer that a search has found, and indexes it afresh afterwards.
    fn with_peer<T>(
        &mut self,
        found: Option<PeerIndex>,
        change: impl FnOnce(&mut PeerLink<'k, P, S, R>, &mut Node<'k, P, S, R>) -> T,
    ) -> Option<T> {
        self.with_peer_unless_steady(found, |peer, node| (change(peer, node), false))
    }

    /// As [`with_peer`](Self::with_peer), for the packet path: `change` also says whether the peer's
    /// timers and exchanges are as they were, so that the usual record touches no index.
    #[inline]
    fn with_peer_unless_steady<T>(
        &mut self,
        found: Option<PeerIndex>,
        change: impl FnOnce(&mut PeerLink<'k, P, S, R>, &mut Node<'k, P, S, R>) -> (T, bool),
    ) -> Option<T> {
        let index = found?;
        let (peer, _) = self.peers.get_mut(index)?;
        let (outcome, steady) = change(peer, &mut self.node);
        if !steady || self.policy_is_sooner(index) {
            self.reindex(index);
        }
        Some(outcome)
    }

    /// Whether the policy wants to be asked before the deadline that its peer is indexed by.
    fn policy_is_sooner(&self, index: PeerIndex) -> bool {
        let indexed = self.peers.get(index).zip(self.peers.index_keys(index));
        indexed.is_some_and(|(peer, keys)| peer.policy_deadline(&self.node.context) < keys.deadline)
    }

    fn reindex(&mut self, index: PeerIndex) {
        match self.peers.get(index).filter(|peer| !peer.is_vacant()) {
            Some(peer) => self.peers.reindex(index, peer.index_keys(&self.node)),
            None => self.peers.remove(index),
        }
    }

    /// A [`Link`](crate::Link)'s peer.
    pub(crate) fn only_peer(&self) -> Option<NodeId> {
        self.peers.get(indexes(1).next()?).map(PeerLink::id)
    }

    /// Whether nothing is under way, due or unsent, for any peer. This visits every peer.
    pub(crate) fn is_idle(&self) -> bool {
        let mut peers = indexes(self.peers.end()).filter_map(|index| self.peers.get(index));
        !self.unsent
            && !self.has_transmit()
            && self.node.handshakes.len() == 0
            && peers.all(|peer| peer.is_idle(&self.node))
    }

    /// Whether the peer dialled the session that has this id.
    #[cfg(feature = "tokio")]
    pub(crate) fn is_responder(&self, sid: u32) -> bool {
        let peer = self
            .peers
            .find_sid(sid)
            .and_then(|index| self.peers.get(index));
        (peer.and_then(PeerLink::session)).is_some_and(|session| !session.binding().initiator)
    }

    /// The peer of the session that has this id.
    #[cfg(feature = "tokio")]
    pub(crate) fn peer_of(&self, sid: u32) -> Option<NodeId> {
        Some(self.peers.get(self.peers.find_sid(sid)?)?.id())
    }

    pub(crate) fn set_unsent(&mut self, unsent: bool) {
        self.unsent = unsent;
    }

    pub(crate) fn with_only_peer<T>(
        &mut self,
        change: impl FnOnce(&mut PeerLink<'k, P, S, R>, &mut Node<'k, P, S, R>) -> T,
    ) -> Option<T> {
        self.with_peer(indexes(1).next(), change)
    }

    /// Ends a handshake, through its peer unless that is a newcomer.
    fn end_handshake(&mut self, index: HandshakeIndex, failure: Option<Failure>) {
        let peer = self
            .node
            .handshakes
            .get(index)
            .and_then(|it| self.find(it.peer()));
        if self
            .with_peer(peer, |peer, node| peer.end_handshake(node, index, failure))
            .is_none()
        {
            self.node.end_handshake(index, failure);
        }
    }

    fn sid_in_use(&self, sid: u32) -> bool {
        self.peers.find_sid(sid).is_some() || self.node.handshakes.by_sid(sid).is_some()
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
            .field("id", &self.node.context.config.id)
            .field("peers", &self.peers.used())
            .field("handshakes", &self.node.handshakes.len())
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
