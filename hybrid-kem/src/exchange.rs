//! The timers of an exchange: a flight that is retransmitted until its reply is complete.

use crate::Instant;
use crate::config::Span;
use crate::context::Context;
use crate::path::Path;

pub(crate) struct Exchange {
    /// `NEVER` while the flight has not left, and at a node that only answers.
    resend_at: Instant,
    fails_at: Instant,
    /// The first wait, in milliseconds.
    retry: u32,
    /// Since the last progress.
    resends: u8,
}

#[derive(PartialEq, Eq)]
pub(crate) enum Tick {
    Wait,
    Resend,
    Failed,
}

impl Exchange {
    pub(crate) fn new(path: &Path, context: &Context) -> Self {
        let retry = path.retry(context);
        let mut exchange = Self {
            resend_at: Instant::NEVER,
            fails_at: Instant::NEVER,
            retry,
            resends: 0,
        };
        exchange.prolong(context);
        exchange
    }

    /// 60 T, or on a long path the time for five tries.
    fn timeout(&self, context: &Context) -> u64 {
        context
            .config
            .span(Span::ExchangeTimeout)
            .max(16 * u64::from(self.retry))
    }

    /// Puts off the failure.
    pub(crate) fn prolong(&mut self, context: &Context) {
        self.fails_at = context.now.plus(self.timeout(context));
    }

    /// Stops the timer until the next flight has left.
    pub(crate) fn reset(&mut self, context: &Context) {
        (self.resend_at, self.resends) = (Instant::NEVER, 0);
        self.prolong(context);
    }

    /// The flight has left. The wait doubles twice, and no more: at heavy loss it is the number of
    /// tries before the failure that counts.
    pub(crate) fn sent(&mut self, context: &mut Context) {
        self.resend_at = context.after_jitter(u64::from(self.retry) << self.resends.min(2));
    }

    /// The peer has shown progress, so the waits begin again from the shortest.
    pub(crate) fn progress(&mut self, context: &mut Context) {
        let waiting = self.resend_at != Instant::NEVER;
        self.reset(context);
        if waiting {
            self.sent(context);
        }
    }

    pub(crate) fn resends(&self) -> u8 {
        self.resends
    }

    /// Whether there has been no progress for longer than a peer that retransmits would wait.
    pub(crate) fn is_stalled(&self, context: &Context) -> bool {
        self.fails_at.plus(6 * u64::from(self.retry)) <= context.now.plus(self.timeout(context))
    }

    pub(crate) fn deadline(&self) -> Instant {
        self.resend_at.min(self.fails_at)
    }

    pub(crate) fn tick(&mut self, now: Instant) -> Tick {
        if now >= self.fails_at {
            Tick::Failed
        } else if now >= self.resend_at {
            self.resend_at = Instant::NEVER;
            self.resends = self.resends.saturating_add(1);
            Tick::Resend
        } else {
            Tick::Wait
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn progress_restarts_the_resend_timer_only_where_one_was_running() {
        let mut context = Context::at(0);
        for (has_sent, deadline) in [(true, 900), (false, 30_400)] {
            context.now = Instant::ZERO;
            let mut exchange = Exchange::new(&Path::new(1200), &context);
            if has_sent {
                exchange.sent(&mut context);
            }
            context.now = Instant::from_millis(400);
            exchange.progress(&mut context);
            assert_eq!(exchange.deadline(), Instant::from_millis(deadline));
        }
    }
}
