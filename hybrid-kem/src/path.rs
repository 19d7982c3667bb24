//! What a node has learnt of the path to one peer, and the pace of its own transmitter.

use crate::config::Span;
use crate::context::Context;
use crate::medium::PLACES;
use crate::{Instant, MIN_MTU, Medium};

/// The datagram sizes that a sender steps through. 548 bytes and their UDP and IP headers make the
/// 576 that every IPv4 host takes (RFC 791), and 1,200 fit any IPv6 path (RFC 9000, section 14).
const SIZES: [u16; 5] = [MIN_MTU, 128, 256, 548, 1200];

#[derive(Clone, Copy)]
pub(crate) struct Path {
    /// The largest datagram that is not known to be dropped.
    pub(crate) mtu: u16,
    /// The smoothed round trip in milliseconds, or zero before the first sample.
    pub(crate) round_trip: u32,
}

impl Path {
    pub(crate) const fn new(mtu: u16) -> Self {
        Self { mtu, round_trip: 0 }
    }

    /// Takes a round trip that is known to belong to one transmission (Karn's rule). The cap bounds
    /// what somebody who delays an answer can do to the timers.
    pub(crate) fn sample(&mut self, round_trip: u64, context: &Context) {
        let sample = round_trip.min(context.config.span(Span::RekeyGap)).max(1) as u32;
        self.round_trip = match self.round_trip {
            0 => sample,
            smoothed => (3 * smoothed + sample).div_ceil(4),
        };
    }

    /// The first wait for a reply: T, or half as much again as the round trip if that is longer.
    pub(crate) fn retry(&self, context: &Context) -> u32 {
        (context.config.span(Span::Retry) as u32).max(self.round_trip + self.round_trip / 2)
    }

    /// The next size down, if there is one.
    pub(crate) fn narrower(&self) -> Option<u16> {
        SIZES.into_iter().rfind(|&size| size < self.mtu)
    }

    /// The next size up, if the session's `limit` leaves one.
    pub(crate) fn wider(&self, limit: u16) -> Option<u16> {
        let next = SIZES.into_iter().find(|&size| size > self.mtu);
        Some(next.unwrap_or(limit).min(limit)).filter(|&size| size > self.mtu)
    }

    pub(crate) fn narrow_to(&mut self, size: u16) {
        self.mtu = self.mtu.min(size.max(MIN_MTU));
    }
}

/// Spaces a node's datagrams by its medium's bit rate and duty cycle.
pub(crate) struct Pacer {
    /// When the medium is free again, in whole milliseconds and a binary fraction of one.
    free_at: Instant,
    fraction: u32,
    /// No stateless reply is queued before this.
    replies_at: Instant,
}

impl Pacer {
    pub(crate) const FREE: Self = Self {
        free_at: Instant::ZERO,
        fraction: 0,
        replies_at: Instant::ZERO,
    };

    /// When the next datagram may be handed over. Without a duty cycle that is a little early, so
    /// that a line does not fall idle while the caller wakes up.
    pub(crate) fn ready_at(&self, medium: &Medium) -> Instant {
        let early = if medium.has_duty_cycle() { 0 } else { 10 };
        Instant::from_millis(self.free_at.as_millis().saturating_sub(early))
    }

    pub(crate) fn charge(&mut self, len: usize, context: &Context) {
        let medium = &context.config.medium;
        let busy = medium.busy(len) + u64::from(self.fraction);
        // A duty cycle is a legal limit, so both the clock's reading and the interval are rounded up.
        let rounding = 2 * u64::from(medium.has_duty_cycle());
        self.free_at = self
            .free_at
            .max(context.now)
            .plus((busy >> PLACES) + rounding);
        self.fraction = (busy % (1 << PLACES)) as u32;
    }

    /// A reply has just been charged. Anyone can draw one with a replayed packet, so the medium's
    /// next turn is left to the node's other datagrams.
    pub(crate) fn on_reply(&mut self, now: Instant) {
        self.replies_at = self.free_at.plus(self.owed(now) / 2);
    }

    pub(crate) fn takes_reply(&self, now: Instant) -> bool {
        now >= self.replies_at
    }

    /// The milliseconds of silence still owed.
    pub(crate) fn owed(&self, now: Instant) -> u64 {
        self.free_at.as_millis().saturating_sub(now.as_millis())
    }

    /// Takes up a snapshot's silence, but no more than any datagram can cost on this medium, so that
    /// no snapshot silences the node for good.
    pub(crate) fn owe(&mut self, silence: u64, context: &Context) {
        let most = context.config.medium.busy(u16::MAX.into()) >> PLACES;
        self.free_at = context.now.plus(silence.min(most));
    }
}
