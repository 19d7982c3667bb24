//! The baseline of the four error counts: equations 6 and 7, and a cumulative sum for slow attacks.

use super::window::{Stats, Window};
use super::{HEADROOM, RECOVERY, recalibrated, sqrt};
use crate::saved::saved;
use crate::{Cause, Config};

/// The lanes of `Counts::errors`.
const ERROR_CAUSES: [Cause; 4] = [
    Cause::CrcErrors,
    Cause::LengthErrors,
    Cause::Replays,
    Cause::BadTags,
];

/// How many of them, from the first, a bad cable causes.
const CABLE_LANES: usize = 2;

/// Page's cumulative sum gains what a sample exceeds the mean by, less the slack, and raises an
/// alarm at the limit. Both are in units of equation 6's `k · σ`.
const SLACK: f32 = 0.3;
const LIMIT: f32 = 1.6;

#[derive(Clone, Debug)]
pub(super) struct Errors {
    /// The four counts, and the bytes that came with them.
    window: Window<5>,
    /// The highest threshold that each lane may learn its way up to.
    ceilings: [f32; 4],
    sums: [f32; 4],
    streaks: [u8; 4],
}

saved!(Errors: window, ceilings, sums, streaks);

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

    /// `bytes` as a multiple of the window's mean.
    pub(super) fn traffic(&self, bytes: f32) -> f32 {
        bytes / self.window.stats(4).mean.max(1.0)
    }

    /// The mean, scaled down if need be to fit under the ceiling and then up by `traffic`; and the
    /// margin `k · σ` above it.
    fn baseline(&self, config: &Config, lane: usize, traffic: f32) -> (f32, f32) {
        let stats = self.window.stats(lane);
        let scale = (self.ceilings[lane % 4] / (stats.mean + margin(config, stats))).min(1.0);
        // A cable spoils a share of its frames, so more traffic explains more bad ones. Nothing
        // explains replays or forgeries, or a stranger could hide them behind junk.
        let explained = if lane < CABLE_LANES {
            traffic.max(1.0)
        } else {
            1.0
        };
        let mean = stats.mean * scale * explained;
        (
            mean,
            margin(
                config,
                Stats {
                    mean,
                    sigma: stats.sigma * scale,
                },
            ),
        )
    }

    /// `traffic` is the sample's bytes as a multiple of the usual.
    pub(super) fn judge(&mut self, config: &Config, counts: [f32; 4], traffic: f32) -> Finding {
        let mut finding = Finding::default();
        if !self.is_warm(config) {
            return finding;
        }
        for lane in 0..4 {
            let count = counts[lane];
            let (mean, margin) = self.baseline(config, lane, traffic);
            let score = (count - mean) / margin;
            let streak = &mut self.streaks[lane];
            *streak = if score > 1.0 {
                streak.saturating_add(1)
            } else {
                0
            };
            // No sample adds more than its share, so the sum too needs `persistence` of them.
            let most = LIMIT / (f32::from(config.persistence) - 0.5);
            // The slack is for the link's real noise, and where the floor exceeds that, it may halve.
            let real = config.sensitivity
                * noise(Stats {
                    mean,
                    ..self.window.stats(lane)
                });
            let slack = SLACK * (real / margin).clamp(0.5, 1.0);
            let sum = &mut self.sums[lane];
            *sum = (*sum + (score - slack).min(most)).clamp(0.0, LIMIT);
            if *streak >= config.persistence || *sum >= LIMIT {
                finding.alarm = Some(ERROR_CAUSES[lane]);
            }
            finding.restless |= score > RECOVERY || *sum >= LIMIT;
            let expected = if lane < CABLE_LANES {
                mean
            } else {
                mean * traffic.max(1.0)
            };
            finding.unexplained |= count - expected > margin / 2.0;
        }
        finding
    }

    /// Lets `samples` error-free samples pass.
    pub(super) fn rest(&mut self, samples: u32) {
        self.streaks = [0; 4];
        for sum in &mut self.sums {
            *sum = (*sum - SLACK / 2.0 * samples as f32).max(0.0);
        }
    }

    pub(super) fn learn(&mut self, config: &Config, mut counts: [f32; 4], bytes: f32, times: u32) {
        let was_warm = self.is_warm(config);
        if was_warm {
            let traffic = self.traffic(bytes);
            for (lane, count) in counts.iter_mut().enumerate() {
                let (mean, margin) = self.baseline(config, lane, traffic);
                *count = count.min(mean + margin);
            }
        }
        let [crc, length, replays, tags] = counts;
        self.window
            .push(config, [crc, length, replays, tags, bytes], times);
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
            let stats = self.window.stats(lane);
            HEADROOM * (stats.mean + margin(config, stats))
        })
    }
}

/// Equation 6's `k · σ`.
fn margin(config: &Config, stats: Stats) -> f32 {
    config.sensitivity * noise(stats).max(config.error_floor)
}

/// Counts of independent events vary by at least the root of their mean, and a fifth more allows
/// for the long upper tail of small ones.
fn noise(Stats { mean, sigma }: Stats) -> f32 {
    sigma.max(1.2 * sqrt(mean))
}
