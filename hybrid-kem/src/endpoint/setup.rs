//! Configuration: the node's settings, its peers and whom it trusts, and what a change to them ends.

use super::Endpoint;
use crate::fleet::{IssuerId, RevocationError, RevocationList};
use crate::handshake::Purpose;
use crate::peer::{PeerLink, key_sets};
use crate::provider::{Provider, accepts, links};
use crate::storage::{HandshakeIndex, List, PeerIndex, Roots, Storage, Table, indexes};
use crate::trust::{RefusedList, Stored};
use crate::{
    Address, Config, ConfigError, DownReason, Failure, Instant, KeySet, NodeId, Pattern, Peer,
    RekeyPolicy, Shared,
};

impl<'k, P: Provider, S: Storage, R: RekeyPolicy> Endpoint<'k, P, S, R> {
    /// Sets the node's id, timers and limits. Live sessions keep their MTU and take the rest; for
    /// that, this visits every peer.
    ///
    /// # Errors
    /// If a setting is out of range, or the id changes while there are peers.
    pub fn configure(&mut self, config: Config) -> Result<(), ConfigError> {
        let config = config.complete()?;
        if config.id != self.node.context.config.id && self.peers.used() > 0 {
            return Err(ConfigError::IdChanged);
        }
        self.node.context.config = config;
        indexes(self.peers.end())
            .for_each(|index| _ = self.with_peer(Some(index), |peer, node| peer.set_limits(node)));
        Ok(())
    }

    /// Adds a peer or replaces its settings. Its session and handshakes go on if their key set is
    /// among the new ones, even with a renewed credential, and end otherwise. The new policy learns
    /// the age of the key in use, but counts its bytes from zero.
    ///
    /// # Errors
    /// If the ids are equal, the key sets are unusable, another peer has one of the private roots, or
    /// there is no room.
    pub fn set_peer(
        &mut self,
        peer: Peer<R>,
        keys: impl IntoIterator<Item = KeySet<'k, P>>,
    ) -> Result<(), ConfigError> {
        self.check_configured()?;
        let mut list = List::EMPTY;
        self.check_peer(self.node.context.config.id, &peer, keys, &mut list)?;
        for root in list.items().iter().filter_map(KeySet::private_root) {
            let holds = |peer: &&PeerLink<'k, P, S, R>| peer.private_roots().any(|it| it == root);
            let scan = || {
                indexes(self.peers.end())
                    .find_map(|index| self.peers.get(index).filter(holds))
                    .map(PeerLink::id)
            };
            if self
                .roots
                .holder(root, scan)
                .is_some_and(|holder| holder != peer.id)
            {
                return Err(ConfigError::RootReused);
            }
        }
        self.install(peer, list)
    }

    /// Gives a peer that has one fleet key set another, as with a renewed credential. Its address and
    /// its policy stay, and its session does unless the issuer, root or key differs.
    ///
    /// # Errors
    /// If the peer is unknown, or the key set is unusable, private or of another pattern.
    pub fn renew_keys(&mut self, id: NodeId, keys: KeySet<'k, P>) -> Result<(), ConfigError> {
        let index = self.find(id).ok_or(ConfigError::UnknownPeer)?;
        let peer = self.peers.get(index).ok_or(ConfigError::UnknownPeer)?;
        let (dials, accepts) = (peer.settings().dial.is_some(), peer.settings().accept);
        if keys.suite.pattern() != Pattern::Fleet {
            return Err(ConfigError::WrongPattern);
        } else if keys.private || peer.private_roots().next().is_some() {
            return Err(ConfigError::RootNotShared);
        }
        let mut list: S::Keys<_> = List::EMPTY;
        self.collect([keys], accepts, &mut list)?;
        self.check_credentials(self.node.context.config.id, dials, accepts, list.items())?;
        self.with_peer(Some(index), |peer, _| peer.set_keys(list));
        self.review(id);
        Ok(())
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
        self.check_credentials(self.node.context.config.id, false, true, list.items())?;
        self.node.trust.set_members(list, policy);
        self.review_all();
        Ok(())
    }

    /// Forgets a peer, ending its session and handshakes without a word to it. Returns whether it
    /// was there. A fleet member can dial again unless it is revoked.
    pub fn remove_peer(&mut self, id: NodeId) -> bool {
        let found = self.find(id);
        self.index_roots(id, None);
        self.with_peer(found, |peer, node| {
            peer.end_handshakes(node, Some(Failure::KeysRemoved));
            peer.end_session(node, DownReason::KeysRemoved);
        });
        found.map(|index| self.peers.remove(index)).is_some()
    }

    /// Dials a configured peer at this address from now on, also after [`close`](Self::close).
    /// A session that is answering goes on where it is.
    ///
    /// # Errors
    /// If the peer is unknown, or is also accepted and has a root that is not private.
    pub fn dial(&mut self, id: NodeId, address: Address) -> Result<(), ConfigError> {
        self.with_peer(self.find(id), |peer, _| peer.dial(address))
            .ok_or(ConfigError::UnknownPeer)??;
        self.review(id);
        Ok(())
    }

    /// Trusts the credentials and revocation lists that this ML-DSA-44 public key signs. Trusting
    /// it again changes nothing.
    ///
    /// # Errors
    /// If the key has the wrong length or is blank, the provider lacks the fleet pattern, or there is
    /// no room. [`ConfigError::Credential`] if a configured key set's credential names this issuer
    /// but is damaged or for another key; that takes one signature operation for each such set.
    pub fn trust_issuer(
        &mut self,
        public_key: impl Into<Shared<'k, [u8]>>,
    ) -> Result<IssuerId, ConfigError> {
        let key = public_key.into();
        let id = IssuerId::of(&key);
        if links::<P>(Pattern::Fleet) && self.issuers().all(|trusted| trusted != id) {
            let peers = indexes(self.peers.end()).filter_map(|index| self.peers.get(index));
            for keys in peers
                .flat_map(PeerLink::own_key_sets)
                .chain(self.node.trust.member_keys())
            {
                keys.check_signature(&mut self.node.provider, id, &key)?;
            }
        }
        self.node.trust.add_issuer(key)
    }

    /// Puts an issuer and its list in force as they were stored, in place of any earlier copies. This
    /// costs no hash and no signature operation, because **nothing is checked**: `id` must be the key's,
    /// and the list must have passed [`check_revocations`](Self::check_revocations), in memory that
    /// nobody can write who could not also replace the key.
    ///
    /// # Errors
    /// If the list is malformed, or there is no room for the issuer.
    pub fn danger_restore_issuer(
        &mut self,
        id: IssuerId,
        public_key: Shared<'k, [u8]>,
        list: Option<Shared<'k, [u8]>>,
    ) -> Result<(), ConfigError> {
        self.node.trust.restore_issuer(id, public_key, list)?;
        self.review_all();
        Ok(())
    }

    /// Forgets an issuer and its revocation list, and ends the sessions that rest on it. This
    /// visits every peer, and removes those whose ids the list denied: do not configure them again.
    pub fn distrust_issuer(&mut self, id: IssuerId) {
        for index in indexes(self.peers.end()) {
            let denied = |&peer: &NodeId| self.node.trust.is_denied_by(id, peer);
            if let Some(peer) = self.peers.get(index).map(PeerLink::id).filter(denied) {
                self.remove_peer(peer);
            }
        }
        self.node.trust.remove_issuer(id);
        self.review_all();
    }

    /// The trusted issuers.
    pub fn issuers(&self) -> impl Iterator<Item = IssuerId> {
        self.node.trust.issuers()
    }

    /// The revocation list in force for an issuer.
    pub fn revocations(&self, issuer: IssuerId) -> Option<RevocationList<'_>> {
        self.node.trust.revocations(issuer)
    }

    /// Puts a trusted issuer's list in force, and ends the sessions and handshakes that it denies.
    /// This is one signature operation, and visits every peer. Loading the list in force again
    /// only moves the endpoint to the new copy.
    ///
    /// Store each list that is accepted, and load it at boot before the link is used or resumed:
    /// that is what keeps an older list from being accepted later. A borrowed list stays borrowed;
    /// to get its memory back, use [`swap_revocations`](Self::swap_revocations).
    ///
    /// # Errors
    /// If the list is malformed, not signed by a trusted issuer, not newer than the one in force, or
    /// lets back in what that one denies.
    pub fn load_revocations(
        &mut self,
        list: impl Into<Shared<'k, [u8]>>,
    ) -> Result<(), RevocationError> {
        let list = list.into();
        let checked = self.node.trust.check_list(&mut self.node.provider, &list)?;
        self.node.trust.replace_list(checked, Stored::Shared(list));
        self.review_all();
        Ok(())
    }

    /// As [`load_revocations`](Self::load_revocations), for a list in the first `len` bytes of a slot
    /// that the endpoint holds while the list is in force. Returns the slot of the issuer's earlier
    /// list, so a device without an allocator can use two slots by turns.
    ///
    /// # Errors
    /// As for `load_revocations`, with the slot.
    pub fn swap_revocations(
        &mut self,
        slot: &'k mut [u8],
        len: usize,
    ) -> Result<Option<&'k mut [u8]>, RefusedList<'k>> {
        let list = slot.get(..len).unwrap_or_default();
        match self.node.trust.check_list(&mut self.node.provider, list) {
            Ok(checked) => {
                let earlier = self
                    .node
                    .trust
                    .replace_list(checked, Stored::Slot(slot, len));
                self.review_all();
                Ok(earlier.and_then(Stored::into_slot))
            }
            Err(error) => Err(RefusedList { error, slot }),
        }
    }

    /// Says whether [`load_revocations`](Self::load_revocations) would take a list, and changes
    /// nothing. Ask before writing a received list to flash.
    ///
    /// # Errors
    /// As for `load_revocations`.
    pub fn check_revocations(&mut self, list: &[u8]) -> Result<(), RevocationError> {
        self.node
            .trust
            .check_list(&mut self.node.provider, list)
            .map(drop)
    }

    /// Gives the node trusted calendar time: at `now` it is this Unix second. Until then, no
    /// credential expires. From then on a session ends when its peer's credential does, and the
    /// calendar runs on through sleep. If this moves the calendar, it visits every peer.
    pub fn set_unix_time(&mut self, now: Instant, unix_seconds: u64) {
        self.advance(now);
        if self
            .node
            .trust
            .calendar
            .set(self.node.context.now, unix_seconds)
        {
            self.review_all();
        }
    }

    /// Replaces the configuration and the only peer, or changes nothing.
    #[inline(always)]
    pub(crate) fn set_only_peer(
        &mut self,
        config: Config,
        peer: Peer<R>,
        keys: impl IntoIterator<Item = KeySet<'k, P>>,
    ) -> Result<(), ConfigError> {
        let config = config.complete()?;
        let mut list = List::EMPTY;
        self.check_peer(config.id, &peer, keys, &mut list)?;
        if let Some(old) = self.only_peer()
            && (old != peer.id || config.id != self.node.context.config.id)
        {
            self.remove_peer(old);
        }
        self.node.context.config = config;
        self.install(peer, list)
    }

    fn check_configured(&self) -> Result<(), ConfigError> {
        self.node
            .context
            .config
            .is_set()
            .then_some(())
            .ok_or(ConfigError::NotConfigured)
    }

    fn check_peer(
        &mut self,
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
        } else if peer.accept
            && peer.dial.is_some()
            && !list.items().iter().all(|keys| keys.private)
        {
            Err(ConfigError::RootNotPrivate)
        } else {
            self.check_credentials(own, peer.dial.is_some(), peer.accept, list.items())
        }
    }

    /// Refuses a credential of this node's that no peer would take.
    fn check_credentials(
        &mut self,
        own: NodeId,
        dials: bool,
        accepts: bool,
        sets: &[KeySet<'k, P>],
    ) -> Result<(), ConfigError> {
        sets.iter()
            .try_for_each(|keys| keys.check_claims(own, dials, accepts))?;
        self.node.trust.check_own(&mut self.node.provider, sets)
    }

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
            if !self.node.provider.supports(keys.suite) {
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
        settings: Peer<R>,
        keys: S::Keys<KeySet<'k, P>>,
    ) -> Result<(), ConfigError> {
        let id = settings.id;
        self.index_roots(id, None);
        match self.find(id).and_then(|index| self.peers.get_mut(index)) {
            Some((peer, _)) => peer.reconfigure(settings, keys, &self.node.context),
            None => _ = self.add_peer(settings, keys).ok_or(ConfigError::Full)?,
        }
        self.index_roots(id, Some(id));
        self.review(id);
        Ok(())
    }

    fn index_roots(&mut self, id: NodeId, holder: Option<NodeId>) {
        if let Some(peer) = self.find(id).and_then(|index| self.peers.get(index)) {
            peer.private_roots()
                .for_each(|root| self.roots.set_holder(root, holder));
        }
    }

    pub(super) fn has_room_for_peer(&self) -> bool {
        self.peers.used() < self.node.context.config.max_peers.min(S::MAX_PEERS)
    }

    pub(super) fn add_peer(
        &mut self,
        settings: Peer<R>,
        keys: S::Keys<KeySet<'k, P>>,
    ) -> Option<PeerIndex> {
        self.has_room_for_peer().then_some(())?;
        self.peers
            .insert(settings.id, || PeerLink::new(settings, keys))
    }

    fn review_all(&mut self) {
        self.node
            .handshakes
            .indexes()
            .for_each(|index| self.review_handshake(index));
        indexes(self.peers.end())
            .for_each(|index| _ = self.with_peer(Some(index), PeerLink::review_session));
    }

    /// Ends whatever of this peer's no longer has a key set or a good credential.
    fn review(&mut self, id: NodeId) {
        let mut last = None;
        while let Some(index) = self.node.handshakes.of_peer(id, last) {
            self.review_handshake(index);
            last = Some(index);
        }
        self.with_peer(self.find(id), PeerLink::review_session);
    }

    /// A rekey is left to its session.
    fn review_handshake(&mut self, index: HandshakeIndex) {
        let node = &mut self.node;
        let Some(handshake) = node.handshakes.get(index).filter(|it| !it.is_rekey()) else {
            return;
        };
        let (id, binding) = (handshake.peer(), handshake.binding());
        let peer = self
            .peers
            .find_id(id, None)
            .and_then(|index| self.peers.get(index));
        let accepting = matches!(handshake.purpose(), Purpose::Slot { .. });
        if !accepting && peer.is_none_or(|peer| !peer.dials(&binding.address)) {
            return self.end_handshake(index, None);
        }
        let keys = key_sets(peer, &node.trust, accepting).find(|keys| keys.id == binding.key_set);
        match (keys, node.trust.recheck(id, binding, node.context.now)) {
            (None, _) => self.end_handshake(index, Some(Failure::KeysRemoved)),
            (_, Err(error)) => self.end_handshake(index, Some(Failure::Credential(error))),
            (Some(keys), _) if links::<P>(Pattern::Pinned) => {
                node.handshakes
                    .update(index, |it, _| it.renew_statics(keys));
            }
            _ => {}
        }
    }
}
