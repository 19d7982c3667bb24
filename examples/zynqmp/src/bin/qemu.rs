//! For QEMU's ZCU102: the application of `board`, with the host's noise and a quicker policy.

#![no_std]
#![no_main]

#[path = "../../../zynq/emulator.rs"]
mod emulator;

use core::arch::asm;

use pl_drivers::Registers;
use zynq::soc;

const GEM0: usize = 0xff0b_0000;

#[unsafe(no_mangle)]
extern "C" fn main() -> ! {
    route_timer();
    // SAFETY: nothing else drives the GEM.
    emulator::run(unsafe { soc::registers(GEM0) }, doze)
}

/// Lets the virtual timer end a `wfi`. Interrupts stay masked, so none is taken.
fn route_timer() {
    const VIRTUAL_TIMER: u32 = 1 << 27;
    // SAFETY: the GIC's distributor and CPU interface, which nothing else drives.
    let (distributor, cpu) = unsafe { (soc::registers(0xf901_0000), soc::registers(0xf902_0000)) };
    // GICD_CTLR and GICD_ISENABLER0, then GICC_PMR and GICC_CTLR.
    distributor.write(0x000, 1);
    distributor.write(0x100, VIRTUAL_TIMER);
    cpu.write(0x004, 0xff);
    cpu.write(0x000, 1);
}

/// Sleeps for 1/128 s.
fn doze() {
    // SAFETY: this only sets the timer and waits for it.
    unsafe {
        asm!(
            "mrs {ticks}, cntfrq_el0",
            "lsr {ticks}, {ticks}, #7",
            "msr cntv_tval_el0, {ticks}",
            "msr cntv_ctl_el0, {on}",
            "isb",
            "wfi",
            "msr cntv_ctl_el0, xzr",
            ticks = out(reg) _,
            on = in(reg) 1u64,
        );
    }
}
