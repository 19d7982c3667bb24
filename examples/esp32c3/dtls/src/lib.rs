//! The application: one refill of the pool, by CoAP over DTLS 1.3.

#![no_std]
#![forbid(unsafe_code)]

#[cfg(all(feature = "board", feature = "qemu"))]
compile_error!(
    "a board's image must not hold the host's noise: add --no-default-features for qemu"
);

use embassy_futures::select::{Either, select};
use hybrid_kem::Address;
use hybrid_kem::adapter::{Clock, Transport};
use hybrid_kem_tls::dtls::{Client, Datagram, Step};
use hybrid_kem_tls::provider::{Algorithms, ChaCha, MlDsa44, MlKem512};
use hybrid_kem_tls::{Calendar, Config, ConfigError, Instant, SendError, ServerName};
use trng_pool::{LeanPool, Sources, remote};

static ANCHORS: [&[u8]; 1] = [include_bytes!(concat!(env!("OUT_DIR"), "/root.der"))];

/// The longest datagram, either way.
pub const MTU: usize = 1200;

/// Why a refill brought nothing.
#[derive(Debug)]
pub enum Failure {
    Config(ConfigError),
    NoRandomness(trng_pool::Error),
    Dtls(hybrid_kem_tls::Error),
    Send(SendError),
    ClosedByServer,
    Refill(remote::Failure),
    Transport,
}

/// Connects to the server at `address`, which must prove that it is `name`, and asks it for bytes.
pub async fn refill(
    mut transport: impl Transport,
    address: Address,
    name: ServerName<'_>,
    calendar: Calendar,
    clock: impl Clock,
    pool: &mut LeanPool<impl Sources>,
) -> Result<(), Failure> {
    let (mut buffer, mut rx, mut tx) = ([0; 4352], [0; MTU], [0; MTU]);
    let config = Config::chain(name, &ANCHORS, calendar).map_err(Failure::Config)?;
    let algorithms = Algorithms::new(MlKem512, (), ChaCha, MlDsa44);
    let mut dtls = Client::new(algorithms, config, &mut buffer, pool).map_err(Failure::Config)?;
    let mut coap =
        remote::Client::new(remote::Config::DEFAULT, pool).map_err(Failure::NoRandomness)?;
    let now = || Instant::from_millis(clock.now().as_millis());
    let coap_now = || remote::Instant::from_millis(clock.now().as_millis());

    let (mut len, mut outcome) = (0, None);
    loop {
        let mut datagram = Datagram::new(&mut rx[..len]);
        while outcome.is_none() {
            match dtls.poll(now(), &mut datagram) {
                Ok(Step::Data(answer)) => {
                    // The CoAP client wipes the bytes that it takes.
                    let copy = &mut tx[..answer.len()];
                    copy.copy_from_slice(answer);
                    coap.handle_datagram(coap_now(), copy, pool);
                }
                Ok(Step::Closed) => outcome = Some(Err(Failure::ClosedByServer)),
                Ok(Step::Idle) => break,
                // The network's tasks run between two costly operations.
                Ok(_) => embassy_futures::yield_now().await,
                Err(why) => outcome = Some(Err(Failure::Dtls(why))),
            }
        }
        // The server's bytes were decrypted in place.
        rx[..len].fill(0);
        while dtls.is_idle()
            && let Some(request) = coap.poll_transmit(coap_now())
        {
            let record = dtls
                .seal(request.as_bytes(), &mut tx)
                .map_err(Failure::Send)?;
            transport
                .send(address, record)
                .await
                .map_err(|_| Failure::Transport)?;
        }
        match coap.poll_event() {
            Some(remote::Event::Failed(why)) => outcome = Some(Err(Failure::Refill(why))),
            Some(_) => outcome = Some(Ok(())),
            None => {}
        }
        if outcome.is_some() {
            dtls.close();
        }
        while let Some(datagram) = dtls.poll_transmit(now(), &mut tx) {
            transport
                .send(address, datagram)
                .await
                .map_err(|_| Failure::Transport)?;
        }
        if let Some(outcome) = outcome {
            transport.drain().await;
            return outcome;
        }

        // While DTLS waits for something it has the timer, and otherwise CoAP has.
        let deadline = dtls
            .next_deadline()
            .map_or(coap.next_deadline().as_millis(), Instant::as_millis);
        let alarm = clock.wait_until(hybrid_kem::Instant::from_millis(deadline));
        len = match select(transport.receive(&mut rx), alarm).await {
            Either::First(Ok((from, len))) if from == address => len,
            _ => 0,
        };
    }
}
