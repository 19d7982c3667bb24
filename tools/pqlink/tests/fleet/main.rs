//! `pqlink ca` and `gateway`, as an operator runs them.
//!
//! The ignored tests need real servers or the released command; `cargo xtask check gateway` runs them.
#![cfg(unix)]

mod broker;
mod ca;
mod chaos;
mod device;
mod fixtures;
mod gateway;
mod keys;
mod mailbox;
mod mqtt;
mod renew;
mod restore;
mod servers;
mod site;
