//! The LZ78Y prediction estimator (6.3.10).
//!
//! The standard counts contexts of all sixteen lengths at every sample, and guesses from the one
//! with the highest count, the longest on a tie. But a context occurs no more often than its
//! ending does, so a longer one matters only while it ties with the shorter. Here each length is
//! brought up to date only when such a tie asks for it, which gives the same guesses.

use super::contexts::{Contexts, Dense, Favourite, Room, Sparse};
use super::scoreboard::{Guesses, compete, record};
use super::{Estimate, Estimator, Symbols};

const ORDERS: usize = 16;
const CAPACITY: usize = 65_536;

pub(super) fn estimate(symbols: &Symbols) -> Estimate {
    let guesses = match symbols.is_binary() {
        true => guess::<Dense>(&symbols.values, CAPACITY),
        false => guess::<Sparse>(&symbols.values, CAPACITY),
    };
    let trials = symbols.values.len() - ORDERS - 1;
    compete(&[guesses]).estimate(Estimator::Lz78y, trials, symbols.alphabet)
}

/// The contexts of one length, counted up to the sample `next`.
struct Level<C: Contexts> {
    contexts: C,
    history: C::History,
    next: usize,
    /// New contexts are admitted before this sample.
    closes: usize,
}

impl<C: Contexts> Level<C> {
    /// Counts the samples up to and including `at`, and returns the guess for that one.
    #[inline]
    fn advance(&mut self, values: &[u8], at: usize) -> Favourite {
        loop {
            let room = Room {
                context: self.next < self.closes,
                follower: true,
            };
            let value = values[self.next];
            let (favourite, _) = self.contexts.observe(self.history, value, room);
            self.history = C::push(self.history, value);
            self.next += 1;
            if self.next > at {
                return favourite;
            }
        }
    }
}

fn first_history<C: Contexts>(values: &[u8]) -> C::History {
    let first = values[..ORDERS].iter().copied();
    first.fold(C::History::default(), C::push)
}

/// The sample and the length of the context that fills the dictionary.
fn last_admitted<C: Contexts>(values: &[u8], capacity: usize) -> Option<(usize, usize)> {
    let room = Room {
        context: true,
        follower: false,
    };
    let mut levels: Vec<C> = (1..=ORDERS).map(C::new).collect();
    let (mut history, mut size) = (first_history::<C>(values), 0);
    for (at, &value) in values.iter().enumerate().skip(ORDERS) {
        for (index, contexts) in levels.iter_mut().enumerate().rev() {
            // The endings of a known context are known too.
            if contexts.observe(history, 0, room).0.count > 0 {
                break;
            }
            size += 1;
            if size == capacity {
                return Some((at, index + 1));
            }
        }
        history = C::push(history, value);
    }
    None
}

fn guess<C: Contexts>(values: &[u8], capacity: usize) -> Vec<Guesses> {
    let (full, last_order) = last_admitted::<C>(values, capacity).unwrap_or((values.len(), 1));
    let mut levels: [Level<C>; ORDERS] = std::array::from_fn(|index| Level {
        contexts: C::new(index + 1),
        history: first_history::<C>(values),
        next: ORDERS,
        closes: full + usize::from(index + 1 >= last_order),
    });
    // Longer contexts are admitted first, so the last one alone can be known without its endings.
    let last_context = &values[full - last_order..full];
    record(values, |at, _| {
        let mut best = Favourite::default();
        for level in levels.iter_mut().take_while(|_| at >= ORDERS) {
            let favourite = level.advance(values, at);
            if favourite.count >= best.count.max(1) {
                best = favourite;
            } else if favourite.count > 0 || !values[..at].ends_with(last_context) {
                break;
            }
        }
        // Having no guess counts as a wrong one.
        (true, best.right)
    })
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, HashMap};

    use super::*;

    fn by_the_book(values: &[u8], capacity: usize) -> Vec<Guesses> {
        let mut dictionary = HashMap::<&[u8], BTreeMap<u8, u32>>::new();
        record(values, |at, value| {
            let (mut most, mut guess) = (0, None);
            for order in (1..=ORDERS).rev().filter(|_| at >= ORDERS) {
                let context = &values[at - order..at];
                if dictionary.len() < capacity {
                    dictionary.entry(context).or_default();
                }
                if let Some(followers) = dictionary.get_mut(context) {
                    let favourite = followers.iter().max_by_key(|follower| follower.1);
                    if let Some((&symbol, &count)) = favourite.filter(|f| *f.1 > most) {
                        (most, guess) = (count, Some(symbol));
                    }
                    *followers.entry(value).or_default() += 1;
                }
            }
            (true, guess == Some(value))
        })
    }

    #[test]
    fn lazy_counting_makes_the_guesses_of_the_standard() {
        let rights = |record: Vec<Guesses>| record.iter().map(|g| g.right).collect::<Vec<_>>();
        for seed in 0..300 {
            let alphabet = [2, 3, 7, 40, 256][seed % 5];
            let values = crate::testing::samples(seed as u64, 20 + seed, alphabet).repeat(3);
            let capacity = 16 + seed * seed / 20;
            let expected = rights(by_the_book(&values, capacity));
            assert_eq!(
                rights(guess::<Sparse>(&values, capacity)),
                expected,
                "{seed}"
            );
            if alphabet == 2 {
                assert_eq!(
                    rights(guess::<Dense>(&values, capacity)),
                    expected,
                    "{seed}"
                );
            }
        }
    }
}
