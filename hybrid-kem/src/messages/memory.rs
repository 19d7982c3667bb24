//! Where the layer keeps its bytes and tables: in lent memory, or on the heap.

#[cfg(feature = "alloc")]
use alloc::{boxed::Box, vec::Vec};
use core::marker::PhantomData;

pub(super) use self::sealed::{Bytes, Store};

/// [`Lent`], [`AtMost`], or with the `alloc` feature `Heap`.
pub trait Memory: sealed::Containers {}
impl<T: sealed::Containers> Memory for T {}

/// Buffers that the caller lends, for `CHANNELS` channels. Fewer than `RECORDS` records are in
/// flight at once, and each costs 28 bytes.
#[derive(Debug)]
pub struct Lent<'a, const CHANNELS: usize = 1, const RECORDS: usize = 8>(PhantomData<&'a mut [u8]>);

/// As [`Lent`], where the number of channels is known only at run time.
#[derive(Debug)]
pub struct AtMost<'a, const CHANNELS: usize>(PhantomData<&'a mut [u8]>);

/// Buffers that grow as far as their [`Limits`](super::Limits), and are freed when idle.
#[cfg(feature = "alloc")]
#[derive(Debug)]
pub struct Heap(());

mod sealed {
    pub trait Containers {
        type Bytes: Bytes;
        type Records<T: Copy + Default>: Store<T>;
        type Channels<T>: AsRef<[T]> + AsMut<[T]>;
    }

    pub trait Bytes: Store<u8> {
        /// The table that lists which parts of a stream, or which records, have arrived.
        type Spans: Store<(u32, u32)>;
    }

    pub trait Store<T> {
        fn slots(&self) -> &[T];
        fn slots_mut(&mut self) -> &mut [T];
        /// The most items that it may hold.
        fn capacity(&self) -> usize {
            self.slots().len()
        }
        /// Makes at least `len` slots, unless their number is fixed.
        fn grow(&mut self, _len: usize) -> bool {
            false
        }
        fn free(&mut self) {}
    }

    /// A vector that is allocated on demand.
    #[cfg(feature = "alloc")]
    #[cfg_attr(test, derive(Clone, Hash))]
    pub struct Growing<T> {
        pub(super) slots: alloc::vec::Vec<T>,
        pub(super) capacity: usize,
        /// It is allocated whole, so that growing leaves no copy, and wiped when it is freed.
        pub(super) secret: bool,
    }
}

impl<'a, const CHANNELS: usize, const RECORDS: usize> sealed::Containers
    for Lent<'a, CHANNELS, RECORDS>
{
    type Bytes = &'a mut [u8];
    type Records<T: Copy + Default> = [T; RECORDS];
    type Channels<T> = [T; CHANNELS];
}

impl<'a, const CHANNELS: usize> sealed::Containers for AtMost<'a, CHANNELS> {
    type Bytes = &'a mut [u8];
    type Records<T: Copy + Default> = [T; 8];
    type Channels<T> = heapless::Vec<T, CHANNELS>;
}

/// Seven records in flight can leave three gaps.
pub(super) const LENT_SPANS: [(u32, u32); 4] = [(0, 0); 4];

impl Bytes for &mut [u8] {
    type Spans = [(u32, u32); 4];
}

impl Store<u8> for &mut [u8] {
    fn slots(&self) -> &[u8] {
        self
    }

    fn slots_mut(&mut self) -> &mut [u8] {
        self
    }
}

impl<T, const N: usize> Store<T> for [T; N] {
    fn slots(&self) -> &[T] {
        self
    }

    fn slots_mut(&mut self) -> &mut [T] {
        self
    }
}

#[cfg(feature = "alloc")]
pub(super) use self::sealed::Growing;

#[cfg(feature = "alloc")]
impl sealed::Containers for Heap {
    type Bytes = Growing<u8>;
    type Records<T: Copy + Default> = Growing<T>;
    type Channels<T> = Box<[T]>;
}

#[cfg(feature = "alloc")]
impl Bytes for Growing<u8> {
    type Spans = Growing<(u32, u32)>;
}

#[cfg(feature = "alloc")]
impl<T> Growing<T> {
    pub(super) const fn up_to(capacity: usize) -> Self {
        Self {
            slots: Vec::new(),
            capacity,
            secret: false,
        }
    }

    pub(super) const fn secret_if(mut self, secret: bool) -> Self {
        self.secret = secret;
        self
    }
}

#[cfg(feature = "alloc")]
impl<T> Drop for Growing<T> {
    fn drop(&mut self) {
        if self.secret {
            self.slots.clear();
            zeroize::Zeroize::zeroize(self.slots.spare_capacity_mut());
        }
    }
}

#[cfg(feature = "alloc")]
impl<T: Copy + Default> Store<T> for Growing<T> {
    fn slots(&self) -> &[T] {
        &self.slots
    }

    fn slots_mut(&mut self) -> &mut [T] {
        &mut self.slots
    }

    fn capacity(&self) -> usize {
        self.capacity
    }

    /// Twice the capacity lets a full buffer move each byte only once.
    fn grow(&mut self, len: usize) -> bool {
        let had = self.slots.len();
        if len > had {
            let least = if self.secret { self.capacity } else { had };
            let len = len.max(least.min(self.capacity) * 2);
            self.slots.reserve_exact(len - had);
            self.slots.resize(len, T::default());
        }
        true
    }

    fn free(&mut self) {
        *self = Self::up_to(self.capacity).secret_if(self.secret);
    }
}
