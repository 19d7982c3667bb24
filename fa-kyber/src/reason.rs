//! Why a key should go.

use core::fmt;

/// Why a rotation is due.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Reason {
    /// The key has carried as many bytes as the traffic-sensing threshold allows.
    Volume,
    /// The key has reached its maximum age.
    Age,
    /// Other traffic fills the link, which shortens a key's life.
    Congestion,
    /// An alarm was raised, or the policy is still elevated after one.
    Anomaly(Cause),
    /// The node slept for an unknown time, so the key's age is unknown.
    Clock,
}

impl Reason {
    /// One stable lower-case word, for logs and metrics: `volume`, `age`, `anomaly` and so on.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Volume => "volume",
            Self::Age => "age",
            Self::Congestion => "congestion",
            Self::Anomaly(_) => "anomaly",
            Self::Clock => "clock",
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Anomaly(cause) => write!(f, "anomaly ({cause})"),
            _ => f.write_str(self.name()),
        }
    }
}

/// What raised an alarm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Cause {
    /// Far more traffic than the link usually carries.
    Bandwidth,
    /// Frames with a bad checksum.
    CrcErrors,
    /// Frames of an illegal length.
    LengthErrors,
    /// Records that the channel had already seen.
    Replays,
    /// Records that failed authentication.
    BadTags,
    /// Traffic and errors rose together, neither enough for an alarm alone.
    CrossCheck,
    /// A hardware counter was full, so the true count is unknown.
    Saturated,
}

impl Cause {
    /// One stable lower-case name, for logs and metrics: `bandwidth`, `crc_errors` and so on.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Bandwidth => "bandwidth",
            Self::CrcErrors => "crc_errors",
            Self::LengthErrors => "length_errors",
            Self::Replays => "replays",
            Self::BadTags => "bad_tags",
            Self::CrossCheck => "cross_check",
            Self::Saturated => "saturated",
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
