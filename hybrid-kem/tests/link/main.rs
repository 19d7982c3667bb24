//! The link as its users see it, on the virtual network.

mod api;
mod edges;
mod endpoint;
mod faults;
mod fleet;
mod harness;
mod keys;
mod policy;
mod reference;
mod rekey;
mod sleep;
mod spy;
mod vectors;
