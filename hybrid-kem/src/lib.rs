//! A post-quantum datagram channel for firmware and its gateways: a PQNoise handshake on ML-KEM,
//! WireGuard-style records, and a rekey that never pauses the data.
//!
//! The crate touches no socket, clock or allocator. The caller gives it datagrams, the time and a
//! random generator, and sends what it returns. It has had no outside audit.
//!
//! ```
//! use hybrid_kem::provider::{Algorithms, ChaCha, MlKem512, Psk};
//! use hybrid_kem::{Address, Config, Instant, KeySet, Link, NodeId, Peer, Root};
//! # use rand_core::SeedableRng;
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let (mut rng, provisioned) = (rand_chacha::ChaCha20Rng::seed_from_u64(0), [7; 32]);
//!
//! type Node = Link<'static, Algorithms<MlKem512, ChaCha, Psk>>;
//! let keys = KeySet::psk(Node::SUITE, &Root::private(&provisioned)?)?;
//! let (a, b) = (NodeId::from(1), NodeId::from(2));
//! let (mut sensor, mut gateway) = (Node::default(), Node::default());
//! sensor.configure(Config::new(a), Peer::dial(b, Address::None), [keys.clone()])?;
//! gateway.configure(Config::new(b), Peer::accept(a), [keys])?;
//!
//! // Each node runs this loop around its own socket and clock.
//! let (now, mut buffer) = (Instant::ZERO, [0; 1200]);
//! let mut turn = |node: &mut Node, other: &mut Node| {
//!     node.handle_timeout(now);
//!     while node.work(now, &mut rng).unwrap() {}
//!     while let Ok(Some(datagram)) = node.poll_transmit(now, &mut buffer) {
//!         let _ = other.handle_datagram(now, Address::None, &mut buffer[..datagram.len]);
//!     }
//! };
//! while sensor.session().is_none() {
//!     turn(&mut gateway, &mut sensor);
//!     turn(&mut sensor, &mut gateway);
//! }
//!
//! let record = sensor.seal(now, b"21.5 C", &mut buffer)?;
//! let data = gateway.handle_datagram(now, Address::None, &mut buffer[..record.len])?;
//! assert_eq!(data.as_deref(), Some(&b"21.5 C"[..]));
//! # Ok(()) }
//! ```
//!
//! # Layers
//!
//! - [`Link`] serves one peer and [`Endpoint`] many, on one state machine. Start at
//!   [the calling order](Endpoint#calling-order).
//! - A [`KeySet`] holds the long-term keys for one [`Suite`]; [`fleet`] has the credentials.
//! - A [`provider`] type names the algorithms to link, and sizes the buffers.
//! - [`wire`] reads the packets' clear fields. `docs/reference/protocol.md` is the specification.
//!
//! # Features
//!
//! None is on by default, and each only adds names.
//!
//! | Feature | Adds |
//! |---|---|
//! | `ml-dsa` | `provider::MlDsa44` for the fleet pattern, and `fleet::IssuerKey` |
//! | `small` | `provider::small`: ML-KEM, ML-DSA-44 and ChaCha20-Poly1305 in little stack and flash |
//! | `ring` | `provider::Ring`, the faster ciphers on a host |
//! | `fa-kyber` | `fa_kyber::Policy` as a [`RekeyPolicy`] |
//! | `alloc`, `std` | `storage::Growing`, and keys shared through `Arc` |
//! | `tokio` | `adapter::tokio`: an endpoint on a UDP socket, a byte stream or a socket of your own |
//! | `sim` | `sim`, a seeded virtual-time network for your own tests |
//! | `smoltcp`, `embassy-net`, `embedded-io`, `ipv6` | The [`adapter`]s for UDP and byte streams |
//! | `defmt`, `log` | Events at debug level; `defmt::Format` for the small types |

#![no_std]
#![forbid(unsafe_code)]

#[cfg(feature = "alloc")]
extern crate alloc;
#[cfg(any(test, feature = "std"))]
extern crate std;

pub mod adapter;
pub mod fleet;
pub mod messages;
pub mod provider;
#[cfg(feature = "sim")]
pub mod sim;
pub mod storage;
pub mod wire;

mod address;
mod bytes;
mod config;
mod context;
mod endpoint;
mod error;
mod event;
mod exchange;
mod handshake;
mod keys;
mod label;
mod layer;
mod layout;
mod link;
mod mac;
mod medium;
mod node;
mod noise;
mod path;
mod peer;
mod policy;
mod session;
mod shared;
mod suite;
mod time;
mod trust;
mod vault;

use hybrid_kem_crypto::secret;

pub use address::{Address, NodeId};
pub use config::Config;
pub use endpoint::{Endpoint, Offload, OpenTicket, Received, Transmit, Work};
pub use error::{ConfigError, DownReason, DropReason, Failure, ResumeError, SendError};
pub use event::{Event, RekeyReason, SessionInfo, Stats};
pub use hybrid_kem_crypto::{Cipher, Kem, is_blank};
pub use keys::{KeySet, Root, StaticKey};
pub use layer::Layer;
pub use link::Link;
pub use medium::Medium;
pub use peer::Peer;
pub use policy::{Observation, RekeyPolicy};
pub use rand_core;
pub use session::Retained;
pub use shared::Shared;
pub use suite::{Pattern, Suite};
pub use time::Instant;
pub use trust::RefusedList;

/// The bytes before a record's data.
pub const HEADER_LEN: usize = 12;
/// The bytes after a record's data.
pub const TAG_LEN: usize = 16;
/// What a record adds to its data.
pub const OVERHEAD: usize = HEADER_LEN + TAG_LEN;
/// The most data in one record, if the MTU allows.
pub const MAX_DATA: usize = 16_384;
/// The smallest datagram size that a link can run on.
pub const MIN_MTU: u16 = 64;
