//! The retransmission timer (RFC 9147, section 5.8.2), and the limit to the client's patience.

use crate::{Config, Error, Instant};

/// The doubling ends here, unless the first interval is longer.
const LONGEST_MS: u32 = 60_000;

pub(super) struct Timer {
    interval_ms: u32,
    expires: Instant,
    gives_up: Instant,
    /// Whether the server has already hurried a retransmission in this interval.
    hurried: bool,
}

impl Timer {
    pub(super) fn start(now: Instant, config: &Config<'_>) -> Self {
        Self {
            interval_ms: config.retransmit_ms,
            expires: now.plus(config.retransmit_ms),
            gives_up: now.plus(config.timeout_ms),
            hurried: false,
        }
    }

    /// More of the server's flight has come, so the path works and the rest should follow soon.
    pub(super) fn progress(&mut self, now: Instant, config: &Config<'_>) {
        *self = Self {
            gives_up: self.gives_up,
            ..Self::start(now, config)
        };
    }

    /// Whether to answer a sign of loss at once. That is allowed once an interval, so that two
    /// peers cannot keep each other sending, and a forger cannot make the client flood.
    pub(super) fn hurry(&mut self) -> bool {
        !core::mem::replace(&mut self.hurried, true)
    }

    /// Whether the interval is over. If so, the next one has begun.
    pub(super) fn poll(&mut self, now: Instant) -> Result<bool, Error> {
        if now >= self.gives_up {
            return Err(Error::TimedOut);
        }
        if now < self.expires {
            return Ok(false);
        }
        self.interval_ms = (2 * self.interval_ms).min(LONGEST_MS).max(self.interval_ms);
        (self.expires, self.hurried) = (now.plus(self.interval_ms), false);
        Ok(true)
    }

    pub(super) fn deadline(&self) -> Instant {
        self.expires.min(self.gives_up)
    }
}
