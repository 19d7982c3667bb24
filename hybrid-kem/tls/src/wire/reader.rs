//! Reading bytes that nobody has vouched for.

use crate::error::require;
use crate::{Error, Misbehaviour};

const MALFORMED: Error = Error::Misbehaved(Misbehaviour::Malformed);

/// What is left of a message. Reading past its end is an error.
#[derive(Clone, Copy)]
pub(crate) struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    pub(crate) const fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    pub(crate) const fn rest(self) -> &'a [u8] {
        self.0
    }

    pub(crate) const fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn take(&mut self, len: usize) -> Result<&'a [u8], Error> {
        let taken;
        (taken, self.0) = self.0.split_at_checked(len).ok_or(MALFORMED)?;
        Ok(taken)
    }

    pub(crate) fn array<const N: usize>(&mut self) -> Result<&'a [u8; N], Error> {
        self.take(N)?.first_chunk().ok_or(MALFORMED)
    }

    /// A big-endian number of `width` bytes, four at most.
    pub(crate) fn number(&mut self, width: usize) -> Result<usize, Error> {
        let bytes = self.take(width)?.iter();
        Ok(bytes.fold(0, |number, &byte| number << 8 | usize::from(byte)))
    }

    pub(crate) fn u8(&mut self) -> Result<u8, Error> {
        Ok(self.number(1)? as u8)
    }

    pub(crate) fn u16(&mut self) -> Result<u16, Error> {
        Ok(self.number(2)? as u16)
    }

    pub(crate) fn u64(&mut self) -> Result<u64, Error> {
        Ok(u64::from_be_bytes(*self.array()?))
    }

    /// A vector whose length takes `width` bytes.
    pub(crate) fn vector(&mut self, width: usize) -> Result<Self, Error> {
        let len = self.number(width)?;
        self.take(len).map(Self)
    }

    /// A vector after which nothing follows.
    pub(crate) fn last_vector(mut self, width: usize) -> Result<Self, Error> {
        let vector = self.vector(width)?;
        self.finish().map(|()| vector)
    }

    /// A number after which nothing follows.
    pub(crate) fn last_number(mut self, width: usize) -> Result<usize, Error> {
        let number = self.number(width)?;
        self.finish().map(|()| number)
    }

    pub(crate) fn finish(self) -> Result<(), Error> {
        require(self.is_empty(), MALFORMED)
    }
}
