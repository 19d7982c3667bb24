//! Ready-made [`Noise`] drivers. Only the constructors of [`Source`] make them; they are public so
//! that a pool's type can be named.
//!
//! A generator that is not marked as cryptographic, such as an ESP32's with its noise source off,
//! can be mixed in:
//!
//! ```
//! # use trng_pool::{Source, rand_core::TryRng};
//! fn mix(rng: impl TryRng) {
//!     Source::from_weak_rng(rng);
//! }
//! ```
//!
//! but cannot be credited:
//!
//! ```compile_fail,E0277
//! # use trng_pool::{Claim, Source, rand_core::TryRng};
//! fn credit(rng: impl TryRng) {
//!     Source::from_rng(rng, Claim::FULL_ENTROPY);
//! }
//! ```

use core::fmt;

use crate::{Claim, Noise, NoiseError, Source};

/// A closure or function; see [`Source::from_fn`].
pub struct FromFn<F>(F);

impl<F> fmt::Debug for FromFn<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FromFn").finish_non_exhaustive()
    }
}

impl<F: FnMut(&mut [u8]) -> Result<usize, NoiseError>> Noise for FromFn<F> {
    fn read(&mut self, samples: &mut [u8]) -> Result<usize, NoiseError> {
        self.0(samples)
    }
}

impl<F: FnMut(&mut [u8]) -> Result<usize, NoiseError>> Source<FromFn<F>> {
    /// A source whose closure acts as [`Noise::read`].
    pub const fn from_fn(read: F, claim: Claim) -> Self {
        Self::new(FromFn(read), claim)
    }
}

/// No driver: the application brings the samples; see [`Source::fed`].
#[derive(Debug)]
pub struct Fed(());

impl Noise for Fed {
    fn read(&mut self, _: &mut [u8]) -> Result<usize, NoiseError> {
        Ok(0)
    }
}

impl Source<Fed> {
    /// A source whose samples arrive through [`Pool::feed`](crate::Pool::feed) or
    /// [`Pool::feed_from`](crate::Pool::feed_from): from an interrupt, a DMA buffer, C code or an
    /// async driver.
    pub const fn fed(claim: Claim) -> Self {
        Self::new(Fed(()), claim).with_patience(0)
    }
}

macro_rules! adapter {
    ($version:literal, $name:ident, $any:path, $crypto:path, $credited:ident, $weak:ident) => {
        #[doc = concat!("A `rand_core` ", $version, " generator; see [`Source::", stringify!($credited), "`].")]
        pub struct $name<R>(R);

        // A generator's own `Debug` may show its state.
        impl<R> fmt::Debug for $name<R> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }

        impl<R: $any> Noise for $name<R> {
            fn read(&mut self, samples: &mut [u8]) -> Result<usize, NoiseError> {
                match self.0.try_fill_bytes(samples) {
                    Ok(()) => Ok(samples.len()),
                    Err(_) => Err(NoiseError::Transient),
                }
            }
        }

        impl<R: $any> Source<$name<R>> {
            #[doc = concat!("A source that reads a `rand_core` ", $version, " generator and earns what `claim` says.")]
            ///
            /// The generator must be marked as cryptographic. No test can tell that an ESP32's
            /// noise source is off, but its HAL gives the mark only to the type that keeps it on.
            pub const fn $credited(rng: R, claim: Claim) -> Self
            where
                R: $crypto,
            {
                Self::new($name(rng), claim)
            }

            #[doc = concat!("A source that mixes in any `rand_core` ", $version, " generator and earns nothing.")]
            pub const fn $weak(rng: R) -> Self {
                Self::new($name(rng), Claim::FULL_ENTROPY).uncredited()
            }
        }
    };
}

adapter!(
    "0.10",
    FromRng,
    rand_core::TryRng,
    rand_core::TryCryptoRng,
    from_rng,
    from_weak_rng
);
#[cfg(feature = "rand_core_0_9")]
adapter!(
    "0.9",
    FromRng09,
    rand_core_0_9::TryRngCore,
    rand_core_0_9::TryCryptoRng,
    from_rng_0_9,
    from_weak_rng_0_9
);
#[cfg(feature = "rand_core_0_6")]
adapter!(
    "0.6",
    FromRng06,
    rand_core_0_6::RngCore,
    rand_core_0_6::CryptoRng,
    from_rng_0_6,
    from_weak_rng_0_6
);
