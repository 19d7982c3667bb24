use core::cell::Cell;
use core::fmt;

use super::{ParameterSet, map};
use crate::registers::identify;
use crate::{Error, Registers};

/// The core's registers and key slots. The driver and every [`Key`] borrow it, so that a key can
/// erase itself when it is dropped.
pub struct Core<R> {
    pub(super) regs: R,
    /// How many keys may be resident: one fewer than the core holds, except in the self-test.
    limit: Cell<u32>,
    /// The slots that a `Key` stands for, whether or not the core still holds it.
    claimed: Cell<u32>,
}

impl<R: Registers> Core<R> {
    /// Checks the core's id and version, stops it, and erases any keys that it was left with.
    ///
    /// # Errors
    /// [`Error::NotFound`], [`Error::Version`], or [`Error::Device`] for an impossible capacity.
    pub fn new(regs: R) -> Result<Self, Error> {
        identify(&regs, map::ID, map::MAJOR)?;
        let slots = regs.read(map::CAPACITY);
        if !(2..=map::MAX_SLOTS).contains(&slots) {
            return Err(Error::Device);
        }
        regs.write(map::CONTROL, 0);
        regs.write(map::KEYS, u32::MAX);
        Ok(Self {
            regs,
            limit: Cell::new(slots - 1),
            claimed: Cell::new(0),
        })
    }

    /// How many more decapsulation keys fit.
    pub fn free_slots(&self) -> usize {
        (self.limit.get() - self.claimed.get().count_ones()) as usize
    }

    /// Lets `test` have a key even when the user's slots are full. It must drop that key.
    pub(super) fn with_spare_slot<T>(&self, test: impl FnOnce() -> T) -> T {
        let limit = self.limit.replace(self.limit.get() + 1);
        let result = test();
        self.limit.set(limit);
        result
    }

    pub(super) fn claim(&self, set: ParameterSet) -> Result<Key<'_, R>, Error> {
        let slot = self.claimed.get().trailing_ones();
        if slot >= self.limit.get() {
            return Err(Error::NoKeySlot);
        }
        self.claimed.set(self.claimed.get() | 1 << slot);
        Ok(Key {
            core: self,
            slot,
            set,
        })
    }
}

/// A decapsulation key inside the core, from which it cannot be read. Dropping this erases it.
pub struct Key<'c, R: Registers> {
    pub(super) core: &'c Core<R>,
    pub(super) slot: u32,
    pub(super) set: ParameterSet,
}

impl<R: Registers> Key<'_, R> {
    /// The key's parameter set.
    pub fn parameter_set(&self) -> ParameterSet {
        self.set
    }
}

impl<R: Registers> Drop for Key<'_, R> {
    fn drop(&mut self) {
        let Core { regs, claimed, .. } = self.core;
        regs.write(map::KEYS, 1 << self.slot);
        claimed.set(claimed.get() & !(1 << self.slot));
    }
}

impl<R: Registers> fmt::Debug for Key<'_, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Key({:?} in slot {})", self.set, self.slot)
    }
}

impl<R> fmt::Debug for Core<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Core")
            .field("keys", &self.claimed.get().count_ones())
            .finish_non_exhaustive()
    }
}
