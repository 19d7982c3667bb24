//! The AES-256-GCM core in Verilator.

use pl_drivers::Error;
use pl_drivers::axi_dma::Config;
use pl_drivers::wait::WithInterrupt;
use pl_sim::{Bench, Delay, Irq, Memory, Mode, Port, Verilated};

/// The driver, on a bench.
pub type Gcm = pl_drivers::gcm::Gcm<Port, Memory, WithInterrupt<Delay, Irq>>;

/// The core alone.
pub fn core() -> Verilated {
    pl_sim::verilated!(pq_gcm)
}

/// A bench with the core on it.
pub fn bench(mode: Mode) -> Bench {
    Bench::new(core(), mode)
}

/// Starts the driver on a bench, waiting by interrupt.
///
/// # Errors
/// Those of [`Gcm::new`].
pub fn open(bench: &Bench, config: Config) -> Result<Gcm, Error> {
    Gcm::new(
        bench.core_registers(),
        bench.dma_registers(),
        bench.memory(config.memory_len()),
        config,
        WithInterrupt::new(bench.delay(), bench.interrupt()),
    )
}
