//! The application on QEMU, with a UART in place of Wi-Fi.

#![no_std]
#![no_main]

use core::pin::pin;

use emulator::{HostNoise, Uart, Uptime, fail, report};
use esp32c3_dtls::Failure;
use hybrid_kem::Address;
use hybrid_kem::adapter::stream::Framed;
use hybrid_kem_tls::{Calendar, Error, ServerName};
use trng_pool::{Claim, Pool, Source};

emulator::entry!(main);

fn main() -> ! {
    emulator::report_image();
    let Ok(mut pool) = Pool::start_lean(Source::new(HostNoise, Claim::FULL_ENTROPY)) else {
        fail("the host gave no noise");
    };
    let name = ServerName::host("localhost").unwrap_or_else(|_| fail("a bad name"));
    let (line, today) = (
        Framed::new(Uart::default()),
        Calendar::UnixTime(emulator::unix_time()),
    );
    report("seeded", b"");
    match emulator::block_on(pin!(esp32c3_dtls::refill(
        line,
        Address::None,
        name,
        today,
        Uptime,
        &mut pool
    ))) {
        Ok(()) => report("refilled", b""),
        Err(Failure::Dtls(Error::Certificate(_))) => report("untrusted", b""),
        Err(_) => fail("no refill"),
    }
    emulator::exit()
}
