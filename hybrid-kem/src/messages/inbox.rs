//! The receiving half of a channel: reassembly, credit, marks and refusals.

use core::mem::take;

use super::buffer::{Buffer, prefix};
use super::frame::{Kind, MAX_NUMBER_LEN, Writer, number_len, read_number};
use super::memory::Bytes;
use super::snapshot::Codec;
use super::{ChannelId, Error, Event, MAX_MESSAGE, Mark, Name, Piece};
use crate::bytes::{self, Reader};

/// The reasons that REFUSE gives.
pub(super) const TOO_LONG: u32 = 1;
const DECLINED: u32 = 2;

/// Of the peer's flow, the messages from `since` up to `mark` have been taken, those from there up
/// to `next` have been read but not acknowledged, and `offset` bytes of `next` have been read. That
/// is all that outlives a stream: bytes that are still in the buffer are sent again.
#[cfg_attr(test, derive(Clone, Hash))]
pub(super) struct Inbox<B: Bytes> {
    /// The stream from `consumed` on.
    bytes: Buffer<u8, B>,
    /// The parts of it that have arrived beyond `contiguous`.
    ahead: Buffer<(u32, u32), B::Spans>,
    channel: ChannelId,
    limit: u32,

    /// Zero for none.
    flow: u64,
    since: u32,
    mark: u32,
    next: u32,
    offset: u32,
    /// The length of `next`, once some of it has been read.
    len: u32,
    /// Why `next` is refused, or zero. It stands until the sender's floor has passed it.
    refusal: u32,

    /// Zero until the peer has stated a floor in this session.
    generation: u32,
    /// Bytes of this generation have been dropped, so the rest of it is of no use.
    broken: bool,
    consumed: u32,
    contiguous: u32,
    /// The credit that the peer was last told.
    granted: u32,

    owes_place: bool,
    /// MARK goes with the next record.
    owes_mark: bool,
    /// What is owed is worth a record of its own.
    urgent: bool,
    readable: bool,
    new_flow: bool,
    missed: u32,
}

/// The longest message that fits whole in an inbox of this size.
pub(super) const fn whole_limit(capacity: usize) -> u32 {
    let capacity = if capacity > 1 << 30 {
        1 << 30
    } else {
        capacity
    } as u32;
    capacity.saturating_sub(number_len(capacity.saturating_sub(1)) as u32)
}

impl<B: Bytes> Inbox<B> {
    pub(super) const fn new(channel: ChannelId, bytes: B, spans: B::Spans, limit: u32) -> Self {
        Self {
            bytes: Buffer::new(bytes),
            ahead: Buffer::new(spans),
            channel,
            limit,
            flow: 0,
            since: 0,
            mark: 0,
            next: 0,
            offset: 0,
            len: 0,
            refusal: 0,
            generation: 0,
            broken: false,
            consumed: 0,
            contiguous: 0,
            granted: 0,
            owes_place: false,
            owes_mark: false,
            urgent: false,
            readable: false,
            new_flow: false,
            missed: 0,
        }
    }

    pub(super) const fn set_limit(&mut self, limit: u32) {
        self.limit = if limit < MAX_MESSAGE {
            limit
        } else {
            MAX_MESSAGE
        };
    }

    /// Whether it can hold any message's length. A smaller one counts as no inbox.
    pub(super) fn is_usable(&self) -> bool {
        self.bytes.capacity() >= MAX_NUMBER_LEN
    }

    pub(super) fn unread(&self) -> usize {
        self.bytes.len()
    }

    // From the peer.

    pub(super) fn on_floor(&mut self, generation: u32, flow: u64, floor: u32) {
        if generation < self.generation {
            return;
        }
        (self.owes_place, self.owes_mark, self.urgent) = (true, true, true);
        if generation == self.generation {
            return;
        }
        self.empty();
        (self.generation, self.broken) = (generation, false);
        if flow != self.flow {
            self.jump_to(flow, floor, floor);
            self.new_flow = true;
        } else if floor > self.next {
            let refused = u32::from(self.refusal != 0);
            let missed = self.missed.saturating_add(floor - self.next - refused);
            self.jump_to(flow, floor, floor);
            self.missed = missed;
        } else if floor > self.mark {
            // The messages that the sender has given up on were read, but may never be taken.
            (self.since, self.mark) = (floor, floor);
        }
    }

    fn jump_to(&mut self, flow: u64, since: u32, next: u32) {
        (self.flow, self.since, self.mark, self.next) = (flow, since, next, next);
        (self.offset, self.refusal, self.missed) = (0, 0, 0);
    }

    /// Returns false if the record must not be acknowledged, because its bytes were not kept.
    pub(super) fn on_data(&mut self, record: u32, position: u32, data: &[u8]) -> bool {
        // A generation is the number of the record that began it, so earlier data is of another.
        if self.generation == 0 || record <= self.generation {
            return true;
        }
        self.owes_mark = true;
        let end = position.saturating_add(data.len() as u32);
        if self.broken || self.refusal != 0 || end <= self.contiguous || data.is_empty() {
            return true;
        }
        let start = position.max(self.contiguous);
        if end > self.credit() || (start > self.contiguous && !self.ahead.insert(start, end)) {
            return false;
        }
        self.bytes.extend_to((end - self.consumed) as usize);
        let new = data.get((start - position) as usize..).unwrap_or(&[]);
        bytes::put(
            self.bytes.items_mut(),
            (start - self.consumed) as usize,
            new,
        );
        if start == self.contiguous {
            self.contiguous = end;
            while let Some(&(from, to)) = self.ahead.items().first()
                && from <= self.contiguous
            {
                self.contiguous = self.contiguous.max(to);
                self.ahead.pop_front(1);
            }
            self.readable = true;
            self.check_length();
        }
        true
    }

    /// The position up to which there is room. It stops short of the point where `end` saturates.
    fn credit(&self) -> u32 {
        let credit = self.consumed.saturating_add(self.bytes.capacity() as u32);
        credit.min(u32::MAX - 1)
    }

    /// Refuses the next message as soon as its length shows it to be too long.
    fn check_length(&mut self) {
        let ready = self.ready();
        let too_long = match read_number(&mut Reader(ready)) {
            Some(len) => len > self.limit,
            None => ready.len() >= MAX_NUMBER_LEN,
        };
        if too_long && self.offset == 0 {
            self.refuse_next(TOO_LONG);
        }
    }

    fn refuse_next(&mut self, reason: u32) {
        self.empty();
        (self.refusal, self.offset) = (reason, 0);
        self.announce();
    }

    fn announce(&mut self) {
        (self.owes_mark, self.urgent) = (true, true);
    }

    fn empty(&mut self) {
        self.bytes.clear();
        self.ahead.clear();
        (self.consumed, self.contiguous, self.granted) = (0, 0, 0);
        self.readable = false;
    }

    // To the peer.

    pub(super) fn is_urgent(&self) -> bool {
        self.urgent && self.generation != 0
    }

    /// A peer that is asked what is waiting must know that the stream is broken.
    pub(super) fn repeat_restart(&mut self) {
        self.owes_mark |= self.broken;
    }

    /// Writes as much as fits of what is owed.
    pub(super) fn write_answers(&mut self, writer: &mut Writer<'_>) {
        if !self.owes_mark || self.generation == 0 {
            return;
        }
        let (channel, credit) = (self.channel, self.credit());
        let place = [
            self.generation,
            self.since,
            self.next,
            self.offset,
            self.limit,
        ];
        let (kind, numbers): (_, &[u32]) = if self.broken {
            self.owes_place = false;
            (Kind::Restart, &[self.generation])
        } else if self.refusal != 0 && self.mark == self.next {
            (Kind::Refuse, &[self.mark, self.refusal])
        } else {
            (Kind::Mark, &[self.mark, credit])
        };
        self.owes_place = self.owes_place && !writer.frame(Kind::Place, channel, &place, &[]);
        if !self.owes_place && writer.frame(kind, channel, numbers, &[]) {
            (self.owes_mark, self.urgent, self.granted) = (false, false, credit);
        }
    }

    pub(super) fn begin_session(&mut self) {
        (self.generation, self.owes_place) = (0, false);
    }

    /// Drops a message that can no longer be finished, so that an absent peer holds no memory.
    pub(super) fn end_session(&mut self) {
        if self.unread() > 0 && !self.peek().is_some_and(|piece| piece.is_last()) {
            self.break_stream();
        }
    }

    fn break_stream(&mut self) {
        self.empty();
        self.broken = true;
        self.announce();
    }

    // To the application.

    pub(super) fn poll_event(&mut self) -> Option<Event> {
        let channel = self.channel;
        if take(&mut self.new_flow) {
            let first = self.since.saturating_sub(self.missed);
            Some(Event::NewFlow { channel, first })
        } else if self.missed > 0 {
            let missed = take(&mut self.missed);
            Some(Event::Gap { channel, missed })
        } else {
            take(&mut self.readable).then_some(Event::Readable(channel))
        }
    }

    /// The unread bytes up to the first hole.
    fn ready(&self) -> &[u8] {
        prefix(
            self.bytes.items(),
            (self.contiguous - self.consumed) as usize,
        )
    }

    /// What has arrived of the next message, and how many bytes of the stream come before that.
    fn front(&self) -> Option<(Piece<'_>, usize)> {
        let ready = self.ready();
        let mut reader = Reader(ready);
        let len = match self.offset {
            0 => read_number(&mut reader)?,
            _ => self.len,
        };
        let data = prefix(reader.0, len.saturating_sub(self.offset) as usize);
        if self.next == u32::MAX || (data.is_empty() && len > 0) {
            return None;
        }
        let piece = Piece {
            name: Name {
                flow: self.flow,
                channel: self.channel,
                number: self.next,
            },
            len,
            offset: self.offset,
            data,
            since: self.since,
        };
        Some((piece, ready.len() - reader.0.len()))
    }

    pub(super) fn peek(&self) -> Option<Piece<'_>> {
        self.front().map(|(piece, _)| piece)
    }

    /// Reads up to `most` bytes of the next message, which must be at least one. If that finishes
    /// the message and `acknowledge` is set, the message is taken.
    pub(super) fn read(&mut self, most: usize, acknowledge: bool) -> Option<Piece<'_>> {
        let (piece, lead) = self.front()?;
        let count = piece.data.len().min(most);
        let piece = Piece { data: &[], ..piece };
        (self.len, self.offset) = (piece.len, piece.offset + count as u32);
        self.consumed += (lead + count) as u32;
        let slots = self.bytes.pop_front(lead + count);
        // Waiting for a quarter of the buffer keeps a slow reader from drawing tiny records.
        if self.credit() - self.granted >= self.bytes.capacity() as u32 / 4 {
            self.announce();
        }
        if self.offset == self.len {
            (self.next, self.offset) = (self.next + 1, 0);
            if acknowledge {
                self.mark = self.next;
                self.announce();
            }
            self.check_length();
        }
        let data = self.bytes.popped(slots).get(lead..)?;
        Some(Piece { data, ..piece })
    }

    pub(super) fn acknowledge(&mut self, name: Name) -> Result<(), Error> {
        if name.flow != self.flow || name.number >= self.next {
            return Err(Error::UnknownName);
        }
        self.mark = self.mark.max(name.number + 1);
        self.announce();
        Ok(())
    }

    pub(super) fn refuse(&mut self, name: Name) -> Result<(), Error> {
        let begun = self.offset > 0 || self.peek().is_some();
        let in_hand = self.mark..self.next.saturating_add(begun.into());
        if name.flow != self.flow || !in_hand.contains(&name.number) {
            return Err(Error::UnknownName);
        }
        self.next = name.number;
        self.refuse_next(DECLINED);
        Ok(())
    }

    /// Whether the application has read messages that it has not acknowledged.
    pub(super) fn is_holding(&self) -> bool {
        self.mark < self.next
    }

    fn jump_back(&mut self) {
        (self.next, self.offset, self.refusal, self.broken) = (self.mark, 0, 0, true);
    }

    pub(super) fn mark(&self) -> Option<Mark> {
        (self.flow != 0).then_some(Mark {
            flow: self.flow,
            since: self.since,
            next: self.mark,
        })
    }

    /// Replaces all that is known of the peer's flow.
    pub(super) fn restore(&mut self, flow: u64, since: u32, next: u32) {
        self.jump_to(flow, since.min(next), next);
        self.new_flow = false;
        self.break_stream();
    }

    // Memory and sleep.

    pub(super) fn clear(&mut self) {
        self.restore(0, 0, 0);
        self.begin_session();
    }

    /// Erases what it can of its memory, and frees it too unless more is about to come.
    pub(super) fn tidy(&mut self, more_comes: bool) {
        if self.channel.is_secret() {
            self.bytes.wipe();
        }
        if !more_comes {
            self.bytes.shrink();
            self.ahead.shrink();
        }
    }

    /// Saves or loads the inbox. Unread bytes are not saved, since the sender still has them.
    pub(super) fn transfer(&mut self, codec: &mut Codec<'_>) {
        let mut broken = self.broken || self.unread() > 0;
        codec.flags(&mut [
            &mut broken,
            &mut self.new_flow,
            &mut self.owes_place,
            &mut self.owes_mark,
            &mut self.urgent,
        ]);
        codec.wide(&mut self.flow);
        codec.numbers(&mut [
            &mut self.since,
            &mut self.mark,
            &mut self.next,
            &mut self.offset,
            &mut self.len,
            &mut self.refusal,
            &mut self.missed,
            &mut self.generation,
            &mut self.consumed,
        ]);
        if codec.is_loading() {
            (self.contiguous, self.broken) = (self.consumed, broken);
            if self.is_holding() {
                // The application's copies may not have outlived the sleep, so they come again.
                self.jump_back();
            }
            self.granted = self.credit();
            self.urgent &= self.owes_mark;
            codec.require(self.offset < self.len.max(1) && self.mark <= self.next);
        }
    }
}
