//! Loopback UDP that turns bad on cue.

use std::io;
use std::net::{IpAddr, UdpSocket};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use hybrid_kem::Address;
use hybrid_kem::adapter::tokio::{Inbox, Socket, Udp};

pub(super) const REPLAYS_FROM: Duration = Duration::from_millis(5500);
pub(super) const LOSS_FROM: Duration = Duration::from_millis(7000);

pub(super) struct Path {
    udp: Udp,
    started: Instant,
}

impl Path {
    pub(super) fn new(socket: UdpSocket, started: Instant) -> io::Result<Self> {
        Udp::new(socket).map(|udp| Self { udp, started })
    }
}

impl Socket for Path {
    fn poll_send(
        &mut self,
        cx: &mut Context<'_>,
        from: Option<IpAddr>,
        to: Address,
        bytes: &[u8],
        stride: usize,
    ) -> Poll<io::Result<()>> {
        let elapsed = self.started.elapsed();
        if elapsed < REPLAYS_FROM {
            return self.udp.poll_send(cx, from, to, bytes, stride);
        }
        for datagram in bytes.chunks(stride) {
            // A datagram ends with its tag, which is as good as a random number.
            let lost = datagram.last().is_some_and(|&byte| byte < 52);
            let copies = if elapsed < LOSS_FROM {
                4
            } else {
                u8::from(!lost)
            };
            for _ in 0..copies {
                _ = self.udp.poll_send(cx, from, to, datagram, datagram.len())?;
            }
        }
        Poll::Ready(Ok(()))
    }

    fn poll_receive(&mut self, cx: &mut Context<'_>, inbox: &mut Inbox) -> Poll<io::Result<()>> {
        self.udp.poll_receive(cx, inbox)
    }

    fn max_segments(&self) -> usize {
        self.udp.max_segments()
    }
}
