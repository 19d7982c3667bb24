//! The algorithms that a client links, and the traits behind which they stand.
//!
//! An [`Algorithms`] value names four back ends. Only those are linked, and only what they have is
//! offered. `()` stands for no curve or no signatures:
//!
//! ```
//! use hybrid_kem_tls::provider::{Algorithms, ChaCha, MlDsa44, MlKem512, MlKem768, X25519};
//!
//! let with_a_psk = Algorithms::new(MlKem512, (), ChaCha, ());
//! let for_most_servers = Algorithms::new(MlKem768, X25519, ChaCha, MlDsa44);
//! ```
//!
//! The ML-KEM, ML-DSA and ChaCha20-Poly1305 back ends here are the low-stack ones. Any
//! [`KemBackend`] that serves the link, hardware too, serves here.

#[cfg(feature = "p256")]
mod ecdsa;
mod group;
mod ml_dsa;
mod signature;

pub use hybrid_kem_crypto::curve::{Curve, X25519};
pub use hybrid_kem_crypto::record::{Aead, Aes128Gcm, AnyCipher, ChaCha, RecordCipher};
pub use hybrid_kem_crypto::small::{MlKem512, MlKem768};
pub use hybrid_kem_crypto::{AnyKem, BackendError, KemBackend};
pub(crate) use hybrid_kem_crypto::{HmacKey, RunningHash, Secret};

#[cfg(feature = "p256")]
pub use self::ecdsa::{P256, P256Signer};
pub use self::group::Group;
#[cfg(feature = "ml-dsa-sign")]
pub use self::ml_dsa::MlDsaSigner;
pub use self::ml_dsa::{MlDsa, MlDsa44, MlDsa65, MlDsa87};
pub(crate) use self::signature::algorithms;
pub use self::signature::{SignatureAlgorithm, Signer, Verifier};

/// A KEM, a curve, a cipher and a signature back end.
#[derive(Clone, Copy, Debug, Default)]
pub struct Algorithms<K, X, C, V> {
    kem: K,
    curve: X,
    cipher: C,
    verifier: V,
}

impl<K, X, C, V> Algorithms<K, X, C, V> {
    /// Joins the four choices.
    pub const fn new(kem: K, curve: X, cipher: C, verifier: V) -> Self {
        Self {
            kem,
            curve,
            cipher,
            verifier,
        }
    }
}

/// Every group and cipher, and the signatures `V`, for a host: it takes tens of kilobytes of stack.
pub type Software<V = MlDsa> = Algorithms<AnyKem, X25519, AnyCipher, V>;

/// An [`Algorithms`] type, under one name for use in bounds.
pub trait Provider: sealed::Sealed {
    /// The KEM back end.
    type Kem: KemBackend;
    /// The X25519 back end, or `()`.
    type Curve: Curve;
    /// The cipher back end.
    type Cipher: RecordCipher;
    /// The signature back end, or `()`.
    type Verifier: Verifier;

    /// The KEM back end.
    fn kem(&mut self) -> &mut Self::Kem;
    /// The X25519 back end.
    fn curve(&mut self) -> &mut Self::Curve;
    /// The cipher back end.
    fn cipher(&mut self) -> &mut Self::Cipher;
    /// The signature back end.
    fn verifier(&mut self) -> &mut Self::Verifier;
    /// Whether the back ends can run `group`.
    fn has_group(&self, group: Group) -> bool;
    /// Whether the back end has `aead`.
    fn has_cipher(&self, aead: Aead) -> bool;
}

impl<K, X, C, V> sealed::Sealed for Algorithms<K, X, C, V> {}

impl<K: KemBackend, X: Curve, C: RecordCipher, V: Verifier> Provider for Algorithms<K, X, C, V> {
    type Kem = K;
    type Curve = X;
    type Cipher = C;
    type Verifier = V;

    fn kem(&mut self) -> &mut K {
        &mut self.kem
    }

    fn curve(&mut self) -> &mut X {
        &mut self.curve
    }

    fn cipher(&mut self) -> &mut C {
        &mut self.cipher
    }

    fn verifier(&mut self) -> &mut V {
        &mut self.verifier
    }

    fn has_group(&self, group: Group) -> bool {
        self.kem.supports(group.kem()) && (X::PRESENT || group.curve_len() == 0)
    }

    fn has_cipher(&self, aead: Aead) -> bool {
        self.cipher.supports(aead)
    }
}

mod sealed {
    pub trait Sealed {}
}
