//! The peer table: who may dial or be dialled, and with which keys.

use core::time::Duration;

use super::Endpoint;
use crate::keys::KeySetId;
use crate::provider::{CipherKey, Provider, accepts, links};
use crate::session::Session;
use crate::storage::{Filing, List, Storage, Table};
use crate::{
    Address, ConfigError, DownReason, Event, Failure, Instant, KeySet, NodeId, Observation,
    Pattern, RekeyPolicy, SessionInfo,
};

/// A peer's id, which of the two nodes dials, and the policy that rotates their keys.
#[derive(Clone, Debug)]
pub struct Peer<R = ()> {
    pub(crate) id: NodeId,
    dial: Option<Address>,
    accept: bool,
    policy: R,
}

impl Peer {
    /// A peer that this node dials, and dials again whenever the link is down.
    pub const fn dial(id: NodeId, address: Address) -> Self {
        Self {
            id,
            dial: Some(address),
            accept: false,
            policy: (),
        }
    }

    /// A peer that dials this node.
    pub const fn accept(id: NodeId) -> Self {
        Self {
            id,
            dial: None,
            accept: true,
            policy: (),
        }
    }

    /// A peer that this node both dials and accepts. All its key sets need private roots.
    pub const fn dial_and_accept(id: NodeId, address: Address) -> Self {
        Self {
            id,
            dial: Some(address),
            accept: true,
            policy: (),
        }
    }

    /// Rotates this link's keys when `policy` says so, as well as at the limits. For a policy that
    /// keeps keys for over 30 minutes, raise the [soft age](crate::Config::with_key_age) at both nodes.
    pub const fn with_policy<R: RekeyPolicy>(self, policy: R) -> Peer<R> {
        Peer {
            id: self.id,
            dial: self.dial,
            accept: self.accept,
            policy,
        }
    }
}

/// A row of the peer table.
///
/// A fleet member that was never configured is a *guest*: it has no key sets, and keeps its row
/// only while it has a session. The key sets and policy for guests are in a row under this node's
/// own id, which no peer can have.
///
/// The order is fixed, with small fields between the large ones: the compiler then writes each large
/// one straight into a new row, and not by way of two kilobytes of stack.
#[repr(C)]
pub(super) struct PeerState<'k, P: Provider, S: Storage, R> {
    /// No attempt starts before this; `NEVER` after `close` or `suspend`.
    pub(super) dial_at: Instant,
    pub(super) failures: u8,
    pub(super) keys: S::Keys<KeySet<'k, P>>,
    /// The key set that the next HELLO offers, modulo their number.
    pub(super) next_key_set: usize,
    pub(super) peer: Peer<R>,
    /// With a private root, the clock of the last cookie that led to a session.
    pub(super) last_cookie: Instant,
    pub(super) session: Option<Session<CipherKey<P>>>,
}

impl<P: Provider, S: Storage, R: RekeyPolicy> PeerState<'_, P, S, R> {
    pub(super) fn id(&self) -> NodeId {
        self.peer.id
    }

    pub(super) fn dial_address(&self) -> Option<Address> {
        self.peer.dial
    }

    pub(super) fn dials(&self, address: &Address) -> bool {
        matches!(&self.peer.dial, Some(dialled) if dialled == address)
    }

    pub(super) fn policy(&mut self) -> &mut R {
        &mut self.peer.policy
    }

    /// When the policy wants to be asked again.
    #[inline]
    pub(super) fn policy_deadline(&self) -> Instant {
        let waiting = self
            .session
            .as_ref()
            .is_some_and(|session| session.due.is_none());
        self.peer
            .policy
            .next_deadline()
            .filter(|_| waiting)
            .unwrap_or(Instant::NEVER)
    }

    /// Tells the policy. Returns whether that made a rekey due.
    #[inline]
    pub(super) fn observe(&mut self, now: Instant, observation: Observation) -> bool {
        let reason = self.peer.policy.observe(now, observation);
        let Some(session) = self.session.as_mut().filter(|it| it.due.is_none()) else {
            return false;
        };
        session.due = reason;
        reason.is_some()
    }
}

impl<'k, P: Provider, S: Storage, R: RekeyPolicy> Endpoint<'k, P, S, R> {
    /// Adds a peer or replaces its settings. Its session and handshakes go on if their key set is
    /// among the new ones, even with a renewed credential, and end otherwise. The new policy learns
    /// the age of the key in use, but counts its bytes from zero.
    ///
    /// # Errors
    /// If the ids are equal, the key sets are unusable, or there is no room.
    pub fn set_peer(
        &mut self,
        peer: Peer<R>,
        keys: impl IntoIterator<Item = KeySet<'k, P>>,
    ) -> Result<(), ConfigError> {
        self.check_configured()?;
        let mut list = List::EMPTY;
        self.check_peer(self.context.config.id, &peer, keys, &mut list)?;
        self.install(peer, list)
    }

    /// Accepts any node that shows a credential from a [trusted](Self::trust_issuer) issuer under
    /// one of these fleet key sets, unless its id is configured with psk or pinned keys or is
    /// dialled. Each gets a copy of `policy`. An empty list accepts none.
    ///
    /// This replaces the earlier list, and visits every peer to end the sessions that it leaves out.
    ///
    /// # Errors
    /// If a key set is unusable, private or of another pattern, or there is no room.
    pub fn accept_fleet(
        &mut self,
        keys: impl IntoIterator<Item = KeySet<'k, P>>,
        policy: R,
    ) -> Result<(), ConfigError> {
        self.check_configured()?;
        let mut list: S::Keys<_> = List::EMPTY;
        self.collect(keys, true, &mut list)?;
        let sets = || list.items().iter();
        if sets().any(|keys| keys.suite.pattern() != Pattern::Fleet) {
            return Err(ConfigError::WrongPattern);
        } else if sets().any(|keys| keys.private) {
            return Err(ConfigError::RootNotShared);
        }
        self.install(
            Peer::accept(self.context.config.id).with_policy(policy),
            list,
        )?;
        self.review_all();
        Ok(())
    }

    /// Forgets a peer, ending its session and handshakes without a word to it. Returns whether it
    /// was there. A fleet member can dial again unless it is revoked.
    pub fn remove_peer(&mut self, id: NodeId) -> bool {
        let Some(row) = self.peer_row(id).filter(|_| id != self.context.config.id) else {
            return false;
        };
        self.forget(row, id);
        true
    }

    fn forget(&mut self, row: u32, id: NodeId) {
        self.end_handshakes(id, Some(Failure::KeysRemoved));
        self.end_session(row, DownReason::KeysRemoved);
        self.peers.remove(row);
    }

    /// Dials a configured peer at this address from now on, also after [`close`](Self::close).
    /// A session that is answering goes on where it is.
    ///
    /// # Errors
    /// If the peer is unknown, or is also accepted and has a root that is not private.
    pub fn dial(&mut self, id: NodeId, address: Address) -> Result<(), ConfigError> {
        let row = self.peer_row(id).filter(|_| id != self.context.config.id);
        let row = row.ok_or(ConfigError::UnknownPeer)?;
        let state = self
            .peers
            .get_mut(row)
            .filter(|it| !it.keys.items().is_empty());
        let state = state.ok_or(ConfigError::UnknownPeer)?;
        if state.peer.accept && !all_private(state.keys.items()) {
            return Err(ConfigError::RootNotPrivate);
        }
        if state.peer.dial.replace(address) != Some(address) || state.dial_at == Instant::NEVER {
            (state.dial_at, state.failures) = (Instant::ZERO, 0);
        }
        self.review(id);
        Ok(())
    }

    /// Sends CLOSE, ends the session and any handshake, and stops dialling the peer until
    /// [`dial`](Self::dial). The session ends when CLOSE has been polled.
    pub fn close(&mut self, id: NodeId) {
        self.end_handshakes(id, None);
        let Some(row) = self.peer_row(id) else { return };
        if let Some(state) = self.peers.get_mut(row) {
            state.dial_at = Instant::NEVER;
            state
                .session
                .iter_mut()
                .for_each(|session| session.closing = Some(DownReason::Closed));
        }
        self.settle_peer(row);
    }

    /// The session with a peer, if there is one, as of the last time given.
    pub fn session(&self, id: NodeId) -> Option<SessionInfo> {
        let session = self.peers.get(self.peer_row(id)?)?.session.as_ref()?;
        let now = self.context.now;
        Some(SessionInfo {
            suite: session.binding.suite,
            address: session.binding.address,
            max_data: session.max_data(),
            epoch: session.current.number,
            key_age: Duration::from_millis(session.current.derived.age(now)),
            silence: Duration::from_millis(session.heard.age(now)),
            answering: !session.unanswered,
            credential: session.binding.certified.map(|certified| certified.claims),
        })
    }

    /// The configured peers, and the fleet members that have a session.
    pub fn peers(&self) -> impl Iterator<Item = NodeId> {
        let ids = (0..self.peers.end()).filter_map(|row| self.peers.get(row).map(PeerState::id));
        ids.filter(|&id| id != self.context.config.id)
    }

    /// Lends a peer's policy, to read it or to feed it counters of the caller's own, and then asks
    /// it whether a rekey is due.
    pub fn lend_policy<T>(
        &mut self,
        now: Instant,
        id: NodeId,
        lend: impl FnOnce(&mut R) -> T,
    ) -> Option<T> {
        self.context.advance(now);
        let row = self.peer_row(id)?;
        let result = lend(self.peers.get_mut(row)?.policy());
        self.tell_policy(row, Observation::Tick);
        Some(result)
    }

    /// Replaces the configuration and the only peer, or changes nothing.
    pub(crate) fn set_only_peer(
        &mut self,
        config: crate::Config,
        peer: Peer<R>,
        keys: impl IntoIterator<Item = KeySet<'k, P>>,
    ) -> Result<(), ConfigError> {
        config.check()?;
        let mut list = List::EMPTY;
        self.check_peer(config.id, &peer, keys, &mut list)?;
        if let Some(old) = self.peers.get(0).map(PeerState::id)
            && (old != peer.id || config.id != self.context.config.id)
        {
            self.forget(0, old);
        }
        self.context.config = config.with_limits(1, 1);
        self.install(peer, list)
    }

    fn check_configured(&self) -> Result<(), ConfigError> {
        let config = self.context.config.check();
        config.map_err(|_| ConfigError::NotConfigured)
    }

    #[inline(never)]
    fn check_peer(
        &self,
        own: NodeId,
        peer: &Peer<R>,
        keys: impl IntoIterator<Item = KeySet<'k, P>>,
        list: &mut S::Keys<KeySet<'k, P>>,
    ) -> Result<(), ConfigError> {
        self.collect(keys, peer.accept, list)?;
        if peer.id == own {
            Err(ConfigError::EqualIds)
        } else if list.items().is_empty() {
            Err(ConfigError::NoKeys)
        } else if peer.accept && peer.dial.is_some() && !all_private(list.items()) {
            Err(ConfigError::RootNotPrivate)
        } else {
            Ok(())
        }
    }

    #[inline]
    fn collect(
        &self,
        keys: impl IntoIterator<Item = KeySet<'k, P>>,
        accepted: bool,
        list: &mut S::Keys<KeySet<'k, P>>,
    ) -> Result<(), ConfigError> {
        if accepted && !accepts::<P>() {
            return Err(ConfigError::DialOnly);
        }
        for keys in keys {
            if !self.provider.supports(keys.suite) {
                return Err(ConfigError::Unsupported);
            } else if accepted && list.items().iter().any(|other| keys.collides(other)) {
                return Err(ConfigError::DuplicateKeySet);
            } else if !list.append(keys) {
                return Err(ConfigError::Full);
            }
        }
        Ok(())
    }

    fn install(
        &mut self,
        mut peer: Peer<R>,
        keys: S::Keys<KeySet<'k, P>>,
    ) -> Result<(), ConfigError> {
        let (id, now) = (peer.id, self.context.now);
        if let Some(state) = self.peer_row(id).and_then(|row| self.peers.get_mut(row)) {
            if let Some(session) = &state.session {
                peer.policy
                    .key_changed(session.current.derived.instant(now));
            }
            state.peer = peer;
            state.keys = keys;
            // New keys deserve a try at once, but do not undo `close`.
            if state.dial_at != Instant::NEVER {
                state.dial_at = Instant::ZERO;
            }
        } else {
            self.add_peer(peer, keys).ok_or(ConfigError::Full)?;
        }
        self.review(id);
        Ok(())
    }

    pub(super) fn has_room_for_peer(&self) -> bool {
        self.peers.used() < self.context.config.max_peers.min(S::MAX_PEERS)
    }

    #[inline(never)]
    fn add_peer(&mut self, peer: Peer<R>, keys: S::Keys<KeySet<'k, P>>) -> Option<u32> {
        self.has_room_for_peer().then_some(())?;
        self.peers.insert(peer.id, || PeerState {
            peer,
            keys,
            session: None,
            dial_at: Instant::ZERO,
            failures: 0,
            next_key_set: 0,
            last_cookie: Instant::ZERO,
        })
    }

    #[inline(never)]
    pub(super) fn add_guest(&mut self, id: NodeId) -> Option<u32> {
        let policy = self.fleet_row()?.peer.policy.for_peer(id);
        self.add_peer(Peer::accept(id).with_policy(policy), List::EMPTY)
    }

    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline)]
    pub(super) fn peer_row(&self, id: NodeId) -> Option<u32> {
        self.peers.find_id(id, 0)
    }

    pub(super) fn session_mut(&mut self, row: u32) -> Option<&mut Session<CipherKey<P>>> {
        self.peers.get_mut(row)?.session.as_mut()
    }

    fn fleet_row(&self) -> Option<&PeerState<'k, P, S, R>> {
        has_guests::<P>().then_some(())?;
        self.peers.get(self.peer_row(self.context.config.id)?)
    }

    /// The key sets that match `id`: its own, then the fleet's unless it is kept from them. With
    /// `accepting`, none for a peer that is only dialled.
    pub(super) fn key_sets(&self, id: NodeId, accepting: bool) -> [&[KeySet<'k, P>]; 2] {
        let state = self.peer_row(id).and_then(|row| self.peers.get(row));
        let own = state.map_or(&[][..], |state| state.keys.items());
        let dialled = state.is_some_and(|state| state.peer.dial.is_some());
        let member = !dialled
            && own
                .iter()
                .all(|keys| keys.suite.pattern() == Pattern::Fleet);
        let fleet = self
            .fleet_row()
            .filter(|_| member)
            .map_or(&[][..], |fleet| fleet.keys.items());
        let refused = accepts::<P>() && accepting && state.is_some_and(|state| !state.peer.accept);
        [if refused { &[] } else { own }, fleet]
    }

    /// Whether this key set is among those that match `id`.
    pub(super) fn has_key_set(&self, id: NodeId, accepting: bool, wanted: KeySetId) -> bool {
        let [own, fleet] = self.key_sets(id, accepting);
        let holds = |sets: &[KeySet<'k, P>]| sets.iter().any(|keys| keys.id == wanted);
        holds(own) || has_guests::<P>() && holds(fleet)
    }

    /// Ends the session in this row, if there is one, and a guest's stay with it.
    #[inline(never)]
    pub(super) fn end_session(&mut self, row: u32, reason: DownReason) {
        let Some(rekey) = self.session_mut(row).map(|session| session.rekey) else {
            return;
        };
        rekey
            .into_iter()
            .for_each(|rekey| self.end_handshake(rekey));
        // The pause keeps a peer that closes every session from making us spin.
        let pause = self.context.after_jitter(1);
        let Some(state) = self.peers.get_mut(row) else {
            return;
        };
        (state.session, state.dial_at) = (None, state.dial_at.max(pause));
        let id = state.id();
        self.settle_peer(row);
        self.dismiss_guest(row);
        self.emit(id, Event::Down(reason));
    }

    /// Frees the row of a guest that has no session.
    pub(super) fn dismiss_guest(&mut self, row: u32) {
        if has_guests::<P>()
            && let Some(state) = self.peers.get(row)
            && state.session.is_none()
            && state.keys.items().is_empty()
        {
            self.peers.remove(row);
        }
    }

    #[inline(never)]
    pub(super) fn settle_peer(&mut self, row: u32) {
        let dial_at = self.dial_deadline(row);
        let Some(state) = self.peers.get_mut(row) else {
            return;
        };
        let mut filing = Filing {
            deadline: dial_at.min(state.policy_deadline()),
            ..Filing::NONE
        };
        if let Some(session) = &state.session {
            filing.sids = [Some(session.binding.local_sid), session.replaced_sid()];
            filing.deadline = filing.deadline.min(session.deadline(&self.context));
            filing.transmit = session.has_control();
        }
        self.peers.file(row, filing);
    }
}

/// Known at compile time, like [`links`].
const fn has_guests<P: Provider>() -> bool {
    links::<P>(Pattern::Fleet) && accepts::<P>()
}

pub(super) fn all_private<'a, 'k: 'a, P: Provider + 'k>(
    keys: impl IntoIterator<Item = &'a KeySet<'k, P>>,
) -> bool {
    keys.into_iter().all(|keys| keys.private)
}
