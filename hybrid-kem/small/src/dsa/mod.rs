//! ML-DSA's public calls (FIPS 204, 5.3).

mod codec;
mod hint;
mod internal;
mod parameters;
mod poly;
mod sample;

use core::fmt;

use self::parameters::Parameters;
use crate::error::Error;
use crate::sha3::Sponge;

/// ML-DSA verification with a matrix of `K` rows and `L` columns: use [`MlDsa44`], [`MlDsa65`] or
/// [`MlDsa87`]. There is no signing: that belongs on the issuer's host.
///
/// The key, the message and the signature are read in place at any alignment, so they can stay in
/// memory-mapped flash. All are treated as public: the time depends on them, and nothing is wiped.
#[derive(Debug)]
pub enum MlDsa<const K: usize, const L: usize> {}

/// ML-DSA-44, security category 2.
pub type MlDsa44 = MlDsa<4, 4>;
/// ML-DSA-65, security category 3.
pub type MlDsa65 = MlDsa<6, 5>;
/// ML-DSA-87, security category 5.
pub type MlDsa87 = MlDsa<8, 7>;

impl<const K: usize, const L: usize> MlDsa<K, L> {
    const PARAMETERS: &'static Parameters = match (K, L) {
        (4, 4) => &parameters::ML_DSA_44,
        (6, 5) => &parameters::ML_DSA_65,
        (8, 7) => &parameters::ML_DSA_87,
        _ => panic!("ML-DSA has the sizes 44, 65 and 87"),
    };

    /// 1312, 1952 or 2592 bytes.
    pub const PUBLIC_KEY_LEN: usize = Self::PARAMETERS.public_key_len();
    /// 2420, 3309 or 4627 bytes.
    pub const SIGNATURE_LEN: usize = Self::PARAMETERS.signature_len();

    /// Checks a pure ML-DSA signature over the concatenation of `message` (Algorithm 3).
    ///
    /// # Errors
    /// [`Error::Length`] for a key or signature of the wrong length or a context over 255 bytes;
    /// otherwise [`Error::Signature`].
    pub fn verify(
        public_key: &[u8],
        context: &[u8],
        message: &[&[u8]],
        signature: &[u8],
    ) -> Result<(), Error> {
        internal::verify::<L>(
            Self::PARAMETERS,
            public_key,
            Some(context),
            message,
            signature,
        )
    }

    /// As [`verify`](Self::verify), in under 3.5 KB of stack whatever the parameter set. That is a
    /// kilobyte less for each of the `L` columns, and takes a third to a half more time.
    pub fn verify_lean(
        public_key: &[u8],
        context: &[u8],
        message: &[&[u8]],
        signature: &[u8],
    ) -> Result<(), Error> {
        internal::verify::<0>(
            Self::PARAMETERS,
            public_key,
            Some(context),
            message,
            signature,
        )
    }

    /// ML-DSA.Verify_internal (Algorithm 8), for validation suites and for building HashML-DSA.
    ///
    /// The caller supplies the formatted message M′, so nothing separates one use of the key from
    /// another. Applications want [`verify`](Self::verify), whose errors it shares.
    pub fn verify_internal(
        public_key: &[u8],
        formatted_message: &[&[u8]],
        signature: &[u8],
    ) -> Result<(), Error> {
        internal::verify::<L>(
            Self::PARAMETERS,
            public_key,
            None,
            formatted_message,
            signature,
        )
    }

    /// Starts [`verify`](Self::verify) for a message that is never in memory all at once.
    ///
    /// # Errors
    /// [`Error::Length`] for a key of the wrong length or a context over 255 bytes.
    pub fn begin<'k>(
        public_key: &'k [u8],
        context: &[u8],
    ) -> Result<Verification<'k, K, L>, Error> {
        Verification::new(public_key, Some(context))
    }

    /// Starts [`verify_internal`](Self::verify_internal) in the same way.
    pub fn begin_internal(public_key: &[u8]) -> Result<Verification<'_, K, L>, Error> {
        Verification::new(public_key, None)
    }
}

/// A verification that has hashed part of its message. [`MlDsa::begin`] makes one.
///
/// ```
/// use hybrid_kem_small::{Error, MlDsa65};
///
/// fn check<'a>(
///     key: &[u8],
///     pages: impl Iterator<Item = &'a [u8]>,
///     signature: &[u8],
/// ) -> Result<(), Error> {
///     let mut verification = MlDsa65::begin(key, b"firmware")?;
///     pages.for_each(|page| verification.update(page));
///     verification.finish_lean(signature)
/// }
/// ```
#[must_use = "nothing is verified until `finish` succeeds"]
pub struct Verification<'k, const K: usize, const L: usize> {
    key: &'k [u8],
    message: Sponge,
}

impl<'k, const K: usize, const L: usize> Verification<'k, K, L> {
    const PARAMETERS: &'static Parameters = MlDsa::<K, L>::PARAMETERS;

    fn new(key: &'k [u8], context: Option<&[u8]>) -> Result<Self, Error> {
        let mut message = Sponge::new();
        internal::begin(Self::PARAMETERS, key, context, &mut message)?;
        Ok(Self { key, message })
    }

    /// Appends the next piece of the message.
    pub fn update(&mut self, piece: &[u8]) {
        self.message.absorb(piece);
    }

    /// Checks the signature, with the stack and the errors of [`MlDsa::verify`].
    pub fn finish(mut self, signature: &[u8]) -> Result<(), Error> {
        internal::finish::<L>(Self::PARAMETERS, self.key, &mut self.message, signature)
    }

    /// Checks the signature, with the stack and the errors of [`MlDsa::verify_lean`].
    pub fn finish_lean(mut self, signature: &[u8]) -> Result<(), Error> {
        internal::finish::<0>(Self::PARAMETERS, self.key, &mut self.message, signature)
    }
}

impl<const K: usize, const L: usize> fmt::Debug for Verification<'_, K, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Verification").finish_non_exhaustive()
    }
}
