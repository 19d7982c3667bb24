//! A UDP socket that receives and sends in batches.

use core::net::{IpAddr, Ipv4Addr, SocketAddr};
use core::task::{Context, Poll, ready};
use std::io::{self, ErrorKind, IoSliceMut};

use quinn_udp::{RecvMeta, UdpSocketState};
use tokio::io::Interest;
use tokio::net::UdpSocket;

use super::socket::{Inbox, Run, SLOT_LEN, SLOTS, Socket};
use crate::Address;

/// What the kernel is asked to hold while a fleet dials at once.
const KERNEL_BUFFER_LEN: usize = 4 << 20;
/// How Windows reports an ICMP "time exceeded".
const WSAENETRESET: i32 = 10052;

/// A UDP socket that moves datagrams in batches where the system allows: `recvmmsg`, GRO and GSO on
/// Linux. If it is bound to a wildcard, a peer is answered from the address that it dialled.
#[derive(Debug)]
pub struct Udp {
    io: UdpSocket,
    state: UdpSocketState,
    wildcard: bool,
}

impl Udp {
    /// Takes a bound socket.
    ///
    /// # Errors
    /// If the socket refuses its options.
    ///
    /// # Panics
    /// Outside a tokio runtime that has I/O enabled.
    pub fn new(socket: std::net::UdpSocket) -> io::Result<Self> {
        let state = UdpSocketState::new((&socket).into())?;
        // The system may grant less, or refuse; that costs only resends.
        _ = state.set_recv_buffer_size((&socket).into(), KERNEL_BUFFER_LEN);
        let io = UdpSocket::from_std(socket)?;
        let wildcard = io.local_addr()?.ip().to_canonical().is_unspecified();
        Ok(Self {
            io,
            state,
            wildcard,
        })
    }
}

impl Socket for Udp {
    fn poll_send(
        &mut self,
        cx: &mut Context<'_>,
        from: Option<IpAddr>,
        to: Address,
        bytes: &[u8],
        stride: usize,
    ) -> Poll<io::Result<()>> {
        let transmit = quinn_udp::Transmit {
            destination: to.ip().ok_or(ErrorKind::InvalidInput)?,
            ecn: None,
            contents: bytes,
            segment_size: Some(stride),
            src_ip: from,
        };
        loop {
            let send = || self.state.try_send((&self.io).into(), &transmit);
            match self.io.try_io(Interest::WRITABLE, send) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    ready!(self.io.poll_send_ready(cx))?;
                }
                outcome => return Poll::Ready(outcome),
            }
        }
    }

    fn poll_receive(&mut self, cx: &mut Context<'_>, inbox: &mut Inbox) -> Poll<io::Result<()>> {
        let mut metas = [RecvMeta::default(); SLOTS];
        let mut slots = inbox.bytes.chunks_mut(SLOT_LEN);
        let mut slots: [_; SLOTS] =
            core::array::from_fn(|_| IoSliceMut::new(slots.next().unwrap_or_default()));
        let count = loop {
            ready!(self.io.poll_recv_ready(cx))?;
            let receive = || self.state.recv((&self.io).into(), &mut slots, &mut metas);
            match self.io.try_io(Interest::READABLE, receive) {
                Err(error) if is_passing(&error) => {}
                outcome => break outcome?,
            }
        };
        let filled = metas.iter().take(count).zip((0..).step_by(SLOT_LEN));
        inbox.runs.extend(filled.map(|(meta, start)| Run {
            address: meta.addr.into(),
            local: meta.dst_ip.filter(|&ip| self.wildcard && can_be_source(ip)),
            bytes: start..start + meta.len.min(SLOT_LEN),
            stride: meta.stride.max(1),
        }));
        Poll::Ready(Ok(()))
    }

    fn max_segments(&self) -> usize {
        self.state.max_gso_segments()
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.io.local_addr()
    }
}

/// `quinn-udp` would take the error for sending from any other as a lack of GSO, and turn that off.
fn can_be_source(ip: IpAddr) -> bool {
    let ip = ip.to_canonical();
    !ip.is_multicast() && ip != Ipv4Addr::BROADCAST
}

/// Whether the socket is still good. Most of these report an ICMP message, which anyone can forge.
fn is_passing(error: &io::Error) -> bool {
    use ErrorKind::*;
    matches!(
        error.kind(),
        WouldBlock
            | Interrupted
            | ConnectionReset
            | ConnectionRefused
            | HostUnreachable
            | NetworkUnreachable
    ) || cfg!(windows) && error.raw_os_error() == Some(WSAENETRESET)
}
