//! Guessing each sample from an earlier one, or from another source's.
//!
//! The first samples of a window serve only as history, so that none outlives its window.

use zeroize::Zeroize;

use crate::Format;

const BIT_LAGS: u8 = 128;
const SAMPLE_LAGS: usize = 16;
/// Rings read through separate FIFOs can lie a word apart.
const CROSS_LAGS: u8 = 32;

const WORDS: usize = 1024 / 32;
const HISTORY_WORDS: usize = BIT_LAGS as usize / 32;
pub(super) const BIT_TRIALS: u16 = 1024 - BIT_LAGS as u16;

/// The guesses that each lag makes in one window.
pub(crate) const fn trials(format: Format) -> u16 {
    if format.is_binary() {
        BIT_TRIALS
    } else {
        512 - SAMPLE_LAGS as u16
    }
}

/// What the lag tests keep of the current window.
pub(super) enum Lags {
    Bits(Bits),
    Samples {
        history: [u8; SAMPLE_LAGS],
        hits: [u16; SAMPLE_LAGS],
    },
    Off,
}

/// The hits of a finished window.
pub(super) struct Hits {
    pub(super) neighbour: u16,
    pub(super) farther: u16,
    pub(super) best: Guess,
}

/// A way of guessing bits: the one `lag` places back, or for lag 0 always zero; or the opposite.
#[derive(Clone, Copy)]
pub(super) struct Guess {
    lag: u8,
    invert: bool,
}

impl Guess {
    pub(super) const REPEAT: Self = Self {
        lag: 1,
        invert: false,
    };
}

impl Lags {
    pub(super) const fn new(format: Format) -> Self {
        match format {
            Format::Whitened => Self::Off,
            _ if format.is_binary() => Self::Bits(Bits([0; WORDS])),
            _ => Self::Samples {
                history: [0; SAMPLE_LAGS],
                hits: [0; SAMPLE_LAGS],
            },
        }
    }

    /// Takes the bytes that start at `position` in the window.
    pub(super) fn push(&mut self, format: Format, position: usize, piece: &[u8]) {
        let samples = (position..).zip(piece.iter().map(|&byte| format.normalise(byte)));
        match self {
            Self::Bits(Bits(words)) => {
                let width = if format.is_packed() { 8 } else { 1 };
                for (at, bits) in samples {
                    let word = &mut words[at * width / 32 % WORDS];
                    *word = *word << width | u32::from(bits);
                }
            }
            Self::Samples { history, hits } => {
                for (at, sample) in samples {
                    let mut later = sample;
                    for (hits, earlier) in hits.iter_mut().zip(&mut *history) {
                        *hits += u16::from((at >= SAMPLE_LAGS) & (sample == *earlier));
                        core::mem::swap(&mut later, earlier);
                    }
                }
            }
            Self::Off => {}
        }
    }

    pub(super) fn hits(&self) -> Option<Hits> {
        match self {
            Self::Bits(bits) => Some(bits.hits()),
            Self::Samples {
                hits: [neighbour, farther @ ..],
                ..
            } => Some(Hits {
                neighbour: *neighbour,
                farther: farther.iter().fold(0, |most, &hits| most.max(hits)),
                best: Guess::REPEAT,
            }),
            Self::Off => None,
        }
    }

    pub(super) fn wipe(&mut self) {
        match self {
            Self::Bits(Bits(words)) => words.zeroize(),
            Self::Samples { history, hits } => {
                history.zeroize();
                hits.zeroize();
            }
            Self::Off => {}
        }
    }
}

impl Drop for Lags {
    fn drop(&mut self) {
        self.wipe();
    }
}

/// A window of one-bit samples, the earliest in the top bit of the first word.
pub(super) struct Bits([u32; WORDS]);

impl Bits {
    fn hits(&self) -> Hits {
        let (mut neighbour, mut farther, mut best) = (0, 0, 0);
        for lag in 0..=BIT_LAGS {
            let plain = self.score(Guess { lag, invert: false });
            let hits = either_way(plain);
            match lag {
                0 => {}
                1 => neighbour = hits,
                _ => farther = farther.max(hits),
            }
            // Packed so that one maximum finds both the count and its guess, without a branch.
            let key = u32::from(hits) << 16 | u32::from(lag) << 8 | u32::from(hits != plain);
            best = key.max(best);
        }
        let best = Guess {
            lag: (best >> 8) as u8,
            invert: best & 1 == 1,
        };
        Hits {
            neighbour,
            farther,
            best,
        }
    }

    /// How often `guess` is right in this window.
    pub(super) fn score(&self, guess: Guess) -> u16 {
        const ZEROS: Bits = Bits([0; WORDS]);
        let misses = self.misses(if guess.lag == 0 { &ZEROS } else { self }, guess.lag);
        if guess.invert {
            misses
        } else {
            BIT_TRIALS - misses
        }
    }

    /// The most hits of guessing either window from the other.
    pub(super) fn cross(&self, other: &Self) -> u16 {
        (0..=CROSS_LAGS).fold(0, |most, lag| {
            most.max(either_way(self.misses(other, lag)))
                .max(either_way(other.misses(self, lag)))
        })
    }

    /// How many samples differ from the sample of `earlier` that lies `lag` places before them.
    fn misses(&self, earlier: &Self, lag: u8) -> u16 {
        let back = usize::from(lag.saturating_sub(1) / 32).min(HISTORY_WORDS - 1);
        let shift = u32::from(lag) - 32 * back as u32;
        let earlier = &earlier.0[HISTORY_WORDS - 1 - back..][..=WORDS - HISTORY_WORDS];
        let words = self.0[HISTORY_WORDS..]
            .iter()
            .zip(earlier.iter().zip(&earlier[1..]));
        // 28 words put at most 224 in a byte, so the bytes are added together only once.
        let bytes: u32 = words
            .map(|(word, (high, low))| {
                ones_per_byte(word ^ (high.unbounded_shl(32 - shift) | low.unbounded_shr(shift)))
            })
            .sum();
        bytes.to_le_bytes().into_iter().map(u16::from).sum()
    }
}

/// `count_ones` of each byte, in that byte. Microcontrollers have no instruction for either.
fn ones_per_byte(word: u32) -> u32 {
    let pairs = word - (word >> 1 & 0x5555_5555);
    let nibbles = (pairs & 0x3333_3333) + (pairs >> 2 & 0x3333_3333);
    (nibbles + (nibbles >> 4)) & 0x0f0f_0f0f
}

/// A guess that is always wrong is as good as one that is always right.
fn either_way(hits: u16) -> u16 {
    hits.max(BIT_TRIALS - hits)
}
