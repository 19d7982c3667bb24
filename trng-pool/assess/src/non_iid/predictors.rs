//! The MultiMCW, lag and MultiMMC prediction estimators (6.3.7 to 6.3.9), 64 samples at a time.

use super::contexts::{Contexts, Dense, Room, Sparse};
use super::scoreboard::{Guesses, Scoreboard, compete, record};
use super::{Estimate, Estimator, Symbols};

/// The longest context of MultiMMC.
const ORDERS: usize = 16;

pub(super) fn multi_mcw(symbols: &Symbols) -> Option<Estimate> {
    const WINDOWS: [usize; 4] = [63, 255, 1023, 4095];
    let values = &symbols.values;
    if values.len() <= WINDOWS[3] {
        return None;
    }
    let records = WINDOWS.map(|window| match symbols.is_binary() {
        true => majority_in_window(values, window),
        false => mode_in_window(values, window, symbols.alphabet),
    });
    let trials = values.len() - WINDOWS[0];
    Some(compete(&records).estimate(Estimator::MultiMcw, trials, symbols.alphabet))
}

/// Every window is odd, so bits never tie.
fn majority_in_window(bits: &[u8], window: usize) -> Vec<Guesses> {
    let mut ones = 0;
    record(bits, |at, bit| {
        let guess = (at >= window, u8::from(2 * ones > window) == bit);
        ones += usize::from(bit);
        ones -= at.checked_sub(window).map_or(0, |old| bits[old].into());
        guess
    })
}

fn mode_in_window(values: &[u8], window: usize, alphabet: usize) -> Vec<Guesses> {
    // A rank is a symbol's count, then when it was last seen, then the symbol: so the greatest
    // rank is the mode, and the most recent on a tie.
    const ONCE: u64 = 1 << 40;
    let mut ranks = vec![0u64; alphabet];
    let mut best = 0;
    record(values, |at, value| {
        let guess = (at >= window, best as u8 == value);
        let rank = &mut ranks[usize::from(value)];
        *rank = (*rank / ONCE + 1) * ONCE + ((at as u64) << 8) + u64::from(value);
        best = best.max(*rank);
        if let Some(old) = at.checked_sub(window).map(|old| values[old]) {
            ranks[usize::from(old)] -= ONCE;
            if old == best as u8 {
                best -= ONCE;
                if 2 * (best / ONCE) < window as u64 {
                    best = ranks.iter().copied().fold(0, u64::max);
                }
            }
        }
        guess
    })
}

pub(super) fn lag(symbols: &Symbols) -> Estimate {
    const LAGS: usize = 128;
    let width = symbols.alphabet.next_power_of_two().ilog2() as usize;
    // For each bit of a symbol, that bit of the 128 samples before the round.
    let mut planes = vec![0u128; width];
    let mut past = 0u128;
    let mut board = Scoreboard::new(LAGS);
    for chunk in symbols.values.chunks(64) {
        let mut differ = [0u64; LAGS];
        for (bit, plane) in planes.iter_mut().enumerate() {
            let bits = chunk.iter().rev().map(|value| u64::from(value >> bit & 1));
            let now = bits.fold(0, |word, bit| word << 1 | bit);
            for (differ, earlier) in differ.iter_mut().zip(delayed(*plane, now)) {
                *differ |= now ^ earlier;
            }
            *plane = *plane >> 64 | u128::from(now) << 64;
        }
        let present = u64::MAX >> (64 - chunk.len());
        let mut round = [Guesses::default(); LAGS];
        for ((guesses, differ), made) in round.iter_mut().zip(differ).zip(delayed(past, present)) {
            guesses.right = made & present & !differ;
            guesses.wrong = made & present & differ;
        }
        past = past >> 64 | u128::from(present) << 64;
        board.play(&round);
    }
    board.estimate(Estimator::Lag, symbols.values.len() - 1, symbols.alphabet)
}

/// `now` delayed by 1, 2, ... 128 places, with the bits of `past` shifting in.
fn delayed(mut past: u128, mut now: u64) -> impl Iterator<Item = u64> {
    std::iter::repeat_with(move || {
        now = now << 1 | (past >> 127) as u64;
        past <<= 1;
        now
    })
}

pub(super) fn multi_mmc(symbols: &Symbols) -> Estimate {
    let model = match symbols.is_binary() {
        true => markov_model::<Dense>,
        false => markov_model::<Sparse>,
    };
    let records: Vec<_> = (1..=ORDERS).map(|d| model(&symbols.values, d)).collect();
    let trials = symbols.values.len() - 2;
    compete(&records).estimate(Estimator::MultiMmc, trials, symbols.alphabet)
}

/// An unknown context makes no guess. As in NIST's tool, that does not end a run of correct
/// guesses, which can only lower the estimate.
fn markov_model<C: Contexts>(values: &[u8], order: usize) -> Vec<Guesses> {
    const MAX_ENTRIES: u32 = 100_000;
    let (mut contexts, mut history, mut entries) = (C::new(order), C::History::default(), 0);
    record(values, |at, value| {
        let free = at >= order && entries < MAX_ENTRIES;
        let room = Room {
            context: free,
            follower: free,
        };
        let (favourite, added) = contexts.observe(history, value, room);
        entries += u32::from(added);
        history = C::push(history, value);
        (favourite.count > 0, favourite.right)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::non_iid::counting::histogram;
    use crate::testing::samples;

    /// C and r by the standard's steps, one sample and one subpredictor at a time.
    fn by_the_book(
        values: &[u8],
        subpredictors: usize,
        predict: impl Fn(usize, &[u8]) -> Option<u8>,
    ) -> [(&'static str, f64); 2] {
        let mut scores = vec![0; subpredictors];
        let (mut winner, mut correct, mut run, mut longest) = (0, 0, 0, 0);
        for (at, &value) in values.iter().enumerate() {
            let right = |index| predict(index, &values[..at]) == Some(value);
            run = if right(winner) { run + 1 } else { 0 };
            correct += u32::from(run > 0);
            longest = run.max(longest);
            for index in (0..subpredictors).filter(|&index| right(index)) {
                scores[index] += 1;
                if scores[index] >= scores[winner] {
                    winner = index;
                }
            }
        }
        [("C", f64::from(correct)), ("r", f64::from(longest + 1))]
    }

    #[test]
    fn lag_follows_the_standard() {
        for seed in 0..40 {
            let length = 100 + 37 * seed as usize;
            let symbols = Symbols::ranked(&samples(seed, length, [1, 2, 3, 16, 256][length % 5]));
            let expected = by_the_book(&symbols.values, 128, |index, past| {
                past.iter().rev().nth(index).copied()
            });
            assert_eq!(lag(&symbols).details()[..2], expected, "seed {seed}");
        }
    }

    #[test]
    fn multi_mcw_follows_the_standard() {
        for (seed, alphabet) in [(0, 2), (1, 2), (2, 3), (3, 5), (4, 200)] {
            let symbols = Symbols::ranked(&samples(seed, 4500, alphabet));
            let expected = by_the_book(&symbols.values, 4, |index, past| {
                let window = &past[past.len().checked_sub((64 << (2 * index)) - 1)?..];
                let counts = histogram(window);
                let mode = window.iter().max_by_key(|&&v| counts[usize::from(v)]);
                mode.copied()
            });
            let estimate = multi_mcw(&symbols).unwrap();
            assert_eq!(estimate.details()[..2], expected, "seed {seed}");
        }
    }

    #[test]
    fn both_dictionaries_agree_on_bits_even_when_full() {
        let bits = samples(2, 220_000, 2);
        let masks = |record: Vec<Guesses>| -> Vec<_> {
            record.iter().map(|g| (g.right, g.wrong)).collect()
        };
        let dense = masks(markov_model::<Dense>(&bits, 16));
        assert!(dense == masks(markov_model::<Sparse>(&bits, 16)));
    }
}
