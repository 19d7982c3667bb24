//! Moving a peer's session into retained RAM and back.

use super::PeerLink;
use crate::node::Node;
use crate::provider::Provider;
use crate::session::{NodeState, Session};
use crate::storage::{List, Storage};
use crate::{Instant, RekeyPolicy, ResumeError, Retained};

impl<'k, P: Provider, S: Storage, R: RekeyPolicy> PeerLink<'k, P, S, R> {
    pub(crate) fn is_idle(&self, node: &Node<'k, P, S, R>) -> bool {
        self.dial_deadline(node) > node.context.now
            && self.session.as_ref().is_none_or(Session::is_idle)
    }

    /// Returns whether there was a session to store.
    pub(crate) fn suspend(
        &mut self,
        node: &mut Node<'k, P, S, R>,
        retained: &mut Retained<'_>,
    ) -> bool {
        self.end_handshakes(node, None);
        retained.save_policy(&mut self.settings.policy, node.context.reading());
        node.trust.calendar.suspend(node.context.now);
        let state = NodeState {
            unix_time: node.trust.calendar.read(node.context.now),
            silence_owed: node.pacer.owed(node.context.now),
        };
        let session = self.session.as_ref().filter(|it| it.closing().is_none());
        let keys = session.and_then(|it| self.key_set(it.binding().key_set));
        let stored = session.zip(keys).and_then(|(session, keys)| {
            let hash = node.provider.hash();
            retained
                .store(hash, session, self.id(), keys, &state, &node.context)
                .ok()
        });
        if let (None, Some(keys)) = (stored, self.keys.items().first()) {
            retained.store_without_session(node.provider.hash(), keys, &state);
        }
        // Nothing is sealed between these two, so the snapshot's counters are the last.
        self.session = None;
        self.dialler.suspend();
        stored.is_some()
    }

    /// Dials again, with or without a session; after a sleep that nobody measured, always without. The
    /// caller erases the snapshot before any record is sealed or opened.
    pub(crate) fn resume(
        &mut self,
        node: &mut Node<'k, P, S, R>,
        now: Instant,
        retained: &Retained<'_>,
        slept: Option<u64>,
    ) -> Result<(), ResumeError> {
        if self.session.is_some() {
            return Err(ResumeError::AlreadyUp);
        }
        let (measured, slept) = (slept.is_some(), slept.unwrap_or(0));
        node.context.restart(now);
        self.dialler.restart();
        retained.restore_policy(&mut self.settings.policy, now, slept);
        let (id, keys, mut state) = (self.id(), self.keys.items(), NodeState::default());
        let loaded = retained.load(
            &mut node.provider,
            id,
            keys,
            slept,
            &node.context,
            &mut state,
        );
        node.trust
            .calendar
            .resume(node.context.now, state.unix_time, slept);
        if state.silence_owed > 0 {
            node.pacer
                .owe(state.silence_owed.saturating_sub(slept), &node.context);
        }
        if !measured {
            return Err(ResumeError::Empty);
        }
        let session = self.session.insert(loaded?);
        let (limit, key_age) = (
            session
                .hard_limit(&node.context)
                .or_else(|| session.peer_limit(&node.context)),
            session.info(node.context.now).key_age,
        );
        if let Err(reason) = limit.map_or_else(|| self.check_session(node), Err) {
            self.session = None;
            return Err(ResumeError::Ended(reason));
        }
        self.settings.policy.resumed(now, key_age);
        self.set_limits(node);
        self.end_handshakes(node, None);
        let can_dial = self.settings.dial.is_some();
        if self
            .session
            .as_mut()
            .is_some_and(|it| it.wake(can_dial, &node.context))
        {
            self.on_exchange_failed(node);
        }
        Ok(())
    }
}
