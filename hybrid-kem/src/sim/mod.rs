//! A seeded network in virtual time, for testing firmware logic against loss, duplication,
//! reordering, corruption, small MTUs, slow radios, sleep and reboots. The same seed gives the same
//! run.
//!
//! Its generator is seeded too, so nothing made here is a real key.
//!
//! ```
//! use core::time::Duration;
//!
//! use hybrid_kem::provider::Software;
//! use hybrid_kem::sim::{Faults, Network, address};
//! use hybrid_kem::{Config, KeySet, Link, NodeId, Peer, Root};
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//!
//! let keys = KeySet::psk("psk-mlkem768-chacha".parse()?, &Root::private(&[7; 32])?)?;
//! let (a, b) = (NodeId::from(1), NodeId::from(2));
//! let (mut sensor, mut gateway) = (Link::<Software>::default(), Link::default());
//! sensor.configure(Config::new(a), Peer::dial(b, address(1)), [keys.clone()])?;
//! gateway.configure(Config::new(b), Peer::accept(a), [keys])?;
//!
//! let mut network = Network::new(1);
//! let (sensor, gateway) = (network.add(address(0), sensor), network.add(address(1), gateway));
//! network.set_faults(Faults::new().with_loss(0.3));
//! assert!(network.run_until(Duration::from_secs(300), |net| net.node(sensor).session().is_some()));
//!
//! network.set_faults(Faults::new());
//! network.send(sensor, b, b"hello")?;
//! network.run_for(Duration::from_secs(1));
//! assert_eq!(network.take_data(gateway), [(a, b"hello".to_vec())]);
//! # Ok(()) }
//! ```

mod faults;
mod network;
mod node;
mod transmitter;

pub use self::faults::Faults;
pub use self::network::{Datagram, Network};
pub use self::node::Node;
pub use self::transmitter::Usage;
use crate::Address;

/// The `n`th of many distinct UDP addresses in the IPv6 documentation prefix, each in its own /64.
pub fn address(n: u32) -> Address {
    let ip = core::net::Ipv6Addr::from_bits(0x2001_0db8 << 96 | u128::from(n) << 64 | 1);
    Address::Ip((ip, 4433).into())
}
