//! The in-band rekey. The rule numbers are those of `docs/protocol.md`.

use super::Endpoint;
use super::handshake::{Handshake, Purpose, Stage};
use crate::config::Span;
use crate::flights::{Piece, fits};
use crate::keys::KeyKind;
use crate::noise::{Layout, Noise};
use crate::provider::{BackendError, Provider, narrow};
use crate::secret::Secret;
use crate::session::Epoch;
use crate::storage::{Storage, Table};
use crate::time::Since;
use crate::{
    DownReason, DropReason, Event, Failure, Instant, NodeId, RekeyPolicy, RekeyReason, SendError,
    bytes,
};

impl<P: Provider, S: Storage, R: RekeyPolicy> Endpoint<'_, P, S, R> {
    /// Makes a rekey due, whichever node leads. It stays due until the epoch changes, and data
    /// flows throughout.
    ///
    /// # Errors
    /// If there is no session.
    pub fn rekey(&mut self, now: Instant, peer: NodeId) -> Result<(), SendError> {
        self.context.advance(now);
        let row = self.peer_row(peer).ok_or(SendError::NotConnected)?;
        let session = self
            .peers
            .get_mut(row)
            .and_then(|state| state.session.as_mut());
        let session = session.ok_or(SendError::NotConnected)?;
        session.due.get_or_insert(RekeyReason::Application);
        session.stir(false, &self.context);
        self.settle_peer(row);
        Ok(())
    }

    pub(super) fn on_request(&mut self, row: u32) {
        if let Some(session) = self
            .session_mut(row)
            .filter(|it| it.binding.leader && it.rekey.is_none())
        {
            session.due.get_or_insert(RekeyReason::Peer);
        }
    }

    /// Rule 1, once the session says that its time has come.
    pub(super) fn start_init(&mut self, row: u32) -> Option<()> {
        let retry = self.context.after(Span::Retry);
        let session = self.session_mut(row)?;
        let Some(epoch) = session.top.checked_add(1) else {
            (session.closing, session.init_at) = (Some(DownReason::EpochsUsedUp), Instant::NEVER);
            return None;
        };
        session.init_at = retry;
        self.begin_rekey(row, epoch)?;
        let session = self.session_mut(row)?;
        (session.top, session.init_at) = (epoch, Instant::NEVER);
        Some(())
    }

    /// Finds a buffer for a rekey, having checked that the peer's credential still holds.
    #[inline(never)]
    fn begin_rekey(&mut self, row: u32, epoch: u16) -> Option<u32> {
        if let Err(reason) = self.verdict(row) {
            self.end_session(row, reason);
            return None;
        }
        let state = self.peers.get(row)?;
        let (peer, answering) = (state.id(), !state.session.as_ref()?.unanswered);
        // Under a shared root anyone can hold a slot in this peer's name. That must not keep the
        // real peer, while it answers, from its rekey.
        if let (false, true, Some(slot)) = (
            self.has_room_for_handshake(),
            answering,
            self.cold_start(peer),
        ) && let Some((false, _)) = self.handshakes.get(slot)?.slot()
        {
            self.fail_handshake(slot, Failure::Evicted);
        }
        let session = self
            .peers
            .get(row)?
            .session
            .as_ref()
            .filter(|_| self.has_room_for_handshake())?;
        let (binding, keys) = (session.binding, &session.current.keys);
        let prologue: [u8; 48] = bytes::join![
            *b"pqlink1 rekey",
            [binding.suite.to_byte()],
            keys.h,
            epoch.to_be_bytes()
        ];
        let psk = KeyKind::Psk(Secret(keys.chain));
        let stage = Stage::Noise(Noise::new(
            binding.suite.for_rekey(),
            binding.leader,
            &prologue,
            &psk,
        ));
        let mut handshake = Handshake::new(
            peer,
            Purpose::Rekey { epoch },
            binding,
            stage,
            &self.context,
        );
        // A leader that breaks rule 1's pace is still served, but queues with the newcomers.
        let (now, gap) = (self.context.now, self.context.config.span(Span::RekeyGap));
        handshake.urgent = session
            .last_init
            .is_none_or(|last| last.age(now) >= gap / 2);
        let rekey = self.begin_handshake(handshake);
        let session = self.session_mut(row)?;
        (session.rekey, session.last_init) = (rekey, Some(Since::now(now)));
        rekey
    }

    pub(super) fn on_rekey_fragment(
        &mut self,
        row: u32,
        epoch: u16,
        piece: &Piece<'_>,
    ) -> Option<()> {
        let session = self.session_mut(row)?;
        let (leader, suite) = (session.binding.leader, session.binding.suite.for_rekey());
        let layout = Layout::of(narrow::<P>(suite));
        if piece.number != if leader { 2 } else { 1 }
            || !fits(&layout, piece.number, piece.offset, piece.data.len())
        {
            return None;
        }
        // Rule 3: the leader hears only of its open attempt, which is for `top`.
        let rekey = if leader {
            session.rekey.filter(|_| epoch == session.top)?
        } else {
            self.follow(row, epoch)?
        };
        self.handshakes
            .get(rekey)?
            .flights
            .check(piece.number, piece.offset, piece.data.len())
            .ok()?;
        self.store(rekey, piece);
        Some(())
    }

    /// Rule 2: the row in which the follower gathers or answers INIT for `epoch`, if it should.
    fn follow(&mut self, row: u32, epoch: u16) -> Option<u32> {
        let session = self.peers.get_mut(row)?.session.as_mut()?;
        if epoch < session.top || epoch <= session.current.number {
            return None;
        }
        session.note_init(&mut self.context);
        if epoch > session.top {
            (session.top, session.answered, session.next) = (epoch, false, None);
            let stale = session.rekey;
            stale
                .into_iter()
                .for_each(|stale| self.end_handshake(stale));
        }
        // A second encapsulation would make a second key for one epoch number.
        let session = self.session_mut(row)?;
        if session.rekey.is_some() || session.answered {
            session.rekey
        } else {
            self.begin_rekey(row, epoch)
        }
    }

    /// The end of a rekey's Noise handshake: rule 3 at the leader, the rest of rule 2 at the follower.
    pub(super) fn rekey_done(
        &mut self,
        rekey: u32,
        epoch: Result<&Epoch, Failure>,
    ) -> Result<(), Failure> {
        let Some(row) = self
            .handshakes
            .get(rekey)
            .and_then(|it| self.peer_row(it.peer))
        else {
            return Ok(());
        };
        let Some(session) = self.session_mut(row) else {
            return Ok(());
        };
        if session.binding.leader {
            self.switch(row, epoch?).map_err(Failure::Backend)?;
        } else {
            session.answered = true;
            session.next = Some(epoch?.clone());
            self.handshakes
                .get_mut(rekey)
                .into_iter()
                .for_each(|handshake| handshake.stage.clear());
        }
        self.settle_peer(row);
        Ok(())
    }

    /// Rule 4: a valid record in `next` shows that the leader has these keys.
    #[inline(never)]
    pub(super) fn promote(&mut self, row: u32) -> Result<(), DropReason> {
        let next = self
            .session_mut(row)
            .and_then(|it| it.next.clone())
            .ok_or(DropReason::UnknownEpoch)?;
        self.switch(row, &next).map_err(|_| DropReason::Backend)
    }

    fn switch(&mut self, row: u32, epoch: &Epoch) -> Result<(), BackendError> {
        let Some(state) = self.peers.get_mut(row) else {
            return Ok(());
        };
        let Some(session) = &mut state.session else {
            return Ok(());
        };
        let reason = session.switch(self.provider.cipher(), epoch)?;
        let rekey = session.rekey.take();
        if session.binding.leader {
            session.stir(false, &self.context);
        }
        state.policy().key_changed(self.context.now);
        let peer = state.id();
        rekey
            .into_iter()
            .for_each(|rekey| self.end_handshake(rekey));
        self.emit(
            peer,
            Event::Rekeyed {
                epoch: epoch.number,
                reason,
            },
        );
        Ok(())
    }
}
