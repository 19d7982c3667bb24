//! Dialling a peer, and finding out when to dial it again.

use super::PeerLink;
use crate::context::Context;
use crate::handshake::Handshake;
use crate::keys::KeySetId;
use crate::node::Node;
use crate::provider::Provider;
use crate::storage::{HandshakeIndex, List, Storage};
use crate::wire::{Answer, Cookie};
use crate::{DropReason, Event, Instant, RekeyPolicy};

impl<'k, P: Provider, S: Storage, R: RekeyPolicy> PeerLink<'k, P, S, R> {
    /// When a new handshake is wanted, whatever is under way.
    fn dial_wanted(&self, context: &Context) -> Instant {
        match (self.settings.dial, &self.session) {
            (None, _) => Instant::NEVER,
            (Some(_), None) => Instant::ZERO,
            (Some(address), Some(session)) => session.redial_at(address, context),
        }
    }

    /// When to dial. Never while the peer has an attempt or a slot, so that both nodes see their
    /// sessions come up in the same order.
    pub(super) fn dial_deadline(&self, node: &Node<'k, P, S, R>) -> Instant {
        match self.dial_wanted(&node.context) {
            wanted
                if wanted == Instant::NEVER || node.handshakes.cold_start(self.id()).is_some() =>
            {
                Instant::NEVER
            }
            wanted => self.dialler.deadline(wanted),
        }
    }

    pub(super) fn start_attempt(&mut self, node: &mut Node<'k, P, S, R>) {
        self.dialler.on_attempt(&node.context);
        if !node.handshakes.allows_attempt(&node.context.config) {
            return;
        }
        // A cold start is the way out when rekeys fail, so it takes their buffer if it must.
        if !node.handshakes.has_room(&node.context.config) {
            self.evict_rekey(node);
        }
        if let (true, Some(address), Some(keys)) = (
            node.handshakes.has_room(&node.context.config),
            self.settings.dial,
            self.dialler.offered(self.keys.items()),
        ) {
            node.handshakes
                .begin(Handshake::attempt(self.id(), address, keys, &node.context));
        }
    }

    /// The session has proved to be alive, so an attempt that doubted it ends: under a shared root any
    /// member can forge GONE. One that has sent CONFIRM goes on, since the peer may have changed over.
    #[cold]
    pub(super) fn cancel_attempt(&mut self, node: &mut Node<'k, P, S, R>) {
        if self.settings.dial.is_some()
            && let Some((index, attempt)) = node.handshakes.cold_start(self.id())
            && attempt.is_attempt()
            && attempt.epoch().is_none()
            && self.dial_wanted(&node.context) > node.context.now
        {
            self.end_handshake(node, index, None);
        }
    }

    /// Signs a HELLO or QUERY under this key set or else, for a HELLO, the one whose turn it is.
    pub(crate) fn sign(
        &mut self,
        hash: &mut P::Hash,
        packet: &mut [u8],
        key_set: Option<KeySetId>,
    ) -> Option<()> {
        let keys = match key_set {
            Some(id) => self.key_set(id)?,
            None => {
                let keys = self.dialler.offered(self.keys.items())?;
                self.dialler.on_hello();
                keys
            }
        };
        // Both packets have the suite after their type.
        *packet.get_mut(1)? = keys.suite.to_byte();
        keys.dial_gate().sign(hash, packet, &[]).ok()
    }

    pub(crate) fn on_cookie(
        &mut self,
        node: &mut Node<'k, P, S, R>,
        attempt: HandshakeIndex,
        cookie: &Cookie,
        datagram: &[u8],
    ) -> Result<(), DropReason> {
        let (sets, hash, context) = (self.keys.items(), node.provider.hash(), &node.context);
        let position = node.handshakes.update(attempt, |it, _| {
            it.on_cookie(cookie, datagram, sets, hash, context)
        });
        // If this attempt fails, the next begins with another key set.
        self.dialler
            .offer_next(position.ok_or(DropReason::UnknownSession)?? + 1);
        Ok(())
    }

    /// Something is being retransmitted in the session. Only a node that can dial has a use for GONE.
    pub(super) fn ask(&mut self, context: &Context) {
        if let (Some(session), Some(_)) = (&mut self.session, self.settings.dial) {
            session.ask(context);
        }
    }

    /// A layer above is retransmitting.
    pub(crate) fn await_answer(&mut self, context: &Context) {
        if let Some(session) = &mut self.session {
            session.probe(context);
        }
        self.ask(context);
    }

    /// Takes HERE or GONE for `attempt`, or else for the session. Neither ends anything.
    pub(crate) fn on_answer(
        &mut self,
        node: &mut Node<'k, P, S, R>,
        attempt: Option<HandshakeIndex>,
        answer: &Answer,
        datagram: &[u8],
    ) -> Result<(), DropReason> {
        let (id, context, &Answer { here, age, .. }) = (self.id(), &node.context, answer);
        let asked = match (
            attempt.and_then(|index| node.handshakes.get(index)),
            &self.session,
        ) {
            (Some(attempt), _) => attempt.asked(age, context).zip(Some(attempt.binding())),
            (None, Some(session)) => session.asked(id, age, context).zip(Some(session.binding())),
            (None, None) => None,
        };
        let (query, binding) = asked.ok_or(DropReason::Duplicate)?;
        let keys = self.key_set(binding.key_set).ok_or(DropReason::BadTag)?;
        keys.dial_gate()
            .check(node.provider.hash(), datagram, &query.body())?;
        if let Some(index) = attempt {
            node.handshakes
                .update(index, |it, _| it.on_answer(here, age, context));
        } else if self
            .session
            .as_mut()
            .is_some_and(|it| it.on_answer(here, age, context))
        {
            node.emit(id, Event::SessionLost);
        }
        Ok(())
    }

    pub(super) fn on_exchange_failed(&mut self, node: &mut Node<'k, P, S, R>) {
        if self
            .session
            .as_mut()
            .is_some_and(|it| it.on_exchange_failed(&node.context))
        {
            node.emit(self.id(), Event::Unanswered);
        }
    }
}
