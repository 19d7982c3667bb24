//! The application on QEMU, with a UART in place of Wi-Fi and a reset in place of deep sleep.

#![no_std]
#![no_main]

use core::pin::pin;
use core::time::Duration;

use emulator::{HostNoise, Uart, Uptime, report};
use esp32c3_sensor::{Board, Link, Note};
use hybrid_kem::Address;
use hybrid_kem::adapter::{Clock, stream::Framed};
use static_cell::ConstStaticCell;
use trng_pool::{Claim, LeanPool, Pool, Source, remote};

const SLEEP: Duration = Duration::from_millis(500);

static POOL: ConstStaticCell<LeanPool<Source<HostNoise>>> =
    ConstStaticCell::new(Pool::new_lean(Source::new(HostNoise, Claim::FULL_ENTROPY)));

struct Emulated;

impl Board for Emulated {
    /// The host may be slow to echo.
    const LISTEN: Duration = Duration::from_secs(10);
    /// So that a short run sees a rotation.
    const POLICY: fa_kyber::Config = fa_kyber::Config::BATTERY_SENSOR.with_fixed_volume(100);
    const REFILL: remote::Config = remote::Config::DEFAULT;

    fn note(&mut self, note: Note<'_>) {
        match note {
            Note::Sending => report("sampled", b""),
            Note::Sent(reading) => report("sent", reading),
            Note::Received(data) => report("received", data),
            Note::Link(event) => emulator::report_event(event),
            Note::Refill(remote::Event::Refilled) => report("refilled", b""),
            Note::Refill(_) => report("not-refilled", b""),
            Note::TransportFailed => emulator::fail("the line failed"),
            Note::NoRandomness(_) => emulator::fail("the host gave no noise"),
        }
    }
}

emulator::entry!(main);

fn main() -> ! {
    emulator::report_image();
    let pool = POOL.take();
    if pool.reseed().is_err() {
        emulator::fail("the host gave no noise");
    }
    report("seeded", b"");
    let link = esp32c3_sensor::link::<Emulated>(Address::None);
    let link = link.unwrap_or_else(|why| emulator::fail(why.name()));

    let (mut retained, slept) = emulator::take_retained();
    match slept.map(|slept| link.resume(Uptime.now(), &mut retained, slept)) {
        Some(Ok(())) => report("resumed", b""),
        Some(Err(why)) => report("cold", why.name().as_bytes()),
        None => retained.erase(),
    }
    deliver(link, pool);
    if link.suspend(Uptime.now(), &mut retained) {
        report("suspended", b"");
    }
    emulator::deep_sleep(SLEEP)
}

/// Not inlined, so that the task takes no stack while the link is being set up.
#[inline(never)]
fn deliver(link: &mut Link, pool: &mut LeanPool<Source<HostNoise>>) {
    let (board, line) = (&mut Emulated, Framed::new(Uart::default()));
    let reading = b"sensor=emulated celsius=+021.50\n";
    emulator::block_on(pin!(esp32c3_sensor::deliver(
        board, link, line, Uptime, pool, reading
    )));
}
