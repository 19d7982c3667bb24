//! DTLS on a bad network.

use std::time::Duration;

use hybrid_kem_tls::{Config, Error, Identity, Instant};
use rand_core::Rng;

use crate::end::{End, Memory, Peer, Transport::Dtls, random};
use crate::network::{Fault, converse, plans};
use crate::pki::{Algorithm, Pki, chain_config};
use crate::server::{Script, Server, Step};
use crate::{PSK, psk_config};

fn run(config: Config<'_>, pki: Option<&Pki>, plan: &[Fault]) -> usize {
    let mut script = pki.map_or(Script::psk(&PSK), Script::chain);
    let chain = Vec::from_iter(pki.iter().flat_map(|it| &it.chain).map(Vec::as_slice));
    let (mut memory, mut signer) = (Memory::new(), Algorithm::P256.key(3).signer());
    let mut end = End::new(Dtls, config.with_mtu(600).unwrap(), &mut memory);
    script.fragment = 500;
    if pki.is_some() {
        script.steps.insert(3, Step::Request);
        end.set_identity(Identity::new(&chain, &mut *signer).unwrap());
    }
    let (mut server, mut now) = (Server::new(Dtls, script), 0);
    let count = converse(&mut end, &mut server, plan, |server| {
        now += 250;
        server.timer_expired = now % 1250 == 0;
        Instant::from_millis(now)
    });
    assert!(server.finished);
    count
}

#[test]
fn each_datagram_and_pair_is_dropped_or_delayed_under_a_psk() {
    for config in [false, true].map(|it| psk_config().with_partial_acks(it)) {
        for plan in plans(run(config, None, &[])) {
            run(config, None, &plan);
        }
    }
}

#[test]
fn each_datagram_and_pair_is_dropped_or_delayed_with_both_certificates() {
    let pki = Pki::new(Algorithm::P256, true);
    let anchors = [&pki.root[..]];
    let plans = plans(run(chain_config(&anchors), Some(&pki), &[]));
    for (index, plan) in plans.iter().enumerate() {
        run(
            chain_config(&anchors).with_partial_acks(index % 3 == 0),
            Some(&pki),
            plan,
        );
    }
}

#[test]
fn a_fifth_of_all_datagrams_is_lost() {
    let (pki, mut random) = (Pki::new(Algorithm::P256, true), random());
    let anchors = [&pki.root[..]];
    let timers = (Duration::from_secs(1), Duration::from_secs(500));
    let config = chain_config(&anchors)
        .with_timers(timers.0, timers.1)
        .unwrap();
    for round in 0..60 {
        let plan = Vec::from_iter(
            (0..400)
                .filter(|_| random.next_u32() % 5 == 0)
                .map(Fault::Drop),
        );
        run(config.with_partial_acks(round % 2 == 0), Some(&pki), &plan);
    }
}

#[test]
fn the_timer_doubles_and_then_gives_up() {
    let mut memory = Memory::new();
    let (mut end, mut times) = (End::new(Dtls, psk_config(), &mut memory), Vec::new());
    while let Some(deadline) = end.dtls().next_deadline() {
        end.now = deadline;
        times.extend(end.exchange(&[]).iter().map(|_| deadline.as_millis()));
    }
    assert_eq!(times, [0, 1000, 3000, 7000, 15_000, 31_000]);
    assert_eq!(
        (end.error, end.now.as_millis()),
        (Some(Error::TimedOut), 60_000)
    );
}

#[test]
fn a_gap_is_reported_only_if_that_is_asked_for() {
    for enabled in [false, true] {
        let (mut memory, mut server) = (Memory::new(), Server::new(Dtls, Script::psk(&PSK)));
        let mut end = End::new(Dtls, psk_config().with_partial_acks(enabled), &mut memory);
        let retry = server.exchange(&end.exchange(&[])[0]);
        let mut flight = server.exchange(&end.exchange(&retry[0])[0]);
        flight.remove(1);
        end.settle_after(&mut server, flight);
        assert_eq!(server.acks, usize::from(enabled));
        let again = server.retransmit();
        assert_eq!(again.len(), if enabled { 2 } else { 3 });
        end.settle_after(&mut server, again);
        assert!(server.finished);
    }
}

#[test]
fn a_server_hello_that_comes_before_the_hello_has_left_does_not_stop_the_clock() {
    let config = psk_config().with_mtu(1500).unwrap();
    let (mut memory, mut script) = (Memory::new(), Script::psk(&PSK));
    script.steps = vec![Step::Hello];
    let hello = End::new(Dtls, config, &mut memory).exchange(&[]);
    let reply = Server::new(Dtls, script).exchange(&hello[0]).concat();
    let mut end = End::new(Dtls, config, &mut memory);
    assert!(end.exchange(&reply).is_empty());
    assert!(end.dtls().next_deadline().is_some());
}

#[test]
fn a_repeated_retry_draws_one_answer_an_interval() {
    let (mut memory, mut server) = (Memory::new(), Server::new(Dtls, Script::psk(&PSK)));
    let mut end = End::new(Dtls, psk_config(), &mut memory);
    let retry = server.exchange(&end.exchange(&[])[0]).remove(0);
    let answers = [(); 5].map(|()| end.exchange(&retry).len());
    assert_eq!(answers, [1, 1, 0, 0, 0]);
}
