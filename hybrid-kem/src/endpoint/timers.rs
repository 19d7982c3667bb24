//! Deadlines: resending, giving up, dialling and wiping.

use super::Endpoint;
use super::handshake::{Purpose, Stage};
use crate::event::bump;
use crate::exchange::Tick;
use crate::provider::Provider;
use crate::storage::{Filing, Storage, Table};
use crate::{Event, Failure, Instant, Observation, RekeyPolicy};

impl<P: Provider, S: Storage, R: RekeyPolicy> Endpoint<'_, P, S, R> {
    /// When to call [`handle_timeout`](Self::handle_timeout), which may be at once. Any other call
    /// may move it. Calling early is harmless.
    pub fn next_deadline(&self) -> Option<Instant> {
        let of = |first: Option<(Instant, u32)>| first.map_or(Instant::NEVER, |(at, _)| at);
        let deadline = of(self.peers.first_deadline()).min(of(self.handshakes.first_deadline()));
        (deadline != Instant::NEVER).then_some(deadline)
    }

    /// Runs every timer that is due, once. It does no KEM work.
    #[inline(never)]
    pub fn handle_timeout(&mut self, now: Instant) {
        self.context.advance(now);
        let now = self.context.now;
        // Each tick moves its row's deadline past now, or frees the row. The bounds only make that
        // certain whatever a policy answers.
        for _ in 0..self.handshakes.used() {
            match self.handshakes.first_deadline() {
                Some((at, row)) if at <= now => self.tick_handshake(row),
                _ => break,
            };
        }
        for _ in 0..self.peers.used() {
            match self.peers.first_deadline() {
                Some((at, row)) if at <= now => self.tick_peer(row),
                _ => break,
            }
        }
    }

    fn tick_handshake(&mut self, row: u32) -> Option<()> {
        let handshake = self.handshakes.get_mut(row)?;
        let over = self.context.now >= handshake.ends_at(&self.context);
        match if over {
            Tick::Failed
        } else {
            handshake.flights.tick(self.context.now)
        } {
            Tick::Wait => {}
            Tick::Resend => {
                // Only fleet message 3 goes out alone: the slot is open by then.
                handshake.lead = handshake.is_attempt() && handshake.flights.written() != 3;
                bump(&mut self.stats.resends);
            }
            Tick::Failed => return self.give_up(row),
        }
        self.settle_handshake(row);
        Some(())
    }

    fn give_up(&mut self, row: u32) -> Option<()> {
        let handshake = self.handshakes.get(row)?;
        let failure = match (handshake.purpose, handshake.stage.get()) {
            (Purpose::Rekey { .. }, _) => {
                let (peer_row, leader) = (self.peer_row(handshake.peer)?, handshake.binding.leader);
                // A follower only frees its buffer: it never times `next` out.
                self.end_handshake(row);
                if leader {
                    self.note_unanswered(peer_row);
                    self.settle_peer(peer_row);
                }
                return Some(());
            }
            (_, Some(Stage::Fresh | Stage::Hello)) => Failure::NoCookie,
            (_, Some(Stage::Keyed(_))) => Failure::NotConfirmed,
            (Purpose::Attempt, _) => Failure::NoReply,
            (Purpose::Slot { .. }, _) => Failure::Stalled,
        };
        self.fail_handshake(row, failure);
        Some(())
    }

    fn note_unanswered(&mut self, row: u32) {
        if let Some(state) = self.peers.get_mut(row)
            && state
                .session
                .as_mut()
                .is_some_and(|it| !core::mem::replace(&mut it.unanswered, true))
        {
            let peer = state.id();
            self.emit(peer, Event::Unanswered);
        }
    }

    fn tick_peer(&mut self, row: u32) {
        let now = self.context.now;
        if let Some(session) = self
            .peers
            .get_mut(row)
            .and_then(|state| state.session.as_mut())
        {
            match (
                session.hard_limit(&self.context),
                session.tick(&self.context),
            ) {
                (Some(reason), _) => self.end_session(row, reason),
                (None, Tick::Wait) => {}
                (None, Tick::Resend) => bump(&mut self.stats.resends),
                (None, Tick::Failed) => self.note_unanswered(row),
            }
        }
        if self
            .peers
            .get(row)
            .is_some_and(|state| state.policy_deadline() <= now)
        {
            self.tell_policy(row, Observation::Tick);
        }
        if self.dial_deadline(row) <= now {
            self.start_attempt(row);
        }
        if self
            .session_mut(row)
            .is_some_and(|session| session.init_at <= now)
        {
            self.start_init(row);
        }
        self.settle_peer(row);
        // A policy that names a deadline in the past must not hold up the peers behind it.
        if let Some(&filing) = self.peers.filing(row)
            && filing.deadline <= now
        {
            let deadline = now.plus(1);
            self.peers.file(row, Filing { deadline, ..filing });
        }
    }
}
