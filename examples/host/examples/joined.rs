//! The three crates together: `trng-pool` keys a `hybrid-kem` link, and `fa-kyber` rotates it.
//! Two nodes spend an hour of virtual time on a line that loses every twentieth datagram.

use std::error::Error;
use std::time::Duration;

use fa_kyber::Policy;
use hybrid_kem::provider::{Algorithms, ChaCha, MlKem512, Psk};
use hybrid_kem::{Address, Config, Instant, KeySet, Link, Peer, Root};
use trng_pool::{Claim, NoiseError, Pool, Source};

type Node = Link<'static, Algorithms<MlKem512, ChaCha, Psk>, Policy>;

fn main() -> Result<(), Box<dyn Error>> {
    // The operating system stands in for a microcontroller's generator.
    let read = |bytes: &mut [u8]| {
        getrandom::fill(bytes)
            .map(|()| bytes.len())
            .map_err(|_| NoiseError::Transient)
    };
    let mut pool = Pool::start(Source::from_fn(read, Claim::whitened(4000)))?;

    let mut root = [0; 32];
    pool.fill(&mut root)?;
    let keys = KeySet::psk("psk-mlkem512-chacha".parse()?, &Root::private(&root)?)?;
    let policy = Policy::new(fa_kyber::Config::BATTERY_SENSOR.with_fixed_volume(100_000));
    let mut nodes = [Node::default(), Node::default()];
    let gateway = Peer::dial(2.into(), Address::None).with_policy(policy.clone());
    nodes[0].configure(Config::new(1.into()), gateway, [keys.clone()])?;
    nodes[1].configure(
        Config::new(2.into()),
        Peer::accept(1.into()).with_policy(policy),
        [keys],
    )?;

    let (mut buffer, mut datagrams) = ([0; 1200], 0);
    for tick in 0..36_000 {
        let now = Instant::ZERO + Duration::from_millis(100 * tick);
        for own in 0..2 {
            nodes[own].handle_timeout(now);
            while nodes[own].work(now, &mut pool)? {}
            // The sensor reports once a second, whenever the link is up.
            let reading = own == 0 && tick % 10 == 0;
            let mut next = reading
                .then(|| nodes[own].seal(now, &[0; 100], &mut buffer).ok())
                .flatten();
            while let Some(datagram) = next.take().map_or_else(
                || nodes[own].poll_transmit(now, &mut buffer),
                |it| Ok(Some(it)),
            )? {
                datagrams += 1;
                if datagrams % 20 != 0 {
                    _ = nodes[1 - own].handle_datagram(
                        now,
                        Address::None,
                        &mut buffer[..datagram.len],
                    );
                }
            }
        }
        while let Some(event) = nodes[0].poll_event() {
            println!("{:4} s  {event}", tick / 10);
        }
    }
    println!(
        "{} of {} readings arrived",
        nodes[1].stats().records_received,
        nodes[0].stats().records_sent
    );
    Ok(())
}
