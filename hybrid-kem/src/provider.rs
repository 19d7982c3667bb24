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
//! assert_eq!(Sensor::SUITE.to_string(), "psk-mlkem512-chacha");
//! ```
//!
//! With the `small` feature, the module `small` has low-stack back ends under the same names.
//!
//! The traits and back ends are those of the `hybrid-kem-crypto` crate. A back end may be hardware,
//! so every operation can fail, and a key is a handle of the back end's own type. A hash engine is
//! named with [`Algorithms::with_hash`].

#[cfg(feature = "ring")]
pub use hybrid_kem_crypto::Ring;
use hybrid_kem_crypto::sizes::{Buffer, Sizes};
#[cfg(feature = "small")]
pub use hybrid_kem_crypto::small;
pub use hybrid_kem_crypto::{
    AesGcm, AnyCipher, AnyKem, BackendError, ChaCha, CipherBackend, DefaultHash, Dsa, HashBackend,
    KemBackend, MlKem512, MlKem768, MlKem1024, OneCipher, OneKem, Secret, Sha2, SignatureBackend,
    XWing, sizes,
};
#[cfg(feature = "ml-dsa")]
pub use hybrid_kem_crypto::{AnyMlDsa, MlDsa44};

use crate::layout::buffer_len;
use crate::{Cipher, Kem, Pattern, Suite};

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

/// A KEM back end, a cipher back end, a set of [`Patterns`] and a hash back end.
#[derive(Clone, Copy, Debug, Default)]
pub struct Algorithms<K, C, P, H = DefaultHash> {
    kem: K,
    cipher: C,
    patterns: P,
    hash: H,
}

impl<K, C, P> Algorithms<K, C, P> {
    /// Joins the three choices, and hashes in software.
    pub const fn new(kem: K, cipher: C, patterns: P) -> Self {
        Self::with_hash(kem, cipher, patterns, DefaultHash {})
    }
}

impl<K, C, P, H> Algorithms<K, C, P, H> {
    /// As [`new`](Algorithms::new), with `hash` for the handshakes and their tags.
    ///
    /// Key sets and issuers' ids are made without a provider, so [`DefaultHash`] stays linked. It
    /// also draws session ids and makes cookies.
    pub const fn with_hash(kem: K, cipher: C, patterns: P, hash: H) -> Self {
        Self {
            kem,
            cipher,
            patterns,
            hash,
        }
    }
}

impl<K: OneKem, C: OneCipher, P: Patterns, H> Algorithms<K, C, P, H> {
    /// The suite that the type spells out. [`Pinned`] and [`Fleet`] also link the patterns before
    /// theirs, for a recovery key set; [`Suite::new`] names those suites.
    ///
    /// A provider with a choice of KEMs or ciphers has no such constant:
    ///
    /// ```compile_fail,E0599
    /// let suite = hybrid_kem::provider::Software::SUITE;
    /// ```
    pub const SUITE: Suite = Suite::new(P::LAST, K::KEM, C::CIPHER);
}

/// Every KEM and cipher in software, for the psk and pinned patterns.
pub type Software = Algorithms<AnyKem, AnyCipher, Pinned>;

/// All 24 suites in software.
#[cfg(feature = "ml-dsa")]
pub type SoftwareFleet = Algorithms<AnyKem, AnyCipher, Fleet<MlDsa44>>;

/// All 24 suites, from the back ends that `pqlink` and its gateway use on a host.
#[cfg(all(feature = "ml-dsa", feature = "ring"))]
pub type Host = Algorithms<AnyKem, Ring, Fleet<MlDsa44>>;

/// An [`Algorithms`] type, under one name for use in bounds.
pub trait Provider: sealed::Provider {
    /// The KEM back end.
    type Kem: KemBackend;
    /// The cipher back end.
    type Cipher: CipherBackend;
    /// The patterns linked.
    type Patterns: Patterns;
    /// The hash back end.
    type Hash: HashBackend;

    /// The KEM back end.
    fn kem(&mut self) -> &mut Self::Kem;
    /// The cipher back end.
    fn cipher(&mut self) -> &mut Self::Cipher;
    /// The patterns linked.
    fn patterns(&mut self) -> &mut Self::Patterns;
    /// The hash back end.
    fn hash(&mut self) -> &mut Self::Hash;
    /// Whether this provider can run `suite`.
    fn supports(&self, suite: Suite) -> bool;
}

impl<K, C, P, H> sealed::Provider for Algorithms<K, C, P, H> {}

impl<K: KemBackend, C: CipherBackend, P: Patterns, H: HashBackend> Provider
    for Algorithms<K, C, P, H>
{
    type Kem = K;
    type Cipher = C;
    type Patterns = P;
    type Hash = H;

    fn kem(&mut self) -> &mut K {
        &mut self.kem
    }

    fn cipher(&mut self) -> &mut C {
        &mut self.cipher
    }

    fn patterns(&mut self) -> &mut P {
        &mut self.patterns
    }

    fn hash(&mut self) -> &mut H {
        &mut self.hash
    }

    fn supports(&self, suite: Suite) -> bool {
        links::<Self>(suite.pattern())
            && self.kem.supports(suite.kem())
            && self.cipher.supports(suite.cipher())
            && buffer_len(suite) <= <HandshakeBuffer<Self>>::LEN
    }
}

pub(crate) type KemSecret<P> = <<P as Provider>::Kem as KemBackend>::Secret;
pub(crate) type CipherKey<P> = <<P as Provider>::Cipher as CipherBackend>::Key;
type SizesOf<P> = <<P as Provider>::Kem as KemBackend>::Sizes;
pub(crate) type PublicKeyBuffer<P> = sizes::PublicKey<SizesOf<P>>;
pub(crate) type IfAcceptsFleet<P, T> = <<P as Provider>::Patterns as sealed::Patterns>::Members<T>;
pub(crate) type HandshakeBuffer<P> =
    <<P as Provider>::Patterns as sealed::Patterns>::Buffer<SizesOf<P>>;

/// Known at compile time, so that code behind it is not linked when it is false.
pub(crate) const fn links<P: Provider>(pattern: Pattern) -> bool {
    pattern as u8 <= <P::Patterns as sealed::Patterns>::LAST as u8
}

/// A suite that the provider supports, unchanged, but with each part for which the provider has only
/// one choice as a constant. The compiler can then work out the lengths of its messages.
///
/// That needs this, the accessors of [`Suite`] and the functions of `layout` to be inlined even in a
/// build for size, where it saves the sensor 600 bytes of flash.
#[inline(always)]
pub(crate) const fn narrow<P: Provider>(suite: Suite) -> Suite {
    let only_512 = matches!(SizesOf::<P>::LARGEST, Kem::MlKem512);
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
    use super::{
        Buffer, Cipher, DialOnly, Fleet, Kem, Pattern, Pinned, Psk, SignatureBackend, Sizes, Suite,
    };
    use crate::vault::{Optional, Vault};

    const fn len(pattern: Pattern, kem: Kem) -> usize {
        super::buffer_len(Suite::new(pattern, kem, Cipher::ChaCha))
    }

    /// The handshake buffer of a pattern, for the largest KEM that the sizes allow.
    macro_rules! buffer {
        ($sizes:ident, $pattern:expr) => {
            $sizes::Select<
                [u8; len($pattern, Kem::MlKem512)],
                [u8; len($pattern, Kem::MlKem768)],
                [u8; len($pattern, Kem::XWing)],
                [u8; len($pattern, Kem::MlKem1024)],
            >
        };
    }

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
        type Buffer<S: Sizes> = buffer!(S, Pattern::Psk);
        type Members<T> = ();
    }

    impl Patterns for Pinned {
        const LAST: Pattern = Pattern::Pinned;
        type Buffer<S: Sizes> = buffer!(S, Pattern::Pinned);
        type Members<T> = ();
    }

    impl<V: SignatureBackend> Patterns for Fleet<V> {
        const LAST: Pattern = Pattern::Fleet;
        type Buffer<S: Sizes> = buffer!(S, Pattern::Fleet);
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
