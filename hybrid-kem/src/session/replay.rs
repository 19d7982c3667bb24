//! The replay window.

/// How far behind the highest valid counter a record may still be accepted.
const WINDOW: u64 = 512;

/// A ring of bits indexed by counter, so that nothing is shifted (RFC 6479).
#[derive(Clone, Copy)]
pub(crate) struct ReplayWindow {
    /// One more than the highest valid counter.
    pub(super) end: u64,
    pub(super) seen: [u32; WINDOW as usize / 32],
}

impl ReplayWindow {
    pub(super) const EMPTY: Self = Self {
        end: 0,
        seen: [0; WINDOW as usize / 32],
    };

    fn place(counter: u64) -> (usize, u32) {
        ((counter % WINDOW / 32) as usize, 1 << (counter % 32))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.end == 0
    }

    #[inline]
    pub(crate) fn is_new(&self, counter: u32) -> bool {
        let counter = u64::from(counter);
        let (word, bit) = Self::place(counter);
        counter >= self.end || self.end - counter <= WINDOW && self.seen[word] & bit == 0
    }

    /// Notes a valid record's counter. Returns whether it is the highest yet.
    #[inline]
    pub(super) fn mark(&mut self, counter: u32) -> bool {
        let counter = u64::from(counter);
        for skipped in self.end..counter.min(self.end + WINDOW) {
            let (word, bit) = Self::place(skipped);
            self.seen[word] &= !bit;
        }
        let (word, bit) = Self::place(counter);
        self.seen[word] |= bit;
        let highest = counter >= self.end;
        self.end = self.end.max(counter + 1);
        highest
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand_chacha::ChaCha8Rng;
    use rand_core::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn agrees_with_a_set_of_every_counter_seen() {
        let mut rng = ChaCha8Rng::seed_from_u64(3);
        for start in [0, 1 << 31, u32::MAX - 40_000] {
            let (mut window, mut seen) = (ReplayWindow::EMPTY, BTreeSet::new());
            for _ in 0..100_000 {
                let highest: Option<u32> = seen.last().copied();
                let reach = [3, 3, 3, 3, 40, 1500][rng.next_u32() as usize % 6];
                let ahead = highest.unwrap_or(start).saturating_add(reach / 2);
                let counter = ahead.saturating_sub(rng.next_u32() % (2 * reach));
                let recent = highest.is_none_or(|highest| highest.saturating_sub(counter) < 512);
                assert_eq!(window.is_new(counter), recent && !seen.contains(&counter));
                if window.is_new(counter) {
                    assert_eq!(window.mark(counter), Some(counter) > highest);
                    seen.insert(counter);
                }
            }
        }
    }
}
