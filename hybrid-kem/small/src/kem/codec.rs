//! ByteEncode and ByteDecode (FIPS 203, 4.2.1), fused with the work on either side of them.
//!
//! The width d is a run-time value, so one copy of the code serves every parameter set.

use core::hint::black_box;

use super::field::{Q, canonical, compress, decompress};
use super::poly::{Block, Poly};

/// A block at 12 bits a coefficient.
pub(super) type PackedBlock = [[u8; 3]; 8];
/// The bytes of a polynomial at 12 bits a coefficient.
pub(super) const POLY_LEN: usize = 384;

/// The two 12-bit values of three bytes.
#[inline]
pub(super) fn split([low, middle, high]: [u8; 3]) -> [i16; 2] {
    let bits = u32::from_le_bytes([low, middle, high, 0]);
    [(bits & 0xfff) as i16, (bits >> 12) as i16]
}

/// ByteEncode₁₂.
#[inline(never)]
pub(super) fn encode(poly: &Poly, bytes: &mut [u8; POLY_LEN]) {
    let (pairs, _) = poly.coefficients().as_chunks();
    for (&[a, b], bytes) in pairs.iter().zip(bytes.as_chunks_mut().0) {
        let [low, middle, high, _] = (canonical(a) | canonical(b) << 12).to_le_bytes();
        *bytes = [low, middle, high];
    }
}

/// ByteDecode₁₂ of one block, without its reduction: products accept any 12-bit representative.
#[inline]
pub(super) fn decode(bytes: &PackedBlock, block: &mut Block) {
    for (pair, &bytes) in block.as_chunks_mut().0.iter_mut().zip(bytes) {
        *pair = split(bytes);
    }
}

/// Whether decoding and encoding would give these bytes back (7.2).
pub(super) fn is_canonical(bytes: &[u8; POLY_LEN]) -> bool {
    let (triples, _) = bytes.as_chunks();
    triples.iter().all(|&triple| {
        let [a, b] = split(triple);
        a < Q as i16 && b < Q as i16
    })
}

/// ByteEncode_d ∘ Compress_d, into 32d bytes.
#[inline(never)]
pub(super) fn compress_into(poly: &Poly, d: u32, bytes: &mut [u8]) {
    let mut coefficients = poly.coefficients().iter();
    let (mut bits, mut count) = (0, 0);
    for pair in bytes.as_chunks_mut().0 {
        while count < 16 {
            let Some(&x) = coefficients.next() else {
                return;
            };
            bits |= compress(x, d) << count;
            count += d;
        }
        *pair = (bits as u16).to_le_bytes();
        bits >>= 16;
        count -= 16;
    }
}

/// Adds Decompress_d ∘ ByteDecode_d of 32d bytes.
#[inline(never)]
pub(super) fn add_decompressed(poly: &mut Poly, d: u32, bytes: &[u8]) -> Option<()> {
    // A compiler that knew d = 1 could choose between 0 and 1665 by branching on the message.
    let d = black_box(d);
    unpack(poly.coefficients_mut(), d, bytes, |x, y| {
        *x = x.wrapping_add(decompress(y, d));
    })
}

/// Zero exactly if [`compress_into`] would write `bytes`. It always reads all of them.
#[inline(never)]
pub(super) fn difference(poly: &Poly, d: u32, bytes: &[u8]) -> Option<u32> {
    let mut difference = 0;
    unpack(poly.coefficients(), d, bytes, |&x, y| {
        difference |= compress(x, d) ^ y;
    })?;
    Some(difference)
}

/// Pairs each item with the next d bits.
#[inline]
fn unpack<I: IntoIterator>(
    items: I,
    d: u32,
    bytes: &[u8],
    mut each: impl FnMut(I::Item, u32),
) -> Option<()> {
    let mut pairs = bytes.as_chunks().0.iter();
    let (mut bits, mut count) = (0, 0);
    for item in items {
        if count < d {
            let pair = pairs.next()?;
            bits |= u32::from(u16::from_le_bytes(*pair)) << count;
            count += 16;
        }
        each(item, bits & ((1 << d) - 1));
        bits >>= d;
        count -= d;
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use rand_core::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn compression_round_trips_and_every_flipped_bit_is_a_difference() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(2);
        for d in [1, 4, 5, 10, 11] {
            let [mut bytes, mut again] = [[0; POLY_LEN]; 2];
            let len = 32 * d as usize;
            rng.fill_bytes(&mut bytes[..len]);
            let mut poly = Poly::ZERO;
            add_decompressed(&mut poly, d, &bytes[..len]);
            compress_into(&poly, d, &mut again[..len]);
            assert_eq!(bytes, again);
            assert_eq!(difference(&poly, d, &bytes[..len]).unwrap(), 0);
            for bit in 0..8 * len {
                bytes = again;
                bytes[bit / 8] ^= 1 << (bit % 8);
                assert_ne!(difference(&poly, d, &bytes[..len]).unwrap(), 0);
            }
        }
    }
}
