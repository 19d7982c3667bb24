use super::{Core, map};
use crate::Registers;

/// The parts of the core that work side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Unit {
    /// Takes the request from the stream.
    Receiver,
    /// Keccak, with the matrix's rejection sampler.
    Sponge,
    /// Unpacks and decompresses, and samples noise.
    Decoder,
    /// The forward transform.
    Ntt,
    /// Inner products in the NTT domain.
    Multiplier,
    /// The inverse transform.
    InverseNtt,
    /// Adds noise, compresses and packs.
    Encoder,
    /// Gives the reply to the stream.
    Sender,
}

impl Unit {
    /// Every unit, in the order in which data passes them.
    pub const ALL: &[Self] = &[
        Self::Receiver,
        Self::Sponge,
        Self::Decoder,
        Self::Ntt,
        Self::Multiplier,
        Self::InverseNtt,
        Self::Encoder,
        Self::Sender,
    ];
}

/// What the units were doing in one cycle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Activity(u32);

impl Activity {
    /// The cycles that the running operation has taken so far, or that the last one took.
    pub fn cycles(self) -> u16 {
        (self.0 >> 16) as u16
    }

    /// Whether `unit` was working.
    pub fn is_busy(self, unit: Unit) -> bool {
        self.0 >> unit as u32 & 1 != 0
    }

    /// Whether `unit` had work left, and was waiting for another unit or for a stream.
    pub fn is_stalled(self, unit: Unit) -> bool {
        self.0 >> (8 + unit as u32) & 1 != 0
    }
}

/// The core's counters. They restart with each operation, stop at 65,535 cycles, and depend on no
/// secret.
impl<R: Registers> Core<R> {
    /// What the units are doing now.
    pub fn activity(&self) -> Activity {
        Activity(self.regs.read(map::ACTIVITY))
    }

    /// The cycles in which `unit` was working.
    pub fn busy_cycles(&self, unit: Unit) -> u16 {
        self.regs.read(map::COUNTS + 4 * unit as usize) as u16
    }

    /// The cycles in which `unit` had work left, and was waiting.
    pub fn stalled_cycles(&self, unit: Unit) -> u16 {
        (self.regs.read(map::COUNTS + 4 * unit as usize) >> 16) as u16
    }
}
