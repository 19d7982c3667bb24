//! The handshake's one buffer.
//!
//! ```text
//! | kept from earlier messages | the piece that is arriving | free |
//! ```
//!
//! A piece is a whole message, or one field of a Certificate message. No message in here is secret.

use core::cell::Cell;
use core::ops::Range;

use crate::error::require;
use crate::wire::copy;
use crate::{Error, Misbehaviour};

pub(super) struct Inbox<'a> {
    buffer: &'a mut [u8],
    kept: usize,
    /// The bytes of the piece that are stored.
    filled: usize,
    /// The bytes of the piece that have yet to come, or `None` between messages.
    missing: Option<usize>,
    storing: bool,
    /// The bytes of the message that follow the piece.
    later: usize,
}

impl<'a> Inbox<'a> {
    pub(super) const fn new(buffer: &'a mut [u8]) -> Self {
        Self {
            buffer,
            kept: 0,
            filled: 0,
            missing: None,
            storing: false,
            later: 0,
        }
    }

    /// A message of `len` bytes begins. A call of `expect` or `skip` must follow.
    pub(super) fn open(&mut self, len: usize) {
        self.later = len;
    }

    /// The next piece is `len` bytes, to be stored.
    pub(super) fn expect(&mut self, len: usize) -> Result<(), Error> {
        self.skip(len)?;
        self.storing = true;
        require(self.kept + len <= self.buffer.len(), Error::HandshakeBuffer)
    }

    /// The next piece is `len` bytes that nobody needs.
    pub(super) fn skip(&mut self, len: usize) -> Result<(), Error> {
        self.later = self.later.checked_sub(len).ok_or(Misbehaviour::Malformed)?;
        (self.filled, self.missing, self.storing) = (0, Some(len), false);
        Ok(())
    }

    /// The message has been dealt with.
    pub(super) fn close(&mut self) {
        (self.filled, self.missing) = (0, None);
    }

    /// Takes what belongs to the piece from the start of `bytes`, and returns that.
    pub(super) fn feed<'b>(&mut self, bytes: &'b [u8]) -> &'b [u8] {
        let Some(missing) = &mut self.missing else {
            return &[];
        };
        let taken = bytes.get(..*missing).unwrap_or(bytes);
        *missing -= taken.len();
        if self.storing
            && let Some(free) = self.buffer.get_mut(self.kept + self.filled..)
        {
            self.filled += copy(free, taken);
        }
        taken
    }

    pub(super) fn is_open(&self) -> bool {
        self.missing.is_some()
    }

    pub(super) fn has_piece(&self) -> bool {
        self.missing == Some(0)
    }

    pub(super) fn later(&self) -> usize {
        self.later
    }

    pub(super) fn kept(&self) -> &[u8] {
        self.get(0..self.kept)
    }

    pub(super) fn piece(&self) -> &[u8] {
        self.get(self.piece_range())
    }

    pub(super) fn piece_range(&self) -> Range<usize> {
        self.kept..self.kept + self.filled
    }

    pub(super) fn get(&self, range: Range<usize>) -> &[u8] {
        self.buffer.get(range).unwrap_or_default()
    }

    /// Where `part`, which was borrowed from this buffer, lies in it.
    pub(super) fn range_of(&self, part: &[u8]) -> Range<usize> {
        let start = part
            .as_ptr()
            .addr()
            .wrapping_sub(self.buffer.as_ptr().addr());
        start..start.wrapping_add(part.len())
    }

    /// Keeps the first `at` bytes, and `range` moved down to follow them. All else is dropped.
    pub(super) fn keep(&mut self, at: usize, range: Range<usize>) {
        let cells = Cell::from_mut(&mut *self.buffer).as_slice_of_cells();
        let (to, from) = (cells.get(at..), cells.get(range));
        let (to, from) = (to.unwrap_or_default(), from.unwrap_or_default());
        for (to, from) in to.iter().zip(from) {
            to.set(from.get());
        }
        (self.kept, self.filled) = (at + from.len(), 0);
    }

    /// The whole buffer, for what the client itself makes between two messages.
    pub(super) fn buffer_mut(&mut self) -> &mut [u8] {
        self.buffer
    }
}
