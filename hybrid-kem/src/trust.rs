//! Whom a node lets in: its issuers, their revocation lists, the calendar, and the key sets for
//! fleet members that it was never told about.

use crate::fleet::{
    Certified, Credential, CredentialError, ISSUER_KEY_LEN, IssuerId, RevocationError,
    RevocationList, Role,
};
use crate::provider::{IfAcceptsFleet, Provider, links};
use crate::session::Binding;
use crate::storage::{List, Storage};
use crate::vault::Optional;
use crate::{ConfigError, Instant, KeySet, NodeId, Pattern, RekeyPolicy, Shared};

pub(crate) struct Trust<'k, P: Provider, S: Storage, R> {
    issuers: S::Keys<Issuer<'k>>,
    /// A Unix time in seconds, and when it was so.
    calendar: Option<(u64, Instant)>,
    members: IfAcceptsFleet<P, Members<'k, P, S, R>>,
}

struct Issuer<'k> {
    id: IssuerId,
    key: Shared<'k, [u8]>,
    /// Parsed and verified when it was loaded.
    revocations: Option<Shared<'k, [u8]>>,
}

/// What serves every fleet member that is not configured as a peer.
struct Members<'k, P: Provider, S: Storage, R> {
    keys: S::Keys<KeySet<'k, P>>,
    policy: R,
}

impl Issuer<'_> {
    fn list(&self) -> Option<RevocationList<'_>> {
        RevocationList::locate(self.revocations.as_ref()?)
    }
}

impl<'k, P: Provider, S: Storage, R> Trust<'k, P, S, R> {
    pub(crate) const NONE: Self = Self {
        issuers: List::EMPTY,
        calendar: None,
        members: Optional::EMPTY,
    };

    pub(crate) fn add_issuer(&mut self, key: Shared<'k, [u8]>) -> Result<IssuerId, ConfigError> {
        let id = IssuerId::of(&key);
        let revocations = None;
        if !links::<P>(Pattern::Fleet) {
            Err(ConfigError::Unsupported)
        } else if key.len() != ISSUER_KEY_LEN {
            Err(ConfigError::BadPublicKey)
        } else if self.issuer(id).is_some()
            || self.issuers.append(Issuer {
                id,
                key,
                revocations,
            })
        {
            Ok(id)
        } else {
            Err(ConfigError::Full)
        }
    }

    pub(crate) fn remove_issuer(&mut self, id: IssuerId) {
        self.issuers.keep(|issuer| issuer.id != id);
    }

    pub(crate) fn issuers(&self) -> impl Iterator<Item = IssuerId> {
        self.issuers.items().iter().map(|issuer| issuer.id)
    }

    fn issuer(&self, id: IssuerId) -> Option<&Issuer<'k>> {
        self.issuers.items().iter().find(|issuer| issuer.id == id)
    }

    pub(crate) fn revocations(&self, issuer: IssuerId) -> Option<RevocationList<'_>> {
        self.issuer(issuer)?.list()
    }

    /// Returns whether the list is another than the one that was in force.
    pub(crate) fn load_revocations(
        &mut self,
        provider: &mut P,
        bytes: Shared<'k, [u8]>,
    ) -> Result<bool, RevocationError> {
        let list = RevocationList::parse(&bytes)?;
        let mut issuers = self.issuers.items_mut().iter_mut();
        let issuer = issuers.find(|issuer| issuer.id == list.issuer());
        let issuer = issuer.ok_or(RevocationError::UntrustedIssuer)?;
        let new = issuer.revocations.as_deref() != Some(&*bytes);
        if new {
            if issuer
                .list()
                .is_some_and(|old| old.version() >= list.version())
            {
                return Err(RevocationError::NotNewer);
            }
            list.verify(provider, &issuer.key)?;
        }
        // Even an equal list is taken, since success tells the caller that the earlier copy is free.
        issuer.revocations = Some(bytes);
        Ok(new)
    }

    pub(crate) fn set_unix_time(&mut self, now: Instant, seconds: u64) {
        self.calendar = Some((seconds, now));
    }

    pub(crate) fn unix_time(&self, now: Instant) -> Option<u64> {
        let (seconds, then) = self.calendar?;
        Some(seconds.saturating_add((now - then).as_secs()))
    }

    pub(crate) fn set_members(&mut self, keys: S::Keys<KeySet<'k, P>>, policy: R) {
        self.members.replace(Members { keys, policy });
    }

    pub(crate) fn member_keys(&self) -> &[KeySet<'k, P>] {
        self.members
            .value()
            .map_or(&[], |members| members.keys.items())
    }

    pub(crate) fn member_policy(&self, id: NodeId) -> Option<R>
    where
        R: RekeyPolicy,
    {
        Some(self.members.value()?.policy.for_peer(id))
    }

    pub(crate) fn denies_id(&self, id: NodeId) -> bool {
        let mut lists = self.issuers.items().iter().filter_map(Issuer::list);
        links::<P>(Pattern::Fleet) && lists.any(|list| list.denies_id(id))
    }

    /// Every check on a peer's credential but its signature, for which this returns the issuer's key.
    pub(crate) fn vet(
        &self,
        credential: &Credential<'_>,
        peer: NodeId,
        binding: &Binding,
        required_issuer: Option<IssuerId>,
        now: Instant,
    ) -> Result<(Certified, Shared<'k, [u8]>), CredentialError> {
        let (issuer, claims) = (credential.issuer(), credential.claims());
        let role = if binding.initiator {
            Role::RESPONDER
        } else {
            Role::INITIATOR
        };
        if claims.kem() != binding.suite.kem() {
            Err(CredentialError::WrongKem)
        } else if !claims.role().permits(role) {
            Err(CredentialError::WrongRole)
        } else if claims.id() != peer {
            Err(CredentialError::WrongId)
        } else if required_issuer.is_some_and(|required| required != issuer) {
            Err(CredentialError::WrongIssuer)
        } else {
            let certified = Certified { issuer, claims };
            Ok((certified, self.check(&certified, now)?.key.clone()))
        }
    }

    /// Whether a peer that was once admitted on these terms still is.
    pub(crate) fn recheck(
        &self,
        peer: NodeId,
        binding: &Binding,
        now: Instant,
    ) -> Result<(), CredentialError> {
        if self.denies_id(peer) {
            return Err(CredentialError::Revoked);
        }
        let certified = binding.certified.filter(|_| links::<P>(Pattern::Fleet));
        certified.map_or(Ok(()), |certified| self.check(&certified, now).map(drop))
    }

    /// Everything about a credential that can change after its signature was checked.
    fn check(
        &self,
        &Certified { issuer, claims }: &Certified,
        now: Instant,
    ) -> Result<&Issuer<'k>, CredentialError> {
        let issuer = self
            .issuer(issuer)
            .ok_or(CredentialError::UntrustedIssuer)?;
        let list = issuer.list();
        if list.is_some_and(|list| claims.generation() < list.min_generation()) {
            Err(CredentialError::OldGeneration)
        } else if list.is_some_and(|list| list.denies_serial(claims.serial())) {
            Err(CredentialError::Revoked)
        } else if (self.unix_time(now).zip(claims.not_after()))
            .is_some_and(|(now, last)| now > last)
        {
            Err(CredentialError::Expired)
        } else {
            Ok(issuer)
        }
    }
}
