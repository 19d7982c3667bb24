//! NIST's answers, through our own traits.

use std::vec::Vec;
use std::{format, vec};

use serde_json::Value;

use crate::kem::software::{AnySecret, Secret};
use crate::*;

/// The cases of every file under `$PQLINK_DATA/kat` whose name starts with `prefix`.
fn cases(prefix: &str) -> Vec<Value> {
    let folder = test_data::path("kat");
    let files = std::fs::read_dir(&folder).unwrap_or_else(|error| panic!("{folder:?}: {error}"));
    let cases: Vec<_> = files
        .map(Result::unwrap)
        .filter(|file| file.file_name().to_string_lossy().starts_with(prefix))
        .map(|file| serde_json::from_slice::<Value>(&std::fs::read(file.path()).unwrap()).unwrap())
        .flat_map(|file| file["cases"].as_array().unwrap().clone())
        .collect();
    assert!(!cases.is_empty(), "no {prefix} cases under {folder:?}");
    cases
}

fn bytes(case: &Value, field: &str) -> Vec<u8> {
    hex::decode(case[field].as_str().unwrap()).unwrap()
}

fn array<const N: usize>(case: &Value, field: &str) -> [u8; N] {
    bytes(case, field).try_into().unwrap()
}

fn kem(case: &Value) -> Kem {
    case["parameterSet"]
        .as_str()
        .unwrap()
        .replace('-', "")
        .parse()
        .unwrap()
}

/// Runs the cases that start from a seed or a public key.
fn check_kem(backend: &mut impl KemBackend) {
    let (mut generated, mut encapsulated) = (0, 0);
    for case in cases("ml-kem")
        .iter()
        .filter(|case| backend.supports(kem(case)))
        .collect::<Vec<_>>()
    {
        let (kem, mut shared) = (kem(case), [0; 32]);
        let (mut public, mut ciphertext) =
            (vec![0; kem.public_key_len()], vec![0; kem.ciphertext_len()]);
        if case.get("d").is_some() {
            let seed = [bytes(case, "d"), bytes(case, "z")]
                .concat()
                .try_into()
                .unwrap();
            let secret = backend.generate(kem, &seed, &mut public).unwrap();
            assert_eq!(public, bytes(case, "ek"), "{}", case["tcId"]);
            // The handle must be the key that NIST expands, for good and for bad ciphertexts.
            AnyKem
                .encapsulate(kem, &public, &seed, &mut ciphertext, &mut shared)
                .unwrap();
            for flip in [0, 1] {
                ciphertext[0] ^= flip;
                backend
                    .decapsulate(&secret, &public, &ciphertext, &mut shared)
                    .unwrap();
                assert_eq!(
                    Some(shared),
                    decapsulate_expanded(kem, &bytes(case, "dk"), &ciphertext)
                );
            }
            generated += 1;
        } else if case.get("m").is_some() {
            let random = [bytes(case, "m"), vec![0; 32]].concat().try_into().unwrap();
            backend
                .encapsulate(
                    kem,
                    &bytes(case, "ek"),
                    &random,
                    &mut ciphertext,
                    &mut shared,
                )
                .unwrap();
            assert_eq!(
                (ciphertext, shared),
                (bytes(case, "c"), array(case, "k")),
                "{}",
                case["tcId"]
            );
            encapsulated += 1;
        } else if case["function"] == "encapsulationKeyCheck" {
            let key = bytes(case, "ek");
            let accepted = backend.encapsulate(kem, &key, &[0; 64], &mut ciphertext, &mut shared);
            assert_eq!(case["testPassed"], accepted.is_ok(), "{}", case["tcId"]);
            assert_eq!(
                case["testPassed"],
                kem.is_valid_public_key(&key),
                "{}",
                case["tcId"]
            );
        }
    }
    assert!(generated > 0 && encapsulated > 0);
}

/// NIST gives expanded decapsulation keys, which the product never stores, so the handle is made
/// here. `None` is a key that fails the check of FIPS 203, section 7.3.
#[allow(deprecated)]
fn decapsulate_expanded(kem: Kem, key: &[u8], ciphertext: &[u8]) -> Option<[u8; 32]> {
    use ml_kem::DecapsulationKey as Key;
    let secret = match kem {
        Kem::MlKem512 => {
            AnySecret::MlKem512(Secret(Key::from_expanded(key.try_into().ok()?).ok()?))
        }
        Kem::MlKem768 => {
            AnySecret::MlKem768(Secret(Key::from_expanded(key.try_into().ok()?).ok()?))
        }
        _ => AnySecret::MlKem1024(Secret(Key::from_expanded(key.try_into().ok()?).ok()?)),
    };
    let mut shared = [0; 32];
    AnyKem
        .decapsulate(&Secret(secret), &[], ciphertext, &mut shared)
        .unwrap();
    Some(shared)
}

#[test]
#[ignore = "needs NIST's answers under $PQLINK_DATA"]
fn conformance_ml_kem() {
    check_kem(&mut AnyKem);
    check_kem(&mut small::MlKem512);
    check_kem(&mut small::MlKem768);
    check_kem(&mut small::MlKem1024);
    let mut decapsulated = 0;
    for case in &cases("ml-kem") {
        let kem = kem(case);
        if case["function"] == "decapsulationKeyCheck" {
            let shared =
                decapsulate_expanded(kem, &bytes(case, "dk"), &vec![0; kem.ciphertext_len()]);
            assert_eq!(case["testPassed"], shared.is_some(), "{}", case["tcId"]);
        } else if case.get("dk").and(case.get("c")).is_some() {
            let shared = decapsulate_expanded(kem, &bytes(case, "dk"), &bytes(case, "c"));
            assert_eq!(shared, Some(array(case, "k")), "{}", case["tcId"]);
            decapsulated += 1;
        }
    }
    assert!(decapsulated > 0);
}

fn check_gcm(backend: &mut impl CipherBackend) {
    for case in &cases("aes-256-gcm") {
        let key = backend.load(Cipher::AesGcm, &array(case, "key")).unwrap();
        let (nonce, aad, tag) = (array(case, "iv"), bytes(case, "aad"), array(case, "tag"));
        let (mut data, line) = (bytes(case, "ct"), format!("line {}", case["line"]));
        let opened = backend.open(&key, &nonce, &aad, &mut data, &tag);
        if case["testPassed"] == false {
            assert_eq!(opened, Err(BackendError::Rejected), "{line}");
            assert!(
                data == bytes(case, "ct") || data.iter().all(|&byte| byte == 0),
                "{line}"
            );
        } else {
            assert_eq!((opened, &data), (Ok(()), &bytes(case, "pt")), "{line}");
            assert_eq!(
                backend.seal(&key, &nonce, &aad, &mut data),
                Ok(tag),
                "{line}"
            );
            assert_eq!(data, bytes(case, "ct"), "{line}");
        }
    }
}

#[test]
#[ignore = "needs NIST's answers under $PQLINK_DATA"]
fn conformance_aes_gcm() {
    check_gcm(&mut AesGcm);
    check_gcm(&mut AnyCipher);
    check_gcm(&mut Ring);
}

#[test]
#[ignore = "needs NIST's answers under $PQLINK_DATA"]
fn conformance_ml_dsa() {
    let sets = [(Dsa::MlDsa44, 44), (Dsa::MlDsa65, 65), (Dsa::MlDsa87, 87)];
    for (dsa, size) in sets {
        let mut cases = cases(&format!("ml-dsa-{size}"));
        // The internal interface has no context, so our trait cannot express it.
        cases.retain(|case| case["signatureInterface"] == "external");
        assert!(cases.iter().any(|case| case["testPassed"] == true));
        for case in &cases {
            check_signature(&mut AnyMlDsa, true, dsa, case);
            check_signature(&mut small::LeanMlDsa, true, dsa, case);
            check_signature(&mut MlDsa44, dsa == Dsa::MlDsa44, dsa, case);
            check_signature(&mut small::MlDsa44, dsa == Dsa::MlDsa44, dsa, case);
        }
    }
}

fn check_signature(backend: &mut dyn SignatureBackend, supported: bool, dsa: Dsa, case: &Value) {
    let [key, context, message, signature] =
        ["pk", "context", "message", "signature"].map(|name| bytes(case, name));
    assert_eq!(Dsa::of_public_key(&key), Some(dsa));
    assert_eq!(signature.len(), dsa.signature_len());
    let parts: [_; 2] = message.split_at(message.len() / 2).into();
    let expected = match (supported, case["testPassed"] == true) {
        (false, _) => Err(BackendError::Unsupported),
        (true, false) => Err(BackendError::Rejected),
        (true, true) => Ok(()),
    };
    let mut verify = |key, signature| backend.verify_as(dsa, key, &context, &parts, signature);
    assert_eq!(verify(&key, &signature), expected, "{}", case["tcId"]);
    if expected.is_ok() {
        assert_eq!(verify(&key[1..], &signature), Err(BackendError::Rejected));
        assert_eq!(verify(&key, &signature[1..]), Err(BackendError::Rejected));
    }
    if dsa == Dsa::MlDsa44 {
        let (key, signature) = (array(case, "pk"), array(case, "signature"));
        assert_eq!(backend.verify(&key, &context, &parts, &signature), expected);
    }
}

#[test]
fn ring_agrees_with_the_default_ciphers() {
    for cipher in [Cipher::ChaCha, Cipher::AesGcm] {
        let (ours, theirs) = (
            AnyCipher.load(cipher, &[9; 32]).unwrap(),
            Ring.load(cipher, &[9; 32]).unwrap(),
        );
        for len in [0, 1, 16, 65, 1420] {
            let (mut data, nonce) = (vec![5; len], [len as u8; 12]);
            let tag = AnyCipher.seal(&ours, &nonce, b"header", &mut data).unwrap();
            assert_eq!(
                Ring.open(&theirs, &nonce, b"header", &mut data, &tag),
                Ok(())
            );
            assert_eq!(data, vec![5; len]);
            assert_eq!(Ring.seal(&theirs, &nonce, b"header", &mut data), Ok(tag));
        }
    }
}
