//! `embassy-boot`: swaps a new image in, or back out if it has not confirmed itself. A swap that the
//! power interrupts goes on at the next start.

#![no_std]
#![no_main]

mod flash;

use cortex_m::peripheral::SCB;
use embassy_boot::{AlignedBuffer, BootLoader, BootLoaderConfig};
use embassy_stm32::peripherals::{FLASH, IWDG};
use embassy_stm32::wdg::IndependentWatchdog;

const ACTIVE: u32 = 0x0802_0000;
/// The image has this long to take the watchdog over.
const WATCHDOG_US: u32 = 10_000_000;

#[cortex_m_rt::entry]
fn main() -> ! {
    // SAFETY: nothing else runs. The HAL is not started, so the image finds the clocks as after a reset.
    let (flash, watchdog) = unsafe { (FLASH::steal(), IWDG::steal()) };
    let flash::Partitions {
        active, dfu, state, ..
    } = flash::partition(flash);
    let mut bootloader = BootLoader::new(BootLoaderConfig { active, dfu, state });
    if bootloader
        .prepare_boot(&mut AlignedBuffer([0; 2048]).0)
        .is_err()
    {
        SCB::sys_reset();
    }
    // Without this, an image that hangs at once would never be rolled back.
    let mut watchdog = IndependentWatchdog::new(watchdog, WATCHDOG_US);
    watchdog.unleash();
    watchdog.pet();
    // SAFETY: the slot begins with the vector table of an image that was flashed or verified.
    unsafe {
        (*SCB::PTR).vtor.write(ACTIVE);
        cortex_m::asm::bootload(ACTIVE as *const u32)
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    SCB::sys_reset()
}
