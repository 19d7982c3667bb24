//! Moving a peer's session into retained RAM and back.

use super::PeerLink;
use crate::node::Node;
use crate::provider::Provider;
use crate::session::Session;
use crate::storage::{List, Storage};
use crate::{Instant, RekeyPolicy, ResumeError, Retained};

impl<'k, P: Provider, S: Storage, R: RekeyPolicy> PeerLink<'k, P, S, R> {
    pub(crate) fn is_idle(&self, node: &Node<'k, P, S, R>) -> bool {
        node.handshakes.of_peer(self.id(), None).is_none()
            && self.session.as_ref().is_none_or(Session::is_idle)
    }

    /// Returns whether there was a session to store.
    pub(crate) fn suspend(
        &mut self,
        node: &mut Node<'k, P, S, R>,
        retained: &mut Retained<'_>,
    ) -> bool {
        self.end_handshakes(node, None);
        let session = self.session.as_ref().filter(|it| it.closing().is_none());
        let keys = session.and_then(|it| {
            self.keys
                .items()
                .get(self.position_of(it.binding().key_set)?)
        });
        let stored = session
            .zip(keys)
            .map(|(session, keys)| retained.store(session, self.id(), keys, &node.context));
        // Nothing is sealed between these two, so the snapshot's counters are the last.
        self.session = None;
        self.dialler.stop();
        stored.is_some()
    }

    /// The caller erases the snapshot before any record is sealed or opened.
    pub(crate) fn resume(
        &mut self,
        node: &mut Node<'k, P, S, R>,
        now: Instant,
        retained: &Retained<'_>,
        slept: u64,
    ) -> Result<(), ResumeError> {
        if self.session.is_some() {
            return Err(ResumeError::AlreadyUp);
        }
        if now < node.context.now {
            // The link stayed in RAM but its clock began again, so nothing dated by the old one may stay.
            self.end_handshakes(node, None);
            if let Some(seconds) = node.trust.unix_time(node.context.now) {
                node.trust.set_unix_time(now, seconds);
            }
            (node.context.now, self.last_cookie) = (now, Instant::ZERO);
        }
        node.context.advance(now);
        self.dialler.restart();
        let (id, keys) = (self.id(), self.keys.items());
        let session = self.session.insert(retained.load(
            &mut node.provider,
            id,
            keys,
            slept,
            &node.context,
        )?);
        let limit = session.hard_limit(&node.context);
        if let Err(reason) = limit.map_or_else(|| self.check_session(node), Err) {
            self.session = None;
            return Err(ResumeError::Ended(reason));
        }
        self.settings.policy.key_changed(node.context.now);
        self.end_handshakes(node, None);
        Ok(())
    }
}
