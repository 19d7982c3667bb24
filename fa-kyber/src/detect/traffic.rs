//! The baseline of the link's bytes.
//!
//! Real traffic is neither Gaussian nor stationary: it follows the day, and comes in bursts a
//! thousand times its median. Equation 6 on raw bytes therefore raises an alarm at every burst.
//! Here it only marks where a *surge* begins, over a level that follows the link. A surge is an
//! alarm if it is larger than those that the link is in the habit of; and whatever the habits,
//! so is traffic that stays above a calibrated ceiling.
//!
//! Everything is measured in *amplitude*, the square root of a sample's bytes. On a logarithmic
//! scale a long trickle outweighs a flood; on a linear one, a single sample outweighs the rest.

use super::window::Window;
use super::{HEADROOM, RECOVERY, recalibrated, sqrt};
use crate::Config;
use crate::saved::saved;

/// Added to every sample, so that a frame more or less on a nearly idle link is no event.
const FRAME: f32 = 1500.0;
/// The least standard deviation assumed, as a share of the level: 10% in bytes.
const FLOOR: f32 = 0.05;
/// The weight of a sample in the level.
const GAIN: f32 = 1.0 / 16.0;
/// A surge is measured for this many samples beyond `persistence`. Later ones would let one long
/// transfer excuse every flood.
const HORIZON: u16 = 7;
/// The smallest surge that is an alarm, in margins, and as a multiple of the habitual one.
const LEAST_SURGE: f32 = 2.0;
const OVER_HABIT: f32 = 1.5;

#[derive(Clone, Debug)]
pub(super) struct Traffic {
    /// Of the relative step from each sample to the next, which a trend does not inflate.
    steps: Window<1>,
    previous: f32,
    level: f32,

    /// The highest level since the last recalibration.
    peak: f32,
    /// Infinite until warm-up ends.
    ceiling: f32,
    /// What the surge in progress has added up to, over the threshold, as a share of the level.
    surge: f32,
    /// The two largest surges of this half of the longest window, and of the half before.
    surges: [[f32; 2]; 2],
    surges_age: u16,
    /// Samples in a row over the threshold, and over the ceiling.
    surging: u16,
    above: u16,
}

saved!(Traffic: steps, previous, level, peak, ceiling, surge, surges, surges_age, surging, above);

/// How one sample's bytes compare with the baseline.
pub(super) struct Finding {
    pub(super) alarm: bool,
    /// Over the ceiling, or in a surge that is near to being an alarm (equation 7).
    pub(super) restless: bool,
    /// 0 at the level, and 1 at equation 6's threshold.
    pub(super) score: f32,
}

impl Traffic {
    pub(super) const fn new() -> Self {
        Self {
            steps: Window::new(),
            previous: 0.0,
            level: 0.0,

            peak: 0.0,
            ceiling: f32::INFINITY,
            surge: 0.0,
            surges: [[0.0; 2]; 2],
            surges_age: 0,
            surging: 0,
            above: 0,
        }
    }

    /// Whether the last sample was over the threshold or the ceiling.
    pub(super) fn is_high(&self) -> bool {
        self.surging > 0 || self.above > 0
    }

    /// Whether a sample of `bytes` could complete an alarm.
    pub(super) fn is_notable(&self, config: &Config, bytes: f32) -> bool {
        self.is_high() || config.persistence == 1 && self.score(config, amplitude(bytes)) > 1.0
    }

    /// Takes one sample: judges it, and then learns from it.
    pub(super) fn judge(&mut self, config: &Config, bytes: f32) -> Finding {
        // Silence says nothing about how much the link carries when it does carry something.
        if bytes == 0.0 {
            self.rest(config);
            return Finding {
                alarm: false,
                restless: false,
                score: 0.0,
            };
        }
        let amplitude = amplitude(bytes);
        if self.level == 0.0 {
            self.start_at(amplitude);
        }
        let margin = self.margin(config);
        let score = self.score(config, amplitude);
        let (persistence, horizon) = (
            config.persistence.into(),
            u16::from(config.persistence) + HORIZON,
        );

        let mut size = 0.0;
        if score > 1.0 {
            self.surging = self.surging.saturating_add(1);
            if self.surging <= horizon {
                self.surge += (score - 1.0) * margin;
            }
            size = self.surge / (LEAST_SURGE * margin).max(OVER_HABIT * self.habit());
        } else {
            self.end_surge(config);
        }
        self.above = if amplitude > self.ceiling {
            self.above.saturating_add(1)
        } else {
            0
        };
        let surged =
            self.is_warm() && (persistence..=horizon).contains(&self.surging) && size > 1.0;

        self.learn(config, amplitude, margin);
        Finding {
            alarm: surged || self.above >= 2 * horizon,
            restless: size > RECOVERY || self.above > horizon,
            score,
        }
    }

    /// Lets silence pass.
    pub(super) fn rest(&mut self, config: &Config) {
        self.end_surge(config);
        self.above = 0;
    }

    /// Ends warm-up, unless it has ended already.
    pub(super) fn calibrate(&mut self, config: &Config) {
        if self.level == 0.0 {
            self.start_at(amplitude(0.0));
        }
        if !self.is_warm() {
            self.ceiling = self.level * self.headroom(config);
        }
    }

    pub(super) fn recalibrate(&mut self, config: &Config) {
        self.ceiling = recalibrated(self.ceiling, self.peak * self.headroom(config));
        self.peak = self.level;
    }

    /// Takes what the link has been carrying for its new normal.
    pub(super) fn relearn(&mut self, config: &Config) {
        if self.is_high() {
            self.start_at(self.previous);
        }
        self.ceiling = self.ceiling.max(self.level * self.headroom(config));
    }

    fn is_warm(&self) -> bool {
        self.ceiling.is_finite()
    }

    fn start_at(&mut self, amplitude: f32) {
        (self.previous, self.level) = (amplitude, amplitude);
    }

    /// Equation 6's `k · σ`, as a share of the level. A step holds two samples' variance.
    fn margin(&self, config: &Config) -> f32 {
        let sigma = self.steps.stats(0).sigma * core::f32::consts::FRAC_1_SQRT_2;
        config.sensitivity * sigma.max(FLOOR)
    }

    fn headroom(&self, config: &Config) -> f32 {
        HEADROOM.max(1.0 + self.margin(config))
    }

    fn score(&self, config: &Config, amplitude: f32) -> f32 {
        (amplitude / self.level - 1.0) / self.margin(config)
    }

    /// The second largest surge remembered: one flood must not excuse the next.
    fn habit(&self) -> f32 {
        let [[a, b], [c, d]] = self.surges;
        a.min(c).max(b).max(d)
    }

    fn end_surge(&mut self, config: &Config) {
        if self.surging >= config.persistence.into() {
            let [first, second] = self.surges[0];
            self.surges[0] = [first.max(self.surge), first.min(self.surge).max(second)];
        }
        (self.surging, self.surge) = (0, 0.0);
    }

    fn learn(&mut self, config: &Config, amplitude: f32, margin: f32) {
        let mut rise = amplitude / self.level - 1.0;
        let mut step = 2.0 * (amplitude - self.previous) / (amplitude + self.previous);
        let mut gain = GAIN;
        if self.is_warm() {
            // An outlier teaches no more than a sample near the threshold would.
            let most = margin * core::f32::consts::SQRT_2;
            rise = rise.min(margin / 2.0);
            step = step.max(-most).min(most);
        } else {
            // Until there is a past to decay, the level is a plain mean.
            gain = gain.max(1.0 / (self.steps.len() + 1) as f32);
        }
        self.level *= 1.0 + gain * rise;

        self.peak = self.peak.max(self.level);
        self.previous = amplitude;
        self.steps.push(config, [step], 1);

        self.surges_age = self.surges_age.saturating_add(1);
        if self.surges_age >= config.max_window / 2 {
            (self.surges, self.surges_age) = ([[0.0; 2], self.surges[0]], 0);
        }
    }
}

fn amplitude(bytes: f32) -> f32 {
    sqrt(bytes + FRAME)
}
