//! The gateway against a scripted broker that misbehaves, and that speaks only MQTT 3.1.1.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use crate::gateway::{send_lines, socket};
use crate::site::{PATIENCE, Running, Site, eventually, metric};

// The first byte of each packet (MQTT 3.1.1, 2.2).
const CONNACK: u8 = 0x20;
const PUBLISH: u8 = 0x32;
const PUBLISH_AGAIN: u8 = 0x3a;
const PUBLISH_RETAINED: u8 = 0x31;
const PUBACK: u8 = 0x40;
const SUBSCRIBE: u8 = 0x82;
const SUBACK: u8 = 0x90;
const PINGREQ: u8 = 0xc0;
const PINGRESP: u8 = 0xd0;
const TOPIC: &[u8] = b"\0\x20pqlink/0000000000000001/downlink";

struct Session(TcpStream);

impl Session {
    /// Lets a client connect, and returns the body of its CONNECT too.
    fn accept(broker: &TcpListener) -> (Self, Vec<u8>) {
        let mut session = Self(broker.accept().unwrap().0);
        session.0.set_read_timeout(Some(PATIENCE)).unwrap();
        let connect = session.read().1;
        let refused = connect[6] != 4;
        session.write(CONNACK, &[0, refused.into()]);
        if refused {
            Self::accept(broker)
        } else {
            (session, connect)
        }
    }

    fn bytes(&mut self, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        self.0.read_exact(&mut bytes).unwrap();
        bytes
    }

    fn read(&mut self) -> (u8, Vec<u8>) {
        let head = self.bytes(2);
        let high = if head[1] > 127 { self.bytes(1)[0] } else { 0 };
        (
            head[0],
            self.bytes(usize::from(head[1] & 127) + 128 * usize::from(high)),
        )
    }

    fn write(&mut self, kind: u8, body: &[u8]) {
        let (mut head, mut len) = (vec![kind], body.len());
        while len > 127 {
            head.push(len as u8 | 128);
            len >>= 7;
        }
        head.push(len as u8);
        self.0.write_all(&[&head, body].concat()).unwrap();
    }

    /// The body of the next packet of this kind. It answers pings meanwhile.
    fn until(&mut self, kind: u8) -> Vec<u8> {
        loop {
            let (next, body) = self.read();
            if next == PINGREQ {
                self.write(PINGRESP, &[]);
            }
            if next == kind {
                return body;
            }
        }
    }

    fn answer_subscription(&mut self, code: u8) {
        let subscribe = self.until(SUBSCRIBE);
        self.write(SUBACK, &[subscribe[0], subscribe[1], code]);
    }

    /// Acknowledges statuses until a device's own data comes, and returns that with its packet id.
    fn uplink(&mut self) -> (Vec<u8>, Vec<u8>) {
        loop {
            let body = self.until(PUBLISH);
            match body[2 + usize::from(body[1])..].split_at(2) {
                (id, [b'{', ..]) => self.write(PUBACK, id),
                (id, payload) => return (id.into(), payload.into()),
            }
        }
    }
}

struct Bench {
    site: Site,
    broker: TcpListener,
    gateway: Running,
    metrics: String,
    address: String,
}

fn start(has_mailbox: bool) -> Bench {
    let (site, broker) = (Site::empty(), TcpListener::bind("127.0.0.1:0").unwrap());
    // A key file serves as a password, and has the mode that one needs.
    site.ok("keygen password");
    site.ok("keygen psk");
    let config = format!(
        "id = '00000000000000ff'\nbind = '127.0.0.1:0'\nmetrics = '127.0.0.1:0'\n\
         mailbox.enabled = {has_mailbox}\n\
         [mqtt]\nbroker = '{}'\nusername = 'u'\npassword_file = 'password'\n\
         [[peer]]\nid = '0000000000000001'\nsuite = 'psk-mlkem768-chacha'\npsk_file = 'psk'\n",
        broker.local_addr().unwrap()
    );
    site.write("gateway.toml", config);
    launch(site, broker)
}

fn launch(site: Site, broker: TcpListener) -> Bench {
    let gateway = site.start("gateway gateway.toml");
    Bench {
        metrics: gateway.expect("metrics on http://").replace("/metrics", ""),
        address: gateway.expect("listening on "),
        site,
        broker,
        gateway,
    }
}

impl Bench {
    /// The gateway's own connection, and then the one for downlinks.
    fn accept_both(&self) -> [Session; 2] {
        let mut own = Session::accept(&self.broker).0;
        own.until(PINGREQ);
        [own, Session::accept(&self.broker).0]
    }
}

#[test]
fn a_reloaded_password_serves_the_next_connection_under_the_same_client_id() {
    let Bench {
        site,
        broker,
        gateway,
        ..
    } = start(false);
    let (session, first) = Session::accept(&broker);
    assert!(first.ends_with(site.read("password").trim_ascii()));
    site.write("password", "changed\n");
    gateway.signal("HUP");
    gateway.expect("reloaded");
    drop(session);
    assert!(Session::accept(&broker).1.ends_with(b"changed"));

    drop(gateway);
    let bench = launch(site, broker);
    // The flags, the keep-alive and the client id. Bit 1 of the flags would ask for a clean session.
    assert_eq!(Session::accept(&bench.broker).1[7..34], first[7..34]);
    assert_eq!(first[7] & 2, 0);
}

#[test]
fn a_refused_subscription_is_unhealthy_and_is_tried_again() {
    let bench = start(true);
    let [_own, mut intake] = bench.accept_both();
    intake.answer_subscription(0x80);
    bench.gateway.expect("refuses a subscription");
    let health = || crate::site::http(&bench.metrics, "GET /health HTTP/1.0\r\n\r\n");
    assert!(health().starts_with("HTTP/1.0 503"));
    intake.answer_subscription(1);
    bench.gateway.expect("connected to the broker");
    assert!(health().starts_with("HTTP/1.0 200"));
}

#[test]
fn a_downlink_that_the_broker_repeats_after_a_crash_is_stored_once() {
    let bench = start(true);
    let [own, mut intake] = bench.accept_both();
    intake.write(PUBLISH_RETAINED, &[TOPIC, &vec![0; 2 << 20]].concat());
    intake.write(PUBLISH, &[TOPIC, b"\0\x07open"].concat());
    assert_eq!(intake.until(PUBACK), [0, 7]);
    assert_eq!(
        metric(&bench.metrics, "downlink_drops_total{reason=\"malformed\"}"),
        1
    );
    drop((bench.gateway, own, intake));

    let bench = launch(bench.site, bench.broker);
    let [_own, mut intake] = bench.accept_both();
    // Only the first is the same packet.
    for (kind, rest) in [
        (PUBLISH_AGAIN, b"\0\x07open"),
        (PUBLISH, b"\0\x07open"),
        (PUBLISH_AGAIN, b"\0\x07shut"),
    ] {
        intake.write(kind, &[TOPIC, rest].concat());
        intake.until(PUBACK);
    }
    let table = bench
        .site
        .ok("gateway mailbox gateway.toml 0000000000000001");
    let mail = table.lines().skip(1).map(|line| &line[line.len() - 4..]);
    assert_eq!(Vec::from_iter(mail), ["open", "open", "shut"]);
}

#[test]
fn plain_records_outlive_a_broker_that_hangs_and_a_gateway_that_stops() {
    let mut bench = start(false);
    let mut session = Session::accept(&bench.broker).0;
    let device = bench.site.start(&format!(
        "connect {} --id 0000000000000001 --peer-id 00000000000000ff --psk-file psk \
         --forward 127.0.0.1:0",
        bench.address
    ));
    let program = socket();
    program.connect(device.expect("listening on ")).unwrap();
    for number in 0..100 {
        program.send(&[number]).unwrap();
        assert_eq!(session.uplink().1, [number]);
    }
    bench.gateway.signal("TERM");
    bench.gateway.succeeds();

    let bench = launch(bench.site, bench.broker);
    let mut session = Session::accept(&bench.broker).0;
    for number in 0..100 {
        assert_eq!(session.uplink().1, [number]);
    }
}

#[test]
fn messages_on_which_the_broker_keeps_hanging_up_are_set_aside_and_hold_up_no_other() {
    let bench = start(false);
    let options = format!("{} --id 0000000000000001 --wait 0", bench.address);
    let mut session = Session::accept(&bench.broker).0;
    for poison in ["poison\n", "venom\n"] {
        send_lines(&bench.site, &options, poison).succeeds();
        for _ in 0..3 {
            assert_eq!(session.uplink().1, poison.as_bytes());
            // The statuses' acknowledgements must arrive before the connection breaks.
            std::thread::sleep(std::time::Duration::from_millis(200));
            drop(session);
            session = Session::accept(&bench.broker).0;
        }
    }
    send_lines(&bench.site, &options, "reading\n").succeeds();
    let (id, reading) = session.uplink();
    assert_eq!(reading, b"reading\n");
    let before = metric(&bench.metrics, "handed_over_total");
    session.write(PUBACK, &id);
    // An acknowledgement counts once the broker has gone on to answer a ping.
    session.until(PINGREQ);
    eventually("its acknowledgement", || {
        metric(&bench.metrics, "handed_over_total") > before
    });
}
