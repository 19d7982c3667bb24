//! Storage inside the endpoint.

use super::sealed::Containers;
use super::{IndexKeys, List, Queue, Roots, RowIndex, Scratch, Table};
use crate::provider::sizes::Buffer;
use crate::vault::Vault;
use crate::{Instant, NodeId};

/// Storage without an allocator, for `PEERS` peers, `HANDSHAKES` handshakes or rekeys at once, and
/// `KEYS` key sets a peer and as many trusted issuers.
///
/// Up to eight events wait to be polled. A lookup visits the rows in turn, at a few instructions
/// each; for thousands of peers take `Growing`.
#[derive(Debug)]
pub enum Fixed<const PEERS: usize, const HANDSHAKES: usize, const KEYS: usize = 2> {}

impl<const PEERS: usize, const HANDSHAKES: usize, const KEYS: usize> Containers
    for Fixed<PEERS, HANDSHAKES, KEYS>
{
    const MAX_PEERS: u32 = PEERS as u32;
    const MAX_HANDSHAKES: u32 = HANDSHAKES as u32;

    type Peers<T> = Rows<T, [u8; 0], PEERS>;
    type Handshakes<T, B: Buffer> = Rows<T, B, HANDSHAKES>;
    type Keys<T> = heapless::Vec<T, KEYS>;
    type Events<T> = heapless::Deque<T, 8>;
    type Cookies<T> = heapless::Deque<T, HANDSHAKES>;
    type Roots = ();
}

impl Roots for () {
    const EMPTY: Self = ();

    fn holder(&self, _: [u8; 8], scan: impl FnOnce() -> Option<NodeId>) -> Option<NodeId> {
        scan()
    }

    fn set_holder(&mut self, _: [u8; 8], _: Option<NodeId>) {}
}

#[allow(unreachable_pub, reason = "named only through the sealed trait")]
pub struct Rows<T, B: Buffer, const N: usize> {
    rows: [Vault<Row<T>>; N],
    buffers: [Scratch<B>; N],
}

#[repr(C)]
struct Row<T> {
    id: NodeId,
    keys: IndexKeys,
    value: T,
}

// A build for size keeps even a loop of one turn unless it is told, hence the tests for `N == 1`.
impl<T, B: Buffer, const N: usize> Rows<T, B, N> {
    #[inline(always)]
    fn row(&self, row: u32) -> Option<&Row<T>> {
        self.rows.get(row as usize)?.get()
    }

    /// The first row, from `from` on, that is wanted.
    fn find<I: RowIndex>(&self, from: u32, wanted: impl Fn(&Row<T>) -> bool) -> Option<I> {
        for row in from..N as u32 {
            if self.row(row).is_some_and(&wanted) {
                return Some(I::new(row));
            } else if N == 1 {
                break;
            }
        }
        None
    }

    /// The first row with the least of the times that there are.
    fn least<I: RowIndex>(
        &self,
        time: impl Fn(&IndexKeys) -> Option<Instant>,
    ) -> Option<(Instant, I)> {
        let mut least = None;
        for row in 0..N as u32 {
            if let Some(at) = self.row(row).and_then(|it| time(&it.keys))
                && least.is_none_or(|(least, _)| at < least)
            {
                least = Some((at, I::new(row)));
            }
            if N == 1 {
                break;
            }
        }
        least
    }

    fn count(&self, wanted: impl Fn(&IndexKeys) -> bool) -> u32 {
        let wanted = |row: &&Vault<Row<T>>| row.get().is_some_and(|it| wanted(&it.keys));
        self.rows.iter().filter(wanted).count() as u32
    }
}

impl<I: RowIndex, T, B: Buffer, const N: usize> Table<I, T, B> for Rows<T, B, N> {
    const EMPTY: Self = Self {
        rows: [const { Vault::empty() }; N],
        buffers: [const { Scratch(B::ZERO) }; N],
    };

    /// Inlined so that the value is built in its row, which saves its size in stack.
    #[inline(always)]
    fn insert(&mut self, id: NodeId, value: impl FnOnce() -> T) -> Option<I> {
        let row = self.rows.iter().position(|row| row.get().is_none())?;
        self.rows.get_mut(row)?.set(|| Row {
            id,
            keys: IndexKeys::NONE,
            value: value(),
        });
        Some(I::new(row as u32))
    }

    fn remove(&mut self, row: I) {
        if let Some(place) = self.rows.get_mut(row.get() as usize) {
            place.clear();
        }
    }

    fn get(&self, row: I) -> Option<&T> {
        Some(&self.row(row.get())?.value)
    }

    fn get_mut(&mut self, row: I) -> Option<(&mut T, &mut B)> {
        let row = row.get() as usize;
        let value = &mut self.rows.get_mut(row)?.get_mut()?.value;
        Some((value, &mut self.buffers.get_mut(row)?.0))
    }

    fn used(&self) -> u32 {
        self.count(|_| true)
    }

    fn end(&self) -> u32 {
        N as u32
    }

    fn reindex(&mut self, row: I, keys: IndexKeys) {
        if let Some(row) = self
            .rows
            .get_mut(row.get() as usize)
            .and_then(Vault::get_mut)
        {
            row.keys = keys;
        }
    }

    fn index_keys(&self, row: I) -> Option<&IndexKeys> {
        Some(&self.row(row.get())?.keys)
    }

    fn find_id(&self, id: NodeId, after: Option<I>) -> Option<I> {
        self.find(after.map_or(0, |row| row.get() + 1), |row| row.id == id)
    }

    fn find_sid(&self, sid: u32) -> Option<I> {
        self.find(0, |row| row.keys.sids.contains(&Some(sid)))
    }

    fn first_deadline(&self) -> Option<(Instant, I)> {
        self.least(|keys| Some(keys.deadline).filter(|&at| at != Instant::NEVER))
    }

    fn first_transmit(&self) -> Option<I> {
        self.find(0, |row| row.keys.transmit)
    }

    fn first_work(&self) -> Option<I> {
        Some(self.least(|keys| keys.work)?.1)
    }

    fn slots_of(&self, host: u64) -> u32 {
        self.count(|keys| keys.host == Some(host))
    }
}

impl<T, const N: usize> List<T> for heapless::Vec<T, N> {
    const EMPTY: Self = Self::new();

    fn append(&mut self, item: T) -> bool {
        self.push(item).is_ok()
    }

    fn keep(&mut self, wanted: impl FnMut(&T) -> bool) {
        self.retain(wanted);
    }

    fn items(&self) -> &[T] {
        self
    }

    fn items_mut(&mut self) -> &mut [T] {
        self
    }
}

impl<T, const N: usize> Queue<T> for heapless::Deque<T, N> {
    const EMPTY: Self = Self::new();

    fn put(&mut self, item: T) -> bool {
        self.push_back(item).is_ok()
    }

    fn get(&mut self) -> Option<T> {
        self.pop_front()
    }

    fn is_empty(&self) -> bool {
        self.front().is_none()
    }
}
