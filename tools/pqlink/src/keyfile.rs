//! Key files, and writing any file so that it is either whole or absent.
//!
//! A root (a pre-shared key) is 64 hex digits. Every other key is one line of four words:
//! `KIND 1 ALGORITHM HEX`, where 1 is the format's version. White space between the digits, and
//! lines that begin with `#`, are ignored. Credentials and revocation lists are their wire bytes.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use hybrid_kem::fleet::ISSUER_KEY_LEN;
use hybrid_kem::provider::Provider;
use hybrid_kem::{Kem, StaticKey};
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

/// A static key's 64-byte seed.
pub(crate) const SECRET_KEY: &str = "pqlink-secret-key";
/// A static public key.
pub(crate) const PUBLIC_KEY: &str = "pqlink-public-key";
/// An issuer's public key, whose algorithm is [`ISSUER_ALGORITHM`].
pub(crate) const ISSUER_KEY: &str = "pqlink-issuer-key";
pub(crate) const ISSUER_ALGORITHM: &str = "mldsa44";

const VERSION: &str = "1";
const MAX_KEY_FILE: u64 = 64 << 10;
/// Room for a revocation list of four million serials.
const MAX_SIGNED_FILE: u64 = 16 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    /// Only the owner may read the file.
    Secret,
    Public,
}

pub(crate) fn read_root(path: &Path) -> Result<Zeroizing<[u8; 32]>> {
    let text = read_text(path, Access::Secret)?;
    let parse = || {
        if let Some(kind) = words(&text)
            .next()
            .filter(|word| word.starts_with("pqlink-"))
        {
            bail!("it is {}, not a pre-shared key or root", describe(kind));
        }
        let bytes = decode_hex(words(&text).map(|word| word.strip_prefix("0x").unwrap_or(word)));
        let bytes = bytes.and_then(|bytes| exactly(&bytes));
        bytes.context("a pre-shared key or root is 64 hex digits, as `pqlink keygen FILE` makes")
    };
    parse().with_context(|| format!("cannot use {}", path.display()))
}

pub(crate) fn read_static_key<P: Provider>(path: &Path, provider: &mut P) -> Result<StaticKey<P>> {
    read_key(path, SECRET_KEY, Access::Secret, |algorithm, seed| {
        Ok(StaticKey::from_seed(
            provider,
            kem(algorithm)?,
            &*exactly(seed)?,
        )?)
    })
}

pub(crate) fn read_public_key(path: &Path) -> Result<(Kem, Vec<u8>)> {
    read_key(path, PUBLIC_KEY, Access::Public, |algorithm, key| {
        let kem = kem(algorithm)?;
        ensure!(
            kem.is_valid_public_key(key),
            "it is not a valid {kem} public key"
        );
        Ok((kem, key.to_vec()))
    })
}

pub(crate) fn read_issuer_key(path: &Path) -> Result<Vec<u8>> {
    read_key(path, ISSUER_KEY, Access::Public, |algorithm, key| {
        ensure!(
            algorithm == ISSUER_ALGORITHM,
            "its algorithm is not {ISSUER_ALGORITHM}"
        );
        Ok(exactly::<ISSUER_KEY_LEN>(key)?.to_vec())
    })
}

/// Reads a credential or a revocation list.
pub(crate) fn read_signed(path: &Path) -> Result<Vec<u8>> {
    Ok(read(path, Access::Public, MAX_SIGNED_FILE)?.to_vec())
}

/// Reads a key of this kind, and gives its algorithm and bytes to `parse`.
pub(crate) fn read_key<T>(
    path: &Path,
    kind: &str,
    access: Access,
    parse: impl FnOnce(&str, &[u8]) -> Result<T>,
) -> Result<T> {
    let text = read_text(path, access)?;
    let mut words = words(&text);
    let parsed = match (words.next(), words.next(), words.next()) {
        (Some(found), Some(VERSION), Some(algorithm)) if found == kind => {
            decode_hex(words).and_then(|bytes| parse(algorithm, &bytes))
        }
        (Some(found), ..) if found == kind => Err(anyhow!("it is cut short, or of a later format")),
        (found, ..) => Err(anyhow!(
            "it is {}, not {}",
            describe(found.unwrap_or("")),
            describe(kind)
        )),
    };
    parsed.with_context(|| format!("cannot use {}", path.display()))
}

/// The contents of a key file, or with no `label` of a root file.
pub(crate) fn encode(label: Option<(&str, &str)>, bytes: &[u8]) -> Zeroizing<Vec<u8>> {
    let head = label
        .map(|(kind, algorithm)| format!("{kind} {VERSION} {algorithm} "))
        .unwrap_or_default();
    // Sized at once, since growing would leave a copy behind.
    let mut text = Zeroizing::new(vec![b'\n'; head.len() + 2 * bytes.len() + 1]);
    text[..head.len()].copy_from_slice(head.as_bytes());
    base16ct::lower::encode(bytes, &mut text[head.len()..]).expect("two digits a byte");
    text
}

/// The first 10 bytes of a public key's SHA-256 hash, for comparing by eye.
pub(crate) fn fingerprint(public_key: &[u8]) -> String {
    let hash = Sha256::digest(public_key);
    let groups: Vec<_> = hash[..10]
        .chunks(2)
        .map(|pair| format!("{:02x}{:02x}", pair[0], pair[1]))
        .collect();
    groups.join("-")
}

/// Writes a file that must not exist yet. A kill or a full disk leaves it whole or absent.
pub(crate) fn create(path: &Path, bytes: &[u8], access: Access) -> Result<()> {
    ensure_absent(path)?;
    write_through(path, bytes, access, |file| file.persist_noclobber(path))
}

pub(crate) fn ensure_absent(path: &Path) -> Result<()> {
    ensure!(
        path.symlink_metadata().is_err(),
        "{} exists, and is never overwritten",
        path.display()
    );
    Ok(())
}

/// Writes `bytes` to a temporary file beside `path`, and has `publish` give it its name.
pub(crate) fn write_through(
    path: &Path,
    bytes: &[u8],
    access: Access,
    publish: impl FnOnce(tempfile::NamedTempFile) -> Result<File, tempfile::PersistError>,
) -> Result<()> {
    let folder = path
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."));
    let write = || -> std::io::Result<()> {
        // A temporary file is private to its owner unless told otherwise.
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        if access == Access::Public {
            builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644));
        }
        let mut file = builder.tempfile_in(folder)?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        publish(file)?;
        #[cfg(unix)]
        File::open(folder)?.sync_all()?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

fn read(path: &Path, access: Access, limit: u64) -> Result<Zeroizing<Vec<u8>>> {
    let read = || {
        let file = File::open(path)?;
        #[cfg(unix)]
        if access == Access::Secret
            && std::os::unix::fs::MetadataExt::mode(&file.metadata()?) & 0o044 != 0
        {
            eprintln!(
                "warning: others can read {0}; run: chmod 600 {0}",
                path.display()
            );
        }
        let mut bytes = Zeroizing::new(Vec::with_capacity(MAX_KEY_FILE as usize + 1));
        file.take(limit + 1).read_to_end(&mut bytes)?;
        ensure!(
            bytes.len() as u64 <= limit,
            "it is over {} KiB",
            limit >> 10
        );
        Ok(bytes)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Not `text::decode`, whose buffers are not wiped.
pub(crate) fn read_text(path: &Path, access: Access) -> Result<Zeroizing<String>> {
    let bytes = read(path, access, MAX_KEY_FILE)?;
    Ok(Zeroizing::new(
        encoding_rs::UTF_8.decode(&bytes).0.into_owned(),
    ))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let lines = text
        .split(['\n', '\r'])
        .filter(|line| !line.trim_start().starts_with('#'));
    lines.flat_map(str::split_whitespace)
}

/// In constant time, and with no digit in the error.
fn decode_hex<'a>(words: impl Iterator<Item = &'a str>) -> Result<Zeroizing<Vec<u8>>> {
    let mut digits = Zeroizing::new(String::with_capacity(3 * MAX_KEY_FILE as usize));
    digits.extend(words);
    let mut bytes = Zeroizing::new(vec![0; digits.len() / 2]);
    match base16ct::mixed::decode(&*digits, &mut bytes) {
        Ok(_) => Ok(bytes),
        Err(base16ct::Error::InvalidLength) => bail!("the key has an odd number of characters"),
        Err(base16ct::Error::InvalidEncoding) => {
            bail!("the key has a character that is no hex digit")
        }
    }
}

pub(crate) fn exactly<const N: usize>(bytes: &[u8]) -> Result<Zeroizing<[u8; N]>> {
    let array = bytes.try_into().map(Zeroizing::new);
    array.map_err(|_| anyhow!("the key has {} hex digits, not {}", 2 * bytes.len(), 2 * N))
}

fn kem(name: &str) -> Result<Kem> {
    name.parse()
        .map_err(|_| anyhow!("its algorithm is not mlkem512, mlkem768, mlkem1024 or xwing"))
}

/// Never the word itself, which may be a secret.
fn describe(kind: &str) -> &'static str {
    match kind {
        SECRET_KEY => "a secret key",
        PUBLIC_KEY => "a public key",
        ISSUER_KEY => "an issuer's public key",
        _ if kind.starts_with("pqlink-issuer") => "an issuer's secret key",
        "" => "empty",
        _ => "some other kind of file",
    }
}
