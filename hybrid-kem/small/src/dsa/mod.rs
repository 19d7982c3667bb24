//! ML-DSA-44 verification (FIPS 204), one row of the matrix at a time.

mod hint;
mod poly;

use self::hint::HINT_LEN;
use self::poly::{Poly, Q, canonical, inverse_ntt, multiply, ntt};
use crate::error::{Error, require};
use crate::sha3::{SHAKE128, SHAKE256, Sponge};

// Table 1. The matrix is square: k = ℓ.
const RANK: usize = 4;
const TAU: usize = 39;
const GAMMA1: i32 = 1 << 17;
const BETA: i32 = 78;
const DROPPED_BITS: u32 = 13;

const T1_BITS: usize = 10;
const Z_BITS: usize = 18;

/// ML-DSA-44 verification. There is no signing: that belongs on the issuer's host.
#[derive(Debug)]
pub enum MlDsa44 {}

impl MlDsa44 {
    /// 1312 bytes.
    pub const PUBLIC_KEY_LEN: usize = 32 + RANK * 32 * T1_BITS;
    /// 2420 bytes.
    pub const SIGNATURE_LEN: usize = 32 + RANK * 32 * Z_BITS + HINT_LEN;

    /// Checks a pure ML-DSA signature over the concatenation of `message` (Algorithm 3).
    ///
    /// All inputs are treated as public: the time depends on them, and nothing is wiped.
    ///
    /// # Errors
    /// [`Error::Length`] for a key or signature of the wrong length or a context over 255 bytes;
    /// otherwise [`Error::Signature`].
    pub fn verify(
        public_key: &[u8],
        context: &[u8],
        message: &[&[u8]],
        signature: &[u8],
    ) -> Result<(), Error> {
        let context_len = u8::try_from(context.len()).map_err(|_| Error::Length)?;
        verify(public_key, [&[0, context_len], context], message, signature)
    }

    /// ML-DSA.Verify_internal (Algorithm 8), for validation suites and for building HashML-DSA.
    ///
    /// The caller supplies the formatted message M′, so nothing separates one use of the key from
    /// another. Applications want [`verify`](Self::verify), whose errors it shares.
    pub fn verify_internal(
        public_key: &[u8],
        formatted_message: &[&[u8]],
        signature: &[u8],
    ) -> Result<(), Error> {
        verify(public_key, [&[], &[]], formatted_message, signature)
    }
}

fn verify(
    key: &[u8],
    prefix: [&[u8]; 2],
    message: &[&[u8]],
    signature: &[u8],
) -> Result<(), Error> {
    require(key.len() == MlDsa44::PUBLIC_KEY_LEN, Error::Length)?;
    require(signature.len() == MlDsa44::SIGNATURE_LEN, Error::Length)?;
    let (norm, commitment) = recompute(key, prefix, message, signature)?;
    let valid = norm < GAMMA1 - BETA && commitment == signature[..32];
    require(valid, Error::Signature)
}

/// Algorithm 8 up to its last line: the norm of z, and the commitment that z and the hint imply.
#[inline(never)]
fn recompute(
    key: &[u8],
    prefix: [&[u8]; 2],
    message: &[&[u8]],
    signature: &[u8],
) -> Result<(i32, [u8; 32]), Error> {
    let (rho, packed_t1) = key.split_at(32);
    let (commitment, rest) = signature.split_at(32);
    let (packed_z, hints) = rest.split_last_chunk().ok_or(Error::Length)?;
    let hints = hint::parse(hints).ok_or(Error::Signature)?;

    let mut z = [[0; 256]; RANK];
    let mut norm = 0;
    for (i, z) in z.iter_mut().enumerate() {
        unpack(packed_z, i, Z_BITS, z);
        for x in z.iter_mut() {
            *x = GAMMA1 - *x;
            norm = x.abs().max(norm);
        }
        ntt(z);
    }

    let (mut sampler, mut transcript) = (Sponge::new(), Sponge::new());
    let mut c = [0; 256];
    sample_in_ball(sampler.hash(SHAKE256, &[commitment]), &mut c);
    ntt(&mut c);

    // First tr, then μ.
    let mut digest = [0; 64];
    transcript.hash(SHAKE256, &[key]).squeeze(&mut digest);
    transcript.start(SHAKE256);
    transcript.absorb(&digest);
    for part in prefix.iter().chain(message) {
        transcript.absorb(part);
    }
    transcript.finish().squeeze(&mut digest);
    transcript.start(SHAKE256);
    transcript.absorb(&digest);

    let mut w = [0; 256];
    for (row, hints) in hints.iter().enumerate() {
        // Starting the sum from −ĉ ∘ NTT(2ᵈ t₁) saves a polynomial.
        unpack(packed_t1, row, T1_BITS, &mut w);
        ntt(&mut w);
        for (w, &c) in w.iter_mut().zip(&c) {
            *w = multiply(
                multiply(*w, c),
                const { poly::montgomery(-1 << DROPPED_BITS) },
            );
        }
        for (column, z) in z.iter().enumerate() {
            sampler.hash(SHAKE128, &[rho, &[column as u8, row as u8]]);
            add_matrix_product(&mut sampler, z, &mut w);
        }
        inverse_ntt(&mut w);
        absorb_high_bits(&w, hints, &mut transcript);
    }
    let mut implied = [0; 32];
    transcript.finish().squeeze(&mut implied);
    Ok((norm, implied))
}

/// Reads polynomial `index` of a vector that has `width` bits a coefficient.
#[inline(never)]
fn unpack(vector: &[u8], index: usize, width: usize, poly: &mut Poly) {
    let mut coefficients = poly.iter_mut();
    let (mut bits, mut count) = (0, 0);
    for &byte in vector.iter().skip(32 * width * index).take(32 * width) {
        bits |= i32::from(byte) << count;
        count += 8;
        if count >= width
            && let Some(x) = coefficients.next()
        {
            *x = bits & ((1 << width) - 1);
            bits >>= width;
            count -= width;
        }
    }
}

/// Algorithm 29, into a zero polynomial.
fn sample_in_ball(sponge: &mut Sponge, c: &mut Poly) {
    let mut signs = [0; 8];
    sponge.squeeze(&mut signs);
    let mut signs = u64::from_le_bytes(signs);
    for i in 256 - TAU..256 {
        let j = loop {
            let mut byte = [0];
            sponge.squeeze(&mut byte);
            if usize::from(byte[0]) <= i {
                break usize::from(byte[0]);
            }
        };
        c[i] = c[j];
        c[j] = if signs & 1 == 0 { 1 } else { -1 };
        signs >>= 1;
    }
}

/// Adds RejNTTPoly ∘ z to `sum` as the coefficients appear (Algorithm 30).
#[inline(never)]
fn add_matrix_product(sponge: &mut Sponge, z: &Poly, sum: &mut Poly) {
    let mut triples = [[0; 3]; 24];
    let mut i = 0;
    while i < 256 {
        sponge.squeeze(triples.as_flattened_mut());
        for &[low, middle, high] in &triples {
            let a = i32::from_le_bytes([low, middle, high & 0x7f, 0]);
            if a < Q && i < 256 {
                sum[i] += multiply(a, z[i]);
                i += 1;
            }
        }
    }
}

/// Absorbs w1Encode(UseHint(h, w)) for one row: six bits a coefficient (Algorithm 28).
#[inline(never)]
fn absorb_high_bits(w: &Poly, mut hints: &[u8], sponge: &mut Sponge) {
    let mut position = 0;
    let mut packed = [[0; 3]; 8];
    for run in w.as_chunks::<32>().0 {
        for (four, bytes) in run.as_chunks::<4>().0.iter().zip(&mut packed) {
            let mut bits = 0;
            for (i, &x) in four.iter().enumerate() {
                let later = hints.strip_prefix(&[position as u8]);
                let hinted = later.is_some();
                hints = later.unwrap_or(hints);
                bits |= u32::from(hint::high_bits(canonical(x), hinted)) << (6 * i);
                position += 1;
            }
            bytes.copy_from_slice(&bits.to_le_bytes()[..3]);
        }
        sponge.absorb(packed.as_flattened());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Damage never reaches the norm check alone, since the commitment fails too. Under a key with
    /// t₁ = 0 the challenge drops out, and any z can be given a matching commitment.
    #[test]
    fn the_norm_bound_is_exact() {
        let key = [0; MlDsa44::PUBLIC_KEY_LEN];
        let peer = ml_dsa::VerifyingKey::<ml_dsa::MlDsa44>::decode(&key.into());
        let bound = GAMMA1 - BETA;
        for extreme in [bound - 1, bound, GAMMA1, 1 - bound, -bound, 1 - GAMMA1] {
            for position in [0, 300, 1023] {
                let mut signature = [0; MlDsa44::SIGNATURE_LEN];
                for bit in 0..1024 * Z_BITS {
                    let z = if bit / Z_BITS == position { extreme } else { 0 };
                    let set = (GAMMA1 - z) >> (bit % Z_BITS) & 1;
                    signature[32 + bit / 8] |= (set as u8) << (bit % 8);
                }
                let (_, commitment) = recompute(&key, [&[], &[]], &[b"m"], &signature).unwrap();
                signature[..32].copy_from_slice(&commitment);

                let valid = MlDsa44::verify_internal(&key, &[b"m"], &signature).is_ok();
                assert_eq!(valid, extreme.abs() < bound, "{extreme} at {position}");
                let decoded = ml_dsa::Signature::decode(&signature.into());
                assert_eq!(
                    valid,
                    decoded.is_some_and(|s| peer.verify_internal(b"m", &s))
                );
            }
        }
    }
}
