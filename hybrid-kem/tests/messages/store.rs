//! State that comes from a store, and may have been rolled back.

use hybrid_kem::messages::{Error, Event, Name, Options, Outcome};

use crate::harness::*;

const MAY_HAVE_ARRIVED: Outcome = Outcome::Expired {
    may_have_arrived: true,
};

/// Has the gateway queue a message under held numbers, and returns the name that it gets.
fn number(net: &mut Net, data: &[u8]) -> Name {
    on!(net, GATEWAY, |it| it
        .hold_numbers(APP)
        .and_then(|()| it.send(data)))
    .unwrap();
    net.run_for(secs(1));
    match net.with_node(GATEWAY, |node, _| node.app.events.pop()) {
        Some(Event::Numbered { name, .. }) => name,
        other => panic!("{other:?}"),
    }
}

/// Restarts the gateway with these messages from its store.
fn restore(net: &mut Net, named: &[(Name, &[u8])]) {
    net.reboot(GATEWAY, logging(Stack::gateway(1)));
    for &(name, data) in named {
        on!(net, GATEWAY, |it| it.send_with(Options::named(name), data)).unwrap();
    }
    on!(net, DEVICE, |it| it.send(b"hello")).unwrap();
}

#[test]
fn a_held_message_is_not_sent_until_its_name_is_stored() {
    let mut net = pair(256);
    let names = [number(&mut net, b"a"), number(&mut net, b"b")];
    assert!(log(&net, DEVICE).taken.is_empty());
    on!(net, GATEWAY, |it| it.release(names[0])).unwrap();
    net.run_for(secs(1));
    assert_eq!(log(&net, DEVICE).taken, [b"a"]);
    let unknown = Name {
        number: 2,
        ..names[1]
    };
    assert_eq!(
        on!(net, GATEWAY, |it| it.release(unknown)),
        Err(Error::UnknownName)
    );
}

#[test]
fn a_restored_sender_settles_its_old_flow_and_numbers_in_a_new_one() {
    let mut net = pair(256);
    let names = [b"a", b"b", b"c"].map(|data| number(&mut net, data));
    on!(net, GATEWAY, |it| it.release(names[2])).unwrap();
    settle(&mut net);
    // The backup is from before "b" was numbered, so its number is free as far as the store knows.
    restore(&mut net, &[(names[0], b"a")]);
    on!(net, GATEWAY, |it| it.send(b"new")).unwrap();
    settle(&mut net);
    assert_eq!(log(&net, DEVICE).taken, [&b"a"[..], b"b", b"c", b"new"]);
    assert_eq!(log(&net, GATEWAY).outcomes, [Outcome::Delivered; 2]);
    assert!(log(&net, GATEWAY).events.contains(&Event::PeerIsAhead(APP)));
}

#[test]
fn a_rollback_cannot_turn_a_refusal_into_a_delivery() {
    let mut net = pair(256);
    pause(&mut net, DEVICE, true);
    let names = [b"no", b"ok"].map(|data| number(&mut net, data));
    on!(net, GATEWAY, |it| it.release(names[1])).unwrap();
    net.run_for(secs(1));
    on!(net, DEVICE, |it| it.refuse(names[0])).unwrap();
    pause(&mut net, DEVICE, false);
    settle(&mut net);
    restore(&mut net, &[(names[0], b"no"), (names[1], b"ok")]);
    settle(&mut net);
    let outcomes = [MAY_HAVE_ARRIVED, Outcome::Delivered];
    assert_eq!(log(&net, GATEWAY).outcomes, outcomes);
    assert_eq!(log(&net, DEVICE).taken, [b"ok"]);
}

#[test]
fn named_messages_come_first_and_in_order() {
    let mut messages = small(256);
    let named = |flow, number| {
        let channel = APP;
        Options::named(Name {
            flow,
            channel,
            number,
        })
    };
    messages.send_with(named(9, 5), b"").unwrap();
    for wrong in [named(9, 5), named(9, 7), named(8, 6), named(0, 6)] {
        assert_eq!(messages.send_with(wrong, b""), Err(Error::OutOfOrder));
    }
    messages.send(b"").unwrap();
    assert_eq!(messages.send_with(named(9, 6), b""), Err(Error::OutOfOrder));
}

#[test]
fn a_stored_mark_keeps_a_restart_from_taking_a_message_twice() {
    let mut net = pair(256);
    pause(&mut net, GATEWAY, true);
    on!(net, DEVICE, |it| it.send(b"stored")).unwrap();
    on!(net, DEVICE, |it| it.send(b"not stored")).unwrap();
    net.run_for(secs(1));
    let mark = on!(net, GATEWAY, |it| it.read(APP).unwrap().mark);

    // The store is slow, and the device comes back first.
    net.reboot(GATEWAY, logging(Stack::gateway(1)));
    on!(net, GATEWAY, |it| it.reload());
    assert!(net.run_until(secs(600), |net| net.node(GATEWAY).sessions() == 1));
    net.run_for(secs(1));
    on!(net, GATEWAY, |it| it.restore_mark(APP, mark)).unwrap();
    on!(net, GATEWAY, |it| it.reloaded());
    settle(&mut net);
    assert_eq!(log(&net, GATEWAY).taken, [b"not stored"]);
    assert_eq!(log(&net, DEVICE).outcomes, [Outcome::Delivered; 2]);
    assert_eq!(log(&net, DEVICE).events, []);
}

#[test]
fn mail_that_is_still_in_the_store_keeps_the_device_awake() {
    let mut net = pair(256);
    on!(net, GATEWAY, |it| it.set_more_waiting(true));
    on!(net, DEVICE, |it| it.send(b"reading")).unwrap();
    net.run_for(secs(10));
    assert!(!net.node(DEVICE).is_idle());
    on!(net, GATEWAY, |it| it.set_more_waiting(false));
    net.run_for(millis(30));
    assert!(net.node(DEVICE).is_idle());
}

#[test]
fn a_store_learns_whether_the_peer_is_ahead_of_it() {
    for (known, is_ahead) in [(0, true), (1, false)] {
        let mut net = pair(256);
        let names = [b"a", b"b"].map(|data| number(&mut net, data));
        on!(net, GATEWAY, |it| it.release(names[1])).unwrap();
        settle(&mut net);
        restore(&mut net, &[]);
        on!(net, GATEWAY, |it| it.restore_flow(names[known])).unwrap();
        on!(net, GATEWAY, |it| it.send(b"c")).unwrap();
        settle(&mut net);
        let events = &log(&net, GATEWAY).events;
        assert_eq!(events.contains(&Event::PeerIsAhead(APP)), is_ahead);
    }
}

#[test]
fn a_crash_before_an_outcome_is_stored_does_not_repeat_the_message() {
    let mut net = pair(256);
    let name = number(&mut net, b"once");
    for _ in 0..2 {
        restore(&mut net, &[(name, b"once")]);
        on!(net, GATEWAY, |it| it
            .hold_numbers(APP)
            .and_then(|()| it.send(b"next")))
        .unwrap();
        net.run_for(secs(60));
        assert_eq!(log(&net, GATEWAY).outcomes, [Outcome::Delivered]);
        let is_name = |event: &Event| matches!(event, Event::Numbered { .. });
        assert!(log(&net, GATEWAY).events.iter().any(is_name));
    }
    assert_eq!(log(&net, DEVICE).taken, [b"once"]);
}
