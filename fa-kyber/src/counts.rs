//! What the policy is told, and how counters of every habit become that.

use crate::saved::saved;

/// What happened since the previous report: differences, never running totals.
///
/// ```
/// let counts = fa_kyber::Counts::new().with_wire_bytes(48_000).with_crc_errors(2);
/// assert_eq!(counts.crc_errors(), 2);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[must_use]
pub struct Counts {
    pub(crate) key_bytes: u64,
    pub(crate) wire_bytes: u64,
    /// In the order of `detect::ERROR_CAUSES`.
    pub(crate) errors: [u32; 4],
    pub(crate) saturated: bool,
}

saved!(Counts: key_bytes, wire_bytes, errors, saturated);

macro_rules! error_count {
    ($lane:literal, $get:ident, $set:ident, $what:literal) => {
        #[doc = concat!("Sets the number of ", $what, ". It saturates at 2³² − 1.")]
        pub const fn $set(mut self, count: u64) -> Self {
            self.errors[$lane] = if count > u32::MAX as u64 {
                u32::MAX
            } else {
                count as u32
            };
            self
        }

        #[doc = concat!("The number of ", $what, ".")]
        pub const fn $get(&self) -> u64 {
            self.errors[$lane] as u64
        }
    };
}

impl Counts {
    /// Nothing happened.
    pub const fn new() -> Self {
        Self {
            key_bytes: 0,
            wire_bytes: 0,
            errors: [0; 4],
            saturated: false,
        }
    }

    /// Sets the bytes that the key protected, in both directions.
    ///
    /// Only these count toward the volume limit. Report received bytes once they are
    /// authenticated, or a stranger's flood can force rotations without limit.
    pub const fn with_key_bytes(mut self, bytes: u64) -> Self {
        self.key_bytes = bytes;
        self
    }

    /// The bytes that the key protected.
    pub const fn key_bytes(&self) -> u64 {
        self.key_bytes
    }

    /// Sets all the bytes on the interface, in both directions: the channel's and everyone else's.
    ///
    /// They reveal floods and congestion, and never count toward the volume limit.
    pub const fn with_wire_bytes(mut self, bytes: u64) -> Self {
        self.wire_bytes = bytes;
        self
    }

    /// All the bytes on the interface.
    pub const fn wire_bytes(&self) -> u64 {
        self.wire_bytes
    }

    error_count!(0, crc_errors, with_crc_errors, "frames with a bad checksum");
    error_count!(
        1,
        length_errors,
        with_length_errors,
        "frames of an illegal length"
    );
    error_count!(
        2,
        replays,
        with_replays,
        "records that the channel had already seen"
    );
    error_count!(
        3,
        bad_tags,
        with_bad_tags,
        "records that failed authentication"
    );

    /// Says that a counter was full, so that these counts mean "at least".
    pub const fn with_saturated(mut self, saturated: bool) -> Self {
        self.saturated = saturated;
        self
    }

    /// Whether a counter was full.
    pub const fn is_saturated(&self) -> bool {
        self.saturated
    }

    pub(crate) fn absorb(&mut self, other: &Self) {
        self.key_bytes = self.key_bytes.saturating_add(other.key_bytes);
        self.wire_bytes = self.wire_bytes.saturating_add(other.wire_bytes);
        for (sum, more) in self.errors.iter_mut().zip(other.errors) {
            *sum = sum.saturating_add(more);
        }
        self.saturated |= other.saturated;
    }
}

/// An interface's statistics, read once per sample interval for [`Policy::observe`].
///
/// [`Policy::observe`]: crate::Policy::observe
pub trait CounterSource {
    /// Why a read failed; `core::convert::Infallible` for memory-mapped registers.
    type Error: core::fmt::Debug;

    /// What has been counted since the previous successful read.
    ///
    /// # Errors
    ///
    /// If the counters cannot be read. What they hold should then appear in the next read.
    fn read(&mut self) -> Result<Counts, Self::Error>;
}

/// Turns the readings of one counter into differences.
///
/// ```
/// use fa_kyber::Counter;
///
/// let mut octets = Counter::wrapping(32);
/// assert_eq!(octets.delta(0xffff_ff00), 0); // the first reading is the origin
/// assert_eq!(octets.delta(0x0000_0010), 0x110);
///
/// let mut crc = Counter::clear_on_read(10);
/// assert_eq!(crc.delta(1023), 1023);
/// assert!(crc.is_saturated());
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Counter {
    last: Option<u64>,
    full: u64,
    habit: Habit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
enum Habit {
    ClearOnRead,
    Wrapping,
    Total,
}

impl Counter {
    /// A register that a read clears and that sticks when full, as in the Cadence GEM.
    pub const fn clear_on_read(bits: u32) -> Self {
        Self::new(Habit::ClearOnRead, bits)
    }

    /// A running total modulo 2^`bits`, as in SNMP. Read it at least once per wrap.
    ///
    /// A reset looks like a wrap, and so counts too much rather than too little.
    pub const fn wrapping(bits: u32) -> Self {
        Self::new(Habit::Wrapping, bits)
    }

    /// A running total that sticks when its `bits` are full, and may be reset.
    pub const fn saturating(bits: u32) -> Self {
        Self::new(Habit::Total, bits)
    }

    /// A running total that falls only when it is reset to zero, as in Linux's sysfs.
    pub const fn resetting() -> Self {
        Self::new(Habit::Total, 64)
    }

    const fn new(habit: Habit, bits: u32) -> Self {
        let full = if bits >= 64 {
            u64::MAX
        } else {
            (1 << bits) - 1
        };
        Self {
            last: None,
            full,
            habit,
        }
    }

    /// What was counted between the previous reading and this one.
    ///
    /// Bits above the counter's width are ignored. A running total's first reading gives 0.
    pub fn delta(&mut self, reading: u64) -> u64 {
        let reading = reading & self.full;
        match (self.habit, self.last.replace(reading)) {
            (Habit::ClearOnRead, _) => reading,
            (_, None) => 0,
            (Habit::Wrapping, Some(last)) => reading.wrapping_sub(last) & self.full,
            (Habit::Total, Some(last)) => reading.checked_sub(last).unwrap_or(reading),
        }
    }

    /// Whether the last reading found the counter stuck at its top; see [`Counts::with_saturated`].
    pub fn is_saturated(&self) -> bool {
        self.habit != Habit::Wrapping && self.last == Some(self.full)
    }
}
