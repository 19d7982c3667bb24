//! The software hash that a program gets unless it names another.

use crate::{HashBackend, Secret};

/// The hash back end for this target: `small::Sha256` on bare metal with the `small` feature, and
/// [`Sha2`](crate::Sha2) everywhere else.
#[cfg(all(feature = "small", target_os = "none"))]
pub type DefaultHash = crate::small::Sha256;
/// The hash back end for this target: `small::Sha256` on bare metal with the `small` feature, and
/// [`Sha2`](crate::Sha2) everywhere else.
#[cfg(not(all(feature = "small", target_os = "none")))]
pub type DefaultHash = crate::Sha2;

/// The SHA-256 hash of the concatenation of `parts`, by [`DefaultHash`], which cannot fail.
pub fn sha256(parts: &[&[u8]]) -> [u8; 32] {
    let mut digest = [0; 32];
    DefaultHash::hash_parts(parts, &mut digest);
    digest
}

/// An HMAC-SHA-256 key of [`DefaultHash`], for code that has no back end at hand and cannot fail.
#[derive(Clone)]
pub struct HmacKey(<DefaultHash as HashBackend>::MacKey);

impl HmacKey {
    /// Prepares the key.
    pub fn new(key: &[u8; 32]) -> Self {
        Self(key.into())
    }

    /// The HMAC of the concatenation of `parts`.
    pub fn mac(&self, parts: &[&[u8]]) -> Secret {
        let mut mac = Secret::ZERO;
        self.0.mac(parts, &mut mac);
        mac
    }
}
