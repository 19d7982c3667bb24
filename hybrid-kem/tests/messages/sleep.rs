//! Suspending and resuming beside the link.

use std::time::Duration;

use hybrid_kem::Retained;
use hybrid_kem::messages::{Error, Options, Outcome, Resumed};

use crate::harness::*;

/// A device's retained RAM.
pub(crate) struct Ram {
    pub(crate) snapshot: [u8; Retained::LEN],
    pub(crate) more: Vec<u8>,
}

impl Ram {
    pub(crate) fn new(more: usize) -> Self {
        Self {
            snapshot: [0x5a; _],
            more: vec![0x5a; more],
        }
    }

    pub(crate) fn suspend<A: Application>(&mut self, net: &mut Net<A>) -> Result<bool, Error> {
        let mut retained = Retained::uncached(&mut self.snapshot);
        let outcome = net.with_node(DEVICE, |node, now| match &mut node.stack {
            Stack::Device(link, it) => it.suspend_into(link, now, &mut retained, &mut self.more),
            _ => unreachable!(),
        });
        net.set_awake(DEVICE, outcome.is_err());
        outcome
    }

    /// Boots the device afresh with this stack, keeping its application.
    pub(crate) fn resume<A: Application>(
        &mut self,
        net: &mut Net<A>,
        stack: Stack,
        slept: Duration,
    ) -> Resumed {
        let mut retained = Retained::uncached(&mut self.snapshot);
        net.set_awake(DEVICE, true);
        net.with_node(DEVICE, |node, now| {
            node.stack = stack;
            let Stack::Device(link, it) = &mut node.stack else {
                unreachable!()
            };
            it.resume_from(link, now, &mut retained, &mut self.more, slept)
                .unwrap()
        })
    }

    fn nap(&mut self, net: &mut Net, time: Duration) -> Resumed {
        self.suspend(net).unwrap();
        net.run_for(time);
        self.resume(net, Stack::device(256), time)
    }
}

#[test]
fn a_wake_with_one_reading_is_one_datagram_each_way() {
    let (mut net, mut ram) = (pair(256), Ram::new(0));
    on!(net, DEVICE, |it| it.send(b"first")).unwrap();
    settle(&mut net);
    let seen = watch(&mut net, |_| true);
    for _ in 0..200 {
        let resumed = ram.nap(&mut net, secs(5));
        assert_eq!((resumed.session, resumed.messages), (Ok(()), true));
        on!(net, DEVICE, |it| it.send(&[7; 32])).unwrap();
        settle(&mut net);
        let sizes: Vec<_> = seen.take().iter().map(|it| it.bytes.len()).collect();
        assert!(sizes.len() == 2 && sizes[0] + sizes[1] <= 110, "{sizes:?}");
    }
    assert_eq!(log(&net, GATEWAY).taken.len(), 201);
    assert_eq!(log(&net, DEVICE).outcomes, [Outcome::Delivered; 201]);
}

#[test]
fn a_device_that_wakes_gets_all_its_mail_before_it_is_idle() {
    for (seed, count) in (0..40).zip([1, 2, 30].into_iter().cycle()) {
        let mut net = cold_pair(seed, Stack::gateway(1), Stack::device(256));
        net.run_for(secs(2));
        let mut ram = Ram::new(0);
        ram.suspend(&mut net).unwrap();
        let mail: Vec<_> = (0..count).map(|seed| pattern(seed, 90)).collect();
        for message in &mail {
            on!(net, GATEWAY, |it| it.send(message)).unwrap();
        }
        net.run_for(secs(1200));
        net.set_faults(path().with_loss(if seed < 3 { 0.0 } else { 0.2 }));
        ram.resume(&mut net, Stack::device(256), secs(1200));
        net.run_for(millis(1));
        let limit = secs(if seed < 3 { 2 } else { 120 });
        assert!(net.run_until(limit, |net| net.node(DEVICE).is_idle()));
        assert_eq!(log(&net, DEVICE).taken, mail, "seed {seed}");
    }
}

#[test]
fn unanswered_messages_sleep_too_and_outlive_their_session() {
    let (mut net, mut ram) = (pair(256), Ram::new(0));
    net.set_awake(GATEWAY, false);
    let brief = Options::on(APP).with_expiry(net.clock(DEVICE) + secs(3600));
    on!(net, DEVICE, |it| it.send_with(brief, b"stale")).unwrap();
    for reading in [[1; 32], [2; 32], [3; 32]] {
        on!(net, DEVICE, |it| it.send(&reading)).unwrap();
        net.run_for(secs(1));
        assert!(ram.nap(&mut net, secs(60)).messages);
    }
    let resumed = ram.nap(&mut net, secs(100_000));
    assert!(resumed.session.is_err() && resumed.messages);
    net.set_awake(GATEWAY, true);
    settle(&mut net);
    assert_eq!(log(&net, GATEWAY).taken, [[1; 32], [2; 32], [3; 32]]);
    assert_eq!(log(&net, DEVICE).outcomes[0].name(), "expired");
}

#[test]
fn messages_that_do_not_fit_keep_the_device_awake() {
    let mut net = pair(1000);
    on!(net, DEVICE, |it| it.send(&[1; 900])).unwrap();
    assert_eq!(Ram::new(0).suspend(&mut net), Err(Error::SnapshotTooLong));
    let mut ram = Ram::new(2000 + 50 + 2 * 150);
    assert_eq!(ram.suspend(&mut net), Ok(true));
    ram.resume(&mut net, Stack::device(1000), secs(0));
    assert!(ram.more.iter().chain(&ram.snapshot).all(|&byte| byte == 0));
    settle(&mut net);
    assert_eq!(log(&net, GATEWAY).taken, [[1; 900]]);
    assert_eq!(net.node(DEVICE).sessions(), 1);
}

#[test]
fn a_layer_that_loses_its_state_does_not_go_on_in_the_same_session() {
    for damaged in 0..40 {
        let (mut net, mut ram) = (pair(256), Ram::new(1000));
        on!(net, DEVICE, |it| it.send(b"one")).unwrap();
        settle(&mut net);
        ram.suspend(&mut net).unwrap();
        ram.more[damaged] ^= 1;
        let resumed = ram.resume(&mut net, Stack::device(256), secs(0));
        assert_eq!((resumed.session, resumed.messages), (Ok(()), false));
        on!(net, DEVICE, |it| it.send(b"two")).unwrap();
        settle(&mut net);
        assert_eq!(log(&net, GATEWAY).taken, [b"one", b"two"]);
        assert_eq!(net.node(DEVICE).sessions(), 2);
    }
}

#[test]
fn a_snapshot_is_used_once_and_not_over_queued_messages() {
    let (mut net, mut ram) = (pair(256), Ram::new(1000));
    ram.suspend(&mut net).unwrap();
    let (mut busy, mut fresh) = (small(256), link(DEVICE, |it| it));
    busy.send(b"early").unwrap();
    let (now, retained) = (net.now(), &mut Retained::uncached(&mut ram.snapshot));
    let outcome = busy.resume_from(&mut fresh, now, retained, &mut ram.more, secs(0));
    assert_eq!(outcome, Err(Error::AlreadyInUse));

    let copy = ram.more.clone();
    assert!(ram.resume(&mut net, Stack::device(256), secs(0)).messages);
    ram.more = copy;
    assert!(!ram.resume(&mut net, Stack::device(256), secs(0)).messages);
}

#[test]
fn a_layer_that_stays_in_ram_goes_on_when_only_the_link_sleeps() {
    let mut net = pair(256);
    let mut memory = [0; Retained::LEN];
    for reading in [b"a", b"b", b"c"] {
        on!(net, DEVICE, |it| it.send(reading)).unwrap();
        for sleeps in [true, false] {
            net.run_for(millis(10));
            net.with_node(DEVICE, |node, now| {
                let retained = &mut Retained::uncached(&mut memory);
                match &mut node.stack {
                    Stack::Device(link, _) if sleeps => assert!(link.suspend(now, retained)),
                    Stack::Device(link, _) => link.resume(now, retained, millis(10)).unwrap(),
                    _ => unreachable!(),
                }
            });
        }
    }
    settle(&mut net);
    assert_eq!(log(&net, GATEWAY).taken, [b"a", b"b", b"c"]);
    assert_eq!(net.node(DEVICE).sessions(), 1);
}

#[test]
fn a_message_that_was_read_but_not_acknowledged_comes_again_after_sleep() {
    let (mut net, mut ram) = (pair(256), Ram::new(0));
    pause(&mut net, DEVICE, true);
    on!(net, GATEWAY, |it| it.send(b"command")).unwrap();
    net.run_for(secs(1));
    assert!(on!(net, DEVICE, |it| it.read(APP).is_some() && !it.is_idle()));
    ram.nap(&mut net, secs(5));
    pause(&mut net, DEVICE, false);
    settle(&mut net);
    assert_eq!(log(&net, DEVICE).taken, [b"command"]);
}

#[test]
fn repeating_a_call_loses_nothing() {
    let (mut messages, mut link) = (small(256), link(DEVICE, |it| it));
    let (mut memory, now) = ([0; Retained::LEN], hybrid_kem::Instant::ZERO);
    let retained = &mut Retained::uncached(&mut memory);
    messages.send(b"reading").unwrap();
    assert_eq!(messages.suspend(&mut link, now, retained), Ok(false));
    assert_eq!(
        messages.suspend(&mut link, now, retained),
        Err(Error::Suspended)
    );
    assert_eq!(messages.send(b"early"), Err(Error::Suspended));
    for found in [true, false] {
        let resumed = messages.resume(&mut link, now, retained, secs(1)).unwrap();
        assert_eq!((resumed.messages, messages.status().unsettled), (found, 1));
    }
}

#[test]
fn the_link_s_retained_ram_holds_the_outbox_that_the_manual_says() {
    let mut net = cold_pair(1, Stack::gateway(1), Stack::device(256));
    net.run_for(secs(2));
    on!(net, DEVICE, |it| it.send(b"first")).unwrap();
    on!(net, GATEWAY, |it| it.send(b"first")).unwrap();
    settle(&mut net);
    // This device has two channels.
    on!(net, DEVICE, |it| it.send(&[0; 220 - 45 - 12])).unwrap();
    assert_eq!(Ram::new(0).suspend(&mut net), Ok(true));
}
