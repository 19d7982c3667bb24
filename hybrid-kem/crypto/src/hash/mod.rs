//! SHA-256 and HMAC-SHA-256.

pub(crate) mod software;
#[cfg(test)]
mod tests;

use crate::{BackendError, Secret};

const BLOCK_LEN: usize = 64;

/// SHA-256 (FIPS 180-4) and HMAC-SHA-256 (FIPS 198-1).
///
/// Hardware that can only hash takes [`Secret`] as its `MacKey`, and answers [`mac`](Self::mac) by
/// calling [`hmac`](Self::hmac).
pub trait HashBackend {
    /// A running hash. Several can be live at once, so hardware saves its context here. Dropping
    /// it must wipe it.
    type State: Clone;
    /// An HMAC key that is used many times. A gateway has some for every peer, so this is a value
    /// and takes no slot in the hardware. Dropping it must wipe it.
    type MacKey: Clone + for<'a> From<&'a [u8; 32]>;

    /// Starts a hash of no bytes.
    fn begin(&mut self) -> Result<Self::State, BackendError>;

    /// Appends `data`.
    fn update(&mut self, state: &mut Self::State, data: &[u8]) -> Result<(), BackendError>;

    /// Writes the hash of the bytes so far. More can be appended afterwards, as to a transcript.
    fn digest(&mut self, state: &Self::State, out: &mut [u8; 32]) -> Result<(), BackendError>;

    /// Writes the HMAC of the concatenation of `parts`.
    fn mac(
        &mut self,
        key: &Self::MacKey,
        parts: &[&[u8]],
        out: &mut [u8; 32],
    ) -> Result<(), BackendError>;

    /// Writes the hash of the concatenation of `parts`.
    fn hash(&mut self, parts: &[&[u8]], out: &mut [u8; 32]) -> Result<(), BackendError> {
        hash_after(self, &[], parts, out)
    }

    /// As [`mac`](Self::mac), under a key of any length.
    fn hmac(
        &mut self,
        key: &[u8],
        parts: &[&[u8]],
        out: &mut [u8; 32],
    ) -> Result<(), BackendError> {
        // FIPS 198-1, section 4: a key is hashed if it is longer than a block, and padded with zeros.
        let (mut block, mut hash) = (Secret([0x36; BLOCK_LEN]), Secret::ZERO);
        let key = if key.len() > BLOCK_LEN {
            self.hash(&[key], &mut hash)?;
            &*hash
        } else {
            key
        };
        block.iter_mut().zip(key).for_each(|(pad, key)| *pad ^= key);
        hash_after(self, &*block, parts, &mut hash)?;
        block.iter_mut().for_each(|pad| *pad ^= 0x36 ^ 0x5c);
        hash_after(self, &*block, &[&*hash], out)
    }
}

fn hash_after<H: HashBackend + ?Sized>(
    backend: &mut H,
    prefix: &[u8],
    parts: &[&[u8]],
    out: &mut [u8; 32],
) -> Result<(), BackendError> {
    let mut state = backend.begin()?;
    backend.update(&mut state, prefix)?;
    for part in parts {
        backend.update(&mut state, part)?;
    }
    backend.digest(&state, out)
}
