//! A queue that is always one slice, so that a message can be lent where it lies.

use core::marker::PhantomData;
use core::ops::Range;

use zeroize::Zeroize;

use super::memory::Store;

/// Items that join at the back and leave at the front. They move only when the back needs room.
#[cfg_attr(test, derive(Clone))]
pub(super) struct Buffer<T, S> {
    store: S,
    start: usize,
    len: usize,
    item: PhantomData<T>,
}

impl<T: Copy, S: Store<T>> Buffer<T, S> {
    pub(super) const fn new(store: S) -> Self {
        Self {
            store,
            start: 0,
            len: 0,
            item: PhantomData,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// Capped, so that positions in a stream cannot overflow.
    pub(super) fn capacity(&self) -> usize {
        self.store.capacity().min(1 << 30)
    }

    pub(super) fn room(&self) -> usize {
        self.capacity() - self.len
    }

    pub(super) fn items(&self) -> &[T] {
        let slots = self.store.slots();
        slots.get(self.start..self.start + self.len).unwrap_or(&[])
    }

    pub(super) fn items_mut(&mut self) -> &mut [T] {
        let slots = self.store.slots_mut();
        slots
            .get_mut(self.start..self.start + self.len)
            .unwrap_or(&mut [])
    }

    /// Makes it at least `len` long, if that fits. The new items have no particular value.
    pub(super) fn extend_to(&mut self, len: usize) -> bool {
        if len > self.capacity() {
            return false;
        }
        let end = self.start + len;
        if end > self.store.slots().len() && (self.start >= self.len || !self.store.grow(end)) {
            self.move_to_front();
            self.store.grow(len);
        }
        self.len = self.len.max(len);
        true
    }

    /// `copy_within` would bring a panic path and `memmove`, so this copies runs that do not overlap.
    fn move_to_front(&mut self) {
        let step = core::mem::take(&mut self.start);
        let slots = self.store.slots_mut().get_mut(..step + self.len);
        let mut rest = slots.filter(|_| step > 0).unwrap_or(&mut []);
        while let Some((to, from)) = rest.split_at_mut_checked(step.max(1)) {
            to.iter_mut().zip(&*from).for_each(|(to, from)| *to = *from);
            rest = from;
        }
    }

    pub(super) fn push(&mut self, item: T) -> bool {
        let fits = self.extend_to(self.len + 1);
        if let Some(last) = self.items_mut().last_mut().filter(|_| fits) {
            *last = item;
        }
        fits
    }

    /// Removes up to `count` items from the front, and returns the slots in which they lie.
    pub(super) fn pop_front(&mut self, count: usize) -> Range<usize> {
        let (start, count) = (self.start, count.min(self.len));
        self.len -= count;
        self.start = if self.len == 0 { 0 } else { start + count };
        start..start + count
    }

    /// Items that were popped. They stay in their slots until the buffer next grows or shrinks.
    pub(super) fn popped(&self, slots: Range<usize>) -> &[T] {
        self.store.slots().get(slots).unwrap_or(&[])
    }

    /// Removes those of the first `count` items that `keep` rejects, asking from the last to the
    /// first. The items behind them do not move.
    pub(super) fn retain_front(&mut self, count: usize, mut keep: impl FnMut(&mut T) -> bool) {
        let items = self.items_mut();
        let count = count.min(items.len());
        let mut free = count;
        for index in (0..count).rev() {
            if let Some(mut item) = items.get(index).copied()
                && keep(&mut item)
            {
                free -= 1;
                if let Some(slot) = items.get_mut(free) {
                    *slot = item;
                }
            }
        }
        self.pop_front(free);
    }

    pub(super) fn clear(&mut self) {
        (self.start, self.len) = (0, 0);
    }

    /// Gives heap memory back, if nothing is in it.
    pub(super) fn shrink(&mut self) {
        if self.len == 0 {
            self.store.free();
        }
    }
}

impl<S: Store<u8>> Buffer<u8, S> {
    /// Appends as much of `bytes` as fits, and returns how much that is.
    pub(super) fn append(&mut self, bytes: &[u8]) -> usize {
        let (at, bytes) = (self.len, prefix(bytes, self.room()));
        self.extend_to(at + bytes.len());
        crate::bytes::put(self.items_mut(), at, bytes)
    }

    /// Erases every slot that is not in use.
    pub(super) fn wipe(&mut self) {
        for unused in [
            0..self.start,
            self.start + self.len..self.store.slots().len(),
        ] {
            let slots = self.store.slots_mut().get_mut(unused);
            slots.unwrap_or(&mut []).zeroize();
        }
    }
}

/// A set of numbers, as ascending spans `(start, end)` that do not touch.
impl<S: Store<(u32, u32)>> Buffer<(u32, u32), S> {
    /// Adds the numbers from `start` up to `end`, unless that needs a span and there is no room.
    pub(super) fn insert(&mut self, mut start: u32, mut end: u32) -> bool {
        self.retain_front(usize::MAX, |&mut (from, to)| {
            let apart = to < start || end < from;
            if !apart {
                (start, end) = (start.min(from), end.max(to));
            }
            apart
        });
        if self.room() == 0 {
            return false;
        }
        let mut carried = (start, end);
        for span in self.items_mut() {
            if span.0 > carried.0 {
                core::mem::swap(span, &mut carried);
            }
        }
        self.push(carried)
    }
}

/// The first `len` bytes, or all if there are fewer.
pub(super) fn prefix(bytes: &[u8], len: usize) -> &[u8] {
    bytes.get(..len).unwrap_or(bytes)
}

#[cfg(test)]
impl<T: Copy + core::hash::Hash, S: Store<T>> core::hash::Hash for Buffer<T, S> {
    fn hash<H: core::hash::Hasher>(&self, state: &mut H) {
        self.items().hash(state);
    }
}
