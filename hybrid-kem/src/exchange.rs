//! The timers of an exchange: a flight that is resent until its reply is complete.

use crate::Instant;
use crate::config::Span;
use crate::context::Context;

pub(crate) struct Exchange {
    /// `NEVER` while the flight has not left, and at a node that only answers.
    resend_at: Instant,
    fails_at: Instant,
    resends: u8,
}

#[derive(PartialEq, Eq)]
pub(crate) enum Tick {
    Wait,
    Resend,
    Failed,
}

impl Exchange {
    pub(crate) fn new(context: &Context) -> Self {
        Self {
            resend_at: Instant::NEVER,
            fails_at: context.after(Span::ExchangeTimeout),
            resends: 0,
        }
    }

    /// The flight has left. The wait of `T` and the tiers' pauses of 0, `T` and `10 T` follow.
    pub(crate) fn sent(&mut self, context: &mut Context) {
        self.resend_at = context.after_jitter(match self.resends {
            0 => 1,
            1 => 2,
            _ => 11,
        });
    }

    /// The peer has shown progress, which restarts the wait and the tiers.
    pub(crate) fn progress(&mut self, context: &mut Context) {
        let waiting = self.resend_at != Instant::NEVER;
        *self = Self::new(context);
        if waiting {
            self.sent(context);
        }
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
            let mut exchange = Exchange::new(&context);
            if has_sent {
                exchange.sent(&mut context);
            }
            context.now = Instant::from_millis(400);
            exchange.progress(&mut context);
            assert_eq!(exchange.deadline(), Instant::from_millis(deadline));
        }
    }
}
