//! Deep sleep as a microcontroller has it: a reset that spares one small memory.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use core::time::Duration;

use hybrid_kem::Retained;

use crate::{cpu, executor};

#[repr(C)]
struct Memory {
    /// Zero after any reset but a wake from sleep.
    slept_millis: u32,
    bytes: [u8; Retained::LEN],
    policy: [u8; Retained::POLICY_LEN],
    more: [u8; 2048],
}

unsafe extern "C" {
    static mut RETAINED: Memory;
}

/// The retained memory, and how long the machine slept if that is why it started.
///
/// # Panics
/// If called twice.
pub fn take_retained() -> (Retained<'static>, Option<Duration>) {
    static TAKEN: AtomicBool = AtomicBool::new(false);
    assert!(!TAKEN.load(Relaxed));
    TAKEN.store(true, Relaxed);
    let memory = &raw mut RETAINED;
    // SAFETY: the linker sets this RAM aside, any contents are valid, and it is lent once.
    let (slept, bytes, policy) = unsafe {
        let slept = (&raw mut (*memory).slept_millis).replace(0);
        (slept, &mut (*memory).bytes, &mut (*memory).policy)
    };
    let slept = (slept > 0).then(|| Duration::from_millis(slept.into()));
    (Retained::uncached(bytes).with_policy(policy), slept)
}

/// As [`take_retained`], with the further retained bytes that a fleet device needs.
pub fn take_all_retained() -> (Retained<'static>, &'static mut [u8], Option<Duration>) {
    let ((retained, slept), memory) = (take_retained(), &raw mut RETAINED);
    // SAFETY: as there, where a second call would have ended.
    (retained, unsafe { &mut (*memory).more }, slept)
}

/// Waits, then resets the machine.
pub fn deep_sleep(span: Duration) -> ! {
    let millis = span.as_millis() as u32;
    executor::halt_until(executor::millis() + millis, false);
    // SAFETY: the linker sets this RAM aside, and this field is never lent.
    unsafe { (&raw mut RETAINED.slept_millis).write_volatile(millis) };
    cpu::request_reset();
    loop {
        cpu::halt(false);
    }
}
