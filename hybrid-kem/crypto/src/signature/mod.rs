//! Signature verification.

#[cfg(feature = "ml-dsa")]
pub(crate) mod software;

use crate::{BackendError, Dsa};

/// ML-DSA verification. Every back end has ML-DSA-44, which the link's credentials use.
///
/// The inputs are public and may have any alignment, so they can stay in memory-mapped flash.
pub trait SignatureBackend {
    /// `ML-DSA.Verify` (FIPS 204, algorithm 3) for ML-DSA-44, over the concatenation of `message`.
    fn verify(
        &mut self,
        public: &[u8; 1312],
        context: &[u8],
        message: &[&[u8]],
        signature: &[u8; 2420],
    ) -> Result<(), BackendError>;

    /// As [`verify`](Self::verify), for any parameter set.
    ///
    /// # Errors
    /// [`BackendError::Unsupported`] if the back end lacks `dsa`, as by default it lacks all but
    /// ML-DSA-44. A key or signature of another length than that of `dsa` is
    /// [`BackendError::Rejected`].
    fn verify_as(
        &mut self,
        dsa: Dsa,
        public: &[u8],
        context: &[u8],
        message: &[&[u8]],
        signature: &[u8],
    ) -> Result<(), BackendError> {
        match (dsa, public.try_into(), signature.try_into()) {
            (Dsa::MlDsa44, Ok(public), Ok(signature)) => {
                self.verify(public, context, message, signature)
            }
            (Dsa::MlDsa44, ..) => Err(BackendError::Rejected),
            _ => Err(BackendError::Unsupported),
        }
    }
}
