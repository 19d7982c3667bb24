//! ECDSA on P-256 with SHA-256, from the `p256` crate. It is not post-quantum.

use core::fmt;

use p256::ecdsa::signature::hazmat::{PrehashSigner, PrehashVerifier};
use p256::ecdsa::{DerSignature, Signature, SigningKey, VerifyingKey};

use super::{BackendError, SignatureAlgorithm, Signer, Verifier};
use crate::wire::copy;

const ALGORITHM: SignatureAlgorithm = SignatureAlgorithm {
    scheme: 0x0403,
    // id-ecPublicKey on secp256r1 (RFC 5480), and ecdsa-with-SHA256 (RFC 5758).
    key_id: &[
        6, 7, 0x2a, 0x86, 0x48, 0xce, 0x3d, 2, 1, 6, 8, 0x2a, 0x86, 0x48, 0xce, 0x3d, 3, 1, 7,
    ],
    certificate_id: &[6, 8, 0x2a, 0x86, 0x48, 0xce, 0x3d, 4, 3, 2],
};

fn rejected<E>(_: E) -> BackendError {
    BackendError::Rejected
}

/// Checks ECDSA signatures on P-256.
///
/// The key exchange stays post-quantum, so recordings stay secret. But one who has a quantum
/// computer at the time of the handshake can pose as any server that such a chain vouches for.
#[derive(Clone, Copy, Debug, Default)]
pub struct P256;

impl Verifier for P256 {
    fn algorithm(&self, index: usize) -> Option<&'static SignatureAlgorithm> {
        (index == 0).then_some(&ALGORITHM)
    }

    fn verify(
        &mut self,
        _: &SignatureAlgorithm,
        key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), BackendError> {
        let key = VerifyingKey::from_sec1_bytes(key).map_err(rejected)?;
        let signature = Signature::from_der(signature).map_err(rejected)?;
        let digest = hybrid_kem_crypto::sha256(&[message]);
        key.verify_prehash(&digest, &signature).map_err(rejected)
    }
}

/// A P-256 key in RAM, which signs as RFC 6979 says.
pub struct P256Signer(SigningKey);

impl P256Signer {
    /// From the big-endian private scalar.
    ///
    /// # Errors
    /// [`BackendError::Rejected`] if it is zero, or not below the group's order.
    pub fn new(scalar: &[u8; 32]) -> Result<Self, BackendError> {
        SigningKey::from_slice(scalar).map(Self).map_err(rejected)
    }
}

impl Signer for P256Signer {
    fn scheme(&self) -> u16 {
        ALGORITHM.scheme
    }

    fn max_len(&self) -> usize {
        72
    }

    fn sign(&mut self, message: &[u8], signature: &mut [u8]) -> Result<usize, BackendError> {
        let digest = hybrid_kem_crypto::sha256(&[message]);
        let der: DerSignature = self.0.sign_prehash(&digest).map_err(rejected)?;
        Ok(copy(signature, der.as_bytes()))
    }
}

impl fmt::Debug for P256Signer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("P256Signer").finish_non_exhaustive()
    }
}
