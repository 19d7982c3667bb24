//! Decides a session's rekeys: whether one is due, when INIT may start, and which of the peer's
//! messages count. The rule numbers are those of "Rekey" in `docs/reference/protocol.md`.
//!
//! A rekey falls due only through [`Rekey::make_due`]. `peer::rekey` carries out what is decided here.

use crate::config::Span;
use crate::context::Context;
use crate::storage::HandshakeIndex;
use crate::time::Since;
use crate::{Instant, RekeyReason};

/// The initiator replaces a session this far into its 65,535 epochs.
const LATE_EPOCH: u16 = 65_000;

pub(crate) struct Rekey {
    /// The highest epoch proposed or accepted.
    top: u16,
    /// The follower has spent its one encapsulation for `top`.
    answered: bool,
    due: Option<RekeyReason>,
    last_init: Option<Since>,
    /// When a leader that has to wait starts INIT.
    init_at: Instant,
    /// The rekey under way, which is for `top`.
    handshake: Option<HandshakeIndex>,
}

/// What outlives a sleep: `top`, `answered`, `due` and `last_init`.
pub(crate) type Saved = (u16, bool, Option<RekeyReason>, Option<Since>);

/// What the follower does with a fragment of INIT (rule 2).
pub(crate) enum Init {
    /// It is for an epoch that is spent.
    Stale,
    /// It is for `top`.
    Current,
    /// It is for a new `top`, so `next` and any handshake under way are obsolete. `answered`
    /// is whether the last `top` was.
    Newer { answered: bool },
}

impl Rekey {
    pub(crate) const fn from_saved((top, answered, due, last_init): Saved) -> Self {
        Self {
            top,
            answered,
            due,
            last_init,
            init_at: Instant::NEVER,
            handshake: None,
        }
    }

    pub(crate) fn to_saved(&self) -> Saved {
        (self.top, self.answered, self.due, self.last_init)
    }

    /// The first reason stands until the epoch changes. Returns whether this is the first.
    #[inline]
    pub(super) fn make_due(&mut self, reason: Option<RekeyReason>) -> bool {
        let first = self.due.is_none() && reason.is_some();
        self.due = self.due.or(reason);
        first
    }

    pub(crate) fn is_due(&self) -> bool {
        self.due.is_some()
    }

    pub(crate) fn handshake(&self) -> Option<HandshakeIndex> {
        self.handshake
    }

    pub(crate) fn init_at(&self) -> Instant {
        self.init_at
    }

    pub(super) fn nears_last_epoch(&self) -> bool {
        self.top >= LATE_EPOCH
    }

    /// Rule 1: INIT starts no sooner than 20 T after the last, and not while `previous` is held.
    pub(super) fn schedule_init(&mut self, previous_until: Instant, context: &Context) {
        let rested = self
            .last_init
            .map_or(context.now, |last| context.when(last, Span::RekeyGap));
        self.init_at = rested.max(previous_until);
    }

    pub(super) fn cancel_init(&mut self) {
        self.init_at = Instant::NEVER;
    }

    /// The epoch that the leader proposes next, if any is left. Should INIT find no buffer, it is
    /// tried again after T.
    pub(super) fn propose(&mut self, context: &Context) -> Option<u16> {
        let epoch = self.top.checked_add(1);
        self.init_at = epoch.map_or(Instant::NEVER, |_| context.after(Span::Retry));
        epoch
    }

    /// Whether the leader leaves at least half of rule 1's gap between its INITs.
    pub(crate) fn keeps_pace(&self, context: &Context) -> bool {
        let gap = context.config.span(Span::RekeyGap);
        self.last_init
            .is_none_or(|last| last.age(context.now) >= gap / 2)
    }

    pub(super) fn began(&mut self, handshake: HandshakeIndex, epoch: u16, now: Instant) {
        (self.handshake, self.top) = (Some(handshake), epoch);
        (self.last_init, self.init_at) = (Some(Since::now(now)), Instant::NEVER);
    }

    pub(super) fn ended(&mut self) {
        self.handshake = None;
    }

    /// Rule 2.
    pub(super) fn on_init(&mut self, epoch: u16, current: u16) -> Init {
        if epoch < self.top || epoch <= current {
            Init::Stale
        } else if epoch == self.top {
            Init::Current
        } else {
            self.top = epoch;
            Init::Newer {
                answered: core::mem::take(&mut self.answered),
            }
        }
    }

    /// Rule 2: a second encapsulation would make a second key for one epoch number.
    pub(crate) fn may_answer(&self) -> bool {
        self.handshake.is_none() && !self.answered
    }

    pub(crate) fn has_answered(&self) -> bool {
        self.answered
    }

    pub(super) fn note_answered(&mut self) {
        self.answered = true;
    }

    /// Rule 3: messages count only for the handshake that is open.
    pub(crate) fn handshake_for(&self, epoch: u16) -> Option<HandshakeIndex> {
        self.handshake.filter(|_| epoch == self.top)
    }

    /// The epoch has changed. Returns what had made the rekey due.
    pub(super) fn complete(&mut self) -> RekeyReason {
        self.cancel_init();
        self.due.take().unwrap_or(RekeyReason::Peer)
    }
}
