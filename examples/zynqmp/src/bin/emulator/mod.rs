//! The host's noise, through semihosting. QEMU has no PL, and so no rings.
//!
//! This is outside the library, and no program for a board names it.

use core::arch::asm;

use trng_pool::{Claim, Noise, NoiseError, Pool, Source};
use zynqmp::OrHalt;

const SYS_OPEN: usize = 0x01;
const SYS_READ: usize = 0x06;

/// # Safety
/// `block` must be what the operation expects.
pub unsafe fn semihost(mut operation: usize, block: &[usize]) -> usize {
    // SAFETY: the caller's promise.
    unsafe { asm!("hlt 0xf000", inout("x0") operation, in("x1") block.as_ptr()) };
    operation
}

/// An open file of the host.
pub struct HostNoise(usize);

impl Noise for HostNoise {
    fn read(&mut self, samples: &mut [u8]) -> Result<usize, NoiseError> {
        let block = [self.0, samples.as_mut_ptr() as usize, samples.len()];
        // SAFETY: a handle, and a writable buffer with its length.
        match unsafe { semihost(SYS_READ, &block) } {
            0 => Ok(samples.len()),
            _ => Err(NoiseError::Permanent),
        }
    }
}

/// A seeded pool.
pub fn pool() -> Pool<Source<HostNoise>> {
    const READ_BINARY: usize = 1;
    let name = c"/dev/urandom";
    // SAFETY: a name, a mode and the name's length.
    let file = unsafe {
        semihost(
            SYS_OPEN,
            &[name.as_ptr() as usize, READ_BINARY, name.count_bytes()],
        )
    };
    Pool::start(Source::new(HostNoise(file), Claim::packed_bits(500))).or_halt("noise source")
}
