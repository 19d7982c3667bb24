//! The message layer on real links, in virtual time.

mod calls;
mod chaos;
mod harness;
mod hub;
mod paths;
mod sleep;
mod store;
