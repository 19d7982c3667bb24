//! The IETF's example certificates and keys (RFC 9881, appendix C; RFC 9935).

use hybrid_kem_tls::{Calendar, CertificateError, Config, ServerName, x509};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, SubjectPublicKeyInfoDer};

use crate::attempt;
use crate::end::Transport;
use crate::pki::{Algorithm, Draft, Key, NAME, Pki, chain_config, der};
use crate::server::Script;

fn files(extension: &str) -> Vec<std::path::PathBuf> {
    let entries = std::fs::read_dir(test_data::path("pkix")).unwrap();
    let paths = entries.map(|entry| entry.unwrap().path());
    let paths = Vec::from_iter(paths.filter(|it| it.extension().is_some_and(|it| it == extension)));
    assert!(!paths.is_empty());
    paths
}

#[test]
#[ignore = "needs the IETF's files under $PQLINK_DATA"]
fn conformance_ietf_certificates() {
    for path in files("crt") {
        let root = CertificateDer::from_pem_file(&path).unwrap().to_vec();
        let info = SubjectPublicKeyInfoDer::from_pem_file(path.with_extension("pub")).unwrap();
        let pins = [x509::pin(&info).unwrap()];
        assert_eq!(x509::pin(&root), Ok(pins[0]));

        // The examples' private key is the seed 0, 1, 2 and so on.
        let keys = Algorithm::ALL.map(|it| Key(it, std::array::from_fn(|i| i as u8)));
        let key = keys.into_iter().find(|key| key.info() == *info).unwrap();
        let part = |arc, text: &[u8]| {
            der(
                0x31,
                &[&der(0x30, &[&[6, 3, 0x55, 4, arc], &der(0x13, &[text])])],
            )
        };
        let issuer = Draft {
            subject: der(0x30, &[&part(10, b"IETF"), &part(3, b"LAMPS WG")]),
            ..Draft::authority("", key)
        };
        let leaf = Draft::leaf(Algorithm::MlDsa44.key(3));
        for transport in Transport::BOTH {
            let run = |config, chain: &[&Vec<u8>], key| {
                let chain = chain.iter().copied().cloned().collect();
                attempt(
                    transport,
                    config,
                    Script::chain(&Pki {
                        root: vec![],
                        chain,
                        key,
                    }),
                )
            };
            let (anchors, below) = ([&root[..]], leaf.signed_by(&issuer));
            assert_eq!(run(Config::pinned(&pins).unwrap(), &[&root], key), Ok(()));
            assert_eq!(run(chain_config(&anchors), &[&below], leaf.key), Ok(()));
            let in_2041 = Config::chain(
                ServerName::new(NAME).unwrap(),
                &anchors,
                Calendar::UnixTime(2_240_611_200),
            );
            assert_eq!(
                run(in_2041.unwrap(), &[&below], leaf.key),
                Err(CertificateError::Expired.into())
            );
        }
    }
}

#[test]
#[ignore = "needs the IETF's files under $PQLINK_DATA"]
fn conformance_ietf_public_keys() {
    for path in files("pub") {
        use sha2::Digest;
        let info = SubjectPublicKeyInfoDer::from_pem_file(&path).unwrap();
        assert_eq!(x509::pin(&info), Ok(sha2::Sha256::digest(&info).into()));
    }
}
