//! An endpoint in a polling loop.

use core::fmt;

use rand_core::TryCryptoRng;

use super::stack::{Stack, Step, earlier};
use super::{Error, Polled};
use crate::provider::Provider;
use crate::storage::Storage;
use crate::{Address, Endpoint, Instant, Layer, NodeId, RekeyPolicy, SendError, Transmit};

/// Moves datagrams between an [`Endpoint`] and a [`Port`], a bounded step at a time. It borrows
/// both for each call, as `smoltcp` wants. For a link, pass [`Link::endpoint_mut`](crate::Link::endpoint_mut).
pub struct Pump<'a, L = ()> {
    pub(super) stack: Stack<L>,
    pub(super) rx: &'a mut [u8],
    tx: &'a mut [u8],
    /// The datagram in `tx` that the medium has yet to take.
    pending: Option<Transmit>,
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

impl<'a> Pump<'a> {
    /// A pump with these buffers for receiving and sending, each as long as the configured MTU.
    pub const fn new(rx: &'a mut [u8], tx: &'a mut [u8]) -> Self {
        Self {
            stack: Stack::new(()),
            rx,
            tx,
            pending: None,
        }
    }

    /// Also runs `layer`, which may be owned or borrowed.
    pub const fn with_layer<L: Layer>(self, layer: L) -> Pump<'a, L> {
        Pump {
            stack: Stack::new(layer),
            rx: self.rx,
            tx: self.tx,
            pending: self.pending,
        }
    }
}

impl<L: Layer> Pump<'_, L> {
    /// The layer.
    pub fn layer(&self) -> &L {
        &self.stack.layer
    }

    /// The layer, to give it data or take data from it. Poll afterwards.
    pub fn layer_mut(&mut self) -> &mut L {
        &mut self.stack.layer
    }

    /// Runs the timers, then reports an event, or else does at most one KEM or signature
    /// operation, sends one datagram and receives one. Call it until it is [`Polled::Idle`].
    ///
    /// # Errors
    /// If the port or the generator fails, or the sending buffer is under
    /// [`MIN_MTU`](crate::MIN_MTU).
    #[allow(clippy::type_complexity, reason = "an alias would only hide it")]
    pub fn poll<P: Provider, S: Storage, R: RekeyPolicy, T: Port, G: TryCryptoRng + ?Sized>(
        &mut self,
        endpoint: &mut Endpoint<'_, P, S, R>,
        port: &mut T,
        now: Instant,
        rng: &mut G,
    ) -> Result<Polled<'_, L::Event>, Error<T::Error, G::Error>> {
        if let Some(event) = self.poll_event(endpoint, now) {
            return Ok(event);
        }
        let worked = self.work(endpoint, now, rng).map_err(Error::Random)?;
        self.refill(endpoint, now).map_err(Error::Send)?;
        let sent = self.pending.is_some() && self.flush(endpoint, port).map_err(Error::Medium)?;
        Ok(match port.try_receive(self.rx).map_err(Error::Medium)? {
            Some((from, len)) => self.open(endpoint, now, from, len).borrow(self.rx),
            None if worked || sent || port.has_more() => Polled::Busy,
            None => self.stack.poll_event(endpoint).unwrap_or(Polled::Idle),
        })
    }

    /// Seals `data` as one plain record and sends it, now or in a later [`poll`](Self::poll). Until
    /// the port has taken it, the link is not [idle](crate::Link::is_idle).
    ///
    /// # Errors
    /// If the port is full or fails, or as for [`Endpoint::seal`]. On a paced medium that includes
    /// [`SendError::Busy`], until [`Endpoint::ready_at`].
    pub fn send<P: Provider, S: Storage, R: RekeyPolicy, T: Port>(
        &mut self,
        endpoint: &mut Endpoint<'_, P, S, R>,
        port: &mut T,
        now: Instant,
        peer: NodeId,
        data: &[u8],
    ) -> Result<(), Error<T::Error>> {
        if !self.flush(endpoint, port).map_err(Error::Medium)? {
            return Err(Error::Full);
        }
        self.seal(endpoint, now, peer, data).map_err(Error::Send)?;
        self.flush(endpoint, port).map(drop).map_err(Error::Medium)
    }

    /// When to poll again if the port stays quiet.
    // Not inlined: a driver's frame lies under every KEM operation.
    #[inline(never)]
    pub fn next_deadline<P: Provider, S: Storage, R: RekeyPolicy>(
        &self,
        endpoint: &Endpoint<'_, P, S, R>,
    ) -> Option<Instant> {
        let stack = &self.stack;
        earlier(stack.next_timer(endpoint), stack.next_work(endpoint))
    }

    /// Returns whether `tx` is free.
    fn flush<P: Provider, S: Storage, R: RekeyPolicy, T: Port>(
        &mut self,
        endpoint: &mut Endpoint<'_, P, S, R>,
        port: &mut T,
    ) -> Result<bool, T::Error> {
        let Some((to, datagram)) = self.pending() else {
            return Ok(true);
        };
        let outcome = port.try_send(to, datagram);
        if !matches!(outcome, Ok(false)) {
            self.release(endpoint);
        }
        outcome
    }
}

/// The steps of a poll, between which a [`Channel`](super::Channel) waits.
impl<L: Layer> Pump<'_, L> {
    /// Runs the timers, and returns the next event.
    pub(super) fn poll_event<P: Provider, S: Storage, R: RekeyPolicy>(
        &mut self,
        endpoint: &mut Endpoint<'_, P, S, R>,
        now: Instant,
    ) -> Option<Polled<'static, L::Event>> {
        self.stack.handle_timeout(endpoint, now);
        self.stack.poll_event(endpoint)
    }

    /// Does one piece of work, and returns whether there was any.
    pub(super) fn work<P: Provider, S: Storage, R: RekeyPolicy, G: TryCryptoRng + ?Sized>(
        &mut self,
        endpoint: &mut Endpoint<'_, P, S, R>,
        now: Instant,
        rng: &mut G,
    ) -> Result<bool, G::Error> {
        self.stack.work(endpoint, now, rng, |endpoint, rng| {
            endpoint.work(now, rng).map(|_| true)
        })
    }

    /// Puts the next datagram in `tx`, if that is free.
    pub(super) fn refill<P: Provider, S: Storage, R: RekeyPolicy>(
        &mut self,
        endpoint: &mut Endpoint<'_, P, S, R>,
        now: Instant,
    ) -> Result<(), SendError> {
        if self.pending.is_none() {
            self.pending = self.stack.poll_transmit(endpoint, now, self.tx)?;
            endpoint.set_unsent(self.pending.is_some());
        }
        Ok(())
    }

    /// The datagram that waits for the medium.
    pub(super) fn pending(&self) -> Option<(Address, &[u8])> {
        let transmit = self.pending?;
        Some((transmit.to, self.tx.get(..transmit.len)?))
    }

    /// Frees `tx`, once the medium has taken the datagram or has failed.
    pub(super) fn release<P: Provider, S: Storage, R: RekeyPolicy>(
        &mut self,
        endpoint: &mut Endpoint<'_, P, S, R>,
    ) {
        endpoint.set_unsent(false);
        self.pending = None;
    }

    // `seal` and `open` are not inlined, so that their frames are off the stack during KEM work.
    #[inline(never)]
    pub(super) fn seal<P: Provider, S: Storage, R: RekeyPolicy>(
        &mut self,
        endpoint: &mut Endpoint<'_, P, S, R>,
        now: Instant,
        peer: NodeId,
        data: &[u8],
    ) -> Result<(), SendError> {
        self.pending = Some(endpoint.seal(now, peer, data, self.tx)?);
        endpoint.set_unsent(true);
        Ok(())
    }

    /// Takes the datagram of `len` bytes in `rx`.
    #[inline(never)]
    pub(super) fn open<P: Provider, S: Storage, R: RekeyPolicy>(
        &mut self,
        endpoint: &mut Endpoint<'_, P, S, R>,
        now: Instant,
        from: Address,
        len: usize,
    ) -> Step<L::Event> {
        self.stack
            .handle_datagram(endpoint, now, from, self.rx, 0..len)
    }
}

impl<L> fmt::Debug for Pump<'_, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pump")
            .field("pending", &self.pending)
            .finish_non_exhaustive()
    }
}
