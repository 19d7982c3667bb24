//! The encodings of FIPS 204, 7.2. Four coefficients always fill whole bytes, `BYTES` of them.

use super::hint;
use super::parameters::{Ranges, T1_LEN};
use super::poly::{Poly, canonical};
use crate::sha3::Sponge;

/// Reads polynomial `index` of t₁ (Algorithm 23).
#[inline(never)]
pub(super) fn unpack_t1(vector: &[u8], index: usize, poly: &mut Poly) -> Option<()> {
    unpack::<5>(vector.get(T1_LEN * index..)?, poly)
}

/// Reads polynomial `index` of z (Algorithm 27), and returns its norm.
#[inline(never)]
pub(super) fn unpack_response(
    vector: &[u8],
    index: usize,
    ranges: Ranges,
    poly: &mut Poly,
) -> Option<i32> {
    let bytes = vector.get(ranges.response_len() * index..)?;
    match ranges {
        Ranges::Narrow => unpack::<9>(bytes, poly)?,
        Ranges::Wide => unpack::<10>(bytes, poly)?,
    }
    let mut norm = 0;
    for x in poly {
        *x = ranges.gamma1() - *x;
        norm = x.abs().max(norm);
    }
    Some(norm)
}

#[inline(always)]
fn unpack<const BYTES: usize>(mut bytes: &[u8], poly: &mut Poly) -> Option<()> {
    for four in poly.as_chunks_mut().0 {
        let packed;
        (packed, bytes) = bytes.split_first_chunk::<BYTES>()?;
        *four = [
            field(packed, 0),
            field(packed, 1),
            field(packed, 2),
            field(packed, 3),
        ];
    }
    Some(())
}

/// A field of 10 bits lies within two bytes, and one of 18 or 20 within three.
#[inline(always)]
fn field<const BYTES: usize>(packed: &[u8; BYTES], index: usize) -> i32 {
    let width = 2 * BYTES;
    let (at, shift) = (width * index / 8, width * index % 8);
    let third = if width > 16 { packed[at + 2] } else { 0 };
    i32::from_le_bytes([packed[at], packed[at + 1], third, 0]) >> shift & ((1 << width) - 1)
}

/// Absorbs w1Encode(UseHint(h, w)) for one row (Algorithm 28), whose hint has ones at `ones`.
#[inline(never)]
pub(super) fn absorb_high_bits(w: &Poly, ones: &[u8], ranges: Ranges, sponge: &mut Sponge) {
    match ranges {
        Ranges::Narrow => absorb::<44, 3>(w, ones, sponge),
        Ranges::Wide => absorb::<16, 2>(w, ones, sponge),
    }
}

/// A high part has `STEPS` values.
#[inline(always)]
fn absorb<const STEPS: i32, const BYTES: usize>(w: &Poly, mut ones: &[u8], sponge: &mut Sponge) {
    let mut position = 0;
    let mut packed = [[0; BYTES]; 8];
    for run in w.as_chunks::<32>().0 {
        for (four, bytes) in run.as_chunks::<4>().0.iter().zip(&mut packed) {
            let mut bits = 0;
            for (i, &x) in four.iter().enumerate() {
                let later = ones.strip_prefix(&[position as u8]);
                let hinted = later.is_some();
                ones = later.unwrap_or(ones);
                bits |=
                    u32::from(hint::high_bits::<STEPS>(canonical(x), hinted)) << (2 * BYTES * i);
                position += 1;
            }
            bytes.copy_from_slice(&bits.to_le_bytes()[..BYTES]);
        }
        sponge.absorb(packed.as_flattened());
    }
}
