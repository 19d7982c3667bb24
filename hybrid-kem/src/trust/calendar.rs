//! Trusted calendar time, which only the expiry of credentials needs.

use crate::Instant;

pub(crate) struct Calendar {
    /// Unix time in milliseconds at `at`, or zero while the node has no trusted time.
    unix: u64,
    at: Instant,
    /// Unix time when the link was suspended, or zero.
    suspended: u64,
}

impl Calendar {
    pub(super) const UNSET: Self = Self {
        unix: 0,
        at: Instant::ZERO,
        suspended: 0,
    };

    /// Unix time in milliseconds, or zero.
    pub(crate) fn read(&self, now: Instant) -> u64 {
        match self.unix {
            0 => 0,
            unix => unix.saturating_add(now.as_millis().saturating_sub(self.at.as_millis())),
        }
    }

    /// Returns whether that moved the calendar. A reading of the second that it already shows does
    /// not, so a caller may set it often without making the endpoint visit its peers each time.
    pub(crate) fn set(&mut self, now: Instant, seconds: u64) -> bool {
        let unix = seconds.saturating_mul(1000).max(1);
        let moved = self.unix == 0 || self.read(now).wrapping_sub(unix) >= 1000;
        if moved {
            (self.unix, self.at) = (unix, now);
        }
        moved
    }

    /// When the Unix second `last` is over.
    pub(super) fn end_of(&self, last: u64, now: Instant) -> Instant {
        match self.read(now) {
            0 => Instant::NEVER,
            unix => now.plus(
                last.saturating_add(1)
                    .saturating_mul(1000)
                    .saturating_sub(unix),
            ),
        }
    }

    pub(crate) fn suspend(&mut self, now: Instant) {
        self.suspended = self.read(now);
    }

    /// The monotonic clock may have stood still during the sleep, and a reset leaves only the time
    /// that the snapshot has `stored`. The calendar is the latest that any of these vouches for.
    pub(crate) fn resume(&mut self, now: Instant, stored: u64, slept: u64) {
        let suspended = core::mem::take(&mut self.suspended).max(stored);
        if suspended != 0 {
            (self.unix, self.at) = (self.read(now).max(suspended.saturating_add(slept)), now);
        }
    }
}
