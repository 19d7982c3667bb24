//! Counts of which symbol has followed each string, for MultiMMC and LZ78Y.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

/// The most frequent follower of a context, the greater symbol on a tie. A count of zero means
/// that the context is unknown.
#[derive(Clone, Copy, Default)]
pub(super) struct Favourite {
    pub(super) count: u32,
    pub(super) symbol: u8,
}

/// What a dictionary still has room for.
#[derive(Clone, Copy)]
pub(super) struct Room {
    pub(super) context: bool,
    pub(super) follower: bool,
}

/// The contexts of one length, up to 16 symbols.
pub(super) trait Contexts {
    /// The latest symbols, newest in the low bits.
    type History: Copy + Default;

    fn new(order: usize) -> Self;

    fn push(history: Self::History, symbol: u8) -> Self::History;

    /// Counts `symbol` after `history` if there is room. Returns the favourite as it stood before,
    /// and whether this made a new pair of context and follower.
    fn observe(&mut self, history: Self::History, symbol: u8, room: Room) -> (Favourite, bool);
}

/// A table of every binary context.
pub(super) struct Dense(Vec<[u32; 2]>);

impl Contexts for Dense {
    type History = usize;

    fn new(order: usize) -> Self {
        Self(vec![[0; 2]; 1 << order])
    }

    fn push(history: usize, symbol: u8) -> usize {
        history << 1 | usize::from(symbol)
    }

    #[inline]
    fn observe(&mut self, history: usize, symbol: u8, room: Room) -> (Favourite, bool) {
        let context = history & (self.0.len() - 1);
        let counts = &mut self.0[context];
        let favourite = Favourite {
            count: counts[0].max(counts[1]),
            symbol: u8::from(counts[1] >= counts[0]),
        };
        let count = &mut counts[usize::from(symbol & 1)];
        let known = *count > 0;
        let fits = room.context | (room.follower & (favourite.count > 0));
        *count += u32::from(known | fits);
        (favourite, !known & fits)
    }
}

/// Hash tables of the contexts that have occurred.
pub(super) struct Sparse {
    mask: u128,
    /// Each context's serial number and favourite.
    contexts: FxHashMap<u128, (u32, Favourite)>,
    /// Keyed by serial number and follower.
    counts: FxHashMap<u32, u32>,
}

impl Contexts for Sparse {
    type History = u128;

    fn new(order: usize) -> Self {
        Self {
            mask: u128::MAX >> (128 - 8 * order),
            contexts: FxHashMap::default(),
            counts: FxHashMap::default(),
        }
    }

    fn push(history: u128, symbol: u8) -> u128 {
        history << 8 | u128::from(symbol)
    }

    #[inline]
    fn observe(&mut self, history: u128, symbol: u8, room: Room) -> (Favourite, bool) {
        let fresh = (self.contexts.len() as u32, Favourite::default());
        let (serial, favourite) = match self.contexts.entry(history & self.mask) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) if room.context => entry.insert(fresh),
            Entry::Vacant(_) => return (Favourite::default(), false),
        };
        let before = *favourite;
        let count = match self.counts.entry(*serial << 8 | u32::from(symbol)) {
            Entry::Vacant(_) if !room.follower => return (before, false),
            entry => *entry.and_modify(|count| *count += 1).or_insert(1),
        };
        if (count, symbol) > (before.count, before.symbol) {
            *favourite = Favourite { count, symbol };
        }
        (before, count == 1)
    }
}
