//! A session's control records, and the one exchange of them that it runs at a time.

use super::Session;
use crate::config::Span;
use crate::context::Context;
use crate::exchange::{Exchange, Tick};
use crate::time::Since;
use crate::wire::{Control, Query, Terms};
use crate::{Instant, NodeId, OVERHEAD};

/// A control record that is retransmitted until it is answered.
pub(super) struct Pending {
    pub(super) kind: PendingKind,
    pub(super) exchange: Exchange,
    unsent: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PendingKind {
    /// CONFIRM, which a valid record in the current epoch answers.
    Confirm,
    /// REQUEST, which a change of epoch answers.
    Request,
    /// CONFIRM, which any valid record answers.
    Probe,
}

/// The control records that are sent once.
#[derive(Default)]
pub(super) struct Owed {
    acks: u8,
    confirm: bool,
    size_probe: bool,
    /// The size of a PADDING that has arrived, or zero.
    size_ack: u16,
}

impl<K> Session<K> {
    pub(crate) fn owe_ack(&mut self) {
        self.owed.acks = self.owed.acks.saturating_add(1);
    }

    fn runs_exchange(&self) -> bool {
        self.pending.is_some()
            || self.binding.leader && self.rekey.handshake().is_some()
            || self.closing.is_some()
    }

    /// Called after a plain record is sent, a valid record arrives or a rekey is asked for. Starts the
    /// first exchange that applies ("The life of a session"), and returns whether it did.
    #[inline]
    pub(crate) fn start_exchange(&mut self, sending: bool, context: &Context) -> bool {
        if sending {
            self.liveness.on_plain_record_sent();
        }
        let soft_key_age = self.soft_key_age.min(self.terms.key_age() / 2);
        self.rekey
            .make_due(self.epochs.current().soft_limit(soft_key_age, context));
        if self.runs_exchange() {
            return false;
        }
        let due = self.rekey.is_due();
        if self.epochs.current().window.is_empty() {
            self.start(PendingKind::Confirm, context);
        } else if due && sending && self.is_unanswered() {
            // Each INIT costs a key generation, so a peer that is away has to answer a probe first.
            self.start(PendingKind::Probe, context);
        } else if due && !self.binding.leader {
            self.start(PendingKind::Request, context);
        } else if due && self.rekey.init_at() == Instant::NEVER {
            self.rekey
                .schedule_init(self.epochs.previous_until(context), context);
        } else if sending && self.liveness.sender_probes(context) {
            self.start(PendingKind::Probe, context);
        } else {
            return false;
        }
        true
    }

    pub(super) fn start(&mut self, kind: PendingKind, context: &Context) {
        let exchange = Exchange::new(&self.binding.path, context);
        self.pending = Some(Pending {
            kind,
            exchange,
            unsent: true,
        });
        self.rekey.cancel_init();
        self.liveness.on_exchange_started();
    }

    /// Probes, unless another exchange already awaits the peer.
    pub(crate) fn probe(&mut self, context: &Context) {
        if !self.runs_exchange() {
            self.start(PendingKind::Probe, context);
        }
    }

    /// A rekey's flight went unanswered. Whether a CONFIRM does too tells a path that drops large
    /// datagrams from a peer that is away, even if that peer knows no MISSING.
    pub(crate) fn on_silent_rekey(&mut self, context: &Context) {
        self.owed.confirm = context.passed(self.liveness.heard(), Span::BusyProbe);
    }

    /// Sends a QUERY beside a retransmission.
    pub(crate) fn ask(&mut self, context: &Context) {
        self.liveness.ask(context);
    }

    /// The QUERY to send, if one is due.
    pub(crate) fn take_query(&mut self, peer: NodeId, context: &Context) -> Option<Query> {
        let due = !self.has_control() && self.liveness.take_query();
        due.then(|| {
            self.binding
                .query(context.config.id, peer, self.born.age(context.now))
        })
    }

    /// The QUERY that an answer with this `age` belongs to, if one is awaited.
    pub(crate) fn asked(&self, peer: NodeId, age: u64, context: &Context) -> Option<Query> {
        let ago = self.born.age(context.now).checked_sub(age)?;
        let awaited = self.liveness.awaits_answer(ago, context.now);
        awaited.then(|| self.binding.query(context.config.id, peer, age))
    }

    /// Takes the authentic answer to that QUERY. Returns whether the session is newly known to be gone.
    pub(crate) fn on_answer(&mut self, here: bool, age: u64, context: &Context) -> bool {
        let ago = self.born.age(context.now).saturating_sub(age);
        self.binding.path.sample(ago, context);
        self.liveness.on_answer(here, ago, context)
    }

    /// Notes that an exchange failed. Returns whether it is the first since the peer was heard.
    pub(crate) fn on_exchange_failed(&mut self, context: &Context) -> bool {
        self.liveness.on_failure(context)
    }

    /// Whether the peer was heard while the exchange that has just failed was running.
    pub(crate) fn was_heard(&self, context: &Context) -> bool {
        self.liveness.heard().age(context.now) < context.config.span(Span::ExchangeTimeout) / 2
    }

    /// Uses datagrams of at most `size` from now on. Returns whether that is a change.
    pub(crate) fn narrow_path(&mut self, size: u16, now: Instant) -> bool {
        let before = self.binding.path.mtu;
        self.binding.path.narrow_to(size);
        let narrowed = self.binding.path.mtu < before;
        if narrowed {
            self.size_probed = Since::now(now);
        }
        narrowed
    }

    /// On a path that has narrowed, tries the next size up now and then while the peer is being heard.
    /// Returns whether it does so now.
    #[inline]
    pub(super) fn probe_size(&mut self, context: &Context) -> bool {
        let due = self.binding.path.mtu < self.binding.mtu
            && context.passed(self.size_probed, Span::SizeProbe);
        if due {
            (self.owed.size_probe, self.size_probed) = (true, Since::now(context.now));
        }
        due
    }

    fn wider(&self) -> Option<u16> {
        self.binding.path.wider((self.max_data() + OVERHEAD) as u16)
    }

    pub(crate) fn on_padding(&mut self, len: usize) {
        self.owed.size_ack = (len + OVERHEAD) as u16;
    }

    /// Returns whether the path has widened to `size`. If so, the next size is tried at once.
    pub(crate) fn on_size_ack(&mut self, size: u16) -> bool {
        let widened = self.wider() == Some(size);
        if widened {
            (self.binding.path.mtu, self.owed.size_probe) = (size, true);
        }
        widened
    }

    pub(super) fn idle_probe_at(&self, context: &Context) -> Instant {
        match self.runs_exchange() || !self.binding.initiator && !context.config.responder_probes {
            true => Instant::NEVER,
            false => self.liveness.idle_probe_at(context),
        }
    }

    /// Wipes the epochs whose time is over, and runs the timers of the exchange that it names.
    pub(crate) fn tick(&mut self, context: &Context) -> Option<(Tick, PendingKind)> {
        self.epochs.expire(context);
        if self.idle_probe_at(context) <= context.now {
            self.start(PendingKind::Probe, context);
        }
        let pending = self.pending.as_mut()?;
        let (tick, kind) = (pending.exchange.tick(context.now), pending.kind);
        match tick {
            Tick::Wait => {}
            Tick::Resend => pending.unsent = true,
            Tick::Failed => self.pending = None,
        }
        Some((tick, kind))
    }

    fn has_control(&self) -> bool {
        let Owed {
            acks,
            confirm,
            size_probe,
            size_ack,
        } = self.owed;
        self.closing.is_some()
            || acks > 0
            || confirm
            || size_probe
            || size_ack > 0
            || self.pending.as_ref().is_some_and(|it| it.unsent)
    }

    pub(crate) fn has_transmit(&self) -> bool {
        self.has_control() || self.liveness.has_query()
    }

    /// The next control record to send. `messages` is whether this node has the message layer.
    pub(crate) fn take_control(
        &mut self,
        messages: bool,
        context: &mut Context,
    ) -> Option<Control<'static>> {
        if self.closing.is_some() {
            Some(Control::Close)
        } else if self.owed.acks > 0 {
            self.owed.acks -= 1;
            let ages = [Span::HardKeyAge, Span::SessionAge].map(|span| context.config.span(span));
            Some(Control::Ack(Terms::new(messages, ages)))
        } else if let Some(pending) = self.pending.as_mut().filter(|pending| pending.unsent) {
            pending.unsent = false;
            pending.exchange.sent(context);
            Some(match pending.kind {
                PendingKind::Request => Control::Request,
                PendingKind::Confirm | PendingKind::Probe => Control::Confirm,
            })
        } else if core::mem::take(&mut self.owed.confirm) {
            Some(Control::Confirm)
        } else if self.owed.size_ack > 0 {
            Some(Control::SizeAck(core::mem::take(&mut self.owed.size_ack)))
        } else {
            let size = self.wider().filter(|_| self.owed.size_probe);
            self.owed.size_probe = false;
            size.map(|size| Control::Padding(usize::from(size) - OVERHEAD))
        }
    }

    /// Whether the node may sleep without cutting an exchange short or putting a rekey off.
    pub(crate) fn is_idle(&self) -> bool {
        !self.runs_exchange() && !self.has_transmit() && self.rekey.init_at() == Instant::NEVER
    }

    /// Goes on with what the last wake left undone. If that wake was unanswered the node asks at
    /// once, and this returns whether so many were that it counts as a failed exchange.
    pub(crate) fn wake(&mut self, can_dial: bool, context: &Context) -> bool {
        let (unanswered, failed) = self.liveness.unanswered_wakes();
        if unanswered {
            self.probe(context);
            if can_dial {
                self.ask(context);
            }
        } else if self.rekey.is_due() {
            self.start_exchange(false, context);
        }
        failed
    }
}
