//! Whom a node lets in: its issuers, their revocation lists, the calendar, and the key sets for
//! fleet members that it was never told about.

mod calendar;
mod issuer;

use self::calendar::Calendar;
use self::issuer::Issuer;
pub use self::issuer::RefusedList;
pub(crate) use self::issuer::Stored;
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
    pub(crate) calendar: Calendar,
    members: IfAcceptsFleet<P, Members<'k, P, S, R>>,
}

/// What serves every fleet member that is not configured as a peer.
struct Members<'k, P: Provider, S: Storage, R> {
    keys: S::Keys<KeySet<'k, P>>,
    policy: R,
}

impl<'k, P: Provider, S: Storage, R> Trust<'k, P, S, R> {
    pub(crate) const NONE: Self = Self {
        issuers: List::EMPTY,
        calendar: Calendar::UNSET,
        members: Optional::EMPTY,
    };

    pub(crate) fn add_issuer(&mut self, key: Shared<'k, [u8]>) -> Result<IssuerId, ConfigError> {
        if !links::<P>(Pattern::Fleet) {
            return Err(ConfigError::Unsupported);
        } else if key.len() != ISSUER_KEY_LEN || crate::is_blank(&key) {
            return Err(ConfigError::BadPublicKey);
        }
        let issuer = Issuer::new(key);
        let id = issuer.id;
        (self.issuer(id).is_some() || self.issuers.append(issuer))
            .then_some(id)
            .ok_or(ConfigError::Full)
    }

    pub(crate) fn restore_issuer(
        &mut self,
        id: IssuerId,
        key: Shared<'k, [u8]>,
        list: Option<Shared<'k, [u8]>>,
    ) -> Result<(), ConfigError> {
        let mut issuer = Issuer::with_id(id, key);
        if let Some(list) = list {
            let parsed = RevocationList::locate(&list).filter(|it| it.issuer() == id);
            let damaged = ConfigError::Credential(CredentialError::DamagedList);
            issuer.replace_list(parsed.ok_or(damaged)?.version(), Stored::Shared(list));
        }
        match self.issuers.items_mut().iter_mut().find(|it| it.id == id) {
            Some(earlier) => *earlier = issuer,
            None => self
                .issuers
                .append(issuer)
                .then_some(())
                .ok_or(ConfigError::Full)?,
        }
        Ok(())
    }

    /// Verifies this node's own credential in each of `sets`, if its issuer is trusted.
    pub(crate) fn check_own(
        &self,
        provider: &mut P,
        sets: &[KeySet<'k, P>],
    ) -> Result<(), ConfigError> {
        for issuer in self.issuers.items() {
            for keys in sets {
                keys.check_signature(provider, issuer.id, &issuer.key)?;
            }
        }
        Ok(())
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
        self.issuer(issuer)?.list().ok()?
    }

    /// Returns the issuer and the version of a list that may be put in force.
    pub(crate) fn check_list(
        &self,
        provider: &mut P,
        bytes: &[u8],
    ) -> Result<(IssuerId, u64), RevocationError> {
        let list = RevocationList::parse(bytes)?;
        let issuer = self
            .issuer(list.issuer())
            .ok_or(RevocationError::UntrustedIssuer)?;
        issuer
            .check_list(provider, &list, bytes)
            .map(|()| (issuer.id, list.version()))
    }

    /// Puts a list that has passed [`check_list`](Self::check_list) in force, and returns the earlier.
    pub(crate) fn replace_list(
        &mut self,
        (id, version): (IssuerId, u64),
        list: Stored<'k>,
    ) -> Option<Stored<'k>> {
        let issuer = self
            .issuers
            .items_mut()
            .iter_mut()
            .find(|issuer| issuer.id == id)?;
        issuer.replace_list(version, list)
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

    /// Whether any issuer's list denies this id.
    pub(crate) fn check_id(&self, id: NodeId) -> Result<(), CredentialError> {
        for issuer in self
            .issuers
            .items()
            .iter()
            .filter(|_| links::<P>(Pattern::Fleet))
        {
            if issuer.list()?.is_some_and(|list| list.denies_id(id)) {
                return Err(CredentialError::Revoked);
            }
        }
        Ok(())
    }

    /// Whether this issuer's list denies this id, as a damaged one denies all.
    pub(crate) fn is_denied_by(&self, issuer: IssuerId, id: NodeId) -> bool {
        let list = self.issuer(issuer).map_or(Ok(None), Issuer::list);
        list.map_or(true, |list| list.is_some_and(|list| list.denies_id(id)))
    }

    /// When the credential that a session rests on expires.
    pub(crate) fn expiry(&self, binding: &Binding, now: Instant) -> Instant {
        let certified = binding.certified.filter(|_| links::<P>(Pattern::Fleet));
        let last = certified.and_then(|certified| certified.claims.not_after());
        last.map_or(Instant::NEVER, |last| self.calendar.end_of(last, now))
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
            self.check_id(peer)?;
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
        self.check_id(peer)?;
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
        let list = issuer.list()?;
        if list.is_some_and(|list| claims.generation() < list.min_generation()) {
            Err(CredentialError::OldGeneration)
        } else if list.is_some_and(|list| list.denies_serial(claims.serial())) {
            Err(CredentialError::Revoked)
        } else if claims
            .not_after()
            .is_some_and(|last| self.calendar.end_of(last, now) <= now)
        {
            Err(CredentialError::Expired)
        } else {
            Ok(issuer)
        }
    }
}
