//! The resources, the key exchange and the limits, over HTTPS.

use std::collections::HashSet;
use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use rustls::NamedGroup;
use rustls::crypto::aws_lc_rs::kx_group;

use crate::client::Https;
use crate::site::PATIENCE;
use crate::{HTTPS, PATIENT, eventually, site, start};

/// Waits for the server to hang up.
fn assert_closed(mut stream: impl Read) {
    let ending = stream.read_to_end(&mut Vec::new()).map_err(|it| it.kind());
    assert_ne!(ending, Err(ErrorKind::WouldBlock));
}

fn silent(address: &str) -> TcpStream {
    let stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

#[test]
fn every_resource_answers_and_none_may_be_cached() {
    let site = site();
    let (_server, address) = start(&site, &format!("{HTTPS} {PATIENT} --timeout 120"));
    let mut client = Https::connect(&site, &address);
    for (target, status, len) in [
        ("/entropy/1", 200, Some(1)),
        ("/entropy/1024", 200, Some(1024)),
        ("/entropy/32?nocache=1", 200, Some(32)),
        ("https://elsewhere.example/entropy/5", 200, Some(5)),
        ("/entropy/0", 400, None),
        ("/entropy/1025", 400, None),
        ("/entropy/+1", 400, None),
        ("/entropy/18446744073709551617", 400, None),
        ("/entropy", 400, None),
        ("/entropy/1/2", 404, None),
        ("/", 404, None),
    ] {
        let response = client.get(target);
        assert_eq!(response.status, status, "{target}");
        assert!(response.head.contains("cache-control: no-store\r\n"));
        assert!(len.is_none_or(|len| response.body.len() == len));
        assert_eq!(len.is_some(), response.head.contains("octet-stream"));
    }
    for bytes in 1..=8 {
        let numbers = (0..12).map(|_| {
            let json = client.get(&format!("/random_number/{bytes}")).json();
            assert_eq!(json["return"], 0);
            json["random_number"].as_u64().unwrap()
        });
        assert_eq!(numbers.max().unwrap().ilog2() / 8 + 1, bytes);
    }
    let refused = client.get("/random_number/9").json();
    assert!(refused["return"] == 1 && refused["error_message"].is_string());
    assert_eq!(client.get("/health").json()["status"], "ok");
    let links = String::from_utf8(client.get("/.well-known/core").body).unwrap();
    assert!(links.contains("</entropy>") && links.contains("</random_number>"));
}

#[test]
fn no_two_clients_get_the_same_bytes() {
    let site = site();
    for mode in ["direct", "mixed"] {
        let options = format!("{PATIENT} --timeout 120 --rate 10000 --mode {mode}");
        let (_server, address) = start(&site, &format!("{HTTPS} {options}"));
        let draw = || {
            let mut client = Https::connect(&site, &address);
            Vec::from_iter((0..40).map(|_| client.get("/entropy/100").body))
        };
        let drawn = std::thread::scope(|scope| {
            [(); 8]
                .map(|()| scope.spawn(draw))
                .map(|it| it.join().unwrap())
        });
        let windows = drawn.iter().flatten().flat_map(|body| body.windows(12));
        assert_eq!(HashSet::<_>::from_iter(windows).len(), 8 * 40 * 89);
    }
}

#[test]
fn classical_key_exchange_must_be_asked_for() {
    let site = site();
    let (server, address) = start(&site, &format!("{HTTPS} --timeout 120"));
    assert!(Https::offering(&site, &address, &[kx_group::X25519, kx_group::SECP256R1]).is_err());
    server.expect("--allow-classical");
    let (_lenient, other) = start(&site, &format!("{HTTPS} --timeout 120 --allow-classical"));
    let (classical, hybrid) = (kx_group::X25519, kx_group::X25519MLKEM768);
    for (address, groups, expected) in [
        (
            &address,
            &[classical, hybrid][..],
            NamedGroup::X25519MLKEM768,
        ),
        (&other, &[hybrid, classical], NamedGroup::X25519MLKEM768),
        (&other, &[classical], NamedGroup::X25519),
    ] {
        let client = Https::offering(&site, address, groups).unwrap();
        let group = client.0.get_ref().conn.negotiated_key_exchange_group();
        assert_eq!(group.unwrap().name(), expected);
    }
}

#[test]
fn malformed_and_oversize_requests_are_refused() {
    let site = site();
    let (_server, address) = start(&site, &format!("{HTTPS} {PATIENT} --timeout 120"));
    let long = format!("GET /health HTTP/1.1\r\nX: {}\r\n\r\n", "x".repeat(9000));
    for (request, status) in [
        ("\0\0\0\r\n\r\n", 400),
        ("GET /health HTTP/1.1\r\nno colon\r\n\r\n", 400),
        ("POST /entropy/8 HTTP/1.1\r\n\r\n", 405),
        ("CONNECT localhost:1 HTTP/1.1\r\n\r\n", 405),
        (
            "GET /entropy/8 HTTP/1.1\r\nContent-Length: 999999999\r\n\r\n",
            413,
        ),
        (&long, 431),
        ("GET /health HTTP/1.0\r\n\r\n", 200),
    ] {
        let response = Https::connect(&site, &address).send(request);
        assert_eq!(response.status, status, "{request:.40}");
    }
}

#[test]
fn a_greedy_client_is_told_to_wait() {
    let site = site();
    let (_server, address) = start(&site, &format!("{HTTPS} {PATIENT} --timeout 120 --rate 1"));
    let mut client = Https::connect(&site, &address);
    assert_eq!(client.get("/entropy/8").status, 200);
    let refusal = eventually(|| Some(client.get("/entropy/8")).filter(|it| it.status == 429));
    assert!(refusal.head.contains("retry-after: 1\r\n"));
    eventually(|| (client.get("/entropy/8").status == 200).then_some(()));
}

#[test]
fn slow_clients_make_room_for_others() {
    let site = site();
    let limits = "--timeout 1000 --max-handshakes 4 --max-connections 2";
    let (_server, address) = start(&site, &format!("{HTTPS} {PATIENT} {limits}"));
    let waiting = Vec::from_iter((0..20).map(|_| silent(&address)));
    let served = Vec::from_iter((0..5).map(|_| {
        let mut client = Https::connect(&site, &address);
        assert_eq!(client.get("/entropy/8").status, 200);
        client
    }));
    waiting.into_iter().take(17).for_each(assert_closed);
    served
        .into_iter()
        .take(3)
        .for_each(|it| assert_closed(it.0));
}

#[test]
fn slow_clients_are_hung_up_on() {
    let site = site();
    let (_server, address) = start(&site, &format!("{HTTPS} --timeout 1"));
    let connect = || eventually(|| Https::offering(&site, &address, &[kx_group::MLKEM768]).ok());
    let (silent, idle, mut dripping) = (silent(&address), connect(), connect());
    let mut drips = b"GET /health HTTP/1.1\r\nX: "
        .iter()
        .chain([b'x'; 600].iter());
    let hung_up = drips.any(|&byte| {
        std::thread::sleep(Duration::from_millis(200));
        let stream = dripping.0.get_mut();
        stream.write_all(&[byte]).and(stream.flush()).is_err()
    });
    assert!(hung_up);
    assert_closed(silent);
    assert_closed(idle.0);
}
