//! Sleep, suspension and power cuts. The spy fails any test in which a nonce repeats.

use hybrid_kem::sim::address;
use hybrid_kem::wire::Packet;
use hybrid_kem::{DownReason, DropReason, Event, ResumeError, Retained, Root, SendError};

use crate::harness::*;

type Memory = [u8; Retained::LEN];

fn suspend(pair: &mut Pair, side: usize) -> Memory {
    let mut memory = [0xa5; Retained::LEN];
    pair.with_node(side, |link, now| {
        link.suspend(now, &mut Retained::new(&mut memory))
    });
    assert_eq!(pair.say(side, b""), Err(SendError::NotConnected));
    pair.set_awake(side, false);
    memory
}

/// Wakes through a reset, with the clock back at zero.
fn wake(pair: &mut Pair, side: usize, memory: &mut Memory, slept: u64) -> Result<(), ResumeError> {
    pair.run_for(secs(slept));
    pair.restart(side);
    let outcome = pair.with_node(side, |link, now| {
        link.resume(now, &mut Retained::new(memory), secs(slept))
    });
    assert_eq!(*memory, [0; Retained::LEN]);
    outcome
}

#[test]
fn a_sensor_sleeps_for_most_of_a_day_on_one_handshake_behind_a_changing_nat() {
    for setup in [Setup::new(PSK), Setup::new(FLEET)]
        .into_iter()
        .flat_map(Setup::either_leader)
    {
        let mut pair = setup.connect(0);
        for round in 0..100 {
            let mut memory = suspend(&mut pair, 0);
            wake(&mut pair, 0, &mut memory, 600).unwrap();
            pair.move_to(0, address(10 + round));
            pair.say(0, b"reading").unwrap();
            pair.run_for(millis(1));
            assert!(pair.run_until(secs(1), |net| net.node(0).is_idle()));
            pair.run_for(millis(10));
            assert_eq!(pair.heard(1), [b"reading"]);
        }
        let stats = pair.node(1).stats();
        assert!(stats.sessions == 1 && stats.rekeys >= 25, "{stats:?}");
    }
}

#[test]
fn a_node_may_suspend_in_any_state_for_less_or_more_than_the_keys_life() {
    for setup in Setup::new(PSK).either_leader() {
        for (side, slept) in [
            (0, 20),
            (0, 3600),
            (0, 5 * 3600),
            (1, 20),
            (1, 3600),
            (1, 5 * 3600),
        ] {
            for steps in 0.. {
                let mut pair = setup.start(steps.into());
                if !pair.run_to_state(1 - setup.leader(), steps) {
                    break;
                }
                let up = pair.epochs()[side].is_some();
                let mut memory = suspend(&mut pair, side);
                let expected = match (up, slept < 4 * 3600) {
                    (false, _) => Err(ResumeError::Empty),
                    (true, false) => Err(ResumeError::Ended(DownReason::KeyExpired)),
                    (true, true) => Ok(()),
                };
                assert_eq!(wake(&mut pair, side, &mut memory, slept), expected);
                // A sleeper that dials is back at once; one that is dialled waits for the next try.
                let bound = if side == 0 { 3 } else { 50 };
                assert!(
                    pair.talks_within(bound),
                    "{setup:?}: node {side} after {steps} for {slept} s"
                );
            }
        }
    }
}

#[test]
fn a_node_that_merely_stops_sends_nothing_under_an_expired_key() {
    for setup in Setup::new(PSK).either_leader() {
        for steps in 0.. {
            let mut pair = setup.start(0);
            if !pair.run_to_state(1, steps) {
                break;
            }
            pair.set_awake(0, false);
            pair.run_for(secs(5 * 3600));
            let log = pair.record();
            // Even if the firmware sends before it runs the timers.
            pair.with_node(0, |link, now| {
                let mut out = [0; 1200];
                assert_eq!(
                    link.seal(now, b"stale", &mut out),
                    Err(SendError::NotConnected)
                );
                while let Some(transmit) = link.poll_transmit(now, &mut out).unwrap() {
                    assert!(!matches!(
                        Packet::parse(&out[..transmit.len]),
                        Ok(Packet::Record(_))
                    ));
                }
            });
            pair.set_awake(0, true);
            assert!(pair.talks_within(4));
            assert!(matches!(
                Packet::parse(&log.borrow()[0].bytes),
                Ok(Packet::Hello(_))
            ));
        }
    }
}

/// Power fails after each byte that suspending writes and each byte that resuming erases. Whatever
/// is left in memory, the node then boots, sends, loses power again without suspending, and boots.
#[test]
fn no_power_cut_repeats_a_nonce() {
    let mut pair = Setup::new(PSK).connect(0);
    let mut resumed = 0;
    for (cut, erasing) in (0..=Retained::LEN).flat_map(|cut| [(cut, false), (cut, true)]) {
        let mut memory = suspend(&mut pair, 0);
        let whole = memory;
        if erasing {
            &mut memory[..cut]
        } else {
            &mut memory[cut..]
        }
        .fill(0);
        let intact = memory == whole;
        assert_eq!(wake(&mut pair, 0, &mut memory, 1).is_ok(), intact);
        resumed += usize::from(intact);
        assert!(pair.talks_within(2));
        if intact {
            assert_eq!(wake(&mut pair, 0, &mut memory, 1), Err(ResumeError::Empty));
            assert!(pair.talks_within(2));
        }
    }
    assert!(resumed >= 2);
}

#[test]
#[should_panic = "a nonce repeats"]
fn copying_a_snapshot_is_the_mistake_that_the_spy_would_catch() {
    let mut pair = Setup::new(PSK).connect(0);
    let memory = suspend(&mut pair, 0);
    for mut copy in [memory; 2] {
        wake(&mut pair, 0, &mut copy, 1).unwrap();
        pair.say(0, b"x").unwrap();
    }
}

#[test]
fn the_replay_window_and_a_pending_rekey_survive_the_sleep() {
    let mut pair = Setup::new(PSK).connect(0);
    let log = pair.record();
    assert!(pair.talks());
    pair.lose(|_| true);
    pair.rekey(0);
    let mut memory = suspend(&mut pair, 0);
    wake(&mut pair, 0, &mut memory, 60).unwrap();
    pair.lose(|_| false);
    let mut old = log.take().remove(1).bytes;
    let outcome = pair.with_node(0, |link, now| {
        link.handle_datagram(now, address(1), &mut old)
    });
    assert_eq!(outcome, Err(DropReason::Replayed));
    assert!(pair.talks());
    assert!(matches!(
        pair.events(0)[..],
        [Event::Rekeyed { epoch: 1, .. }]
    ));
}

#[test]
fn a_damaged_snapshot_or_one_for_other_keys_gives_nothing() {
    let setup = Setup::new(PSK);
    let memory = suspend(&mut setup.connect(0), 0);
    let resume = |link: &mut Node, mut memory: Memory| {
        link.resume(Default::default(), &mut Retained::new(&mut memory), secs(1))
    };
    let mut link = setup.node(0);
    for at in 0..Retained::LEN {
        let mut damaged = memory;
        damaged[at] ^= 0x10;
        assert!(resume(&mut link, damaged).is_err() && link.session().is_none());
    }
    assert_eq!(
        resume(&mut setup.node(1), memory),
        Err(ResumeError::KeysRemoved)
    );
    let mut rekeyed = setup.node(0);
    setup.configure(
        &mut rekeyed,
        0,
        [key_set(
            setup.suite,
            &Root::private(&[1; 32]).unwrap(),
            1.into(),
            2.into(),
        )],
    );
    assert_eq!(resume(&mut rekeyed, memory), Err(ResumeError::KeysRemoved));
    assert_eq!(
        (resume(&mut link, memory), resume(&mut link, memory)),
        (Ok(()), Err(ResumeError::AlreadyUp))
    );
}

#[test]
fn a_peer_that_is_revoked_during_a_sleep_does_not_resume() {
    let revoked = hybrid_kem::fleet::CredentialError::Revoked;
    // The gateway revokes a sleeping device, and restarts with the list.
    let mut pair = Setup::new(FLEET).connect(0);
    let mut memory = suspend(&mut pair, 0);
    let list = revocations(0, 1, 0, &[1], &[]);
    pair.with_node(1, |link, _| link.load_revocations(list.clone()))
        .unwrap();
    wake(&mut pair, 0, &mut memory, 600).unwrap();
    assert_eq!(
        pair.events(1),
        [Event::Down(DownReason::Credential(revoked))]
    );
    for _ in 0..2 {
        assert!(!pair.talks_within(100));
        assert_eq!(pair.node(1).stats().records_received, 0);
        assert!(
            pair.events(1)
                .contains(&Event::HandshakeFailed(hybrid_kem::Failure::Credential(
                    revoked
                )))
        );
        pair.restart(1);
        pair.with_node(1, |link, _| link.load_revocations(list.clone()))
            .unwrap();
    }

    // The device wakes with a list that revokes its gateway.
    let mut pair = Setup::new(FLEET).connect(0);
    let mut memory = suspend(&mut pair, 0);
    let mut link = pair.setup.node(0);
    link.load_revocations(revocations(0, 1, 0, &[2], &[]))
        .unwrap();
    let outcome = link.resume(Default::default(), &mut Retained::new(&mut memory), secs(1));
    assert_eq!(
        (outcome, link.session().is_none()),
        (
            Err(ResumeError::Ended(DownReason::Credential(revoked))),
            true
        )
    );
}

#[test]
fn a_link_that_stays_in_ram_follows_a_clock_that_starts_again() {
    let mut pair = Setup::new(PSK).connect(0);
    pair.run_for(secs(1000));
    let mut memory = suspend(&mut pair, 0);
    let same = pair.restart(0);
    pair.reboot(0, same);
    pair.with_node(0, |link, now| {
        link.resume(now, &mut Retained::new(&mut memory), secs(0))
    })
    .unwrap();
    pair.run_for(secs(900));
    assert!(pair.talks() && pair.epochs() == [Some(1); 2]);
}
