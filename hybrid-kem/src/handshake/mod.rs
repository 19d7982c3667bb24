//! One Noise handshake and the packets that carry it, whether it starts a session or rekeys one.
//!
//! `attempt` is the initiator's HELLO, COOKIE and OPEN; `flights` cuts and reassembles the messages;
//! `table` shares out the buffers.

mod attempt;
mod flights;
mod table;
mod units;

use self::attempt::Dial;
pub(crate) use self::flights::fits;
use self::flights::{Flights, Next};
pub(crate) use self::table::Handshakes;
use crate::config::Span;
use crate::context::Context;
use crate::exchange::Tick;
use crate::fleet::{Certified, Credential, CredentialError, IssuerId};
use crate::keys::{KeyKind, KeySetId};
use crate::mac::MacKey;
use crate::noise::{Layout, Noise, Step};
use crate::provider::{BackendError, Provider, accepts, links, narrow};
use crate::secret::Secret;
use crate::session::{Binding, Epoch, Parts};
use crate::storage::IndexKeys;
use crate::vault::Vault;
use crate::wire::{Control, FRAG_HEADER_LEN, Fragment, Header, Lacking, Missing, Piece};
use crate::{
    DropReason, Failure, Instant, KeySet, MAX_DATA, NodeId, OVERHEAD, Pattern, Shared, TAG_LEN,
    bytes,
};

pub(crate) struct Handshake<'k, P: Provider> {
    peer: NodeId,
    purpose: Purpose,
    binding: Binding,
    /// Progress prolongs an answering node's handshake only to here, or the peer could keep it for ever.
    ends_at: Instant,
    /// Its place in the queue for KEM work.
    priority: Instant,
    serial: u32,
    /// Empty while the Noise state is away as [`Work`](crate::Work), and once a follower has
    /// nothing left to do but repeat its reply.
    stage: Vault<Stage<'k, P>>,
    /// The stage waits for KEM work, not for the peer.
    ready: bool,
    flights: Flights,
    /// `Kf`, once there is a cookie.
    fragment_key: Option<MacKey<P>>,
    dial: Dial,
}

#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    /// This node dialled.
    Attempt,
    /// This node accepted an OPEN whose cookie was made at `clock`.
    Slot { private: bool, clock: Instant },
    /// A rekey that makes this epoch.
    Rekey { epoch: u16 },
}

enum Stage<'k, P: Provider> {
    /// An attempt that has yet to draw its nonce and session id.
    Fresh,
    Hello,
    Noise(Noise<'k, P>),
    /// Epoch 0, until the first valid record under it.
    Keyed(Epoch),
}

/// What [`Handshake::write`] made.
pub(crate) enum Outgoing {
    /// A whole datagram of this length.
    Datagram(usize),
    /// A HELLO or QUERY of this length, to be signed under this key set or else the one whose turn it is.
    Gated(usize, Option<KeySetId>),
    /// A control record of this length, for the session to seal.
    Control(usize),
}

impl<'k, P: Provider> Handshake<'k, P> {
    fn new(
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
        let slot_life = context.after(Span::SlotLife);
        Self {
            peer,
            purpose,
            binding,
            ends_at: if opener { Instant::NEVER } else { slot_life },
            // Older handshakes finish before newer ones start.
            priority: slot_life,
            serial: 0,
            stage: Vault::new(stage),
            ready: opener,
            flights: Flights::new(
                Layout::of(narrow::<P>(suite)),
                opener,
                &binding.path,
                context,
            ),
            fragment_key: None,
            dial: Dial::new(binding.mtu, context.now),
        }
    }

    /// The responder's side of a cold start, for an OPEN that verified under `fragment_key`.
    pub(crate) fn slot(
        peer: NodeId,
        purpose: Purpose,
        binding: Binding,
        noise: Noise<'k, P>,
        fragment_key: MacKey<P>,
        context: &Context,
    ) -> Self {
        let mut slot = Self::new(peer, purpose, binding, Stage::Noise(noise), context);
        slot.fragment_key = Some(fragment_key);
        slot
    }

    /// Either side of the rekey that makes `epoch` from `current`. If `urgent`, its work goes ahead
    /// of every newcomer that could still be waiting.
    pub(crate) fn rekey(
        peer: NodeId,
        binding: Binding,
        current: &Epoch,
        epoch: u16,
        urgent: bool,
        hash: &mut P::Hash,
        context: &Context,
    ) -> Self {
        let (suite, keys) = (binding.suite, &current.keys);
        let prologue: [u8; 48] = bytes::join![
            *b"pqlink1 rekey",
            [suite.to_byte()],
            keys.h,
            epoch.to_be_bytes()
        ];
        let psk = KeyKind::Psk(Secret(keys.chain));
        let stage = Stage::Noise(Noise::new(suite.for_rekey(), binding.leader, &psk));
        let mut rekey = Self::new(peer, Purpose::Rekey { epoch }, binding, stage, context);
        rekey.begin_noise(hash, &prologue);
        if urgent {
            rekey.priority = context.now;
        }
        rekey
    }

    fn begin_noise(&mut self, hash: &mut P::Hash, prologue: &[u8]) {
        if let Some(noise) = self.noise_mut() {
            noise.begin(hash, prologue);
        }
    }

    pub(crate) fn peer(&self) -> NodeId {
        self.peer
    }

    pub(crate) fn purpose(&self) -> Purpose {
        self.purpose
    }

    pub(crate) fn binding(&self) -> &Binding {
        &self.binding
    }

    #[cfg(test)]
    pub(crate) fn priority(&self) -> Instant {
        self.priority
    }

    pub(crate) fn is_attempt(&self) -> bool {
        matches!(self.purpose, Purpose::Attempt)
    }

    pub(crate) fn is_rekey(&self) -> bool {
        matches!(self.purpose, Purpose::Rekey { .. })
    }

    /// Whether this is a slot that anyone who knows a shared root could have opened.
    pub(crate) fn is_shared_slot(&self) -> bool {
        accepts::<P>() && matches!(self.purpose, Purpose::Slot { private: false, .. })
    }

    pub(crate) fn index_keys(&self) -> IndexKeys {
        let has_sid = !self.is_rekey() && !self.is_fresh();
        let slot = accepts::<P>() && matches!(self.purpose, Purpose::Slot { .. });
        IndexKeys {
            sids: [has_sid.then_some(self.binding.local_sid), None],
            deadline: self.flights.exchange.deadline().min(self.ends_at),
            transmit: self.dial.is_sending() || self.flights.is_sending(),
            work: self.ready.then_some(self.priority),
            host: slot.then(|| self.binding.address.host()),
        }
    }

    /// Whether this is a slot whose peer has stopped sending.
    pub(crate) fn is_stalled_slot(&self, context: &Context) -> bool {
        let waits_for_peer = !self.ready && self.stage.get().is_some();
        accepts::<P>()
            && matches!(self.purpose, Purpose::Slot { .. })
            && waits_for_peer
            && self.flights.exchange.is_stalled(context)
    }

    /// Runs the timers, and fails with the reason if the handshake is over. With a retransmission,
    /// this says whether the peer was silent since the last.
    pub(crate) fn tick(&mut self, now: Instant) -> Result<Option<bool>, Failure> {
        match self.flights.tick(&self.binding.path, now) {
            (Tick::Wait, _) if now < self.ends_at => Ok(None),
            (Tick::Resend, silent) => {
                if self.is_attempt() {
                    self.resend_attempt(silent);
                }
                Ok(Some(silent))
            }
            _ => Err(match self.stage.get() {
                Some(Stage::Fresh | Stage::Hello) => Failure::NoCookie,
                Some(Stage::Keyed(_)) => Failure::NotConfirmed,
                _ if self.is_attempt() => Failure::NoReply,
                _ => Failure::Stalled,
            }),
        }
    }

    /// Checks the tag of a FRAG or MISSING that has passed the checks that cost nothing.
    fn authenticate(
        &self,
        datagram: &[u8],
        passed: Result<(), DropReason>,
        hash: &mut P::Hash,
    ) -> Result<(), DropReason> {
        let key = self
            .fragment_key
            .as_ref()
            .ok_or(DropReason::UnknownSession)?;
        if datagram.len() > self.binding.mtu.into() {
            return Err(DropReason::Oversize);
        }
        passed?;
        key.check(hash, datagram, &[])
    }

    // Not inlined, which keeps its frame off the path of a record.
    #[inline(never)]
    pub(crate) fn on_fragment(
        &mut self,
        fragment: &Fragment<'_>,
        datagram: &[u8],
        buffer: &mut [u8],
        hash: &mut P::Hash,
        context: &mut Context,
    ) -> Result<(), DropReason> {
        let Fragment {
            number,
            offset,
            data,
            ..
        } = *fragment;
        self.authenticate(
            datagram,
            self.flights.check(number, offset, data.len()),
            hash,
        )?;
        self.on_piece(
            &Piece {
                number,
                offset,
                data,
            },
            buffer,
            context,
        )
    }

    /// Takes an authentic fragment.
    pub(crate) fn on_piece(
        &mut self,
        piece: &Piece<'_>,
        buffer: &mut [u8],
        context: &mut Context,
    ) -> Result<(), DropReason> {
        self.flights
            .check(piece.number, piece.offset, piece.data.len())?;
        self.ready |= self.flights.on_piece(piece, buffer, context);
        self.dial.on_slot_heard();
        Ok(())
    }

    pub(crate) fn on_missing(
        &mut self,
        missing: &Missing<'_>,
        datagram: &[u8],
        hash: &mut P::Hash,
        context: &mut Context,
    ) -> Result<(), DropReason> {
        self.authenticate(
            datagram,
            self.flights.check_missing(&missing.lacking).map(drop),
            hash,
        )?;
        self.on_lacking(&missing.lacking, context)
    }

    /// Takes an authentic MISSING.
    pub(crate) fn on_lacking(
        &mut self,
        lacking: &Lacking<'_>,
        context: &mut Context,
    ) -> Result<(), DropReason> {
        let units = self.flights.check_missing(lacking)?;
        self.binding.path.narrow_to(lacking.size);
        self.flights
            .on_missing(lacking.number, units, &mut self.binding.path, context);
        self.dial.on_slot_heard();
        Ok(())
    }

    /// The session's first epoch, once a cold start has its keys.
    pub(crate) fn epoch(&self) -> Option<&Epoch> {
        match self.stage.get() {
            Some(Stage::Keyed(epoch)) => Some(epoch),
            _ => None,
        }
    }

    /// Opens the record that brings the session up.
    pub(crate) fn open(
        &mut self,
        header: &Header,
        record: &mut Parts<'_>,
        provider: &mut P,
        context: &Context,
    ) -> Result<(), DropReason> {
        let Some(Stage::Keyed(epoch)) = self.stage.get_mut() else {
            return Err(DropReason::UnknownEpoch);
        };
        if header.epoch != 0 || epoch.hard_limit(context).is_some() {
            return Err(DropReason::UnknownEpoch);
        } else if record.len() > usize::from(self.binding.mtu).min(MAX_DATA + OVERHEAD) {
            return Err(DropReason::Oversize);
        }
        epoch
            .open_once(provider.cipher(), header.counter, record)
            .map_err(|error| match error {
                BackendError::Rejected => {
                    epoch.count_forgery();
                    DropReason::BadTag
                }
                _ => DropReason::Backend,
            })
    }

    /// Uses up one pending datagram. If the back end fails on it, it counts as lost.
    pub(crate) fn write(
        &mut self,
        buffer: &[u8],
        out: &mut [u8],
        provider: &mut P,
        context: &mut Context,
    ) -> Option<Outgoing> {
        if self.dial.has_lead() || !self.flights.is_sending() {
            return self.write_dial(out, provider, context);
        }
        let path = &self.binding.path;
        let size = out.len().min(path.mtu.into());
        if let Purpose::Rekey { epoch } = self.purpose {
            let room = (size - OVERHEAD).min(MAX_DATA) - Control::REKEY_HEADER_LEN;
            let control = match self.flights.next(buffer, room, path, context)? {
                Next::Piece(piece) => Control::Rekey { epoch, piece },
                Next::Missing(lacking) => Control::Missing { epoch, lacking },
            };
            return Some(Outgoing::Control(Parts::control(&control, out)?.len()));
        }
        let (room, sid) = (size - FRAG_HEADER_LEN - TAG_LEN, self.binding.remote_sid);
        let len = match self.flights.next(buffer, room, path, context)? {
            Next::Piece(Piece {
                number,
                offset,
                data,
            }) => Fragment {
                number,
                offset,
                sid,
                data,
            }
            .encode(out),
            Next::Missing(lacking) => Missing { sid, lacking }.encode(out),
        };
        self.fragment_key
            .as_ref()?
            .sign(provider.hash(), out.get_mut(..len)?, &[])
            .ok()?;
        Some(Outgoing::Datagram(len))
    }

    pub(crate) fn noise(&self) -> Option<&Noise<'k, P>> {
        match self.stage.get() {
            Some(Stage::Noise(noise)) => Some(noise),
            _ => None,
        }
    }

    pub(crate) fn noise_mut(&mut self) -> Option<&mut Noise<'k, P>> {
        match self.stage.get_mut() {
            Some(Stage::Noise(noise)) => Some(noise),
            _ => None,
        }
    }

    /// Gives the Noise state away, with a number by which [`restore_noise`](Self::restore_noise) knows it.
    pub(crate) fn take_noise(&mut self) -> Option<(u32, Noise<'k, P>)> {
        self.ready = false;
        match self.stage.take() {
            Some(Stage::Noise(noise)) => Some((self.serial, noise)),
            _ => None,
        }
    }

    /// Returns false if the row has gone to another handshake meanwhile.
    pub(crate) fn restore_noise(&mut self, serial: u32, noise: Noise<'k, P>) -> bool {
        let own = serial == self.serial && self.stage.get().is_none();
        if own {
            self.stage.set(|| Stage::Noise(noise));
        }
        own
    }

    /// Acts on a step of Noise. If that was a rekey's last, this returns the new epoch.
    pub(crate) fn after_step(
        &mut self,
        step: Step,
        buffer: &[u8],
        hash: &mut P::Hash,
        context: &Context,
        vet: impl FnOnce(
            &Self,
            &Credential<'_>,
            Option<IssuerId>,
        ) -> Result<(Certified, Shared<'k, [u8]>), CredentialError>,
    ) -> Result<Option<Epoch>, Failure> {
        self.ready = matches!(step, Step::More | Step::Credential);
        if let Step::Wrote(number) = step {
            self.flights.send(number, context);
        }
        // OPEN leads the first message, and CONFIRM follows the last.
        if self.is_attempt() && matches!(step, Step::Wrote(1) | Step::Read) {
            self.dial.send_lead();
        }
        if let (true, Step::Credential, Some(noise)) =
            (links::<P>(Pattern::Fleet), step, self.noise())
        {
            let vetted = noise
                .credential(buffer)
                .and_then(|it| vet(self, &it, noise.required_issuer()));
            let (certified, issuer_key) = vetted.map_err(Failure::Credential)?;
            self.binding.certified = Some(certified);
            if let Some(noise) = self.noise_mut() {
                noise.set_issuer(issuer_key);
            }
        }
        let Some(noise) = self.noise().filter(|noise| noise.is_finished()) else {
            return Ok(None);
        };
        let keys = noise.keys(hash)?;
        let cipher = self.binding.suite.cipher();
        if let Purpose::Rekey { epoch } = self.purpose {
            self.stage.clear();
            return Ok(Some(Epoch::new(epoch, cipher, keys, context)));
        }
        self.stage
            .set(|| Stage::Keyed(Epoch::new(0, cipher, keys, context)));
        Ok(None)
    }

    /// Moves a cold start to its key set's present copies of the keys and the credential, since the
    /// caller may now free or erase the earlier ones. The set's id covers the keys, so at most the
    /// credential differs, and that is sent in a single step.
    pub(crate) fn renew_statics(&mut self, set: &KeySet<'k, P>) {
        if let (Some(noise), Some(KeyKind::Static { keys, .. })) = (self.noise_mut(), set.kind()) {
            noise.set_statics(keys.clone());
        }
    }
}
