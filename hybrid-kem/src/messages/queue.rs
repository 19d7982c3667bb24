//! The messages in an outbox, one after another, each behind a header.

use super::buffer::{Buffer, prefix};
use super::frame::{MAX_NUMBER_LEN, Writer, number_len};
use super::memory::Store;
use super::snapshot::Codec;
use super::{Error, MAX_MESSAGE, OUTBOX_OVERHEAD, Outcome, Refusal};
use crate::bytes::{self, Reader, join};

const HEADER: u32 = OUTBOX_OVERHEAD as u32;
/// The expiry of a message that has none. The header has 56 bits for it.
pub(super) const NEVER: u64 = (1 << 56) - 1;

/// Messages are found by *address*, which counts every byte that was ever queued and wraps.
///
/// A message that is longer than the buffer passes through it: when it is the first, bytes that
/// the peer has are *cut* from its front, and no message may follow until it has gone.
#[cfg_attr(test, derive(Clone, Hash))]
pub(super) struct Queue<S: Store<u8>> {
    bytes: Buffer<u8, S>,
    /// The address of the first message.
    head: u32,
    /// The address of the buffer's first byte: `head`, unless that message has been cut.
    base: u32,
    /// The header of a message that has been cut.
    cut: [u8; OUTBOX_OVERHEAD],
    /// How much of the last message has been written, and how much has not.
    written: u32,
    unwritten: u32,
}

/// A message's header.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub(super) len: u32,
    pub(super) state: State,
    pub(super) expiry: u64,
    /// The address of the message behind it.
    pub(super) next: u32,
}

/// An index into [`OUTCOMES`], after the three states of a message that has none yet. The first of
/// those, zero, is that of a message without a number.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct State(u8);

const OUTCOMES: [Outcome; 7] = [
    Outcome::Delivered,
    Outcome::Expired {
        may_have_arrived: false,
    },
    Outcome::Expired {
        may_have_arrived: true,
    },
    Outcome::Refused(Refusal::TooLong),
    Outcome::Refused(Refusal::Declined),
    Outcome::Refused(Refusal::NoChannel),
    Outcome::Refused(Refusal::PeerLacksMessages),
];

impl State {
    /// It has a number, which the application has yet to store.
    pub(super) const HELD: Self = Self(1);
    /// It has a number, and may have been sent.
    pub(super) const SENT: Self = Self(2);
    pub(super) const DELIVERED: Self = Self(3);
    pub(super) const EXPIRED_UNSENT: Self = Self(4);
    pub(super) const EXPIRED_SENT: Self = Self(5);
    pub(super) const TOO_LONG: Self = Self(6);
    pub(super) const DECLINED: Self = Self(7);
    pub(super) const NO_CHANNEL: Self = Self(8);
    pub(super) const NO_LAYER: Self = Self(9);

    pub(super) fn has_ended(self) -> bool {
        self.0 >= Self::DELIVERED.0
    }

    pub(super) fn outcome(self) -> Option<Outcome> {
        let index = self.0.checked_sub(Self::DELIVERED.0)?;
        OUTCOMES.get(usize::from(index)).copied()
    }
}

/// A place in a channel's stream, in which each message is its length and then its bytes.
#[derive(Clone, Copy, Debug, Default, Hash)]
pub(super) struct Cursor {
    /// The message's address.
    pub(super) entry: u32,
    /// How far into the message, counting its length.
    pub(super) skip: u32,
    /// How far into the stream.
    pub(super) position: u32,
}

impl Cursor {
    pub(super) const ZERO: Self = Self {
        entry: 0,
        skip: 0,
        position: 0,
    };
}

impl<S: Store<u8>> Queue<S> {
    pub(super) const fn new(store: S) -> Self {
        Self {
            bytes: Buffer::new(store),
            head: 0,
            base: 0,
            cut: [0; _],
            written: 0,
            unwritten: 0,
        }
    }

    pub(super) fn head(&self) -> u32 {
        self.head
    }

    /// The address that the next message will get.
    pub(super) fn end(&self) -> u32 {
        self.base
            .wrapping_add(self.bytes.len() as u32)
            .wrapping_add(self.unwritten)
    }

    fn is_cut(&self) -> bool {
        self.base != self.head
    }

    pub(super) fn entry(&self, at: u32) -> Option<Entry> {
        let mut header = Reader(match at == self.head && self.is_cut() {
            true => &self.cut,
            false => self.from(at),
        });
        let (len, rest) = (header.u32()?.min(MAX_MESSAGE), header.u64()?);
        Some(Entry {
            len,
            state: State((rest >> 56) as u8),
            expiry: rest & NEVER,
            next: at.wrapping_add(HEADER + len),
        })
    }

    pub(super) fn set_state(&mut self, at: u32, state: State) {
        let (header, at) = match at == self.head && self.is_cut() {
            true => (&mut self.cut[..], 0),
            false => (self.bytes.items_mut(), at.wrapping_sub(self.base) as usize),
        };
        bytes::put(header, at.wrapping_add(4), &[state.0]);
    }

    /// The bytes from this address on.
    fn from(&self, at: u32) -> &[u8] {
        let items = self.bytes.items();
        items
            .get(at.wrapping_sub(self.base) as usize..)
            .unwrap_or(&[])
    }

    /// The longest message that fits whole now.
    pub(super) fn room(&self) -> Option<usize> {
        let room = self.bytes.room().checked_sub(OUTBOX_OVERHEAD);
        room.filter(|_| self.unwritten == 0 && !self.is_cut())
    }

    /// Checks that a message can be queued with its first `len` bytes.
    pub(super) fn admit(&self, len: usize) -> Result<(), Error> {
        match self.room() {
            Some(room) if len <= room => Ok(()),
            _ if self.is_too_long(len) => Err(Error::TooLong),
            _ => Err(Error::Full),
        }
    }

    fn is_too_long(&self, len: usize) -> bool {
        len.saturating_add(OUTBOX_OVERHEAD) > self.bytes.capacity()
    }

    /// Queues a message that [`admit`](Self::admit) has allowed, as yet without its bytes.
    pub(super) fn push(&mut self, len: u32, expiry: u64) {
        let header: [u8; OUTBOX_OVERHEAD] =
            join!(len.to_be_bytes(), expiry.min(NEVER).to_be_bytes());
        self.bytes.append(&header);
        (self.written, self.unwritten) = (0, len);
    }

    /// The offset of the next byte that the last message lacks.
    pub(super) fn lacks(&self) -> Option<u32> {
        (self.unwritten > 0).then_some(self.written)
    }

    pub(super) fn is_full(&self) -> bool {
        self.bytes.room() == 0
    }

    /// Adds to the last message what fits of `piece`, and returns how much of it is then written.
    pub(super) fn write(&mut self, piece: &[u8]) -> u32 {
        let len = self.bytes.append(prefix(piece, self.unwritten as usize)) as u32;
        self.unwritten -= len;
        self.written = self.written.wrapping_add(len);
        self.written
    }

    /// Removes the first message, whose header this is.
    pub(super) fn pop(&mut self, first: &Entry) {
        if first.next == self.end() {
            self.unwritten = 0;
        }
        self.bytes
            .pop_front(first.next.wrapping_sub(self.base) as usize);
        (self.head, self.base) = (first.next, first.next);
    }

    /// If the first message is longer than the buffer, frees what lies `behind` or more bytes of the
    /// stream before the cursor.
    pub(super) fn cut(&mut self, cursor: Cursor, behind: u32) {
        let Some(first) = self.entry(self.head) else {
            return;
        };
        if cursor.entry != self.head || !self.is_too_long(first.len as usize) {
            return;
        }
        if let Some(header) = self.bytes.items().first_chunk().filter(|_| !self.is_cut()) {
            self.cut = *header;
        }
        let received = cursor.skip.saturating_sub(behind);
        let keep = HEADER + received.saturating_sub(number_len(first.len) as u32);
        let count = keep.saturating_sub(self.base.wrapping_sub(self.head));
        let count = self.bytes.pop_front(count as usize).len();
        self.base = self.base.wrapping_add(count as u32);
    }

    /// The start of a stream that begins `offset` bytes into this message. If those bytes were cut,
    /// the message lacks them again.
    pub(super) fn seek(&mut self, at: u32, len: u32, offset: u32) -> Cursor {
        if at == self.head && HEADER + offset < self.base.wrapping_sub(at) {
            self.bytes.clear();
            self.base = at.wrapping_add(HEADER + offset);
            (self.written, self.unwritten) = (offset, len - offset);
        }
        Cursor {
            entry: at,
            skip: match offset {
                0 => 0,
                _ => number_len(len) as u32 + offset,
            },
            position: 0,
        }
    }

    /// The first address from `at` on that is not that of a message with an outcome.
    pub(super) fn skip_ended(&self, mut at: u32) -> u32 {
        while let Some(entry) = self.entry(at).filter(|entry| entry.state.has_ended()) {
            at = entry.next;
        }
        at
    }

    /// Copies the stream from `cursor`, as far as messages have been written, may be sent and have not
    /// expired.
    /// Returns how many bytes that was, and moves the cursor past them.
    pub(super) fn read(&self, now: u64, cursor: &mut Cursor, out: &mut [u8]) -> usize {
        let mut filled = 0;
        while let Some(entry) = self.entry(cursor.entry)
            && entry.state == State::SENT
            && now < entry.expiry
        {
            let mut length = [0; MAX_NUMBER_LEN];
            Writer::new(&mut length).number(entry.len);
            let length = prefix(&length, number_len(entry.len));
            let part = match cursor.skip.checked_sub(length.len() as u32) {
                None => length.get(cursor.skip as usize..).unwrap_or(&[]),
                Some(offset) => prefix(
                    self.from(cursor.entry.wrapping_add(HEADER).wrapping_add(offset)),
                    entry.len.saturating_sub(offset) as usize,
                ),
            };
            let len = bytes::put(out, filled, prefix(part, out.len() - filled));
            if len == 0 {
                break;
            }
            filled += len;
            cursor.skip += len as u32;
            cursor.position += len as u32;
            if cursor.skip == length.len() as u32 + entry.len {
                (cursor.entry, cursor.skip) = (self.skip_ended(entry.next), 0);
            }
        }
        filled
    }

    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        (self.head, self.base, self.unwritten) = (0, 0, 0);
    }

    pub(super) fn wipe(&mut self) {
        self.bytes.wipe();
    }

    pub(super) fn shrink(&mut self) {
        self.bytes.shrink();
    }

    /// Saves or loads the queue. A loaded one begins at address zero.
    pub(super) fn transfer(&mut self, codec: &mut Codec<'_>) {
        codec.address(&mut self.base, self.head);
        codec.number(&mut self.written);
        codec.number(&mut self.unwritten);
        if self.is_cut() {
            codec.bytes(&mut self.cut);
        }
        let mut len = self.bytes.len() as u32;
        codec.number(&mut len);
        codec.require(self.bytes.extend_to(len as usize));
        codec.bytes(self.bytes.items_mut());
    }

    /// Whether a loaded queue is a row of messages that ends where it should, with one at each of
    /// these addresses. Every loop over the queue rests on that.
    pub(super) fn is_sound(&self, addresses: [u32; 3]) -> bool {
        let end = u64::from(self.base) + self.bytes.len() as u64 + u64::from(self.unwritten);
        let (mut at, mut found) = (0_u32, 0);
        loop {
            found += addresses.iter().filter(|&&address| address == at).count();
            match self.entry(at) {
                Some(entry) if entry.next > at => at = entry.next,
                last => return last.is_none() && u64::from(at) == end && found == addresses.len(),
            }
        }
    }
}
