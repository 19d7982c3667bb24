//! RFC 7252, from a plain UDP socket through `pqlink connect`.

use std::net::UdpSocket;

use coap_lite::CoapOption::{self, Accept, MaxAge, ProxyScheme, ProxyUri, Unknown, UriHost};
use coap_lite::{ContentFormat, MessageType, Packet};

use crate::site::{PATIENCE, Running, Site};
use crate::{DEVICE, PATIENT, SERVER, site, start};

struct Tunnel {
    socket: UdpSocket,
    _process: Running,
}

impl Tunnel {
    fn open(site: &Site, server: &str, options: &str) -> Self {
        let words = format!("connect {server} {DEVICE} --forward 127.0.0.1:0 {options}");
        let (process, address) = start(site, &words);
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.connect(address).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        Self {
            socket,
            _process: process,
        }
    }

    fn exchange(&self, datagram: &[u8]) -> Vec<u8> {
        self.socket.send(datagram).unwrap();
        let mut reply = [0; 2000];
        let len = self.socket.recv(&mut reply).unwrap();
        reply[..len].to_vec()
    }

    fn ask(&self, request: &Packet) -> Packet {
        let reply = self.exchange(&request.to_bytes_unlimited().unwrap());
        let reply = Packet::from_bytes(&reply).unwrap();
        assert_eq!(reply.get_token(), request.get_token());
        reply
    }

    /// The next thing to come back is the answer to a later request.
    fn assert_ignored(&self, datagram: &[u8]) {
        self.socket.send(datagram).unwrap();
        let id = getrandom::u32().unwrap() as u16;
        assert_eq!(self.ask(&get(id, "health")).header.message_id, id);
    }
}

fn serve(site: &Site, options: &str) -> (Running, String) {
    let words = format!("entropy serve {SERVER} --bind 127.0.0.1:0 {PATIENT} {options}");
    start(site, &words)
}

fn get(id: u16, path: &str) -> Packet {
    let mut request = Packet::new();
    request.header.message_id = id;
    request.set_token(vec![id as u8, 9]);
    for segment in path.split_terminator('/') {
        request.add_option(CoapOption::UriPath, segment.into());
    }
    request
}

#[test]
fn a_duplicate_gets_the_same_answer_and_nothing_else_does() {
    let site = site();
    let (_server, address) = serve(&site, "");
    let tunnel = Tunnel::open(&site, &address, "");
    let request = get(1, "entropy/1024");
    let first = tunnel.ask(&request);
    assert_eq!(first.header.get_type(), MessageType::Acknowledgement);
    assert_eq!((first.header.message_id, first.payload.len()), (1, 1024));
    let format = first.get_content_format();
    assert_eq!(format, Some(ContentFormat::ApplicationOctetStream));
    assert_eq!(first.get_first_option(MaxAge), Some(&vec![]));

    let mut same_id = request.clone();
    same_id.set_token(vec![7]);
    assert_ne!(tunnel.ask(&same_id).payload, first.payload);
    assert_eq!(tunnel.ask(&request), first);

    let mut unconfirmed = get(2, "entropy/16");
    unconfirmed.header.set_type(MessageType::NonConfirmable);
    let reply = tunnel.ask(&unconfirmed);
    assert_eq!(reply.header.get_type(), MessageType::NonConfirmable);
    tunnel.assert_ignored(&unconfirmed.to_bytes().unwrap());

    // Once it is forgotten, a request is served afresh.
    (100..116).for_each(|id| _ = tunnel.ask(&get(id, "entropy/16")));
    let second = tunnel.ask(&request);
    assert_ne!(second.payload, first.payload);

    // A device that has rebooted may well begin with the same request.
    drop(tunnel);
    let third = Tunnel::open(&site, &address, "").ask(&request);
    assert!(third.payload.len() == 1024 && third.payload != second.payload);
}

#[test]
fn requests_get_the_codes_of_the_standard() {
    let site = site();
    let (_server, address) = serve(&site, "--mtu 2000");
    let tunnel = Tunnel::open(&site, &address, "--mtu 2000");
    let long = [0; 1200];
    type Options<'a> = &'a [(CoapOption, &'a [u8])];
    let cases: &[(&str, Options<'_>, &str)] = &[
        ("health", &[], "2.05"),
        (".well-known/core", &[(Accept, &[40])], "2.05"),
        (
            "entropy/8",
            &[(UriHost, b"a"), (Unknown(2000), b"")],
            "2.05",
        ),
        ("entropy/0", &[], "4.00"),
        ("entropy/8", &[(Unknown(2001), b"")], "4.02"),
        ("entropy/8", &[(UriHost, b"a"), (UriHost, b"b")], "4.02"),
        ("entropy/8", &[(Accept, &[0, 0, 42])], "4.02"),
        ("", &[(CoapOption::UriPath, b"entropy/8")], "4.04"),
        ("entropy/8", &[(Accept, &[50])], "4.06"),
        ("entropy/8", &[(Unknown(2000), &long)], "4.13"),
        ("random_number/4", &[(ProxyScheme, b"https")], "2.05"),
        ("other", &[(ProxyScheme, b"https")], "5.05"),
        ("health", &[(ProxyUri, b"http://localhost:1/other")], "5.05"),
        ("", &[(ProxyUri, b"/health")], "5.05"),
    ];
    for (&(path, options, code), id) in cases.iter().zip(0..) {
        let mut request = get(id, path);
        (options.iter()).for_each(|&(option, value)| request.add_option(option, value.into()));
        assert_eq!(tunnel.ask(&request).header.get_code(), code, "case {id}");
    }
    let mut post = get(50, "entropy/8");
    post.header.set_code("0.02");
    assert_eq!(tunnel.ask(&post).header.get_code(), "4.05");

    let mut proxied = get(51, "");
    let uri = "https://qrng.example:6065/random_number/2";
    proxied.add_option(ProxyUri, uri.into());
    let json: serde_json::Value = serde_json::from_slice(&tunnel.ask(&proxied).payload).unwrap();
    assert!(json["return"] == 0 && json["random_number"].as_u64().unwrap() < 1 << 16);
}

#[test]
fn malformed_messages_are_reset_or_ignored() {
    let site = site();
    let (_server, address) = serve(&site, "");
    let tunnel = Tunnel::open(&site, &address, "");
    for confirmable in [
        &[0x40, 0, 1, 2][..],
        &[0x41, 0, 1, 2, 3],
        &[0x49, 1, 1, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0],
        &[0x42, 1, 1, 2, 0],
        &[0x40, 1, 1, 2, 0xff],
        &[0x40, 1, 1, 2, 0xe0, 0xff, 0xff],
        &[0x40, 1, 1, 2, 0xb7, b'e'],
        &[0x40, 0x45, 1, 2],
    ] {
        assert_eq!(tunnel.exchange(confirmable), [0x70, 0, 1, 2]);
        // Not confirmable, an acknowledgement, a reset, and another version.
        for bits in [0x10, 0x20, 0x30, 0xc0] {
            tunnel.assert_ignored(&[&[confirmable[0] ^ bits], &confirmable[1..]].concat());
        }
    }
    tunnel.assert_ignored(&[0x40, 1, 1]);
}

#[test]
fn refusals_say_why_and_when_to_return() {
    let site = site();
    let (_server, address) = serve(&site, "");
    let narrow = Tunnel::open(&site, &address, "--mtu 128");
    assert_eq!(narrow.ask(&get(1, "entropy/64")).payload.len(), 64);
    let refusal = narrow.ask(&get(2, "entropy/128"));
    assert_eq!(refusal.header.get_code(), "4.00");
    assert_eq!(refusal.payload, b"too long for the MTU");

    for (options, code) in [("--source /dev/zero", "5.03"), ("--rate 1", "4.29")] {
        let (_server, address) = serve(&site, options);
        let tunnel = Tunnel::open(&site, &address, "");
        let mut replies = (0..200).map(|id| tunnel.ask(&get(id, "entropy/8")));
        let refusal = replies.find(|it| it.header.get_code() != "2.05").unwrap();
        assert_eq!(refusal.header.get_code(), code);
        assert_eq!(refusal.get_first_option(MaxAge), Some(&vec![1]));
    }
}

#[test]
fn other_records_reach_the_application() {
    let site = site();
    let service = UdpSocket::bind("127.0.0.1:0").unwrap();
    service.set_read_timeout(Some(PATIENCE)).unwrap();
    let forward = format!("--service {}", service.local_addr().unwrap());
    let (_server, address) = serve(&site, &forward);
    let tunnel = Tunnel::open(&site, &address, "");
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let (header, mut datagram) = (b"\x01\0\0\0\0\0\0\0\0\xb2", [0; 100]);
            let (len, from) = service.recv_from(&mut datagram).unwrap();
            assert_eq!(datagram[..len], [&header[..], b"celsius=21"].concat());
            service
                .send_to(&[&header[..], b"ok"].concat(), from)
                .unwrap();
        });
        assert_eq!(tunnel.ask(&get(1, "entropy/8")).payload.len(), 8);
        assert_eq!(tunnel.exchange(b"celsius=21"), b"ok");
    });
}

#[test]
fn a_message_is_never_taken_for_a_request() {
    let site = site();
    let reading = get(1, "entropy/16").to_bytes().unwrap();
    site.write("reading", &reading);
    for (options, status, echo) in [("--echo", 0, &reading[..]), ("", 1, b"")] {
        let (_server, address) = serve(&site, options);
        let mut connect = site.command(crate::site::PQLINK, &format!("connect {address} {DEVICE}"));
        let input = std::fs::File::open(site.path("reading")).unwrap();
        let output = connect.stdin(input).output().unwrap();
        assert_eq!(
            (output.status.code(), &output.stdout[..]),
            (Some(status), echo)
        );
    }
}
