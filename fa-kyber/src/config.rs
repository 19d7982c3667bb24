//! The settings of a policy, and the presets.

use core::fmt;
use core::time::Duration;

use crate::saved::saved;
use crate::time::millis;

const SECOND: u32 = 1000;
const MINUTE: u32 = 60 * SECOND;
const HOUR: u32 = 60 * MINUTE;

/// The settings of a [`Policy`](crate::Policy). Start from a preset and change what differs.
///
/// ```
/// use core::time::Duration;
/// use fa_kyber::Config;
///
/// const MINE: Config = Config::BATTERY_SENSOR
///     .with_max_age(Duration::from_secs(90 * 60))
///     .with_fixed_volume(1 << 20);
/// const _: () = assert!(MINE.validate().is_ok());
/// ```
///
/// Spans have a resolution of a millisecond and saturate at 49 days. A policy keeps to
/// [`max_age`](Self::max_age) and [`max_volume`](Self::max_volume) whatever the other settings
/// say, even ones that [`validate`](Self::validate) refuses.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[must_use]
pub struct Config {
    pub(crate) min_volume: u64,
    pub(crate) max_volume: u64,
    pub(crate) base_volume: f32,
    pub(crate) alpha: f32,
    pub(crate) beta: f32,
    pub(crate) gamma: f32,
    pub(crate) capacity: f32,
    pub(crate) sensitivity: f32,
    pub(crate) error_floor: f32,
    pub(crate) max_age: u32,
    pub(crate) stressed_age: u32,
    pub(crate) sample_interval: u32,
    pub(crate) recovery: u32,
    pub(crate) relearn: u32,
    pub(crate) recalibration: u32,
    pub(crate) warm_up: u16,
    pub(crate) min_window: u16,
    pub(crate) max_window: u16,
    pub(crate) persistence: u8,
    pub(crate) jitter_percent: u8,
}

saved!(Config: min_volume, max_volume, base_volume, alpha, beta, gamma, capacity, sensitivity,
    error_floor, max_age, stressed_age, sample_interval, recovery, relearn, recalibration, warm_up,
    min_window, max_window, persistence, jitter_percent);

macro_rules! settings {
    ($($(#[$doc:meta])* $name:ident, $set:ident: $type:ty;)*) => {$(
        $(#[$doc])*
        pub const fn $name(&self) -> $type {
            self.$name
        }

        #[doc = concat!("Sets [`", stringify!($name), "`](Self::", stringify!($name), ").")]
        pub const fn $set(mut self, value: $type) -> Self {
            self.$name = value;
            self
        }
    )*};
}

macro_rules! spans {
    ($($(#[$doc:meta])* $name:ident, $set:ident;)*) => {
        $(
            $(#[$doc])*
            pub const fn $name(&self) -> Duration {
                Duration::from_millis(self.$name as u64)
            }

            #[doc = concat!("Sets [`", stringify!($name), "`](Self::", stringify!($name), ").")]
            pub const fn $set(mut self, span: Duration) -> Self {
                self.$name = millis(span);
                self
            }
        )*
    };
}

impl Config {
    /// The paper's gigabit node: 2 rotations an hour when calm, 5 under congestion or attack.
    pub const DEFAULT: Self = Self {
        // Equation 3 allows 129 GB at the paper's 565 Mbit/s, just over half an hour's worth, and
        // 90 GB on a full link, which is 12 minutes' worth. The top is 2^33 cipher blocks.
        min_volume: 1 << 34,
        max_volume: 1 << 37,
        base_volume: 120e9,
        alpha: 4e9,
        beta: -98e9,
        gamma: 0.125,
        capacity: 125e6,
        sensitivity: 3.5,
        error_floor: 0.5,
        max_age: 30 * MINUTE,
        stressed_age: 12 * MINUTE,
        sample_interval: SECOND,
        recovery: 15 * MINUTE,
        relearn: 2 * HOUR,
        recalibration: 24 * HOUR,
        warm_up: 60,
        min_window: 500,
        max_window: 2000,
        persistence: 3,
        jitter_percent: 10,
    };

    /// A device on a battery and a 250 kbit/s radio: 12 rotations a day, and 24 under attack.
    pub const BATTERY_SENSOR: Self = Self {
        min_volume: 1 << 22,
        max_volume: 1 << 26,
        base_volume: 16e6,
        alpha: 8e6,
        beta: -8e6,
        capacity: 31_250.0,
        max_age: 2 * HOUR,
        stressed_age: HOUR,
        sample_interval: MINUTE,
        recovery: HOUR,
        relearn: 6 * HOUR,
        warm_up: 30,
        ..Self::DEFAULT
    };

    /// One of a gateway's many peers: a rotation an hour, and 4 under attack.
    ///
    /// Seed each peer's policy with [`Policy::with_seed`](crate::Policy::with_seed), so that
    /// peers that connected together do not rotate together.
    pub const GATEWAY: Self = Self {
        max_age: HOUR,
        stressed_age: 15 * MINUTE,
        sample_interval: 10 * SECOND,
        warm_up: 30,
        jitter_percent: 25,
        ..Self::DEFAULT
    };

    spans! {
        /// The age at which a key is always rotated.
        max_age, with_max_age;
        /// A key's life while the policy is elevated or the link fully congested.
        ///
        /// It is also the least time between two rotations that anomalies or congestion cause,
        /// and so bounds the energy that a stranger can make the node spend.
        stressed_age, with_stressed_age;
        /// The length of one sample.
        sample_interval, with_sample_interval;
        /// How long the counters must stay below equation 7's threshold to end the elevated state.
        recovery, with_recovery;
        /// How long an anomaly must last to be taken for the link's new level.
        relearn, with_relearn;
        /// The time between recalibrations, each of which waits for quiet traffic.
        recalibration, with_recalibration;
    }

    settings! {
        /// The least that the volume threshold can be, in bytes.
        min_volume, with_min_volume: u64;
        /// The most that the volume threshold can be, in bytes.
        max_volume, with_max_volume: u64;
        /// Equation 3's constant term, in bytes; see [`threshold`](Self::threshold).
        base_volume, with_base_volume: f32;
        /// Bytes added to the threshold for each doubling of the average bandwidth.
        alpha, with_alpha: f32;
        /// Bytes added to the threshold when the key's traffic fills the link. Usually negative.
        beta, with_beta: f32;
        /// The weight of the newest sample in the average bandwidth (equation 5), in (0, 1].
        gamma, with_gamma: f32;
        /// What the link can carry, in bytes a second.
        capacity, with_capacity: f32;
        /// Equation 6's `k`: how many standard deviations above the mean are abnormal.
        sensitivity, with_sensitivity: f32;
        /// The least standard deviation assumed for an error count, in errors a sample.
        error_floor, with_error_floor: f32;
        /// How many samples are learned before any can raise an alarm.
        warm_up, with_warm_up: u16;
        /// The fewest samples that the baseline's window shrinks to when the link is changing.
        min_window, with_min_window: u16;
        /// The most samples that the baseline's window grows to when the link is steady.
        max_window, with_max_window: u16;
        /// How many abnormal samples in a row raise an alarm.
        persistence, with_persistence: u8;
        /// The most that a seeded policy shortens a key's life at random, in percent, up to 50.
        jitter_percent, with_jitter_percent: u8;
    }

    /// Rotates after exactly this many bytes, in place of equation 3.
    pub const fn with_fixed_volume(self, bytes: u64) -> Self {
        self.with_min_volume(bytes).with_max_volume(bytes)
    }

    /// Equation 3, the traffic-sensing threshold: how many bytes one key may carry.
    ///
    /// It is `base_volume + alpha · doublings + beta · load`, held between `min_volume` and
    /// `max_volume`, with the two terms of [`threshold_terms`](Self::threshold_terms).
    pub fn threshold(&self, average: f32, current: f32) -> u64 {
        let [doublings, load] = self.threshold_terms(average, current);
        let bytes = self.base_volume + self.alpha * doublings + self.beta * load;
        // The cast takes negative numbers and NaN to 0, and so to the lower bound.
        (bytes as u64).max(self.min_volume).min(self.max_volume)
    }

    /// What `alpha` and `beta` multiply, given the `average` and `current` bandwidth under the key
    /// in bytes a second: `log2(1 + average / 1000)`, which is 0 on an idle link,
    /// and `current / capacity`, at most 1.
    pub fn threshold_terms(&self, average: f32, current: f32) -> [f32; 2] {
        [
            libm::log2f(1.0 + average / 1000.0),
            (current / self.capacity).min(1.0),
        ]
    }

    /// Checks that the settings make sense together.
    ///
    /// # Errors
    ///
    /// The first setting that does not.
    pub const fn validate(&self) -> Result<(), ConfigError> {
        const fn positive(value: f32) -> bool {
            value > 0.0 && value.is_finite()
        }
        macro_rules! require {
            ($($setting:ident: $holds:expr, $rule:literal;)*) => {$(
                let holds = $holds;
                if !holds {
                    return Err(ConfigError { setting: stringify!($setting), rule: $rule });
                }
            )*};
        }
        require! {
            max_age: self.max_age > 0, "at least 1 ms";
            stressed_age: self.stressed_age > 0, "at least 1 ms";
            sample_interval: self.sample_interval > 0, "at least 1 ms";
            relearn: self.relearn > self.recovery, "longer than recovery";
            recalibration: self.recalibration > 0, "at least 1 ms";
            max_volume: self.max_volume > 0, "at least 1 byte";
            min_volume: self.min_volume > 0, "at least 1 byte";
            min_volume: self.min_volume <= self.max_volume, "at most max_volume";
            base_volume: self.base_volume.is_finite(), "a finite number";
            alpha: self.alpha.is_finite(), "a finite number";
            beta: self.beta.is_finite(), "a finite number";
            gamma: positive(self.gamma) && self.gamma <= 1.0, "above 0 and at most 1";
            capacity: positive(self.capacity), "above 0";
            sensitivity: positive(self.sensitivity), "above 0";
            error_floor: positive(self.error_floor), "above 0";
            min_window: self.min_window >= 12, "at least 12";
            max_window: self.max_window / 4 >= self.min_window.div_ceil(3), "at least 4/3 of min_window";
            warm_up: self.warm_up >= 2 && self.warm_up <= self.min_window, "between 2 and min_window";
            persistence: self.persistence > 0, "at least 1";
            jitter_percent: self.jitter_percent <= 50, "at most 50";
        }
        Ok(())
    }
}

impl Default for Config {
    fn default() -> Self {
        Self::DEFAULT
    }
}

/// A setting that [`Config::validate`] refuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct ConfigError {
    setting: &'static str,
    rule: &'static str,
}

impl ConfigError {
    /// The setting's name, as its getter spells it.
    pub const fn setting(&self) -> &'static str {
        self.setting
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} must be {}", self.setting, self.rule)
    }
}

impl core::error::Error for ConfigError {}
