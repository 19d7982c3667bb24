//! The [calling order](crate::Endpoint#calling-order), ready made for a socket or a serial line.
//!
//! There is one driver for each kind of system. Each serves one peer or many, can host a
//! [`Layer`](crate::Layer), and reports what happens as a [`Polled`].
//!
//! - A [`Pump`] runs in a polling loop, over a [`Port`].
//! - A [`Channel`] is a pump in an async task, over a [`Transport`].
//! - On a host, the `tokio` feature adds `tokio::Driver`.
//!
//! Implement `Port` or `Transport` for a medium of your own, or take one of these:
//!
//! | Feature | Module | Polled | Async |
//! |---|---|---|---|
//! | `smoltcp` | `smoltcp` | `udp::Socket` | |
//! | `embassy-net` | `embassy` | | `UdpSocket` |
//! | `embedded-io` | `stream` | `Framed` | `Framed` |
//!
//! [`split::Split`] wraps any port or transport whose frames are under 64 bytes.

mod channel;
#[cfg(feature = "embassy-net")]
pub mod embassy;
mod pump;
#[cfg(feature = "smoltcp")]
pub mod smoltcp;
pub mod split;
mod stack;
#[cfg(feature = "embedded-io")]
pub mod stream;
#[cfg(feature = "tokio")]
pub mod tokio;

use core::convert::Infallible;
use core::fmt;

pub use self::channel::{Channel, ChannelOf, Clock, Incoming, Node, Transport};
pub use self::pump::{Port, Pump};
use crate::{Address, DropReason, Event, NodeId, SendError};

/// What a driver has for the application. `E` is the event type of its [`Layer`](crate::Layer).
#[non_exhaustive]
pub enum Polled<'a, E = Infallible> {
    /// The data of a plain record from an authenticated peer, decrypted where it arrived.
    Data(NodeId, &'a mut [u8]),
    /// A change in the link to a peer.
    Event(NodeId, Event),
    /// An event of the layer above the link.
    Layer(NodeId, E),
    /// A datagram that claims this source was dropped. Anyone can cause this at any rate, so limit
    /// what you log, and poll again.
    Dropped(Address, DropReason),
    /// Something was done. Poll again.
    Busy,
    /// From a [`Pump`]: nothing more can be done until the port has a datagram or room for one, or
    /// until [`Pump::next_deadline`]. From a [`Channel`]: the node may sleep.
    Idle,
}

impl<E: fmt::Debug> fmt::Debug for Polled<'_, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Data(peer, data) => write!(f, "Data({peer}, {} bytes)", data.len()),
            Self::Event(peer, event) => write!(f, "Event({peer}, {event:?})"),
            Self::Layer(peer, event) => write!(f, "Layer({peer}, {event:?})"),
            Self::Dropped(from, reason) => write!(f, "Dropped({from}, {reason:?})"),
            Self::Busy => f.write_str("Busy"),
            Self::Idle => f.write_str("Idle"),
        }
    }
}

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
