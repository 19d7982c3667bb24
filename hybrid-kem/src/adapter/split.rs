//! Datagrams over frames of 20 to 63 bytes, which are too small for the link's own.
//!
//! Wrap the [`Port`] or [`Transport`] that carries the frames in a [`Split`] at both ends, and give
//! the same [`Medium`] to it and to the link's `Config`.
//!
//! Each frame is one byte and a piece of a datagram:
//!
//! | Bits | Meaning |
//! |---|---|
//! | 7 | The datagram's first piece |
//! | 6 | Its last piece |
//! | 5 to 0 | The sender's count of frames, modulo 64 |
//!
//! The medium may lose or repeat frames. One that is missing or out of order costs its datagram,
//! which the link treats as any other loss. Nothing here is authenticated: the link's tags refuse a
//! datagram that was joined wrongly.

use super::{Port, Transport};
use crate::{Address, MIN_MTU, Medium};

/// The longest frame that is split. A medium with longer ones carries whole datagrams.
pub const MAX_FRAME: usize = MIN_MTU as usize - 1;

const FIRST: u8 = 0x80;
const LAST: u8 = 0x40;
const COUNT: u8 = 0x3f;

/// A [`Port`] or [`Transport`] of datagrams, on one of frames.
///
/// It joins one sender's datagram at a time, in the caller's receive buffer. A gateway whose
/// devices' frames interleave keeps a [`Joiner`] for each device instead.
#[derive(Debug)]
pub struct Split<T> {
    frames: T,
    /// `None` if the medium's frames hold whole datagrams.
    splitter: Option<Splitter>,
    joiner: Joiner,
    /// The sender of the datagram that is being joined.
    from: Address,
    frame: [u8; MAX_FRAME],
    /// The last poll took a frame that completed nothing, so another may be waiting.
    more: bool,
}

impl<T> Split<T> {
    /// Splits datagrams to the medium's frame size. If that is 64 bytes or more, they pass unchanged.
    pub const fn new(frames: T, medium: Medium) -> Self {
        Self {
            frames,
            splitter: Splitter::new(medium),
            joiner: Joiner::new(),
            from: Address::None,
            frame: [0; MAX_FRAME],
            more: false,
        }
    }

    /// The port or transport inside.
    pub fn get_mut(&mut self) -> &mut T {
        &mut self.frames
    }

    /// Gives the port or transport back.
    pub fn into_inner(self) -> T {
        self.frames
    }

    /// Takes the `len` bytes that have arrived in `self.frame`.
    fn join(&mut self, from: Address, len: usize, buffer: &mut [u8]) -> Option<(Address, usize)> {
        let frame = self.frame.get(..len)?;
        if from != self.from {
            if frame.first()? & FIRST == 0 {
                return None;
            }
            (self.from, self.joiner) = (from, Joiner::new());
        }
        Some((from, self.joiner.join(frame, buffer)?))
    }
}

impl<T: Port> Port for Split<T> {
    type Error = T::Error;

    fn try_send(&mut self, to: Address, datagram: &[u8]) -> Result<bool, T::Error> {
        let Some(splitter) = &mut self.splitter else {
            return self.frames.try_send(to, datagram);
        };
        let mut frame = [0; MAX_FRAME];
        loop {
            let taken = self
                .frames
                .try_send(to, splitter.frame(datagram, &mut frame));
            if !taken.inspect_err(|_| splitter.abandon())? {
                return Ok(false);
            } else if splitter.advance() {
                return Ok(true);
            }
        }
    }

    fn try_receive(&mut self, buffer: &mut [u8]) -> Result<Option<(Address, usize)>, T::Error> {
        if self.splitter.is_none() {
            return self.frames.try_receive(buffer);
        }
        self.more = false;
        let Some((from, len)) = self.frames.try_receive(&mut self.frame)? else {
            return Ok(None);
        };
        let datagram = self.join(from, len, buffer);
        self.more = datagram.is_none();
        Ok(datagram)
    }

    fn has_more(&self) -> bool {
        self.more || self.frames.has_more()
    }
}

impl<T: Transport> Transport for Split<T> {
    type Error = T::Error;

    async fn send(&mut self, to: Address, datagram: &[u8]) -> Result<(), T::Error> {
        let Some(splitter) = &mut self.splitter else {
            return self.frames.send(to, datagram).await;
        };
        let mut frame = [0; MAX_FRAME];
        loop {
            let sent = self
                .frames
                .send(to, splitter.frame(datagram, &mut frame))
                .await;
            sent.inspect_err(|_| splitter.abandon())?;
            if splitter.advance() {
                return Ok(());
            }
        }
    }

    async fn receive(&mut self, buffer: &mut [u8]) -> Result<(Address, usize), T::Error> {
        if self.splitter.is_none() {
            return self.frames.receive(buffer).await;
        }
        loop {
            let (from, len) = self.frames.receive(&mut self.frame).await?;
            if let Some(datagram) = self.join(from, len, buffer) {
                return Ok(datagram);
            }
            // A stream of frames that complete nothing must not hold up the link's timers.
            embassy_futures::yield_now().await;
        }
    }

    async fn drain(&mut self) {
        self.frames.drain().await;
    }
}

/// Cuts datagrams into frames, for a driver that is neither a [`Port`] nor a [`Transport`].
///
/// ```
/// use hybrid_kem::Medium;
/// use hybrid_kem::adapter::split::{Joiner, MAX_FRAME, Splitter};
///
/// let mut splitter = Splitter::new(Medium::BLE.with_frame_size(20)).unwrap();
/// let (mut joiner, mut frame, mut buffer) = (Joiner::new(), [0; MAX_FRAME], [0; 114]);
/// let joined = loop {
///     let joined = joiner.join(splitter.frame(&[7; 100], &mut frame), &mut buffer);
///     if splitter.advance() {
///         break joined;
///     }
/// };
/// assert_eq!((joined, &buffer[..100]), (Some(100), &[7; 100][..]));
/// ```
#[derive(Clone, Debug)]
pub struct Splitter {
    /// The length of the datagram in hand, and how much of it has gone.
    len: usize,
    sent: usize,
    piece_len: u8,
    count: u8,
}

impl Splitter {
    /// `None` if the medium's frames need no splitting, or have no room for a piece.
    pub const fn new(medium: Medium) -> Option<Self> {
        match medium.frame_size() {
            size @ 2..MIN_MTU => Some(Self {
                len: 0,
                sent: 0,
                piece_len: size as u8 - 1,
                count: 0,
            }),
            _ => None,
        }
    }

    /// The next frame of `datagram`. It stays the same until [`advance`](Self::advance).
    pub fn frame<'f>(&mut self, datagram: &[u8], frame: &'f mut [u8; MAX_FRAME]) -> &'f [u8] {
        if datagram.len() != self.len {
            (self.len, self.sent) = (datagram.len(), 0);
        }
        let rest = datagram.get(self.sent..).unwrap_or_default();
        let len = rest.len().min(self.piece_len.into()).min(MAX_FRAME - 1);
        let first = if self.sent == 0 { FIRST } else { 0 };
        let last = if len == rest.len() { LAST } else { 0 };
        frame[0] = first | last | self.count;
        frame[1..=len].copy_from_slice(&rest[..len]);
        &frame[..=len]
    }

    /// Says that the frame has gone. Returns whether it was the datagram's last.
    pub fn advance(&mut self) -> bool {
        self.count = self.count.wrapping_add(1) & COUNT;
        self.sent = self.sent.saturating_add(self.piece_len.into());
        let done = self.sent >= self.len;
        if done {
            self.sent = 0;
        }
        done
    }

    /// Gives up the rest of the datagram.
    pub fn abandon(&mut self) {
        self.sent = 0;
    }
}

/// Joins one sender's frames into datagrams. [`Splitter`] has an example.
#[derive(Clone, Debug, Default)]
pub struct Joiner {
    /// How much of a datagram is in the buffer, and the count of its latest frame.
    partial: Option<(usize, u8)>,
}

impl Joiner {
    /// A joiner that waits for a first piece.
    pub const fn new() -> Self {
        Self { partial: None }
    }

    /// Takes one frame. If that completes a datagram, returns its length in `buffer`.
    ///
    /// The pieces gather in `buffer`, so pass the same one each time. A datagram that does not fit
    /// is discarded.
    pub fn join(&mut self, frame: &[u8], buffer: &mut [u8]) -> Option<usize> {
        let (header, piece) = frame.split_first()?;
        let count = header & COUNT;
        let start = match self.partial {
            _ if header & FIRST != 0 => Some(0),
            Some((_, latest)) if count == latest => return None,
            Some((len, latest)) if count == latest.wrapping_add(1) & COUNT => Some(len),
            _ => None,
        };
        self.partial = None;
        let (start, room) = (start?, buffer.get_mut(start?..)?);
        room.get_mut(..piece.len())?.copy_from_slice(piece);
        let len = start + piece.len();
        if header & LAST != 0 {
            return Some(len);
        }
        self.partial = Some((len, count));
        None
    }
}
