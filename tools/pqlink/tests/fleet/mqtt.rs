//! The gateway against a scripted broker that fails. `cargo xtask check fleet` uses a real one.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use crate::gateway::{send_lines, socket};
use crate::site::{PATIENCE, Running, Site};

// The first byte of each packet (MQTT 3.1.1, 2.2).
const CONNACK: u8 = 0x20;
const PUBLISH_QOS_1: u8 = 0x32;
const PUBLISH_RETAINED: u8 = 0x31;
const PUBACK: u8 = 0x40;
const SUBACK: u8 = 0x90;

struct Session(TcpStream);

impl Session {
    /// Lets a client connect and subscribe, and returns the body of its CONNECT too.
    fn accept(broker: &TcpListener) -> (Self, Vec<u8>) {
        let mut session = Self(broker.accept().unwrap().0);
        session.0.set_read_timeout(Some(PATIENCE)).unwrap();
        let connect = session.read().1;
        session.write(CONNACK, &[0, 0]);
        let subscribe = session.read().1;
        session.write(SUBACK, &[subscribe[0], subscribe[1], 1]);
        (session, connect)
    }

    fn bytes(&mut self, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        self.0.read_exact(&mut bytes).unwrap();
        bytes
    }

    /// The gateway sends nothing here whose length takes two bytes.
    fn read(&mut self) -> (u8, Vec<u8>) {
        let head = self.bytes(2);
        (head[0], self.bytes(head[1].into()))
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

    /// The next message's packet id and payload, which follow its topic (3.3).
    fn publication(&mut self) -> (Vec<u8>, Vec<u8>) {
        loop {
            if let (PUBLISH_QOS_1, body) = self.read() {
                let (id, payload) = body[2 + usize::from(body[1])..].split_at(2);
                return (id.into(), payload.into());
            }
        }
    }

    fn message(&mut self) -> Vec<u8> {
        self.publication().1
    }

    /// Acknowledges statuses until a device's own data comes.
    fn uplink(&mut self) -> (Vec<u8>, Vec<u8>) {
        loop {
            match self.publication() {
                (id, status) if status.starts_with(b"{") => self.write(PUBACK, &id),
                uplink => return uplink,
            }
        }
    }
}

fn start() -> (Site, TcpListener, Running) {
    let (site, broker) = (Site::empty(), TcpListener::bind("127.0.0.1:0").unwrap());
    // A key file serves as a password, and has the mode that one needs.
    site.ok("keygen password");
    site.ok("keygen psk");
    let config = format!(
        "id = '00000000000000ff'\nbind = '127.0.0.1:0'\n\
         [mqtt]\nbroker = '{}'\nqos = 1\nusername = 'u'\npassword_file = 'password'\n\
         [[peer]]\nid = '0000000000000001'\nsuite = 'psk-mlkem768-chacha'\npsk_file = 'psk'\n",
        broker.local_addr().unwrap()
    );
    site.write("gateway.toml", config);
    let gateway = site.start("gateway gateway.toml");
    (site, broker, gateway)
}

#[test]
fn a_reloaded_password_serves_the_next_connection() {
    let (site, broker, gateway) = start();
    let (session, connect) = Session::accept(&broker);
    assert!(connect.ends_with(site.read("password").trim_ascii()));
    site.write("password", "changed\n");
    gateway.signal("HUP");
    gateway.expect("reloaded");
    drop(session);
    assert!(Session::accept(&broker).1.ends_with(b"changed"));
}

#[test]
fn a_huge_retained_downlink_is_ignored() {
    let (_site, broker, gateway) = start();
    let topic = b"\0\x20pqlink/0000000000000001/downlink";
    let mut session = Session::accept(&broker).0;
    session.write(PUBLISH_RETAINED, &[&topic[..], &vec![0; 2 << 20]].concat());
    gateway.expect("ignored a downlink");
}

#[test]
fn the_backlog_outlives_a_broker_that_hangs() {
    let (site, broker, gateway) = start();
    let mut session = Session::accept(&broker).0;
    let device = site.start(&format!(
        "connect {} --id 0000000000000001 --peer-id 00000000000000ff --psk-file psk \
         --forward 127.0.0.1:0",
        gateway.expect("listening on ")
    ));
    let program = socket();
    program.connect(device.expect("listening on ")).unwrap();
    // The status and 99 uplinks use up the client's window, as nothing is acknowledged.
    session.message();
    for number in 0..99 {
        program.send(&[number]).unwrap();
        assert_eq!(session.message(), [number]);
    }
    program.send(b"waiting").unwrap();
    // Should this be too short, the message only joins the queue later.
    std::thread::sleep(std::time::Duration::from_millis(500));
    drop(session);

    let mut session = Session::accept(&broker).0;
    assert_eq!(session.message(), b"waiting");
}

#[test]
fn a_message_is_acknowledged_when_the_broker_has_it_and_declined_if_it_keeps_hanging_up() {
    let (site, broker, gateway) = start();
    let options = format!(
        "{} --id 0000000000000001 --wait 0",
        gateway.expect("listening on ")
    );
    let mut device = send_lines(&site, &options, "reading\n");
    assert_eq!(Session::accept(&broker).0.uplink().1, b"reading\n");
    let mut session = Session::accept(&broker).0;
    let (id, again) = session.uplink();
    assert_eq!(again, b"reading\n");
    assert!(device.child.try_wait().unwrap().is_none());
    session.write(PUBACK, &id);
    device.succeeds();

    let mut device = send_lines(&site, &options, "poison\n");
    for _ in 0..3 {
        assert_eq!(session.uplink().1, b"poison\n");
        drop(session);
        session = Session::accept(&broker).0;
    }
    let (status, log) = device.finish();
    assert!(status == Some(1) && log.contains("declined"), "{log}");
}
