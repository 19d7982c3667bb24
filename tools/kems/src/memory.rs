//! The stack and heap that one call uses.

use anyhow::{Context, Result, ensure};
use corosensei::stack::{DefaultStack, Stack};

/// The part of the stack that is painted. As much again lies between it and the guard page.
const PAINTED: usize = 1 << 20;
const PAINT: u8 = 0xa5;

/// In bytes.
#[derive(Clone, Copy)]
pub struct Usage {
    pub stack: usize,
    /// The most that was allocated at once.
    pub heap: usize,
    /// What was still allocated afterwards.
    pub kept: usize,
}

impl Usage {
    pub fn total(&self) -> usize {
        self.stack + self.heap
    }
}

/// Runs `call` on a painted stack of its own, and counts its allocations.
pub fn measure<T>(call: impl FnOnce() -> Result<T>) -> Result<(T, Usage)> {
    let mut stack = DefaultStack::new(2 * PAINTED)?;
    let bottom = std::ptr::with_exposed_provenance_mut::<u8>(stack.base().get() - PAINTED);
    // SAFETY: these are the top bytes of the stack's mapping, and nothing runs on it yet.
    unsafe { bottom.write_bytes(PAINT, PAINTED) };

    let mut result = None;
    let heap = allocation_counter::measure(|| {
        corosensei::on_stack(&mut stack, || result = Some(call()));
    });

    // SAFETY: the same bytes, all initialised, and the call has returned.
    let painted = unsafe { std::slice::from_raw_parts(bottom, PAINTED) };
    let untouched = painted.iter().take_while(|&&byte| byte == PAINT).count();
    ensure!(untouched > 0, "a call used over {PAINTED} bytes of stack");
    let usage = Usage {
        stack: PAINTED - untouched,
        heap: heap.bytes_max.try_into()?,
        kept: heap.bytes_current.try_into()?,
    };
    Ok((result.context("the call did not run")??, usage))
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;

    #[test]
    fn known_amounts_are_found() {
        let (_kept, usage) = super::measure(|| {
            black_box(&mut [1u8; 40_000]);
            drop(black_box(vec![1u8; 3_000]));
            Ok(black_box(vec![1u8; 500]))
        })
        .unwrap();
        assert!((40_000..44_000).contains(&usage.stack), "{}", usage.stack);
        assert_eq!((usage.heap, usage.kept), (3_000, 500));
    }
}
