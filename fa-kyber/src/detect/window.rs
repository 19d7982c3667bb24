//! Mean and standard deviation over a sliding window, in constant space and time.
//!
//! The window is three finished blocks and the one being filled. Each block is summarised by
//! Welford's recurrence, and the summaries are joined by the pairwise formula of Chan, Golub and
//! LeVeque. Old samples leave when their block is dropped. Nothing is ever subtracted, so no
//! rounding error outlives its block, however many samples pass.

use crate::Config;

const BLOCKS: usize = 4;

/// The statistics of `LANES` series that are sampled together.
#[derive(Clone, Debug)]
pub(super) struct Window<const LANES: usize> {
    /// Newest first.
    blocks: [[Moments; LANES]; BLOCKS],
    counts: [u16; BLOCKS],
    /// How many samples finish a block; 0 until the first arrives.
    block_len: u16,
}

/// The mean of some samples, and the sum of their squared distances from it.
#[derive(Clone, Copy, Debug)]
struct Moments {
    mean: f32,
    squares: f32,
}

/// What a window says about one series.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stats {
    pub(super) mean: f32,
    pub(super) sigma: f32,
}

impl Moments {
    const ZERO: Self = Self {
        mean: 0.0,
        squares: 0.0,
    };

    /// Joins `added` samples to the `count` summarised here. For one sample this is Welford's step.
    fn join(&mut self, count: u32, other: Self, added: u32) {
        if added > 0 {
            let share = added as f32 / (count + added) as f32;
            let delta = other.mean - self.mean;
            self.mean += delta * share;
            self.squares += other.squares + delta * delta * share * count as f32;
        }
    }
}

impl<const LANES: usize> Window<LANES> {
    pub(super) const fn new() -> Self {
        Self {
            blocks: [[Moments::ZERO; LANES]; BLOCKS],
            counts: [0; BLOCKS],
            block_len: 0,
        }
    }

    pub(super) fn len(&self) -> u32 {
        self.counts.iter().map(|&count| u32::from(count)).sum()
    }

    pub(super) fn stats(&self, lane: usize) -> Stats {
        let (mut all, mut count) = (Moments::ZERO, 0);
        for (block, &added) in self.blocks.iter().zip(&self.counts) {
            all.join(count, block[lane], added.into());
            count += u32::from(added);
        }
        Stats {
            mean: all.mean,
            sigma: libm::sqrtf(all.squares / (count.max(2) - 1) as f32),
        }
    }

    /// Adds the same sample `times` times. Returns whether a block was finished.
    pub(super) fn push(&mut self, config: &Config, sample: [f32; LANES], mut times: u32) -> bool {
        // The window holds between three and four blocks' worth.
        let shortest = config.min_window.div_ceil(BLOCKS as u16 - 1).max(1);
        let longest = (config.max_window / BLOCKS as u16).max(shortest);
        if self.block_len == 0 {
            self.block_len = (shortest * 2).min(longest);
        }
        let mut finished = false;
        // After this many rounds the window holds nothing but `sample`.
        for _ in 0..=BLOCKS {
            let added = times.min((self.block_len - self.counts[0]).into());
            for (moments, mean) in self.blocks[0].iter_mut().zip(sample) {
                moments.join(self.counts[0].into(), Moments { mean, squares: 0.0 }, added);
            }
            self.counts[0] += added as u16;
            times -= added;
            if self.counts[0] < self.block_len {
                break;
            }
            let len = self.block_len;
            let len = if self.is_steady() {
                len + len.div_ceil(4)
            } else {
                len / 2
            };
            self.block_len = len.max(shortest).min(longest);
            age(&mut self.blocks, [Moments::ZERO; LANES]);
            age(&mut self.counts, 0);
            finished = true;
        }
        finished
    }

    /// Whether the newest block's means lie within half a standard deviation of the window's.
    fn is_steady(&self) -> bool {
        (0..LANES).all(|lane| {
            let Stats { mean, sigma } = self.stats(lane);
            (self.blocks[0][lane].mean - mean).abs() <= sigma / 2.0
        })
    }
}

/// Drops the oldest item and puts `newest` first.
pub(super) fn age<T: Copy>(items: &mut [T; BLOCKS], newest: T) {
    *items = [newest, items[0], items[1], items[2]];
}
