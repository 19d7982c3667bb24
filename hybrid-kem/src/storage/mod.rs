//! Where an endpoint keeps its peers and handshakes: in itself, or on the heap.
//!
//! The state machine is the same for both. It indexes each row by its session ids, its deadline
//! and its pending work, and asks the table for the row that it needs next.

mod fixed;
#[cfg(feature = "alloc")]
mod growing;

pub use self::fixed::Fixed;
#[cfg(feature = "alloc")]
pub use self::growing::Growing;
pub(crate) use self::sealed::{
    HandshakeIndex, IndexKeys, List, PeerIndex, Queue, Roots, RowIndex, Table,
};

use crate::provider::sizes::Buffer;

/// [`Fixed`], or with the `alloc` feature `Growing`.
pub trait Storage: sealed::Containers {}
impl<T: sealed::Containers> Storage for T {}

mod sealed {
    use crate::provider::sizes::Buffer;
    use crate::{Instant, NodeId};

    pub trait Containers {
        const MAX_PEERS: u32;
        const MAX_HANDSHAKES: u32;

        type Peers<T>: Table<PeerIndex, T, [u8; 0]>;
        type Handshakes<T, B: Buffer>: Table<HandshakeIndex, T, B>;
        /// A peer's key sets, or the trusted issuers.
        type Keys<T>: List<T>;
        type Events<T>: Queue<T>;
        type Cookies<T>: Queue<T>;
        type Roots: Roots;
    }

    /// What a row can be found by, apart from its peer's id.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub struct IndexKeys {
        /// Session ids of ours.
        pub sids: [Option<u32>; 2],
        pub deadline: Instant,
        /// The row has a datagram to send.
        pub transmit: bool,
        /// The row's place in the queue for KEM work.
        pub work: Option<Instant>,
        /// The source address that holds the row as a slot.
        pub host: Option<u64>,
    }

    impl IndexKeys {
        pub const NONE: Self = Self {
            sids: [None; 2],
            deadline: Instant::NEVER,
            transmit: false,
            work: None,
            host: None,
        };
    }

    /// Names a row, and says which table it is in.
    pub trait RowIndex: Copy {
        fn new(row: u32) -> Self;
        fn get(self) -> u32;
    }

    macro_rules! row_index {
        ($($name:ident),*) => {$(
            #[derive(Clone, Copy, PartialEq, Eq)]
            pub struct $name(u32);

            impl RowIndex for $name {
                fn new(row: u32) -> Self {
                    Self(row)
                }

                fn get(self) -> u32 {
                    self.0
                }
            }
        )*};
    }
    row_index!(PeerIndex, HandshakeIndex);

    /// Rows of a `T` and a buffer `B`, indexed by `I`. They never move, so that no copy of a key is
    /// left behind. Where several rows would do, a search gives the lowest.
    pub trait Table<I, T, B> {
        const EMPTY: Self;

        /// Adds a row that only this peer's id finds so far. `value` is a function so that a large
        /// one can be built in its row and not on the stack.
        fn insert(&mut self, id: NodeId, value: impl FnOnce() -> T) -> Option<I>;
        /// Drops the value where it lies, and zeroes its memory.
        fn remove(&mut self, row: I);
        fn get(&self, row: I) -> Option<&T>;
        fn get_mut(&mut self, row: I) -> Option<(&mut T, &mut B)>;
        /// The rows in use.
        fn used(&self) -> u32;
        /// Every row in use is below this.
        fn end(&self) -> u32;

        fn reindex(&mut self, row: I, keys: IndexKeys);
        fn index_keys(&self, row: I) -> Option<&IndexKeys>;

        /// This peer's first row, or its first after `after`.
        fn find_id(&self, id: NodeId, after: Option<I>) -> Option<I>;
        fn find_sid(&self, sid: u32) -> Option<I>;
        /// The earliest deadline that is not `NEVER`, and its row.
        fn first_deadline(&self) -> Option<(Instant, I)>;
        fn first_transmit(&self) -> Option<I>;
        fn first_work(&self) -> Option<I>;
        /// How many rows this address holds as slots.
        fn slots_of(&self, host: u64) -> u32;
    }

    /// Finds the peer that has a private root, by the root's fingerprint.
    pub trait Roots {
        const EMPTY: Self;

        /// Small storage keeps no index, and calls `scan`.
        fn holder(&self, root: [u8; 8], scan: impl FnOnce() -> Option<NodeId>) -> Option<NodeId>;
        fn set_holder(&mut self, root: [u8; 8], holder: Option<NodeId>);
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
        fn is_empty(&self) -> bool;
    }
}

/// Every index below a table's [`end`](Table::end), for a visit that may change the table.
pub(crate) fn indexes<I: RowIndex>(end: u32) -> impl Iterator<Item = I> {
    (0..end).map(I::new)
}

/// A row's buffer. It holds no key, but a fleet handshake decrypts its KEM ciphertexts there.
struct Scratch<B: Buffer>(B);

impl<B: Buffer> Drop for Scratch<B> {
    fn drop(&mut self) {
        self.0.as_mut().fill(0);
        zeroize::optimization_barrier(self);
    }
}

#[cfg(test)]
mod tests {
    use rand_chacha::ChaCha8Rng;
    use rand_core::{Rng, SeedableRng};

    use super::sealed::Containers;
    use super::*;
    use crate::{Instant, NodeId};

    /// The answers to every search, as values: the two tables may number their rows differently.
    fn answers(table: &impl Table<PeerIndex, u64, [u8; 0]>) -> impl core::fmt::Debug {
        let value = |row: Option<PeerIndex>| row.map(|row| *table.get(row).unwrap());
        let keys = |row| table.index_keys(row).unwrap();
        (
            table.used(),
            [0, 1, 2, 3, 4, 5].map(|id| value(table.find_id(id.into(), None))),
            [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11].map(|sid| value(table.find_sid(sid))),
            (table.first_deadline()).map(|(at, row)| (at, keys(row).deadline)),
            table.first_transmit().map(|row| keys(row).transmit),
            table.first_work().map(|row| keys(row).work),
            [0, 1].map(|host| table.slots_of(host)),
        )
    }

    fn change(table: &mut impl Table<PeerIndex, u64, [u8; 0]>, bits: [u8; 8]) {
        let [id, action, sids, deadline, transmit, work, host, _] = bits;
        let (id, own) = (u64::from(id % 6), 2 * u32::from(id % 6));
        let time = |bits: u8| (bits & 3 != 0).then(|| Instant::from_millis((bits >> 5).into()));
        let keys = IndexKeys {
            sids: [0, 1].map(|i| (sids >> i & 1 == 1).then_some(own + (i ^ u32::from(sids >> 7)))),
            deadline: time(deadline).unwrap_or(Instant::NEVER),
            transmit: transmit < 60,
            work: time(work),
            host: (host < 200).then_some((host & 1).into()),
        };
        match table.find_id(NodeId::from(id), None) {
            None => _ = table.insert(id.into(), || id).unwrap(),
            Some(row) if action < 80 => table.remove(row),
            Some(row) => table.reindex(row, keys),
        }
    }

    #[test]
    fn scanning_rows_and_searching_indexes_give_the_same_answers() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let mut fixed: <Fixed<6, 1> as Containers>::Peers<u64> = Table::<PeerIndex, _, _>::EMPTY;
        let mut growing: <Growing as Containers>::Peers<u64> = Table::<PeerIndex, _, _>::EMPTY;
        for _ in 0..20_000 {
            let bits = rng.next_u64().to_le_bytes();
            change(&mut fixed, bits);
            change(&mut growing, bits);
            let (scanned, searched) = (answers(&fixed), answers(&growing));
            assert_eq!(std::format!("{scanned:?}"), std::format!("{searched:?}"));
        }
    }
}
