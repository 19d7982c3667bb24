//! The Zynq UltraScale+, on core 0 of its Cortex-A53.

use core::arch::{asm, global_asm};

use pl_drivers::axi_dma;
use pl_drivers::memory::{Coherent, StaticMemory};

#[cfg(not(target_feature = "aes"))]
compile_error!(
    "build from examples/zynqmp, whose .cargo/config.toml turns the AES instructions on"
);

/// UART 0. UART 1 is at `0xff01_0000`.
pub(super) const CONSOLE: usize = 0xff00_0000;
/// Where `pl-drivers/vivado/block_design.tcl` puts the cores.
pub(super) const PL: usize = 0xa400_0000;

global_asm!(include_str!("zynqmp.s"), paint = const super::PAINT, fault = sym super::fault);

/// The memory for packets, which is uncached.
pub type Buffers = StaticMemory<Coherent>;

/// Takes `len` bytes for packets, for good.
pub fn buffers(len: usize) -> Buffers {
    super::uncached(len)
}

/// Fits `queues` to the block design's DMA engines.
pub const fn dma_config(queues: axi_dma::Config) -> axi_dma::Config {
    queues
}

/// The system counter, and its rate in hertz.
pub(super) fn counter() -> (u64, u64) {
    let (ticks, hertz): (u64, u64);
    // SAFETY: these only read the generic timer.
    unsafe {
        asm!("isb", "mrs {}, cntvct_el0", "mrs {}, cntfrq_el0", out(reg) ticks, out(reg) hertz)
    };
    assert!(hertz > 0, "the boot loader did not set CNTFRQ_EL0");
    (ticks, hertz)
}
