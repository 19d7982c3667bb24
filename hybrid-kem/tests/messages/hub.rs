//! Many peers on one endpoint.

use hybrid_kem::messages::{Hub, Limits, Outcome};
use hybrid_kem::sim::{Network, address};
use hybrid_kem::{Layer, NodeId};

use crate::harness::*;

/// Each device has queued its own number.
fn fleet(gateway: Stack, devices: usize) -> Net {
    let mut net = Network::new(3);
    net.set_faults(path().with_loss(0.1));
    net.add(address(0), logging(gateway));
    for number in 1..=devices {
        let mut messages = small(64);
        messages.send(&[number as u8]).unwrap();
        let device = Stack::Device(link(number, |it| it), messages.into());
        net.add(address(number as u32), logging(device));
    }
    net
}

fn with_hub(net: &mut Net, peer: usize, call: fn(&mut Stack, NodeId)) {
    net.with_node(GATEWAY, |node, _| call(&mut node.stack, id(peer)));
}

fn remove(stack: &mut Stack, peer: NodeId) {
    match stack {
        Stack::Gateway(_, hub) => hub.remove(peer),
        Stack::FixedGateway(_, hub) => hub.remove(peer),
        _ => unreachable!(),
    }
}

#[test]
fn each_peer_has_its_own_messages_and_idle_ones_have_no_timer() {
    let mut net = fleet(Stack::gateway(50), 50);
    for number in 1..=50 {
        with_hub(&mut net, number, |stack, peer| {
            with_messages!(stack, peer, |it| it.send(&peer.to_bytes())).unwrap();
        });
    }
    net.run_for(secs(300));
    let mut taken = log(&net, GATEWAY).taken.concat();
    taken.sort_unstable();
    assert_eq!(taken, Vec::from_iter(1..=50));
    for number in 1..=50 {
        assert_eq!(log(&net, number).taken, [id(number).to_bytes()]);
    }
    let Stack::Gateway(endpoint, hub) = &net.node(GATEWAY).stack else {
        unreachable!()
    };
    assert!(hub.is_idle());
    assert_eq!(hub.next_deadline(endpoint), None);
}

#[test]
fn a_full_hub_acknowledges_nothing_until_a_peer_is_removed() {
    let hub = Hub::fixed([small(64), small(64)]);
    let mut net = fleet(Stack::FixedGateway(endpoint(3, |it| it), hub.into()), 3);
    net.run_for(secs(60));
    let served = log(&net, GATEWAY).taken.concat();
    let waiting = (1..=3).find(|it| !served.contains(it)).unwrap();
    assert_eq!(served.len(), 2);
    assert_eq!(log(&net, waiting.into()).outcomes, []);
    net.set_awake(served[0].into(), false);
    with_hub(&mut net, served[0].into(), remove);
    net.run_for(secs(600));
    assert_eq!(log(&net, waiting.into()).outcomes, [Outcome::Delivered]);
}

#[test]
fn a_peer_that_was_removed_in_mid_session_gets_a_new_one() {
    let mut net = pair(256);
    for reading in [b"one", b"two"] {
        on!(net, DEVICE, |it| it.send(reading)).unwrap();
        settle(&mut net);
        with_hub(&mut net, DEVICE, remove);
    }
    assert_eq!(log(&net, GATEWAY).taken, [b"one", b"two"]);
    assert_eq!(net.node(DEVICE).sessions(), 2);
}

#[test]
fn an_idle_peer_takes_less_than_a_kilobyte() {
    let mut hub = Hub::growing(Limits::new());
    let held = allocation_counter::measure(|| {
        (0..100_000).for_each(|number| _ = hub.peer(id(number)));
    });
    assert!(held.bytes_current < 100_000 * 1000, "{held:?}");
}

#[test]
fn buffers_are_freed_when_a_transfer_is_over() {
    let mut net = cold_pair(1, Stack::gateway(1), Stack::host(DEVICE));
    net.run_for(secs(2));
    let held = allocation_counter::measure(|| {
        on!(net, DEVICE, |it| it.send(&vec![1; 1 << 20])).unwrap();
        settle(&mut net);
        net.run_for(secs(1));
        net.with_node(GATEWAY, |node, _| {
            assert_eq!(node.app.taken.drain(..).count(), 1)
        });
    });
    assert!(held.bytes_current < 8000, "{held:?}");
}

#[test]
fn a_full_hub_forgets_only_a_peer_that_has_no_session_and_no_messages() {
    let mut hub = Hub::growing(Limits::new().with_peers(2));
    hub.peer(id(1)).unwrap().send(b"mail").unwrap();
    for number in 2..100 {
        assert!(hub.peer(id(number)).is_some() && hub.get(id(1)).is_some());
    }
    assert!(hub.get(id(98)).is_none());
    hub.peer(id(99)).unwrap().send(b"mail").unwrap();
    assert!(hub.peer(id(100)).is_none());
}
