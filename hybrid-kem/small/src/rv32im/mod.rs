//! The permutation, the transforms, SHA-256 and ChaCha20 in assembly, for RV32IM (the ESP32-C3). The rest is portable.
//!
//! The routines follow the C calling convention and may be interrupted anywhere. Their only branches
//! count loops, and no address depends on data. They take the core's multiplier to run in constant time.

#![allow(unsafe_code)]

use crate::kem::field::{Factor, Q, ROUNDING};
use crate::kem::poly::Poly;
use crate::portable::ZETAS;
pub(crate) use crate::portable::{FRAMES_LEN, Keccak, multiply_add, scale};

core::arch::global_asm!(
    // Link-time optimisation assembles this without the target's extensions.
    ".option push",
    ".option arch, +m",
    include_str!("keccak.s"),
    include_str!("frame.s"),
    include_str!("chacha.s"),
    include_str!("ntt.s"),
    include_str!("sha256.s"),
    ".purgem pqlink_saved; .purgem pqlink_function; .purgem pqlink_end",
    ".option pop",
    ".text",
    options(raw),
);

// The constants that ntt.s spells out.
const _: () = assert!(Q == 3329 && ROUNDING == 1 << 19);

// SAFETY: each routine touches only what its references cover.
unsafe extern "C" {
    safe fn pqlink_keccak_permute(state: &mut [u64; 25]);
    safe fn pqlink_kem_ntt(poly: &mut Poly, zetas: &[Factor; 128]);
    safe fn pqlink_kem_inverse_butterflies(poly: &mut Poly, zetas: &[Factor; 128]);
    pub(crate) safe fn pqlink_dsa_ntt(poly: &mut [i32; 256], zetas: &[i32; 256]);
    pub(crate) safe fn pqlink_dsa_inverse_butterflies(poly: &mut [i32; 256], zetas: &[i32; 256]);
    pub(crate) safe fn pqlink_chacha_mix(x: &mut [u32; 16]);
    safe fn pqlink_sha256_compress(state: &mut [u32; 8], block: &[u8; 64], k: &[u32; 64]);
}

#[inline(always)]
pub(crate) fn permute(state: &mut [u64; 25]) {
    pqlink_keccak_permute(state);
}

#[inline(always)]
pub(crate) fn ntt(poly: &mut Poly) {
    pqlink_kem_ntt(poly, &ZETAS);
}

#[inline(always)]
pub(crate) fn inverse_butterflies(poly: &mut Poly) {
    pqlink_kem_inverse_butterflies(poly, &ZETAS);
}

#[inline(always)]
pub(crate) fn sha256_compress(state: &mut [u32; 8], block: &[u8; 64], k: &[u32; 64]) {
    pqlink_sha256_compress(state, block, k);
}
