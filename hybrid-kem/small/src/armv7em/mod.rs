//! The inner loops in assembly, for ARMv7E-M (Cortex-M4 and M7), and for ARMv8-M with the DSP
//! extension (Cortex-M33).
//!
//! The routines follow the C calling convention, leave the floating-point unit alone and may be
//! interrupted anywhere. Their only branches count loops, and no address depends on data.

#![allow(unsafe_code)]

use crate::kem::field::{Factor, Q_INVERSE, zeta};
use crate::kem::poly::{Block, Blocks, Poly};

/// How much of the stack beyond its workspace an operation wipes.
pub(crate) const FRAMES_LEN: usize = 768;

core::arch::global_asm!(
    // The assembler is not always told of the processor that the build was given.
    #[cfg(armv8m)]
    ".cpu cortex-m33",
    // A section each, so that the linker can drop what is not called.
    r#"
    .macro pqlink_function name
        .section .text.\name, "ax", %progbits
        .p2align 2
        .global \name
        .hidden \name
        .type \name, %function
        .thumb_func
    \name:
    .endm
    .macro pqlink_end name
        .size \name, . - \name
    .endm
    "#,
    include_str!("keccak.s"),
    include_str!("lanes.s"),
    include_str!("ntt.s"),
    include_str!("sha256.s"),
    ".purgem pqlink_function",
    ".purgem pqlink_end",
    ".text",
    options(raw),
);

// Two constants that ntt.s spells out.
const _: () = assert!(Q_INVERSE == 1_806_234_369 && Factor::ONE.bits() == 1_290_168);

// SAFETY: each routine marked `safe` touches only what its references cover.
unsafe extern "C" {
    safe fn pqlink_keccak_permute(state: &mut Keccak);
    fn pqlink_keccak_xor_lanes(state: &mut Keccak, first: usize, from: *const [u8; 8], n: usize);
    fn pqlink_keccak_read_lanes(state: &Keccak, first: usize, to: *mut [u8; 8], n: usize);
    safe fn pqlink_kem_ntt(poly: &mut Poly, zetas: &[Factor; 127]);
    safe fn pqlink_kem_inverse_butterflies(poly: &mut Poly, zetas: &[Factor; 127]);
    safe fn pqlink_kem_scale(poly: &mut Poly, factor: Factor);
    fn pqlink_kem_multiply_add(sum: &mut Block, a: &Block, b: &Block, zetas: *const Factor);
    safe fn pqlink_sha256_compress(state: &mut [u32; 8], block: &[u8; 64], k: &[u32; 64]);
}

/// The state, in the split and rotated form of keccak.s. Zero is the same in any form.
#[repr(C)]
pub(crate) struct Keccak([u32; 50]);

impl Keccak {
    pub(crate) const ZERO: Self = Self([0; 50]);

    #[inline(always)]
    pub(crate) fn xor_lanes(&mut self, first: usize, input: &[[u8; 8]]) {
        if first < 25 && input.len().wrapping_sub(1) < 25 - first {
            // SAFETY: there is at least one lane, and all are inside both the state and `input`.
            unsafe { pqlink_keccak_xor_lanes(self, first, input.as_ptr(), input.len()) }
        }
    }

    #[inline(always)]
    pub(crate) fn read_lanes(&self, first: usize, output: &mut [[u8; 8]]) {
        if first < 25 && output.len().wrapping_sub(1) < 25 - first {
            // SAFETY: there is at least one lane, and all are inside both the state and `output`.
            unsafe { pqlink_keccak_read_lanes(self, first, output.as_mut_ptr(), output.len()) }
        }
    }

    #[inline(always)]
    pub(crate) fn permute(&mut self) {
        pqlink_keccak_permute(self);
    }
}

/// ζ₁ to ζ₁₅ for the first four layers, then seven for the last three layers of each block.
static ZETAS: [Factor; 127] = {
    let mut table = [Factor::ONE; 127];
    let mut i = 0;
    while i < 127 {
        table[i] = zeta(match i {
            ..15 => i + 1,
            _ => {
                let (node, place) = (16 + (i - 15) / 7, (i - 15) % 7 + 1);
                // Entry `place` of the binary tree under `node`, both counted from 1.
                ((node - 1) << place.ilog2()) + place
            }
        });
        i += 1;
    }
    table
};

#[inline(always)]
pub(crate) fn ntt(poly: &mut Poly) {
    pqlink_kem_ntt(poly, &ZETAS);
}

#[inline(always)]
pub(crate) fn inverse_butterflies(poly: &mut Poly) {
    pqlink_kem_inverse_butterflies(poly, &ZETAS);
}

#[inline(always)]
pub(crate) fn scale(poly: &mut Poly, factor: Factor) {
    pqlink_kem_scale(poly, factor);
}

#[inline(always)]
pub(crate) fn multiply_add<const N: usize>(sum: &mut Poly, a: &Blocks<N>, b: &Poly, index: usize) {
    let index = index % 16;
    let (sum, a, b) = (&mut sum.0[index], &a.0[index % N], &b.0[index]);
    // The moduli of a block's pairs are the factors of its last layer.
    let zetas = &ZETAS[15 + 7 * index + 3..][..4];
    // SAFETY: blocks inside `Blocks` are aligned to words, and `zetas` has the four factors read.
    unsafe { pqlink_kem_multiply_add(sum, a, b, zetas.as_ptr()) }
}

#[inline(always)]
pub(crate) fn sha256_compress(state: &mut [u32; 8], block: &[u8; 64], k: &[u32; 64]) {
    pqlink_sha256_compress(state, block, k);
}
