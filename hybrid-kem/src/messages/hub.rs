//! The messages of many peers, on one endpoint.

use core::fmt;

use rand_core::TryCryptoRng;

use super::carrier::random;
use super::rows::Row;
use super::{Event, FixedPeers, Memory, Messages, Peers};
#[cfg(feature = "alloc")]
use super::{GrowingPeers, Limits};
use crate::provider::Provider;
use crate::storage::Storage;
use crate::wire::RecordType;
use crate::{
    Address, DropReason, Endpoint, Instant, Layer, NodeId, Received, RekeyPolicy, SendError,
    Transmit,
};

/// The lists of rows that may have an event, and a datagram.
const EVENTS: usize = 0;
const DATAGRAMS: usize = 1;
/// How many rows one newcomer may look at when the hub is full.
const EVICTION_TRIES: usize = 64;

/// One [`Messages`] for each peer of an [`Endpoint`]: the layer of a gateway.
///
/// A peer gets its own when it first sends a message record or is [named](Self::peer). That
/// outlives its sessions, since the marks in it keep a message from being taken twice, and stays
/// until it is [removed](Self::remove). An idle peer costs no time, and on the heap no buffers.
///
/// In a full hub, a newcomer takes the place of a peer that has no session and no messages, which
/// loses its marks. If there is none, its message records are dropped as [`DropReason::TableFull`].
///
/// ```
/// use hybrid_kem::messages::{Event, GrowingPeers, Hub};
/// # use hybrid_kem::NodeId;
///
/// // With a driver, such as `Driver::new(..)?.with_layer(Hub::growing(Limits::new()))`:
/// fn echo(hub: &mut Hub<GrowingPeers>, peer: NodeId, event: Event) {
///     if let (Event::Readable(_), Some(messages)) = (event, hub.peer(peer)) {
///         while let Some(reading) = messages.take().map(|message| message.data.to_vec()) {
///             if let Err(error) = messages.send(&reading) {
///                 eprintln!("no echo for {peer}: {error}");
///             }
///         }
///     }
/// }
/// ```
pub struct Hub<T> {
    rows: T,
    /// The first and the last row of each list.
    lists: [Option<(u32, u32)>; 2],
    /// The next flow id. They count up from one random draw, so each is new to its peer.
    next_flow: Option<u64>,
    /// The last reading of the clock.
    now: Instant,
    /// When the medium is free again, if rows are waiting for that.
    ready_at: Option<Instant>,
    /// The row that was last considered for eviction.
    hand: u32,
}

impl<M: Memory, const PEERS: usize> Hub<FixedPeers<M, PEERS>> {
    /// A hub that gives each peer one of these.
    pub fn fixed(messages: [Messages<M>; PEERS]) -> Self {
        Self::on(FixedPeers::new(messages))
    }
}

#[cfg(feature = "alloc")]
impl Hub<GrowingPeers> {
    /// A hub on the heap, in which these limits hold for each peer.
    pub const fn growing(limits: Limits) -> Self {
        Self::on(GrowingPeers::new(limits))
    }
}

impl<T: Peers> Hub<T> {
    const fn on(rows: T) -> Self {
        Self {
            rows,
            lists: [None; 2],
            next_flow: None,
            now: Instant::ZERO,
            ready_at: None,
            hand: 0,
        }
    }

    /// This peer's messages, which are made if it has none, unless the hub is full. The peer
    /// need not have a session. Go round the driver's loop afterwards.
    pub fn peer(&mut self, peer: NodeId) -> Option<&mut Messages<T::Memory>> {
        let index = self.find_or_claim(peer)?;
        self.touch(index)
    }

    /// This peer's messages, if it has any state here.
    pub fn get(&self, peer: NodeId) -> Option<&Messages<T::Memory>> {
        Some(&self.rows.get(self.rows.find(peer)?)?.messages)
    }

    /// Forgets a peer's marks, and its messages without giving their outcomes. Any session in which
    /// it has exchanged messages is replaced when it next sends one.
    pub fn remove(&mut self, peer: NodeId) {
        let Some(index) = self.rows.find(peer) else {
            return;
        };
        if let Some(row) = self.rows.get_mut(index) {
            row.messages.clear();
            row.in_use = false;
        }
        self.file(index, true);
        self.rows.give_up(index, peer);
    }

    fn find_or_claim(&mut self, peer: NodeId) -> Option<u32> {
        self.rows.find(peer).or_else(|| {
            let index = self.rows.claim(peer).or_else(|| {
                self.evict();
                self.rows.claim(peer)
            })?;
            let row = self.rows.get_mut(index)?;
            (row.in_use, row.host) = (true, None);
            row.messages.set_peer(peer);
            Some(index)
        })
    }

    /// Removes one dormant peer, if there is one among the next few rows.
    fn evict(&mut self) {
        for _ in 0..EVICTION_TRIES {
            self.hand = self.hand.wrapping_add(1);
            match self.rows.get(self.hand) {
                Some(row) if row.messages.is_dormant() => {
                    return self.remove(row.messages.state.peer);
                }
                Some(_) => {}
                None => self.hand = u32::MAX,
            }
        }
    }

    /// Lends a row's messages, and has them polled afterwards.
    fn touch(&mut self, index: u32) -> Option<&mut Messages<T::Memory>> {
        self.push(EVENTS, index);
        self.push(DATAGRAMS, index);
        let messages = &mut self.rows.get_mut(index)?.messages;
        messages.state.advance(self.now);
        Some(messages)
    }

    /// Sets the time at which a row's timers are run. Unless it must be `exact`, one that is already
    /// earlier is left: waking early is harmless, and most records move a deadline later.
    fn file(&mut self, index: u32, exact: bool) {
        let Some(row) = self.rows.get_mut(index) else {
            return;
        };
        let (from, to) = (
            row.wake_at,
            row.messages.deadline().unwrap_or(Instant::NEVER),
        );
        if to < from || (to > from && (exact || to == Instant::NEVER)) {
            row.wake_at = to;
            self.rows.refile(index, from, to);
        }
    }

    fn link(&mut self, list: usize, index: u32) -> Option<&mut Option<u32>> {
        self.rows.get_mut(index)?.links.get_mut(list)
    }

    /// Puts a row at the end of a list, unless it is in it.
    fn push(&mut self, list: usize, index: u32) -> Option<()> {
        *self.link(list, index).filter(|link| link.is_none())? = Some(index);
        let (first, last) = self.lists.get(list)?.unwrap_or((index, index));
        *self.link(list, last)? = Some(index);
        *self.lists.get_mut(list)? = Some((first, index));
        Some(())
    }

    fn pop(&mut self, list: usize) -> Option<(u32, &mut Row<T::Memory>)> {
        let (first, last) = (*self.lists.get(list)?)?;
        let next = self.link(list, first)?.take()?;
        *self.lists.get_mut(list)? = (first != last).then_some((next, last));
        Some((first, self.rows.get_mut(first)?))
    }

    fn attach<P: Provider, S: Storage, R: RekeyPolicy>(
        &mut self,
        endpoint: &mut Endpoint<'_, P, S, R>,
        now: Instant,
    ) {
        endpoint.offer_messages();
        endpoint.advance(now);
        let before = core::mem::replace(&mut self.now, endpoint.now());
        if self.now < before {
            // The clock has begun again, so every timer has another reading.
            for index in 0..self.rows().count() as u32 {
                if let Some(row) = self.rows.get_mut(index) {
                    row.messages.state.advance(before);
                    row.messages.state.advance(self.now);
                }
                self.file(index, true);
            }
        }
    }

    fn rows(&self) -> impl Iterator<Item = &Row<T::Memory>> {
        (0..=u32::MAX).map_while(|index| self.rows.get(index))
    }
}

impl<T: Peers> Layer for Hub<T> {
    type Event = Event;

    fn handle_datagram<'d, P: Provider, S: Storage, R: RekeyPolicy>(
        &mut self,
        endpoint: &mut Endpoint<'_, P, S, R>,
        now: Instant,
        from: Address,
        datagram: &'d mut [u8],
    ) -> Result<Option<Received<'d>>, DropReason> {
        self.attach(endpoint, now);
        let Some((record, kind)) = endpoint.receive(now, from, datagram)? else {
            return Ok(None);
        };
        if kind != RecordType::Frames {
            if let Some(index) = self.rows.find(record.peer)
                && let Some(row) = self.rows.get_mut(index)
                && row.messages.recovery.is_probing()
            {
                row.messages.recovery.on_heard();
                self.file(index, false);
            }
            return Ok(Some(record));
        }
        let index = self.find_or_claim(record.peer);
        let index = index.ok_or(DropReason::TableFull)?;
        if let Some(messages) = self.touch(index) {
            messages.receive(endpoint, record.data);
        }
        if let Some(row) = self.rows.get_mut(index)
            && row
                .host
                .replace(from.host())
                .is_some_and(|old| old != from.host())
        {
            row.messages.recovery.change_path();
        }
        // A probe for a peer that has just woken goes out with the acknowledgement.
        self.file(index, false);
        Ok(None)
    }

    fn handle_timeout<P: Provider, S: Storage, R: RekeyPolicy>(
        &mut self,
        endpoint: &mut Endpoint<'_, P, S, R>,
        now: Instant,
    ) {
        self.attach(endpoint, now);
        while let Some((at, index)) = self.rows.first_to_wake()
            && at <= self.now
            && let Some(messages) = self.touch(index)
        {
            messages.expire(endpoint);
            self.file(index, true);
        }
    }

    /// Peers take turns, a datagram each.
    fn poll_transmit<P: Provider, S: Storage, R: RekeyPolicy>(
        &mut self,
        endpoint: &mut Endpoint<'_, P, S, R>,
        now: Instant,
        out: &mut [u8],
    ) -> Result<Option<Transmit>, SendError> {
        self.attach(endpoint, now);
        let waiting = matches!(self.lists, [_, Some(_)]);
        self.ready_at = endpoint.ready_at().filter(|_| waiting);
        let mut next_flow = self.next_flow;
        while self.ready_at.is_none()
            && let Some((index, row)) = self.pop(DATAGRAMS)
        {
            if !row.in_use {
                continue;
            }
            while let Some(flow) = next_flow.as_mut().filter(|_| row.messages.wants_flow()) {
                row.messages.begin_flow(*flow);
                *flow = flow.wrapping_add(1);
            }
            let transmit = row.messages.transmit(endpoint, out);
            // Writing a record can find that a message is too long, or that the peer lacks the layer.
            // A new flow can bring a name to store.
            if transmit != Ok(None) || row.messages.has_news() || self.next_flow != next_flow {
                self.push(EVENTS, index);
            }
            self.next_flow = next_flow;
            self.file(index, false);
            if transmit != Ok(None) {
                self.push(DATAGRAMS, index);
                return transmit;
            }
        }
        Ok(None)
    }

    fn on_link_event(&mut self, peer: NodeId, event: &crate::Event) {
        if matches!(event, crate::Event::Up(_) | crate::Event::Down(_))
            && let Some(index) = self.rows.find(peer)
        {
            self.touch(index);
        }
    }

    fn poll_event(&mut self) -> Option<(NodeId, Event)> {
        loop {
            let (index, row) = self.pop(EVENTS)?;
            if let Some(event) = row.messages.next_event() {
                let peer = row.messages.state.peer;
                self.touch(index);
                return Some((peer, event));
            }
            // An expiry must have its timer even while the row waits for the medium.
            self.file(index, false);
        }
    }

    fn has_work(&self) -> bool {
        self.next_flow.is_none()
    }

    fn work<G: TryCryptoRng + ?Sized>(&mut self, rng: &mut G) -> Result<(), G::Error> {
        if self.next_flow.is_none() {
            self.next_flow = Some(random(rng)?);
            for index in 0..self.rows().count() {
                self.push(DATAGRAMS, index as u32);
            }
        }
        Ok(())
    }

    fn next_deadline<P: Provider, S: Storage, R: RekeyPolicy>(
        &self,
        _: &Endpoint<'_, P, S, R>,
    ) -> Option<Instant> {
        // Writing datagrams can have brought events, which the driver has to come back for.
        let events = matches!(self.lists, [Some(_), _]).then_some(self.now);
        let timer = self.rows.first_to_wake().map(|(at, _)| at);
        [events, timer, self.ready_at].into_iter().flatten().min()
    }

    /// This visits every peer.
    fn is_idle(&self) -> bool {
        self.rows().all(|row| row.messages.is_idle())
    }
}

impl<T: Peers> fmt::Debug for Hub<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hub")
            .field("peers", &self.rows().filter(|row| row.in_use).count())
            .finish_non_exhaustive()
    }
}
