//! TLS over a blocking [`embedded_io`] socket.

use core::fmt;

use embedded_io::{ErrorType, Read, Write};

use super::stream::Buffered;
use super::{Client, Step, StreamError};
use crate::provider::Provider;

/// A TLS connection over the socket `S`, and itself a socket.
///
/// A write is held until the next write, a `flush`, or a read that has to wait. A read
/// of zero bytes means that the server closed the connection properly. Timeouts are the socket's.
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
    pub fn handshake(&mut self) -> Result<(), StreamError<S::Error>> {
        while self.buffered.client.session().is_none() {
            self.step()?;
        }
        self.send()
    }

    /// Sends what is left, and then `close_notify`. The server's data can still be read.
    pub fn close(&mut self) -> Result<(), StreamError<S::Error>> {
        self.buffered.client.close();
        self.send()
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

    fn step(&mut self) -> Result<Step, StreamError<S::Error>> {
        let step = self.buffered.client.poll();
        match step {
            Ok(Step::Idle) => {
                self.send()?;
                let client = &mut self.buffered.client;
                let len = self.socket.read(client.receive_buffer());
                client.received(len.map_err(StreamError::Io)?);
            }
            // The alert is a courtesy, and the first error is the one to report.
            Err(_) => _ = self.send(),
            Ok(_) => {}
        }
        step.map_err(StreamError::Tls)
    }

    fn send(&mut self) -> Result<(), StreamError<S::Error>> {
        while let Some(bytes) = self.buffered.unsent() {
            let len = self.socket.write(bytes).map_err(StreamError::Io)?;
            self.buffered.sent(len)?;
        }
        if self.buffered.unflushed {
            self.socket.flush().map_err(StreamError::Io)?;
            self.buffered.unflushed = false;
        }
        self.buffered.check()
    }
}

impl<P: Provider, S: ErrorType> ErrorType for Stream<'_, P, S> {
    type Error = StreamError<S::Error>;
}

impl<P: Provider, S: Read + Write> Read for Stream<'_, P, S> {
    fn read(&mut self, out: &mut [u8]) -> Result<usize, Self::Error> {
        while !out.is_empty() {
            match self.step()? {
                Step::Readable => return Ok(self.buffered.client.read(out)),
                Step::Closed => break,
                _ => {}
            }
        }
        Ok(0)
    }
}

impl<P: Provider, S: Read + Write> Write for Stream<'_, P, S> {
    fn write(&mut self, data: &[u8]) -> Result<usize, Self::Error> {
        if data.is_empty() {
            return Ok(0);
        }
        self.handshake()?;
        self.buffered.seal(data)
    }

    fn flush(&mut self) -> Result<(), Self::Error> {
        self.send()
    }
}

impl<P: Provider, S> fmt::Debug for Stream<'_, P, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Stream")
            .field(&self.buffered.client)
            .finish()
    }
}
