//! rustls, with each end's raw public key (RFC 7250) pinned at the other, as ours are.

use std::sync::Arc;

use rustls::client::AlwaysResolvesClientRawPublicKeys;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::AlwaysResolvesServerRawPublicKeys;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::CertifiedKey;
use rustls::{
    CertificateError, ClientConfig, ClientConnection, Connection, DigitallySignedStruct,
    DistinguishedName, Error, NamedGroup, ServerConfig, ServerConnection, SignatureScheme,
};

#[derive(Debug)]
struct Pinned(CertificateDer<'static>, WebPkiSupportedAlgorithms);

impl Pinned {
    fn check(&self, key: &CertificateDer<'_>) -> Result<(), Error> {
        (*key == self.0)
            .then_some(())
            .ok_or(CertificateError::UnknownIssuer.into())
    }
}

/// The methods that the two verifiers' traits share.
macro_rules! signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer<'_>,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(Error::General("only TLS 1.3 is measured".into()))
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            key: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            verify_tls13_signature_with_raw_key(message, &key.as_ref().into(), signature, &self.1)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self.1.supported_schemes()
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        key: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check(key).map(|()| ServerCertVerified::assertion())
    }

    signatures!();
}

impl ClientCertVerifier for Pinned {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        key: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.check(key).map(|()| ClientCertVerified::assertion())
    }

    signatures!();
}

/// A full TLS 1.3 handshake with X25519MLKEM768 and ChaCha20-Poly1305, and a P-256 key at each end.
pub fn handshake() -> impl FnMut() {
    let mut provider = aws_lc_rs::default_provider();
    provider.kx_groups = vec![aws_lc_rs::kx_group::X25519MLKEM768];
    provider.cipher_suites = vec![aws_lc_rs::cipher_suite::TLS13_CHACHA20_POLY1305_SHA256];
    let provider = Arc::new(provider);
    let [(server_key, server_pin), (client_key, client_pin)] = [(); 2].map(|()| {
        let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        let der = PrivateKeyDer::Pkcs8(pair.serialize_der().into());
        let key = provider.key_provider.load_private_key(der).unwrap();
        let public = CertificateDer::from(key.public_key().unwrap().to_vec());
        let pin = Pinned(public.clone(), provider.signature_verification_algorithms);
        (
            Arc::new(CertifiedKey::new(vec![public], key)),
            Arc::new(pin),
        )
    });
    let mut server = ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(client_pin)
        .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(server_key)));
    let mut client = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .dangerous()
        .with_custom_certificate_verifier(server_pin)
        .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(client_key)));
    (server.send_tls13_tickets, client.resumption) = (0, rustls::client::Resumption::disabled());
    let (server, client, mut wire) = (Arc::new(server), Arc::new(client), Vec::new());
    move || {
        let mut ends: [Connection; 2] = [
            ClientConnection::new(client.clone(), "server".try_into().unwrap())
                .unwrap()
                .into(),
            ServerConnection::new(server.clone()).unwrap().into(),
        ];
        for from in [0, 1, 0] {
            wire.clear();
            while ends[from].wants_write() {
                ends[from].write_tls(&mut wire).unwrap();
            }
            let mut unread = &wire[..];
            while !unread.is_empty() {
                ends[1 - from].read_tls(&mut unread).unwrap();
                ends[1 - from].process_new_packets().unwrap();
            }
        }
        let group = ends[1]
            .negotiated_key_exchange_group()
            .map(|group| group.name());
        assert!(!ends[1].is_handshaking() && group == Some(NamedGroup::X25519MLKEM768));
    }
}
