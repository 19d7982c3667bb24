//! The STM32F405. Interrupts stay masked: they only end a `wfi`.

use core::arch::{asm, global_asm};

use crate::Register;

const TIM2_CNT: Register = Register(0x4000_0024);
const USART1_SR: Register = Register(0x4001_1000);
const USART1_DR: Register = Register(0x4001_1004);
const USART1_CR1: Register = Register(0x4001_100c);
const SYST_CSR: Register = Register(0xe000_e010);
const SYST_RVR: Register = Register(0xe000_e014);
const NVIC_ISER1: Register = Register(0xe000_e104);
const NVIC_ICPR1: Register = Register(0xe000_e284);
const ICSR: Register = Register(0xe000_ed04);
const AIRCR: Register = Register(0xe000_ed0c);

const USART1_IRQ: u32 = 1 << (37 - 32);
const RXNE: u32 = 1 << 5;

global_asm!(
    ".section .boot, \"ax\"",
    ".word STACK_TOP, reset, {fault}, {fault}",
    ".global reset",
    ".thumb_func",
    "reset:",
    "cpsid i",
    // CPACR: turn the floating-point unit on.
    "ldr r0, =0xe000ed88",
    "ldr r1, =0xf << 20",
    "str r1, [r0]",
    // Copy .data, clear .bss and paint the stack, which lie in that order.
    "ldr r0, =RAM_START",
    "ldr r1, =DATA_END",
    "ldr r2, =DATA_IMAGE",
    "2: cmp r0, r1; beq 3f; ldm r2!, {{r3}}; stm r0!, {{r3}}; b 2b",
    "3: ldr r1, =BSS_END; movs r3, #0",
    "2: cmp r0, r1; beq 3f; stm r0!, {{r3}}; b 2b",
    "3: ldr r1, =STACK_TOP; ldr r3, ={paint}",
    "2: stm r0!, {{r3}}; cmp r0, r1; bne 2b",
    "bl {init}",
    "bl start",
    ".ltorg",
    fault = sym crate::fault,
    init = sym init,
    paint = const crate::PAINT,
);

extern "C" fn init() {
    // UE, RXNEIE, TE and RE.
    USART1_CR1.write(1 << 13 | RXNE | 1 << 3 | 1 << 2);
    // A tick every 10 ms of the 168 MHz processor clock.
    SYST_RVR.write(1_680_000 - 1);
    SYST_CSR.write(0b111);
}

/// # Safety
/// `argument` must be what the semihosting operation expects.
pub unsafe fn semihost(mut operation: usize, argument: usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe { asm!("bkpt 0xab", inout("r0") operation, in("r1") argument) };
    operation
}

/// QEMU runs TIM2 at 1 GHz from reset.
pub fn nanos() -> u32 {
    TIM2_CNT.read()
}

pub fn byte_waiting() -> bool {
    USART1_SR.read() & RXNE != 0
}

pub fn read_byte() -> u8 {
    USART1_DR.read() as u8
}

pub fn write_byte(byte: u8) {
    const TXE: u32 = 1 << 7;
    while USART1_SR.read() & TXE == 0 {}
    USART1_DR.write(byte.into());
}

/// Halts until the next tick, or until a byte is waiting if `listening`.
pub fn halt(listening: bool) {
    const NVIC_ICER1: Register = Register(0xe000_e184);
    const PENDSTCLR: u32 = 1 << 25;
    if listening { NVIC_ISER1 } else { NVIC_ICER1 }.write(USART1_IRQ);
    ICSR.write(PENDSTCLR);
    NVIC_ICPR1.write(USART1_IRQ);
    if !(listening && byte_waiting()) {
        // SAFETY: it only waits.
        unsafe { asm!("wfi") };
    }
}

pub fn request_reset() {
    AIRCR.write(0x05fa_0004);
}
