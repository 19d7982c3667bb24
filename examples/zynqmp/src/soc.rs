//! Start-up, the console, the clock and DMA memory. The FSBL has set up DDR, pins and clocks.

use core::arch::{asm, global_asm};
use core::fmt::{self, Write};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use hybrid_kem::Instant;
use pl_drivers::Registers;
use pl_drivers::memory::{CACHE_LINE, Coherent, StaticMemory};
use pl_drivers::registers::Mmio;

/// What unused stack is filled with.
pub const PAINT: u64 = 0xcccc_cccc_cccc_cccc;
/// UART 0. UART 1 is at `0xff01_0000`.
const CONSOLE: usize = 0xff00_0000;

global_asm!(include_str!("boot.s"), paint = const PAINT, fault = sym fault);

unsafe extern "C" {
    static DMA_START: u8;
    static DMA_END: u8;
}

extern "C" fn fault(syndrome: u64, at: u64, address: u64) -> ! {
    halt(format_args!(
        "exception {syndrome:#x} at {at:#x}, address {address:#x}"
    ))
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    halt(format_args!("{info}"))
}

/// Says why, and stops for good.
pub fn halt(why: fmt::Arguments) -> ! {
    crate::log!("halted: {why}");
    loop {
        // SAFETY: it only waits.
        unsafe { asm!("wfi") };
    }
}

/// The 4 KiB of registers at `base`.
///
/// # Safety
/// As for [`Mmio::new`].
pub const unsafe fn registers(base: usize) -> Mmio {
    // SAFETY: the caller's promise.
    unsafe { Mmio::new(base as *mut u32, 0x1000) }
}

struct Console(Mmio);

impl Write for Console {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        const STATUS: usize = 0x2c;
        const FIFO: usize = 0x30;
        const FULL: u32 = 1 << 4;
        for byte in text.bytes() {
            let room = (0..1_000_000).any(|_| self.0.read(STATUS) & FULL == 0);
            room.then(|| self.0.write(FIFO, byte.into()))
                .ok_or(fmt::Error)?;
        }
        Ok(())
    }
}

/// Writes to the console, at the speed that the FSBL set. See [`log!`](crate::log).
pub fn print(text: fmt::Arguments) {
    const CONTROL: usize = 0x00;
    const TRANSMITTER_ON: u32 = 1 << 4;
    // SAFETY: only this function drives the UART, which does no DMA.
    let uart = unsafe { registers(CONSOLE) };
    uart.write(CONTROL, TRANSMITTER_ON);
    // A stuck console is no reason to stop the link.
    _ = Console(uart).write_fmt(text);
}

/// The system counter, in units of which a second has `per_second`.
fn elapsed(per_second: u64) -> u64 {
    let (ticks, hertz): (u64, u64);
    // SAFETY: these only read the generic timer.
    unsafe {
        asm!("isb", "mrs {}, cntvct_el0", "mrs {}, cntfrq_el0", out(reg) ticks, out(reg) hertz)
    };
    assert!(hertz > 0, "the boot loader did not set CNTFRQ_EL0");
    ticks / hertz * per_second + ticks % hertz * per_second / hertz
}

/// The time since reset.
pub fn now() -> Instant {
    Instant::from_millis(elapsed(1000))
}

/// Fires once in each period, and never bursts to catch up.
pub struct Every {
    millis: u64,
    next: u64,
}

impl Every {
    /// A timer that is due at once.
    pub const fn millis(millis: u64) -> Self {
        Self { millis, next: 0 }
    }

    /// Whether it fires now.
    pub fn is_due(&mut self, now: Instant) -> bool {
        let due = now.as_millis() >= self.next;
        if due {
            self.next = now.as_millis() + self.millis;
        }
        due
    }
}

/// Spins on the system counter.
pub struct Delay;

impl embedded_hal::delay::DelayNs for Delay {
    fn delay_ns(&mut self, ns: u32) {
        let start = elapsed(1_000_000_000);
        while elapsed(1_000_000_000) - start <= ns.into() {}
    }
}

static DMA_USED: AtomicUsize = AtomicUsize::new(0);

/// Takes `len` bytes of the uncached block for good.
pub fn dma_memory(len: usize) -> StaticMemory<Coherent> {
    let len = len.next_multiple_of(CACHE_LINE);
    let start = (&raw const DMA_START).addr() + DMA_USED.fetch_add(len, Relaxed);
    assert!(
        start + len <= (&raw const DMA_END).addr(),
        "out of DMA memory"
    );
    // SAFETY: the bytes are given out once, uncached, and at the same address on the bus.
    unsafe {
        (start as *mut u8).write_bytes(0, len);
        let bytes = core::slice::from_raw_parts_mut(start as *mut u8, len);
        StaticMemory::new(bytes, start as u64, Coherent)
    }
}

/// The bytes that [`dma_memory`] has given out.
pub fn dma_memory_used() -> usize {
    DMA_USED.load(Relaxed)
}
