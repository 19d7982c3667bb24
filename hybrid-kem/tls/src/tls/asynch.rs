//! TLS over an [`embedded_io_async`] socket.

use core::fmt;
use core::task::Poll;

use embedded_io_async::{ErrorType, Read, Write};

use super::stream::Buffered;
use super::{Client, Step, StreamError};
use crate::provider::Provider;

/// A TLS connection over the socket `S`, and itself a socket.
///
/// A write is held until the next write, a `flush`, or a read that has to wait. A read
/// of zero bytes means that the server closed the connection properly.
///
/// If the socket's futures can be dropped without loss, so can these. The handshake yields to the
/// executor between its costly operations.
pub struct Stream<'a, P: Provider, S> {
    buffered: Buffered<'a, P>,
    socket: S,
}

impl<'a, P: Provider, S: Read + Write> Stream<'a, P, S> {
    /// `out` holds one record on its way to the socket, and so bounds their size.
    pub fn new(client: Client<'a, P>, socket: S, out: &'a mut [u8]) -> Self {
        let buffered = Buffered::new(client, out);
        Self { buffered, socket }
    }

    /// Runs the handshake, unless it is over. The first read or write would do so too.
    ///
    /// Give the whole of it a deadline, since a server can send its bytes as slowly as it likes. One
    /// that refuses the client's certificate says so only at the next read.
    pub async fn handshake(&mut self) -> Result<(), StreamError<S::Error>> {
        while self.buffered.client.session().is_none() {
            self.step().await?;
        }
        self.send().await
    }

    /// Sends what is left, and then `close_notify`. The server's data can still be read.
    pub async fn close(&mut self) -> Result<(), StreamError<S::Error>> {
        self.buffered.client.close();
        self.send().await
    }

    /// The client, for its session and counters.
    pub fn client(&self) -> &Client<'a, P> {
        &self.buffered.client
    }

    /// As [`Client::update_keys`].
    pub fn update_keys(&mut self) {
        self.buffered.client.update_keys();
    }

    /// Wipes the keys, and gives the socket back.
    pub fn into_socket(self) -> S {
        self.socket
    }

    async fn step(&mut self) -> Result<Step, StreamError<S::Error>> {
        let step = self.buffered.client.poll();
        match step {
            Ok(Step::Idle) => {
                self.send().await?;
                let client = &mut self.buffered.client;
                let len = self.socket.read(client.receive_buffer()).await;
                client.received(len.map_err(StreamError::Io)?);
            }
            // The alert is a courtesy, and the first error is the one to report.
            Err(_) => _ = self.send().await,
            Ok(Step::Busy) if self.client().session().is_none() => yield_now().await,
            Ok(_) => {}
        }
        step.map_err(StreamError::Tls)
    }

    async fn send(&mut self) -> Result<(), StreamError<S::Error>> {
        while let Some(bytes) = self.buffered.unsent() {
            let len = self.socket.write(bytes).await.map_err(StreamError::Io)?;
            self.buffered.sent(len)?;
        }
        if self.buffered.unflushed {
            self.socket.flush().await.map_err(StreamError::Io)?;
            self.buffered.unflushed = false;
        }
        self.buffered.check()
    }
}

impl<P: Provider, S: ErrorType> ErrorType for Stream<'_, P, S> {
    type Error = StreamError<S::Error>;
}

impl<P: Provider, S: Read + Write> Read for Stream<'_, P, S> {
    async fn read(&mut self, out: &mut [u8]) -> Result<usize, Self::Error> {
        while !out.is_empty() {
            match self.step().await? {
                Step::Readable => return Ok(self.buffered.client.read(out)),
                Step::Closed => break,
                _ => {}
            }
        }
        Ok(0)
    }
}

impl<P: Provider, S: Read + Write> Write for Stream<'_, P, S> {
    async fn write(&mut self, data: &[u8]) -> Result<usize, Self::Error> {
        if data.is_empty() {
            return Ok(0);
        }
        self.handshake().await?;
        self.buffered.seal(data)
    }

    async fn flush(&mut self) -> Result<(), Self::Error> {
        self.send().await
    }
}

impl<P: Provider, S> fmt::Debug for Stream<'_, P, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Stream")
            .field(&self.buffered.client)
            .finish()
    }
}

async fn yield_now() {
    let mut yielded = false;
    core::future::poll_fn(|context| {
        if core::mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
