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

/// A running hash by [`DefaultHash`], such as a transcript.
#[doc(hidden)]
#[derive(Clone)]
pub struct RunningHash(<DefaultHash as HashBackend>::State);

impl RunningHash {
    /// The hash of no bytes.
    pub fn new() -> Self {
        Self(DefaultHash::start())
    }

    /// Appends `data`.
    pub fn update(&mut self, data: &[u8]) {
        // Neither software back end ever fails.
        _ = DefaultHash::default().update(&mut self.0, data);
    }

    /// The hash of the bytes so far.
    pub fn digest(&self) -> [u8; 32] {
        let mut digest = [0; 32];
        _ = DefaultHash::default().digest(&self.0, &mut digest);
        digest
    }
}

impl Default for RunningHash {
    fn default() -> Self {
        Self::new()
    }
}

/// An HMAC-SHA-256 key of [`DefaultHash`], for code that has no back end at hand and cannot fail.
#[doc(hidden)]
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
