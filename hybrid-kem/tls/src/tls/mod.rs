//! TLS 1.3 (RFC 8446), over any stream of bytes.
//!
//! [`Client`] does no I/O. With the `embedded-io` feature, `blocking::Stream` and `asynch::Stream`
//! run it over a socket, and are sockets themselves.

#[cfg(feature = "embedded-io")]
pub mod asynch;
#[cfg(feature = "embedded-io")]
pub mod blocking;
mod receive;
#[cfg(feature = "embedded-io")]
mod stream;
mod transmit;

use core::fmt;

use rand_core::TryCryptoRng;

use self::receive::Incoming;
#[cfg(feature = "embedded-io")]
pub use self::stream::StreamError;
use crate::alert::Closure;
use crate::error::require;
use crate::handshake::{Flight, Handshake, Progress};
use crate::protection::{TAG_LEN, TrafficKeys};
use crate::provider::Provider;
use crate::schedule::{TrafficSecret, wiping_stack};
use crate::update::Updates;
use crate::wire::{MAX_INNER_PLAINTEXT, Protocol};
use crate::{Config, ConfigError, Error, Identity, Misbehaviour, Session, Stats};

const HEADER_LEN: usize = 5;

/// The receive buffer that takes any server's records.
pub const MAX_RECORD_LEN: usize = HEADER_LEN + MAX_INNER_PLAINTEXT + TAG_LEN;
/// The shortest receive buffer. A ServerHello, which no limit binds, must fit it.
pub const MIN_RECORD_BUFFER: usize = 1280;
/// The shortest buffer into which records are written.
pub const MIN_TRANSMIT_BUFFER: usize = 64;

/// One TLS connection. It touches no socket and no clock.
///
/// 1. Call [`poll`](Self::poll) until it says [`Step::Idle`] or fails, and at [`Step::Readable`]
///    call [`read`](Self::read).
/// 2. Send what [`poll_transmit`](Self::poll_transmit) gives until it has no more, also after a
///    failure.
/// 3. Read from the socket into [`receive_buffer`](Self::receive_buffer), and call
///    [`received`](Self::received).
///
/// After [`Step::Connected`], [`seal`](Self::seal) makes records of data. All records must reach
/// the socket in the order in which they were made.
pub struct Client<'a, P: Provider> {
    provider: P,
    handshake: Handshake<'a, P>,
    incoming: Incoming<'a>,
    /// `None` until the ServerHello.
    reading: Option<Direction<P>>,
    writing: Option<Direction<P>>,
    /// What is being sent, and how many of its bytes have been.
    flight: Flight,
    flight_sent: usize,
    /// The secret for what follows the flight.
    after_flight: Option<TrafficSecret>,
    updates: Updates,
    closure: Closure,
    stats: Stats,
}

/// A key, and the sequence number of its next record (section 5.3).
struct Direction<P: Provider> {
    keys: TrafficKeys<P::Cipher>,
    sequence: u64,
}

/// What a call of [`Client::poll`] came to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Step {
    /// There may be more to do. Other tasks can run before the next call.
    Busy,
    /// The server is authenticated, and data can be sent. This comes once. A server that refuses
    /// the client's certificate says so only afterwards.
    Connected,
    /// [`Client::read`] has data. Nothing else happens until all of it has been read.
    Readable,
    /// The server has sent all its data, and closed its side. Every later call says so too.
    Closed,
    /// More bytes are needed from the server.
    Idle,
}

impl<'a, P: Provider> Client<'a, P> {
    /// Draws 64 bytes from `random`, and does nothing costly yet.
    ///
    /// `buffer` holds handshake messages; the crate's front page says how long it must be.
    /// `record` holds one received record, whose plaintext stays there until the next. If it is shorter than [`MAX_RECORD_LEN`] the server is
    /// asked for short records, and the connection fails if a longer one comes.
    pub fn new<G: TryCryptoRng + ?Sized>(
        provider: P,
        mut config: Config<'a>,
        buffer: &'a mut [u8],
        record: &'a mut [u8],
        random: &mut G,
    ) -> Result<Self, ConfigError> {
        require(record.len() >= MIN_RECORD_BUFFER, ConfigError::Buffer)?;
        let room = record.len() - HEADER_LEN - TAG_LEN;
        config.record_size_limit = room.min(config.record_size_limit.into()) as u16;
        let mut client = Self {
            provider,
            handshake: Handshake::new(config, Protocol::Tls, buffer),
            incoming: Incoming::new(record),
            reading: None,
            writing: None,
            flight: &[],
            flight_sent: 0,
            after_flight: None,
            updates: Updates::default(),
            closure: Closure::default(),
            stats: Stats::default(),
        };
        client.handshake.start(&mut client.provider, random)?;
        Ok(client)
    }

    /// Gives the client a certificate, in case the server asks. Call it before the first `poll`.
    pub fn set_identity(&mut self, identity: Identity<'a>) {
        self.handshake.set_identity(identity);
    }

    /// Takes one step: a record, or one costly operation (a key generation, a decapsulation, a
    /// scalar multiplication or a signature).
    ///
    /// # Errors
    /// The connection has ended, and its keys are wiped once the alert has been sent.
    pub fn poll(&mut self) -> Result<Step, Error> {
        let step = self.closure.check().and_then(|()| {
            if !self.handshake.has_work() {
                return self.receive();
            }
            wiping_stack(|| {
                let progress = self.handshake.work(&mut self.provider)?;
                self.follow(progress)
            })
        });
        step.map_err(|error| self.fail(error))
    }

    /// What was agreed, while the server is authenticated and the connection has not failed.
    pub fn session(&self) -> Option<Session<'a>> {
        self.handshake.session()
    }

    /// The counters since this client was made.
    pub fn stats(&self) -> Stats {
        self.stats
    }

    /// Changes the client's keys, and asks the server to change its own. This also happens by
    /// itself, long before a key reaches its limit.
    pub fn update_keys(&mut self) {
        self.updates.start();
    }

    /// Sends `close_notify`, and nothing after it. Data can still be received.
    pub fn close(&mut self) {
        match self.handshake.is_established() {
            true => self.closure.close(),
            false => _ = self.fail(Error::Cancelled),
        }
    }

    /// Does what the handshake asks for.
    #[inline(never)]
    fn follow(&mut self, progress: Progress) -> Result<Step, Error> {
        if !matches!(progress, Progress::Nothing | Progress::Hello(_)) {
            // Section 5.1: a message that changes the keys, or ends a flight, ends its record.
            require(self.incoming.is_drained(), Misbehaviour::UnexpectedMessage)?;
        }
        match progress {
            Progress::Nothing => {}
            Progress::Hello(flight) => self.start_flight(flight, None),
            Progress::Retry => self.start_flight(&[], None),
            Progress::HandshakeKeys(secrets) => {
                self.start_flight(&[], None);
                self.reading = Some(self.direction(secrets.server)?);
                self.writing = Some(self.direction(secrets.client)?);
            }
            Progress::Established(flight, secrets) => {
                self.reading = Some(self.direction(secrets.server)?);
                self.start_flight(flight, Some(secrets.client));
                return Ok(Step::Connected);
            }
            Progress::KeyUpdate { requested } => {
                let old = self.reading.take().ok_or(Misbehaviour::UnexpectedMessage)?;
                self.reading = Some(self.direction(old.keys.secret().next(Protocol::Tls))?);
                self.updates.received(requested);
                self.stats.updates_received = self.stats.updates_received.wrapping_add(1);
            }
        }
        Ok(Step::Busy)
    }

    fn start_flight(&mut self, flight: Flight, then: Option<TrafficSecret>) {
        (self.flight, self.flight_sent, self.after_flight) = (flight, 0, then);
    }

    fn direction(&mut self, secret: TrafficSecret) -> Result<Direction<P>, Error> {
        let aead = self.handshake.terms.aead;
        let keys = TrafficKeys::new(self.provider.cipher(), Protocol::Tls, aead, secret)?;
        Ok(Direction { keys, sequence: 0 })
    }

    /// Ends the connection, keeping only the key under which the alert goes out.
    fn fail(&mut self, error: Error) -> Error {
        let error = self.closure.fail(error);
        self.handshake.abandon();
        self.incoming.discard();
        self.start_flight(&[], None);
        self.reading = None;
        if self.closure.is_silent() {
            self.writing = None;
        }
        error
    }
}

impl<P: Provider> fmt::Debug for Client<'_, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("session", &self.session())
            .field("stats", &self.stats)
            .finish_non_exhaustive()
    }
}
