use hybrid_kem_crypto::{BackendError, Kem, KemBackend, sizes};

use super::{Key, MlKem, ParameterSet};
use crate::{DmaMemory, Registers, Wait};

fn parameter_set(kem: Kem) -> Result<ParameterSet, BackendError> {
    match kem {
        Kem::MlKem512 => Ok(ParameterSet::MlKem512),
        Kem::MlKem768 => Ok(ParameterSet::MlKem768),
        Kem::MlKem1024 => Ok(ParameterSet::MlKem1024),
        _ => Err(BackendError::Unsupported),
    }
}

/// The ML-KEM suites, but not X-Wing. After a fault, `link.endpoint_mut().provider_mut().kem()` gives the
/// driver back to [recover](MlKem::recover) it.
impl<'c, R: Registers, M: DmaMemory, W: Wait> KemBackend for MlKem<'c, R, M, W> {
    type Secret = Key<'c, R>;
    type Sizes = sizes::UpTo1024;

    fn supports(&self, kem: Kem) -> bool {
        parameter_set(kem).is_ok()
    }

    fn generate(
        &mut self,
        kem: Kem,
        seed: &[u8; 64],
        public: &mut [u8],
    ) -> Result<Self::Secret, BackendError> {
        Ok(MlKem::generate(self, parameter_set(kem)?, seed, public)?)
    }

    fn encapsulate(
        &mut self,
        kem: Kem,
        public: &[u8],
        random: &[u8; 64],
        ciphertext: &mut [u8],
        shared: &mut [u8; 32],
    ) -> Result<(), BackendError> {
        let (set, m) = (parameter_set(kem)?, &random.as_chunks().0[0]);
        shared.copy_from_slice(MlKem::encapsulate(self, set, public, m, ciphertext)?.as_bytes());
        Ok(())
    }

    fn decapsulate(
        &mut self,
        key: &Self::Secret,
        _public: &[u8],
        ciphertext: &[u8],
        shared: &mut [u8; 32],
    ) -> Result<(), BackendError> {
        shared.copy_from_slice(MlKem::decapsulate(self, key, ciphertext)?.as_bytes());
        Ok(())
    }
}
