//! An endpoint in a polling loop.

use core::fmt;

use rand_core::TryCryptoRng;

use super::{Error, GENERATOR_REST_MILLIS};
use crate::provider::Provider;
use crate::storage::Storage;
use crate::{Address, Endpoint, Event, Instant, NodeId, RekeyPolicy, Transmit};

/// Moves datagrams between an [`Endpoint`] and a [`Port`], a bounded step at a time. It borrows
/// both for each call, as `smoltcp` wants. For a link, pass [`Link::endpoint_mut`](crate::Link::endpoint_mut).
pub struct Pump<'a> {
    pub(super) rx: &'a mut [u8],
    pub(super) tx: &'a mut [u8],
    /// The datagram in `tx` that the medium has yet to take.
    pub(super) pending: Option<Transmit>,
    work_at: Instant,
}

/// Datagrams without waiting.
pub trait Port {
    /// How the medium fails.
    type Error;

    /// Sends one datagram, or returns false if there is no room for it yet.
    fn try_send(&mut self, to: Address, datagram: &[u8]) -> Result<bool, Self::Error>;

    /// The source and length of the next datagram, if one has arrived. One that does not fit is
    /// discarded. Every call gets the same `buffer`, untouched while a datagram is incomplete.
    fn try_receive(&mut self, buffer: &mut [u8]) -> Result<Option<(Address, usize)>, Self::Error>;

    /// Whether the last [`try_receive`](Self::try_receive) gave up with input still waiting, to
    /// bound its time. The [`Pump`] is then not idle.
    fn has_more(&self) -> bool {
        false
    }
}

/// What one step of a [`Pump`] came to.
#[non_exhaustive]
pub enum Polled<'a> {
    /// Data from an authenticated peer.
    Data(NodeId, &'a mut [u8]),
    /// A change in the link to a peer.
    Event(NodeId, Event),
    /// Something was done. Poll again.
    Busy,
    /// Nothing more can be done until the port has a datagram or room for one, or until
    /// [`Pump::next_deadline`].
    Idle,
}

impl<'a> Pump<'a> {
    /// A pump with these buffers for receiving and sending, each as long as the configured MTU.
    pub const fn new(rx: &'a mut [u8], tx: &'a mut [u8]) -> Self {
        Self {
            rx,
            tx,
            pending: None,
            work_at: Instant::ZERO,
        }
    }

    /// Runs the timers, then reports an event, or else does at most one KEM or signature
    /// operation, sends one datagram and receives one. Call it until it is [`Polled::Idle`].
    ///
    /// # Errors
    /// If the port or the generator fails, or the sending buffer is under
    /// [`MIN_MTU`](crate::MIN_MTU).
    pub fn poll<P: Provider, S: Storage, R: RekeyPolicy, T: Port, G: TryCryptoRng + ?Sized>(
        &mut self,
        endpoint: &mut Endpoint<'_, P, S, R>,
        port: &mut T,
        now: Instant,
        rng: &mut G,
    ) -> Result<Polled<'_>, Error<T::Error, G::Error>> {
        endpoint.handle_timeout(now);
        if let Some((peer, event)) = endpoint.poll_event() {
            return Ok(Polled::Event(peer, event));
        }
        let worked = self.work(endpoint, now, rng).map_err(Error::Random)?;
        if self.pending.is_none() {
            self.pending = endpoint.poll_transmit(now, self.tx).map_err(Error::Send)?;
        }
        let sent = self.pending.is_some() && self.flush(port).map_err(Error::Medium)?;
        let Some((from, len)) = port.try_receive(self.rx).map_err(Error::Medium)? else {
            return Ok(if worked || sent || port.has_more() {
                Polled::Busy
            } else {
                Polled::Idle
            });
        };
        let datagram = self.rx.get_mut(..len).unwrap_or_default();
        // The endpoint counts what it drops.
        Ok(match endpoint.handle_datagram(now, from, datagram) {
            Ok(Some(received)) => Polled::Data(received.peer, received.data),
            Ok(None) | Err(_) => Polled::Busy,
        })
    }

    /// Seals `data` as one record and sends it, now or in a later [`poll`](Self::poll).
    ///
    /// # Errors
    /// If the port is full or fails, or as for [`Endpoint::seal`].
    pub fn send<P: Provider, S: Storage, R: RekeyPolicy, T: Port>(
        &mut self,
        endpoint: &mut Endpoint<'_, P, S, R>,
        port: &mut T,
        now: Instant,
        peer: NodeId,
        data: &[u8],
    ) -> Result<(), Error<T::Error>> {
        if !self.flush(port).map_err(Error::Medium)? {
            return Err(Error::Full);
        }
        let record = endpoint.seal(now, peer, data, self.tx);
        self.pending = Some(record.map_err(Error::Send)?);
        self.flush(port).map(drop).map_err(Error::Medium)
    }

    /// When to poll again if the port stays quiet.
    pub fn next_deadline<P: Provider, S: Storage, R: RekeyPolicy>(
        &self,
        endpoint: &Endpoint<'_, P, S, R>,
    ) -> Option<Instant> {
        match (endpoint.next_deadline(), endpoint.has_work()) {
            (timer, false) => timer,
            (timer, true) => Some(timer.unwrap_or(Instant::NEVER).min(self.work_at)),
        }
    }

    /// Returns whether there was any to do.
    pub(super) fn work<P: Provider, S: Storage, R: RekeyPolicy, G: TryCryptoRng + ?Sized>(
        &mut self,
        endpoint: &mut Endpoint<'_, P, S, R>,
        now: Instant,
        rng: &mut G,
    ) -> Result<bool, G::Error> {
        // If more than a whole rest is left, the clock has begun again after a sleep.
        let left = self.work_at.as_millis().wrapping_sub(now.as_millis());
        if (1..=GENERATOR_REST_MILLIS).contains(&left) || !endpoint.has_work() {
            return Ok(false);
        }
        let outcome = endpoint.work(now, rng);
        if outcome.is_err() {
            self.work_at = now.plus(GENERATOR_REST_MILLIS);
        }
        outcome.map(|_| true)
    }

    /// Returns whether `tx` is free.
    fn flush<T: Port>(&mut self, port: &mut T) -> Result<bool, T::Error> {
        if let Some(transmit) = self.pending.take()
            && !port.try_send(transmit.to, self.tx.get(..transmit.len).unwrap_or_default())?
        {
            self.pending = Some(transmit);
        }
        Ok(self.pending.is_none())
    }
}

impl fmt::Debug for Pump<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pump")
            .field("pending", &self.pending)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Polled<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Data(peer, data) => write!(f, "Data({peer}, {} bytes)", data.len()),
            Self::Event(peer, event) => write!(f, "Event({peer}, {event:?})"),
            Self::Busy => f.write_str("Busy"),
            Self::Idle => f.write_str("Idle"),
        }
    }
}
