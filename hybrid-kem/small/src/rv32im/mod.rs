//! The permutation and the transforms in assembly, for RV32IM (the ESP32-C3). The rest is portable.
//!
//! The routines follow the C calling convention and may be interrupted anywhere. Their only branches
//! count loops, and no address depends on data. They take the core's multiplier to run in constant time.

#![allow(unsafe_code)]

use crate::kem::field::{Factor, Q, ROUNDING};
use crate::kem::poly::Poly;
use crate::portable::ZETAS;
pub(crate) use crate::portable::{FRAMES_LEN, Keccak, multiply_add, scale, sha256_compress};

core::arch::global_asm!(
    // Link-time optimisation assembles this without the target's extensions.
    ".option push",
    ".option arch, +m",
    include_str!("keccak.s"),
    include_str!("ntt.s"),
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
