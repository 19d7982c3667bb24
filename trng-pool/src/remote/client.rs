//! One exchange at a time (RFC 7252 sections 4 and 5), and when to begin the next.

use core::time::Duration;

use rand_core::TryRng;
use zeroize::Zeroize;

use super::coap::{self, Datagram, Kind, Message};
use super::{Config, Event, Failure, Instant};
use crate::profile::Profile;
use crate::{Error, Pool, Sources};

/// Every token begins with this, so that even an answer from before a sleep is told from the
/// application's own data.
const MARK: [u8; 2] = *b"tp";

/// A reading that is less than this many milliseconds old is stale, as when two threads read the
/// clock. An older one shows that the clock has stepped back.
const CLOCK_SLACK: u64 = 1000;

/// A client of an entropy server. The [module](super) has an example.
///
/// # Calling order
///
/// 1. [`poll_transmit`](Self::poll_transmit) until it is empty, then
///    [`poll_event`](Self::poll_event);
/// 2. wait for a datagram to give to [`handle_datagram`](Self::handle_datagram), or for
///    [`next_deadline`](Self::next_deadline).
///
/// A node may turn its radio off whenever the client [`is_idle`](Self::is_idle).
#[derive(Debug)]
pub struct Client {
    config: Config,
    /// Numbers the requests from a random start: 48 bits are the token's, and 16 the message id.
    serial: u64,
    state: State,
    deadline: Instant,
    /// The latest reading of the clock.
    now: Instant,
    /// Refills that have failed since the last good one.
    failures: u8,
    /// An empty message that the server is owed.
    receipt: Option<(Kind, u16)>,
    event: Option<Event>,
}

#[derive(Clone, Copy, Debug)]
enum State {
    Idle,
    Asking {
        retries: u8,
        wait: u32,
    },
    /// The server has promised a separate response (section 5.2.2).
    Acknowledged,
}

impl Client {
    /// A client whose first refill is due at once. Lend it the pool as `rng`.
    ///
    /// The eight bytes drawn become public. They keep the server from taking a request for a
    /// duplicate of one that an earlier client sent in the same session, before a deep sleep.
    ///
    /// # Errors
    /// If the generator fails.
    pub fn new<G: TryRng + ?Sized>(config: Config, rng: &mut G) -> Result<Self, G::Error> {
        Ok(Self {
            config,
            serial: rng.try_next_u64()?,
            state: State::Idle,
            deadline: Instant::ZERO,
            now: Instant::ZERO,
            failures: 0,
            receipt: None,
            event: None,
        })
    }

    /// Runs the timers, and returns the next datagram to send. One that cannot be sent is as good
    /// as lost on the way, and uses up a retry.
    pub fn poll_transmit(&mut self, now: Instant) -> Option<Datagram> {
        let now = self.read_clock(now);
        if let Some((kind, id)) = self.receipt.take() {
            return Some(Datagram::empty(kind, id));
        } else if now < self.deadline {
            return None;
        }
        let (retries, wait) = match self.state {
            State::Idle => {
                self.serial = self.serial.wrapping_add(1);
                (self.config.retries, self.spread(self.config.first_wait, 1))
            }
            State::Asking { retries, wait } if retries > 0 => (retries - 1, wait.saturating_mul(2)),
            _ => {
                self.finish(now, Err(Failure::NoReply), None);
                return None;
            }
        };
        (self.state, self.deadline) = (State::Asking { retries, wait }, now.plus(wait));
        let (id, bytes) = (self.serial as u16, self.config.bytes);
        Some(Datagram::request(id, self.token(), bytes))
    }

    /// Takes a datagram from the server. If it is the answer, its bytes go into `pool`, once.
    ///
    /// Returns whether the datagram was for this client, and has been wiped. Any other is left as
    /// it is, so the application can share the transport.
    pub fn handle_datagram<S: Sources, P: Profile>(
        &mut self,
        now: Instant,
        datagram: &mut [u8],
        pool: &mut Pool<S, P>,
    ) -> bool {
        let bits = u32::from(self.config.bytes) * u32::from(self.config.millibits) / 1000;
        self.handle_datagram_with(now, datagram, |bytes| {
            if bits > 0 {
                return pool.add_trusted_entropy(bytes, bits);
            }
            pool.add_entropy(bytes);
            pool.failure().map_or(Ok(()), Err)
        })
    }

    /// As [`handle_datagram`](Self::handle_datagram), for a pool of some other kind: `absorb` gets
    /// the bytes, and decides what they are worth.
    pub fn handle_datagram_with(
        &mut self,
        now: Instant,
        datagram: &mut [u8],
        absorb: impl FnOnce(&[u8]) -> Result<(), Error>,
    ) -> bool {
        let now = self.read_clock(now);
        let Some(message) = Message::parse(datagram).filter(|it| self.owns(it)) else {
            return false;
        };
        if message.kind == Kind::Confirmable {
            // A duplicate is acknowledged again (section 4.5).
            let kind = match message.has_critical_option {
                true => Kind::Reset,
                false => Kind::Acknowledgement,
            };
            self.receipt = Some((kind, message.id));
        }
        match (self.state, message.code, message.kind) {
            (State::Asking { retries, wait }, coap::EMPTY, Kind::Acknowledgement) => {
                // The server may take about as long as the remaining retries would have.
                self.deadline = now.plus(doubled(wait, retries.saturating_add(1)));
                self.state = State::Acknowledged;
            }
            (State::Asking { .. }, coap::EMPTY, _) => {
                self.finish(now, Err(Failure::Refused(coap::EMPTY)), None);
            }
            (State::Idle, ..) => {}
            _ if message.token != self.token() => {}
            _ => {
                let outcome = self.judge(&message);
                let outcome = outcome.and_then(|()| absorb(message.payload).map_err(Failure::Pool));
                self.finish(now, outcome, message.max_age);
            }
        }
        datagram.zeroize();
        true
    }

    /// How the latest refill ended, once.
    pub fn poll_event(&mut self) -> Option<Event> {
        self.event.take()
    }

    /// When to call [`poll_transmit`](Self::poll_transmit): the next retry or, if the client is
    /// idle, the next refill.
    pub fn next_deadline(&self) -> Instant {
        match self.receipt {
            Some(_) => Instant::ZERO,
            None => self.deadline,
        }
    }

    /// Whether no exchange is under way. Ask after [`poll_transmit`](Self::poll_transmit).
    pub fn is_idle(&self) -> bool {
        matches!(self.state, State::Idle) && self.receipt.is_none()
    }

    /// Makes a refill due now, if it would be `within` this span and the last one did not fail.
    ///
    /// When the radio is on anyway, pass the length of the next sleep, and no wake is spent on
    /// entropy alone. When a pool that lives on a trusted server
    /// [wants entropy](Pool::wants_entropy), pass [`Duration::MAX`].
    pub fn refill_early(&mut self, now: Instant, within: Duration) {
        let now = self.read_clock(now);
        if self.is_idle() && self.failures == 0 && self.deadline <= now + within {
            self.deadline = self.deadline.min(now);
        }
    }

    /// Sets the time of the next refill, unless one is under way. A node that loses its RAM in
    /// sleep stores [`next_deadline`](Self::next_deadline), and gives it to its next client here.
    pub fn set_next_refill(&mut self, at: Instant) {
        if matches!(self.state, State::Idle) {
            self.deadline = at;
        }
    }

    /// The time to act on. If the clock has stepped back, the deadline moves with it.
    fn read_clock(&mut self, now: Instant) -> Instant {
        match self.now.0.saturating_sub(now.0) {
            0 => self.now = now,
            1..CLOCK_SLACK => {}
            step => (self.now, self.deadline.0) = (now, self.deadline.0.saturating_sub(step)),
        }
        self.now
    }

    fn token(&self) -> [u8; 8] {
        let mut token = self.serial.to_be_bytes();
        token[..MARK.len()].copy_from_slice(&MARK);
        token
    }

    fn owns(&self, message: &Message<'_>) -> bool {
        match (message.code, message.kind) {
            (coap::EMPTY, Kind::Acknowledgement | Kind::Reset) => message.id == self.serial as u16,
            (_, Kind::Reset) => false,
            (code, _) => {
                let marked = message.token.len() == 8 && message.token.starts_with(&MARK);
                marked && matches!(code >> 5, 2..=5)
            }
        }
    }

    fn judge(&self, answer: &Message<'_>) -> Result<(), Failure> {
        let as_asked = answer.payload.len() == usize::from(self.config.bytes)
            && matches!(answer.format, None | Some(coap::OCTET_STREAM))
            && (answer.kind != Kind::Acknowledgement || answer.id == self.serial as u16);
        match answer.code {
            _ if answer.has_critical_option => Err(Failure::BadAnswer),
            coap::CONTENT if as_asked => Ok(()),
            coap::CONTENT => Err(Failure::BadAnswer),
            coap::SERVICE_UNAVAILABLE => Err(Failure::Unavailable),
            coap::TOO_MANY_REQUESTS => Err(Failure::RateLimited),
            code => Err(Failure::Refused(code)),
        }
    }

    /// In a refusal, Max-Age is the seconds after which to ask again (section 5.9.3.4).
    fn finish(&mut self, now: Instant, outcome: Result<(), Failure>, max_age: Option<u32>) {
        let (pause, failures, event) = match outcome {
            Ok(()) => (u32::MAX, 0, Event::Refilled),
            Err(why) => {
                let asked = max_age.unwrap_or(0).saturating_mul(1000);
                let pause = doubled(self.config.back_off, self.failures).max(asked);
                (pause, self.failures.saturating_add(1), Event::Failed(why))
            }
        };
        self.deadline = now.plus(self.spread(pause.min(self.config.interval), 3));
        (self.state, self.failures, self.event) = (State::Idle, failures, Some(event));
    }

    /// `span`, and up to 2^-`shift` of it more.
    fn spread(&self, span: u32, shift: u32) -> u32 {
        let fraction = (self.serial as u32).wrapping_mul(0x9e37_79b1);
        span.saturating_add(((u64::from(span >> shift) * u64::from(fraction)) >> 32) as u32)
    }
}

fn doubled(span: u32, times: u8) -> u32 {
    span.saturating_mul(1 << times.min(31))
}
