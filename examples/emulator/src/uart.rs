//! The serial line.

use core::convert::Infallible;
use core::future::poll_fn;
use core::task::Poll;

use embedded_io_async::{ErrorType, Read, Write};

use crate::{cpu, executor};

/// The silence after which half a frame is handed over as it is.
const GAP_MILLIS: u32 = 200;

/// The machine's first UART.
///
/// Inside a frame, a read halts for the next byte in place of waking the task for each, much as a
/// DMA channel with an idle-line interrupt would. So the task does the same work however the host
/// paces the bytes.
#[derive(Default)]
pub struct Uart {
    last: u8,
    in_frame: bool,
}

impl ErrorType for Uart {
    type Error = Infallible;
}

impl Uart {
    fn byte(&mut self) -> Option<u8> {
        if !cpu::byte_waiting() {
            if self.in_frame {
                wait_for_byte();
            }
            if !cpu::byte_waiting() {
                self.in_frame = false;
                return None;
            }
        }
        let byte = cpu::read_byte();
        self.in_frame = byte != 0 || self.last == 0;
        self.last = byte;
        Some(byte)
    }
}

fn wait_for_byte() {
    crate::meter::unmetered(|| {
        let deadline = executor::millis() + GAP_MILLIS;
        while !cpu::byte_waiting() && executor::millis() < deadline {
            cpu::halt(true);
        }
    });
}

impl Read for Uart {
    fn read(&mut self, buffer: &mut [u8]) -> impl Future<Output = Result<usize, Infallible>> {
        // The executor polls whenever a byte is waiting, so there is no waker to keep.
        poll_fn(|_| {
            let mut len = 0;
            while len < buffer.len()
                && let Some(byte) = self.byte()
            {
                buffer[len] = byte;
                len += 1;
            }
            match len {
                0 if !buffer.is_empty() => Poll::Pending,
                _ => Poll::Ready(Ok(len)),
            }
        })
    }
}

impl Write for Uart {
    async fn write(&mut self, bytes: &[u8]) -> Result<usize, Infallible> {
        bytes.iter().copied().for_each(cpu::write_byte);
        Ok(bytes.len())
    }

    async fn flush(&mut self) -> Result<(), Infallible> {
        Ok(())
    }
}
