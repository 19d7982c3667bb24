//! [`Messages`] on a session: sealing and opening its records, and sleeping with a [`Link`].

use core::time::Duration;

use rand_core::TryCryptoRng;

use super::congestion::Millis;
use super::machine::SMALLEST_RECORD;
use super::snapshot::{self, SEAL_LEN};
use super::{Error, Event, Memory, Messages};
use crate::medium::PLACES;
use crate::provider::Provider;
use crate::storage::Storage;
use crate::wire::RecordType;
use crate::{
    Address, DropReason, Endpoint, HEADER_LEN, Instant, Layer, Link, NodeId, OVERHEAD, Received,
    RekeyPolicy, ResumeError, Retained, SendError, Transmit, bytes, time,
};

/// What [`Messages::resume`] found. The two are independent: messages outlive their session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Resumed {
    /// Whether the session goes on, as from [`Link::resume`]. If not, the link starts cold.
    pub session: Result<(), ResumeError>,
    /// Whether the waiting messages and the marks were found. After a first boot, a power cut or a
    /// change of channels they are not, and the layer starts afresh.
    pub messages: bool,
}

// A driver's frame lies under every KEM operation, so what it calls here is not inlined into it.
impl<M: Memory> Messages<M> {
    /// Brings the layer up to date with the time and the peer's session. If records can be sent,
    /// returns the most plaintext that one may have.
    pub(super) fn follow<P: Provider, S: Storage, R: RekeyPolicy>(
        &mut self,
        endpoint: &mut Endpoint<'_, P, S, R>,
    ) -> Option<usize> {
        let peer = self.state.peer;
        self.state.advance(endpoint.now());
        let Some(session) = endpoint.session(peer) else {
            self.disconnect();
            return None;
        };
        let is_known = self.state.session == Some(session.id);
        // Records are numbered by session, so one that lost state has used cannot be used again.
        if (!is_known && !endpoint.claim_session(peer))
            || self.recovery.next() == u32::MAX && is_known
        {
            endpoint.restart_session(peer);
            self.disconnect();
            return None;
        } else if !is_known {
            let round_trip = session.round_trip.map(clamped_millis);
            self.begin_session(session.id, round_trip);
        }
        self.connect(session.takes_messages);
        Some(session.path_data)
    }

    /// Takes the plaintext of a message record from the peer.
    #[inline(never)]
    pub(super) fn receive<P: Provider, S: Storage, R: RekeyPolicy>(
        &mut self,
        endpoint: &mut Endpoint<'_, P, S, R>,
        plaintext: &[u8],
    ) {
        if self.follow(endpoint).is_none() {
            return;
        }
        self.handle_record(plaintext);
        if let Some(size) = self.recovery.black_hole() {
            let (now, peer) = (endpoint.now(), self.state.peer);
            // Each call halves the path, whose size has 16 bits.
            for _ in 0..u16::BITS {
                if self
                    .follow(endpoint)
                    .is_some_and(|data| data + OVERHEAD >= size)
                {
                    endpoint.narrow_path(now, peer);
                }
            }
        }
    }

    #[inline(never)]
    pub(super) fn expire<P: Provider, S: Storage, R: RekeyPolicy>(
        &mut self,
        endpoint: &mut Endpoint<'_, P, S, R>,
    ) {
        self.follow(endpoint);
        if self.run_timers() {
            endpoint.await_answer(endpoint.now(), self.state.peer);
        }
    }

    /// `out` must hold [`MIN_MTU`](crate::MIN_MTU) bytes.
    #[inline(never)]
    pub(super) fn transmit<P: Provider, S: Storage, R: RekeyPolicy>(
        &mut self,
        endpoint: &mut Endpoint<'_, P, S, R>,
        out: &mut [u8],
    ) -> Result<Option<Transmit>, SendError> {
        let room = out.len().saturating_sub(OVERHEAD);
        if room < SMALLEST_RECORD {
            return Err(SendError::BufferTooSmall);
        }
        let room = self.follow(endpoint).map_or(0, |path| path.min(room));
        let now = endpoint.now();
        if let Some(ready) = endpoint.ready_at() {
            self.state.send_at = Some(self.state.time_of(ready) as Millis);
            self.tidy();
            return Ok(None);
        }
        // A full record takes its airtime, and its answer may wait for one that the peer has sent.
        let (medium, size) = (endpoint.medium(), room + OVERHEAD);
        let slack = ((medium.air(size) + medium.busy(size)) >> PLACES).min(1 << 26) as Millis;
        let plaintext = out.get_mut(HEADER_LEN..HEADER_LEN + room);
        let Some(len) = self.poll_record(plaintext.unwrap_or_default(), slack) else {
            return Ok(None);
        };
        match endpoint.seal_frames(now, self.state.peer, out, len) {
            // The session has just reached a limit. The next one begins every stream again.
            Err(SendError::NotConnected) => Ok(None),
            sealed => sealed.map(Some),
        }
    }
}

fn clamped_millis(span: Duration) -> Millis {
    time::millis(span).try_into().unwrap_or(Millis::MAX)
}

/// # Sleep
///
/// These take the place of the link's own calls. The snapshot holds the marks and the messages that
/// have no outcome yet, and the rule of [`Retained`] covers it: it is never copied.
impl<M: Memory> Messages<M> {
    /// Moves the session, if there is one, and the layer's state into retained RAM, destroying both
    /// here. Returns whether there was a session.
    ///
    /// That memory has room for about 220 bytes of outbox with one channel, and 45 fewer with each
    /// further one. [`suspend_into`](Self::suspend_into) takes more.
    ///
    /// # Errors
    /// If the waiting messages do not fit: stay awake, or [`cancel`](Self::cancel) them and poll their
    /// outcomes. Also if it is already suspended, or a name is held. Nothing has then changed.
    pub fn suspend<P: Provider, R: RekeyPolicy, const KEYS: usize>(
        &mut self,
        link: &mut Link<'_, P, R, KEYS>,
        now: Instant,
        retained: &mut Retained<'_>,
    ) -> Result<bool, Error> {
        self.suspend_into(link, now, retained, &mut [])
    }

    /// As [`suspend`](Self::suspend), with more retained RAM for the layer. The outboxes' sizes, 50
    /// bytes, and 150 for each channel are always enough.
    ///
    /// # Errors
    /// As for `suspend`.
    pub fn suspend_into<P: Provider, R: RekeyPolicy, const KEYS: usize>(
        &mut self,
        link: &mut Link<'_, P, R, KEYS>,
        now: Instant,
        retained: &mut Retained<'_>,
        more: &mut [u8],
    ) -> Result<bool, Error> {
        if self.state.suspended {
            return Err(Error::Suspended);
        } else if self.channels().iter().any(|it| it.outbox.is_holding()) {
            return Err(Error::NamesHeld);
        } else if now > self.state.reading {
            self.state.advance(now);
        }
        let len = self.save(&mut []);
        if len > parts(retained, more).1.len() {
            return Err(Error::SnapshotTooLong);
        }
        let had_session = link.suspend(now, retained);
        let (seal, body) = parts(retained, more);
        self.save(body);
        bytes::put(seal, 0, &snapshot::seal(body.get(..len).unwrap_or(&[])));
        self.clear();
        self.state.suspended = true;
        retained.flush_beside(more);
        retained.flush();
        Ok(had_session)
    }

    /// Takes the layer's state and the session back from retained RAM, which it erases. Call it
    /// where [`Link::resume`] would be, with the same channels, and before sending anything. The
    /// link then asks the peer for waiting messages, with the first datagram that it sends.
    ///
    /// A snapshot replaces any marks that were restored from flash, which are never newer. So restore
    /// those first, and queue stored messages afterwards, if [`Resumed::messages`] is false.
    ///
    /// `slept` is `None` if no clock can tell. The session then ends, but the messages go on, and the
    /// sleep counts for nothing towards their expiries.
    ///
    /// # Errors
    /// If there is a snapshot and messages have already been queued. Nothing has then changed.
    pub fn resume<P: Provider, R: RekeyPolicy, const KEYS: usize>(
        &mut self,
        link: &mut Link<'_, P, R, KEYS>,
        now: Instant,
        retained: &mut Retained<'_>,
        slept: impl Into<Option<Duration>>,
    ) -> Result<Resumed, Error> {
        self.resume_from(link, now, retained, &mut [], slept)
    }

    /// As [`resume`](Self::resume), after [`suspend_into`](Self::suspend_into).
    ///
    /// # Errors
    /// As for `resume`.
    pub fn resume_from<P: Provider, R: RekeyPolicy, const KEYS: usize>(
        &mut self,
        link: &mut Link<'_, P, R, KEYS>,
        now: Instant,
        retained: &mut Retained<'_>,
        more: &mut [u8],
        slept: impl Into<Option<Duration>>,
    ) -> Result<Resumed, Error> {
        let slept = slept.into();
        let has_layer = !retained.is_version_1();
        let (seal, memory) = parts(retained, more);
        let body = snapshot::unseal(seal, memory);
        if body.is_some() && self.status().unsettled > 0 {
            return Err(Error::AlreadyInUse);
        }
        let messages = body.is_some_and(|it| self.load(it, now, slept.map_or(0, time::millis)));
        self.state.suspended = false;
        if has_layer {
            snapshot::erase(seal);
            snapshot::erase(memory);
        }
        retained.flush_beside(more);
        // This writes the erasure through, before any record is sent.
        let session = link.wake(now, retained, slept);
        if messages && session.is_err() {
            self.state.session = None;
        }
        Ok(Resumed { session, messages })
    }
}

/// The places of the seal and of the body, which is the larger of the two that could hold it.
fn parts<'m>(retained: &'m mut Retained<'_>, more: &'m mut [u8]) -> (&'m mut [u8], &'m mut [u8]) {
    let (seal, rest) = retained.layer().split_at_mut(SEAL_LEN);
    let body = if more.len() > rest.len() { more } else { rest };
    (seal, body)
}

/// The layer of a [`Link`], or of an endpoint with one peer; for more there is [`Hub`](super::Hub).
/// If the peer's id changes, the messages for the old one end as expired and its marks are forgotten.
impl<M: Memory> Layer for Messages<M> {
    type Event = Event;

    fn handle_datagram<'d, P: Provider, S: Storage, R: RekeyPolicy>(
        &mut self,
        endpoint: &mut Endpoint<'_, P, S, R>,
        now: Instant,
        from: Address,
        datagram: &'d mut [u8],
    ) -> Result<Option<Received<'d>>, DropReason> {
        self.attach(endpoint, now);
        match endpoint.receive(now, from, datagram)? {
            Some((record, RecordType::Frames)) if record.peer != self.state.peer => {
                Err(DropReason::UnknownPeer)
            }
            Some((record, RecordType::Frames)) => {
                self.receive(endpoint, record.data);
                Ok(None)
            }
            Some((record, _)) => {
                self.recovery.on_heard();
                Ok(Some(record))
            }
            None => Ok(None),
        }
    }

    fn handle_timeout<P: Provider, S: Storage, R: RekeyPolicy>(
        &mut self,
        endpoint: &mut Endpoint<'_, P, S, R>,
        now: Instant,
    ) {
        self.attach(endpoint, now);
        self.expire(endpoint);
    }

    fn poll_transmit<P: Provider, S: Storage, R: RekeyPolicy>(
        &mut self,
        endpoint: &mut Endpoint<'_, P, S, R>,
        now: Instant,
        out: &mut [u8],
    ) -> Result<Option<Transmit>, SendError> {
        self.attach(endpoint, now);
        self.transmit(endpoint, out)
    }

    fn poll_event(&mut self) -> Option<(NodeId, Event)> {
        Some((self.state.peer, self.next_event()?))
    }

    fn has_work(&self) -> bool {
        self.wants_flow()
    }

    fn work<G: TryCryptoRng + ?Sized>(&mut self, rng: &mut G) -> Result<(), G::Error> {
        while self.wants_flow() {
            self.begin_flow(random(rng)?);
        }
        Ok(())
    }

    fn next_deadline<P: Provider, S: Storage, R: RekeyPolicy>(
        &self,
        _: &Endpoint<'_, P, S, R>,
    ) -> Option<Instant> {
        self.deadline()
    }

    fn is_idle(&self) -> bool {
        Self::is_idle(self)
    }
}

impl<M: Memory> Messages<M> {
    fn attach<P: Provider, S: Storage, R: RekeyPolicy>(
        &mut self,
        endpoint: &mut Endpoint<'_, P, S, R>,
        now: Instant,
    ) {
        endpoint.offer_messages();
        endpoint.advance(now);
        if let Some(peer) = endpoint.only_peer() {
            self.set_peer(peer);
        }
    }
}

pub(super) fn random<G: TryCryptoRng + ?Sized>(rng: &mut G) -> Result<u64, G::Error> {
    let mut bytes = [0; 8];
    rng.try_fill_bytes(&mut bytes)?;
    Ok(u64::from_be_bytes(bytes))
}
