//! The vendor's signed statement about an image: a COSE_Sign1 (RFC 9052) under ML-DSA (RFC 9964).
//!
//! An update file is a manifest followed by its image. `docs/reference/protocol.md` has the layout.

mod cbor;
#[cfg(feature = "sign")]
mod sign;

use core::fmt;

use hybrid_kem::fleet::{ISSUER_KEY_LEN, IssuerId};
use hybrid_kem::provider::small::LeanMlDsa;
use hybrid_kem::provider::{Dsa, SignatureBackend};
use hybrid_kem_crypto::sha256;

use self::cbor::{Major, head};
#[cfg(feature = "sign")]
pub use self::sign::UpdateKey;
use crate::Error;
use crate::codec::Reader;

/// The longest name of a product, in bytes.
pub const MAX_PRODUCT_LEN: usize = 32;
/// The most changes in one manifest.
pub const MAX_CHANGES: usize = 8;
/// A manifest's [`Summary`] lies within this many bytes of its start.
pub(crate) const SUMMARY_LEN: usize = 128;

/// RFC 9052, section 2.
const COSE_SIGN1: u64 = 18;
/// The header parameters of RFC 9052, section 3.1.
const ALG: u64 = 1;
const KID: u64 = 4;
/// RFC 9964 gives them -48, -49 and -50, and CBOR writes -1 - n as n.
const ALGORITHMS: [(Dsa, u64); 3] = [(Dsa::MlDsa44, 47), (Dsa::MlDsa65, 48), (Dsa::MlDsa87, 49)];
/// COSE has no context string, so this is what tells a manifest from anything else that the key
/// might sign. It is also the format's version.
const LABEL: &[u8] = b"pqlink1 update";

/// A parsed manifest. What it says means nothing until [`verify`](Self::verify) has passed.
#[derive(Clone, Copy)]
pub struct Manifest<'a> {
    bytes: &'a [u8],
    summary: Summary<'a>,
    protected: &'a [u8],
    payload: &'a [u8],
    changes: &'a [u8],
    signature: &'a [u8],
}

/// What a manifest says of its image and its signer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary<'a> {
    /// The kind of device that the image is for.
    pub product: &'a str,
    /// A device takes only a higher version than it has.
    pub version: u64,
    /// The image's length. It is zero in an update that only makes [changes](Manifest::changes).
    pub size: u32,
    /// The image's SHA-256 hash.
    pub digest: [u8; 32],
    /// The algorithm of the signature.
    pub algorithm: Dsa,
    /// The key that it says signed it.
    pub key: KeyId,
}

/// Tells updates apart on the wire: the version, and the start of the image's hash.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct UpdateId {
    /// The version.
    pub version: u64,
    /// The first 8 bytes of the image's hash.
    pub image: [u8; 8],
}

/// The first 8 bytes of the SHA-256 hash of an update key, written as 16 hex digits.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct KeyId([u8; 8]);

/// A change to whom a device trusts. It takes effect once the update's image has brought the link up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Change<'a> {
    /// Trust this issuer's public key, and take credentials from it in place of the earlier issuer's.
    AddIssuer(&'a [u8]),
    /// Forget an issuer and its list.
    RetireIssuer(IssuerId),
    /// Take updates under this ML-DSA public key too.
    AddUpdateKey(&'a [u8]),
    /// Take no more updates under this key.
    RetireUpdateKey(KeyId),
}

impl<'a> Manifest<'a> {
    /// Reads a manifest that has nothing after it.
    ///
    /// # Errors
    /// [`Error::Malformed`] for anything but the one encoding that is specified.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        match Self::split(bytes)? {
            (manifest, []) => Ok(manifest),
            _ => Err(Error::Malformed),
        }
    }

    /// Reads the manifest at the start of an update file, and returns the rest, which should be
    /// [its image](Self::matches).
    ///
    /// # Errors
    /// As for [`parse`](Self::parse).
    pub fn split(file: &'a [u8]) -> Result<(Self, &'a [u8]), Error> {
        Self::read(file).ok_or(Error::Malformed)
    }

    fn read(file: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let (summary, mut reader) = (Summary::peek(file)?, Reader(file));
        let protected = read_headers(&mut reader)?;
        let payload = reader.string(Major::Bytes)?;
        let signature = reader.string(Major::Bytes)?;

        let mut fields = Reader(payload);
        read_image(&mut fields)?;
        let count = fields.head(Major::Array)?;
        let changes = fields.0;
        (count <= MAX_CHANGES as u64 && (count > 0 || summary.size > 0)).then_some(())?;
        (0..count).try_for_each(|_| Change::read(&mut fields).map(drop))?;
        let manifest = Self {
            bytes: file.get(..file.len() - reader.0.len())?,
            summary,
            protected,
            payload,
            changes,
            signature,
        };
        let whole = fields.0.is_empty() && signature.len() == summary.algorithm.signature_len();
        whole.then_some((manifest, reader.0))
    }

    /// The manifest as it was read.
    pub const fn as_bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// What it says of its image and its signer.
    pub const fn summary(&self) -> Summary<'a> {
        self.summary
    }

    /// Its changes, which are made in this order.
    pub fn changes(&self) -> impl Iterator<Item = Change<'a>> + use<'a> {
        let mut reader = Reader(self.changes);
        core::iter::from_fn(move || Change::read(&mut reader))
    }

    /// Checks, in one signature operation, that this public key signed the manifest.
    ///
    /// # Errors
    /// [`Error::UntrustedKey`] if the manifest names another key, or else [`Error::BadSignature`].
    pub fn verify(&self, public_key: &[u8]) -> Result<(), Error> {
        let Summary { algorithm, key, .. } = self.summary;
        if KeyId::of(public_key) != key {
            return Err(Error::UntrustedKey);
        }
        to_be_signed(self.protected, self.payload, |message| {
            LeanMlDsa.verify_as(algorithm, public_key, &[], message, self.signature)
        })
        .map_err(|_| Error::BadSignature)
    }

    /// Whether `image` has the size and the hash that the manifest states.
    pub fn matches(&self, image: &[u8]) -> bool {
        u32::try_from(image.len()) == Ok(self.summary.size)
            && sha256(&[image]) == self.summary.digest
    }
}

impl<'a> Summary<'a> {
    /// Reads the start of a manifest, so that a device can refuse one before it stores any of it.
    pub(crate) fn peek(start: &'a [u8]) -> Option<Self> {
        let mut reader = Reader(start);
        let mut protected = Reader(read_headers(&mut reader)?);
        protected.expect(Major::Map, 2)?;
        protected.expect(Major::Unsigned, ALG)?;
        let code = protected.head(Major::Negative)?;
        let (algorithm, _) = ALGORITHMS.into_iter().find(|it| it.1 == code)?;
        protected.expect(Major::Unsigned, KID)?;
        let key = KeyId(protected.string(Major::Bytes)?.try_into().ok()?);
        reader.head(Major::Bytes)?;
        let (product, version, size, digest) = read_image(&mut reader)?;
        protected.0.is_empty().then_some(Self {
            product,
            version,
            size,
            digest,
            algorithm,
            key,
        })
    }

    /// What the update is called on the wire.
    pub fn id(&self) -> UpdateId {
        UpdateId {
            version: self.version,
            image: self.digest.as_chunks().0[0],
        }
    }
}

/// Reads up to the payload, and returns the protected header. There is no unprotected one, so every
/// byte of a manifest is either signed or fixed.
fn read_headers<'a>(reader: &mut Reader<'a>) -> Option<&'a [u8]> {
    reader.expect(Major::Tag, COSE_SIGN1)?;
    reader.expect(Major::Array, 4)?;
    let protected = reader.string(Major::Bytes)?;
    reader.expect(Major::Map, 0)?;
    Some(protected)
}

/// Reads the payload up to its changes: the product, the version, the size and the hash.
fn read_image<'a>(reader: &mut Reader<'a>) -> Option<(&'a str, u64, u32, [u8; 32])> {
    reader.expect(Major::Array, 6)?;
    reader.string(Major::Text).filter(|&label| label == LABEL)?;
    let product = product(reader.string(Major::Text)?)?;
    let version = reader.head(Major::Unsigned)?;
    let size = reader.head(Major::Unsigned)?.try_into().ok()?;
    let digest = reader.string(Major::Bytes)?.try_into().ok()?;
    Some((product, version, size, digest))
}

/// The name of a product, if these bytes are one.
pub(crate) fn product(bytes: &[u8]) -> Option<&str> {
    let name = core::str::from_utf8(bytes).ok()?;
    let fits = (1..=MAX_PRODUCT_LEN).contains(&name.len());
    (fits && !name.contains(char::is_control)).then_some(name)
}

/// Lends the pieces of `Sig_structure` (RFC 9052, section 4.4), which has no external data.
fn to_be_signed<T>(protected: &[u8], payload: &[u8], lend: impl FnOnce(&[&[u8]]) -> T) -> T {
    let [first, second] = [protected, payload].map(|it| head(Major::Bytes, it.len() as u64));
    let (context, external) = (b"\x84\x6aSignature1", b"\x40");
    lend(&[context, &first, protected, external, &second, payload])
}

/// Whether this could be an issuer's public key.
pub(crate) fn is_issuer_key(key: &[u8]) -> bool {
    key.len() == ISSUER_KEY_LEN && !hybrid_kem::is_blank(key)
}

/// Whether this could be an update key.
pub(crate) fn is_update_key(key: &[u8]) -> bool {
    Dsa::of_public_key(key).is_some() && !hybrid_kem::is_blank(key)
}

impl<'a> Change<'a> {
    fn read(reader: &mut Reader<'a>) -> Option<Self> {
        reader.expect(Major::Array, 2)?;
        let (kind, bytes) = (reader.head(Major::Unsigned)?, reader.string(Major::Bytes)?);
        Some(match kind {
            1 if is_issuer_key(bytes) => Self::AddIssuer(bytes),
            2 => Self::RetireIssuer(IssuerId::new(bytes.try_into().ok()?)),
            3 if is_update_key(bytes) => Self::AddUpdateKey(bytes),
            4 => Self::RetireUpdateKey(KeyId(bytes.try_into().ok()?)),
            _ => return None,
        })
    }
}

impl UpdateId {
    pub(crate) fn read(reader: &mut Reader<'_>) -> Option<Self> {
        let (version, image) = (reader.u64()?, reader.array()?);
        Some(Self { version, image })
    }

    pub(crate) fn to_bytes(self) -> [u8; 16] {
        (u128::from(self.version) << 64 | u128::from(u64::from_be_bytes(self.image))).to_be_bytes()
    }
}

impl KeyId {
    /// The id of this public key.
    pub fn of(public_key: &[u8]) -> Self {
        Self(sha256(&[public_key]).as_chunks().0[0])
    }

    /// The id with these bytes.
    pub const fn new(bytes: [u8; 8]) -> Self {
        Self(bytes)
    }

    /// The bytes as they stand in a manifest.
    pub const fn to_bytes(self) -> [u8; 8] {
        self.0
    }
}

impl fmt::Display for KeyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", u64::from_be_bytes(self.0))
    }
}

impl fmt::Debug for KeyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Debug for Manifest<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Manifest").field(&self.summary).finish()
    }
}
