//! The mailbox, through a UDP service that has asked for messages.

use std::collections::HashSet;
use std::io::Write;
use std::net::SocketAddr;
use std::process::Stdio;
use std::sync::mpsc::Receiver;

use serde_json::{Value, json};

use crate::gateway::{DEVICE_KEYS, FLEET, Gateway, PSK, frame, head, receive, site, socket};
use crate::servers::Postgres;
use crate::site::{PATIENCE, PQLINK, Running, eventually, metric};

const MESSAGE: u8 = 4;
const RECOVERY_MESSAGE: u8 = 5;
const RESULT: u8 = 6;
const ACKNOWLEDGEMENT: u8 = 7;

struct Service {
    gateway: Gateway,
    inner: SocketAddr,
    /// The results that have come: the message's token, and the JSON.
    results: Vec<(u64, Value)>,
    seen: HashSet<Vec<u8>>,
}

impl Service {
    fn start(settings: &str) -> Self {
        let (site, service, inner) = (site(), socket(), socket().local_addr().unwrap());
        let head = head(service.local_addr().unwrap());
        let config = format!("{head}udp.messages = true\nudp.bind = '{inner}'\n{settings}\n{PSK}");
        site.write("gateway.toml", config);
        Self {
            gateway: Gateway::launch(site, service),
            inner,
            results: Vec::new(),
            seen: HashSet::new(),
        }
    }

    /// Kills the gateway, and starts it again after `meanwhile`.
    fn restart(self, meanwhile: impl FnOnce(&crate::site::Site)) -> Self {
        drop(self.gateway.process);
        meanwhile(&self.gateway.site);
        let gateway = Gateway::launch(self.gateway.site, self.gateway.service);
        Self { gateway, ..self }
    }

    fn send(&self, kind: u8, id: u64, data: &[u8]) {
        (self
            .gateway
            .service
            .send_to(&frame(kind, id, data), self.inner))
        .unwrap();
    }

    /// Takes one datagram, and returns its kind and what follows its id.
    fn next(&mut self) -> (u8, Vec<u8>) {
        let datagram = receive(&self.gateway.service).0;
        let (kind, data) = (datagram[1], &datagram[10..]);
        let number = |bytes: &[u8]| u64::from_be_bytes(bytes.try_into().unwrap());
        if kind == RESULT {
            self.send(ACKNOWLEDGEMENT, number(&datagram[2..10]), &data[..8]);
            if self.seen.insert(data.into()) {
                let result = serde_json::from_slice(&data[16..]).unwrap();
                self.results.push((number(&data[8..16]), result));
            }
        }
        (kind, data.into())
    }

    fn post(&mut self, id: u64, token: u64, data: &str) {
        self.send(
            MESSAGE,
            id,
            &[&token.to_be_bytes(), data.as_bytes()].concat(),
        );
        while self.next() != (ACKNOWLEDGEMENT, token.to_be_bytes().into()) {}
    }

    /// The next `count` results, as `TOKEN OUTCOME REASON`.
    fn results(&mut self, count: usize) -> Vec<String> {
        while self.results.len() < count {
            self.next();
        }
        let line = |(token, it): (u64, Value)| {
            let [outcome, reason] =
                ["outcome", "reason"].map(|key| it[key].as_str().unwrap_or("-"));
            format!("{token} {outcome} {reason}")
        };
        self.results.drain(..count).map(line).collect()
    }

    fn device(&self) -> (Running, Receiver<String>) {
        self.dial(2, DEVICE_KEYS[1])
    }

    fn dial(&self, id: u64, keys: &str) -> (Running, Receiver<String>) {
        let words = format!(
            "connect {} --id {id:016x} --peer-id 00000000000000ff {keys} --lines",
            self.gateway.address
        );
        let mut command = self.gateway.site.command(PQLINK, &words);
        let mut device = Running::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
        let output = device.output();
        (device, output)
    }

    fn json(&self, command: &str) -> Value {
        serde_json::from_str(&self.gateway.site.ok(&format!("gateway {command} --json"))).unwrap()
    }
}

fn take(lines: &Receiver<String>, count: usize) -> Vec<String> {
    (0..count)
        .map(|_| lines.recv_timeout(PATIENCE).unwrap())
        .collect()
}

#[test]
fn mail_waits_through_a_crash_and_arrives_once_in_order() {
    let mut service = Service::start("");
    let mail = Vec::from_iter(
        (0..100).map(|n| format!("{n}").repeat(if n % 10 == 0 { 20_000 } else { 1 })),
    );
    for token in (0..100).chain([7]) {
        service.post(2, token, &mail[token as usize]);
    }
    let mut service = service.restart(|_| {});
    let listed = json!([{ "id": "0000000000000002", "up": false, "gateway": null, "last_seen": null, "serial": null, "waiting": 100 }]);
    assert_eq!(service.json("devices gateway.toml"), listed);

    let (_device, lines) = service.device();
    assert_eq!(take(&lines, 100), mail);
    service.post(2, 100, "live");
    assert_eq!(take(&lines, 1), ["live"]);
    let delivered = Vec::from_iter((0..=100).map(|token| format!("{token} delivered -")));
    assert_eq!(service.results(101), delivered);
    let listed = &service.json("devices gateway.toml")[0];
    assert!(listed["up"] == true && listed["waiting"] == 0 && listed["last_seen"].is_string());
    service
        .gateway
        .assert_metrics(&["mail_waiting 0", "results_total{outcome=\"delivered\"} 101"]);
}

#[test]
fn mail_past_a_limit_is_refused_and_the_rest_expires() {
    let limits = "[mailbox]\nexpiry = '5s'\nmax_size = 4\nmax_per_device = 2\nmax_total = 3";
    let mut service = Service::start(limits);
    let posts = [
        (2, "too long"),
        (2, "a"),
        (2, "b"),
        (2, "c"),
        (3, "d"),
        (4, "e"),
    ];
    (0..)
        .zip(posts)
        .for_each(|(token, (id, data))| service.post(id, token, data));
    let mut results = service.results(6);
    results.sort();
    let expired = "expired timeout";
    let expected = [
        "refused too_long",
        expired,
        expired,
        "refused mailbox_full",
        expired,
        "refused store_full",
    ];
    assert_eq!(
        results,
        Vec::from_iter(
            (0..)
                .zip(expected)
                .map(|(token, it)| format!("{token} {it}"))
        )
    );
}

#[test]
fn purged_mail_has_its_result_and_blocks_no_later_mail() {
    let mut service = Service::start("");
    let (device, lines) = service.device();
    service.post(2, 0, "first");
    assert_eq!(service.results(1), ["0 delivered -"]);
    device.signal("STOP");
    service.post(2, 1, "named");
    eventually("a name", || {
        service.json("mailbox gateway.toml 0000000000000002")[0]["may_have_arrived"] == true
    });
    assert_eq!(
        service.json("purge gateway.toml 0000000000000002"),
        json!({ "purged": 1 })
    );
    assert_eq!(service.results(1), ["1 expired purged"]);
    service.post(2, 2, "later");
    device.signal("CONT");
    assert_eq!(service.results(1), ["2 delivered -"]);
    let arrived = Vec::from_iter(lines.iter().take_while(|line| line != "later"));
    assert!(arrived == ["first"] || arrived == ["first", "named"]);
}

#[test]
fn a_backup_that_the_device_is_ahead_of_repeats_no_command() {
    let mut service = Service::start("");
    let fixed = format!("bind = '{}'", service.gateway.address);
    let (device, lines) = service.device();
    service.post(2, 0, "first");
    assert_eq!(service.results(1), ["0 delivered -"]);
    // More than are given names at once, so that the backup has some with and some without.
    device.signal("STOP");
    (1..=40).for_each(|token| service.post(2, token, "command"));
    service
        .gateway
        .site
        .ok("gateway backup gateway.toml backup.sqlite");
    service
        .gateway
        .site
        .refuses("gateway backup gateway.toml backup.sqlite", "cannot write");
    device.signal("CONT");
    assert_eq!(
        (service.results(40).len(), take(&lines, 41).len()),
        (40, 41)
    );

    service.seen.clear();
    let mut service = service.restart(|site| {
        for suffix in ["-wal", "-shm"] {
            std::fs::remove_file(site.path(&format!("00000000000000ff.sqlite{suffix}"))).unwrap();
        }
        site.write("00000000000000ff.sqlite", site.read("backup.sqlite"));
        let config = String::from_utf8(site.read("gateway.toml")).unwrap();
        site.write(
            "gateway.toml",
            config.replacen("bind = '127.0.0.1:0'", &fixed, 1),
        );
    });
    let mut device = device;
    device.type_line("a reading, by which it learns of the restart");
    service.post(2, 41, "new");
    assert_eq!(take(&lines, 1), ["new"]);
}

#[test]
fn an_uplink_is_repeated_until_the_service_acknowledges_it() {
    let mut service = Service::start("");
    let (mut device, _) = service.device();
    device.type_line("one\ntwo");
    let next = |service: &mut Service| loop {
        if let (RECOVERY_MESSAGE, data) = service.next() {
            break data;
        }
    };
    let first = next(&mut service);
    assert_eq!(&first[8..], b"one\n");
    assert_eq!(next(&mut service), first);
    service.send(ACKNOWLEDGEMENT, 2, &first[..8]);
    let second = std::iter::repeat_with(|| next(&mut service)).find(|it| *it != first);
    assert_eq!(&second.unwrap()[8..], b"two\n");
}

#[test]
fn a_device_that_the_service_ignores_stops_at_its_quota_and_holds_up_no_other() {
    ignore_a_device("");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_ignored_device_holds_up_no_other_on_postgres() {
    ignore_a_device(&Postgres::new().setting());
}

fn ignore_a_device(store: &str) {
    // The quota is more than a broker would be fed at once.
    let mut service = Service::start(&format!("{store}\nmax_backlog = 5_000_000\n{FLEET}"));
    let (mut ignored, _) = service.device();
    let mut input = ignored.child.stdin.take().unwrap();
    let reading = |number: u64| format!("{number:01500}\n");
    std::thread::spawn(move || (0..).try_for_each(|it| input.write_all(reading(it).as_bytes())));
    service
        .gateway
        .process
        .expect("2 has `max_backlog` waiting");

    let (mut other, _) = service.dial(1, DEVICE_KEYS[0]);
    other.type_line("other");
    eventually(
        "the other's message",
        || matches!(service.next(), (MESSAGE, data) if data[8..] == *b"other\n"),
    );
    let stored = metric(&service.gateway.metrics, "uplink_messages_total");
    assert!((2_800..10_000).contains(&stored), "{stored}");
    service.gateway.assert_metrics(&["devices_over_quota 1"]);

    let mut next = 0;
    while next < stored + 100 {
        if let (RECOVERY_MESSAGE, data) = service.next() {
            service.send(ACKNOWLEDGEMENT, 2, &data[..8]);
            let number: u64 = str::from_utf8(&data[8..]).unwrap().trim().parse().unwrap();
            assert!(number == next || number + 1 == next, "{number} for {next}");
            next = number + 1;
        }
    }
}

#[test]
fn a_backlog_from_an_earlier_run_counts_towards_the_quota() {
    let service = Service::start("max_backlog = 100_000");
    let (mut device, _) = service.device();
    device.type_line(&["reading"; 500].join("\n"));
    service
        .gateway
        .process
        .expect("2 has `max_backlog` waiting");
    drop(device);
    let service = service.restart(|_| {});
    let _silent = service.device();
    service
        .gateway
        .process
        .expect("2 has `max_backlog` waiting");
}

#[test]
fn a_token_is_known_as_a_repeat_although_another_device_has_used_it_since() {
    let mut service = Service::start("");
    for id in [2, 3, 2] {
        service.post(id, 1, "open");
    }
    service.gateway.assert_metrics(&["mail_waiting 2"]);
}
