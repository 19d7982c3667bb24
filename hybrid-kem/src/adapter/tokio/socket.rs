//! A UDP socket that receives and sends in batches.

use core::net::SocketAddr;
use core::ops::Range;
use core::task::{Context, Poll, Waker, ready};
use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSliceMut};
use std::vec;
use std::vec::Vec;

use quinn_udp::{RecvMeta, UdpSocketState};
use tokio::io::Interest;
use tokio::net::UdpSocket;

use crate::Transmit;

/// The buffers that one system call fills.
const SLOTS: usize = 16;
/// Room for any datagram, and for any run of them that the kernel joins. Pages that no datagram
/// reaches are never touched.
const SLOT_LEN: usize = 1 << 16;
/// The bytes that are worth a round of system calls. It is also the longest run, since a run
/// passes through the stack as one IP packet.
const BATCH_LEN: usize = 60_000;
/// The bytes that may wait for a slow socket.
const BACKLOG_LEN: usize = 1 << 20;
/// What the kernel is asked to hold while a fleet dials at once.
const KERNEL_BUFFER_LEN: usize = 4 << 20;

pub(super) struct Socket {
    io: UdpSocket,
    state: UdpSocketState,
    inbox: Vec<u8>,
    arrived: VecDeque<Run>,
    scratch: Vec<u8>,
    outbox: Vec<u8>,
    leaving: VecDeque<Run>,
    unsent: u64,
}

/// Datagrams that lie end to end and share an address. All but the last are `stride` long.
struct Run {
    address: SocketAddr,
    bytes: Range<usize>,
    stride: usize,
}

impl Run {
    fn take_first(&mut self) -> Range<usize> {
        let start = self.bytes.start;
        self.bytes.start = self.bytes.end.min(start + self.stride);
        start..self.bytes.start
    }
}

impl Socket {
    pub(super) fn new(socket: std::net::UdpSocket) -> io::Result<Self> {
        let state = UdpSocketState::new((&socket).into())?;
        // The system may grant less, or refuse; that costs only resends.
        _ = state.set_recv_buffer_size((&socket).into(), KERNEL_BUFFER_LEN);
        Ok(Self {
            io: UdpSocket::from_std(socket)?,
            state,
            inbox: vec![0; SLOTS * SLOT_LEN],
            arrived: VecDeque::new(),
            scratch: vec![0; SLOT_LEN],
            outbox: Vec::new(),
            leaving: VecDeque::new(),
            unsent: 0,
        })
    }

    pub(super) fn local_addr(&self) -> io::Result<SocketAddr> {
        self.io.local_addr()
    }

    pub(super) fn unsent(&self) -> u64 {
        self.unsent
    }

    /// Overwrites the last batch with a new one.
    pub(super) fn poll_receive(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut metas = [RecvMeta::default(); SLOTS];
        let mut slots = self.inbox.chunks_mut(SLOT_LEN);
        let mut slots: [_; SLOTS] =
            core::array::from_fn(|_| IoSliceMut::new(slots.next().unwrap_or_default()));
        let count = loop {
            ready!(self.io.poll_recv_ready(cx))?;
            let receive = || self.state.recv((&self.io).into(), &mut slots, &mut metas);
            match self.io.try_io(Interest::READABLE, receive) {
                Ok(count) => break count,
                Err(error) => match error.kind() {
                    ErrorKind::WouldBlock | ErrorKind::Interrupted => {}
                    // ICMP, which anyone can forge.
                    ErrorKind::ConnectionReset | ErrorKind::ConnectionRefused => {}
                    _ => return Poll::Ready(Err(error)),
                },
            }
        };
        let filled = metas.iter().take(count).zip((0..).step_by(SLOT_LEN));
        self.arrived.extend(filled.map(|(meta, start)| Run {
            address: meta.addr,
            bytes: start..start + meta.len.min(SLOT_LEN),
            stride: meta.stride.max(1),
        }));
        Poll::Ready(Ok(()))
    }

    /// The source of the batch's next datagram, and where to find it with `received`.
    pub(super) fn next_datagram(&mut self) -> Option<(SocketAddr, Range<usize>)> {
        let run = self.arrived.front_mut()?;
        let datagram = (run.address, run.take_first());
        if run.bytes.is_empty() {
            self.arrived.pop_front();
        }
        Some(datagram)
    }

    pub(super) fn received(&mut self, range: Range<usize>) -> &mut [u8] {
        &mut self.inbox[range]
    }

    /// Where to build the datagram for `push`.
    pub(super) fn scratch(&mut self) -> &mut [u8] {
        &mut self.scratch
    }

    pub(super) fn has_batch(&self) -> bool {
        self.outbox.len() >= BATCH_LEN
    }

    pub(super) fn push(&mut self, Transmit { to, len }: Transmit) {
        if self.has_batch() {
            self.try_flush();
        }
        let Some(address) = to.ip().filter(|_| self.outbox.len() < BACKLOG_LEN) else {
            self.unsent += 1;
            return;
        };
        let start = self.outbox.len();
        self.outbox.extend_from_slice(&self.scratch[..len]);
        let most = self.state.max_gso_segments();
        match self.leaving.back_mut() {
            Some(run)
                if run.address == address
                    && len <= run.stride
                    && run.bytes.len().is_multiple_of(run.stride)
                    && run.bytes.len() + len <= BATCH_LEN.min(most * run.stride) =>
            {
                run.bytes.end += len;
            }
            _ => self.leaving.push_back(Run {
                address,
                bytes: start..start + len,
                stride: len,
            }),
        }
    }

    /// Sends what the socket takes now.
    pub(super) fn try_flush(&mut self) {
        _ = self.poll_flush(&mut Context::from_waker(Waker::noop()));
    }

    pub(super) fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        while let Some(mut run) = self.leaving.pop_front() {
            let transmit = quinn_udp::Transmit {
                destination: run.address,
                ecn: None,
                contents: &self.outbox[run.bytes.clone()],
                segment_size: Some(run.stride),
                src_ip: None,
            };
            let send = || self.state.try_send((&self.io).into(), &transmit);
            match self.io.try_io(Interest::WRITABLE, send) {
                Ok(()) => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    self.leaving.push_front(run);
                    if ready!(self.io.poll_send_ready(cx)).is_err() {
                        self.unsent += self.leaving.drain(..).count() as u64;
                    }
                }
                // Some network drivers refuse a run and take its datagrams.
                Err(_) if run.bytes.len() > run.stride => {
                    let bytes = run.take_first();
                    let first = Run { bytes, ..run };
                    self.leaving.push_front(run);
                    self.leaving.push_front(first);
                }
                Err(_) => self.unsent += 1,
            }
        }
        self.outbox.clear();
        Poll::Ready(())
    }
}
