//! The two ways of turning tested samples into output. A program links only the one that it names.

mod blake2s;
mod hmac_drbg;

use core::fmt;

use zeroize::Zeroizing;

pub use blake2s::Blake2sLean;
pub use hmac_drbg::Sha256Drbg;
pub(crate) use sealed::Hash;

/// A conditioning hash and the generator that it seeds: [`Sha256Drbg`] or [`Blake2sLean`].
pub trait Profile: sealed::Generator {}

impl Profile for Sha256Drbg {}
impl Profile for Blake2sLean {}

/// One output of the conditioning hash.
pub(crate) type Block = Zeroizing<[u8; 32]>;

/// SP 800-90A table 2: at most 2^19 bits a request.
pub(crate) const MAX_REQUEST: usize = 1 << 16;

pub(crate) mod sealed {
    /// A 256-bit hash that wipes its state when dropped.
    pub trait Hash {
        fn new() -> Self;
        fn update(&mut self, bytes: &[u8]);
        /// In place, since moving the state would leave its bytes behind unwiped. Drop it next.
        fn finish(&mut self, digest: &mut [u8; 32]);
    }

    pub trait Generator {
        type Hash: Hash;
        const UNSEEDED: Self;

        fn is_seeded(&self) -> bool;
        /// Takes a full-entropy block. More than one may be needed before the first output.
        fn reseed(&mut self, block: &[u8; 32]);
        /// Mixes bytes of unknown worth into a seeded generator.
        fn stir(&mut self, bytes: &[u8]);
        /// Serves one request from a seeded generator, and forgets the state that did.
        fn generate(&mut self, out: &mut [u8]);
        /// What [`super::self_test`] must arrive at.
        const KNOWN_ANSWER: [u8; 32];
    }
}

pub(crate) fn hash<P: Profile>(parts: &[&[u8]]) -> Block {
    let (mut hash, mut block) = (P::Hash::new(), Block::default());
    parts.iter().for_each(|part| hash.update(part));
    hash.finish(&mut block);
    block
}

/// The known-answer test of SP 800-90A 11.3: conditioning, instantiate, reseed, additional input
/// and generate, chained so that a fault in any changes the last block.
pub(crate) fn self_test<P: Profile>() -> bool {
    let mut generator = P::UNSEEDED;
    // Opaque, so that the compiler cannot run the test in place of the device.
    let mut block = hash::<P>(&[core::hint::black_box(b"abc")]);
    for _ in 0..3 {
        generator.reseed(&block);
        // Longer than one block of the hash, as a window of samples is.
        block = hash::<P>(&[&block[..]; 3]);
    }
    generator.stir(&*block);
    // Only a second request shows that the first has changed the state.
    generator.generate(&mut []);
    generator.generate(&mut *block);
    *block == P::KNOWN_ANSWER
}

impl fmt::Debug for Sha256Drbg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sha256Drbg").finish_non_exhaustive()
    }
}

impl fmt::Debug for Blake2sLean {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Blake2sLean").finish_non_exhaustive()
    }
}
