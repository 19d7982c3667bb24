//! The board that both of QEMU's programs run on.

use core::time::Duration;

use emulator::{HostNoise, report};
use hybrid_kem::Address;
use static_cell::StaticCell;
use stm32f407_sensor::{Board, Link, Note};
use trng_pool::{Claim, LeanPool, Pool, Source};

core::arch::global_asm!(include_str!("../../memory.s"), options(raw));

pub type Entropy = LeanPool<Source<HostNoise>>;

static POOL: StaticCell<Entropy> = StaticCell::new();

pub struct Emulated;

impl Board for Emulated {
    const PERIOD: Duration = Duration::from_millis(250);
    /// Five readings and their echoes, so that a short run sees a rotation.
    const POLICY: fa_kyber::Config = fa_kyber::Config::BATTERY_SENSOR.with_fixed_volume(600);

    fn sample(&mut self) -> i16 {
        report("sampled", b"");
        215
    }

    fn note(&mut self, note: Note<'_>) {
        match note {
            Note::Sent(reading) => report("sent", reading),
            Note::NotQueued(_) => report("not-queued", b""),
            Note::Outcome(outcome) => report(outcome.name(), b""),
            Note::Received(data) => report("received", data),
            Note::Link(event) => emulator::report_event(event),
            Note::TransportFailed => emulator::fail("the line failed"),
            Note::NoRandomness(_) => emulator::fail("the host gave no noise"),
        }
    }
}

pub fn start() -> (&'static mut Link, &'static mut Entropy) {
    emulator::report_image();
    let pool = POOL.init_with(|| Pool::new_lean(Source::new(HostNoise, Claim::FULL_ENTROPY)));
    if pool.reseed().is_err() {
        emulator::fail("the host gave no noise");
    }
    report("seeded", b"");
    match stm32f407_sensor::link::<Emulated>(Address::None) {
        Ok(link) => (link, pool),
        Err(_) => emulator::fail("the key is blank"),
    }
}
