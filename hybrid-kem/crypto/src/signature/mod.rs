//! Signature verification.

#[cfg(feature = "ml-dsa")]
pub(crate) mod software;

use crate::BackendError;

/// ML-DSA-44 verification.
pub trait SignatureBackend {
    /// `ML-DSA.Verify` (FIPS 204, algorithm 3) over the concatenation of `message`.
    fn verify(
        &mut self,
        public: &[u8; 1312],
        context: &[u8],
        message: &[&[u8]],
        signature: &[u8; 2420],
    ) -> Result<(), BackendError>;
}
