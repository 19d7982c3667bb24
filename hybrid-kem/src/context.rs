//! What every part of the state machine needs: the time, the settings and some randomness.

use crate::config::Span;
use crate::mac::MacKey;
use crate::secret::Secret;
use crate::time::Since;
use crate::{Config, Instant};

pub(crate) struct Context {
    pub(crate) config: Config,
    pub(crate) now: Instant,
    /// Drawn once a boot. It keys the cookies, and `draw`, whose input is shorter than a cookie's.
    pub(crate) boot_secret: Option<MacKey>,
    draws: u64,
    drawn: Secret,
}

impl Context {
    pub(crate) const UNSET: Self = Self {
        config: Config::UNSET,
        now: Instant::ZERO,
        boot_secret: None,
        draws: 0,
        drawn: Secret::ZERO,
    };

    // A microcontroller pays for each copy of this in flash, and a host for each call in time.
    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline)]
    pub(crate) fn advance(&mut self, now: Instant) {
        self.now = now.min(Instant::LAST).max(self.now);
    }

    pub(crate) fn after(&self, span: Span) -> Instant {
        self.config.after(self.now, span)
    }

    /// When this span has passed since an event: now, if it already has.
    #[inline(never)]
    pub(crate) fn when(&self, event: Since, span: Span) -> Instant {
        let left = self.config.span(span).saturating_sub(event.age(self.now));
        self.now.plus(left)
    }

    /// `retries` times the retry interval from now, stretched by a random 0 to 25%.
    pub(crate) fn after_jitter(&mut self, retries: u32) -> Instant {
        let interval = u64::from(retries) * self.config.span(Span::Retry);
        self.now
            .plus(interval + ((interval * u64::from(self.draw() >> 24)) >> 10))
    }

    /// Bits for a session id or jitter, never for a key: HMAC in counter mode under the boot
    /// secret, so that the packet path needs no generator. Zero until that secret is drawn.
    pub(crate) fn draw(&mut self) -> u32 {
        let Some(key) = &self.boot_secret else {
            return 0;
        };
        let word = (self.draws % 8) as usize;
        if word == 0 {
            self.drawn = key.mac(&[&self.draws.to_be_bytes()]);
        }
        self.draws = self.draws.wrapping_add(1);
        u32::from_be_bytes(self.drawn.as_chunks().0[word])
    }
}
