//! The checks on each certificate of a path (RFC 5280, section 6.1), made from the leaf upwards.
//!
//! Policies and revocation are not processed, and a path with name or policy constraints is refused.

use super::extensions::{DIGITAL_SIGNATURE, KEY_CERT_SIGN};
use super::{Certificate, names};
use crate::CertificateError::{self, *};
use crate::error::require;
use crate::provider::{BackendError, Verifier, algorithms};
use crate::{Calendar, Error, ServerName};

/// Whether `leaf` may stand for a TLS server of this name today.
pub(crate) fn check_leaf(
    leaf: &Certificate<'_>,
    name: ServerName<'_>,
    calendar: Calendar,
) -> Result<(), CertificateError> {
    // RFC 8446, section 4.4.2.2.
    check_use(leaf, DIGITAL_SIGNATURE, calendar)?;
    names::find(leaf.extensions.names.unwrap_or_default(), name)
}

/// Where an issuer's certificate came from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    Server,
    Anchors,
}

/// Whether `issuer` may sign certificates today, with `below` intermediates between it and the
/// leaf. An anchor is held to its own dates and constraints, like any other issuer.
pub(crate) fn check_issuer(
    issuer: &Certificate<'_>,
    origin: Origin,
    below: u8,
    calendar: Calendar,
) -> Result<(), CertificateError> {
    // Section 6.1.4, steps (k) to (m). Version 1 has no flag, so it takes the user's word.
    match issuer.extensions.constraints {
        None => require(
            issuer.is_version_1 && origin == Origin::Anchors,
            NotAuthority,
        )?,
        Some(constraints) => {
            require(constraints.is_authority, NotAuthority)?;
            let allowed = constraints.path_len.unwrap_or(u32::MAX);
            require(u32::from(below) <= allowed, PathTooLong)?;
        }
    }
    // Step (n).
    check_use(issuer, KEY_CERT_SIGN, calendar)
}

fn check_use(it: &Certificate<'_>, usage: u8, calendar: Calendar) -> Result<(), CertificateError> {
    // Section 6.1.3 (a) (2). Both ends of the period belong to it.
    if let Calendar::UnixTime(now) = calendar {
        require(it.not_before <= now, NotYetValid)?;
        require(now <= it.not_after, Expired)?;
    }
    // Sections 6.1.4 (o) and 6.1.5 (f).
    require(!it.extensions.unsupported, UnsupportedExtension)?;
    let granted = it.extensions.key_usage.unwrap_or(usage);
    require(granted & usage != 0, KeyUsage)?;
    require(it.extensions.for_servers != Some(false), Purpose)
}

/// Section 6.1.3 (a) (1): whether `issuer`'s key signed `child`. This is a costly operation.
pub(crate) fn check_signature(
    child: &Certificate<'_>,
    issuer: &Certificate<'_>,
    verifier: &mut impl Verifier,
) -> Result<(), Error> {
    let algorithm = algorithms(verifier)
        .find(|it| it.certificate_id == child.algorithm && it.key_id == issuer.key.algorithm)
        .ok_or(UnsupportedAlgorithm)?;
    match verifier.verify(algorithm, issuer.key.bytes, child.signed, child.signature) {
        Err(BackendError::Rejected) => Err(BadSignature.into()),
        outcome => Ok(outcome?),
    }
}

#[cfg(test)]
mod tests {
    use rustls::pki_types::CertificateDer;
    use rustls::pki_types::pem::PemObject;

    use super::*;
    use crate::provider::MlDsa;

    #[test]
    #[ignore = "needs the IETF's files under $PQLINK_DATA"]
    fn conformance_ietf_certificates_sign_themselves() {
        let paths = std::fs::read_dir(test_data::path("pkix")).unwrap();
        let files = paths.filter_map(|it| CertificateDer::from_pem_file(it.unwrap().path()).ok());
        let files = std::vec::Vec::from_iter(files);
        assert!(!files.is_empty());
        for (child, issuer) in files
            .iter()
            .flat_map(|it| files.iter().map(move |other| (it, other)))
        {
            let parsed = [child, issuer].map(|der| Certificate::parse(der).unwrap());
            let verdict = check_signature(&parsed[0], &parsed[1], &mut MlDsa::default());
            assert_eq!(verdict.is_ok(), child == issuer);
        }
    }
}
