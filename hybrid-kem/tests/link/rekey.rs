//! Rekeys: none loses a record, whatever is lost or coincides.

use hybrid_kem::sim::{Faults, Network, address};
use hybrid_kem::wire::Packet;
use hybrid_kem::{Config, DownReason, DropReason, Event, Link, Peer, RekeyReason, SendError};

use crate::harness::*;
use crate::spy::{OPERATIONS, Watched};

/// The spy checks the nonces.
#[test]
fn a_million_reordered_records_cross_a_thousand_rekeys_exactly_once() {
    const EACH_WAY: usize = 500_000;
    let mut pair = Setup::new("psk-mlkem512-aesgcm").connect(0);
    // Up to 4 s late and 100 places out of order: inside `linger` and the window.
    pair.set_faults(Faults::new().with_jitter(secs(4)).with_duplication(0.01));
    let mut seen = [vec![0_u8; EACH_WAY], vec![0; EACH_WAY]];
    for number in 0..EACH_WAY + 200 {
        for (side, seen) in seen.iter_mut().enumerate() {
            if number < EACH_WAY {
                pair.say(side, &(number as u32).to_be_bytes()).unwrap();
            }
            for data in pair.heard(side) {
                seen[u32::from_be_bytes(data.try_into().unwrap()) as usize] += 1;
            }
        }
        if number % 100 == 0 {
            pair.rekey(number / 100 % 2);
        }
        pair.run_for(millis(40));
    }
    assert!(seen.iter().flatten().all(|&copies| copies == 1));
    for side in 0..2 {
        let stats = pair.node(side).stats();
        assert!(stats.rekeys >= 1000 && stats.sessions == 1, "{stats:?}");
    }
}

#[test]
fn both_ends_asking_at_once_make_one_rekey() {
    for setup in Setup::new(PSK).either_leader() {
        let mut pair = setup.connect(0);
        pair.rekey(0);
        pair.rekey(1);
        pair.run_for(secs(60));
        for side in 0..2 {
            assert_eq!(
                pair.events(side),
                [Event::Rekeyed {
                    epoch: 1,
                    reason: RekeyReason::Application
                }]
            );
        }
    }
}

#[test]
fn volume_and_age_falling_due_together_make_one_rekey() {
    let setup = Setup::new(PSK);
    let mut net = Network::new(0);
    let rules = fa_kyber::Config::DEFAULT
        .with_fixed_volume(1000)
        .with_max_age(secs(100));
    for (side, peer) in [Peer::dial(2.into(), address(1)), Peer::accept(1.into())]
        .into_iter()
        .enumerate()
    {
        let mut link = Box::<Link<'_, Watched, fa_kyber::Policy>>::default();
        let config = Config::new(setup.ids[side]).with_key_age(secs(100), secs(1000));
        link.configure(
            config,
            peer.with_policy(fa_kyber::Policy::new(rules)),
            [setup.keys(side)],
        )
        .unwrap();
        net.add(address(side as u32), link);
    }
    assert!(net.run_until(secs(1), |net| net.node(0).session().is_some()));
    net.run_for(millis(99_999));
    net.send(0, 2.into(), &[0; 1000]).unwrap();
    net.run_for(secs(50));
    let reasons = |net: &mut Network<_>| -> Vec<_> {
        let rekeys = net
            .take_events(0)
            .into_iter()
            .filter_map(|(_, event)| match event {
                Event::Rekeyed { reason, .. } => Some(reason),
                _ => None,
            });
        rekeys.collect()
    };
    assert_eq!(
        (reasons(&mut net), net.take_data(1).len()),
        (vec![RekeyReason::Volume], 1)
    );
    // A policy, unlike the link's own soft age, also rotates the key of an idle link.
    net.run_for(secs(60));
    assert_eq!(reasons(&mut net), [RekeyReason::Age]);
}

#[test]
fn losing_every_record_of_a_new_epoch_only_delays_it() {
    for setup in Setup::new(PSK).either_leader() {
        for outage in [10, 100] {
            let mut pair = setup.connect(0);
            pair.lose(|datagram| matches!(Packet::parse(&datagram.bytes), Ok(Packet::Record(header)) if header.epoch == 1));
            pair.rekey(0);
            pair.run_for(secs(outage));
            // The follower's records, still under the old key, get through all the while.
            pair.say(1 - setup.leader(), b"old key").unwrap();
            pair.run_for(secs(1));
            assert_eq!(pair.heard(setup.leader()), [b"old key"]);
            pair.lose(|_| false);
            assert!(pair.talks_within(8));
        }
    }
}

#[test]
fn a_link_without_idle_probes_is_silent_and_its_first_record_survives_the_rekey_that_it_starts() {
    let silent = Setup {
        tune: |config| config.with_idle_probe(std::time::Duration::MAX),
        ..Setup::new(PSK)
    };
    for setup in silent.either_leader() {
        let mut pair = setup.connect(0);
        let log = pair.record();
        pair.run_for(secs(3 * 3600));
        assert_eq!(log.borrow().len(), 0);
        for millisecond in 0..50_u8 {
            pair.say(0, &[millisecond]).unwrap();
            pair.run_for(millis(1));
        }
        pair.run_for(secs(1));
        assert_eq!(pair.heard(1).concat(), (0..50).collect::<Vec<_>>());
        assert_eq!(
            pair.events(0),
            [Event::Rekeyed {
                epoch: 1,
                reason: RekeyReason::Age
            }]
        );
    }
}

#[test]
fn rekeys_keep_their_distance_and_the_old_key_lingers_five_seconds() {
    let mut pair = Setup::new(PSK).connect(0);
    let late = [b"early", b"later"].map(|data| {
        let mut out = [0; 33];
        _ = pair
            .with_node(0, |link, now| link.seal(now, data, &mut out))
            .unwrap();
        out
    });
    pair.rekey(0);
    for (mut record, wait, outcome) in [
        (late[0], 5000, Ok(true)),
        (late[1], 20, Err(DropReason::UnknownEpoch)),
    ] {
        pair.run_for(millis(wait));
        let opened = pair.with_node(1, |link, now| {
            link.handle_datagram(now, address(0), &mut record)
                .map(|it| it.is_some())
        });
        assert_eq!(opened, outcome);
    }
    pair.rekey(1);
    pair.run_for(millis(4970));
    assert_eq!(pair.epochs(), [Some(1); 2]);
    pair.run_for(millis(50));
    assert_eq!(pair.epochs(), [Some(2); 2]);
}

#[test]
fn the_follower_encapsulates_once_however_often_init_comes() {
    let mut pair = Setup::new(PSK).connect(0);
    pair.lose(|datagram| datagram.from == address(1));
    let before = OPERATIONS.get();
    pair.rekey(0);
    pair.run_for(secs(20));
    assert_eq!(OPERATIONS.get() - before, 2);
    pair.lose(|_| false);
    pair.run_for(secs(8));
    assert_eq!(
        (pair.epochs(), OPERATIONS.get() - before),
        ([Some(1); 2], 3)
    );
}

#[test]
fn a_leader_that_gives_up_never_uses_that_epoch_again() {
    let mut pair = Setup::new(PSK).either_leader()[1].connect(0);
    pair.lose(|datagram| datagram.from == address(0));
    pair.rekey(1);
    pair.run_for(secs(31));
    assert_eq!(
        pair.events(1),
        [
            Event::RekeyFailed(hybrid_kem::Failure::PeerSilent),
            Event::Unanswered
        ]
    );
    pair.lose(|_| false);
    assert!(pair.talks());
    assert_eq!(pair.epochs(), [Some(2); 2]);
}

#[test]
fn a_rekey_that_never_succeeds_ends_the_session_at_the_hard_age() {
    let mut pair = Setup {
        tune: |config| config.with_key_age(secs(100), secs(300)),
        ..Setup::new(PSK)
    }
    .connect(0);
    pair.lose(|datagram| datagram.bytes.len() > 40);
    assert!((0..298).all(|_| pair.talks()));
    pair.run_for(secs(2));
    for side in 0..2 {
        assert_eq!(pair.say(side, b""), Err(SendError::NotConnected));
        assert!(
            pair.events(side)
                .contains(&Event::Down(DownReason::KeyExpired))
        );
    }
}

#[test]
fn an_old_session_is_replaced_without_losing_a_record() {
    let tune = |config: Config| {
        config
            .with_key_age(secs(50), secs(200))
            .with_session_age(secs(400))
    };
    for name in [PSK, FLEET] {
        let mut pair = Setup {
            tune,
            ..Setup::new(name)
        }
        .connect(0);
        pair.set_faults(Faults::new().with_jitter(millis(200)));
        for _ in 0..10_000 {
            pair.say(0, b"a").unwrap();
            pair.say(1, b"b").unwrap();
            pair.run_for(millis(100));
        }
        pair.run_for(secs(1));
        assert_eq!((pair.heard(0).len(), pair.heard(1).len()), (10_000, 10_000));
        assert_eq!(pair.node(1).stats().sessions, 4);
    }
}

/// The responder goes over to a new session before the initiator knows. If the initiator did not
/// soon follow, it would go on sending into a session that has ended.
#[test]
fn a_stream_on_a_path_that_loses_two_datagrams_in_three_survives_its_cold_starts() {
    let tune = |config: Config| {
        config
            .with_key_age(secs(500), secs(1000))
            .with_session_age(secs(1000))
    };
    let mut pair = Setup {
        tune,
        ..Setup::new(PSK)
    }
    .connect(0);
    pair.set_faults(Faults::new().with_loss(0.65));
    for _ in 0..10 * 3600 {
        pair.say(0, b"").unwrap();
        pair.run_for(millis(100));
    }
    let stats = pair.node(1).stats();
    assert!(stats.sessions > 3, "{stats:?}");
    // The path carries 12,600, give or take 90.
    assert!(stats.records_received > 12_200, "{stats:?}");
}
