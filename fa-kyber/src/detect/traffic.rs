//! The baseline of the link's bytes.

use super::window::{Stats, Window};
use crate::Config;

/// The least standard deviation assumed, in doublings.
const FLOOR: f32 = 0.25;

#[derive(Clone, Debug)]
pub(super) struct Traffic {
    /// Of the logarithm of the bytes in a sample.
    window: Window<1>,
}

impl Traffic {
    pub(super) const fn new() -> Self {
        Self {
            window: Window::new(),
        }
    }

    /// How far the sample is toward equation 6's threshold, and its multiple of the usual.
    pub(super) fn score(&self, config: &Config, bytes: f32) -> (f32, f32) {
        if self.window.len() < config.warm_up.into() {
            return (0.0, 1.0);
        }
        let Stats { mean, sigma } = self.window.stats(0);
        let excess = libm::log2f(1.0 + bytes) - mean;
        (
            excess / (config.sensitivity * sigma.max(FLOOR)),
            1.0 + excess,
        )
    }

    pub(super) fn learn(&mut self, config: &Config, bytes: f32) {
        if bytes > 0.0 {
            self.window.push(config, [libm::log2f(1.0 + bytes)], 1);
        }
    }
}
