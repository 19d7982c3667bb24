//! A handshake's row, from its opening to the session that it brings up.

use super::Endpoint;
use crate::config::Span;
use crate::context::Context;
use crate::flights::{Flights, Piece};
use crate::mac::MacKey;
use crate::noise::{Layout, Noise};

use crate::provider::{BackendError, Provider, accepts, narrow};
use crate::session::{self, Binding, Epoch, Parts, Session};
use crate::storage::{Filing, Storage, Table};

use crate::vault::Vault;
use crate::wire::{Fragment, Header};
use crate::{DropReason, Event, Failure, Instant, NodeId, RekeyPolicy};

pub(super) struct Handshake<'k, P: Provider> {
    pub(super) peer: NodeId,
    pub(super) purpose: Purpose,
    pub(super) binding: Binding,
    opened: Instant,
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
}

#[derive(Clone, Copy)]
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
            flights: Flights::new(Layout::of(narrow::<P>(suite)), opener, context),
            lead: false,
            fragment_key: None,
            offer: (binding.mtu, [0; 8], 0),
        }
    }

    pub(super) fn is_attempt(&self) -> bool {
        matches!(self.purpose, Purpose::Attempt)
    }

    /// Whether the root is private and the cookie's clock, if this is a slot. With a provider that only
    /// dials the compiler knows that none is.
    pub(super) fn slot(&self) -> Option<(bool, Instant)> {
        match self.purpose {
            Purpose::Slot { private, clock } if accepts::<P>() => Some((private, clock)),
            _ => None,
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
            context.config.after(self.opened, Span::SlotLife)
        }
    }
}

impl<'k, P: Provider, S: Storage, R: RekeyPolicy> Endpoint<'k, P, S, R> {
    /// An attempt or slot for this peer. At most one of its handshakes is a rekey.
    pub(super) fn cold_start(&self, peer: NodeId) -> Option<u32> {
        let first = self.handshakes.find_id(peer, 0)?;
        if self.handshakes.get(first)?.is_rekey() {
            self.handshakes.find_id(peer, first + 1)
        } else {
            Some(first)
        }
    }

    pub(super) fn max_handshakes(&self) -> u32 {
        self.context.config.max_handshakes.min(S::MAX_HANDSHAKES)
    }

    pub(super) fn has_room_for_handshake(&self) -> bool {
        self.handshakes.used() < self.max_handshakes()
    }

    /// Gives a handshake a row. The caller has made room.
    #[inline(never)]
    pub(super) fn begin_handshake(&mut self, handshake: Handshake<'k, P>) -> Option<u32> {
        let row = self.handshakes.insert(handshake.peer, || handshake)?;
        let handshake = self.handshakes.get_mut(row)?;
        self.attempts += u32::from(handshake.is_attempt());
        self.serial = self.serial.wrapping_add(1);
        handshake.serial = self.serial;
        self.settle_handshake(row);
        Some(row)
    }

    #[inline(never)]
    pub(super) fn end_handshake(&mut self, row: u32) {
        let Some(handshake) = self.handshakes.get(row) else {
            return;
        };
        let (peer, purpose) = (handshake.peer, handshake.purpose);
        self.attempts -= u32::from(handshake.is_attempt());
        self.handshakes.remove(row);
        let Some(peer_row) = self.peer_row(peer) else {
            return;
        };
        if let (Purpose::Rekey { .. }, Some(session)) = (purpose, self.session_mut(peer_row)) {
            session.rekey = None;
        }
        self.settle_peer(peer_row);
    }

    pub(super) fn fail_handshake(&mut self, row: u32, failure: Failure) {
        let Some(handshake) = self.handshakes.get(row) else {
            return;
        };
        let (peer, purpose) = (handshake.peer, handshake.purpose);
        if handshake.is_attempt() {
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
        while let Some(row) = self.handshakes.find_id(peer, from) {
            match failure {
                Some(failure) => self.fail_handshake(row, failure),
                None => self.end_handshake(row),
            }
            from = row + 1;
        }
    }

    #[inline(never)]
    pub(super) fn settle_handshake(&mut self, row: u32) {
        let Some(handshake) = self.handshakes.get_mut(row) else {
            return;
        };
        let has_sid = !handshake.is_rekey() && !matches!(handshake.stage.get(), Some(Stage::Fresh));
        // Older handshakes finish before newer ones start, and a live link's rekey goes ahead of
        // every newcomer that could still be waiting.
        let place = match handshake.urgent {
            true => handshake.opened,
            false => self.context.config.after(handshake.opened, Span::SlotLife),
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
            host: handshake.slot().map(|_| handshake.binding.address.host()),
        };
        self.handshakes.file(row, filing);
    }

    #[inline(never)]
    pub(super) fn on_fragment(
        &mut self,
        fragment: &Fragment<'_>,
        datagram: &[u8],
    ) -> Result<(), DropReason> {
        let row = self.handshakes.find_sid(fragment.sid);
        let (row, handshake) = row
            .and_then(|row| Some((row, self.handshakes.get(row)?)))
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
        let Some((handshake, buffer)) = self.handshakes.with_buffer(row) else {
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
            .handshakes
            .find_sid(header.sid)
            .ok_or(DropReason::UnknownSession)?;
        let handshake = self.handshakes.get_mut(row);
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
        match epoch.open_once(self.provider.cipher(), header.counter, record) {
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

    #[inline(never)]
    fn come_up(&mut self, row: u32, peer: NodeId) -> Result<u32, DropReason> {
        let peer_row = self
            .peer_row(peer)
            .or_else(|| self.add_guest(peer))
            .ok_or(DropReason::TableFull)?;
        let handshake = self.handshakes.get(row);
        let (Some(handshake), Some(state)) = (handshake, self.peers.get_mut(peer_row)) else {
            return Err(DropReason::UnknownSession);
        };
        let Some(Stage::Keyed(epoch)) = handshake.stage.get() else {
            return Err(DropReason::UnknownEpoch);
        };
        let Ok(keys) = session::load(self.provider.cipher(), epoch) else {
            self.dismiss_guest(peer_row);
            return Err(DropReason::Backend);
        };
        let binding = &handshake.binding;
        let previous = state.session.as_ref().map(Session::to_previous);
        // Dropped first, or the new session would wait on the stack beside its own copy.
        (state.session, state.failures) = (None, 0);
        let session = Session::new(binding, epoch, keys, &self.context);
        state.session.insert(session).previous = previous;
        if let Some((true, clock)) = handshake.slot() {
            state.last_cookie = clock;
        } else if binding.initiator {
            state.prefer(binding.key_set);
        }
        state.policy().key_changed(self.context.now);
        self.emit(peer, Event::Up(binding.suite));
        self.end_handshakes(peer, None);
        Ok(peer_row)
    }
}
