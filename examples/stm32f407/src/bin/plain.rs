//! The application with plain records on QEMU's STM32F405, with the USART in place of Ethernet.

#![no_std]
#![no_main]

mod emulated;

use core::pin::pin;

use emulated::{Emulated, Entropy};
use emulator::{Uart, Uptime};
use hybrid_kem::adapter::stream::Framed;
use stm32f407_sensor::Link;

emulator::entry!(main);

fn main() -> ! {
    let (link, pool) = emulated::start();
    run(link, pool)
}

/// Not inlined, so that the task takes no stack while the link is being set up.
#[inline(never)]
fn run(link: &mut Link, pool: &mut Entropy) -> ! {
    let (board, line) = (&mut Emulated, Framed::new(Uart::default()));
    let task = pin!(stm32f407_sensor::plain::run(
        board, link, line, Uptime, pool
    ));
    match emulator::block_on(task) {}
}
