//! Key files: whatever is read is written back to the same key, in our form and in PEM.

#![no_main]

#[allow(dead_code, unused_imports)]
#[path = "../../tools/gateway/src/keyfile/mod.rs"]
mod keyfile;

use keyfile::{Key, Kind};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let key = match Key::parse(input) {
        Ok(key) => key,
        Err(_) => return drop(keyfile::redact(&String::from_utf8_lossy(input))),
    };
    let (label, algorithm) = match key.kind {
        Kind::Root => (None, String::new()),
        Kind::Seed(kem) => (Some(keyfile::SECRET_KEY), kem.to_string()),
        Kind::PublicKey(kem) => (Some(keyfile::PUBLIC_KEY), kem.to_string()),
        Kind::IssuerSeed => (Some(keyfile::ISSUER_SEED), keyfile::ISSUER_ALGORITHM.into()),
        Kind::IssuerKey => (Some(keyfile::ISSUER_KEY), keyfile::ISSUER_ALGORITHM.into()),
        Kind::UpdateSeed(dsa) => (Some(keyfile::UPDATE_SEED), keyfile::dsa_name(dsa).into()),
        Kind::UpdateKey(dsa) => (Some(keyfile::UPDATE_KEY), keyfile::dsa_name(dsa).into()),
    };
    let same = |file: &[u8]| {
        let again = Key::parse(file).unwrap();
        assert!(again.kind == key.kind && again.bytes == key.bytes);
    };
    same(&keyfile::encode(
        label.map(|label| (label, &*algorithm)),
        &key.bytes,
    ));
    let pem = match key.kind.access() {
        keyfile::Access::Secret => keyfile::seed_pem(&algorithm, &key.bytes),
        keyfile::Access::Public => keyfile::public_key_pem(&algorithm, &key.bytes).map(Into::into),
    };
    // PEM does not say what an ML-DSA key is for, and is read as an issuer's.
    let is_vendors = matches!(key.kind, Kind::UpdateSeed(_) | Kind::UpdateKey(_));
    if let (Ok(pem), false) = (pem, is_vendors) {
        same(pem.as_bytes());
    }
});
