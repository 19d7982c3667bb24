//! Decides from traffic when a channel should rotate its keys.
//!
//! Counters and time go in; a decision, its [`Reason`] and the next deadline come out. The crate
//! knows no cipher, socket or clock, so it serves any channel. A [`Policy`] takes under 512 bytes,
//! allocates nothing and needs no atomics.
//!
//! ```
//! use fa_kyber::{Config, Instant, Policy, Reason};
//!
//! let mut policy = Policy::new(Config::DEFAULT);
//! policy.rotated(Instant::ZERO); // the first key
//!
//! // For every record. `true` means that a rotation is due.
//! assert!(!policy.count_bytes(Instant::from_millis(40), 1200));
//!
//! // Otherwise sleep until the deadline, and ask.
//! let mut now = Instant::from_millis(40);
//! while policy.poll(now).is_none() {
//!     now = policy.next_deadline().unwrap();
//! }
//! assert_eq!(policy.poll(now), Some(Reason::Age));
//! assert_eq!((now - Instant::ZERO).as_secs(), 30 * 60);
//! policy.rotated(now); // once the channel has its new key
//! ```
//!
//! A key is rotated when it has carried too many bytes, when it is too old, or early when the
//! link is congested or its counters look hostile. Age and volume are limits that no input can
//! relax; early rotations are capped, because anyone can cause them. The [`discovery`] module,
//! which the policy does not need, finds peers by ARP.
//!
//! The policy follows FA-Kyber, the flow-adaptive scheme of a paper on ML-KEM for the Zynq
//! UltraScale+. "The paper" in these pages is that one; `docs/reference/policy.md` lists where we depart
//! from it, and why.
//!
//! # Features
//!
//! - `std`: counters and neighbours from Linux.
//! - `defmt`: `defmt::Format` for the small public types.

#![no_std]
#![forbid(unsafe_code)]
#![warn(missing_debug_implementations)]

#[cfg(any(test, feature = "std"))]
extern crate std;

pub mod discovery;
#[cfg(feature = "std")]
pub mod linux;

mod config;
mod counts;
mod detect;
mod policy;
mod reason;
mod saved;
mod time;

pub use config::{Config, ConfigError};
pub use counts::{Counter, CounterSource, Counts};
pub use policy::Policy;
pub use reason::{Cause, Reason};
pub use saved::ResumeError;
pub use time::Instant;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
