//! An [`Endpoint`] on a UDP socket, for the tokio runtime.
//!
//! ```no_run
//! use hybrid_kem::adapter::tokio::{Driver, Incoming};
//! use hybrid_kem::provider::Software;
//! use hybrid_kem::{Config, Endpoint, KeySet, NodeId, Peer};
//! # async fn echo(keys: KeySet<'static, Software>, mut rng: rand_chacha::ChaCha20Rng)
//! # -> Result<(), Box<dyn std::error::Error>> {
//!
//! let mut endpoint = Endpoint::default();
//! endpoint.configure(Config::new(NodeId::from(1)))?;
//! endpoint.set_peer(Peer::accept(NodeId::from(2)), [keys])?;
//! let mut driver = Driver::new(endpoint, std::net::UdpSocket::bind("127.0.0.1:4433")?)?;
//! loop {
//!     match driver.next(&mut rng).await? {
//!         Incoming::Data { peer, data } => {
//!             let reply = data.to_vec();
//!             driver.send(peer, &reply).await?;
//!         }
//!         Incoming::Event { peer, event } => println!("{peer}: {event}"),
//!         _ => {}
//!     }
//! }
//! # }
//! ```

mod socket;

use core::fmt;
use core::future::poll_fn;
use core::net::SocketAddr;
use core::num::NonZeroUsize;
use core::ops::Range;
use core::pin::Pin;
use core::task::{Context, Poll, ready};
use core::time::Duration;
use std::boxed::Box;
use std::io;
use std::vec::Vec;

use rand_core::TryCryptoRng;
use tokio::task::{JoinSet, coop};
use tokio::time::{self, Sleep};
use zeroize::Zeroize;

use self::socket::Socket;
use super::{Error, GENERATOR_REST_MILLIS};
use crate::provider::Provider;
use crate::storage::Growing;
use crate::{
    DropReason, Endpoint, Event, HEADER_LEN, Instant, NodeId, RekeyPolicy, SendError, Work,
};

/// The operations in one trip to the blocking pool: enough to pay for the trip, and few enough
/// that a live link's rekey never waits long for a worker.
const JOB_LEN: usize = 8;

/// A wake-up for a later deadline is early, which is harmless, and cannot overflow the clock.
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);

/// Runs an endpoint's timers, socket and KEM work for as long as [`next`](Self::next) is awaited.
///
/// Datagrams move in batches where the system allows (`recvmmsg`, GRO and GSO on Linux). KEM and
/// signature work runs on tokio's blocking pool, so it holds up no record. Every method is cancel
/// safe: all state is in the driver, none in the futures.
///
/// The clock is tokio's, which on some systems stands still while the machine is suspended.
pub struct Driver<P: Provider + 'static, R = ()> {
    endpoint: Endpoint<'static, P, Growing, R>,
    socket: Socket,
    origin: time::Instant,
    timer: Pin<Box<Sleep>>,
    jobs: JoinSet<Vec<Work<'static, P>>>,
    workers: NonZeroUsize,
    /// No job starts before this, after the generator has failed.
    work_at: Instant,
    /// Data that waits for the events that its own record caused, such as [`Event::Up`].
    held: Option<(NodeId, Range<usize>)>,
}

/// What [`Driver::next`] returns.
#[non_exhaustive]
pub enum Incoming<'a> {
    /// Data from an authenticated peer.
    Data {
        /// The sender.
        peer: NodeId,
        /// The data, decrypted where it arrived.
        data: &'a [u8],
    },
    /// A change in a link.
    Event {
        /// The peer that it concerns.
        peer: NodeId,
        /// The change.
        event: Event,
    },
    /// A datagram was dropped. Anyone can cause this at any rate, so limit what you log.
    Dropped {
        /// Its claimed source.
        from: SocketAddr,
        /// What was wrong with it.
        reason: DropReason,
    },
}

impl<P, R> Driver<P, R>
where
    P: Provider + Clone + Send + 'static,
    R: RekeyPolicy,
    Work<'static, P>: Send,
{
    /// Takes a bound socket and an endpoint that has not been given the time yet.
    ///
    /// # Errors
    /// If the socket refuses its options.
    ///
    /// # Panics
    /// Outside a tokio runtime that has I/O and time enabled.
    pub fn new(
        endpoint: Endpoint<'static, P, Growing, R>,
        socket: std::net::UdpSocket,
    ) -> io::Result<Self> {
        let origin = time::Instant::now();
        let spare = std::thread::available_parallelism().map_or(0, |cores| cores.get() - 1);
        Ok(Self {
            endpoint,
            socket: Socket::new(socket)?,
            origin,
            timer: Box::pin(time::sleep_until(origin)),
            jobs: JoinSet::new(),
            workers: NonZeroUsize::new(spare).unwrap_or(NonZeroUsize::MIN),
            work_at: Instant::ZERO,
            held: None,
        })
    }

    /// Meters handshakes: at most this many threads do KEM work at once. By default that is all
    /// the cores but one, which is left to the records.
    pub fn set_workers(&mut self, workers: NonZeroUsize) {
        self.workers = workers;
    }

    /// The endpoint, for its sessions and counters.
    pub fn endpoint(&self) -> &Endpoint<'static, P, Growing, R> {
        &self.endpoint
    }

    /// The endpoint, for changing its peers and trust. Give it [`now`](Self::now) as the time.
    pub fn endpoint_mut(&mut self) -> &mut Endpoint<'static, P, Growing, R> {
        &mut self.endpoint
    }

    /// The time on the endpoint's clock.
    pub fn now(&self) -> Instant {
        Instant::ZERO + self.origin.elapsed()
    }

    /// The socket's address.
    ///
    /// # Errors
    /// If the system cannot tell.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    /// The datagrams that the system refused to send, for want of a route or for their size, and
    /// the records for which [`queue`](Self::queue) had no room. To the protocol they are lost.
    pub fn unsent(&self) -> u64 {
        self.socket.unsent()
    }

    /// Runs the endpoint until there is something to report.
    ///
    /// # Errors
    /// If the socket cannot receive, or the generator fails. The links stand, and this may be
    /// called again: at once if it was the generator, and otherwise after a pause.
    pub async fn next<G: TryCryptoRng + ?Sized>(
        &mut self,
        rng: &mut G,
    ) -> Result<Incoming<'_>, Error<io::Error, G::Error>> {
        // A flood must not keep the thread from its other tasks.
        coop::consume_budget().await;
        loop {
            if let Some((peer, event)) = self.endpoint.poll_event() {
                return Ok(Incoming::Event { peer, event });
            } else if let Some((peer, range)) = self.held.take() {
                let data = self.socket.received(range);
                return Ok(Incoming::Data { peer, data });
            }
            let Some((from, range)) = self.socket.next_datagram() else {
                poll_fn(|cx| self.poll_turn(cx, rng)).await?;
                continue;
            };
            let (now, start) = (self.now(), range.start + HEADER_LEN);
            let datagram = self.socket.received(range);
            match self.endpoint.handle_datagram(now, from.into(), datagram) {
                Ok(data) => self.held = data.map(|it| (it.peer, start..start + it.data.len())),
                Err(reason) => return Ok(Incoming::Dropped { from, reason }),
            }
        }
    }

    /// Waits for room at the socket, then seals `data` and sends it. If this is cancelled, nothing
    /// was sealed. A record that the socket then cannot take leaves with the next call.
    ///
    /// # Errors
    /// As for [`Endpoint::seal`].
    pub async fn send(&mut self, peer: NodeId, data: &[u8]) -> Result<(), SendError> {
        self.flush().await;
        self.queue(peer, data)?;
        self.socket.try_flush();
        Ok(())
    }

    /// Seals `data` without waiting, to leave in a batch during [`next`](Self::next) or
    /// [`flush`](Self::flush). If the socket is far behind, the record is lost as at a full router,
    /// and counts as [`unsent`](Self::unsent).
    ///
    /// # Errors
    /// As for [`Endpoint::seal`].
    pub fn queue(&mut self, peer: NodeId, data: &[u8]) -> Result<(), SendError> {
        if data.len() > crate::MAX_DATA {
            return Err(SendError::TooLong);
        }
        let now = self.now();
        let record = self.endpoint.seal(now, peer, data, self.socket.scratch())?;
        self.socket.push(record);
        Ok(())
    }

    /// Sends everything that is waiting, such as the CLOSE that follows [`Endpoint::close`].
    pub async fn flush(&mut self) {
        poll_fn(|cx| self.poll_flush(cx)).await;
    }

    /// All that happens between two batches. Ready when there may be a datagram or an event.
    fn poll_turn<G: TryCryptoRng + ?Sized>(
        &mut self,
        cx: &mut Context<'_>,
        rng: &mut G,
    ) -> Poll<Result<(), Error<io::Error, G::Error>>> {
        let now = self.now();
        self.endpoint.handle_timeout(now);
        if let Err(why) = self.poll_jobs(cx, now, rng) {
            self.work_at = now.plus(GENERATOR_REST_MILLIS);
            return Poll::Ready(Err(Error::Random(why)));
        }
        // A socket that cannot send must still receive.
        _ = self.poll_flush(cx);
        if self
            .socket
            .poll_receive(cx)
            .map_err(Error::Medium)?
            .is_ready()
            || self.endpoint.has_event()
        {
            return Poll::Ready(Ok(()));
        }
        let rest = Some(self.work_at).filter(|&end| now < end);
        let Some(deadline) = self.endpoint.next_deadline().into_iter().chain(rest).min() else {
            return Poll::Pending;
        };
        let wake_up = self.origin + (deadline.min(now + LONGEST_SLEEP) - Instant::ZERO);
        if self.timer.deadline() != wake_up {
            self.timer.as_mut().reset(wake_up);
        }
        self.timer.as_mut().poll(cx).map(Ok)
    }

    /// Takes back finished work and hands out more, until neither can be done.
    fn poll_jobs<G: TryCryptoRng + ?Sized>(
        &mut self,
        cx: &mut Context<'_>,
        now: Instant,
        rng: &mut G,
    ) -> Result<(), G::Error> {
        loop {
            let idle = self.jobs.len() < self.workers.get() && now >= self.work_at;
            if idle && self.endpoint.has_work() && self.start_job(now, rng)? {
                continue;
            }
            match self.jobs.poll_join_next(cx) {
                Poll::Ready(Some(Ok(mut job))) => {
                    job.drain(..)
                        .for_each(|work| self.endpoint.complete_work(now, work));
                    // Moving the work out left its secrets behind.
                    job.spare_capacity_mut().zeroize();
                }
                Poll::Ready(Some(Err(error))) if error.is_panic() => {
                    std::panic::resume_unwind(error.into_panic())
                }
                _ => return Ok(()),
            }
        }
    }

    fn start_job<G: TryCryptoRng + ?Sized>(
        &mut self,
        now: Instant,
        rng: &mut G,
    ) -> Result<bool, G::Error> {
        let mut job = Vec::with_capacity(JOB_LEN);
        // What was taken before the generator failed must still be run.
        let taken = core::iter::from_fn(|| self.endpoint.take_work(now, rng).transpose())
            .take(JOB_LEN)
            .try_for_each(|work| work.map(|work| job.push(work)));
        let started = !job.is_empty();
        if started {
            let mut provider = self.endpoint.provider_mut().clone();
            self.jobs.spawn_blocking(move || {
                job.iter_mut().for_each(|work| work.run(&mut provider));
                job
            });
        }
        taken.map(|()| started)
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        loop {
            // The endpoint starts a flight's timer when it is polled, so poll only what can leave.
            let now = self.now();
            while !self.socket.has_batch()
                && let Ok(Some(datagram)) = self.endpoint.poll_transmit(now, self.socket.scratch())
            {
                self.socket.push(datagram);
            }
            ready!(self.socket.poll_flush(cx));
            if !self.endpoint.has_transmit() {
                return Poll::Ready(());
            }
        }
    }
}

impl<P: Provider, R> fmt::Debug for Driver<P, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Driver")
            .field("endpoint", &self.endpoint)
            .field("jobs", &self.jobs.len())
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Incoming<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Data { peer, data } => write!(f, "Data({peer}, {} bytes)", data.len()),
            Self::Event { peer, event } => write!(f, "Event({peer}, {event:?})"),
            Self::Dropped { from, reason } => write!(f, "Dropped({from}, {reason:?})"),
        }
    }
}
