//! The proofs of who the server is (RFC 8446, sections 4.4.3 and 4.4.4).
//!
//! ```text
//! TrustedKey ──CertificateVerify──┐
//!                                 ├─▶ Vouched ──Finished──▶ Authenticated ──▶ application keys
//! PskSelected ────────────────────┘
//! ```
//!
//! Each of these values has private fields, is not `Clone`, and is made only where its check is.
//! A state machine that skipped a message would have nothing to pass on, and would not compile.

use super::chain::TrustedKey;
use super::server_hello::PskSelected;
use crate::error::require;
use crate::provider::{BackendError, Verifier, algorithms};
use crate::schedule::{Digest, Schedule, TrafficSecrets};
use crate::wire::{Reader, copy};
use crate::{Error, Misbehaviour};

/// Only the trusted server can compute a Finished for this handshake.
pub(super) struct Vouched(());

/// The trusted server has finished this very handshake.
pub(super) struct Authenticated {
    /// The transcript up to and including its Finished.
    transcript: Digest,
}

impl From<PskSelected> for Vouched {
    fn from(_: PskSelected) -> Self {
        Self(())
    }
}

impl Vouched {
    /// Checks a CertificateVerify. `transcript` ends before it. This is a costly operation.
    #[inline(never)]
    pub(super) fn by_signature(
        key: TrustedKey,
        key_bytes: &[u8],
        offered: &[u16],
        transcript: &Digest,
        body: &[u8],
        verifier: &mut impl Verifier,
    ) -> Result<Self, Error> {
        let mut body = Reader::new(body);
        let (scheme, signature) = (body.u16()?, body.last_vector(2)?.rest());
        let algorithm = algorithms(verifier)
            .find(|it| it.scheme == scheme && it.key_id == key.algorithm())
            .filter(|_| offered.contains(&scheme) && signs_handshakes(scheme))
            .ok_or(Misbehaviour::IllegalParameter)?;
        let content = signed_content(b"server", transcript);
        match verifier.verify(algorithm, key_bytes, &content, signature) {
            Ok(()) => Ok(Self(())),
            Err(BackendError::Rejected) => Err(Misbehaviour::BadSignature.into()),
            Err(error) => Err(error.into()),
        }
    }

    /// Checks the server's Finished, given the transcript before it and after it.
    pub(super) fn finish(
        self,
        schedule: &Schedule,
        before: &Digest,
        body: &[u8],
        transcript: Digest,
    ) -> Result<Authenticated, Error> {
        let verify_data = body.try_into().map_err(|_| Misbehaviour::Malformed)?;
        let authentic = schedule.verifies_server(before, verify_data);
        require(authentic, Misbehaviour::BadFinished)?;
        Ok(Authenticated { transcript })
    }
}

impl Authenticated {
    pub(super) fn application_secrets(self, schedule: &Schedule) -> TrafficSecrets {
        schedule.application(&self.transcript)
    }
}

/// Section 4.4.3 bars RSASSA-PKCS1-v1_5 and SHA-1 from CertificateVerify, though a back end may
/// have them for certificates.
pub(super) fn signs_handshakes(scheme: u16) -> bool {
    !matches!(scheme.to_be_bytes(), [..=3, _] | [4..=6, 1 | 2])
}

/// What a CertificateVerify signs. `role` is `server` or `client`.
pub(super) fn signed_content(role: &[u8; 6], transcript: &Digest) -> [u8; 130] {
    let mut content = [b' '; 130];
    copy(&mut content[64..], b"TLS 1.3, ");
    copy(&mut content[73..], role);
    copy(&mut content[79..], b" CertificateVerify\0");
    copy(&mut content[98..], transcript);
    content
}
