//! The firmware in the project's README, with the names that it leaves to the reader.

use std::convert::Infallible;
use std::error::Error;

use fa_kyber::Policy;
use hybrid_kem::adapter::{Polled, Port, Pump};
use hybrid_kem::messages::{Event, Messages, Outcome};
use hybrid_kem::provider::{Algorithms, DialOnly, Psk, small};
use hybrid_kem::{Address, Config, Instant, KeySet, Link, NodeId, Peer, Root};
use trng_pool::{Claim, NoiseError, Pool, Source};

const CLAIM: Claim = Claim::packed_bits(500);
const DEVICE_ID: NodeId = NodeId::new(*b"sensor-1");
const GATEWAY_ID: NodeId = NodeId::new(*b"gateway1");
const GATEWAY_ADDRESS: Address = Address::None;

/// Ends the firmware's endless loop at its first datagram.
struct Socket;

impl Port for Socket {
    type Error = Infallible;

    fn try_send(&mut self, _: Address, _: &[u8]) -> Result<bool, Infallible> {
        panic!("the link has dialled")
    }

    fn try_receive(&mut self, _: &mut [u8]) -> Result<Option<(Address, usize)>, Infallible> {
        Ok(None)
    }
}

fn log(_: Outcome) {}

fn apply(_: &[u8]) {}

fn wait_for_datagram(_: Option<Instant>) {
    panic!("the link is idle without having dialled");
}

fn firmware(
    read_noise: impl FnMut(&mut [u8]) -> Result<usize, NoiseError>,
) -> Result<(), Box<dyn Error>> {
    let (provisioned, mut socket, now) = ([7; 32], Socket, || Instant::ZERO);
    let [mut rx, mut tx, mut outbox, mut inbox] = [[0; 1200]; 4];
    include!(concat!(env!("OUT_DIR"), "/firmware.rs"))
}

#[test]
fn it_stops_before_dialling_if_the_noise_is_stuck() {
    let stuck = |noise: &mut [u8]| {
        noise.fill(0);
        Ok(noise.len())
    };
    let error = firmware(stuck).unwrap_err();
    assert!(error.is::<trng_pool::Error>(), "{error}");
}

#[test]
#[should_panic = "the link has dialled"]
fn it_dials_if_the_noise_is_good() {
    let good = |noise: &mut [u8]| {
        getrandom::fill(noise).map_err(|_| NoiseError::Transient)?;
        Ok(noise.len())
    };
    firmware(good).unwrap();
}
