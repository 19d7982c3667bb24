//! Carries out the rekeys that `session::rekey` decides: finds each a handshake buffer, routes its
//! fragments, and changes the epoch. The rule numbers are those of `docs/reference/protocol.md`.

use super::PeerLink;
use crate::context::Context;
use crate::handshake::{Handshake, fits};
use crate::node::Node;
use crate::noise::Layout;
use crate::provider::{BackendError, CipherBackend, Provider, narrow};
use crate::session::{Epoch, Init, Session};
use crate::storage::{HandshakeIndex, Storage};
use crate::wire::{Lacking, Piece};
use crate::{DropReason, Event, Failure, RekeyPolicy, RekeyReason, SendError};

impl<'k, P: Provider, S: Storage, R: RekeyPolicy> PeerLink<'k, P, S, R> {
    /// The application asks for a rekey.
    pub(crate) fn rekey(&mut self, context: &Context) -> Result<(), SendError> {
        let session = self.session.as_mut().ok_or(SendError::NotConnected)?;
        session.ask_for_rekey(Some(RekeyReason::Application));
        session.start_exchange(false, context);
        Ok(())
    }

    /// Rule 1: starts the leader's INIT, if its time has come.
    pub(super) fn start_init(&mut self, node: &mut Node<'k, P, S, R>) {
        if let Some(session) = &mut self.session
            && session.rekey().init_at() <= node.context.now
            && let Some(epoch) = session.propose_epoch(&node.context)
        {
            self.begin_rekey(node, epoch);
        }
    }

    /// Finds a buffer for a rekey, having checked that the peer's credential still holds.
    fn begin_rekey(&mut self, node: &mut Node<'k, P, S, R>, epoch: u16) {
        let id = self.id();
        let session = match (self.check_session(node), &mut self.session) {
            (Ok(()), Some(session)) => session,
            (Ok(()), None) => return,
            (Err(reason), _) => return self.end_session(node, reason),
        };
        // Under a shared root anyone can hold a slot in this peer's name, and under any root the peer
        // may have abandoned one. Neither must keep the real peer, while it answers, from its rekey.
        if let Some((index, slot)) = node.handshakes.cold_start(id)
            && (slot.is_shared_slot() || slot.is_stalled_slot(&node.context))
            && !session.is_unanswered()
            && !node.handshakes.has_room(&node.context.config)
        {
            node.end_handshake(index, Some(Failure::Evicted));
        }
        if node.handshakes.has_room(&node.context.config) {
            // A leader that breaks rule 1's pace is still served, but queues with the newcomers.
            let urgent = session.rekey().keeps_pace(&node.context);
            let (binding, current) = (*session.binding(), session.epochs().current());
            let rekey = Handshake::rekey(
                id,
                binding,
                current,
                epoch,
                urgent,
                node.provider.hash(),
                &node.context,
            );
            if let Some(index) = node.handshakes.begin(rekey) {
                session.rekey_began(index, epoch, node.context.now);
            }
        }
    }

    /// Frees the buffer of the rekey under way, if there is one.
    pub(super) fn end_rekey(&mut self, node: &mut Node<'k, P, S, R>, failure: Option<Failure>) {
        if let Some(rekey) = self.session.as_ref().map(Session::rekey)
            && let Some(index) = rekey.handshake()
        {
            // A follower that has answered keeps `next`, and only loses the means to repeat RESP.
            self.end_handshake(node, index, failure.filter(|_| !rekey.has_answered()));
        }
    }

    /// Gives the rekey's buffer up for a cold start.
    pub(crate) fn evict_rekey(&mut self, node: &mut Node<'k, P, S, R>) {
        self.end_rekey(node, Some(Failure::Evicted));
    }

    pub(crate) fn on_rekey_timeout(&mut self, node: &mut Node<'k, P, S, R>) {
        if self.session.as_ref().is_some_and(|it| it.binding().leader) {
            self.end_rekey(node, None);
            self.on_rekey_failed(node);
        } else {
            self.end_rekey(node, Some(self.likely_cause(&node.context)));
        }
    }

    /// The leader's INIT or the follower's REQUEST has run out of time. A peer that was heard
    /// meanwhile is there, so it is not dialled.
    pub(super) fn on_rekey_failed(&mut self, node: &mut Node<'k, P, S, R>) {
        let cause = self.likely_cause(&node.context);
        node.emit(self.id(), Event::RekeyFailed(cause));
        if cause == Failure::PeerSilent {
            self.on_exchange_failed(node);
        }
    }

    fn likely_cause(&self, context: &Context) -> Failure {
        match self
            .session
            .as_ref()
            .is_some_and(|it| it.was_heard(context))
        {
            true => Failure::FragmentsLost,
            false => Failure::PeerSilent,
        }
    }

    /// The leader is retransmitting INIT, and the peer has been silent since the last time.
    pub(crate) fn on_silent_rekey(&mut self, context: &Context) {
        if let Some(session) = &mut self.session {
            session.on_silent_rekey(context);
        }
        self.ask(context);
    }

    /// The layout of INIT and RESP, if this node receives the message with this number.
    fn rekey_layout(&self, number: u8) -> Option<Layout> {
        let binding = self.session.as_ref()?.binding();
        let received = if binding.leader { 2 } else { 1 };
        (number == received).then(|| Layout::of(narrow::<P>(binding.suite.for_rekey())))
    }

    /// The handshake that the peer's packet for `epoch` belongs to. At the follower that follows
    /// rule 2, and may begin one; the leader has only the one that it has open (rule 3).
    fn rekey_for(&mut self, node: &mut Node<'k, P, S, R>, epoch: u16) -> Option<HandshakeIndex> {
        if let Some(follower) = self.session.as_mut().filter(|it| !it.binding().leader) {
            match follower.on_init(epoch, &mut node.context) {
                Init::Stale => return None,
                Init::Current => {}
                Init::Newer { answered } => {
                    self.end_rekey(node, (!answered).then_some(Failure::FragmentsLost))
                }
            }
            if self.session.as_ref()?.rekey().may_answer() {
                self.begin_rekey(node, epoch);
            }
        }
        self.session.as_ref()?.rekey().handshake_for(epoch)
    }

    pub(super) fn on_rekey_missing(
        &mut self,
        node: &mut Node<'k, P, S, R>,
        epoch: u16,
        lacking: &Lacking<'_>,
    ) {
        // A node lacks the message that the other one sends. The leader's MISSING may be all of a
        // rekey that gets through a narrow path, so it opens one as a fragment does.
        if self
            .rekey_layout(3_u8.wrapping_sub(lacking.number))
            .is_some()
            && let Some(index) = self.rekey_for(node, epoch)
            && let Some(Ok(size)) = node.handshakes.update(index, |rekey, _| {
                rekey
                    .on_lacking(lacking, &mut node.context)
                    .map(|()| rekey.binding().path.mtu)
            })
        {
            self.narrow_path(node, size);
        }
    }

    pub(crate) fn narrow_path(&mut self, node: &mut Node<'k, P, S, R>, size: u16) {
        if self
            .session
            .as_mut()
            .is_some_and(|it| it.narrow_path(size, node.context.now))
        {
            node.emit(self.id(), Event::PathMtu(size));
        }
    }

    pub(super) fn on_rekey_fragment(
        &mut self,
        node: &mut Node<'k, P, S, R>,
        epoch: u16,
        piece: &Piece<'_>,
    ) {
        let layout = self.rekey_layout(piece.number);
        if layout.is_some_and(|layout| fits(&layout, piece.number, piece.offset, piece.data.len()))
            && let Some(index) = self.rekey_for(node, epoch)
        {
            let context = &mut node.context;
            node.handshakes.update(index, |rekey, buffer| {
                rekey.on_piece(piece, buffer.as_mut(), context)
            });
        }
    }

    /// The end of a rekey's Noise handshake: rule 3 at the leader, the rest of rule 2 at the follower.
    pub(crate) fn on_rekey_done(
        &mut self,
        node: &mut Node<'k, P, S, R>,
        epoch: Result<&Epoch, Failure>,
    ) -> Result<(), Failure> {
        match self.session.as_mut().filter(|it| !it.binding().leader) {
            Some(follower) => {
                follower.rekey_answered(epoch.ok());
                epoch.map(drop)
            }
            None => self.switch(node, epoch?).map_err(Failure::Backend),
        }
    }

    /// Rule 4: a valid record in `next` shows that the leader has these keys.
    pub(super) fn promote(&mut self, node: &mut Node<'k, P, S, R>) -> Result<(), DropReason> {
        P::Cipher::handling_keys(|| {
            let next = self
                .session
                .as_ref()
                .and_then(|it| it.epochs().next().cloned());
            self.switch(node, &next.ok_or(DropReason::UnknownEpoch)?)
                .map_err(|_| DropReason::Backend)
        })
    }

    fn switch(&mut self, node: &mut Node<'k, P, S, R>, epoch: &Epoch) -> Result<(), BackendError> {
        if let Some(session) = &mut self.session {
            let reason = session.switch(node.provider.cipher(), epoch)?;
            if let Some(index) = session.rekey().handshake() {
                node.end_handshake(index, None);
                session.rekey_ended();
            }
            if session.binding().leader {
                session.start_exchange(false, &node.context);
            }
            self.settings.policy.key_changed(node.context.reading());
            node.emit(
                self.id(),
                Event::Rekeyed {
                    epoch: epoch.number,
                    reason,
                },
            );
        }
        Ok(())
    }
}
