//! ML-KEM (FIPS 203) and ML-DSA verification (FIPS 204) in a few kilobytes of stack.
//!
//! The matrix and the noise are consumed as the hash produces them, results are packed as they are
//! finished, and the re-encryption is compared piece by piece. Keys and ciphertexts stay in the
//! caller's buffers. [`ChaCha20Poly1305`] and [`sha256_compress`] give the rest of a link's
//! cryptography in little flash. On `thumbv7em` targets Keccak, SHA-256 and the ML-KEM transforms
//! are assembly; all the rest is safe Rust. The code has not been audited.
//!
//! ```
//! use hybrid_kem_small::MlKem512;
//!
//! # let (seed, random) = ([1; 64], [2; 32]);
//! // The device draws a 64-byte seed, which is its whole private key.
//! let mut key = [0; MlKem512::ENCAPSULATION_KEY_LEN];
//! MlKem512::generate(&seed, &mut key)?;
//!
//! // Its peer draws 32 bytes.
//! let mut ciphertext = [0; MlKem512::CIPHERTEXT_LEN];
//! let mut sent = [0; 32];
//! MlKem512::encapsulate(&key, &random, &mut ciphertext, &mut sent)?;
//!
//! let mut received = [0; 32];
//! MlKem512::decapsulate(&seed, &key, &ciphertext, &mut received)?;
//! assert_eq!(sent, received);
//! # Ok::<(), hybrid_kem_small::Error>(())
//! ```
//!
//! # Features
//!
//! - `defmt`: `defmt::Format` for [`Error`].

#![no_std]
#![cfg_attr(not(any(armv7em, rv32im, pqlink_valgrind)), forbid(unsafe_code))]
#![warn(missing_debug_implementations)]

#[cfg(test)]
extern crate std;

mod aead;
#[cfg(armv7em)]
mod armv7em;
mod dsa;
mod error;
mod kem;
#[cfg(not(armv7em))]
mod portable;
#[cfg(rv32im)]
mod rv32im;
mod secret;
mod sha256;
mod sha3;

#[cfg(armv7em)]
use armv7em as backend;
#[cfg(not(any(armv7em, rv32im)))]
use portable as backend;
#[cfg(rv32im)]
use rv32im as backend;

pub use aead::{ChaCha20Poly1305, chacha20_mask};
pub use dsa::{MlDsa, MlDsa44, MlDsa65, MlDsa87, Verification};
pub use error::Error;
pub use kem::{MlKem, MlKem512, MlKem768, MlKem1024};
pub use sha3::{sha3_256, shake256};
pub use sha256::sha256_compress;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
