//! One peer's state machine: the plaintexts of records in and out, and the timers.

mod receive;
mod timers;
mod transmit;

use core::fmt;
use core::mem::{replace, take};

use super::channel::Buffers;
use super::congestion::Millis;
use super::memory::{Bytes, Memory};
use super::queue::{NEVER, State};
use super::receipts::Receipts;
use super::recovery::{Recovery, Sent};
use super::snapshot::Codec;
use super::{ChannelId, Event, Status};
use crate::{Instant, MIN_MTU, NodeId, OVERHEAD};

/// The most plaintext that every path carries.
pub(super) const SMALLEST_RECORD: usize = MIN_MTU as usize - OVERHEAD;

/// The messages to and from one peer.
///
/// The application's calls need neither the link nor the time. They only change what is queued, so
/// go round the driver's loop afterwards. The [module](super) has examples.
pub struct Messages<M: Memory> {
    pub(super) channels: M::Channels<Buffers<M::Bytes>>,
    pub(super) recovery: Recovery<M::Records<Sent>>,
    pub(super) receipts: Receipts<<M::Bytes as Bytes>::Spans>,
    pub(super) state: Conversation,
}

/// What concerns the peer and not one channel.
#[cfg_attr(test, derive(Clone, Hash))]
pub(super) struct Conversation {
    pub(super) peer: NodeId,
    /// Whether `peer` is known. Messages that are queued before that are for the first one.
    has_peer: bool,
    /// The state is in retained RAM.
    pub(super) suspended: bool,
    /// Milliseconds that run on through sleep, and the caller's reading that they stand for.
    pub(super) clock: u64,
    pub(super) reading: Instant,
    /// The session in which the records are numbered. It may be suspended or over.
    pub(super) session: Option<u32>,
    connected: bool,
    takes_messages: Option<bool>,
    /// Nothing is sent while the application loads its stored state.
    pub(super) reloading: bool,

    /// What the peer last said of its waiting messages, and what it was last told of ours.
    peer_waiting: Option<bool>,
    said_waiting: bool,
    /// The application has messages that it has not queued.
    pub(super) more_waiting: bool,
    /// A record that elicits an answer is owed, if only to learn `peer_waiting`.
    owes_ping: bool,
    /// A floor was stated for a channel that is not here.
    owes_closed: Option<(ChannelId, u32)>,

    /// When to ask again for answers that are awaited, and how often that has brought no news.
    pub(super) poll_at: Option<Millis>,
    polls: u8,
    /// Data has come since the last poll.
    heard: bool,
    /// When the pacer or the medium next lets a record go.
    pub(super) send_at: Option<Millis>,
    /// The channel that sent last.
    turn: u8,

    /// `Event::PeerLacksMessages` is to be given.
    lacks_event: bool,
    pub(super) delivered_bytes: u64,
    resends: u32,
}

impl Conversation {
    pub(super) const NEW: Self = Self {
        peer: NodeId::new([0; 8]),
        has_peer: false,
        suspended: false,
        clock: 0,
        reading: Instant::ZERO,
        session: None,
        connected: false,
        takes_messages: None,
        reloading: false,
        peer_waiting: None,
        said_waiting: false,
        more_waiting: false,
        owes_ping: false,
        owes_closed: None,
        poll_at: None,
        polls: 0,
        heard: false,
        send_at: None,
        turn: 0,
        lacks_event: false,
        delivered_bytes: 0,
        resends: 0,
    };

    /// A reading that steps back is that of a clock that has begun again, and no time has passed.
    pub(super) fn advance(&mut self, now: Instant) {
        self.clock = self.time_of(now).min(NEVER - 1);
        self.reading = now;
    }

    /// A present or future reading of the caller's clock, on this one.
    pub(super) fn time_of(&self, instant: Instant) -> u64 {
        let ahead = instant.as_millis().saturating_sub(self.reading.as_millis());
        self.clock.saturating_add(ahead)
    }

    pub(super) fn now(&self) -> Millis {
        self.clock as Millis
    }

    pub(super) fn peer_lacks_messages(&self) -> bool {
        self.takes_messages == Some(false)
    }

    fn may_send(&self) -> bool {
        self.connected && !self.reloading && !self.peer_lacks_messages()
    }

    /// Whether the peer has yet to say that nothing more is waiting.
    fn awaits_news(&self) -> bool {
        self.takes_messages == Some(true) && self.peer_waiting != Some(false)
    }
}

impl<M: Memory> Messages<M> {
    pub(super) fn channels(&self) -> &[Buffers<M::Bytes>] {
        self.channels.as_ref()
    }

    pub(super) fn channels_mut(&mut self) -> &mut [Buffers<M::Bytes>] {
        self.channels.as_mut()
    }

    // Sessions.

    /// Says who the peer is. What was meant for an earlier one must not reach it.
    pub(super) fn set_peer(&mut self, peer: NodeId) {
        if replace(&mut self.state.has_peer, true) && self.state.peer != peer {
            for channel in self.channels_mut() {
                channel.outbox.refuse_all(State::EXPIRED_UNSENT);
                channel.inbox.clear();
            }
            self.state.session = None;
        }
        self.state.peer = peer;
    }

    /// Starts the numbering of a new session, in which every stream begins again.
    pub(super) fn begin_session(&mut self, id: u32, round_trip: Option<Millis>) {
        self.disconnect();
        self.recovery.begin_session(round_trip);
        self.receipts.begin_session();
        for channel in self.channels_mut() {
            channel.outbox.restart();
            channel.inbox.begin_session();
        }
        let state = &mut self.state;
        (state.session, state.said_waiting, state.owes_closed) = (Some(id), false, None);
    }

    /// The session is there, and this is what it knows of the peer.
    pub(super) fn connect(&mut self, takes_messages: Option<bool>) {
        (self.state.connected, self.state.takes_messages) = (true, takes_messages);
        if self.state.peer_lacks_messages() {
            for channel in self.channels.as_mut() {
                self.state.lacks_event |= channel.outbox.has_messages();
                channel.outbox.refuse_all(State::NO_LAYER);
            }
        }
    }

    /// The session is over or suspended. If it comes back, the peer is asked what is waiting.
    pub(super) fn disconnect(&mut self) {
        let state = &mut self.state;
        (state.takes_messages, state.peer_waiting, state.owes_ping) = (None, None, true);
        (state.poll_at, state.polls, state.send_at) = (None, 0, None);
        state.connected = false;
        for channel in self.channels_mut() {
            channel.inbox.end_session();
            channel.inbox.repeat_restart();
        }
    }

    pub(super) fn wants_flow(&self) -> bool {
        self.channels().iter().any(|it| it.outbox.wants_flow())
    }

    /// Gives a flow to the first channel that wants one.
    pub(super) fn begin_flow(&mut self, random: u64) {
        let mut channels = self.channels_mut().iter_mut();
        if let Some(channel) = channels.find(|it| it.outbox.wants_flow()) {
            channel.outbox.begin_flow(random);
        }
    }

    // Reports.

    pub(super) fn next_event(&mut self) -> Option<Event> {
        if self.state.reloading {
            // Until the marks are loaded, every flow would look new.
            return None;
        } else if take(&mut self.state.lacks_event) {
            return Some(Event::PeerLacksMessages);
        }
        self.make_room();
        for Buffers { outbox, inbox } in self.channels.as_mut() {
            let event = outbox.poll_event(self.state.clock);
            if let Some(Event::Outcome {
                len,
                outcome: super::Outcome::Delivered,
                ..
            }) = event
            {
                self.state.delivered_bytes += u64::from(len);
            }
            if let Some(event) = event.or_else(|| inbox.poll_event()) {
                return Some(event);
            }
        }
        None
    }

    /// How things stand.
    pub fn status(&self) -> Status {
        let channels = self.channels().iter();
        Status {
            unsettled: channels
                .clone()
                .fold(0, |sum, it| sum.wrapping_add(it.outbox.unsettled())),
            unread: channels.map(|it| it.inbox.unread()).sum(),
            delivered_bytes: self.state.delivered_bytes,
            peer_waiting: self.state.peer_waiting,
            peer_lacks_messages: self.state.peer_lacks_messages(),
            resends: self.state.resends,
        }
    }

    /// Whether every message has its outcome, the peer has said that nothing more is waiting, and no
    /// answer is owed or awaited: the time to [suspend](Self::suspend). Ask after a turn of the loop.
    ///
    /// With the peer out of reach that can take long, so bound the wait with a timer.
    pub fn is_idle(&self) -> bool {
        let mut channels = self.channels().iter();
        let exchanging = self.awaits()
            || self.recovery.is_in_flight()
            || self.receipts.deadline().is_some()
            || channels.clone().any(|it| it.inbox.is_urgent());
        !(self.state.may_send() && exchanging)
            && channels.all(|it| it.outbox.unsettled() == 0 && !it.inbox.is_holding())
    }

    /// Whether it holds nothing but marks, for a peer that has no session.
    pub(super) fn is_dormant(&self) -> bool {
        !self.state.connected && self.is_idle() && self.status().unread == 0
    }

    /// Whether an event has come of a call that the hub makes after polling for them.
    pub(super) fn has_news(&self) -> bool {
        let mut channels = self.channels().iter();
        !self.state.reloading
            && (self.state.lacks_event || channels.any(|it| it.outbox.has_outcome()))
    }

    /// Forgets everything, as if new. Lent buffers and settings stay.
    pub(super) fn clear(&mut self) {
        for channel in self.channels_mut() {
            channel.outbox.clear();
            channel.inbox.clear();
        }
        self.begin_session(0, None);
        self.state = Conversation::NEW;
        self.tidy();
    }

    /// Saves or loads all that goes through a sleep.
    pub(super) fn transfer(&mut self, codec: &mut Codec<'_>) {
        let state = &mut self.state;
        let (mut numbered, mut session) = (state.session.is_some(), state.session.unwrap_or(0));
        codec.flags(&mut [
            &mut numbered,
            &mut state.said_waiting,
            &mut state.lacks_event,
            &mut state.has_peer,
        ]);
        let mut peer = state.peer.to_bytes();
        codec.bytes(&mut peer);
        state.peer = NodeId::new(peer);
        codec.number(&mut session);
        codec.wide(&mut state.clock);
        state.session = numbered.then_some(session);
        self.recovery.transfer(codec);
        for Buffers { outbox, inbox } in self.channels.as_mut() {
            let channel = outbox.channel();
            let mut number = channel.number().into();
            codec.number(&mut number);
            codec.require(number == u32::from(channel.number()));
            let mut unacknowledged = self.recovery.unacknowledged();
            let interrupted = unacknowledged.any(|(_, range)| range.channel == channel);
            outbox.transfer(codec, interrupted);
            inbox.transfer(codec);
        }
    }
}

pub(super) fn find<B: Bytes>(
    channels: &mut [Buffers<B>],
    id: ChannelId,
) -> Option<&mut Buffers<B>> {
    channels.iter_mut().find(|it| it.outbox.channel() == id)
}

impl<M: Memory> fmt::Debug for Messages<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Messages").field(&self.status()).finish()
    }
}
