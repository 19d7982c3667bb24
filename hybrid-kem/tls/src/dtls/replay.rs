//! Which records of an epoch have come (RFC 9147, sections 4.2.2 and 4.5.1).

#[derive(Clone, Copy, Default)]
pub(super) struct Window {
    /// One more than the highest authentic sequence number.
    pub(super) next: u64,
    /// Bit `n` stands for the number `next - 1 - n`.
    pub(super) seen: u64,
}

impl Window {
    /// The number nearest to the next one whose low `bits`, 8 or 16, are `partial`.
    pub(super) fn reconstruct(&self, partial: u16, bits: u32) -> u64 {
        let span = 1 << bits;
        let lowest = self.next.saturating_sub(span / 2);
        lowest.wrapping_add(u64::from(partial).wrapping_sub(lowest) & (span - 1))
    }

    /// Notes an authentic record, and says whether it is new. One behind the window is not.
    pub(super) fn admit(&mut self, sequence: u64) -> bool {
        let shift = |bits: u64, by: u64| if by < 64 { bits << by } else { 0 };
        let Some(after) = sequence.checked_add(1) else {
            return false;
        };
        if after > self.next {
            (self.seen, self.next) = (shift(self.seen, after - self.next), after);
        }
        let bit = shift(1, self.next - after) & !self.seen;
        self.seen |= bit;
        bit != 0
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand_core::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn agrees_with_a_set_of_all_that_came() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let (mut window, mut came) = (Window::default(), BTreeSet::new());
        for _ in 0..50_000 {
            let top = came.last().map_or(0, |last| last + 1);
            let sequence: u64 = (top + u64::from(rng.next_u32() % 200)).saturating_sub(100);
            assert_eq!(window.reconstruct(sequence as u16, 16), sequence);
            assert_eq!(window.reconstruct(sequence as u16 & 0xff, 8), sequence);
            let expected = came.insert(sequence) && sequence + 64 >= top;
            assert_eq!(window.admit(sequence), expected);
        }
        assert!(window.next > 1 << 17);
    }
}
