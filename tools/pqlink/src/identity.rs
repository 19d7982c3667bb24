//! Certificates and their keys, from files.

use std::fs::File;
use std::io::Read;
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
        let chain = certificates(cert_file)?;
        let key = key(&read_key(key_file)?).with_context(|| unusable(key_file))?;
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

/// One certificate in DER, or as many in PEM as a system's bundle has.
pub(crate) fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    const LIMIT_MIB: u64 = 4;
    let read = || {
        // The file may hold the key as well.
        let mut bytes = Zeroizing::new(Vec::with_capacity(64 << 10));
        let mut file = File::open(path)?.take((LIMIT_MIB << 20) + 1);
        file.read_to_end(&mut bytes)?;
        ensure!(file.limit() > 0, "it is over {LIMIT_MIB} MiB");
        match bytes[..] {
            // A SEQUENCE of 128 bytes or more (X.690, 8.1.3.5), which is how no text begins.
            [0x30, 0x81..=0x83, ..] => Ok(vec![bytes.to_vec().into()]),
            _ => chain(&unindented(&Zeroizing::new(
                encoding_rs::UTF_8.decode(&bytes).0.into_owned(),
            ))),
        }
    };
    read().with_context(|| format!("cannot use {}", path.display()))
}

fn read_key(path: &Path) -> Result<Zeroizing<String>> {
    let text = keyfile::read_text(path, Access::Secret)?;
    ensure!(!text.trim().is_empty(), "{} is empty", path.display());
    Ok(unindented(&text))
}

/// Without the indentation that a page or a configuration file leaves on pasted lines.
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
        "it has no `-----BEGIN CERTIFICATE-----` line, and is not DER"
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
