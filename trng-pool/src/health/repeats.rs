//! Faults of drivers, not of noise: a stale data register, a replayed buffer.

use zeroize::Zeroize;

use super::{Alarm, Level, Test};
use crate::Claim;

/// The longest cycle, in windows, that is found, and the longest wait before the search begins.
const LONGEST_CYCLE: u16 = 64;
/// Eight bytes are rare enough to search for only if each holds this much.
const OPENING_MILLIBITS: u16 = 4000;

/// Folds one byte into a checksum. Not cryptographic: it looks for accidents.
pub(crate) const fn fingerprint(sum: u32, byte: u8) -> u32 {
    (sum ^ byte as u32)
        .wrapping_mul(0x9e37_79b1)
        .rotate_left(15)
}

/// Between windows this keeps two 32-bit checksums: within the 64 bits by which a seed's credit
/// exceeds its length, so that a later reader of memory gains nothing on the seed.
pub(super) struct Repeats {
    /// The latest eight bytes of this window, and its first eight.
    recent: u64,
    opening: u64,
    opening_recurred: bool,
    stale_run: u16,
    longest_stale_run: u16,
    sum: u32,
    previous_sum: u32,
    /// Brent's cycle search: a window's checksum, kept for a span that doubles.
    anchor: u32,
    anchor_age: u16,
    anchor_span: u16,
    anchor_recurred: bool,
}

impl Repeats {
    pub(super) const fn new() -> Self {
        Self {
            recent: 0,
            opening: 0,
            opening_recurred: false,
            stale_run: 0,
            longest_stale_run: 0,
            sum: 0,
            previous_sum: 0,
            anchor: 0,
            anchor_age: 0,
            anchor_span: 1,
            anchor_recurred: false,
        }
    }

    /// Takes the bytes that start at `position` in the window.
    pub(super) fn push(&mut self, claim: &Claim, position: usize, piece: &[u8]) {
        for (at, &byte) in (position..).zip(piece) {
            let byte = claim.format().normalise(byte);
            let stale = (at >= 4) & (byte == (self.recent >> 24) as u8);
            self.stale_run = (self.stale_run + 1) * u16::from(stale);
            self.longest_stale_run = self.longest_stale_run.max(self.stale_run);
            self.recent = self.recent << 8 | u64::from(byte);
            if at < 8 {
                self.opening = self.recent;
            } else {
                self.opening_recurred |= self.recent == self.opening;
            }
            self.sum = fingerprint(self.sum, byte);
        }
    }

    pub(super) fn longest_stale_run(&self) -> u16 {
        self.longest_stale_run
    }

    /// Compares a finished window with itself and with earlier ones.
    pub(super) fn judge_buffers(&mut self, claim: &Claim) -> Option<Alarm> {
        let anchored = self.sum == self.anchor;
        let replayed = anchored
            || self.sum == self.previous_sum
            || (self.opening_recurred && claim.millibits_per_byte() >= OPENING_MILLIBITS);
        // A long cycle raises alarms too far apart to add up, so its second lap is final.
        let level = if anchored && self.anchor_recurred {
            Level::Permanent
        } else {
            Level::Intermittent
        };

        self.previous_sum = self.sum;
        self.anchor_age += 1;
        if anchored {
            (self.anchor_age, self.anchor_recurred) = (0, true);
        } else if self.anchor_age >= self.anchor_span {
            (self.anchor, self.anchor_age, self.anchor_recurred) = (self.sum, 0, false);
            self.anchor_span = (2 * self.anchor_span).min(LONGEST_CYCLE);
        }
        replayed.then_some(Alarm {
            test: Test::RepeatedBuffer,
            level,
        })
    }

    pub(super) fn begin_window(&mut self) {
        self.recent.zeroize();
        self.opening.zeroize();
        self.sum.zeroize();
        (
            self.opening_recurred,
            self.stale_run,
            self.longest_stale_run,
        ) = (false, 0, 0);
    }
}

impl Drop for Repeats {
    fn drop(&mut self) {
        self.begin_window();
        self.previous_sum.zeroize();
        self.anchor.zeroize();
    }
}
