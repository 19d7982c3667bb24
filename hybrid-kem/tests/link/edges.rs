//! Rules of `docs/reference/protocol.md` that a link would seem to work without, each at its edge.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use hybrid_kem::fleet::{CredentialError, IssueError, RevocationList};
use hybrid_kem::sim::{Datagram, address};
use hybrid_kem::{DownReason, DropReason, Event, Failure};

use crate::harness::*;
use crate::spy::OPERATIONS;

const HELLO: u8 = 0x01;
const OPEN: u8 = 0x03;
const FRAG: u8 = 0x04;

type Held = Rc<RefCell<Vec<Vec<u8>>>>;

/// Takes the datagrams that `wanted` picks off the network, for the test to deliver.
fn hold(pair: &mut Pair, wanted: impl Fn(&Datagram) -> bool + 'static) -> Held {
    let held = Held::default();
    let kept = held.clone();
    pair.lose(move |datagram| {
        let bytes = wanted(datagram).then(|| datagram.bytes.clone());
        kept.borrow_mut().extend(bytes);
        wanted(datagram)
    });
    held
}

fn hold_from(pair: &mut Pair, side: u32) -> Held {
    hold(pair, move |datagram| datagram.from == address(side))
}

/// Hands a node a datagram from its peer, and lets it answer.
fn give(pair: &mut Pair, side: usize, bytes: &[u8]) -> Result<(), DropReason> {
    let (from, mut bytes) = (address(1 - side as u32), bytes.to_vec());
    let outcome = pair.with_node(side, |link, now| {
        link.handle_datagram(now, from, &mut bytes).map(drop)
    });
    pair.run_for(PASS);
    outcome
}

/// An OPEN and its fragments, from a fresh boot of node 0 that then falls silent.
fn opening(pair: &mut Pair) -> Vec<Vec<u8>> {
    pair.restart(0);
    let held = hold(pair, |datagram| datagram.bytes[0] >= OPEN);
    pair.run_for(millis(20));
    pair.set_awake(0, false);
    held.take()
}

#[test]
fn attempts_that_fail_in_a_row_pause_for_2_4_8_16_and_then_32_intervals() {
    let mut pair = Setup::new(PSK).start(0);
    let sent = hold(&mut pair, |_| true);
    for pause in [1000, 2000, 4000, 8000, 16_000, 16_000] {
        assert!(pair.run_until(secs(31), |net| !net.take_events(0).is_empty()));
        let (failed, _) = (pair.now(), sent.take());
        pair.run_until(secs(30), |_| !sent.borrow().is_empty());
        assert!((millis(pause)..=millis(pause * 5 / 4)).contains(&(pair.now() - failed)));
    }
}

#[test]
fn only_a_messages_last_fragment_draws_the_reply_again_and_not_too_often() {
    let mut pair = Setup {
        mtus: [576; 2],
        ..Setup::new(PSK)
    }
    .start(0);
    let flight = opening(&mut pair);
    let replies = hold_from(&mut pair, 1);
    flight
        .iter()
        .for_each(|bytes| give(&mut pair, 1, bytes).unwrap());
    let reply = replies.take();
    for (wait, fragment, again) in [(249, 2, false), (1, 1, false), (0, 2, true), (0, 2, false)] {
        pair.run_for(millis(wait));
        give(&mut pair, 1, &flight[fragment]).unwrap();
        assert_eq!(replies.take(), if again { &reply[..] } else { &[] });
    }
}

#[test]
fn fragments_keep_a_slot_for_two_minutes_at_most() {
    let mut pair = Setup {
        mtus: [576; 2],
        ..Setup::new(PSK)
    }
    .start(0);
    let flight = opening(&mut pair);
    give(&mut pair, 1, &flight[0]).unwrap();
    for round in 1..=5 {
        pair.run_for(secs(24));
        assert_eq!(give(&mut pair, 1, &flight[1]).is_ok(), round < 5);
    }
    assert_eq!(pair.events(1), [Event::HandshakeFailed(Failure::Stalled)]);
}

#[test]
fn new_bytes_of_a_reply_keep_an_attempt_alive_and_old_ones_do_not() {
    for (pieces, survives) in [([0, 1, 2, 3], true), ([0, 0, 0, 0], false)] {
        let mut pair = Setup {
            mtus: [256; 2],
            ..Setup::new(PSK)
        }
        .start(0);
        let held = hold(&mut pair, |it| it.from == address(1) && it.bytes[0] == FRAG);
        pair.run_for(millis(20));
        let reply = held.take();
        for piece in pieces {
            pair.run_for(secs(20));
            _ = give(&mut pair, 0, &reply[piece]);
        }
        pair.run_for(secs(1));
        assert_eq!(pair.node(0).stats().failures == 0, survives);
    }
}

#[test]
fn with_a_private_root_only_a_later_open_displaces_a_slot_or_follows_a_session() {
    let mut pair = Setup::new(PSK).start(0);
    let [first, second, third] = [(); 3].map(|()| opening(&mut pair));
    assert_eq!(give(&mut pair, 1, &second[0]), Ok(()));
    assert_eq!(give(&mut pair, 1, &first[0]), Err(DropReason::StaleCookie));
    assert_eq!(give(&mut pair, 1, &third[0]), Ok(()));
    assert_eq!(
        give(&mut pair, 1, &second[1]),
        Err(DropReason::UnknownSession)
    );

    pair.restart(0);
    pair.lose(|_| false);
    assert!(pair.talks_within(2));
    assert_eq!(give(&mut pair, 1, &third[0]), Err(DropReason::StaleCookie));
}

#[test]
fn when_both_have_cookies_the_leader_drops_the_open() {
    for setup in (Setup {
        both_dial: true,
        ..Setup::new(PSK)
    })
    .either_leader()
    {
        let mut pair = setup.start(0);
        pair.run_for(millis(100));
        for side in 0..2 {
            let crossed = pair.node(side).stats().dropped(DropReason::Crossed);
            assert_eq!(crossed, u32::from(side == setup.leader()));
            assert_eq!(pair.events(side), [Event::Up(setup.suite)]);
        }
    }
}

#[test]
fn under_a_shared_root_a_strangers_slot_yields_to_a_rekey_and_never_ends_one() {
    for slot_first in [true, false] {
        let setup = Setup::new(PINNED).either_leader()[1];
        let mut pair = setup.connect(0);
        let mut device = pair.restart(0);
        let open = opening(&mut pair).remove(0);
        pair.with_node(0, |link, _| std::mem::swap(link, &mut device));
        if slot_first {
            give(&mut pair, 1, &open).unwrap();
        }
        let sent = hold_from(&mut pair, 1);
        pair.rekey(1);
        pair.run_for(millis(1));
        assert_eq!(sent.take().len(), 1, "INIT");
        assert_eq!(give(&mut pair, 1, &open), Err(DropReason::NoSlot));
        let evicted = pair.events(1) == [Event::HandshakeFailed(Failure::Evicted)];
        assert_eq!(evicted, slot_first);
    }
}

#[test]
fn a_datagram_over_the_mtu_is_dropped_before_its_tag_is_checked() {
    let mut pair = Setup {
        mtus: [576; 2],
        ..Setup::new(PSK)
    }
    .start(0);
    let sent = hold(&mut pair, |it| it.from == address(0) && it.bytes[0] >= FRAG);
    pair.run_for(millis(20));
    let padded = |bytes: &[u8], len: usize| [bytes, &vec![0; len - bytes.len()]].concat();
    let fragments = sent.take();
    assert_eq!(
        give(&mut pair, 1, &padded(&fragments[0], 600)),
        Err(DropReason::Oversize)
    );
    fragments
        .iter()
        .for_each(|bytes| give(&mut pair, 1, bytes).unwrap());
    pair.run_for(millis(20));

    // Once at the slot, and once in the session that CONFIRM brings up.
    let mut record = sent.take().remove(0);
    for _ in 0..2 {
        assert_eq!(
            give(&mut pair, 1, &padded(&record, 577)),
            Err(DropReason::Oversize)
        );
        assert_eq!(
            give(&mut pair, 1, &padded(&record, 576)),
            Err(DropReason::BadTag)
        );
        give(&mut pair, 1, &record).unwrap();
        pair.run_for(millis(20));
        pair.say(0, b"").unwrap();
        record = sent.take().remove(0);
    }
}

#[test]
fn a_slot_takes_only_a_record_of_epoch_0_and_no_longer_than_any_record() {
    let mut pair = Setup {
        mtus: [u16::MAX; 2],
        ..Setup::new(PSK)
    }
    .start(0);
    let held = hold(&mut pair, |datagram| datagram.bytes[0] > FRAG);
    pair.run_for(millis(100));
    let confirm = held.take().remove(0);
    let mut later = confirm.clone();
    later[3] = 1;
    assert_eq!(give(&mut pair, 1, &later), Err(DropReason::UnknownEpoch));
    for (len, reason) in [(16_412, DropReason::BadTag), (16_413, DropReason::Oversize)] {
        let mut long = confirm.clone();
        long.resize(len, 0);
        assert_eq!(give(&mut pair, 1, &long), Err(reason));
    }
    assert_eq!(give(&mut pair, 1, &confirm), Ok(()));
}

#[test]
fn open_goes_again_with_message_1_but_not_with_message_3() {
    for (lost_message, opens) in [(1, 3), (3, 1)] {
        let mut pair = Setup::new(FLEET).start(0);
        let held = Held::default();
        let sent = held.clone();
        pair.lose(move |datagram| {
            sent.borrow_mut().push(datagram.bytes.clone());
            datagram.bytes[..2] == [FRAG, lost_message] || datagram.bytes[0] > FRAG
        });
        pair.run_for(secs(3));
        assert_eq!(pair.node(0).stats().resends, 2);
        assert_eq!(held.take().iter().filter(|it| it[0] == OPEN).count(), opens);
    }
}

#[test]
fn a_sender_probes_after_15_seconds_of_silence_unless_told_not_to() {
    let quiet = Setup {
        tune: |config| {
            config
                .with_sending_probe(false)
                .with_idle_probe(Duration::MAX)
        },
        ..Setup::new(PSK)
    };
    for (setup, silence, probes) in [
        (Setup::new(PSK), 14_999, 0),
        (Setup::new(PSK), 15_000, 1),
        (quiet, 60_000, 0),
    ] {
        let mut pair = setup.connect(0);
        pair.say(1, b"").unwrap();
        pair.run_for(millis(5 + silence));
        let log = pair.record();
        pair.say(0, b"").unwrap();
        pair.run_for(secs(5));
        // The record, and a CONFIRM with its one ACK.
        assert_eq!(log.borrow().len(), 1 + 2 * probes);
    }
}

#[test]
fn a_follower_that_has_freed_its_buffer_keeps_next_and_never_answers_again() {
    let mut pair = Setup::new(PSK).connect(0);
    let inits = hold_from(&mut pair, 0);
    pair.rekey(0);
    pair.run_for(secs(1));
    pair.set_awake(0, false);
    let (mut inits, replies) = (inits.take(), hold_from(&mut pair, 1));
    inits.retain(|bytes| bytes.len() > 100);
    give(&mut pair, 1, &inits[0]).unwrap();
    let (resp, before) = (replies.take().remove(0), OPERATIONS.get());
    pair.run_for(secs(31));
    give(&mut pair, 1, &inits[1]).unwrap();
    assert!(replies.take().is_empty() && OPERATIONS.get() == before);

    pair.lose(|_| false);
    give(&mut pair, 0, &resp).unwrap();
    pair.set_awake(0, true);
    pair.say(0, b"new key").unwrap();
    pair.run_for(secs(1));
    assert_eq!((pair.epochs(), pair.heard(1).len()), ([Some(1); 2], 1));
}

#[test]
fn the_messages_of_an_abandoned_rekey_do_nothing() {
    let mut pair = Setup::new(PSK).either_leader()[1].connect(0);
    let inits = hold_from(&mut pair, 1);
    pair.rekey(1);
    pair.run_for(secs(31));
    let old = inits.take();
    pair.rekey(1);
    pair.run_for(millis(1));
    let (new, replies) = (inits.take().remove(0), hold_from(&mut pair, 0));
    for (init, answered) in [(&old[0], 1), (&new, 2), (&old[1], 2)] {
        give(&mut pair, 0, init).unwrap();
        pair.run_for(millis(if answered == 1 { 1 } else { 251 }));
        pair.set_awake(1, false);
        assert_eq!(replies.borrow().len(), answered);
    }
    pair.events(1);
    for (resp, epoch) in replies.take().iter().zip([0, 2]) {
        give(&mut pair, 1, resp).unwrap();
        pair.with_node(1, |link, now| while link.work(now, &mut rng(1)).unwrap() {});
        assert_eq!(pair.epochs()[1], Some(epoch));
    }
    assert_eq!(pair.node(1).stats().failures, 1, "the abandoned rekey");
}

#[test]
fn a_replaced_session_takes_only_data_for_five_seconds_and_not_past_a_change_of_keys() {
    for reconfigured in [false, true] {
        let mut pair = Setup::new(PSK).connect(0);
        let held = hold_from(&mut pair, 0);
        (0..2).for_each(|_| pair.say(0, b"old").unwrap());
        pair.with_node(0, |link, _| link.close());
        pair.run_for(millis(1));
        let old = held.take();
        pair.lose(|_| false);
        pair.restart(0);
        assert!(pair.run_until(secs(1), |net| net.node(1).stats().sessions == 2));
        if reconfigured {
            let setup = pair.setup;
            pair.with_node(1, |link, _| setup.configure(link, 1, [setup.keys(1)]));
        }
        pair.run_for(millis(4999));
        assert_eq!(give(&mut pair, 1, &old[2]).is_ok(), !reconfigured, "CLOSE");
        assert_eq!(give(&mut pair, 1, &old[0]).is_ok(), !reconfigured);
        pair.run_for(millis(1));
        assert_eq!(give(&mut pair, 1, &old[1]), Err(DropReason::UnknownSession));
        assert!(pair.talks());
    }
}

#[test]
fn a_session_is_dialled_again_at_three_quarters_of_its_age_and_ends_at_all_of_it() {
    let setup = Setup {
        tune: |config| {
            config
                .with_key_age(secs(50), secs(200))
                .with_session_age(secs(400))
        },
        ..Setup::new(PSK)
    };
    let mut pair = setup.connect(0);
    let hellos = hold(&mut pair, |datagram| datagram.bytes[0] == HELLO);
    for second in 1..399 {
        assert_eq!(hellos.borrow().is_empty(), second <= 300, "{second}");
        assert!(pair.talks());
    }
    pair.run_for(secs(2));
    for side in 0..2 {
        assert!(
            pair.events(side)
                .contains(&Event::Down(DownReason::SessionExpired))
        );
    }
}

#[test]
fn a_handshake_under_way_ends_when_its_credential_is_revoked_or_its_keys_go() {
    let setup = Setup::new(FLEET);
    for failure in [
        Failure::Credential(CredentialError::Revoked),
        Failure::KeysRemoved,
    ] {
        let mut pair = setup.start(0);
        pair.lose(|datagram| datagram.bytes[0] > FRAG);
        pair.run_for(millis(100));
        pair.with_node(1, |link, _| match failure {
            Failure::KeysRemoved => setup.configure(link, 1, [Setup::new(PSK).keys(1)]),
            _ => link
                .load_revocations(revocations(0, 1, 0, &[1], &[]))
                .unwrap(),
        });
        pair.run_for(millis(1));
        assert_eq!(pair.events(1), [Event::HandshakeFailed(failure)]);
    }
}

#[test]
fn dialling_again_ends_an_attempt_only_if_the_address_is_new() {
    for (to, attempts) in [(1, 1), (7, 0)] {
        let mut pair = Setup::new(PSK).start(0);
        pair.lose(|_| true);
        pair.run_for(millis(100));
        pair.with_node(0, |link, _| {
            link.dial(address(to)).unwrap();
            assert_eq!(link.endpoint().handshakes(), attempts);
        });
    }
}

#[test]
fn the_key_set_that_worked_is_offered_first_and_one_that_failed_last() {
    let (first, second) = (Setup::new(PSK), Setup::new("psk-mlkem512-aesgcm"));
    let mut pair = first.start(0);
    for side in 0..2 {
        pair.with_node(side, |link, _| {
            first.configure(link, side, [first.keys(side), second.keys(side)])
        });
    }
    pair.lose(|datagram| datagram.bytes[0] == OPEN);
    pair.run_for(millis(30_500));
    pair.lose(|_| false);
    for _ in 0..2 {
        pair.run_for(secs(2));
        assert_eq!(pair.events(0).last(), Some(&Event::Up(second.suite)));
        pair.with_node(1, |link, _| link.close());
    }
}

#[test]
fn a_revocation_list_repeats_no_entry() {
    let list = revocations(0, 1, 0, &[6, 7], &[8.into(), 9.into()]);
    assert!(RevocationList::parse(&list).is_ok());
    // The last bytes of the second serial and of the second id.
    for at in [36, 52] {
        let mut repeated = list.clone();
        repeated[at] -= 1;
        assert!(RevocationList::parse(&repeated).is_err());
    }
    for (serials, ids) in [(&[1, 1][..], &[][..]), (&[], &[1.into(), 1.into()])] {
        let made = ISSUERS[0].revoke(1, 0, serials, ids, &mut [0; 3000], &mut rng(0));
        assert_eq!(made, Err(IssueError::NotAscending));
    }
}
