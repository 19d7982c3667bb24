//! Storage inside the endpoint.

use super::sealed::Containers;
use super::{Filing, List, Queue, Scratch, Table};
use crate::provider::sizes::Buffer;
use crate::vault::Vault;
use crate::{Instant, NodeId};

/// Storage without an allocator, for `PEERS` peers, `HANDSHAKES` handshakes or rekeys at once, and
/// `KEYS` key sets a peer and as many trusted issuers.
///
/// Accepting a fleet takes one of the `PEERS`. Up to eight events wait to be polled. A lookup visits
/// the rows in turn, at a few instructions each; for thousands of peers take `Growing`.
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
}

#[allow(unreachable_pub, reason = "named only through the sealed trait")]
pub struct Rows<T, B: Buffer, const N: usize> {
    rows: [Vault<Row<T>>; N],
    buffers: [Scratch<B>; N],
}

#[repr(C)]
struct Row<T> {
    id: NodeId,
    filing: Filing,
    value: T,
}

// A build for size keeps even a loop of one turn, unless it is told: hence the tests for `N == 1`.
impl<T, B: Buffer, const N: usize> Rows<T, B, N> {
    #[inline(always)]
    fn row(&self, row: u32) -> Option<&Row<T>> {
        self.rows.get(row as usize)?.get()
    }

    #[inline(always)]
    fn row_mut(&mut self, row: u32) -> Option<&mut Row<T>> {
        self.rows.get_mut(row as usize)?.get_mut()
    }

    /// The first row, from `from` on, that is wanted.
    #[inline]
    fn find(&self, from: u32, wanted: impl Fn(NodeId, &Filing) -> bool) -> Option<u32> {
        for row in from..N as u32 {
            if self.row(row).is_some_and(|it| wanted(it.id, &it.filing)) {
                return Some(row);
            } else if N == 1 {
                break;
            }
        }
        None
    }

    /// The first row with the least of the times that there are.
    #[inline]
    fn least(&self, time: impl Fn(&Filing) -> Option<Instant>) -> Option<(Instant, u32)> {
        let mut least = None;
        for row in 0..N as u32 {
            if let Some(at) = self.row(row).and_then(|it| time(&it.filing))
                && least.is_none_or(|(least, _)| at < least)
            {
                least = Some((at, row));
            }
            if N == 1 {
                break;
            }
        }
        least
    }

    #[inline]
    fn count(&self, wanted: impl Fn(&Filing) -> bool) -> u32 {
        let wanted = |row: &&Vault<Row<T>>| row.get().is_some_and(|it| wanted(&it.filing));
        self.rows.iter().filter(wanted).count() as u32
    }
}

impl<T, B: Buffer, const N: usize> Table<T, B> for Rows<T, B, N> {
    const EMPTY: Self = Self {
        rows: [const { Vault::empty() }; N],
        buffers: [const { Scratch(B::ZERO) }; N],
    };

    #[inline(always)]
    fn insert(&mut self, id: NodeId, value: impl FnOnce() -> T) -> Option<u32> {
        let row = (0..N).find(|&row| self.rows[row].get().is_none())?;
        self.rows.get_mut(row)?.set(|| Row {
            id,
            filing: Filing::NONE,
            value: value(),
        });
        Some(row as u32)
    }

    fn remove(&mut self, row: u32) {
        if let Some(place) = self.rows.get_mut(row as usize) {
            place.clear();
        }
    }

    // These two are called all over, and a row's fields are cheaper to reach from its own address.
    #[cfg_attr(target_os = "none", inline(never))]
    fn get(&self, row: u32) -> Option<&T> {
        Some(&self.row(row)?.value)
    }

    #[cfg_attr(target_os = "none", inline(never))]
    fn get_mut(&mut self, row: u32) -> Option<&mut T> {
        Some(&mut self.row_mut(row)?.value)
    }

    fn buffer(&self, row: u32) -> Option<&B> {
        Some(&self.buffers.get(row as usize)?.0)
    }

    fn with_buffer(&mut self, row: u32) -> Option<(&mut T, &mut B)> {
        let value = &mut self.rows.get_mut(row as usize)?.get_mut()?.value;
        Some((value, &mut self.buffers.get_mut(row as usize)?.0))
    }

    fn used(&self) -> u32 {
        self.count(|_| true)
    }

    fn end(&self) -> u32 {
        N as u32
    }

    fn file(&mut self, row: u32, filing: Filing) {
        if let Some(row) = self.row_mut(row) {
            row.filing = filing;
        }
    }

    fn filing(&self, row: u32) -> Option<&Filing> {
        Some(&self.row(row)?.filing)
    }

    fn find_id(&self, id: NodeId, from: u32) -> Option<u32> {
        self.find(from, |held, _| held == id)
    }

    fn find_sid(&self, sid: u32) -> Option<u32> {
        self.find(0, |_, filing| {
            let [first, second] = filing.sids;
            first == Some(sid) || second == Some(sid)
        })
    }

    fn first_deadline(&self) -> Option<(Instant, u32)> {
        self.least(|filing| Some(filing.deadline).filter(|&at| at != Instant::NEVER))
    }

    fn first_transmit(&self) -> Option<u32> {
        self.find(0, |_, filing| filing.transmit)
    }

    fn first_work(&self) -> Option<u32> {
        Some(self.least(|filing| filing.work)?.1)
    }

    fn held_by(&self, host: u64) -> u32 {
        self.count(|filing| filing.host == Some(host))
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

    fn is_drained(&self) -> bool {
        self.is_empty()
    }
}
