//! A board for QEMU's STM32F405 and RISC-V `virt`: start-up, a clock, a serial line, deep sleep,
//! and the meters behind the published figures.
//!
//! Neither machine has a noise source, so [`HostNoise`] asks the host through semihosting. That is
//! why this is a crate of its own, on which no image for a real board depends.

#![no_std]

#[cfg_attr(target_arch = "arm", path = "arm.rs")]
#[cfg_attr(target_arch = "riscv32", path = "riscv.rs")]
mod cpu;
mod executor;
#[cfg(feature = "device")]
mod flash;
mod host;
mod meter;
mod pipe;
mod sleep;
mod uart;

pub use executor::{Uptime, block_on};
#[cfg(feature = "device")]
pub use flash::{Partition, Slots, store};
pub use host::{Console, HostNoise, exit, fail};
pub use meter::{metered_call, report, report_event, report_image, report_number};
pub use pipe::{Pipe, unix_time};
pub use sleep::{deep_sleep, take_all_retained, take_retained};
pub use uart::Uart;

/// What unused stack is filled with.
const PAINT: u32 = 0xc5a3_5c3a;

/// Makes `$main`, which never returns, the program.
#[macro_export]
macro_rules! entry {
    ($main:ident) => {
        #[unsafe(no_mangle)]
        extern "C" fn start() -> ! {
            $main()
        }
    };
}

/// Prints a line on the host's console.
#[macro_export]
macro_rules! println {
    ($($text:tt)*) => {
        _ = core::fmt::Write::write_fmt(&mut $crate::Console, format_args!("{}\n", format_args!($($text)*)))
    };
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // The message would link `core::fmt`, which is no part of what is being measured.
    fail("panic")
}

extern "C" fn fault() -> ! {
    fail("processor fault")
}

/// A 32-bit register of the emulated machine.
#[derive(Clone, Copy)]
struct Register(usize);

impl Register {
    fn read(self) -> u32 {
        // SAFETY: `cpu` makes these only from the addresses of registers that move no memory.
        unsafe { (self.0 as *const u32).read_volatile() }
    }

    fn write(self, value: u32) {
        // SAFETY: as for `read`.
        unsafe { (self.0 as *mut u32).write_volatile(value) }
    }
}
