//! Restarts, narrow paths, long round trips and slow media.

use std::cell::Cell;
use std::rc::Rc;

use hybrid_kem::sim::{Datagram, Faults, address};
use hybrid_kem::wire::Packet;
use hybrid_kem::{DownReason, DropReason, Event, Failure, Medium, ResumeError, SendError};

use crate::harness::*;

const HELLO: u8 = 0x01;
const OPEN: u8 = 0x03;
const FRAG: u8 = 0x04;
const QUERY: u8 = 0x05;
const HERE: u8 = 0x06;
const GONE: u8 = 0x07;
const MISSING: u8 = 0x08;
const CONTROL: u8 = 0x11;

fn patterns() -> impl Iterator<Item = Setup> {
    [PSK, PINNED, FLEET]
        .into_iter()
        .map(Setup::new)
        .flat_map(Setup::either_leader)
}

fn on_lora(name: &str) -> Setup {
    Setup {
        mtus: [115; 2],
        tune: |config| config.with_medium(Medium::LORA),
        ..Setup::new(name)
    }
}

/// What a released node ignores of a cold start.
fn is_new(datagram: &Datagram) -> bool {
    (QUERY..=MISSING).contains(&datagram.bytes[0])
}

/// One wake of at most two seconds with one reading, a minute after the last.
fn wake_and_send(pair: &mut Pair) {
    if pair.nap(0, secs(60)).is_ok() {
        pair.say(0, b"reading").unwrap();
    }
    pair.run_until(secs(2), |net| net.node(0).is_idle());
}

#[test]
fn a_busy_sender_is_back_within_five_seconds_of_a_restart_and_is_told() {
    for setup in patterns() {
        let mut pair = setup.connect(0);
        pair.restart(1);
        for _ in 0..25 {
            pair.say(0, b"reading").unwrap();
            pair.run_for(millis(200));
        }
        assert_eq!(pair.events(0), [Event::SessionLost, Event::Up(setup.suite)]);
        assert!(!pair.heard(1).is_empty());
    }
}

#[test]
fn a_dialler_that_only_listens_is_reachable_again_within_half_a_minute() {
    let mut pair = Setup::new(PSK).connect(0);
    pair.run_for(secs(600));
    pair.restart(1);
    pair.run_for(secs(27));
    pair.say(1, b"command").unwrap();
    pair.run_for(secs(1));
    assert_eq!(pair.heard(0), [b"command"]);
}

#[test]
fn a_sleeper_loses_one_reading_to_a_restart_and_four_if_nobody_says_gone() {
    for (answers, lost, told) in [(true, 1, Event::SessionLost), (false, 4, Event::Unanswered)] {
        let mut pair = Setup::new(PSK).connect(0);
        pair.lose(move |datagram| !answers && is_new(datagram));
        pair.restart(1);
        (0..10).for_each(|_| wake_and_send(&mut pair));
        assert_eq!(pair.heard(1).len(), 10 - lost);
        assert_eq!(pair.events(0), [told, Event::Up(pair.setup.suite)]);
    }
}

#[test]
fn a_wake_without_a_record_is_silent_and_one_after_an_unanswered_wake_asks_at_once() {
    let mut pair = Setup::new(PSK).connect(0);
    let log = pair.record();
    pair.nap(0, secs(600)).unwrap();
    pair.run_for(secs(20));
    assert!(log.borrow().is_empty());

    pair.set_awake(1, false);
    wake_and_send(&mut pair);
    pair.nap(0, secs(60)).unwrap();
    log.take();
    pair.run_for(millis(1));
    assert_eq!(
        Vec::from_iter(log.take().iter().map(|it| it.bytes[0])),
        [CONTROL, QUERY]
    );
}

#[test]
fn a_sleeper_knows_that_its_sleep_has_outlasted_the_peers_hard_age() {
    let patient = Setup {
        tune: |config| config.with_hard_key_age(secs(48 * 3600)),
        ..Setup::new(PSK)
    };
    let mut pair = Setup::new(PSK).start(0);
    pair.setup = patient;
    pair.restart(0);
    for _ in 0..15 {
        assert!(pair.talks_within(2));
        assert_eq!(
            pair.nap(0, secs(5 * 3600)),
            Err(ResumeError::Ended(DownReason::KeyExpired))
        );
    }
}

#[test]
fn an_answer_is_shorter_than_its_query_and_a_stranger_gets_none() {
    let mut pair = Setup::new(PSK).connect(0);
    let log = pair.record();
    pair.restart(1);
    pair.run_for(secs(30));
    let log = log.take();
    let find = |kind| {
        log.iter()
            .find(|it| it.bytes[0] == kind)
            .unwrap()
            .bytes
            .clone()
    };
    let (query, gone) = (find(QUERY), find(GONE));
    assert!(gone.len() < query.len());
    for (side, packet) in [(1, query), (0, gone.clone())] {
        for at in 0..packet.len() {
            let mut forged = packet.clone();
            forged[at] ^= 1;
            pair.with_node(side, |link, now| {
                assert!(link.handle_datagram(now, address(9), &mut forged).is_err());
                assert!(!link.endpoint().has_transmit());
            });
        }
    }
    // Nobody is waiting for this answer any more.
    let replayed = pair.with_node(0, |link, now| {
        link.handle_datagram(now, address(1), &mut gone.clone())
            .map(drop)
    });
    assert!(replayed.is_err() && pair.talks());
}

#[test]
fn a_forged_gone_ends_nothing_and_a_valid_record_cancels_the_dial() {
    // Under a shared root, another member can answer as the gateway would after a restart.
    let mut pair = Setup::new(PINNED).connect(0);
    let forger = pair.setup.node(1);
    pair.add(address(7), forger);
    pair.set_tap(|datagram| match datagram.bytes[0] {
        QUERY => {
            datagram.to = address(7);
            vec![PASS]
        }
        GONE => vec![PASS],
        _ => vec![],
    });
    pair.run_for(secs(26));
    assert_eq!(pair.events(0), [Event::SessionLost]);
    assert_eq!(pair.node(0).endpoint().handshakes(), 1);
    pair.lose(|datagram| datagram.bytes[0] == HELLO);
    assert!(pair.talks() && pair.node(0).is_idle());
    assert!(pair.events(0).is_empty() && pair.node(1).stats().sessions == 1);
}

#[test]
fn only_a_peer_that_has_answered_query_is_dialled_late_and_only_at_its_own_address() {
    for (answered, elsewhere, dials_at) in
        [(false, false, 55), (true, false, 120), (true, true, 60)]
    {
        let mut pair = Setup::new(PSK).connect(0);
        // The first probe is lost, so that a QUERY goes beside the second.
        let mut first = answered;
        pair.lose(move |_| std::mem::take(&mut first));
        pair.run_for(secs(26));
        pair.with_node(0, |link, now| link.handle_timeout(now));
        let heard =
            pair.now().as_millis() - pair.node(0).session().unwrap().silence.as_millis() as u64;
        pair.set_awake(1, false);
        let dials =
            |net: &mut hybrid_kem::sim::Network<Node>| net.node(0).endpoint().handshakes() > 0;
        let minute = millis(heard + 60_000 - pair.now().as_millis());
        if !pair.run_until(minute, dials) && elsewhere {
            pair.with_node(0, |link, _| link.dial(address(5))).unwrap();
        }
        assert!(pair.run_until(secs(100), dials));
        assert_eq!((pair.now().as_millis() - heard) / 1000, dials_at);
        assert_eq!(pair.events(0), [Event::Unanswered]);
    }
}

#[test]
fn a_handshake_recovers_from_a_new_address_or_a_restart_at_any_point() {
    let upsets: [fn(&mut Pair); 3] = [
        |pair| pair.move_to(0, address(5)),
        |pair| _ = pair.restart(0),
        |pair| _ = pair.restart(1),
    ];
    for setup in [PSK, PINNED, FLEET].map(Setup::new) {
        for (upset, number) in upsets.into_iter().zip(0..) {
            for steps in 0.. {
                let (mut pair, mut left) = (setup.start(steps), steps);
                pair.run_until(secs(1), |_| {
                    left.checked_sub(1).map(|fewer| left = fewer).is_none()
                });
                if pair.epochs() != [None; 2] {
                    break;
                }
                upset(&mut pair);
                assert!(
                    pair.talks_within(9),
                    "{setup:?}: upset {number} after {steps}"
                );
            }
        }
    }
}

#[test]
fn only_the_lost_fragment_is_sent_again() {
    for (number, lost) in (1..=4).flat_map(|number| [(number, 0), (number, 320)]) {
        let mut pair = Setup {
            mtus: [64; 2],
            ..Setup::new(FLEET)
        }
        .start(0);
        let (fragments, mut dropped) = (Rc::new(Cell::new(0)), false);
        let count = fragments.clone();
        pair.lose(move |datagram| {
            let Ok(Packet::Fragment(it)) = Packet::parse(&datagram.bytes) else {
                return false;
            };
            count.set(count.get() + 1);
            (it.number, it.offset) == (number, lost) && !std::mem::replace(&mut dropped, true)
        });
        assert!(pair.talks_within(3));
        // Until the peer has shown that it knows MISSING, the opener's last unit goes beside it.
        assert_eq!(
            fragments.get(),
            25 + 127 + 127 + 25 + 1 + u32::from(number % 2 == 0),
            "{number}"
        );
    }
}

#[test]
fn lost_fragments_are_made_good_beside_a_peer_that_ignores_missing() {
    for (setup, seed) in patterns().zip(0..) {
        let mut pair = Setup {
            mtus: [256; 2],
            ..setup
        }
        .start(seed);
        pair.lose(is_new);
        pair.set_faults(Faults::new().with_loss(0.2));
        assert!(pair.talks_within(60), "{setup:?}");
    }
}

#[test]
fn fragments_shrink_to_what_the_path_carries_in_either_direction() {
    for name in [PSK, "pinned-mlkem768-chacha", FLEET] {
        for (limit, size) in [(576, 548), (300, 256), (100, 64)] {
            for narrow in [&[0, 1][..], &[0], &[1]] {
                let mut pair = Setup::new(name).start(0);
                pair.lose(move |it| {
                    it.bytes.len() > limit && narrow.iter().any(|&side| it.from == address(side))
                });
                pair.run_for(secs(15));
                let events = pair.events(0);
                assert_eq!(
                    events,
                    [Event::Up(pair.setup.suite), Event::PathMtu(size)],
                    "{name} {narrow:?}"
                );
                assert_eq!(
                    pair.node(0).session().unwrap().path_data,
                    usize::from(size) - 28
                );
                pair.rekey(0);
                pair.run_for(secs(3));
                assert_eq!(pair.epochs(), [Some(1); 2]);
            }
        }
    }
}

#[test]
fn a_path_that_narrows_later_is_noticed_by_a_rekey_and_probed_upward_again() {
    for setup in Setup::new("psk-mlkem768-chacha").either_leader() {
        let mut pair = setup.connect(0);
        pair.set_faults(Faults::new().with_mtu(576));
        pair.rekey(0);
        pair.run_for(secs(5));
        assert_eq!(pair.epochs(), [Some(1); 2]);
        pair.run_for(secs(700));
        pair.set_faults(Faults::new());
        pair.run_for(secs(700));
        for side in 0..2 {
            let sizes = pair
                .events(side)
                .into_iter()
                .filter(|it| matches!(it, Event::PathMtu(_)));
            assert_eq!(
                Vec::from_iter(sizes),
                [Event::PathMtu(548), Event::PathMtu(1200)]
            );
        }
    }
}

#[test]
fn a_failed_rekey_is_reported_with_its_likely_cause_at_whichever_node_asked() {
    for setup in Setup::new(PSK).either_leader() {
        for (longest, cause) in [(38, Failure::FragmentsLost), (0, Failure::PeerSilent)] {
            let mut pair = setup.connect(0);
            // No fragment fits in 38 bytes.
            pair.set_faults(Faults::new().with_mtu(longest));
            pair.rekey(0);
            pair.run_for(secs(70));
            let events = pair.events(0);
            assert!(
                events.contains(&Event::RekeyFailed(cause)),
                "{setup:?} {events:?}"
            );
            assert_eq!(events.contains(&Event::Unanswered), longest == 0);
        }
    }
}

#[test]
fn timers_follow_a_long_round_trip() {
    let mut pair = Setup::new(FLEET).start(0);
    pair.set_faults(Faults::new().with_latency(secs(3)));
    let log = pair.record();
    pair.run_for(secs(40));
    let round_trip = pair.node(0).session().unwrap().round_trip;
    assert_eq!(round_trip, Some(secs(6)));
    pair.rekey(0);
    pair.run_for(secs(20));
    // Only HELLO, which goes before anything is known, was sent more than once.
    let count = |kind| log.borrow().iter().filter(|it| it.bytes[0] == kind).count() as u32;
    assert_eq!(
        (count(OPEN), count(FRAG), pair.epochs()),
        (1, 10, [Some(1); 2])
    );
    assert_eq!(pair.node(0).stats().resends, count(HELLO) - 1);
}

#[test]
fn a_fleet_link_comes_up_at_9600_baud_without_a_retransmission() {
    let setup = Setup {
        tune: |config| config.with_medium(Medium::serial(9600)),
        ..Setup::new("fleet-mlkem768-chacha")
    };
    let mut pair = setup.start(0);
    pair.set_medium(Medium::serial(9600));
    pair.run_for(secs(15));
    assert!(pair.talks() && pair.node(0).stats().resends == 0);
}

#[test]
fn on_lora_the_link_comes_up_rekeys_and_never_breaks_the_duty_cycle() {
    for (name, seed) in [(PSK, 0), (PSK, 1), (PSK, 2), (FLEET, 3)] {
        let mut pair = on_lora(name).start(seed);
        pair.set_medium(Medium::LORA);
        pair.set_faults(Faults::new().with_loss(0.1));
        assert!(pair.run_until(secs(12 * 3600), |net| epochs(net) == [Some(0); 2]));
        let (mut sent, mut busy) = (0, 0);
        // Four days of an application that sends far more than the medium allows.
        for _ in 0..4 * 24 * 360 {
            match pair.say(0, b"reading") {
                Ok(()) => sent += 1,
                Err(SendError::Busy) => busy += 1,
                Err(other) => panic!("{other}"),
            }
            pair.run_for(secs(10));
        }
        assert!(busy > sent && pair.heard(1).len() > sent * 8 / 10);
        let stats = pair.node(0).stats();
        assert_eq!(
            (
                stats.sessions,
                stats.rekeys,
                stats.dropped(DropReason::Oversize)
            ),
            (1, 1, 0)
        );
        assert_eq!([0, 1].map(|side| pair.usage(side).refused), [0; 2]);
    }
}

#[test]
fn the_silence_that_a_duty_cycle_asks_for_outlasts_a_short_sleep() {
    let mut pair = on_lora(PSK).start(0);
    pair.run_for(secs(3600));
    pair.say(0, &[0; 80]).unwrap();
    pair.nap(0, secs(10)).unwrap();
    assert_eq!(pair.say(0, b""), Err(SendError::Busy));
    let wait = pair.node(0).ready_at().unwrap() - pair.clock(0);
    assert_eq!(
        (wait + secs(10)).as_secs(),
        Medium::LORA.interval(108).as_secs()
    );
}

#[test]
fn an_old_here_does_not_hide_a_restart() {
    let mut pair = Setup::new(PSK).connect(0);
    // The first probe goes unanswered, so that a QUERY draws a HERE.
    let log = pair.record();
    pair.set_awake(1, false);
    pair.run_for(millis(24_200));
    pair.set_awake(1, true);
    pair.run_for(secs(2));
    let here = log
        .take()
        .into_iter()
        .find(|it| it.bytes[0] == HERE)
        .unwrap();
    pair.restart(1);
    assert!(pair.run_until(secs(30), |_| {
        log.borrow().iter().any(|it| it.bytes[0] == QUERY)
    }));
    pair.inject(here.from, here.to, &here.bytes);
    pair.run_for(secs(1));
    assert_eq!(
        pair.events(0),
        [Event::SessionLost, Event::Up(pair.setup.suite)]
    );
    assert_eq!(pair.node(0).stats().dropped(DropReason::Duplicate), 1);
}

#[test]
fn a_replayed_hello_does_not_take_all_of_a_paced_medium() {
    let mut pair = on_lora(PSK).start(0);
    let log = pair.record();
    pair.run_for(secs(3600));
    let (hello, mut sent) = (log.take().remove(0), 0);
    for _ in 0..3600 {
        pair.inject(hello.from, hello.to, &hello.bytes);
        pair.run_for(secs(1));
        sent += u32::from(pair.say(1, b"command").is_ok());
    }
    assert!(sent > 40, "{sent}");
}

#[test]
fn a_replayed_missing_does_not_keep_an_attempt_alive() {
    let mut pair = on_lora(PSK).start(0);
    let missing = Rc::new(Cell::new(None));
    let kept = missing.clone();
    pair.lose(move |datagram| {
        if datagram.bytes[0] == MISSING && datagram.from == address(1) {
            kept.set(Some(datagram.bytes.clone()));
        }
        datagram.bytes[..4] == [FRAG, 1, 0, 0]
    });
    pair.run_for(secs(1200));
    pair.set_awake(1, false);
    let missing = missing.take().unwrap();
    for _ in 0..150 {
        pair.inject(address(1), address(0), &missing);
        pair.run_for(secs(45));
    }
    assert!(
        pair.events(0)
            .contains(&Event::HandshakeFailed(Failure::NoReply))
    );
}
