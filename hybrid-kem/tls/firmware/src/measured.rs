//! One DTLS handshake and one echo. The buffers and the client are on the stack, which is measured.

use core::convert::Infallible;

use emulator::{HostNoise, Pipe, fail, report};
use hybrid_kem_tls::dtls::{Client, Datagram, Step};
use hybrid_kem_tls::provider::Provider;
use hybrid_kem_tls::{Config, Instant};
use trng_pool::Noise;

#[cfg(target_arch = "arm")]
core::arch::global_asm!(
    include_str!("../../../../examples/stm32f407/src/memory.s"),
    options(raw)
);

const READING: &[u8] = b"sensor=emulated celsius=+021.50\n";

pub fn run(provider: impl Provider, config: Config<'_>, buffer: &mut [u8]) -> ! {
    // The server keeps to the same MTU as the client.
    let (pipe, mut packet) = (Pipe::open(), [0; 1200]);
    // The clock is hidden from the compiler, so that the timers are linked.
    let now = || core::hint::black_box(Instant::ZERO);
    emulator::report_image();
    report("configured", b"");
    let Ok(ref mut client) = Client::new(provider, config, buffer, &mut Random) else {
        fail("the settings were refused");
    };
    let (mut datagram, mut sent) = (Datagram::none(), false);
    loop {
        match emulator::metered_call(|| client.poll(now(), &mut datagram)) {
            Ok(Step::Data(READING)) => break,
            Ok(Step::Idle) => {
                while let Some(datagram) = client.poll_transmit(now(), &mut packet) {
                    pipe.send(datagram);
                }
                if client.is_idle() && !core::mem::replace(&mut sent, true) {
                    pipe.send(
                        client
                            .seal(READING, &mut packet)
                            .unwrap_or_else(|_| fail("not sealed")),
                    );
                }
                datagram = Datagram::new(pipe.receive(&mut packet));
            }
            Ok(_) => {}
            Err(_) => fail("the connection failed"),
        }
    }
    report("echoed", b"");
    emulator::exit()
}

/// The host's generator as it is, which is what wolfSSL's client is given too.
struct Random;

impl rand_core::TryRng for Random {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        rand_core::utils::next_word_via_fill(self)
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        rand_core::utils::next_word_via_fill(self)
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        HostNoise
            .read(bytes)
            .unwrap_or_else(|_| fail("the host gave no noise"));
        Ok(())
    }
}

impl rand_core::TryCryptoRng for Random {}
