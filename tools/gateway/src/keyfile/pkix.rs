//! ML-KEM and ML-DSA keys as other software stores them: RFCs 9935 and 9881, in PEM or DER.

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64ct::{Base64, Encoding};
use hybrid_kem::provider::Software;
use hybrid_kem::{Kem, StaticKey};
use pkcs8::der::asn1::{AnyRef, BitStringRef, OctetStringRef};
use pkcs8::der::{Decode, Encode, EncodePem, Tag, TagNumber, Tagged};
use pkcs8::{LineEnding, ObjectIdentifier, PrivateKeyInfoRef};
use spki::{AlgorithmIdentifierRef, SubjectPublicKeyInfoRef};
use zeroize::Zeroizing;

/// Each algorithm by its name in a key file. X-Wing has no identifier in an RFC.
const ALGORITHMS: [(&str, ObjectIdentifier); 6] = [
    (
        "mlkem512",
        ObjectIdentifier::new_unwrap("2.16.840.1.101.3.4.4.1"),
    ),
    (
        "mlkem768",
        ObjectIdentifier::new_unwrap("2.16.840.1.101.3.4.4.2"),
    ),
    (
        "mlkem1024",
        ObjectIdentifier::new_unwrap("2.16.840.1.101.3.4.4.3"),
    ),
    (
        "mldsa44",
        ObjectIdentifier::new_unwrap("2.16.840.1.101.3.4.3.17"),
    ),
    (
        "mldsa65",
        ObjectIdentifier::new_unwrap("2.16.840.1.101.3.4.3.18"),
    ),
    (
        "mldsa87",
        ObjectIdentifier::new_unwrap("2.16.840.1.101.3.4.3.19"),
    ),
];

/// The `seed` choice of a private key (RFC 9935, 6).
const SEED: Tag = Tag::ContextSpecific {
    constructed: false,
    number: TagNumber(0),
};

pub(super) const BEGIN: &str = "-----BEGIN ";

pub(super) struct Key {
    pub(super) secret: bool,
    pub(super) algorithm: &'static str,
    /// The public key, or the seed.
    pub(super) bytes: Zeroizing<Vec<u8>>,
}

/// Reads the one block in `text`. Pasting changes indentation and line breaks, so they are ignored,
/// as the lax grammar of RFC 7468, 3 allows.
pub(super) fn from_pem(text: &str) -> Result<Key> {
    let mut blocks = text.split(BEGIN).skip(1);
    let block = blocks.next().unwrap_or_default();
    ensure!(
        blocks.next().is_none(),
        "it has several PEM blocks; keep one"
    );
    let parts = block.split_once("-----");
    let (label, body) = parts
        .and_then(|(label, rest)| Some((label, rest.split_once("-----END ")?.0)))
        .context("its PEM block is cut short")?;
    match label {
        "PUBLIC KEY" | "PRIVATE KEY" => {}
        "CERTIFICATE" => bail!("it is a certificate; `openssl x509 -pubkey -noout` gives its key"),
        "ENCRYPTED PRIVATE KEY" => bail!("it is an encrypted secret key; `openssl pkey` opens it"),
        _ => bail!("its PEM block is no ML-KEM or ML-DSA key"),
    }
    let der = from_base64(body).context("the base64 in its PEM block is damaged")?;
    from_der(&der)?.context("its PEM block is damaged")
}

pub(super) fn from_base64(text: &str) -> Option<Zeroizing<Vec<u8>>> {
    let mut bytes = Zeroizing::new(Vec::with_capacity(text.len()));
    bytes.extend(text.split_whitespace().flat_map(str::bytes));
    let len = Base64::decode_in_place(&mut bytes).ok()?.len();
    bytes.truncate(len);
    Some(bytes)
}

/// `None` if these bytes are neither a `SubjectPublicKeyInfo` nor a `PrivateKeyInfo`.
pub(super) fn from_der(der: &[u8]) -> Result<Option<Key>> {
    let (secret, algorithm, bytes) = if let Ok(info) = SubjectPublicKeyInfoRef::from_der(der) {
        let key = info.subject_public_key.as_bytes();
        (
            false,
            name(&info.algorithm)?,
            key.context("its key is damaged")?,
        )
    } else if let Ok(info) = PrivateKeyInfoRef::from_der(der) {
        let algorithm = name(&info.algorithm)?;
        (
            true,
            algorithm,
            seed(algorithm, info.private_key.as_bytes())?,
        )
    } else {
        return Ok(None);
    };
    let bytes = Zeroizing::new(bytes.to_vec());
    Ok(Some(Key {
        secret,
        algorithm,
        bytes,
    }))
}

fn name(algorithm: &AlgorithmIdentifierRef<'_>) -> Result<&'static str> {
    let known = ALGORITHMS.iter().find(|it| it.1 == algorithm.oid);
    let known = known.with_context(|| {
        format!(
            "its algorithm, {}, is neither ML-KEM nor ML-DSA",
            algorithm.oid
        )
    })?;
    ensure!(
        algorithm.parameters.is_none(),
        "its algorithm has parameters, which RFCs 9935 and 9881 forbid"
    );
    Ok(known.0)
}

fn seed<'a>(algorithm: &str, choice: &'a [u8]) -> Result<&'a [u8]> {
    let damaged = |_| anyhow!("its secret key is damaged");
    match AnyRef::from_der(choice).map_err(damaged)? {
        any if any.tag() == SEED => Ok(any.value()),
        any if any.tag() == Tag::Sequence => {
            let both = Vec::<&OctetStringRef>::from_der(choice).map_err(damaged)?;
            let [seed, expanded] = both[..] else {
                bail!("its secret key is damaged");
            };
            if let Ok(kem) = algorithm.parse() {
                check_expansion(kem, seed.as_bytes(), expanded.as_bytes())?;
            }
            Ok(seed.as_bytes())
        }
        _ => {
            bail!("it is a secret key without its seed, which cannot be recovered; make a new key")
        }
    }
}

/// An expanded key ends with the public key, its hash and `z` (FIPS 203, algorithm 16). If those
/// are not the seed's, other software would take the file for another key than we do.
fn check_expansion(kem: Kem, seed: &[u8], expanded: &[u8]) -> Result<()> {
    let seed = super::exactly::<64>(seed)?;
    let key = StaticKey::from_seed(&mut Software::default(), kem, &seed)?;
    let front = expanded.split_last_chunk::<64>().map(|parts| parts.0);
    ensure!(
        front.is_some_and(|front| front.ends_with(key.public_key())),
        "its seed and its expanded key disagree"
    );
    Ok(())
}

fn identifier(algorithm: &str) -> Result<AlgorithmIdentifierRef<'static>> {
    let known = ALGORITHMS.iter().find(|it| it.0 == algorithm);
    let oid = known
        .with_context(|| format!("no RFC gives {algorithm} keys a PEM form"))?
        .1;
    Ok(AlgorithmIdentifierRef {
        oid,
        parameters: None,
    })
}

/// A `PUBLIC KEY` block.
pub fn public_key_pem(algorithm: &str, key: &[u8]) -> Result<String> {
    let info = SubjectPublicKeyInfoRef {
        algorithm: identifier(algorithm)?,
        subject_public_key: BitStringRef::from_bytes(key)?,
    };
    Ok(info.to_pem(LineEnding::LF)?)
}

/// A `PRIVATE KEY` block that holds only the seed, the form that RFC 9935, 6 recommends.
pub fn seed_pem(algorithm: &str, seed: &[u8]) -> Result<Zeroizing<String>> {
    let choice = Zeroizing::new(AnyRef::new(SEED, seed)?.to_der()?);
    let info = PrivateKeyInfoRef::new(identifier(algorithm)?, OctetStringRef::new(&choice)?);
    Ok(pkcs8::SecretDocument::encode_msg(&info)?.to_pem("PRIVATE KEY", LineEnding::LF)?)
}
