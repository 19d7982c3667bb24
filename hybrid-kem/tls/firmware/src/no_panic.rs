//! Both clients, in a program that links only if the optimiser has removed every path to a panic.
//!
//! The panic handler calls a function that does not exist. Settings, time, buffers and the network
//! are all hidden from the compiler, so what it proves holds for any of them.

#![no_std]
#![no_main]

use core::convert::Infallible;
use core::hint::black_box as any;
use core::time::Duration;

use embedded_io::ErrorKind;
use hybrid_kem_tls::provider::{
    Algorithms, BackendError, ChaCha, Curve, MlDsa, MlKem512, MlKem768, Provider, Signer,
};
use hybrid_kem_tls::{Calendar, Config, Identity, Instant, Rotation, ServerName, dtls, tls};

#[unsafe(no_mangle)]
extern "C" fn _start() -> ! {
    loop {
        let hybrid = Algorithms::new(MlKem768, Outside, ChaCha, MlDsa::default());
        let plain = Algorithms::new(MlKem512, (), ChaCha, ());
        any([datagrams(hybrid), datagrams(plain), stream(hybrid)]);
    }
}

fn bytes() -> &'static mut [u8] {
    any(&mut [])
}

fn now() -> Instant {
    any(Instant::ZERO)
}

fn config() -> Option<Config<'static>> {
    let address = ServerName::address(any([0; 4].into()));
    let name = ServerName::host(any("")).unwrap_or(address);
    let config = match any(0) {
        0 => Config::psk(bytes(), bytes()),
        1 => Config::pinned(any(&[])),
        _ => Config::chain(name, any(&[]), any(Calendar::DangerIgnoreDates)),
    };
    any(hybrid_kem_tls::x509::pin(bytes()).is_ok());
    let config = config
        .ok()?
        .with_alpn(any(&[]))
        .ok()?
        .with_mtu(any(0))
        .ok()?;
    let config = config
        .with_timers(any(Duration::ZERO), any(Duration::ZERO))
        .ok()?;
    any(config.with_record_size_limit(any(0)).ok())
}

fn datagrams(provider: impl Provider + Copy) -> Option<Infallible> {
    let (mut memory, mut signer) = ([0; dtls::Retained::LEN], Outside);
    let mut retained = dtls::Retained::uncached(any(&mut memory));
    let mut client = match any(true) {
        true => dtls::Client::new(provider, config()?, bytes(), &mut Outside).ok()?,
        false => dtls::Client::resume(
            provider,
            config()?,
            bytes(),
            now(),
            &mut retained,
            any(Duration::ZERO),
        )
        .ok()?,
    };
    client.set_identity(Identity::new(any(&[]), &mut signer).ok()?);
    let mut rotation = Rotation::new(now(), fa_kyber::Policy::new(any(fa_kyber::Config::DEFAULT)));
    let mut datagram = dtls::Datagram::new(bytes());
    loop {
        match any(0) {
            0 => datagram = dtls::Datagram::new(bytes()),
            1 => _ = any(client.poll_transmit(now(), bytes())),
            2 => _ = any(client.seal(bytes(), bytes())),
            3 => _ = any(client.suspend(now(), &mut retained)),
            4 => client.address_changed(),
            5 => client.close(),
            6 if rotation.is_due(now(), client.stats()) => client.update_keys(),
            _ => {
                _ = any((
                    client.session(),
                    client.next_deadline(),
                    rotation.next_deadline(),
                ))
            }
        }
        if let Ok(dtls::Step::Data(data)) = client.poll(now(), &mut datagram) {
            #[cfg(feature = "control")]
            any(data[0]);
            any(data);
        }
    }
}

fn stream(provider: impl Provider + Copy) -> Option<Infallible> {
    let client = || tls::Client::new(provider, config()?, bytes(), bytes(), &mut Outside).ok();
    let mut blocking = tls::blocking::Stream::new(client()?, Outside, bytes());
    loop {
        match any(0) {
            0 => _ = any(embedded_io::Read::read(&mut blocking, bytes())),
            1 => _ = any(embedded_io::Write::write(&mut blocking, bytes())),
            2 => _ = any(blocking.close()),
            _ => blocking.update_keys(),
        }
    }
}

/// The generator, the socket, the secure element, and X25519, whose crate has bounds checks that
/// the optimiser keeps.
#[derive(Clone, Copy)]
struct Outside;

impl rand_core::TryRng for Outside {
    type Error = ErrorKind;

    fn try_next_u32(&mut self) -> Result<u32, ErrorKind> {
        any(Ok(0))
    }

    fn try_next_u64(&mut self) -> Result<u64, ErrorKind> {
        any(Ok(0))
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), ErrorKind> {
        any(bytes);
        any(Ok(()))
    }
}

impl rand_core::TryCryptoRng for Outside {}

impl Curve for Outside {
    fn agree(
        &mut self,
        scalar: &[u8; 32],
        point: &[u8; 32],
        shared: &mut [u8; 32],
    ) -> Result<(), BackendError> {
        any((scalar, point, shared));
        any(Ok(()))
    }
}

impl Signer for Outside {
    fn scheme(&self) -> u16 {
        any(0)
    }

    fn max_len(&self) -> usize {
        any(0)
    }

    fn sign(&mut self, message: &[u8], signature: &mut [u8]) -> Result<usize, BackendError> {
        any(Ok(any((message, signature)).0.len()))
    }
}

impl embedded_io::ErrorType for Outside {
    type Error = ErrorKind;
}

impl embedded_io::Read for Outside {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize, ErrorKind> {
        any(Ok(any(buffer).len()))
    }
}

impl embedded_io::Write for Outside {
    fn write(&mut self, bytes: &[u8]) -> Result<usize, ErrorKind> {
        any(Ok(any(bytes).len()))
    }

    fn flush(&mut self) -> Result<(), ErrorKind> {
        any(Ok(()))
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe extern "C" {
        safe fn a_panic_is_reachable() -> !;
    }
    a_panic_is_reachable()
}
