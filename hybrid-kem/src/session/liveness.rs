//! Decides when to probe the peer, when to ask whether it still has the session, and when to give up
//! on it and dial. "Finding that the peer has restarted" in `docs/reference/protocol.md` has the rules.

use crate::Instant;
use crate::config::Span;
use crate::context::Context;
use crate::time::Since;

/// A sender probes after this many plain records without a word back, so that a busy one loses few.
const UNANSWERED_RECORDS: u8 = 16;
/// A sleeper dials after this many wakes without an answer, even if nobody has said GONE.
const UNANSWERED_WAKES: u8 = 3;

pub(crate) struct Liveness {
    /// The last valid record.
    heard: Since,
    silence: Silence,
    /// The peer has answered a QUERY in this session, so it would say GONE if it had restarted.
    answers_queries: bool,
    /// No idle probe starts before this.
    rests_until: Instant,
    /// When the first and the last QUERY without an answer were due.
    asked: Option<[Since; 2]>,
    query_unsent: bool,
}

/// What has happened since the last valid record.
#[derive(Clone, Copy, Default)]
pub(super) struct Silence {
    /// Plain records sent.
    pub(super) records: u8,
    /// Wakes that ended while an answer was awaited.
    pub(super) wakes: u8,
    /// An exchange has failed.
    pub(super) unanswered: bool,
    /// The peer has said GONE.
    pub(super) gone: bool,
    /// The node has woken from a sleep.
    woken: bool,
    /// In this wake it has sent something that awaits an answer.
    waiting: bool,
}

impl Liveness {
    pub(super) fn new(heard: Since) -> Self {
        Self {
            heard,
            silence: Silence::default(),
            answers_queries: false,
            rests_until: Instant::ZERO,
            asked: None,
            query_unsent: false,
        }
    }

    /// What outlives a sleep that begins now, beside [`heard`](Self::heard).
    pub(super) fn to_saved(&self) -> (Silence, bool) {
        let wakes = self
            .silence
            .wakes
            .saturating_add(self.silence.waiting.into());
        (
            Silence {
                wakes,
                ..self.silence
            },
            self.answers_queries,
        )
    }

    pub(super) fn from_saved(
        heard: Since,
        (silence, answers_queries): (Silence, bool),
        context: &Context,
    ) -> Self {
        Self {
            silence: Silence {
                woken: true,
                ..silence
            },
            answers_queries,
            // The time asleep is no reason to probe, or a wake could never be silent.
            rests_until: context.after(Span::IdleProbe),
            ..Self::new(heard)
        }
    }

    /// Whether the last wake went unanswered, and whether enough have to count as a failed exchange.
    pub(super) fn unanswered_wakes(&self) -> (bool, bool) {
        (
            self.silence.wakes > 0,
            self.silence.wakes >= UNANSWERED_WAKES,
        )
    }

    pub(super) fn heard(&self) -> Since {
        self.heard
    }

    /// Whether an exchange has failed, or the peer has said GONE, since it was last heard.
    pub(super) fn is_unanswered(&self) -> bool {
        self.silence.unanswered || self.silence.gone
    }

    /// Notes a valid record. Returns whether that changes when to dial.
    #[inline]
    pub(super) fn on_record(&mut self, now: Instant) -> bool {
        let unanswered = self.is_unanswered();
        (self.heard, self.silence) = (Since::now(now), Silence::default());
        unanswered
    }

    /// Notes a valid record in the session that this one replaced. Returns whether to remind the
    /// peer of this one, which happens at most eight times in T.
    pub(super) fn on_replaced_record(&mut self, context: &Context) -> bool {
        let remind = self.heard.age(context.now) > context.config.span(Span::Retry) / 8;
        if remind {
            self.heard = Since::now(context.now);
        }
        remind
    }

    pub(super) fn on_exchange_started(&mut self) {
        self.silence.waiting = true;
    }

    /// Notes that an exchange failed. Returns whether it is the first since the peer was heard.
    pub(super) fn on_failure(&mut self, context: &Context) -> bool {
        self.rests_until = context.after(Span::RekeyGap);
        !core::mem::replace(&mut self.silence.unanswered, true)
    }

    #[inline]
    pub(super) fn on_plain_record_sent(&mut self) {
        self.silence.records = self.silence.records.saturating_add(1);
    }

    /// Whether a node that is sending plain records should probe.
    #[inline]
    pub(super) fn sender_probes(&self, context: &Context) -> bool {
        let Silence { records, woken, .. } = self.silence;
        let span = if records < UNANSWERED_RECORDS {
            Span::Probe
        } else {
            Span::BusyProbe
        };
        // Under a duty cycle a probe in every wake would take as much of the medium as the readings.
        let first_of_wake = woken && !context.config.medium.has_duty_cycle();
        context.config.probes && (first_of_wake || context.passed(self.heard, span))
    }

    /// Once an exchange has failed, the probes go on only while the dial waits for a GONE.
    pub(super) fn idle_probe_at(&self, context: &Context) -> Instant {
        let at = context
            .when(self.heard, Span::IdleProbe)
            .max(self.rests_until);
        if self.is_unanswered() && self.redial_at(false, context) <= at {
            Instant::NEVER
        } else {
            at
        }
    }

    /// Something that awaits an answer is being retransmitted, so a QUERY goes beside it.
    pub(super) fn ask(&mut self, context: &Context) {
        self.silence.waiting = true;
        if !self.silence.gone
            && self
                .asked
                .is_none_or(|[_, last]| context.passed(last, Span::QueryGap))
        {
            let now = Since::now(context.now);
            let first = self.asked.map_or(now, |[first, _]| first);
            (self.asked, self.query_unsent) = (Some([first, now]), true);
        }
    }

    pub(super) fn has_query(&self) -> bool {
        self.query_unsent
    }

    pub(super) fn take_query(&mut self) -> bool {
        core::mem::take(&mut self.query_unsent)
    }

    /// Whether a QUERY that was sent `ago` milliseconds before now may still be answered. One from
    /// before the last answer may not, or an old HERE could be replayed to hide a GONE.
    pub(super) fn awaits_answer(&self, ago: u64, now: Instant) -> bool {
        self.asked.is_some_and(|[first, _]| ago <= first.age(now))
    }

    /// Takes the answer to a QUERY that was sent `ago` milliseconds before now. Returns whether the
    /// session is newly known to be gone. A valid record since the QUERY outweighs a GONE.
    pub(super) fn on_answer(&mut self, here: bool, ago: u64, context: &Context) -> bool {
        (self.asked, self.answers_queries) = (None, true);
        let gone = !here && ago <= self.heard.age(context.now);
        gone && !core::mem::replace(&mut self.silence.gone, true)
    }

    /// When the silence is reason to dial. At heavy loss a cold start is harder to finish than the
    /// rekey whose buffer it takes, so a peer that would say GONE gets longer, unless there is
    /// `another_address` to try.
    pub(super) fn redial_at(&self, another_address: bool, context: &Context) -> Instant {
        if !self.is_unanswered() {
            Instant::NEVER
        } else if self.answers_queries && !self.silence.gone && !another_address {
            context.when(self.heard, Span::LongSilence)
        } else {
            context.now
        }
    }
}
