//! Tops up a pool from an entropy server, such as `pqlink entropy serve`.
//!
//! The [`Client`] speaks CoAP (RFC 7252) over any datagram transport that is **encrypted,
//! authenticates the server and refuses replays**: a `hybrid-kem` link, or DTLS. It touches no
//! socket and no clock.
//!
//! ```
//! use trng_pool::remote::{Client, Config, Event, Instant};
//! # use trng_pool::{Claim, Pool, Source};
//! # struct Link(Vec<u8>);
//! # impl Link {
//! #     fn send(&mut self, request: &[u8]) {
//! #         self.0 = [&[0x68, 0x45], &request[2..12], &[0xff], &[7; 80]].concat();
//! #     }
//! #     fn receive_until(&mut self, _: Instant) -> Option<&mut [u8]> { Some(&mut self.0) }
//! # }
//! # let (mut link, now) = (Link(Vec::new()), || Instant::ZERO);
//! # let mut pool = Pool::start(Source::from_rng(getrandom::SysRng, Claim::FULL_ENTROPY))?;
//!
//! let mut client = Client::new(Config::DEFAULT, &mut pool)?;
//! let outcome = loop {
//!     while let Some(datagram) = client.poll_transmit(now()) {
//!         link.send(datagram.as_bytes());
//!     }
//!     if let Some(event) = client.poll_event() {
//!         break event; // sleep until `client.next_deadline()`
//!     }
//!     if let Some(datagram) = link.receive_until(client.next_deadline()) {
//!         client.handle_datagram(now(), datagram, &mut pool);
//!     }
//! };
//! assert_eq!(outcome, Event::Refilled);
//! # Ok::<(), trng_pool::Error>(())
//! ```
//!
//! The server's bytes earn no credit unless [`Config::trust_server`] says so. They cannot replace
//! local entropy at first: whoever can guess the randomness of the transport's handshake reads them
//! too. Start from a noise source, or from a provisioned [`Seed`](crate::Seed).

mod client;
mod coap;
mod config;

use core::fmt;
use core::ops::{Add, Sub};
use core::time::Duration;

pub use self::client::Client;
pub use self::coap::Datagram;
pub use self::config::Config;

/// How a refill ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Event {
    /// The bytes are in the pool.
    Refilled,
    /// The client tries again after its [back-off](Config::with_back_off).
    Failed(Failure),
}

/// Why a refill brought nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Failure {
    /// Every retry went unanswered.
    NoReply,
    /// The server's source has failed or stalled (5.03).
    Unavailable,
    /// The client is over the server's rate limit (4.29).
    RateLimited,
    /// The server gave this other CoAP code, with the class in its top three bits; 0 is a reset.
    Refused(u8),
    /// The answer is not the raw bytes that were asked for.
    BadAnswer,
    /// The pool did not take the bytes.
    Pool(crate::Error),
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoReply => "the entropy server did not answer",
            Self::Unavailable => "the entropy server's source is unavailable",
            Self::RateLimited => "the entropy server's rate limit is reached",
            Self::Refused(0) => "the entropy server rejected the message",
            Self::Refused(code) => {
                let (class, detail) = (code >> 5, code & 31);
                return write!(f, "the entropy server answered {class}.{detail:02}");
            }
            Self::BadAnswer => "the entropy server's answer is not what was asked for",
            Self::Pool(why) => return why.fmt(f),
        })
    }
}

impl core::error::Error for Failure {}

/// Milliseconds from any origin, on a monotonic clock that keeps running in sleep. To a [`Client`],
/// a step back counts as no time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Instant(u64);

impl Instant {
    /// The clock's origin.
    pub const ZERO: Self = Self(0);

    /// The instant this many milliseconds after the origin.
    pub const fn from_millis(millis: u64) -> Self {
        Self(millis)
    }

    /// Milliseconds since the origin.
    pub const fn as_millis(self) -> u64 {
        self.0
    }

    const fn plus(self, millis: u32) -> Self {
        Self(self.0.saturating_add(millis as u64))
    }
}

/// Saturates at the end of time.
impl Add<Duration> for Instant {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        let millis = u64::try_from(span.as_millis()).unwrap_or(u64::MAX);
        Self(self.0.saturating_add(millis))
    }
}

/// Zero if `earlier` is in fact later.
impl Sub for Instant {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }
}
