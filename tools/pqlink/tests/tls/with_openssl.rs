//! The client against OpenSSL, which has no connection ids, in memory.

use std::collections::VecDeque;
use std::ffi::{c_int, c_uint};
use std::io::{self, ErrorKind, Read, Write};
use std::ptr::null_mut;
use std::time::Duration;

use foreign_types::ForeignTypeRef;
use hybrid_kem_tls::provider::{Aead, Group};
use hybrid_kem_tls::{Config, Identity, Instant, x509};
use openssl::pkey::PKey;
use openssl::ssl::{
    Ssl, SslContext, SslContextBuilder, SslMethod, SslOptions, SslStream, SslVerifyMode,
};
use openssl::x509::X509;

use crate::end::{End, Memory, Peer, Transport};
use crate::network::{Fault, converse, plans};
use crate::pki::{Algorithm, Pki, chain_config};

const PSK: [u8; 32] = [7; 32];
const RETRANSMIT: Duration = Duration::from_millis(100);

#[allow(unsafe_code)]
unsafe extern "C" {
    fn DTLS_set_timer_cb(
        ssl: *mut openssl_sys::SSL,
        next: extern "C" fn(*mut openssl_sys::SSL, c_uint) -> c_uint,
    );
    fn SSL_key_update(ssl: *mut openssl_sys::SSL, request: c_int) -> c_int;
}

#[derive(Default)]
struct Wire {
    arrived: VecDeque<u8>,
    leaving: Vec<Vec<u8>>,
}

impl Read for Wire {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.arrived.make_contiguous();
        match self.arrived.read(buffer)? {
            0 => Err(ErrorKind::WouldBlock.into()),
            len => Ok(len),
        }
    }
}

impl Write for Wire {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.leaving.push(bytes.to_vec());
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// With the data that it has yet to echo.
struct OpenSsl(SslStream<Wire>, Vec<u8>);

/// Without a `pki`, the server knows the PSK.
fn context(transport: Transport, group: Group, pki: Option<&Pki>) -> SslContextBuilder {
    let mut context = SslContext::builder(match transport {
        Transport::Tls => SslMethod::tls_server(),
        Transport::Dtls => SslMethod::dtls_server(),
    })
    .unwrap();
    context.set_groups_list(group.name()).unwrap();
    context
        .set_sigalgs_list("mldsa44:mldsa65:mldsa87:ecdsa_secp256r1_sha256")
        .unwrap();
    context.set_options(SslOptions::NO_QUERY_MTU);
    context.set_alpn_select_callback(|_, offered| Ok(&offered[1..]));
    let Some(pki) = pki else {
        context.set_psk_server_callback(|_, identity, key| {
            assert_eq!(identity, Some(&b"sensor"[..]));
            key[..32].copy_from_slice(&PSK);
            Ok(32)
        });
        return context;
    };
    context
        .set_certificate(&X509::from_der(&pki.chain[0]).unwrap())
        .unwrap();
    for issuer in &pki.chain[1..] {
        context
            .add_extra_chain_cert(X509::from_der(issuer).unwrap())
            .unwrap();
    }
    context
        .set_private_key(&PKey::private_key_from_der(&pki.key.pkcs8()).unwrap())
        .unwrap();
    context
}

#[allow(unsafe_code)]
impl OpenSsl {
    fn new(transport: Transport, context: &SslContext, timer: Duration) -> Self {
        extern "C" fn short(_: *mut openssl_sys::SSL, last: c_uint) -> c_uint {
            (2 * last).max(RETRANSMIT.as_micros() as c_uint)
        }
        let mut ssl = Ssl::new(context).unwrap();
        ssl.set_accept_state();
        if transport == Transport::Dtls {
            ssl.set_mtu(1200).unwrap();
            if timer == RETRANSMIT {
                // SAFETY: the connection is live and is of DTLS, and the callback touches nothing.
                unsafe { DTLS_set_timer_cb(ssl.as_ptr(), short) };
            }
        }
        Self(SslStream::new(ssl, Wire::default()).unwrap(), Vec::new())
    }

    fn tick(&mut self) {
        // SAFETY: the connection is live, and DTLS_CTRL_HANDLE_TIMEOUT takes no argument.
        unsafe { openssl_sys::SSL_ctrl(self.0.ssl().as_ptr(), 74, 0, null_mut()) };
    }

    fn request_key_update(&mut self) -> Vec<Vec<u8>> {
        // SAFETY: the connection is live.
        assert_eq!(unsafe { SSL_key_update(self.0.ssl().as_ptr(), 1) }, 1);
        _ = self.0.do_handshake();
        self.exchange(&[])
    }
}

impl Peer for OpenSsl {
    fn exchange(&mut self, input: &[u8]) -> Vec<Vec<u8>> {
        self.0.get_mut().arrived.extend(input);
        let mut data = [0; 1 << 14];
        loop {
            match self.0.ssl_read(&mut data) {
                Ok(len) => self.1 = data[..len].to_vec(),
                Err(error) if error.code() == openssl::ssl::ErrorCode::ZERO_RETURN => {
                    _ = self.0.shutdown();
                    break;
                }
                Err(error) => {
                    error.ssl_error().inspect(|it| eprintln!("OpenSSL: {it}"));
                    break;
                }
            }
        }
        // OpenSSL answers a KeyUpdate with its next write, which then waits for the ACK.
        if !self.1.is_empty() && self.0.ssl_write(&self.1).is_ok() {
            self.1.clear();
        }
        std::mem::take(&mut self.0.get_mut().leaving)
    }
}

fn cases() -> impl Iterator<Item = (Transport, Group, Aead)> {
    let pairs = Transport::BOTH
        .into_iter()
        .flat_map(|it| Group::ALL.map(|group| (it, group)));
    pairs.flat_map(|(transport, group)| Aead::ALL.map(|cipher| (transport, group, cipher)))
}

fn talk(config: Config<'_>, pki: Option<&Pki>) {
    for (transport, group, cipher) in cases() {
        eprintln!("{transport:?} {group} {cipher}");
        let (ciphers, mut memory) = ([cipher], Memory::new());
        let config = config.with_ciphers(&ciphers).with_alpn(&[b"coap"]).unwrap();
        let mut server = OpenSsl::new(
            transport,
            &context(transport, group, pki).build(),
            Duration::MAX,
        );
        let mut end = End::new(transport, config, &mut memory);
        end.assert_echo(&mut server, &[1; 1100]);
        let session = end.session().unwrap();
        assert_eq!(
            (session.group, session.cipher, session.alpn),
            (group, cipher, Some(&b"coap"[..]))
        );
        end.update_keys();
        end.assert_echo(&mut server, b"ours");
        let update = server.request_key_update();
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

#[test]
fn every_group_and_cipher_under_a_psk() {
    talk(Config::psk(b"sensor", &PSK).unwrap(), None);
}

#[test]
fn every_group_and_cipher_under_each_chain_and_pin() {
    for algorithm in Algorithm::ALL {
        let pki = Pki::new(algorithm, true);
        talk(chain_config(&[&pki.root]), Some(&pki));
        talk(
            Config::pinned(&[x509::pin(&pki.chain[0]).unwrap()]).unwrap(),
            Some(&pki),
        );
    }
}

#[test]
fn client_certificates_in_short_records() {
    for (transport, algorithm) in Transport::BOTH
        .into_iter()
        .flat_map(|it| Algorithm::ALL.map(|each| (it, each)))
    {
        let (pki, mut memory) = (Pki::new(algorithm, true), Memory::new());
        let mut context = context(transport, Group::MlKem512, Some(&pki));
        context
            .cert_store_mut()
            .add_cert(X509::from_der(&pki.root).unwrap())
            .unwrap();
        context.set_verify(SslVerifyMode::PEER | SslVerifyMode::FAIL_IF_NO_PEER_CERT);
        context.set_session_id_context(b"test").unwrap();
        let mut server = OpenSsl::new(transport, &context.build(), Duration::MAX);
        let (anchors, chain) = ([&pki.root[..]], [&pki.chain[0][..], &pki.chain[1]]);
        let (config, mut signer) = (
            chain_config(&anchors).with_record_size_limit(1100).unwrap(),
            pki.key.signer(),
        );
        memory.record.truncate(1280);
        let mut end = End::new(transport, config, &mut memory);
        end.set_identity(Identity::new(&chain, &mut *signer).unwrap());
        end.assert_echo(&mut server, &[2; 1000]);
        assert!(server.0.ssl().peer_certificate().is_some());
    }
}

#[test]
fn each_datagram_and_pair_is_dropped_or_delayed() {
    let pki = Pki::new(Algorithm::MlDsa44, false);
    let context = context(Transport::Dtls, Group::MlKem512, Some(&pki)).build();
    let anchors = [&pki.root[..]];
    let config = chain_config(&anchors)
        .with_timers(RETRANSMIT, Duration::from_secs(120))
        .unwrap();
    let run = |plan: &[Fault]| {
        let (mut memory, began) = (Memory::new(), std::time::Instant::now());
        let mut server = OpenSsl::new(Transport::Dtls, &context, RETRANSMIT);
        converse(
            &mut End::new(Transport::Dtls, config, &mut memory),
            &mut server,
            plan,
            |server| {
                std::thread::sleep(RETRANSMIT / 5);
                server.tick();
                Instant::ZERO + began.elapsed()
            },
        )
    };
    let plans = plans(run(&[]));
    eprintln!("{} plans", plans.len());
    std::thread::scope(|scope| {
        for share in plans.chunks(plans.len().div_ceil(32)) {
            scope.spawn(|| share.iter().for_each(|plan| _ = run(plan)));
        }
    });
}
