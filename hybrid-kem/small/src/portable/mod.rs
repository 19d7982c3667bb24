//! The inner loops in safe Rust, for every target that has no assembly.

mod keccak;
mod ntt;

pub(crate) use keccak::Keccak;
pub(crate) use ntt::{inverse_butterflies, multiply_add, ntt, scale};

/// A bound on the stack that an operation uses beyond its workspace.
pub(crate) const FRAMES_LEN: usize = 256 * size_of::<usize>();
