//! `pqlink ca` and `gateway`, as an operator runs them.
#![cfg(unix)]

mod ca;
mod fixtures;
mod gateway;
mod keys;
mod mqtt;
mod restore;
mod site;
