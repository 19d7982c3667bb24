//! An issuer's signed list of what it has withdrawn.

use super::{IssuerId, SIGNATURE_LEN};
use crate::NodeId;
use crate::bytes::Reader;
use crate::error::reasons;
use crate::provider::{self, BackendError, Provider};

pub(super) const FORMAT: u8 = 1;
pub(super) const CONTEXT: &[u8] = b"pqlink1 revoke";
const HEADER_LEN: usize = 29;

reasons! {
    /// Why a revocation list is refused. The list in force stays.
    RevocationError {
        Malformed = "it is not a revocation list of this format",
        UntrustedIssuer = "its issuer is not trusted",
        BadSignature = "its signature is wrong",
        NotNewer = "a list of the same or a later version is in force",
        Readmits = "it would let in what the list in force has revoked; if the issuer was restored from a backup, merge that list into its own",
        Backend(cause: BackendError) = "its signature could not be checked",
    }
}

/// A parsed revocation list. It means nothing until [`verify`](Self::verify) has passed.
///
/// Each list is whole, so a node needs only the latest. It is searched where it lies, in flash if
/// need be, in time logarithmic in its length.
#[derive(Clone, Copy, Debug)]
pub struct RevocationList<'a> {
    issuer: IssuerId,
    version: u64,
    min_generation: u32,
    serials: &'a [[u8; 4]],
    ids: &'a [[u8; 8]],
    signed: &'a [u8],
    signature: &'a [u8; SIGNATURE_LEN],
}

impl<'a> RevocationList<'a> {
    /// The length of a list that denies this many serials and ids.
    pub const fn encoded_len(serials: usize, ids: usize) -> usize {
        HEADER_LEN + 4 * serials + 8 * ids + SIGNATURE_LEN
    }

    /// Reads a list.
    ///
    /// # Errors
    /// [`RevocationError::Malformed`] for a wrong format or length, or entries out of order.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, RevocationError> {
        let ascending = |list: &Self| {
            list.serials.is_sorted_by(|a, b| a < b) && list.ids.is_sorted_by(|a, b| a < b)
        };
        Self::locate(bytes)
            .filter(ascending)
            .ok_or(RevocationError::Malformed)
    }

    /// Finds the fields, in constant time, of a list that `parse` has accepted.
    pub(crate) fn locate(bytes: &'a [u8]) -> Option<Self> {
        let (signed, signature) = bytes.split_last_chunk()?;
        let mut reader = Reader(signed);
        reader.u8().filter(|&format| format == FORMAT)?;
        let issuer = IssuerId::new(*reader.array()?);
        let (version, min_generation) = (reader.u64()?, reader.u32()?);
        let mut len = |width| usize::try_from(reader.u32()?).ok()?.checked_mul(width);
        let (serials, ids) = (len(4)?, len(8)?);
        let (serials, ids) = (
            reader.bytes(serials)?.as_chunks().0,
            reader.bytes(ids)?.as_chunks().0,
        );
        let list = Self {
            issuer,
            version,
            min_generation,
            serials,
            ids,
            signed,
            signature,
        };
        reader.0.is_empty().then_some(list)
    }

    /// Checks, in one signature operation, that the issuer with this public key signed the list.
    ///
    /// # Errors
    /// If it did not, or the provider links no signature back end.
    pub fn verify(
        &self,
        provider: &mut impl Provider,
        issuer_key: &[u8],
    ) -> Result<(), RevocationError> {
        if IssuerId::of(issuer_key) != self.issuer {
            return Err(RevocationError::UntrustedIssuer);
        }
        let verdict = provider::verify(
            provider,
            issuer_key,
            CONTEXT,
            &[self.signed],
            self.signature,
        );
        verdict.map_err(|error| match error {
            BackendError::Rejected => RevocationError::BadSignature,
            _ => RevocationError::Backend(error),
        })
    }

    /// Checks that this list may take the place of `earlier`: it is from the same issuer, has a
    /// higher version, and still denies all that `earlier` does. An issuer that was restored from a
    /// backup has forgotten its later revocations, and signs lists that fail this.
    ///
    /// An id may leave the list only if its [`readmission_serial`](Self::readmission_serial) is on
    /// it. A serial may never leave, since a list does not say whether its credential has expired
    /// or which generation it has. No signature is checked, and the time grows with `earlier`.
    ///
    /// # Errors
    /// [`RevocationError::UntrustedIssuer`], [`RevocationError::NotNewer`] or
    /// [`RevocationError::Readmits`].
    pub fn check_succeeds(&self, earlier: &RevocationList<'_>) -> Result<(), RevocationError> {
        let remembers = |id| self.denies_id(id) || self.denies_serial(Self::readmission_serial(id));
        if self.issuer != earlier.issuer {
            Err(RevocationError::UntrustedIssuer)
        } else if self.version <= earlier.version {
            Err(RevocationError::NotNewer)
        } else if self.min_generation >= earlier.min_generation
            && earlier.serials().all(|serial| self.denies_serial(serial))
            && earlier.ids().all(remembers)
        {
            Ok(())
        } else {
            Err(RevocationError::Readmits)
        }
    }

    /// The least [`readmission_serial`](Self::readmission_serial). Give credentials lower serials.
    pub const FIRST_READMISSION_SERIAL: u32 = 1 << 31;

    /// The serial that an issuer lists to say that it has taken `id` off the list on purpose, as
    /// when it enrols the id again with a new key.
    pub const fn readmission_serial(id: NodeId) -> u32 {
        let id = u64::from_be_bytes(id.to_bytes());
        (id ^ (id >> 31) ^ (id >> 62)) as u32 | Self::FIRST_READMISSION_SERIAL
    }

    /// Who it says signed it.
    pub const fn issuer(&self) -> IssuerId {
        self.issuer
    }

    /// Rises with each list that the issuer signs.
    pub const fn version(&self) -> u64 {
        self.version
    }

    /// Credentials of a lower generation are withdrawn.
    pub const fn min_generation(&self) -> u32 {
        self.min_generation
    }

    /// The serials denied, ascending.
    pub fn serials(&self) -> impl ExactSizeIterator<Item = u32> + use<'a> {
        self.serials.iter().copied().map(u32::from_be_bytes)
    }

    /// The ids denied under every pattern, ascending: revoked devices and their recovery ids.
    pub fn ids(&self) -> impl ExactSizeIterator<Item = NodeId> + use<'a> {
        self.ids.iter().copied().map(NodeId::new)
    }

    /// Whether the credential with this serial is denied.
    pub fn denies_serial(&self, serial: u32) -> bool {
        self.serials.binary_search(&serial.to_be_bytes()).is_ok()
    }

    /// Whether this id is denied.
    pub fn denies_id(&self, id: NodeId) -> bool {
        self.ids.binary_search(&id.to_bytes()).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: NodeId = NodeId::new([0, 0, 2, 0, 0, 0, 0, 0xa1]);

    /// Ascending entries, chosen by the bits of `set`: serials 1 and 2, the id's readmission
    /// serial, the id, and generation 1.
    fn with_list<T>(version: u64, set: u8, then: impl FnOnce(RevocationList<'_>) -> T) -> T {
        let all = [1, 2, RevocationList::readmission_serial(ID)];
        let (mut serials, mut len) = ([[0; 4]; 3], 0);
        for bit in (0..3).filter(|bit| set >> bit & 1 == 1) {
            serials[len] = all[bit].to_be_bytes();
            len += 1;
        }
        then(RevocationList {
            issuer: IssuerId::new([1; 8]),
            version,
            min_generation: (set >> 4).into(),
            serials: &serials[..len],
            ids: &[ID.to_bytes()][..usize::from(set >> 3 & 1)],
            signed: &[],
            signature: &[0; SIGNATURE_LEN],
        })
    }

    #[test]
    fn a_successor_forgets_nothing_but_an_id_that_it_readmits() {
        for (old, new) in (0..32).flat_map(|old| (0..32).map(move |new| (old, new))) {
            let check = |version| {
                with_list(5, old, |old| {
                    with_list(version, new, |new| new.check_succeeds(&old))
                })
            };
            let excused = if new & 0b100 == 0 { 0 } else { 0b1000 };
            let expected = match old & !new & !excused {
                0 => Ok(()),
                _ => Err(RevocationError::Readmits),
            };
            assert_eq!(check(6), expected, "{old:05b} to {new:05b}");
            assert_eq!(check(5), Err(RevocationError::NotNewer));
        }
    }

    #[test]
    fn the_readmission_serial_is_the_protocols() {
        assert_eq!(RevocationList::readmission_serial(ID), 0x8000_04a1);
    }
}
