//! Time as an argument.

use core::ops::{Add, Sub};
use core::time::Duration;

/// Milliseconds from any origin, on a monotonic clock. To a [`Policy`](crate::Policy), a step back
/// counts as no time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Instant(u64);

impl Instant {
    /// The clock's origin.
    pub const ZERO: Self = Self(0);

    /// The instant this many milliseconds after the origin.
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

/// Saturates at the end of time.
impl Add<Duration> for Instant {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(long_millis(span)))
    }
}

/// Zero if `earlier` is in fact later.
impl Sub for Instant {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }
}

/// Spans are stored in 32 bits, which hold 49 days; longer ones saturate.
pub(crate) const fn millis(span: Duration) -> u32 {
    if span.as_millis() > u32::MAX as u128 {
        u32::MAX
    } else {
        span.as_millis() as u32
    }
}

pub(crate) fn long_millis(span: Duration) -> u64 {
    u64::try_from(span.as_millis()).unwrap_or(u64::MAX)
}
