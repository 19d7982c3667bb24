//! Datagrams on a byte stream: a UART, a USB serial port, a TCP connection.
//!
//! Each datagram is one COBS frame between zero bytes, as `pqlink --serial` speaks it. After noise,
//! lost bytes or a reset, the next zero brings both ends back in step. There is no checksum, since
//! every datagram has a tag. The peer's address is [`Address::None`].
//!
//! ```
//! use hybrid_kem::adapter::{Port, stream::Framed};
//! # use hybrid_kem::Address;
//! # struct Uart(Vec<u8>);
//! # impl embedded_io::ErrorType for Uart { type Error = core::convert::Infallible; }
//! # impl embedded_io::ReadReady for Uart { fn read_ready(&mut self) -> Result<bool, Self::Error> { Ok(false) } }
//! # impl embedded_io::Read for Uart { fn read(&mut self, _: &mut [u8]) -> Result<usize, Self::Error> { Ok(0) } }
//! # impl embedded_io::Write for Uart {
//! #     fn write(&mut self, bytes: &[u8]) -> Result<usize, Self::Error> { self.0.extend(bytes); Ok(bytes.len()) }
//! #     fn flush(&mut self) -> Result<(), Self::Error> { Ok(()) }
//! # }
//! # let uart = Uart(Vec::new());
//! let mut line = Framed::new(uart); // give this to a `Pump` or a `Channel`
//! line.try_send(Address::None, &[7, 0, 9]).unwrap();
//! assert_eq!(line.into_inner().0, [0, 2, 7, 2, 9, 0]);
//! ```

use core::fmt;

use cobs::{DecodeResult, DecoderState};

use super::{Port, Transport};
use crate::Address;

/// The most bytes in one COBS block.
const LONGEST_RUN: usize = 254;
/// The reads in one [`Port::try_receive`], so that endless noise cannot hold the caller.
const READS_A_CALL: usize = 128;

/// A byte stream that carries datagrams. It needs no frame buffer of its own.
///
/// Over the `embedded-io` traits it is a [`Port`] that blocks only to write. Over those of
/// `embedded-io-async` it is a [`Transport`], as safe to cancel as the stream's own `read` and
/// `write`: take a buffered UART, not one that runs DMA on the caller's slice.
///
/// Nothing is read during a KEM or signature operation, so the driver must buffer what arrives
/// then. What it loses, the handshake sends again.
pub struct Framed<S> {
    stream: S,
    encoder: Encoder,
    decoder: Decoder,
    has_more: bool,
}

/// Why a stream moved no bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum StreamError<E> {
    /// The driver's own error, such as an overrun.
    Io(E),
    /// The stream has ended.
    Closed,
}

impl<S> Framed<S> {
    /// Frames `stream`.
    pub const fn new(stream: S) -> Self {
        Self {
            stream,
            encoder: Encoder::Open,
            decoder: Decoder {
                state: DecoderState::Idle,
                len: 0,
                input: [0; 16],
                next: 0,
                end: 0,
            },
            has_more: false,
        }
    }

    /// Gives the stream back. Up to 16 bytes that were read ahead are lost.
    pub fn into_inner(self) -> S {
        self.stream
    }
}

impl<S: embedded_io::Read + embedded_io::ReadReady + embedded_io::Write> Port for Framed<S> {
    type Error = StreamError<S::Error>;

    fn try_send(&mut self, _: Address, datagram: &[u8]) -> Result<bool, Self::Error> {
        let mut code = [0];
        while let Some(bytes) = self.encoder.peek(datagram, &mut code) {
            let written = self.stream.write(bytes);
            self.encoder.advance(datagram, written)?;
        }
        self.encoder = Encoder::Open;
        self.stream.flush().map_err(StreamError::Io)?;
        Ok(true)
    }

    fn try_receive(&mut self, buffer: &mut [u8]) -> Result<Option<(Address, usize)>, Self::Error> {
        let mut reads = 0..READS_A_CALL;
        loop {
            if let Some(len) = self.decoder.decode(buffer) {
                return Ok(Some((Address::None, len)));
            }
            self.has_more = self.stream.read_ready().map_err(StreamError::Io)?;
            if !self.has_more || reads.next().is_none() {
                return Ok(None);
            }
            let read = self.stream.read(&mut self.decoder.input);
            self.decoder.refilled(read)?;
        }
    }

    fn has_more(&self) -> bool {
        self.has_more
    }
}

impl<S: embedded_io_async::Read + embedded_io_async::Write> Transport for Framed<S> {
    type Error = StreamError<S::Error>;

    async fn send(&mut self, _: Address, datagram: &[u8]) -> Result<(), Self::Error> {
        let mut code = [0];
        while let Some(bytes) = self.encoder.peek(datagram, &mut code) {
            let written = self.stream.write(bytes).await;
            self.encoder.advance(datagram, written)?;
        }
        let flushed = self.stream.flush().await;
        self.encoder = Encoder::Open;
        flushed.map_err(StreamError::Io)
    }

    async fn receive(&mut self, buffer: &mut [u8]) -> Result<(Address, usize), Self::Error> {
        loop {
            if let Some(len) = self.decoder.decode(buffer) {
                return Ok((Address::None, len));
            }
            let read = self.stream.read(&mut self.decoder.input).await;
            self.decoder.refilled(read)?;
        }
    }
}

fn moved<E>(outcome: Result<usize, E>) -> Result<usize, StreamError<E>> {
    match outcome.map_err(StreamError::Io)? {
        0 => Err(StreamError::Closed),
        count => Ok(count),
    }
}

/// The next thing to write. The `cobs` crate encodes only into a second buffer; this writes the
/// runs from where they lie, and can stop after any byte.
#[derive(Clone, Copy)]
enum Encoder {
    /// The zero that ends whatever was on the line before.
    Open,
    /// The length of the run that starts here.
    Code {
        at: usize,
        len: usize,
    },
    /// What is left of a run, and where the following one starts.
    Run {
        at: usize,
        end: usize,
        following: usize,
    },
    Close,
    Done,
}

impl Encoder {
    fn peek<'a>(self, datagram: &'a [u8], code: &'a mut [u8; 1]) -> Option<&'a [u8]> {
        code[0] = match self {
            Self::Open | Self::Close => 0,
            Self::Code { len, .. } => len as u8 + 1,
            Self::Run { at, end, .. } => return datagram.get(at..end),
            Self::Done => return None,
        };
        Some(code)
    }

    fn advance<E>(
        &mut self,
        datagram: &[u8],
        written: Result<usize, E>,
    ) -> Result<(), StreamError<E>> {
        let written = moved(written).inspect_err(|_| *self = Self::Open)?;
        let (at, end, following) = match *self {
            Self::Open => {
                *self = Self::code(datagram, 0);
                return Ok(());
            }
            // Any run but the longest stands for a zero after it too.
            Self::Code { at, len } => (at, at + len, at + len + usize::from(len < LONGEST_RUN)),
            Self::Run { at, end, following } => (at + written, end, following),
            Self::Close | Self::Done => {
                *self = Self::Done;
                return Ok(());
            }
        };
        *self = match at {
            _ if at < end => Self::Run { at, end, following },
            _ if end < datagram.len() => Self::code(datagram, following),
            _ => Self::Close,
        };
        Ok(())
    }

    fn code(datagram: &[u8], at: usize) -> Self {
        let rest = datagram.get(at..).unwrap_or_default();
        let rest = rest.get(..LONGEST_RUN).unwrap_or(rest);
        let len = rest
            .iter()
            .position(|&byte| byte == 0)
            .unwrap_or(rest.len());
        Self::Code { at, len }
    }
}

struct Decoder {
    state: DecoderState,
    /// The length of the frame so far, which may be more than the buffer holds.
    len: usize,
    /// Bytes read from the stream, of which `next..end` are still to be decoded.
    input: [u8; 16],
    next: usize,
    end: usize,
}

impl Decoder {
    fn refilled<E>(&mut self, read: Result<usize, E>) -> Result<(), StreamError<E>> {
        (self.end, self.next) = (moved(read)?.min(self.input.len()), 0);
        Ok(())
    }

    /// Uses up input until a whole frame that fits is in `buffer`, and returns its length.
    #[inline(never)]
    fn decode(&mut self, buffer: &mut [u8]) -> Option<usize> {
        for &byte in self.input.get(self.next..self.end)? {
            self.next += 1;
            match self.state.feed(byte) {
                Ok(DecodeResult::DataStart) => self.len = 0,
                Ok(DecodeResult::DataContinue(byte)) => {
                    if let Some(slot) = buffer.get_mut(self.len) {
                        *slot = byte;
                    }
                    self.len = self.len.saturating_add(1);
                }
                Ok(DecodeResult::DataComplete) if self.len <= buffer.len() => {
                    return Some(self.len);
                }
                // Only a zero byte is ever an error, and it begins a new frame.
                Ok(DecodeResult::DataComplete | DecodeResult::NoData) | Err(_) => {}
            }
        }
        None
    }
}

impl<S> fmt::Debug for Framed<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Framed").finish_non_exhaustive()
    }
}

impl<E: fmt::Display> fmt::Display for StreamError<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Io(why) => why.fmt(f),
            Self::Closed => f.write_str("the stream has ended"),
        }
    }
}

impl<E: core::error::Error> core::error::Error for StreamError<E> {}
