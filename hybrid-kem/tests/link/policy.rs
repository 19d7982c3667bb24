//! What a link tells a policy of the user's own, and when it asks.

use hybrid_kem::sim::{Network, address};
use hybrid_kem::{
    Config, DropReason, Instant, Link, NodeId, OVERHEAD, Observation, Peer, RekeyPolicy,
    RekeyReason,
};

use crate::harness::*;
use crate::spy::Watched;

/// Notes what it is told, and wants a tick 100 ms after anything else.
#[derive(Clone, Default)]
struct Scribe {
    seen: Vec<Observation>,
    deadline: Option<Instant>,
    keyed: Option<Instant>,
    /// Keeps its deadline however late it is.
    stuck: bool,
}

impl RekeyPolicy for Scribe {
    fn for_peer(&self, _: NodeId) -> Self {
        self.clone()
    }

    fn key_changed(&mut self, now: Instant) {
        self.keyed = Some(now);
    }

    fn observe(&mut self, now: Instant, observation: Observation) -> Option<RekeyReason> {
        self.seen.push(observation);
        if observation != Observation::Tick {
            self.deadline = Some(now + millis(100));
        } else if !self.stuck {
            self.deadline = None;
        }
        None
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.deadline
    }
}

type Net = Network<Box<Link<'static, Watched, Scribe>>>;

fn connect() -> Net {
    crate::spy::forget();
    let (setup, mut net) = (Setup::new(PSK), Net::new(0));
    let peers = [Peer::dial(2.into(), address(1)), Peer::accept(1.into())];
    for (side, peer) in peers.into_iter().enumerate() {
        let mut link = Box::<Link<'_, _, _>>::default();
        let peer = peer.with_policy(Scribe::default());
        link.configure(Config::new(setup.ids[side]), peer, [setup.keys(side)])
            .unwrap();
        net.add(address(side as u32), link);
    }
    net.run_for(secs(1));
    net
}

fn policy<T>(net: &mut Net, side: usize, lend: impl FnOnce(&mut Scribe) -> T) -> T {
    net.with_node(side, |link, now| link.lend_policy(now, lend))
        .unwrap()
}

#[test]
fn a_policy_hears_of_records_replays_and_bad_tags_and_gets_the_tick_that_it_then_wants() {
    let mut net = connect();
    let heard = |net: &mut Net, side, expected| {
        net.run_for(millis(100));
        let seen = policy(net, side, |it| std::mem::take(&mut it.seen));
        // Lending the policy is followed by a tick too.
        let seen = seen.strip_prefix(&[Observation::Tick]).unwrap_or(&seen);
        assert_eq!(seen, [expected, Observation::Tick]);
    };
    let mut record = [0; 5 + OVERHEAD];
    _ = net
        .with_node(0, |link, now| link.seal(now, b"hello", &mut record))
        .unwrap();
    heard(&mut net, 0, Observation::Record(record.len()));

    let mut forged = record;
    forged[20] ^= 1;
    for (mut bytes, outcome, expected) in [
        (forged, Err(DropReason::BadTag), Observation::BadTag),
        (record, Ok(()), Observation::Record(record.len())),
        (record, Err(DropReason::Replayed), Observation::Replay),
    ] {
        let got = net.with_node(1, |link, now| {
            link.handle_datagram(now, address(0), &mut bytes).map(drop)
        });
        assert_eq!(got, outcome);
        heard(&mut net, 1, expected);
    }
}

#[test]
fn configuring_again_does_not_make_the_key_young() {
    let (setup, mut net) = (Setup::new(PSK), connect());
    let keyed = policy(&mut net, 0, |it| it.keyed).unwrap();
    net.run_for(secs(300));
    let peer = Peer::dial(2.into(), address(1)).with_policy(Scribe::default());
    net.with_node(0, |link, now| {
        link.handle_timeout(now);
        link.configure(Config::new(setup.ids[0]), peer, [setup.keys(0)])
    })
    .unwrap();
    assert!(policy(&mut net, 0, |it| it.keyed).unwrap() <= keyed);
}

#[test]
fn a_policy_that_is_stuck_in_the_past_cannot_make_the_node_spin() {
    let mut net = connect();
    policy(&mut net, 0, |it| {
        (it.stuck, it.deadline) = (true, Some(Instant::ZERO))
    });
    net.with_node(0, |link, now| {
        link.handle_timeout(now);
        assert_eq!(link.next_deadline(), Some(now + millis(1)));
    });
}

#[test]
fn a_policy_is_not_ticked_before_its_deadline() {
    let mut net = connect();
    net.send(0, 2.into(), b"").unwrap();
    net.run_for(millis(99));
    net.with_node(0, |link, now| link.handle_timeout(now));
    assert!(policy(&mut net, 0, |it| !it
        .seen
        .contains(&Observation::Tick)));
}
