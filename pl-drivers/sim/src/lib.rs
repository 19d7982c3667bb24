//! A test bench that puts the real drivers in front of Verilated RTL.
//!
//! A [`Bench`] is one [`Core`], a register model of AXI DMA on its streams, RAM behind a cache
//! that is not coherent, and a 100 MHz clock. It hands out the back ends that the drivers take.
//! The clock runs only while a driver touches a register or waits, so runs repeat exactly.
//!
//! ```
//! use pl_drivers::axi_dma::{AxiDma, Config};
//! use pl_sim::{Bench, Loopback, Mode};
//!
//! let bench = Bench::new(Loopback::default(), Mode::ScatterGather);
//! let config = Config::new(4, 256);
//! let memory = bench.memory(config.memory_len());
//! let mut dma = AxiDma::new(bench.dma_registers(), memory, config, &mut bench.delay())?;
//! dma.send(2, |packet| packet.copy_from_slice(b"hi"))?;
//! bench.run(100);
//! assert_eq!(dma.receive(<[u8]>::to_vec)?.as_deref(), Some(&b"hi"[..]));
//! # Ok::<(), pl_drivers::Error>(())
//! ```

mod bench;
mod dma;
mod pins;
mod ram;
mod verilated;

pub use bench::{Bench, Delay, Irq, Port};
pub use dma::{Access, Mode};
pub use pins::{Beat, Core, Inputs, Loopback, Outputs};
pub use ram::Memory;
pub use verilated::{Model, Verilated};
