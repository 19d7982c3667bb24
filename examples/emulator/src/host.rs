//! The host's console and noise, through semihosting.

use trng_pool::{Noise, NoiseError};

use crate::cpu::semihost;

const SYS_OPEN: usize = 0x01;
const SYS_CLOSE: usize = 0x02;
const SYS_WRITEC: usize = 0x03;
const SYS_READ: usize = 0x06;
const SYS_EXIT: usize = 0x18;

pub(crate) fn print(text: &[u8]) {
    for byte in text {
        // SAFETY: the argument points to one byte.
        unsafe { semihost(SYS_WRITEC, core::ptr::from_ref(byte) as usize) };
    }
}

pub(crate) fn print_number(number: u32) {
    if number >= 10 {
        print_number(number / 10);
    }
    print(&[b'0' + (number % 10) as u8]);
}

/// The host's console.
pub struct Console;

impl core::fmt::Write for Console {
    fn write_str(&mut self, text: &str) -> core::fmt::Result {
        print(text.as_bytes());
        Ok(())
    }
}

/// Ends the emulator with success.
pub fn exit() -> ! {
    const APPLICATION_EXIT: usize = 0x20026;
    stop(APPLICATION_EXIT)
}

/// Ends the emulator with this message and a failing status.
pub fn fail(why: &str) -> ! {
    crate::report("fatal", why.as_bytes());
    stop(0)
}

fn stop(reason: usize) -> ! {
    loop {
        // SAFETY: the argument is a plain number.
        unsafe { semihost(SYS_EXIT, reason) };
    }
}

/// The host's `/dev/urandom`, in place of the generator that QEMU lacks.
pub struct HostNoise;

impl Noise for HostNoise {
    fn read(&mut self, samples: &mut [u8]) -> Result<usize, NoiseError> {
        const READ_BINARY: usize = 1;
        let name = c"/dev/urandom";
        let open = [name.as_ptr() as usize, READ_BINARY, name.count_bytes()];
        // SAFETY: each block holds what its operation takes, and the buffer is writable.
        let missing = unsafe {
            let file = semihost(SYS_OPEN, open.as_ptr() as usize);
            let read = [file, samples.as_mut_ptr() as usize, samples.len()];
            let missing = semihost(SYS_READ, read.as_ptr() as usize);
            semihost(SYS_CLOSE, read.as_ptr() as usize);
            missing
        };
        match missing {
            0 => Ok(samples.len()),
            _ => Err(NoiseError::Permanent),
        }
    }
}
