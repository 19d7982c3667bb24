//! One of the demo's nodes: a link, a socket and a pool.

use std::fmt::Display;
use std::io::ErrorKind;
use std::net::UdpSocket;
use std::time::Duration;

use anyhow::{Context, Result};
use hybrid_kem::provider::Software;
use hybrid_kem::{Event, Instant, Link, SendError, Transmit};

use crate::random::Generator;

pub(super) struct Node {
    pub(super) link: Box<Link<'static, Software, fa_kyber::Policy>>,
    socket: UdpSocket,
    pool: Generator,
    started: std::time::Instant,
    narrates: bool,
    buffer: [u8; super::MTU as usize],
}

impl Node {
    pub(super) fn new(
        socket: UdpSocket,
        started: std::time::Instant,
        narrates: bool,
    ) -> Result<Self> {
        socket.set_read_timeout(Some(Duration::from_millis(1)))?;
        let (link, pool) = (Box::default(), crate::random::generator()?);
        Ok(Self {
            link,
            socket,
            pool,
            started,
            narrates,
            buffer: [0; _],
        })
    }

    /// The time on a clock that both nodes share.
    pub(super) fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    fn now(&self) -> Instant {
        Instant::ZERO + self.elapsed()
    }

    pub(super) fn say(&self, message: impl Display) {
        if self.narrates {
            println!("{:7.3} s  {message}", self.elapsed().as_secs_f64());
        }
    }

    /// Sends one record `copies` times. Returns false if the link is down.
    pub(super) fn send(&mut self, data: &[u8], copies: usize) -> Result<bool> {
        match self.link.seal(self.now(), data, &mut self.buffer) {
            Err(SendError::NotConnected) => Ok(false),
            sealed => (0..copies)
                .try_for_each(|_| self.transmit(sealed?))
                .map(|()| true),
        }
    }

    fn transmit(&self, transmit: Transmit) -> Result<()> {
        let to = transmit.to.ip().context("the peer has no UDP address")?;
        self.socket.send_to(&self.buffer[..transmit.len], to)?;
        Ok(())
    }

    /// One turn of the link's loop, which waits a moment for a datagram and returns any data in it.
    pub(super) fn turn(&mut self) -> Result<Option<&mut [u8]>> {
        let now = self.now();
        self.link.handle_timeout(now);
        while self.link.work(now, &mut self.pool)? {}
        while let Some(transmit) = self.link.poll_transmit(now, &mut self.buffer)? {
            self.transmit(transmit)?;
        }
        while let Some(event) = self.link.poll_event() {
            match event {
                Event::Up(_) => self.say("handshake done: the link is up"),
                Event::Rekeyed { epoch, reason } => {
                    self.say(format_args!("  key {epoch:<2} because of {reason}"))
                }
                other => self.say(other),
            }
        }
        match self.socket.recv_from(&mut self.buffer) {
            Ok((len, from)) => {
                let now = self.now();
                Ok(self
                    .link
                    .handle_datagram(now, from.into(), &mut self.buffer[..len])
                    .unwrap_or(None))
            }
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted
                ) =>
            {
                Ok(None)
            }
            Err(error) => Err(error.into()),
        }
    }
}
