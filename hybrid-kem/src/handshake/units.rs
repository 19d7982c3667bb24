//! A set of a message's 32-byte units.

/// Fragments start at multiples of this, so that flights cut differently still add up.
pub(super) const UNIT: usize = 32;

/// One bit a unit, the first unit in the top bit of the first byte, as in MISSING. The longest
/// message has 177.
#[derive(Clone, Copy)]
pub(super) struct Units([u8; 23]);

impl Units {
    pub(super) const NONE: Self = Self([0; 23]);

    /// The units of a message of `len` bytes, from the unit `first` on.
    pub(super) fn from(first: usize, len: usize) -> Self {
        let mut units = Self::NONE;
        for unit in first..len.div_ceil(UNIT) {
            if let Some(byte) = units.0.get_mut(unit / 8) {
                *byte |= 0x80 >> (unit % 8);
            }
        }
        units
    }

    /// Reads the bitmap for a message of `len` bytes. Bits past its end are ignored.
    pub(super) fn parse(bitmap: &[u8], len: usize) -> Option<Self> {
        let mut units = Self::from(0, len);
        units
            .0
            .iter_mut()
            .zip(bitmap)
            .for_each(|(byte, bits)| *byte &= bits);
        (len > 0 && bitmap.len() == len.div_ceil(8 * UNIT)).then_some(units)
    }

    /// The bitmap for a message of `len` bytes.
    pub(super) fn bitmap(&self, len: usize) -> &[u8] {
        self.0.get(..len.div_ceil(8 * UNIT)).unwrap_or_default()
    }

    pub(super) fn contains(&self, unit: usize) -> bool {
        self.0
            .get(unit / 8)
            .is_some_and(|byte| byte & 0x80 >> (unit % 8) != 0)
    }

    /// Returns whether the unit was there.
    pub(super) fn remove(&mut self, unit: usize) -> bool {
        let held = self.contains(unit);
        if let Some(byte) = self.0.get_mut(unit / 8) {
            *byte &= !(0x80 >> (unit % 8));
        }
        held
    }

    pub(super) fn count(&self) -> usize {
        self.0.iter().map(|byte| byte.count_ones() as usize).sum()
    }

    /// The first unit from `from` on.
    pub(super) fn first(&self, from: usize) -> Option<usize> {
        (from..8 * self.0.len()).find(|&unit| self.contains(unit))
    }
}
