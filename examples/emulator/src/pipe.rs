//! Datagrams through two of the host's files, for measuring a protocol with no driver under it.

use crate::cpu::semihost;

const SYS_OPEN: usize = 0x01;
const SYS_WRITE: usize = 0x05;
const SYS_READ: usize = 0x06;
const SYS_TIME: usize = 0x11;

/// The named pipes `up` and `down` in the emulator's directory. A frame is two bytes of length and
/// a datagram. No virtual time passes while the host is waited for.
pub struct Pipe {
    up: usize,
    down: usize,
}

impl Pipe {
    /// Opens both.
    pub fn open() -> Self {
        const READ_BINARY: usize = 1;
        const WRITE_BINARY: usize = 5;
        let open = |name: &core::ffi::CStr, mode| {
            let block = [name.as_ptr() as usize, mode, name.count_bytes()];
            // SAFETY: the block holds what the operation takes.
            unsafe { semihost(SYS_OPEN, block.as_ptr() as usize) }
        };
        Self {
            up: open(c"up", WRITE_BINARY),
            down: open(c"down", READ_BINARY),
        }
    }

    /// Sends one datagram.
    pub fn send(&self, datagram: &[u8]) {
        for bytes in [&(datagram.len() as u16).to_be_bytes(), datagram] {
            // SAFETY: the bytes are readable.
            unsafe { transfer(SYS_WRITE, self.up, bytes.as_ptr() as usize, bytes.len()) };
        }
    }

    /// Waits for a frame, which may be empty.
    pub fn receive<'b>(&self, buffer: &'b mut [u8]) -> &'b mut [u8] {
        let read = |bytes: &mut [u8]| {
            // SAFETY: the bytes are writable.
            unsafe {
                transfer(
                    SYS_READ,
                    self.down,
                    bytes.as_mut_ptr() as usize,
                    bytes.len(),
                )
            };
        };
        let mut len = [0; 2];
        read(&mut len);
        let frame = buffer.get_mut(..u16::from_be_bytes(len).into());
        let frame = frame.unwrap_or_else(|| crate::fail("a datagram is too long"));
        read(frame);
        frame
    }
}

/// # Safety
/// The host will read or write `len` bytes from `start` on.
unsafe fn transfer(operation: usize, file: usize, start: usize, len: usize) {
    let mut left = len;
    while left > 0 {
        let block = [file, start + len - left, left];
        // SAFETY: the caller's promise.
        left = unsafe { semihost(operation, block.as_ptr() as usize) };
    }
}

/// The host's calendar, in seconds since 1970.
pub fn unix_time() -> u64 {
    // SAFETY: the operation takes no argument.
    unsafe { semihost(SYS_TIME, 0) as u64 }
}
