//! `fa-kyber` on a real link that sleeps, beside the same link awake.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use fa_kyber::{Cause, Policy};
use hybrid_kem::provider::{Algorithms, ChaCha, MlKem512, Psk};
use hybrid_kem::sim::{Network, address};
use hybrid_kem::{
    Config, Event, HEADER_LEN, Instant, KeySet, Link, Peer, RekeyReason, Retained, Root,
};

type Node = Box<Link<'static, Algorithms<MlKem512, ChaCha, Psk>, Policy>>;

const SENSOR: usize = 0;
const GATEWAY: usize = 1;
const MINUTE: Duration = Duration::from_secs(60);
const AWAKE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
enum Habit {
    StaysAwake,
    Sleeps,
    SleepsWithoutBlock,
}

struct Site {
    net: Network<Node>,
    habit: Habit,
    policy: fa_kyber::Config,
    memory: [u8; Retained::LEN],
    block: [u8; Retained::POLICY_LEN],
    /// The gateway's latest datagram.
    heard: Rc<RefCell<Vec<u8>>>,
    minute: u32,
    rekeys: Vec<(u32, RekeyReason)>,
}

fn boot(side: usize, policy: fa_kyber::Config) -> Node {
    let root = Root::private(&[7; 32]).unwrap();
    let keys = KeySet::psk("psk-mlkem512-chacha".parse().unwrap(), &root).unwrap();
    let (id, peer) = match side {
        SENSOR => (1, Peer::dial(2.into(), address(1))),
        _ => (2, Peer::accept(1.into())),
    };
    let (mut link, peer) = (Node::default(), peer.with_policy(Policy::new(policy)));
    link.configure(Config::new(id.into()), peer, [keys])
        .unwrap();
    link
}

impl Site {
    fn new(habit: Habit, policy: fa_kyber::Config) -> Self {
        let (mut net, heard) = (Network::new(1), Rc::<RefCell<_>>::default());
        net.add(address(0), boot(SENSOR, policy));
        // The gateway leaves every decision to the sensor.
        let lenient = fa_kyber::Config::DEFAULT.with_max_age(1000 * MINUTE);
        net.add(address(1), boot(GATEWAY, lenient));
        let tap = heard.clone();
        net.set_tap(move |datagram| {
            if datagram.from == address(1) {
                tap.replace(datagram.bytes.clone());
            }
            vec![Duration::ZERO]
        });
        net.run_for(AWAKE);
        Self {
            net,
            habit,
            policy,
            memory: [0; Retained::LEN],
            block: [0; Retained::POLICY_LEN],
            heard,
            minute: 0,
            rekeys: Vec::new(),
        }
    }

    /// A minute's rest, and then a reading, an answer, and copies of that answer: whole or forged.
    fn wake(&mut self, reading: usize, copies: u32, forgeries: u32) {
        self.rest();
        self.minute += 1;
        self.net.send(SENSOR, 2.into(), &vec![0; reading]).unwrap();
        self.net.run_for(AWAKE / 4);
        self.net.send(GATEWAY, 1.into(), b"ok").unwrap();
        let answer = self.heard.borrow().clone();
        self.net.run_for(AWAKE / 4);
        // A new counter takes a forgery past the replay window, to the cipher.
        let mut forged = answer.clone();
        forged[HEADER_LEN - 3] ^= 1;
        for (datagram, count) in [(answer, copies), (forged, forgeries)] {
            (0..count).for_each(|_| self.net.inject(address(1), address(0), &datagram));
        }
        self.net.run_for(AWAKE / 2);
        for (_, event) in self.net.take_events(SENSOR) {
            if let Event::Rekeyed { reason, .. } = event {
                self.rekeys.push((self.minute, reason));
            }
        }
    }

    fn rest(&mut self) {
        let mut retained = Retained::new(&mut self.memory);
        match self.habit {
            Habit::StaysAwake => return self.net.run_for(MINUTE - AWAKE),
            Habit::Sleeps => retained = retained.with_policy(&mut self.block),
            Habit::SleepsWithoutBlock => {}
        }
        let net = &mut self.net;
        assert!(net.with_node(SENSOR, |link, now| link.suspend(now, &mut retained)));
        net.set_awake(SENSOR, false);
        net.run_for(MINUTE - AWAKE);
        net.reboot(SENSOR, boot(SENSOR, self.policy));
        net.with_node(SENSOR, |link, now| {
            link.resume(now, &mut retained, MINUTE - AWAKE)
        })
        .unwrap();
    }

    fn policy(&mut self) -> Policy {
        let copy = |link: &mut Node, now: Instant| link.lend_policy(now, |policy| policy.clone());
        self.net.with_node(SENSOR, copy).unwrap()
    }
}

#[test]
fn a_sleeper_learns_alarms_and_rotates_on_volume_as_one_that_stayed_awake() {
    let policy = fa_kyber::Config::BATTERY_SENSOR.with_fixed_volume(12_000);
    let [mut awake, mut sleeper] =
        [Habit::StaysAwake, Habit::Sleeps].map(|it| Site::new(it, policy));
    for minute in 1..=200 {
        let [expected, found] = [&mut awake, &mut sleeper].map(|site| {
            // Three duplicates a minute would alarm a policy that had not learned them.
            site.wake(200, 3, if (70..80).contains(&minute) { 5 } else { 0 });
            let policy = site.policy();
            (
                policy.alarms(),
                policy.elevated(),
                policy.key_bytes(),
                policy.bandwidth(),
            )
        });
        assert_eq!(found, expected, "minute {minute}");
        let (alarms, elevated, ..) = found;
        match minute {
            ..70 => assert_eq!(alarms, 0),
            74..130 => assert_eq!((alarms, elevated), (1, Some(Cause::BadTags))),
            150.. => assert_eq!((alarms, elevated), (1, None)),
            _ => {}
        }
    }
    assert_eq!(sleeper.rekeys, awake.rekeys);
    let reasons: Vec<_> = sleeper.rekeys.iter().map(|rekey| rekey.1).collect();
    assert_eq!(reasons[..2], [RekeyReason::Volume, RekeyReason::Anomaly]);
    assert_eq!(sleeper.net.node(GATEWAY).stats().sessions, 1);
}

#[test]
fn a_policys_greatest_age_is_what_happens_awake_or_asleep() {
    let policy = fa_kyber::Config::BATTERY_SENSOR.with_max_age(100 * MINUTE);
    for habit in [Habit::StaysAwake, Habit::Sleeps, Habit::SleepsWithoutBlock] {
        let mut site = Site::new(habit, policy);
        (0..150).for_each(|_| site.wake(32, 0, 0));
        assert_eq!(site.rekeys, [(100, RekeyReason::Age)]);
    }
}
