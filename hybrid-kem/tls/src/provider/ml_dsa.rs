//! ML-DSA in TLS (draft-ietf-tls-mldsa) and in X.509 (RFC 9881): pure, with an empty context.

use super::{BackendError, SignatureAlgorithm, Verifier};

macro_rules! verifier {
    ($(#[$doc:meta] $name:ident, $scheme:literal, $arc:literal;)*) => {$(
        #[$doc]
        #[derive(Clone, Copy, Debug, Default)]
        pub struct $name;

        impl $name {
            /// Keys and signatures share one identifier under 2.16.840.1.101.3.4.3, which has no
            /// parameters.
            const ID: &'static [u8] = &[6, 9, 0x60, 0x86, 0x48, 1, 0x65, 3, 4, 3, $arc];
            const ALGORITHM: SignatureAlgorithm = SignatureAlgorithm {
                scheme: $scheme,
                key_id: Self::ID,
                certificate_id: Self::ID,
            };
        }

        impl Verifier for $name {
            fn algorithm(&self, index: usize) -> Option<&'static SignatureAlgorithm> {
                (index == 0).then_some(&Self::ALGORITHM)
            }

            fn verify(&mut self, _: &SignatureAlgorithm, key: &[u8], message: &[u8], signature: &[u8]) -> Result<(), BackendError> {
                let verdict = hybrid_kem_small::$name::verify(key, &[], &[message], signature);
                verdict.map_err(|_| BackendError::Rejected)
            }
        }
    )*};
}

verifier! {
    /// Low-stack ML-DSA-44 verification.
    MlDsa44, 0x0904, 17;
    /// Low-stack ML-DSA-65 verification.
    MlDsa65, 0x0905, 18;
    /// Low-stack ML-DSA-87 verification.
    MlDsa87, 0x0906, 19;
}

/// All three sizes of ML-DSA. `MlDsa::default()` makes one.
pub type MlDsa = (MlDsa44, (MlDsa65, MlDsa87));

#[cfg(feature = "ml-dsa-sign")]
pub use self::signing::MlDsaSigner;

#[cfg(feature = "ml-dsa-sign")]
mod signing {
    use core::fmt;

    use ml_dsa::{ExpandedSigningKey, MlDsaParams};

    use super::{BackendError, MlDsa44, MlDsa65, MlDsa87};
    use crate::provider::{Secret, Signer};
    use crate::wire::copy;

    /// An ML-DSA key, kept as its seed, that signs by the `ml-dsa` crate. Signing takes some
    /// hundreds of kilobytes of stack.
    pub struct MlDsaSigner {
        seed: Secret,
        scheme: u16,
        len: usize,
        sign: Sign,
    }

    type Sign = fn(&[u8; 32], &[u8], &mut [u8]) -> Result<usize, BackendError>;

    macro_rules! constructors {
        ($(#[$doc:meta] $function:ident, $name:ident;)*) => {$(
            #[$doc]
            pub fn $function(seed: &[u8; 32]) -> Self {
                Self {
                    seed: seed.into(),
                    scheme: $name::ALGORITHM.scheme,
                    len: hybrid_kem_small::$name::SIGNATURE_LEN,
                    sign: sign::<ml_dsa::$name>,
                }
            }
        )*};
    }

    impl MlDsaSigner {
        constructors! {
            /// The ML-DSA-44 key of this seed (FIPS 204, algorithm 6).
            ml_dsa_44, MlDsa44;
            /// The ML-DSA-65 key of this seed.
            ml_dsa_65, MlDsa65;
            /// The ML-DSA-87 key of this seed.
            ml_dsa_87, MlDsa87;
        }
    }

    /// The deterministic variant. Each message has the client's fresh random in it, so no two
    /// signatures can be set side by side to learn from a fault.
    fn sign<P: MlDsaParams>(
        seed: &[u8; 32],
        message: &[u8],
        out: &mut [u8],
    ) -> Result<usize, BackendError> {
        let signature =
            ExpandedSigningKey::<P>::from_seed(seed.into()).sign_deterministic(message, &[]);
        Ok(copy(
            out,
            &signature.map_err(|_| BackendError::Rejected)?.encode(),
        ))
    }

    impl Signer for MlDsaSigner {
        fn scheme(&self) -> u16 {
            self.scheme
        }

        fn max_len(&self) -> usize {
            self.len
        }

        fn sign(&mut self, message: &[u8], signature: &mut [u8]) -> Result<usize, BackendError> {
            (self.sign)(&self.seed, message, signature)
        }
    }

    impl fmt::Debug for MlDsaSigner {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.debug_struct("MlDsaSigner").finish_non_exhaustive()
        }
    }
}
