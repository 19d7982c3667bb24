//! Raw noise in, health-tested and conditioned random bytes out. No allocator, no atomics, no
//! floating point, and no output from a pool whose sources have failed.
//!
//! ```
//! use trng_pool::{Claim, Pool, Source};
//! # fn read_ring_fifo(bits: &mut [u8]) -> usize { getrandom::fill(bits).unwrap(); bits.len() }
//!
//! // Half a bit of min-entropy in each raw bit. The compiler derives every cutoff from it.
//! const RING: Claim = Claim::packed_bits(500);
//!
//! let source = Source::from_fn(|bits| Ok(read_ring_fifo(bits)), RING);
//! let mut pool = Pool::start(source)?; // self-test, start-up tests, first seed
//!
//! let mut key = [0; 32];
//! pool.fill(&mut key)?; // or lend `&mut pool` as a `rand_core::TryCryptoRng`
//! # Ok::<(), trng_pool::Error>(())
//! ```
//!
//! # Layers
//!
//! - A [`Noise`] driver, a closure or a `rand_core` generator yields raw samples.
//! - A [`Claim`] states their format and min-entropy, and holds the cutoffs that follow.
//! - A [`Source`] joins the two and runs the [`health`] tests. A window of samples earns credit
//!   only after it has passed.
//! - A [`Pool`] hashes the samples of one or more [`Sources`], and reseeds its generator each time
//!   their credit reaches 320 bits. Its [`profile`] is SHA-256 with HMAC_DRBG, or BLAKE2s alone.
//!
//! Health tests can refute a claim, never prove one: a deterministic generator passes them all.
//! This crate has not been audited or validated by a laboratory.
//!
//! # Features
//!
//! - `rand_core_0_6`, `rand_core_0_9`: those versions, as sources and as consumers, beside 0.10.
//! - `remote`: a CoAP client that tops a pool up from an entropy server.
//! - `model`: a ring-oscillator model for tests. It needs `std`.
//! - `defmt`: `defmt::Format` for errors and reports.

#![no_std]
#![forbid(unsafe_code)]
#![warn(missing_debug_implementations)]

mod asynch;
mod binomial;
mod claim;
mod error;
mod generator;
pub mod health;
#[cfg(feature = "model")]
pub mod model;
pub mod noise;
mod pool;
pub mod profile;
#[cfg(feature = "remote")]
pub mod remote;
mod seed;
mod source;
mod sources;

pub use claim::{Claim, Format};
pub use error::{ClaimError, Error, NoiseError};
pub use pool::{LeanPool, Pool};
pub use rand_core;
pub use seed::Seed;
pub use source::{Noise, Source};
pub use sources::Sources;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
