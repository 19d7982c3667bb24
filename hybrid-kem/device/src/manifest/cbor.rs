//! The few CBOR items that a manifest has (RFC 8949), in their one deterministic encoding.

use crate::codec::{Put, Reader};

/// The major types of section 3.1.
#[derive(Clone, Copy)]
pub(super) enum Major {
    Unsigned = 0,
    Negative = 1,
    Bytes = 2,
    Text = 3,
    Array = 4,
    Map = 5,
    Tag = 6,
}

/// An item's head, in its shortest form (section 4.2.1).
pub(super) fn head(major: Major, argument: u64) -> heapless::Vec<u8, 9> {
    let (info, len) = match argument {
        0..24 => (argument as u8, 0),
        24..0x100 => (24, 1),
        0x100..0x1_0000 => (25, 2),
        0x1_0000..0x1_0000_0000 => (26, 4),
        _ => (27, 8),
    };
    let (first, rest) = ((major as u8) << 5 | info, argument.to_be_bytes());
    let mut head = heapless::Vec::new();
    head.put(&[&[first], &rest[8 - len..]]);
    head
}

impl<'a> Reader<'a> {
    /// The argument of a head, which must be of this type and in its shortest form.
    pub(super) fn head(&mut self, major: Major) -> Option<u64> {
        let all = self.0;
        let argument = match self.u8()? & 0x1f {
            info @ 0..24 => info.into(),
            info @ 24..28 => {
                (self.bytes(1 << (info - 24))?.iter()).fold(0, |sum, &it| sum << 8 | u64::from(it))
            }
            _ => return None,
        };
        all.starts_with(&head(major, argument)).then_some(argument)
    }

    pub(super) fn expect(&mut self, major: Major, argument: u64) -> Option<()> {
        (self.head(major)? == argument).then_some(())
    }

    pub(super) fn string(&mut self, major: Major) -> Option<&'a [u8]> {
        let len = self.head(major)?;
        self.bytes(len.try_into().ok()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn heads_are_those_of_appendix_a_and_longer_forms_are_refused() {
        let read = |bytes: &[u8]| Reader(bytes).head(Major::Unsigned);
        for (number, bytes) in [
            (23, &b"\x17"[..]),
            (24, b"\x18\x18"),
            (1000, b"\x19\x03\xe8"),
            (1_000_000, b"\x1a\x00\x0f\x42\x40"),
            (u64::MAX, b"\x1b\xff\xff\xff\xff\xff\xff\xff\xff"),
        ] {
            assert_eq!(head(Major::Unsigned, number), *bytes);
            assert_eq!(read(bytes), Some(number));
        }
        for bytes in [&b"\x18\x17"[..], b"\x19\x00\xff", b"\x1f", b"\x20", b"\x19"] {
            assert_eq!(read(bytes), None);
        }
    }
}
