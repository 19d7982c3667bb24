//! The [calling order](crate::Endpoint#calling-order), ready made for a socket or a serial line.
//!
//! A [`Pump`] drives an endpoint from a polling loop, over a [`Port`]. A [`Channel`] drives a link
//! from an async task, over a [`Transport`]. Implement either trait for a medium of your own, or
//! take one of these:
//!
//! | Feature | Module | Polled | Async |
//! |---|---|---|---|
//! | `smoltcp` | `smoltcp` | `udp::Socket` | |
//! | `embassy-net` | `embassy` | | `UdpSocket` |
//! | `embedded-io` | `stream` | `Framed` | `Framed` |
//!
//! On a host, the `tokio` feature adds `tokio::Driver`, which runs a whole endpoint.

mod channel;
#[cfg(feature = "embassy-net")]
pub mod embassy;
mod pump;
#[cfg(feature = "smoltcp")]
pub mod smoltcp;
#[cfg(feature = "embedded-io")]
pub mod stream;
#[cfg(feature = "tokio")]
pub mod tokio;

use core::convert::Infallible;
use core::fmt;

pub use self::channel::{Channel, Clock, Incoming, Transport};
pub use self::pump::{Polled, Port, Pump};
use crate::SendError;

/// How long a failed generator is left alone, so that it cannot keep the caller spinning.
const GENERATOR_REST_MILLIS: u64 = 1000;

/// Why an adapter's call failed. `T` is the medium's error and `G` the generator's. None of these
/// ends the session, and the adapter stays usable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Error<T, G = Infallible> {
    /// No datagram was made.
    Send(SendError),
    /// An earlier datagram still waits for room in the [`Port`]; this one was not made.
    Full,
    /// The medium failed. A datagram that was being sent counts as lost.
    Medium(T),
    /// The generator failed. Records still flow; handshakes and rekeys wait. It is asked again after
    /// a second.
    Random(G),
}

impl<T: fmt::Display, G: fmt::Display> fmt::Display for Error<T, G> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Send(why) => why.fmt(f),
            Self::Full => f.write_str("an earlier datagram has not been sent yet"),
            Self::Medium(why) => write!(f, "the socket or line failed: {why}"),
            Self::Random(why) => write!(f, "the random generator failed: {why}"),
        }
    }
}

impl<T: core::error::Error, G: core::error::Error> core::error::Error for Error<T, G> {}
