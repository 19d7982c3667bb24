//! The application on QEMU's STM32F405, with the USART in place of Ethernet.

#![no_std]
#![no_main]

use core::pin::pin;
use core::time::Duration;

use emulator::{HostNoise, Uart, Uptime, report};
use hybrid_kem::Address;
use hybrid_kem::adapter::stream::Framed;
use static_cell::StaticCell;
use stm32f407_sensor::{Board, Note};
use trng_pool::{Claim, LeanPool, Pool, Source};

core::arch::global_asm!(include_str!("../memory.s"), options(raw));

static POOL: StaticCell<LeanPool<Source<HostNoise>>> = StaticCell::new();

struct Emulated;

impl Board for Emulated {
    const PERIOD: Duration = Duration::from_millis(250);
    /// Five readings and their echoes, so that a short run sees a rotation.
    const POLICY: fa_kyber::Config = fa_kyber::Config::BATTERY_SENSOR.with_fixed_volume(600);

    fn sample(&mut self) -> u16 {
        report("sampled", b"");
        943
    }

    fn note(&mut self, note: Note<'_>) {
        match note {
            Note::Sent(reading) => report("sent", reading),
            Note::Received(data) => report("received", data),
            Note::Link(event) => emulator::report_event(event),
            Note::TransportFailed => emulator::fail("the line failed"),
            Note::NoRandomness(_) => emulator::fail("the host gave no noise"),
        }
    }
}

emulator::entry!(main);

fn main() -> ! {
    emulator::report_image();
    let pool = POOL.init_with(|| Pool::new_lean(Source::new(HostNoise, Claim::FULL_ENTROPY)));
    if pool.reseed().is_err() {
        emulator::fail("the host gave no noise");
    }
    report("seeded", b"");
    match stm32f407_sensor::link::<Emulated>(Address::None) {
        Ok(link) => run(link, pool),
        Err(_) => emulator::fail("the key is all zeros"),
    }
}

/// Not inlined, so that the task takes no stack while the link is being set up.
#[inline(never)]
fn run(link: &mut stm32f407_sensor::Link, pool: &mut LeanPool<Source<HostNoise>>) -> ! {
    let (board, line) = (&mut Emulated, Framed::new(Uart::default()));
    let task = pin!(stm32f407_sensor::run(board, link, line, Uptime, pool));
    match emulator::block_on(task) {}
}
