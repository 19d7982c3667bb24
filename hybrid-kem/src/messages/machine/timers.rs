//! Expiries, the probe timeout, and polls for answers that are never resent unasked.

use core::mem::take;

use super::Messages;
use crate::Instant;
use crate::messages::Memory;
use crate::messages::congestion::{Millis, until};
use crate::messages::queue::{NEVER, State};
use crate::messages::recovery::doubled;

/// A peer that answers but does not read is asked this often, at least.
const LONGEST_POLL: Millis = 15_000;

impl<M: Memory> Messages<M> {
    /// Runs the timers. Returns whether the peer has let a probe timeout pass.
    pub(in crate::messages) fn run_timers(&mut self) -> bool {
        let (now, clock) = (self.state.now(), self.state.clock);
        for channel in self.channels_mut() {
            channel.outbox.give_up(clock, State::EXPIRED_UNSENT);
        }
        if !self.state.may_send() {
            return false;
        }
        let timed_out = self.recovery.handle_timeout(now);
        if timed_out {
            // Data that is sent again draws a mark by itself.
            let resends = self.oldest_data().is_some_and(|(_, resend)| resend);
            for channel in self.channels_mut() {
                channel.inbox.repeat_restart();
                if !(resends && channel.outbox.is_open()) {
                    channel.outbox.poll(true);
                }
            }
        }
        if self.state.poll_at.is_some_and(|at| until(at, now) == 0) {
            self.poll_peer();
        }
        self.set_poll_timer();
        timed_out
    }

    fn poll_peer(&mut self) {
        let state = &mut self.state;
        state.owes_ping |= !take(&mut state.heard) && state.awaits_news();
        let mut polled = state.owes_ping && state.awaits_news();
        for channel in self.channels.as_mut() {
            channel.inbox.repeat_restart();
            polled |= channel.outbox.poll(false);
        }
        (state.poll_at, state.polls) = (None, state.polls.saturating_add(polled.into()));
    }

    /// The timer runs while an answer is awaited, unless the probe timeout has taken over.
    pub(super) fn set_poll_timer(&mut self) {
        let runs = self.state.may_send() && self.awaits() && !self.recovery.is_probing();
        let state = &mut self.state;
        if !runs {
            (state.poll_at, state.polls) = (None, 0);
        } else if state.poll_at.is_none() {
            let wait = doubled(2 * self.recovery.probe_timeout(), state.polls, LONGEST_POLL);
            state.poll_at = Some(state.now().wrapping_add(wait));
        }
    }

    pub(super) fn awaits(&self) -> bool {
        let mut channels = self.channels().iter();
        self.state.awaits_news() || channels.any(|it| it.outbox.awaits())
    }

    /// When the timers next need to run, or a record can go.
    pub(in crate::messages) fn deadline(&self) -> Option<Instant> {
        let (state, now) = (&self.state, self.state.now());
        let mut time = NEVER;
        for channel in self.channels() {
            time = time.min(channel.outbox.expiry());
        }
        let left = |at: Option<Millis>| at.map_or(Millis::MAX, |at| until(at, now));
        // Once these have come they wait for the driver to poll, and must not make it spin.
        let ahead = |at| Some(left(at)).filter(|&it| it > 0).unwrap_or(Millis::MAX);
        let wait = left(self.recovery.deadline())
            .min(left(state.poll_at))
            .min(ahead(self.receipts.deadline()))
            .min(ahead(state.send_at));
        if wait < Millis::MAX && state.may_send() {
            time = time.min(state.clock + u64::from(wait));
        }
        (time < NEVER).then(|| state.reading.plus(time.saturating_sub(state.clock)))
    }
}
