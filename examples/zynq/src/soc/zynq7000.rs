//! The Zynq-7000, on core 0 of its Cortex-A9. Registers are named as in UG585, appendix B.

use core::arch::global_asm;
use core::sync::atomic::AtomicUsize;

use pl_drivers::memory::{Aligned, CortexA9, StaticMemory};
use pl_drivers::{Registers, axi_dma};

/// UART 1, as on the ZedBoard and the Zybo. The PYNQ boards use UART 0, at `0xe000_0000`.
pub(super) const CONSOLE: usize = 0xe000_1000;
/// Where `pl-drivers/vivado/block_design.tcl` puts the cores.
pub(super) const PL: usize = 0x4000_0000;
/// The board's oscillator, PS_CLK. Most have this one.
const OSCILLATOR_HERTZ: u64 = 33_333_333;

global_asm!(include_str!("zynq7000.s"), paint = const super::PAINT, fault = sym super::fault);

/// The memory for packets. It is cached, since this chip's coherent memory is very slow.
pub type Buffers = StaticMemory<CortexA9>;

/// Takes `len` bytes for packets, for good.
pub fn buffers(len: usize) -> Buffers {
    const LEN: usize = 72 << 10;
    static mut MEMORY: Aligned<LEN> = Aligned([0; LEN]);
    static USED: AtomicUsize = AtomicUsize::new(0);
    let start = (&raw mut MEMORY).expose_provenance();
    // SAFETY: only this function uses the static, and `zynq7000.s` maps it one to one.
    unsafe { super::take(start..start + LEN, &USED, len, CortexA9) }
}

/// Fits `queues` to the block design's DMA engines.
pub const fn dma_config(queues: axi_dma::Config) -> axi_dma::Config {
    queues.with_narrow_addresses()
}

/// The global timer, and its rate in hertz: half the CPU's, which the FSBL takes from the ARM PLL.
pub(super) fn counter() -> (u64, u64) {
    const ARM_PLL_CTRL: usize = 0x100;
    const ARM_CLK_CTRL: usize = 0x120;
    const LOW: usize = 0x200;
    const HIGH: usize = 0x204;
    // SAFETY: both blocks are mapped, and these reads have no effect.
    let (slcr, mpcore) = unsafe { (super::registers(0xf800_0000), super::registers(0xf8f0_0000)) };
    let multiplier = u64::from(slcr.read(ARM_PLL_CTRL) >> 12 & 0x7f);
    let divisor = u64::from(slcr.read(ARM_CLK_CTRL) >> 8 & 0x3f);
    let (before, low, after) = (mpcore.read(HIGH), mpcore.read(LOW), mpcore.read(HIGH));
    // If the low word wrapped between the reads, it passed through zero.
    let ticks = u64::from(after) << 32 | u64::from(if before == after { low } else { 0 });
    (ticks, OSCILLATOR_HERTZ * multiplier / divisor / 2)
}
