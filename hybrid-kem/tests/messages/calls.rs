//! Each call and each outcome, as an application meets them.

use hybrid_kem::messages::{ChannelId, Error, Event, OUTBOX_OVERHEAD, Options, Outcome, Refusal};

use crate::harness::*;

const DELIVERED: Outcome = Outcome::Delivered;

fn expired(may_have_arrived: bool) -> Outcome {
    Outcome::Expired { may_have_arrived }
}

#[test]
fn a_message_queued_before_the_link_is_up_is_delivered() {
    let mut net = cold_pair(1, Stack::gateway(1), Stack::device(256));
    on!(net, DEVICE, |it| it.send(b"up")).unwrap();
    on!(net, GATEWAY, |it| it.send(b"down")).unwrap();
    settle(&mut net);
    assert_eq!(log(&net, GATEWAY).taken, [b"up"]);
    assert_eq!(log(&net, DEVICE).taken, [b"down"]);
    for node in [GATEWAY, DEVICE] {
        assert_eq!(log(&net, node).outcomes, [DELIVERED]);
        let status = on!(net, node, |it| it.status());
        assert_eq!((status.unsettled, status.peer_waiting), (0, Some(false)));
    }
    assert_eq!(on!(net, GATEWAY, |it| it.status().delivered_bytes), 4);
}

#[test]
fn messages_of_every_size_keep_their_bounds() {
    let mut net = cold_pair(1, Stack::gateway(1), Stack::host(DEVICE));
    let sizes = (0..300).chain([1160, 1172, 16_383, 16_384, 70_000, 1 << 20]);
    let messages: Vec<_> = sizes.map(|len| pattern(len as u32, len)).collect();
    for message in &messages {
        while on!(net, DEVICE, |it| it.send(message)) == Err(Error::Full) {
            net.run_for(millis(50));
        }
    }
    settle(&mut net);
    assert!(log(&net, GATEWAY).taken == messages);
}

#[test]
fn plain_records_pass_beside_messages() {
    let mut net = pair(256);
    on!(net, DEVICE, |it| it.send(b"message")).unwrap();
    net.send(DEVICE, id(GATEWAY), b"record").unwrap();
    settle(&mut net);
    assert_eq!(net.take_data(GATEWAY), [(id(DEVICE), b"record".to_vec())]);
    assert_eq!(log(&net, GATEWAY).taken, [b"message"]);
}

#[test]
fn an_outbox_says_whether_waiting_would_help() {
    let mut net = pair(100);
    let most = 100 - OUTBOX_OVERHEAD;
    on!(net, DEVICE, |it| {
        assert_eq!(it.room(APP), Some(most));
        assert_eq!(it.send(&vec![0; most + 1]), Err(Error::TooLong));
        assert_eq!(it.send(&vec![0; most]).unwrap().serial, 0);
        assert_eq!((it.room(APP), it.send(b"")), (None, Err(Error::Full)));
        let elsewhere = Options::on(ChannelId::ENTROPY);
        assert_eq!(it.send_with(elsewhere, b""), Err(Error::NoChannel));
        assert_eq!(it.write(APP, 0, b"x"), Err(Error::NotWriting));
    });
    settle(&mut net);
    assert_eq!(on!(net, DEVICE, |it| it.send(b"")).unwrap().serial, 1);
}

#[test]
fn a_message_is_not_delivered_until_it_is_taken() {
    let mut net = pair(256);
    pause(&mut net, GATEWAY, true);
    on!(net, DEVICE, |it| it.send(b"one")).unwrap();
    on!(net, DEVICE, |it| it.send(b"two")).unwrap();
    net.run_for(secs(100));
    let names = [(); 2].map(|()| on!(net, GATEWAY, |it| it.read(APP).unwrap().name));
    net.run_for(secs(100));
    assert_eq!(log(&net, DEVICE).outcomes, []);
    for (count, name) in (1..).zip(names) {
        on!(net, GATEWAY, |it| it.acknowledge(name)).unwrap();
        net.run_for(millis(30));
        assert_eq!(log(&net, DEVICE).outcomes, vec![DELIVERED; count]);
    }
    let mut unread = names[1];
    unread.number += 1;
    let refused = on!(net, GATEWAY, |it| it.acknowledge(unread));
    assert_eq!(refused, Err(Error::UnknownName));
}

#[test]
fn a_reader_that_pauses_stops_the_sender_and_loses_nothing() {
    let mut net = pair(256);
    pause(&mut net, DEVICE, true);
    let messages: Vec<_> = (0..200).map(|seed| pattern(seed, 100)).collect();
    for message in &messages {
        on!(net, GATEWAY, |it| it.send(message)).unwrap();
    }
    let seen = watch(&mut net, |_| true);
    net.run_for(secs(600));
    assert_eq!(on!(net, DEVICE, |it| it.status().unread), 256);
    let sent = seen.borrow().len();
    assert!(sent < 300, "{sent} datagrams while stopped");
    pause(&mut net, DEVICE, false);
    settle(&mut net);
    assert_eq!(log(&net, DEVICE).taken, messages);
    assert_eq!(on!(net, GATEWAY, |it| it.status().resends), 0);
}

#[test]
fn a_mark_that_is_lost_is_asked_for_again() {
    let mut net = pair(256);
    pause(&mut net, GATEWAY, true);
    on!(net, DEVICE, |it| it.send(b"one")).unwrap();
    net.run_for(secs(5));
    net.set_faults(path().with_loss(1.0));
    pause(&mut net, GATEWAY, false);
    net.run_for(millis(1));
    net.set_faults(path());
    settle(&mut net);
    assert_eq!(log(&net, DEVICE).outcomes, [DELIVERED]);
}

#[test]
fn an_unread_channel_does_not_hold_up_another() {
    let mut net = pair(256);
    let image = pattern(1, 100_000);
    on!(net, GATEWAY, |it| it
        .send_with(Options::on(UPDATES), &image))
    .unwrap();
    net.run_for(secs(1));
    on!(net, GATEWAY, |it| it.send(b"command")).unwrap();
    net.run_for(millis(200));
    assert_eq!(log(&net, DEVICE).taken, [b"command"]);
    assert_eq!(log(&net, GATEWAY).outcomes, [DELIVERED]);
}

#[test]
fn an_image_is_read_in_pieces_across_sessions() {
    let mut net = pair(256);
    let (image, mut flash) = (pattern(1, 20_000), Vec::new());
    on!(net, GATEWAY, |it| it
        .send_with(Options::on(UPDATES), &image))
    .unwrap();
    net.set_faults(path().with_loss(0.1));
    for round in 0.. {
        net.run_for(millis(20));
        let last = on!(net, DEVICE, |it| it.read_piece(UPDATES, 100).and_then(
            |piece| {
                assert_eq!((piece.offset as usize, piece.len), (flash.len(), 20_000));
                flash.extend(piece.data);
                piece.is_last().then_some(piece.name)
            }
        ));
        if let Some(name) = last {
            on!(net, DEVICE, |it| it.acknowledge(name)).unwrap();
            break;
        } else if round == 100 {
            let fresh = link(DEVICE, |it| it);
            net.with_node(DEVICE, |node, _| match &mut node.stack {
                Stack::Device(link, _) => *link = fresh,
                _ => unreachable!(),
            });
        }
        assert!(round < 10_000);
    }
    settle(&mut net);
    assert_eq!((flash, net.node(DEVICE).sessions()), (image, 2));
    assert_eq!(log(&net, GATEWAY).outcomes, [DELIVERED]);
}

#[test]
fn a_message_longer_than_the_outbox_starts_over_for_a_receiver_that_restarts() {
    let mut net = pair(256);
    let report = pattern(2, 30_000);
    net.with_node(DEVICE, |node, _| node.app.source = report.clone());
    on!(net, DEVICE, |it| it.begin(Options::on(APP), 30_000)).unwrap();
    assert_eq!(on!(net, DEVICE, |it| it.send(b"")), Err(Error::Full));
    net.run_for(secs(3));
    let reached = *log(&net, DEVICE).offsets.last().unwrap();
    assert!((1000..29_000).contains(&reached), "{reached}");
    // A piece at another offset is not taken, so it cannot be spliced in.
    assert!(on!(net, DEVICE, |it| it.write(APP, 1, b"stray")).unwrap() >= reached);

    net.reboot(GATEWAY, logging(Stack::gateway(1)));
    settle(&mut net);
    assert!(log(&net, GATEWAY).taken == [report]);
    let starts = log(&net, DEVICE).offsets.iter().filter(|&&at| at == 0);
    assert_eq!(starts.count(), 2);
    assert_eq!(log(&net, DEVICE).outcomes, [DELIVERED]);
}

#[test]
fn refusals_give_their_reason_and_the_channel_goes_on() {
    let mut net = pair(128);
    pause(&mut net, DEVICE, true);
    for message in [&[1; 127][..], &[2; 128], b"declined", b"last"] {
        on!(net, GATEWAY, |it| it.send(message)).unwrap();
    }
    net.run_for(secs(1));
    assert_eq!(on!(net, DEVICE, |it| it.take().unwrap().data.len()), 127);
    net.run_for(secs(1));
    let name = on!(net, DEVICE, |it| it.peek(APP).unwrap().name);
    on!(net, DEVICE, |it| it.refuse(name)).unwrap();
    pause(&mut net, DEVICE, false);
    settle(&mut net);
    let [long, declined] = [Refusal::TooLong, Refusal::Declined].map(Outcome::Refused);
    let outcomes = [DELIVERED, long, declined, DELIVERED];
    assert_eq!(log(&net, GATEWAY).outcomes, outcomes);
    assert_eq!(log(&net, DEVICE).taken, [b"last"]);
    let is_gap = |event: &Event| matches!(event, Event::Gap { .. });
    assert!(!log(&net, DEVICE).events.iter().any(is_gap));
}

#[test]
fn a_channel_that_the_peer_lacks_refuses_its_messages() {
    let one_way = hybrid_kem::messages::Messages::with_channels([
        hybrid_kem::messages::Buffers::new(APP, lend(64), &mut []),
        hybrid_kem::messages::Buffers::new(ChannelId::ENTROPY, lend(64), lend(64)),
    ]);
    let device = Stack::Device(link(DEVICE, |it| it), one_way.into());
    let mut net = cold_pair(1, Stack::gateway(1), device);
    for channel in [APP, UPDATES, UPDATES] {
        on!(net, GATEWAY, |it| it.send_with(Options::on(channel), b"x")).unwrap();
    }
    settle(&mut net);
    let refused = Outcome::Refused(Refusal::NoChannel);
    assert_eq!(log(&net, GATEWAY).outcomes, [refused; 3]);
}

#[test]
fn an_expiry_says_whether_the_message_was_sent_and_leaves_a_gap() {
    let mut net = pair(256);
    on!(net, DEVICE, |it| it.send(b"first")).unwrap();
    settle(&mut net);
    net.set_faults(path().with_loss(1.0));
    let soon = Options::on(APP).with_expiry(net.clock(DEVICE) + secs(2));
    on!(net, DEVICE, |it| it.send_with(soon, b"sent")).unwrap();
    net.run_for(millis(1999));
    assert_eq!(log(&net, DEVICE).outcomes, [DELIVERED]);
    net.run_for(millis(2));
    on!(net, DEVICE, |it| it.send_with(soon, b"too late")).unwrap();
    on!(net, DEVICE, |it| it.send(b"last")).unwrap();
    net.set_faults(path());
    settle(&mut net);
    let outcomes = [DELIVERED, expired(true), expired(false), DELIVERED];
    assert_eq!(log(&net, DEVICE).outcomes, outcomes);
    assert_eq!(log(&net, GATEWAY).taken, [&b"first"[..], b"last"]);
    let (channel, missed) = (APP, 1);
    assert_eq!(
        log(&net, GATEWAY).events[1..],
        [Event::Gap { channel, missed }]
    );
}

#[test]
fn messages_expire_and_can_be_cancelled_with_no_peer_at_all() {
    let mut net = cold_pair(1, Stack::gateway(1), Stack::device(256));
    net.set_awake(GATEWAY, false);
    let soon = Options::on(APP).with_expiry(net.clock(DEVICE) + secs(7));
    on!(net, DEVICE, |it| it.send_with(soon, b"a")).unwrap();
    on!(net, DEVICE, |it| it.begin(Options::on(APP), 5000)).unwrap();
    net.with_node(DEVICE, |node, _| node.app.source = vec![0; 5000]);
    net.run_for(secs(8));
    assert_eq!(log(&net, DEVICE).outcomes, [expired(false)]);
    on!(net, DEVICE, |it| it.cancel(APP));
    net.run_for(millis(1));
    assert_eq!(log(&net, DEVICE).outcomes, [expired(false); 2]);
    assert_eq!(
        on!(net, DEVICE, |it| it.room(APP)),
        Some(256 - OUTBOX_OVERHEAD)
    );
}

#[test]
fn both_ends_learn_that_the_receiver_lost_its_place() {
    let mut net = pair(256);
    on!(net, DEVICE, |it| it.send(b"one")).unwrap();
    settle(&mut net);
    net.reboot(GATEWAY, logging(Stack::gateway(1)));
    on!(net, DEVICE, |it| it.send(b"two")).unwrap();
    settle(&mut net);
    assert_eq!(log(&net, GATEWAY).taken, [b"two"]);
    assert_eq!(log(&net, DEVICE).events, [Event::PeerLostPlace(APP)]);
    let (channel, first) = (APP, 1);
    assert_eq!(
        log(&net, GATEWAY).events,
        [Event::NewFlow { channel, first }]
    );
}

#[test]
fn a_peer_without_the_layer_is_an_error_and_no_reason_to_dial() {
    let plain = Stack::Plain(endpoint(1, |it| it));
    let mut net = cold_pair(1, plain, Stack::device(256));
    on!(net, DEVICE, |it| it.send(b"reading")).unwrap();
    let seen = watch(&mut net, |_| true);
    net.run_for(secs(600));
    let refused = Outcome::Refused(Refusal::PeerLacksMessages);
    assert_eq!(log(&net, DEVICE).outcomes, [refused]);
    assert_eq!(log(&net, DEVICE).events, [Event::PeerLacksMessages]);
    assert_eq!(
        on!(net, DEVICE, |it| it.send(b"")),
        Err(Error::PeerLacksMessages)
    );
    assert_eq!(net.node(DEVICE).sessions(), 1);
    assert_eq!(net.take_data(GATEWAY), []);
    assert!(seen.borrow().iter().all(|it| it.bytes[0] != FRAMES));
}

#[test]
fn dropping_every_message_record_does_not_pass_for_a_peer_without_the_layer() {
    let mut net = cold_pair(1, Stack::gateway(1), Stack::device(256));
    watch(&mut net, |datagram| datagram.bytes[0] != FRAMES);
    on!(net, DEVICE, |it| it.send(b"up")).unwrap();
    on!(net, GATEWAY, |it| it.send(b"down")).unwrap();
    net.run_for(secs(900));
    assert!(log(&net, DEVICE).outcomes.is_empty() && log(&net, GATEWAY).outcomes.is_empty());
    watch(&mut net, |_| true);
    settle(&mut net);
    assert_eq!(log(&net, DEVICE).outcomes, [DELIVERED]);
    assert_eq!(log(&net, GATEWAY).outcomes, [DELIVERED]);
}

#[test]
fn an_expired_message_is_not_resent_behind_one_that_never_expires() {
    let mut net = pair(256);
    on!(net, GATEWAY, |it| it.send(b"first")).unwrap();
    settle(&mut net);
    net.set_faults(path().with_loss(1.0));
    let soon = Options::on(APP).with_expiry(net.clock(GATEWAY) + secs(5));
    on!(net, GATEWAY, |it| it.send(b"lasting")).unwrap();
    on!(net, GATEWAY, |it| it.send_with(soon, b"open the valve")).unwrap();
    net.run_for(secs(10));
    net.set_faults(path());
    settle(&mut net);
    assert_eq!(log(&net, DEVICE).taken, [&b"first"[..], b"lasting"]);
    assert_eq!(
        log(&net, GATEWAY).outcomes,
        [DELIVERED, DELIVERED, expired(true)]
    );
}

#[test]
fn messages_for_one_peer_do_not_go_to_the_next() {
    let mut net = cold_pair(1, Stack::gateway(1), Stack::device(256));
    net.set_awake(GATEWAY, false);
    on!(net, DEVICE, |it| it.send(b"private")).unwrap();
    net.run_for(secs(1));
    net.with_node(DEVICE, |node, _| {
        let Stack::Device(link, _) = &mut node.stack else {
            unreachable!()
        };
        let (config, other) = (
            hybrid_kem::Config::new(id(DEVICE)),
            hybrid_kem::Peer::accept(id(9)),
        );
        link.configure(config, other, keys(9)).unwrap();
    });
    net.run_for(secs(1));
    assert_eq!(log(&net, DEVICE).outcomes, [expired(false)]);
}
