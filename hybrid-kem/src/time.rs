//! Monotonic time.

use core::ops::{Add, Sub};
use core::time::Duration;

/// A reading of a monotonic clock, in milliseconds from any origin.
///
/// The clock may step back, as a 32-bit tick does when it wraps: the step counts as no time, and the
/// link goes on from the new reading. Less than a second back is taken for a stale reading, and
/// counts as the latest one. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Instant(u64);

impl Instant {
    /// The clock's origin.
    pub const ZERO: Self = Self(0);
    /// The deadline of a timer that is not running.
    pub(crate) const NEVER: Self = Self(u64::MAX);
    /// The link's own clock stops here, so that every deadline lies between now and `NEVER`.
    pub(crate) const LAST: Self = Self(u64::MAX / 2);

    /// This many milliseconds after the origin.
    pub const fn from_millis(millis: u64) -> Self {
        Self(millis)
    }

    /// Milliseconds since the origin.
    pub const fn as_millis(self) -> u64 {
        self.0
    }

    pub(crate) const fn plus(self, millis: u64) -> Self {
        Self(self.0.saturating_add(millis))
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        self.plus(millis(span))
    }
}

impl Sub for Instant {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        duration(self.0.saturating_sub(earlier.0))
    }
}

/// Converts to and from another crate's instant, which also counts milliseconds.
#[cfg(any(feature = "fa-kyber", feature = "trng-pool"))]
macro_rules! convert {
    ($other:ty) => {
        impl From<Instant> for $other {
            fn from(instant: Instant) -> Self {
                Self::from_millis(instant.as_millis())
            }
        }

        impl From<$other> for Instant {
            fn from(instant: $other) -> Self {
                Self::from_millis(instant.as_millis())
            }
        }
    };
}
#[cfg(feature = "fa-kyber")]
convert!(fa_kyber::Instant);
#[cfg(feature = "trng-pool")]
convert!(trng_pool::remote::Instant);

pub(crate) const fn millis(span: Duration) -> u64 {
    span.as_secs()
        .saturating_mul(1000)
        .saturating_add(span.subsec_millis() as u64)
}

/// `Duration::from_millis` by long division in 16-bit digits, which spares a 32-bit device the 900
/// bytes of a general 64-bit division.
pub(crate) fn duration(millis: u64) -> Duration {
    let (mut seconds, mut rest) = (0, 0);
    for shift in [48, 32, 16, 0] {
        let part = rest << 16 | u32::from((millis >> shift) as u16);
        (seconds, rest) = (seconds << 16 | u64::from(part / 1000), part % 1000);
    }
    Duration::new(seconds, rest * 1_000_000)
}

/// When something happened. After a sleep that may be before the clock's origin, so it wraps.
///
/// Aligned to a word, so that the tag of an `Option` around it is a word too.
#[derive(Clone, Copy, Debug)]
#[repr(Rust, packed(4))]
pub(crate) struct Since(u64);

impl Since {
    pub(crate) const fn now(now: Instant) -> Self {
        Self(now.0)
    }

    pub(crate) fn aged(age: u64, now: Instant) -> Self {
        Self(now.0.wrapping_sub(age.min(Instant::LAST.0)))
    }

    pub(crate) const fn age(self, now: Instant) -> u64 {
        now.0.wrapping_sub(self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_division_agrees_with_the_standard_librarys() {
        let powers = (0..64).flat_map(|bit| [(1 << bit) - 1, 1 << bit, u64::MAX >> bit]);
        for millis in powers.chain(0..70_000) {
            assert_eq!(duration(millis), Duration::from_millis(millis));
        }
    }
}
