//! Monotonic time, and the calendar.

use core::ops::{Add, Sub};
use core::time::Duration;

/// A reading of a monotonic clock, in milliseconds from any origin. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Instant(u64);

impl Instant {
    /// The clock's origin.
    pub const ZERO: Self = Self(0);

    /// This many milliseconds after the origin.
    pub const fn from_millis(millis: u64) -> Self {
        Self(millis)
    }

    /// Milliseconds since the origin.
    pub const fn as_millis(self) -> u64 {
        self.0
    }

    pub(crate) const fn plus(self, millis: u32) -> Self {
        Self(self.0.saturating_add(millis as u64))
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(millis(span)))
    }
}

impl Sub for Instant {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }
}

pub(crate) const fn millis(span: Duration) -> u64 {
    let whole = span.as_secs().saturating_mul(1000);
    whole.saturating_add(span.subsec_millis() as u64)
}

/// The date against which certificates are checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Calendar {
    /// Seconds since 1970 began, in UTC.
    UnixTime(u64),
    /// The device has no clock. Every certificate that an authority ever issued for the server's
    /// name then stays valid for ever.
    DangerIgnoreDates,
}
