//! DTLS 1.3 (RFC 9147), over any transport of datagrams.

mod ack;
mod epoch;
mod flight;
mod fragment;
mod receive;
mod record;
mod replay;
mod snapshot;
mod timer;
mod transmit;

use core::fmt;

use rand_core::TryCryptoRng;

use self::ack::Acks;
use self::epoch::{ReadEpoch, WriteEpoch};
use self::flight::Outstanding;
use self::fragment::Position;
pub use self::receive::Datagram;
use self::record::{FIRST_APPLICATION_EPOCH, HANDSHAKE_EPOCH, PLAINTEXT_EPOCH, RecordNumber};
pub use self::snapshot::Retained;
use self::timer::Timer;
use crate::alert::Closure;
use crate::handshake::{ConnectionId, Handshake, Progress};
use crate::provider::Provider;
use crate::schedule::wiping_stack;
use crate::update::Updates;
use crate::wire::Protocol;
use crate::{Config, ConfigError, Error, Identity, Instant, Session, Stats};

/// One DTLS connection. It touches no socket and no clock.
///
/// Each time a datagram arrives or [`next_deadline`](Self::next_deadline) passes:
///
/// 1. Call [`poll`](Self::poll) with the datagram, or with [`Datagram::none`], until it says
///    [`Step::Idle`] or fails.
/// 2. Send what [`poll_transmit`](Self::poll_transmit) gives until it has no more, also after a
///    failure. The same buffer can serve both steps.
///
/// After [`Step::Connected`], [`seal`](Self::seal) makes datagrams of data. They can be lost or
/// reordered, but none is delivered twice.
pub struct Client<'a, P: Provider> {
    provider: P,
    handshake: Handshake<'a, P>,
    /// The newest epoch of the server's, and the one before while it may still be in use.
    reading: Option<ReadEpoch<P::Cipher>>,
    reading_before: Option<ReadEpoch<P::Cipher>>,
    /// The newest epoch of the client's, and epoch 2 while the final flight needs it.
    writing: WriteEpoch<P::Cipher>,
    writing_before: Option<WriteEpoch<P::Cipher>>,
    position: Position,
    acks: Acks,
    next_message_seq: u16,
    flight: Option<Outstanding>,
    /// Runs while anything is awaited from the server.
    timer: Option<Timer>,
    updates: Updates,
    closure: Closure,
    /// The number of the server's `close_notify`.
    closed_at: Option<RecordNumber>,
    /// Whether `poll` has yet to return the error that ended the connection.
    unreported: bool,
    /// The session's age in milliseconds, less the clock's reading. It wraps.
    age_offset: u64,
    stats: Stats,
}

/// What a call of [`Client::poll`] came to.
#[derive(Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Step<'d> {
    /// There may be more to do. Other tasks can run before the next call.
    Busy,
    /// The server is authenticated, and data can be sent. This comes once. A server that refuses
    /// the client's certificate says so only afterwards.
    Connected,
    /// One record's data, decrypted in place in the datagram.
    Data(&'d [u8]),
    /// The server will send no more. This comes once. Data that it sent earlier, and that the
    /// network has held up, can still follow.
    Closed,
    /// The datagram is used up, and nothing else is due.
    Idle,
}

impl<'a, P: Provider> Client<'a, P> {
    /// Draws 64 bytes from `random`, and does nothing costly yet.
    ///
    /// `buffer` holds handshake messages, and a seed until the first `poll`. The crate's front page says how
    /// long it must be.
    pub fn new<G: TryCryptoRng + ?Sized>(
        provider: P,
        config: Config<'a>,
        buffer: &'a mut [u8],
        random: &mut G,
    ) -> Result<Self, ConfigError> {
        let mut client = Self::idle(provider, config, buffer);
        client.handshake.start(&mut client.provider, random)?;
        let room = client.fragment_room();
        client.handshake.fit_first_hello(room);
        Ok(client)
    }

    fn idle(provider: P, config: Config<'a>, buffer: &'a mut [u8]) -> Self {
        Self {
            provider,
            handshake: Handshake::new(config, Protocol::Dtls, buffer),
            reading: None,
            reading_before: None,
            writing: WriteEpoch::PLAINTEXT,
            writing_before: None,
            position: Position::default(),
            acks: Acks::default(),
            next_message_seq: 0,
            flight: None,
            timer: None,
            updates: Updates::default(),
            closure: Closure::default(),
            closed_at: None,
            unreported: false,
            age_offset: 0,
            stats: Stats::default(),
        }
    }

    /// Gives the client a certificate, in case the server asks. Call it before the first `poll`.
    pub fn set_identity(&mut self, identity: Identity<'a>) {
        self.handshake.set_identity(identity);
    }

    /// Takes one step: a record, a timer, or one costly operation (a key generation, a
    /// decapsulation, a scalar multiplication or a signature).
    ///
    /// # Errors
    /// The connection has ended, and its keys are wiped once the alert has been sent. Once the
    /// ServerHello has come, no forged or damaged datagram can cause this, short of 2³² of them
    /// under one key.
    pub fn poll<'d>(
        &mut self,
        now: Instant,
        datagram: &mut Datagram<'d>,
    ) -> Result<Step<'d>, Error> {
        let step = self.closure.check().and_then(|()| self.step(now, datagram));
        let step = step.map_err(|error| self.fail(error));
        self.unreported = false;
        step
    }

    /// When to call [`poll`](Self::poll) and [`poll_transmit`](Self::poll_transmit) if no datagram
    /// comes. It is [`Instant::ZERO`] if they have something to do already.
    pub fn next_deadline(&self) -> Option<Instant> {
        match self.unreported || self.handshake.has_work() || self.has_transmit() {
            true => Some(Instant::ZERO),
            false => self.timer.as_ref().map(Timer::deadline),
        }
    }

    /// What was agreed, while the server is authenticated and the connection has not failed.
    pub fn session(&self) -> Option<Session<'a>> {
        self.handshake.session()
    }

    /// Whether the session is up, and all its handshake messages are sent and acknowledged.
    pub fn is_idle(&self) -> bool {
        self.handshake.is_established()
            && !self.handshake.is_inside_message()
            && self.next_deadline().is_none()
    }

    /// The counters since this client was made or resumed.
    pub fn stats(&self) -> Stats {
        self.stats
    }

    /// Changes the client's keys, and asks the server to change its own. Data can be sent
    /// meanwhile. This also happens by itself, long before a key reaches its limit.
    pub fn update_keys(&mut self) {
        self.updates.start();
    }

    /// Call this when the client's address has changed. If the server has sent a spare connection
    /// id, that is used from now on, so that an observer cannot link the two addresses.
    pub fn address_changed(&mut self) {
        let terms = &mut self.handshake.terms;
        if !terms.spare_id.is_empty() {
            terms.connection_id = core::mem::replace(&mut terms.spare_id, ConnectionId::NONE);
        }
    }

    /// Sends `close_notify`, once the final flight has been acknowledged. It is not repeated, and
    /// not even an ACK follows it. Data can still be received.
    pub fn close(&mut self) {
        match self.handshake.is_established() {
            true => self.closure.close(),
            false => _ = self.fail(Error::Cancelled),
        }
    }

    fn step<'d>(&mut self, now: Instant, datagram: &mut Datagram<'d>) -> Result<Step<'d>, Error> {
        if self.handshake.has_work() {
            return wiping_stack(|| {
                let progress = self.handshake.work(&mut self.provider)?;
                self.follow(now, progress)
            });
        }
        if let Some(step) = self.receive(now, datagram)? {
            return Ok(step);
        }
        match self.timer.as_mut().map(|timer| timer.poll(now)) {
            Some(Ok(true)) => self.recover(),
            // A server that has closed owes no acknowledgement.
            Some(Err(_)) if self.closure.is_read_closed() => self.end_flight()?,
            Some(Err(error)) => return Err(error),
            _ => {}
        }
        Ok(Step::Idle)
    }

    /// Does what the handshake asks for.
    #[inline(never)]
    fn follow(&mut self, now: Instant, progress: Progress) -> Result<Step<'static>, Error> {
        let (cipher, aead) = (self.provider.cipher(), self.handshake.terms.aead);
        match progress {
            Progress::Nothing => {}
            Progress::Hello(flight) => self.start_flight(flight)?,
            // Section 7: a reply acknowledges the whole flight that it answers.
            Progress::Retry => (self.flight, self.acks) = (None, Acks::default()),
            Progress::HandshakeKeys(secrets) => {
                self.flight = None;
                // A ServerHello can be forged so early that no ClientHello has started the timer.
                let config = self.handshake.config();
                self.timer.get_or_insert_with(|| Timer::start(now, config));
                self.reading = Some(ReadEpoch::new(
                    cipher,
                    aead,
                    HANDSHAKE_EPOCH,
                    secrets.server,
                )?);
                self.writing = WriteEpoch::new(cipher, aead, HANDSHAKE_EPOCH, secrets.client)?;
            }
            Progress::Established(flight, secrets) => {
                let epoch = FIRST_APPLICATION_EPOCH;
                let reading = ReadEpoch::new(cipher, aead, epoch, secrets.server)?;
                let writing = WriteEpoch::new(cipher, aead, epoch, secrets.client)?;
                self.start_flight(flight)?;
                self.reading_before = self.reading.replace(reading);
                self.writing_before = Some(core::mem::replace(&mut self.writing, writing));
                self.acks = Acks::default();
                self.age_offset = now.as_millis().wrapping_neg();
                return Ok(Step::Connected);
            }
            Progress::KeyUpdate { requested } => {
                self.update_reading()?;
                self.updates.received(requested);
            }
        }
        Ok(Step::Busy)
    }

    /// Something was lost: the client's flight, or else a part of the server's.
    fn recover(&mut self) {
        match &mut self.flight {
            Some(flight) => flight.retransmit(),
            None if self.handshake.config().partial_acks => self.acks.request(),
            None => {}
        }
    }

    fn is_in_the_clear(&self) -> bool {
        self.writing.number == PLAINTEXT_EPOCH
    }

    /// Ends the connection, keeping only the key under which the alert goes out.
    fn fail(&mut self, error: Error) -> Error {
        self.unreported |= self.closure.check().is_ok();
        let error = self.closure.fail(error);
        self.handshake.abandon();
        (self.reading, self.reading_before, self.writing_before) = (None, None, None);
        (self.flight, self.timer) = (None, None);
        if self.closure.is_silent() {
            self.writing.keys = None;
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
