//! Drivers for the Zynq's programmable logic (PL) and for the cores in this crate's `rtl`
//! directory.
//!
//! A driver reaches its device through three small traits, so the same code runs on bare metal,
//! under Linux and against the simulator: [`Registers`], [`DmaMemory`] and [`Wait`].
//!
//! ```no_run
//! use pl_drivers::axi_dma::{AxiDma, Config};
//! use pl_drivers::{DmaMemory, Error, Registers, Wait};
//!
//! fn echo(regs: impl Registers, memory: impl DmaMemory, wait: &mut impl Wait) -> Result<(), Error> {
//!     let mut dma = AxiDma::new(regs, memory, Config::new(4, 2048), wait)?;
//!     dma.send(5, |packet| packet.copy_from_slice(b"hello"))?;
//!     let timeout = core::time::Duration::from_millis(10);
//!     let len = pl_drivers::wait::sleep_until(wait, timeout, || dma.receive(|packet| packet.len()))?;
//!     assert_eq!(len, 5);
//!     Ok(())
//! }
//! ```
//!
//! The drivers and cores have run in Verilator and QEMU, and never on a board.
//!
//! # Features
//!
//! - `hybrid-kem`: the [`gcm`] and [`mlkem`] cores as back ends of a link.
//! - `trng-pool`: each [`trng::Ring`] as a noise source of a pool.
//! - `fa-kyber`: a [`gem::Gem`]'s statistics as a policy's counter source.
//! - `smoltcp`: a [`gem::Gem`] as a network device. It needs Rust 1.91.
//! - `async`: waiting through `embedded-hal-async`.
//! - `linux`: UIO and u-dma-buf back ends, which need `std`.
//! - `defmt`: `defmt::Format` for the small public types.

#![no_std]
#![warn(missing_debug_implementations)]

#[cfg(all(feature = "linux", target_os = "linux"))]
extern crate std;

pub mod axi_dma;
mod error;
pub mod gcm;
pub mod gem;
#[cfg(all(feature = "linux", target_os = "linux"))]
pub mod linux;
pub mod memory;
pub mod mlkem;
pub mod registers;
pub mod trng;
pub mod wait;

pub use error::Error;
pub use memory::DmaMemory;
pub use registers::Registers;
pub use wait::Wait;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
