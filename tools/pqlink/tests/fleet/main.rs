//! `pqlink ca` and `gateway`, as an operator runs them.
#![cfg(unix)]

mod ca;
mod fixtures;
mod gateway;
mod mqtt;
mod site;
