//! Two nodes on a simulated network, for the targets `link`, `hostile_peer` and `snapshot`.
//!
//! The protocol code is the real one. The primitives are cheap stand-ins that watch how they are
//! used, so the rules of `host` and `toy` hold at every step of all three targets.

mod forger;
mod host;
mod pair;
mod setup;
mod toy;

pub use pair::{Pair, Step};
