//! KEM back ends on the `ml-kem` and `x-wing` crates.

use ml_kem::kem::{Decapsulate, Decapsulator, KeyExport, TryKeyInit};
use zeroize::Zeroize;

use crate::{BackendError, Kem, KemBackend, OneKem, sizes};

/// A decapsulation key. The wrapper keeps other crates' types out of our interface.
#[allow(unreachable_pub, reason = "named only through `KemBackend::Secret`")]
pub struct Secret<T>(pub(crate) T);

/// An X-Wing key that is wiped with or without `x-wing`'s `zeroize` feature, which needs `alloc`.
#[allow(unreachable_pub, reason = "named only through `KemBackend::Secret`")]
pub struct XWingKey(x_wing::DecapsulationKey);

impl From<[u8; 32]> for XWingKey {
    fn from(seed: [u8; 32]) -> Self {
        Self(seed.into())
    }
}

impl core::ops::Deref for XWingKey {
    type Target = x_wing::DecapsulationKey;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

#[cfg(not(feature = "alloc"))]
impl Drop for XWingKey {
    fn drop(&mut self) {
        // Assigning another key is the only safe way to reach the seed. It costs a key generation.
        self.0 = [0; 32].into();
        zeroize::optimization_barrier(&self.0);
    }
}

fn copy(from: &[u8], to: &mut [u8]) -> Result<(), BackendError> {
    (from.len() == to.len())
        .then(|| to.copy_from_slice(from))
        .ok_or(BackendError::Rejected)
}

fn deliver(mut secret: ml_kem::SharedKey, shared: &mut [u8; 32]) {
    shared.copy_from_slice(&secret);
    secret.zeroize();
}

/// The first `N` bytes of a seed, in the array type that the crates take.
fn prefix<'a, T: TryFrom<&'a [u8]>>(seed: &'a [u8; 64], len: usize) -> Result<T, BackendError> {
    T::try_from(&seed[..len]).map_err(|_| BackendError::Rejected)
}

macro_rules! backend {
    (
        #[$doc:meta]
        $name:ident, $sizes:ty, $secret:ty, $public:ty, seed = $seed:ty, random = $random:literal
    ) => {
        #[$doc]
        #[derive(Clone, Copy, Debug, Default)]
        pub struct $name;

        impl OneKem for $name {
            const KEM: Kem = Kem::$name;
        }

        impl KemBackend for $name {
            type Secret = Secret<$secret>;
            type Sizes = $sizes;

            fn supports(&self, kem: Kem) -> bool {
                kem == Kem::$name
            }

            // Inlined, this frame of 30 KB would lie under the other two operations' as well.
            #[inline(never)]
            fn generate(
                &mut self,
                kem: Kem,
                seed: &[u8; 64],
                public: &mut [u8],
            ) -> Result<Self::Secret, BackendError> {
                self.supports(kem)
                    .then_some(())
                    .ok_or(BackendError::Unsupported)?;
                let secret = <$secret>::from(prefix::<$seed>(seed, size_of::<$seed>())?);
                copy(&secret.encapsulation_key().to_bytes(), public)?;
                Ok(Secret(secret))
            }

            #[inline(never)]
            fn encapsulate(
                &mut self,
                kem: Kem,
                public: &[u8],
                random: &[u8; 64],
                ciphertext: &mut [u8],
                shared: &mut [u8; 32],
            ) -> Result<(), BackendError> {
                self.supports(kem)
                    .then_some(())
                    .ok_or(BackendError::Unsupported)?;
                let key = <$public>::new_from_slice(public).map_err(|_| BackendError::Rejected)?;
                let (bytes, secret) = key.encapsulate_deterministic(prefix(random, $random)?);
                deliver(secret, shared);
                copy(&bytes, ciphertext)
            }

            #[inline(never)]
            fn decapsulate(
                &mut self,
                secret: &Self::Secret,
                _public: &[u8],
                ciphertext: &[u8],
                shared: &mut [u8; 32],
            ) -> Result<(), BackendError> {
                let ciphertext = ciphertext.try_into().map_err(|_| BackendError::Rejected)?;
                deliver(secret.0.decapsulate(ciphertext), shared);
                Ok(())
            }
        }
    };
}

backend! {
    /// ML-KEM-512 alone.
    MlKem512, sizes::UpTo512, ml_kem::DecapsulationKey512, ml_kem::EncapsulationKey512,
    seed = ml_kem::Seed, random = 32
}
backend! {
    /// ML-KEM-768 alone.
    MlKem768, sizes::UpTo768, ml_kem::DecapsulationKey768, ml_kem::EncapsulationKey768,
    seed = ml_kem::Seed, random = 32
}
backend! {
    /// ML-KEM-1024 alone.
    MlKem1024, sizes::UpTo1024, ml_kem::DecapsulationKey1024, ml_kem::EncapsulationKey1024,
    seed = ml_kem::Seed, random = 32
}
backend! {
    /// X-Wing alone.
    XWing, sizes::UpToXWing, XWingKey, x_wing::EncapsulationKey,
    seed = [u8; 32], random = 64
}

/// All four KEMs.
#[derive(Clone, Copy, Debug, Default)]
pub struct AnyKem;

#[allow(unreachable_pub, reason = "named only through `KemBackend::Secret`")]
#[allow(
    clippy::large_enum_variant,
    reason = "there is no allocator to box with"
)]
pub enum AnySecret {
    MlKem512(<MlKem512 as KemBackend>::Secret),
    MlKem768(<MlKem768 as KemBackend>::Secret),
    MlKem1024(<MlKem1024 as KemBackend>::Secret),
    XWing(<XWing as KemBackend>::Secret),
}

impl KemBackend for AnyKem {
    type Secret = Secret<AnySecret>;
    type Sizes = sizes::UpTo1024;

    fn supports(&self, _: Kem) -> bool {
        true
    }

    fn generate(
        &mut self,
        kem: Kem,
        seed: &[u8; 64],
        public: &mut [u8],
    ) -> Result<Self::Secret, BackendError> {
        Ok(Secret(match kem {
            Kem::MlKem512 => AnySecret::MlKem512(MlKem512.generate(kem, seed, public)?),
            Kem::MlKem768 => AnySecret::MlKem768(MlKem768.generate(kem, seed, public)?),
            Kem::MlKem1024 => AnySecret::MlKem1024(MlKem1024.generate(kem, seed, public)?),
            Kem::XWing => AnySecret::XWing(XWing.generate(kem, seed, public)?),
        }))
    }

    fn encapsulate(
        &mut self,
        kem: Kem,
        public: &[u8],
        random: &[u8; 64],
        ciphertext: &mut [u8],
        shared: &mut [u8; 32],
    ) -> Result<(), BackendError> {
        match kem {
            Kem::MlKem512 => MlKem512.encapsulate(kem, public, random, ciphertext, shared),
            Kem::MlKem768 => MlKem768.encapsulate(kem, public, random, ciphertext, shared),
            Kem::MlKem1024 => MlKem1024.encapsulate(kem, public, random, ciphertext, shared),
            Kem::XWing => XWing.encapsulate(kem, public, random, ciphertext, shared),
        }
    }

    fn decapsulate(
        &mut self,
        secret: &Self::Secret,
        public: &[u8],
        ciphertext: &[u8],
        shared: &mut [u8; 32],
    ) -> Result<(), BackendError> {
        match &secret.0 {
            AnySecret::MlKem512(key) => MlKem512.decapsulate(key, public, ciphertext, shared),
            AnySecret::MlKem768(key) => MlKem768.decapsulate(key, public, ciphertext, shared),
            AnySecret::MlKem1024(key) => MlKem1024.decapsulate(key, public, ciphertext, shared),
            AnySecret::XWing(key) => XWing.decapsulate(key, public, ciphertext, shared),
        }
    }
}
