//! The initiator's own packets in a cold start: HELLO, OPEN and the first CONFIRM.

use super::flights::Flights;
use super::{Handshake, Outgoing, Purpose, Stage};
use crate::context::Context;
use crate::mac::first_verified;
use crate::noise::{Layout, Noise};
use crate::provider::{Provider, narrow};
use crate::session::{Binding, Parts};
use crate::wire::{Control, Cookie, Hello, Open};
use crate::{Address, DropReason, KeySet, NodeId, Suite, bytes};

/// What the initiator repeats in OPEN.
pub(super) struct Offer {
    /// HELLO's `mtu_i`.
    mtu: u16,
    nonce: [u8; 8],
    /// COOKIE's `t`.
    t: u32,
}

impl Offer {
    pub(super) fn new(mtu: u16) -> Self {
        Self {
            mtu,
            nonce: [0; 8],
            t: 0,
        }
    }
}

impl<'k, P: Provider> Handshake<'k, P> {
    pub(crate) fn attempt(
        peer: NodeId,
        address: Address,
        keys: &KeySet<'k, P>,
        context: &Context,
    ) -> Self {
        let binding = Binding {
            suite: keys.suite,
            key_set: keys.id,
            certified: None,
            initiator: true,
            leader: context.config.id < peer,
            local_sid: 0,
            remote_sid: 0,
            mtu: context.config.mtu,
            address,
        };
        Self::new(peer, Purpose::Attempt, binding, Stage::Fresh, context)
    }

    /// Whether this attempt waits for [`start_hello`](Self::start_hello).
    pub(crate) fn is_fresh(&self) -> bool {
        matches!(self.stage.get(), Some(Stage::Fresh))
    }

    pub(crate) fn has_cookie(&self) -> bool {
        self.fragment_key.is_some()
    }

    pub(crate) fn start_hello(&mut self, sid: u32, nonce: [u8; 8]) {
        (self.binding.local_sid, self.offer.nonce) = (sid, nonce);
        (self.ready, self.lead) = (false, true);
        self.stage.set(|| Stage::Hello);
    }

    fn hello(&self, suite: Suite, own: NodeId) -> Hello {
        Hello {
            suite,
            mtu: self.offer.mtu,
            sid: self.binding.local_sid,
            initiator: own,
            responder: self.peer,
            nonce: self.offer.nonce,
        }
    }

    pub(super) fn write_lead(
        &mut self,
        out: &mut [u8],
        provider: &mut P,
        context: &mut Context,
    ) -> Option<Outgoing> {
        let hello = self.hello(self.binding.suite, context.config.id);
        let responder_sid = self.binding.remote_sid;
        let len = match self.stage.get_mut() {
            Some(Stage::Hello) => {
                self.flights.exchange.sent(context);
                return Some(Outgoing::Hello(hello));
            }
            Some(Stage::Keyed(epoch)) => {
                self.flights.exchange.sent(context);
                epoch.hard_limit(context).is_none().then_some(())?;
                let mut record = Parts::control(&Control::Confirm, out)?;
                epoch.seal_once(provider.cipher(), responder_sid, &mut record)?;
                record.len()
            }
            _ => {
                let mut packet = Open {
                    hello,
                    responder_sid,
                    t: self.offer.t,
                }
                .encode();
                self.fragment_key
                    .as_ref()?
                    .sign(provider.hash(), &mut packet, &[])
                    .ok()?;
                bytes::put(out, 0, &packet)
            }
        };
        Some(Outgoing::Datagram(len))
    }

    /// Takes a COOKIE under one of the peer's key sets, and returns that set's position.
    pub(crate) fn on_cookie(
        &mut self,
        cookie: &Cookie,
        datagram: &[u8],
        sets: &[KeySet<'k, P>],
        hash: &mut P::Hash,
        context: &Context,
    ) -> Result<usize, DropReason> {
        if !matches!(self.stage.get(), Some(Stage::Hello)) {
            return Err(DropReason::Duplicate);
        }
        let hello = self.hello(cookie.suite, context.config.id);
        let tried = (sets.iter().enumerate())
            .filter(|(_, keys)| keys.suite == cookie.suite)
            .map(|found @ (_, keys)| {
                keys.dial_gate()
                    .verifies(hash, datagram, &hello.body())
                    .map(|()| found)
            });
        let (position, keys) = first_verified(tried, DropReason::BadTag)?;
        let kind = keys.kind().ok_or(DropReason::BadTag)?;
        let prologue = cookie.prologue(&hello);
        let fragment_key = keys.dial_gate().derive(hash, &[&prologue]);
        self.fragment_key = Some(fragment_key.map_err(|_| DropReason::Backend)?);
        self.stage
            .set(|| Stage::Noise(Noise::new(keys.suite, true, kind)));
        self.begin_noise(hash, &prologue);
        self.flights = Flights::new(Layout::of(narrow::<P>(keys.suite)), true, context);
        (self.ready, self.lead, self.offer.t) = (true, false, cookie.t);
        let binding = &mut self.binding;
        (binding.suite, binding.key_set) = (keys.suite, keys.id);
        (binding.remote_sid, binding.mtu) = (cookie.responder_sid, hello.mtu.min(cookie.mtu));
        Ok(position)
    }
}
