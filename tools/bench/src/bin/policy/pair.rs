//! Two real links on the virtual network, each with a policy.

use std::time::Duration;

use fa_kyber::{Counts, Policy};
use hybrid_kem::provider::Software;
use hybrid_kem::sim::{Network, address};
use hybrid_kem::{Config, KeySet, Link, NodeId, Peer, Root};

pub const SENDER: usize = 0;
pub const RECEIVER: usize = 1;

pub type Pair = Network<Link<'static, Software, Policy>>;

pub fn id(node: usize) -> NodeId {
    NodeId::from(node as u64 + 1)
}

/// A pair whose session is up. The links' own age limit is out of the policy's way.
pub fn connect(suite: &str, policy: fa_kyber::Config) -> Pair {
    let root = Root::private(&[7; 32]).expect("a root");
    let keys = KeySet::psk(suite.parse().expect("a suite"), &root).expect("a key set");
    let hours = |count: u64| Duration::from_secs(3600 * count);
    let mut network = Network::new(1);
    let peers = [
        Peer::dial(id(RECEIVER), address(RECEIVER as u32)),
        Peer::accept(id(SENDER)),
    ];
    for (node, peer) in peers.into_iter().enumerate() {
        let config = Config::new(id(node))
            .with_mtu(1472)
            .with_key_age(hours(2), hours(4));
        let mut link = Link::default();
        link.configure(
            config,
            peer.with_policy(Policy::new(policy)),
            [keys.clone()],
        )
        .expect("a configuration");
        network.add(address(node as u32), link);
    }
    network.run_for(Duration::from_secs(1));
    assert!(network.node(SENDER).session().is_some());
    network
}

/// Gives a node's policy a reading of its interface, and returns the policy.
pub fn observe(network: &mut Pair, node: usize, wire_bytes: u64) -> Policy {
    let policy = network.with_node(node, |link, now| {
        link.lend_policy(now, |policy| {
            policy.observe(now.into(), Counts::new().with_wire_bytes(wire_bytes));
            policy.clone()
        })
    });
    policy.expect("the peer is configured")
}
