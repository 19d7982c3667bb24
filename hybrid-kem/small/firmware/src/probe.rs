//! Runs a call on a painted stack of its own, and reports what it cost and what it left there.

use core::fmt::Display;
use core::hint::black_box;

use crate::{cpu, host};

const PAINT: u32 = 0xc5a3_5c3a;

/// Enough for the hungriest peer, which leaves 20 KB of the chip for the program itself.
const STACK_WORDS: usize = 108 * 256;

#[repr(align(16))]
struct Stack([u32; STACK_WORDS]);

static mut STACK: Stack = Stack([0; STACK_WORDS]);

pub(crate) type Entry = unsafe extern "C" fn(*mut ());

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Trace {
    /// With the few dozen that switch stacks.
    pub instructions: u32,
    /// The deepest byte written.
    pub stack: usize,
    /// A hash of all that the stack held afterwards.
    pub residue: u64,
}

/// Must not be called from inside `call`.
#[inline(never)]
pub fn trace(mut call: &mut dyn FnMut()) -> Trace {
    unsafe extern "C" fn enter(call: *mut ()) {
        // SAFETY: `trace` passes a pointer to its own argument.
        unsafe { (*call.cast::<&mut dyn FnMut()>())() }
    }

    // SAFETY: there is one thread and no interrupt, and no reference to the stack outlives a line
    // while `call` runs on it.
    let (instructions, stack) = unsafe {
        let stack = &raw mut STACK.0;
        (*stack).fill(PAINT);
        let start = cpu::instructions();
        cpu::call_on((&raw mut call).cast(), enter, stack.add(1).cast());
        (cpu::instructions().wrapping_sub(start), &*stack)
    };
    let unused = stack.iter().take_while(|&&word| word == PAINT).count();
    assert!(unused > 64, "the stack overflowed");
    let used = &stack[unused..];
    Trace {
        instructions,
        stack: size_of_val(used),
        // FNV-1a, by words.
        residue: used.iter().fold(0xcbf2_9ce4_8422_2325, |hash, &word| {
            (hash ^ u64::from(word)).wrapping_mul(0x100_0000_01b3)
        }),
    }
}

/// Panics unless the counter counts single instructions.
pub fn calibrate() {
    let [short, long] = [1, 50_002].map(|turns| trace(&mut || cpu::spin(black_box(turns))));
    assert_eq!(long.instructions - short.instructions, 100_002);
}

/// Instruction counts vary a little with the matrix's seed, so a figure is the mean of this many.
const RUNS: u8 = 16;

/// Prints the mean instructions and the peak stack of each of `steps`, which `run` traces for one
/// seed, as lines of a key and a number.
pub fn report<const N: usize>(
    name: impl Display,
    steps: [&str; N],
    mut run: impl FnMut(&[u8; 64]) -> [Trace; N],
) {
    let mut totals = [(0, 0); N];
    for seed in 0..RUNS {
        for (total, trace) in totals.iter_mut().zip(run(black_box(&[seed; 64]))) {
            *total = (total.0 + trace.instructions, total.1.max(trace.stack));
        }
    }
    for (step, (instructions, stack)) in steps.iter().zip(totals) {
        // A real division, which the search for divisions uses as its control.
        let mean = instructions / u32::from(black_box(RUNS));
        print(format_args!("{name}{step}"), mean, stack);
    }
}

/// As [`report`], for a call whose inputs are fixed.
pub fn report_once(name: impl Display, call: &mut dyn FnMut()) {
    let trace = trace(call);
    print(name, trace.instructions, trace.stack);
}

fn print(name: impl Display, instructions: u32, stack: usize) {
    host::print(format_args!("{name}_instructions {instructions}\n"));
    host::print(format_args!("{name}_stack {stack}\n"));
}
