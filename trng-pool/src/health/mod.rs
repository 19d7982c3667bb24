//! The health tests, their alarms and their reports.
//!
//! Every cutoff follows from one fact: if each sample holds H bits of min-entropy given the past,
//! no way of guessing it is right with a probability above 2^-H. Each test counts the hits of one
//! way of guessing, and raises an alarm at a count that the claim makes too unlikely.
//!
//! A [`Source`](crate::Source) runs them all. [`StandardTests`] runs SP 800-90B's two on their own.

mod estimator;
pub(crate) mod lags;
mod monitor;
mod repeats;
mod standard;

use core::fmt;

pub(crate) use monitor::Monitor;
pub(crate) use repeats::fingerprint;
pub use standard::StandardTests;

/// An intermittent alarm has a probability of 2 to the minus this, at each chance to raise it.
pub(crate) const INTERMITTENT_ALPHA_LOG2: u8 = 30;
/// A permanent alarm has a probability of 2 to the minus this, at each chance to raise it.
pub(crate) const PERMANENT_ALPHA_LOG2: u8 = 60;

/// One health test.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Test {
    /// SP 800-90B 4.4.1: equal samples in a row.
    RepetitionCount,
    /// SP 800-90B 4.4.2: samples equal to a window's first; for bits, also those unequal to it.
    AdaptiveProportion,
    /// Too few changes between neighbouring samples; for bits, also too many.
    Transitions,
    /// Bits that repeat or invert the one 2 to 128 places back; wider samples that repeat the one
    /// 2 to 16 back. It sees locked rings and rings with too little jitter.
    Lag,
    /// Bits that follow or invert another one-bit source of the pool, up to 32 places apart.
    CrossCorrelation,
    /// Bytes in a row that equal the byte four back: a stale data register.
    RepeatedWord,
    /// A window, or the start of one, that comes again: a replayed buffer.
    RepeatedBuffer,
    /// The online estimate is below half the claim, or stays clearly below the claim although the
    /// source can be slowed no further.
    Estimate,
}

impl fmt::Display for Test {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::RepetitionCount => "repetition count",
            Self::AdaptiveProportion => "adaptive proportion",
            Self::Transitions => "transition count",
            Self::Lag => "lag",
            Self::CrossCorrelation => "cross-correlation",
            Self::RepeatedWord => "repeated word",
            Self::RepeatedBuffer => "repeated buffer",
            Self::Estimate => "online estimate",
        })
    }
}

/// How grave an alarm is. At each chance to raise one, a source that meets its claim does so with a
/// probability of at most 2^-30 for the lesser and 2^-60 for the graver.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Level {
    /// The source loses its unspent credit and repeats its start-up test. Four of these close
    /// together, or a steady rate above one window in 17, are permanent.
    Intermittent,
    /// The source is shut out for good.
    Permanent,
}

/// A test that reached a cutoff.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Alarm {
    /// Which test.
    pub test: Test,
    /// Which of its cutoffs.
    pub level: Level,
}

/// The graver of two alarms; of equals, the first.
fn worse(first: Option<Alarm>, second: Option<Alarm>) -> Option<Alarm> {
    let level = |alarm: Option<Alarm>| alarm.map(|alarm| alarm.level);
    if level(second) > level(first) {
        second
    } else {
        first
    }
}

/// The least counts that raise a test's two alarms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Cutoff {
    /// See [`Level::Intermittent`].
    pub intermittent: u16,
    /// See [`Level::Permanent`].
    pub permanent: u16,
}

impl Cutoff {
    fn judge(self, test: Test, count: u16) -> Option<Alarm> {
        let level = if count >= self.permanent {
            Level::Permanent
        } else {
            Level::Intermittent
        };
        (count >= self.intermittent).then_some(Alarm { test, level })
    }
}

/// How near a test has come to its limit. A peak that climbs over the months is ageing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Watermark {
    /// The highest count since the watermarks were last cleared.
    pub peak: u16,
    /// The counts that raise alarms.
    pub cutoff: Cutoff,
}

/// Where a source stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum State {
    /// It must pass 1024 samples, which earn nothing: after power-up, an alarm or a self-test.
    StartUp,
    /// Its windows earn credit as they pass.
    Healthy,
    /// It is shut out for good, for this reason.
    Failed(crate::Error),
}

/// A source's state and counters, fit for telemetry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Status {
    /// Where it stands.
    pub state: State,
    /// Windows judged, wrapping at 2^32.
    pub windows: u32,
    /// Alarms raised, stopping at the type's maximum.
    pub alarms: u16,
    /// The latest alarm.
    pub last_alarm: Option<Alarm>,
    /// Millibits that a sample earns now: the claim, or the online estimate if that is lower.
    pub millibits: u16,
    /// The online estimate in millibits, for one-bit samples. It starts at the claim.
    pub estimate: Option<u16>,
    /// Bits earned towards the next seed.
    pub credit: u32,
    /// How often the adaptive sampler has slowed the source.
    pub slowdowns: u8,
}
