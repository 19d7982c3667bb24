//! Signature back ends on the `ml-dsa` crate.

use ml_dsa::signature::digest::Update;
use ml_dsa::{MlDsaParams, Signature, VerifyingKey};

use crate::{BackendError, Dsa, SignatureBackend};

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
        verify::<ml_dsa::MlDsa44>(public, context, message, signature)
    }
}

/// Every parameter set from the `ml-dsa` crate, for a host.
#[derive(Clone, Copy, Debug, Default)]
pub struct AnyMlDsa;

impl SignatureBackend for AnyMlDsa {
    fn verify(
        &mut self,
        public: &[u8; 1312],
        context: &[u8],
        message: &[&[u8]],
        signature: &[u8; 2420],
    ) -> Result<(), BackendError> {
        MlDsa44.verify(public, context, message, signature)
    }

    fn verify_as(
        &mut self,
        dsa: Dsa,
        public: &[u8],
        context: &[u8],
        message: &[&[u8]],
        signature: &[u8],
    ) -> Result<(), BackendError> {
        match dsa {
            Dsa::MlDsa44 => verify::<ml_dsa::MlDsa44>(public, context, message, signature),
            Dsa::MlDsa65 => verify::<ml_dsa::MlDsa65>(public, context, message, signature),
            Dsa::MlDsa87 => verify::<ml_dsa::MlDsa87>(public, context, message, signature),
        }
    }
}

/// Never inlined, so that no caller has the expanded keys of several sets in one frame.
#[inline(never)]
fn verify<P: MlDsaParams>(
    public: &[u8],
    context: &[u8],
    message: &[&[u8]],
    signature: &[u8],
) -> Result<(), BackendError> {
    // FIPS 204, algorithm 3, line 1.
    u8::try_from(context.len()).map_err(|_| BackendError::Rejected)?;
    let signature = Signature::<P>::try_from(signature).map_err(|_| BackendError::Rejected)?;
    let key = VerifyingKey::<P>::decode(public.try_into().map_err(|_| BackendError::Rejected)?);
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
