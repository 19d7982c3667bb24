//! Two nodes on a simulated network, for the targets `link`, `hostile_peer` and `snapshot`, and a
//! pair with the message layer for `messages`.
//!
//! The protocol code is the real one. Its back ends watch how they are used, so the rules of `host`
//! and `watch` hold at every step. Under them are the real `primitives`, or cheap stand-ins.

mod forger;
mod host;
mod messages;
mod pair;
mod primitives;
mod setup;
mod watch;

pub use messages::messages;
pub use pair::{Pair, Step};
