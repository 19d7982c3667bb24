//! The core as the KEM of a `hybrid-kem` link whose peer is all software.

use std::time::Duration;

use hybrid_kem::provider::{
    Algorithms, BackendError, ChaCha, KemBackend, Pinned, Provider, Software,
};
use hybrid_kem::sim::{Network, Node, address};
use hybrid_kem::{Config, Event, Kem, KeySet, Link, NodeId, Pattern, Peer, Root, StaticKey, Suite};
use pl_drivers::Error;
use pl_sim::{Access, Mode};
use pl_sim_mlkem::{Case, Driver, Rig};

use crate::{SMALL, set_coefficient};

type Hardware<'c> = Algorithms<Driver<'c>, ChaCha, Pinned>;

/// Keys change every ten seconds.
fn config(id: NodeId) -> Config {
    Config::new(id).with_key_age(Duration::from_secs(10), Duration::from_secs(60))
}

/// Connects, rekeys twice and sends data both ways.
fn converse(rig: &Rig, suite: Suite, hardware_dials: bool) {
    let mut hardware = Hardware::new(rig.driver().unwrap(), ChaCha, Pinned);
    let mut software = Software::default();
    let root = Root::private(&[7; 32]).unwrap();
    let ours = StaticKey::from_seed(&mut hardware, suite.kem(), &[1; 64]).unwrap();
    let theirs = StaticKey::from_seed(&mut software, suite.kem(), &[2; 64]).unwrap();
    let (our_keys, their_keys) = match suite.pattern() {
        Pattern::Psk => (KeySet::psk(suite, &root), KeySet::psk(suite, &root)),
        _ => (
            KeySet::pinned(suite, &root, &ours, theirs.public_key()),
            KeySet::pinned(suite, &root, &theirs, ours.public_key()),
        ),
    };

    // The lower id leads the rekeys, so the core takes both sides of those too.
    let [a, b] = if hardware_dials { [1, 2] } else { [2, 1] }.map(NodeId::from);
    let (our_peer, their_peer) = match hardware_dials {
        true => (Peer::dial(b, address(1)), Peer::accept(a)),
        false => (Peer::accept(b), Peer::dial(a, address(0))),
    };
    let (mut node, mut peer): (Link<_>, Link<_>) = (Link::new(hardware), Link::new(software));
    node.configure(config(a), our_peer, [our_keys.unwrap()])
        .unwrap();
    peer.configure(config(b), their_peer, [their_keys.unwrap()])
        .unwrap();

    let mut network = Network::<Box<dyn Node + '_>>::new(1);
    let node = network.add(address(0), Box::new(node));
    let peer = network.add(address(1), Box::new(peer));
    for second in 0..30 {
        network.run_for(Duration::from_secs(1));
        network.send(node, b, &[second]).unwrap();
        network.send(peer, a, &[second]).unwrap();
    }
    network.run_for(Duration::from_secs(1));
    assert_eq!(
        [node, peer].map(|n| network.take_data(n).len()),
        [30; 2],
        "{suite}"
    );
    let events = network.take_events(node);
    let rekeys = events
        .iter()
        .filter(|(_, event)| matches!(event, Event::Rekeyed { .. }));
    assert!(
        events[0].1 == Event::Up(suite) && rekeys.count() >= 2,
        "{events:?}"
    );
}

#[test]
fn the_core_keys_and_rekeys_with_software_in_both_roles() {
    let rig = Rig::new(Mode::ScatterGather);
    for (pattern, size) in ["psk", "pinned"]
        .into_iter()
        .flat_map(|p| [512, 768, 1024].map(|s| (p, s)))
    {
        for hardware_dials in [true, false] {
            let suite = format!("{pattern}-mlkem{size}-chacha").parse().unwrap();
            converse(&rig, suite, hardware_dials);
            assert_eq!(rig.core.free_slots(), 8);
        }
    }
}

#[test]
fn the_back_end_tells_a_bad_key_from_bad_hardware() {
    let rig = Rig::new(Mode::Simple);
    let mut provider = Hardware::new(rig.driver().unwrap(), ChaCha, Pinned);
    let case = Case::new(SMALL, 0);
    let random = [case.m, [0; 32]].concat().try_into().unwrap();
    let encapsulate = |provider: &mut Hardware<'_>, kem, ek: &[u8]| {
        let (c, mut shared) = (&mut [0; 768], [0; 32]);
        KemBackend::encapsulate(provider.kem(), kem, ek, &random, c, &mut shared).map(|()| shared)
    };
    let mut bad = case.ek.clone();
    set_coefficient(&mut bad, 0, 0xFFF);
    assert_eq!(
        encapsulate(&mut provider, Kem::MlKem512, &bad),
        Err(BackendError::Rejected)
    );
    assert_eq!(
        encapsulate(&mut provider, Kem::XWing, &bad),
        Err(BackendError::Unsupported)
    );

    rig.bench.fail_access(Access::Read, 0);
    assert_eq!(
        encapsulate(&mut provider, Kem::MlKem512, &case.ek),
        Err(BackendError::Fault)
    );
    assert_eq!(provider.kem().fault(), Some(Error::Bus));
    provider.kem().recover().unwrap();
    assert_eq!(
        encapsulate(&mut provider, Kem::MlKem512, &case.ek),
        Ok(case.secret)
    );
}
