//! Decides when to probe the peer, and when to take it for gone.

use crate::Instant;
use crate::config::Span;
use crate::context::Context;
use crate::time::Since;

pub(crate) struct Liveness {
    /// The last valid record.
    heard: Since,
    /// An exchange has failed since then.
    unanswered: bool,
}

impl Liveness {
    pub(super) fn new(heard: Since) -> Self {
        Self {
            heard,
            unanswered: false,
        }
    }

    pub(super) fn heard(&self) -> Since {
        self.heard
    }

    pub(crate) fn is_unanswered(&self) -> bool {
        self.unanswered
    }

    /// Notes a valid record. Returns whether that moves a timer forward.
    #[inline]
    pub(super) fn on_record(&mut self, now: Instant) -> bool {
        self.heard = Since::now(now);
        core::mem::take(&mut self.unanswered)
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

    /// Notes that an exchange failed. Returns whether it is the first since the peer was heard.
    pub(super) fn on_failure(&mut self) -> bool {
        !core::mem::replace(&mut self.unanswered, true)
    }

    /// Whether a node that is sending data should probe.
    #[inline]
    pub(super) fn sender_probes(&self, context: &Context) -> bool {
        context.config.probes && context.passed(self.heard, Span::Probe)
    }

    pub(super) fn idle_probe_at(&self, context: &Context) -> Instant {
        match self.unanswered {
            true => Instant::NEVER,
            false => context.when(self.heard, Span::IdleProbe),
        }
    }
}
