//! What the driver needs of a medium, and the batches of datagrams that pass between them.

use core::net::{IpAddr, SocketAddr};
use core::ops::Range;
use core::task::{Context, Poll, ready};
use std::collections::VecDeque;
use std::vec::Vec;
use std::{io, vec};

use super::sources::Sources;
use crate::{Address, Transmit};

/// Room for any datagram, and for any run of them that the kernel joins. Pages that no datagram
/// reaches are never touched.
pub(super) const SLOT_LEN: usize = 1 << 16;
/// The buffers that one system call fills.
pub(super) const SLOTS: usize = 16;
/// The bytes that are worth a round of system calls. It is also the longest run, since a run
/// passes through the network stack as one IP packet.
const BATCH_LEN: usize = 60_000;
/// The bytes that may wait for a slow socket.
const BACKLOG_LEN: usize = 1 << 20;

/// Datagrams for a [`Driver`](super::Driver). [`Udp`](super::Udp) and [`Framed`](super::Framed)
/// are two kinds.
pub trait Socket: Send + Sync {
    /// Sends the datagrams that lie end to end in `bytes`, each but the last `stride` long. There
    /// are at most [`max_segments`](Self::max_segments). After `Pending`, the next call is for the
    /// same datagram. After an error, the datagram counts as lost.
    ///
    /// `from` is the local address that the peer dialled, if the socket has several.
    fn poll_send(
        &mut self,
        cx: &mut Context<'_>,
        from: Option<IpAddr>,
        to: Address,
        bytes: &[u8],
        stride: usize,
    ) -> Poll<io::Result<()>>;

    /// Puts the datagrams that have arrived in `inbox`, which is empty. An error is the whole
    /// socket's, and reaches the application.
    fn poll_receive(&mut self, cx: &mut Context<'_>, inbox: &mut Inbox) -> Poll<io::Result<()>>;

    /// The most datagrams in one [`poll_send`](Self::poll_send).
    fn max_segments(&self) -> usize {
        1
    }

    /// The socket's own address.
    ///
    /// # Errors
    /// If it has none, or the system cannot tell.
    fn local_addr(&self) -> io::Result<SocketAddr> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// Datagrams that lie end to end and share their addresses. All but the last are `stride` long.
pub(super) struct Run {
    pub(super) address: Address,
    /// Our own end, on a socket that has several addresses.
    pub(super) local: Option<IpAddr>,
    pub(super) bytes: Range<usize>,
    pub(super) stride: usize,
}

impl Run {
    fn take_first(&mut self) -> Self {
        let start = self.bytes.start;
        self.bytes.start = self.bytes.end.min(start + self.stride);
        Self {
            bytes: start..self.bytes.start,
            ..*self
        }
    }
}

/// Datagrams that a [`Socket`] has received and the driver has yet to take.
pub struct Inbox {
    pub(super) bytes: Vec<u8>,
    pub(super) runs: VecDeque<Run>,
}

impl Inbox {
    pub(super) fn new() -> Self {
        Self {
            bytes: vec![0; SLOTS * SLOT_LEN],
            runs: VecDeque::new(),
        }
    }

    /// Adds a datagram. Beyond a mebibyte in one call, datagrams are dropped.
    pub fn push(&mut self, from: Address, datagram: &[u8]) {
        let start = self.runs.back().map_or(0, |run| run.bytes.end);
        let bytes = start..start + datagram.len();
        if let Some(room) = self.bytes.get_mut(bytes.clone()) {
            room.copy_from_slice(datagram);
            self.runs.push_back(Run {
                address: from,
                local: None,
                bytes,
                stride: datagram.len(),
            });
        }
    }

    /// The next datagram, as a run of one.
    pub(super) fn pop(&mut self) -> Option<Run> {
        let run = self.runs.front_mut()?;
        let datagram = run.take_first();
        if run.bytes.is_empty() {
            self.runs.pop_front();
        }
        Some(datagram)
    }
}

/// Datagrams that wait for the socket. Each is built in place, behind the one before it.
pub(super) struct Outbox {
    bytes: Vec<u8>,
    runs: VecDeque<Run>,
    pub(super) sources: Sources,
    pub(super) unsent: u64,
    pub(super) error: Option<(Address, io::Error)>,
}

impl Outbox {
    pub(super) fn new() -> Self {
        Self {
            bytes: vec![0; BACKLOG_LEN + SLOT_LEN],
            runs: VecDeque::new(),
            sources: Sources::default(),
            unsent: 0,
            error: None,
        }
    }

    fn end(&self) -> usize {
        self.runs.back().map_or(0, |run| run.bytes.end)
    }

    /// Whether another datagram like the last would make too long a run.
    pub(super) fn has_batch(&self) -> bool {
        let last = self.runs.back();
        last.is_some_and(|run| run.bytes.end + run.stride > BATCH_LEN)
    }

    /// Where to build the datagram for [`push`](Self::push).
    pub(super) fn room(&mut self) -> &mut [u8] {
        let end = self.end();
        &mut self.bytes[end..end + SLOT_LEN]
    }

    pub(super) fn push(&mut self, Transmit { to, len }: Transmit, max_segments: usize) {
        let start = self.end();
        let local = self.sources.choose(to, &self.bytes[start..start + len]);
        match self.runs.back_mut() {
            _ if start + len > BACKLOG_LEN => self.unsent += 1,
            Some(run)
                if (run.address, run.local) == (to, local)
                    && len <= run.stride
                    && run.bytes.len().is_multiple_of(run.stride)
                    && run.bytes.len() + len <= BATCH_LEN.min(max_segments * run.stride) =>
            {
                run.bytes.end += len;
            }
            _ => self.runs.push_back(Run {
                address: to,
                local,
                bytes: start..start + len,
                stride: len,
            }),
        }
    }

    pub(super) fn poll_flush(&mut self, cx: &mut Context<'_>, socket: &mut dyn Socket) -> Poll<()> {
        while let Some(run) = self.runs.front_mut() {
            let (address, bytes) = (run.address, &self.bytes[run.bytes.clone()]);
            match ready!(socket.poll_send(cx, run.local, address, bytes, run.stride)) {
                Ok(()) => {}
                // Some network drivers refuse a run and take its datagrams.
                Err(_) if bytes.len() > run.stride => {
                    let first = run.take_first();
                    self.runs.push_front(first);
                    continue;
                }
                // The address that was dialled may no longer be the host's, or was a broadcast.
                Err(_) if run.local.take().is_some() => continue,
                Err(error) => (self.unsent, self.error) = (self.unsent + 1, Some((address, error))),
            }
            self.runs.pop_front();
        }
        Poll::Ready(())
    }
}
