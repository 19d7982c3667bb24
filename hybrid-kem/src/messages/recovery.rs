//! The records in flight: which were acknowledged, which were lost, and when to probe (RFC 9002).

use core::mem::take;

use super::ChannelId;
use super::buffer::Buffer;
use super::congestion::{Congestion, Millis, RoundTrip, until};
use super::frame::Acknowledged;
use super::memory::Store;
use super::queue::Cursor;
use super::snapshot::Codec;
use crate::MIN_MTU;

/// `kPacketThreshold`, section 6.1.1.
const REORDERING: u32 = 3;
/// Three probe timeouts in a row span the duration of persistent congestion, section 7.6.1.
const PERSISTENT: u8 = 3;
/// This many timeouts are at most `BRISK_WAIT` apart, so that delivery goes on soon after an outage.
/// After them the peer is probably asleep, and the wait rises to `LONGEST_WAIT`.
const BRISK_PROBES: u8 = 24;
const BRISK_WAIT: Millis = 8_000;
const LONGEST_WAIT: Millis = 300_000;
/// How often in a row large records are lost while smaller ones pass, before the path counts as narrow.
const BLACK_HOLE: u8 = 6;

#[cfg_attr(test, derive(Clone))]
pub(super) struct Recovery<S> {
    /// In the order of their numbers.
    sent: Buffer<Sent, S>,
    next: u32,
    largest_acknowledged: u32,
    round_trip: RoundTrip,
    congestion: Congestion,
    /// What a slow medium adds to each timeout.
    slack: Millis,
    /// When the record was sent that the probe timeout runs from. RFC 9002 takes the last one, but a
    /// sensor that keeps sending would then not notice a dead peer until its window was full. So later
    /// records count only once something has been acknowledged.
    last_sent: Millis,
    /// When a record that has been overtaken counts as lost.
    loss_at: Option<Millis>,
    /// Probe timeouts since the last acknowledgement, and since the peer was last heard at all.
    probes: u8,
    backoff: u8,
    probe: Option<Probe>,
    /// The smallest of the large records lost since one of that size was acknowledged, and their count.
    suspect: u16,
    strikes: u8,
}

/// A record that is in flight, or whose data has yet to be sent again.
#[derive(Clone, Copy, Default)]
#[cfg_attr(test, derive(Debug))]
pub(super) struct Sent {
    number: u32,
    time: Millis,
    /// The datagram's size, or zero once it is no longer in flight.
    size: u16,
    /// The data is to be sent again.
    resend: bool,
    // These three are a `Range`, which as a field would be padded.
    channel: ChannelId,
    len: u16,
    start: Cursor,
}

/// Bytes of a channel's stream.
#[derive(Clone, Copy)]
pub(super) struct Range {
    pub(super) channel: ChannelId,
    pub(super) start: Cursor,
    pub(super) len: u16,
}

/// One record that is sent whatever the congestion window says.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Probe {
    /// It carries the oldest data that has not been acknowledged.
    Data,
    /// It is as small as any path allows, so that it is answered even if large ones are lost.
    Small,
}

impl Sent {
    pub(super) const NONE: Self = Self {
        number: 0,
        time: 0,
        size: 0,
        resend: false,
        channel: ChannelId::APPLICATION,
        len: 0,
        start: Cursor::ZERO,
    };

    fn range(&self) -> Range {
        Range {
            channel: self.channel,
            start: self.start,
            len: self.len,
        }
    }

    fn is_needed(&self) -> bool {
        self.size > 0 || self.len > 0
    }
}

impl<S: Store<Sent>> Recovery<S> {
    pub(super) const fn new(store: S) -> Self {
        Self {
            sent: Buffer::new(store),
            next: 1,
            largest_acknowledged: 0,
            round_trip: RoundTrip::guess(RoundTrip::UNKNOWN),
            congestion: Congestion::NEW,
            slack: 0,
            last_sent: 0,
            loss_at: None,
            probes: 0,
            backoff: 0,
            probe: None,
            suspect: 0,
            strikes: 0,
        }
    }

    pub(super) fn begin_session(&mut self, round_trip: Option<Millis>) {
        self.sent.clear();
        (self.next, self.largest_acknowledged) = (1, 0);
        self.round_trip = RoundTrip::guess(round_trip.unwrap_or(RoundTrip::UNKNOWN));
        self.congestion = Congestion::NEW;
        (self.loss_at, self.probe) = (None, None);
        (self.probes, self.backoff, self.suspect, self.strikes) = (0, 0, 0, 0);
    }

    pub(super) fn set_path(&mut self, datagram: usize, slack: Millis) {
        self.congestion.set_datagram(datagram as u32);
        self.slack = slack;
    }

    /// The peer has moved to another network.
    pub(super) fn change_path(&mut self) {
        self.congestion.change_path(self.next);
        self.round_trip = RoundTrip::guess(RoundTrip::UNKNOWN);
    }

    /// The number that the next record gets.
    pub(super) fn next(&self) -> u32 {
        self.next
    }

    pub(super) fn is_in_flight(&self) -> bool {
        self.congestion.in_flight() > 0
    }

    /// Whether a timeout has passed with no word from the peer.
    pub(super) fn is_probing(&self) -> bool {
        self.backoff > 0
    }

    pub(super) fn probe(&self) -> Option<Probe> {
        self.probe
    }

    /// Whether the table has a place for new data. One is kept for a probe.
    pub(super) fn has_place(&self) -> bool {
        self.sent.room() > 1
    }

    /// How long a record that elicits an answer must wait, or `None` if it is for an acknowledgement.
    pub(super) fn delay(&mut self, now: Millis) -> Option<Millis> {
        let delay = self.congestion.delay(now, &self.round_trip);
        match self.probe {
            Some(_) => Some(0),
            None => self.congestion.has_room().then_some(delay),
        }
    }

    /// Notes a record that elicits no answer.
    pub(super) fn on_sent_quietly(&mut self) {
        self.next += 1;
    }

    pub(super) fn on_sent(&mut self, now: Millis, size: usize, data: Option<Range>) {
        if self.probe.take().is_some() || !self.is_in_flight() {
            self.last_sent = now;
        }
        if self.sent.room() == 0 {
            // Only probes and floors can have filled the table, and the oldest of them gives way.
            let oldest = self.sent.items_mut().iter_mut().find(|it| it.len == 0);
            let size = oldest.map_or(0, |sent| take(&mut sent.size));
            self.congestion.forget(size.into());
            self.sweep(usize::MAX);
        }
        let mut sent = Sent {
            number: self.next,
            time: now,
            size: size as u16,
            ..Sent::NONE
        };
        if let Some(range) = data {
            (sent.channel, sent.start, sent.len) = (range.channel, range.start, range.len);
        }
        if self.sent.push(sent) {
            self.congestion.on_sent(sent.size.into());
        }
        self.next += 1;
    }

    /// Removes those of the first `count` entries that are neither in flight nor carry data.
    fn sweep(&mut self, count: usize) {
        self.sent.retain_front(count, |sent| sent.is_needed());
    }

    /// The oldest data that has not been acknowledged, and whether it is to be sent again now. On
    /// the way this drops what `is_needed` rejects, given the record's number.
    pub(super) fn oldest_data(
        &mut self,
        mut is_needed: impl FnMut(u32, Range) -> bool,
    ) -> Option<(Range, bool)> {
        let (mut passed, mut oldest) = (0, None);
        for sent in self.sent.items_mut() {
            if sent.len > 0 && is_needed(sent.number, sent.range()) {
                oldest = Some((sent.range(), sent.resend || self.probe == Some(Probe::Data)));
                break;
            }
            (sent.len, passed) = (0, passed + 1);
        }
        self.sweep(passed);
        oldest
    }

    /// The oldest data has moved to the record that is being written.
    pub(super) fn take_oldest_data(&mut self) {
        let mut items = self.sent.items_mut().iter_mut().enumerate();
        if let Some((index, sent)) = items.find(|(_, sent)| sent.len > 0) {
            sent.len = 0;
            self.sweep(index + 1);
        }
    }

    /// The data that has not been acknowledged, each range with its record's number.
    pub(super) fn unacknowledged(&self) -> impl Iterator<Item = (u32, Range)> {
        let items = self.sent.items().iter().filter(|sent| sent.len > 0);
        items.map(|sent| (sent.number, sent.range()))
    }

    /// Any record shows that the peer is there, so a sleeper's mail goes out as it wakes.
    pub(super) fn on_heard(&mut self) {
        if take(&mut self.backoff) >= PERSISTENT {
            self.probes = 0;
        }
    }

    /// Returns false, having done nothing, if the peer acknowledges a record that was never sent.
    pub(super) fn on_acknowledged(&mut self, now: Millis, mut spans: Acknowledged<'_>) -> bool {
        let Some(mut span) = spans.next() else {
            return true;
        };
        if span.1 >= self.next {
            return false;
        }
        self.largest_acknowledged = self.largest_acknowledged.max(span.1);
        let (count, grows) = (self.overtaken(), self.congestion.is_in_use());
        let (mut newest, mut largest) = (None, 0);
        for sent in self.sent.items_mut().iter_mut().take(count).rev() {
            while sent.number < span.0 {
                span = spans.next().unwrap_or((0, 0));
            }
            if sent.number > span.1 {
                continue;
            }
            let size = take(&mut sent.size);
            sent.len = 0;
            if size > 0 {
                newest = newest.or(Some(sent.time));
                largest = largest.max(size);
                self.congestion.forget(size.into());
                if grows {
                    self.congestion.grow(sent.number, size.into());
                }
            }
        }
        if let Some(time) = newest {
            self.round_trip.sample(now.wrapping_sub(time));
            self.last_sent = self.sent.items().last().map_or(now, |sent| sent.time);
            self.probes = 0;
        }
        let lost = self.detect_loss(now);
        if largest >= self.suspect {
            (self.suspect, self.strikes) = (0, 0);
        }
        if lost > largest.max(MIN_MTU) {
            if self.suspect == 0 || lost < self.suspect {
                self.suspect = lost;
            }
            self.strikes = self.strikes.saturating_add(1);
        }
        true
    }

    /// How many entries are no later than the largest number acknowledged.
    fn overtaken(&self) -> usize {
        let items = self.sent.items().iter();
        items
            .take_while(|sent| sent.number <= self.largest_acknowledged)
            .count()
    }

    /// Section 6.1. Returns the size of the largest record that it found lost.
    fn detect_loss(&mut self, now: Millis) -> u16 {
        let (count, delay) = (self.overtaken(), self.round_trip.loss_delay());
        let mut largest = 0;
        self.loss_at = None;
        for sent in self.sent.items_mut().iter_mut().take(count) {
            let lost_at = sent.time.wrapping_add(delay);
            if sent.size == 0 {
                continue;
            } else if self.largest_acknowledged - sent.number < REORDERING
                && until(lost_at, now) > 0
            {
                self.loss_at = Some(lost_at);
                break;
            }
            let size = take(&mut sent.size);
            (sent.resend, largest) = (true, largest.max(size));
            self.congestion.forget(size.into());
            // Section 7.3.2 lets one record go at once, although the window has just shrunk.
            if self.congestion.on_lost(sent.number, self.next) && sent.len > 0 {
                self.probe = Some(Probe::Data);
            }
        }
        self.sweep(count);
        largest
    }

    /// The size of a datagram that the path evidently does not carry. It is given once.
    pub(super) fn black_hole(&mut self) -> Option<usize> {
        (self.strikes >= BLACK_HOLE).then(|| {
            self.strikes = 0;
            take(&mut self.suspect).into()
        })
    }

    pub(super) fn probe_timeout(&self) -> Millis {
        self.round_trip.probe_timeout() + self.slack
    }

    pub(super) fn deadline(&self) -> Option<Millis> {
        if self.loss_at.is_some() || !self.is_in_flight() || self.probe.is_some() {
            return self.loss_at;
        }
        let longest = match self.backoff < BRISK_PROBES {
            true => BRISK_WAIT,
            false => LONGEST_WAIT,
        };
        let wait = doubled(self.probe_timeout(), self.backoff, longest);
        Some(self.last_sent.wrapping_add(wait))
    }

    /// Returns whether the probe timeout has expired.
    pub(super) fn handle_timeout(&mut self, now: Millis) -> bool {
        if self.deadline().is_none_or(|at| until(at, now) > 0) {
            return false;
        } else if self.loss_at.is_some() {
            self.detect_loss(now);
            return false;
        }
        self.backoff = self.backoff.saturating_add(1);
        // Past its end the count must go on alternating, and must not come to `PERSISTENT` again.
        self.probes = self.probes.checked_add(1).unwrap_or(PERSISTENT + 1);
        self.probe = Some(match self.probes % 2 {
            1 => Probe::Data,
            _ => Probe::Small,
        });
        if self.probes >= PERSISTENT {
            self.congestion
                .collapse(self.next, self.probes == PERSISTENT);
        }
        true
    }

    pub(super) fn shrink(&mut self) {
        self.sent.shrink();
    }

    /// Saves or loads what is worth keeping through a sleep. The window begins again.
    pub(super) fn transfer(&mut self, codec: &mut Codec<'_>) {
        let round_trip = &mut self.round_trip;
        codec.flags(&mut [&mut round_trip.measured]);
        codec.numbers(&mut [
            &mut self.next,
            &mut round_trip.smoothed,
            &mut round_trip.variation,
        ]);
        codec.require(self.next > 0 && round_trip.is_sound());
    }
}

/// `wait` doubled this many times, up to `longest`. A wait that is longer to begin with can still
/// double twice, since it may rest on a guess.
pub(super) fn doubled(wait: Millis, times: u8, longest: Millis) -> Millis {
    let longest = longest.max(wait.saturating_mul(4)).min(1 << 30);
    wait.saturating_mul(1 << times.min(20)).min(longest)
}

#[cfg(test)]
impl<S: Store<Sent>> core::hash::Hash for Recovery<S> {
    /// Leaves out times and windows, which decide only when something is sent.
    fn hash<H: core::hash::Hasher>(&self, state: &mut H) {
        for sent in self.sent.items() {
            (sent.number, sent.size > 0, sent.resend).hash(state);
            (sent.channel, sent.len, sent.start).hash(state);
        }
        (self.next, self.largest_acknowledged, self.probe).hash(state);
        (self.probes % 2, self.loss_at.is_some()).hash(state);
    }
}
