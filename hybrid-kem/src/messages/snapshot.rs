//! The layer at rest in retained RAM. `docs/reference/protocol.md` gives the layout.

use zeroize::Zeroize;

use super::frame::{Writer, read_number};
use super::machine::Messages;
use super::memory::Memory;
use super::queue::NEVER;
use crate::Instant;
use crate::bytes::{self, Reader, join};

const VERSION: u8 = 1;
/// The version, the body's length and its checksum.
pub(super) const SEAL_LEN: usize = 9;

/// Saves or loads fields. Each type lists its own once, in `transfer`, so the two cannot disagree.
pub(super) enum Codec<'a> {
    Save(Writer<'a>),
    /// `None` once anything has been found wrong.
    Load(Option<Reader<'a>>),
}

impl Codec<'_> {
    pub(super) fn is_loading(&self) -> bool {
        matches!(self, Self::Load(_))
    }

    /// Fails a load unless this holds.
    pub(super) fn require(&mut self, holds: bool) {
        if self.is_loading() && !holds {
            *self = Self::Load(None);
        }
    }

    pub(super) fn number(&mut self, field: &mut u32) {
        match self {
            Self::Save(writer) => writer.number(*field),
            Self::Load(reader) => match reader.as_mut().and_then(read_number) {
                Some(number) => *field = number,
                None => *reader = None,
            },
        }
    }

    pub(super) fn numbers(&mut self, fields: &mut [&mut u32]) {
        fields.iter_mut().for_each(|field| self.number(field));
    }

    /// Two numbers, the low half first.
    pub(super) fn wide(&mut self, field: &mut u64) {
        let (mut low, mut high) = (*field as u32, (*field >> 32) as u32);
        self.numbers(&mut [&mut low, &mut high]);
        *field = u64::from(high) << 32 | u64::from(low);
    }

    /// One number, with the first flag in its highest bit.
    pub(super) fn flags(&mut self, fields: &mut [&mut bool]) {
        let mut bits = fields
            .iter()
            .fold(0, |bits, it| bits << 1 | u32::from(**it));
        self.number(&mut bits);
        for field in fields.iter_mut().rev() {
            (**field, bits) = (bits & 1 != 0, bits >> 1);
        }
    }

    /// An address in a queue, saved as its distance from the head.
    pub(super) fn address(&mut self, field: &mut u32, head: u32) {
        let mut distance = field.wrapping_sub(head);
        self.number(&mut distance);
        *field = distance.wrapping_add(head);
    }

    pub(super) fn bytes(&mut self, field: &mut [u8]) {
        match self {
            Self::Save(writer) => writer.bytes(field),
            Self::Load(reader) => match reader.as_mut().and_then(|it| it.bytes(field.len())) {
                Some(saved) => _ = bytes::put(field, 0, saved),
                None => *reader = None,
            },
        }
    }
}

impl<M: Memory> Messages<M> {
    /// Writes the snapshot's body as far as it fits, and returns its whole length.
    pub(super) fn save(&mut self, body: &mut [u8]) -> usize {
        let mut codec = Codec::Save(Writer::new(body));
        self.transfer(&mut codec);
        match codec {
            Codec::Save(writer) => writer.len(),
            Codec::Load(_) => 0,
        }
    }

    /// Replaces all state with what this body holds, `slept` milliseconds on. If it is not sound,
    /// or is for other channels or larger buffers, this returns false and leaves the layer as new.
    pub(super) fn load(&mut self, body: &[u8], now: Instant, slept: u64) -> bool {
        self.clear();
        let mut codec = Codec::Load(Some(Reader(body)));
        self.transfer(&mut codec);
        let loaded = matches!(codec, Codec::Load(Some(Reader([]))));
        if !loaded {
            self.clear();
        }
        self.state.clock = self.state.clock.saturating_add(slept).min(NEVER - 1);
        self.state.reading = now;
        self.disconnect();
        loaded
    }
}

/// What makes a body valid. It is erased with the link's snapshot, so a body is used only once,
/// wherever it lies.
pub(super) fn seal(body: &[u8]) -> [u8; SEAL_LEN] {
    let len = body.len() as u32;
    join!([VERSION], len.to_be_bytes(), crc32(body).to_be_bytes())
}

/// The body that this seal was made for, if `memory` begins with it.
pub(super) fn unseal<'m>(sealed: &[u8], memory: &'m [u8]) -> Option<&'m [u8]> {
    let len = Reader(sealed.get(1..)?).u32()?;
    let body = memory.get(..len as usize)?;
    (seal(body) == *sealed).then_some(body)
}

/// Erases a body, which holds the application's data.
pub(super) fn erase(memory: &mut [u8]) {
    memory.zeroize();
}

/// IEEE 802.3's. It guards against RAM that lost power; whoever can write there has the keys.
fn crc32(bytes: &[u8]) -> u32 {
    !bytes.iter().fold(!0, |crc, &byte| {
        (0..8).fold(crc ^ u32::from(byte), |crc, _| {
            crc >> 1 ^ (crc & 1).wrapping_neg() & 0xedb8_8320
        })
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_checksum_has_its_published_check_value() {
        assert_eq!(super::crc32(b"123456789"), 0xcbf4_3926);
    }
}
