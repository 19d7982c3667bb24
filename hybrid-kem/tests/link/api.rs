//! The promises that the calls make: bounded work, any buffer, and errors that leave the link usable.

use std::sync::Arc;

use hybrid_kem::provider::{
    Algorithms, BackendError, ChaCha, CipherBackend, DialOnly, MlKem512, Provider, Psk, Software,
    small,
};
use hybrid_kem::sim::{Network, Node as _, address};
use hybrid_kem::{
    Config, ConfigError, DropReason, Instant, Kem, KeySet, Link, Peer, Root, SendError, StaticKey,
};
use rand_core::{TryCryptoRng, TryRng};

use crate::harness::*;
use crate::spy::{OPERATIONS, Watched};

/// Runs a cold start and a rekey by hand, with `work` as the only caller of the KEM.
fn drive(setup: Setup, buffer: usize, mut work: impl FnMut(&mut Node, Instant)) {
    crate::spy::forget();
    let (mut nodes, mut out) = ([0, 1].map(|side| setup.node(side)), vec![0; buffer]);
    for turn in 0..100 {
        let (now, side) = (Instant::from_millis(turn), turn as usize % 2);
        work(&mut nodes[side], now);
        let before = OPERATIONS.get();
        if nodes[side]
            .session()
            .is_some_and(|session| session.epoch == 0)
        {
            nodes[side].rekey(now).unwrap();
        }
        nodes[side].handle_timeout(now);
        while nodes[side].endpoint().has_transmit() {
            let transmit = nodes[side].poll_transmit(now, &mut out).unwrap().unwrap();
            _ = nodes[1 - side].handle_datagram(
                now,
                address(side as u32),
                &mut out[..transmit.len],
            );
        }
        assert_eq!(OPERATIONS.get(), before);
    }
    assert_eq!(
        nodes.map(|node| node.session().map(|session| session.epoch)),
        [Some(1); 2]
    );
}

#[test]
fn a_call_does_at_most_one_kem_or_signature_operation() {
    let mut rng = rng(0);
    for name in [PSK, PINNED, FLEET] {
        drive(Setup::new(name), 1200, |node, now| {
            let before = OPERATIONS.get();
            node.work(now, &mut rng).unwrap();
            assert!(OPERATIONS.get() - before <= 1);
        });
    }
}

#[test]
fn work_runs_on_another_thread() {
    let mut rng = rng(0);
    for name in [PSK, PINNED, FLEET] {
        let before = std::cell::Cell::new(None);
        drive(Setup::new(name), 1200, |node, now| {
            assert_eq!(
                before
                    .replace(Some(OPERATIONS.get()))
                    .unwrap_or(OPERATIONS.get()),
                OPERATIONS.get()
            );
            // Work that comes back undone is queued again.
            if let Some(work) = node.endpoint_mut().take_work(now, &mut rng).unwrap() {
                node.endpoint_mut().complete_work(now, work);
            }
            if let Some(mut work) = node.endpoint_mut().take_work(now, &mut rng).unwrap() {
                std::thread::scope(|scope| _ = scope.spawn(|| work.run(&mut Watched::default())));
                node.endpoint_mut().complete_work(now, work);
            }
        });
    }
}

#[test]
fn work_for_a_handshake_that_has_ended_is_discarded() {
    let mut pair = Setup::new(PSK).connect(0);
    pair.rekey(0);
    let mut work = pair.with_node(0, |link, now| {
        link.handle_timeout(now);
        link.endpoint_mut()
            .take_work(now, &mut rng(9))
            .unwrap()
            .unwrap()
    });
    pair.run_for(millis(30_012));
    work.run(&mut Watched::default());
    pair.with_node(0, |link, now| link.endpoint_mut().complete_work(now, work));
    assert!(pair.talks() && pair.talks());
    // The rekey that ran out of time is the only failure.
    assert_eq!(pair.node(0).stats().failures, 1);
}

struct Dead;

impl TryCryptoRng for Dead {}

impl TryRng for Dead {
    type Error = std::fmt::Error;

    fn try_next_u32(&mut self) -> Result<u32, Self::Error> {
        Err(std::fmt::Error)
    }

    fn try_next_u64(&mut self) -> Result<u64, Self::Error> {
        Err(std::fmt::Error)
    }

    fn try_fill_bytes(&mut self, _: &mut [u8]) -> Result<(), Self::Error> {
        Err(std::fmt::Error)
    }
}

#[test]
fn without_randomness_nothing_is_sent_and_nothing_is_lost() {
    let mut link = Setup::new(PSK).node(0);
    link.handle_timeout(Instant::ZERO);
    assert!(link.work(Instant::ZERO, &mut Dead).is_err());
    assert_eq!(link.poll_transmit(Instant::ZERO, &mut [0; 64]), Ok(None));

    let (mut rng, mut failures) = (rng(0), 0);
    drive(Setup::new(PINNED), 1200, |node, now| {
        failures += u32::from(node.work(now, &mut Dead).is_err());
        node.work(now, &mut rng).unwrap();
    });
    assert!(failures >= 5);
}

#[test]
fn every_buffer_length_gives_a_datagram_or_an_error() {
    let mut rng = rng(0);
    for len in (64..130).chain([823, 839, 840, 841, 847, 848]) {
        drive(Setup::new(PSK), len, |node, now| {
            node.work(now, &mut rng).unwrap();
            assert_eq!(
                node.poll_transmit(now, &mut vec![0; len % 64]),
                Err(SendError::BufferTooSmall)
            );
        });
    }
    let mut pair = Setup::new(PSK).connect(0);
    for len in 0..100 {
        pair.with_node(0, |link, now| {
            let expected = if len < 58 {
                Err(SendError::BufferTooSmall)
            } else {
                Ok(58)
            };
            assert_eq!(
                link.seal(now, &[7; 30], &mut vec![0; len]).map(|it| it.len),
                expected
            );
            assert_eq!(
                link.seal_in_place(now, &mut vec![0; len], 30)
                    .map(|it| it.len),
                expected
            );
            assert_eq!(
                link.seal_in_place(now, &mut vec![0; len], usize::MAX),
                Err(SendError::TooLong)
            );
        });
    }
    assert!(pair.talks());
}

#[test]
fn a_record_holds_at_most_16384_bytes() {
    let mut pair = Setup {
        mtus: [u16::MAX; 2],
        ..Setup::new(PSK)
    }
    .connect(0);
    assert_eq!(pair.say(0, &[1; 16_385]), Err(SendError::TooLong));
    pair.say(0, &[1; 16_384]).unwrap();
    pair.run_for(secs(1));
    assert_eq!(pair.heard(1), [[1; 16_384]]);
}

#[test]
fn records_in_two_steps_complete_in_any_order_and_only_once() {
    let mut pair = Setup::new(PSK).connect(0);
    let records = [1, 2, 3].map(|byte| {
        let mut record = [byte; 29];
        pair.with_node(0, |link, now| {
            let (offload, _) = link
                .endpoint_mut()
                .submit_seal(now, 2.into(), &mut record, 1)
                .unwrap();
            let (header, data) = record.split_at_mut(12);
            let tag = offload
                .backend
                .seal(offload.key, &offload.nonce, header, &mut data[..1])
                .unwrap();
            data[1..].copy_from_slice(&tag);
        });
        record
    });
    pair.with_node(1, |link, now| {
        let endpoint = link.endpoint_mut();
        let [first, copy, second, faulty] = [0, 0, 1, 2].map(|index| {
            let mut record = records[index];
            let (offload, ticket) = endpoint.submit_open(now, address(0), &record).unwrap();
            let (header, rest) = record.split_at_mut(12);
            let (data, tag) = rest.split_last_chunk_mut().unwrap();
            offload
                .backend
                .open(offload.key, &offload.nonce, header, data, tag)
                .unwrap();
            (ticket, record)
        });
        let mut complete = |(ticket, mut record): (_, [u8; 29]), verdict| {
            (
                endpoint
                    .complete_open(now, ticket, verdict, &mut record)
                    .map(|it| it.data[0]),
                record[12],
            )
        };
        assert_eq!(complete(second, Ok(())), (Ok(2), 2));
        assert_eq!(complete(first, Ok(())), (Ok(1), 1));
        assert_eq!(complete(copy, Ok(())), (Err(DropReason::Replayed), 0));
        assert_eq!(
            complete(faulty, Err(BackendError::Fault)),
            (Err(DropReason::Backend), 0)
        );
        assert!(endpoint.submit_open(now, address(0), &records[0]).is_none());
        assert!(endpoint.submit_open(now, address(0), &records[2]).is_some());
    });
}

#[test]
fn a_record_is_offered_to_a_cipher_only_if_it_fits_the_mtu() {
    let mut pair = Setup::new(PSK).connect(0);
    let mut record = [0; 1201];
    _ = pair
        .with_node(0, |link, now| link.seal(now, b"", &mut record))
        .unwrap();
    pair.with_node(1, |link, now| {
        for (len, fits) in [(1200, true), (1201, false)] {
            let offered = link
                .endpoint_mut()
                .submit_open(now, address(0), &record[..len]);
            assert_eq!(offered.is_some(), fits);
        }
    });
}

#[test]
fn the_counters_show_data_and_not_the_protocols_own_records() {
    let mut pair = Setup::new(PSK).connect(0);
    pair.rekey(0);
    for data in [&b"ab"[..], b"cde"] {
        pair.say(0, data).unwrap();
    }
    pair.run_for(secs(1));
    let [sender, receiver] = [0, 1].map(|side| pair.node(side).stats());
    assert_eq!((sender.records_sent, sender.bytes_sent), (2, 5));
    assert_eq!((receiver.records_received, receiver.bytes_received), (2, 5));
    assert_eq!((receiver.records_sent, sender.records_received), (0, 0));
}

#[test]
fn a_bad_configuration_is_refused_and_leaves_the_link_as_it_was() {
    let (psk, pinned) = (Setup::new(PSK), Setup::new(PINNED));
    let (config, peer) = (Config::new(1.into()), Peer::dial(2.into(), address(1)));
    let both = Peer::dial_and_accept(2.into(), address(1));
    let cases = [
        (
            config.with_mtu(63),
            peer.clone(),
            vec![psk.keys(0)],
            ConfigError::MtuTooSmall,
        ),
        (
            config.with_retry_interval(PASS),
            peer.clone(),
            vec![psk.keys(0)],
            ConfigError::BadInterval,
        ),
        (
            config.with_key_age(secs(51), secs(100)),
            peer.clone(),
            vec![psk.keys(0)],
            ConfigError::BadAges,
        ),
        (
            config.with_session_age(secs(100)),
            peer.clone(),
            vec![psk.keys(0)],
            ConfigError::BadAges,
        ),
        (
            Config::new(2.into()),
            peer.clone(),
            vec![psk.keys(0)],
            ConfigError::EqualIds,
        ),
        (config, peer.clone(), vec![], ConfigError::NoKeys),
        (config, peer, vec![psk.keys(0); 5], ConfigError::Full),
        (
            config,
            both,
            vec![psk.keys(0), pinned.keys(0)],
            ConfigError::RootNotPrivate,
        ),
        (
            config,
            Peer::accept(2.into()),
            vec![psk.keys(0); 2],
            ConfigError::DuplicateKeySet,
        ),
    ];
    let mut pair = psk.connect(0);
    for (config, peer, keys, error) in cases {
        assert_eq!(
            pair.with_node(0, |link, _| link.configure(config, peer, keys)),
            Err(error)
        );
        assert!(pair.talks());
    }
}

#[test]
fn unusable_keys_are_refused_at_enrolment() {
    let (root, key) = (
        Root::shared(&ROOT).unwrap(),
        static_key(Kem::MlKem512, 1.into()),
    );
    let pinned =
        |name, peer_key: Vec<u8>| KeySet::pinned(suite(name), &root, key.clone(), peer_key).err();
    let good = public_key(Kem::MlKem512, 2.into());
    assert_eq!(
        pinned(PINNED, [&[0xff; 2], &good[2..]].concat()),
        Some(ConfigError::BadPublicKey)
    );
    assert_eq!(
        pinned(PINNED, good[1..].to_vec()),
        Some(ConfigError::BadPublicKey)
    );
    assert_eq!(
        pinned("pinned-xwing-chacha", good.clone()),
        Some(ConfigError::WrongKem)
    );
    assert_eq!(pinned(PSK, good), Some(ConfigError::WrongPattern));
    assert_eq!(
        Keys::psk(suite(PSK), &root).err(),
        Some(ConfigError::RootNotPrivate)
    );
    assert_eq!(Root::private(&[0; 32]).err(), Some(ConfigError::ZeroRoot));
}

#[test]
fn a_low_stack_sensor_in_a_constant_talks_to_the_default_back_end() {
    type Sensor = Link<'static, Algorithms<small::MlKem512, ChaCha, Psk>, (), 1>;
    let mut sensor: Sensor = const { Link::new(Algorithms::new(small::MlKem512, ChaCha, Psk)) };
    let setup = Setup::new(PSK);
    let mut configure = |name| {
        let keys = KeySet::psk(suite(name), &setup.root()).unwrap();
        sensor.configure(
            Config::new(1.into()),
            Peer::dial(2.into(), address(1)),
            [keys],
        )
    };
    assert_eq!(
        configure("psk-mlkem768-chacha"),
        Err(ConfigError::Unsupported)
    );
    assert_eq!(
        configure("psk-mlkem512-aesgcm"),
        Err(ConfigError::Unsupported)
    );
    configure(PSK).unwrap();
    // The two message buffers are 1,600 of these bytes, even on a 64-bit host.
    assert!(size_of::<Sensor>() < 4800, "{}", size_of::<Sensor>());

    let mut net = Network::<Box<dyn hybrid_kem::sim::Node>>::new(0);
    net.add(address(0), Box::new(sensor));
    net.add(address(1), setup.node(1));
    net.run_for(secs(1900));
    net.send(0, 2.into(), b"reading").unwrap();
    net.run_for(secs(1));
    assert_eq!((net.take_data(1).len(), net.take_events(1).len()), (1, 2));
    assert!(net.with_node(0, |node, _| node.deadline()).is_some());
}

#[test]
fn any_clock_is_safe() {
    let mut pair = Setup::new(PSK).connect(0);
    pair.with_node(0, |link, _| {
        assert!(
            link.seal(Instant::ZERO, b"a clock that steps back", &mut [0; 64])
                .is_ok()
        );
        let end = Instant::from_millis(u64::MAX);
        link.handle_timeout(end);
        assert_eq!(
            link.seal(end, b"", &mut [0; 64]),
            Err(SendError::NotConnected)
        );
    });
}

#[test]
fn debug_shows_no_secret() {
    let setup = Setup::new(PINNED);
    let text = format!(
        "{:?} {:?} {:?} {:?}",
        setup.root(),
        setup.keys(0),
        static_key(Kem::MlKem512, 1.into()),
        ISSUERS[0]
    );
    assert!(text.len() < 250 && !text.contains('['), "{text}");
}

#[test]
fn a_provider_that_only_dials_links_up_and_rekeys_in_either_role_but_accepts_nobody() {
    type Sensor = Link<'static, Algorithms<small::MlKem512, small::ChaCha, DialOnly<Psk>>>;
    type Gateway = Link<'static, Algorithms<MlKem512, ChaCha, Psk>>;
    fn keys<P: Provider>() -> [KeySet<'static, P>; 1] {
        [KeySet::psk(PSK.parse().unwrap(), &Root::private(&[1; 32]).unwrap()).unwrap()]
    }

    for (own, other) in [(1.into(), 2.into()), (2.into(), 1.into())] {
        let (mut sensor, mut gateway) = (Sensor::default(), Gateway::default());
        for peer in [
            Peer::accept(other),
            Peer::dial_and_accept(other, address(1)),
        ] {
            let refusal = sensor.configure(Config::new(own), peer, keys());
            assert_eq!(refusal, Err(ConfigError::DialOnly));
        }
        sensor
            .configure(Config::new(own), Peer::dial(other, address(1)), keys())
            .unwrap();
        // The gateway dials too, and is not heard.
        let peer = Peer::dial_and_accept(own, address(0));
        gateway.configure(Config::new(other), peer, keys()).unwrap();

        let (mut rng, mut out) = (rng(0), [0; 1200]);
        for now in (0..20).map(Instant::from_millis) {
            if sensor.session().is_some_and(|session| session.epoch == 0) {
                sensor.rekey(now).unwrap();
            }
            sensor.handle_timeout(now);
            gateway.handle_timeout(now);
            while sensor.work(now, &mut rng).unwrap() | gateway.work(now, &mut rng).unwrap() {}
            while let Some(datagram) = gateway.poll_transmit(now, &mut out).unwrap() {
                _ = sensor.handle_datagram(now, address(1), &mut out[..datagram.len]);
            }
            while let Some(datagram) = sensor.poll_transmit(now, &mut out).unwrap() {
                _ = gateway.handle_datagram(now, address(0), &mut out[..datagram.len]);
            }
        }
        assert_eq!(sensor.session().map(|session| session.epoch), Some(1));
        assert_eq!(sensor.stats().dropped(DropReason::UnknownPeer), 1);
        let now = Instant::from_millis(20);
        let record = sensor.seal(now, b"reading", &mut out).unwrap();
        let data = gateway.handle_datagram(now, address(0), &mut out[..record.len]);
        assert_eq!(data.unwrap().unwrap(), b"reading");
    }
}

/// `Software` links no fleet pattern, unlike the harness's provider.
#[test]
fn a_build_without_fleets_releases_the_earlier_key_when_configured_in_a_cold_start() {
    let setup = Setup::new(PINNED);
    let (suite, root) = (setup.suite, setup.root());
    let configure = |link: &mut Link<'static, Software>, side: usize| {
        let (own, other) = (setup.ids[side], setup.ids[1 - side]);
        let key = StaticKey::from_seed(&mut Software::default(), suite.kem(), &static_seed(own));
        let key = Arc::new(key.unwrap());
        let keys = KeySet::pinned(suite, &root, key.clone(), public_key(suite.kem(), other));
        let peer = match side {
            0 => Peer::dial(other, address(1)),
            _ => Peer::accept(other),
        };
        link.configure(Config::new(own), peer, [keys.unwrap()])
            .unwrap();
        key
    };
    let mut net = Network::new(0);
    let mut keys = [0, 1].map(|side| {
        let mut link = Box::default();
        let key = configure(&mut link, side);
        net.add(address(side as u32), link);
        key
    });
    net.set_tap(|_| vec![millis(10)]);
    for _ in 0..20 {
        net.run_for(millis(5));
        for (side, earlier) in keys.iter_mut().enumerate() {
            let key = net.with_node(side, |link, _| configure(link, side));
            assert_eq!(Arc::strong_count(earlier), 1);
            *earlier = key;
        }
    }
    assert!((0..2).all(|side| net.with_node(side, |link, _| link.session().is_some())));
}
