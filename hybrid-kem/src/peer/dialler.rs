//! When a peer is dialled, and under which of its key sets.

use crate::Instant;
use crate::config::Span;
use crate::context::Context;

pub(super) struct Dialler {
    /// No attempt starts before this.
    not_before: Instant,
    /// `close` has stopped the dialling.
    stopped: bool,
    suspended: bool,
    /// Attempts that have failed in a row, up to 5.
    failures: u8,
    /// The key set that the next HELLO offers, modulo their number.
    next_key_set: u8,
}

impl Dialler {
    pub(super) const NEW: Self = Self {
        not_before: Instant::ZERO,
        stopped: false,
        suspended: false,
        failures: 0,
        next_key_set: 0,
    };

    /// When to start an attempt that is wanted from `wanted` on.
    pub(super) fn deadline(&self, wanted: Instant) -> Instant {
        if self.is_stopped() {
            Instant::NEVER
        } else {
            wanted.max(self.not_before)
        }
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.stopped || self.suspended
    }

    pub(super) fn suspend(&mut self) {
        self.suspended = true;
    }

    pub(super) fn stop(&mut self) {
        self.stopped = true;
    }

    pub(super) fn restart(&mut self) {
        (self.stopped, self.failures) = (false, 0);
        self.hurry();
    }

    /// The link has been configured, as it is after every sleep, and may have new keys to try.
    pub(super) fn hurry(&mut self) {
        (self.suspended, self.not_before) = (false, Instant::ZERO);
    }

    /// An attempt is starting. If it finds no buffer, the next try comes after T.
    pub(super) fn on_attempt(&mut self, context: &Context) {
        self.not_before = context.after(Span::Retry);
    }

    /// Waits 2, 4, 8, 16 and then always 32 T after attempts that fail in a row.
    pub(super) fn on_failure(&mut self, context: &mut Context) {
        self.failures = self.failures.min(4) + 1;
        self.pause(1 << self.failures, context);
    }

    pub(super) fn on_session_up(&mut self) {
        self.failures = 0;
    }

    /// The pause keeps a peer that closes every session from making this node spin.
    pub(super) fn on_session_down(&mut self, context: &mut Context) {
        self.pause(1, context);
    }

    fn pause(&mut self, retries: u64, context: &mut Context) {
        let pause = retries * context.config.span(Span::Retry);
        self.not_before = self.not_before.max(context.after_jitter(pause));
    }

    /// The key set whose turn it is.
    pub(super) fn offered<'a, K>(&self, sets: &'a [K]) -> Option<&'a K> {
        sets.get(usize::from(self.next_key_set).checked_rem(sets.len())?)
    }

    /// Each HELLO offers the next key set.
    pub(super) fn on_hello(&mut self) {
        self.next_key_set = self.next_key_set.wrapping_add(1);
    }

    pub(super) fn offer_next(&mut self, position: usize) {
        self.next_key_set = position as u8;
    }
}
