//! TLS against rustls, which has neither MLKEM512 nor external PSKs.

use std::io::{Read, Write};
use std::sync::Arc;

use hybrid_kem_tls::provider::{Aead, Group};
use hybrid_kem_tls::{Alert, Config, Error, Identity, x509};
use rustls::crypto::{CryptoProvider, SupportedKxGroup, aws_lc_rs};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{ServerConfig, ServerConnection};

use crate::end::{End, Memory, Peer, Transport::Tls};
use crate::pki::{Algorithm, NAME, Pki, chain_config};

pub(crate) struct Rustls(pub(crate) ServerConnection);

impl Rustls {
    pub(crate) fn new(
        pki: &Pki,
        group: &'static dyn SupportedKxGroup,
        clients: Option<&Pki>,
    ) -> Self {
        let provider = Arc::new(CryptoProvider {
            kx_groups: vec![group],
            ..aws_lc_rs::default_provider()
        });
        let builder = ServerConfig::builder_with_provider(provider.clone());
        let builder = builder.with_safe_default_protocol_versions().unwrap();
        let builder = builder.with_client_cert_verifier(clients.map_or_else(
            WebPkiClientVerifier::no_client_auth,
            |pki| {
                let mut roots = rustls::RootCertStore::empty();
                roots.add(pki.root.clone().into()).unwrap();
                WebPkiClientVerifier::builder_with_provider(roots.into(), provider)
                    .build()
                    .unwrap()
            },
        ));
        let chain = pki.chain.iter().map(|der| der.clone().into()).collect();
        let mut config = builder
            .with_single_cert(chain, PrivatePkcs8KeyDer::from(pki.key.pkcs8()).into())
            .unwrap();
        config.alpn_protocols = vec![b"mqtt".to_vec()];
        Self(ServerConnection::new(config.into()).unwrap())
    }

    pub(crate) fn hybrid(pki: &Pki) -> Self {
        Self::new(pki, aws_lc_rs::kx_group::X25519MLKEM768, None)
    }
}

impl Peer for Rustls {
    fn exchange(&mut self, mut input: &[u8]) -> Vec<Vec<u8>> {
        let (mut data, mut out) = (Vec::new(), Vec::new());
        while !input.is_empty()
            && self.0.read_tls(&mut input).is_ok()
            && self.0.process_new_packets().is_ok()
        {
            // This ends well only at a close_notify.
            if self.0.reader().read_to_end(&mut data).is_ok() {
                self.0
                    .writer()
                    .write_all(&std::mem::take(&mut data))
                    .unwrap();
                self.0.send_close_notify();
            }
        }
        self.0.writer().write_all(&data).unwrap();
        while self.0.wants_write() {
            self.0.write_tls(&mut out).unwrap();
        }
        Vec::from_iter((!out.is_empty()).then_some(out))
    }
}

#[test]
fn every_group_cipher_and_signature() {
    let groups = [
        (Group::X25519MlKem768, aws_lc_rs::kx_group::X25519MLKEM768),
        (Group::MlKem768, aws_lc_rs::kx_group::MLKEM768),
    ];
    for algorithm in Algorithm::ALL {
        let pki = Pki::new(algorithm, true);
        let (anchors, pins) = ([&pki.root[..]], [x509::pin(&pki.chain[0]).unwrap()]);
        for config in [chain_config(&anchors), Config::pinned(&pins).unwrap()] {
            for ((group, theirs), cipher) in groups
                .iter()
                .flat_map(|&it| Aead::ALL.map(|cipher| (it, [cipher])))
            {
                let config = config
                    .with_ciphers(&cipher)
                    .with_alpn(&[b"h2", b"mqtt"])
                    .unwrap();
                let (mut memory, mut server) = (Memory::new(), Rustls::new(&pki, theirs, None));
                let mut end = End::new(Tls, config, &mut memory);
                end.assert_echo(&mut server, &[5; 40_000]);
                let session = end.session().unwrap();
                assert_eq!(
                    (session.group, [session.cipher], session.alpn),
                    (group, cipher, Some(&b"mqtt"[..]))
                );
                let retried = server.0.handshake_kind()
                    == Some(rustls::HandshakeKind::FullWithHelloRetryRequest);
                assert_eq!(retried, group == Group::MlKem768);
            }
        }
    }
}

#[test]
fn key_updates_and_closure() {
    let pki = Pki::new(Algorithm::MlDsa44, false);
    let (anchors, mut memory, mut server) = ([&pki.root[..]], Memory::new(), Rustls::hybrid(&pki));
    let mut end = End::new(Tls, chain_config(&anchors), &mut memory);
    end.settle(&mut server);
    assert_eq!(server.0.server_name(), Some(NAME));
    end.update_keys();
    end.assert_echo(&mut server, b"ours");
    server.0.refresh_traffic_keys().unwrap();
    end.assert_echo(&mut server, b"theirs");
    end.assert_echo(&mut server, b"both");
    assert_eq!(
        (end.stats().updates_sent, end.stats().updates_received),
        (2, 2)
    );
    end.close();
    end.settle(&mut server);
    assert_eq!((end.closed, end.error), (true, None));
}

#[test]
fn client_certificates() {
    let pki = Pki::new(Algorithm::MlDsa44, false);
    let anchors = [&pki.root[..]];
    for algorithm in Algorithm::ALL {
        let (own, mut memory) = (Pki::new(algorithm, true), Memory::new());
        let (chain, mut signer) = ([&own.chain[0][..], &own.chain[1]], own.key.signer());
        let server = || Rustls::new(&pki, aws_lc_rs::kx_group::X25519MLKEM768, Some(&own));
        let mut end = End::new(Tls, chain_config(&anchors), &mut memory);
        end.set_identity(Identity::new(&chain, &mut *signer).unwrap());
        end.assert_echo(&mut server(), b"known");

        let mut end = End::new(Tls, chain_config(&anchors), &mut memory);
        end.settle(&mut server());
        assert_eq!(end.error, Some(Error::Alert(Alert::CERTIFICATE_REQUIRED)));
    }
}

#[test]
fn a_classical_server_is_refused() {
    let pki = Pki::new(Algorithm::P256, false);
    let (anchors, mut memory) = ([&pki.root[..]], Memory::new());
    let mut end = End::new(Tls, chain_config(&anchors), &mut memory);
    end.settle(&mut Rustls::new(&pki, aws_lc_rs::kx_group::X25519, None));
    assert_eq!(end.error, Some(Error::Alert(Alert::HANDSHAKE_FAILURE)));
}

#[test]
fn a_record_over_the_buffer_is_named() {
    let pki = Pki::new(Algorithm::MlDsa44, false);
    let (anchors, mut memory) = ([&pki.root[..]], Memory::new());
    memory.record.truncate(2048);
    let mut end = End::new(Tls, chain_config(&anchors), &mut memory);
    end.settle(&mut Rustls::hybrid(&pki));
    assert_eq!(end.error, Some(Error::RecordBuffer));
}
