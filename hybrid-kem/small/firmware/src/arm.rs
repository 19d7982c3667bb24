//! The STM32F405. Only ARMv6-M instructions appear, so that a Cortex-M0 build runs here too.

use core::arch::{asm, global_asm, naked_asm};

global_asm!(
    ".section .boot, \"ax\"",
    ".word STACK_TOP, reset, {fault}, {fault}",
    ".global reset",
    ".thumb_func",
    "reset:",
    // CPACR: hard-float code may move data through the floating-point registers.
    "ldr r0, =0xe000ed88",
    "ldr r1, =0xf << 20",
    "str r1, [r0]",
    "bl start",
    ".ltorg",
    fault = sym crate::fault,
);

/// # Safety
/// `argument` must be what the semihosting operation expects.
pub unsafe fn semihost(mut operation: usize, argument: usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe { asm!("bkpt 0xab", inout("r0") operation, in("r1") argument) };
    operation
}

/// QEMU runs TIM2 at 1 GHz from reset, and `-icount shift=0` makes an instruction 1 ns.
pub fn instructions() -> u32 {
    const TIM2_CNT: *const u32 = 0x4000_0024 as _;
    // SAFETY: a register that can be read at any time.
    unsafe { TIM2_CNT.read_volatile() }
}

/// Runs `2 * turns` instructions.
pub fn spin(turns: u32) {
    // SAFETY: it only counts down a register.
    unsafe { asm!("2: subs {0}, #1", "bne 2b", inout(reg) turns => _) };
}

/// Calls `function(argument)` on another stack, with nothing of the caller's left in the registers.
///
/// # Safety
/// `top` must be the aligned end of enough unused memory, and `argument` must suit `function`.
#[unsafe(naked)]
pub unsafe extern "C" fn call_on(argument: *mut (), function: crate::probe::Entry, top: *mut u32) {
    naked_asm!(
        "push {{r4-r7, lr}}",
        "mov r4, r8; mov r5, r9; mov r6, r10; mov r7, r11",
        "push {{r4-r7}}",
        "mov r4, sp",
        "mov sp, r2",
        "movs r3, #0",
        ".irp register, r5, r6, r7, r8, r9, r10, r11, r12",
        "mov \\register, r3",
        ".endr",
        "blx r1",
        "mov sp, r4",
        "pop {{r4-r7}}",
        "mov r8, r4; mov r9, r5; mov r10, r6; mov r11, r7",
        "pop {{r4-r7, pc}}",
    )
}
