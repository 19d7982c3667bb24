//! Counts of which symbol has followed each string, for MultiMMC and LZ78Y.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

/// How a context's most frequent follower fared as a guess. The greater symbol wins a tie.
#[derive(Clone, Copy, Default)]
pub(super) struct Favourite {
    /// How often it had followed; zero if the context was unknown.
    pub(super) count: u32,
    pub(super) right: bool,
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

/// A table of every binary context and follower.
pub(super) struct Dense(Vec<u32>);

impl Contexts for Dense {
    type History = usize;

    fn new(order: usize) -> Self {
        Self(vec![0; 2 << order])
    }

    fn push(history: usize, symbol: u8) -> usize {
        history << 1 | usize::from(symbol)
    }

    #[inline]
    fn observe(&mut self, history: usize, symbol: u8, room: Room) -> (Favourite, bool) {
        let pair = Self::push(history, symbol) & (self.0.len() - 1);
        let (own, other) = (self.0[pair], self.0[pair ^ 1]);
        let count = own.max(other);
        if own > 0 {
            self.0[pair] = own + 1;
            let right = own + u32::from(symbol) > other;
            return (Favourite { count, right }, false);
        }
        let added = if other > 0 {
            room.follower
        } else {
            room.context
        };
        self.0[pair] = u32::from(added);
        (
            Favourite {
                count,
                right: false,
            },
            added,
        )
    }
}

/// Hash tables of the contexts that have occurred.
pub(super) struct Sparse {
    mask: u128,
    contexts: FxHashMap<u128, Context>,
    /// Keyed by a context's serial number and a follower. A favourite's entry may be stale.
    counts: FxHashMap<u32, u32>,
}

struct Context {
    serial: u32,
    favourite: u8,
    count: u32,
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
        let Some(context) = self.contexts.get_mut(&(history & self.mask)) else {
            if room.context {
                let context = Context {
                    serial: self.contexts.len() as u32,
                    favourite: symbol,
                    count: 1,
                };
                self.contexts.insert(history & self.mask, context);
            }
            return (Favourite::default(), room.context);
        };
        let before = Favourite {
            count: context.count,
            right: symbol == context.favourite,
        };
        if before.right {
            context.count += 1;
            return (before, false);
        }
        let key = |follower| context.serial << 8 | u32::from(follower);
        let count = match self.counts.entry(key(symbol)) {
            Entry::Vacant(_) if !room.follower => return (before, false),
            entry => *entry.and_modify(|count| *count += 1).or_insert(1),
        };
        if (count, symbol) > (context.count, context.favourite) {
            self.counts.insert(key(context.favourite), context.count);
            (context.count, context.favourite) = (count, symbol);
        }
        (before, count == 1)
    }
}
