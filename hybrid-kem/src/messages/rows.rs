//! Where a [`Hub`](super::Hub) keeps its peers: in itself, or on the heap.

#[cfg(feature = "alloc")]
use alloc::collections::{BTreeMap, BTreeSet};
#[cfg(feature = "alloc")]
use alloc::{boxed::Box, vec::Vec};

pub(super) use self::sealed::Row;
use self::sealed::Rows;
#[cfg(feature = "alloc")]
use super::{Heap, Limits};
use super::{Memory, Messages};
use crate::{Instant, NodeId};

/// [`FixedPeers`], or with the `alloc` feature `GrowingPeers`.
pub trait Peers: Rows {}
impl<T: Rows> Peers for T {}

mod sealed {
    use super::{Instant, Memory, Messages, NodeId};

    pub struct Row<M: Memory> {
        pub(in super::super) messages: Messages<M>,
        pub(in super::super) in_use: bool,
        /// The network that the peer's last message record came from.
        pub(in super::super) host: Option<u64>,
        /// No later than the deadline of `messages`.
        pub(in super::super) wake_at: Instant,
        /// For each of the hub's two lists that the row is in, the next row or else its own index.
        pub(in super::super) links: [Option<u32>; 2],
    }

    /// Rows are known by index. One that is given up stays, and is used again.
    pub trait Rows {
        type Memory: Memory;

        fn get(&self, index: u32) -> Option<&Row<Self::Memory>>;
        fn get_mut(&mut self, index: u32) -> Option<&mut Row<Self::Memory>>;
        fn find(&self, peer: NodeId) -> Option<u32>;
        /// The index of a row that is not in use, which from now on is this peer's.
        fn claim(&mut self, peer: NodeId) -> Option<u32>;
        fn give_up(&mut self, _index: u32, _peer: NodeId) {}
        /// Says that the row's `wake_at` has changed.
        fn refile(&mut self, _index: u32, _from: Instant, _to: Instant) {}
        /// The earliest `wake_at` that is not `NEVER`, and its row.
        fn first_to_wake(&self) -> Option<(Instant, u32)>;
    }
}

impl<M: Memory> Row<M> {
    fn new(messages: Messages<M>) -> Self {
        Self {
            messages,
            in_use: false,
            host: None,
            wake_at: Instant::NEVER,
            links: [None; 2],
        }
    }
}

/// Room for `PEERS` peers, which are searched one by one.
pub struct FixedPeers<M: Memory, const PEERS: usize>([Row<M>; PEERS]);

impl<M: Memory, const PEERS: usize> FixedPeers<M, PEERS> {
    pub(super) fn new(messages: [Messages<M>; PEERS]) -> Self {
        Self(messages.map(Row::new))
    }
}

impl<M: Memory, const PEERS: usize> Rows for FixedPeers<M, PEERS> {
    type Memory = M;

    fn get(&self, index: u32) -> Option<&Row<M>> {
        self.0.get(index as usize)
    }

    fn get_mut(&mut self, index: u32) -> Option<&mut Row<M>> {
        self.0.get_mut(index as usize)
    }

    fn find(&self, peer: NodeId) -> Option<u32> {
        let is_peers = |row: &Row<M>| row.in_use && row.messages.state.peer == peer;
        self.0.iter().position(is_peers).map(|index| index as u32)
    }

    fn claim(&mut self, _: NodeId) -> Option<u32> {
        let free = self.0.iter().position(|row| !row.in_use);
        free.map(|index| index as u32)
    }

    fn first_to_wake(&self) -> Option<(Instant, u32)> {
        let times = self.0.iter().map(|row| row.wake_at).zip(0..);
        times.min().filter(|&(at, _)| at != Instant::NEVER)
    }
}

/// As many peers as its [`Limits`] allow. No call takes time in proportion to their number.
#[cfg(feature = "alloc")]
pub struct GrowingPeers {
    limits: Limits,
    #[allow(clippy::vec_box, reason = "the vector's spare room stays small")]
    rows: Vec<Box<Row<Heap>>>,
    free: Vec<u32>,
    by_peer: BTreeMap<NodeId, u32>,
    by_time: BTreeSet<(Instant, u32)>,
}

#[cfg(feature = "alloc")]
impl GrowingPeers {
    pub(super) const fn new(limits: Limits) -> Self {
        Self {
            limits,
            rows: Vec::new(),
            free: Vec::new(),
            by_peer: BTreeMap::new(),
            by_time: BTreeSet::new(),
        }
    }
}

#[cfg(feature = "alloc")]
impl Rows for GrowingPeers {
    type Memory = Heap;

    fn get(&self, index: u32) -> Option<&Row<Heap>> {
        self.rows.get(index as usize).map(|row| &**row)
    }

    fn get_mut(&mut self, index: u32) -> Option<&mut Row<Heap>> {
        self.rows.get_mut(index as usize).map(|row| &mut **row)
    }

    fn find(&self, peer: NodeId) -> Option<u32> {
        self.by_peer.get(&peer).copied()
    }

    fn claim(&mut self, peer: NodeId) -> Option<u32> {
        let index = self.free.pop().or_else(|| {
            let index = Some(self.rows.len() as u32).filter(|&it| it < self.limits.peers)?;
            let row = Row::new(Messages::growing(&self.limits));
            self.rows.push(Box::new(row));
            Some(index)
        })?;
        self.by_peer.insert(peer, index);
        Some(index)
    }

    fn give_up(&mut self, index: u32, peer: NodeId) {
        if let Some(row) = self.rows.get_mut(index as usize) {
            row.messages = Messages::growing(&self.limits);
        }
        self.by_peer.remove(&peer);
        self.free.push(index);
    }

    fn refile(&mut self, index: u32, from: Instant, to: Instant) {
        self.by_time.remove(&(from, index));
        if to != Instant::NEVER {
            self.by_time.insert((to, index));
        }
    }

    fn first_to_wake(&self) -> Option<(Instant, u32)> {
        self.by_time.first().copied()
    }
}
