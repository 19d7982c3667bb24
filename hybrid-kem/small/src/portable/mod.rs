//! The inner loops in safe Rust, wherever a target has no assembly for them.

#[cfg(not(rv32im))]
mod keccak;
mod lanes;
#[cfg(not(rv32im))]
mod ntt;
mod products;
#[cfg(not(rv32im))]
mod sha256;

pub(crate) use lanes::Keccak;
pub(crate) use products::{ZETAS, multiply_add, scale};
#[cfg(not(rv32im))]
pub(crate) use {
    keccak::permute,
    ntt::{inverse_butterflies, ntt},
    sha256::sha256_compress,
};

/// How much of the stack beyond its workspace an operation wipes.
pub(crate) const FRAMES_LEN: usize = 280 * size_of::<usize>();
