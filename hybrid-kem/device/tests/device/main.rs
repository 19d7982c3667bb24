//! A whole device in virtual time, on flash that loses power, with `embassy-boot` as its bootloader.
#![allow(unsafe_code, reason = "the flash is mapped, as on a microcontroller")]

mod chip;
mod fleet;
mod formats;
mod gateway;
mod hostile;
mod power_cuts;
mod upkeep;
mod world;
