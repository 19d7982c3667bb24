//! UDP on `embassy-net`: a bound [`UdpSocket`] is a [`Transport`], and [`Uptime`] is the [`Clock`].
//!
//! ```no_run
//! use embassy_net::udp::UdpSocket;
//! use hybrid_kem::adapter::{Channel, Incoming, embassy::Uptime};
//! use hybrid_kem::{Event, Link, provider::Software};
//!
//! async fn uplink(
//!     link: &mut Link<'_, Software>,
//!     socket: UdpSocket<'_>,
//!     rng: &mut impl rand_core::TryCryptoRng,
//! ) {
//!     let (mut rx, mut tx) = ([0; 1200], [0; 1200]);
//!     let mut channel = Channel::new(link, socket, Uptime, &mut rx, &mut tx);
//!     loop {
//!         match channel.next(rng).await {
//!             Ok(Incoming::Event(Event::Up(_))) => _ = channel.send(b"hello").await,
//!             Ok(Incoming::Data(command)) => println!("{} bytes", command.len()),
//!             Ok(_) => {}
//!             Err(why) => println!("{why}"),
//!         }
//!     }
//! }
//! ```
//!
//! Size the socket's receive buffer [as for `smoltcp`](super::smoltcp).

use embassy_net::udp::{RecvError, SendError, UdpSocket};
use embassy_time::Timer;

use super::smoltcp::{UdpError, ip_endpoint};
use super::{Clock, Transport};
use crate::{Address, Instant};

/// The clock of `embassy-time`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Uptime;

impl Clock for Uptime {
    fn now(&self) -> Instant {
        Instant::from_millis(embassy_time::Instant::now().as_millis())
    }

    async fn wait_until(&self, deadline: Instant) {
        // In spans, since a far deadline overflows in ticks. A span rounds up to whole ticks.
        const LONGEST_MILLIS: u64 = 3_600_000;
        while let left @ 1.. = deadline.as_millis().saturating_sub(self.now().as_millis()) {
            Timer::after_millis(left.min(LONGEST_MILLIS)).await;
        }
    }
}

impl Transport for UdpSocket<'_> {
    type Error = UdpError;

    async fn send(&mut self, to: Address, datagram: &[u8]) -> Result<(), UdpError> {
        let outcome = self.send_to(datagram, ip_endpoint(to)?).await;
        outcome.map_err(|why| match why {
            SendError::SocketNotBound => UdpError::NotBound,
            SendError::NoRoute => UdpError::BadAddress,
            SendError::PacketTooLarge => UdpError::TooLong,
        })
    }

    async fn receive(&mut self, buffer: &mut [u8]) -> Result<(Address, usize), UdpError> {
        loop {
            match self.recv_from(buffer).await {
                Ok((len, meta)) => return Ok((Address::Ip(meta.endpoint.into()), len)),
                Err(RecvError::Truncated) => {}
            }
        }
    }

    async fn drain(&mut self) {
        self.flush().await;
    }
}
