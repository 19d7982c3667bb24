//! `trng-pool`, with one source.

use core::ffi::c_void;

use trng_pool::{Claim, Error, Format, NoiseError, Source};

use crate::memory;
use crate::status::*;

/// Bytes enough for a pool, on any target.
pub const PQLINK_POOL_SIZE: usize = 2048;
const _: () = assert!(memory::needed::<Pool>() <= PQLINK_POOL_SIZE);

/// Raw one-bit samples, eight to a byte, the earliest highest. The claim is for each bit.
pub const PQLINK_FORMAT_PACKED_MSB_FIRST: u8 = 0;
/// One raw sample in the low `sample_bits` of each byte. The claim is for each sample.
pub const PQLINK_FORMAT_SAMPLES: u8 = 1;
/// The output of a chip's generator that whitens its noise. The claim is for each byte.
pub const PQLINK_FORMAT_WHITENED: u8 = 2;

/// From a noise callback: a fault that may clear, such as a clock error or an overflow.
pub const PQLINK_NOISE_TRANSIENT: i32 = -1;
/// From a noise callback: the source is dead. Any other negative number means the same.
pub const PQLINK_NOISE_PERMANENT: i32 = -2;

/// Health-tested noise in, random bytes out (HMAC_DRBG on SHA-256).
pub struct Pool(pub(crate) trng_pool::Pool<Source<Noise>>);

/// A noise source, and what is claimed for it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Noise {
    /// Writes up to `len` bytes of samples, at most 128, and returns how many: 0 if none is ready.
    /// It is asked 100,000 times before the pool gives up. NULL if you call pqlink_pool_feed.
    pub read:
        Option<unsafe extern "C" fn(context: *mut c_void, samples: *mut u8, len: usize) -> i32>,
    /// Passed to each callback.
    pub context: *mut c_void,
    /// The min-entropy, in thousandths of a bit. Take it from `pqlink entropy assess`.
    pub millibits: u16,
    /// A PQLINK_FORMAT_ value.
    pub format: u8,
    /// For PQLINK_FORMAT_SAMPLES: 1 to 8.
    pub sample_bits: u8,
    /// Restarts the source after PQLINK_NOISE_TRANSIENT, or NULL.
    pub restart: Option<unsafe extern "C" fn(context: *mut c_void)>,
    /// Halves the rate of sampling, when the samples hold less than the claim, and returns whether it
    /// could. If it is NULL, such a source is shut out.
    pub slow_down: Option<unsafe extern "C" fn(context: *mut c_void) -> bool>,
}

impl trng_pool::Noise for Noise {
    fn read(&mut self, samples: &mut [u8]) -> Result<usize, NoiseError> {
        let Some(read) = self.read else { return Ok(0) };
        // SAFETY: the caller of `pqlink_pool_init` vouched for the callback and its context.
        match unsafe { read(self.context, samples.as_mut_ptr(), samples.len()) } {
            PQLINK_NOISE_TRANSIENT => Err(NoiseError::Transient),
            len => usize::try_from(len)
                .ok()
                .filter(|&len| len <= samples.len())
                .ok_or(NoiseError::Permanent),
        }
    }

    fn restart(&mut self) {
        if let Some(restart) = self.restart {
            // SAFETY: as above.
            unsafe { restart(self.context) }
        }
    }

    fn slow_down(&mut self) -> bool {
        // SAFETY: as above.
        self.slow_down.is_some_and(|it| unsafe { it(self.context) })
    }
}

pub(crate) fn status_of(error: Error) -> Status {
    if error.is_final() {
        PQLINK_ERR_ENTROPY_FAILED
    } else {
        PQLINK_ERR_NO_ENTROPY
    }
}

/// Makes an unseeded pool in `memory`. It reads the source when it is first asked for bytes.
/// PQLINK_ERR_CONFIG means that the claim is too high for its format, or too low to be tested.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_pool_init(
    pool: Option<&mut *mut Pool>,
    memory: *mut c_void,
    size: usize,
    noise: Option<&Noise>,
) -> Status {
    let build = || {
        let noise = *given(noise)?;
        let format = match noise.format {
            PQLINK_FORMAT_PACKED_MSB_FIRST => Format::PackedMsbFirst,
            PQLINK_FORMAT_SAMPLES => Format::Samples(noise.sample_bits),
            PQLINK_FORMAT_WHITENED => Format::Whitened,
            _ => return Err(PQLINK_ERR_ARGUMENT),
        };
        let claim = Claim::new(format, noise.millibits).map_err(|_| PQLINK_ERR_CONFIG)?;
        let source = Source::new(noise, claim);
        Ok(Pool(trng_pool::Pool::new(match noise.read {
            Some(_) => source,
            None => source.with_patience(0),
        })))
    };
    // SAFETY: the caller's promise.
    run(|| unsafe { memory::place(pool, memory, size, build) })
}

/// Fills `out` with random bytes; if the pool fails, with zeros.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_pool_fill(
    pool: Option<&mut Pool>,
    out: *mut u8,
    len: usize,
) -> Status {
    // SAFETY: the caller's promise.
    let out = unsafe { memory::bytes_mut(out, len) };
    run(|| {
        let out = out?;
        // A failed pqlink_pool_init leaves NULL, and stale bytes must not pass for random ones.
        let pool = given(pool).inspect_err(|_| out.fill(0))?;
        pool.0.fill(out).map_err(status_of)
    })
}

/// Gives the pool consecutive samples of its source, as from a DMA buffer. They are tested.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_pool_feed(
    pool: Option<&mut Pool>,
    samples: *const u8,
    len: usize,
) -> Status {
    // SAFETY: the caller's promise.
    let samples = unsafe { memory::slice(samples, len) };
    run(|| given(pool)?.0.feed(0, samples?).map_err(status_of))
}

/// Whether it is time to feed the pool. One that has failed for good wants nothing.
#[unsafe(no_mangle)]
pub extern "C" fn pqlink_pool_wants_entropy(pool: Option<&Pool>) -> bool {
    pool.is_some_and(|pool| pool.0.wants_entropy())
}

/// Mixes in bytes that earn no credit, such as a serial number. They cannot weaken the pool.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_pool_add_entropy(
    pool: Option<&mut Pool>,
    bytes: *const u8,
    len: usize,
) -> Status {
    // SAFETY: the caller's promise.
    let bytes = unsafe { memory::slice(bytes, len) };
    run(|| {
        given(pool)?.0.add_entropy(bytes?);
        Ok(())
    })
}

/// Erases the pool and frees its memory for other uses. NULL is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_pool_wipe(pool: *mut Pool) {
    // SAFETY: the caller's promise.
    unsafe { memory::wipe(pool) }
}
