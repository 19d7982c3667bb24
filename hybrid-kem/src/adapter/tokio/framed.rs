//! Datagrams on one of tokio's byte streams.

use core::net::IpAddr;
use core::ops::Range;
use core::pin::Pin;
use core::task::{Context, Poll, ready};
use std::io::{self, ErrorKind};
use std::vec::Vec;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::socket::{Inbox, SLOT_LEN, Socket};
use crate::Address;

/// Longer than any datagram's frame.
const MAX_FRAME_LEN: usize = cobs::max_encoding_length(SLOT_LEN);

/// A serial port, a TCP connection or any other byte stream. Each datagram is one COBS frame
/// between zero bytes, as the firmware's `stream::Framed` speaks it. The peer's address is
/// [`Address::None`].
#[derive(Debug)]
pub struct Framed<S> {
    stream: S,
    /// What has arrived since the last zero.
    arriving: Vec<u8>,
    leaving: Vec<u8>,
    /// The part of `leaving` that the stream has yet to take, while a frame is being sent.
    unwritten: Option<Range<usize>>,
}

impl<S: AsyncRead + AsyncWrite + Unpin> Framed<S> {
    /// Frames `stream`.
    pub const fn new(stream: S) -> Self {
        Self {
            stream,
            arriving: Vec::new(),
            leaving: Vec::new(),
            unwritten: None,
        }
    }

    fn poll_write(&mut self, cx: &mut Context<'_>, datagram: &[u8]) -> Poll<io::Result<()>> {
        let unwritten = self.unwritten.get_or_insert_with(|| {
            // The first zero ends whatever noise the line has left at the receiver.
            self.leaving.clear();
            self.leaving
                .resize(cobs::max_encoding_length(datagram.len()) + 2, 0);
            0..cobs::encode(datagram, &mut self.leaving[1..]) + 2
        });
        while unwritten.start < unwritten.end {
            let bytes = &self.leaving[unwritten.clone()];
            match ready!(Pin::new(&mut self.stream).poll_write(cx, bytes))? {
                0 => return Poll::Ready(Err(ErrorKind::WriteZero.into())),
                count => unwritten.start += count,
            }
        }
        Pin::new(&mut self.stream).poll_flush(cx)
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin + Send + Sync> Socket for Framed<S> {
    fn poll_send(
        &mut self,
        cx: &mut Context<'_>,
        _: Option<IpAddr>,
        _: Address,
        datagram: &[u8],
        _: usize,
    ) -> Poll<io::Result<()>> {
        let outcome = ready!(self.poll_write(cx, datagram));
        self.unwritten = None;
        Poll::Ready(outcome)
    }

    fn poll_receive(&mut self, cx: &mut Context<'_>, inbox: &mut Inbox) -> Poll<io::Result<()>> {
        let mut bytes = [0; 4096];
        let mut read = ReadBuf::new(&mut bytes);
        ready!(Pin::new(&mut self.stream).poll_read(cx, &mut read))?;
        if read.filled().is_empty() {
            let ended = io::Error::new(ErrorKind::UnexpectedEof, "the stream has ended");
            return Poll::Ready(Err(ended));
        }
        for piece in read.filled().split_inclusive(|&byte| byte == 0) {
            if self.arriving.len() <= MAX_FRAME_LEN {
                self.arriving.extend_from_slice(piece);
            }
            if piece.ends_with(&[0]) {
                // Line noise is no datagram.
                if let Ok(len @ 1..) = cobs::decode_in_place(&mut self.arriving) {
                    inbox.push(Address::None, &self.arriving[..len]);
                }
                self.arriving.clear();
            }
        }
        Poll::Ready(Ok(()))
    }
}
