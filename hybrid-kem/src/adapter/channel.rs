//! A pump in an async task.

#![allow(
    clippy::type_complexity,
    reason = "aliases would only hide the results"
)]

use core::convert::Infallible;
use core::fmt;

use embassy_futures::select::{Either, select};
use embassy_futures::yield_now;
use rand_core::TryCryptoRng;

use super::stack::Step;
use super::{Error, Polled, Pump};
use crate::provider::Provider;
use crate::storage::{Fixed, Storage};
use crate::{Address, Endpoint, Event, Instant, Layer, Link, NodeId, RekeyPolicy};

/// A [`Link`] on a [`Transport`], for any executor. See [`ChannelOf`] for its methods.
pub type Channel<'a, 'k, T, C, P, R = (), const KEYS: usize = 2, L = ()> =
    ChannelOf<'a, Link<'k, P, R, KEYS>, T, C, L>;

/// A [`Pump`] that waits on a [`Transport`] and a [`Clock`], for a [`Link`] or an [`Endpoint`].
///
/// The node makes progress only inside [`poll`](Self::poll), [`next`](Self::next) and their
/// `until_idle` forms, so spend the task's waiting time there.
///
/// # Cancel safety
///
/// Every call may be dropped at any await, as by `select`. The state lives in the channel, never in
/// a future: nothing received is lost, and no datagram is sent twice or in part.
pub struct ChannelOf<'a, N, T, C, L = ()> {
    node: &'a mut N,
    pump: Pump<'a, L>,
    transport: T,
    clock: C,
}

/// A [`Link`] or an [`Endpoint`].
pub trait Node<'k> {
    /// The endpoint's algorithms.
    type Provider: Provider + 'k;
    /// Its storage.
    type Storage: Storage;
    /// Its rekey policy.
    type Policy: RekeyPolicy;

    /// The endpoint.
    fn as_endpoint(&mut self) -> &mut Endpoint<'k, Self::Provider, Self::Storage, Self::Policy>;
}

/// Datagrams for a [`Channel`]. Both futures must be safe to drop at any await.
#[allow(async_fn_in_trait, reason = "firmware executors need no `Send` bound")]
pub trait Transport {
    /// How the medium fails.
    type Error;

    /// Sends one datagram. If this is dropped, the next call is for the same datagram.
    ///
    /// The channel receives nothing meanwhile, so sending must not wait for this node to read.
    async fn send(&mut self, to: Address, datagram: &[u8]) -> Result<(), Self::Error>;

    /// The source and length of the next datagram that fits. Every call gets the same `buffer`,
    /// untouched while a datagram is incomplete.
    async fn receive(&mut self, buffer: &mut [u8]) -> Result<(Address, usize), Self::Error>;

    /// Waits until all that was sent has left the device.
    async fn drain(&mut self) {}
}

/// A monotonic clock for a [`Channel`].
#[allow(async_fn_in_trait, reason = "firmware executors need no `Send` bound")]
pub trait Clock {
    /// The time.
    fn now(&self) -> Instant;

    /// Completes once [`now`](Self::now) has reached `deadline`, which may be arbitrarily far off.
    async fn wait_until(&self, deadline: Instant);
}

/// A [`Polled`] for a link, which has only one peer to speak of.
#[non_exhaustive]
pub enum Incoming<'a, E = Infallible> {
    /// The data of a plain record, which may be empty.
    Data(&'a mut [u8]),
    /// A change in the link.
    Event(Event),
    /// An event of the layer above the link.
    Layer(E),
    /// No exchange is under way and everything has been sent: the time to
    /// [suspend](Link::suspend). Only [`Channel::next_until_idle`] returns this.
    Idle,
}

impl<'a, 'k, N: Node<'k>, T: Transport, C: Clock> ChannelOf<'a, N, T, C> {
    /// Joins a configured node to a transport. `rx` and `tx` are each as long as the node's MTU.
    pub const fn new(
        node: &'a mut N,
        transport: T,
        clock: C,
        rx: &'a mut [u8],
        tx: &'a mut [u8],
    ) -> Self {
        Self {
            node,
            pump: Pump::new(rx, tx),
            transport,
            clock,
        }
    }

    /// Also runs `layer`, which may be owned or borrowed.
    pub fn with_layer<L: Layer>(self, layer: L) -> ChannelOf<'a, N, T, C, L> {
        ChannelOf {
            node: self.node,
            pump: self.pump.with_layer(layer),
            transport: self.transport,
            clock: self.clock,
        }
    }
}

impl<'k, N: Node<'k>, T: Transport, C: Clock, L: Layer> ChannelOf<'_, N, T, C, L> {
    /// The layer.
    pub fn layer(&self) -> &L {
        self.pump.layer()
    }

    /// The layer, to give it data or take data from it.
    pub fn layer_mut(&mut self) -> &mut L {
        self.pump.layer_mut()
    }

    /// The data of the plain record that was returned last, which had this length, for a caller that
    /// could not keep the borrow. The next call that runs the node overwrites it.
    #[doc(hidden)]
    pub fn last_data(&self, len: usize) -> &[u8] {
        let data = self.pump.rx.get(crate::HEADER_LEN..);
        data.and_then(|it| it.get(..len)).unwrap_or_default()
    }

    /// The node and the layer together, as for suspending both.
    pub fn parts_mut(&mut self) -> (&mut N, &mut L) {
        (self.node, self.pump.layer_mut())
    }

    /// Seals `data` as one plain record and sends it, on a paced medium once that is free. If this
    /// is dropped, either the record was not made, or the next call on the channel sends it.
    ///
    /// # Errors
    /// If the transport fails, or as for [`Endpoint::seal`].
    pub async fn send_to(&mut self, peer: NodeId, data: &[u8]) -> Result<(), Error<T::Error>> {
        self.flush().await.map_err(Error::Medium)?;
        if let Some(free) = self.node.as_endpoint().ready_at() {
            self.clock.wait_until(free).await;
        }
        let (endpoint, now) = (self.node.as_endpoint(), self.clock.now());
        self.pump
            .seal(endpoint, now, peer, data)
            .map_err(Error::Send)?;
        self.flush().await.map_err(Error::Medium)
    }

    /// Runs the node until it has data or an event. Other tasks get a turn after each datagram and
    /// each KEM or signature operation. Dropped datagrams are only counted.
    ///
    /// # Errors
    /// If the transport or the generator fails, or the sending buffer is under
    /// [`MIN_MTU`](crate::MIN_MTU).
    pub fn poll<G: TryCryptoRng + ?Sized>(
        &mut self,
        rng: &mut G,
    ) -> impl Future<Output = Result<Polled<'_, L::Event>, Error<T::Error, G::Error>>> {
        self.run(rng, false, |polled| polled)
    }

    /// As [`poll`](Self::poll), but returns [`Polled::Idle`] where that would wait with nothing
    /// under way. With a peer out of reach that can take long; bound it with a timer.
    ///
    /// # Errors
    /// As for `poll`.
    pub fn poll_until_idle<G: TryCryptoRng + ?Sized>(
        &mut self,
        rng: &mut G,
    ) -> impl Future<Output = Result<Polled<'_, L::Event>, Error<T::Error, G::Error>>> {
        self.run(rng, true, |polled| polled)
    }

    async fn run<'s, G: TryCryptoRng + ?Sized, O>(
        &'s mut self,
        rng: &mut G,
        until_idle: bool,
        present: impl FnOnce(Polled<'s, L::Event>) -> O,
    ) -> Result<O, Error<T::Error, G::Error>> {
        let step = loop {
            let (endpoint, now) = (self.node.as_endpoint(), self.clock.now());
            if let Some(event) = self.pump.poll_event(endpoint, now) {
                break Step::Other(event);
            }
            self.pump.refill(endpoint, now).map_err(Error::Send)?;
            if let Some((to, datagram)) = self.pump.pending() {
                // Keys expire on time even while the medium is stuck.
                let deadline = endpoint.next_deadline().unwrap_or(Instant::NEVER);
                let sending = self.transport.send(to, datagram);
                if let Either::First(sent) = select(sending, self.clock.wait_until(deadline)).await
                {
                    self.pump.release(self.node.as_endpoint());
                    sent.map_err(Error::Medium)?;
                }
            } else if self.pump.work(endpoint, now, rng).map_err(Error::Random)? {
                // The next turn sends what the work made.
            } else if let Some(event) = self.pump.stack.poll_event(endpoint) {
                break Step::Other(event);
            } else if until_idle && endpoint.is_idle() && self.pump.layer().is_idle() {
                self.transport.drain().await;
                break Step::Other(Polled::Idle);
            } else {
                let deadline = self.pump.next_deadline(endpoint).unwrap_or(Instant::NEVER);
                let receiving = self.transport.receive(self.pump.rx);
                let arrival = select(receiving, self.clock.wait_until(deadline)).await;
                if let Either::First(arrival) = arrival {
                    let (from, len) = arrival.map_err(Error::Medium)?;
                    let (endpoint, now) = (self.node.as_endpoint(), self.clock.now());
                    if let data @ Step::Data(..) = self.pump.open(endpoint, now, from, len) {
                        break data;
                    }
                }
            }
            yield_now().await;
        };
        Ok(present(step.borrow(self.pump.rx)))
    }

    async fn flush(&mut self) -> Result<(), T::Error> {
        let Some((to, datagram)) = self.pump.pending() else {
            return Ok(());
        };
        let outcome = self.transport.send(to, datagram).await;
        self.pump.release(self.node.as_endpoint());
        outcome
    }
}

impl<'k, T: Transport, C: Clock, P: Provider, R: RekeyPolicy, const KEYS: usize, L: Layer>
    Channel<'_, 'k, T, C, P, R, KEYS, L>
{
    /// The link, for its session and counters.
    pub fn link(&self) -> &Link<'k, P, R, KEYS> {
        self.node
    }

    /// The link, to ask for a rekey, close it or suspend it.
    pub fn link_mut(&mut self) -> &mut Link<'k, P, R, KEYS> {
        self.node
    }

    /// [`send_to`](Self::send_to) the link's peer.
    ///
    /// # Errors
    /// As for `send_to`.
    pub fn send(&mut self, data: &[u8]) -> impl Future<Output = Result<(), Error<T::Error>>> {
        self.send_to(self.node.peer(), data)
    }

    /// [`poll`](Self::poll) without the peer's id.
    ///
    /// # Errors
    /// As for `poll`.
    pub fn next<G: TryCryptoRng + ?Sized>(
        &mut self,
        rng: &mut G,
    ) -> impl Future<Output = Result<Incoming<'_, L::Event>, Error<T::Error, G::Error>>> {
        self.run(rng, false, Incoming::of)
    }

    /// [`poll_until_idle`](Self::poll_until_idle) without the peer's id.
    ///
    /// # Errors
    /// As for `poll`.
    pub fn next_until_idle<G: TryCryptoRng + ?Sized>(
        &mut self,
        rng: &mut G,
    ) -> impl Future<Output = Result<Incoming<'_, L::Event>, Error<T::Error, G::Error>>> {
        self.run(rng, true, Incoming::of)
    }
}

impl<'a, E> Incoming<'a, E> {
    fn of(polled: Polled<'a, E>) -> Self {
        match polled {
            Polled::Data(_, data) => Self::Data(data),
            Polled::Event(_, event) => Self::Event(event),
            Polled::Layer(_, event) => Self::Layer(event),
            // A channel goes round again after the first two, and so reports only the last.
            Polled::Dropped(..) | Polled::Busy | Polled::Idle => Self::Idle,
        }
    }
}

impl<'k, P: Provider + 'k, R: RekeyPolicy, const KEYS: usize> Node<'k> for Link<'k, P, R, KEYS> {
    type Provider = P;
    type Storage = Fixed<1, 1, KEYS>;
    type Policy = R;

    fn as_endpoint(&mut self) -> &mut Endpoint<'k, P, Self::Storage, R> {
        self.endpoint_mut()
    }
}

impl<'k, P: Provider + 'k, S: Storage, R: RekeyPolicy> Node<'k> for Endpoint<'k, P, S, R> {
    type Provider = P;
    type Storage = S;
    type Policy = R;

    fn as_endpoint(&mut self) -> &mut Self {
        self
    }
}

impl<N: fmt::Debug, T, C, L> fmt::Debug for ChannelOf<'_, N, T, C, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Channel")
            .field("node", &self.node)
            .finish_non_exhaustive()
    }
}

impl<E: fmt::Debug> fmt::Debug for Incoming<'_, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Data(data) => write!(f, "Data({} bytes)", data.len()),
            Self::Event(event) => write!(f, "Event({event:?})"),
            Self::Layer(event) => write!(f, "Layer({event:?})"),
            Self::Idle => f.write_str("Idle"),
        }
    }
}
