//! A cursor over DER elements. The `der` crate decodes each of them.

use der::asn1::{AnyRef, BitStringRef, GeneralizedTime, UtcTime};
use der::{Decode, EncodingRules, ErrorKind, Length, Reader, Tag, TagNumber, Tagged};

use crate::CertificateError::{self, Malformed};
use crate::error::require;
use crate::wire::copy;

type Result<T> = core::result::Result<T, CertificateError>;

pub(super) const fn context(number: u32, constructed: bool) -> Tag {
    let number = TagNumber(number);
    Tag::ContextSpecific {
        constructed,
        number,
    }
}

/// The elements that are left of a constructed value.
#[derive(Clone, Copy, Default)]
pub(super) struct Elements<'a>(pub(super) &'a [u8]);

pub(super) struct Element<'a> {
    pub(super) tag: Tag,
    pub(super) value: &'a [u8],
    /// The value with its tag and length.
    pub(super) encoding: &'a [u8],
}

impl<'a> Elements<'a> {
    /// The members of the SEQUENCE that is all of `der`.
    pub(super) fn of_sequence(der: &'a [u8]) -> Result<Self> {
        Self(der).last(Tag::Sequence).map(Self)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline(never)]
    pub(super) fn any(&mut self) -> Result<Element<'a>> {
        let start = self.0;
        let any = AnyRef::decode(self).map_err(|_| Malformed)?;
        let encoding = start.get(..start.len() - self.0.len()).ok_or(Malformed)?;
        Ok(Element {
            tag: any.tag(),
            value: any.value(),
            encoding,
        })
    }

    /// The next element, if it has this tag.
    #[inline(never)]
    pub(super) fn optional(&mut self, tag: Tag) -> Option<Element<'a>> {
        let mut ahead = *self;
        let element = ahead.any().ok().filter(|element| element.tag == tag)?;
        *self = ahead;
        Some(element)
    }

    pub(super) fn element(&mut self, tag: Tag) -> Result<Element<'a>> {
        self.optional(tag).ok_or(Malformed)
    }

    pub(super) fn value(&mut self, tag: Tag) -> Result<&'a [u8]> {
        Ok(self.element(tag)?.value)
    }

    /// The value of an element after which nothing follows.
    pub(super) fn last(mut self, tag: Tag) -> Result<&'a [u8]> {
        let value = self.value(tag)?;
        self.finish().map(|()| value)
    }

    /// A `BOOLEAN DEFAULT FALSE`. Some authorities write the default out, so that passes.
    pub(super) fn flag(&mut self) -> Result<bool> {
        match self.optional(Tag::Boolean).map(|element| element.value) {
            None | Some([0]) => Ok(false),
            Some([0xff]) => Ok(true),
            Some(_) => Err(Malformed),
        }
    }

    /// A BIT STRING after which nothing follows.
    pub(super) fn last_bits(self) -> Result<BitStringRef<'a>> {
        let (&unused, bytes) = self.last(Tag::BitString)?.split_first().ok_or(Malformed)?;
        BitStringRef::new(unused, bytes).map_err(|_| Malformed)
    }

    /// A `Time`, in seconds since 1970 (RFC 5280, section 4.1.2.5).
    pub(super) fn time(&mut self) -> Result<u64> {
        let element = self.any()?;
        // The crate's dates begin in 1970, and for a comparison with today all earlier ones are alike.
        let is_early = match (element.tag, element.value) {
            (Tag::UtcTime, [b'5' | b'6', ..]) => element.value.len() == 13,
            (Tag::GeneralizedTime, text) => text.len() == 15 && text < b"1970".as_slice(),
            _ => false,
        };
        if is_early && let [digits @ .., b'Z'] = element.value {
            return require(digits.iter().all(u8::is_ascii_digit), Malformed).map(|()| 0);
        }
        let since = match element.tag {
            Tag::UtcTime => {
                UtcTime::decode(&mut Self(element.encoding)).map(|it| it.to_unix_duration())
            }
            _ => {
                GeneralizedTime::decode(&mut Self(element.encoding)).map(|it| it.to_unix_duration())
            }
        };
        since.map(|since| since.as_secs()).map_err(|_| Malformed)
    }

    pub(super) fn finish(self) -> Result<()> {
        require(self.is_empty(), Malformed)
    }
}

/// The crate's own reader of slices has a path to a panic that the optimiser cannot remove. This
/// one knows only what is left, so its position is always zero.
impl<'a> Reader<'a> for Elements<'a> {
    const CAN_READ_SLICE: bool = true;

    fn encoding_rules(&self) -> EncodingRules {
        EncodingRules::Der
    }

    fn input_len(&self) -> Length {
        self.0.len().try_into().unwrap_or(Length::MAX)
    }

    fn position(&self) -> Length {
        Length::ZERO
    }

    fn read_nested<T, F, E>(&mut self, len: Length, read: F) -> core::result::Result<T, E>
    where
        E: From<der::Error>,
        F: FnOnce(&mut Self) -> core::result::Result<T, E>,
    {
        let mut inner = Self(self.read_slice(len)?);
        let value = read(&mut inner)?;
        Reader::finish(inner)?;
        Ok(value)
    }

    fn read_slice(&mut self, len: Length) -> der::Result<&'a [u8]> {
        let slice;
        (slice, self.0) =
            (self.0.split_at_checked(len.try_into()?)).ok_or(ErrorKind::Overlength)?;
        Ok(slice)
    }

    fn read_into<'o>(&mut self, out: &'o mut [u8]) -> der::Result<&'o [u8]> {
        copy(out, self.read_slice(out.len().try_into()?)?);
        Ok(out)
    }
}
