//! The firmware in the project's README, with the names that it leaves to the reader.

use std::error::Error;

use fa_kyber::Policy;
use hybrid_kem::provider::{Algorithms, DialOnly, Psk, small};
use hybrid_kem::{Address, Config, Instant, KeySet, Link, NodeId, Peer, Root};
use trng_pool::{Claim, NoiseError, Pool, Source};

const CLAIM: Claim = Claim::packed_bits(500);
const DEVICE_ID: NodeId = NodeId::new(*b"sensor-1");
const GATEWAY_ID: NodeId = NodeId::new(*b"gateway1");
const GATEWAY_ADDRESS: Address = Address::None;

#[expect(unused_variables, reason = "the listing does not send its datagram")]
fn firmware(
    read_noise: impl FnMut(&mut [u8]) -> Result<usize, NoiseError>,
    now: impl Fn() -> Instant,
) -> Result<(), Box<dyn Error>> {
    let (provisioned, mut buffer) = ([7; 32], [0; 1500]);
    include!(concat!(env!("OUT_DIR"), "/firmware.rs"))
}

#[test]
fn it_stops_before_dialling_if_the_noise_is_stuck() {
    let stuck = |noise: &mut [u8]| {
        noise.fill(0);
        Ok(noise.len())
    };
    let error = firmware(stuck, || panic!("the link has started")).unwrap_err();
    assert!(error.is::<trng_pool::Error>(), "{error}");
}

#[test]
#[should_panic = "the link has started"]
fn it_reaches_its_loop_if_the_noise_is_good() {
    let good = |noise: &mut [u8]| {
        getrandom::fill(noise).map_err(|_| NoiseError::Transient)?;
        Ok(noise.len())
    };
    firmware(good, || panic!("the link has started")).unwrap();
}
