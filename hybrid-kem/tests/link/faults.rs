//! Faults that similar products have shipped: loss, small MTUs, reboots, NATs and vague errors.

use std::time::Duration;

use hybrid_kem::sim::{Faults, address};
use hybrid_kem::wire::Packet;
use hybrid_kem::{Config, DownReason, DropReason, Event, Failure, Peer, Root};

use crate::harness::*;
use crate::spy::{FAIL_AT, MALFORM};

/// Brings a pair up and through one rekey, and checks that data then decrypts both ways.
fn survives(pair: &mut Pair, limit: Duration) -> bool {
    let up = pair.run_until(limit, |net| epochs(net) == [Some(0); 2]);
    up && {
        pair.rekey(1 - pair.setup.leader());
        pair.run_until(limit, |net| epochs(net) == [Some(1); 2]) && pair.talks()
    }
}

#[test]
fn any_one_or_two_datagrams_may_be_lost_doubled_or_delayed() {
    let [psk, psk_followed] = Setup::new(PSK).either_leader();
    for setup in [
        psk,
        psk_followed,
        Setup::new(PINNED),
        Setup {
            mtus: [2200; 2],
            ..Setup::new(FLEET)
        },
    ] {
        let mut clean = setup.start(0);
        let log = clean.record();
        assert!(survives(&mut clean, secs(1)));
        // Two more than a clean run has, less its data, so that a resend can be hit too.
        let count = log.borrow().len();
        for fate in [vec![], vec![PASS, millis(7)], vec![millis(12)]] {
            for (first, second) in
                (0..count).flat_map(|second| (0..=second).map(move |first| (first, second)))
            {
                let mut pair = setup.start(1);
                let (mut index, delays) = (0.., fate.clone());
                pair.set_tap(move |datagram| {
                    let hit = datagram.bytes[0] != 0x10
                        && [Some(first), Some(second)].contains(&index.next());
                    if hit { delays.clone() } else { vec![PASS] }
                });
                assert!(
                    survives(&mut pair, secs(4)),
                    "{setup:?}: {fate:?} at {first} and {second}"
                );
                assert_eq!(
                    pair.node(0).stats().failures + pair.node(1).stats().failures,
                    0
                );
            }
        }
    }
}

#[test]
fn a_bad_network_delays_the_link_but_never_confuses_it() {
    let faults = Faults::new()
        .with_loss(0.25)
        .with_duplication(0.2)
        .with_corruption(0.1)
        .with_jitter(millis(900));
    for seed in 0..40 {
        let setup = Setup::new([PSK, PINNED, FLEET][seed % 3]).either_leader()[seed / 3 % 2];
        let setup = Setup {
            private: true,
            both_dial: seed % 4 == 0,
            mtus: [576; 2],
            ..setup
        };
        let mut pair = setup.start(seed as u64);
        pair.set_faults(faults);
        let mut delivered = std::collections::HashSet::new();
        for second in 0..400_u32 {
            for side in 0..2 {
                _ = pair.say(side, &second.to_be_bytes());
                if second % 50 == 0 {
                    _ = pair.with_node(side, |link, now| link.rekey(now));
                }
                for data in pair.heard(side) {
                    assert!(u32::from_be_bytes(data[..].try_into().unwrap()) <= second);
                    assert!(
                        delivered.insert((side, data)),
                        "seed {seed}: delivered twice"
                    );
                }
            }
            pair.run_for(secs(1));
        }
        assert!(pair.node(0).stats().rekeys > 0, "seed {seed}");
        pair.set_faults(Faults::new());
        assert!(pair.talks_within(60), "seed {seed}");
    }
}

#[test]
fn every_mtu_works_also_when_the_ends_differ() {
    let sizes = [64, 128, 576, 1200, 1472];
    for name in [PSK, "pinned-mlkem1024-aesgcm", "fleet-mlkem1024-chacha"] {
        for mtus in sizes.into_iter().flat_map(|a| sizes.map(|b| [a, b])) {
            let mut pair = Setup {
                mtus,
                ..Setup::new(name)
            }
            .start(0);
            let mtu = usize::from(mtus[0].min(mtus[1]));
            pair.set_faults(Faults::new().with_mtu(mtu));
            assert!(survives(&mut pair, millis(400)), "{name} {mtus:?}");
            assert_eq!(
                pair.say(1, &vec![1; mtu - 27]),
                Err(hybrid_kem::SendError::TooLong)
            );
            pair.say(1, &vec![1; mtu - 28]).unwrap();
            pair.run_for(secs(1));
            assert_eq!(pair.heard(0), [vec![1; mtu - 28]]);
        }
    }
}

#[test]
fn resends_follow_the_three_tiers_and_stop_after_thirty_seconds() {
    let mut pair = Setup::new(PSK).start(0);
    pair.set_awake(1, false);
    let log = pair.record();
    let mut times = Vec::new();
    pair.run_until(millis(30_001), |net| {
        times.resize(log.borrow().len(), net.now().as_millis());
        false
    });
    assert!(times.len() >= 7);
    for (gap, least) in times
        .windows(2)
        .map(|pair| pair[1] - pair[0])
        .zip([500, 1000, 2000, 2000, 2000, 2000])
    {
        assert!((least..=least * 5 / 4).contains(&gap), "{times:?}");
    }
    assert_eq!(pair.events(0), [Event::HandshakeFailed(Failure::NoCookie)]);
}

/// The bound that `docs/reference/link.md` states for a node that sends once a second. Under a shared root
/// a rekey keeps a link's only buffer from a newcomer until it has failed.
#[test]
fn either_end_may_reboot_in_any_state_with_its_clock_at_zero() {
    let both = Setup {
        both_dial: true,
        ..Setup::new(PSK)
    };
    for setup in [Setup::new(PSK), Setup::new(PINNED), Setup::new(FLEET), both]
        .into_iter()
        .flat_map(Setup::either_leader)
    {
        for side in 0..2 {
            for steps in 0.. {
                let mut pair = setup.start(steps.into());
                if !pair.run_to_state(1 - setup.leader(), steps) {
                    assert!(steps > 10);
                    break;
                }
                pair.restart(side);
                assert!(
                    pair.talks_within(if setup.private { 20 } else { 50 }),
                    "{setup:?}: node {side} after {steps}"
                );
            }
        }
    }
}

#[test]
fn a_replayed_cold_start_displaces_nothing() {
    for setup in [Setup::new(PSK), Setup::new(PINNED), Setup::new(FLEET)] {
        let mut pair = setup.start(0);
        let log = pair.record();
        pair.run_for(secs(1));
        let old = log.take();
        pair.restart(0);
        assert!(pair.talks_within(2));
        // While the old cookie is still fresh, and again when it is not.
        for wait in [1, 6, 40] {
            pair.run_for(secs(wait));
            old.iter()
                .for_each(|datagram| pair.inject(datagram.from, datagram.to, &datagram.bytes));
            pair.rekey(0);
            assert!(pair.talks());
        }
        assert_eq!(
            (pair.node(1).stats().sessions, pair.node(1).stats().rekeys),
            (2, 3)
        );
    }
}

#[test]
fn both_nodes_may_dial_at_once() {
    for setup in (Setup {
        both_dial: true,
        ..Setup::new(PSK)
    })
    .either_leader()
    {
        for seed in 0..100 {
            let mut pair = setup.start(seed);
            pair.set_faults(
                Faults::new()
                    .with_jitter(millis(seed % 10 * 10))
                    .with_loss(if seed < 50 { 0.0 } else { 0.2 }),
            );
            pair.run_for(secs(150));
            pair.set_faults(Faults::new());
            assert!(pair.talks(), "seed {seed}");
            assert_eq!(
                [0, 1].map(|side| pair.node(side).stats().sessions),
                [1, 1],
                "seed {seed}"
            );
        }
    }
}

#[test]
fn only_a_fresh_authentic_record_moves_a_peer() {
    let mut pair = Setup::new(PSK).connect(0);
    let at = |pair: &Pair, side| pair.node(side).session().unwrap().address;
    let log = pair.record();
    pair.say(0, b"seen").unwrap();
    pair.run_for(secs(1));
    pair.lose(|_| true);
    let mut seal = |data: &[u8]| {
        let mut out = vec![0; 28 + data.len()];
        _ = pair
            .with_node(0, |link, now| link.seal(now, data, &mut out))
            .unwrap();
        out
    };
    let (late, newest, mut forged) = (seal(b"late"), seal(b"newest"), seal(b"forged"));
    forged[13] ^= 1;
    pair.inject(address(0), address(1), &newest);
    for bytes in [&log.take()[0].bytes, &forged, &late] {
        pair.inject(address(9), address(1), bytes);
    }
    pair.run_for(secs(1));
    assert_eq!(pair.heard(1), [&b"seen"[..], b"newest", b"late"]);
    assert_eq!(at(&pair, 1), address(0));

    // A NAT rebinds after a quiet minute, and again in the middle of a rekey.
    pair.lose(|_| false);
    pair.run_for(secs(60));
    pair.move_to(0, address(5));
    pair.rekey(0);
    pair.run_for(millis(6));
    pair.move_to(0, address(6));
    pair.run_for(secs(2));
    assert!(pair.talks() && pair.epochs() == [Some(1); 2]);
    assert_eq!((at(&pair, 0), at(&pair, 1)), (address(1), address(6)));

    // An initiator keeps the address that it dialled.
    pair.move_to(1, address(7));
    pair.say(1, b"moved").unwrap();
    pair.run_for(secs(1));
    assert_eq!((pair.heard(0).len(), at(&pair, 0)), (1, address(1)));
}

#[test]
fn roaming_can_be_turned_off() {
    let mut pair = Setup {
        tune: |config| config.with_roaming(false),
        ..Setup::new(PSK)
    }
    .connect(0);
    pair.move_to(0, address(5));
    pair.say(0, b"moved").unwrap();
    pair.run_for(secs(1));
    assert_eq!(
        (pair.heard(1).len(), pair.node(1).session().unwrap().address),
        (1, address(0))
    );
}

fn drops(pair: &Pair, side: usize) -> Vec<DropReason> {
    pair.node(side)
        .stats()
        .drops()
        .filter(|&(_, count)| count > 0)
        .map(|(reason, _)| reason)
        .collect()
}

#[test]
fn each_mistake_has_its_own_reason() {
    let setup = Setup::new(PSK);
    let other_root = Root::private(&[1; 32]).unwrap();
    let cases = [
        (
            1,
            2,
            key_set(setup.suite, &other_root, 1.into(), 2.into()),
            DropReason::WrongKey,
        ),
        (
            1,
            2,
            Setup::new("psk-mlkem768-chacha").keys(0),
            DropReason::WrongSuite,
        ),
        (1, 3, setup.keys(0), DropReason::WrongId),
        (3, 2, setup.keys(0), DropReason::UnknownPeer),
    ];
    for (own, peer, keys, reason) in cases {
        let mut pair = setup.start(0);
        let peer = Peer::dial(peer.into(), address(1));
        pair.with_node(0, |link, _| {
            link.configure(Config::new(own.into()), peer, [keys])
        })
        .unwrap();
        let log = pair.record();
        pair.run_for(secs(31));
        assert_eq!(drops(&pair, 1), [reason]);
        assert_eq!(pair.events(0), [Event::HandshakeFailed(Failure::NoCookie)]);
        assert!(
            log.borrow()
                .iter()
                .all(|datagram| datagram.from == address(0)),
            "no reply"
        );
    }
    for (at, value, reason) in [
        (0, 0x21, DropReason::UnknownType),
        (2, 0, DropReason::BadMtu),
    ] {
        let mut pair = Setup {
            mtus: [256; 2],
            ..setup
        }
        .start(0);
        pair.set_tap(move |datagram| {
            datagram.bytes[at] = value;
            vec![PASS]
        });
        pair.run_for(secs(1));
        assert_eq!(drops(&pair, 1), [reason]);
    }
    // Nothing gets through after OPEN.
    let mut pair = setup.start(0);
    pair.lose(|datagram| datagram.bytes[0] > 0x03);
    pair.run_for(millis(30_500));
    assert_eq!(pair.events(0), [Event::HandshakeFailed(Failure::NoReply)]);
    assert_eq!(pair.events(1), [Event::HandshakeFailed(Failure::Stalled)]);
}

#[test]
fn every_changed_or_cut_datagram_is_dropped_and_changes_nothing() {
    let setup = Setup {
        mtus: [200; 2],
        ..Setup::new(PSK)
    };
    let mut pair = setup.start(0);
    let held = std::rc::Rc::new(std::cell::RefCell::new(std::collections::VecDeque::new()));
    let tap = held.clone();
    pair.set_tap(move |datagram| {
        tap.borrow_mut().push_back(datagram.clone());
        vec![]
    });
    while pair.epochs() != [Some(1); 2] {
        _ = pair.with_node(1, |link, now| link.rekey(now));
        pair.run_for(millis(1));
        let datagram = held.borrow_mut().pop_front().unwrap();
        let (bytes, to) = (&datagram.bytes, usize::from(datagram.to == address(1)));
        let flipped = (0..bytes.len()).map(|at| {
            let mut bytes = bytes.clone();
            bytes[at] ^= 1 << (at % 8);
            bytes
        });
        for mut bad in flipped
            .chain((0..bytes.len()).map(|len| bytes[..len].to_vec()))
            .chain([[bytes, &[0][..]].concat()])
        {
            pair.with_node(to, |link, now| {
                assert!(
                    link.handle_datagram(now, datagram.from, &mut bad).is_err(),
                    "{:?}",
                    Packet::parse(bytes)
                );
                assert!(!link.endpoint_mut().has_transmit() && !link.endpoint_mut().has_work());
            });
        }
        pair.inject(datagram.from, datagram.to, bytes);
        pair.run_for(millis(1));
    }
    assert_eq!([0, 1].map(|side| pair.node(side).stats().resends), [0, 0]);
}

#[test]
fn an_open_counts_only_from_its_address_and_for_thirty_seconds() {
    for (from, wait, outcome) in [
        (0, 29, Ok(())),
        (9, 0, Err(DropReason::BadCookie)),
        (0, 30, Err(DropReason::StaleCookie)),
    ] {
        let mut pair = Setup::new(PSK).start(0);
        let log = pair.record();
        pair.run_for(millis(12));
        pair.set_awake(0, false);
        pair.set_awake(1, false);
        pair.run_for(secs(wait));
        let mut open = log.take().remove(2).bytes;
        assert_eq!(
            pair.with_node(1, |link, now| link
                .handle_datagram(now, address(from), &mut open)
                .map(drop)),
            outcome
        );
    }
}

#[test]
fn a_malformed_public_key_is_refused_on_the_wire() {
    for name in [PSK, PINNED, FLEET] {
        let mut pair = Setup::new(name).start(0);
        MALFORM.set(true);
        pair.run_for(millis(100));
        MALFORM.set(false);
        assert_eq!(
            pair.events(1),
            [Event::HandshakeFailed(Failure::BadPublicKey)]
        );
    }
    let mut pair = Setup::new(PSK).connect(0);
    MALFORM.set(true);
    pair.rekey(0);
    pair.run_for(secs(5));
    MALFORM.set(false);
    assert_eq!(pair.events(1), [Event::RekeyFailed(Failure::BadPublicKey)]);
    assert!(pair.talks() && pair.epochs() == [Some(0); 2]);
}

#[test]
fn any_one_call_to_the_hardware_may_fail() {
    for setup in [Setup::new(PSK), Setup::new(FLEET)] {
        for call in 1..70 {
            let mut pair = setup.start(0);
            FAIL_AT.set(call);
            let rekeyed = (0..150).any(|_| {
                _ = pair.with_node(1, |link, now| link.rekey(now));
                pair.talks() && pair.epochs()[0] > Some(0) && FAIL_AT.get() == 0
            });
            assert!(rekeyed, "{setup:?}: call {call}");
        }
    }
}

#[test]
fn old_and_new_key_sets_overlap_and_removing_one_ends_its_session() {
    let (old, new) = (
        Setup::new(PSK),
        Setup {
            private: true,
            ..Setup::new("pinned-mlkem768-chacha")
        },
    );
    let mut pair = old.start(0);
    pair.with_node(0, |link, _| {
        old.configure(link, 0, [new.keys(0), old.keys(0)])
    });
    pair.run_for(secs(1));
    assert_eq!(pair.events(0), [Event::Up(old.suite)]);
    pair.with_node(1, |link, _| {
        old.configure(link, 1, [old.keys(1), new.keys(1)])
    });
    assert!(pair.talks());
    pair.with_node(0, |link, _| old.configure(link, 0, [new.keys(0)]));
    assert!(pair.talks_within(3));
    assert_eq!(
        pair.events(0),
        [Event::Down(DownReason::KeysRemoved), Event::Up(new.suite)]
    );
}

#[test]
fn the_gate_selects_among_key_sets_of_one_suite() {
    let setup = Setup::new(PSK);
    let keys = |byte| {
        key_set(
            setup.suite,
            &Root::private(&[byte; 32]).unwrap(),
            1.into(),
            2.into(),
        )
    };
    let mut pair = setup.start(0);
    pair.with_node(0, |link, _| {
        setup.configure(link, 0, [keys(1), keys(2), keys(3)])
    });
    pair.with_node(1, |link, _| setup.configure(link, 1, [keys(4), keys(3)]));
    assert!(pair.talks_within(4));
}

#[test]
fn close_ends_both_sides_until_the_next_dial() {
    let mut pair = Setup::new(PSK).connect(0);
    pair.with_node(0, |link, _| link.close());
    assert_eq!(pair.say(0, b""), Err(hybrid_kem::SendError::NotConnected));
    pair.run_for(secs(100));
    assert_eq!(pair.events(0), [Event::Down(DownReason::Closed)]);
    assert_eq!(pair.events(1), [Event::Down(DownReason::ClosedByPeer)]);
    let setup = pair.setup;
    pair.with_node(0, |link, _| setup.configure(link, 0, [setup.keys(0)]));
    assert!(!pair.talks_within(2));
    pair.with_node(0, |link, _| link.dial(address(1))).unwrap();
    assert!(pair.talks_within(2));
}
