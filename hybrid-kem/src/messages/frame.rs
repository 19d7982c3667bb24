//! The plaintext of a message record. `docs/reference/protocol.md` specifies it.

use super::ChannelId;
use crate::bytes::{self, Reader};

const WAITING: u8 = 0x80;
const ELICITS: u8 = 0x40;
const ALONE: u8 = 0x20;
const RESERVED: u8 = 0x10;
/// The most spans in an acknowledgement, and the mask of their count.
const SPANS: u8 = 0x0f;

/// The longest encoding of a number.
pub(super) const MAX_NUMBER_LEN: usize = 5;

/// What a record says before its frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Header {
    /// Counts the session's message records, from one.
    pub(super) number: u32,
    /// The sender has more to send than this record and those that have been acknowledged.
    pub(super) waiting: bool,
    /// The sender wants this record acknowledged.
    pub(super) elicits: bool,
    /// The sender awaits no acknowledgement of any earlier record.
    pub(super) alone: bool,
}

/// The spans of record numbers that a record acknowledges, from the highest down.
#[derive(Clone, Copy)]
pub(super) struct Acknowledged<'a> {
    bytes: &'a [u8],
    left: u8,
    /// The start of the span before, or zero for none.
    above: u32,
}

/// The high four bits of a frame's first byte.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    Floor = 1,
    Place = 2,
    Mark = 3,
    Refuse = 4,
    Restart = 5,
    Closed = 6,
    Data = 7,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Frame<'a> {
    /// The sender will send nothing of `flow` below `floor`, and asks where to go on.
    Floor {
        generation: u32,
        floor: u32,
        flow: u64,
    },
    Place(Place),
    /// The receiver has taken all below `mark`, and has room for the stream up to `credit`.
    Mark {
        mark: u32,
        credit: u32,
    },
    /// The receiver has taken all below `mark`, and refuses that message.
    Refuse {
        mark: u32,
        reason: u32,
    },
    /// The receiver has dropped bytes of this generation's stream, and needs a new one.
    Restart {
        generation: u32,
    },
    /// The receiver does not have this channel.
    Closed {
        generation: u32,
    },
    Data {
        position: u32,
        bytes: &'a [u8],
    },
}

/// The answer to a floor: the stream begins `offset` bytes into message `next`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Place {
    pub(super) generation: u32,
    /// The receiver's marks say nothing of messages below this.
    pub(super) since: u32,
    pub(super) next: u32,
    pub(super) offset: u32,
    /// The longest message that the receiver takes.
    pub(super) limit: u32,
}

/// Reads all that comes before the frames.
pub(super) fn read_header<'a>(reader: &mut Reader<'a>) -> Option<(Header, Acknowledged<'a>)> {
    let flags = reader.u8().filter(|flags| flags & RESERVED == 0)?;
    let header = Header {
        number: read_number(reader).filter(|number| (1..u32::MAX).contains(number))?,
        waiting: flags & WAITING != 0,
        elicits: flags & ELICITS != 0,
        alone: flags & ALONE != 0,
    };
    let acknowledged = Acknowledged {
        bytes: reader.0,
        left: flags & SPANS,
        above: 0,
    };
    let mut end = acknowledged;
    while end.left > 0 {
        end.next()?;
    }
    reader.0 = end.bytes;
    Some((header, acknowledged))
}

impl Iterator for Acknowledged<'_> {
    /// The lowest and the highest number of a span.
    type Item = (u32, u32);

    fn next(&mut self) -> Option<(u32, u32)> {
        self.left = self.left.checked_sub(1)?;
        let mut reader = Reader(self.bytes);
        let first = read_number(&mut reader)?;
        let highest = match self.above {
            0 => first,
            above => (above - 1).checked_sub(first)?,
        };
        let lowest = highest.checked_sub(read_number(&mut reader)?)?;
        (self.bytes, self.above) = (reader.0, lowest);
        (lowest > 0).then_some((lowest, highest))
    }
}

pub(super) fn read_frame<'a>(reader: &mut Reader<'a>) -> Option<(ChannelId, Frame<'a>)> {
    let byte = reader.u8()?;
    let first = read_number(reader)?;
    let frame = match byte >> 4 {
        1 => Frame::Floor {
            generation: first,
            floor: read_number(reader)?,
            flow: reader.u64().filter(|&flow| flow != 0)?,
        },
        2 => Frame::Place(Place {
            generation: first,
            since: read_number(reader)?,
            next: read_number(reader)?,
            offset: read_number(reader)?,
            limit: read_number(reader)?,
        }),
        3 => Frame::Mark {
            mark: first,
            credit: read_number(reader)?,
        },
        4 => Frame::Refuse {
            mark: first,
            reason: read_number(reader)?,
        },
        5 => Frame::Restart { generation: first },
        6 => Frame::Closed { generation: first },
        7 => Frame::Data {
            position: first,
            bytes: core::mem::take(&mut reader.0),
        },
        _ => return None,
    };
    Some((ChannelId::in_byte(byte), frame))
}

/// Reads an unsigned LEB128 number of at most 32 bits.
pub(super) fn read_number(reader: &mut Reader<'_>) -> Option<u32> {
    let (mut number, mut shift) = (0, 0);
    loop {
        let byte = reader.u8().filter(|&byte| shift < 28 || byte < 0x10)?;
        number |= u32::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
        shift += 7;
    }
}

pub(super) const fn number_len(number: u32) -> usize {
    (number | 1).ilog2() as usize / 7 + 1
}

/// Writes numbers and bytes. What does not fit is left out but counted, so that a caller checks
/// once, afterwards.
pub(super) struct Writer<'a> {
    out: &'a mut [u8],
    len: usize,
}

impl<'a> Writer<'a> {
    pub(super) fn new(out: &'a mut [u8]) -> Self {
        Self { out, len: 0 }
    }

    /// Begins a record, leaving its first byte to [`finish`](Self::finish).
    pub(super) fn record(out: &'a mut [u8], number: u32) -> Self {
        let mut writer = Self { out, len: 1 };
        writer.number(number);
        writer
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn bytes(&mut self, bytes: &[u8]) {
        bytes::put(self.out, self.len, bytes);
        self.len += bytes.len();
    }

    pub(super) fn number(&mut self, mut number: u32) {
        while number >= 0x80 {
            self.bytes(&[number as u8 | 0x80]);
            number >>= 7;
        }
        self.bytes(&[number as u8]);
    }

    /// Takes back all after `start` if it did not fit, and returns whether it did.
    fn keep(&mut self, start: usize) -> bool {
        let fits = self.len <= self.out.len();
        if !fits {
            self.len = start;
        }
        fits
    }

    /// Writes the highest of these spans, `(start, end)` and ascending, and returns how many fit.
    pub(super) fn acknowledge(&mut self, spans: &[(u32, u32)]) -> u8 {
        let (mut count, mut above) = (0, 0);
        for &(start, end) in spans.iter().rev() {
            let at = self.len;
            self.number(if count == 0 { end - 1 } else { above - end });
            self.number(end - 1 - start);
            if !self.keep(at) {
                break;
            }
            (count, above) = (count + 1, start);
            if count == SPANS {
                break;
            }
        }
        count
    }

    /// Writes a whole frame, or nothing and returns false.
    pub(super) fn frame(
        &mut self,
        kind: Kind,
        channel: ChannelId,
        numbers: &[u32],
        tail: &[u8],
    ) -> bool {
        let start = self.len;
        self.bytes(&[(kind as u8) << 4 | channel.number()]);
        numbers.iter().for_each(|&number| self.number(number));
        self.bytes(tail);
        self.keep(start)
    }

    /// How many bytes a DATA frame at this position could carry.
    pub(super) fn room_for_data(&self, position: u32) -> usize {
        let used = self.len + 1 + number_len(position);
        self.out.len().saturating_sub(used)
    }

    /// Lets `fill` write up to `most` bytes, and returns how many it wrote.
    pub(super) fn fill(&mut self, most: usize, fill: impl FnOnce(&mut [u8]) -> usize) -> usize {
        let len = self.out.get_mut(self.len..self.len + most).map_or(0, fill);
        self.len += len;
        len
    }

    /// Writes the record's first byte, and returns its length.
    pub(super) fn finish(self, header: Header, spans: u8) -> usize {
        let flag = |set, bit| if set { bit } else { 0 };
        let flags = flag(header.waiting, WAITING)
            | flag(header.elicits, ELICITS)
            | flag(header.alone, ALONE);
        bytes::put(self.out, 0, &[flags | spans]);
        self.len
    }
}
