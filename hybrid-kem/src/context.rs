//! What every part of the state machine needs: the time, the settings and some randomness.

use crate::config::Span;
use crate::mac::MacKey;
use crate::{Config, Instant, NodeId};

pub(crate) struct Context {
    pub(crate) config: Config,
    pub(crate) now: Instant,
    /// Drawn once a boot. It keys the cookies, and `draw`, whose input is shorter than a cookie's.
    pub(crate) boot_secret: Option<MacKey>,
    draws: u64,
    drawn: [u32; 8],
}

impl Context {
    pub(crate) const UNSET: Self = Self {
        config: Config::new(NodeId::new([0; 8])),
        now: Instant::ZERO,
        boot_secret: None,
        draws: 0,
        drawn: [0; 8],
    };

    #[inline]
    pub(crate) fn advance(&mut self, now: Instant) {
        self.now = now.min(Instant::LAST).max(self.now);
    }

    pub(crate) fn after(&self, span: Span) -> Instant {
        self.now.plus(self.config.span(span))
    }

    /// `retries` times the retry interval from now, stretched by a random 0 to 25%.
    pub(crate) fn after_jitter(&mut self, retries: u64) -> Instant {
        let interval = retries * self.config.span(Span::Retry);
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
            let block = key.mac(&[&self.draws.to_be_bytes()]);
            let words = self.drawn.iter_mut().zip(block.as_chunks().0);
            words.for_each(|(word, bytes)| *word = u32::from_be_bytes(*bytes));
        }
        self.draws = self.draws.wrapping_add(1);
        self.drawn[word]
    }
}
