//! The initiator's side of a cold start: HELLO, COOKIE and OPEN.

use super::Endpoint;
use super::handshake::{Handshake, Purpose, Stage};
use super::peers::PeerState;
use crate::config::Span;
use crate::flights::Flights;
use crate::keys::KeySetId;
use crate::noise::{Layout, Noise};
use crate::provider::{Provider, narrow};
use crate::session::Binding;
use crate::storage::{List, Storage, Table};
use crate::wire::{Cookie, Hello, Open};
use crate::{DropReason, Instant, KeySet, NodeId, RekeyPolicy, Suite, bytes};

impl<'k, P: Provider, S: Storage, R: RekeyPolicy> PeerState<'k, P, S, R> {
    fn offered(&self) -> Option<&KeySet<'k, P>> {
        self.keys
            .items()
            .get(self.next_key_set.checked_rem(self.keys.items().len())?)
    }

    /// Makes the next HELLO offer this key set.
    pub(super) fn prefer(&mut self, key_set: KeySetId) {
        self.next_key_set = self
            .keys
            .items()
            .iter()
            .position(|keys| keys.id == key_set)
            .unwrap_or(0);
    }
}

impl<P: Provider> Handshake<'_, P> {
    #[inline(never)]
    fn hello(&self, suite: Suite, own: NodeId) -> Hello {
        let (mtu, nonce, _) = self.offer;
        Hello {
            suite,
            mtu,
            sid: self.binding.local_sid,
            initiator: own,
            responder: self.peer,
            nonce,
        }
    }

    /// Writes OPEN and returns its length.
    pub(super) fn write_open(&self, own: NodeId, out: &mut [u8]) -> Option<usize> {
        let hello = self.hello(self.binding.suite, own);
        let mut packet = Open {
            hello,
            responder_sid: self.binding.remote_sid,
            t: self.offer.2,
        }
        .encode();
        self.fragment_key.as_ref()?.sign(&mut packet, &[]);
        Some(bytes::put(out, 0, &packet))
    }
}

impl<P: Provider, S: Storage, R: RekeyPolicy> Endpoint<'_, P, S, R> {
    /// When this peer should next be dialled. Never while it has an attempt or a slot, so that both
    /// nodes see their sessions come up in the same order.
    pub(super) fn dial_deadline(&self, row: u32) -> Instant {
        let state = self
            .peers
            .get(row)
            .filter(|state| state.dial_address().is_some());
        let Some(state) = state.filter(|state| self.cold_start(state.id()).is_none()) else {
            return Instant::NEVER;
        };
        let wanted = state
            .session
            .as_ref()
            .map_or(Instant::ZERO, |it| it.redial_at(&self.context));
        wanted.max(state.dial_at)
    }

    #[inline(never)]
    pub(super) fn start_attempt(&mut self, row: u32) -> Option<u32> {
        // Peers that are switched off hold their attempts for long, so they get only half the rows.
        let allowed = self.attempts < self.max_handshakes().div_ceil(2);
        // A cold start is the way out when rekeys fail, so it takes their buffer if it must.
        if let (true, Some(rekey)) = (
            allowed && !self.has_room_for_handshake(),
            self.session_mut(row).and_then(|it| it.rekey),
        ) {
            self.end_handshake(rekey);
        }
        let (retry, room) = (
            self.context.after(Span::Retry),
            self.has_room_for_handshake(),
        );
        let (own, mtu) = (self.context.config.id, self.context.config.mtu);
        let state = self.peers.get_mut(row)?;
        state.dial_at = retry;
        let keys = state.offered().filter(|_| allowed && room)?;
        let binding = Binding {
            suite: keys.suite,
            key_set: keys.id,
            certified: None,
            initiator: true,
            leader: own < state.id(),
            local_sid: 0,
            remote_sid: 0,
            mtu,
            address: state.dial_address()?,
        };
        let peer = state.id();
        self.begin_handshake(Handshake::new(
            peer,
            Purpose::Attempt,
            binding,
            Stage::Fresh,
            &self.context,
        ))
    }

    /// Gives a fresh attempt its session id and nonce, which lets HELLO go out.
    pub(super) fn greet(&mut self, row: u32, random: [u8; 12]) {
        let [a, b, c, d, nonce @ ..] = random;
        let sid = self.unused_sid(u32::from_be_bytes([a, b, c, d]));
        if let Some(handshake) = self.handshakes.get_mut(row) {
            (handshake.binding.local_sid, handshake.offer.1) = (sid, nonce);
            (handshake.ready, handshake.lead) = (false, true);
            handshake.stage.set(|| Stage::Hello);
        }
        self.settle_handshake(row);
    }

    /// Writes HELLO under the key set whose turn it is, and returns its length.
    pub(super) fn write_hello(&mut self, row: u32, out: &mut [u8]) -> Option<usize> {
        let peer_row = self.peer_row(self.handshakes.get(row)?.peer)?;
        let handshake = self.handshakes.get_mut(row)?;
        let state = self.peers.get_mut(peer_row)?;
        let keys = state.offered()?;
        let mut packet = handshake.hello(keys.suite, self.context.config.id).encode();
        keys.dial_gate().sign(&mut packet, &[]);
        state.next_key_set = state.next_key_set.wrapping_add(1);
        handshake.flights.exchange.sent(&mut self.context);
        Some(bytes::put(out, 0, &packet))
    }

    #[inline(never)]
    pub(super) fn on_cookie(&mut self, cookie: &Cookie, datagram: &[u8]) -> Result<(), DropReason> {
        let row = self.handshakes.find_sid(cookie.initiator_sid);
        let (row, id) = row
            .and_then(|row| Some((row, self.handshakes.get(row)?.peer)))
            .ok_or(DropReason::UnknownSession)?;
        let state = self.peer_row(id).and_then(|row| self.peers.get_mut(row));
        let handshake = self.handshakes.get_mut(row);
        let handshake = handshake.filter(|it| matches!(it.stage.get(), Some(Stage::Hello)));
        let (state, handshake) = state.zip(handshake).ok_or(DropReason::Duplicate)?;

        let hello = handshake.hello(cookie.suite, self.context.config.id);
        let (body, sets) = (hello.body(), state.keys.items());
        let index = sets.iter().position(|keys| {
            keys.suite == cookie.suite && keys.dial_gate().verifies(datagram, &body)
        });
        let (index, keys) =
            (index.and_then(|index| Some((index, sets.get(index)?)))).ok_or(DropReason::BadTag)?;
        let kind = keys.kind().ok_or(DropReason::BadTag)?;
        let prologue = cookie.prologue(&hello);
        handshake.fragment_key = Some(keys.dial_gate().derive(&[&prologue]));
        handshake
            .stage
            .set(|| Stage::Noise(Noise::new(keys.suite, true, &prologue, kind)));
        handshake.flights = Flights::new(Layout::of(narrow::<P>(keys.suite)), true, &self.context);
        (handshake.ready, handshake.lead, handshake.offer.2) = (true, false, cookie.t);
        let binding = &mut handshake.binding;
        (binding.suite, binding.key_set) = (keys.suite, keys.id);
        (binding.remote_sid, binding.mtu) = (cookie.responder_sid, hello.mtu.min(cookie.mtu));
        // If this attempt fails, the next begins with another key set.
        state.next_key_set = index + 1;
        self.settle_handshake(row);
        Ok(())
    }

    /// Waits 2, 4, 8, 16 and then always 32 retry intervals after attempts that fail in a row.
    pub(super) fn back_off(&mut self, peer: NodeId) {
        if let Some(state) = self.peer_row(peer).and_then(|row| self.peers.get_mut(row)) {
            state.failures = state.failures.min(4) + 1;
            state.dial_at = state
                .dial_at
                .max(self.context.after_jitter(1 << state.failures));
        }
    }
}
