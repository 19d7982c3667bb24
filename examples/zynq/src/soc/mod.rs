//! Start-up, the console, the clock and DMA memory. The FSBL has set up DDR, pins and clocks.

#[cfg_attr(target_arch = "aarch64", path = "zynqmp.rs")]
#[cfg_attr(target_arch = "arm", path = "zynq7000.rs")]
mod chip;

use core::arch::asm;
use core::fmt::{self, Write};
use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use hybrid_kem::Instant;
use pl_drivers::Registers;
use pl_drivers::memory::{CACHE_LINE, Cache, Coherent, StaticMemory};
use pl_drivers::registers::Mmio;

pub use self::chip::{Buffers, buffers, dma_config};

/// What unused stack is filled with.
pub const PAINT: usize = usize::from_ne_bytes([0xcc; _]);

unsafe extern "C" {
    static DMA_START: u8;
    static DMA_END: u8;
}

extern "C" fn fault(cause: usize, at: usize, address: usize) -> ! {
    halt(format_args!(
        "exception {cause:#x} at {at:#x}, address {address:#x}"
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

/// A block of registers in the PL, by its offset in `pl-drivers/vivado/block_design.tcl`.
pub(crate) enum Block {
    Gcm = 0,
    GcmDma = 0x1_0000,
    Trng = 0x2_0000,
    MlKem = 0x3_0000,
    MlKemDma = 0x4_0000,
}

/// # Safety
/// The block goes to its driver, and only once.
pub(crate) unsafe fn pl(block: Block) -> Mmio {
    // SAFETY: the PL is mapped as device memory, and the caller vouches for the rest.
    unsafe { registers(chip::PL + block as usize) }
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
    let uart = unsafe { registers(chip::CONSOLE) };
    uart.write(CONTROL, TRANSMITTER_ON);
    // A stuck console is no reason to stop the link.
    _ = Console(uart).write_fmt(text);
}

/// The time since reset, in units of which a second has `per_second`.
fn elapsed(per_second: u64) -> u64 {
    let (ticks, hertz) = chip::counter();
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

/// Spins on the clock.
pub struct Delay;

impl embedded_hal::delay::DelayNs for Delay {
    fn delay_ns(&mut self, ns: u32) {
        let start = elapsed(1_000_000_000);
        while elapsed(1_000_000_000) - start <= ns.into() {}
    }
}

static UNCACHED_USED: AtomicUsize = AtomicUsize::new(0);

/// Takes `len` bytes of the uncached block for good.
pub fn uncached(len: usize) -> StaticMemory<Coherent> {
    let block = (&raw const DMA_START).addr()..(&raw const DMA_END).addr();
    // SAFETY: only this function uses the block, which is uncached and mapped one to one.
    unsafe { take(block, &UNCACHED_USED, len, Coherent) }
}

/// The bytes that [`uncached`] has given out.
pub fn uncached_used() -> usize {
    UNCACHED_USED.load(Relaxed)
}

/// # Safety
/// `block` starts on a cache line, has the same address on the bus, and is kept coherent by
/// `cache`. Nothing but calls with this same `used` touches it.
unsafe fn take<C: Cache>(
    block: Range<usize>,
    used: &AtomicUsize,
    len: usize,
    cache: C,
) -> StaticMemory<C> {
    let len = len.next_multiple_of(CACHE_LINE);
    let start = block.start + used.fetch_add(len, Relaxed);
    assert!(start + len <= block.end, "out of DMA memory");
    // SAFETY: these whole lines are given out once, and the caller vouches for the rest.
    unsafe {
        (start as *mut u8).write_bytes(0, len);
        let bytes = core::slice::from_raw_parts_mut(start as *mut u8, len);
        StaticMemory::new(bytes, start as u64, cache)
    }
}
