//! The sending half of a channel: its flow, numbers, floor and outcomes.

use core::mem::take;

use super::frame::{Kind, MAX_NUMBER_LEN, Place, Writer};
use super::memory::Store;
use super::queue::{Cursor, NEVER, Queue, State};
use super::snapshot::Codec;
use super::{ChannelId, Error, Event, MAX_MESSAGE, Name, Ticket};

/// A stream that has come this far gives way to a new one, so that positions never wrap.
const LAST_POSITION: u32 = 1 << 31;

/// From the queue's head come the messages whose outcome has yet to be polled, from `floor_at` those
/// that have numbers, and from `fresh_at` those that have none. A message that ends before it gets
/// a number keeps its place among the others, and is stepped over.
///
/// Messages travel in a *stream*, which begins when the peer answers FLOOR with PLACE. Whatever
/// would break the stream, such as a new session or an expiry, begins a new *generation* of it.
#[cfg_attr(test, derive(Clone, Hash))]
pub(super) struct Outbox<S: Store<u8>> {
    queue: Queue<S>,
    channel: ChannelId,
    /// Zero for none.
    flow: u64,
    /// This run drew the flow, and so may give numbers in it.
    owns_flow: bool,
    holds_numbers: bool,
    /// Stating a new flow makes the peer forget its mark in the old one. So a sender with a store
    /// states it only when a name in it has been stored, and with that the old flow's outcomes.
    withheld: bool,
    /// Held messages below this number have been released.
    released: u32,
    /// The number and the address of the first message without an outcome.
    floor: u32,
    floor_at: u32,
    /// The next number to give, and the address and serial of the first message without one.
    fresh: u32,
    fresh_at: u32,
    fresh_serial: u32,
    /// The serials of the queue's first message, and of the next to be queued.
    head_serial: u32,
    next_serial: u32,
    /// Every message from this number up to the floor was delivered.
    unbroken: u32,

    /// The number of the record that first stated this generation's floor, or zero.
    generation: u32,
    /// The number of the peer's record that brought PLACE, or zero while that is awaited.
    opened_by: u32,
    cursor: Cursor,
    credit: u32,
    limit: u32,

    owes_floor: bool,
    /// Data has been sent since the last call of `poll`.
    busy: bool,
    lost_place: bool,
    peer_is_ahead: bool,
    /// `Event::Writable` has been given and not yet answered.
    asked_for_bytes: bool,
}

impl<S: Store<u8>> Outbox<S> {
    pub(super) const fn new(channel: ChannelId, store: S) -> Self {
        Self {
            queue: Queue::new(store),
            channel,
            flow: 0,
            owns_flow: false,
            holds_numbers: false,
            withheld: false,
            released: 0,
            floor: 0,
            floor_at: 0,
            fresh: 0,
            fresh_at: 0,
            fresh_serial: 0,
            head_serial: 0,
            next_serial: 0,
            unbroken: 0,
            generation: 0,
            opened_by: 0,
            cursor: Cursor::ZERO,
            credit: 0,
            limit: 0,
            owes_floor: false,
            busy: false,
            lost_place: false,
            peer_is_ahead: false,
            asked_for_bytes: false,
        }
    }

    pub(super) fn channel(&self) -> ChannelId {
        self.channel
    }

    pub(super) fn hold_numbers(&mut self) {
        self.holds_numbers = true;
    }

    pub(super) fn room(&self) -> Option<usize> {
        self.queue.room()
    }

    pub(super) fn unsettled(&self) -> u32 {
        self.next_serial.wrapping_sub(self.head_serial)
    }

    /// Queues a message of `len` bytes that begins with `data`.
    pub(super) fn push(&mut self, len: u32, data: &[u8], expiry: u64) -> Result<Ticket, Error> {
        self.queue.admit(data.len())?;
        self.queue.push(len, expiry);
        self.queue.write(data);
        self.asked_for_bytes = false;
        let ticket = self.ticket(self.next_serial);
        self.next_serial = self.next_serial.wrapping_add(1);
        Ok(ticket)
    }

    /// As [`push`](Self::push), for a message that an earlier run has numbered. That run may have
    /// given later numbers too, so this one gives none in its flow.
    pub(super) fn push_named(
        &mut self,
        name: Name,
        len: u32,
        data: &[u8],
        expiry: u64,
    ) -> Result<Ticket, Error> {
        let first = self.floor_at == self.queue.end();
        let follows = self.fresh_at == self.queue.end()
            && !self.owns_flow
            && (name.flow, name.number) == (self.flow, self.fresh);
        if name.flow == 0 || name.number == u32::MAX || !(first || follows) {
            return Err(Error::OutOfOrder);
        }
        let ticket = self.push(len, data, expiry)?;
        if first {
            self.set_flow(name.flow, name.number, false);
        }
        self.give_number(State::SENT);
        // An open stream may have been placed beyond this message.
        self.restart();
        Ok(ticket)
    }

    /// Takes up an earlier run's flow, all of whose messages below `next` have had their outcomes.
    pub(super) fn restore_flow(&mut self, flow: u64, next: u32) -> Result<(), Error> {
        if self.has_messages() {
            return Err(Error::OutOfOrder);
        }
        self.set_flow(flow, next, false);
        Ok(())
    }

    /// Adds `piece`, if it lies at the offset that is lacking. Returns the offset lacking then.
    pub(super) fn write(&mut self, offset: u32, piece: &[u8]) -> Result<u32, Error> {
        let lacks = self.queue.lacks().ok_or(Error::NotWriting)?;
        if offset != lacks || piece.is_empty() {
            return Ok(lacks);
        }
        self.asked_for_bytes = false;
        Ok(self.queue.write(piece))
    }

    /// Whether a message that is being written could use room that [`free`](Self::free) makes.
    pub(super) fn is_writing(&self) -> bool {
        self.is_open() && self.queue.lacks().is_some()
    }

    /// Says that the peer has the stream below this position, or all that was sent.
    pub(super) fn free(&mut self, unacknowledged: Option<u32>) {
        let position = self.cursor.position;
        let behind = unacknowledged.map_or(0, |lowest| position.saturating_sub(lowest));
        self.queue.cut(self.cursor, behind);
    }

    /// Lets the held messages up to this one be sent.
    pub(super) fn release(&mut self, name: Name) -> Result<(), Error> {
        if name.flow != self.flow || name.number >= self.fresh {
            return Err(Error::UnknownName);
        }
        let mut at = self.floor_at;
        for _ in self.floor..=name.number {
            self.queue.set_state(at, State::SENT);
            at = self.after(at);
        }
        self.released = self.released.max(name.number + 1);
        if take(&mut self.withheld) {
            self.restart();
        }
        Ok(())
    }

    /// Whether the application has yet to release a name.
    pub(super) fn is_holding(&self) -> bool {
        self.holds_numbers && self.owns_flow && self.released.max(self.floor) < self.fresh
    }

    pub(super) fn poll_event(&mut self, now: u64) -> Option<Event> {
        let channel = self.channel;
        if take(&mut self.lost_place) {
            return Some(Event::PeerLostPlace(channel));
        } else if take(&mut self.peer_is_ahead) {
            return Some(Event::PeerIsAhead(channel));
        }
        let may_number = self.may_number(now);
        // Outcomes come first, so that a store never holds the names of two flows.
        let first = self.queue.entry(self.queue.head())?;
        if let Some(outcome) = first.state.outcome() {
            let (ticket, len) = (self.ticket(self.head_serial), first.len);
            self.queue.pop(&first);
            self.head_serial = self.head_serial.wrapping_add(1);
            return Some(Event::Outcome {
                ticket,
                len,
                outcome,
            });
        }
        if may_number && self.holds_numbers {
            let (ticket, number) = (self.ticket(self.fresh_serial), self.fresh);
            self.give_number(State::HELD);
            let name = Name {
                flow: self.flow,
                channel,
                number,
            };
            return Some(Event::Numbered { ticket, name });
        }
        let offset = self.queue.lacks()?;
        let ask = !self.asked_for_bytes && !self.queue.is_full();
        self.asked_for_bytes |= ask;
        ask.then_some(Event::Writable { channel, offset })
    }

    fn ticket(&self, serial: u32) -> Ticket {
        let channel = self.channel;
        Ticket { channel, serial }
    }

    // Flows and numbers.

    /// Whether a message waits for a flow, now that those of any older flow have ended and the
    /// peer has said how far it had come in that.
    pub(super) fn wants_flow(&self) -> bool {
        let is_over = self.flow == 0 || (self.is_open() && self.floor_at == self.fresh_at);
        !self.owns_flow && is_over && self.has_messages()
    }

    pub(super) fn begin_flow(&mut self, random: u64) {
        let withheld = self.holds_numbers && self.flow != 0;
        self.set_flow(random.max(1), 0, true);
        (self.withheld, self.owes_floor) = (withheld, !withheld);
    }

    fn set_flow(&mut self, flow: u64, floor: u32, owned: bool) {
        (self.flow, self.owns_flow, self.withheld) = (flow, owned, false);
        self.released = floor;
        (self.floor, self.fresh, self.unbroken) = (floor, floor, floor);
        self.restart();
    }

    /// Ends the messages that are next for a number but must not be sent, and returns whether the
    /// one after them may have it.
    fn may_number(&mut self, now: u64) -> bool {
        while let Some(entry) = self.queue.entry(self.fresh_at)
            && (self.is_open() || (self.withheld && self.floor_at == self.fresh_at))
        {
            if entry.expiry <= now {
                self.pass(State::EXPIRED_UNSENT);
            } else if entry.len > self.limit && self.is_open() {
                self.pass(State::TOO_LONG);
            } else {
                return self.owns_flow;
            }
        }
        false
    }

    fn give_number(&mut self, state: State) {
        self.fresh += 1;
        self.owns_flow &= self.fresh < u32::MAX;
        self.pass(state);
    }

    /// Gives the first message without a number this state, and moves on from it.
    fn pass(&mut self, state: State) {
        let at = self.fresh_at;
        self.queue.set_state(at, state);
        self.fresh_at = self.after(at);
        self.fresh_serial = self.fresh_serial.wrapping_add(1);
        if state.has_ended() {
            for pointer in [&mut self.floor_at, &mut self.cursor.entry] {
                if *pointer == at {
                    *pointer = self.fresh_at;
                }
            }
        }
    }

    /// The address of the next message that has no outcome.
    fn after(&self, at: u32) -> u32 {
        let next = self.queue.entry(at).map_or(at, |entry| entry.next);
        self.queue.skip_ended(next)
    }

    // Outcomes.

    /// Whether any message has no outcome.
    pub(super) fn has_messages(&self) -> bool {
        self.floor_at != self.queue.end()
    }

    pub(super) fn has_outcome(&self) -> bool {
        self.floor_at != self.queue.head()
    }

    /// Ends the message at the floor.
    fn settle(&mut self, state: State) {
        let at = self.floor_at;
        if at == self.fresh_at {
            return self.pass(state);
        }
        self.queue.set_state(at, state);
        self.floor_at = self.after(at);
        self.floor = self.floor.wrapping_add(1);
        if state != State::DELIVERED {
            self.unbroken = self.floor;
        }
        // The receiver must hear of a hole. It can have taken the message under the cursor only if
        // it lies, but the cursor must not be left behind.
        if state != State::DELIVERED || at == self.cursor.entry {
            self.restart();
        }
    }

    /// Ends the messages that have numbers below `number`.
    fn settle_below(&mut self, number: u32, state: State) {
        while self.floor < number && self.floor_at != self.fresh_at {
            self.settle(state);
        }
    }

    /// Ends messages from the floor on while they expire by `time`. One that was sent may have
    /// arrived, whatever the cause; the others end as `unsent`.
    pub(super) fn give_up(&mut self, time: u64, unsent: State) {
        while let Some(entry) = self.queue.entry(self.floor_at)
            && entry.expiry <= time
        {
            self.settle(match entry.state {
                State::SENT => State::EXPIRED_SENT,
                _ => unsent,
            });
        }
    }

    /// Ends every message, and leaves the flow, because the peer cannot take any.
    pub(super) fn refuse_all(&mut self, state: State) {
        self.give_up(NEVER, state);
        self.set_flow(0, 0, false);
    }

    pub(super) fn expiry(&self) -> u64 {
        let first = self.queue.entry(self.floor_at);
        first.map_or(NEVER, |entry| entry.expiry)
    }

    // The stream.

    pub(super) fn is_open(&self) -> bool {
        self.opened_by != 0
    }

    /// Begins a new generation.
    pub(super) fn restart(&mut self) {
        (self.generation, self.opened_by) = (0, 0);
        self.owes_floor = self.flow != 0 && !self.withheld;
    }

    fn is_current(&self, generation: u32) -> bool {
        generation == self.generation && generation != 0
    }

    pub(super) fn on_restart(&mut self, generation: u32) {
        if self.is_current(generation) {
            self.restart();
        }
    }

    pub(super) fn on_closed(&mut self, generation: u32) {
        if self.is_current(generation) {
            self.refuse_all(State::NO_CHANNEL);
        }
    }

    pub(super) fn on_place(&mut self, record: u32, place: &Place) {
        if !self.is_current(place.generation) || self.is_open() || place.next < self.floor {
            return;
        }
        self.lost_place |= self.owns_flow && place.since > self.unbroken;
        self.unbroken = self.unbroken.max(place.since);
        // Only a sender that was rolled back has such messages. They may have been taken, refused
        // or skipped, and the receiver no longer knows which.
        self.settle_below(place.since, State::EXPIRED_SENT);

        let mut at = self.floor_at;
        for _ in self.floor..place.next.min(self.fresh) {
            at = self.after(at);
        }
        let entry = self.queue.entry(at).filter(|_| at != self.fresh_at);
        let len = entry.map_or(0, |entry| entry.len);
        let is_ours = place.next <= self.fresh && place.offset < len.max(1);
        self.peer_is_ahead |= !is_ours && !self.owns_flow && self.generation != 0;
        if !is_ours && (self.owns_flow || entry.is_some()) {
            // The receiver has something of this flow that was never sent here.
            self.settle_below(u32::MAX, State::EXPIRED_SENT);
            self.set_flow(0, 0, false);
        }
        if self.generation != 0 {
            let lacked = self.queue.lacks();
            self.cursor = self.queue.seek(at, len, place.offset.min(len));
            self.asked_for_bytes &= lacked == self.queue.lacks();
            (self.opened_by, self.credit, self.limit) = (record, 0, place.limit);
            self.owes_floor = false;
        }
    }

    /// Takes MARK, or REFUSE with the state that it means. Returns whether it was news.
    pub(super) fn on_mark(
        &mut self,
        record: u32,
        mark: u32,
        credit: u32,
        refusal: Option<State>,
    ) -> bool {
        // An earlier record than PLACE's may speak of another generation, and of another flow.
        if !self.is_open() || record < self.opened_by {
            return false;
        }
        let news = mark > self.floor || credit > self.credit;
        self.credit = self.credit.max(credit);
        self.settle_below(mark, State::DELIVERED);
        if let Some(state) = refusal.filter(|_| mark == self.floor) {
            self.settle_below(mark.saturating_add(1), state);
        }
        news
    }

    /// Whether the peer has yet to answer a floor or to settle a message.
    pub(super) fn awaits(&self) -> bool {
        self.flow != 0 && !self.withheld && (!self.is_open() || self.has_messages())
    }

    /// Asks the peer again for what is awaited, unless data has done so since the last call. MARK
    /// and PLACE are never resent unasked, so that a sleeper need not acknowledge them.
    pub(super) fn poll(&mut self, even_if_busy: bool) -> bool {
        let busy = take(&mut self.busy) && self.is_open() && !even_if_busy;
        self.owes_floor |= self.awaits() && !busy;
        self.owes_floor
    }

    pub(super) fn owes_floor(&self) -> bool {
        self.owes_floor
    }

    /// Writes FLOOR into this record if it is owed and fits.
    pub(super) fn write_floor(&mut self, record: u32, writer: &mut Writer<'_>) -> bool {
        let generation = match self.generation {
            0 => record,
            generation => generation,
        };
        let (numbers, flow) = ([generation, self.floor], self.flow.to_be_bytes());
        let written = self.owes_floor && writer.frame(Kind::Floor, self.channel, &numbers, &flow);
        if written {
            (self.generation, self.owes_floor) = (generation, false);
        }
        written
    }

    /// Whether there are bytes that this generation has not sent.
    pub(super) fn has_unsent(&self) -> bool {
        match self.is_open() {
            true => self.cursor.entry != self.queue.end(),
            false => self.has_messages(),
        }
    }

    /// The place from which new bytes can be sent now, if there are any.
    pub(super) fn sendable(&mut self, now: u64) -> Option<Cursor> {
        if self.is_open() && self.cursor.position >= LAST_POSITION {
            self.restart();
        }
        let fresh = self.may_number(now) && !self.holds_numbers;
        let ready = self.is_open()
            && self.cursor.position < self.credit
            && match self.cursor.entry == self.fresh_at {
                true => fresh,
                false => self.queue.read(now, &mut { self.cursor }, &mut [0]) > 0,
            };
        ready.then_some(self.cursor)
    }

    /// Copies new bytes of the stream, numbering each message as its first byte goes.
    pub(super) fn send(&mut self, now: u64, out: &mut [u8]) -> usize {
        let granted = self.credit.saturating_sub(self.cursor.position) as usize;
        let (room, mut filled) = (out.len().min(granted), 0);
        self.busy = true;
        while let Some(rest) = out.get_mut(filled..room).filter(|rest| !rest.is_empty()) {
            if self.cursor.entry == self.fresh_at && !self.holds_numbers && self.may_number(now) {
                self.give_number(State::SENT);
            }
            match self.queue.read(now, &mut self.cursor, rest) {
                0 => break,
                len => filled += len,
            }
        }
        filled
    }

    /// Whether the bytes that this record carried from `start` are still of use. A range is only
    /// ever resent whole, so if its first message has been delivered then all of it arrived.
    pub(super) fn still_needs(&self, record: u32, start: Cursor) -> bool {
        let numbered = self.fresh_at.wrapping_sub(self.floor_at);
        self.is_of_stream(record) && start.entry.wrapping_sub(self.floor_at) < numbered
    }

    /// Whether any data in this record is of the present generation.
    pub(super) fn is_of_stream(&self, record: u32) -> bool {
        self.is_open() && record > self.generation
    }

    /// Copies a range again. If part of it has expired, a new stream leaves that out.
    pub(super) fn resend(&mut self, now: u64, mut start: Cursor, out: &mut [u8]) -> usize {
        let len = self.queue.read(now, &mut start, out);
        if len < out.len() {
            self.restart();
        }
        len
    }

    // Memory and sleep.

    /// Forgets every message without an outcome, and the flow. Serials go on.
    pub(super) fn clear(&mut self) {
        self.queue.clear();
        (self.floor_at, self.fresh_at) = (0, 0);
        (self.lost_place, self.peer_is_ahead) = (false, false);
        (self.head_serial, self.fresh_serial) = (self.next_serial, self.next_serial);
        self.set_flow(0, 0, false);
    }

    /// Erases and frees what it can of its memory.
    pub(super) fn tidy(&mut self) {
        if self.channel.is_secret() {
            self.queue.wipe();
        }
        self.queue.shrink();
    }

    /// Saves or loads the outbox. Records in flight are not saved, so a stream that has some is
    /// `interrupted` and begins again on waking.
    pub(super) fn transfer(&mut self, codec: &mut Codec<'_>, interrupted: bool) {
        let head = self.queue.head();
        let mut goes_on = self.is_open() && !interrupted;
        codec.flags(&mut [
            &mut goes_on,
            &mut self.owns_flow,
            &mut self.withheld,
            &mut self.lost_place,
            &mut self.peer_is_ahead,
        ]);
        codec.wide(&mut self.flow);
        codec.numbers(&mut [
            &mut self.floor,
            &mut self.fresh,
            &mut self.unbroken,
            &mut self.head_serial,
            &mut self.fresh_serial,
            &mut self.next_serial,
        ]);
        codec.address(&mut self.floor_at, head);
        codec.address(&mut self.fresh_at, head);
        if goes_on {
            codec.address(&mut self.cursor.entry, head);
            codec.numbers(&mut [
                &mut self.generation,
                &mut self.opened_by,
                &mut self.cursor.skip,
                &mut self.cursor.position,
                &mut self.credit,
                &mut self.limit,
            ]);
        }
        self.queue.transfer(codec);
        if codec.is_loading() {
            if !goes_on {
                self.cursor = Cursor::ZERO;
                self.restart();
            }
            (self.asked_for_bytes, self.released) = (false, self.fresh);
            let numbered = self.fresh.checked_sub(self.floor);
            codec.require(numbered.is_some_and(|count| count <= self.fresh_at));
            codec.require(!self.owns_flow || self.fresh < u32::MAX);
            codec.require(self.cursor.skip <= MAX_MESSAGE + MAX_NUMBER_LEN as u32);
            let addresses = [self.floor_at, self.fresh_at, self.cursor.entry];
            codec.require(self.floor_at <= self.fresh_at && self.queue.is_sound(addresses));
        }
    }
}
