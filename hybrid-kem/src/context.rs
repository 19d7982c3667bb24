//! What every rule needs: the settings, the time, and jitter for its timers.

use crate::config::Span;
use crate::time::Since;
use crate::{Config, Instant};

pub(crate) struct Context {
    pub(crate) config: Config,
    pub(crate) now: Instant,
    /// A xorshift generator. It only keeps a fleet's timers apart, so it need not be secret.
    jitter: u32,
}

impl Context {
    pub(crate) const UNSET: Self = Self {
        config: Config::UNSET,
        now: Instant::ZERO,
        jitter: 0,
    };

    #[inline]
    pub(crate) fn advance(&mut self, now: Instant) {
        self.now = now.min(Instant::LAST).max(self.now);
    }

    pub(crate) fn after(&self, span: Span) -> Instant {
        self.now.plus(self.config.span(span))
    }

    /// When this span has passed since an event: now, if it already has.
    pub(crate) fn when(&self, event: Since, span: Span) -> Instant {
        let left = self.config.span(span).saturating_sub(event.age(self.now));
        self.now.plus(left)
    }

    /// Whether this span has passed since an event.
    #[inline]
    pub(crate) fn passed(&self, event: Since, span: Span) -> bool {
        event.age(self.now) >= self.config.span(span)
    }

    /// Until this is called there is no jitter.
    pub(crate) fn seed_jitter(&mut self, seed: u32) {
        self.jitter = seed | 1;
    }

    /// `retries` times the retry interval from now, stretched by a random 0 to 25%.
    pub(crate) fn after_jitter(&mut self, retries: u32) -> Instant {
        self.jitter ^= self.jitter << 13;
        self.jitter ^= self.jitter >> 17;
        self.jitter ^= self.jitter << 5;
        let interval = u64::from(retries) * self.config.span(Span::Retry);
        self.now
            .plus(interval + ((interval * u64::from(self.jitter >> 24)) >> 10))
    }
}
