//! An [`Endpoint`] for the tokio runtime, on UDP, a byte stream or a [`Socket`] of your own.
//!
//! ```no_run
//! use hybrid_kem::adapter::{Polled, tokio::Driver};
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
//!     match driver.poll(&mut rng).await? {
//!         Polled::Data(peer, data) => {
//!             let reply = data.to_vec();
//!             driver.send(peer, &reply).await?;
//!         }
//!         Polled::Event(peer, event) => println!("{peer}: {event}"),
//!         _ => {}
//!     }
//! }
//! # }
//! ```

mod framed;
mod jobs;
mod socket;
mod sources;
mod udp;

use core::fmt;
use core::future::poll_fn;
use core::net::SocketAddr;
use core::num::NonZeroUsize;
use core::pin::Pin;
use core::task::{Context, Poll, Waker, ready};
use core::time::Duration;
use std::boxed::Box;
use std::collections::{HashSet, VecDeque};
use std::io;
use std::vec::Vec;

use rand_core::TryCryptoRng;
use tokio::task::coop;
use tokio::time::{self, Sleep};
use zeroize::Zeroizing;

pub use self::framed::Framed;
use self::jobs::Jobs;
use self::socket::Outbox;
pub use self::socket::{Inbox, Socket};
pub use self::udp::Udp;
use super::stack::{Stack, Step, earlier};
use super::{Error, Polled};
use crate::provider::Provider;
use crate::storage::Growing;
use crate::wire::Packet;
use crate::{
    Address, DropReason, Endpoint, Event, Instant, Layer, NodeId, RekeyPolicy, SendError, Work,
};

/// A wake-up for a later deadline is early, which is harmless, and cannot overflow the clock.
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);

/// The plain records that may wait for a paced medium.
const MAX_QUEUED: usize = 256;

/// Runs an endpoint's timers, socket and KEM work for as long as [`poll`](Self::poll) is awaited.
///
/// Datagrams move in batches. KEM and signature work runs on tokio's blocking pool, so it holds up
/// no record. Every method is cancel safe: all state is in the driver, none in the futures.
pub struct Driver<P: Provider + 'static, R = (), L = ()> {
    endpoint: Endpoint<'static, P, Growing, R>,
    stack: Stack<L>,
    jobs: Jobs<P>,
    io: Io,
    /// Data that waits for the events that its own record caused, such as [`Event::Up`].
    held: Option<(NodeId, core::ops::Range<usize>)>,
    /// Whether the batch had a good datagram with nothing to report.
    busy: bool,
    /// The peers that have been probed and not heard since, and those that have.
    probed: HashSet<NodeId>,
    heard: VecDeque<NodeId>,
}

/// The socket and the clock.
struct Io {
    socket: Box<dyn Socket>,
    inbox: Inbox,
    outbox: Outbox,
    /// Plain records that wait, unsealed, for a paced medium.
    queued: VecDeque<(NodeId, Zeroizing<Vec<u8>>)>,
    clock: Box<dyn Fn() -> Duration + Send + Sync>,
    timer: Pin<Box<Sleep>>,
    /// The deadline for which `timer` is running.
    armed: Option<Instant>,
}

/// A [`Polled`] for plain records on UDP, as [`Driver::next`] returns it.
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
    /// Takes a bound UDP socket and an endpoint that has not been given the time yet.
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
        Ok(Self::on(endpoint, Box::new(Udp::new(socket)?)))
    }

    /// As [`new`](Self::new), on any kind of socket.
    ///
    /// # Panics
    /// Outside a tokio runtime that has time enabled.
    pub fn on(endpoint: Endpoint<'static, P, Growing, R>, socket: Box<dyn Socket>) -> Self {
        let origin = time::Instant::now();
        let io = Io {
            socket,
            inbox: Inbox::new(),
            outbox: Outbox::new(),
            queued: VecDeque::new(),
            clock: Box::new(move || origin.elapsed()),
            timer: Box::pin(time::sleep_until(origin)),
            armed: None,
        };
        Self {
            endpoint,
            stack: Stack::new(()),
            jobs: Jobs::new(),
            io,
            held: None,
            busy: false,
            probed: HashSet::new(),
            heard: VecDeque::new(),
        }
    }

    /// Also runs `layer`.
    pub fn with_layer<L: Layer>(self, layer: L) -> Driver<P, R, L> {
        Driver {
            endpoint: self.endpoint,
            stack: Stack::new(layer),
            jobs: self.jobs,
            io: self.io,
            held: self.held,
            busy: self.busy,
            probed: self.probed,
            heard: self.heard,
        }
    }

    /// [`poll`](Self::poll), for a driver with no layer on a UDP socket.
    ///
    /// # Errors
    /// As for `poll`.
    pub async fn next<G: TryCryptoRng + ?Sized>(
        &mut self,
        rng: &mut G,
    ) -> Result<Incoming<'_>, Error<io::Error, G::Error>> {
        loop {
            return Ok(match poll_fn(|cx| self.poll_step(cx, rng)).await? {
                Step::Data(peer, data) => Incoming::Data {
                    peer,
                    data: &self.io.inbox.bytes[data],
                },
                Step::Other(Polled::Event(peer, event)) => Incoming::Event { peer, event },
                Step::Other(Polled::Dropped(Address::Ip(from), reason)) => {
                    Incoming::Dropped { from, reason }
                }
                Step::Other(_) => continue,
            });
        }
    }
}

impl<P, R, L> Driver<P, R, L>
where
    P: Provider + Clone + Send + 'static,
    R: RekeyPolicy,
    L: Layer,
    Work<'static, P>: Send,
{
    /// Meters handshakes: at most this many threads do KEM work at once. By default that is all
    /// the cores but one, which is left to the records.
    pub fn set_workers(&mut self, workers: NonZeroUsize) {
        self.jobs.workers = workers;
    }

    /// Reads the time from `clock`. The default is tokio's clock, which on some systems stands
    /// still while the machine is suspended, so that keys do not age then.
    pub fn set_clock(&mut self, clock: impl Fn() -> Duration + Send + Sync + 'static) {
        let (before, origin) = ((self.io.clock)(), clock());
        self.io.clock = Box::new(move || before + clock().saturating_sub(origin));
    }

    /// The endpoint, for its sessions and counters.
    pub fn endpoint(&self) -> &Endpoint<'static, P, Growing, R> {
        &self.endpoint
    }

    /// The endpoint, for changing its peers and trust. Give it [`now`](Self::now) as the time.
    pub fn endpoint_mut(&mut self) -> &mut Endpoint<'static, P, Growing, R> {
        &mut self.endpoint
    }

    /// The layer.
    pub fn layer(&self) -> &L {
        &self.stack.layer
    }

    /// The layer, to give it data or take data from it.
    pub fn layer_mut(&mut self) -> &mut L {
        &mut self.stack.layer
    }

    /// The endpoint and the layer together.
    pub fn parts_mut(&mut self) -> (&mut Endpoint<'static, P, Growing, R>, &mut L) {
        (&mut self.endpoint, &mut self.stack.layer)
    }

    /// The time on the endpoint's clock.
    pub fn now(&self) -> Instant {
        self.io.now()
    }

    /// The socket's address.
    ///
    /// # Errors
    /// If it has none, or the system cannot tell.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.io.socket.local_addr()
    }

    /// The datagrams that the system refused to send, for want of a route or for their size, and
    /// the records for which [`queue`](Self::queue) had no room. To the protocol they are lost.
    pub fn unsent(&self) -> u64 {
        self.io.outbox.unsent
    }

    /// The plain records that wait for a paced medium to be free.
    pub fn queued(&self) -> usize {
        self.io.queued.len()
    }

    /// The destination of the latest datagram that the system refused, and why.
    pub fn take_send_error(&mut self) -> Option<(Address, io::Error)> {
        self.io.outbox.error.take()
    }

    /// Asks the peer for a sign of life, whose answer also says whether it takes messages. Its next
    /// valid record, however late in this session, is reported by [`take_heard`](Self::take_heard).
    pub fn probe(&mut self, peer: NodeId) {
        if self.endpoint.session(peer).is_some() && self.probed.insert(peer) {
            self.endpoint.await_answer(self.io.now(), peer);
        }
    }

    /// A peer that has been heard since it was [probed](Self::probe). Ask after each [`poll`](Self::poll).
    pub fn take_heard(&mut self) -> Option<NodeId> {
        self.heard.pop_front()
    }

    /// Runs the endpoint until there is something to report. That is [`Polled::Busy`] after a batch
    /// in which a good datagram carried no data, and never [`Polled::Idle`].
    ///
    /// # Errors
    /// If the socket cannot receive, or the generator fails. The links stand, and this may be
    /// called again: at once if it was the generator, and otherwise after a pause.
    pub async fn poll<G: TryCryptoRng + ?Sized>(
        &mut self,
        rng: &mut G,
    ) -> Result<Polled<'_, L::Event>, Error<io::Error, G::Error>> {
        let step = poll_fn(|cx| self.poll_step(cx, rng)).await?;
        if let Step::Other(Polled::Event(peer, Event::Up(_) | Event::Down(_))) = &step {
            self.probed.remove(peer);
        }
        Ok(step.borrow(&mut self.io.inbox.bytes))
    }

    /// Waits for room at the socket and for the medium, then seals `data` as a plain record and
    /// sends it. If this is cancelled, nothing was sealed. A record that the socket then cannot take
    /// leaves with the next call.
    ///
    /// # Errors
    /// As for [`Endpoint::seal`].
    pub async fn send(&mut self, peer: NodeId, data: &[u8]) -> Result<(), SendError> {
        poll_fn(|cx| self.poll_drain(cx, true)).await;
        self.queue(peer, data)?;
        self.io.try_flush();
        Ok(())
    }

    /// Seals `data` as a plain record without waiting, to leave in a batch during
    /// [`poll`](Self::poll) or [`flush`](Self::flush). On a paced medium, up to 256 wait their turn.
    /// Beyond that, or if the socket is far behind, the record is lost as at a full router, and
    /// counts as [`unsent`](Self::unsent).
    ///
    /// # Errors
    /// As for [`Endpoint::seal`].
    pub fn queue(&mut self, peer: NodeId, data: &[u8]) -> Result<(), SendError> {
        if data.len() > crate::MAX_DATA {
            return Err(SendError::TooLong);
        } else if self.io.outbox.has_batch() {
            self.io.try_flush();
        }
        let (now, io) = (self.now(), &mut self.io);
        if io.queued.is_empty() {
            match self.endpoint.seal(now, peer, data, io.outbox.room()) {
                Err(SendError::Busy) => {}
                sealed => return sealed.map(|it| io.outbox.push(it, io.socket.max_segments())),
            }
        }
        let session = self.endpoint.session(peer).ok_or(SendError::NotConnected)?;
        if data.len() > session.max_data {
            return Err(SendError::TooLong);
        } else if io.queued.len() < MAX_QUEUED {
            io.queued.push_back((peer, data.to_vec().into()));
        } else {
            io.outbox.unsent += 1;
        }
        Ok(())
    }

    /// Sends everything that is waiting, such as the CLOSE that follows [`Endpoint::close`]. On a
    /// paced medium that takes its time.
    pub async fn flush(&mut self) {
        poll_fn(|cx| self.poll_drain(cx, false)).await;
    }

    /// Sends what can leave without waiting.
    pub fn try_flush(&mut self) {
        _ = self.poll_flush(&mut Context::from_waker(Waker::noop()));
    }

    /// Ready once nothing waits for the socket or the medium and, if `until_free`, that is free.
    fn poll_drain(&mut self, cx: &mut Context<'_>, until_free: bool) -> Poll<()> {
        loop {
            ready!(self.poll_flush(cx));
            let waiting = until_free || self.endpoint.has_transmit() || self.queued() > 0;
            match self.endpoint.ready_at().filter(|_| waiting) {
                None => return Poll::Ready(()),
                free => ready!(self.io.poll_timer(cx, free)),
            }
        }
    }

    #[allow(clippy::type_complexity, reason = "an alias would only hide it")]
    fn poll_step<G: TryCryptoRng + ?Sized>(
        &mut self,
        cx: &mut Context<'_>,
        rng: &mut G,
    ) -> Poll<Result<Step<L::Event>, Error<io::Error, G::Error>>> {
        loop {
            // A flood must not keep the thread from its other tasks.
            ready!(coop::poll_proceed(cx)).made_progress();
            if let Some(step) = self.next_in_batch() {
                return Poll::Ready(Ok(step));
            }
            let now = self.now();
            self.stack.handle_timeout(&mut self.endpoint, now);
            self.poll_jobs(cx, now, rng).map_err(Error::Random)?;
            // A socket that cannot send must still receive.
            _ = self.poll_flush(cx);
            let received = self.io.socket.poll_receive(cx, &mut self.io.inbox);
            let received = received.map_err(Error::Medium)?.is_ready();
            if let Some(event) = self.stack.poll_event(&mut self.endpoint) {
                return Poll::Ready(Ok(Step::Other(event)));
            } else if !received {
                // Work that is not waiting for the generator is waiting for a job, which wakes us.
                let work = self.stack.next_work(&self.endpoint).filter(|&at| now < at);
                let free = self.endpoint.ready_at().filter(|_| self.queued() > 0);
                let deadline = earlier(self.stack.next_timer(&self.endpoint), earlier(work, free));
                ready!(self.io.poll_timer(cx, deadline));
            }
        }
    }

    /// Works through the datagrams that have arrived, until there is something to report.
    fn next_in_batch(&mut self) -> Option<Step<L::Event>> {
        let (endpoint, now, inbox) = (&mut self.endpoint, self.io.now(), &mut self.io.inbox);
        loop {
            if let Some(event) = self.stack.poll_event(endpoint) {
                return Some(Step::Other(event));
            } else if let Some((peer, data)) = self.held.take() {
                return Some(Step::Data(peer, data));
            }
            let Some(datagram) = inbox.pop() else {
                return core::mem::take(&mut self.busy).then_some(Step::Other(Polled::Busy));
            };
            let (from, bytes) = (datagram.address, datagram.bytes.clone());
            match (self.stack).handle_datagram(endpoint, now, from, &mut inbox.bytes, bytes) {
                Step::Data(peer, data) => self.held = Some((peer, data)),
                Step::Other(Polled::Busy) => self.busy = true,
                dropped => return Some(dropped),
            }
            if !self.probed.is_empty()
                && let Ok(Packet::Record(header)) =
                    Packet::parse(&inbox.bytes[datagram.bytes.clone()])
            {
                let peer = endpoint.peer_of(header.sid);
                self.heard
                    .extend(peer.filter(|peer| self.probed.remove(peer)));
            }
            if let Some(local) = datagram.local {
                let (sources, datagram) =
                    (&mut self.io.outbox.sources, &inbox.bytes[datagram.bytes]);
                sources.on_accepted((from, local), datagram, |sid| endpoint.is_responder(sid));
                if sources.needs_pruning() {
                    let sessions = endpoint.peers().filter_map(|peer| endpoint.session(peer));
                    sources.prune(sessions.map(|session| session.address));
                }
            }
        }
    }

    /// Takes back finished work and hands out more, until neither can be done.
    fn poll_jobs<G: TryCryptoRng + ?Sized>(
        &mut self,
        cx: &mut Context<'_>,
        now: Instant,
        rng: &mut G,
    ) -> Result<(), G::Error> {
        let (endpoint, jobs) = (&mut self.endpoint, &mut self.jobs);
        while (self.stack).work(endpoint, now, rng, |it, rng| jobs.start(it, now, rng))?
            || jobs.poll_finished(cx, endpoint, now)
        {}
        Ok(())
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let (endpoint, io) = (&mut self.endpoint, &mut self.io);
        let max_segments = io.socket.max_segments();
        loop {
            // The endpoint starts a flight's timer when it is polled, so poll only what can leave.
            let now = io.now();
            while !io.outbox.has_batch() {
                match self.stack.poll_transmit(endpoint, now, io.outbox.room()) {
                    Ok(Some(datagram)) => io.outbox.push(datagram, max_segments),
                    _ if io.seal_queued(endpoint, now) => {}
                    _ => return io.outbox.poll_flush(cx, &mut *io.socket),
                }
            }
            ready!(io.outbox.poll_flush(cx, &mut *io.socket));
        }
    }
}

impl Io {
    fn now(&self) -> Instant {
        Instant::ZERO + (self.clock)()
    }

    /// Seals the oldest record that waits for the medium, and returns whether it is off the queue.
    fn seal_queued<P: Provider, R: RekeyPolicy>(
        &mut self,
        endpoint: &mut Endpoint<'static, P, Growing, R>,
        now: Instant,
    ) -> bool {
        let Some((peer, data)) = self.queued.front() else {
            return false;
        };
        match endpoint.seal(now, *peer, data, self.outbox.room()) {
            Err(SendError::Busy) => return false,
            Ok(record) => self.outbox.push(record, self.socket.max_segments()),
            Err(_) => self.outbox.unsent += 1,
        }
        self.queued.pop_front().is_some()
    }

    /// Sends what the socket takes now.
    fn try_flush(&mut self) {
        let cx = &mut Context::from_waker(Waker::noop());
        _ = self.outbox.poll_flush(cx, &mut *self.socket);
    }

    fn poll_timer(&mut self, cx: &mut Context<'_>, deadline: Option<Instant>) -> Poll<()> {
        let Some(deadline) = deadline else {
            return Poll::Pending;
        };
        // A timer that is already set earlier stays: waking early is cheaper than moving it often.
        if self.armed.is_none_or(|armed| deadline < armed) {
            let wait = LONGEST_SLEEP.min(deadline - self.now());
            self.timer.as_mut().reset(time::Instant::now() + wait);
            self.armed = Some(deadline);
        }
        self.timer.as_mut().poll(cx).map(|()| self.armed = None)
    }
}

impl<P: Provider, R, L> fmt::Debug for Driver<P, R, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Driver")
            .field("endpoint", &self.endpoint)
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
