//! Anomaly detection: samples in, the elevated state out.

mod errors;
mod traffic;
mod window;

use crate::saved::saved;
use crate::{Cause, Config, Counts};
use errors::Errors;
use traffic::Traffic;

/// Equation 7: recovery needs the counts under this share of equation 6's margin.
const RECOVERY: f32 = 0.8;

/// Learning may raise a threshold by this factor over the one calibrated, and no further. This is
/// what stops a slow ramp, each step of which looks ordinary.
const HEADROOM: f32 = 2.0;

/// The counts of one sample, scaled to the nominal interval.
pub(crate) struct Sample {
    pub(crate) bytes: f32,
    errors: [f32; 4],
    saturated: bool,
    elapsed: u32,
}

impl Sample {
    pub(crate) fn new(counts: &Counts, elapsed: u32, interval: u32) -> Self {
        let scale = interval as f32 / elapsed as f32;
        Self {
            // The wire's bytes include the key's, where both are reported.
            bytes: counts.wire_bytes.max(counts.key_bytes) as f32 * scale,
            errors: counts.errors.map(|count| count as f32 * scale),
            saturated: counts.saturated,
            elapsed,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Detector {
    errors: Errors,
    traffic: Traffic,
    alarms: u32,
    /// Milliseconds since the alarm, the last restless sample and the last recalibration.
    elevated_for: u32,
    calm_for: u32,
    calibrated_for: u32,
    elevated: Option<Cause>,
    cross_streak: u8,
    saturated_streak: u8,
    restless_streak: u8,
    /// A counter was full during warm-up, so that is no news on this link.
    saturates: bool,
}

saved!(Detector: alarms, elevated_for, calm_for, calibrated_for, elevated, cross_streak,
    saturated_streak, restless_streak, saturates, errors, traffic);

impl Detector {
    pub(crate) const fn new() -> Self {
        Self {
            errors: Errors::new(),
            traffic: Traffic::new(),
            alarms: 0,
            elevated_for: 0,
            calm_for: 0,
            calibrated_for: 0,
            elevated: None,
            cross_streak: 0,
            saturated_streak: 0,
            restless_streak: 0,
            saturates: false,
        }
    }

    pub(crate) fn elevated(&self) -> Option<Cause> {
        self.elevated
    }

    pub(crate) fn elevated_for(&self) -> u32 {
        self.elevated_for
    }

    pub(crate) fn alarms(&self) -> u32 {
        self.alarms
    }

    /// Whether the link is under an alarm, or its traffic on the way to one.
    pub(crate) fn is_wary(&self) -> bool {
        self.elevated.is_some() || self.traffic.is_high()
    }

    /// Whether the sample might raise an alarm, and so is worth waking up for.
    pub(crate) fn is_notable(&self, config: &Config, sample: &Sample) -> bool {
        matches!(self.elevated, None | Some(Cause::Bandwidth))
            && (sample.saturated
                || sample.errors != [0.0; 4]
                || self.traffic.is_notable(config, sample.bytes))
    }

    /// Takes one sample. Returns the cause if it raises or escalates an alarm.
    pub(crate) fn judge(&mut self, config: &Config, sample: &Sample) -> Option<Cause> {
        let warm = self.errors.is_warm(config);
        self.saturates |= sample.saturated && !warm;
        let saturated = sample.saturated && !self.saturates;
        let traffic = self.traffic.judge(config, sample.bytes);
        let multiple = self.errors.traffic(sample.bytes);
        let errors = self.errors.judge(config, sample.errors, multiple);

        let persists = |streak: &mut u8, abnormal: bool| {
            *streak = if abnormal {
                streak.saturating_add(1)
            } else {
                0
            };
            abnormal && *streak >= config.persistence
        };
        let crossed = traffic.score > 0.5 && errors.unexplained;
        let alarm = errors
            .alarm
            .or(persists(&mut self.saturated_streak, saturated).then_some(Cause::Saturated))
            .or(traffic.alarm.then_some(Cause::Bandwidth))
            .or(persists(&mut self.cross_streak, crossed).then_some(Cause::CrossCheck));

        // A link's habitual bursts and stray errors must not keep it elevated, so only what
        // would persist into an alarm, under equation 7's lower threshold, counts as unrest.
        let high = errors.restless || saturated || traffic.restless;
        let restless = persists(&mut self.restless_streak, high) || alarm.is_some();
        self.pass(config, sample.elapsed, restless);
        let raised = alarm.filter(|_| self.elevated.is_none());
        if raised.is_some() {
            self.elevated = raised;
            self.elevated_for = 0;
            self.alarms = self.alarms.wrapping_add(1);
        }

        // A surge is often honest, and must not hide forgeries that begin during it.
        let escalated = errors
            .alarm
            .filter(|_| self.elevated == Some(Cause::Bandwidth));
        self.elevated = escalated.or(self.elevated);

        if self.elevated.is_some() && restless && self.elevated_for >= config.relearn {
            self.elevated_for = 0;
            self.traffic.relearn(config);
            if errors.restless || errors.alarm.is_some() || saturated || crossed {
                (self.errors, self.saturates) = (Errors::new(), false);
            }
        }
        // Rounding can leave steady traffic a hair above its own average.
        let quiet = !high && multiple < 1.01;
        self.learn(config, sample.errors, sample.bytes, 1, quiet);
        raised.or(escalated)
    }

    /// Takes `samples` empty samples that together last `elapsed` milliseconds.
    pub(crate) fn idle(&mut self, config: &Config, samples: u32, elapsed: u32) {
        (
            self.cross_streak,
            self.saturated_streak,
            self.restless_streak,
        ) = (0, 0, 0);
        self.errors.rest(samples);
        self.traffic.rest(config);
        self.pass(config, elapsed, false);
        self.learn(config, [0.0; 4], 0.0, samples, true);
    }

    fn learn(&mut self, config: &Config, errors: [f32; 4], bytes: f32, times: u32, quiet: bool) {
        // The errors of an attack are not the link's, until they have lasted for `relearn`.
        if self.elevated.is_none() || !self.errors.is_warm(config) {
            self.errors.learn(config, errors, bytes, times);
        }
        if !self.errors.is_warm(config) {
            return;
        }
        self.traffic.calibrate(config);
        if quiet && self.elevated.is_none() && self.calibrated_for >= config.recalibration {
            self.calibrated_for = 0;
            self.errors.recalibrate(config);
            self.traffic.recalibrate(config);
        }
    }

    /// Runs the timers, and leaves the elevated state after enough calm.
    fn pass(&mut self, config: &Config, elapsed: u32, restless: bool) {
        self.elevated_for = self.elevated_for.saturating_add(elapsed);
        self.calibrated_for = self.calibrated_for.saturating_add(elapsed);
        self.calm_for = if restless {
            0
        } else {
            self.calm_for.saturating_add(elapsed)
        };
        if !restless && self.calm_for >= config.recovery && self.errors.is_warm(config) {
            self.elevated = None;
        }
    }
}

/// One recalibration moves a ceiling only part of the way, so that a patient attacker gains little.
fn recalibrated(ceiling: f32, wanted: f32) -> f32 {
    wanted.max(ceiling * 0.9).min(ceiling * 1.25)
}

/// `factor` to the power `times`, by squaring.
pub(crate) fn decay(mut factor: f32, mut times: u32) -> f32 {
    let mut power = 1.0;
    while times > 0 {
        if times & 1 == 1 {
            power *= factor;
        }
        factor *= factor;
        times >>= 1;
    }
    power
}

/// The square root of a number that is not negative, to within a unit in the last place. `libm`'s
/// exact one would add half a kilobyte of flash.
#[inline(never)]
fn sqrt(x: f32) -> f32 {
    if x == 0.0 || x == f32::INFINITY {
        return x;
    }
    // Halving the exponent is right to 6%, and each of Heron's steps doubles the digits.
    let mut root = f32::from_bits((x.to_bits() >> 1) + (127 << 22));
    for _ in 0..3 {
        root = (root + x / root) / 2.0;
    }
    root
}

#[cfg(test)]
mod tests {
    #[test]
    fn square_roots_are_right_to_the_last_place_but_one() {
        let normal = f32::MIN_POSITIVE.to_bits()..=f32::MAX.to_bits();
        for x in normal
            .step_by(997)
            .map(f32::from_bits)
            .chain([0.0, f32::INFINITY])
        {
            assert!(
                super::sqrt(x).to_bits().abs_diff(libm::sqrtf(x).to_bits()) <= 1,
                "{x}"
            );
        }
    }
}
