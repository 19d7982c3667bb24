//! The hint, read in place from the signature (FIPS 204, Algorithms 21, 36 and 40).

use super::poly::Q;

/// A hint in its one valid encoding.
#[derive(Clone, Copy)]
pub(super) struct Hint<'a> {
    positions: &'a [u8],
    /// Where each row's positions end.
    ends: &'a [u8],
}

impl<'a> Hint<'a> {
    /// `bytes` has `omega` positions, and then an end for each row.
    #[inline(never)]
    pub(super) fn parse(bytes: &'a [u8], omega: usize) -> Option<Self> {
        let (positions, ends) = bytes.split_at_checked(omega)?;
        let mut start = 0;
        for &end in ends {
            let row = positions.get(start..end.into())?;
            if !row.is_sorted_by(|a, b| a < b) {
                return None;
            }
            start = end.into();
        }
        let padded = positions.get(start..)?.iter().all(|&b| b == 0);
        padded.then_some(Self { positions, ends })
    }

    /// The positions of the ones in each row.
    pub(super) fn rows(self) -> impl Iterator<Item = &'a [u8]> {
        let mut start = 0;
        self.ends.iter().map(move |&end| {
            let row = self.positions.get(start..end.into());
            start = end.into();
            row.unwrap_or_default()
        })
    }
}

/// UseHint of r in 0..q: its high part, moved one step round the circle if `hinted`. The circle
/// has (q − 1) / 2γ₂ steps.
#[inline(always)]
pub(super) fn high_bits<const STEPS: i32>(r: i32, hinted: bool) -> u8 {
    let gamma2 = const { (Q - 1) / (2 * STEPS) };
    let reciprocal = const { (1 << 48) / ((Q - 1) / STEPS) as i64 + 1 };
    let high = ((i64::from(r + gamma2 - 1) * reciprocal) >> 48) as i32;
    let moved = match hinted {
        false => high,
        true if r > high * 2 * gamma2 => high + 1,
        true => high - 1,
    };
    match moved {
        -1 => STEPS as u8 - 1,
        _ if moved == STEPS => 0,
        _ => moved as u8,
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;

    const RANK: usize = 4;
    const OMEGA: usize = 80;
    const HINT_LEN: usize = OMEGA + RANK;

    fn parse(bytes: &[u8]) -> Option<[&[u8]; RANK]> {
        let rows: Vec<_> = Hint::parse(bytes, OMEGA)?.rows().collect();
        Some(rows.try_into().unwrap())
    }

    #[test]
    fn high_bits_follow_the_standard_for_every_residue() {
        follow_the_standard::<44>();
        follow_the_standard::<16>();
    }

    fn follow_the_standard<const STEPS: i32>() {
        let gamma2 = (Q - 1) / (2 * STEPS);
        for r in 0..Q {
            let mut low = r % (2 * gamma2);
            if low > gamma2 {
                low -= 2 * gamma2;
            }
            let (high, low) = match r - low {
                rest if rest == Q - 1 => (0, low - 1),
                rest => (rest / (2 * gamma2), low),
            };
            let moved = (high + if low > 0 { 1 } else { -1 }).rem_euclid(STEPS);
            assert_eq!(i32::from(high_bits::<STEPS>(r, false)), high);
            assert_eq!(i32::from(high_bits::<STEPS>(r, true)), moved);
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
