//! What must hold at default settings around the cryptography: sleep, clocks, provisioning and trust.

use std::sync::Mutex;
use std::time::Duration;

use hybrid_kem::fleet::{CredentialError, RevocationError};
use hybrid_kem::sim::{Network, address};
use hybrid_kem::storage::{Fixed, Growing, Storage};
use hybrid_kem::{
    Config, ConfigError, DownReason, Endpoint, Event, HEADER_LEN, Instant, Kem, KeySet, Link,
    NodeId, Observation, Peer, RekeyPolicy, RekeyReason, ResumeError, Retained, Root, SendError,
};

use crate::harness::*;
use crate::spy::{self, FAIL_AT, Watched};

const HOUR: u64 = 3600;
const EXPIRED: DownReason = DownReason::Credential(CredentialError::Expired);

#[test]
fn a_sleeper_that_waits_only_for_idle_still_rekeys() {
    let unprobing = Setup {
        tune: |config| config.with_sending_probe(false),
        ..Setup::new(PSK)
    };
    for setup in [Setup::new(PSK), unprobing]
        .into_iter()
        .flat_map(Setup::either_leader)
    {
        let mut pair = setup.connect(0);
        for _ in 0..12 * 6 {
            pair.nap(0, secs(600)).unwrap();
            pair.say(0, b"reading").unwrap();
            assert!(pair.run_until(secs(1), |net| net.node(0).is_idle()));
        }
        assert!(pair.node(1).stats().rekeys >= 17, "{setup:?}");
    }
}

#[test]
fn a_link_that_has_yet_to_dial_is_not_idle() {
    assert!(!Setup::new(PSK).node(0).is_idle());
}

#[test]
fn a_clock_that_steps_back_counts_as_no_time() {
    for (setup, side) in Setup::new(PSK)
        .either_leader()
        .into_iter()
        .flat_map(|it| [(it, 0), (it, 1)])
    {
        let mut pair = setup.connect(0);
        pair.run_for(secs(1000));
        // The same link, on a clock that has wrapped to zero.
        let same = pair.restart(side);
        pair.reboot(side, same);
        pair.run_for(secs(700));
        assert!(pair.talks() && pair.epochs() == [Some(0); 2]);
        let age = pair.node(side).session().unwrap().key_age;
        assert!((secs(1675)..secs(1703)).contains(&age), "{age:?}");
        pair.run_for(secs(200));
        assert!(pair.talks() && pair.epochs() == [Some(1); 2]);

        pair.set_awake(1 - side, false);
        pair.run_for(secs(4 * HOUR));
        assert!(
            pair.events(side)
                .contains(&Event::Down(DownReason::KeyExpired))
        );
    }
}

#[test]
fn stale_readings_do_not_make_the_clock_run_fast() {
    let mut pair = Setup::new(PSK).connect(0);
    let age = pair.with_node(1, |link, now| {
        for _ in 0..10_000 {
            link.handle_timeout(now + millis(999));
            link.handle_timeout(now);
        }
        link.session().unwrap().key_age
    });
    assert!(age < secs(2));
}

fn refuses_a_reused_root<S: Storage>() {
    let keys =
        |byte, name| [KeySet::psk(suite(name), &Root::private(&[byte; 32]).unwrap()).unwrap()];
    let mut gateway = Box::<Endpoint<'_, Watched, S>>::default();
    gateway.configure(Config::new(9.into())).unwrap();
    let mut set = |id: u64, byte, name| gateway.set_peer(Peer::accept(id.into()), keys(byte, name));
    assert_eq!([set(1, 7, PSK), set(1, 7, PSK)], [Ok(()); 2]);
    for name in [PSK, "psk-mlkem768-aesgcm"] {
        assert_eq!(set(2, 7, name), Err(ConfigError::RootReused));
    }
    // A root is free again once its peer has another, or is gone.
    assert_eq!([set(1, 8, PSK), set(2, 7, PSK)], [Ok(()); 2]);
    assert!(gateway.remove_peer(1.into()));
    assert_eq!(
        gateway.set_peer(Peer::accept(3.into()), keys(8, PSK)),
        Ok(())
    );
}

#[test]
fn one_private_root_serves_one_peer() {
    refuses_a_reused_root::<Fixed<3, 1>>();
    refuses_a_reused_root::<Growing>();
}

#[test]
fn clones_are_reported_and_a_device_that_resets_twice_is_not() {
    let mut pair = Setup::new(PSK).connect(0);
    for _ in 0..2 {
        pair.restart(0);
        assert!(pair.talks_within(2));
    }
    pair.run_for(secs(HOUR));
    assert_eq!(pair.node(1).stats().displaced, 0);

    let clone = pair.setup.node(0);
    let clone = pair.add(address(7), clone);
    for _ in 0..300 {
        _ = (pair.say(0, b"one"), pair.send(clone, 2.into(), b"other"));
        pair.run_for(secs(1));
    }
    assert!(pair.events(1).contains(&Event::Displaced) && pair.node(1).stats().displaced > 3);
}

#[test]
fn lists_take_two_slots_by_turns_and_can_be_checked_first() {
    let (mut first, mut second) = ([0xff; 4096], [0xff; 4096]);
    let mut link = Box::<Link<'_, Watched>>::default();
    let issuer = link.trust_issuer(ISSUERS[0].public_key()).unwrap();
    let (mut free, mut unused) = (&mut first[..], Some(&mut second[..]));
    for version in 1..6 {
        let serials = Vec::from_iter(0..version);
        let received = revocations(0, version.into(), 0, &serials, &[]);
        link.check_revocations(&received).unwrap();
        assert!(
            link.endpoint()
                .revocations(issuer)
                .is_none_or(|it| it.version() < version.into())
        );
        free[..received.len()].copy_from_slice(&received);
        let refused = link.swap_revocations(free, received.len() - 1).unwrap_err();
        assert_eq!(refused.error, RevocationError::Malformed);
        let earlier = link.swap_revocations(refused.slot, received.len()).unwrap();
        free = earlier.or_else(|| unused.take()).unwrap();
        free.fill(0xff);
        assert!(
            link.endpoint()
                .revocations(issuer)
                .unwrap()
                .denies_serial(version - 1)
        );
    }
    let forgetful = revocations(0, 9, 0, &[0, 1, 3, 4], &[]);
    assert_eq!(
        link.check_revocations(&forgetful),
        Err(RevocationError::Readmits)
    );
    assert_eq!(
        link.load_revocations(forgetful),
        Err(RevocationError::Readmits)
    );
}

/// Node 1's credential is good for an hour by node 0's calendar.
fn expiring() -> Pair {
    let setup = Setup {
        tune: |config| config.with_key_age(secs(40 * 24 * HOUR), secs(80 * 24 * HOUR)),
        ..Setup::new(FLEET)
    };
    let (mut pair, id) = (setup.start(0), setup.ids[1]);
    let credential = issue(
        0,
        claims(Kem::MlKem512, id).with_not_after(1_000_000 + HOUR),
        id,
    );
    let keys = KeySet::fleet(
        setup.suite,
        &setup.root(),
        static_key(Kem::MlKem512, id),
        credential,
        None,
    );
    pair.with_node(1, |link, _| setup.configure(link, 1, [keys.unwrap()]));
    pair.with_node(0, |link, now| link.set_unix_time(now, 1_000_000));
    assert!(pair.talks_within(2));
    pair.events(0);
    pair
}

#[test]
fn a_session_ends_with_its_credential_though_nothing_rekeys() {
    let mut pair = expiring();
    pair.run_for(secs(HOUR - 3));
    assert!(pair.talks());
    pair.run_for(secs(3));
    assert_eq!(pair.events(0).first(), Some(&Event::Down(EXPIRED)));

    let mut pair = expiring();
    pair.with_node(0, |link, now| link.set_unix_time(now, 2_000_000));
    assert_eq!(pair.say(0, b""), Err(SendError::NotConnected));
}

#[test]
fn the_calendar_counts_the_time_slept() {
    // Through a reset, which leaves only the snapshot, and in RAM on a clock that stands still.
    for reset in [true, false] {
        let mut pair = expiring();
        let mut nap = || {
            if reset {
                return pair.nap(0, secs(1000));
            }
            let mut memory = [0; Retained::LEN];
            pair.with_node(0, |link, now| {
                let retained = &mut Retained::new(&mut memory);
                link.suspend(now, retained);
                link.resume(now, retained, secs(1000))
            })
        };
        assert_eq!(
            [nap(), nap(), nap(), nap()],
            [Ok(()), Ok(()), Ok(()), Err(ResumeError::Ended(EXPIRED))]
        );
        // Nor does a sleep without a session lose it.
        for _ in 0..2 {
            assert!(!pair.talks_within(5));
            assert_eq!(pair.nap(0, secs(1)), Err(ResumeError::Empty));
        }
    }
}

#[test]
fn a_link_in_ram_dials_again_after_a_sleep_that_nobody_measured() {
    let wakes: [fn(&mut Node, Instant, &mut Retained<'_>); 2] = [
        |link, now, retained| link.resume_after_unknown_sleep(now, retained),
        |link, _, retained| {
            let setup = Setup::new(PSK);
            setup.configure(link, 0, [setup.keys(0)]);
            retained.erase();
        },
    ];
    for wake in wakes {
        let (mut pair, mut memory) = (Setup::new(PSK).connect(0), [0; Retained::LEN]);
        pair.with_node(0, |link, now| {
            link.suspend(now, &mut Retained::new(&mut memory))
        });
        assert!(!pair.talks_within(5));
        pair.with_node(0, |link, now| {
            wake(link, now, &mut Retained::new(&mut memory))
        });
        assert!(memory == [0; Retained::LEN] && pair.talks_within(2));
        assert_eq!(pair.node(1).stats().sessions, 2);
    }
}

#[test]
fn behind_a_cache_the_ram_holds_the_snapshot_only_while_the_link_sleeps() {
    let (mut pair, mut cache) = (Setup::new(PSK).connect(0), [0; Retained::LEN]);
    let ram = Mutex::new(Vec::new());
    let flush = |bytes: &[u8]| *ram.lock().unwrap() = bytes.to_vec();
    pair.with_node(0, |link, now| {
        link.suspend(now, &mut Retained::with_flush(&mut cache, &flush))
    });
    assert!(*ram.lock().unwrap() == cache && cache != [0; Retained::LEN]);
    pair.with_node(0, |link, now| {
        link.resume(now, &mut Retained::with_flush(&mut cache, &flush), secs(1))
    })
    .unwrap();
    assert_eq!(*ram.lock().unwrap(), [0; Retained::LEN]);
}

/// States a greatest age, and leaves it to the link.
#[derive(Clone)]
struct Keeps(Duration);

impl RekeyPolicy for Keeps {
    fn for_peer(&self, _: NodeId) -> Self {
        self.clone()
    }

    fn key_changed(&mut self, _: Instant) {}

    fn observe(&mut self, _: Instant, _: Observation) -> Option<RekeyReason> {
        None
    }

    fn next_deadline(&self) -> Option<Instant> {
        None
    }

    fn max_age(&self) -> Option<Duration> {
        Some(self.0)
    }
}

#[test]
fn a_policys_greatest_age_is_what_happens_within_half_the_hard_age() {
    type Tune = fn(Config) -> Config;
    let cases: [(Tune, u64, u64); 4] = [
        (|config| config, 90, 90),
        (|config| config, 600, 120),
        (|config| config.with_hard_key_age(secs(24 * HOUR)), 600, 600),
        (
            |config| config.with_key_age(secs(600), secs(4 * HOUR)),
            90,
            10,
        ),
    ];
    for (tune, max_age, minutes) in cases {
        spy::forget();
        let (setup, mut net) = (Setup::new(PSK), Network::new(0));
        for (side, peer) in [Peer::dial(2.into(), address(1)), Peer::accept(1.into())]
            .into_iter()
            .enumerate()
        {
            let mut link = Box::<Link<'_, Watched, _>>::default();
            let peer = peer.with_policy(Keeps(secs(60 * max_age)));
            link.configure(tune(Config::new(setup.ids[side])), peer, [setup.keys(side)])
                .unwrap();
            net.add(address(side as u32), link);
        }
        assert!(net.run_until(secs(12 * HOUR), |net| net.node(0).stats().rekeys > 0));
        assert_eq!(net.now().as_millis() / 60_000, minutes);
    }
}

#[test]
fn a_failed_seal_leaves_no_plaintext() {
    let mut pair = Setup::new(PSK).connect(0);
    let (secret, mut out) = ([0x5e; 100], [0; 200]);
    pair.with_node(0, |link, now| {
        FAIL_AT.set(1);
        assert!(matches!(
            link.seal(now, &secret, &mut out),
            Err(SendError::Backend(_))
        ));
        assert_eq!(out[HEADER_LEN..], [0; 188]);
        assert_eq!(
            link.seal(now, &secret, &mut out[..120]),
            Err(SendError::BufferTooSmall)
        );
        assert_eq!(out[HEADER_LEN..], [0; 188]);
        link.close();
        assert_eq!(
            link.seal(now, &secret, &mut out),
            Err(SendError::NotConnected)
        );
        assert_eq!(out[HEADER_LEN..], [0; 188]);
    });
}

#[test]
fn a_link_follows_whatever_is_done_to_its_endpoint() {
    let mut pair = Setup::new(PSK).connect(0);
    let (setup, other) = (pair.setup, NodeId::from(3));
    pair.with_node(0, |link, _| {
        let endpoint = link.endpoint_mut();
        let keys = || {
            [key_set(
                setup.suite,
                &Root::private(&[3; 32]).unwrap(),
                other,
                other,
            )]
        };
        assert_eq!(
            endpoint.set_peer(Peer::accept(other), keys()),
            Err(ConfigError::Full)
        );
        assert_eq!(
            endpoint.configure(Config::new(1.into()).with_limits(0, 0)),
            Err(ConfigError::Full)
        );
        assert!(endpoint.remove_peer(2.into()));
        endpoint.set_peer(Peer::accept(other), keys()).unwrap();
        assert_eq!(link.peer(), other);
        setup.configure(link, 0, [setup.keys(0)]);
    });
    assert!(pair.talks_within(2));
}
