//! Certificates and their keys, from PEM files.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use zeroize::Zeroizing;

use crate::keyfile::{self, Access};

pub(crate) struct Identity {
    pub(crate) certified: CertifiedKey,
    #[cfg(feature = "dtls")]
    pub(crate) key: Zeroizing<PrivateKeyDer<'static>>,
}

impl Identity {
    pub(crate) fn load(cert_file: &Path, key_file: &Path) -> Result<Self> {
        let unusable = |path: &Path| format!("cannot use {}", path.display());
        let chain = chain(&read(cert_file, Access::Public)?);
        let chain = chain.with_context(|| unusable(cert_file))?;
        let key = key(&read(key_file, Access::Secret)?).with_context(|| unusable(key_file))?;
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        let signer = (provider.key_provider.load_private_key(key.clone_key()).ok())
            .context("it is damaged, or no ML-DSA, ECDSA, Ed25519 or RSA key of 2048 bits or more")
            .with_context(|| unusable(key_file))?;
        let certified = CertifiedKey::new(chain, signer);
        match certified.keys_match() {
            Ok(()) => {}
            Err(rustls::Error::InconsistentKeys(_)) => bail!(
                "{} is not the key of the first certificate in {}; that one goes first",
                key_file.display(),
                cert_file.display()
            ),
            Err(_) => bail!(
                "{}: its first certificate is damaged, or is of X.509 version 1; issue it again \
                 with a subjectAltName",
                unusable(cert_file)
            ),
        }
        Ok(Self {
            certified,
            #[cfg(feature = "dtls")]
            key,
        })
    }
}

/// The certificates in a file that may be as long as a system's bundle.
pub(crate) fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let certificates = crate::text::read(path, 4).and_then(|text| chain(&unindented(&text)));
    certificates.with_context(|| format!("cannot use {}", path.display()))
}

/// Without the indentation that a page or a configuration file leaves on pasted lines.
fn read(path: &Path, access: Access) -> Result<Zeroizing<String>> {
    let text = keyfile::read_text(path, access)?;
    ensure!(!text.trim().is_empty(), "{} is empty", path.display());
    Ok(unindented(&text))
}

fn unindented(text: &str) -> Zeroizing<String> {
    let mut trimmed = Zeroizing::new(String::with_capacity(text.len() + 1));
    let lines = text.split(['\n', '\r']).map(str::trim);
    trimmed.extend(lines.flat_map(|line| [line, "\n"]));
    trimmed
}

fn chain(text: &str) -> Result<Vec<CertificateDer<'static>>> {
    let chain = CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>();
    let chain = chain.map_err(describe)?;
    ensure!(
        !chain.is_empty(),
        "it has no `-----BEGIN CERTIFICATE-----` line; `openssl x509 -inform der` converts DER"
    );
    Ok(chain)
}

fn key(text: &str) -> Result<Zeroizing<PrivateKeyDer<'static>>> {
    ensure!(
        !text.contains("-----BEGIN ENCRYPTED") && !text.contains("Proc-Type: 4,ENCRYPTED"),
        "it is encrypted; `openssl pkey` removes the passphrase"
    );
    let key = PrivateKeyDer::from_pem_slice(text.as_bytes());
    key.map(Zeroizing::new).map_err(describe)
}

/// Never the parser's own words, which quote the file.
fn describe(error: pem::Error) -> anyhow::Error {
    anyhow::Error::msg(match error {
        pem::Error::NoItemsFound => {
            "it has no `-----BEGIN PRIVATE KEY-----` line; `openssl pkey -inform der` converts DER"
        }
        pem::Error::MissingSectionEnd { .. } | pem::Error::IllegalSectionStart { .. } => {
            "it is cut short, or has lost its line breaks"
        }
        _ => "the base64 between its `-----` lines is damaged",
    })
}
