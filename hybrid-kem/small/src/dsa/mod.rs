//! ML-DSA verification (FIPS 204), one row of the matrix at a time.

mod hint;
mod poly;

use self::poly::{Poly, Q, canonical, inverse_ntt, multiply, ntt};
use crate::error::{Error, require};
use crate::sha3::{SHAKE128, SHAKE256, Sponge};

const DROPPED_BITS: u32 = 13;
const T1_BITS: usize = 10;
/// The longest commitment c̃.
const MAX_COMMITMENT_LEN: usize = 64;

/// ML-DSA verification with a matrix of `K` rows and `L` columns: use [`MlDsa44`], [`MlDsa65`] or
/// [`MlDsa87`]. There is no signing: that belongs on the issuer's host.
#[derive(Debug)]
pub enum MlDsa<const K: usize, const L: usize> {}

/// ML-DSA-44, security category 2.
pub type MlDsa44 = MlDsa<4, 4>;
/// ML-DSA-65, security category 3.
pub type MlDsa65 = MlDsa<6, 5>;
/// ML-DSA-87, security category 5.
pub type MlDsa87 = MlDsa<8, 7>;

impl<const K: usize, const L: usize> MlDsa<K, L> {
    /// One row of Table 1.
    const fn choose(values: [usize; 3]) -> usize {
        match (K, L) {
            (4, 4) => values[0],
            (6, 5) => values[1],
            (8, 7) => values[2],
            _ => panic!("ML-DSA has the sizes 44, 65 and 87"),
        }
    }

    const TAU: usize = Self::choose([39, 49, 60]);
    const BETA: i32 = Self::choose([78, 196, 120]) as i32;
    const OMEGA: usize = Self::choose([80, 55, 75]);
    const COMMITMENT_LEN: usize = Self::choose([32, 48, 64]);
    const Z_BITS: usize = Self::choose([18, 20, 20]);
    const GAMMA1: i32 = 1 << (Self::Z_BITS - 1);

    /// 1312, 1952 or 2592 bytes.
    pub const PUBLIC_KEY_LEN: usize = 32 + K * 32 * T1_BITS;
    /// 2420, 3309 or 4627 bytes.
    pub const SIGNATURE_LEN: usize = Self::COMMITMENT_LEN + L * 32 * Self::Z_BITS + Self::OMEGA + K;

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
        verify::<K, L>(public_key, [&[0, context_len], context], message, signature)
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
        verify::<K, L>(public_key, [&[], &[]], formatted_message, signature)
    }
}

fn verify<const K: usize, const L: usize>(
    key: &[u8],
    prefix: [&[u8]; 2],
    message: &[&[u8]],
    signature: &[u8],
) -> Result<(), Error> {
    require(key.len() == MlDsa::<K, L>::PUBLIC_KEY_LEN, Error::Length)?;
    require(
        signature.len() == MlDsa::<K, L>::SIGNATURE_LEN,
        Error::Length,
    )?;
    let (len, mut commitment) = (MlDsa::<K, L>::COMMITMENT_LEN, [0; MAX_COMMITMENT_LEN]);
    let norm = recompute::<K, L>(key, prefix, message, signature, &mut commitment[..len])?;
    let bound = MlDsa::<K, L>::GAMMA1 - MlDsa::<K, L>::BETA;
    let valid = norm < bound && commitment[..len] == signature[..len];
    require(valid, Error::Signature)
}

/// Algorithm 8 up to its last line. It returns the norm of z, and writes the commitment that z and
/// the hint imply.
#[inline(never)]
fn recompute<const K: usize, const L: usize>(
    key: &[u8],
    prefix: [&[u8]; 2],
    message: &[&[u8]],
    signature: &[u8],
    implied: &mut [u8],
) -> Result<i32, Error> {
    let z_bits = MlDsa::<K, L>::Z_BITS;
    let (rho, packed_t1) = key.split_at(32);
    let (commitment, rest) = signature.split_at(MlDsa::<K, L>::COMMITMENT_LEN);
    let (packed_z, hints) = rest
        .split_at_checked(L * 32 * z_bits)
        .ok_or(Error::Length)?;
    let hints = hint::parse::<K>(hints).ok_or(Error::Signature)?;

    let mut z = [[0; 256]; L];
    let mut norm = 0;
    for (i, z) in z.iter_mut().enumerate() {
        unpack(packed_z, i, z_bits, z);
        for x in z.iter_mut() {
            *x = MlDsa::<K, L>::GAMMA1 - *x;
            norm = x.abs().max(norm);
        }
        ntt(z);
    }

    let (mut sampler, mut transcript) = (Sponge::new(), Sponge::new());
    let mut c = [0; 256];
    sample_in_ball::<K, L>(sampler.hash(SHAKE256, &[commitment]), &mut c);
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
        match K {
            4 => absorb_high_bits::<44, 3>(&w, hints, &mut transcript),
            _ => absorb_high_bits::<16, 2>(&w, hints, &mut transcript),
        }
    }
    transcript.finish().squeeze(implied);
    Ok(norm)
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
fn sample_in_ball<const K: usize, const L: usize>(sponge: &mut Sponge, c: &mut Poly) {
    let mut signs = [0; 8];
    sponge.squeeze(&mut signs);
    let mut signs = u64::from_le_bytes(signs);
    for i in 256 - MlDsa::<K, L>::TAU..256 {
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

/// Absorbs w1Encode(UseHint(h, w)) for one row (Algorithm 28). A high part has `STEPS` values, and
/// four of them take `BYTES` bytes.
#[inline(never)]
fn absorb_high_bits<const STEPS: i32, const BYTES: usize>(
    w: &Poly,
    mut hints: &[u8],
    sponge: &mut Sponge,
) {
    let mut position = 0;
    let mut packed = [[0; BYTES]; 8];
    for run in w.as_chunks::<32>().0 {
        for (four, bytes) in run.as_chunks::<4>().0.iter().zip(&mut packed) {
            let mut bits = 0;
            for (i, &x) in four.iter().enumerate() {
                let later = hints.strip_prefix(&[position as u8]);
                let hinted = later.is_some();
                hints = later.unwrap_or(hints);
                bits |=
                    u32::from(hint::high_bits::<STEPS>(canonical(x), hinted)) << (2 * BYTES * i);
                position += 1;
            }
            bytes.copy_from_slice(&bits.to_le_bytes()[..BYTES]);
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
        const GAMMA1: i32 = MlDsa44::GAMMA1;
        const Z_BITS: usize = MlDsa44::Z_BITS;
        let bound = GAMMA1 - MlDsa44::BETA;
        for extreme in [bound - 1, bound, GAMMA1, 1 - bound, -bound, 1 - GAMMA1] {
            for position in [0, 300, 1023] {
                let mut signature = [0; MlDsa44::SIGNATURE_LEN];
                for bit in 0..1024 * Z_BITS {
                    let z = if bit / Z_BITS == position { extreme } else { 0 };
                    let set = (GAMMA1 - z) >> (bit % Z_BITS) & 1;
                    signature[32 + bit / 8] |= (set as u8) << (bit % 8);
                }
                let mut commitment = [0; 32];
                recompute::<4, 4>(&key, [&[], &[]], &[b"m"], &signature, &mut commitment).unwrap();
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
