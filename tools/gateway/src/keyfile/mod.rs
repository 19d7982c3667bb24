//! Key files.
//!
//! A root (a pre-shared key) is 64 hex digits. Every other key is one line of four words:
//! `KIND 1 ALGORITHM HEX`, where 1 is the format's version. White space between the digits, and
//! lines that begin with `#`, are ignored. ML-KEM and ML-DSA keys may also be in PEM or DER, and a
//! node's public key may be bare. Credentials and revocation lists are their wire bytes.

mod pkix;
mod secrets;
mod write;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use hybrid_kem::fleet::{Credential, ISSUER_KEY_LEN, RevocationList};
use hybrid_kem::provider::{Dsa, Provider};
use hybrid_kem::{Kem, StaticKey, Suite, is_blank};
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

pub use self::pkix::{public_key_pem, seed_pem};
pub use self::secrets::{holds_a_key, redact};
pub use self::write::{create, ensure_absent, replace, write_through};

/// A static key's 64-byte seed.
pub const SECRET_KEY: &str = "pqlink-secret-key";
/// A static public key.
pub const PUBLIC_KEY: &str = "pqlink-public-key";
/// An issuer's public key, whose algorithm is [`ISSUER_ALGORITHM`].
pub const ISSUER_KEY: &str = "pqlink-issuer-key";
/// An issuer's 32-byte seed.
pub const ISSUER_SEED: &str = "pqlink-issuer-secret-key";
/// The signature algorithm of every issuer.
pub const ISSUER_ALGORITHM: &str = "mldsa44";
/// A vendor's public key, under which devices take updates.
pub const UPDATE_KEY: &str = "pqlink-update-key";
/// Its 32-byte seed.
pub const UPDATE_SEED: &str = "pqlink-update-secret-key";
const DSAS: [(Dsa, &str); 3] = [
    (Dsa::MlDsa44, "mldsa44"),
    (Dsa::MlDsa65, "mldsa65"),
    (Dsa::MlDsa87, "mldsa87"),
];

const VERSION: &str = "1";
const MAX_KEY_FILE: u64 = 64 << 10;
/// Room for a revocation list of four million serials.
const MAX_SIGNED_FILE: u64 = 16 << 20;

/// Who may read a file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Only the owner.
    Secret,
    /// Anyone.
    Public,
}

/// What a key file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A root, or pre-shared key.
    Root,
    /// The seed of a node's key pair.
    Seed(Kem),
    /// A node's public key.
    PublicKey(Kem),
    /// The seed of an issuer's key pair.
    IssuerSeed,
    /// An issuer's public key.
    IssuerKey,
    /// The seed of a vendor's key pair.
    UpdateSeed(Dsa),
    /// A vendor's public key.
    UpdateKey(Dsa),
}

/// A key of the right length for its kind, which is not blank. A node's public key has also passed
/// the FIPS 203 check.
pub struct Key {
    /// What it is.
    pub kind: Kind,
    /// The bytes that `hybrid-kem` takes.
    pub bytes: Zeroizing<Vec<u8>>,
}

impl Kind {
    /// Its name in a message, with the article.
    pub fn describe(self) -> &'static str {
        match self {
            Self::Root => "a pre-shared key or root",
            Self::Seed(_) => "a secret key",
            Self::PublicKey(_) => "a public key",
            Self::IssuerSeed => "an issuer's secret key",
            Self::IssuerKey => "an issuer's public key",
            Self::UpdateSeed(_) => "a secret key for updates",
            Self::UpdateKey(_) => "a public key for updates",
        }
    }

    /// Who may read a file of this kind.
    pub fn access(self) -> Access {
        match self {
            Self::PublicKey(_) | Self::IssuerKey | Self::UpdateKey(_) => Access::Public,
            Self::Root | Self::Seed(_) | Self::IssuerSeed | Self::UpdateSeed(_) => Access::Secret,
        }
    }
}

impl Key {
    /// Reads a key file's contents, in any of the forms. No error quotes them.
    pub fn parse(file: &[u8]) -> Result<Self> {
        if Credential::parse(file).is_ok() {
            bail!("it is a credential, not a key");
        } else if RevocationList::parse(file).is_ok() {
            bail!("it is a revocation list, not a key");
        } else if is_encrypted(file) {
            bail!("it is encrypted with age, as an issuer's secret key is");
        }
        let (text, _, is_binary) = encoding_rs::UTF_8.decode(file);
        let text = Zeroizing::new(text.into_owned());
        match words(&text).next() {
            Some(word) if word.starts_with("pqlink-") => Self::labelled(&text),
            _ if text.contains(pkix::BEGIN) => Self::from_pkix(pkix::from_pem(&text)?),
            // A comment in another encoding does not make a file binary.
            _ if text.contains('\0') || is_binary && !words(&text).all(str::is_ascii) => {
                Self::binary(file)
            }
            None => bail!("it is empty"),
            Some(_) => Self::bare(&text),
        }
    }

    fn labelled(text: &str) -> Result<Self> {
        let mut words = words(text);
        let (Some(label), Some(VERSION), Some(algorithm)) =
            (words.next(), words.next(), words.next())
        else {
            bail!("it is cut short, or of a later format");
        };
        let kind = match label {
            SECRET_KEY => Kind::Seed(kem(algorithm)?),
            PUBLIC_KEY => Kind::PublicKey(kem(algorithm)?),
            ISSUER_SEED => issuer(algorithm, Kind::IssuerSeed)?,
            ISSUER_KEY => issuer(algorithm, Kind::IssuerKey)?,
            UPDATE_SEED => Kind::UpdateSeed(dsa(algorithm)?),
            UPDATE_KEY => Kind::UpdateKey(dsa(algorithm)?),
            _ => bail!("it is a kind of key that this version does not know"),
        };
        Self::new(kind, decode_hex(words)?)
    }

    fn from_pkix(key: pkix::Key) -> Result<Self> {
        let kind = match (kem(key.algorithm), key.secret) {
            (Ok(kem), true) => Kind::Seed(kem),
            (Ok(kem), false) => Kind::PublicKey(kem),
            (Err(_), true) => issuer(key.algorithm, Kind::IssuerSeed)?,
            (Err(_), false) => issuer(key.algorithm, Kind::IssuerKey)?,
        };
        Self::new(kind, key.bytes)
    }

    /// Hex digits as a device or a debugger prints them, or the base64 of a DER key.
    fn bare(text: &str) -> Result<Self> {
        let groups = words(text).flat_map(|word| word.split([':', ',']));
        match decode_hex(groups.map(|group| group.strip_prefix("0x").unwrap_or(group))) {
            Ok(bytes) if bytes.len() == 32 => Self::new(Kind::Root, bytes),
            Ok(bytes) => Self::binary(&bytes),
            Err(error) => match pkix::from_base64(text).map(|der| pkix::from_der(&der)) {
                Some(Ok(Some(key))) => Self::from_pkix(key),
                _ => Err(error),
            },
        }
    }

    /// DER, or a node's public key alone: no two KEMs have public keys of the same length.
    fn binary(bytes: &[u8]) -> Result<Self> {
        if let Some(key) = pkix::from_der(bytes)? {
            return Self::from_pkix(key);
        }
        let len = bytes.len();
        let mut kems = Suite::all().map(Suite::kem);
        let kem = kems.find(|kem| kem.public_key_len() == len).with_context(|| {
            format!(
                "it holds {len} bytes, or {} hex digits; a public key is 800, 1184, 1216 or 1568 \
                     bytes, and a pre-shared key or root is 64 hex digits", 2 * len
            )
        })?;
        Self::new(Kind::PublicKey(kem), Zeroizing::new(bytes.to_vec()))
    }

    fn new(kind: Kind, bytes: Zeroizing<Vec<u8>>) -> Result<Self> {
        let len = match kind {
            Kind::Root | Kind::IssuerSeed | Kind::UpdateSeed(_) => 32,
            Kind::UpdateKey(dsa) => dsa.public_key_len(),
            Kind::Seed(_) => 64,
            Kind::PublicKey(kem) => kem.public_key_len(),
            Kind::IssuerKey => ISSUER_KEY_LEN,
        };
        let digits = 2 * bytes.len();
        ensure!(
            bytes.len() == len,
            "the key has {digits} hex digits, not {}",
            2 * len
        );
        // Flash can be written in part, so each 32 bytes are also tested alone.
        ensure!(
            !is_blank(&bytes) && !bytes.chunks_exact(32).any(is_blank),
            "the key is blank: it, or a part of it, is all zeros or all 0xff, as erased flash is; \
             make a new one with `pqlink keygen`"
        );
        if let Kind::PublicKey(kem) = kind {
            ensure!(
                kem.is_valid_public_key(&bytes),
                "it is not a valid {kem} public key"
            );
        }
        Ok(Self { kind, bytes })
    }

    /// The error for a key that is not the `wanted` one.
    pub fn is_not(&self, wanted: &str) -> anyhow::Error {
        anyhow!("it is {}, not {wanted}", self.kind.describe())
    }

    /// The key, if it is a node's public key.
    pub fn into_public_key(self) -> Result<(Kem, Vec<u8>)> {
        match self.kind {
            Kind::PublicKey(kem) => Ok((kem, self.bytes.to_vec())),
            _ => Err(self.is_not("a public key")),
        }
    }
}

/// Reads a root or pre-shared key.
pub fn read_root(path: &Path) -> Result<Zeroizing<[u8; 32]>> {
    read_key(path, |key| match key.kind {
        Kind::Root => exactly(&key.bytes),
        _ => Err(key.is_not("a pre-shared key or root")),
    })
}

/// Reads a node's seed, and derives its key pair.
pub fn read_static_key<P: Provider>(path: &Path, provider: &mut P) -> Result<StaticKey<P>> {
    read_key(path, |key| match key.kind {
        Kind::Seed(kem) => Ok(StaticKey::from_seed(provider, kem, &*exactly(&key.bytes)?)?),
        _ => Err(key.is_not("a secret key")),
    })
}

/// Reads a node's public key.
pub fn read_public_key(path: &Path) -> Result<(Kem, Vec<u8>)> {
    read_key(path, Key::into_public_key)
}

/// Reads an issuer's public key.
pub fn read_issuer_key(path: &Path) -> Result<Vec<u8>> {
    read_key(path, |key| match key.kind {
        Kind::IssuerKey => Ok(key.bytes.to_vec()),
        _ => Err(key.is_not("an issuer's public key")),
    })
}

/// Reads a vendor's public key.
pub fn read_update_key(path: &Path) -> Result<Vec<u8>> {
    read_key(path, |key| match key.kind {
        Kind::UpdateKey(_) => Ok(key.bytes.to_vec()),
        _ => Err(key.is_not("a public key from `pqlink update keygen`")),
    })
}

/// Reads a credential or a revocation list.
pub fn read_signed(path: &Path) -> Result<Vec<u8>> {
    Ok(read(path, MAX_SIGNED_FILE)?.to_vec())
}

/// Reads a key of any kind, and gives it to `take`.
pub fn read_key<T>(path: &Path, take: impl FnOnce(Key) -> Result<T>) -> Result<T> {
    let taken = Key::parse(&read_bytes(path)?).and_then(|key| {
        warn_if_exposed(path, key.kind.access());
        take(key)
    });
    taken.with_context(|| format!("cannot use {}", path.display()))
}

/// A key file's contents.
pub fn read_bytes(path: &Path) -> Result<Zeroizing<Vec<u8>>> {
    read(path, MAX_KEY_FILE)
}

/// A small text file, in buffers that are wiped.
pub fn read_text(path: &Path, access: Access) -> Result<Zeroizing<String>> {
    let bytes = read_bytes(path)?;
    warn_if_exposed(path, access);
    Ok(Zeroizing::new(
        encoding_rs::UTF_8.decode(&bytes).0.into_owned(),
    ))
}

/// Whether a file is in age's format, plain or armoured.
pub fn is_encrypted(file: &[u8]) -> bool {
    let file = file.trim_ascii_start();
    file.starts_with(b"age-encryption.org/") || file.starts_with(b"-----BEGIN AGE ENCRYPTED")
}

/// Whether users other than its owner may read a file. Only Unix modes are examined.
pub fn others_can_read(path: &Path) -> bool {
    #[cfg(unix)]
    let mode = |about| std::os::unix::fs::MetadataExt::mode(&about);
    #[cfg(not(unix))]
    let mode = |_| 0;
    path.metadata().is_ok_and(|about| mode(about) & 0o044 != 0)
}

/// Only a warning, since service managers and containers hand over secrets with such modes.
fn warn_if_exposed(path: &Path, access: Access) {
    if access == Access::Secret && others_can_read(path) {
        let path = path.display();
        let warning = format_args!("others can read {path}; run: chmod 600 {path}");
        // A gateway has a log, which may be JSON and must not block.
        match tracing::dispatcher::has_been_set() {
            true => tracing::warn!("{warning}"),
            false => eprintln!("warning: {warning}"),
        }
    }
}

/// The contents of a key file, or with no `label` of a root file.
pub fn encode(label: Option<(&str, &str)>, bytes: &[u8]) -> Zeroizing<Vec<u8>> {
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
pub fn fingerprint(public_key: &[u8]) -> String {
    let hash = Sha256::digest(public_key);
    let groups: Vec<_> = hash[..10]
        .chunks(2)
        .map(|pair| format!("{:02x}{:02x}", pair[0], pair[1]))
        .collect();
    groups.join("-")
}

fn read(path: &Path, limit: u64) -> Result<Zeroizing<Vec<u8>>> {
    let read = || {
        let mut bytes = Zeroizing::new(Vec::with_capacity(MAX_KEY_FILE as usize + 1));
        File::open(path)?.take(limit + 1).read_to_end(&mut bytes)?;
        ensure!(
            bytes.len() as u64 <= limit,
            "it is over {} KiB",
            limit >> 10
        );
        Ok(bytes)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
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

/// The bytes as an array that is wiped.
pub fn exactly<const N: usize>(bytes: &[u8]) -> Result<Zeroizing<[u8; N]>> {
    let array = bytes.try_into().map(Zeroizing::new);
    array.map_err(|_| anyhow!("the key has {} hex digits, not {}", 2 * bytes.len(), 2 * N))
}

/// The algorithm that a key file spells so.
pub fn dsa(name: &str) -> Result<Dsa> {
    let found = DSAS.iter().find(|it| it.1 == name).map(|it| it.0);
    found.context("the algorithm is not mldsa44, mldsa65 or mldsa87")
}

/// The algorithm's name in a key file.
pub fn dsa_name(dsa: Dsa) -> &'static str {
    DSAS.iter()
        .find(|it| it.0 == dsa)
        .map_or("unknown", |it| it.1)
}

fn kem(name: &str) -> Result<Kem> {
    name.parse()
        .map_err(|_| anyhow!("its algorithm is not mlkem512, mlkem768, mlkem1024 or xwing"))
}

fn issuer(algorithm: &str, kind: Kind) -> Result<Kind> {
    ensure!(
        algorithm == ISSUER_ALGORITHM,
        "it is no key of a node's, which are ML-KEM or X-Wing, or of an issuer's, which are ML-DSA-44"
    );
    Ok(kind)
}
