//! Keys and credentials that stay where the caller put them.

use core::ops::Deref;

/// A borrowed value, such as a credential in flash, or (with `alloc`) a reference-counted one.
///
/// Functions take `impl Into<Shared>`, so pass a `&T`, an `Arc<T>` or a `Vec<u8>`.
pub struct Shared<'a, T: ?Sized>(Inner<'a, T>);

enum Inner<'a, T: ?Sized> {
    Borrowed(&'a T),
    #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
    Counted(alloc::sync::Arc<T>),
}

impl<T: ?Sized> Shared<'_, T> {
    pub(crate) fn is_borrowed(&self) -> bool {
        matches!(self.0, Inner::Borrowed(_))
    }
}

impl<T: ?Sized> Deref for Shared<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        match &self.0 {
            Inner::Borrowed(value) => value,
            #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
            Inner::Counted(value) => value,
        }
    }
}

impl<T: ?Sized> Clone for Shared<'_, T> {
    fn clone(&self) -> Self {
        Self(match &self.0 {
            Inner::Borrowed(value) => Inner::Borrowed(value),
            #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
            Inner::Counted(value) => Inner::Counted(value.clone()),
        })
    }
}

impl<'a, T: ?Sized> From<&'a T> for Shared<'a, T> {
    fn from(value: &'a T) -> Self {
        Self(Inner::Borrowed(value))
    }
}

impl<'a, const N: usize> From<&'a [u8; N]> for Shared<'a, [u8]> {
    fn from(bytes: &'a [u8; N]) -> Self {
        Self(Inner::Borrowed(bytes))
    }
}

#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
impl<T: ?Sized> From<alloc::sync::Arc<T>> for Shared<'_, T> {
    fn from(value: alloc::sync::Arc<T>) -> Self {
        Self(Inner::Counted(value))
    }
}

#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
impl From<alloc::vec::Vec<u8>> for Shared<'_, [u8]> {
    fn from(bytes: alloc::vec::Vec<u8>) -> Self {
        Self(Inner::Counted(bytes.into()))
    }
}
