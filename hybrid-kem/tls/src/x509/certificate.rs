//! The fields of a certificate (RFC 5280, section 4.1). Nothing here is trusted yet.

use der::Tag;

use super::der::{Elements, context};
use super::extensions::Extensions;
use crate::CertificateError::{self, Malformed};
use crate::error::require;
use crate::provider::RunningHash;

pub(crate) struct Certificate<'a> {
    /// The encoding of `tbsCertificate`, which the signature covers.
    pub(super) signed: &'a [u8],
    /// The contents of the signature's `AlgorithmIdentifier`.
    pub(super) algorithm: &'a [u8],
    pub(super) signature: &'a [u8],
    pub(super) issuer: &'a [u8],
    pub(super) subject: &'a [u8],
    pub(super) not_before: u64,
    pub(super) not_after: u64,
    pub(crate) key: PublicKey<'a>,
    pub(super) is_version_1: bool,
    pub(super) extensions: Extensions<'a>,
}

impl<'a> Certificate<'a> {
    #[inline(never)]
    pub(crate) fn parse(der: &'a [u8]) -> Result<Self, CertificateError> {
        let mut outer = Elements::of_sequence(der)?;
        let signed = outer.element(Tag::Sequence)?;
        let algorithm = outer.value(Tag::Sequence)?;
        let signature = outer.last_bits()?.as_bytes().ok_or(Malformed)?;

        let mut fields = Elements(signed.value);
        let version = fields.optional(context(0, true));
        if let Some(version) = &version {
            // Version 3 is written 2. Version 2 has never been in use.
            require(
                Elements(version.value).last(Tag::Integer)? == [2],
                Malformed,
            )?;
        }
        let _serial = fields.value(Tag::Integer)?;
        // Section 4.1.1.2: the algorithm outside the signature must be the one inside.
        require(fields.value(Tag::Sequence)? == algorithm, Malformed)?;
        let issuer = fields.value(Tag::Sequence)?;
        let mut validity = Elements(fields.value(Tag::Sequence)?);
        let (not_before, not_after) = (validity.time()?, validity.time()?);
        validity.finish()?;
        let subject = fields.value(Tag::Sequence)?;
        let key = PublicKey::parse(fields.element(Tag::Sequence)?.encoding)?;
        let mut extensions = Extensions::default();
        if version.is_some() {
            let _unique_ids = [1, 2].map(|number| fields.optional(context(number, false)));
            if let Some(list) = fields.optional(context(3, true)) {
                extensions.parse(list.value)?;
            }
        }
        fields.finish()?;
        Ok(Self {
            signed: signed.encoding,
            algorithm,
            signature,
            issuer,
            subject,
            not_before,
            not_after,
            key,
            is_version_1: version.is_none(),
            extensions,
        })
    }

    /// Whether this certificate names `other` as its issuer. Names are compared as they are
    /// encoded, which section 4.1.2.6 obliges authorities to keep the same.
    pub(crate) fn names_issuer(&self, other: &Certificate<'_>) -> bool {
        self.issuer == other.subject
    }

    /// Whether both are for the same name and key.
    pub(crate) fn is_twin_of(&self, other: &Certificate<'_>) -> bool {
        self.subject == other.subject && self.key.encoding == other.key.encoding
    }
}

/// A `SubjectPublicKeyInfo`.
pub(crate) struct PublicKey<'a> {
    encoding: &'a [u8],
    /// The contents of the `AlgorithmIdentifier`, parameters included.
    pub(crate) algorithm: &'a [u8],
    pub(crate) bytes: &'a [u8],
}

impl<'a> PublicKey<'a> {
    pub(super) fn parse(encoding: &'a [u8]) -> Result<Self, CertificateError> {
        let mut fields = Elements::of_sequence(encoding)?;
        Ok(Self {
            encoding,
            algorithm: fields.value(Tag::Sequence)?,
            bytes: fields.last_bits()?.as_bytes().ok_or(Malformed)?,
        })
    }

    pub(crate) fn pin(&self) -> [u8; 32] {
        let mut hash = RunningHash::new();
        hash.update(self.encoding);
        hash.digest()
    }
}
