//! Keeping secrets from outliving a call.

use crate::backend::FRAMES_LEN;

/// Runs `operation`, then overwrites the stack that it used.
///
/// Wiping named buffers misses what the compiler spills and copies, so the frames themselves are
/// cleared. [`FRAMES_LEN`] reaches all that hold secrets in optimised builds, as
/// `cargo xtask check small` tests. The `inline` attributes in `kem` and `portable` are what keeps
/// the frames within that depth at every opt-level, so run that check after changing one.
#[inline(always)]
pub(crate) fn wiping_frames<T>(operation: impl FnOnce() -> T) -> T {
    #[inline(never)]
    fn in_own_frame<T>(operation: impl FnOnce() -> T) -> T {
        operation()
    }

    let result = in_own_frame(operation);
    zeroize::zeroize_stack::<FRAMES_LEN>();
    // As a tail call, that would start higher up than `in_own_frame` did and fall short.
    zeroize::optimization_barrier(&result);
    result
}

/// Marks bytes that are derived from a secret, yet published by design.
///
/// It does nothing, except in the constant-time check, where it tells valgrind.
#[cfg_attr(pqlink_valgrind, allow(unsafe_code))]
pub(crate) fn declassify(_bytes: &mut [u8]) {
    #[cfg(pqlink_valgrind)]
    {
        unsafe extern "Rust" {
            safe fn pqlink_declassify(bytes: &mut [u8]);
        }
        pqlink_declassify(_bytes);
    }
}
