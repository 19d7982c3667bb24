//! Moving a session into retained RAM and back.

use super::Endpoint;
use crate::provider::Provider;
use crate::storage::{List, Storage, Table};
use crate::{Instant, NodeId, RekeyPolicy, ResumeError, Retained};

impl<P: Provider, S: Storage, R: RekeyPolicy> Endpoint<'_, P, S, R> {
    pub(crate) fn is_idle(&self, peer: NodeId) -> bool {
        let session = self
            .peer_row(peer)
            .and_then(|row| self.peers.get(row)?.session.as_ref());
        self.handshakes.find_id(peer, 0).is_none()
            && session.is_none_or(|session| session.is_idle())
    }

    pub(crate) fn suspend(
        &mut self,
        now: Instant,
        peer: NodeId,
        retained: &mut Retained<'_>,
    ) -> Option<()> {
        self.context.advance(now);
        retained.erase();
        self.end_handshakes(peer, None);
        let row = self.peer_row(peer)?;
        let state = self.peers.get_mut(row)?;
        let session = state
            .session
            .as_ref()
            .filter(|session| session.closing.is_none());
        let stored = session.and_then(|session| {
            let keys = state
                .keys
                .items()
                .iter()
                .find(|keys| keys.id == session.binding.key_set)?;
            retained.store(session, peer, keys, &self.context);
            Some(())
        });
        // Nothing is sealed between these two, so the snapshot's counters are the last.
        (state.session, state.dial_at) = (None, Instant::NEVER);
        self.settle_peer(row);
        stored
    }

    pub(crate) fn resume(
        &mut self,
        now: Instant,
        peer: NodeId,
        retained: &mut Retained<'_>,
        slept: u64,
    ) -> Result<(), ResumeError> {
        if now < self.context.now && self.session(peer).is_none() {
            self.restart_clock(now, peer);
        }
        self.context.advance(now);
        let row = self.peer_row(peer).ok_or(ResumeError::KeysRemoved);
        let loaded = row.and_then(|row| self.load(row, retained, slept));
        // No record is sealed or opened before this.
        retained.erase();
        let row = row?;
        let outcome = loaded.and_then(|()| {
            let limit = self
                .peers
                .get(row)
                .and_then(|state| state.session.as_ref()?.hard_limit(&self.context));
            limit
                .map_or_else(|| self.verdict(row), Err)
                .map_err(ResumeError::Ended)
        });
        match (outcome, self.peers.get_mut(row)) {
            (Ok(()), _) => self.end_handshakes(peer, None),
            (Err(ResumeError::Ended(_)), Some(state)) => state.session = None,
            _ => {}
        }
        self.settle_peer(row);
        outcome
    }

    /// The link stayed in RAM but its clock began again, so nothing dated by the old one may stay.
    fn restart_clock(&mut self, now: Instant, peer: NodeId) {
        self.end_handshakes(peer, None);
        self.calendar = self.unix_time().map(|seconds| (seconds, now));
        (self.context.now, self.context.boot_secret) = (now, None);
        if let Some(state) = self.peer_row(peer).and_then(|row| self.peers.get_mut(row)) {
            state.last_cookie = Instant::ZERO;
        }
    }

    fn load(&mut self, row: u32, retained: &Retained<'_>, slept: u64) -> Result<(), ResumeError> {
        let state = self.peers.get_mut(row).ok_or(ResumeError::KeysRemoved)?;
        if state.session.is_some() {
            return Err(ResumeError::AlreadyUp);
        }
        state.dial_at = Instant::ZERO;
        state.session = Some(retained.load(
            &mut self.provider,
            state.id(),
            state.keys.items(),
            slept,
            &self.context,
        )?);
        state.policy().key_changed(self.context.now);
        Ok(())
    }
}
