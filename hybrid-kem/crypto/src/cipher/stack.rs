//! Clearing the stack that a cipher has used.
//!
//! The ciphers wipe the keys that they name, but not what the compiler spills or a move leaves
//! behind. The depths here cover optimised builds; `hybrid-kem`'s `wipe` test
//! searches the stack for what they miss.

const WORD: usize = size_of::<usize>();

/// `chacha20poly1305` takes 3.8 KB on x86-64 with AVX2.
pub(crate) const CHACHA: usize = 640 * WORD;
/// `aes-gcm` takes 2 KB there, but up to 8.5 KB where it finds AVX-512 and spreads each round key over
/// a register. That is chosen when the program runs, so every x86 build allows for it.
pub(crate) const AES_GCM: usize = match cfg!(any(target_arch = "x86", target_arch = "x86_64")) {
    true => 12_288,
    false => 384 * WORD,
};
/// `ring` takes 1.4 KB, or 2.2 KB when its Rust is not optimised.
#[cfg(feature = "ring")]
pub(crate) const RING_CHACHA: usize = 320 * WORD;
/// Making key schedules and moving them into place. A microcontroller's are smaller, and so is its stack.
pub(crate) const KEY_CHANGE: usize = if WORD == 8 { 24_576 } else { 3_072 };
/// `ring` takes 21 KB for one AES key schedule when its Rust is not optimised.
#[cfg(feature = "ring")]
pub(crate) const RING_KEY_CHANGE: usize = 5_120 * WORD;

/// Runs `operation`, and then overwrites the `DEPTH` bytes of stack below the caller.
#[inline]
pub(crate) fn wiping<const DEPTH: usize, T>(operation: impl FnOnce() -> T) -> T {
    // Inlined, its temporaries would lie in the caller's frame, above what is wiped.
    #[inline(never)]
    fn in_own_frame<T>(operation: impl FnOnce() -> T) -> T {
        operation()
    }

    let result = in_own_frame(operation);
    zeroize::zeroize_stack::<DEPTH>();
    // As a tail call, the wipe would start higher up than `in_own_frame` did.
    zeroize::optimization_barrier(&result);
    result
}
