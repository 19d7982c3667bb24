//! For QEMU's Zynq-7000: the application of `board`, with the host's noise and a quicker policy.

#![no_std]
#![no_main]

#[path = "../../../zynq/emulator.rs"]
mod emulator;

use core::arch::asm;

use pl_drivers::Registers;
use zynq::soc;

const GEM0: usize = 0xe000_b000;

#[unsafe(no_mangle)]
extern "C" fn main() -> ! {
    const PRIVATE_TIMER: u32 = 1 << 29;
    // SAFETY: the timers and the GIC, of which the clock only reads the global timer.
    let (cpu, distributor) = unsafe { (soc::registers(0xf8f0_0000), soc::registers(0xf8f0_1000)) };
    // Let the private timer end a `wfi`: ICDDCR and ICDISER0, then ICCPMR and ICCICR.
    distributor.write(0x000, 1);
    distributor.write(0x100, PRIVATE_TIMER);
    cpu.write(0x104, 0xff);
    cpu.write(0x100, 1);
    let doze = || {
        // Load the timer with 8 ms, and start it with its interrupt on.
        cpu.write(0x600, 800_000);
        cpu.write(0x608, 0b101);
        // SAFETY: it only waits.
        unsafe { asm!("wfi") };
        // The interrupt stays masked, so clear it by hand: in the timer, and in ICDICPR0.
        cpu.write(0x60c, 1);
        distributor.write(0x280, PRIVATE_TIMER);
    };
    // SAFETY: nothing else drives the GEM.
    emulator::run(unsafe { soc::registers(GEM0) }, doze)
}
