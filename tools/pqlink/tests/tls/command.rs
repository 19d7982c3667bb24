//! The command against `pqlink entropy serve`.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::site::{PQLINK, Running, Site};

const GET: &[u8] = b"GET /health HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n";

fn serve(site: &Site, transport: &str) -> (Running, String) {
    let words = "--cert cert.pem --key key.pem --stall-ms 120000";
    let server = site.start(&format!("entropy serve {transport} 127.0.0.1:0 {words}"));
    let address = server.expect("listening on ");
    (
        server,
        address.split_whitespace().next().unwrap().to_owned(),
    )
}

/// The exit status, standard output and standard error.
fn connect(site: &Site, words: &str, input: &[u8]) -> (i32, Vec<u8>, String) {
    let mut command = site.command(PQLINK, &format!("tls connect {words}"));
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    _ = child.stdin.take().unwrap().write_all(input);
    let output = child.wait_with_output().unwrap();
    (
        output.status.code().unwrap(),
        output.stdout,
        String::from_utf8(output.stderr).unwrap(),
    )
}

#[test]
fn a_request_gets_its_reply_after_the_input_has_ended() {
    for algorithm in ["mldsa44", "p256"] {
        let site = Site::empty();
        site.ok(&format!("entropy certs . --algorithm {algorithm}"));
        let der = CertificateDer::from_pem_slice(&site.read("ca.pem")).unwrap();
        site.write("ca.cer", &der);
        site.write("short.cer", &der[..der.len() - 1]);
        let (_server, address) = serve(&site, "--https");
        site.refuses(
            &format!("tls connect {address} --ca short.cer"),
            "no well-formed certificate",
        );
        for trust in [
            "--ca ca.cer",
            "--ca ca.pem",
            "--ca ca.pem --name localhost",
            "--pin cert.pem --name other",
        ] {
            let (status, reply, log) =
                connect(&site, &format!("{address} {trust} --wait 120"), GET);
            assert!(
                status == 0 && reply.ends_with(br#"{"status":"ok"}"#),
                "{log}"
            );
            assert!(log.starts_with("up under X25519MLKEM768 and "), "{log}");
        }
    }
}

#[test]
fn a_failed_handshake_is_status_1_and_says_why() {
    let site = Site::empty();
    site.ok("entropy certs .");
    site.ok("entropy certs other");
    site.ok("keygen psk");
    let (_server, address) = serve(&site, "--https");
    for (words, why) in [
        ("--ca other/ca.pem", "not signed by the authority"),
        ("--ca other/cert.pem", "leads to no trusted authority"),
        ("--pin ca.pem", "not the pinned one"),
        ("--ca ca.pem --name example.com", "--name gives"),
        ("--ca ca.pem --group mlkem512", "handshake_failure"),
        (
            "--ca ca.pem --handshake-buffer 3000",
            "larger --handshake-buffer",
        ),
        ("--ca ca.pem --record-buffer 2000", "larger --record-buffer"),
        ("--psk-file psk --psk-identity me", "the server gave up"),
    ] {
        let (status, reply, log) = connect(&site, &format!("{address} {words}"), GET);
        assert!(status == 1 && reply.is_empty(), "{words}: {log}");
        assert!(
            log.contains("the handshake with") && log.contains(why),
            "{words}: {log}"
        );
    }
    let (tcp, udp) = (
        std::net::TcpListener::bind("127.0.0.1:0").unwrap(),
        std::net::UdpSocket::bind("127.0.0.1:0").unwrap(),
    );
    for (silent, words) in [(tcp.local_addr(), ""), (udp.local_addr(), "--dtls")] {
        let (status, _, log) = connect(
            &site,
            &format!("{} --ca ca.pem --timeout 1 {words}", silent.unwrap()),
            GET,
        );
        assert!(status == 1 && log.contains("did not answer"), "{log}");
    }
    site.refuses(&format!("tls connect {address}"), "--ca");
    site.refuses("tls connect localhost --ca ca.pem", "HOST:PORT");
    site.refuses(
        &format!("tls connect {address} --ca key.pem"),
        "BEGIN CERTIFICATE",
    );
}

/// Carries one connection, but stalls one byte short of the end of the server's first record after
/// the client's Finished.
fn stalling_relay(server: String) -> std::net::SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        let (mut near, mut far) = (listener.accept()?.0, TcpStream::connect(server)?);
        let (mut to_client, mut from_server) = (near.try_clone()?, far.try_clone()?);
        let (sender, finished) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            loop {
                let record = read_record(&mut from_server)?;
                if finished.try_recv().is_ok() {
                    return to_client.write_all(&record[..record.len() - 1]);
                }
                to_client.write_all(&record)?;
            }
        });
        while let Ok(record) = read_record(&mut near) {
            if record[0] == 23 {
                _ = sender.send(());
            }
            _ = far.write_all(&record);
        }
        std::io::Result::Ok(())
    });
    address
}

fn read_record(from: &mut TcpStream) -> std::io::Result<Vec<u8>> {
    let mut record = vec![0; 5];
    from.read_exact(&mut record)?;
    record.resize(
        5 + usize::from(u16::from_be_bytes([record[3], record[4]])),
        0,
    );
    from.read_exact(&mut record[5..]).map(|()| record)
}

#[test]
fn a_reply_that_stalls_is_no_success() {
    let site = Site::empty();
    site.ok("entropy certs .");
    let (_server, address) = serve(&site, "--https");
    let (status, _, log) = connect(
        &site,
        &format!("{} --ca ca.pem", stalling_relay(address)),
        GET,
    );
    // On a busy machine, not a byte of the reply may have come in time.
    let is_named =
        status == 1 && log.contains("middle of a record") || log.contains("did not confirm");
    assert!(is_named, "{status}: {log}");
}

#[cfg(feature = "dtls")]
#[test]
fn coap_goes_over_dtls() {
    let site = Site::empty();
    site.ok("entropy certs .");
    let (_server, address) = serve(&site, "--dtls");
    for group in ["X25519MLKEM768", "MLKEM512"] {
        let words = format!("{address} --dtls --ca ca.pem --group {group} --wait 3");
        let (status, reply, log) = connect(&site, &words, b"\x40\x01\x00\x07\xb7entropy\x0264");
        assert!(status == 0 && log.contains(group), "{log}");
        assert!(reply.starts_with(b"\x60\x45\x00\x07") && reply.len() > 64);
    }
}
