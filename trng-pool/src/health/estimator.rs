//! The online min-entropy estimate of a one-bit source.
//!
//! The guess that did best in one window is scored on the next. Scoring it on the window that chose
//! it would make even perfect noise look biased. Like every statistic, this bounds entropy from
//! above only, so it may lower a source's credit and never raise it.

use super::lags::{BIT_TRIALS, Bits, Guess};
use crate::Claim;

/// A hit rate this far above the claim's is no accident: seven standard deviations of the average.
const MARGIN: u16 = 1 << 11;
/// 2^26 / trials, rounded down: the rate needs no division.
const RATE_PER_HIT: u32 = (1 << 26) / BIT_TRIALS as u32;

pub(super) struct Estimator {
    guess: Guess,
    /// The hit rate over about eight windows, in units of 2^-16.
    rate: u16,
}

impl Estimator {
    pub(super) const fn new(claim: &Claim) -> Self {
        Self {
            guess: Guess::REPEAT,
            rate: claim.guess_rate,
        }
    }

    pub(super) fn update(&mut self, window: &Bits, best: Guess) {
        let rate = (u32::from(window.score(self.guess)) * RATE_PER_HIT) >> 10;
        self.rate = ((7 * u32::from(self.rate) + rate + 4) / 8) as u16;
        self.guess = best;
    }

    pub(super) fn is_below(&self, claim: &Claim) -> bool {
        self.rate > claim.guess_rate.saturating_add(MARGIN)
    }

    /// -log2 of the hit rate, in millibits, rounded down.
    pub(super) fn millibits(&self) -> u16 {
        // Each squaring doubles the logarithm and so brings out its next binary digit.
        let mut rate = u32::from(self.rate).max(1 << 15);
        let mut log = 0;
        for _ in 0..14 {
            rate = (rate * rate) >> 15;
            let digit = u32::from(rate <= 1 << 16);
            rate = (rate >> (1 - digit)).min(u16::MAX.into());
            log = log << 1 | digit;
        }
        ((log * 1000) >> 14) as u16
    }
}
