//! The KEM, the cipher and the signature under the fuzzed link.
//!
//! By default they are stand-ins made of SHA-256, which hide nothing but show any change to what they
//! cover, and are far quicker. With `PQLINK_FUZZ_REAL` set they are the real algorithms.

use std::sync::LazyLock;

use hybrid_kem::fleet::ISSUER_KEY_LEN;
use hybrid_kem::provider::{AnyCipher, AnyKem, small};
use hybrid_kem::provider::{BackendError, CipherBackend, KemBackend, SignatureBackend};
use hybrid_kem::{Cipher, Kem};
use ml_dsa::{ExpandedSigningKey, MlDsa44};
use sha2::{Digest, Sha256};

static REAL: LazyLock<bool> = LazyLock::new(|| std::env::var_os("PQLINK_FUZZ_REAL").is_some());

static ISSUER_SECRET: LazyLock<ExpandedSigningKey<MlDsa44>> =
    LazyLock::new(|| ExpandedSigningKey::from_seed(&[9; 32].into()));

pub(crate) static ISSUER: LazyLock<[u8; ISSUER_KEY_LEN]> =
    LazyLock::new(|| ISSUER_SECRET.verifying_key().encode().into());

/// The stand-in KEM has no secret.
pub(crate) type KemSecret = Option<<AnyKem as KemBackend>::Secret>;

/// A record key and its cipher.
pub(crate) type CipherKey = (Cipher, [u8; 32]);

fn hash(parts: &[&[u8]]) -> [u8; 32] {
    let hasher = parts.iter().fold(Sha256::new(), Sha256::chain_update);
    hasher.finalize().into()
}

pub(crate) fn generate(kem: Kem, seed: &[u8; 64], public: &mut [u8]) -> KemSecret {
    if *REAL {
        return Some(AnyKem.generate(kem, seed, public).unwrap());
    }
    // Small coefficients pass the check of FIPS 203, which leaves the last 32 bytes free.
    public.fill(0x11);
    *public.last_chunk_mut().unwrap() = hash(&[seed]);
    None
}

pub(crate) fn encapsulate(
    kem: Kem,
    public: &[u8],
    random: &[u8; 64],
    ciphertext: &mut [u8],
    shared: &mut [u8; 32],
) -> Result<(), BackendError> {
    if *REAL {
        return AnyKem.encapsulate(kem, public, random, ciphertext, shared);
    }
    ciphertext.fill(random[0]);
    *ciphertext.last_chunk_mut().unwrap() = *random;
    *shared = hash(&[public, ciphertext]);
    Ok(())
}

pub(crate) fn decapsulate(
    secret: &KemSecret,
    public: &[u8],
    ciphertext: &[u8],
    shared: &mut [u8; 32],
) -> Result<(), BackendError> {
    if let Some(secret) = secret {
        return AnyKem.decapsulate(secret, public, ciphertext, shared);
    }
    *shared = hash(&[public, ciphertext]);
    Ok(())
}

pub(crate) fn seal(
    (cipher, key): &CipherKey,
    nonce: &[u8; 12],
    aad: &[u8],
    data: &mut [u8],
) -> [u8; 16] {
    if *REAL {
        let key = AnyCipher.load(*cipher, key).unwrap();
        return AnyCipher.seal(&key, nonce, aad, data).unwrap();
    }
    *hash(&[key, nonce, aad, data]).first_chunk().unwrap()
}

pub(crate) fn open(
    key: &CipherKey,
    nonce: &[u8; 12],
    aad: &[u8],
    data: &mut [u8],
    tag: &[u8; 16],
) -> Result<(), BackendError> {
    if *REAL {
        let key = AnyCipher.load(key.0, &key.1).unwrap();
        return AnyCipher.open(&key, nonce, aad, data, tag);
    }
    let valid = seal(key, nonce, aad, data) == *tag;
    valid.then_some(()).ok_or(BackendError::Rejected)
}

/// The signature of [`ISSUER`].
pub(crate) fn sign(context: &[u8], message: &[&[u8]]) -> [u8; 2420] {
    if *REAL {
        let signature = ISSUER_SECRET.sign_deterministic(&message.concat(), context);
        return signature.unwrap().encode().into();
    }
    let mut signature = [0; 2420];
    signature[..32].copy_from_slice(&hash(&[&[context], message].concat()));
    signature
}

pub(crate) fn verify(
    public: &[u8; ISSUER_KEY_LEN],
    context: &[u8],
    message: &[&[u8]],
    signature: &[u8; 2420],
) -> Result<(), BackendError> {
    if *REAL {
        return small::MlDsa44.verify(public, context, message, signature);
    }
    let valid = *public == *ISSUER && sign(context, message) == *signature;
    valid.then_some(()).ok_or(BackendError::Rejected)
}
