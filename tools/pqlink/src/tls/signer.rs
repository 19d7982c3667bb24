//! A key from a PEM file, behind the trait by which a device's secure element signs.

use anyhow::{Context, Result};
use hybrid_kem_tls::provider::{BackendError, Signer};
use rustls::SignatureScheme::{ECDSA_NISTP256_SHA256, ML_DSA_44, ML_DSA_65, ML_DSA_87};
use rustls::sign::SigningKey;

pub(super) struct KeySigner(Box<dyn rustls::sign::Signer>);

impl KeySigner {
    pub(super) fn new(key: &dyn SigningKey) -> Result<Self> {
        let signer = key.choose_scheme(&[ML_DSA_44, ML_DSA_65, ML_DSA_87, ECDSA_NISTP256_SHA256]);
        signer
            .map(Self)
            .context("the client's key is not of ML-DSA or P-256")
    }
}

impl Signer for KeySigner {
    fn scheme(&self) -> u16 {
        self.0.scheme().into()
    }

    fn max_len(&self) -> usize {
        match self.0.scheme() {
            ML_DSA_44 => 2420,
            ML_DSA_65 => 3309,
            ML_DSA_87 => 4627,
            _ => 72,
        }
    }

    fn sign(&mut self, message: &[u8], out: &mut [u8]) -> Result<usize, BackendError> {
        let signature = self.0.sign(message).map_err(|_| BackendError::Fault)?;
        let out = out.get_mut(..signature.len()).ok_or(BackendError::Fault)?;
        out.copy_from_slice(&signature);
        Ok(out.len())
    }
}
