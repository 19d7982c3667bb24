//! Handshake fragments (RFC 9147, sections 5.2 and 5.5), and which of them comes next.
//!
//! Nothing is put together here. What is in order goes straight to the handshake, and what is early
//! is dropped and not acknowledged, as both sections allow: the server sends it again.

use crate::error::require;
use crate::wire::{Reader, Writer};
use crate::{Error, Misbehaviour};

pub(super) const HEADER_LEN: usize = 12;

/// A `DTLSHandshake` without its bytes.
#[derive(Clone, Copy)]
pub(super) struct Fragment {
    pub(super) kind: u8,
    /// Of the whole message's body.
    pub(super) total: usize,
    pub(super) message_seq: u16,
    pub(super) offset: usize,
    pub(super) len: usize,
}

impl Fragment {
    pub(super) fn read<'d>(record: &mut Reader<'d>) -> Result<(Self, &'d [u8]), Error> {
        let (kind, total, message_seq) = (record.u8()?, record.number(3)?, record.u16()?);
        let (offset, bytes) = (record.number(3)?, record.vector(3)?.rest());
        let len = bytes.len();
        require(offset + len <= total, Misbehaviour::Malformed)?;
        let fragment = Self {
            kind,
            total,
            message_seq,
            offset,
            len,
        };
        Ok((fragment, bytes))
    }

    pub(super) fn write_header(&self, out: &mut Writer<'_>) {
        out.u8(self.kind);
        out.number(3, self.total);
        out.u16(self.message_seq);
        out.number(3, self.offset);
        out.number(3, self.len);
    }

    pub(super) fn is_last(&self) -> bool {
        self.offset + self.len == self.total
    }
}

/// How far the server's messages have been taken.
#[derive(Default)]
pub(super) struct Position {
    pub(super) message_seq: u16,
    /// The type and length of the message that has begun.
    begun: Option<(u8, usize)>,
    offset: usize,
}

pub(super) enum Place {
    /// All of it has been taken before.
    Old,
    /// It starts the next message.
    Start,
    /// It goes on with the message, after this many bytes that overlap.
    Next(usize),
    /// It gives the message another type or length than before.
    Contradictory,
    Early,
}

impl Position {
    pub(super) fn of(&self, fragment: &Fragment) -> Place {
        if fragment.message_seq < self.message_seq {
            return Place::Old;
        }
        let overlap = self.offset.checked_sub(fragment.offset);
        let Some(overlap) = overlap.filter(|_| fragment.message_seq == self.message_seq) else {
            return Place::Early;
        };
        match self.begun {
            None => Place::Start,
            Some(begun) if begun != (fragment.kind, fragment.total) => Place::Contradictory,
            Some(_) if overlap < fragment.len => Place::Next(overlap),
            Some(_) => Place::Old,
        }
    }

    /// Notes that `len` more bytes of `fragment`'s message were taken.
    pub(super) fn advance(&mut self, fragment: &Fragment, len: usize) -> Result<(), Error> {
        self.begun = Some((fragment.kind, fragment.total));
        self.offset += len;
        if self.offset == fragment.total {
            self.message_seq = self.message_seq.checked_add(1).ok_or(Error::Exhausted)?;
            (self.begun, self.offset) = (None, 0);
        }
        Ok(())
    }
}
