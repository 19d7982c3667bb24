//! The cryptography under `hybrid-kem`: a trait for each kind of primitive, and back ends that
//! implement them in software. Nothing here knows of a protocol. It has had no outside audit.
//!
//! | Trait | Algorithms | Default back ends | In `small` |
//! |---|---|---|---|
//! | [`KemBackend`] | ML-KEM, X-Wing | [`AnyKem`], or one such as [`MlKem768`] | ML-KEM |
//! | [`CipherBackend`] | ChaCha20-Poly1305, AES-256-GCM | [`AnyCipher`], [`ChaCha`], [`AesGcm`], `Ring` | ChaCha20-Poly1305 |
//! | [`HashBackend`] | SHA-256, HMAC | [`Sha2`] | Both |
//! | [`SignatureBackend`] | ML-DSA verification | `MlDsa44`, `AnyMlDsa` | ML-DSA-44, and every set in less stack |
//! | [`record::RecordCipher`] | The ciphers of TLS and DTLS | AES-128-GCM | ChaCha20-Poly1305 |
//! | [`curve::Curve`] | X25519 | [`curve::X25519`] | |
//!
//! ```
//! use hybrid_kem_crypto::{ChaCha, Cipher, CipherBackend};
//!
//! # let (key, nonce) = ([1; 32], [2; 12]);
//! let key = ChaCha.load(Cipher::ChaCha, &key)?;
//! let mut data = *b"21.5 C";
//! let tag = ChaCha.seal(&key, &nonce, b"header", &mut data)?;
//! ChaCha.open(&key, &nonce, b"header", &mut data, &tag)?;
//! assert_eq!(&data, b"21.5 C");
//! # Ok::<(), hybrid_kem_crypto::BackendError>(())
//! ```
//!
//! A back end may be hardware. So every operation can fail, and a key is a handle of the back
//! end's own type, which frees and wipes whatever it stands for when it is dropped.
//!
//! Back ends are also written outside this crate. Another algorithm therefore comes as a new trait,
//! or as a method whose default is [`BackendError::Unsupported`].
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `ml-dsa` | `MlDsa44`, `AnyMlDsa` |
//! | `small` | `small`: back ends for little stack and flash |
//! | `ring` | `Ring`, the faster ciphers on a host |
//! | `alloc`, `std` | No names. X-Wing keys are dropped faster, and ML-KEM decapsulates faster |
//! | `defmt` | `defmt::Format` for the small types |

#![no_std]
#![forbid(unsafe_code)]

#[cfg(test)]
extern crate std;

pub mod curve;
pub mod record;
pub mod secret;
pub mod sizes;
#[cfg(feature = "small")]
pub mod small;

mod algorithm;
mod blank;
mod cipher;
#[cfg(test)]
mod conformance;
mod default_hash;
mod error;
mod hash;
mod kem;
mod signature;

pub use algorithm::{Cipher, Dsa, Kem, UnknownName};
pub use blank::is_blank;
#[cfg(feature = "ring")]
pub use cipher::ring::Ring;
pub use cipher::software::{AesGcm, AnyCipher, ChaCha};
pub use cipher::{CipherBackend, OneCipher};
pub use default_hash::{DefaultHash, HmacKey, RunningHash, sha256};
pub use error::BackendError;
pub use hash::HashBackend;
pub use hash::software::Sha2;
pub use kem::software::{AnyKem, MlKem512, MlKem768, MlKem1024, XWing};
pub use kem::{KemBackend, OneKem};
pub use secret::Secret;
pub use signature::SignatureBackend;
#[cfg(feature = "ml-dsa")]
pub use signature::software::{AnyMlDsa, MlDsa44};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
