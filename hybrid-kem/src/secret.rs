//! Bytes that are wiped when dropped.

use core::ops::{Deref, DerefMut};

/// Like `Zeroizing<[u8; N]>`, which wipes byte by byte, but in one block write that the barrier keeps
/// the compiler from removing.
#[derive(Clone)]
#[allow(
    unreachable_pub,
    reason = "named only through the back ends' key types"
)]
#[repr(align(4))]
pub struct Secret<const N: usize = 32>(pub(crate) [u8; N]);

impl<const N: usize> Secret<N> {
    pub(crate) const ZERO: Self = Self([0; N]);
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

impl<const N: usize> Drop for Secret<N> {
    fn drop(&mut self) {
        self.0 = [0; N];
        zeroize::optimization_barrier(self);
    }
}
