//! Issuers, revocation and the calendar, and what a change to them or to a key set ends.

use super::Endpoint;
use super::handshake::{Purpose, Stage};
use crate::fleet::{
    Certified, Credential, CredentialError, ISSUER_KEY_LEN, Issuer, IssuerId, RevocationError,
    RevocationList, Role, Trust,
};
use crate::keys::KeyKind;
use crate::provider::{Provider, links};
use crate::session::Binding;
use crate::storage::{List, Storage, Table};
use crate::{ConfigError, DownReason, Failure, Instant, NodeId, Pattern, RekeyPolicy, Shared};

impl<'k, P: Provider, S: Storage, R: RekeyPolicy> Endpoint<'k, P, S, R> {
    /// Trusts the credentials and revocation lists that this ML-DSA-44 public key signs. Trusting
    /// it again changes nothing.
    ///
    /// # Errors
    /// If the key has the wrong length, the provider lacks the fleet pattern, or there is no room.
    pub fn trust_issuer(
        &mut self,
        public_key: impl Into<Shared<'k, [u8]>>,
    ) -> Result<IssuerId, ConfigError> {
        let key = public_key.into();
        let id = IssuerId::of(&key);
        if !links::<P>(Pattern::Fleet) {
            Err(ConfigError::Unsupported)
        } else if key.len() != ISSUER_KEY_LEN {
            Err(ConfigError::BadPublicKey)
        } else if self.issuers().any(|known| known == id)
            || self.issuers.append(Issuer {
                id,
                key,
                revocations: None,
            })
        {
            Ok(id)
        } else {
            Err(ConfigError::Full)
        }
    }

    /// Forgets an issuer and its revocation list, and ends the sessions that rest on it. This
    /// visits every peer, and removes those whose ids the list denied: do not configure them again.
    pub fn distrust_issuer(&mut self, id: IssuerId) {
        for row in 0..self.peers.end() {
            let peer = self.peers.get(row).map(|state| state.id());
            let denied = |&peer: &NodeId| {
                self.revocations(id)
                    .is_some_and(|list| list.denies_id(peer))
            };
            if let Some(peer) = peer.filter(denied) {
                self.remove_peer(peer);
            }
        }
        self.issuers.keep(|issuer| issuer.id != id);
        self.review_all();
    }

    /// The trusted issuers.
    pub fn issuers(&self) -> impl Iterator<Item = IssuerId> {
        self.issuers.items().iter().map(|issuer| issuer.id)
    }

    /// The revocation list in force for an issuer.
    pub fn revocations(&self, issuer: IssuerId) -> Option<RevocationList<'_>> {
        self.issuers
            .items()
            .iter()
            .find(|known| known.id == issuer)?
            .list()
    }

    /// Puts a trusted issuer's list in force, and ends the sessions and handshakes that it denies.
    /// This is one signature operation, and visits every peer. Loading the list in force again
    /// only moves the endpoint to the new copy.
    ///
    /// Store each list that is accepted, and load it at boot before the link is used or resumed:
    /// that is what keeps an older list from being accepted later. A borrowed list stays borrowed, so
    /// a device without an allocator keeps lists in two flash slots by turns, or restarts to reload.
    ///
    /// # Errors
    /// If the list is malformed, not signed by a trusted issuer, or not newer than the one in force.
    pub fn load_revocations(
        &mut self,
        list: impl Into<Shared<'k, [u8]>>,
    ) -> Result<(), RevocationError> {
        let bytes = list.into();
        let list = RevocationList::parse(&bytes)?;
        let issuer = self
            .issuers
            .items_mut()
            .iter_mut()
            .find(|issuer| issuer.id == list.issuer());
        let issuer = issuer.ok_or(RevocationError::UntrustedIssuer)?;
        if issuer.revocations.as_deref() == Some(&*bytes) {
            // Success tells the caller that the earlier copy's flash slot may be erased.
            issuer.revocations = Some(bytes);
            return Ok(());
        } else if issuer
            .list()
            .is_some_and(|old| old.version() >= list.version())
        {
            return Err(RevocationError::NotNewer);
        }
        list.verify(&mut self.provider, &issuer.key)?;
        issuer.revocations = Some(bytes);
        self.review_all();
        Ok(())
    }

    /// Gives the node trusted calendar time: at `now` it is this Unix second. Until then, no
    /// credential expires. Expiry is checked at each handshake, rekey and resumption.
    pub fn set_unix_time(&mut self, now: Instant, unix_seconds: u64) {
        self.context.advance(now);
        self.calendar = Some((unix_seconds, self.context.now));
    }

    pub(super) fn unix_time(&self) -> Option<u64> {
        let (seconds, then) = self.calendar?;
        Some(seconds.saturating_add((self.context.now - then).as_secs()))
    }

    fn trust(&self) -> Trust<'_, 'k> {
        Trust {
            issuers: self.issuers.items(),
            unix_time: self.unix_time(),
        }
    }

    pub(super) fn is_revoked(&self, id: NodeId) -> bool {
        links::<P>(Pattern::Fleet) && self.trust().denies_id(id)
    }

    /// Every check on a peer's credential but the signature, for which it returns the key.
    pub(super) fn vet(
        &self,
        credential: &Credential<'_>,
        peer: NodeId,
        binding: &Binding,
        required_issuer: Option<IssuerId>,
    ) -> Result<(Certified, Shared<'k, [u8]>), CredentialError> {
        let certified = Certified {
            issuer: credential.issuer(),
            claims: credential.claims(),
        };
        let role = if binding.initiator {
            Role::RESPONDER
        } else {
            Role::INITIATOR
        };
        if certified.claims.kem() != binding.suite.kem() {
            Err(CredentialError::WrongKem)
        } else if !certified.claims.role().permits(role) {
            Err(CredentialError::WrongRole)
        } else if certified.claims.id() != peer {
            Err(CredentialError::WrongId)
        } else if required_issuer.is_some_and(|issuer| issuer != certified.issuer) {
            Err(CredentialError::WrongIssuer)
        } else {
            Ok((certified, self.trust().check(&certified)?.key.clone()))
        }
    }

    /// Whether a peer that was once admitted on these terms still is.
    pub(super) fn recheck(&self, peer: NodeId, binding: &Binding) -> Result<(), CredentialError> {
        if self.is_revoked(peer) {
            return Err(CredentialError::Revoked);
        }
        let certified = binding.certified.filter(|_| links::<P>(Pattern::Fleet));
        certified.map_or(Ok(()), |certified| self.trust().check(&certified).map(drop))
    }

    pub(super) fn review_all(&mut self) {
        (0..self.handshakes.end()).for_each(|row| self.review_handshake(row));
        (0..self.peers.end()).for_each(|row| self.review_session(row));
    }

    /// Ends whatever of this peer's no longer has a key set or a good credential.
    pub(super) fn review(&mut self, id: NodeId) {
        let mut from = 0;
        while let Some(row) = self.handshakes.find_id(id, from) {
            self.review_handshake(row);
            from = row + 1;
        }
        self.peer_row(id)
            .into_iter()
            .for_each(|row| self.review_session(row));
    }

    fn review_handshake(&mut self, row: u32) {
        let Some(handshake) = self.handshakes.get(row) else {
            return;
        };
        let (id, binding) = (handshake.peer, &handshake.binding);
        let accepting = match handshake.purpose {
            Purpose::Rekey { .. } => return,
            Purpose::Slot { .. } => true,
            Purpose::Attempt => {
                let state = self.peer_row(id).and_then(|row| self.peers.get(row));
                if state.is_none_or(|state| !state.dials(&binding.address)) {
                    return self.end_handshake(row);
                }
                false
            }
        };
        if !self.has_key_set(id, accepting, binding.key_set) {
            self.fail_handshake(row, Failure::KeysRemoved);
        } else if let Err(error) = self.recheck(id, binding) {
            self.fail_handshake(row, Failure::Credential(error));
        } else if links::<P>(Pattern::Pinned) {
            self.renew_statics(row, accepting);
        }
    }

    /// Moves a cold start to its key set's present copies of the keys and the credential, since the
    /// caller may now free or erase the earlier ones. The set's id covers the keys, so at most the
    /// credential differs, and that is sent in a single step.
    fn renew_statics(&mut self, row: u32, accepting: bool) -> Option<()> {
        let handshake = self.handshakes.get(row)?;
        let [own, fleet] = self.key_sets(handshake.peer, accepting);
        let mut sets = own.iter().chain(fleet);
        let set = sets.find(|set| set.id == handshake.binding.key_set)?;
        let KeyKind::Static { keys, .. } = set.kind()? else {
            return None;
        };
        let keys = keys.clone();
        if let Stage::Noise(noise) = self.handshakes.get_mut(row)?.stage.get_mut()? {
            noise.set_statics(keys);
        }
        Some(())
    }

    fn review_session(&mut self, row: u32) {
        if let Some(session) = self.session_mut(row) {
            session.forget_replaced();
        }
        match self.verdict(row) {
            Ok(()) => self.settle_peer(row),
            Err(reason) => self.end_session(row, reason),
        }
    }

    /// Whether the session in this row, if there is one, may go on.
    pub(super) fn verdict(&self, row: u32) -> Result<(), DownReason> {
        let Some((id, session)) = self
            .peers
            .get(row)
            .and_then(|it| Some((it.id(), it.session.as_ref()?)))
        else {
            return Ok(());
        };
        if !self.has_key_set(id, false, session.binding.key_set) {
            return Err(DownReason::KeysRemoved);
        }
        self.recheck(id, &session.binding)
            .map_err(DownReason::Credential)
    }
}
