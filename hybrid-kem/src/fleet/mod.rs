//! Credentials, issuers and revocation lists for the fleet pattern.
//!
//! An issuer signs each node's static key with ML-DSA-44. A node trusts one or more issuers by
//! their public keys, and holds each one's latest [`RevocationList`]. This module parses and
//! checks; with the `ml-dsa` feature, `IssuerKey` also signs.

mod credential;
#[cfg(feature = "ml-dsa")]
mod issuer;
mod revocation;

use core::fmt;

pub use self::credential::{Claims, Credential, CredentialError, Role};
#[cfg(feature = "ml-dsa")]
pub use self::issuer::{IssueError, IssuerKey};
pub use self::revocation::{RevocationError, RevocationList};
pub use crate::layout::CREDENTIAL_LEN;

/// The length of an issuer's public key.
pub const ISSUER_KEY_LEN: usize = 1312;
pub(crate) const SIGNATURE_LEN: usize = 2420;

/// What a session remembers of the peer's credential, in order to check it again.
#[derive(Clone, Copy)]
pub(crate) struct Certified {
    pub(crate) issuer: IssuerId,
    pub(crate) claims: Claims,
}

/// The first 8 bytes of the SHA-256 hash of an issuer's public key, written as 16 hex digits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct IssuerId([u8; 8]);

impl IssuerId {
    /// The id of the issuer with this public key.
    pub fn of(public_key: &[u8]) -> Self {
        let hash = hybrid_kem_crypto::sha256(&[public_key]);
        Self(core::array::from_fn(|i| hash[i]))
    }

    /// The id with these bytes.
    pub const fn new(bytes: [u8; 8]) -> Self {
        Self(bytes)
    }

    /// The bytes as they stand in a credential.
    pub const fn to_bytes(self) -> [u8; 8] {
        self.0
    }
}

impl fmt::Display for IssuerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", u64::from_be_bytes(self.0))
    }
}

impl fmt::Debug for IssuerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
