//! NOR flash whose power can be cut in the middle of any write or erasure.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::ptr::NonNull;
use std::rc::Rc;

use embedded_storage::nor_flash::{ErrorType, NorFlash, NorFlashErrorKind, ReadNorFlash};
use rand_chacha::ChaCha8Rng;
use rand_core::{Rng, SeedableRng};

const PAGE: usize = 2048;
/// Tight, so that the store changes half often.
pub(crate) const STORE: Range<usize> = 0..20 * PAGE;
pub(crate) const ACTIVE: Range<usize> = STORE.end..STORE.end + 100 * PAGE;
pub(crate) const DFU: Range<usize> = ACTIVE.end..ACTIVE.end + 101 * PAGE;
pub(crate) const STATE: Range<usize> = DFU.end..DFU.end + 2 * PAGE;

pub(crate) struct Chip {
    memory: Box<[Cell<u8>]>,
    /// The writes and erasures so far, and the one during which the power fails.
    pub(crate) operations: Cell<u32>,
    pub(crate) cut_at: Cell<u32>,
    pub(crate) erasures: RefCell<Vec<u32>>,
    rng: RefCell<ChaCha8Rng>,
}

pub(crate) struct Partition(pub(crate) Rc<Chip>, pub(crate) Range<usize>);

impl Chip {
    pub(crate) fn new(contents: &[u8], seed: u64) -> Rc<Self> {
        let bytes = contents.iter().copied().chain(std::iter::repeat(0xff));
        Rc::new(Self {
            memory: bytes.take(STATE.end).map(Cell::new).collect(),
            operations: 0.into(),
            cut_at: u32::MAX.into(),
            erasures: vec![0; STATE.end / PAGE].into(),
            rng: ChaCha8Rng::seed_from_u64(seed).into(),
        })
    }

    pub(crate) fn is_dead(&self) -> bool {
        self.operations.get() > self.cut_at.get()
    }

    pub(crate) fn read(&self, range: Range<usize>) -> Vec<u8> {
        self.memory[range].iter().map(Cell::get).collect()
    }

    pub(crate) fn flip(&self, at: usize) {
        self.memory[at].update(|byte| byte ^ 1);
    }

    pub(crate) fn address(&self) -> NonNull<u8> {
        NonNull::from(&*self.memory).cast()
    }

    /// The most that any page of a partition has been erased.
    pub(crate) fn wear(&self, partition: Range<usize>) -> u32 {
        let erasures = self.erasures.borrow();
        *erasures[partition.start / PAGE..partition.end / PAGE]
            .iter()
            .max()
            .unwrap()
    }

    /// When the power fails, the bytes up to some point change, and then some bits of the next eight.
    fn change(&self, at: usize, target: &[u8]) -> Result<(), NorFlashErrorKind> {
        if self.is_dead() {
            return Err(NorFlashErrorKind::Other);
        }
        self.operations.update(|count| count + 1);
        let (is_torn, mut rng) = (self.is_dead(), self.rng.borrow_mut());
        let whole = if is_torn {
            rng.next_u32() as usize % (target.len() + 1)
        } else {
            target.len()
        };
        for (index, (cell, &byte)) in self.memory[at..]
            .iter()
            .zip(target)
            .enumerate()
            .take(whole + 8)
        {
            let reached = if index < whole {
                0xff
            } else {
                rng.next_u32() as u8
            };
            cell.update(|old| old & !reached | byte & reached);
        }
        (!is_torn).then_some(()).ok_or(NorFlashErrorKind::Other)
    }
}

impl ErrorType for Partition {
    type Error = NorFlashErrorKind;
}

impl ReadNorFlash for Partition {
    const READ_SIZE: usize = 1;

    fn read(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), Self::Error> {
        embedded_storage::nor_flash::check_read(self, offset, bytes.len())?;
        let at = self.1.start + offset as usize;
        bytes.copy_from_slice(&self.0.read(at..at + bytes.len()));
        Ok(())
    }

    fn capacity(&self) -> usize {
        self.1.len()
    }
}

impl NorFlash for Partition {
    const WRITE_SIZE: usize = 8;
    const ERASE_SIZE: usize = PAGE;

    fn erase(&mut self, from: u32, to: u32) -> Result<(), Self::Error> {
        embedded_storage::nor_flash::check_erase(self, from, to).unwrap();
        for at in (from..to)
            .step_by(PAGE)
            .map(|at| self.1.start + at as usize)
        {
            self.0.change(at, &[0xff; PAGE])?;
            self.0.erasures.borrow_mut()[at / PAGE] += 1;
        }
        Ok(())
    }

    fn write(&mut self, offset: u32, bytes: &[u8]) -> Result<(), Self::Error> {
        embedded_storage::nor_flash::check_write(self, offset, bytes.len()).unwrap();
        let at = self.1.start + offset as usize;
        let old = self.0.read(at..at + bytes.len());
        // `embassy-boot` writes a torn progress marker again, which our own code never does.
        assert!(
            self.1 == STATE || self.0.is_dead() || old.iter().all(|&byte| byte == 0xff),
            "{at} is written twice"
        );
        self.0.change(
            at,
            &Vec::from_iter(old.iter().zip(bytes).map(|(old, new)| old & new)),
        )
    }
}
