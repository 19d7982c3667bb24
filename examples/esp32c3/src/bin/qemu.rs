//! The application on QEMU, with a UART in place of Wi-Fi and a reset in place of deep sleep.

#![no_std]
#![no_main]

use core::pin::pin;
use core::time::Duration;

use emulator::{HostNoise, Uart, Uptime, report};
use esp32c3_sensor::{Board, Link, Messages, Note};
use hybrid_kem::adapter::{Clock, Transport, stream::Framed};
use hybrid_kem::{Address, OVERHEAD};
use static_cell::ConstStaticCell;
use trng_pool::{Claim, LeanPool, Pool, Source, remote};

const READING: &[u8; 32] = b"sensor=emulated celsius=+021.50\n";
const SLEEP: Duration = Duration::from_millis(500);

static POOL: ConstStaticCell<LeanPool<Source<HostNoise>>> =
    ConstStaticCell::new(Pool::new_lean(Source::new(HostNoise, Claim::FULL_ENTROPY)));

struct Emulated;

impl Board for Emulated {
    /// More than any one wake carries, so that a short run rotates only if the policy outlives sleep.
    const POLICY: fa_kyber::Config = fa_kyber::Config::BATTERY_SENSOR.with_fixed_volume(1000);

    fn note(&mut self, note: Note<'_>) {
        match note {
            Note::NotQueued(_) => report("not-queued", b""),
            Note::Outcome(outcome) => report(outcome.name(), b""),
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
    let (mut retained, slept) = emulator::take_retained();
    let link = esp32c3_sensor::link::<Emulated>(Address::None, &retained);
    let link = link.unwrap_or_else(|why| emulator::fail(why.name()));
    let messages = esp32c3_sensor::messages();

    match messages.resume(link, Uptime.now(), &mut retained, slept) {
        Ok(resumed) => match resumed.session {
            Ok(()) => report("resumed", b""),
            Err(why) => report("cold", why.name().as_bytes()),
        },
        Err(why) => emulator::fail(why.name()),
    }
    esp32c3_sensor::queue(&mut Emulated, messages, READING);
    deliver(link, messages, pool);
    if slept.is_none() {
        send_plain_record(link);
    }
    match messages.suspend(link, Uptime.now(), &mut retained) {
        Ok(true) => report("suspended", b""),
        Ok(false) => {}
        Err(why) => emulator::fail(why.name()),
    }
    emulator::deep_sleep(SLEEP)
}

/// Not inlined, so that the task takes no stack while the link is being set up.
#[inline(never)]
fn deliver(link: &mut Link, messages: &mut Messages, pool: &mut LeanPool<Source<HostNoise>>) {
    let (board, line) = (&mut Emulated, Framed::new(Uart::default()));
    emulator::block_on(pin!(esp32c3_sensor::deliver(
        board, link, messages, line, Uptime, pool
    )));
}

/// For the figure of the cipher alone, which is that of one plain record.
#[inline(never)]
fn send_plain_record(link: &mut Link) {
    let (mut line, mut record) = (Framed::new(Uart::default()), [0; READING.len() + OVERHEAD]);
    report("sampled", b"");
    if link.seal(Uptime.now(), READING, &mut record).is_ok() {
        _ = emulator::block_on(pin!(line.send(Address::None, &record)));
        report("sent", READING);
    }
}
