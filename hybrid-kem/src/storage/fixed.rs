//! Storage inside the endpoint.

use super::sealed::Containers;
use super::{Entry, Index, Kind, List, Queue, Table, Vacant};

/// Storage without an allocator, for `PEERS` peers, `HANDSHAKES` handshakes or rekeys at once, and
/// `KEYS` key sets a peer and as many trusted issuers.
///
/// Accepting a fleet takes one of the `PEERS`. Up to eight events wait to be polled.
#[derive(Debug)]
pub enum Fixed<const PEERS: usize, const HANDSHAKES: usize, const KEYS: usize = 2> {}

impl<const PEERS: usize, const HANDSHAKES: usize, const KEYS: usize> Containers
    for Fixed<PEERS, HANDSHAKES, KEYS>
{
    type Peers<T: Vacant> = Rows<T, PEERS>;
    type Handshakes<T: Vacant> = Rows<T, HANDSHAKES>;
    type PeerIndex = Sorted<PEERS>;
    type HandshakeIndex = Sorted<HANDSHAKES>;
    type Keys<T> = heapless::Vec<T, KEYS>;
    type Events<T> = heapless::Deque<T, 8>;
    type Cookies<T> = heapless::Deque<T, HANDSHAKES>;
}

#[allow(unreachable_pub, reason = "named only through the sealed trait")]
pub struct Rows<T, const N: usize> {
    rows: [T; N],
    /// The released rows, of those below `end`.
    free: heapless::Vec<u32, N>,
    end: u32,
}

impl<T: Vacant, const N: usize> Table<T> for Rows<T, N> {
    const EMPTY: Self = Self {
        rows: [const { T::VACANT }; N],
        free: heapless::Vec::new(),
        end: 0,
    };
    const CAPACITY: u32 = N as u32;

    fn acquire(&mut self) -> Option<u32> {
        self.free.pop().or_else(|| {
            let row = Some(self.end).filter(|&row| row < Self::CAPACITY)?;
            self.end += 1;
            Some(row)
        })
    }

    fn release(&mut self, row: u32) {
        let pushed = self.free.push(row);
        debug_assert!(pushed.is_ok());
    }

    fn get(&self, row: u32) -> Option<&T> {
        self.rows.get(row as usize)
    }

    fn get_mut(&mut self, row: u32) -> Option<&mut T> {
        self.rows.get_mut(row as usize)
    }

    fn used(&self) -> u32 {
        self.end - self.free.len() as u32
    }

    fn end(&self) -> u32 {
        self.end
    }
}

/// A sorted array: a lookup is a binary search, and a change moves the entries after it.
#[allow(unreachable_pub, reason = "named only through the sealed trait")]
pub struct Sorted<const N: usize> {
    entries: [[Entry; 6]; N],
    len: usize,
}

impl<const N: usize> Sorted<N> {
    #[inline]
    fn search(&self, entry: &Entry) -> Result<usize, usize> {
        self.entries
            .as_flattened()
            .get(..self.len)
            .unwrap_or_default()
            .binary_search(entry)
    }
}

impl<const N: usize> Index for Sorted<N> {
    const EMPTY: Self = Self {
        entries: [[Entry {
            kind: Kind::Id,
            key: 0,
            row: 0,
        }; 6]; N],
        len: 0,
    };

    fn add(&mut self, mut entry: Entry) {
        let Err(at) = self.search(&entry) else { return };
        debug_assert!(self.len < 6 * N);
        if let Some(later) = self.entries.as_flattened_mut().get_mut(at..self.len + 1) {
            later
                .iter_mut()
                .for_each(|place| core::mem::swap(place, &mut entry));
            self.len += 1;
        }
    }

    fn delete(&mut self, mut entry: Entry) {
        let Ok(at) = self.search(&entry) else { return };
        if let Some(later) = self.entries.as_flattened_mut().get_mut(at..self.len) {
            later
                .iter_mut()
                .rev()
                .for_each(|place| core::mem::swap(place, &mut entry));
            self.len -= 1;
        }
    }

    #[inline]
    fn ceiling(&self, entry: Entry) -> Option<Entry> {
        let (Ok(at) | Err(at)) = self.search(&entry);
        self.entries
            .as_flattened()
            .get(at)
            .filter(|_| at < self.len)
            .copied()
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

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand_chacha::ChaCha8Rng;
    use rand_core::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn the_sorted_array_agrees_with_a_tree() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let (mut array, mut tree) = (Sorted::<4>::EMPTY, BTreeSet::new());
        for _ in 0..20_000 {
            let bits = rng.next_u32();
            let kind = [Kind::Id, Kind::Timer][bits as usize & 1];
            let entry = Entry {
                kind,
                key: (bits >> 1 & 3).into(),
                row: (bits >> 8) % 3,
            };
            if bits >> 3 & 1 == 0 {
                array.add(entry);
                tree.insert(entry);
            } else {
                array.delete(entry);
                tree.remove(&entry);
            }
            assert!(array.entries.as_flattened()[..array.len].iter().eq(&tree));
            assert_eq!(array.ceiling(entry).as_ref(), tree.range(entry..).next());
        }
    }
}
