//! The link to one peer: its settings, its session, and the handshakes that lead to one.
//!
//! The endpoint routes to a [`PeerLink`] and lends it the [`Node`]. This file is the life of the
//! link; `dial` is how it finds and finds again its peer, `records` its packet path, `rekey` its
//! changes of epoch and `sleep` its suspension.

mod dial;
mod dialler;
mod records;
mod rekey;
mod settings;
mod sleep;

use self::dialler::Dialler;
pub use self::settings::Peer;
use crate::context::Context;
use crate::event::bump;
use crate::exchange::Tick;
use crate::handshake::Purpose;
use crate::keys::KeySetId;
use crate::node::Node;
use crate::provider::{BackendError, CipherKey, Provider, accepts};
use crate::session::{Binding, Epoch, Epochs, PendingKind, Session};
use crate::storage::{HandshakeIndex, IndexKeys, List, Storage};
use crate::trust::Trust;
use crate::{
    Address, ConfigError, DownReason, DropReason, Event, Failure, Instant, KeySet, NodeId,
    Observation, Pattern, RekeyPolicy,
};

/// One or two replacements are a device that has reset.
const DISPLACEMENTS_REPORTED: u8 = 3;

/// A configured peer, or a fleet member. A member has no key sets of its own, and exists only while
/// it has a session.
///
/// The order is fixed, with small fields between the large ones: the compiler then writes each large
/// one straight into a new row, and not by way of two kilobytes of stack.
#[repr(C)]
pub(crate) struct PeerLink<'k, P: Provider, S: Storage, R> {
    dialler: Dialler,
    keys: S::Keys<KeySet<'k, P>>,
    /// With a private root, the clock of the last cookie that led to a session.
    last_cookie: Instant,
    settings: Peer<R>,
    /// How many sessions in a row the peer has replaced while they were in use.
    displacements: u8,
    session: Option<Session<CipherKey<P>>>,
}

/// The key sets that match a peer: its own, and then the fleet's unless it is dialled or has psk or
/// pinned keys. With `accepting`, a peer that is only dialled has none.
pub(crate) fn key_sets<'a, 'k, P: Provider, S: Storage, R>(
    peer: Option<&'a PeerLink<'k, P, S, R>>,
    trust: &'a Trust<'k, P, S, R>,
    accepting: bool,
) -> impl Iterator<Item = &'a KeySet<'k, P>> + Clone {
    let own = peer.map_or(&[][..], |peer| peer.keys.items());
    let member = peer.is_none_or(|peer| peer.settings.dial.is_none())
        && own
            .iter()
            .all(|keys| keys.suite.pattern() == Pattern::Fleet);
    let refused = accepts::<P>() && accepting && peer.is_some_and(|peer| !peer.settings.accept);
    let fleet = if member { trust.member_keys() } else { &[] };
    (if refused { &[] } else { own }).iter().chain(fleet)
}

impl<'k, P: Provider, S: Storage, R: RekeyPolicy> PeerLink<'k, P, S, R> {
    pub(crate) fn new(settings: Peer<R>, keys: S::Keys<KeySet<'k, P>>) -> Self {
        Self {
            dialler: Dialler::NEW,
            keys,
            last_cookie: Instant::ZERO,
            settings,
            displacements: 0,
            session: None,
        }
    }

    pub(crate) fn id(&self) -> NodeId {
        self.settings.id
    }

    pub(crate) fn session(&self) -> Option<&Session<CipherKey<P>>> {
        self.session.as_ref()
    }

    pub(crate) fn session_mut(&mut self) -> Option<&mut Session<CipherKey<P>>> {
        self.session.as_mut()
    }

    pub(crate) fn private_roots(&self) -> impl Iterator<Item = [u8; 8]> {
        self.keys.items().iter().filter_map(KeySet::private_root)
    }

    pub(crate) fn own_key_sets(&self) -> &[KeySet<'k, P>] {
        self.keys.items()
    }

    pub(crate) fn last_cookie(&self) -> Instant {
        self.last_cookie
    }

    pub(crate) fn dials(&self, address: &Address) -> bool {
        self.settings.dial.as_ref() == Some(address)
    }

    /// Whether this is a fleet member without a session, of which nothing need be kept.
    pub(crate) fn is_vacant(&self) -> bool {
        accepts::<P>() && self.session.is_none() && self.keys.items().is_empty()
    }

    pub(crate) fn reconfigure(
        &mut self,
        mut settings: Peer<R>,
        keys: S::Keys<KeySet<'k, P>>,
        context: &Context,
    ) {
        if let Some(session) = &self.session {
            let (now, age) = (
                context.reading().as_millis(),
                session.epochs().current().derived.age(context.now),
            );
            settings
                .policy
                .key_changed(Instant::from_millis(now.saturating_sub(age)));
        }
        (self.settings, self.keys) = (settings, keys);
        self.dialler.hurry();
    }

    pub(crate) fn settings(&self) -> &Peer<R> {
        &self.settings
    }

    pub(crate) fn set_keys(&mut self, keys: S::Keys<KeySet<'k, P>>) {
        self.keys = keys;
    }

    pub(crate) fn dial(&mut self, address: Address) -> Result<(), ConfigError> {
        let keys = self.keys.items();
        if keys.is_empty() {
            return Err(ConfigError::UnknownPeer);
        } else if self.settings.accept && !keys.iter().all(|keys| keys.private) {
            return Err(ConfigError::RootNotPrivate);
        }
        if self.settings.dial.replace(address) != Some(address) || self.dialler.is_stopped() {
            self.dialler.restart();
        }
        Ok(())
    }

    pub(crate) fn close(&mut self) {
        self.dialler.stop();
        if let Some(session) = &mut self.session {
            session.close();
        }
    }

    /// What the endpoint finds this peer by.
    pub(crate) fn index_keys(&self, node: &Node<'k, P, S, R>) -> IndexKeys {
        let mut keys = IndexKeys::NONE;
        keys.deadline = self
            .dial_deadline(node)
            .min(self.policy_deadline(&node.context));
        if let Some(session) = &self.session {
            keys.deadline = keys.deadline.min(session.deadline(&node.context));
            (keys.sids, keys.transmit) = (session.sids(), session.has_transmit());
        }
        keys
    }

    /// Runs the timers that are due.
    pub(crate) fn tick(&mut self, node: &mut Node<'k, P, S, R>) {
        let now = node.context.now;
        if let Some(session) = &mut self.session {
            match (
                session.hard_limit(&node.context),
                session.tick(&node.context),
            ) {
                (Some(reason), _) => self.end_session(node, reason),
                (None, Some((Tick::Resend, _))) => {
                    bump(&mut node.stats.resends);
                    self.ask(&node.context);
                }
                (None, Some((Tick::Failed, PendingKind::Request))) => self.on_rekey_failed(node),
                (None, Some((Tick::Failed, _))) => self.on_exchange_failed(node),
                _ => {}
            }
        }
        if self.policy_deadline(&node.context) <= now {
            self.tell_policy(Observation::Tick, &node.context);
        }
        if self.dial_deadline(node) <= now {
            self.start_attempt(node);
        }
        self.start_init(node);
    }

    /// Brings up the session of a cold start that has opened its first record, in place of any other.
    pub(crate) fn come_up(
        &mut self,
        node: &mut Node<'k, P, S, R>,
        index: HandshakeIndex,
    ) -> Result<(), DropReason> {
        let handshake = node
            .handshakes
            .get(index)
            .ok_or(DropReason::UnknownSession)?;
        let (binding, epoch) = (
            handshake.binding(),
            handshake.epoch().ok_or(DropReason::UnknownEpoch)?,
        );
        let displaces = accepts::<P>()
            && !binding.initiator
            && self
                .session
                .as_ref()
                .is_some_and(|it| it.is_young_and_busy(&node.context));
        self.install(binding, epoch, node.provider.cipher(), &node.context)
            .map_err(|_| DropReason::Backend)?;
        self.displacements = if displaces {
            self.displacements.saturating_add(1)
        } else {
            0
        };
        self.dialler.on_session_up();
        match handshake.purpose() {
            Purpose::Slot {
                private: true,
                clock,
            } => self.last_cookie = clock,
            Purpose::Attempt => self
                .dialler
                .offer_next(self.position_of(binding.key_set).unwrap_or(0)),
            _ => {}
        }
        self.settings.policy.key_changed(node.context.reading());
        let (suite, narrowed) = (
            binding.suite,
            Some(binding.path.mtu).filter(|&it| it < binding.mtu),
        );
        node.emit(self.id(), Event::Up(suite));
        if let Some(size) = narrowed {
            node.emit(self.id(), Event::PathMtu(size));
        }
        if displaces && self.displacements >= DISPLACEMENTS_REPORTED {
            node.emit(self.id(), Event::Displaced);
        }
        self.set_limits(node);
        self.end_handshakes(node, None);
        Ok(())
    }

    /// Replaces the session, unless its keys cannot be loaded. Not inlined, since a whole session is
    /// built on its stack.
    #[inline(never)]
    fn install(
        &mut self,
        binding: &Binding,
        epoch: &Epoch,
        cipher: &mut P::Cipher,
        context: &Context,
    ) -> Result<(), BackendError> {
        let epochs = Epochs::load(cipher, epoch)?;
        let replaced = self.session.as_ref().map(Session::to_replaced);
        // Dropped first, or the new session would wait on the stack beside its own copy.
        self.session = None;
        self.session
            .insert(Session::new(binding, epochs, context))
            .set_replaced(replaced);
        Ok(())
    }

    fn key_set(&self, id: KeySetId) -> Option<&KeySet<'k, P>> {
        self.keys.items().get(self.position_of(id)?)
    }

    fn position_of(&self, key_set: KeySetId) -> Option<usize> {
        self.keys.items().iter().position(|keys| keys.id == key_set)
    }

    /// Ends one of this peer's handshakes, with an event if there is a failure to report.
    pub(crate) fn end_handshake(
        &mut self,
        node: &mut Node<'k, P, S, R>,
        index: HandshakeIndex,
        failure: Option<Failure>,
    ) {
        match (node.end_handshake(index, failure), &mut self.session) {
            (Some(Purpose::Rekey { .. }), Some(session)) => session.rekey_ended(),
            (Some(Purpose::Attempt), _) if failure.is_some() => {
                self.dialler.on_failure(&mut node.context)
            }
            _ => {}
        }
    }

    pub(crate) fn end_handshakes(
        &mut self,
        node: &mut Node<'k, P, S, R>,
        failure: Option<Failure>,
    ) {
        while let Some(index) = node.handshakes.of_peer(self.id(), None) {
            self.end_handshake(node, index, failure);
        }
    }

    pub(crate) fn end_session(&mut self, node: &mut Node<'k, P, S, R>, reason: DownReason) {
        if self.session.is_some() {
            self.end_rekey(node, None);
            self.session = None;
            self.dialler.on_session_down(&mut node.context);
            node.emit(self.id(), Event::Down(reason));
        }
    }

    /// Ends the session if its key set or its credential no longer holds.
    pub(crate) fn review_session(&mut self, node: &mut Node<'k, P, S, R>) {
        if let Some(session) = &mut self.session {
            session.forget_replaced();
        }
        match self.check_session(node) {
            Ok(()) => self.set_limits(node),
            Err(reason) => self.end_session(node, reason),
        }
    }

    /// Tells the session of the limits that come from outside it.
    pub(crate) fn set_limits(&mut self, node: &Node<'k, P, S, R>) {
        if let Some(session) = &mut self.session {
            let soft_key_age = node
                .context
                .config
                .soft_key_age(self.settings.policy.max_age());
            session.set_limits(
                soft_key_age,
                node.trust.expiry(session.binding(), node.context.now),
            );
        }
    }

    fn check_session(&self, node: &Node<'k, P, S, R>) -> Result<(), DownReason> {
        let Some(binding) = self.session.as_ref().map(Session::binding) else {
            return Ok(());
        };
        if !key_sets(Some(self), &node.trust, false).any(|keys| keys.id == binding.key_set) {
            return Err(DownReason::KeysRemoved);
        }
        let verdict = node.trust.recheck(self.id(), binding, node.context.now);
        verdict.map_err(DownReason::Credential)
    }
}
