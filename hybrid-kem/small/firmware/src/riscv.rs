//! RISC-V `virt`, in machine mode.

use core::arch::{asm, global_asm, naked_asm};

global_asm!(
    ".section .boot, \"ax\"",
    ".global reset",
    "reset:",
    "la sp, STACK_TOP",
    "la t0, 2f",
    "csrw mtvec, t0",
    "tail start",
    ".p2align 2",
    "2: tail {fault}",
    fault = sym crate::fault,
);

/// # Safety
/// `argument` must be what the semihosting operation expects.
pub unsafe fn semihost(mut operation: usize, argument: usize) -> usize {
    // SAFETY: the caller's promise. The three instructions must be uncompressed and in one page.
    unsafe {
        asm!(
            ".p2align 4",
            ".option push",
            ".option norvc",
            "slli zero, zero, 31",
            "ebreak",
            "srai zero, zero, 7",
            ".option pop",
            inout("a0") operation,
            in("a1") argument,
        );
    }
    operation
}

pub fn instructions() -> u32 {
    let count;
    // SAFETY: a counter that can be read at any time.
    unsafe { asm!("csrr {}, minstret", out(reg) count) };
    count
}

/// Runs `2 * turns` instructions.
pub fn spin(turns: u32) {
    // SAFETY: it only counts down a register.
    unsafe { asm!("2: addi {0}, {0}, -1", "bnez {0}, 2b", inout(reg) turns => _) };
}

/// Calls `function(argument)` on another stack, with nothing of the caller's left in the registers.
///
/// # Safety
/// `top` must be the aligned end of enough unused memory, and `argument` must suit `function`.
#[unsafe(naked)]
pub unsafe extern "C" fn call_on(argument: *mut (), function: crate::probe::Entry, top: *mut u32) {
    naked_asm!(
        "addi sp, sp, -64",
        "sw ra, 48(sp)",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11",
        "sw s\\n, 4 * \\n(sp)",
        "li s\\n, 0",
        ".endr",
        "mv s1, sp",
        "mv sp, a2",
        "jalr a1",
        "mv sp, s1",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11",
        "lw s\\n, 4 * \\n(sp)",
        ".endr",
        "lw ra, 48(sp)",
        "addi sp, sp, 64",
        "ret",
    )
}
