//! The pool as a `rand_core` generator.

use crate::profile::Profile;
use crate::{Error, Pool, Sources};

impl<S: Sources, P: Profile> Pool<S, P> {
    fn array<const LEN: usize>(&mut self) -> Result<[u8; LEN], Error> {
        let mut bytes = [0; LEN];
        self.fill(&mut bytes).map(|()| bytes)
    }
}

macro_rules! fallible_generator {
    ($generator:path, $marker:path) => {
        impl<S: Sources, P: Profile> $generator for Pool<S, P> {
            type Error = Error;

            fn try_next_u32(&mut self) -> Result<u32, Error> {
                self.array().map(u32::from_le_bytes)
            }

            fn try_next_u64(&mut self) -> Result<u64, Error> {
                self.array().map(u64::from_le_bytes)
            }

            fn try_fill_bytes(&mut self, out: &mut [u8]) -> Result<(), Error> {
                self.fill(out)
            }
        }

        impl<S: Sources, P: Profile> $marker for Pool<S, P> {}
    };
}

fallible_generator!(rand_core::TryRng, rand_core::TryCryptoRng);
#[cfg(feature = "rand_core_0_9")]
fallible_generator!(rand_core_0_9::TryRngCore, rand_core_0_9::TryCryptoRng);

/// Only `try_fill_bytes` can report an error in this version. The other methods **panic** rather
/// than return bytes that are not random.
#[cfg(feature = "rand_core_0_6")]
impl<S: Sources, P: Profile> rand_core_0_6::RngCore for Pool<S, P> {
    fn next_u32(&mut self) -> u32 {
        rand_core_0_6::impls::next_u32_via_fill(self)
    }

    fn next_u64(&mut self) -> u64 {
        rand_core_0_6::impls::next_u64_via_fill(self)
    }

    fn fill_bytes(&mut self, out: &mut [u8]) {
        if let Err(error) = self.fill(out) {
            panic!("no random bytes: {error}");
        }
    }

    fn try_fill_bytes(&mut self, out: &mut [u8]) -> Result<(), rand_core_0_6::Error> {
        use core::num::NonZeroU32;
        const CODE: NonZeroU32 = NonZeroU32::new(rand_core_0_6::Error::CUSTOM_START).unwrap();
        self.fill(out).map_err(|_| CODE.into())
    }
}

#[cfg(feature = "rand_core_0_6")]
impl<S: Sources, P: Profile> rand_core_0_6::CryptoRng for Pool<S, P> {}
