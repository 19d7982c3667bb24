//! The statistics registers, as differences.

use super::Mode;
use crate::Registers;

/// Each counter's offset and width, in the order in which [`Counters::read`] names them.
const COUNTERS: [(usize, u32); 11] = [
    (0x100, 48),
    (0x108, 32),
    (0x150, 48),
    (0x158, 32),
    (0x184, 10),
    (0x188, 10),
    (0x18c, 10),
    (0x190, 10),
    (0x194, 10),
    (0x1a0, 18),
    (0x1a4, 10),
];

/// What the GEM counted between two reads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Statistics {
    /// Bytes in the frames sent.
    pub bytes_sent: u64,
    /// Frames sent.
    pub frames_sent: u64,
    /// Bytes in the good frames received.
    pub bytes_received: u64,
    /// Good frames received.
    pub frames_received: u64,
    /// Frames of a legal length with a bad checksum. A switch drops these, so they tell of the
    /// local cable.
    pub crc_errors: u64,
    /// Frames that were too short, too long, or shorter than their length field. The last kind
    /// alone would never move for IP or ARP, which have no such field.
    pub length_errors: u64,
    /// Good frames lost for want of a buffer or of bus time.
    pub frames_dropped: u64,
    /// A counter was full, so these numbers mean "at least".
    pub saturated: bool,
}

/// The previous readings, which only QEMU's running totals need.
#[derive(Default)]
pub(super) struct Counters([u64; COUNTERS.len()]);

impl Counters {
    pub(super) fn read(&mut self, regs: &impl Registers, mode: Mode) -> Statistics {
        let mut saturated = false;
        let [
            bytes_sent,
            frames_sent,
            bytes_received,
            frames_received,
            undersize,
            oversize,
            jabbers,
            crc_errors,
            length_field,
            no_buffer,
            overruns,
        ] = core::array::from_fn(|index| {
            let (offset, bits) = COUNTERS[index];
            let full = (1 << bits) - 1;
            // Once each, in this order: the usual high-low-high retry would lose what it cleared.
            let first = u64::from(regs.read(offset));
            let reading = match mode {
                _ if bits <= 32 => first,
                Mode::Silicon => u64::from(regs.read(offset + 4)) << 32 | first,
                Mode::Qemu => first << 32 | u64::from(regs.read(offset + 4)),
            } & full;
            match mode {
                Mode::Silicon => {
                    saturated |= reading == full;
                    reading
                }
                Mode::Qemu => {
                    reading.wrapping_sub(core::mem::replace(&mut self.0[index], reading)) & full
                }
            }
        });
        Statistics {
            bytes_sent,
            frames_sent,
            bytes_received,
            frames_received,
            crc_errors,
            length_errors: undersize + oversize + jabbers + length_field,
            frames_dropped: no_buffer + overruns,
            saturated,
        }
    }
}

/// The bytes are wire bytes. Only the channel knows how many of them its key protected.
#[cfg(feature = "fa-kyber")]
impl From<Statistics> for fa_kyber::Counts {
    fn from(statistics: Statistics) -> Self {
        let bytes = statistics.bytes_sent;
        Self::new()
            .with_wire_bytes(bytes.saturating_add(statistics.bytes_received))
            .with_crc_errors(statistics.crc_errors)
            .with_length_errors(statistics.length_errors)
            .with_saturated(statistics.saturated)
    }
}

#[cfg(feature = "fa-kyber")]
impl<R: Registers, M: crate::DmaMemory> fa_kyber::CounterSource for super::Gem<R, M> {
    type Error = core::convert::Infallible;

    fn read(&mut self) -> Result<fa_kyber::Counts, Self::Error> {
        Ok(self.statistics().into())
    }
}
