//! What the public API cannot bring about: the far limits, and a peer that misbehaves.

use core::time::Duration;
use std::sync::Arc;
use std::vec::Vec;

use rand_chacha::ChaCha8Rng;
use rand_core::SeedableRng;

use crate::fleet::{Claims, CredentialError, IssuerKey, Role};
use crate::provider::{Algorithms, ChaCha, MlKem512, Psk, SoftwareFleet};
use crate::session::Session;
use crate::session::epoch::{MAX_BLOCKS, MAX_FORGERIES, MAX_RECORDS};
use crate::sim::{Network, address};
use crate::*;

type Sensor = Algorithms<MlKem512, ChaCha, Psk>;
type Net = Network<Link<'static, Sensor>>;
type Live = Session<provider::CipherKey<Sensor>>;

const SECOND: Duration = Duration::from_secs(1);

/// Node 0 leads. Node `dialler` has dialled.
fn pair(dialler: u32) -> Net {
    let keys = KeySet::psk(
        Suite::from_byte(0x11).unwrap(),
        &Root::private(&[1; 32]).unwrap(),
    )
    .unwrap();
    let mut net = Net::new(0);
    for own in 0..2 {
        let other = NodeId::from(u64::from(1 - own));
        let peer = if own == dialler {
            Peer::dial(other, address(1 - own))
        } else {
            Peer::accept(other)
        };
        let mut link = Link::default();
        link.configure(Config::new(u64::from(own).into()), peer, [keys.clone()])
            .unwrap();
        net.add(address(own), link);
    }
    net.run_for(SECOND);
    assert!(matches!(
        (&net.take_events(0)[..], &net.take_events(1)[..]),
        ([_], [_])
    ));
    net
}

fn change(net: &mut Net, node: usize, change: impl FnOnce(&mut Live)) {
    net.with_node(node, |link, _| {
        link.endpoint_mut()
            .with_only_peer(|peer, _| change(peer.session_mut().unwrap()));
    });
}

/// Seals a control record with the keys of node `from`.
fn control(net: &mut Net, from: usize, plaintext: &[u8]) -> Vec<u8> {
    let mut datagram = [&[0; HEADER_LEN], plaintext, &[0; TAG_LEN]].concat();
    change(net, from, |session| {
        let mut record = session::Parts::of(&mut datagram).unwrap();
        let nonce = {
            let sid = session.binding().remote_sid;
            session
                .current_mut()
                .spend(sid, wire::RecordType::Control, &mut record)
                .unwrap()
        };
        record
            .seal(&mut ChaCha, session.epochs().send_key(), &nonce)
            .unwrap();
    });
    datagram
}

/// The other node must find it authentic.
fn deliver(net: &mut Net, from: usize, mut datagram: Vec<u8>) {
    let outcome = net.with_node(1 - from, |link, now| {
        link.handle_datagram(now, address(from as u32), &mut datagram)
    });
    assert_eq!(outcome, Ok(None));
}

/// Suspends a node and resumes it.
fn nap(net: &mut Net, node: usize) {
    let mut memory = [0; Retained::LEN];
    let mut retained = Retained::new(&mut memory);
    net.with_node(node, |link, now| {
        assert!(link.suspend(now, &mut retained));
        link.resume(now, &mut retained, SECOND).unwrap();
    });
}

fn first_event(net: &mut Net, node: usize) -> Option<Event> {
    net.run_for(SECOND);
    net.take_events(node).first().map(|&(_, event)| event)
}

#[test]
fn each_soft_limit_rekeys_when_it_is_reached_and_not_before() {
    let limits: [(fn(&mut Live), _); 2] = [
        (
            |session| session.current_mut().counter = (1 << 31) - 2,
            RekeyReason::Volume,
        ),
        (
            |session| session.current_mut().blocks = (1 << 33) - 4,
            RekeyReason::Volume,
        ),
    ];
    for (approach, reason) in limits {
        let mut net = pair(0);
        change(&mut net, 0, approach);
        net.send(0, 1.into(), &[0; 16]).unwrap();
        assert_eq!(first_event(&mut net, 0), None);
        net.send(0, 1.into(), &[0; 16]).unwrap();
        assert_eq!(
            first_event(&mut net, 0),
            Some(Event::Rekeyed { epoch: 1, reason })
        );
    }
    let mut net = pair(0);
    change(&mut net, 0, |session| {
        session.current_mut().forgeries = 1 << 35
    });
    net.send(0, 1.into(), b"").unwrap();
    assert_eq!(
        first_event(&mut net, 0),
        Some(Event::Rekeyed {
            epoch: 1,
            reason: RekeyReason::Anomaly
        })
    );
}

#[test]
fn each_hard_limit_allows_its_last_record_and_then_ends_the_session() {
    let limits: [fn(&mut Live); 2] = [
        |session| session.current_mut().counter = MAX_RECORDS - 1,
        |session| session.current_mut().blocks = MAX_BLOCKS - 2,
    ];
    for approach in limits {
        let mut net = pair(0);
        change(&mut net, 0, approach);
        net.send(0, 1.into(), &[0; 16]).unwrap();
        assert_eq!(net.send(0, 1.into(), b""), Err(SendError::NotConnected));
        assert_eq!(
            first_event(&mut net, 0),
            Some(Event::Down(DownReason::KeyUsedUp))
        );
        assert_eq!(net.take_data(1).len(), 1);
    }
}

#[test]
fn the_last_allowed_forgery_ends_the_session() {
    let mut net = pair(0);
    change(&mut net, 0, |session| {
        session.current_mut().forgeries = MAX_FORGERIES - 1
    });
    net.set_tap(|datagram| {
        *datagram.bytes.last_mut().unwrap() ^= 1;
        std::vec![Duration::ZERO]
    });
    assert_eq!(first_event(&mut net, 0), None);
    net.send(1, 0.into(), b"x").unwrap();
    assert_eq!(
        first_event(&mut net, 0),
        Some(Event::Down(DownReason::KeyUsedUp))
    );
}

#[test]
fn the_initiator_starts_afresh_at_epoch_65000() {
    let mut net = pair(1);
    change(&mut net, 0, |session| {
        session.set_rekey((64_999, false, None, None))
    });
    net.with_node(0, |link, now| link.rekey(now)).unwrap();
    net.run_for(SECOND);
    assert!(
        net.take_events(0)
            .iter()
            .any(|(_, event)| matches!(event, Event::Up(_)))
    );
    assert_eq!(net.node(0).session().unwrap().epoch, 0);
}

#[test]
fn the_epoch_never_wraps() {
    let mut net = pair(1);
    change(&mut net, 0, |session| {
        session.set_rekey((u16::MAX, false, None, None))
    });
    net.with_node(0, |link, now| link.rekey(now)).unwrap();
    assert_eq!(
        first_event(&mut net, 0),
        Some(Event::Down(DownReason::EpochsUsedUp))
    );
    assert_eq!(
        first_event(&mut net, 1),
        Some(Event::Down(DownReason::ClosedByPeer))
    );
}

#[test]
fn control_records_from_the_wrong_role_or_of_no_known_kind_do_nothing() {
    let init = [&[0x02, 0, 9, 0][..], &[0; 32]].concat();
    let resp = [&[0x03, 0, 9, 0][..], &[0; 32]].concat();
    let misaligned = [&[0x02, 0, 9, 0][..], &[0; 31]].concat();
    let cases: [(usize, &[u8]); 9] = [
        (0, &[]),
        (0, &[1]),
        (1, &[1, 0]),
        (0, &[6, 0]),
        (0, &[7]),
        (1, &init),
        (0, &resp),
        (1, &resp),
        (0, &misaligned),
    ];
    for (from, plaintext) in cases {
        let mut net = pair(0);
        let datagram = control(&mut net, from, plaintext);
        deliver(&mut net, from, datagram);
        let to = 1 - from;
        assert_eq!(first_event(&mut net, to), None);
        change(&mut net, to, |session| {
            assert!(
                session.rekey().to_saved().0 == 0
                    && session.rekey().handshake().is_none()
                    && session.is_idle()
            )
        });
    }
}

#[test]
fn request_and_init_count_only_under_the_current_epoch() {
    let init = [&[0x02, 0, 9, 0][..], &[0; 32]].concat();
    for (from, plaintext) in [(1, &[0x01][..]), (0, &init)] {
        for stale in [false, true] {
            let mut net = pair(0);
            let datagram = control(&mut net, from, plaintext);
            if stale {
                net.with_node(0, |link, now| link.rekey(now)).unwrap();
                net.run_for(SECOND);
                assert_eq!(net.node(1).session().unwrap().epoch, 1);
            }
            deliver(&mut net, from, datagram);
            change(&mut net, 1 - from, |session| {
                assert_eq!(
                    session.rekey().is_due() || session.rekey().to_saved().0 == 9,
                    !stale
                )
            });
        }
    }
}

#[test]
fn a_leader_that_sends_inits_at_over_twice_the_pace_loses_its_place_in_the_queue() {
    for (pause, urgent) in [(4999, false), (5000, true)] {
        let mut net = pair(0);
        for (epoch, urgent) in [(9, true), (10, urgent)] {
            let init = control(&mut net, 0, &[&[0x02, 0, epoch, 0][..], &[0; 32]].concat());
            deliver(&mut net, 0, init);
            let node = &net.node(1).endpoint().node;
            let rekey = node
                .handshakes
                .get(node.handshakes.indexes().next().unwrap());
            assert_eq!(rekey.unwrap().priority() == node.context.now, urgent);
            net.run_for(Duration::from_millis(pause));
        }
    }
}

#[test]
fn a_snapshot_keeps_the_role_the_spent_answer_and_the_reason_for_a_rekey() {
    let reasons = [
        None,
        Some(RekeyReason::Application),
        Some(RekeyReason::Congestion),
    ];
    for (node, answered) in [(0, false), (0, true), (1, false), (1, true)] {
        for due in reasons {
            let mut net = pair(0);
            change(&mut net, node, |it| it.set_rekey((0, answered, due, None)));
            nap(&mut net, node);
            change(&mut net, node, |it| {
                let (_, kept_answer, kept_due, _) = it.rekey().to_saved();
                let found = (it.binding().initiator, kept_answer, kept_due);
                assert_eq!(found, (node == 0, answered, due));
            });
        }
    }
}

#[test]
fn a_snapshot_leaves_the_previous_epoch_out() {
    let mut net = pair(0);
    let mut late = control(&mut net, 0, &[]);
    net.with_node(0, |link, now| link.rekey(now)).unwrap();
    net.run_for(SECOND);
    nap(&mut net, 1);
    assert_eq!(net.node(1).session().unwrap().epoch, 1);
    let outcome = net.with_node(1, |link, now| {
        link.handle_datagram(now, address(0), &mut late)
    });
    assert_eq!(outcome, Err(DropReason::UnknownEpoch));
}

#[test]
fn a_responder_must_hold_a_credential_from_the_issuer_whose_gate_it_answers() {
    let suite: Suite = "fleet-mlkem512-chacha".parse().unwrap();
    let issuers = [1, 2].map(|byte| IssuerKey::from_seed(&[byte; 32]));
    let keys = |id: u8, issuer: &IssuerKey| {
        let mut provider = SoftwareFleet::default();
        let key = StaticKey::from_seed(&mut provider, suite.kem(), &[id + 1; 64]).unwrap();
        let claims = Claims::new(u64::from(id).into(), suite.kem(), Role::BOTH, id.into());
        let rng = &mut ChaCha8Rng::seed_from_u64(0);
        let credential = issuer.issue(&claims, key.public_key(), rng).unwrap();
        let root = Root::private(&[1; 32]).unwrap();
        KeySet::fleet(suite, &root, Arc::new(key), credential.to_vec(), None).unwrap()
    };
    let mut impostor = keys(1, &issuers[1]);
    impostor.gate = keys(1, &issuers[0]).gate;
    let nodes = [
        (Peer::dial(1.into(), address(1)), keys(0, &issuers[0])),
        (Peer::accept(0.into()), impostor),
    ];
    let mut net = Network::new(0);
    for (own, (peer, keys)) in (0..).zip(nodes) {
        let mut link = Link::<SoftwareFleet>::default();
        link.configure(Config::new(u64::from(own).into()), peer, [keys])
            .unwrap();
        for issuer in &issuers {
            link.trust_issuer(issuer.public_key()).unwrap();
        }
        net.add(address(own), link);
    }
    net.run_for(SECOND / 2);
    let refusal = Failure::Credential(CredentialError::WrongIssuer);
    assert!(matches!(net.take_events(0)[..], [(_, Event::HandshakeFailed(it))] if it == refusal));
}
