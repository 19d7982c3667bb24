//! The extensions that bear on trust (RFC 5280, section 4.2).

use der::{Decode, Tag};

use super::der::Elements;
use crate::CertificateError::{self, Malformed};
use crate::error::require;

// Object identifiers under id-ce, 2.5.29.
const KEY_USAGE: &[u8] = &[0x55, 0x1d, 15];
const SUBJECT_ALT_NAME: &[u8] = &[0x55, 0x1d, 17];
const BASIC_CONSTRAINTS: &[u8] = &[0x55, 0x1d, 19];
const NAME_CONSTRAINTS: &[u8] = &[0x55, 0x1d, 30];
const POLICY_CONSTRAINTS: &[u8] = &[0x55, 0x1d, 36];
const EXTENDED_KEY_USAGE: &[u8] = &[0x55, 0x1d, 37];
/// id-kp-serverAuth, 1.3.6.1.5.5.7.3.1.
const SERVER_AUTH: &[u8] = &[0x2b, 6, 1, 5, 5, 7, 3, 1];

/// Bits 0 and 5 of `KeyUsage`, in its first byte.
pub(super) const DIGITAL_SIGNATURE: u8 = 0x80;
pub(super) const KEY_CERT_SIGN: u8 = 0x04;

/// Each is `None` if the certificate lacks it.
#[derive(Default)]
pub(super) struct Extensions<'a> {
    pub(super) constraints: Option<BasicConstraints>,
    pub(super) key_usage: Option<u8>,
    /// Whether the extended key usage includes servers. `anyExtendedKeyUsage` alone does not
    /// count, as section 4.2.1.12 allows.
    pub(super) for_servers: Option<bool>,
    pub(super) names: Option<Elements<'a>>,
    /// There is an extension that must not be ignored, and that is not understood.
    pub(super) unsupported: bool,
}

#[derive(Clone, Copy)]
pub(super) struct BasicConstraints {
    pub(super) is_authority: bool,
    pub(super) path_len: Option<u32>,
}

impl<'a> Extensions<'a> {
    pub(super) fn parse(&mut self, der: &'a [u8]) -> Result<(), CertificateError> {
        let mut list = Elements::of_sequence(der)?;
        while !list.is_empty() {
            let mut fields = Elements(list.value(Tag::Sequence)?);
            let (id, critical) = (fields.value(Tag::ObjectIdentifier)?, fields.flag()?);
            let value = fields.last(Tag::OctetString)?;
            match id {
                BASIC_CONSTRAINTS => once(&mut self.constraints, basic_constraints(value)?)?,
                KEY_USAGE => once(&mut self.key_usage, key_usage(value)?)?,
                EXTENDED_KEY_USAGE => once(&mut self.for_servers, for_servers(value)?)?,
                SUBJECT_ALT_NAME => once(&mut self.names, Elements::of_sequence(value)?)?,
                // Ignoring these would widen an authority, even where they are not marked critical.
                NAME_CONSTRAINTS | POLICY_CONSTRAINTS => self.unsupported = true,
                _ => self.unsupported |= critical,
            }
        }
        Ok(())
    }
}

fn once<T>(slot: &mut Option<T>, value: T) -> Result<(), CertificateError> {
    require(slot.replace(value).is_none(), Malformed)
}

/// Section 4.2.1.9.
fn basic_constraints(der: &[u8]) -> Result<BasicConstraints, CertificateError> {
    let mut fields = Elements::of_sequence(der)?;
    let is_authority = fields.flag()?;
    let path_len = fields.optional(Tag::Integer);
    let path_len = path_len.map(|integer| u32::decode(&mut Elements(integer.encoding)));
    fields.finish()?;
    Ok(BasicConstraints {
        is_authority,
        path_len: path_len.transpose().map_err(|_| Malformed)?,
    })
}

/// Section 4.2.1.3. Bits that the string calls unused grant nothing.
fn key_usage(der: &[u8]) -> Result<u8, CertificateError> {
    let bits = Elements(der).last_bits()?;
    match *bits.raw_bytes() {
        [] => Err(Malformed),
        [only] => Ok(only & 0xff << (bits.unused_bits() % 8)),
        [first, ..] => Ok(first),
    }
}

/// Section 4.2.1.12.
fn for_servers(der: &[u8]) -> Result<bool, CertificateError> {
    let (mut purposes, mut found) = (Elements::of_sequence(der)?, false);
    while !purposes.is_empty() {
        found |= purposes.value(Tag::ObjectIdentifier)? == SERVER_AUTH;
    }
    Ok(found)
}
