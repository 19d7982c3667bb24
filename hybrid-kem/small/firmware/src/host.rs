//! The host's console and files, through semihosting.

use core::ffi::CStr;
use core::fmt::{self, Write};

use crate::cpu::semihost;

const SYS_OPEN: usize = 0x01;
const SYS_WRITEC: usize = 0x03;
const SYS_READ: usize = 0x06;
const SYS_EXIT: usize = 0x18;

pub fn exit(success: bool) -> ! {
    const APPLICATION_EXIT: usize = 0x20026;
    loop {
        // SAFETY: the argument is a plain number.
        unsafe { semihost(SYS_EXIT, if success { APPLICATION_EXIT } else { 0 }) };
    }
}

pub fn print(text: fmt::Arguments) {
    struct Console;
    impl Write for Console {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            for byte in text.as_bytes() {
                // SAFETY: the argument points to one byte.
                unsafe { semihost(SYS_WRITEC, core::ptr::from_ref(byte) as usize) };
            }
            Ok(())
        }
    }
    let _ = Console.write_fmt(text);
}

/// A file of the host, open for reading.
pub struct File(usize);

impl File {
    pub fn open(name: &CStr) -> Self {
        const READ_BINARY: usize = 1;
        let block = [name.as_ptr() as usize, READ_BINARY, name.count_bytes()];
        // SAFETY: the block holds a name, a mode and the name's length.
        let handle = unsafe { semihost(SYS_OPEN, block.as_ptr() as usize) };
        assert!(handle != usize::MAX, "cannot open {name:?}");
        Self(handle)
    }

    pub fn read_exact(&mut self, buffer: &mut [u8]) {
        let block = [self.0, buffer.as_mut_ptr() as usize, buffer.len()];
        // SAFETY: the block holds a handle and a writable buffer with its length.
        let missing = unsafe { semihost(SYS_READ, block.as_ptr() as usize) };
        assert!(missing == 0, "the file ended early");
    }
}
