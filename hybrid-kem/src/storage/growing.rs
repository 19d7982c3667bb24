//! Storage on the heap.

use alloc::boxed::Box;
use alloc::collections::{BTreeSet, VecDeque};
use alloc::vec::Vec;

use super::sealed::Containers;
use super::{Entry, Index, List, Queue, Table, Vacant};

/// Storage that grows and shrinks with its use, up to [`Config::limits`](crate::Config::limits).
///
/// A peer has at most 16 key sets, and up to 65,536 events wait to be polled.
#[derive(Debug)]
pub enum Growing {}

impl Containers for Growing {
    type Peers<T: Vacant> = Boxes<T>;
    type Handshakes<T: Vacant> = Boxes<T>;
    type PeerIndex = BTreeSet<Entry>;
    type HandshakeIndex = BTreeSet<Entry>;
    type Keys<T> = Vec<T>;
    type Events<T> = VecDeque<T>;
    type Cookies<T> = VecDeque<T>;
}

#[allow(unreachable_pub, reason = "named only through the sealed trait")]
pub struct Boxes<T> {
    rows: Vec<Option<Box<T>>>,
    free: Vec<u32>,
}

impl<T: Vacant> Table<T> for Boxes<T> {
    const EMPTY: Self = Self {
        rows: Vec::new(),
        free: Vec::new(),
    };
    const CAPACITY: u32 = u32::MAX;

    fn acquire(&mut self) -> Option<u32> {
        let row = self.free.pop().unwrap_or_else(|| {
            self.rows.push(None);
            self.end() - 1
        });
        *self.rows.get_mut(row as usize)? = Some(Box::new(T::VACANT));
        Some(row)
    }

    fn release(&mut self, row: u32) {
        if self
            .rows
            .get_mut(row as usize)
            .and_then(Option::take)
            .is_some()
        {
            self.free.push(row);
        }
    }

    fn get(&self, row: u32) -> Option<&T> {
        self.rows.get(row as usize)?.as_deref()
    }

    fn get_mut(&mut self, row: u32) -> Option<&mut T> {
        self.rows.get_mut(row as usize)?.as_deref_mut()
    }

    fn used(&self) -> u32 {
        (self.rows.len() - self.free.len()) as u32
    }

    fn end(&self) -> u32 {
        self.rows.len() as u32
    }
}

impl Index for BTreeSet<Entry> {
    const EMPTY: Self = Self::new();

    fn add(&mut self, entry: Entry) {
        BTreeSet::insert(self, entry);
    }

    fn delete(&mut self, entry: Entry) {
        BTreeSet::remove(self, &entry);
    }

    #[inline]
    fn ceiling(&self, entry: Entry) -> Option<Entry> {
        self.range(entry..).next().copied()
    }
}

impl<T> List<T> for Vec<T> {
    const EMPTY: Self = Self::new();

    fn append(&mut self, item: T) -> bool {
        // Each key set costs a forged HELLO one more MAC.
        if self.len() == 16 {
            return false;
        }
        // Grown by hand, since a reallocation would free the old block with keys still in it.
        let mut grown = Vec::with_capacity(self.len() + 1);
        grown.append(self);
        grown.push(item);
        zeroize::Zeroize::zeroize(self.spare_capacity_mut());
        *self = grown;
        true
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

impl<T> Queue<T> for VecDeque<T> {
    const EMPTY: Self = Self::new();

    fn put(&mut self, item: T) -> bool {
        let room = self.len() < 1 << 16;
        if room {
            self.push_back(item);
        }
        room
    }

    fn get(&mut self) -> Option<T> {
        self.pop_front()
    }

    fn is_drained(&self) -> bool {
        self.is_empty()
    }
}
