//! A signature back end on the `ml-dsa` crate.

use ml_dsa::signature::digest::Update;
use ml_dsa::{Signature, VerifyingKey};

use crate::{BackendError, SignatureBackend};

/// ML-DSA-44 from the `ml-dsa` crate, which needs about 100 KB of stack.
#[derive(Clone, Copy, Debug, Default)]
pub struct MlDsa44;

impl SignatureBackend for MlDsa44 {
    fn verify(
        &mut self,
        public: &[u8; 1312],
        context: &[u8],
        message: &[&[u8]],
        signature: &[u8; 2420],
    ) -> Result<(), BackendError> {
        // FIPS 204, algorithm 3, line 1.
        u8::try_from(context.len()).map_err(|_| BackendError::Rejected)?;
        let signature = Signature::<ml_dsa::MlDsa44>::try_from(&signature[..]);
        let signature = signature.map_err(|_| BackendError::Rejected)?;
        let key = VerifyingKey::<ml_dsa::MlDsa44>::decode(public.into());
        let mu = key.compute_mu(
            |hash| {
                message.iter().for_each(|part| hash.update(part));
                Ok(())
            },
            context,
        );
        let valid = mu.is_ok_and(|mu| key.verify_mu(&mu, &signature));
        valid.then_some(()).ok_or(BackendError::Rejected)
    }
}
