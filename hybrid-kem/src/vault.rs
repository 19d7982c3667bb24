//! An `Option` that leaves nothing behind.

use zeroize::Zeroize;

/// Moving a value out of an `Option` leaves its bytes in place, where no destructor will ever wipe
/// them. A vault zeroes all of its memory when its value is taken.
pub(crate) struct Vault<T>(Option<Content<T>>);

struct Content<T>(T);

impl<T> Zeroize for Content<T> {
    /// Never reached, since the vault is emptied first. It only unlocks `Option::zeroize`, which
    /// overwrites the whole `Option`.
    fn zeroize(&mut self) {}
}

impl<T> Vault<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(Some(Content(value)))
    }

    pub(crate) fn get(&self) -> Option<&T> {
        self.0.as_ref().map(|content| &content.0)
    }

    pub(crate) fn get_mut(&mut self) -> Option<&mut T> {
        self.0.as_mut().map(|content| &mut content.0)
    }

    pub(crate) fn set(&mut self, value: T) {
        self.0 = Some(Content(value));
    }

    /// Drops the value where it lies, so that its own destructor wipes it.
    pub(crate) fn clear(&mut self) {
        self.0 = None;
    }

    pub(crate) fn take(&mut self) -> Option<T> {
        let value = self.0.take().map(|content| content.0);
        self.0.zeroize();
        value
    }
}
