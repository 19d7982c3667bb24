//! For QEMU's ZCU102: the application of `board`, with the host's noise and a quicker policy.
//! It also reports its memory.

#![no_std]
#![no_main]

mod emulator;

use core::arch::asm;

use pl_drivers::Registers;
use pl_drivers::gem::Mode;
use zynqmp::log;
use zynqmp::mesh::Mesh;
use zynqmp::network::Network;
use zynqmp::provision::Provision;
use zynqmp::soc::{self, Every};

const GEM0: usize = 0xff0b_0000;
/// A rotation every few seconds. Nobody would wait for the default half hour.
const POLICY: fa_kyber::Config = fa_kyber::Config::DEFAULT.with_fixed_volume(200 << 10);

unsafe extern "C" {
    static CODE_START: u8;
    static CODE_END: u8;
    static STACK_END: u64;
    static STACK_TOP: u8;
    static DATA_END: u8;
    static BSS_END: u8;
}

#[unsafe(no_mangle)]
extern "C" fn main() -> ! {
    let provision = Provision::take();
    let mut pool = emulator::pool();
    // SAFETY: mapped as device memory, and given to its driver alone.
    let network = Network::start(unsafe { soc::registers(GEM0) }, Mode::Qemu, provision.own);
    let mut mesh = Mesh::start(provision, network, POLICY);
    let mut meter = Every::millis(1000);
    route_timer();
    loop {
        let now = soc::now();
        if meter.is_due(now) {
            report_memory();
        }
        if !mesh.poll(now, &mut pool) {
            doze();
        }
    }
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

/// Sleeps for 1/128 s, so that an idle guest leaves the host's processor alone.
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

fn report_memory() {
    let mut deepest = (&raw const STACK_END).addr();
    // SAFETY: the words from here up are the stack, and this call's own frame ends the search.
    while unsafe { (deepest as *const u64).read_volatile() } == soc::PAINT {
        deepest += 8;
    }
    let top = (&raw const STACK_TOP).addr();
    let code = (&raw const CODE_END).addr() - (&raw const CODE_START).addr();
    let flash = code + ((&raw const DATA_END).addr() - top);
    let fixed = (&raw const BSS_END).addr() - top + soc::dma_memory_used();
    log!(
        "memory: flash {flash} static_ram {fixed} stack {}",
        top - deepest
    );
}
