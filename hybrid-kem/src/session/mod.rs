//! A session that is up.
//!
//! `epochs` holds the keys, `epoch` their limits, `rekey` decides when they change, `liveness` when
//! to probe the peer, and `exchanges` sends the control records for both. Nothing here touches a
//! table, the provider's KEM or another peer.

pub(crate) mod epoch;
mod epochs;
mod exchanges;
mod liveness;
mod rekey;
mod replay;
mod retained;
mod snapshot;
#[cfg(test)]
mod tests;

pub(crate) use self::epoch::{Epoch, Parts};
pub(crate) use self::epochs::{Epochs, Previous, Which};
pub(crate) use self::exchanges::PendingKind;
use self::exchanges::{Owed, Pending};
use self::liveness::Liveness;
pub(crate) use self::rekey::{Init, Rekey};
pub use self::retained::Retained;
pub(crate) use self::snapshot::NodeState;
use crate::config::Span;
use crate::context::Context;
use crate::fleet::{Certified, CredentialError};
use crate::keys::KeySetId;
use crate::path::Path;
use crate::provider::{BackendError, CipherBackend};
use crate::storage::HandshakeIndex;
use crate::time::{Since, duration};
use crate::wire::{Header, Query, RecordType, Terms};
use crate::{
    Address, DownReason, DropReason, Instant, MAX_DATA, NodeId, OVERHEAD, RekeyReason, SessionInfo,
    Suite,
};

/// What a handshake hands to its session. Only the address and the path change afterwards.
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
    pub(crate) path: Path,
    pub(crate) address: Address,
}

impl Binding {
    /// The QUERY about this session or slot, at this age of it.
    pub(crate) fn query(&self, asker: NodeId, peer: NodeId, age: u64) -> Query {
        Query {
            suite: self.suite,
            sid: self.local_sid,
            peer_sid: self.remote_sid,
            asker,
            peer,
            age,
        }
    }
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
    owed: Owed,
    /// When the path last narrowed, or a larger size was last tried.
    size_probed: Since,
    /// What the peer has said of itself, once `knows_terms`.
    terms: Terms,
    knows_terms: bool,
    /// The message layer has numbered records in this session.
    claimed: bool,
    /// CLOSE is waiting to be sent, and then the session ends for this reason.
    closing: Option<DownReason>,
}

impl<K> Session<K> {
    /// A session whose first valid record is about to be noted.
    #[inline(never)]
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
            owed: Owed::default(),
            size_probed: Since::now(context.now),
            terms: Terms::default(),
            knows_terms: false,
            claimed: false,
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
        let (current, round_trip) = (self.epochs.current(), self.binding.path.round_trip);
        SessionInfo {
            suite: self.binding.suite,
            address: self.binding.address,
            id: self.binding.local_sid,
            max_data: self.max_data(),
            path_data: self
                .max_data()
                .min(usize::from(self.binding.path.mtu).saturating_sub(OVERHEAD)),
            round_trip: (round_trip > 0).then(|| duration(round_trip.into())),
            takes_messages: self.knows_terms.then_some(self.terms.messages),
            epoch: current.number,
            key_age: duration(current.derived.age(now)),
            silence: duration(self.liveness.heard().age(now)),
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
        let age = context
            .config
            .span(Span::SessionAge)
            .min(self.terms.session_age());
        age - age / 4
    }

    /// Writes a record's header and returns its nonce, unless the session is at a hard limit.
    #[inline]
    pub(crate) fn spend(
        &mut self,
        kind: RecordType,
        record: &mut Parts<'_>,
        context: &Context,
    ) -> Result<[u8; 12], DownReason> {
        self.hard_limit(context).map_or(Ok(()), Err)?;
        self.epochs
            .current_mut()
            .spend(self.binding.remote_sid, kind, record)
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
        if !live && header.messages {
            // The layer numbers its records afresh in each session.
            Err(DropReason::UnknownEpoch)
        } else if len > if live { self.max_data() } else { MAX_DATA } {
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
        if header.messages {
            (self.terms.messages, self.knows_terms) = (true, true);
        }
        self.liveness.on_record(context.now) | first | answered.is_some() | self.probe_size(context)
    }

    /// Takes what the peer says of itself in ACK.
    pub(crate) fn on_terms(&mut self, terms: Terms) {
        (self.terms, self.knows_terms) = (terms, true);
    }

    /// Returns whether the session was unclaimed.
    pub(crate) fn claim(&mut self) -> bool {
        !core::mem::replace(&mut self.claimed, true)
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
        if let Init::Newer { .. } = init {
            self.epochs.set_next(None);
        }
        if let (Init::Current | Init::Newer { .. }, Some(pending)) = (&init, &mut self.pending)
            && pending.kind == PendingKind::Request
        {
            pending.exchange.progress(context);
        }
        init
    }

    pub(crate) fn rekey_began(&mut self, handshake: HandshakeIndex, epoch: u16, now: Instant) {
        self.rekey.began(handshake, epoch, now);
        if self.binding.leader {
            self.liveness.on_exchange_started();
        }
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

    /// When a node that dials `address` should start a new handshake while this session stays open.
    pub(crate) fn redial_at(&self, address: Address, context: &Context) -> Instant {
        let current = self.epochs.current();
        let mut at = self
            .liveness
            .redial_at(address != self.binding.address, context);
        if current.window.is_empty() {
            // The peer may be heard in the previous epoch, and yet never get to this one.
            at = at.min(context.when(current.derived, Span::LongSilence));
        }
        if !self.binding.initiator {
            at
        } else if self.rekey.nears_last_epoch() {
            context.now
        } else {
            at.min(
                context.now.plus(
                    self.redial_age(context)
                        .saturating_sub(self.born.age(context.now)),
                ),
            )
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

    /// Why the peer, by the ages that it has stated, has ended the session or is about to. Its clock
    /// started a little before ours, and may run faster.
    pub(crate) fn peer_limit(&self, context: &Context) -> Option<DownReason> {
        let near = |since: Since, limit: u64| since.age(context.now) >= limit - limit / 16;
        if near(self.born, self.terms.session_age()) {
            Some(DownReason::SessionExpired)
        } else {
            near(self.epochs.current().derived, self.terms.key_age())
                .then_some(DownReason::KeyExpired)
        }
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
