//! Keccak's state, as plain lanes.

/// The state; lane (x, y) has index x + 5y.
pub(crate) struct Keccak([u64; 25]);

impl Keccak {
    pub(crate) const ZERO: Self = Self([0; 25]);

    pub(crate) fn xor_lanes(&mut self, first: usize, input: &[[u8; 8]]) {
        for (lane, bytes) in self.0.iter_mut().skip(first).zip(input) {
            *lane ^= u64::from_le_bytes(*bytes);
        }
    }

    pub(crate) fn read_lanes(&self, first: usize, output: &mut [[u8; 8]]) {
        for (lane, bytes) in self.0.iter().skip(first).zip(output) {
            *bytes = lane.to_le_bytes();
        }
    }

    #[inline(always)]
    pub(crate) fn permute(&mut self) {
        crate::backend::permute(&mut self.0);
    }
}
