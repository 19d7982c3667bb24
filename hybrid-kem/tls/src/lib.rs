//! A post-quantum DTLS 1.3 and TLS 1.3 client for firmware. It has no heap, touches no socket or
//! clock, and does at most one costly operation a call. It has had no outside audit.
//!
//! Choose the algorithms to link ([`provider`]), say whom to trust ([`Config`]), and run a
//! [`dtls::Client`] or a [`tls::Client`].
//!
//! ```no_run
//! use hybrid_kem_tls::dtls::{Client, Datagram, Step};
//! use hybrid_kem_tls::provider::{Algorithms, ChaCha, MlDsa44, MlKem512};
//! use hybrid_kem_tls::{Calendar, Config, Instant, ServerName};
//!
//! # struct Board;
//! # impl Board {
//! #     fn now(&self) -> Instant { Instant::ZERO }
//! #     fn unix_time(&self) -> u64 { 0 }
//! #     fn send(&self, _: &[u8]) {}
//! #     fn receive(&self, _: &mut [u8], _: Option<Instant>) -> usize { 0 }
//! # }
//! # fn run(board: Board, root: &[u8], mut random: impl rand_core::CryptoRng) -> Result<(), Box<dyn core::error::Error>> {
//! let (name, anchors) = (ServerName::host("sensors.example.com")?, [root]);
//! let config = Config::chain(name, &anchors, Calendar::UnixTime(board.unix_time()))?;
//! let algorithms = Algorithms::new(MlKem512, (), ChaCha, MlDsa44);
//! let (mut buffer, mut packet, mut asked) = ([0; 4352], [0; 1500], false);
//! let mut client = Client::new(algorithms, config, &mut buffer, &mut random)?;
//! loop {
//!     // Zero if the deadline comes first.
//!     let len = board.receive(&mut packet, client.next_deadline());
//!     let mut datagram = Datagram::new(&mut packet[..len]);
//!     let outcome = loop {
//!         match client.poll(board.now(), &mut datagram) {
//!             Ok(Step::Data(answer)) => println!("{answer:?}"),
//!             Ok(Step::Idle) => break Ok(()),
//!             Ok(_) => {}
//!             Err(error) => break Err(error),
//!         }
//!     };
//!     while let Some(datagram) = client.poll_transmit(board.now(), &mut packet) {
//!         board.send(datagram);
//!     }
//!     outcome?;
//!     if client.is_idle() && !core::mem::replace(&mut asked, true) {
//!         board.send(client.seal(b"hello", &mut packet)?);
//!     }
//! }
//! # }
//! ```
//!
//! # The handshake buffer
//!
//! It must hold the largest of these. A server that needs more gives
//! [`Error::HandshakeBuffer`].
//!
//! | For | Bytes |
//! |---|---|
//! | The key exchange | Twice the longest share, 128, and the server's cookie: 2,048 for MLKEM512 and 2,880 for X25519MLKEM768 leave room for a cookie of 320 |
//! | A pinned key, or a leaf signed by an anchor | The leaf's certificate: about 4,352 for ML-DSA-44 |
//! | A longer chain | The two longest certificates that follow each other, and from the third on the leaf's key too |
//! | The server's signature | The leaf's key, the signature and 4: 3,736 for ML-DSA-44, and 7,223 for ML-DSA-87 |
//! | The client's signature | Its length, and 64 for the messages after the handshake |
//!
//! # Layers
//!
//! | Module | Job |
//! |---|---|
//! | [`dtls`], [`tls`] | Records, and for DTLS their loss and order |
//! | `handshake` | The messages, their order, and the proofs of who the server is |
//! | [`x509`] | Certificates and paths |
//! | `schedule`, `protection` | Keys, and the encryption of records |
//! | `wire` | Reading and writing bytes |
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `embedded-io` | `tls::blocking::Stream` and `tls::asynch::Stream` |
//! | `p256` | `provider::P256` and `P256Signer`: ECDSA, for today's certificates |
//! | `ml-dsa-sign` | `provider::MlDsaSigner`, for a client certificate under ML-DSA |
//! | `fa-kyber` | `Rotation`: key updates when a policy says so |
//! | `defmt` | `defmt::Format` for the small types |

#![no_std]
#![forbid(unsafe_code)]
#![warn(missing_debug_implementations)]

#[cfg(test)]
extern crate std;

pub mod dtls;
pub mod provider;
pub mod tls;
pub mod x509;

mod alert;
mod config;
mod error;
mod handshake;
mod name;
mod protection;
mod schedule;
mod time;
mod update;
mod wire;

pub use alert::Alert;
pub use config::{Config, Identity};
pub use error::{
    CertificateError, ConfigError, Error, Incompatible, Misbehaviour, ResumeError, SendError,
    SuspendError,
};
pub use handshake::Session;
pub use name::ServerName;
pub use time::{Calendar, Instant};
#[cfg(feature = "fa-kyber")]
pub use update::Rotation;
pub use update::Stats;
