//! Reading a file of any kind that `keygen` or `ca` writes.

use std::path::Path;

use anyhow::{Result, ensure};
use hybrid_kem::Kem;
use hybrid_kem::fleet::{Credential, RevocationList};

use crate::keyfile::{self, Key, Kind};

pub(super) enum Item {
    Credential(Vec<u8>),
    Revocations(Vec<u8>),
    /// Any key but an issuer's secret one.
    Key(Key),
}

pub(super) fn read(path: &Path) -> Result<Item> {
    let bytes = zeroize::Zeroizing::new(keyfile::read_signed(path)?);
    if Credential::parse(&bytes).is_ok() {
        return Ok(Item::Credential(bytes.to_vec()));
    } else if RevocationList::parse(&bytes).is_ok() {
        return Ok(Item::Revocations(bytes.to_vec()));
    }
    keyfile::read_key(path, |key| {
        ensure!(
            key.kind != Kind::IssuerSeed,
            "it is an issuer's secret key, which belongs on no device"
        );
        ensure!(
            !matches!(key.kind, Kind::UpdateSeed(_)),
            "it is a secret key for updates, which belongs on no device"
        );
        Ok(Item::Key(key))
    })
}

/// A CSV cell holds the key itself, or the name of its file from the CSV file's folder.
pub(super) fn public_key_in_cell(cell: &str, folder: &Path) -> Result<(Kem, Vec<u8>)> {
    /// Longer than any name of a file, and shorter than any public key.
    const LONGEST_NAME: usize = 255;
    let file = folder.join(cell);
    if file.exists() || cell.len() <= LONGEST_NAME && !keyfile::holds_a_key(cell) {
        return keyfile::read_public_key(&file);
    }
    Key::parse(cell.as_bytes())?.into_public_key()
}
