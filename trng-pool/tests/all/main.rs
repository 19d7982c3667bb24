//! The crate as its users see it. One program, so that it links once.

mod common;
mod cutoffs;
mod faults;
mod generators;
mod pool;
mod seeds;
mod sources;
mod wipe;
