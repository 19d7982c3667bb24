//! Loss recovery and congestion control, on paths with a bottleneck.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use hybrid_kem::Medium;
use hybrid_kem::messages::{Hub, Messages, Outcome};
use hybrid_kem::sim::{Network, address};

use crate::harness::*;

/// 20 Mbit/s, in bytes a millisecond.
const RATE: f64 = 2500.0;
/// The queue holds one round trip.
const QUEUE_MILLIS: f64 = 50.0;

/// Senders that always have more to send, behind one drop-tail queue.
struct Bottleneck {
    net: Net,
    now: Rc<Cell<u64>>,
    /// Datagrams offered to the queue, and dropped by it.
    counts: Rc<Cell<(u32, u32)>>,
}

impl Bottleneck {
    fn new(seed: u64, senders: usize, loss: f64) -> Self {
        let mut net = Network::new(seed);
        net.set_faults(path());
        net.add(address(0), logging(Stack::gateway(senders)));
        for number in 1..=senders {
            net.add(address(number as u32), logging(Stack::host(number)));
        }
        net.run_for(secs(2));
        net.set_faults(path().with_loss(loss));
        let (now, counts) = (Rc::new(Cell::new(0)), Rc::new(Cell::new((0, 0))));
        let (clock, tally, mut free_at) = (now.clone(), counts.clone(), 0.0_f64);
        net.set_tap(move |datagram| {
            if is_from(datagram, GATEWAY) {
                return vec![Duration::ZERO];
            }
            let wait = (free_at - clock.get() as f64).max(0.0);
            let full = wait > QUEUE_MILLIS;
            tally.set((tally.get().0 + 1, tally.get().1 + u32::from(full)));
            if !full {
                free_at = clock.get() as f64 + wait + datagram.bytes.len() as f64 / RATE;
            }
            Vec::from_iter((!full).then(|| millis(wait as u64)))
        });
        Self { net, now, counts }
    }

    /// Returns each sender's goodput, as a share of the bottleneck.
    fn run(&mut self, senders: &[usize], time: Duration) -> Vec<f64> {
        let mut delivered = vec![0.0; senders.len()];
        for _ in 0..time.as_millis() {
            self.now.set(self.net.now().as_millis());
            for (&number, bytes) in senders.iter().zip(&mut delivered) {
                self.net.with_node(number, |node, _| {
                    *bytes += 16_384.0 * node.app.outcomes.drain(..).count() as f64;
                    with_messages!(&mut node.stack, id(GATEWAY), |it| {
                        while it.send(&[0; 16_384]).is_ok() {}
                    });
                });
            }
            self.net.run_for(millis(1));
            self.net
                .with_node(GATEWAY, |node, _| node.app.taken.clear());
        }
        let capacity = RATE * time.as_millis() as f64;
        delivered.iter().map(|bytes| bytes / capacity).collect()
    }
}

#[test]
fn one_transfer_fills_a_clean_path_without_flooding_it() {
    let mut path = Bottleneck::new(1, 1, 0.0);
    let share = path.run(&[1], secs(6))[0];
    let (offered, dropped) = path.counts.get();
    assert!(share > 0.88, "{share}");
    assert!(dropped < offered / 20, "{dropped} of {offered}");
}

/// Mathis and others (1997) give Reno `1.22 / sqrt(loss)` datagrams a round trip.
#[test]
fn a_lossy_path_gives_what_reno_should_and_no_more() {
    let share = Bottleneck::new(2, 1, 0.02).run(&[1], secs(60))[0];
    println!("{:.2} Mbit/s", 20.0 * share);
    let model = 1.22 / 0.02_f64.sqrt() * 1200.0 / 50.0 / RATE;
    assert!(
        (0.75..1.25).contains(&(share / model)),
        "{share} for {model}"
    );
}

#[test]
fn two_transfers_share_a_bottleneck_fairly() {
    let mut path = Bottleneck::new(3, 2, 0.0);
    path.run(&[1], secs(2));
    path.run(&[1, 2], secs(12));
    let shares = path.run(&[1, 2], secs(16));
    let sum = shares[0] + shares[1];
    assert!(sum > 0.9, "{shares:?}");
    assert!((0.4..0.6).contains(&(shares[0] / sum)), "{shares:?}");
}

#[test]
fn a_path_that_narrows_in_mid_transfer_is_found() {
    for mtu in [64, 200, 700, 1199] {
        let mut net = cold_pair(1, Stack::gateway(1), Stack::host(DEVICE));
        let message = pattern(1, 200_000);
        on!(net, DEVICE, |it| it.send(&message)).unwrap();
        net.run_for(millis(400));
        net.set_faults(path().with_mtu(mtu));
        settle(&mut net);
        assert!(log(&net, GATEWAY).taken == [message], "{mtu}");
    }
}

#[test]
fn heavy_loss_is_not_taken_for_a_narrow_path() {
    let mut net = cold_pair(1, Stack::gateway(1), Stack::host(DEVICE));
    net.run_for(secs(2));
    net.set_faults(path().with_loss(0.2));
    for seed in 0..300 {
        on!(net, DEVICE, |it| it.send(&pattern(seed, 3000))).unwrap();
        settle(&mut net);
    }
    let Stack::Host(link, _) = &net.node(DEVICE).stack else {
        unreachable!()
    };
    let session = link.session().unwrap();
    assert_eq!(session.path_data, session.max_data);
}

#[test]
fn the_smallest_mtu_carries_every_frame() {
    let narrow: Tune = |config| config.with_mtu(hybrid_kem::MIN_MTU);
    let gateway = Stack::Gateway(endpoint(1, narrow), Hub::growing(limits()));
    let device = Stack::Host(link(DEVICE, narrow), Messages::growing(limits()).into());
    let mut net = cold_pair(1, gateway, device);
    net.run_for(secs(5));
    net.set_faults(path().with_loss(0.15).with_jitter(millis(30)));
    for node in [DEVICE, GATEWAY] {
        on!(net, node, |it| it.send(&pattern(5, 9000))).unwrap();
    }
    settle(&mut net);
    for node in [DEVICE, GATEWAY] {
        assert!(log(&net, node).taken == [pattern(5, 9000)]);
        assert_eq!(log(&net, node).outcomes, [Outcome::Delivered]);
    }
}

#[test]
fn a_steady_sender_soon_finds_that_its_peer_has_restarted() {
    let mut net = cold_pair(1, Stack::gateway(1), Stack::host(DEVICE));
    for tick in 0..150 {
        if tick == 50 {
            net.reboot(GATEWAY, logging(Stack::gateway(1)));
        }
        on!(net, DEVICE, |it| it.send(b"reading")).unwrap();
        net.run_for(millis(20));
    }
    assert!(log(&net, GATEWAY).taken.len() >= 90);
}

#[test]
fn a_radio_with_a_duty_cycle_carries_messages_without_needless_resends() {
    let lora: Tune = |config| config.with_medium(Medium::LORA);
    let gateway = Stack::Gateway(endpoint(1, lora), Hub::growing(limits()));
    let mut net = cold_pair(
        1,
        gateway,
        Stack::Device(link(DEVICE, lora), small(600).into()),
    );
    net.set_medium(Medium::LORA);
    assert!(net.run_until(secs(7200), |net| net.node(DEVICE).sessions() == 1));
    for node in [DEVICE, GATEWAY] {
        on!(net, node, |it| it.send(&pattern(6, 500))).unwrap();
    }
    settle(&mut net);
    for node in [DEVICE, GATEWAY] {
        assert_eq!(log(&net, node).taken, [pattern(6, 500)]);
        assert_eq!(on!(net, node, |it| it.status().resends), 0);
    }
    assert_eq!(net.node(DEVICE).sessions(), 1);
}
