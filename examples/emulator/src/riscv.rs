//! RISC-V `virt`, in machine mode. Interrupts stay masked: they only end a `wfi`.

use core::arch::{asm, global_asm};

use crate::Register;

const FINISHER: Register = Register(0x0010_0000);
const MTIMECMP: [Register; 2] = [Register(0x0200_4000), Register(0x0200_4004)];
const MTIME: [Register; 2] = [Register(0x0200_bff8), Register(0x0200_bffc)];
const PLIC_PRIORITY: Register = Register(0x0c00_0000 + 4 * UART_IRQ);
const PLIC_ENABLE: Register = Register(0x0c00_2000);
const PLIC_CLAIM: Register = Register(0x0c20_0004);

const UART_IRQ: usize = 10;
/// The byte-wide registers of an NS16550.
const UART_DATA: *mut u8 = 0x1000_0000 as _;
const UART_IER: *mut u8 = 0x1000_0001 as _;
const UART_FCR: *mut u8 = 0x1000_0002 as _;
const UART_LSR: *mut u8 = 0x1000_0005 as _;

global_asm!(
    ".section .boot, \"ax\"",
    ".global reset",
    "reset:",
    "la sp, STACK_TOP",
    "la t0, 4f",
    "csrw mtvec, t0",
    // MEIE and MTIE.
    "li t0, 0x880",
    "csrw mie, t0",
    // Copy .data, clear .bss and paint the stack, which lie in that order.
    "la t0, RAM_START",
    "la t1, DATA_END",
    "la t2, DATA_IMAGE",
    "2: beq t0, t1, 3f; lw t3, (t2); sw t3, (t0); addi t2, t2, 4; addi t0, t0, 4; j 2b",
    "3: la t1, BSS_END",
    "2: beq t0, t1, 3f; sw zero, (t0); addi t0, t0, 4; j 2b",
    "3: li t3, {paint}",
    "2: sw t3, (t0); addi t0, t0, 4; bne t0, sp, 2b",
    "call {init}",
    "tail start",
    ".p2align 2",
    "4: tail {fault}",
    fault = sym crate::fault,
    init = sym init,
    paint = const crate::PAINT,
);

extern "C" fn init() {
    // SAFETY: the UART's registers. This turns on its FIFO and its receive interrupt.
    unsafe {
        UART_FCR.write_volatile(0xc1);
        UART_IER.write_volatile(1);
    }
    PLIC_PRIORITY.write(1);
}

/// # Safety
/// `argument` must be what the semihosting operation expects.
pub unsafe fn semihost(mut operation: usize, argument: usize) -> usize {
    // SAFETY: the caller's promise. The three instructions must be uncompressed and in one page.
    unsafe {
        asm!(
            ".p2align 4",
            ".option push",
            ".option norvc",
            "slli zero, zero, 31; ebreak; srai zero, zero, 7",
            ".option pop",
            inout("a0") operation,
            in("a1") argument,
        );
    }
    operation
}

/// `mtime` runs at 10 MHz, so counts of instructions come in hundreds.
pub fn nanos() -> u32 {
    MTIME[0].read().wrapping_mul(100)
}

fn line_status() -> u8 {
    // SAFETY: a register of the UART.
    unsafe { UART_LSR.read_volatile() }
}

pub fn byte_waiting() -> bool {
    line_status() & 1 != 0
}

pub fn read_byte() -> u8 {
    // SAFETY: a register of the UART.
    unsafe { UART_DATA.read_volatile() }
}

pub fn write_byte(byte: u8) {
    const THRE: u8 = 1 << 5;
    while line_status() & THRE == 0 {}
    // SAFETY: a register of the UART.
    unsafe { UART_DATA.write_volatile(byte) };
}

/// Halts for 10 ms, or until a byte is waiting if `listening`.
pub fn halt(listening: bool) {
    // A carry between the two reads only makes the halt shorter.
    let high = MTIME[1].read();
    let (low, carry) = MTIME[0].read().overflowing_add(100_000);
    MTIMECMP[1].write(high + u32::from(carry));
    MTIMECMP[0].write(low);
    PLIC_ENABLE.write(u32::from(listening) << UART_IRQ);
    PLIC_CLAIM.write(PLIC_CLAIM.read());
    if !(listening && byte_waiting()) {
        // SAFETY: it only waits.
        unsafe { asm!("wfi") };
    }
}

pub fn request_reset() {
    FINISHER.write(0x7777);
}

/// Copies a raw image over the program, and starts it.
#[cfg(feature = "device")]
pub fn start_image(image: &[u8]) -> ! {
    // In .data, since it must outlive the program's code.
    #[unsafe(naked)]
    #[unsafe(link_section = ".data.start_image")]
    extern "C" fn copy(from: *const u8, end: *const u8) -> ! {
        core::arch::naked_asm!(
            "la t0, FLASH_START",
            "mv t1, t0",
            "2: lw t2, (a0); sw t2, (t1); addi a0, a0, 4; addi t1, t1, 4; bltu a0, a1, 2b",
            "fence.i",
            "jr t0",
        )
    }
    copy(image.as_ptr(), image.as_ptr_range().end)
}
