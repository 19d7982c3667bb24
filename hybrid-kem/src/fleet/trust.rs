//! The issuers that a node trusts, and what they have withdrawn.

use super::{Claims, CredentialError, IssuerId, RevocationList};
use crate::{NodeId, Shared};

pub(crate) struct Issuer<'k> {
    pub(crate) id: IssuerId,
    pub(crate) key: Shared<'k, [u8]>,
    /// Parsed and verified when it was loaded.
    pub(crate) revocations: Option<Shared<'k, [u8]>>,
}

impl Issuer<'_> {
    pub(crate) fn list(&self) -> Option<RevocationList<'_>> {
        RevocationList::locate(self.revocations.as_ref()?)
    }
}

/// What a session remembers of the peer's credential, in order to check it again.
#[derive(Clone, Copy)]
pub(crate) struct Certified {
    pub(crate) issuer: IssuerId,
    pub(crate) claims: Claims,
}

pub(crate) struct Trust<'a, 'k> {
    pub(crate) issuers: &'a [Issuer<'k>],
    /// The Unix second, if the node has trusted time.
    pub(crate) unix_time: Option<u64>,
}

impl<'a, 'k> Trust<'a, 'k> {
    pub(crate) fn denies_id(&self, id: NodeId) -> bool {
        self.issuers
            .iter()
            .filter_map(Issuer::list)
            .any(|list| list.denies_id(id))
    }

    /// Everything about a credential that can change after its signature was checked.
    pub(crate) fn check(&self, certified: &Certified) -> Result<&'a Issuer<'k>, CredentialError> {
        let claims = certified.claims;
        let issuer = self
            .issuers
            .iter()
            .find(|issuer| issuer.id == certified.issuer);
        let issuer = issuer.ok_or(CredentialError::UntrustedIssuer)?;
        let list = issuer.list();
        if list.is_some_and(|list| claims.generation() < list.min_generation()) {
            Err(CredentialError::OldGeneration)
        } else if list.is_some_and(|list| list.denies_serial(claims.serial())) {
            Err(CredentialError::Revoked)
        } else if self
            .unix_time
            .zip(claims.not_after())
            .is_some_and(|(now, last)| now > last)
        {
            Err(CredentialError::Expired)
        } else {
            Ok(issuer)
        }
    }
}
