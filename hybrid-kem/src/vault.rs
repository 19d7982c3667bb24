//! An `Option` that leaves nothing behind.

use core::mem::{self, MaybeUninit};

/// A value's destructor wipes its secret fields. It does not reach the bytes that a move leaves in
/// place, nor its padding and unused variants, which hold whatever was on the stack when it was
/// built. A vault zeroes all of its memory whenever it is emptied or dropped.
#[allow(unreachable_pub, reason = "named only through a sealed trait")]
pub struct Vault<T>(Content<T>);

/// Unlike an `Option`'s, this tag is sure to be zero when there is no value. An endpoint in a
/// `static` is then all zeros, and takes no flash for an initial image.
#[repr(C, u8)]
enum Content<T> {
    Empty(MaybeUninit<T>) = 0,
    Full(T),
}

impl<T> Vault<T> {
    pub(crate) const fn empty() -> Self {
        Self(Content::Empty(MaybeUninit::uninit()))
    }

    pub(crate) const fn new(value: T) -> Self {
        Self(Content::Full(value))
    }

    #[inline(always)]
    pub(crate) fn get(&self) -> Option<&T> {
        match &self.0 {
            Content::Full(value) => Some(value),
            Content::Empty(_) => None,
        }
    }

    #[inline(always)]
    pub(crate) fn get_mut(&mut self) -> Option<&mut T> {
        match &mut self.0 {
            Content::Full(value) => Some(value),
            Content::Empty(_) => None,
        }
    }

    /// Takes a function, so that a large value can be built in its place and not on the stack.
    pub(crate) fn set(&mut self, value: impl FnOnce() -> T) {
        self.clear();
        // An assignment would first build the value elsewhere, in case the old one had a destructor.
        mem::forget(mem::replace(&mut self.0, Content::Full(value())));
    }

    pub(crate) fn clear(&mut self) {
        self.0 = Content::Empty(MaybeUninit::uninit());
        if let Content::Empty(bytes) = &mut self.0 {
            *bytes = MaybeUninit::zeroed();
        }
        zeroize::optimization_barrier(self);
    }

    pub(crate) fn take(&mut self) -> Option<T> {
        let content = mem::replace(&mut self.0, Content::Empty(MaybeUninit::uninit()));
        self.clear();
        match content {
            Content::Full(value) => Some(value),
            Content::Empty(_) => None,
        }
    }
}

/// A [`Vault`], or `()` where the provider's type shows that it would always be empty.
#[allow(unreachable_pub, reason = "named only through a sealed trait")]
pub trait Optional<T> {
    const EMPTY: Self;

    fn value(&self) -> Option<&T>;
    fn replace(&mut self, value: T);
}

impl<T> Optional<T> for Vault<T> {
    const EMPTY: Self = Self::empty();

    fn value(&self) -> Option<&T> {
        self.get()
    }

    fn replace(&mut self, value: T) {
        self.set(|| value);
    }
}

impl<T> Optional<T> for () {
    const EMPTY: Self = ();

    fn value(&self) -> Option<&T> {
        None
    }

    fn replace(&mut self, _: T) {}
}

impl<T> Drop for Vault<T> {
    fn drop(&mut self) {
        self.clear();
    }
}
