//! What every rule needs: the settings, the time, and jitter for its timers.

use crate::Instant;
use crate::config::{Settings, Span};
use crate::time::Since;

/// A reading this much before the last is a step of the clock. A smaller difference is only a reading
/// that was taken before a later one was handed in; to count it would make the link's clock run fast.
const STEP_BACK: u64 = 1000;
/// The most that one reading moves the link's clock, so that a wild one cannot run it to its end.
const LONGEST_STEP: u64 = 1 << 48;

pub(crate) struct Context {
    pub(crate) config: Settings,
    /// The link's own clock, which never goes back. Every timer runs on it.
    pub(crate) now: Instant,
    /// The same moment on the caller's clock.
    reading: Instant,
    /// A xorshift generator. It only keeps a fleet's timers apart, so it need not be secret.
    jitter: u32,
}

// A microcontroller pays in flash for each copy of 64-bit arithmetic, and a host in time for each call.
impl Context {
    pub(crate) const UNSET: Self = Self {
        config: Settings::UNSET,
        now: Instant::ZERO,
        reading: Instant::ZERO,
        jitter: 0,
    };

    /// Takes a reading of the caller's clock. Returns whether that clock has stepped back.
    #[inline]
    pub(crate) fn advance(&mut self, reading: Instant) -> bool {
        let stepped = reading.plus(STEP_BACK) <= self.reading;
        if stepped || reading > self.reading {
            self.restart(reading);
        }
        stepped
    }

    /// Takes a reading of a clock that may have begun again, however small the step.
    pub(crate) fn restart(&mut self, reading: Instant) {
        let step = reading.as_millis().saturating_sub(self.reading.as_millis());
        self.now = self.now.plus(step.min(LONGEST_STEP)).min(Instant::LAST);
        self.reading = reading;
    }

    pub(crate) fn reading(&self) -> Instant {
        self.reading
    }

    /// A deadline of the link's, on the caller's clock.
    pub(crate) fn to_reading(&self, deadline: Instant) -> Instant {
        self.reading
            .plus(deadline.as_millis().saturating_sub(self.now.as_millis()))
    }

    /// A deadline of the caller's or a policy's, on the link's clock.
    #[inline]
    pub(crate) fn to_own(&self, deadline: Instant) -> Instant {
        self.now.plus(
            deadline
                .as_millis()
                .saturating_sub(self.reading.as_millis()),
        )
    }

    /// A context at this time, with the default settings and no jitter.
    #[cfg(test)]
    pub(crate) fn at(millis: u64) -> Self {
        let config = crate::Config::new(0.into()).complete().unwrap();
        Self {
            config,
            now: Instant::from_millis(millis),
            ..Self::UNSET
        }
    }

    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline)]
    pub(crate) fn after(&self, span: Span) -> Instant {
        self.now.plus(self.config.span(span))
    }

    /// When this span has passed since an event: now, if it already has.
    pub(crate) fn when(&self, event: Since, span: Span) -> Instant {
        let left = self.config.span(span).saturating_sub(event.age(self.now));
        self.now.plus(left)
    }

    /// Whether this span has passed since an event.
    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline)]
    pub(crate) fn passed(&self, event: Since, span: Span) -> bool {
        event.age(self.now) >= self.config.span(span)
    }

    /// Until this is called there is no jitter.
    pub(crate) fn seed_jitter(&mut self, seed: u32) {
        self.jitter = seed | 1;
    }

    /// `interval` milliseconds from now, stretched by a random 0 to 25%.
    pub(crate) fn after_jitter(&mut self, interval: u64) -> Instant {
        self.jitter ^= self.jitter << 13;
        self.jitter ^= self.jitter >> 17;
        self.jitter ^= self.jitter << 5;
        self.now
            .plus(interval + ((interval * u64::from(self.jitter >> 24)) >> 10))
    }
}
