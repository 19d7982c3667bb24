//! The crate as its users see it. One program, so that it links once.

mod common;
mod cutoffs;
mod faults;
mod generators;
mod monitor;
mod pool;
mod remote;
mod seeds;
mod sources;
mod wipe;
