//! A trusted issuer and the revocation list in force for it.

use core::fmt;

use crate::Shared;
use crate::fleet::{CredentialError, IssuerId, RevocationError, RevocationList, SIGNATURE_LEN};
use crate::provider::Provider;

pub(super) struct Issuer<'k> {
    pub(super) id: IssuerId,
    pub(super) key: Shared<'k, [u8]>,
    list: Option<InForce<'k>>,
}

/// A list that was verified when it was loaded, and what it was like then.
struct InForce<'k> {
    stored: Stored<'k>,
    version: u64,
    checksum: u32,
}

/// Where a list lies.
pub(crate) enum Stored<'k> {
    Shared(Shared<'k, [u8]>),
    /// At the start of a slot that the caller wants back, and this long.
    Slot(&'k mut [u8], usize),
}

/// A slot whose revocation list was refused. The list in force stays.
#[non_exhaustive]
pub struct RefusedList<'k> {
    /// Why.
    pub error: RevocationError,
    /// The slot, free to be written again.
    pub slot: &'k mut [u8],
}

impl<'k> Stored<'k> {
    pub(crate) fn bytes(&self) -> &[u8] {
        match self {
            Self::Shared(bytes) => bytes,
            Self::Slot(slot, len) => slot.get(..*len).unwrap_or_default(),
        }
    }

    /// Tells a list from what an erased flash page has left of it. A list on the heap
    /// is ours alone and may be long, so it is not read.
    fn checksum(&self) -> u32 {
        let entries = match self {
            Self::Shared(bytes) if !bytes.is_borrowed() => &[],
            _ => self
                .bytes()
                .get(..self.bytes().len().saturating_sub(SIGNATURE_LEN - 3))
                .unwrap_or_default(),
        };
        (entries.as_chunks().0.iter()).fold(0x811c_9dc5, |sum: u32, &word| {
            (sum ^ u32::from_le_bytes(word))
                .wrapping_mul(0x0100_0193)
                .rotate_left(13)
        })
    }

    pub(crate) fn into_slot(self) -> Option<&'k mut [u8]> {
        match self {
            Self::Shared(_) => None,
            Self::Slot(slot, _) => Some(slot),
        }
    }
}

impl<'k> Issuer<'k> {
    pub(super) fn new(key: Shared<'k, [u8]>) -> Self {
        Self::with_id(IssuerId::of(&key), key)
    }

    pub(super) fn with_id(id: IssuerId, key: Shared<'k, [u8]>) -> Self {
        let list = None;
        Self { id, key, list }
    }

    /// The list in force. If the memory that it borrows has been erased or overwritten, nobody can
    /// say whom it denied, so the error stands for everyone.
    pub(super) fn list(&self) -> Result<Option<RevocationList<'_>>, CredentialError> {
        let Some(InForce {
            stored, checksum, ..
        }) = &self.list
        else {
            return Ok(None);
        };
        let list = RevocationList::locate(stored.bytes());
        let intact = list.filter(|_| stored.checksum() == *checksum);
        intact.map(Some).ok_or(CredentialError::DamagedList)
    }

    /// Whether `list`, whose bytes these are, may take the place of the one in force.
    pub(super) fn check_list(
        &self,
        provider: &mut impl Provider,
        list: &RevocationList<'_>,
        bytes: &[u8],
    ) -> Result<(), RevocationError> {
        match (&self.list, self.list()) {
            (Some(old), Ok(_)) if old.stored.bytes() == bytes => Ok(()),
            (Some(old), Ok(_)) if list.version() <= old.version => Err(RevocationError::NotNewer),
            // A sound copy of a damaged list has the same version.
            (Some(old), Err(_)) if list.version() < old.version => Err(RevocationError::NotNewer),
            (_, earlier) => {
                list.verify(provider, &self.key)?;
                earlier
                    .ok()
                    .flatten()
                    .map_or(Ok(()), |earlier| list.check_succeeds(&earlier))
            }
        }
    }

    pub(super) fn replace_list(&mut self, version: u64, list: Stored<'k>) -> Option<Stored<'k>> {
        let (checksum, stored) = (list.checksum(), list);
        Some(
            self.list
                .replace(InForce {
                    stored,
                    version,
                    checksum,
                })?
                .stored,
        )
    }
}

impl fmt::Debug for RefusedList<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RefusedList")
            .field("error", &self.error)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use rand_chacha::ChaCha8Rng;
    use rand_core::SeedableRng;

    use super::*;
    use crate::fleet::IssuerKey;
    use crate::provider::SoftwareFleet;

    /// Safe Rust cannot write to a slot that the link holds, but a flash controller or C can.
    #[test]
    fn a_list_that_is_erased_or_overwritten_denies_everyone_until_it_is_restored() {
        let (key, provider) = (
            IssuerKey::from_seed(&[1; 32]),
            &mut SoftwareFleet::default(),
        );
        let [older, sound] = [4, 5].map(|version| {
            let mut list = [0; RevocationList::encoded_len(1, 0)];
            let rng = &mut ChaCha8Rng::seed_from_u64(0);
            key.revoke(version, 0, &[7], &[], &mut list, rng).unwrap();
            list
        });
        let mut partly_erased = sound;
        partly_erased[32..].fill(0xff);
        for damaged in [[0xff; _], [0; _], older, partly_erased] {
            let mut issuer = Issuer::new(key.public_key().into());
            issuer.replace_list(5, Stored::Shared((&sound).into()));
            issuer.list.as_mut().unwrap().stored = Stored::Shared((&damaged).into());
            assert_eq!(issuer.list().err(), Some(CredentialError::DamagedList));
            let mut check =
                |bytes| issuer.check_list(provider, &RevocationList::parse(bytes).unwrap(), bytes);
            assert_eq!(
                (check(&older), check(&sound)),
                (Err(RevocationError::NotNewer), Ok(()))
            );
        }
    }
}
