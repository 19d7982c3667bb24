//! A cursor over DER elements. The `der` crate decodes each of them.

use der::asn1::{AnyRef, BitStringRef, GeneralizedTime, UtcTime};
use der::{Decode, Tag, TagNumber, Tagged};

use crate::CertificateError::{self, Malformed};
use crate::error::require;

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
        let (any, rest) = AnyRef::from_der_partial(self.0).map_err(|_| Malformed)?;
        let encoding = self.0.get(..self.0.len() - rest.len()).ok_or(Malformed)?;
        self.0 = rest;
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
        let since = match element.tag {
            Tag::UtcTime => UtcTime::from_der(element.encoding).map(|it| it.to_unix_duration()),
            _ => GeneralizedTime::from_der(element.encoding).map(|it| it.to_unix_duration()),
        };
        since.map(|since| since.as_secs()).map_err(|_| Malformed)
    }

    pub(super) fn finish(self) -> Result<()> {
        require(self.is_empty(), Malformed)
    }
}
