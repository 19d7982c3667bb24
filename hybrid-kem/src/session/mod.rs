//! A session that is up: its records, and the one exchange of control records that it runs at a time.
//!
//! `epochs` holds the keys, `epoch` their limits, `rekey` decides when they change, and `liveness`
//! when to probe the peer. Nothing here touches a table, the provider's KEM or another peer.

pub(crate) mod epoch;
mod epochs;
mod liveness;
mod rekey;
mod replay;
mod retained;
mod snapshot;
#[cfg(test)]
mod tests;

use core::time::Duration;

pub(crate) use self::epoch::{Epoch, Parts};
pub(crate) use self::epochs::{Epochs, Previous, Which};
use self::liveness::Liveness;
pub(crate) use self::rekey::{Init, Rekey};
pub use self::retained::Retained;
use crate::config::Span;
use crate::context::Context;
use crate::exchange::{Exchange, Tick};
use crate::fleet::{Certified, CredentialError};
use crate::keys::KeySetId;
use crate::provider::{BackendError, CipherBackend};
use crate::storage::HandshakeIndex;
use crate::time::Since;
use crate::wire::{Control, Header};
use crate::{
    Address, DownReason, DropReason, Instant, MAX_DATA, OVERHEAD, RekeyReason, SessionInfo, Suite,
};

/// What a handshake fixes for the life of a session.
#[derive(Clone, Copy)]
pub(crate) struct Binding {
    pub(crate) suite: Suite,
    pub(crate) key_set: KeySetId,
    pub(crate) certified: Option<Certified>,
    pub(crate) initiator: bool,
    pub(crate) leader: bool,
    pub(crate) local_sid: u32,
    pub(crate) remote_sid: u32,
    pub(crate) mtu: u16,
    pub(crate) address: Address,
}

/// `K` is a loaded cipher key.
pub(crate) struct Session<K> {
    binding: Binding,
    born: Since,
    /// The age at which a key is replaced.
    soft_key_age: u64,
    /// When the peer's credential expires.
    expiry: Instant,
    epochs: Epochs<K>,
    rekey: Rekey,
    liveness: Liveness,
    pending: Option<Pending>,
    acks_owed: u8,
    /// CLOSE is waiting to be sent, and then the session ends for this reason.
    closing: Option<DownReason>,
}

/// A control record that is retransmitted until it is answered.
struct Pending {
    kind: PendingKind,
    exchange: Exchange,
    unsent: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum PendingKind {
    /// CONFIRM, which a valid record in the current epoch answers.
    Confirm,
    /// REQUEST, which a change of epoch answers.
    Request,
    /// CONFIRM, which any valid record answers.
    Probe,
}

impl<K> Session<K> {
    /// A session whose first valid record is about to be noted.
    pub(crate) fn new(binding: &Binding, epochs: Epochs<K>, context: &Context) -> Self {
        Self {
            binding: *binding,
            born: epochs.current().derived,
            soft_key_age: u64::MAX,
            expiry: Instant::NEVER,
            epochs,
            rekey: Rekey::from_saved((0, false, None, None)),
            liveness: Liveness::new(Since::now(context.now)),
            pending: None,
            acks_owed: 0,
            closing: None,
        }
    }

    pub(crate) fn binding(&self) -> &Binding {
        &self.binding
    }

    pub(crate) fn epochs(&self) -> &Epochs<K> {
        &self.epochs
    }

    pub(crate) fn rekey(&self) -> &Rekey {
        &self.rekey
    }

    pub(crate) fn is_unanswered(&self) -> bool {
        self.liveness.is_unanswered()
    }

    pub(crate) fn closing(&self) -> Option<DownReason> {
        self.closing
    }

    pub(crate) fn close(&mut self) {
        self.closing = Some(DownReason::Closed);
    }

    pub(crate) fn info(&self, now: Instant) -> SessionInfo {
        let current = self.epochs.current();
        SessionInfo {
            suite: self.binding.suite,
            address: self.binding.address,
            max_data: self.max_data(),
            epoch: current.number,
            key_age: Duration::from_millis(current.derived.age(now)),
            silence: Duration::from_millis(self.liveness.heard().age(now)),
            answering: !self.is_unanswered(),
            credential: self.binding.certified.map(|certified| certified.claims),
        }
    }

    pub(crate) fn max_data(&self) -> usize {
        usize::from(self.binding.mtu)
            .saturating_sub(OVERHEAD)
            .min(MAX_DATA)
    }

    /// What the session that replaces this one keeps of it, for the data still on its way.
    pub(crate) fn to_replaced(&self) -> Previous {
        self.epochs.retire(Some(self.binding.local_sid))
    }

    pub(crate) fn set_replaced(&mut self, replaced: Option<Previous>) {
        self.epochs.set_previous(replaced);
    }

    /// Stops receiving for a replaced session, whose key set or credential may no longer hold.
    pub(crate) fn forget_replaced(&mut self) {
        if self.epochs.replaced_sid().is_some() {
            self.epochs.set_previous(None);
        }
    }

    /// The session ids under which records arrive.
    pub(crate) fn sids(&self) -> [Option<u32>; 2] {
        [Some(self.binding.local_sid), self.epochs.replaced_sid()]
    }

    #[inline]
    pub(crate) fn hard_limit(&self, context: &Context) -> Option<DownReason> {
        if context.passed(self.born, Span::SessionAge) {
            Some(DownReason::SessionExpired)
        } else if context.now >= self.expiry {
            Some(DownReason::Credential(CredentialError::Expired))
        } else {
            self.epochs.current().hard_limit(context)
        }
    }

    pub(crate) fn set_limits(&mut self, soft_key_age: u64, expiry: Instant) {
        (self.soft_key_age, self.expiry) = (soft_key_age, expiry);
    }

    /// Whether a handshake that replaces this session takes it from somebody who is using it.
    pub(crate) fn is_young_and_busy(&self, context: &Context) -> bool {
        let young = !context.passed(self.born, Span::ShortSession)
            && self.redial_age(context) > self.born.age(context.now) * 2;
        young && !context.passed(self.liveness.heard(), Span::LongSilence)
    }

    /// The age at which an initiator replaces its session.
    fn redial_age(&self, context: &Context) -> u64 {
        let age = context.config.span(Span::SessionAge);
        age - age / 4
    }

    /// Writes a record's header and returns its nonce, unless the session is at a hard limit.
    #[inline]
    pub(crate) fn spend(
        &mut self,
        control: bool,
        record: &mut Parts<'_>,
        context: &Context,
    ) -> Result<[u8; 12], DownReason> {
        self.hard_limit(context).map_or(Ok(()), Err)?;
        self.epochs
            .current_mut()
            .spend(self.binding.remote_sid, control, record)
    }

    /// The checks that cost nothing, before a record's tag is computed.
    #[inline]
    pub(crate) fn select(
        &self,
        header: &Header,
        len: usize,
        context: &Context,
    ) -> Result<Which, DropReason> {
        let live = header.sid == self.binding.local_sid;
        let selected = self.epochs.select(live, header.epoch, context);
        let (which, epoch) = selected.ok_or(DropReason::UnknownEpoch)?;
        if len > if live { self.max_data() } else { MAX_DATA } {
            Err(DropReason::Oversize)
        } else if !epoch.window.is_new(header.counter) {
            Err(DropReason::Replayed)
        } else {
            Ok(which)
        }
    }

    pub(crate) fn count_forgery(&mut self, which: Which) {
        if let Some(epoch) = self.epochs.get_mut(which) {
            epoch.count_forgery();
        }
    }

    /// Notes a valid record. Returns whether that changed a timer or an exchange.
    #[inline]
    pub(crate) fn on_valid(
        &mut self,
        which: Which,
        header: &Header,
        from: Address,
        context: &Context,
    ) -> bool {
        let first = which == Which::Current && self.epochs.current().window.is_empty();
        let highest = self
            .epochs
            .get_mut(which)
            .is_some_and(|epoch| epoch.window.mark(header.counter));
        if header.sid != self.binding.local_sid {
            // The peer still uses the replaced session, so it may have missed our ACK. Its own
            // retransmissions are too slow to bring it over before that session ends.
            let remind = self.liveness.on_replaced_record(context);
            if remind {
                self.owe_ack();
            }
            return remind;
        }
        if highest && which == Which::Current && !self.binding.initiator && context.config.roaming {
            self.binding.address = from;
        }
        if first {
            self.epochs.start_linger(context.now);
        }
        let answered = self.pending.take_if(|pending| match pending.kind {
            PendingKind::Confirm => which == Which::Current,
            PendingKind::Request => false,
            PendingKind::Probe => true,
        });
        self.liveness.on_record(context.now) | first | answered.is_some()
    }

    pub(crate) fn owe_ack(&mut self) {
        self.acks_owed = self.acks_owed.saturating_add(1);
    }

    /// The application or the policy asks for a rekey. Returns whether none was due before.
    #[inline]
    pub(crate) fn ask_for_rekey(&mut self, reason: Option<RekeyReason>) -> bool {
        self.rekey.make_due(reason)
    }

    /// REQUEST counts only at a leader that has no rekey under way.
    pub(crate) fn on_request(&mut self) {
        if self.binding.leader && self.rekey.handshake().is_none() {
            self.rekey.make_due(Some(RekeyReason::Peer));
        }
    }

    /// The epoch for the leader's INIT. With none left, the session closes.
    pub(crate) fn propose_epoch(&mut self, context: &Context) -> Option<u16> {
        let epoch = self.rekey.propose(context);
        if epoch.is_none() {
            self.closing = Some(DownReason::EpochsUsedUp);
        }
        epoch
    }

    /// Judges a fragment of INIT at the follower. One that counts also prolongs its REQUEST.
    pub(crate) fn on_init(&mut self, epoch: u16, context: &mut Context) -> Init {
        let init = self.rekey.on_init(epoch, self.epochs.current().number);
        if let Init::Newer = init {
            self.epochs.set_next(None);
        }
        if let (Init::Current | Init::Newer, Some(pending)) = (&init, &mut self.pending)
            && pending.kind == PendingKind::Request
        {
            pending.exchange.progress(context);
        }
        init
    }

    pub(crate) fn rekey_began(&mut self, handshake: HandshakeIndex, epoch: u16, now: Instant) {
        self.rekey.began(handshake, epoch, now);
    }

    pub(crate) fn rekey_ended(&mut self) {
        self.rekey.ended();
    }

    /// The follower has spent its encapsulation, and has the next epoch unless that failed.
    pub(crate) fn rekey_answered(&mut self, next: Option<&Epoch>) {
        self.rekey.note_answered();
        self.epochs.set_next(next.cloned());
    }

    /// Makes `epoch` current, and returns what had made the rekey due.
    pub(crate) fn switch<C: CipherBackend<Key = K>>(
        &mut self,
        backend: &mut C,
        epoch: &Epoch,
    ) -> Result<RekeyReason, BackendError> {
        self.epochs.switch(backend, epoch)?;
        self.pending = None;
        Ok(self.rekey.complete())
    }

    fn runs_exchange(&self) -> bool {
        self.pending.is_some()
            || self.binding.leader && self.rekey.handshake().is_some()
            || self.closing.is_some()
    }

    /// Called after data is sent, a valid record arrives or a rekey is asked for. Starts the first
    /// exchange that applies ("The life of a session"), and returns whether it did.
    #[inline]
    pub(crate) fn start_exchange(&mut self, sending: bool, context: &Context) -> bool {
        self.rekey
            .make_due(self.epochs.current().soft_limit(self.soft_key_age, context));
        if self.runs_exchange() {
            return false;
        }
        if self.epochs.current().window.is_empty() {
            self.start(PendingKind::Confirm, context);
        } else if self.rekey.is_due() && !self.binding.leader {
            self.start(PendingKind::Request, context);
        } else if self.rekey.is_due() && self.rekey.init_at() == Instant::NEVER {
            self.rekey
                .schedule_init(self.epochs.previous_until(context), context);
        } else if sending && self.liveness.sender_probes(context) {
            self.start(PendingKind::Probe, context);
        } else {
            return false;
        }
        true
    }

    fn start(&mut self, kind: PendingKind, context: &Context) {
        self.pending = Some(Pending {
            kind,
            exchange: Exchange::new(context),
            unsent: true,
        });
        self.rekey.cancel_init();
    }

    /// Notes that an exchange failed. Returns whether it is the first since the peer was heard.
    pub(crate) fn on_exchange_failed(&mut self) -> bool {
        self.liveness.on_failure()
    }

    fn idle_probe_at(&self, context: &Context) -> Instant {
        match self.runs_exchange() || !context.config.responder_probes {
            true => Instant::NEVER,
            false => self.liveness.idle_probe_at(context),
        }
    }

    /// When a node that can dial should start a new handshake while this session stays open.
    pub(crate) fn redial_at(&self, context: &Context) -> Instant {
        if self.is_unanswered() || self.binding.initiator && self.rekey.nears_last_epoch() {
            context.now
        } else if self.binding.initiator {
            context.now.plus(
                self.redial_age(context)
                    .saturating_sub(self.born.age(context.now)),
            )
        } else {
            Instant::NEVER
        }
    }

    pub(crate) fn deadline(&self, context: &Context) -> Instant {
        let exchange = self
            .pending
            .as_ref()
            .map_or(Instant::NEVER, |it| it.exchange.deadline());
        (context.when(self.born, Span::SessionAge))
            .min(self.epochs.deadline(context))
            .min(self.expiry)
            .min(exchange)
            .min(self.rekey.init_at())
            .min(self.idle_probe_at(context))
    }

    /// Wipes the epochs whose time is over, and runs the exchange's timers.
    pub(crate) fn tick(&mut self, context: &Context) -> Tick {
        self.epochs.expire(context);
        if self.idle_probe_at(context) <= context.now {
            self.start(PendingKind::Probe, context);
        }
        let Some(pending) = &mut self.pending else {
            return Tick::Wait;
        };
        let tick = pending.exchange.tick(context.now);
        match tick {
            Tick::Wait => {}
            Tick::Resend => pending.unsent = true,
            Tick::Failed => self.pending = None,
        }
        tick
    }

    pub(crate) fn has_control(&self) -> bool {
        self.closing.is_some()
            || self.acks_owed > 0
            || self.pending.as_ref().is_some_and(|it| it.unsent)
    }

    /// The next control record to send.
    pub(crate) fn take_control(&mut self, context: &mut Context) -> Option<Control<'static>> {
        if self.closing.is_some() {
            return Some(Control::Close);
        } else if self.acks_owed > 0 {
            self.acks_owed -= 1;
            return Some(Control::Ack);
        }
        let pending = self.pending.as_mut().filter(|pending| pending.unsent)?;
        pending.unsent = false;
        pending.exchange.sent(context);
        Some(match pending.kind {
            PendingKind::Request => Control::Request,
            PendingKind::Confirm | PendingKind::Probe => Control::Confirm,
        })
    }

    /// Whether the node may sleep without cutting an exchange short or putting a rekey off.
    pub(crate) fn is_idle(&self) -> bool {
        !self.runs_exchange() && !self.has_control() && self.rekey.init_at() == Instant::NEVER
    }
}

/// Shortcuts to states that would take years of traffic to reach.
#[cfg(test)]
impl<K> Session<K> {
    pub(crate) fn current_mut(&mut self) -> &mut Epoch {
        self.epochs.current_mut()
    }

    pub(crate) fn set_rekey(&mut self, saved: rekey::Saved) {
        self.rekey = Rekey::from_saved(saved);
    }
}
