//! ML-DSA.Verify_internal (FIPS 204, Algorithm 8), one row of the matrix at a time.
//!
//! Every row is multiplied by the transforms of the challenge c and of the response z. The fast
//! verification keeps them all. The lean one has room for one, and computes each again for each row.

use super::hint::Hint;
use super::parameters::{MAX_COMMITMENT_LEN, Parameters};
use super::poly::{Poly, inverse_ntt, multiply, ntt};
use super::{codec, sample};
use crate::error::{Error, require};
use crate::sha3::{SHAKE256, Sponge};

/// d of Table 1.
const DROPPED_BITS: u32 = 13;

/// [`begin`], the message, and [`finish`].
#[inline(never)]
pub(super) fn verify<const KEPT: usize>(
    set: &Parameters,
    key: &[u8],
    context: Option<&[u8]>,
    message: &[&[u8]],
    signature: &[u8],
) -> Result<(), Error> {
    let mut transcript = Sponge::new();
    begin(set, key, context, &mut transcript)?;
    message.iter().for_each(|part| transcript.absorb(part));
    finish::<KEPT>(set, key, &mut transcript, signature)
}

/// Starts the hash μ with tr and, if there is a context, with what Algorithm 3 puts before M.
#[inline(never)]
pub(super) fn begin(
    set: &Parameters,
    key: &[u8],
    context: Option<&[u8]>,
    transcript: &mut Sponge,
) -> Result<(), Error> {
    require(key.len() == set.public_key_len(), Error::Length)?;
    transcript.start(SHAKE256);
    transcript.absorb(key);
    restart_from_digest(transcript);
    if let Some(context) = context {
        let len = u8::try_from(context.len()).map_err(|_| Error::Length)?;
        transcript.absorb(&[0, len]);
        transcript.absorb(context);
    }
    Ok(())
}

/// The rest, once `transcript` has absorbed the message. `KEPT` is ℓ to keep ẑ, and otherwise 0.
///
/// Never inlined, so that the memory is not charged to the caller's frame for good.
#[inline(never)]
pub(super) fn finish<const KEPT: usize>(
    set: &Parameters,
    key: &[u8],
    transcript: &mut Sponge,
    signature: &[u8],
) -> Result<(), Error> {
    require(signature.len() == set.signature_len(), Error::Length)?;
    let kept = &mut [[0; 256]; KEPT];
    let norm = absorb_commitment(set, key, signature, kept, transcript).ok_or(Error::Signature)?;
    let mut implied = [0; MAX_COMMITMENT_LEN];
    transcript.finish().squeeze(&mut implied);
    let matches = implied.get(..set.commitment_len) == signature.get(..set.commitment_len);
    require(norm < set.norm_bound() && matches, Error::Signature)
}

/// Ends a hash, and starts the next with its 64 bytes: first tr, then μ.
#[inline(never)]
fn restart_from_digest(transcript: &mut Sponge) {
    let mut digest = [0; 64];
    transcript.finish().squeeze(&mut digest);
    transcript.start(SHAKE256);
    transcript.absorb(&digest);
}

/// Leaves `transcript` with μ and the w₁ that the signature implies, and returns the norm of z, or
/// `None` if the hint is malformed.
#[inline(never)]
fn absorb_commitment(
    set: &Parameters,
    key: &[u8],
    signature: &[u8],
    kept: &mut [Poly],
    transcript: &mut Sponge,
) -> Option<i32> {
    let (rho, t1) = key.split_first_chunk()?;
    let (commitment, rest) = signature.split_at_checked(set.commitment_len)?;
    let (z, hint) = rest.split_at_checked(set.columns * set.ranges.response_len())?;
    let hint = Hint::parse(hint, set.omega)?;
    restart_from_digest(transcript);

    let (sampler, operand, w) = (&mut Sponge::new(), &mut [0; 256], &mut [0; 256]);
    let (lean, mut norm) = (kept.is_empty(), 0);
    for (row, ones) in hint.rows().enumerate() {
        if row == 0 || lean {
            // Starting the sum from NTT(−2ᵈc) ∘ NTT(t₁) saves a polynomial.
            sample::challenge(sampler, commitment, set.tau, -1 << DROPPED_BITS, operand);
            ntt(operand);
        }
        codec::unpack_t1(t1, row, w)?;
        ntt(w);
        for (w, &c) in w.iter_mut().zip(&*operand) {
            *w = multiply(*w, c);
        }
        for column in 0..set.columns {
            let response = kept.get_mut(column).unwrap_or(operand);
            if row == 0 || lean {
                norm = codec::unpack_response(z, column, set.ranges, response)?.max(norm);
                ntt(response);
            }
            sample::add_matrix_product(sampler, rho, [column as u8, row as u8], response, w);
        }
        inverse_ntt(w);
        codec::absorb_high_bits(w, ones, set.ranges, transcript);
    }
    Some(norm)
}

#[cfg(test)]
mod tests {
    use std::vec;

    use ml_dsa::{MlDsaParams, Signature, VerifyingKey};

    use super::super::parameters::{ML_DSA_44, ML_DSA_65, ML_DSA_87};
    use super::*;

    #[test]
    fn the_norm_bound_is_exact() {
        probe_the_bound::<ml_dsa::MlDsa44, 4>(&ML_DSA_44);
        probe_the_bound::<ml_dsa::MlDsa65, 5>(&ML_DSA_65);
        probe_the_bound::<ml_dsa::MlDsa87, 7>(&ML_DSA_87);
    }

    /// Damage never reaches the norm check alone, since the commitment fails too. Under a key with
    /// t₁ = 0 the challenge drops out, and any z can be given a matching commitment.
    fn probe_the_bound<P: MlDsaParams, const L: usize>(set: &Parameters) {
        let key = vec![0; set.public_key_len()];
        let peer = VerifyingKey::<P>::decode(key[..].try_into().unwrap());
        let (gamma1, bound) = (set.ranges.gamma1(), set.norm_bound());
        let width = set.ranges.response_len() / 32;
        for extreme in [bound - 1, bound, gamma1, 1 - bound, -bound, 1 - gamma1] {
            for position in [0, 301, 256 * L - 1] {
                let mut signature = vec![0; set.signature_len()];
                for bit in 0..256 * L * width {
                    let z = if bit / width == position { extreme } else { 0 };
                    let one = (gamma1 - z) >> (bit % width) & 1;
                    signature[set.commitment_len + bit / 8] |= (one as u8) << (bit % 8);
                }
                let transcript = &mut Sponge::new();
                begin(set, &key, None, transcript).unwrap();
                transcript.absorb(b"m");
                absorb_commitment(set, &key, &signature, &mut [], transcript).unwrap();
                (transcript.finish()).squeeze(&mut signature[..set.commitment_len]);

                let decoded = Signature::decode(signature[..].try_into().unwrap());
                let verdicts = [
                    verify::<L>(set, &key, None, &[b"m"], &signature).is_ok(),
                    verify::<0>(set, &key, None, &[b"m"], &signature).is_ok(),
                    decoded.is_some_and(|s| peer.verify_internal(b"m", &s)),
                ];
                let expected = [extreme.abs() < bound; 3];
                assert_eq!(verdicts, expected, "{extreme} at {position}");
            }
        }
    }
}
