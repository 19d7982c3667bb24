//! All that a device is given when it is provisioned.

use core::fmt;

use crate::codec::Reader;
use crate::{Error, MAX_ISSUERS, MAX_UPDATE_KEYS};

const VERSION: u8 = 1;

/// All that a device is given when it is provisioned. The root is a secret, and the rest is public.
#[derive(Clone)]
pub struct Bundle<'a> {
    pub(crate) root: &'a [u8],
    pub(crate) credential: &'a [u8],
    pub(crate) issuers: heapless::Vec<&'a [u8], MAX_ISSUERS>,
    pub(crate) lists: heapless::Vec<&'a [u8], MAX_ISSUERS>,
    pub(crate) update_keys: heapless::Vec<&'a [u8], MAX_UPDATE_KEYS>,
}

impl<'a> Bundle<'a> {
    /// The bytes of a bundle. Of two issuers, the later is the one that the fleet is moving to.
    ///
    /// # Errors
    /// [`Error::TooManyKeys`] if a device could not hold them all.
    #[cfg(feature = "alloc")]
    pub fn encode(
        root: &[u8; 32],
        credential: &[u8],
        issuers: &[&[u8]],
        lists: &[&[u8]],
        update_keys: &[&[u8]],
    ) -> Result<zeroize::Zeroizing<alloc::vec::Vec<u8>>, Error> {
        if issuers.len().max(lists.len()) > MAX_ISSUERS || update_keys.len() > MAX_UPDATE_KEYS {
            return Err(Error::TooManyKeys);
        }
        let groups = [&[credential], issuers, lists, update_keys];
        let parts = groups.iter().copied().flatten();
        // It never grows, which would leave a copy of the root behind.
        let len = parts.fold(1 + root.len() + groups.len(), |sum, it| sum + 4 + it.len());
        let mut out = zeroize::Zeroizing::new(alloc::vec::Vec::with_capacity(len));
        out.push(VERSION);
        out.extend(root);
        for group in groups {
            out.push(group.len() as u8);
            for &part in group {
                let len = u32::try_from(part.len()).map_err(|_| Error::NoRoom)?;
                out.extend(len.to_be_bytes().iter().chain(part));
            }
        }
        Ok(out)
    }

    /// Finds the parts of a bundle. They are checked when a [`Store`](crate::Store) takes it.
    ///
    /// # Errors
    /// [`Error::Malformed`].
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let reader = &mut Reader(bytes);
        let mut read = || {
            reader.u8().filter(|&version| version == VERSION)?;
            let bundle = Self {
                root: reader.bytes(32)?,
                credential: group::<1>(reader)?.pop()?,
                issuers: group(reader)?,
                lists: group(reader)?,
                update_keys: group(reader)?,
            };
            reader.0.is_empty().then_some(bundle)
        };
        read().ok_or(Error::Malformed)
    }
}

fn group<'a, const N: usize>(reader: &mut Reader<'a>) -> Option<heapless::Vec<&'a [u8], N>> {
    let mut group = heapless::Vec::new();
    for _ in 0..reader.u8()? {
        let len = reader.u32()?;
        group.push(reader.bytes(len as usize)?).ok()?;
    }
    Some(group)
}

impl fmt::Debug for Bundle<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bundle").finish_non_exhaustive()
    }
}
