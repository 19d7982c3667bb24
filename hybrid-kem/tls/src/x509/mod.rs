//! X.509 certificates (RFC 5280), read in place.

mod certificate;
mod der;
mod extensions;
mod names;
pub(crate) mod path;

pub(crate) use self::certificate::{Certificate, PublicKey};
use crate::CertificateError;

/// The pin of a DER certificate's key, or of a DER SubjectPublicKeyInfo, for
/// [`Config::pinned`](crate::Config::pinned).
pub fn pin(der: &[u8]) -> Result<[u8; 32], CertificateError> {
    let key = Certificate::parse(der).map(|certificate| certificate.key);
    Ok(key.or(PublicKey::parse(der))?.pin())
}
