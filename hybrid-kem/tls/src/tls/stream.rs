//! What the blocking stream and the asynchronous one share.

use core::fmt;
use core::ops::Range;

use embedded_io::ErrorKind;

use super::Client;
use crate::provider::Provider;
use crate::{Error, SendError};

/// Why a call on a stream failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum StreamError<E> {
    /// The socket failed. Nothing is lost, so after a timeout the call can be made again.
    Io(E),
    /// The connection has ended.
    Tls(Error),
    /// The stream was written to after it was closed.
    Closed,
}

impl<E: fmt::Display> fmt::Display for StreamError<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Io(error) => error.fmt(f),
            Self::Tls(error) => error.fmt(f),
            Self::Closed => SendError::Closed.fmt(f),
        }
    }
}

impl<E: core::error::Error> core::error::Error for StreamError<E> {}

impl<E: embedded_io::Error> embedded_io::Error for StreamError<E> {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Io(error) => error.kind(),
            Self::Tls(Error::Truncated) => ErrorKind::ConnectionReset,
            Self::Tls(_) => ErrorKind::ConnectionAborted,
            Self::Closed => ErrorKind::BrokenPipe,
        }
    }
}

/// A client, and the record of its that the socket has not taken yet. All progress is kept here,
/// so that a call can be given up at any wait.
pub(super) struct Buffered<'a, P: Provider> {
    pub(super) client: Client<'a, P>,
    out: &'a mut [u8],
    unsent: Range<usize>,
    /// Whether the socket has been written to since it was last flushed.
    pub(super) unflushed: bool,
}

impl<'a, P: Provider> Buffered<'a, P> {
    pub(super) fn new(client: Client<'a, P>, out: &'a mut [u8]) -> Self {
        Self {
            client,
            out,
            unsent: 0..0,
            unflushed: false,
        }
    }

    /// What to write to the socket next.
    pub(super) fn unsent(&mut self) -> Option<&[u8]> {
        if self.unsent.is_empty() {
            self.unsent = 0..self.client.poll_transmit(self.out)?.len();
        }
        self.out.get(self.unsent.clone())
    }

    /// The socket took `len` bytes. It may take none only if it is closed.
    pub(super) fn sent<E>(&mut self, len: usize) -> Result<(), StreamError<E>> {
        self.unsent.start = self.unsent.start.saturating_add(len);
        self.unflushed = true;
        match len {
            0 => Err(StreamError::Tls(self.client.fail(Error::Truncated))),
            _ => Ok(()),
        }
    }

    /// Seals what fits of `data`. Nothing may be [`unsent`](Self::unsent).
    pub(super) fn seal<E>(&mut self, data: &[u8]) -> Result<usize, StreamError<E>> {
        let (taken, record) = self
            .client
            .seal(data, self.out)
            .map_err(|error| match error {
                SendError::Failed(error) => StreamError::Tls(error),
                _ => StreamError::Closed,
            })?;
        self.unsent = 0..record.len();
        Ok(taken)
    }

    pub(super) fn check<E>(&self) -> Result<(), StreamError<E>> {
        self.client.closure.check().map_err(StreamError::Tls)
    }
}
