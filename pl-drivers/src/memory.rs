//! Memory that a device reads and writes by DMA.
#![allow(unsafe_code)]

use core::fmt;
use core::ops::Range;
use core::ptr::NonNull;

use crate::Error;

/// The unit of cache upkeep. DMA memory starts on a line and owns whole lines.
pub const CACHE_LINE: usize = 64;

/// One physically contiguous region that the CPU and a device share.
///
/// A driver takes the region by value, lays its descriptors and buffers out in it, and lends a
/// buffer only while the device does not own it. The `'static` bound is what makes
/// [`core::mem::forget`] harmless: a forgotten driver leaks its region, and no borrow ends.
///
/// # Safety
/// [`bytes`](Self::bytes) and [`bus_address`](Self::bus_address) always return the same values,
/// even after a move, and name the same initialised memory. That memory stays valid until the
/// value is dropped, and nothing else on the CPU touches it.
pub unsafe trait DmaMemory: 'static {
    /// The region as the CPU addresses it.
    fn bytes(&self) -> NonNull<[u8]>;

    /// The region's start as the device addresses it.
    fn bus_address(&self) -> u64;

    /// Makes the CPU's writes to `range` visible to the device, before any later register write.
    /// A driver calls this before a transfer in either direction, so that no dirty line is
    /// evicted over what the device writes.
    ///
    /// # Errors
    /// [`Error::Os`] if the upkeep could not be done.
    fn sync_for_device(&mut self, range: Range<usize>) -> Result<(), Error>;

    /// Makes the device's writes to `range` visible to the CPU's later reads.
    ///
    /// # Errors
    /// [`Error::Os`] if the upkeep could not be done.
    fn sync_for_cpu(&mut self, range: Range<usize>) -> Result<(), Error>;
}

/// A processor's cache upkeep, for [`StaticMemory`].
pub trait Cache: 'static {
    /// Writes dirty lines of `bytes` back to the point of coherency, and waits for that.
    ///
    /// # Safety
    /// `bytes` is mapped.
    unsafe fn clean(&mut self, bytes: NonNull<[u8]>);

    /// Drops the cached copy of `bytes`, and waits for that. A driver has cleaned these lines since
    /// it last wrote to them.
    ///
    /// # Safety
    /// `bytes` is mapped, and the lines that it touches hold nothing but DMA memory.
    unsafe fn invalidate(&mut self, bytes: NonNull<[u8]>);
}

/// Upkeep for memory that is uncached or snooped: a barrier and nothing more.
///
/// On a Zynq-7000, map such memory as strongly ordered. Writes to normal uncached memory can wait
/// in the L2 controller's store buffer, which a barrier does not drain.
#[derive(Clone, Copy, Debug, Default)]
pub struct Coherent;

impl Cache for Coherent {
    unsafe fn clean(&mut self, _: NonNull<[u8]>) {
        barrier();
    }

    unsafe fn invalidate(&mut self, _: NonNull<[u8]>) {
        barrier();
    }
}

/// Upkeep by virtual address on an Armv8-A core with 64-byte lines, such as the Cortex-A53.
#[cfg(target_arch = "aarch64")]
#[derive(Clone, Copy, Debug, Default)]
pub struct CortexA53;

#[cfg(target_arch = "aarch64")]
impl Cache for CortexA53 {
    // `dc civac` serves both ways: it loses no data, is allowed at EL0, and is the replacement for
    // `dc cvac` that the A53's cache errata ask for.
    unsafe fn clean(&mut self, bytes: NonNull<[u8]>) {
        let start = bytes.addr().get();
        barrier();
        for line in (start & !(CACHE_LINE - 1)..start + bytes.len()).step_by(CACHE_LINE) {
            // SAFETY: the line is mapped, and this changes no value that the CPU wrote.
            unsafe { core::arch::asm!("dc civac, {}", in(reg) line, options(nostack)) };
        }
        barrier();
    }

    unsafe fn invalidate(&mut self, bytes: NonNull<[u8]>) {
        // SAFETY: the caller's promise.
        unsafe { self.clean(bytes) };
    }
}

/// Upkeep on a Zynq-7000's Cortex-A9, of both its own cache and the L2 controller's.
///
/// The code must be privileged. The L2 works on physical addresses, so both the memory and the
/// controller's registers at 0xF8F0_2000 must be mapped one to one. Under Linux use
/// `linux::UDmaBuf`, whose upkeep the kernel does.
#[cfg(all(target_arch = "arm", target_os = "none"))]
#[derive(Clone, Copy, Debug, Default)]
pub struct CortexA9;

#[cfg(all(target_arch = "arm", target_os = "none"))]
impl CortexA9 {
    const L2_SYNC: *mut usize = 0xf8f0_2730_usize as _;
    const L2_INVALIDATE_LINE: *mut usize = 0xf8f0_2770_usize as _;
    const L2_CLEAN_LINE: *mut usize = 0xf8f0_27b0_usize as _;

    /// Both caches have lines of half a [`CACHE_LINE`].
    fn lines(bytes: NonNull<[u8]>) -> impl Iterator<Item = usize> {
        const LINE: usize = 32;
        let start = bytes.addr().get();
        (start & !(LINE - 1)..start + bytes.len()).step_by(LINE)
    }

    /// The L2C-310 holds the bus until an operation on a line, or a sync, is complete.
    unsafe fn in_l2(operation: *mut usize, bytes: NonNull<[u8]>) {
        // SAFETY: the registers are mapped, and the caller vouches for the operation.
        unsafe {
            Self::lines(bytes).for_each(|line| operation.write_volatile(line));
            Self::L2_SYNC.write_volatile(0);
        }
        barrier();
    }
}

// Inline, so that nothing is assembled for a Cortex-M, which stable Rust cannot tell from an A9.
#[cfg(all(target_arch = "arm", target_os = "none"))]
impl Cache for CortexA9 {
    /// Inner cache first, since its lines fall into the outer one.
    #[inline]
    unsafe fn clean(&mut self, bytes: NonNull<[u8]>) {
        barrier();
        for line in Self::lines(bytes) {
            // SAFETY: DCCMVAC changes no value, and the line is mapped.
            unsafe {
                core::arch::asm!("mcr p15, 0, {}, c7, c10, 1", in(reg) line, options(nostack))
            };
        }
        barrier();
        // SAFETY: cleaning changes no value.
        unsafe { Self::in_l2(Self::L2_CLEAN_LINE, bytes) };
    }

    /// Outer cache first, or a prefetch could fill the inner one again with stale data.
    #[inline]
    unsafe fn invalidate(&mut self, bytes: NonNull<[u8]>) {
        barrier();
        // SAFETY: the lines hold nothing but DMA memory, and are clean.
        unsafe { Self::in_l2(Self::L2_INVALIDATE_LINE, bytes) };
        for line in Self::lines(bytes) {
            // SAFETY: the same, for DCIMVAC.
            unsafe {
                core::arch::asm!("mcr p15, 0, {}, c7, c6, 1", in(reg) line, options(nostack))
            };
        }
        barrier();
    }
}

/// Orders memory accesses against device accesses. On Arm an atomic fence does not: it covers the
/// inner shareable domain only, and the PL is outside it. On RISC-V it leaves out I/O.
///
/// Elsewhere this is only such a fence. A 32-bit Arm target must have `dsb`: Armv7, or a Cortex-M.
pub fn barrier() {
    #[cfg(any(target_arch = "aarch64", target_arch = "arm"))]
    // SAFETY: a barrier has no operands and changes no state.
    unsafe {
        core::arch::asm!("dsb sy", options(nostack, preserves_flags));
    }
    #[cfg(any(target_arch = "riscv32", target_arch = "riscv64"))]
    // SAFETY: a barrier has no operands and changes no state.
    unsafe {
        core::arch::asm!("fence iorw, iorw", options(nostack, preserves_flags));
    }
    core::sync::atomic::fence(core::sync::atomic::Ordering::SeqCst);
}

/// `N` bytes that start on a cache line, for a `static`.
#[repr(C, align(64))]
pub struct Aligned<const N: usize>(pub [u8; N]);

/// DMA memory for bare metal, from a `static`.
#[derive(Debug)]
pub struct StaticMemory<C> {
    bytes: NonNull<[u8]>,
    bus_address: u64,
    cache: C,
}

impl<C: Cache> StaticMemory<C> {
    /// Takes `bytes` over for good.
    ///
    /// # Safety
    /// The device reaches `bytes` at `bus_address`, and `cache` is right for how they are mapped.
    /// If they are cached, they share no line with anything else.
    pub unsafe fn new(bytes: &'static mut [u8], bus_address: u64, cache: C) -> Self {
        Self {
            bytes: NonNull::from(bytes),
            bus_address,
            cache,
        }
    }
}

// SAFETY: the exclusive `'static` borrow was given up in `new`, whose caller vouched for the rest.
unsafe impl<C: Cache> DmaMemory for StaticMemory<C> {
    fn bytes(&self) -> NonNull<[u8]> {
        self.bytes
    }

    fn bus_address(&self) -> u64 {
        self.bus_address
    }

    fn sync_for_device(&mut self, range: Range<usize>) -> Result<(), Error> {
        // SAFETY: `part` stays inside the region.
        unsafe { self.cache.clean(part(self.bytes, range)) };
        Ok(())
    }

    fn sync_for_cpu(&mut self, range: Range<usize>) -> Result<(), Error> {
        // SAFETY: `part` stays inside the region, whose lines `new` was promised.
        unsafe { self.cache.invalidate(part(self.bytes, range)) };
        Ok(())
    }
}

// SAFETY: the value stands for a `&'static mut [u8]`.
unsafe impl<C: Send> Send for StaticMemory<C> {}

/// Narrows a region without forming a reference to the parts that the device may be writing.
pub(crate) fn part(bytes: NonNull<[u8]>, range: Range<usize>) -> NonNull<[u8]> {
    assert!(range.start <= range.end && range.end <= bytes.len());
    let start = bytes.cast::<u8>().as_ptr().wrapping_add(range.start);
    NonNull::slice_from_raw_parts(NonNull::new(start).expect("inside the region"), range.len())
}

/// Lends a part of the region.
///
/// # Safety
/// The device does not own `range` while the borrow lasts.
pub(crate) unsafe fn lend(memory: &mut impl DmaMemory, range: Range<usize>) -> &mut [u8] {
    // SAFETY: `DmaMemory` excludes the rest of the CPU, and the caller excludes the device.
    unsafe { part(memory.bytes(), range).as_mut() }
}

fn word(memory: &impl DmaMemory, offset: usize) -> NonNull<u32> {
    let word = part(memory.bytes(), offset..offset + 4).cast::<u32>();
    assert!(word.is_aligned());
    word
}

/// Reads a descriptor word, which the device may be writing.
pub(crate) fn read_word(memory: &impl DmaMemory, offset: usize) -> u32 {
    // SAFETY: `word` checked the bounds and the alignment.
    u32::from_le(unsafe { word(memory, offset).read_volatile() })
}

/// Writes a descriptor word.
pub(crate) fn write_word(memory: &mut impl DmaMemory, offset: usize, value: u32) {
    // SAFETY: `word` checked the bounds and the alignment.
    unsafe { word(memory, offset).write_volatile(value.to_le()) }
}

impl<const N: usize> fmt::Debug for Aligned<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Aligned")
            .field("len", &N)
            .finish_non_exhaustive()
    }
}
