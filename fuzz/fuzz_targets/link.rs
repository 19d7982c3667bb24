//! Two links under a fuzzed network and clock, with sleeps and reboots: nothing forged or repeated
//! is delivered, no header (and so no nonce) repeats, and a clean network brings the link back.

#![no_main]

use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;
use std::time::Duration;

use hybrid_kem::provider::{Algorithms, ChaCha, Psk, small};
use hybrid_kem::sim::{Faults, Network, address};
use hybrid_kem::wire::Packet;
use hybrid_kem::{Config, KeySet, Link, NodeId, Peer, Retained, Root};

type Node = Link<'static, Algorithms<small::MlKem512, ChaCha, Psk>>;

fn id(setup: u8, side: usize) -> NodeId {
    (side as u64 ^ u64::from(setup & 1)).into()
}

fn node(setup: u8, side: usize) -> Node {
    let (other, at) = (id(setup, 1 - side), address(1 - side as u32));
    let peer = match side {
        _ if setup & 2 != 0 => Peer::dial_and_accept(other, at),
        0 => Peer::dial(other, at),
        _ => Peer::accept(other),
    };
    let config = Config::new(id(setup, side)).mtu(if setup & 4 != 0 { 300 } else { 1200 });
    let config = config.key_age(Duration::from_secs(100), Duration::from_secs(400));
    let keys = KeySet::psk(
        "psk-mlkem512-chacha".parse().unwrap(),
        &Root::private(&[1; 32]).unwrap(),
    );
    let mut link = Node::default();
    link.configure(config, peer, [keys.unwrap()]).unwrap();
    link
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&setup, script)) = input.split_first() else {
        return;
    };
    let mut net = Network::new(setup.into());
    (0..2).for_each(|side| _ = net.add(address(side as u32), node(setup, side)));
    let log = Rc::new(RefCell::new(Vec::new()));
    let (kept, mut headers) = (log.clone(), HashSet::new());
    net.set_tap(move |datagram| {
        if let Ok(Packet::Record(header)) = Packet::parse(&datagram.bytes) {
            assert!(headers.insert((header.sid, header.epoch, header.counter)));
        }
        kept.borrow_mut().push(datagram.clone());
        vec![Duration::ZERO]
    });

    let (mut undelivered, mut number) = (HashSet::new(), 0_u32);
    let mut talk = |net: &mut Network<Node>, sides: &[usize], wait| {
        for &side in sides {
            number += 1;
            if net
                .send(side, id(setup, 1 - side), &number.to_be_bytes())
                .is_ok()
            {
                undelivered.insert((1 - side, number.to_be_bytes().to_vec()));
            }
        }
        net.run_for(wait);
        [0, 1].map(|side| {
            let data = net.take_data(side);
            data.iter()
                .for_each(|(_, data)| assert!(undelivered.remove(&(side, data.clone()))));
            !data.is_empty()
        })
    };
    for &[action, value] in script.as_chunks().0.iter().take(64) {
        let (side, amount) = (usize::from(value & 1), u64::from(value));
        match action % 8 {
            0 => _ = talk(&mut net, &[], Duration::from_millis(amount * amount)),
            1 => _ = talk(&mut net, &[side], Duration::ZERO),
            2 => _ = net.with_node(side, |link, now| link.rekey(now)),
            3 => _ = net.reboot(side, node(setup, side)),
            4 => {
                let mut memory = [0; Retained::LEN];
                let mut retained = Retained::new(&mut memory);
                net.with_node(side, |link, now| link.suspend(now, &mut retained));
                net.run_for(Duration::from_secs(amount));
                net.reboot(side, node(setup, side));
                _ = net.with_node(side, |link, now| {
                    link.resume(now, &mut retained, Duration::from_secs(amount))
                });
            }
            5 => {
                let chance = f64::from(value) / 255.0;
                let faults = Faults::new()
                    .loss(chance)
                    .duplication(chance)
                    .corruption(chance / 4.0);
                net.set_faults(faults.jitter(Duration::from_millis(u64::from(action) * 30)));
            }
            // An old datagram again, as it was or with one byte changed.
            replay => {
                let Some(mut old) = log.borrow().iter().rev().nth(value.into()).cloned() else {
                    continue;
                };
                let at = usize::from(action / 8) % old.bytes.len();
                old.bytes[at] ^= replay & 1;
                net.inject(old.from, old.to, &old.bytes);
            }
        }
    }
    net.set_faults(Faults::new());
    talk(&mut net, &[], Duration::from_secs(10));
    assert!((0..150).any(|_| talk(&mut net, &[0, 1], Duration::from_secs(1)) == [true; 2]));
});
