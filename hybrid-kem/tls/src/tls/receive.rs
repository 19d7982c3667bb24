//! From the stream to its records (RFC 8446, section 5), and from those to the handshake and the
//! application.

use core::ops::Range;

use super::{Client, HEADER_LEN, Step};
use crate::error::require;
use crate::protection::TAG_LEN;
use crate::provider::Provider;
use crate::wire::{MAX_PLAINTEXT, Reader, content, copy};
use crate::{Error, Incompatible, Misbehaviour};

const UNEXPECTED: Error = Error::Misbehaved(Misbehaviour::UnexpectedMessage);
const OVERFLOW: Error = Error::Misbehaved(Misbehaviour::RecordOverflow);

/// The record that is arriving, or whose content is being taken.
pub(super) struct Incoming<'a> {
    record: &'a mut [u8],
    filled: usize,
    /// The header's length, and once the header has been checked the record's.
    wanted: usize,
    at_end: bool,
    kind: u8,
    /// What is left of the content.
    content: Range<usize>,
    /// The header of the next handshake message, which records may split too.
    header: [u8; 4],
    header_len: usize,
    /// The records of the handshake that brought it no further.
    idle_records: u8,
}

impl<'a> Incoming<'a> {
    pub(super) const fn new(record: &'a mut [u8]) -> Self {
        Self {
            record,
            filled: 0,
            wanted: HEADER_LEN,
            at_end: false,
            kind: 0,
            content: 0..0,
            header: [0; 4],
            header_len: 0,
            idle_records: 0,
        }
    }

    pub(super) fn is_drained(&self) -> bool {
        self.content.is_empty()
    }

    pub(super) fn discard(&mut self) {
        self.content = 0..0;
    }
}

impl<P: Provider> Client<'_, P> {
    /// Where the next bytes from the server go. It is empty unless `poll` says [`Step::Idle`], and
    /// never reaches past the end of a record.
    pub fn receive_buffer(&mut self) -> &mut [u8] {
        let it = &mut self.incoming;
        let range = if it.is_drained() {
            it.filled..it.wanted
        } else {
            0..0
        };
        it.record.get_mut(range).unwrap_or_default()
    }

    /// `len` bytes were put into the [`receive_buffer`](Self::receive_buffer). Zero says that the
    /// stream has ended.
    pub fn received(&mut self, len: usize) {
        let room = self.receive_buffer().len();
        self.incoming.filled += len.min(room);
        self.incoming.at_end |= len == 0 && room > 0;
    }

    /// Whether part of a record has come, and the rest has not.
    pub fn is_inside_record(&self) -> bool {
        self.incoming.filled > 0
    }

    /// Moves received data into `out`, and returns how much.
    pub fn read(&mut self, out: &mut [u8]) -> usize {
        copy(out, self.take(out.len()))
    }

    /// As [`read`](Self::read), for up to `len` bytes, which stay where they were decrypted.
    pub fn take(&mut self, len: usize) -> &[u8] {
        let it = &mut self.incoming;
        let start = it.content.start;
        if it.kind == content::APPLICATION_DATA {
            it.content.start += len.min(it.content.len());
        }
        let data = it.record.get(start..it.content.start).unwrap_or_default();
        self.stats.bytes = self.stats.bytes.wrapping_add(data.len() as u64);
        data
    }

    #[inline(never)]
    pub(super) fn receive(&mut self) -> Result<Step, Error> {
        let it = &mut self.incoming;
        if self.closure.is_read_closed() {
            return Ok(Step::Closed);
        } else if !it.is_drained() && it.kind == content::APPLICATION_DATA {
            return Ok(Step::Readable);
        } else if !it.is_drained() {
            self.take_handshake_bytes()?;
        } else if it.filled < it.wanted {
            // Section 6.1: without close_notify, the end may be an attacker's.
            return require(!it.at_end, Error::Truncated).map(|()| Step::Idle);
        } else if it.wanted == HEADER_LEN {
            self.incoming.wanted += self.check_header()?;
        } else {
            self.take_record()?;
        }
        Ok(Step::Busy)
    }

    /// Returns the length of what follows the header, which is never zero.
    fn check_header(&self) -> Result<usize, Error> {
        let mut header = Reader::new(self.incoming.record);
        // Section 5.1: the version is to be ignored.
        let (kind, _, len) = (header.u8()?, header.u16()?, header.number(2)?);
        let limit = match (kind, &self.reading) {
            // Section 5: for the sake of middleboxes, this is dropped until the server's Finished.
            (content::CHANGE_CIPHER_SPEC, _) if !self.handshake.is_established() && len == 1 => 1,
            (content::HANDSHAKE | content::ALERT, None) => MAX_PLAINTEXT,
            (content::APPLICATION_DATA, Some(_)) => {
                usize::from(self.handshake.terms.receive_limit) + TAG_LEN
            }
            (..content::CHANGE_CIPHER_SPEC | 24.., None) => return Err(Incompatible::NotTls.into()),
            _ => return Err(UNEXPECTED),
        };
        require(len > 0, Misbehaviour::Malformed)?;
        require(len <= limit, OVERFLOW)?;
        require(len <= header.rest().len(), Error::RecordBuffer)?;
        Ok(len)
    }

    fn take_record(&mut self) -> Result<(), Error> {
        let it = &mut self.incoming;
        let record = it.record.get_mut(..it.wanted).ok_or(Error::RecordBuffer)?;
        let (header, payload) = record
            .split_first_chunk_mut::<HEADER_LEN>()
            .ok_or(UNEXPECTED)?;
        (it.filled, it.wanted) = (0, HEADER_LEN);
        // Anyone on the path can send these two in the clear, so they must not go on for ever.
        if matches!(header[0], content::CHANGE_CIPHER_SPEC | content::ALERT) {
            it.idle_records += 1;
            require(it.idle_records <= 4, UNEXPECTED)?;
        }
        let inside_message = it.header_len > 0 || self.handshake.is_inside_message();
        let (kind, content) = match (header[0], &mut self.reading) {
            (content::CHANGE_CIPHER_SPEC, _) => return require(*payload == [1], UNEXPECTED),
            (kind, None) => (kind, &*payload),
            (_, Some(reading)) => {
                let (cipher, sequence) = (self.provider.cipher(), reading.sequence);
                reading.sequence = sequence.checked_add(1).ok_or(Error::Exhausted)?;
                let opened = reading.keys.open(cipher, sequence, header, payload)?;
                let opened = opened.ok_or(Misbehaviour::BadRecord)?;
                (opened.kind, opened.content)
            }
        };
        // Sections 5.1 and 5.4: nothing comes between the parts of a message, and only data may be
        // empty. Data needs the keys that come with the server's authentication.
        let established = self.handshake.is_established();
        match kind {
            _ if content.is_empty() && kind != content::APPLICATION_DATA => return Err(UNEXPECTED),
            content::HANDSHAKE => {}
            content::APPLICATION_DATA if established && !inside_message => {}
            content::ALERT => {
                return self
                    .closure
                    .receive(content, established && !inside_message);
            }
            _ => return Err(UNEXPECTED),
        }
        (it.kind, it.content) = (kind, HEADER_LEN..HEADER_LEN + content.len());
        Ok(())
    }

    fn take_handshake_bytes(&mut self) -> Result<(), Error> {
        let it = &mut self.incoming;
        let content = it.record.get(it.content.clone()).ok_or(UNEXPECTED)?;
        if self.handshake.is_inside_message() {
            it.content.start += self.handshake.feed(content);
            return Ok(());
        }
        let len = copy(
            it.header.get_mut(it.header_len..).unwrap_or_default(),
            content,
        );
        it.content.start += len;
        it.header_len = (it.header_len + len) % it.header.len();
        if it.header_len == 0 {
            let mut header = Reader::new(&it.header);
            self.handshake.begin(header.u8()?, header.number(3)?)?;
        }
        Ok(())
    }
}
