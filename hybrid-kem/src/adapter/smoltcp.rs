//! UDP on `smoltcp`: a bound [`udp::Socket`] is a [`Port`].
//!
//! ```
//! use hybrid_kem::adapter::{Polled, Pump};
//! use hybrid_kem::{Instant, Link, provider::Software};
//! use smoltcp::socket::udp;
//!
//! /// Call this after each `Interface::poll`.
//! fn serve(
//!     pump: &mut Pump,
//!     link: &mut Link<Software>,
//!     socket: &mut udp::Socket,
//!     now: Instant,
//!     rng: &mut impl rand_core::TryCryptoRng,
//! ) {
//!     loop {
//!         match pump.poll(link.endpoint_mut(), socket, now, rng) {
//!             Ok(Polled::Data(_, data)) => println!("{} bytes", data.len()),
//!             Ok(Polled::Event(_, event)) => println!("{event}"),
//!             Ok(Polled::Idle) => return,
//!             Ok(_) => {}
//!             Err(why) => return println!("{why}"),
//!         }
//!     }
//! }
//! ```
//!
//! A peer sends a handshake message as one burst, so let the socket's receive buffer hold a whole
//! one: 2 KiB for psk-mlkem512, 8 KiB for the fleet suites. IPv6 peers need the `ipv6` feature.

use core::net::SocketAddr;

use ::smoltcp::socket::udp;
use ::smoltcp::wire::IpEndpoint;

use super::Port;
use crate::Address;
use crate::error::reasons;

reasons! {
    /// Why a UDP socket can never send a datagram.
    UdpError {
        NotBound = "the socket is not bound",
        BadAddress = "the address is not a UDP address, or is IPv6 without the `ipv6` feature",
        TooLong = "the datagram is longer than the socket's whole send buffer",
    }
}

pub(super) fn ip_endpoint(address: Address) -> Result<IpEndpoint, UdpError> {
    match address.ip() {
        Some(SocketAddr::V4(address)) => Ok(address.into()),
        #[cfg(feature = "ipv6")]
        Some(SocketAddr::V6(address)) => Ok(address.into()),
        _ => Err(UdpError::BadAddress),
    }
}

impl Port for udp::Socket<'_> {
    type Error = UdpError;

    fn try_send(&mut self, to: Address, datagram: &[u8]) -> Result<bool, UdpError> {
        if !self.is_open() {
            return Err(UdpError::NotBound);
        } else if datagram.len() > self.payload_send_capacity() {
            return Err(UdpError::TooLong);
        }
        match self.send_slice(datagram, ip_endpoint(to)?) {
            Ok(()) => Ok(true),
            Err(udp::SendError::BufferFull) => Ok(false),
            Err(udp::SendError::Unaddressable) => Err(UdpError::BadAddress),
        }
    }

    fn try_receive(&mut self, buffer: &mut [u8]) -> Result<Option<(Address, usize)>, UdpError> {
        // Each turn takes one datagram from a queue that nothing fills meanwhile.
        loop {
            match self.recv_slice(buffer) {
                Ok((len, meta)) => return Ok(Some((Address::Ip(meta.endpoint.into()), len))),
                Err(udp::RecvError::Exhausted) => return Ok(None),
                Err(udp::RecvError::Truncated) => {}
            }
        }
    }
}
