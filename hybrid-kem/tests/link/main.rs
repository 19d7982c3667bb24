//! The link as its users see it, on the virtual network.

mod api;
mod edges;
mod endpoint;
mod faults;
mod fleet;
mod harness;
mod keys;
mod policy;
mod recovery;
mod reference;
mod rekey;
mod safety;
mod sleep;
mod spy;
mod vectors;
mod xwing;
