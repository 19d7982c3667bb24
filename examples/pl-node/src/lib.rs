//! A node whose entropy and encryption come from the PL, with several records in flight.
//!
//! Its [messages](Node::messages) are sealed and opened in the core one record at a time. Plain
//! records, for a stream that must fill the link, are queued there.
//!
//! It touches no socket or clock. `cargo xtask run pl` runs it against the Verilated cores, and
//! `examples/zynqmp` links it for a board. The loop around it is:
//!
//! 1. [`Node::poll`] until it gives `None`, acting on each [`Output`].
//! 2. While [`Node::has_room`], [`Node::receive`] datagrams and [`Node::send`] data.
//! 3. On an [`Error::Pl`], [`Node::recover`].
#![no_std]
#![forbid(unsafe_code)]

use core::cell::RefCell;
use core::fmt;
use core::time::Duration;

use heapless::Deque;
use hybrid_kem::messages::{self, Lent, Messages};
use hybrid_kem::provider::{Algorithms, KemBackend, Psk};
use hybrid_kem::{
    Address, Event, HEADER_LEN, Instant, Layer, Link, OVERHEAD, OpenTicket, Retained, SendError,
    TAG_LEN, Transmit,
};
use pl_drivers::gcm::{self, Backend, Gcm, Opening, Sealing};
use pl_drivers::trng::{self, Ring, Trng};
use pl_drivers::{DmaMemory, Registers, Wait, axi_dma};
use trng_pool::{Claim, Pool, Source};

/// The longest datagram: a UDP payload on Ethernet.
pub const MTU: usize = 1472;
/// The most records in the core at once.
pub const IN_FLIGHT: usize = 7;
/// The DMA queues for the AES-GCM core. A handshake message has a 32-byte hash as associated data.
pub const GCM_DMA: axi_dma::Config = gcm::dma_config(IN_FLIGHT + 1, 32, MTU - OVERHEAD);

/// A full queue takes 50 µs, so a record older than this means a hung core.
const OVERDUE_MS: u64 = 2;

/// The four rings, each under test, feeding one pool.
pub type Entropy<T> = Pool<[Source<Ring<T>>; 4]>;

/// The node's link: any KEM back end, the PL's cipher, and a flow-adaptive rekey policy.
pub type PlLink<'a, K, R, M, W> =
    Link<'a, Algorithms<K, Backend<'a, R, M, W>, Psk>, fa_kyber::Policy>;

/// Tests the TRNG core and seeds a pool from it. `claim` is what was measured under `config`.
///
/// # Errors
/// If the core or the rings fail their start-up tests.
pub fn entropy<T: Registers + Clone>(
    regs: T,
    config: trng::Config,
    claim: Claim,
    wait: &mut impl Wait,
) -> Result<Entropy<T>, Error> {
    let rings = Trng::new(regs, config, wait)?.into_rings();
    Ok(Pool::start(rings.map(|ring| Source::new(ring, claim)))?)
}

/// What the node has for its surroundings.
#[derive(Debug)]
pub enum Output<'b> {
    /// A datagram to send.
    Transmit(Address, &'b [u8]),
    /// The data of a plain record from the peer.
    Data(&'b [u8]),
    /// News of the [messages](Node::messages).
    Message(messages::Event),
    /// A change in the link.
    Event(Event),
}

enum Job {
    Seal(Sealing, [u8; HEADER_LEN], Transmit),
    /// With the length of the whole record.
    Open(Opening, OpenTicket, usize),
}

/// One link, on the PL. `R`, `M` and `W` are the AES-GCM driver's, and `T` the TRNG's registers.
pub struct Node<'a, K: KemBackend, R: Registers, M: DmaMemory, W: Wait, T: Registers> {
    link: PlLink<'a, K, R, M, W>,
    messages: Messages<Lent<'a>>,
    gcm: &'a RefCell<Gcm<R, M, W>>,
    entropy: Entropy<T>,
    /// With the time of submission. The records themselves are in the DMA memory.
    jobs: Deque<(Instant, Job), IN_FLIGHT>,
    buffer: [u8; MTU],
}

impl<'a, K, R, M, W, T> Node<'a, K, R, M, W, T>
where
    K: KemBackend,
    R: Registers,
    M: DmaMemory,
    W: Wait,
    T: Registers,
{
    /// A node that does nothing until its [`link`](Self::link) is configured, with an `aesgcm`
    /// suite and an MTU of at most [`MTU`]. `gcm` was made with [`GCM_DMA`].
    pub fn new(
        kem: K,
        gcm: &'a RefCell<Gcm<R, M, W>>,
        entropy: Entropy<T>,
        messages: Messages<Lent<'a>>,
    ) -> Self {
        Self {
            link: Link::new(Algorithms::new(kem, Backend::new(gcm), Psk)),
            messages,
            gcm,
            entropy,
            jobs: Deque::new(),
            buffer: [0; MTU],
        }
    }

    /// The link, to configure it, feed its policy or read its counters.
    pub fn link(&mut self) -> &mut PlLink<'a, K, R, M, W> {
        &mut self.link
    }

    /// The messages, to send or take one. Poll afterwards.
    pub fn messages(&mut self) -> &mut Messages<Lent<'a>> {
        &mut self.messages
    }

    /// The pool, to read its health.
    pub fn entropy(&self) -> &Entropy<T> {
        &self.entropy
    }

    /// How many records are in the core. Keep polling while there are any.
    pub fn in_flight(&self) -> usize {
        self.jobs.len()
    }

    /// Whether one more record can be queued.
    pub fn has_room(&self) -> bool {
        !self.jobs.is_full()
    }

    /// Queues `data` for encryption. Its plain record comes out of [`poll`](Self::poll).
    ///
    /// # Errors
    /// No [room](Self::has_room), no session, too much data, or a failed core.
    pub fn send(&mut self, now: Instant, data: &[u8]) -> Result<(), Error> {
        if !self.has_room() {
            return Err(Error::Full);
        }
        let peer = self.link.peer();
        let endpoint = self.link.endpoint_mut();
        let (offload, transmit) = endpoint.submit_seal(now, peer, &mut self.buffer, data.len())?;
        let header = *self.buffer.first_chunk().expect("the MTU exceeds a header");
        let job =
            self.gcm
                .borrow_mut()
                .submit_seal(offload.key.key(), &offload.nonce, &header, data)?;
        self.queue(now, Job::Seal(job, header, transmit))
    }

    /// Takes a datagram. A data record is queued, and its data comes out of [`poll`](Self::poll);
    /// but one from another epoch, or one that finds no room, is opened at once and returned here.
    /// The link counts what it drops.
    ///
    /// # Errors
    /// If the core has failed.
    pub fn receive<'d>(
        &mut self,
        now: Instant,
        from: Address,
        datagram: &'d mut [u8],
    ) -> Result<Option<&'d [u8]>, Error> {
        if self.has_room()
            && datagram.len() <= MTU
            && let Some((header, rest)) = datagram.split_first_chunk::<HEADER_LEN>()
            && let Some((text, tag)) = rest.split_last_chunk()
            && let Some((offload, ticket)) =
                self.link.endpoint_mut().submit_open(now, from, datagram)
        {
            let (key, nonce) = (offload.key.key(), &offload.nonce);
            let job = self
                .gcm
                .borrow_mut()
                .submit_open(key, nonce, header, text, tag)?;
            return self
                .queue(now, Job::Open(job, ticket, datagram.len()))
                .map(|()| None);
        }
        let data = self
            .messages
            .handle_datagram(self.link.endpoint_mut(), now, from, datagram)
            .unwrap_or(None);
        self.check()?;
        Ok(data.map(|received| &*received.data))
    }

    /// Runs the link, and gives its next output. It waits for the core only to seal a control
    /// record or part of a message, or when the core seems hung.
    ///
    /// # Errors
    /// If the core or the pool has failed.
    pub fn poll(&mut self, now: Instant) -> Result<Option<Output<'_>>, Error> {
        self.check()?;
        while let Some(job) = self.next_finished(now) {
            match job {
                Job::Seal(job, header, transmit) => {
                    let (head, rest) = self.buffer[..transmit.len].split_at_mut(HEADER_LEN);
                    let (text, tag) = rest.split_at_mut(rest.len() - TAG_LEN);
                    head.copy_from_slice(&header);
                    tag.copy_from_slice(&self.gcm.borrow_mut().finish_seal(job, text)?);
                    return Ok(Some(Output::Transmit(
                        transmit.to,
                        &self.buffer[..transmit.len],
                    )));
                }
                Job::Open(job, ticket, len) => {
                    let (record, text) = (&mut self.buffer[..len], HEADER_LEN..len - TAG_LEN);
                    let opened = self
                        .gcm
                        .borrow_mut()
                        .finish_open(job, &mut record[text.clone()]);
                    let verdict = opened.map_err(Into::into);
                    if self
                        .link
                        .endpoint_mut()
                        .complete_open(now, ticket, verdict, record)
                        .is_ok()
                    {
                        return Ok(Some(Output::Data(&self.buffer[text])));
                    }
                    // A forgery or a replay is routine, and the link has counted it.
                    opened
                        .or_else(|why| (why == pl_drivers::Error::Tag).then_some(()).ok_or(why))?;
                }
            }
        }

        self.link.handle_timeout(now);
        self.messages.handle_timeout(self.link.endpoint_mut(), now);
        while self.link.work(now, &mut self.entropy)? {}
        self.messages.work(&mut self.entropy)?;
        if let Some(event) = self.link.poll_event() {
            return Ok(Some(Output::Event(event)));
        } else if let Some((_, event)) = self.messages.poll_event() {
            return Ok(Some(Output::Message(event)));
        }
        let mut transmit = self.link.poll_transmit(now, &mut self.buffer);
        if let Ok(None) = transmit {
            let endpoint = self.link.endpoint_mut();
            transmit = self.messages.poll_transmit(endpoint, now, &mut self.buffer);
        }
        self.check()?;
        Ok(transmit?.map(|transmit| Output::Transmit(transmit.to, &self.buffer[..transmit.len])))
    }

    /// Drops the records in flight, whose nonces stay spent, and restarts the core. The session
    /// goes on, even if a reset of the PL has wiped its keys there.
    ///
    /// # Errors
    /// If the core is still out of order. Whether to go on in software is the caller's choice.
    pub fn recover(&mut self, now: Instant) -> Result<(), Error> {
        self.jobs.clear();
        self.gcm.borrow_mut().recover()?;
        if self.gcm.borrow().has_lost_keys() && self.link.session().is_some() {
            // Resuming loads the keys afresh and keeps the counters. If it fails, the link starts cold.
            let mut memory = [0; Retained::LEN];
            let mut retained = Retained::uncached(&mut memory);
            self.link.suspend(now, &mut retained);
            let _ = self.link.resume(now, &mut retained, Duration::ZERO);
        }
        self.check()
    }

    fn queue(&mut self, now: Instant, job: Job) -> Result<(), Error> {
        self.jobs.push_back((now, job)).map_err(|_| Error::Full)
    }

    /// The oldest job, if it is ready or so late that waiting for it will tell what is wrong.
    fn next_finished(&mut self, now: Instant) -> Option<Job> {
        let (submitted, job) = self.jobs.front()?;
        let finished = now.as_millis().saturating_sub(submitted.as_millis()) >= OVERDUE_MS
            || match job {
                Job::Seal(job, ..) => self.gcm.borrow_mut().is_ready(job),
                Job::Open(job, ..) => self.gcm.borrow_mut().is_ready(job),
            };
        finished.then(|| self.jobs.pop_front())?.map(|(_, job)| job)
    }

    fn check(&self) -> Result<(), Error> {
        self.gcm
            .borrow()
            .fault()
            .map_or(Ok(()), |fault| Err(fault.into()))
    }
}

/// Why the node did not do what it was asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// [`IN_FLIGHT`] records are queued already.
    Full,
    /// The link cannot send.
    Link(SendError),
    /// A core has failed.
    Pl(pl_drivers::Error),
    /// The pool has no entropy to give.
    Entropy(trng_pool::Error),
}

impl From<SendError> for Error {
    fn from(error: SendError) -> Self {
        Self::Link(error)
    }
}

impl From<pl_drivers::Error> for Error {
    fn from(error: pl_drivers::Error) -> Self {
        Self::Pl(error)
    }
}

impl From<trng_pool::Error> for Error {
    fn from(error: trng_pool::Error) -> Self {
        Self::Entropy(error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Full => f.write_str("the queue of records is full"),
            Self::Link(error) => error.fmt(f),
            Self::Pl(error) => error.fmt(f),
            Self::Entropy(error) => error.fmt(f),
        }
    }
}

impl core::error::Error for Error {}
