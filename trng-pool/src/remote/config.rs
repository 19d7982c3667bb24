//! What to ask for, how often, and what it is worth.

use core::time::Duration;

/// A [`Client`](super::Client)'s settings. Spans count as at least 1 ms and at most 49 days.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Config {
    pub(super) interval: u32,
    pub(super) back_off: u32,
    pub(super) first_wait: u32,
    pub(super) bytes: u16,
    pub(super) millibits: u16,
    pub(super) retries: u8,
}

impl Config {
    /// 80 bytes an hour, without credit, on RFC 7252's timers.
    pub const DEFAULT: Self = Self {
        interval: 3_600_000,
        back_off: 60_000,
        first_wait: 2000,
        bytes: 80,
        millibits: 0,
        retries: 4,
    };

    /// The most by which the answer of `pqlink entropy serve` is longer than the bytes in it.
    pub const OVERHEAD: usize = 16;

    /// The bytes in one refill, brought within 1 to 1024. The default, 80, makes two seeds if it is
    /// fully trusted. The answer must fit one datagram: see [`OVERHEAD`](Self::OVERHEAD).
    #[must_use]
    pub const fn with_bytes(mut self, bytes: u16) -> Self {
        self.bytes = match bytes {
            0 => 1,
            1..=1024 => bytes,
            _ => 1024,
        };
        self
    }

    /// The time from one refill to the next. Up to an eighth is added at random, so that a fleet
    /// that was switched on together drifts apart.
    #[must_use]
    pub const fn with_interval(mut self, interval: Duration) -> Self {
        self.interval = millis(interval);
        self
    }

    /// The pause after a failed refill, a minute by default. It doubles with each further failure,
    /// and is as long as the server asks, but neither takes it past the interval.
    #[must_use]
    pub const fn with_back_off(mut self, pause: Duration) -> Self {
        self.back_off = millis(pause);
        self
    }

    /// How often a request is sent again (4 times), and the first wait for its answer (2 seconds,
    /// and up to half as much again). Each wait is twice the last, so the defaults give up after 62
    /// to 93 seconds: a node on a battery wants fewer.
    #[must_use]
    pub const fn with_retries(mut self, retries: u8, first_wait: Duration) -> Self {
        self.retries = retries;
        self.first_wait = millis(first_wait);
        self
    }

    /// Credits each of the server's bytes with `millibits` of entropy, at most 8000, untested.
    ///
    /// The server can then seed the pool alone, and so can whoever has its keys or the transport's.
    /// Its bytes reach the output whenever 320 bits of credit have gathered. Without this they are
    /// mixed in at once, which cannot do harm, and earn nothing.
    #[must_use]
    pub const fn trust_server(mut self, millibits: u16) -> Self {
        self.millibits = if millibits > 8000 { 8000 } else { millibits };
        self
    }
}

impl Default for Config {
    fn default() -> Self {
        Self::DEFAULT
    }
}

const fn millis(span: Duration) -> u32 {
    match span.as_millis() {
        0 => 1,
        millis @ 1..=0xffff_ffff => millis as u32,
        _ => u32::MAX,
    }
}
