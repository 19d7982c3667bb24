//! X25519 (RFC 7748) on its own, for protocols that combine it with a KEM in their own way.

use x25519_dalek::{X25519_BASEPOINT_BYTES, x25519};

use crate::BackendError;

/// An X25519 back end. `()` is the lack of one.
pub trait Curve {
    /// False only for `()`, so that a caller links nothing on its behalf.
    const PRESENT: bool = true;

    /// Writes the function of `scalar`, which it clamps, and `point`. A point of small order gives
    /// zeros, and it is for the caller to refuse them.
    fn agree(
        &mut self,
        scalar: &[u8; 32],
        point: &[u8; 32],
        shared: &mut [u8; 32],
    ) -> Result<(), BackendError>;

    /// Writes the public key of `scalar`.
    fn public_key(&mut self, scalar: &[u8; 32], public: &mut [u8; 32]) -> Result<(), BackendError> {
        self.agree(scalar, &X25519_BASEPOINT_BYTES, public)
    }
}

impl Curve for () {
    const PRESENT: bool = false;

    fn agree(&mut self, _: &[u8; 32], _: &[u8; 32], _: &mut [u8; 32]) -> Result<(), BackendError> {
        Err(BackendError::Unsupported)
    }
}

/// X25519 from the `x25519-dalek` crate.
#[derive(Clone, Copy, Debug, Default)]
pub struct X25519;

impl Curve for X25519 {
    fn agree(
        &mut self,
        scalar: &[u8; 32],
        point: &[u8; 32],
        shared: &mut [u8; 32],
    ) -> Result<(), BackendError> {
        *shared = x25519(*scalar, *point);
        Ok(())
    }
}
