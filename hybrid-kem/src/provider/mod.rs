//! The algorithms that a node links, and the traits behind which they stand.
//!
//! A [`Provider`] type names one KEM back end, one cipher back end and the patterns in use. Only
//! those are linked, and the handshake buffer is sized for them:
//!
//! ```
//! use hybrid_kem::provider::{Algorithms, ChaCha, MlKem512, Psk};
//!
//! type Sensor = Algorithms<MlKem512, ChaCha, Psk>;
//! const SENSOR: Sensor = Algorithms::new(MlKem512, ChaCha, Psk);
//! ```
//!
//! A back end may be hardware. So every operation can fail, and a key is a handle of the back
//! end's own type, which frees and wipes whatever it stands for when it is dropped.

mod cipher;
#[cfg(test)]
mod conformance;
mod kem;
#[cfg(feature = "ring")]
mod ring;
#[cfg(feature = "ml-dsa")]
mod signature;
pub mod sizes;
#[cfg(feature = "small")]
pub mod small;

use core::fmt;

pub use self::cipher::{AesGcm, AnyCipher, ChaCha};
pub use self::kem::{AnyKem, MlKem512, MlKem768, MlKem1024, XWing};
#[cfg(feature = "ring")]
pub use self::ring::Ring;
#[cfg(feature = "ml-dsa")]
pub use self::signature::MlDsa44;
use self::sizes::{Buffer, Sizes};
use crate::{Cipher, Kem, Pattern, Suite};

/// Why a back end did not do what it was asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum BackendError {
    /// A tag or signature is wrong, or a key or length is malformed.
    Rejected,
    /// The back end lacks this algorithm.
    Unsupported,
    /// The back end has no room for another key.
    NoKeySlot,
    /// The hardware failed or hung.
    Fault,
}

/// One or more KEMs. Keys and ciphertexts have the lengths that [`Kem`] gives.
pub trait KemBackend {
    /// A decapsulation key, or a handle to one. Dropping it must wipe the key.
    type Secret;
    /// The marker in [`sizes`] for the largest KEM supported.
    type Sizes: Sizes;

    /// Whether the other methods accept `kem`.
    fn supports(&self, kem: Kem) -> bool;

    /// Derives a key pair and writes its public key. For ML-KEM the seed is `d | z`
    /// (FIPS 203, algorithm 16); X-Wing takes the first 32 bytes.
    fn generate(
        &mut self,
        kem: Kem,
        seed: &[u8; 64],
        public: &mut [u8],
    ) -> Result<Self::Secret, BackendError>;

    /// Encapsulates to `public`. For ML-KEM the first 32 bytes of `random` are `m`
    /// (FIPS 203, algorithm 17); X-Wing takes all 64.
    fn encapsulate(
        &mut self,
        kem: Kem,
        public: &[u8],
        random: &[u8; 64],
        ciphertext: &mut [u8],
        shared: &mut [u8; 32],
    ) -> Result<(), BackendError>;

    /// Decapsulates, with implicit rejection (FIPS 203, algorithm 18). `public` is what
    /// [`generate`](Self::generate) wrote, so that `Secret` need not hold a second copy.
    fn decapsulate(
        &mut self,
        secret: &Self::Secret,
        public: &[u8],
        ciphertext: &[u8],
        shared: &mut [u8; 32],
    ) -> Result<(), BackendError>;
}

/// One or both ciphers.
///
/// A session keeps two keys loaded. Handshakes, and records of the epochs before and after the
/// current one, load a third for the length of one call; a change of epoch holds four for a moment.
pub trait CipherBackend {
    /// A key schedule, or a handle to one. Dropping it must wipe the key.
    type Key;

    /// Whether the other methods accept `cipher`.
    fn supports(&self, cipher: Cipher) -> bool;

    /// Prepares a key for use.
    fn load(&mut self, cipher: Cipher, key: &[u8; 32]) -> Result<Self::Key, BackendError>;

    /// Encrypts `data` in place and returns the tag.
    fn seal(
        &mut self,
        key: &Self::Key,
        nonce: &[u8; 12],
        aad: &[u8],
        data: &mut [u8],
    ) -> Result<[u8; 16], BackendError>;

    /// Decrypts `data` in place. On any error `data` must hold no plaintext; a wrong tag is
    /// [`BackendError::Rejected`].
    fn open(
        &mut self,
        key: &Self::Key,
        nonce: &[u8; 12],
        aad: &[u8],
        data: &mut [u8],
        tag: &[u8; 16],
    ) -> Result<(), BackendError>;
}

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

/// Links the psk pattern only.
#[derive(Clone, Copy, Debug, Default)]
pub struct Psk;

/// Links the psk and pinned patterns.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pinned;

/// Links all three patterns, and checks credentials with `S`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fleet<S>(pub S);

/// Links the patterns `P` for a node that dials and accepts nobody, as most devices do. The cookies
/// and slots of a responder then take no flash.
#[derive(Clone, Copy, Debug, Default)]
pub struct DialOnly<P>(pub P);

/// [`Psk`], [`Pinned`] or [`Fleet`], alone or in [`DialOnly`].
pub trait Patterns: sealed::Patterns {}
impl<T: sealed::Patterns> Patterns for T {}

/// A KEM back end, a cipher back end and a set of [`Patterns`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Algorithms<K, C, P> {
    kem: K,
    cipher: C,
    patterns: P,
}

impl<K, C, P> Algorithms<K, C, P> {
    /// Joins the three choices.
    pub const fn new(kem: K, cipher: C, patterns: P) -> Self {
        Self {
            kem,
            cipher,
            patterns,
        }
    }
}

/// Every KEM and cipher in software, for the psk and pinned patterns.
pub type Software = Algorithms<AnyKem, AnyCipher, Pinned>;

/// All 24 suites in software.
#[cfg(feature = "ml-dsa")]
pub type SoftwareFleet = Algorithms<AnyKem, AnyCipher, Fleet<MlDsa44>>;

/// An [`Algorithms`] type, under one name for use in bounds.
pub trait Provider: sealed::Provider {
    /// The KEM back end.
    type Kem: KemBackend;
    /// The cipher back end.
    type Cipher: CipherBackend;
    /// The patterns linked.
    type Patterns: Patterns;

    /// The KEM back end.
    fn kem(&mut self) -> &mut Self::Kem;
    /// The cipher back end.
    fn cipher(&mut self) -> &mut Self::Cipher;
    /// The patterns linked.
    fn patterns(&mut self) -> &mut Self::Patterns;
    /// Whether this provider can run `suite`.
    fn supports(&self, suite: Suite) -> bool;
}

impl<K, C, P> sealed::Provider for Algorithms<K, C, P> {}

impl<K: KemBackend, C: CipherBackend, P: Patterns> Provider for Algorithms<K, C, P> {
    type Kem = K;
    type Cipher = C;
    type Patterns = P;

    fn kem(&mut self) -> &mut K {
        &mut self.kem
    }

    fn cipher(&mut self) -> &mut C {
        &mut self.cipher
    }

    fn patterns(&mut self) -> &mut P {
        &mut self.patterns
    }

    fn supports(&self, suite: Suite) -> bool {
        links::<Self>(suite.pattern())
            && self.kem.supports(suite.kem())
            && self.cipher.supports(suite.cipher())
            && crate::noise::buffer_len(suite) <= <HandshakeBuffer<Self>>::LEN
    }
}

pub(crate) type KemSecret<P> = <<P as Provider>::Kem as KemBackend>::Secret;
pub(crate) type CipherKey<P> = <<P as Provider>::Cipher as CipherBackend>::Key;
type SizesOf<P> = <<P as Provider>::Kem as KemBackend>::Sizes;
pub(crate) type PublicKeyBuffer<P> = <SizesOf<P> as sizes::Lengths>::PublicKey;
pub(crate) type IfAcceptsFleet<P, T> = <<P as Provider>::Patterns as sealed::Patterns>::Members<T>;
pub(crate) type HandshakeBuffer<P> =
    <<P as Provider>::Patterns as sealed::Patterns>::Buffer<SizesOf<P>>;

/// Known at compile time, so that code behind it is not linked when it is false.
pub(crate) const fn links<P: Provider>(pattern: Pattern) -> bool {
    pattern as u8 <= <P::Patterns as sealed::Patterns>::LAST as u8
}

/// A suite that the provider supports, unchanged, but with each part for which the provider has only
/// one choice as a constant. The compiler can then work out the lengths of its messages.
#[inline(always)]
pub(crate) const fn narrow<P: Provider>(suite: Suite) -> Suite {
    let only_512 = <PublicKeyBuffer<P>>::LEN == Kem::MlKem512.public_key_len();
    Suite::new(
        if links::<P>(Pattern::Pinned) {
            suite.pattern()
        } else {
            Pattern::Psk
        },
        if only_512 { Kem::MlKem512 } else { suite.kem() },
        suite.cipher(),
    )
}

/// Whether the responder's side of a cold start is linked.
pub(crate) const fn accepts<P: Provider>() -> bool {
    <P::Patterns as sealed::Patterns>::ACCEPTS
}

/// Checks an issuer's signature, if the provider links a signature back end.
pub(crate) fn verify<P: Provider>(
    provider: &mut P,
    public: &[u8],
    context: &[u8],
    message: &[&[u8]],
    signature: &[u8; 2420],
) -> Result<(), BackendError> {
    let public = public.try_into().map_err(|_| BackendError::Rejected)?;
    let backend = sealed::Patterns::signatures(provider.patterns());
    backend
        .ok_or(BackendError::Unsupported)?
        .verify(public, context, message, signature)
}

mod sealed {
    use super::{Buffer, DialOnly, Fleet, Pattern, Pinned, Psk, SignatureBackend, Sizes};
    use crate::vault::{Optional, Vault};

    pub trait Provider {}

    pub trait Patterns {
        const LAST: Pattern;
        const ACCEPTS: bool = true;
        type Buffer<S: Sizes>: Buffer;
        /// Room for a `T` if a whole fleet can be accepted.
        type Members<T>: Optional<T>;

        fn signatures(&mut self) -> Option<&mut dyn SignatureBackend> {
            None
        }
    }

    impl Patterns for Psk {
        const LAST: Pattern = Pattern::Psk;
        type Buffer<S: Sizes> = S::Psk;
        type Members<T> = ();
    }

    impl Patterns for Pinned {
        const LAST: Pattern = Pattern::Pinned;
        type Buffer<S: Sizes> = S::Pinned;
        type Members<T> = ();
    }

    impl<V: SignatureBackend> Patterns for Fleet<V> {
        const LAST: Pattern = Pattern::Fleet;
        type Buffer<S: Sizes> = S::Fleet;
        type Members<T> = Vault<T>;

        fn signatures(&mut self) -> Option<&mut dyn SignatureBackend> {
            Some(&mut self.0)
        }
    }

    impl<P: Patterns> Patterns for DialOnly<P> {
        const LAST: Pattern = P::LAST;
        const ACCEPTS: bool = false;
        type Buffer<S: Sizes> = P::Buffer<S>;
        type Members<T> = ();

        fn signatures(&mut self) -> Option<&mut dyn SignatureBackend> {
            self.0.signatures()
        }
    }
}

impl fmt::Display for BackendError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Rejected => "the input is malformed or not authentic",
            Self::Unsupported => "the back end lacks this algorithm",
            Self::NoKeySlot => "the back end has no free key slot",
            Self::Fault => "the cryptographic hardware failed",
        })
    }
}

impl core::error::Error for BackendError {}
