//! The hint, read in place from the signature (FIPS 204, Algorithms 21, 36 and 40).

use super::RANK;
use super::poly::Q;

/// ω, the most ones that a hint may have.
const OMEGA: usize = 80;
pub(super) const HINT_LEN: usize = OMEGA + RANK;

const GAMMA2: i32 = (Q - 1) / 88;

/// The positions of the ones in each row, or `None` if this is not the one encoding of a hint.
pub(super) fn parse(bytes: &[u8; HINT_LEN]) -> Option<[&[u8]; RANK]> {
    let (positions, ends) = bytes.split_at(OMEGA);
    let mut rows = [&[][..]; RANK];
    let mut start = 0;
    for (row, &end) in rows.iter_mut().zip(ends) {
        *row = positions.get(start..end.into())?;
        if !row.is_sorted_by(|a, b| a < b) {
            return None;
        }
        start = end.into();
    }
    positions[start..].iter().all(|&b| b == 0).then_some(rows)
}

/// UseHint of r in 0..q: its high part, moved one step round the circle of 44 if `hinted`.
#[inline(always)]
pub(super) fn high_bits(r: i32, hinted: bool) -> u8 {
    const RECIPROCAL: i64 = (1 << 48) / (2 * GAMMA2 as i64) + 1;
    let high = ((i64::from(r + GAMMA2 - 1) * RECIPROCAL) >> 48) as i32;
    let moved = match hinted {
        false => high,
        true if r > high * 2 * GAMMA2 => high + 1,
        true => high - 1,
    };
    match moved {
        -1 => 43,
        44 => 0,
        _ => moved as u8,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn high_bits_follow_the_standard_for_every_residue() {
        for r in 0..Q {
            let mut low = r % (2 * GAMMA2);
            if low > GAMMA2 {
                low -= 2 * GAMMA2;
            }
            let (high, low) = match r - low {
                rest if rest == Q - 1 => (0, low - 1),
                rest => (rest / (2 * GAMMA2), low),
            };
            let moved = (high + if low > 0 { 1 } else { -1 }).rem_euclid(44);
            assert_eq!(i32::from(high_bits(r, false)), high);
            assert_eq!(i32::from(high_bits(r, true)), moved);
        }
    }

    fn encoded(positions: &[u8], ends: [u8; RANK]) -> [u8; HINT_LEN] {
        let mut bytes = [0; HINT_LEN];
        bytes[..positions.len()].copy_from_slice(positions);
        bytes[OMEGA..].copy_from_slice(&ends);
        bytes
    }

    #[test]
    fn a_hint_has_one_encoding() {
        let rows: [&[u8]; RANK] = [&[0, 9], &[], &[9], &[3]];
        assert_eq!(parse(&encoded(&[0, 9, 9, 3], [2, 2, 3, 4])), Some(rows));
        let full: [u8; OMEGA] = core::array::from_fn(|i| i as u8);
        assert!(parse(&encoded(&full, [0, 0, 0, 80])).is_some());

        assert_eq!(parse(&encoded(&[9, 9], [2; 4])), None, "repeated");
        assert_eq!(parse(&encoded(&[9, 8], [2; 4])), None, "descending");
        assert_eq!(parse(&encoded(&[8, 9], [1; 4])), None, "padding");
        assert_eq!(parse(&encoded(&[8, 9], [2, 1, 2, 2])), None, "ends go back");
        assert_eq!(parse(&encoded(&full, [0, 0, 80, 81])), None, "too many");
    }
}
