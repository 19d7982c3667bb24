//! The gateway with real mosquitto, PostgreSQL, libcoap and released devices.

use std::process::Command;

use serde_json::json;

use crate::gateway::{Gateway, PSK, head, receive, socket};
use crate::servers::{Broker, Node, Postgres, device, free_port, released_device};
use crate::site::{PATIENCE, PQLINK, Running, Site, eventually, http, metric};

fn is_healthy(node: &Node) -> bool {
    http(&node.metrics, "GET /health HTTP/1.0\r\n\r\n").starts_with("HTTP/1.0 200")
}

#[test]
#[ignore = "needs mosquitto"]
fn mqtt_5_expiry_correlation_and_names_are_honoured() {
    let site = Site::empty();
    let broker = Broker::new(&site, "");
    let service = broker.subscribe(&site);
    // A command that was retained before the gateway came is not for it, and nor is its clearing.
    assert!(broker.publish(&site, 1, "-r -m stale"));
    let node = Node::connected(&site, "east", "", &broker);
    assert!(broker.publish(&site, 1, "-r -n"));
    site.write("huge", vec![b'x'; 3 << 20]);
    for options in [
        "-m brief -D publish message-expiry-interval 2 -D publish correlation-data a",
        "-f huge -D publish correlation-data b",
        "-m open -D publish correlation-data c",
    ] {
        assert!(broker.publish(&site, 1, options));
    }
    let mut results = [(); 2].map(|()| service.next("1/result"));
    results.sort_by_key(|it| it.correlation.clone());
    let [expired, refused] = results.map(|it| it.json());
    assert!(expired["outcome"] == "expired" && expired["may_have_arrived"] == false);
    assert!(refused["outcome"] == "refused" && refused["reason"] == "too_long");

    let (mut device, lines) = device(&site, 1, &[&node]);
    assert_eq!(lines.recv_timeout(PATIENCE).unwrap(), "open");
    let result = service.next("1/result");
    assert!(result.correlation == "c" && result.json()["outcome"] == "delivered");
    device.type_line("reading");
    let uplink = service.next("1/uplink");
    assert!(uplink.properties.starts_with("name:") && uplink.properties.ends_with("-0-0"));
    drop(node);
    assert_eq!(service.next("gateway/east").json()["state"], "down");
}

#[test]
#[ignore = "needs mosquitto and the released command"]
fn a_released_device_gets_its_mail_when_it_shows_itself_awake() {
    let site = Site::empty();
    let broker = Broker::new(&site, "");
    let (service, node) = (
        broker.subscribe(&site),
        Node::connected(&site, "east", "", &broker),
    );
    let (device, program) = released_device(&site, 1, &[&node]);
    device.expect("up under");
    program.send(b"reading").unwrap();
    assert_eq!(service.next("1/uplink").payload, "reading");
    device.signal("STOP");
    for command in ["-m one", "-m two"] {
        assert!(broker.publish(&site, 1, command));
    }
    node.running().expect("not answering");
    assert_eq!(metric(&node.metrics, "mail_waiting"), 2);
    device.signal("CONT");
    program.send(b"awake").unwrap();
    for command in [b"one", b"two"] {
        assert_eq!(receive(&program).0, command);
        assert_eq!(service.next("1/result").json()["outcome"], "sent");
    }
}

#[test]
#[ignore = "needs mosquitto, PostgreSQL and the released command"]
fn plain_records_past_the_quota_are_counted_and_the_broker_s_return_ends_that() {
    let (site, database) = (Site::empty(), Postgres::new());
    let mut broker = Broker::new(&site, "");
    let service = broker.subscribe(&site);
    let settings = format!("max_backlog = 2000\n{}", database.setting());
    let node = Node::connected(&site, "east", &settings, &broker);
    broker.stop();
    let [(_flooder, flood), (other, quiet)] = [1, 2].map(|id| released_device(&site, id, &[&node]));
    other.expect("up under");
    eventually("a drop", || {
        flood.send(b"flood").unwrap();
        metric(&node.metrics, "uplink_drops_total") > 0
    });
    quiet.send(b"kept").unwrap();
    assert_eq!(metric(&node.metrics, "devices_over_quota"), 1);

    broker.start(&site);
    assert_eq!(service.next("2/uplink").payload, "kept");
    eventually("room", || metric(&node.metrics, "devices_over_quota") == 0);
    flood.send(b"again").unwrap();
    while service.next("1/uplink").payload != "again" {}
    assert_eq!(
        metric(&node.metrics, "sessions_ended_total{reason=\"closed\"}"),
        0
    );
}

#[test]
#[ignore = "needs mosquitto and PostgreSQL"]
fn a_device_fails_over_with_mail_waiting_and_its_uplinks_stay_in_order() {
    let (site, database) = (Site::empty(), Postgres::new());
    let mut broker = Broker::new(&site, "");
    let service = broker.subscribe(&site);
    let [east, west] =
        ["east", "west"].map(|name| Node::connected(&site, name, &database.setting(), &broker));
    let (mut device, lines) = device(&site, 1, &[&east, &west]);
    east.running().expect(" up ");
    device.signal("STOP");
    assert!(broker.publish(&site, 1, "-m one"));
    eventually("the mail", || metric(&east.metrics, "mail_waiting") == 1);
    assert!(broker.publish(&site, 2, "-m elsewhere"));
    let (mut other, _) = self::device(&site, 3, &[&east, &west]);
    other.expect("up under");

    // East dies with the lease, with mail for its device, and with an uplink that it could not publish.
    broker.stop();
    other.type_line("older");
    eventually("the uplink", || {
        metric(&east.metrics, "uplink_messages_total") == 1
    });
    drop(east);
    other.type_line("newer");
    eventually("the next", || {
        metric(&west.metrics, "uplink_messages_total") == 1
    });
    broker.start(&site);
    assert!(broker.publish(&site, 1, "-m two"));
    assert_eq!(
        [(); 2].map(|()| service.next("3/uplink").payload),
        ["older\n", "newer\n"]
    );
    device.signal("CONT");
    device.type_line("awake");
    assert_eq!(
        [(); 2].map(|()| lines.recv_timeout(PATIENCE).unwrap()),
        ["one", "two"]
    );
    let devices: serde_json::Value =
        serde_json::from_str(&site.ok("gateway devices west.toml --json")).unwrap();
    assert_eq!(
        [&devices[0]["gateway"], &devices[1]["waiting"]],
        [&json!("west"), &json!(1)]
    );
}

#[test]
#[ignore = "needs mosquitto and PostgreSQL"]
fn an_absent_database_stops_acknowledgements_and_says_so() {
    let (site, mut database) = (Site::empty(), Postgres::new());
    let broker = Broker::new(&site, "");
    let service = broker.subscribe(&site);
    let node = Node::connected(&site, "east", &database.setting(), &broker);
    let (mut device, lines) = device(&site, 1, &[&node]);
    device.expect("up under");
    database.kill();
    node.running().expect("nothing is acknowledged");
    device.type_line("reading");
    assert!(broker.publish(&site, 1, "-m command"));
    std::thread::sleep(std::time::Duration::from_secs(1));
    assert!(!is_healthy(&node) && metric(&node.metrics, "uplink_messages_total") == 0);
    database.start();
    assert_eq!(service.next("1/uplink").payload, "reading\n");
    assert_eq!(lines.recv_timeout(PATIENCE).unwrap(), "command");
    eventually("health", || is_healthy(&node));
}

#[test]
#[ignore = "needs mosquitto and user namespaces"]
fn a_full_disk_stops_acknowledgements_and_loses_nothing() {
    let site = Site::empty();
    let broker = Broker::new(&site, "");
    let service = broker.subscribe(&site);
    let mqtt = format!("broker = '127.0.0.1:{}'", broker.port);
    let node = Node::configure(&site, "east", "store = 'disk/store'", &mqtt);
    let script = format!(
        "mkdir disk && mount -t tmpfs -o size=16m tmpfs disk && exec {PQLINK} gateway east.toml"
    );
    let gateway = Running::spawn(
        site.command("unshare", "--map-root-user --mount sh -c")
            .arg(script),
    );
    gateway.expect("connected to the broker");
    let (mut device, lines) = device(&site, 1, &[&node]);
    device.type_line("0");
    assert_eq!(service.next("1/uplink").payload, "0\n");

    let filler = format!("/proc/{}/cwd/disk/filler", gateway.child.id());
    let full = std::fs::write(&filler, vec![1; 16 << 20]).unwrap_err();
    assert_eq!(full.kind(), std::io::ErrorKind::StorageFull);
    let readings = Vec::from_iter((1..=100).map(|n| format!("{n:1000}")));
    readings.iter().for_each(|line| device.type_line(line));
    assert!(
        gateway
            .expect("nothing is acknowledged")
            .contains("disk is full")
    );
    assert!(broker.publish(&site, 1, "-m command"));
    assert!(!is_healthy(&node) && metric(&node.metrics, "uplink_messages_total") < 101);

    std::fs::remove_file(filler).unwrap();
    for reading in readings {
        assert_eq!(service.next("1/uplink").payload, reading + "\n");
    }
    assert_eq!(lines.recv_timeout(PATIENCE).unwrap(), "command");
}

#[test]
#[ignore = "needs mosquitto"]
fn a_second_store_on_a_prefix_is_refused_only_while_the_first_is_live() {
    let site = Site::empty();
    let mut broker = Broker::new(&site, "");
    let east = Node::connected(&site, "east", "", &broker);
    let mqtt = format!("broker = '127.0.0.1:{}'", broker.port);
    let mut west = Node::configure(&site, "west", "store = 'other'", &mqtt);
    let (status, log) = west.start(&site).finish();
    assert!(
        status == Some(2) && log.contains("\"east\" runs on this prefix with another store"),
        "{log}"
    );
    drop(Node::connected(
        &site,
        "north",
        "store = 'third'\nmailbox.enabled = false",
        &broker,
    ));

    // With the broker gone first, no will replaces east's retained `up`.
    broker.process = None;
    drop(east);
    broker.start(&site);
    west.start(&site).expect("connected to the broker");
}

#[test]
#[ignore = "needs mosquitto and openssl"]
fn tls_checks_the_broker_and_presents_a_client_certificate() {
    let site = Site::empty();
    for name in ["ca", "other", "broker", "client"] {
        let mut words = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN={name} \
             -keyout {name}.key -out {name}.pem"
        );
        if matches!(name, "broker" | "client") {
            words += " -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:false -addext subjectAltName=IP:127.0.0.1";
        }
        assert!(
            site.command("openssl", &words)
                .output()
                .unwrap()
                .status
                .success()
        );
    }
    let port = free_port();
    let listener = format!(
        "listener {port} 127.0.0.1\ncafile ca.pem\ncertfile broker.pem\nkeyfile broker.key\nrequire_certificate true"
    );
    let broker = Broker::new(&site, &listener);
    let service = broker.subscribe(&site);
    let ours = "cert_file = 'client.pem'\nkey_file = 'client.key'";
    for (files, outcome) in [
        (format!("ca_file = 'other.pem'\n{ours}"), "UnknownIssuer"),
        ("ca_file = 'ca.pem'".into(), "no connection to the broker"),
        (
            format!("ca_file = 'ca.pem'\nversion = '3.1.1'\n{ours}"),
            "connected to the broker",
        ),
    ] {
        let mqtt = format!("broker = 'mqtts://127.0.0.1:{port}'\n{files}");
        let mut node = Node::configure(&site, "east", "", &mqtt);
        node.start(&site).expect(outcome);
        if outcome.starts_with("connected") {
            let (mut device, lines) = device(&site, 1, &[&node]);
            device.type_line("reading");
            assert_eq!(service.next("1/uplink").payload, "reading\n");
            assert!(broker.publish(&site, 1, "-m command"));
            assert_eq!(lines.recv_timeout(PATIENCE).unwrap(), "command");
        }
    }
}

#[test]
#[ignore = "needs libcoap"]
fn an_unchanged_coap_server_answers_from_behind_the_gateway() {
    let (site, port) = (crate::gateway::site(), free_port());
    let _server =
        Running::spawn(&mut site.command("coap-server-notls", &format!("-A 127.0.0.1 -p {port}")));
    let config = head(([127, 0, 0, 1], port).into())
        + "udp.transparent = true"
        + &PSK.replace("recovery = true", "");
    site.write("gateway.toml", config);
    let gateway = Gateway::launch(site, socket());
    let device = gateway.connect(2);
    let url = format!(
        "coap://{}/.well-known/core",
        device.program.peer_addr().unwrap()
    );
    let answer = Command::new("coap-client-notls")
        .args(["-m", "get", &url])
        .output()
        .unwrap();
    assert!(
        String::from_utf8_lossy(&answer.stdout).contains("</time>"),
        "{answer:?}"
    );
}
