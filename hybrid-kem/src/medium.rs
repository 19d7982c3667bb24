//! What the path can carry, and what it costs to use.

use core::str::FromStr;
use core::time::Duration;

use crate::{ConfigError, MIN_MTU};

/// Airtime is counted in this many binary places of a millisecond, so that a device needs no
/// 64-bit division to pace itself.
pub(crate) const PLACES: u32 = 20;
const MILLISECOND: u64 = 1 << PLACES;

/// A path's bit rate, frame size and duty cycle. [`Config::with_medium`](crate::Config::with_medium)
/// derives the MTU, timers, pacing, probes and key ages from it. Declare the same medium at both ends.
///
/// ```
/// use hybrid_kem::Medium;
///
/// // A narrow-band radio of your own: 4,800 bit/s in 64-byte frames, on air a tenth of the time.
/// const RADIO: Medium = Medium::ETHERNET.with_bit_rate(4800).with_frame_size(64).with_duty_cycle(100);
/// assert_eq!(RADIO.airtime(30).as_millis(), 50);
/// assert_eq!(RADIO.interval(30).as_millis(), 500);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Medium {
    byte_time: u32,
    /// The airtime of a frame's preamble and of the headers below the link.
    frame_time: u32,
    frame_size: u16,
    /// The silence that follows a frame, in 64ths of its airtime.
    off_time: u16,
    metered: bool,
}

impl Medium {
    /// Ethernet, Wi-Fi or the internet, which is the default: datagrams of 1,200 bytes, not paced.
    pub const ETHERNET: Self = Self::ZERO.with_frame_size(1200);
    /// LTE-M, NB-IoT and other paths that are paid for by the byte. The modem does the pacing.
    pub const CELLULAR: Self = Self::ETHERNET.metered();
    /// Bluetooth Low Energy with 244-byte frames at 100 kbit/s. For a peer without the data length
    /// extension, set the frame size to 20.
    pub const BLE: Self = Self::CELLULAR.with_frame_size(244).with_bit_rate(100_000);
    /// [`lora`](Self::lora) at spreading factor 9, whose frames hold 115 bytes.
    pub const LORA: Self = Self::lora(9);

    pub(crate) const ZERO: Self = Self {
        byte_time: 0,
        frame_time: 0,
        frame_size: 0,
        off_time: 0,
        metered: false,
    };

    /// LoRa at 125 kHz, coding rate 4/5 and a duty cycle of 1%, with LoRaWAN's header and its frame
    /// sizes for Europe. The spreading factor is held between 7 and 12.
    pub const fn lora(spreading_factor: u8) -> Self {
        let (sf, frame_size) = match spreading_factor {
            ..=7 => (7, 222),
            8 => (8, 222),
            9 => (9, 115),
            10 => (10, 51),
            11 => (11, 51),
            _ => (12, 51),
        };
        // Semtech's formula (SX1276 data sheet, 4.1.1.7) with its rounding taken at the worst: 20.25
        // symbols, then five for every `bits` of the payload, its 13-byte header and 44 - 4 SF more.
        let symbol = (MILLISECOND << sf).div_ceil(125);
        let bits = 4 * if sf >= 11 { sf - 2 } else { sf };
        let header = 5 * symbol * (8 * 13 + 44 - 4 * sf + bits - 4) / bits;
        Self {
            byte_time: (5 * symbol * 8).div_ceil(bits) as u32,
            frame_time: (81 * symbol / 4 + header + 1) as u32,
            frame_size,
            ..Self::CELLULAR.with_duty_cycle(10)
        }
    }

    /// A serial line with one start and one stop bit, which carries COBS frames.
    pub const fn serial(baud: u32) -> Self {
        // COBS adds one byte in 254, and three to each frame with its delimiters.
        let byte_time = time_of(10 * 255, baud as u64 * 254);
        Self {
            byte_time,
            frame_time: byte_time.saturating_mul(3),
            ..Self::ETHERNET
        }
    }

    /// Paces the node to this many bits of its datagrams a second.
    #[must_use]
    pub const fn with_bit_rate(mut self, bits_per_second: u32) -> Self {
        self.byte_time = time_of(8, bits_per_second as u64);
        self
    }

    /// The most bytes in one frame, which is at least 20. Frames under 64 bytes are too small for a
    /// datagram, and need `adapter::split`.
    #[must_use]
    pub const fn with_frame_size(mut self, bytes: u16) -> Self {
        self.frame_size = bytes;
        self
    }

    /// The node transmits for at most this many thousandths of the time, from 1 to 1,000: after each
    /// datagram it stays silent in proportion. It has no effect without a bit rate.
    #[must_use]
    pub const fn with_duty_cycle(mut self, thousandths: u16) -> Self {
        self.off_time = match thousandths {
            ..=1 => 64_000,
            1000.. => 64,
            _ => 64_000_u16.div_ceil(thousandths),
        } - 64;
        self
    }

    /// Bytes cost money or battery, so probes and rekeys are rarer.
    #[must_use]
    pub const fn metered(mut self) -> Self {
        self.metered = true;
        self
    }

    pub(crate) const fn is_paced(&self) -> bool {
        self.byte_time != 0
    }

    pub(crate) const fn has_duty_cycle(&self) -> bool {
        self.off_time != 0 && self.is_paced()
    }

    pub(crate) const fn is_metered(&self) -> bool {
        self.metered
    }

    /// The most bytes in one frame.
    pub const fn frame_size(&self) -> u16 {
        self.frame_size
    }

    /// The largest datagram: one frame or, where they are split, the fewest that hold 96 bytes.
    pub const fn mtu(&self) -> u16 {
        match self.frame_size {
            size @ 20..MIN_MTU => 96_u16.next_multiple_of(size - 1),
            size => size,
        }
    }

    /// How long a datagram of `len` bytes is on air. Zero if the medium has no bit rate.
    pub const fn airtime(&self, len: usize) -> Duration {
        duration(self.air(len))
    }

    /// From the start of a datagram of `len` bytes until the next may start: its airtime, and the
    /// silence that the duty cycle asks for.
    pub const fn interval(&self, len: usize) -> Duration {
        duration(self.busy(len))
    }

    /// [`airtime`](Self::airtime) to [`PLACES`].
    #[inline(always)]
    pub(crate) const fn air(&self, len: usize) -> u64 {
        let len = if len > 0xffff { 0xffff } else { len as u32 };
        let (frames, bytes) = match self.frame_size as u32 {
            // Each piece of a split datagram has a header of one byte.
            size @ 2..64 => (len.div_ceil(size - 1), len + len.div_ceil(size - 1)),
            _ => (1, len),
        };
        frames as u64 * self.frame_time as u64 + bytes as u64 * self.byte_time as u64
    }

    /// [`interval`](Self::interval) to [`PLACES`].
    #[inline(always)]
    pub(crate) const fn busy(&self, len: usize) -> u64 {
        let air = self.air(len);
        air + air.div_ceil(64) * self.off_time as u64
    }
}

/// The time that `bits` take at `rate` a second, rounded up.
const fn time_of(bits: u64, rate: u64) -> u32 {
    match (bits * 1000 * MILLISECOND).div_ceil(if rate == 0 { 1 } else { rate }) {
        time @ ..=0xffff_ffff => time as u32,
        _ => u32::MAX,
    }
}

const fn duration(time: u64) -> Duration {
    let nanos = (time % MILLISECOND * 1_000_000) >> PLACES;
    Duration::from_millis(time >> PLACES).saturating_add(Duration::from_nanos(nanos))
}

impl Default for Medium {
    fn default() -> Self {
        Self::ETHERNET
    }
}

impl FromStr for Medium {
    type Err = ConfigError;

    /// `ethernet`, `wifi`, `cellular`, `ble`, `lora`, or `lora-sf7` to `lora-sf12`, in either case.
    fn from_str(name: &str) -> Result<Self, ConfigError> {
        let is = |known: &str| name.eq_ignore_ascii_case(known);
        let lora = name.split_at_checked("lora-sf".len());
        let lora = lora.filter(|(prefix, _)| prefix.eq_ignore_ascii_case("lora-sf"));
        match lora.map(|(_, factor)| factor.parse()) {
            Some(Ok(factor @ 7..=12)) => Ok(Self::lora(factor)),
            _ if is("ethernet") || is("wifi") => Ok(Self::ETHERNET),
            _ if is("cellular") => Ok(Self::CELLULAR),
            _ if is("ble") => Ok(Self::BLE),
            _ if is("lora") => Ok(Self::LORA),
            _ => Err(ConfigError::UnknownMedium),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lora_airtime_is_never_below_the_data_sheets_and_at_most_five_symbols_above() {
        for sf in 7..=12_u8 {
            let medium = Medium::lora(sf).with_frame_size(222);
            let (symbol, f) = (f64::from(1 << sf) / 125e3, f64::from(sf));
            let bits = 4.0 * if sf >= 11 { f - 2.0 } else { f };
            for len in 1..=222_u8 {
                let payload = 8.0 * (f64::from(len) + 13.0) - 4.0 * f + 28.0 + 16.0;
                let exact = symbol * (12.25 + 8.0 + 5.0 * (payload / bits).ceil());
                let excess = medium.airtime(len.into()).as_secs_f64() - exact;
                assert!((0.0..5.0 * symbol).contains(&excess), "{sf} {len}");
                assert!(medium.interval(len.into()).as_secs_f64() >= 100.0 * exact);
            }
        }
    }

    #[test]
    fn small_frames_get_an_mtu_of_whole_frames() {
        let mtus = [20, 51, 63, 64].map(|size| Medium::BLE.with_frame_size(size).mtu());
        assert_eq!(mtus, [114, 100, 124, 64]);
    }
}
