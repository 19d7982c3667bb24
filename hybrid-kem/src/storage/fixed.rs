//! Storage inside the endpoint.

use super::sealed::Containers;
use super::{Filing, List, Queue, Table};
use crate::provider::sizes::Buffer;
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
pub struct Rows<T, B, const N: usize> {
    rows: [Row<T>; N],
    buffers: [B; N],
}

/// Unlike an `Option`'s, this tag is sure to be zero for a free row. An endpoint in a `static` is
/// then all zeros, and takes no flash for an initial image.
#[repr(C, u8)]
enum Row<T> {
    Free = 0,
    Used(NodeId, Filing, T),
}

// A build for size keeps even a loop of one turn, unless it is told: hence the tests for `N == 1`.
impl<T, B, const N: usize> Rows<T, B, N> {
    /// The first row, from `from` on, that is wanted.
    #[inline]
    fn find(&self, from: u32, wanted: impl Fn(NodeId, &Filing) -> bool) -> Option<u32> {
        for row in from..N as u32 {
            if let Some(Row::Used(id, filing, _)) = self.rows.get(row as usize)
                && wanted(*id, filing)
            {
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
            if let Some(Row::Used(_, filing, _)) = self.rows.get(row as usize)
                && let Some(at) = time(filing)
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
        let wanted = |row: &&Row<T>| matches!(row, Row::Used(_, filing, _) if wanted(filing));
        self.rows.iter().filter(wanted).count() as u32
    }
}

impl<T, B: Buffer, const N: usize> Table<T, B> for Rows<T, B, N> {
    const EMPTY: Self = Self {
        rows: [const { Row::Free }; N],
        buffers: [const { B::ZERO }; N],
    };

    #[inline(always)]
    fn insert(&mut self, id: NodeId, value: impl FnOnce() -> T) -> Option<u32> {
        let row = (0..N).find(|&row| matches!(self.rows[row], Row::Free))?;
        let place = self.rows.get_mut(row)?;
        // With no destructor to run first, the compiler writes the value straight into its row.
        let free = core::mem::replace(place, Row::Used(id, Filing::NONE, value()));
        core::mem::forget(free);
        Some(row as u32)
    }

    fn remove(&mut self, row: u32) {
        if let Some(place) = self.rows.get_mut(row as usize) {
            *place = Row::Free;
        }
    }

    #[cfg_attr(target_os = "none", inline(never))]
    fn get(&self, row: u32) -> Option<&T> {
        match self.rows.get(row as usize)? {
            Row::Used(_, _, value) => Some(value),
            Row::Free => None,
        }
    }

    #[cfg_attr(target_os = "none", inline(never))]
    fn get_mut(&mut self, row: u32) -> Option<&mut T> {
        match self.rows.get_mut(row as usize)? {
            Row::Used(_, _, value) => Some(value),
            Row::Free => None,
        }
    }

    fn buffer(&self, row: u32) -> Option<&B> {
        self.buffers.get(row as usize)
    }

    fn with_buffer(&mut self, row: u32) -> Option<(&mut T, &mut B)> {
        match self.rows.get_mut(row as usize)? {
            Row::Used(_, _, value) => Some((value, self.buffers.get_mut(row as usize)?)),
            Row::Free => None,
        }
    }

    fn used(&self) -> u32 {
        self.count(|_| true)
    }

    fn end(&self) -> u32 {
        N as u32
    }

    fn file(&mut self, row: u32, filing: Filing) {
        if let Some(Row::Used(_, filed, _)) = self.rows.get_mut(row as usize) {
            *filed = filing;
        }
    }

    fn filing(&self, row: u32) -> Option<&Filing> {
        match self.rows.get(row as usize)? {
            Row::Used(_, filing, _) => Some(filing),
            Row::Free => None,
        }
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
