//! The baseline of the four error counts: equations 6 and 7, and a cumulative sum for slow attacks.

use super::window::{Stats, Window};
use super::{HEADROOM, RECOVERY, recalibrated};
use crate::{Cause, Config};

/// The lanes of `Counts::errors`.
const ERROR_CAUSES: [Cause; 4] = [
    Cause::CrcErrors,
    Cause::LengthErrors,
    Cause::Replays,
    Cause::FailedTags,
];

/// Page's cumulative sum gains what a sample exceeds the mean by, less the slack, and raises an
/// alarm at the limit. Both are in units of equation 6's `k · σ`.
const SLACK: f32 = 0.3;
const LIMIT: f32 = 1.6;

#[derive(Clone, Debug)]
pub(super) struct Errors {
    window: Window<4>,
    /// The highest threshold that each lane may learn its way up to.
    ceilings: [f32; 4],
    sums: [f32; 4],
    streaks: [u8; 4],
}

/// How one sample's errors compare with the baseline.
#[derive(Default)]
pub(super) struct Finding {
    pub(super) alarm: Option<Cause>,
    /// Some count is above equation 7's threshold, or adding up to an alarm.
    pub(super) restless: bool,
    /// Some count is half way to equation 6's threshold, after allowing for the traffic.
    pub(super) unexplained: bool,
}

impl Errors {
    pub(super) const fn new() -> Self {
        Self {
            window: Window::new(),
            ceilings: [f32::INFINITY; 4],
            sums: [0.0; 4],
            streaks: [0; 4],
        }
    }

    pub(super) fn is_warm(&self, config: &Config) -> bool {
        self.window.len() >= config.warm_up.into()
    }

    /// The window's mean, and the margin `k · σ` above it.
    fn learned(&self, config: &Config, lane: usize) -> (f32, f32) {
        let Stats { mean, sigma } = self.window.stats(lane);
        // Counts of independent events vary by at least the root of their mean.
        (
            mean,
            config.sensitivity * sigma.max(libm::sqrtf(mean)).max(config.error_floor),
        )
    }

    /// The same, scaled down to fit under the ceiling.
    fn baseline(&self, config: &Config, lane: usize) -> (f32, f32) {
        let (mean, margin) = self.learned(config, lane);
        let scale = (self.ceilings[lane] / (mean + margin)).min(1.0);
        (mean * scale, margin * scale)
    }

    /// `traffic` is the sample's bytes as a multiple of the usual.
    pub(super) fn judge(&mut self, config: &Config, counts: [f32; 4], traffic: f32) -> Finding {
        let mut finding = Finding::default();
        if !self.is_warm(config) {
            return finding;
        }
        for (lane, count) in counts.into_iter().enumerate() {
            let (mean, margin) = self.baseline(config, lane);
            let score = (count - mean) / margin;
            let streak = &mut self.streaks[lane];
            *streak = if score > 1.0 {
                streak.saturating_add(1)
            } else {
                0
            };
            // No sample adds more than its share, so the sum too needs `persistence` of them.
            let most = LIMIT / (f32::from(config.persistence) - 0.5);
            let sum = &mut self.sums[lane];
            *sum = (*sum + (score - SLACK).min(most)).clamp(0.0, LIMIT);
            if *streak >= config.persistence || *sum >= LIMIT {
                finding.alarm = Some(ERROR_CAUSES[lane]);
            }
            finding.restless |= score > RECOVERY || *sum >= LIMIT;
            finding.unexplained |= count - mean * traffic.max(1.0) > margin / 2.0;
        }
        finding
    }

    /// Lets `samples` error-free samples pass.
    pub(super) fn rest(&mut self, samples: u32) {
        self.streaks = [0; 4];
        for sum in &mut self.sums {
            *sum = (*sum - SLACK * samples as f32).max(0.0);
        }
    }

    pub(super) fn learn(&mut self, config: &Config, mut counts: [f32; 4], times: u32) {
        let was_warm = self.is_warm(config);
        if was_warm {
            for (lane, count) in counts.iter_mut().enumerate() {
                let (mean, margin) = self.baseline(config, lane);
                *count = count.min(mean + margin);
            }
        }
        self.window.push(config, counts, times);
        if !was_warm && self.is_warm(config) {
            self.ceilings = self.wanted_ceilings(config);
        }
    }

    pub(super) fn recalibrate(&mut self, config: &Config) {
        let wanted = self.wanted_ceilings(config);
        for (ceiling, wanted) in self.ceilings.iter_mut().zip(wanted) {
            *ceiling = recalibrated(*ceiling, wanted);
        }
    }

    fn wanted_ceilings(&self, config: &Config) -> [f32; 4] {
        core::array::from_fn(|lane| {
            let (mean, margin) = self.learned(config, lane);
            HEADROOM * (mean + margin)
        })
    }
}
