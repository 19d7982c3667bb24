use std::io::Write;
use std::net::{SocketAddr, TcpStream, UdpSocket};
use std::process::Stdio;

use crate::site::{PATIENCE, PQLINK, Running, Site, eventually, http, metric};

pub(crate) const FLEET: &str = r#"
[[issuer]]
public_key = "ca/issuer.pub"
revocations = "ca/revocations.bin"
[[fleet]]
suite = "fleet-mlkem512-chacha"
root_file = "ca/fleet.root"
key = "gateway.key"
credential = "gateway.cred"
"#;
pub(crate) const PSK: &str = r#"
[[peer]]
id = "0000000000000002"
suite = "psk-mlkem768-chacha"
psk_file = "psk"
recovery = true
"#;
const PINNED: &str = r#"
[[peer]]
id = "0000000000000003"
suite = "pinned-mlkem512-chacha"
root_file = "ca/fleet.root"
key = "gateway.key"
peer_key = "device.key.pub"
"#;
/// Devices 1, 2 and 3.
pub(crate) const DEVICE_KEYS: [&str; 3] = [
    "--key device.key --root-file ca/fleet.root --credential device.cred --issuer ca/issuer.pub",
    "--psk-file psk",
    "--key device.key --root-file ca/fleet.root --peer-key gateway.key.pub",
];

pub(crate) fn site() -> Site {
    let site = Site::new();
    site.enrol("gateway", 0xff, "--role gateway");
    site.enrol("device", 1, "");
    site.ok("keygen psk");
    site
}

pub(crate) fn head(service: SocketAddr) -> String {
    format!(
        "id = '00000000000000ff'\nbind = '127.0.0.1:0'\nmetrics = '127.0.0.1:0'\n\
         udp.service = '{service}'\n"
    )
}

pub(crate) fn socket() -> UdpSocket {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket
}

pub(crate) fn receive(socket: &UdpSocket) -> (Vec<u8>, SocketAddr) {
    let mut bytes = [0; 2000];
    let (len, from) = socket.recv_from(&mut bytes).unwrap();
    (bytes[..len].to_vec(), from)
}

pub(crate) fn frame(kind: u8, id: u64, data: &[u8]) -> Vec<u8> {
    [&[1, kind][..], &id.to_be_bytes(), data].concat()
}

pub(crate) struct Gateway {
    pub(crate) site: Site,
    pub(crate) process: Running,
    pub(crate) service: UdpSocket,
    pub(crate) address: String,
    pub(crate) metrics: String,
}

pub(crate) struct Device {
    id: u64,
    pub(crate) process: Running,
    pub(crate) program: UdpSocket,
}

impl Gateway {
    pub(crate) fn start(tables: &str) -> Self {
        let (site, service) = (site(), socket());
        site.write("gateway.toml", head(service.local_addr().unwrap()) + tables);
        Self::launch(site, service)
    }

    /// Runs the site's `gateway.toml`, which names `service`.
    pub(crate) fn launch(site: Site, service: UdpSocket) -> Self {
        let process = site.start("gateway gateway.toml --log debug");
        let metrics = process.expect("metrics on http://").replace("/metrics", "");
        let address = process.expect("listening on ");
        Self {
            site,
            process,
            service,
            address,
            metrics,
        }
    }

    fn reload(&self, tables: &str, outcome: &str) {
        self.site.write(
            "gateway.toml",
            head(self.service.local_addr().unwrap()) + tables,
        );
        self.process.signal("HUP");
        self.process.expect(outcome);
    }

    pub(crate) fn dial(&self, id: u64) -> Device {
        let device = self.connect(id);
        assert_eq!(receive(&self.service).0, frame(2, id, b""));
        device
    }

    pub(crate) fn connect(&self, id: u64) -> Device {
        let process = self.site.start(&format!(
            "connect {} --id {id:016x} --peer-id 00000000000000ff --forward 127.0.0.1:0 {}",
            self.address,
            DEVICE_KEYS[id as usize - 1]
        ));
        let program = socket();
        program.connect(process.expect("listening on ")).unwrap();
        Device {
            id,
            process,
            program,
        }
    }

    /// Returns the gateway's address on the service's side.
    pub(crate) fn converse(&self, device: &Device) -> SocketAddr {
        device.program.send(b"ping").unwrap();
        let (uplink, from) = receive(&self.service);
        assert_eq!(uplink, frame((device.id == 2).into(), device.id, b"ping"));
        self.service
            .send_to(&frame(0, device.id, b"pong"), from)
            .unwrap();
        assert_eq!(receive(&device.program).0, b"pong");
        from
    }

    fn http(&self, request: &str) -> String {
        http(&self.metrics, request)
    }

    pub(crate) fn assert_metrics(&self, lines: &[&str]) {
        let page = self.http("GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n");
        for line in lines {
            assert!(
                page.contains(&format!("\npqlink_{line}\n")),
                "{line}\n{page}"
            );
        }
    }
}

#[test]
fn a_reload_ends_only_the_links_that_it_names() {
    let mut gateway = Gateway::start(&[FLEET, PSK].concat());
    let (member, psk) = (gateway.dial(1), gateway.dial(2));
    let all = [FLEET, PSK, PINNED].concat();
    gateway.reload(&all, "reloaded");
    let pinned = gateway.dial(3);
    gateway.reload(
        &all.replace("\"psk\"", "\"missing\""),
        "stays: gateway.toml: line 18: cannot read",
    );
    gateway.reload(
        &format!("udp.bind = '127.0.0.1:0'\n{all}"),
        "changing [udp] takes a restart",
    );
    for device in [&member, &psk, &pinned] {
        gateway.converse(device);
    }
    gateway.assert_metrics(&[
        "sessions 3",
        "last_reload_failed 1",
        "plain_uplinks_total 6",
        "uplinks_forwarded_total 6",
    ]);

    let old_list = gateway.site.read("ca/revocations.bin");
    gateway.site.ok("ca revoke ca --id 0000000000000001");
    gateway.reload(&all, "reloaded");
    assert_eq!(receive(&gateway.service).0, frame(3, 1, b"credential"));
    gateway.reload(&[FLEET, PINNED].concat(), "reloaded");
    assert_eq!(receive(&gateway.service).0, frame(3, 2, b"keys_removed"));
    gateway.site.write("ca/revocations.bin", old_list);
    gateway.reload(
        &all,
        "line 8: the revocation list is version 1, but version 2 is in force",
    );
    gateway.converse(&pinned);
    gateway.assert_metrics(&[
        "sessions 1",
        "sessions_started_total 3",
        "reloads_total{result=\"ok\"} 3",
    ]);

    gateway.process.signal("TERM");
    assert_eq!(receive(&gateway.service).0, frame(3, 3, b"closed"));
    pinned.process.expect("the peer closed it");
    assert!(gateway.process.child.wait().unwrap().success());
}

#[test]
fn a_denied_recovery_id_does_not_come_back_when_its_issuer_goes() {
    let all = [FLEET, PSK].concat();
    let gateway = Gateway::start(&all);
    let _device = gateway.dial(2);
    gateway.site.ok("ca revoke ca --deny-id 0000000000000002");
    gateway.reload(&all, "reloaded");
    assert_eq!(receive(&gateway.service).0, frame(3, 2, b"credential"));
    gateway.reload(PSK, "line 7: 0000000000000002 is revoked");
}

#[test]
fn a_reloaded_policy_rotates_the_keys_of_a_live_link() {
    let gateway = Gateway::start(FLEET);
    let device = gateway.dial(1);
    gateway.reload(&format!("{FLEET}[policy]\nmax_volume = 4096"), "reloaded");
    for _ in 0..80 {
        gateway.converse(&device);
    }
    gateway.process.expect("rekeyed to epoch 1 (volume)");
    gateway.converse(&device);
}

#[test]
fn only_the_service_speaks_to_devices_and_junk_is_counted() {
    let gateway = Gateway::start(PSK);
    let device = gateway.dial(2);
    let (inner, stranger) = (gateway.converse(&device), socket());
    stranger.send_to(&frame(0, 2, b"forged"), inner).unwrap();
    stranger.send_to(&[0xff; 100], &gateway.address).unwrap();
    for datagram in [
        vec![],
        frame(2, 2, b""),
        frame(0, 9, b""),
        frame(0, 2, &[0; 1500]),
    ] {
        gateway.service.send_to(&datagram, inner).unwrap();
    }
    gateway.converse(&device);
    let _silent = [(); 70].map(|()| TcpStream::connect(&gateway.metrics).unwrap());
    assert!(gateway.http("\0\r\n\r\n").starts_with("HTTP/1.1 400"));
    assert!(
        gateway
            .http("GET / HTTP/1.0\r\n\r\n")
            .starts_with("HTTP/1.0 404")
    );
    gateway.assert_metrics(&[
        "downlink_drops_total{reason=\"malformed\"} 2",
        "downlink_drops_total{reason=\"not_connected\"} 1",
        "downlink_drops_total{reason=\"too_long\"} 1",
        "dropped_datagrams_total{reason=\"unknown_type\"} 1",
    ]);
}

#[test]
fn a_mistake_in_the_configuration_is_named_with_its_line() {
    let (site, service) = (site(), socket());
    let good = head(service.local_addr().unwrap()) + FLEET + PSK;
    site.write(
        "gateway.toml",
        format!("\u{feff}{}", good.replace('\n', "\r\n")),
    );
    site.ok("gateway gateway.toml --check");
    for (from, to, message) in [
        ("bind =", "bnid =", "line 2: unknown field `bnid`"),
        (
            "'00000000000000ff'",
            "'ff'",
            "line 1: an id is 16 hex digits",
        ),
        (
            "'00000000000000ff'",
            "'00000000000000fe'",
            "line 13: cannot use gateway.cred: it is for",
        ),
        ("\nudp", "\nmtu = 10\nudp", "line 4: `mtu` is 64"),
        (
            "\nudp",
            "\nsoft_key_age = '3h'\nudp",
            "line 4: the soft key age",
        ),
        (
            "\nudp",
            "\nretry_interval = '500'\nudp",
            "line 4: \"500\" is not a span",
        ),
        ("\nudp", "\n#udp", "no [udp] or [mqtt]"),
        (
            "\nudp",
            "\nmqtt.broker = 'localhost'\nudp",
            "line 4: give [udp] or [mqtt], not both",
        ),
        ("revocations =", "#", "line 6: missing field `revocations`"),
        ("revocations.bin", "issuer.pub", "line 8: cannot use"),
        (
            "gateway.key",
            "device.key",
            "line 13: cannot use gateway.cred: its signature",
        ),
        (
            "fleet-mlkem512",
            "fleet-mlkem768",
            "line 10: the key or credential is for another KEM",
        ),
        ("psk-mlkem768", "pinned-mlkem768", "line 17: a [[peer]] has"),
        (
            PSK,
            &PSK.repeat(2),
            "line 22: two key sets have the same suite",
        ),
        (
            PSK,
            &(PSK.to_owned() + &PSK.replace("02", "04")),
            "line 22: another peer already has this private root",
        ),
        (
            "udp.service",
            "mqtt = { broker = 'broker.example', username = 'u', password_file = 'psk' }\n#",
            "line 4: the password would cross the network in clear",
        ),
        (
            "\nudp",
            "\nmedium = 'pigeon'\nudp",
            "line 4: unknown medium",
        ),
        (
            "recovery = true",
            PSK,
            "line 21: 0000000000000002 is listed with and without",
        ),
        (
            "recovery = true",
            "[policy]\ngamma = 2",
            "line 19: gamma must be",
        ),
    ] {
        site.write("gateway.toml", good.replacen(from, to, 1));
        site.refuses("gateway gateway.toml --check", message);
    }
}

#[test]
fn a_reload_during_start_up_waits_its_turn() {
    let (site, service) = (site(), socket());
    let config = head(service.local_addr().unwrap()) + PSK;
    assert!(site.command("mkfifo", "slow").status().unwrap().success());
    let gateway = site.start("gateway slow");
    // Opening returns once the gateway has begun to load.
    let mut pipe = std::fs::File::create(site.path("slow")).unwrap();
    gateway.signal("HUP");
    site.write("ready", &config);
    std::fs::rename(site.path("ready"), site.path("slow")).unwrap();
    pipe.write_all(config.as_bytes()).unwrap();
    drop(pipe);
    gateway.expect("reloaded");
}

/// `connect` as device 2, with these lines as its whole input.
pub(crate) fn send_lines(site: &Site, options: &str, lines: &str) -> Running {
    let words = format!("connect --peer-id 00000000000000ff --psk-file psk --lines {options}");
    let mut device = Running::spawn(site.command(PQLINK, &words).stdin(Stdio::piped()));
    let mut input = device.child.stdin.take().unwrap();
    input.write_all(lines.as_bytes()).unwrap();
    device
}

#[test]
fn an_acknowledged_message_waits_for_the_service_through_a_crash() {
    let (site, address) = (site(), socket().local_addr().unwrap());
    site.write("gateway.toml", head(address) + PSK);
    let mut gateway = Gateway::launch(site, socket());
    let long = "x".repeat(1900) + "\n";
    let options = format!("{} --id 0000000000000002 --wait 0", gateway.address);
    let mut device = send_lines(&gateway.site, &options, &format!("one\n{long}"));
    device.succeeds();
    gateway.assert_metrics(&["uplink_messages_total 2", "handed_over_total 0"]);
    // Its two statuses went to a closed port.
    eventually("the drops", || {
        metric(&gateway.metrics, "uplink_drops_total") == 2
    });

    drop(gateway.process);
    gateway = Gateway::launch(gateway.site, socket());
    gateway.service = UdpSocket::bind(address).unwrap();
    gateway.service.set_read_timeout(Some(PATIENCE)).unwrap();
    let uplinks = std::iter::repeat_with(|| receive(&gateway.service).0).filter(|it| it[1] == 1);
    let expected = [frame(1, 2, b"one\n"), frame(1, 2, long.as_bytes())];
    assert_eq!(Vec::from_iter(uplinks.take(2)), expected);

    let options = format!("{} --id 0000000000000002 --wait 0", gateway.address);
    let mut device = send_lines(&gateway.site, &options, &"x".repeat(65_001));
    let (status, log) = device.finish();
    assert!(
        status == Some(1) && log.contains("longer than the peer's limit"),
        "{log}"
    );
}

#[test]
fn each_port_has_its_own_medium_and_downlinks_follow_the_device() {
    let port = "[[port]]\nbind = '127.0.0.1:0'\nmedium = 'BLE'\n";
    let mut gateway = Gateway::start(&[PSK, port].concat());
    gateway.converse(&gateway.dial(2));
    gateway.address = gateway.process.expect("listening on ");
    let device = gateway.dial(2);
    let inner = gateway.converse(&device);
    // A burst waits for the medium, and one record is as long as its frames allow.
    for len in [217, 216, 215, 214] {
        let downlink = frame(0, 2, &vec![7; len]);
        gateway.service.send_to(&downlink, inner).unwrap();
    }
    for len in [216, 215, 214] {
        assert_eq!(receive(&device.program).0.len(), len);
    }
    gateway.assert_metrics(&["downlink_drops_total{reason=\"too_long\"} 1"]);
    let changed = [PSK, &port.replace("BLE", "lora")].concat();
    gateway.reload(&changed, "changing a port or its medium takes a restart");
}

#[test]
fn clones_are_logged_and_counted() {
    let gateway = Gateway::start(PSK);
    for _ in 0..4 {
        gateway.converse(&gateway.dial(2));
    }
    gateway.process.expect("two devices may share this id");
    gateway.assert_metrics(&["sessions_displaced_total 1"]);
}

#[test]
fn two_peers_can_swap_their_keys_in_a_reload() {
    let other = PSK.replace("02", "04").replace("\"psk\"", "\"other\"");
    let site = site();
    site.ok("keygen other");
    let service = socket();
    site.write(
        "gateway.toml",
        head(service.local_addr().unwrap()) + PSK + &other,
    );
    let gateway = Gateway::launch(site, service);
    let [a, b] = ["psk", "other"].map(|name| gateway.site.read(name));
    gateway.site.write("psk", b);
    gateway.site.write("other", a);
    gateway.reload(&[PSK, &other].concat(), "reloaded");
    gateway.converse(&gateway.dial(2));
}

#[test]
fn a_policy_that_outlasts_the_hard_age_is_not_cut_short_in_silence() {
    let (site, service) = (site(), socket());
    let config = head(service.local_addr().unwrap()) + PSK + "[policy]\nmax_age = '6h'\n";
    for (prefix, warns) in [("", true), ("hard_key_age = '12h'\n", false)] {
        site.write("gateway.toml", prefix.to_owned() + &config);
        let (status, log) = site.start("gateway gateway.toml --check").finish();
        assert!(
            status == Some(0) && log.contains("max_age") == warns,
            "{log}"
        );
    }
}

#[test]
fn an_older_list_on_disk_readmits_nobody_after_a_restart() {
    let mut gateway = Gateway::start(FLEET);
    let old_list = gateway.site.read("ca/revocations.bin");
    gateway.site.ok("ca revoke ca --id 0000000000000001");
    gateway.reload(FLEET, "reloaded");
    gateway.process.signal("TERM");
    gateway.process.succeeds();

    gateway.site.write("ca/revocations.bin", old_list);
    let gateway = Gateway::launch(gateway.site, gateway.service);
    let _device = gateway.site.start(&format!(
        "connect {} --id 0000000000000001 --peer-id 00000000000000ff --forward 127.0.0.1:0 {}",
        gateway.address, DEVICE_KEYS[0]
    ));
    gateway.process.expect("revoked");
    // The file that is behind does not stand in the way of other changes.
    gateway.reload(&[FLEET, PSK].concat(), "reloaded");
    gateway.assert_metrics(&[
        "sessions_started_total 0",
        "sessions_ended_total{reason=\"closed\"} 0",
    ]);
}

#[test]
fn a_log_that_nobody_reads_stops_neither_traffic_nor_sigterm() {
    let (site, service) = (site(), socket());
    site.write("gateway.toml", head(service.local_addr().unwrap()) + PSK);
    let (reader, writer) = std::io::pipe().unwrap();
    let mut command = site.command(PQLINK, "gateway gateway.toml --json");
    let command = command
        .stdout(writer.try_clone().unwrap())
        .stderr(writer.try_clone().unwrap());
    let mut child = command.spawn().unwrap();
    let address = std::io::BufRead::lines(std::io::BufReader::new(&reader)).find_map(|line| {
        let line: serde_json::Value = serde_json::from_str(&line.unwrap()).unwrap();
        Some(
            line["message"]
                .as_str()?
                .strip_prefix("listening on ")?
                .to_owned(),
        )
    });
    std::thread::spawn(move || (&writer).write_all(&[b'x'; 1 << 20]));

    let options = format!("{} --id 0000000000000002 --wait 0", address.unwrap());
    send_lines(&site, &options, "one\n").succeeds();
    let kill = format!("-TERM {}", child.id());
    assert!(site.command("kill", &kill).status().unwrap().success());
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_transparent_service_sees_each_device_at_a_port_of_its_own() {
    let gateway = Gateway::start(&["udp.transparent = true", FLEET, PINNED].concat());
    let devices = [1, 3].map(|id| gateway.connect(id));
    let ports = devices.each_ref().map(|device| {
        device.program.send(&[device.id as u8]).unwrap();
        let (uplink, from) = receive(&gateway.service);
        assert_eq!(uplink, [device.id as u8]);
        from
    });
    for (device, port) in devices.iter().zip(ports) {
        gateway
            .service
            .send_to(&[10 + device.id as u8], port)
            .unwrap();
        assert_eq!(receive(&device.program).0, [10 + device.id as u8]);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn every_downlink_of_a_burst_moves_one_counter() {
    let gateway = Gateway::start(PSK);
    let inner = gateway.converse(&gateway.dial(2));
    gateway.process.signal("STOP");
    for _ in 0..20_000 {
        gateway
            .service
            .send_to(&frame(0, 9, &[0; 1000]), inner)
            .unwrap();
    }
    gateway.process.signal("CONT");
    let [seen, lost] = [
        "downlinks_total{result=\"dropped\"}",
        "kernel_drops_total{side=\"service\"}",
    ];
    eventually("the counters to add up", || {
        metric(&gateway.metrics, seen) + metric(&gateway.metrics, lost) == 20_000
    });
    assert!(metric(&gateway.metrics, lost) > 0);
}

#[test]
fn a_gateway_with_nowhere_to_write_its_store_says_what_to_do() {
    let (site, service) = (site(), socket());
    let config = head(service.local_addr().unwrap());
    site.write(
        "gateway.toml",
        format!("{config}store = 'absent/store'\n{PSK}"),
    );
    site.refuses(
        "gateway gateway.toml",
        "cannot keep the store in absent/store; name a file",
    );
    site.write("gateway.toml", config + PSK);
    std::fs::create_dir(site.path("state")).unwrap();
    let mut command = site.command(PQLINK, "gateway gateway.toml");
    Running::spawn(command.env("STATE_DIRECTORY", site.path("state"))).expect("listening on ");
    assert!(site.path("state/00000000000000ff.sqlite").exists());
}
