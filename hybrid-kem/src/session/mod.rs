//! A session that is up: its epochs, its records, and the exchanges that it runs.

pub(crate) mod epoch;
mod replay;
mod snapshot;
#[cfg(test)]
mod tests;

pub(crate) use self::epoch::{Epoch, Parts};
pub use self::snapshot::Retained;
use crate::config::Span;
use crate::context::Context;
use crate::exchange::{Exchange, Tick};
use crate::fleet::Certified;
use crate::keys::KeySetId;
use crate::provider::{BackendError, CipherBackend};
use crate::time::Since;
use crate::wire::{Control, Header};
use crate::{Address, DownReason, DropReason, Instant, MAX_DATA, OVERHEAD, RekeyReason, Suite};

/// The initiator replaces a session this far into its 65,535 epochs.
const LATE_EPOCH: u16 = 65_000;

/// What a handshake settles for the life of a session.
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

/// `K` is a loaded cipher key. Only `current` keeps its keys loaded: the other two epochs see a
/// handful of records, and an idle peer should not pay for their key schedules.
pub(crate) struct Session<K> {
    pub(crate) binding: Binding,
    born: Since,
    pub(crate) heard: Since,
    pub(crate) current: Epoch,
    pub(crate) send_key: K,
    pub(crate) receive_key: K,
    pub(crate) previous: Option<Previous>,
    pub(crate) next: Option<Epoch>,
    /// The highest epoch proposed or accepted.
    pub(crate) top: u16,
    /// The follower has spent its one encapsulation for `top`.
    pub(crate) answered: bool,
    pub(crate) due: Option<RekeyReason>,
    pub(crate) last_init: Option<Since>,
    /// When a leader that had to wait tries again to start INIT.
    pub(crate) init_at: Instant,
    /// The row of the rekey under way.
    pub(crate) rekey: Option<u32>,
    errand: Option<Errand>,
    acks_owed: u8,
    /// CLOSE is waiting to be sent, and then the session ends for this reason.
    pub(crate) closing: Option<DownReason>,
    pub(crate) unanswered: bool,
}

/// The epoch before `current`, or the last epoch of a session that this one replaced.
pub(crate) struct Previous {
    epoch: Epoch,
    sid: u32,
    /// Since the first valid record in `current`.
    lingering: Option<Since>,
}

/// An exchange whose flight is one control record.
struct Errand {
    kind: ErrandKind,
    exchange: Exchange,
    unsent: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ErrandKind {
    Confirm,
    Request,
    Probe,
}

/// The epoch that a record's header selects.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Which {
    Previous,
    Current,
    Next,
}

/// An epoch's keys for sending and for receiving, loaded.
#[inline(never)]
pub(crate) fn load<C: CipherBackend>(
    backend: &mut C,
    epoch: &Epoch,
) -> Result<(C::Key, C::Key), BackendError> {
    let send = backend.load(epoch.cipher, &epoch.keys.send)?;
    Ok((send, backend.load(epoch.cipher, &epoch.keys.receive)?))
}

impl Previous {
    fn ends_at(&self, context: &Context) -> Instant {
        let lingered = self
            .lingering
            .map_or(Instant::NEVER, |it| context.when(it, Span::Linger));
        lingered.min(self.epoch.ends_at(context))
    }
}

impl<K> Session<K> {
    /// A session whose first valid record is about to be noted.
    #[inline(never)]
    pub(crate) fn new(
        binding: &Binding,
        current: &Epoch,
        (send_key, receive_key): (K, K),
        context: &Context,
    ) -> Self {
        Self {
            binding: *binding,
            born: current.derived,
            heard: Since::now(context.now),
            current: current.clone(),
            send_key,
            receive_key,
            previous: None,
            next: None,
            top: 0,
            answered: false,
            due: None,
            last_init: None,
            init_at: Instant::NEVER,
            rekey: None,
            errand: None,
            acks_owed: 0,
            closing: None,
            unanswered: false,
        }
    }

    /// The current epoch, as it is kept once another has taken its place.
    #[inline(never)]
    pub(crate) fn to_previous(&self) -> Previous {
        let mut previous = Previous {
            epoch: self.current.clone(),
            sid: self.binding.local_sid,
            lingering: None,
        };
        // It only receives from now on.
        (previous.epoch.keys.send, previous.epoch.keys.chain) = ([0; 32], [0; 32]);
        previous
    }

    /// Makes `epoch` current, and returns what had made the rekey due.
    #[inline(never)]
    pub(crate) fn switch<C: CipherBackend<Key = K>>(
        &mut self,
        backend: &mut C,
        epoch: &Epoch,
    ) -> Result<RekeyReason, BackendError> {
        (self.send_key, self.receive_key) = load(backend, epoch)?;
        self.previous = Some(self.to_previous());
        self.current = epoch.clone();
        (self.next, self.errand, self.init_at) = (None, None, Instant::NEVER);
        Ok(self.due.take().unwrap_or(RekeyReason::Peer))
    }

    pub(crate) fn max_data(&self) -> usize {
        usize::from(self.binding.mtu)
            .saturating_sub(OVERHEAD)
            .min(MAX_DATA)
    }

    /// The session id under which a replaced session still receives.
    pub(crate) fn replaced_sid(&self) -> Option<u32> {
        self.previous
            .as_ref()
            .map(|it| it.sid)
            .filter(|&sid| sid != self.binding.local_sid)
    }

    /// Stops receiving for a replaced session, whose key set or credential may no longer hold.
    pub(crate) fn forget_replaced(&mut self) {
        if self.replaced_sid().is_some() {
            self.previous = None;
        }
    }

    #[inline]
    pub(crate) fn hard_limit(&self, context: &Context) -> Option<DownReason> {
        let expired = self.born.age(context.now) >= context.config.session_age;
        expired
            .then_some(DownReason::SessionExpired)
            .or_else(|| self.current.hard_limit(context))
    }

    /// Writes a record's header and returns its nonce, under `current`.
    #[inline]
    pub(crate) fn spend(
        &mut self,
        control: bool,
        record: &mut Parts<'_>,
    ) -> Result<[u8; 12], DownReason> {
        self.current.spend(self.binding.remote_sid, control, record)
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
        let (which, epoch) = if live && header.epoch == self.current.number {
            (Which::Current, &self.current)
        } else if let Some(next) = self.next.as_ref().filter(|next| {
            live && header.epoch == next.number && next.ends_at(context) > context.now
        }) {
            (Which::Next, next)
        } else if let Some(previous) = self.previous.as_ref().filter(|it| {
            (it.sid, it.epoch.number) == (header.sid, header.epoch)
                && it.ends_at(context) > context.now
        }) {
            (Which::Previous, &previous.epoch)
        } else {
            return Err(DropReason::UnknownEpoch);
        };
        if len > if live { self.max_data() } else { MAX_DATA } {
            Err(DropReason::Oversize)
        } else if !epoch.window.is_new(header.counter) {
            Err(DropReason::Replayed)
        } else {
            Ok(which)
        }
    }

    #[inline]
    pub(crate) fn open<C: CipherBackend<Key = K>>(
        &self,
        backend: &mut C,
        which: Which,
        counter: u32,
        record: &mut Parts<'_>,
    ) -> Result<(), BackendError> {
        match (which, &self.previous, &self.next) {
            (Which::Current, ..) => record.open(
                backend,
                &self.receive_key,
                &self.current.cipher.nonce(counter),
            ),
            (Which::Previous, Some(it), _) => it.epoch.open_once(backend, counter, record),
            (Which::Next, _, Some(next)) => next.open_once(backend, counter, record),
            _ => Err(BackendError::Rejected),
        }
    }

    pub(crate) fn epoch_mut(&mut self, which: Which) -> Option<&mut Epoch> {
        match which {
            Which::Previous => self.previous.as_mut().map(|previous| &mut previous.epoch),
            Which::Current => Some(&mut self.current),
            Which::Next => self.next.as_mut(),
        }
    }

    /// Notes a valid record. Returns whether that changed a timer or an exchange.
    #[inline]
    pub(crate) fn note_valid(
        &mut self,
        which: Which,
        header: &Header,
        from: Address,
        context: &Context,
    ) -> bool {
        let first = which == Which::Current && self.current.window.is_empty();
        let highest = self
            .epoch_mut(which)
            .is_some_and(|epoch| epoch.window.mark(header.counter));
        if header.sid != self.binding.local_sid {
            // The peer still uses the replaced session, so it may have missed our ACK. Its own
            // resends are too slow to bring it over before that session ends.
            let remind = self.heard.age(context.now) > context.config.span(Span::Retry) / 8;
            if remind {
                self.heard = Since::now(context.now);
                self.owe_ack();
            }
            return remind;
        }
        self.heard = Since::now(context.now);
        if highest && which == Which::Current && !self.binding.initiator && context.config.roaming {
            self.binding.address = from;
        }
        if let (true, Some(previous)) = (first, &mut self.previous) {
            previous.lingering = Some(self.heard);
        }
        let answered = self
            .errand
            .as_ref()
            .is_some_and(|errand| match errand.kind {
                ErrandKind::Confirm => which == Which::Current,
                ErrandKind::Request => false,
                ErrandKind::Probe => true,
            });
        if answered {
            self.errand = None;
        }
        core::mem::take(&mut self.unanswered) | first | answered
    }

    pub(crate) fn owe_ack(&mut self) {
        self.acks_owed = self.acks_owed.saturating_add(1);
    }

    /// INIT fragments are the reply to REQUEST.
    pub(crate) fn note_init(&mut self, context: &mut Context) {
        if let Some(Errand {
            kind: ErrandKind::Request,
            exchange,
            ..
        }) = &mut self.errand
        {
            exchange.progress(context);
        }
    }

    fn runs_exchange(&self) -> bool {
        self.errand.is_some()
            || self.binding.leader && self.rekey.is_some()
            || self.closing.is_some()
    }

    /// Starts the exchange that sending data, a valid record or a call for a rekey should start,
    /// and returns whether it did. A leader's INIT is the endpoint's to start, at `init_at`.
    #[inline]
    pub(crate) fn stir(&mut self, sending: bool, context: &Context) -> bool {
        self.due = self.due.or_else(|| self.current.soft_limit(context));
        if self.runs_exchange() {
            return false;
        }
        let silent = || self.heard.age(context.now) >= context.config.span(Span::Probe);
        if self.current.window.is_empty() {
            self.start(ErrandKind::Confirm, context);
        } else if self.due.is_some() && !self.binding.leader {
            self.start(ErrandKind::Request, context);
        } else if self.due.is_some() && self.init_at == Instant::NEVER {
            self.init_at = self.earliest_init(context);
        } else if sending && context.config.probes && silent() {
            self.start(ErrandKind::Probe, context);
        } else {
            return false;
        }
        true
    }

    fn start(&mut self, kind: ErrandKind, context: &Context) {
        self.errand = Some(Errand {
            kind,
            exchange: Exchange::new(context),
            unsent: true,
        });
        self.init_at = Instant::NEVER;
    }

    /// Rule 1: not too soon after the last INIT, and not while `previous` is held.
    fn earliest_init(&self, context: &Context) -> Instant {
        let rested = self
            .last_init
            .map_or(context.now, |last| context.when(last, Span::RekeyGap));
        let held = self
            .previous
            .as_ref()
            .filter(|it| it.sid == self.binding.local_sid);
        rested.max(held.map_or(context.now, |previous| previous.ends_at(context)))
    }

    fn idle_probe_at(&self, context: &Context) -> Instant {
        match self.runs_exchange() || self.unanswered {
            true => Instant::NEVER,
            false => context.when(self.heard, Span::IdleProbe),
        }
    }

    /// When a node that can dial should start a cold start beside this session.
    pub(crate) fn redial_at(&self, context: &Context) -> Instant {
        if self.unanswered || self.binding.initiator && self.top >= LATE_EPOCH {
            context.now
        } else if self.binding.initiator {
            context.when(self.born, Span::Redial)
        } else {
            Instant::NEVER
        }
    }

    pub(crate) fn deadline(&self, context: &Context) -> Instant {
        let deadlines = [
            context.when(self.born, Span::SessionAge),
            self.current.ends_at(context),
            self.previous
                .as_ref()
                .map_or(Instant::NEVER, |previous| previous.ends_at(context)),
            self.next
                .as_ref()
                .map_or(Instant::NEVER, |next| next.ends_at(context)),
            self.errand
                .as_ref()
                .map_or(Instant::NEVER, |errand| errand.exchange.deadline()),
            self.init_at,
            self.idle_probe_at(context),
        ];
        deadlines.into_iter().fold(Instant::NEVER, Instant::min)
    }

    /// Wipes the epochs whose time is over, and runs the exchange's timers.
    pub(crate) fn tick(&mut self, context: &Context) -> Tick {
        if self
            .previous
            .as_ref()
            .is_some_and(|it| it.ends_at(context) <= context.now)
        {
            self.previous = None;
        }
        if self
            .next
            .as_ref()
            .is_some_and(|next| next.ends_at(context) <= context.now)
        {
            self.next = None;
        }
        if self.idle_probe_at(context) <= context.now {
            self.start(ErrandKind::Probe, context);
        }
        let Some(errand) = &mut self.errand else {
            return Tick::Wait;
        };
        let tick = errand.exchange.tick(context.now);
        match tick {
            Tick::Wait => {}
            Tick::Resend => errand.unsent = true,
            Tick::Failed => self.errand = None,
        }
        tick
    }

    pub(crate) fn has_control(&self) -> bool {
        self.closing.is_some()
            || self.acks_owed > 0
            || self.errand.as_ref().is_some_and(|it| it.unsent)
    }

    /// The next control record to send.
    pub(crate) fn take_control(&mut self, context: &mut Context) -> Option<Control<'static>> {
        if self.closing.is_some() {
            return Some(Control::Close);
        } else if self.acks_owed > 0 {
            self.acks_owed -= 1;
            return Some(Control::Ack);
        }
        let errand = self.errand.as_mut().filter(|errand| errand.unsent)?;
        errand.unsent = false;
        errand.exchange.sent(context);
        Some(if errand.kind == ErrandKind::Request {
            Control::Request
        } else {
            Control::Confirm
        })
    }

    /// Whether the node may sleep without cutting an exchange short.
    pub(crate) fn is_idle(&self) -> bool {
        !self.runs_exchange() && !self.has_control()
    }
}
