//! Traffic both ways, while a gateway, the broker or the database is killed at seeded moments.
//!
//! `$PQLINK_KILLS` sets the number of kills on each store, and `$PQLINK_SEED` the seed.

use std::collections::{BTreeMap, BTreeSet};
use std::net::UdpSocket;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use rand_chacha::ChaCha8Rng;
use rand_core::{Rng, SeedableRng};

use crate::servers::{Broker, Node, Postgres, Subscriber, device, released_device};
use crate::site::{PATIENCE, Running, Site};

/// The devices that take messages are numbered from 1, and the released one follows them.
const DEVICES: u64 = 4;
const RELEASED: u64 = DEVICES + 1;
/// mosquitto acknowledges a publication before it saves it, so killing it can lose the latest ones.
const BROKER_LAG: Duration = Duration::from_millis(500);

struct Fleet {
    site: Site,
    broker: Broker,
    service: Subscriber,
    devices: Vec<(Running, Receiver<String>)>,
    released: (Running, UdpSocket),
    /// Every device has been given the readings below this.
    readings: u32,
    /// For each device, the next reading that the service has not had.
    received: BTreeMap<u64, u32>,
    released_uplinks: u32,
    /// Each command's device and, unless the broker may have lost it, when that acknowledged it.
    commands: Vec<(u64, Option<Instant>)>,
    /// For each command, the ids of its results. A broker that has crashed may deliver one anew.
    results: BTreeMap<usize, BTreeSet<u64>>,
    arrived: BTreeMap<u64, Vec<usize>>,
}

impl Fleet {
    /// A reading from every device and a command for one.
    fn send(&mut self) {
        for (device, _) in &mut self.devices {
            device.type_line(&self.readings.to_string());
        }
        self.readings += 1;
        self.released.1.send(b"plain").unwrap();
        let (number, id) = (
            self.commands.len(),
            self.commands.len() as u64 % RELEASED + 1,
        );
        let options = format!("-m {number} -D publish correlation-data {number}");
        let taken = self.broker.publish(&self.site, id, &options);
        self.commands.push((id, taken.then(Instant::now)));
    }

    fn receive(&mut self) {
        for it in self.service.news_through_crashes() {
            let (id, leaf) = it.topic.split_once('/').unwrap();
            match (u64::from_str_radix(id, 16), leaf) {
                (Ok(RELEASED), "uplink") => self.released_uplinks += 1,
                (Ok(id), "uplink") => {
                    let (reading, next) = (
                        it.payload.trim().parse::<u32>().unwrap(),
                        self.received.entry(id).or_default(),
                    );
                    assert!(
                        reading <= *next,
                        "device {id}: reading {reading} came in place of {next}"
                    );
                    // A repeat has the name of the first copy.
                    assert!(it.properties.ends_with(&format!("-0-{reading}")), "{it:?}");
                    *next = (*next).max(reading + 1);
                }
                (Ok(id), "result") => {
                    let result = it.json();
                    assert_eq!(
                        result["outcome"],
                        if id == RELEASED { "sent" } else { "delivered" }
                    );
                    let ids = self
                        .results
                        .entry(it.correlation.parse().unwrap())
                        .or_default();
                    ids.insert(result["id"].as_u64().unwrap());
                }
                _ => {}
            }
        }
        for (id, (_, lines)) in (1..).zip(&self.devices) {
            let commands = lines.try_iter().map(|line| line.parse::<usize>().unwrap());
            self.arrived.entry(id).or_default().extend(commands);
        }
        let mut buffer = [0; 64];
        while let Ok(len) = self.released.1.recv(&mut buffer) {
            let command = String::from_utf8_lossy(&buffer[..len]).parse().unwrap();
            self.arrived.entry(RELEASED).or_default().push(command);
        }
    }

    /// Keeps the traffic going until `done`.
    fn run(&mut self, what: &str, gateways: &[Node], done: impl Fn(&Self) -> bool) {
        let end = Instant::now() + PATIENCE;
        while !done(self) {
            if Instant::now() > end {
                let all = gateways.iter().flat_map(|it| &it.process);
                let logs = all
                    .chain(self.devices.iter().map(|it| &it.0))
                    .map(Running::news);
                panic!(
                    "no {what}; {:?} of {}: {:#?}",
                    self.received,
                    self.readings,
                    Vec::from_iter(logs)
                );
            }
            self.send();
            std::thread::sleep(Duration::from_millis(20));
            self.receive();
        }
    }

    /// The readings and commands before these that are not accounted for.
    fn missing(&self, readings: u32, commands: usize) -> usize {
        let short =
            (1..=DEVICES).map(|id| readings.saturating_sub(*self.received.get(&id).unwrap_or(&0)));
        let owed = self.commands[..commands]
            .iter()
            .enumerate()
            .filter(|it| it.1.1.is_some());
        short.sum::<u32>() as usize + owed.filter(|it| !self.results.contains_key(&it.0)).count()
    }

    /// Runs until all that has been sent so far has arrived, and the released device has been heard.
    fn recover(&mut self, gateways: &[Node]) {
        let (readings, commands, plain) = (
            self.readings + 1,
            self.commands.len(),
            self.released_uplinks,
        );
        self.run("recovery", gateways, |it| {
            it.missing(readings, commands) == 0 && it.released_uplinks > plain
        });
    }

    fn pass(&mut self, gateways: &[Node], millis: u32) {
        let end = Instant::now() + Duration::from_millis(millis.into());
        self.run("end", gateways, |_| Instant::now() >= end);
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |it| it.parse().unwrap())
}

fn survive(mut database: Option<Postgres>) {
    let (kills, site) = (setting("PQLINK_KILLS", 8), Site::empty());
    let mut rng = ChaCha8Rng::seed_from_u64(setting("PQLINK_SEED", 0));
    let broker = Broker::new(&site, "");
    let service = broker.subscribe(&site);
    let store = database.as_ref().map_or(String::new(), Postgres::setting);
    let mut gateways = ["east", "west"].map(|name| Node::connected(&site, name, &store, &broker));
    let [east, west] = &gateways;
    let order = |id: u64| {
        if id.is_multiple_of(2) {
            [east, west]
        } else {
            [west, east]
        }
    };
    let mut fleet = Fleet {
        devices: (1..=DEVICES)
            .map(|id| device(&site, id, &order(id)))
            .collect(),
        released: released_device(&site, RELEASED, &order(RELEASED)),
        site,
        broker,
        service,
        readings: 0,
        received: BTreeMap::new(),
        released_uplinks: 0,
        commands: Vec::new(),
        results: BTreeMap::new(),
        arrived: BTreeMap::new(),
    };
    fleet.released.1.set_nonblocking(true).unwrap();
    fleet.recover(&gateways);
    // Each victim in turn, so that a short run has them all.
    let victims = (0..3 + usize::from(database.is_some())).cycle();
    for victim in victims.take(kills as usize) {
        fleet.pass(&gateways, rng.next_u32() % 300);
        fleet.send();
        std::thread::sleep(Duration::from_micros((rng.next_u32() % 4000).into()));
        match (victim, &mut database) {
            (0 | 1, _) => gateways[victim].process = None,
            (3, Some(database)) => database.kill(),
            _ => {
                fleet.broker.process = None;
                for (_, taken) in fleet.commands.iter_mut().rev().take(1000) {
                    taken.take_if(|at| at.elapsed() < BROKER_LAG);
                }
            }
        }
        // Now and then it stays away for long enough that the other gateway takes over from it.
        let away = if rng.next_u32() % 20 == 0 {
            9000
        } else {
            rng.next_u32() % 1000
        };
        fleet.pass(&gateways, away);
        match (victim, &mut database) {
            (0 | 1, _) => _ = gateways[victim].start(&fleet.site).expect("listening on"),
            (3, Some(database)) => database.start(),
            _ => fleet.broker.start(&fleet.site),
        }
        fleet.recover(&gateways);
    }

    // A device ends well only if all its readings were acknowledged.
    crate::site::eventually("the last of the traffic", || {
        fleet.receive();
        fleet.missing(fleet.readings, fleet.commands.len()) == 0
    });
    for (device, _) in &mut fleet.devices {
        drop(device.child.stdin.take());
        device.succeeds();
    }
    fleet.receive();
    let mut lost = fleet.missing(fleet.readings, fleet.commands.len());
    for id in 1..=DEVICES {
        let mut copies = BTreeMap::<usize, usize>::new();
        let mut arrived = fleet.arrived[&id].clone();
        arrived.retain(|&it| {
            *copies
                .entry(it)
                .and_modify(|count| *count += 1)
                .or_insert(1)
                == 1
        });
        assert!(
            arrived.is_sorted(),
            "device {id} had its commands out of order"
        );
        for (command, ids) in fleet
            .results
            .iter()
            .filter(|it| fleet.commands[*it.0].0 == id)
        {
            let count = copies.get(command).copied().unwrap_or(0);
            assert!(
                count <= ids.len(),
                "command {command} was stored as {ids:?}, and came {count} times"
            );
            lost += ids.len() - count;
        }
    }
    assert!(!fleet.arrived[&RELEASED].is_empty());
    let messages = u64::from(fleet.readings) * DEVICES + fleet.results.len() as u64;
    let repeats = fleet.results.values().filter(|ids| ids.len() > 1).count();
    println!(
        "\n{}",
        serde_json::json!({ "chaos_kills": kills, "chaos_messages": messages, "chaos_lost": lost, "chaos_stored_twice": repeats })
    );
    assert_eq!(lost, 0);
}

#[test]
#[ignore = "needs mosquitto and the released command"]
fn nothing_acknowledged_is_lost_on_sqlite() {
    survive(None);
}

#[test]
#[ignore = "needs mosquitto, PostgreSQL and the released command"]
fn nothing_acknowledged_is_lost_on_postgres() {
    survive(Some(Postgres::new()));
}
