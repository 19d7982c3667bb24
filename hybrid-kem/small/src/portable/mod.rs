//! The inner loops in safe Rust, for every target that has no assembly.

mod keccak;
mod ntt;
mod sha256;

pub(crate) use keccak::Keccak;
pub(crate) use ntt::{inverse_butterflies, multiply_add, ntt, scale};
pub(crate) use sha256::sha256_compress;

/// How much of the stack beyond its workspace an operation wipes.
pub(crate) const FRAMES_LEN: usize = 280 * size_of::<usize>();
