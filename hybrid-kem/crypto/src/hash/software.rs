//! A hash back end on the `sha2` and `hmac` crates.

use core::mem::ManuallyDrop;

use hmac::KeyInit;
use hmac::block_api::HmacCore;
use hmac::digest::block_api::{Buffer, FixedOutputCore, UpdateCore};
use sha2::{Digest, Sha256};

use super::BLOCK_LEN;
use crate::{BackendError, HashBackend, Secret};

/// SHA-256 and HMAC from the `sha2` and `hmac` crates, which use the processor's SHA instructions
/// where it has them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sha2;

#[allow(unreachable_pub, reason = "named only through `HashBackend::State`")]
#[derive(Clone)]
pub struct State(Sha256);

/// `Hmac` without its block buffer, which would double the size of each key.
#[allow(unreachable_pub, reason = "named only through `HashBackend::MacKey`")]
#[derive(Clone)]
pub struct MacKey(HmacCore<Sha256>);

impl From<&[u8; 32]> for MacKey {
    fn from(key: &[u8; 32]) -> Self {
        // HMAC pads a short key with zeros. Given a whole block, the constructor cannot fail.
        let mut block = Secret::<BLOCK_LEN>::ZERO;
        block[..32].copy_from_slice(key);
        Self(HmacCore::new((&*block).into()))
    }
}

impl MacKey {
    pub(crate) fn mac(&self, parts: &[&[u8]], out: &mut [u8; 32]) {
        let mut core = self.0.clone();
        // The buffer ends up with only the inner hash, which `hmac` also leaves in a variable of its
        // own. Wiping it byte by byte would add a tenth to the cost of a forged tag.
        let mut buffer = ManuallyDrop::new(Buffer::<HmacCore<Sha256>>::default());
        for part in parts {
            buffer.digest_blocks(part, |blocks| core.update_blocks(blocks));
        }
        core.finalize_fixed_core(&mut buffer, out.into());
    }
}

impl Sha2 {
    pub(crate) fn start() -> State {
        State(Sha256::new())
    }

    pub(crate) fn hash_parts(parts: &[&[u8]], out: &mut [u8; 32]) {
        let mut state = Sha256::new();
        parts.iter().for_each(|part| state.update(part));
        // This leaves the state in place, where its destructor wipes it.
        state.finalize_into_reset(out.into());
    }
}

impl HashBackend for Sha2 {
    type State = State;
    type MacKey = MacKey;

    fn begin(&mut self) -> Result<State, BackendError> {
        Ok(Self::start())
    }

    fn update(&mut self, state: &mut State, data: &[u8]) -> Result<(), BackendError> {
        state.0.update(data);
        Ok(())
    }

    fn digest(&mut self, state: &State, out: &mut [u8; 32]) -> Result<(), BackendError> {
        state.0.clone().finalize_into_reset(out.into());
        Ok(())
    }

    #[inline]
    fn mac(
        &mut self,
        key: &MacKey,
        parts: &[&[u8]],
        out: &mut [u8; 32],
    ) -> Result<(), BackendError> {
        key.mac(parts, out);
        Ok(())
    }

    #[inline]
    fn hash(&mut self, parts: &[&[u8]], out: &mut [u8; 32]) -> Result<(), BackendError> {
        Self::hash_parts(parts, out);
        Ok(())
    }
}
