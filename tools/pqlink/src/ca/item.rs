//! Reading a file of any kind that `keygen` or `ca` writes.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use hybrid_kem::fleet::{Credential, RevocationList};
use hybrid_kem::{Kem, Suite};
use zeroize::Zeroizing;

use super::store::ISSUER_SEED;
use crate::keyfile::{self, Access};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Credential,
    Revocations,
    IssuerKey,
    PublicKey(Kem),
    Seed(Kem),
    Root,
}

/// The bytes that `hybrid-kem` takes, and what they are.
pub(super) fn read(path: &Path) -> Result<(Kind, Zeroizing<Vec<u8>>)> {
    let bytes = Zeroizing::new(keyfile::read_signed(path)?);
    if Credential::parse(&bytes).is_ok() {
        return Ok((Kind::Credential, bytes));
    } else if RevocationList::parse(&bytes).is_ok() {
        return Ok((Kind::Revocations, bytes));
    }
    let text = Zeroizing::new(encoding_rs::UTF_8.decode(&bytes).0.into_owned());
    let (kind, bytes) = if text.contains(ISSUER_SEED) {
        bail!(
            "{} is an issuer's secret key, which belongs on no device",
            path.display()
        )
    } else if text.contains(keyfile::ISSUER_KEY) {
        (Kind::IssuerKey, keyfile::read_issuer_key(path)?)
    } else if text.contains(keyfile::PUBLIC_KEY) {
        let (kem, key) = keyfile::read_public_key(path)?;
        (Kind::PublicKey(kem), key)
    } else if text.contains(keyfile::SECRET_KEY) {
        keyfile::read_key(path, keyfile::SECRET_KEY, Access::Secret, |kem, seed| {
            Ok((
                Kind::Seed(kem.parse()?),
                keyfile::exactly::<64>(seed)?.to_vec(),
            ))
        })?
    } else {
        let root = keyfile::read_root(path).context("not a key, credential or revocation list")?;
        (Kind::Root, root.to_vec())
    };
    Ok((kind, Zeroizing::new(bytes)))
}

/// Reads a `.pub` file, or a key as a device puts it out: raw, or in hex.
pub(super) fn read_public_key(path: &Path) -> Result<(Kem, Vec<u8>)> {
    let bytes = Zeroizing::new(keyfile::read_signed(path)?);
    let text = Zeroizing::new(encoding_rs::UTF_8.decode(&bytes).0.into_owned());
    if text.contains("pqlink-") {
        return keyfile::read_public_key(path);
    }
    let key = from_hex(&text).unwrap_or_else(|| bytes.to_vec());
    check(key).with_context(|| format!("cannot use {}", path.display()))
}

/// A CSV cell holds the key itself, or the name of its file from the CSV file's folder.
pub(super) fn public_key_in_cell(cell: &str, folder: &Path) -> Result<(Kem, Vec<u8>)> {
    let labelled = cell.split_whitespace().next() == Some(keyfile::PUBLIC_KEY);
    // A secret key that was pasted by mistake must not be repeated as a missing file's name.
    let digits = cell.chars().filter(char::is_ascii_hexdigit).count();
    if !labelled && (digits < 64 || folder.join(cell).exists()) {
        return read_public_key(&folder.join(cell));
    }
    let hex: String = cell
        .split_whitespace()
        .skip(3 * usize::from(labelled))
        .collect();
    check(from_hex(&hex).context("the public key is neither hex digits nor a file's name")?)
}

fn from_hex(text: &str) -> Option<Vec<u8>> {
    let digits: String = text.split_whitespace().collect();
    hex::decode(digits.strip_prefix("0x").unwrap_or(&digits)).ok()
}

/// No two KEMs have public keys of the same length.
fn check(key: Vec<u8>) -> Result<(Kem, Vec<u8>)> {
    let len = key.len();
    let kem = Suite::all()
        .map(Suite::kem)
        .find(|kem| kem.public_key_len() == len);
    let kem =
        kem.with_context(|| format!("a public key is 800, 1184, 1216 or 1568 bytes, not {len}"))?;
    ensure!(
        kem.is_valid_public_key(&key),
        "it is not a valid {kem} public key"
    );
    Ok((kem, key))
}
