//! Counts instructions and stack, and tells the host.
//!
//! Under `-icount shift=0` an instruction takes one nanosecond, so the instructions run are the
//! time passed less the time spent halted or reporting.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use hybrid_kem::Event;

use crate::{PAINT, cpu, host};

static UNMETERED: AtomicU32 = AtomicU32::new(0);
static CALL_BEGAN: AtomicU32 = AtomicU32::new(0);
static LONGEST_CALL: AtomicU32 = AtomicU32::new(0);

unsafe extern "C" {
    static FLASH_START: u32;
    static FLASH_END: u32;
    static RAM_START: u32;
    static BSS_END: u32;
    static STACK_TOP: u32;
}

fn instructions() -> u32 {
    cpu::nanos().wrapping_sub(UNMETERED.load(Relaxed))
}

#[inline(always)]
pub(crate) fn unmetered(action: impl FnOnce()) {
    let before = instructions();
    action();
    UNMETERED.store(cpu::nanos().wrapping_sub(before), Relaxed);
}

pub(crate) fn begin_call() {
    CALL_BEGAN.store(instructions(), Relaxed);
}

pub(crate) fn end_call() {
    let length = instructions().wrapping_sub(CALL_BEGAN.load(Relaxed));
    LONGEST_CALL.store(LONGEST_CALL.load(Relaxed).max(length), Relaxed);
}

/// Counts `call` as one poll of a task, for a program that has no executor.
#[inline(always)]
pub fn metered_call<T>(call: impl FnOnce() -> T) -> T {
    begin_call();
    let outcome = call();
    end_call();
    outcome
}

fn span(start: *const u32, end: *const u32) -> u32 {
    (end.addr() - start.addr()) as u32
}

fn peak_stack() -> u32 {
    let mut word = (&raw const BSS_END).addr() as *const u32;
    // SAFETY: the words from here up are the stack, and this call's own frame ends the search.
    while unsafe { word.read_volatile() } == PAINT {
        word = word.wrapping_add(1);
    }
    span(word, &raw const STACK_TOP)
}

/// Prints one line of tab-separated fields: `what`, `detail`, and then, since reset, the
/// instructions run, the most in one poll of the task, and the deepest byte of stack.
#[inline(never)]
pub fn report(what: &str, detail: &[u8]) {
    line(what, &|| host::print(detail.trim_ascii_end()));
}

fn line(what: &str, detail: &dyn Fn()) {
    let count = instructions();
    unmetered(|| {
        host::print(what.as_bytes());
        host::print(b"\t");
        detail();
        for number in [count, LONGEST_CALL.load(Relaxed), peak_stack()] {
            host::print(b"\t");
            host::print_number(number);
        }
        host::print(b"\n");
    });
}

/// Reports the bytes of flash and of static RAM that this image takes, retained RAM apart.
#[inline(never)]
pub fn report_image() {
    let flash = span(&raw const FLASH_START, &raw const FLASH_END);
    let ram = span(&raw const RAM_START, &raw const BSS_END);
    report_number("flash", flash);
    report_number("static-ram", ram);
}

/// As [`report`], with a number for the detail.
#[inline(always)]
pub fn report_number(what: &str, number: u32) {
    line(what, &|| host::print_number(number));
}

/// Reports an event of the link.
#[inline(never)]
pub fn report_event(event: Event) {
    let (what, detail) = match event {
        Event::Up(_) => ("up", ""),
        Event::Rekeyed { reason, .. } => (
            "rekeyed",
            match reason {
                hybrid_kem::RekeyReason::Volume => "volume",
                hybrid_kem::RekeyReason::Age => "age",
                _ => "other",
            },
        ),
        Event::Unanswered => ("unanswered", ""),
        Event::HandshakeFailed(why) | Event::RekeyFailed(why) => ("failed", why.name()),
        Event::Down(why) => ("down", why.name()),
        _ => ("event", ""),
    };
    report(what, detail.as_bytes());
}
