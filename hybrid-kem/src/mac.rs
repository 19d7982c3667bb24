//! The protocol's `MAC` and `TAG`: HMAC-SHA-256 and its first 16 bytes, on the provider's hash.

use subtle::ConstantTimeEq;

use crate::provider::{BackendError, HashBackend, Provider};
use crate::secret::Secret;
use crate::{DropReason, TAG_LEN};

pub(crate) struct MacKey<P: Provider>(<P::Hash as HashBackend>::MacKey);

impl<P: Provider> MacKey<P> {
    pub(crate) fn new(key: &[u8; 32]) -> Self {
        Self(key.into())
    }

    /// The key that is the MAC of `parts`.
    pub(crate) fn derive(&self, hash: &mut P::Hash, parts: &[&[u8]]) -> Result<Self, BackendError> {
        let mut mac = Secret::ZERO;
        hash.mac(&self.0, parts, &mut mac)?;
        Ok(Self::new(&mac))
    }

    pub(crate) fn tag(
        &self,
        hash: &mut P::Hash,
        parts: &[&[u8]],
    ) -> Result<[u8; TAG_LEN], BackendError> {
        let mut mac = Secret::ZERO;
        hash.mac(&self.0, parts, &mut mac)?;
        Ok(mac.as_chunks().0[0])
    }

    /// Checks that `packet` ends in the tag of its earlier bytes followed by `more`. A wrong tag is
    /// [`BackendError::Rejected`].
    pub(crate) fn verifies(
        &self,
        hash: &mut P::Hash,
        packet: &[u8],
        more: &[u8],
    ) -> Result<(), BackendError> {
        let (signed, tag) = packet.split_last_chunk().ok_or(BackendError::Rejected)?;
        let expected = u128::from_ne_bytes(self.tag(hash, &[signed, more])?);
        let equal = bool::from(expected.ct_eq(&u128::from_ne_bytes(*tag)));
        equal.then_some(()).ok_or(BackendError::Rejected)
    }

    /// As [`verifies`](Self::verifies), with the reason for dropping a datagram.
    pub(crate) fn check(
        &self,
        hash: &mut P::Hash,
        packet: &[u8],
        more: &[u8],
    ) -> Result<(), DropReason> {
        self.verifies(hash, packet, more)
            .map_err(|error| match error {
                BackendError::Rejected => DropReason::BadTag,
                _ => DropReason::Backend,
            })
    }

    /// Fills the end of `packet` with the tag of its earlier bytes followed by `more`.
    pub(crate) fn sign(
        &self,
        hash: &mut P::Hash,
        packet: &mut [u8],
        more: &[u8],
    ) -> Result<(), BackendError> {
        let (signed, tag) = packet
            .split_last_chunk_mut()
            .ok_or(BackendError::Rejected)?;
        *tag = self.tag(hash, &[signed, more])?;
        Ok(())
    }
}

/// The first of `outcomes` whose tag was not rejected. A fault of the back end ends the search too.
pub(crate) fn first_verified<T>(
    mut outcomes: impl Iterator<Item = Result<T, BackendError>>,
    if_none: DropReason,
) -> Result<T, DropReason> {
    let found = outcomes.find(|outcome| !matches!(outcome, Err(BackendError::Rejected)));
    found.ok_or(if_none)?.map_err(|_| DropReason::Backend)
}

impl<P: Provider> Clone for MacKey<P> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
