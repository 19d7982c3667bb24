//! The two record formats (RFC 9147, section 4).

use crate::Error;
use crate::protection::EXPANSION;
use crate::wire::{Body, Protocol, Reader, Writer, content};

const PLAINTEXT_HEADER_LEN: usize = 13;

// The first byte of the unified header is 001CSLEE.
const FIXED_BITS: u8 = 0x20;
const HAS_CONNECTION_ID: u8 = 0x10;
const LONG_SEQUENCE: u8 = 0x08;
const HAS_LENGTH: u8 = 0x04;
pub(super) const EPOCH_BITS: u8 = 0x03;

/// The epochs of section 6.1. Each KeyUpdate adds one to the last.
pub(super) const PLAINTEXT_EPOCH: u32 = 0;
pub(super) const HANDSHAKE_EPOCH: u32 = 2;
pub(super) const FIRST_APPLICATION_EPOCH: u32 = 3;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct RecordNumber {
    pub(super) epoch: u32,
    pub(super) sequence: u64,
}

pub(super) enum Record<'d> {
    /// A record of epoch 0, which anyone may have sent.
    Plaintext {
        kind: u8,
        sequence: u64,
        content: &'d [u8],
    },
    Ciphertext(Ciphertext<'d>),
}

pub(super) struct Ciphertext<'d> {
    pub(super) header: &'d mut [u8],
    /// The bytes of the sequence number, which follow the header's first.
    pub(super) sequence_len: usize,
    pub(super) payload: &'d mut [u8],
}

/// Takes the first record off a datagram. If that cannot be done, the rest is dropped in silence
/// (section 4.5.2).
pub(super) fn split<'d>(datagram: &mut &'d mut [u8]) -> Option<Record<'d>> {
    let bytes = core::mem::take(datagram);
    let mut header = Reader::new(bytes);
    let first = header.u8().ok()?;
    if let content::ALERT | content::HANDSHAKE | content::ACK = first {
        // The version is to be ignored. The epoch is the top of the next eight bytes.
        let (_, sequence) = (header.u16().ok()?, header.u64().ok()?);
        let len = usize::from(header.u16().ok()?);
        let (record, rest) = bytes.split_at_mut_checked(PLAINTEXT_HEADER_LEN + len)?;
        *datagram = rest;
        let content = record.get(PLAINTEXT_HEADER_LEN..)?;
        return (sequence >> 48 == 0).then_some(Record::Plaintext {
            kind: first,
            sequence,
            content,
        });
    }
    // Section 9.1: the client asks for no connection id, so a record with one is not for it.
    if first & (0xe0 | HAS_CONNECTION_ID) != FIXED_BITS {
        return None;
    }
    let sequence_len = 1 + usize::from(first & LONG_SEQUENCE != 0);
    header.take(sequence_len).ok()?;
    let (header_len, len) = match first & HAS_LENGTH {
        0 => (1 + sequence_len, header.rest().len()),
        _ => (1 + sequence_len + 2, header.u16().ok()?.into()),
    };
    let (header, rest) = bytes.split_at_mut_checked(header_len)?;
    let (payload, rest) = rest.split_at_mut_checked(len)?;
    *datagram = rest;
    Some(Record::Ciphertext(Ciphertext {
        header,
        sequence_len,
        payload,
    }))
}

/// What a record adds to its content.
pub(super) const fn overhead(epoch: u32, connection_id_len: usize) -> usize {
    match epoch {
        PLAINTEXT_EPOCH => PLAINTEXT_HEADER_LEN,
        _ => 1 + connection_id_len + 2 + 2 + EXPANSION,
    }
}

/// Writes a handshake record or an alert in the clear, and returns its length.
pub(super) fn write_plaintext(
    out: &mut [u8],
    kind: u8,
    sequence: u32,
    content: Body<'_>,
) -> Result<usize, Error> {
    let len = Writer::window(out, 0, &|out| {
        out.u8(kind);
        out.u16(Protocol::Dtls.legacy_version());
        out.u64(sequence.into());
        out.vector(2, content);
    });
    (len <= out.len()).then_some(len).ok_or(Error::RecordBuffer)
}

/// Writes a unified header, always with a length and a 16-bit sequence number.
pub(super) fn write_header(
    out: &mut Writer<'_>,
    epoch: u32,
    sequence: u32,
    connection_id: &[u8],
    payload_len: usize,
) {
    let has_id = if connection_id.is_empty() {
        0
    } else {
        HAS_CONNECTION_ID
    };
    out.u8(FIXED_BITS | has_id | LONG_SEQUENCE | HAS_LENGTH | epoch as u8 & EPOCH_BITS);
    out.bytes(connection_id);
    out.u16(sequence as u16);
    out.number(2, payload_len);
}
