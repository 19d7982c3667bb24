//! A link in an async task.

use core::fmt;
use core::future::poll_fn;
use core::pin::pin;
use core::task::Poll;

use rand_core::TryCryptoRng;

use super::{Error, Pump};
use crate::provider::Provider;
use crate::{Address, Event, HEADER_LEN, Instant, Link, RekeyPolicy, SendError};

/// A [`Link`] on a [`Transport`], for any executor.
///
/// The link makes progress only inside [`next`](Self::next) and
/// [`next_until_idle`](Self::next_until_idle), so spend the task's waiting time there.
///
/// # Cancel safety
///
/// Every call may be dropped at any await, as by `select`. The state lives in the channel, never in
/// a future: nothing received is lost, and no datagram is sent twice or in part.
pub struct Channel<'a, 'k, T, C, P: Provider, R = (), const KEYS: usize = 2> {
    link: &'a mut Link<'k, P, R, KEYS>,
    pump: Pump<'a>,
    transport: T,
    clock: C,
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

/// What a [`Channel`] has for the application.
#[non_exhaustive]
pub enum Incoming<'a> {
    /// Data from the peer, which may be empty.
    Data(&'a mut [u8]),
    /// A change in the link.
    Event(Event),
    /// No exchange is under way and everything has been sent: the time to
    /// [suspend](Link::suspend). Only [`Channel::next_until_idle`] returns this.
    Idle,
}

impl<'a, 'k, T: Transport, C: Clock, P: Provider, R: RekeyPolicy, const KEYS: usize>
    Channel<'a, 'k, T, C, P, R, KEYS>
{
    /// Joins a configured link to a transport. `rx` and `tx` are each as long as the link's MTU.
    pub const fn new(
        link: &'a mut Link<'k, P, R, KEYS>,
        transport: T,
        clock: C,
        rx: &'a mut [u8],
        tx: &'a mut [u8],
    ) -> Self {
        Self {
            link,
            pump: Pump::new(rx, tx),
            transport,
            clock,
        }
    }

    /// The link, for its session and counters.
    pub fn link(&self) -> &Link<'k, P, R, KEYS> {
        self.link
    }

    /// The link, to ask for a rekey, close it or suspend it.
    pub fn link_mut(&mut self) -> &mut Link<'k, P, R, KEYS> {
        self.link
    }

    /// Seals `data` as one record and sends it. If this is dropped, either the record was not
    /// made, or the next call on the channel sends it.
    ///
    /// # Errors
    /// If the transport fails, or as for [`Link::seal`].
    pub async fn send(&mut self, data: &[u8]) -> Result<(), Error<T::Error>> {
        self.flush().await.map_err(Error::Medium)?;
        self.seal(data).map_err(Error::Send)?;
        self.flush().await.map_err(Error::Medium)
    }

    /// Runs the link until it has data or an event. Other tasks get a turn after each datagram and
    /// each KEM or signature operation.
    ///
    /// # Errors
    /// If the transport or the generator fails, or the sending buffer is under
    /// [`MIN_MTU`](crate::MIN_MTU).
    pub fn next<G: TryCryptoRng + ?Sized>(
        &mut self,
        rng: &mut G,
    ) -> impl Future<Output = Result<Incoming<'_>, Error<T::Error, G::Error>>> {
        self.run(rng, false)
    }

    /// As [`next`](Self::next), but returns [`Incoming::Idle`] where that would wait with nothing
    /// under way. With the peer out of reach that can take long; bound it with a timer.
    ///
    /// # Errors
    /// As for `next`.
    pub fn next_until_idle<G: TryCryptoRng + ?Sized>(
        &mut self,
        rng: &mut G,
    ) -> impl Future<Output = Result<Incoming<'_>, Error<T::Error, G::Error>>> {
        self.run(rng, true)
    }

    async fn run<G: TryCryptoRng + ?Sized>(
        &mut self,
        rng: &mut G,
        until_idle: bool,
    ) -> Result<Incoming<'_>, Error<T::Error, G::Error>> {
        let len = loop {
            let now = self.clock.now();
            self.link.handle_timeout(now);
            if let Some(event) = self.link.poll_event() {
                return Ok(Incoming::Event(event));
            }
            if self.pump.pending.is_none() {
                let transmit = self.link.poll_transmit(now, self.pump.tx);
                self.pump.pending = transmit.map_err(Error::Send)?;
            }
            if let Some(transmit) = self.pump.pending {
                // Keys expire on time even while the medium is stuck.
                let deadline = self.link.next_deadline();
                let datagram = self.pump.tx.get(..transmit.len).unwrap_or_default();
                let sending = pin!(self.transport.send(transmit.to, datagram));
                if let Some(outcome) = before(&self.clock, deadline, sending).await {
                    self.pump.pending = None;
                    outcome.map_err(Error::Medium)?;
                }
            } else if self
                .pump
                .work(self.link.endpoint_mut(), now, rng)
                .map_err(Error::Random)?
            {
                // The next turn sends what the work made.
            } else if until_idle && self.link.is_idle() {
                self.transport.drain().await;
                return Ok(Incoming::Idle);
            } else if let Some(len) = self.receive().await.map_err(Error::Medium)? {
                break len;
            }
            yield_now().await;
        };
        let data = self.pump.rx.get_mut(HEADER_LEN..HEADER_LEN + len);
        Ok(Incoming::Data(data.unwrap_or_default()))
    }

    /// Waits for a datagram or the next deadline. Returns the length of the data, if it had any.
    async fn receive(&mut self) -> Result<Option<usize>, T::Error> {
        let deadline = self.pump.next_deadline(self.link.endpoint_mut());
        let arrival = {
            let receiving = pin!(self.transport.receive(self.pump.rx));
            before(&self.clock, deadline, receiving).await
        };
        let arrival = arrival.transpose()?;
        Ok(arrival.and_then(|(from, len)| self.open(from, len)))
    }

    // These two are not inlined, so that their frames do not lie under every KEM operation.
    #[inline(never)]
    fn open(&mut self, from: Address, len: usize) -> Option<usize> {
        let datagram = self.pump.rx.get_mut(..len)?;
        // The link counts what it drops.
        let data = self.link.handle_datagram(self.clock.now(), from, datagram);
        Some(data.ok()??.len())
    }

    #[inline(never)]
    fn seal(&mut self, data: &[u8]) -> Result<(), SendError> {
        self.pump.pending = Some(self.link.seal(self.clock.now(), data, self.pump.tx)?);
        Ok(())
    }

    async fn flush(&mut self) -> Result<(), T::Error> {
        let Some(transmit) = self.pump.pending else {
            return Ok(());
        };
        let datagram = self.pump.tx.get(..transmit.len).unwrap_or_default();
        let outcome = self.transport.send(transmit.to, datagram).await;
        self.pump.pending = None;
        outcome
    }
}

/// The future's output, or `None` if the deadline comes first.
async fn before<F: Future + Unpin>(
    clock: &impl Clock,
    deadline: Option<Instant>,
    mut future: F,
) -> Option<F::Output> {
    let mut timer = pin!(clock.wait_until(deadline.unwrap_or(Instant::NEVER)));
    poll_fn(|cx| match core::pin::Pin::new(&mut future).poll(cx) {
        Poll::Ready(output) => Poll::Ready(Some(output)),
        Poll::Pending => timer.as_mut().poll(cx).map(|()| None),
    })
    .await
}

fn yield_now() -> impl Future<Output = ()> {
    let mut yielded = false;
    poll_fn(move |cx| {
        if core::mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
}

impl<T, C, P: Provider, R, const KEYS: usize> fmt::Debug for Channel<'_, '_, T, C, P, R, KEYS> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Channel")
            .field("link", &self.link)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Incoming<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Data(data) => write!(f, "Data({} bytes)", data.len()),
            Self::Event(event) => write!(f, "Event({event:?})"),
            Self::Idle => f.write_str("Idle"),
        }
    }
}
