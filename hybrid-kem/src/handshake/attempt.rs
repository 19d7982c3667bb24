//! The initiator's own packets in a cold start: HELLO, OPEN, the first CONFIRM, and QUERY.

use super::flights::Flights;
use super::{Handshake, Outgoing, Purpose, Stage};
use crate::context::Context;
use crate::noise::{Layout, Noise};
use crate::path::Path;
use crate::provider::{Provider, narrow};
use crate::session::{Binding, Parts};
use crate::time::Since;
use crate::wire::{Control, Cookie, Hello, Open, Query};
use crate::{Address, DropReason, Instant, KeySet, NodeId, Suite, bytes};

/// How often an attempt starts again from a new cookie. A responder that has refused it also says
/// GONE, so this bounds the work that a refusal costs.
const RESTARTS: u8 = 2;

/// The state that only an initiator has.
///
/// COOKIE's tag covers the nonce, so the nonce shows which HELLO it answers: the first has `nonce`,
/// its retransmissions one more, and the HELLO that follows GONE two more than OPEN's.
pub(super) struct Dial {
    /// HELLO's `mtu_i`.
    mtu: u16,
    nonce: u64,
    /// COOKIE's `t`.
    t: u32,
    /// When the first HELLO left.
    began: Since,
    /// The HELLOs sent, counted up to two.
    hellos: u8,
    restarts: u8,
    /// The responder has said that it has no slot, and has not been heard since.
    gone: bool,
    /// When the first QUERY without an answer left.
    asked: Option<Since>,
    hello_unsent: bool,
    /// OPEN or CONFIRM.
    lead_unsent: bool,
    query_unsent: bool,
}

impl Dial {
    pub(super) fn new(mtu: u16, now: Instant) -> Self {
        Self {
            mtu,
            nonce: 0,
            t: 0,
            began: Since::now(now),
            hellos: 0,
            restarts: 0,
            gone: false,
            asked: None,
            hello_unsent: false,
            lead_unsent: false,
            query_unsent: false,
        }
    }

    pub(super) fn is_sending(&self) -> bool {
        self.hello_unsent || self.lead_unsent || self.query_unsent
    }

    pub(super) fn has_lead(&self) -> bool {
        self.lead_unsent
    }

    pub(super) fn send_lead(&mut self) {
        self.lead_unsent = true;
    }

    /// An authentic packet has come from the slot, so the slot is there.
    pub(super) fn on_slot_heard(&mut self) {
        (
            self.gone,
            self.hello_unsent,
            self.lead_unsent,
            self.query_unsent,
        ) = (false, false, false, false);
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
            path: Path::new(context.config.mtu),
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
        (self.binding.local_sid, self.dial.nonce) = (sid, u64::from_be_bytes(nonce));
        (self.ready, self.dial.hello_unsent) = (false, true);
        self.stage.set(|| Stage::Hello);
    }

    /// The attempt's timer has run out. If the peer was `silent`, it may have lost the slot.
    pub(super) fn resend_attempt(&mut self, silent: bool) {
        let has_cookie = self.has_cookie();
        self.dial.lead_unsent = self.flights.needs_open() || self.epoch().is_some();
        (self.dial.hello_unsent, self.dial.query_unsent) = (!has_cookie, has_cookie && silent);
    }

    fn hello(&self, suite: Suite, nonce_offset: u8, own: NodeId) -> Hello {
        Hello {
            suite,
            mtu: self.dial.mtu,
            sid: self.binding.local_sid,
            initiator: own,
            responder: self.peer,
            nonce: self
                .dial
                .nonce
                .wrapping_add(nonce_offset.into())
                .to_be_bytes(),
        }
    }

    /// The next of the initiator's own packets, of which only OPEN and CONFIRM go before a flight.
    pub(super) fn write_dial(
        &mut self,
        out: &mut [u8],
        provider: &mut P,
        context: &mut Context,
    ) -> Option<Outgoing> {
        let (own, suite, responder_sid) = (
            context.config.id,
            self.binding.suite,
            self.binding.remote_sid,
        );
        if core::mem::take(&mut self.dial.lead_unsent) {
            if let Some(Stage::Keyed(epoch)) = self.stage.get_mut() {
                self.flights.exchange.sent(context);
                epoch.hard_limit(context).is_none().then_some(())?;
                let mut record = Parts::control(&Control::Confirm, out)?;
                epoch.seal_once(provider.cipher(), responder_sid, &mut record)?;
                return Some(Outgoing::Datagram(record.len()));
            }
            let (hello, t) = (self.hello(suite, 0, own), self.dial.t);
            let mut packet = Open {
                hello,
                responder_sid,
                t,
            }
            .encode();
            self.fragment_key
                .as_ref()?
                .sign(provider.hash(), &mut packet, &[])
                .ok()?;
            return Some(Outgoing::Datagram(bytes::put(out, 0, &packet)));
        }
        if core::mem::take(&mut self.dial.query_unsent) {
            self.dial.asked.get_or_insert(Since::now(context.now));
            let query = self
                .binding
                .query(own, self.peer, self.dial.began.age(context.now));
            return Some(Outgoing::Gated(
                bytes::put(out, 0, &query.encode()),
                Some(self.binding.key_set),
            ));
        }
        self.dial.hello_unsent = false;
        let (offset, key_set) = if self.has_cookie() {
            (2, Some(self.binding.key_set))
        } else {
            if self.dial.hellos == 0 {
                self.dial.began = Since::now(context.now);
            }
            let offset = self.dial.hellos.min(1);
            self.dial.hellos = offset + 1;
            self.flights.exchange.sent(context);
            (offset, None)
        };
        Some(Outgoing::Gated(
            bytes::put(out, 0, &self.hello(suite, offset, own).encode()),
            key_set,
        ))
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
        let offsets = match self.stage.get() {
            Some(Stage::Hello) => 0..self.dial.hellos,
            _ if self.dial.gone => 2..3,
            _ => return Err(DropReason::Duplicate),
        };
        let (position, keys, offset, hello) = 'found: {
            for (position, keys) in sets.iter().enumerate() {
                for offset in offsets.clone().filter(|_| keys.suite == cookie.suite) {
                    let hello = self.hello(cookie.suite, offset, context.config.id);
                    match keys.dial_gate().check(hash, datagram, &hello.body()) {
                        Err(DropReason::BadTag) => {}
                        verdict => {
                            break 'found verdict.map(|()| (position, keys, offset, hello))?;
                        }
                    }
                }
            }
            return Err(DropReason::BadTag);
        };
        let (kind, prologue) = (
            keys.kind().ok_or(DropReason::BadTag)?,
            cookie.prologue(&hello),
        );
        let fragment_key = keys.dial_gate().derive(hash, &[&prologue]);
        self.fragment_key = Some(fragment_key.map_err(|_| DropReason::Backend)?);
        self.stage
            .set(|| Stage::Noise(Noise::new(keys.suite, true, kind)));
        self.begin_noise(hash, &prologue);

        let (binding, dial) = (&mut self.binding, &mut self.dial);
        (binding.suite, binding.key_set, binding.certified) = (keys.suite, keys.id, None);
        (binding.remote_sid, binding.mtu) = (cookie.responder_sid, hello.mtu.min(cookie.mtu));
        binding.path.narrow_to(binding.mtu);
        if offset == 0 {
            binding.path.sample(dial.began.age(context.now), context);
        }
        (dial.nonce, dial.t) = (u64::from_be_bytes(hello.nonce), cookie.t);
        dial.restarts += u8::from(dial.gone);
        dial.on_slot_heard();
        self.flights = Flights::new(
            Layout::of(narrow::<P>(keys.suite)),
            true,
            &binding.path,
            context,
        );
        self.ready = true;
        Ok(position)
    }

    /// The QUERY that an answer with this `age` belongs to, if one is awaited.
    pub(crate) fn asked(&self, age: u64, context: &Context) -> Option<Query> {
        let ago = self.dial.began.age(context.now).checked_sub(age)?;
        let awaited = ago <= self.dial.asked?.age(context.now);
        awaited.then(|| self.binding.query(context.config.id, self.peer, age))
    }

    /// Takes the authentic answer to that QUERY. GONE may only mean a lost OPEN, so the attempt goes
    /// on while a fresh HELLO asks for a new cookie.
    pub(crate) fn on_answer(&mut self, here: bool, age: u64, context: &Context) {
        self.binding.path.sample(
            self.dial.began.age(context.now).saturating_sub(age),
            context,
        );
        self.dial.asked = None;
        if !here && self.dial.restarts < RESTARTS && self.flights.exchange.resends() > 0 {
            (self.dial.gone, self.dial.hello_unsent) = (true, true);
        }
    }
}
