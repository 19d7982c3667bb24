//! The client against wolfSSL, in the server that `cargo xtask check tls-wolfssl` builds.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, UdpSocket};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use base64ct::{Base64, Encoding};
use hybrid_kem_tls::dtls::{self, Retained};
use hybrid_kem_tls::provider::{Aead, Group};
use hybrid_kem_tls::{Config, Identity, Instant, x509};

use crate::end::{Client, End, Everything, Memory, Peer, Transport};
use crate::network::{Fault, converse, plans};
use crate::pki::{Algorithm, Pki, chain_config};
use crate::psk_config;

struct WolfSsl {
    child: Child,
    _files: tempfile::TempDir,
}

impl WolfSsl {
    fn start(mode: &str, group: Group, cipher: Aead, pki: Option<&Pki>, verifies: bool) -> Self {
        let files = tempfile::tempdir().unwrap();
        let mut command = Command::new(std::env::var_os("PQLINK_WOLFSSL_SERVER").unwrap());
        command
            .arg(mode.to_lowercase())
            .arg(group.code().to_string());
        command.arg(match cipher {
            Aead::Aes128Gcm => "TLS13-AES128-GCM-SHA256",
            Aead::ChaCha20Poly1305 => "TLS13-CHACHA20-POLY1305-SHA256",
        });
        let mut pem = |name: &str, label: &str, items: &[Vec<u8>]| {
            let block = |der: &Vec<u8>| {
                format!(
                    "-----BEGIN {label}-----\n{}\n-----END {label}-----\n",
                    Base64::encode_string(der)
                )
            };
            std::fs::write(
                files.path().join(name),
                String::from_iter(items.iter().map(block)),
            )
            .unwrap();
            command.arg(files.path().join(name));
        };
        if let Some(pki) = pki {
            pem("chain", "CERTIFICATE", &pki.chain);
            pem("key", "PRIVATE KEY", &[pki.key.pkcs8()]);
            if verifies {
                pem("root", "CERTIFICATE", std::slice::from_ref(&pki.root));
            }
        }
        let child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        Self {
            child,
            _files: files,
        }
    }
}

impl Peer for WolfSsl {
    fn exchange(&mut self, input: &[u8]) -> Vec<Vec<u8>> {
        let frame = crate::server::vector(2, input);
        self.child
            .stdin
            .as_mut()
            .unwrap()
            .write_all(&frame)
            .unwrap();
        let (output, mut len) = (self.child.stdout.as_mut().unwrap(), [0; 2]);
        let next = || {
            output.read_exact(&mut len).unwrap();
            let mut frame = vec![0; u16::from_be_bytes(len).into()];
            output.read_exact(&mut frame).unwrap();
            (!frame.is_empty()).then_some(frame)
        };
        std::iter::from_fn(next).collect()
    }
}

impl Drop for WolfSsl {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

fn talk(config: Config<'_>, pki: Option<&Pki>, mutual: bool) {
    for (transport, group) in Transport::BOTH
        .into_iter()
        .flat_map(|it| Group::ALL.map(|group| (it, group)))
    {
        for cipher in Aead::ALL {
            eprintln!(
                "{transport:?} {group} {cipher} {:?} {mutual}",
                pki.map(|it| it.key.0)
            );
            let mut server = WolfSsl::start(&format!("{transport:?}"), group, cipher, pki, mutual);
            let chain = Vec::from_iter(pki.iter().flat_map(|it| &it.chain).map(Vec::as_slice));
            let (mut memory, mut signer) = (Memory::new(), pki.map(|it| it.key.signer()));
            let mut end = End::new(transport, config, &mut memory);
            if let Some(signer) = &mut signer {
                end.set_identity(Identity::new(&chain, &mut **signer).unwrap());
            }
            end.assert_echo(&mut server, &[1; 1000]);
            let session = end.session().unwrap();
            assert_eq!((session.group, session.cipher), (group, cipher));
            end.update_keys();
            end.assert_echo(&mut server, b"ours");
            let update = server.exchange(b"K");
            end.settle_after(&mut server, update);
            end.assert_echo(&mut server, b"theirs");
            assert_eq!(
                (end.stats().updates_sent, end.stats().updates_received),
                (2, 2)
            );
            end.close();
            end.settle(&mut server);
            assert_eq!((end.closed, end.error), (true, None));
        }
    }
}

#[test]
#[ignore = "a step of `cargo xtask check tls-wolfssl`"]
fn every_group_and_cipher_under_a_psk() {
    talk(psk_config(), None, false);
}

#[test]
#[ignore = "a step of `cargo xtask check tls-wolfssl`"]
fn every_group_and_cipher_under_each_chain_and_pin() {
    for algorithm in Algorithm::ALL {
        let pki = Pki::new(algorithm, true);
        talk(chain_config(&[&pki.root]), Some(&pki), true);
        talk(
            Config::pinned(&[x509::pin(&pki.chain[0]).unwrap()]).unwrap(),
            Some(&pki),
            false,
        );
    }
}

#[test]
#[ignore = "a step of `cargo xtask check tls-wolfssl`"]
fn each_datagram_and_pair_is_dropped_or_delayed() {
    let pki = Pki::new(Algorithm::MlDsa44, false);
    let anchors = [&pki.root[..]];
    let run = |plan: &[Fault], partial_acks| {
        let config = chain_config(&anchors).with_partial_acks(partial_acks);
        let mut server = WolfSsl::start(
            "dtls",
            Group::MlKem512,
            Aead::ChaCha20Poly1305,
            Some(&pki),
            false,
        );
        let (mut memory, mut now) = (Memory::new(), 0);
        converse(
            &mut End::new(Transport::Dtls, config, &mut memory),
            &mut Timed(&mut server, false),
            plan,
            |server| {
                now += 250;
                server.1 = now % 1250 == 0;
                Instant::from_millis(now)
            },
        )
    };
    let plans = plans(run(&[], false));
    eprintln!("{} plans", plans.len());
    for (index, plan) in plans.iter().enumerate() {
        run(plan, index % 3 != 0);
    }
}

/// The server, and whether its timer has run out.
struct Timed<'s>(&'s mut WolfSsl, bool);

impl Peer for Timed<'_> {
    fn exchange(&mut self, input: &[u8]) -> Vec<Vec<u8>> {
        let resent = std::mem::take(&mut self.1).then(|| self.0.exchange(b"T"));
        [resent.unwrap_or_default(), self.0.exchange(input)].concat()
    }
}

/// Sends `data` from a new port once the session is idle, and waits for the echo there.
fn echo_from_a_new_port(end: &mut End<'_>, server: u16, data: &[u8]) -> UdpSocket {
    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    socket.connect((Ipv4Addr::LOCALHOST, server)).unwrap();
    socket
        .set_read_timeout(Some(Duration::from_secs(120)))
        .unwrap();
    let (mut datagram, mut len, mut sent) = ([0; 1500], 0, false);
    loop {
        let mut out = end.exchange(&datagram[..len]);
        assert_eq!(end.error, None);
        if end.data.last().is_some_and(|it| it == data) {
            return socket;
        }
        if end.dtls().is_idle() && !std::mem::replace(&mut sent, true) {
            out.push(end.seal(data));
        }
        out.iter().for_each(|bytes| _ = socket.send(bytes).unwrap());
        len = socket.recv(&mut datagram).unwrap();
    }
}

#[test]
#[ignore = "a step of `cargo xtask check tls-wolfssl`"]
fn a_connection_id_carries_the_session_to_a_new_address_and_through_sleep() {
    let mut server = WolfSsl::start("udp", Group::X25519MlKem768, Aead::Aes128Gcm, None, false);
    let line = BufReader::new(server.child.stdout.take().unwrap())
        .lines()
        .next();
    let port = line.unwrap().unwrap().parse().unwrap();
    let (mut memory, mut ram) = (Memory::new(), [0; Retained::LEN]);
    let mut end = End::new(Transport::Dtls, psk_config(), &mut memory);
    // The sockets stay open, so that each has a port of its own.
    let _first = echo_from_a_new_port(&mut end, port, b"home");
    assert!(end.session().unwrap().has_connection_id);
    end.dtls().address_changed();
    let _second = echo_from_a_new_port(&mut end, port, b"moved");
    let mut retained = Retained::uncached(&mut ram);
    end.dtls().suspend(Instant::ZERO, &mut retained).unwrap();
    let (all, slept) = (Everything::default(), Duration::from_secs(60));
    let woken = dtls::Client::resume(
        all,
        psk_config(),
        &mut memory.buffer,
        Instant::ZERO,
        &mut retained,
        slept,
    );
    echo_from_a_new_port(
        &mut End::of(Client::Dtls(woken.unwrap().into())),
        port,
        b"awake",
    );
}
