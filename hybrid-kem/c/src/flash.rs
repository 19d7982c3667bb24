//! A device's flash and bootloader, through callbacks.

use core::ffi::c_void;
use core::ops::Range;

use hybrid_kem::Shared;
use hybrid_kem_device::{Activation, Error, Store};

use crate::memory;
use crate::report::Detail;
use crate::status::*;

/// Every write to flash begins at a multiple of this and is a multiple of it long, and no byte is
/// written twice between erasures.
pub const PQLINK_WRITE_UNIT: usize = 32;
const _: () = assert!(PQLINK_WRITE_UNIT == hybrid_kem_device::WRITE_UNIT);

/// The partition that holds a device's keys: two equal halves, each of whole pages and at least 20 KiB.
/// Offsets count from its start, and a callback returns false if it has failed.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Flash {
    /// Where the partition can be read, which shows a change as soon as its callback has returned. For
    /// flash that is not mapped, this is a copy in RAM that the callbacks keep up.
    pub start: *const u8,
    /// Its size.
    pub size: usize,
    /// Sets one of the halves to 0xFF.
    pub erase: Option<unsafe extern "C" fn(context: *mut c_void, at: u32, len: usize) -> bool>,
    /// Programs erased bytes.
    pub write: Option<
        unsafe extern "C" fn(context: *mut c_void, at: u32, bytes: *const u8, len: usize) -> bool,
    >,
    /// Passed to both.
    pub context: *mut c_void,
}

/// The slot for the next image, and the bootloader that starts it. Leave it all zero if there is none.
/// A callback returns false if it has failed, and must be safe to repeat after a power cut.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Bootloader {
    /// The longest image.
    pub capacity: u32,
    /// The slot's unit of erasure: a power of two, and at least 128.
    pub page_size: u32,
    /// Erases one page of the slot.
    pub erase: Option<unsafe extern "C" fn(context: *mut c_void, at: u32, len: usize) -> bool>,
    /// Programs erased bytes of the slot.
    pub write: Option<
        unsafe extern "C" fn(context: *mut c_void, at: u32, bytes: *const u8, len: usize) -> bool,
    >,
    /// Reads the slot.
    pub read: Option<
        unsafe extern "C" fn(context: *mut c_void, at: u32, bytes: *mut u8, len: usize) -> bool,
    >,
    /// The slot begins with a verified image of this length. Has the next reset start it, and the reset
    /// after that go back to the present one unless it has been confirmed.
    pub activate: Option<unsafe extern "C" fn(context: *mut c_void, len: u32) -> bool>,
    /// Says whether an image has been activated, and since then neither confirmed nor rolled back.
    pub is_unconfirmed:
        Option<unsafe extern "C" fn(context: *mut c_void, answer: *mut bool) -> bool>,
    /// Keeps the image that is running.
    pub confirm: Option<unsafe extern "C" fn(context: *mut c_void) -> bool>,
    /// The image that is running has failed, and a reset follows. NULL if that reset rolls it back.
    pub reject: Option<unsafe extern "C" fn(context: *mut c_void) -> bool>,
    /// Passed to all of them.
    pub context: *mut c_void,
}

/// Calls a callback with its context. One that is NULL has failed.
macro_rules! call {
    ($owner:ident.$name:ident($($argument:expr),*)) => {
        match $owner.$name {
            // SAFETY: the caller who gave the struct vouched for its callbacks and their context.
            Some(callback) if unsafe { callback($owner.context, $($argument),*) } => Ok(()),
            _ => Err(Error::Flash),
        }
    };
}

impl Flash {
    pub(crate) unsafe fn open(self) -> Result<Store<Partition>, Detail> {
        memory::check(self.start, self.size)?;
        given(self.erase.and(self.write))?;
        Ok(Store::open(Partition(self))?)
    }
}

/// A [`Flash`] whose pointer has been checked.
pub(crate) struct Partition(Flash);

impl Partition {
    fn mapped(&self) -> &'static [u8] {
        // SAFETY: the promise of `open`'s caller. The store lends out only bytes that stay as they are.
        unsafe { core::slice::from_raw_parts(self.0.start, self.0.size) }
    }
}

impl hybrid_kem_device::Flash for Partition {
    fn bytes(&self) -> &[u8] {
        self.mapped()
    }

    unsafe fn lend(&self, range: Range<usize>) -> Shared<'static, [u8]> {
        self.mapped().get(range).unwrap_or_default().into()
    }

    fn erase(&mut self, half: Range<usize>) -> Result<(), Error> {
        let flash = &self.0;
        call!(flash.erase(half.start as u32, half.len()))
    }

    fn write(&mut self, at: usize, bytes: &[u8]) -> Result<(), Error> {
        let flash = &self.0;
        call!(flash.write(at as u32, bytes.as_ptr(), bytes.len()))
    }
}

impl Bootloader {
    pub(crate) fn checked(self) -> Result<Self, Status> {
        let slot = self.erase.is_some() && self.write.is_some() && self.read.is_some();
        let trial =
            self.activate.is_some() && self.is_unconfirmed.is_some() && self.confirm.is_some();
        let is_whole = slot && trial && self.page_size >= 128 && self.page_size.is_power_of_two();
        given((is_whole || self.capacity == 0).then_some(self))
    }
}

impl hybrid_kem_device::Bootloader for Bootloader {
    fn capacity(&self) -> u32 {
        self.capacity
    }

    fn page_len(&self) -> u32 {
        self.page_size.max(128)
    }

    fn erase(&mut self, at: u32) -> Result<(), Error> {
        call!(self.erase(at, self.page_size as usize))
    }

    fn write(&mut self, at: u32, bytes: &[u8]) -> Result<(), Error> {
        call!(self.write(at, bytes.as_ptr(), bytes.len()))
    }

    fn read(&mut self, at: u32, bytes: &mut [u8]) -> Result<(), Error> {
        call!(self.read(at, bytes.as_mut_ptr(), bytes.len()))
    }

    fn activate(&mut self, len: u32) -> Result<Activation, Error> {
        call!(self.activate(len)).map(|()| Activation::AtReset)
    }

    fn is_unconfirmed(&mut self) -> Result<bool, Error> {
        let mut answer = false;
        if self.capacity > 0 {
            call!(self.is_unconfirmed(&raw mut answer))?;
        }
        Ok(answer)
    }

    fn confirm(&mut self) -> Result<(), Error> {
        call!(self.confirm())
    }

    fn reject(&mut self) -> Result<(), Error> {
        self.reject.map_or(Ok(()), |_| call!(self.reject()))
    }
}
