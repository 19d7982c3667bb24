//! The responder's side before there is a peer to route to: cookies, slots, and answers to QUERY.

use super::Endpoint;
use crate::config::Span;
use crate::handshake::{Handshake, Purpose};
use crate::mac::first_verified;
use crate::noise::Noise;
use crate::path::Path;
use crate::peer::{PeerLink, key_sets};
use crate::provider::Provider;
use crate::session::{Binding, Session};
use crate::storage::{Queue, Storage, Table};
use crate::wire::{Cookie, HELLO_LEN, Hello, Open, Query};
use crate::{
    Address, DropReason, Failure, Instant, KeySet, NodeId, Pattern, RekeyPolicy, Suite, bytes,
};

/// A COOKIE, HERE or GONE that waits to be sent, with its length. The address is encoded, so that no padding carries bytes from
/// the stack in here.
pub(super) type Reply = ([u8; Address::ENCODED_LEN], u8, [u8; HELLO_LEN]);

impl<'k, P: Provider, S: Storage, R: RekeyPolicy> Endpoint<'k, P, S, R> {
    /// The key sets whose gates could open for a packet from `sender` to `receiver`, and the hash to try them with.
    fn candidates(
        &mut self,
        suite: Suite,
        [sender, receiver]: [NodeId; 2],
    ) -> Result<(impl Iterator<Item = &KeySet<'k, P>>, &mut P::Hash), DropReason> {
        let own = self.node.context.config.id;
        let peer = self.find(sender).and_then(|index| self.peers.get(index));
        let mut sets = key_sets(peer, &self.node.trust, true);
        let matching = sets.clone().filter(move |keys| keys.suite == suite);
        if receiver != own || sender == own {
            Err(DropReason::WrongId)
        } else if sets.next().is_none() {
            Err(DropReason::UnknownPeer)
        } else if matching.clone().next().is_none() {
            Err(DropReason::WrongSuite)
        } else if suite.pattern() != Pattern::Fleet && self.node.trust.check_id(sender).is_err() {
            // A fleet member is refused at its credential, which proves its id and so earns an event.
            Err(DropReason::Revoked)
        } else {
            Ok((matching, self.node.provider.hash()))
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
        let secret = self.secret.as_ref().ok_or(DropReason::NotReady)?;
        let clock = clock.as_millis();
        Ok(Cookie {
            suite: hello.suite,
            mtu: self.node.context.config.mtu,
            initiator_sid: hello.sid,
            responder_sid: sid,
            t: clock as u32,
            cookie: secret.cookie(&[
                &hello.body(),
                &sid.to_be_bytes(),
                &clock.to_be_bytes(),
                &from.encode(),
            ]),
        })
    }

    pub(super) fn on_hello(
        &mut self,
        from: Address,
        hello: &Hello,
        datagram: &[u8],
    ) -> Result<(), DropReason> {
        let (candidates, hash) =
            self.candidates(hello.suite, [hello.initiator, hello.responder])?;
        let tried = candidates.map(|keys| keys.gate.verifies(hash, datagram, &[]).map(|()| keys));
        let gate = first_verified(tried, DropReason::WrongKey)?.gate.clone();
        let sid = self
            .secret
            .as_mut()
            .ok_or(DropReason::NotReady)?
            .session_id();
        let sid = self.unused_sid(sid);
        let mut packet = self
            .cookie(hello, sid, self.node.context.now, from)?
            .encode();
        gate.sign(self.node.provider.hash(), &mut packet, &hello.body())
            .map_err(|_| DropReason::Backend)?;
        self.reply(from, &packet)
    }

    /// Says whether this node has the session or slot, and could reach the asker in it.
    pub(super) fn on_query(
        &mut self,
        from: Address,
        query: &Query,
        datagram: &[u8],
    ) -> Result<(), DropReason> {
        let names = |it: &Binding| (it.local_sid, it.remote_sid) == (query.peer_sid, query.sid);
        let session = self
            .peer(query.asker)
            .and_then(PeerLink::session)
            .map(Session::binding);
        let roams = self.node.context.config.roaming;
        let slot = self
            .node
            .handshakes
            .by_sid(query.peer_sid)
            .filter(|(_, it)| it.peer() == query.asker);
        let here = session
            .is_some_and(|it| names(it) && (it.address == from || roams && !it.initiator))
            || slot.is_some_and(|(_, it)| names(it.binding()) && it.binding().address == from);
        let (candidates, hash) = self.candidates(query.suite, [query.asker, query.peer])?;
        let tried = candidates.map(|keys| keys.gate.verifies(hash, datagram, &[]).map(|()| keys));
        let (keys, mut packet) = (
            first_verified(tried, DropReason::WrongKey)?,
            query.answer(here),
        );
        keys.gate
            .sign(hash, &mut packet, &query.body())
            .map_err(|_| DropReason::Backend)?;
        self.reply(from, &packet)
    }

    /// On a paced medium only one reply waits, or replayed packets could fill the air for hours.
    fn reply(&mut self, to: Address, packet: &[u8]) -> Result<(), DropReason> {
        let mut reply = (to.encode(), packet.len() as u8, [0; HELLO_LEN]);
        bytes::put(&mut reply.2, 0, packet);
        let turn = self.replies.is_empty() && self.node.pacer.takes_reply(self.node.context.now);
        let room = turn || !self.medium().is_paced();
        (room && self.replies.put(reply))
            .then_some(())
            .ok_or(DropReason::NotReady)
    }

    /// Not inlined: a slot is built here, and its kilobyte of stack would lie under every record.
    #[inline(never)]
    pub(super) fn on_open(
        &mut self,
        from: Address,
        open: &Open,
        datagram: &[u8],
    ) -> Result<(), DropReason> {
        let (hello, peer) = (&open.hello, open.hello.initiator);
        // A wrong id or suite is reported as that, and before any hashing.
        _ = self.candidates(hello.suite, [hello.initiator, hello.responder])?;
        let config = &self.node.context.config;
        // The latest time, not after now, whose low bits are `t`.
        let now = self.node.context.now.as_millis();
        let age = u64::from((now as u32).wrapping_sub(open.t));
        let clock = now
            .checked_sub(age)
            .filter(|_| age < config.span(Span::ExchangeTimeout));
        let clock = Instant::from_millis(clock.ok_or(DropReason::StaleCookie)?);
        if self.sid_in_use(open.responder_sid) {
            return Err(DropReason::Duplicate);
        }
        let prologue = self
            .cookie(hello, open.responder_sid, clock, from)?
            .prologue(hello);
        let (candidates, hash) =
            self.candidates(hello.suite, [hello.initiator, hello.responder])?;
        let tried = candidates.map(|keys| {
            let key = keys.gate.derive(hash, &[&prologue])?;
            key.verifies(hash, datagram, &[])
                .map(|()| (keys.clone(), key))
        });
        let (keys, fragment_key) = first_verified(tried, DropReason::BadCookie)?;
        let config = &self.node.context.config;
        let binding = Binding {
            suite: keys.suite,
            key_set: keys.id,
            certified: None,
            initiator: false,
            leader: config.id < peer,
            local_sid: open.responder_sid,
            remote_sid: hello.sid,
            mtu: hello.mtu.min(config.mtu),
            path: Path::new(hello.mtu.min(config.mtu)),
            address: from,
        };
        let private = key_sets(self.peer(peer), &self.node.trust, true).all(|keys| keys.private);
        self.make_room(peer, private, clock, from)?;
        let mut noise = Noise::new(keys.suite, false, keys.kind().ok_or(DropReason::WrongKey)?);
        noise.begin(self.node.provider.hash(), &prologue);
        let purpose = Purpose::Slot { private, clock };
        let slot = Handshake::slot(
            peer,
            purpose,
            binding,
            noise,
            fragment_key,
            &self.node.context,
        );
        self.node.handshakes.begin(slot).ok_or(DropReason::NoSlot)?;
        // The peer is not dialled while it holds a slot, which moves its deadline.
        self.with_peer(self.find(peer), |_, _| ());
        Ok(())
    }

    /// Frees a buffer for an authentic OPEN, or says why it gets none ("Slots" in the specification).
    fn make_room(
        &mut self,
        id: NodeId,
        private: bool,
        clock: Instant,
        from: Address,
    ) -> Result<(), DropReason> {
        let (peer, handshakes) = (self.peer(id), &self.node.handshakes);
        if peer.is_none() && !self.has_room_for_peer() {
            return Err(DropReason::TableFull);
        } else if private && peer.is_some_and(|peer| clock < peer.last_cookie()) {
            return Err(DropReason::StaleCookie);
        }
        if let Some((index, other)) = handshakes.cold_start(id).filter(|_| private) {
            match other.purpose() {
                Purpose::Slot { clock: held, .. } if clock <= held => {
                    return Err(DropReason::StaleCookie);
                }
                Purpose::Attempt if other.binding().leader && other.has_cookie() => {
                    return Err(DropReason::Crossed);
                }
                _ => self.end_handshake(index, None),
            }
        } else if !handshakes.has_room_for_slot(&self.node.context.config) {
            // A peer that dials again has probably lost its session, so our rekey with it is doomed.
            // Under a shared root anyone can claim to be that peer, so we wait until the rekey fails.
            let doomed = peer
                .and_then(PeerLink::session)
                .filter(|it| private || it.is_unanswered());
            // A peer that restarted or moved in mid-handshake has left a slot behind.
            let abandoned = handshakes
                .cold_start(id)
                .filter(|(_, it)| it.is_stalled_slot(&self.node.context));
            if let Some((slot, _)) = abandoned {
                self.end_handshake(slot, Some(Failure::Stalled));
            } else if doomed.is_some_and(|session| session.rekey().handshake().is_some()) {
                self.with_peer(self.find(id), PeerLink::evict_rekey);
            } else {
                let victim = self
                    .node
                    .handshakes
                    .crowding_slot(from)
                    .ok_or(DropReason::NoSlot)?;
                self.end_handshake(victim, Some(Failure::Evicted));
            }
        }
        Ok(())
    }
}
