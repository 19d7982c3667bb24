//! Two nodes on a simulated network, for the targets `link`, `hostile_peer` and `snapshot`, and a
//! pair with the message layer for `messages`.
//!
//! The protocol code is the real one. The primitives are cheap stand-ins that watch how they are
//! used, so the rules of `host` and `toy` hold at every step of all three targets.

mod forger;
mod host;
mod messages;
mod pair;
mod setup;
mod toy;

pub use messages::messages;
pub use pair::{Pair, Step};
