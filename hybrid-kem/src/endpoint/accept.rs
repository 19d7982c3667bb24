//! The responder's side of a cold start: cookies and slots.

use super::Endpoint;
use super::handshake::{Handshake, Purpose, Stage};
use super::peers::all_private;
use crate::config::Span;
use crate::noise::Noise;
use crate::provider::Provider;
use crate::session::Binding;
use crate::storage::{Queue, Storage, Table};
use crate::wire::{Cookie, Hello, Open};
use crate::{Address, DropReason, Failure, Instant, KeySet, NodeId, RekeyPolicy};

/// How many slots one OPEN looks at for one to evict. An address that crowds the others out holds
/// many, so a sample finds it, and a flood of OPENs cannot buy a scan each.
const EVICTION_SAMPLE: u32 = 64;

impl<'k, P: Provider, S: Storage, R: RekeyPolicy> Endpoint<'k, P, S, R> {
    /// The key sets whose gates could open for this HELLO or OPEN.
    fn candidates(
        &self,
        hello: &Hello,
    ) -> Result<impl Iterator<Item = &KeySet<'k, P>>, DropReason> {
        let (own, suite) = (self.context.config.id, hello.suite);
        let mut key_sets = self.key_sets(hello.initiator, true).into_iter().flatten();
        let matching = key_sets.clone().filter(move |keys| keys.suite == suite);
        if hello.responder != own || hello.initiator == own {
            Err(DropReason::WrongId)
        } else if key_sets.next().is_none() {
            Err(DropReason::UnknownPeer)
        } else if matching.clone().next().is_none() {
            Err(DropReason::WrongSuite)
        } else if self.is_revoked(hello.initiator) {
            Err(DropReason::Revoked)
        } else {
            Ok(matching)
        }
    }

    /// The COOKIE that this node gives, or gave, at `clock`. It keeps no record of it.
    fn cookie(
        &self,
        hello: &Hello,
        sid: u32,
        clock: Instant,
        from: Address,
    ) -> Result<Cookie, DropReason> {
        let secret = self
            .context
            .boot_secret
            .as_ref()
            .ok_or(DropReason::NotReady)?;
        let clock = clock.as_millis();
        Ok(Cookie {
            suite: hello.suite,
            mtu: self.context.config.mtu,
            initiator_sid: hello.sid,
            responder_sid: sid,
            t: clock as u32,
            cookie: secret.tag(&[
                &hello.body(),
                &sid.to_be_bytes(),
                &clock.to_be_bytes(),
                &from.encode(),
            ]),
        })
    }

    #[inline(never)]
    pub(super) fn on_hello(
        &mut self,
        from: Address,
        hello: &Hello,
        datagram: &[u8],
    ) -> Result<(), DropReason> {
        let keys = self
            .candidates(hello)?
            .find(|keys| keys.gate.verifies(datagram, &[]));
        let gate = keys.ok_or(DropReason::WrongKey)?.gate.clone();
        let sid = self.context.draw();
        let mut packet = self
            .cookie(hello, self.unused_sid(sid), self.context.now, from)?
            .encode();
        gate.sign(&mut packet, &hello.body());
        self.cookies
            .put((from.encode(), packet))
            .then_some(())
            .ok_or(DropReason::NotReady)
    }

    #[inline(never)]
    pub(super) fn on_open(
        &mut self,
        from: Address,
        open: &Open,
        datagram: &[u8],
    ) -> Result<(), DropReason> {
        let (hello, peer) = (&open.hello, open.hello.initiator);
        let candidates = self.candidates(hello)?;
        // The latest time, not after now, whose low bits are `t`.
        let now = self.context.now.as_millis();
        let age = u64::from((now as u32).wrapping_sub(open.t));
        let clock = now
            .checked_sub(age)
            .filter(|_| age < self.context.config.span(Span::Patience));
        let clock = Instant::from_millis(clock.ok_or(DropReason::StaleCookie)?);
        if self.sid_in_use(open.responder_sid) {
            return Err(DropReason::Duplicate);
        }
        let prologue = self
            .cookie(hello, open.responder_sid, clock, from)?
            .prologue(hello);
        let (keys, fragment_key) = candidates
            .map(|keys| (keys, keys.gate.derive(&[&prologue])))
            .find(|(_, key)| key.verifies(datagram, &[]))
            .ok_or(DropReason::BadCookie)?;

        let private = all_private(self.key_sets(peer, true).into_iter().flatten());
        let keys = keys.clone();
        self.make_room(peer, private, clock, from)?;
        let binding = Binding {
            suite: keys.suite,
            key_set: keys.id,
            certified: None,
            initiator: false,
            leader: self.context.config.id < peer,
            local_sid: open.responder_sid,
            remote_sid: hello.sid,
            mtu: hello.mtu.min(self.context.config.mtu),
            address: from,
        };
        let kind = keys.kind().ok_or(DropReason::WrongKey)?;
        let stage = Stage::Noise(Noise::new(keys.suite, false, &prologue, kind));
        let mut slot = Handshake::new(
            peer,
            Purpose::Slot { private, clock },
            binding,
            stage,
            &self.context,
        );
        slot.fragment_key = Some(fragment_key);
        self.begin_handshake(slot).ok_or(DropReason::NoSlot)?;
        // The peer is not dialled while it holds a slot.
        self.peer_row(peer)
            .into_iter()
            .for_each(|row| self.settle_peer(row));
        Ok(())
    }

    /// Frees a row for an authentic OPEN, or says why it gets none.
    fn make_room(
        &mut self,
        peer: NodeId,
        private: bool,
        clock: Instant,
        from: Address,
    ) -> Result<(), DropReason> {
        let state = self.peer_row(peer).and_then(|row| self.peers.get(row));
        if state.is_none() && !self.has_room_for_peer() {
            return Err(DropReason::TableFull);
        } else if private && state.is_some_and(|state| clock < state.last_cookie) {
            return Err(DropReason::StaleCookie);
        }
        if let Some((row, other)) = self
            .cold_start(peer)
            .filter(|_| private)
            .and_then(|row| Some((row, self.handshakes.get(row)?)))
        {
            match other.purpose {
                Purpose::Slot { clock: held, .. } if clock <= held => {
                    return Err(DropReason::StaleCookie);
                }
                Purpose::Attempt if other.binding.leader && other.fragment_key.is_some() => {
                    return Err(DropReason::Crossed);
                }
                _ => self.end_handshake(row),
            }
            return Ok(());
        }
        // A quarter of the rows, and at least one of several, stay free for live links' rekeys.
        let rows = self.max_handshakes();
        if self.handshakes.used() < rows - (rows / 4).max(u32::from(rows > 1)) {
            return Ok(());
        }
        // A peer that dials again has probably lost its session, so our rekey with it is doomed.
        // Under a shared root anyone can claim to be that peer, so we wait until the rekey fails.
        let session = state.and_then(|state| state.session.as_ref());
        if let Some(rekey) = session
            .filter(|session| private || session.unanswered)
            .and_then(|it| it.rekey)
        {
            self.end_handshake(rekey);
            return Ok(());
        }
        let victim = self.crowding_slot(from).ok_or(DropReason::NoSlot)?;
        self.fail_handshake(victim, Failure::Evicted);
        Ok(())
    }

    /// A slot without a private root, from an address that holds at least two more than `newcomer`.
    fn crowding_slot(&mut self, newcomer: Address) -> Option<u32> {
        let (enough, end) = (self.slots_of(newcomer) + 2, self.handshakes.end());
        (0..end.min(EVICTION_SAMPLE)).find_map(|_| {
            self.eviction_cursor = (self.eviction_cursor + 1).checked_rem(end)?;
            let slot = self.handshakes.get(self.eviction_cursor)?;
            let shared = matches!(slot.purpose, Purpose::Slot { private: false, .. });
            (shared && self.slots_of(slot.binding.address) >= enough)
                .then_some(self.eviction_cursor)
        })
    }

    fn slots_of(&self, address: Address) -> u32 {
        self.handshakes.held_by(address.host())
    }
}
