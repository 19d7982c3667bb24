//! C's pointers as Rust's references, and objects in the caller's bytes.

use core::ffi::{CStr, c_char, c_void};
use core::mem::MaybeUninit;
use core::str::FromStr;

use zeroize::Zeroize;

use crate::status::{PQLINK_ERR_ARGUMENT, PQLINK_ERR_SIZE, Status, given};

/// Some bytes.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Bytes {
    /// Where they start.
    pub start: *const u8,
    /// Their number.
    pub len: usize,
}

impl Bytes {
    pub(crate) unsafe fn get(self) -> Result<&'static [u8], Status> {
        // SAFETY: the caller's promise.
        unsafe { slice(self.start, self.len) }
    }
}

impl From<&[u8]> for Bytes {
    fn from(bytes: &[u8]) -> Self {
        Self {
            start: bytes.as_ptr(),
            len: bytes.len(),
        }
    }
}

/// The bytes that hold a `T` wherever they start.
pub(crate) const fn needed<T>() -> usize {
    size_of::<T>() + align_of::<T>() - 1
}

/// Builds a value in `memory` and points `out` at it, or at nothing on an error.
pub(crate) unsafe fn place<T>(
    out: Option<&mut *mut T>,
    memory: *mut c_void,
    size: usize,
    build: impl FnOnce() -> Result<T, Status>,
) -> Result<(), Status> {
    // SAFETY: the caller's promise, and `place_with` gives an aligned place with room for a `T`.
    unsafe {
        place_with(out, memory, size, |object| {
            build().map(|it| object.write(it))
        })
    }
}

/// As [`place`], with a function that writes the whole value where it is told.
pub(crate) unsafe fn place_with<T>(
    out: Option<&mut *mut T>,
    memory: *mut c_void,
    size: usize,
    build: impl FnOnce(*mut T) -> Result<(), Status>,
) -> Result<(), Status> {
    let out = given(out)?;
    *out = core::ptr::null_mut();
    if memory.is_null() {
        return Err(PQLINK_ERR_ARGUMENT);
    } else if size < needed::<T>() {
        return Err(PQLINK_ERR_SIZE);
    }
    let object = memory
        .map_addr(|at| at.next_multiple_of(align_of::<T>()))
        .cast::<T>();
    // `needed` left room for aligning it.
    build(object)?;
    *out = object;
    Ok(())
}

/// Drops the object, if any, and zeroes its bytes.
pub(crate) unsafe fn wipe<T>(object: *mut T) {
    if !object.is_null() {
        // SAFETY: it came from `place`, and the caller gives it up.
        unsafe {
            object.drop_in_place();
            // As bytes, since zeroing the whole value at once builds a copy of it on the stack.
            core::slice::from_raw_parts_mut(object.cast::<MaybeUninit<u8>>(), size_of::<T>())
                .zeroize();
        }
    }
}

/// A negative length that C has converted to `size_t` fails here.
pub(crate) fn check<T>(start: *const T, len: usize) -> Result<(), Status> {
    let valid = !start.is_null() && len <= isize::MAX as usize / size_of::<T>();
    valid.then_some(()).ok_or(PQLINK_ERR_ARGUMENT)
}

pub(crate) unsafe fn slice<'a, T>(start: *const T, len: usize) -> Result<&'a [T], Status> {
    if len == 0 {
        return Ok(&[]);
    }
    // SAFETY: the caller's promise.
    check(start, len).map(|()| unsafe { core::slice::from_raw_parts(start, len) })
}

pub(crate) unsafe fn bytes_mut<'a>(start: *mut u8, len: usize) -> Result<&'a mut [u8], Status> {
    if len == 0 {
        return Ok(&mut []);
    }
    // SAFETY: the caller's promise.
    check(start, len).map(|()| unsafe { core::slice::from_raw_parts_mut(start, len) })
}

pub(crate) unsafe fn array<'a, const N: usize>(start: *const u8) -> Result<&'a [u8; N], Status> {
    // SAFETY: the caller's promise.
    given(unsafe { start.cast::<[u8; N]>().as_ref() })
}

pub(crate) unsafe fn parse<T: FromStr>(name: *const c_char) -> Result<Result<T, T::Err>, Status> {
    check(name, 1)?;
    // SAFETY: the caller's promise.
    let name = unsafe { CStr::from_ptr(name) };
    Ok(name.to_str().unwrap_or_default().parse())
}
