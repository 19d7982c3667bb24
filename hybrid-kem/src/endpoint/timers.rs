//! Deadlines: resending, giving up, dialling and wiping.

use super::Endpoint;
use super::handshake::{Purpose, Stage};
use crate::event::bump;
use crate::exchange::Tick;
use crate::provider::Provider;
use crate::storage::{Index, Kind, Storage, Table};
use crate::{Event, Failure, Instant, Observation, RekeyPolicy};

impl<P: Provider, S: Storage, R: RekeyPolicy> Endpoint<'_, P, S, R> {
    /// When to call [`handle_timeout`](Self::handle_timeout), which may be at once. Any other call
    /// may move it. Calling early is harmless.
    pub fn next_deadline(&self) -> Option<Instant> {
        let firsts = [
            self.peer_index.first(Kind::Timer),
            self.handshake_index.first(Kind::Timer),
        ];
        firsts
            .into_iter()
            .flatten()
            .map(|entry| Instant::from_millis(entry.key))
            .min()
    }

    /// Runs every timer that is due, once. It does no KEM work.
    #[inline(never)]
    pub fn handle_timeout(&mut self, now: Instant) {
        self.context.advance(now);
        let now = self.context.now.as_millis();
        // Each tick moves its row's deadline past now, or frees the row. The bounds only make that
        // certain whatever a policy answers.
        for _ in 0..self.workspaces.used() {
            let Some(due) = self
                .handshake_index
                .first(Kind::Timer)
                .filter(|it| it.key <= now)
            else {
                break;
            };
            self.tick_handshake(due.row);
        }
        for _ in 0..self.peers.used() {
            let Some(due) = self
                .peer_index
                .first(Kind::Timer)
                .filter(|it| it.key <= now)
            else {
                break;
            };
            self.tick_peer(due.row);
        }
    }

    fn tick_handshake(&mut self, row: u32) -> Option<()> {
        let handshake = self.workspaces.get_mut(row)?.handshake.as_mut()?;
        let over = self.context.now >= handshake.ends_at(&self.context);
        match if over {
            Tick::Failed
        } else {
            handshake.flights.tick(self.context.now)
        } {
            Tick::Wait => {}
            Tick::Resend => {
                // Only fleet message 3 goes out alone: the slot is open by then.
                handshake.lead =
                    handshake.purpose == Purpose::Attempt && handshake.flights.written() != 3;
                bump(&mut self.stats.resends);
            }
            Tick::Failed => return self.give_up(row),
        }
        self.settle_handshake(row);
        Some(())
    }

    fn give_up(&mut self, row: u32) -> Option<()> {
        let handshake = self.handshake(row)?;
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
        if let Some(state) = self.peer_mut(row)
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
            .and_then(|state| state.as_mut()?.session.as_mut())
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
            .peer(row)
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
        if let Some(Some(state)) = self.peers.get_mut(row)
            && state.filing.deadline <= now
        {
            let later = super::filing::Filing {
                deadline: now.plus(1),
                ..state.filing
            };
            state.filing.update(&mut self.peer_index, row, later);
        }
    }
}
