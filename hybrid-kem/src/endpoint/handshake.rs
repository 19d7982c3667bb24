//! A handshake's row, from its opening to the session that it brings up.

use super::Endpoint;
use super::filing::Filing;
use crate::config::Span;
use crate::context::Context;
use crate::flights::{Flights, Piece};
use crate::mac::MacKey;
use crate::noise::Noise;
use crate::provider::sizes::Buffer;
use crate::provider::{BackendError, HandshakeBuffer, Provider};
use crate::session::{Binding, Epoch, Parts, Session};
use crate::storage::{Index, Kind, Storage, Table, Vacant};
use crate::vault::Vault;
use crate::wire::{Fragment, Header};
use crate::{DropReason, Event, Failure, Instant, NodeId, RekeyPolicy};

/// The buffer holds only what crosses the wire or is public, so it is not wiped.
pub(super) struct Workspace<'k, P: Provider> {
    pub(super) handshake: Option<Handshake<'k, P>>,
    pub(super) buffer: HandshakeBuffer<P>,
}

impl<P: Provider> Vacant for Workspace<'_, P> {
    const VACANT: Self = Self {
        handshake: None,
        buffer: Buffer::ZERO,
    };
}

pub(super) struct Handshake<'k, P: Provider> {
    pub(super) peer: NodeId,
    pub(super) purpose: Purpose,
    pub(super) binding: Binding,
    pub(super) opened: Instant,
    pub(super) serial: u32,
    /// Empty while the Noise state is away as [`Work`](super::Work), and once a follower has
    /// nothing left to do but repeat its reply.
    pub(super) stage: Vault<Stage<'k, P>>,
    /// The stage waits for KEM work, not for the peer.
    pub(super) ready: bool,
    /// That work goes before the cold starts'.
    pub(super) urgent: bool,
    pub(super) flights: Flights,
    /// The initiator's HELLO, OPEN or CONFIRM is waiting to be sent.
    pub(super) lead: bool,
    /// `Kf`, once there is a cookie.
    pub(super) fragment_key: Option<MacKey>,
    /// What the initiator repeats in OPEN: HELLO's `mtu_i` and `nonce`, and COOKIE's `t`.
    pub(super) offer: (u16, [u8; 8], u32),
    pub(super) filing: Filing,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// This node dialled.
    Attempt,
    /// This node accepted an OPEN whose cookie was made at `clock`.
    Slot { private: bool, clock: Instant },
    /// A rekey that makes this epoch.
    Rekey { epoch: u16 },
}

pub(super) enum Stage<'k, P: Provider> {
    /// An attempt that has yet to draw its nonce and session id.
    Fresh,
    Hello,
    Noise(Noise<'k, P>),
    /// Epoch 0, until the first valid record under it.
    Keyed(Epoch),
}

impl<'k, P: Provider> Handshake<'k, P> {
    pub(super) fn new(
        peer: NodeId,
        purpose: Purpose,
        binding: Binding,
        stage: Stage<'k, P>,
        context: &Context,
    ) -> Self {
        let (suite, opener) = match purpose {
            Purpose::Rekey { .. } => (binding.suite.for_rekey(), binding.leader),
            _ => (binding.suite, binding.initiator),
        };
        Self {
            peer,
            purpose,
            binding,
            opened: context.now,
            serial: 0,
            stage: Vault::new(stage),
            ready: opener,
            urgent: false,
            flights: Flights::new(suite, opener, context),
            lead: false,
            fragment_key: None,
            offer: (binding.mtu, [0; 8], 0),
            filing: Filing::NONE,
        }
    }

    pub(super) fn is_rekey(&self) -> bool {
        matches!(self.purpose, Purpose::Rekey { .. })
    }

    /// Progress prolongs an answering node's row only so far, or the peer could keep it for ever.
    pub(super) fn ends_at(&self, context: &Context) -> Instant {
        let opener = if self.is_rekey() {
            self.binding.leader
        } else {
            self.binding.initiator
        };
        if opener {
            Instant::NEVER
        } else {
            self.opened.plus(context.config.span(Span::SlotLife))
        }
    }
}

impl<'k, P: Provider, S: Storage, R: RekeyPolicy> Endpoint<'k, P, S, R> {
    pub(super) fn handshake(&self, row: u32) -> Option<&Handshake<'k, P>> {
        self.workspaces.get(row)?.handshake.as_ref()
    }

    pub(super) fn handshake_mut(&mut self, row: u32) -> Option<&mut Handshake<'k, P>> {
        self.workspaces.get_mut(row)?.handshake.as_mut()
    }

    /// The first row, from `from` on, that holds a handshake with this peer.
    pub(super) fn handshake_from(&self, peer: NodeId, from: u32) -> Option<u32> {
        self.handshake_index.find_from(Kind::Id, peer.into(), from)
    }

    /// An attempt or slot for this peer. At most one of its handshakes is a rekey.
    pub(super) fn cold_start(&self, peer: NodeId) -> Option<u32> {
        let first = self.handshake_from(peer, 0)?;
        if self.handshake(first)?.is_rekey() {
            self.handshake_from(peer, first + 1)
        } else {
            Some(first)
        }
    }

    pub(super) fn max_handshakes(&self) -> u32 {
        self.context
            .config
            .max_handshakes
            .min(<S::Handshakes<Option<()>>>::CAPACITY)
    }

    pub(super) fn has_room_for_handshake(&self) -> bool {
        self.workspaces.used() < self.max_handshakes()
    }

    /// Gives a handshake a row. The caller has made room.
    #[inline(never)]
    pub(super) fn begin_handshake(&mut self, handshake: Handshake<'k, P>) -> Option<u32> {
        let row = self.workspaces.acquire()?;
        self.handshake_index
            .insert(Kind::Id, handshake.peer.into(), row);
        if let Purpose::Slot { .. } = handshake.purpose {
            self.count_slot(handshake.binding.address, 1);
        }
        self.attempts += u32::from(handshake.purpose == Purpose::Attempt);
        self.serial = self.serial.wrapping_add(1);
        self.workspaces
            .get_mut(row)?
            .handshake
            .insert(handshake)
            .serial = self.serial;
        self.settle_handshake(row);
        Some(row)
    }

    #[inline(never)]
    pub(super) fn end_handshake(&mut self, row: u32) {
        let Some(workspace) = self.workspaces.get_mut(row) else {
            return;
        };
        let Some(handshake) = &mut workspace.handshake else {
            return;
        };
        let (peer, purpose, address) =
            (handshake.peer, handshake.purpose, handshake.binding.address);
        handshake
            .filing
            .update(&mut self.handshake_index, row, Filing::NONE);
        self.handshake_index.remove(Kind::Id, peer.into(), row);
        workspace.handshake = None;
        self.workspaces.release(row);
        self.attempts -= u32::from(purpose == Purpose::Attempt);
        if let Purpose::Slot { .. } = purpose {
            self.count_slot(address, -1);
        }
        let Some(peer_row) = self.peer_row(peer) else {
            return;
        };
        if let (Purpose::Rekey { .. }, Some(session)) = (purpose, self.session_mut(peer_row)) {
            session.rekey = None;
        }
        self.settle_peer(peer_row);
    }

    pub(super) fn fail_handshake(&mut self, row: u32, failure: Failure) {
        let Some(handshake) = self.handshake(row) else {
            return;
        };
        let (peer, purpose) = (handshake.peer, handshake.purpose);
        if purpose == Purpose::Attempt {
            self.back_off(peer);
        }
        self.end_handshake(row);
        self.emit(
            peer,
            match purpose {
                Purpose::Rekey { .. } => Event::RekeyFailed(failure),
                _ => Event::HandshakeFailed(failure),
            },
        );
    }

    /// Ends all of a peer's handshakes, with an event for each if there is a failure to report.
    pub(super) fn end_handshakes(&mut self, peer: NodeId, failure: Option<Failure>) {
        let mut from = 0;
        while let Some(row) = self.handshake_from(peer, from) {
            match failure {
                Some(failure) => self.fail_handshake(row, failure),
                None => self.end_handshake(row),
            }
            from = row + 1;
        }
    }

    #[inline(never)]
    pub(super) fn settle_handshake(&mut self, row: u32) {
        let Some(handshake) = self
            .workspaces
            .get_mut(row)
            .and_then(|it| it.handshake.as_mut())
        else {
            return;
        };
        let has_sid = !handshake.is_rekey() && !matches!(handshake.stage.get(), Some(Stage::Fresh));
        // Older handshakes finish before newer ones start, and a live link's rekey goes ahead of
        // every newcomer that could still be waiting.
        let place = match handshake.urgent {
            true => handshake.opened,
            false => handshake
                .opened
                .plus(self.context.config.span(Span::SlotLife)),
        };
        let filing = Filing {
            sids: [has_sid.then_some(handshake.binding.local_sid), None],
            deadline: handshake
                .flights
                .exchange
                .deadline()
                .min(handshake.ends_at(&self.context)),
            transmit: handshake.lead || handshake.flights.is_sending(),
            work: handshake.ready.then_some(place),
        };
        handshake
            .filing
            .update(&mut self.handshake_index, row, filing);
    }

    #[inline(never)]
    pub(super) fn on_fragment(
        &mut self,
        fragment: &Fragment<'_>,
        datagram: &[u8],
    ) -> Result<(), DropReason> {
        let row = self.handshake_index.find(Kind::Sid, fragment.sid.into());
        let (row, handshake) = row
            .and_then(|row| Some((row, self.handshake(row)?)))
            .ok_or(DropReason::UnknownSession)?;
        let key = handshake
            .fragment_key
            .as_ref()
            .ok_or(DropReason::UnknownSession)?;
        if datagram.len() > handshake.binding.mtu.into() {
            return Err(DropReason::Oversize);
        }
        handshake
            .flights
            .check(fragment.number, fragment.offset, fragment.data.len())?;
        if !key.verifies(datagram, &[]) {
            return Err(DropReason::BadTag);
        }
        self.store(
            row,
            &Piece {
                number: fragment.number,
                offset: fragment.offset,
                data: fragment.data,
            },
        );
        Ok(())
    }

    /// Takes an authentic fragment that the handshake's flights have checked.
    pub(super) fn store(&mut self, row: u32, piece: &Piece<'_>) {
        let Some(Workspace {
            handshake: Some(handshake),
            buffer,
        }) = self.workspaces.get_mut(row)
        else {
            return;
        };
        if handshake
            .flights
            .receive(piece, buffer.as_mut(), &mut self.context)
        {
            (handshake.ready, handshake.lead) = (true, false);
        }
        self.settle_handshake(row);
    }

    /// Opens a record for a handshake that has its keys. If it is valid the session comes up, and
    /// this returns the peer's row.
    #[inline(never)]
    pub(super) fn confirm(
        &mut self,
        header: &Header,
        record: &mut Parts<'_>,
    ) -> Result<u32, DropReason> {
        let row = self
            .handshake_index
            .find(Kind::Sid, header.sid.into())
            .ok_or(DropReason::UnknownSession)?;
        let handshake = self
            .workspaces
            .get_mut(row)
            .and_then(|it| it.handshake.as_mut());
        let handshake = handshake.ok_or(DropReason::UnknownSession)?;
        let (peer, binding) = (handshake.peer, handshake.binding);
        let Some(Stage::Keyed(epoch)) = handshake.stage.get_mut() else {
            return Err(DropReason::UnknownEpoch);
        };
        if header.epoch != 0 || epoch.hard_limit(&self.context).is_some() {
            return Err(DropReason::UnknownEpoch);
        } else if record.len() > usize::from(binding.mtu).min(crate::MAX_DATA + crate::OVERHEAD) {
            return Err(DropReason::Oversize);
        }
        match epoch.open_once(
            self.provider.cipher(),
            binding.suite.cipher(),
            header.counter,
            record,
        ) {
            Ok(()) => {}
            Err(BackendError::Rejected) => {
                epoch.count_forgery();
                return Err(DropReason::BadTag);
            }
            Err(_) => return Err(DropReason::Backend),
        }
        let outcome = match self.recheck(peer, &binding) {
            Ok(()) => self.come_up(row, peer),
            Err(error) => {
                self.fail_handshake(row, Failure::Credential(error));
                Err(DropReason::Revoked)
            }
        };
        // The record is not delivered, so its plaintext is not released either.
        outcome.inspect_err(|_| record.data.fill(0))
    }

    fn come_up(&mut self, row: u32, peer: NodeId) -> Result<u32, DropReason> {
        let peer_row = self
            .peer_row(peer)
            .or_else(|| self.add_guest(peer))
            .ok_or(DropReason::TableFull)?;
        let handshake = self
            .workspaces
            .get(row)
            .and_then(|it| it.handshake.as_ref());
        let (Some(handshake), Some(Some(state))) = (handshake, self.peers.get_mut(peer_row)) else {
            return Err(DropReason::UnknownSession);
        };
        let Some(Stage::Keyed(epoch)) = handshake.stage.get() else {
            return Err(DropReason::UnknownEpoch);
        };
        let (binding, replaced) = (handshake.binding, state.session.as_ref());
        let Ok(session) = Session::new(
            self.provider.cipher(),
            binding,
            epoch,
            replaced,
            &self.context,
        ) else {
            self.dismiss_guest(peer_row);
            return Err(DropReason::Backend);
        };
        (state.session, state.failures) = (Some(session), 0);
        if let Purpose::Slot {
            private: true,
            clock,
        } = handshake.purpose
        {
            state.last_cookie = clock;
        } else if binding.initiator {
            state.prefer(binding.key_set);
        }
        state.policy().key_changed(self.context.now);
        self.end_handshakes(peer, None);
        self.emit(peer, Event::Up(binding.suite));
        Ok(peer_row)
    }
}
