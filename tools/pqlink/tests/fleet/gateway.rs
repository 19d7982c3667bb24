use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream, UdpSocket};
use std::process::Stdio;

use crate::site::{PATIENCE, PQLINK, Running, Site};

const FLEET: &str = r#"
[[issuer]]
public_key = "ca/issuer.pub"
revocations = "ca/revocations.bin"
[[fleet]]
suite = "fleet-mlkem512-chacha"
root_file = "ca/fleet.root"
key = "gateway.key"
credential = "gateway.cred"
"#;
const PSK: &str = r#"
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
const DEVICE_KEYS: [&str; 3] = [
    "--key device.key --root-file ca/fleet.root --credential device.cred --issuer ca/issuer.pub",
    "--psk-file psk",
    "--key device.key --root-file ca/fleet.root --peer-key gateway.key.pub",
];

fn site() -> Site {
    let site = Site::new();
    site.enrol("gateway", 0xff, "--role gateway");
    site.enrol("device", 1, "");
    site.ok("keygen psk");
    site
}

fn head(service: SocketAddr) -> String {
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

fn receive(socket: &UdpSocket) -> (Vec<u8>, SocketAddr) {
    let mut bytes = [0; 2000];
    let (len, from) = socket.recv_from(&mut bytes).unwrap();
    (bytes[..len].to_vec(), from)
}

fn frame(kind: u8, id: u64, data: &[u8]) -> Vec<u8> {
    [&[1, kind][..], &id.to_be_bytes(), data].concat()
}

pub(crate) struct Gateway {
    site: Site,
    process: Running,
    service: UdpSocket,
    address: String,
    metrics: String,
}

pub(crate) struct Device {
    id: u64,
    process: Running,
    program: UdpSocket,
}

impl Gateway {
    fn start(tables: &str) -> Self {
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
        let process = self.site.start(&format!(
            "connect {} --id {id:016x} --peer-id 00000000000000ff --forward 127.0.0.1:0 {}",
            self.address,
            DEVICE_KEYS[id as usize - 1]
        ));
        let program = socket();
        program.connect(process.expect("listening on ")).unwrap();
        assert_eq!(receive(&self.service).0, frame(2, id, b""));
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
        let (mut stream, mut response) =
            (TcpStream::connect(&self.metrics).unwrap(), String::new());
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_to_string(&mut response).unwrap();
        response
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
        "records_received_total 3",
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
fn a_message_is_acknowledged_only_once_the_service_is_there_to_take_it() {
    let (site, address) = (site(), socket().local_addr().unwrap());
    site.write("gateway.toml", head(address) + PSK);
    let mut gateway = Gateway::launch(site, socket());
    let long = "x".repeat(1900) + "\n";
    let options = format!("{} --id 0000000000000002 --wait 0", gateway.address);
    let mut device = send_lines(&gateway.site, &options, &format!("one\n{long}"));
    device.expect("up under");
    std::thread::sleep(std::time::Duration::from_secs(1));
    assert!(device.child.try_wait().unwrap().is_none());

    gateway.service = UdpSocket::bind(address).unwrap();
    gateway.service.set_read_timeout(Some(PATIENCE)).unwrap();
    let uplinks = std::iter::repeat_with(|| receive(&gateway.service).0).filter(|it| it[1] == 1);
    let expected = [frame(1, 2, b"one\n"), frame(1, 2, long.as_bytes())];
    assert_eq!(Vec::from_iter(uplinks.take(2)), expected);
    device.succeeds();
    gateway.assert_metrics(&["uplink_messages_total{result=\"taken\"} 2"]);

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
