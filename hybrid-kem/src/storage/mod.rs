//! Where an endpoint keeps its peers and handshakes: in itself, or on the heap.
//!
//! The state machine is the same for both. It finds peers, session ids, timers and pending work
//! through ordered indexes, so that none of these is a scan.

mod fixed;
#[cfg(feature = "alloc")]
mod growing;

pub use self::fixed::Fixed;
#[cfg(feature = "alloc")]
pub use self::growing::Growing;
pub(crate) use self::sealed::{Entry, Index, Kind, List, Queue, Table, Vacant};

/// [`Fixed`], or with the `alloc` feature `Growing`.
pub trait Storage: sealed::Containers {}
impl<T: sealed::Containers> Storage for T {}

mod sealed {
    pub trait Containers {
        type Peers<T: Vacant>: Table<T>;
        type Handshakes<T: Vacant>: Table<T>;
        type PeerIndex: Index;
        type HandshakeIndex: Index;
        /// A peer's key sets, or the trusted issuers.
        type Keys<T>: List<T>;
        type Events<T>: Queue<T>;
        type Cookies<T>: Queue<T>;
    }

    /// What an unused row of a table holds.
    pub trait Vacant {
        const VACANT: Self;
    }

    impl<T> Vacant for Option<T> {
        const VACANT: Self = None;
    }

    /// Rows that never move, so that no copy of a key is left behind.
    pub trait Table<T> {
        const EMPTY: Self;
        const CAPACITY: u32;

        /// Reserves a vacant row.
        fn acquire(&mut self) -> Option<u32>;
        /// Frees a row that the caller has made vacant again.
        fn release(&mut self, row: u32);
        fn get(&self, row: u32) -> Option<&T>;
        fn get_mut(&mut self, row: u32) -> Option<&mut T>;
        /// The rows in use.
        fn used(&self) -> u32;
        /// Every row in use is below this.
        fn end(&self) -> u32;
    }

    /// What an index entry's key means.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
    pub enum Kind {
        /// The peer's id.
        Id,
        /// A session id of ours.
        Sid,
        /// The next deadline.
        Timer,
        /// The row has a datagram to send; the key is 0.
        Transmit,
        /// The row has KEM work to do; the lowest key goes first.
        Work,
        /// A source address; in place of a row stands the number of slots that it holds.
        Host,
    }

    #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
    pub struct Entry {
        pub kind: Kind,
        pub key: u64,
        pub row: u32,
    }

    /// An ordered set with room for six entries a row.
    pub trait Index {
        const EMPTY: Self;

        fn add(&mut self, entry: Entry);
        fn delete(&mut self, entry: Entry);
        /// The least entry that is not below `entry`.
        fn ceiling(&self, entry: Entry) -> Option<Entry>;

        fn insert(&mut self, kind: Kind, key: u64, row: u32) {
            self.add(Entry { kind, key, row });
        }

        fn remove(&mut self, kind: Kind, key: u64, row: u32) {
            self.delete(Entry { kind, key, row });
        }

        fn set(&mut self, kind: Kind, key: u64, row: u32, present: bool) {
            if present {
                self.insert(kind, key, row)
            } else {
                self.remove(kind, key, row)
            }
        }

        /// The entry of this kind with the least key.
        fn first(&self, kind: Kind) -> Option<Entry> {
            self.ceiling(Entry {
                kind,
                key: 0,
                row: 0,
            })
            .filter(|entry| entry.kind == kind)
        }

        /// The least row, from `row` on, that is filed under this key.
        #[inline]
        fn find_from(&self, kind: Kind, key: u64, row: u32) -> Option<u32> {
            let entry = self.ceiling(Entry { kind, key, row })?;
            (entry.kind == kind && entry.key == key).then_some(entry.row)
        }

        #[inline]
        fn find(&self, kind: Kind, key: u64) -> Option<u32> {
            self.find_from(kind, key, 0)
        }
    }

    pub trait List<T> {
        const EMPTY: Self;

        /// Returns false if there is no room.
        #[must_use]
        fn append(&mut self, item: T) -> bool;
        fn keep(&mut self, wanted: impl FnMut(&T) -> bool);
        fn items(&self) -> &[T];
        fn items_mut(&mut self) -> &mut [T];
    }

    pub trait Queue<T> {
        const EMPTY: Self;

        /// Returns false if there is no room.
        #[must_use]
        fn put(&mut self, item: T) -> bool;
        fn get(&mut self) -> Option<T>;
        fn is_drained(&self) -> bool;
    }
}
