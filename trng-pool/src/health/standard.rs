//! The repetition-count and adaptive-proportion tests of SP 800-90B 4.4.

use core::fmt;

use zeroize::Zeroize;

use super::{Alarm, Test, worse};
use crate::{Claim, Format};

/// SP 800-90B's two continuous tests, with no policy around them: nothing latches or is held back.
///
/// State carries across calls, so the way that a stream is cut changes nothing. Packed bits are
/// tested 64 at a time, with the result of testing them one by one.
///
/// ```
/// use trng_pool::{Claim, health::{StandardTests, Test}};
///
/// let mut tests = StandardTests::new(Claim::FULL_ENTROPY);
/// assert_eq!(tests.feed(&[7, 7, 7, 7]), None);
/// assert_eq!(tests.feed(&[7]).unwrap().test, Test::RepetitionCount);
/// ```
pub struct StandardTests {
    pub(super) claim: Claim,
    /// Chosen by a `const fn`, so that a program whose claims are constants links only what they use.
    scan: fn(&mut Self, &[u8]) -> u16,
    last: u8,
    run: u16,
    reference: u8,
    /// Samples of this window that equal `reference`; for packed bits, that are 1.
    count: u16,
    /// Bytes of this window so far.
    position: u16,
    pub(super) peak_run: u16,
    pub(super) peak_count: u16,
}

impl StandardTests {
    /// Tests with the cutoffs of `claim`.
    pub const fn new(claim: Claim) -> Self {
        Self {
            claim,
            scan: if claim.format().is_packed() {
                Self::packed
            } else {
                Self::unpacked
            },
            last: 0,
            run: 0,
            reference: 0,
            count: 0,
            position: 0,
            peak_run: 0,
            peak_count: 0,
        }
    }

    /// Tests the next samples. Returns the gravest alarm that stood at any of them.
    pub fn feed(&mut self, mut samples: &[u8]) -> Option<Alarm> {
        let (format, window) = (self.claim.format(), self.claim.window_bytes());
        let (mut run, mut count) = (0, 0);
        while !samples.is_empty() {
            let room = window - usize::from(self.position);
            let (piece, rest) = samples.split_at(samples.len().min(room));
            samples = rest;
            run = run.max((self.scan)(self, piece));
            self.peak_run = self.peak_run.max(run);
            self.position += piece.len() as u16;

            // Counts only grow within a window, so the end of a piece has the highest.
            count = count.max(self.count);
            if format.is_binary() {
                let per_byte = if format.is_packed() { 8 } else { 1 };
                count = count.max(self.position * per_byte - self.count);
            }
            if piece.len() == room {
                self.begin_window();
            }
        }
        self.peak_count = self.peak_count.max(count);
        worse(
            self.claim.repetition.judge(Test::RepetitionCount, run),
            self.claim.proportion.judge(Test::AdaptiveProportion, count),
        )
    }

    /// The run carries on, so that no restart can keep a stuck source from the permanent cutoff.
    pub(super) fn begin_window(&mut self) {
        (self.reference, self.count, self.position) = (0, 0, 0);
    }

    /// Returns the longest run.
    fn unpacked(&mut self, piece: &[u8]) -> u16 {
        let format = self.claim.format();
        if let (0, Some(&first)) = (self.position, piece.first()) {
            self.reference = format.normalise(first);
        }
        let mut longest = 0;
        for &byte in piece {
            let sample = format.normalise(byte);
            self.run = (self.run * u16::from(sample == self.last)).saturating_add(1);
            self.last = sample;
            self.count += u16::from(sample == self.reference);
            longest = longest.max(self.run);
        }
        longest
    }

    /// Returns the longest run if it is a record or an alarm, and otherwise no more than it.
    fn packed(&mut self, piece: &[u8]) -> u16 {
        let ignored = self.peak_run.min(self.claim.repetition.intermittent - 1);
        let steps = erosion_steps(ignored.into());
        let reversed = self.claim.format() == Format::PackedLsbFirst;
        let (words, bytes) = piece.as_chunks();
        let mut longest = 0;
        for &word in words {
            let bits = if reversed {
                u64::from_le_bytes(word).reverse_bits()
            } else {
                u64::from_be_bytes(word)
            };
            longest = longest.max(self.word(bits, 64, &steps));
        }
        for &byte in bytes {
            let bits = u64::from(self.claim.format().normalise(byte)) << 56;
            longest = longest.max(self.word(bits, 8, &steps));
        }
        longest
    }

    /// Tests the top `len` bits of `bits`, whose other bits are zero.
    #[inline]
    fn word(&mut self, bits: u64, len: u32, steps: &[u8; 6]) -> u16 {
        let unused = 64 - len;
        // A one marks each sample that equals the sample before it.
        let same = !(bits ^ (bits >> 1 | u64::from(self.last) << 63)) & u64::MAX << unused;
        let head = same.leading_ones();
        let carried = self.run.saturating_add(head as u16);
        let mut longest = carried * u16::from(head != 0);

        let mut inner = same & u64::MAX.unbounded_shr(head);
        // Taken only for a record or an alarm, both of which are reported anyway.
        if steps.iter().fold(inner, |left, step| left & left << step) != 0 {
            let mut run = 1;
            while inner != 0 {
                inner &= inner << 1;
                run += 1;
            }
            longest = longest.max(run);
        }

        let unbroken = u16::from(head == len);
        let tail = (same >> unused).trailing_ones() as u16 + 1;
        self.run = carried * unbroken + tail * (1 - unbroken);
        self.last = (bits >> unused) as u8 & 1;
        self.count += bits.count_ones() as u16;
        longest
    }
}

/// Shifts such that `x &= x << step`, for each in turn, leaves a bit only if `x` had `ones` in a row.
fn erosion_steps(ones: u32) -> [u8; 6] {
    let mut reached = 1;
    [(); 6].map(|()| {
        let step = reached.min(ones.saturating_sub(reached));
        reached += step;
        step as u8
    })
}

impl fmt::Debug for StandardTests {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StandardTests")
            .field("claim", &self.claim)
            .finish_non_exhaustive()
    }
}

impl Drop for StandardTests {
    fn drop(&mut self) {
        self.last.zeroize();
        self.reference.zeroize();
    }
}
