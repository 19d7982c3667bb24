//! The paper's rule, to compare with: three samples in a row above the mean plus 3.5 standard
//! deviations of the last 1000, with outliers held to that threshold. It leaves the warm-up open;
//! we give it 100 samples.

use std::collections::VecDeque;

const WINDOW: usize = 1000;

/// The rule on one counter.
#[derive(Default)]
pub struct Rule {
    /// Use the recurrence as printed, which never removes a sample, in place of a true window.
    literal: bool,
    window: VecDeque<f64>,
    mean: f64,
    squares: f64,
    streak: u32,
}

impl Rule {
    pub fn new(literal: bool) -> Self {
        Self {
            literal,
            ..Self::default()
        }
    }

    /// Returns whether this sample raises an alarm.
    pub fn judge(&mut self, mut sample: f64) -> bool {
        let count = self.window.len();
        if count >= 100 {
            let threshold = self.mean + 3.5 * (self.squares.max(0.0) / (count - 1) as f64).sqrt();
            self.streak = if sample > threshold {
                self.streak + 1
            } else {
                0
            };
            sample = sample.min(threshold);
        }
        if count == WINDOW {
            let oldest = self.window.pop_front().unwrap_or_default();
            if !self.literal {
                let delta = oldest - self.mean;
                self.mean -= delta / (WINDOW - 1) as f64;
                self.squares -= delta * (oldest - self.mean);
            }
        }
        self.window.push_back(sample);
        let delta = sample - self.mean;
        self.mean += delta / self.window.len() as f64;
        self.squares += delta * (sample - self.mean);
        self.streak == 3
    }
}
