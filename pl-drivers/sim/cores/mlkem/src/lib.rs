//! The ML-KEM core in Verilator, behind its real driver.

mod case;
mod probe;
pub mod timeline;

use pl_drivers::Error;
use pl_drivers::mlkem::{Core, MlKem, ParameterSet, dma_config};
use pl_drivers::wait::WithInterrupt;
use pl_sim::{Bench, Delay, Irq, Memory, Mode, Port};

pub use case::{Case, Cycles};
pub use probe::snapshot;

/// Each parameter set, with the number in its name.
pub const SETS: [(ParameterSet, u16); 3] = [
    (ParameterSet::MlKem512, 512),
    (ParameterSet::MlKem768, 768),
    (ParameterSet::MlKem1024, 1024),
];

/// The driver, on a bench.
pub type Driver<'c> = MlKem<'c, Port, Memory, WithInterrupt<Delay, Irq>>;

/// A bench with the core on it.
pub struct Rig {
    /// The clock, the DMA engine and the ways to break them.
    pub bench: Bench,
    /// The core's registers.
    pub core: Core<Port>,
}

impl Rig {
    /// Powers the core up.
    pub fn new(mode: Mode) -> Self {
        Self::around(pl_sim::verilated!(pq_mlkem_probed), mode)
    }

    /// Powers up a wrapper of the core, such as one that corrupts its signals.
    pub fn around(core: impl pl_sim::Core + 'static, mode: Mode) -> Self {
        let bench = Bench::new(core, mode);
        let core = Core::new(bench.core_registers()).expect("the core identifies itself");
        Self { bench, core }
    }

    /// Starts a driver.
    pub fn driver(&self) -> Result<Driver<'_>, Error> {
        let memory = self.bench.memory(dma_config().memory_len());
        let dma = self.bench.dma_registers();
        MlKem::new(&self.core, dma, memory, dma_config(), self.wait())
    }

    /// Sleeps on the DMA engine's interrupt.
    pub fn wait(&self) -> WithInterrupt<Delay, Irq> {
        WithInterrupt::new(self.bench.delay(), self.bench.interrupt())
    }

    /// Runs `work`, and also returns the cycles that passed.
    pub fn timed<T>(&self, work: impl FnOnce() -> T) -> (T, u64) {
        let start = self.bench.cycles();
        (work(), self.bench.cycles() - start)
    }
}
