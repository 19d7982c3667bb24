//! The three crates together: `trng-pool` keys a `hybrid-kem` link, and `fa-kyber` rotates it.
//! Two nodes spend an hour of virtual time on a line that loses every twentieth datagram, and
//! lose no message.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::convert::Infallible;
use std::error::Error;
use std::time::Duration;

use fa_kyber::Policy;
use hybrid_kem::adapter::{Polled, Port, Pump};
use hybrid_kem::messages::Messages;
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

    let wires = [RefCell::default(), RefCell::default()];
    let mut lines = [0, 1].map(|own| Line {
        from_peer: &wires[own],
        to_peer: &wires[1 - own],
        datagrams: 0,
    });
    let mut memory = [[[0; 1200]; 4]; 2];
    let mut pumps = memory
        .each_mut()
        .map(|[rx, tx, outbox, inbox]| Pump::new(rx, tx).with_layer(Messages::new(outbox, inbox)));

    let (mut sent, mut arrived) = (0, 0);
    // The last ten seconds are for the readings that are still on their way.
    for tick in 0..36_100 {
        let now = Instant::ZERO + Duration::from_millis(100 * tick);
        if tick % 10 == 0 && tick < 36_000 {
            pumps[0].layer_mut().send(&[0; 100])?;
            sent += 1;
        }
        for (own, pump) in pumps.iter_mut().enumerate() {
            loop {
                match pump.poll(nodes[own].endpoint_mut(), &mut lines[own], now, &mut pool)? {
                    Polled::Event(_, event) if own == 0 => println!("{:4} s  {event}", tick / 10),
                    Polled::Idle => break,
                    _ => {}
                }
                while pump.layer_mut().take().is_some() {
                    arrived += 1;
                }
            }
        }
    }
    println!("{arrived} of {sent} readings arrived");
    Ok(())
}

/// One end of the line.
struct Line<'a> {
    from_peer: &'a RefCell<VecDeque<Vec<u8>>>,
    to_peer: &'a RefCell<VecDeque<Vec<u8>>>,
    datagrams: u32,
}

impl Port for Line<'_> {
    type Error = Infallible;

    fn try_send(&mut self, _: Address, datagram: &[u8]) -> Result<bool, Infallible> {
        self.datagrams += 1;
        if !self.datagrams.is_multiple_of(20) {
            self.to_peer.borrow_mut().push_back(datagram.to_vec());
        }
        Ok(true)
    }

    fn try_receive(&mut self, buffer: &mut [u8]) -> Result<Option<(Address, usize)>, Infallible> {
        Ok(self.from_peer.borrow_mut().pop_front().map(|datagram| {
            buffer[..datagram.len()].copy_from_slice(&datagram);
            (Address::None, datagram.len())
        }))
    }
}
