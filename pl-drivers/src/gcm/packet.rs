//! The packets that go to and come from the core; see `docs/internals/cores.md`.

use crate::Error;

const HEADER_LEN: usize = 24;
const TAG_LEN: usize = 16;
const STATUS_LEN: usize = 4;

/// One operation. With a tag it is a decryption.
pub(super) struct Request<'a> {
    pub(super) slot: u8,
    pub(super) nonce: &'a [u8; 12],
    pub(super) aad: &'a [u8],
    pub(super) text: &'a [u8],
    pub(super) tag: Option<&'a [u8; 16]>,
}

const fn padded(len: usize) -> usize {
    len.saturating_add(3) & !3
}

/// The longest packet, in either direction, of an operation with these lengths.
pub(super) const fn longest(aad_len: usize, text_len: usize) -> usize {
    padded(aad_len)
        .saturating_add(padded(text_len))
        .saturating_add(HEADER_LEN + TAG_LEN)
}

impl Request<'_> {
    pub(super) fn len(&self) -> usize {
        let absent = if self.tag.is_some() { 0 } else { TAG_LEN };
        longest(self.aad.len(), self.text.len()) - absent
    }

    /// `packet` is [`len`](Self::len) zeros.
    pub(super) fn write(&self, ticket: u16, packet: &mut [u8]) {
        let decrypt = u32::from(self.tag.is_some());
        let command = u32::from(ticket) << 16 | decrypt << 8 | u32::from(self.slot);
        let fields: [&[u8]; 7] = [
            &command.to_le_bytes(),
            &(self.aad.len() as u32).to_le_bytes(),
            &(self.text.len() as u32).to_le_bytes(),
            self.nonce,
            self.aad,
            self.text,
            self.tag.map_or(&[], |tag| tag),
        ];
        let mut at = 0;
        for field in fields {
            packet[at..][..field.len()].copy_from_slice(field);
            at += padded(field.len());
        }
    }
}

/// Checks a response, and only then copies its text to `text`. A seal's response has a `tag`.
pub(super) fn read_response(
    packet: &[u8],
    ticket: u16,
    text: &mut [u8],
    tag: Option<&mut [u8; 16]>,
) -> Result<(), Error> {
    let tag_len = if tag.is_some() { TAG_LEN } else { 0 };
    let (body, status) = packet
        .split_last_chunk::<STATUS_LEN>()
        .ok_or(Error::Device)?;
    let status = u32::from_le_bytes(*status);
    if body.len() != padded(text.len()) + tag_len || status >> 16 != u32::from(ticket) {
        return Err(Error::Device);
    }
    match (status as u16, tag) {
        (1, None) => {}
        (1, Some(tag)) => tag.copy_from_slice(&body[body.len() - TAG_LEN..]),
        (2, None) => return Err(Error::Tag),
        (3, _) => return Err(Error::KeyLost),
        _ => return Err(Error::Device),
    }
    text.copy_from_slice(&body[..text.len()]);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_good_status_releases_text() {
        for (packet, expected) in [
            (&b"abc\0\x01\0\x07\0"[..], Ok(())),
            (b"abc\0\x02\0\x07\0", Err(Error::Tag)),
            (b"abc\0\x03\0\x07\0", Err(Error::KeyLost)),
            (b"abc\0\x04\0\x07\0", Err(Error::Device)),
            (b"abc\0\x01\0\x08\0", Err(Error::Device)),
            (b"abc\0abcd\x01\0\x07\0", Err(Error::Device)),
            (b"\x01\0\x07\0", Err(Error::Device)),
            (b"\x01", Err(Error::Device)),
        ] {
            let mut text = *b"...";
            assert_eq!(read_response(packet, 7, &mut text, None), expected);
            assert_eq!(&text, if expected.is_ok() { b"abc" } else { b"..." });
        }
    }
}
