//! Bytes that are wiped when dropped.

use core::ops::{Deref, DerefMut};

/// Like `Zeroizing<[u8; N]>`, which wipes byte by byte, but in one block write that the barrier keeps
/// the compiler from removing.
#[derive(Clone)]
#[repr(align(4))]
pub struct Secret<const N: usize = 32>(pub [u8; N]);

impl<const N: usize> Secret<N> {
    /// All zeros.
    pub const ZERO: Self = Self([0; N]);
}

impl<const N: usize> Deref for Secret<N> {
    type Target = [u8; N];

    fn deref(&self) -> &[u8; N] {
        &self.0
    }
}

impl<const N: usize> DerefMut for Secret<N> {
    fn deref_mut(&mut self) -> &mut [u8; N] {
        &mut self.0
    }
}

impl<const N: usize> From<&[u8; N]> for Secret<N> {
    fn from(bytes: &[u8; N]) -> Self {
        Self(*bytes)
    }
}

impl<const N: usize> Drop for Secret<N> {
    fn drop(&mut self) {
        self.0 = [0; N];
        zeroize::optimization_barrier(self);
    }
}
