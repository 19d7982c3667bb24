use core::ops::Range;

use super::map::descriptor;
use crate::memory::CACHE_LINE;
use crate::{DmaMemory, Error};

/// The queues that the driver keeps, and the facts of the engine that no register reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Config {
    pub(super) slots: usize,
    pub(super) max_packet: usize,
    length_bits: u8,
    pub(super) wide: bool,
}

impl Config {
    /// The most packets that can be queued in each direction.
    pub const MAX_SLOTS: usize = 16;

    /// Room for `slots` packets of up to `max_packet` bytes in each direction, on an engine built
    /// as in our block design: a 23-bit length register and 64-bit addresses.
    pub const fn new(slots: usize, max_packet: usize) -> Self {
        Self {
            slots,
            max_packet,
            length_bits: 23,
            wide: true,
        }
    }

    /// The engine's "width of buffer length register", 8 to 26. Vivado's default is 14.
    #[must_use]
    pub const fn with_length_bits(mut self, bits: u8) -> Self {
        self.length_bits = bits;
        self
    }

    /// For an engine built with 32-bit addresses, as on the Zynq-7000.
    #[must_use]
    pub const fn with_narrow_addresses(mut self) -> Self {
        self.wide = false;
        self
    }

    /// The bytes of [`DmaMemory`] that this configuration needs.
    pub const fn memory_len(&self) -> usize {
        self.stride().saturating_mul(self.slots).saturating_mul(2)
    }

    /// A slot is a descriptor and then its buffer, in whole cache lines.
    const fn stride(&self) -> usize {
        (self.max_packet.saturating_add(CACHE_LINE - 1) & !(CACHE_LINE - 1))
            .saturating_add(descriptor::LEN)
    }

    pub(super) fn descriptor(&self, slot: usize) -> Range<usize> {
        let start = slot * self.stride();
        start..start + descriptor::LEN
    }

    pub(super) fn buffer(&self, slot: usize, len: usize) -> Range<usize> {
        let start = self.descriptor(slot).end;
        start..start + len
    }

    pub(super) fn check(&self, memory: &impl DmaMemory) -> Result<(), Error> {
        let last = if self.wide { u64::MAX } else { u32::MAX.into() };
        let end = memory.bus_address().checked_add(self.memory_len() as u64);
        let fits = (1..=Self::MAX_SLOTS).contains(&self.slots)
            && (8..=26).contains(&self.length_bits)
            && (1..1 << self.length_bits).contains(&self.max_packet)
            && memory.bytes().len() >= self.memory_len()
            && memory.bytes().addr().get().is_multiple_of(CACHE_LINE)
            && memory.bus_address().is_multiple_of(CACHE_LINE as u64)
            && end.is_some_and(|end| end - 1 <= last);
        if fits { Ok(()) } else { Err(Error::Config) }
    }
}
