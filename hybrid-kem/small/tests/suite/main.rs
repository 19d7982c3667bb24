//! The crate against NIST's answers and against independent implementations.

mod case;
mod nist;
mod peers;
mod refusals;

use std::path::PathBuf;

use ml_dsa::{MlDsa44, MlDsa65, MlDsa87};

/// One encoded case; see [`case`].
struct Case(Vec<u8>);

impl Case {
    fn new(op: u8, rank: u8, inputs: &[&[u8]], expected: &[u8]) -> Self {
        let mut fields = [&[][..], &[], &[], &[], expected];
        fields[..inputs.len()].copy_from_slice(inputs);
        let mut bytes = vec![op, rank];
        for field in fields {
            bytes.extend(u16::try_from(field.len()).unwrap().to_le_bytes());
            bytes.extend(field);
        }
        Self(bytes)
    }
}

fn check(cases: impl IntoIterator<Item = Case>) {
    let mut count = 0;
    for Case(bytes) in cases {
        assert!(case::passes(&bytes), "case {count}: {}", hex::encode(bytes));
        count += 1;
    }
    assert!(count > 0, "no cases");
}

/// Seeded cases for each parameter set. `cargo xtask soak small` asks for 100,000.
fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("PQLINK_SMALL_CASES").map_or(420, |count| count.parse().unwrap())
}

/// For the larger sets of ML-DSA, which run the same code as the smallest for up to three times as
/// long.
fn fewer_seeds() -> std::ops::Range<u64> {
    0..seeds().end.div_ceil(5)
}

#[test]
fn agrees_with_ml_kem_512() {
    check(seeds().flat_map(peers::kem_512));
}

#[test]
fn agrees_with_ml_kem_768() {
    check(seeds().flat_map(peers::kem_768));
}

#[test]
fn agrees_with_ml_kem_1024() {
    check(seeds().flat_map(peers::kem_1024));
}

#[test]
fn agrees_with_ml_dsa_44() {
    check(seeds().flat_map(peers::dsa::<MlDsa44, 4>));
}

#[test]
fn agrees_with_ml_dsa_65() {
    check(fewer_seeds().flat_map(peers::dsa::<MlDsa65, 6>));
}

#[test]
fn agrees_with_ml_dsa_87() {
    check(fewer_seeds().flat_map(peers::dsa::<MlDsa87, 8>));
}

#[test]
fn agrees_with_the_hashes() {
    check(seeds().flat_map(peers::hashes));
}

#[test]
fn agrees_with_chacha20poly1305() {
    check(seeds().flat_map(peers::aead));
}

#[test]
fn bad_inputs_are_refused_by_name() {
    check(refusals::cases());
}

#[test]
#[ignore = "needs NIST's answers under $PQLINK_DATA"]
fn conformance_ml_kem() {
    check(nist::cases("ml-kem"));
}

#[test]
#[ignore = "needs NIST's answers under $PQLINK_DATA"]
fn conformance_ml_dsa() {
    check(nist::cases("ml-dsa"));
}

/// Writes every kind of case for the firmware: a count, then each case after its length, both as
/// little-endian 32-bit numbers.
#[test]
#[ignore = "a step of `cargo xtask check small`"]
fn export_for_the_emulators() {
    let mut cases = nist::cases("ml-kem");
    cases.extend(nist::cases("ml-dsa"));
    cases.extend(refusals::cases());
    for draw in [
        peers::kem_512,
        peers::kem_768,
        peers::kem_1024,
        peers::dsa::<MlDsa44, 4>,
        peers::hashes,
        peers::aead,
    ] {
        cases.extend(seeds().flat_map(draw));
    }
    cases.extend(fewer_seeds().flat_map(peers::dsa::<MlDsa65, 6>));
    cases.extend(fewer_seeds().flat_map(peers::dsa::<MlDsa87, 8>));
    let mut file = (cases.len() as u32).to_le_bytes().to_vec();
    for Case(bytes) in &cases {
        file.extend((bytes.len() as u32).to_le_bytes());
        file.extend(bytes);
    }
    let dir = std::env::var_os("PQLINK_SMALL_OUT").unwrap_or(env!("CARGO_TARGET_TMPDIR").into());
    std::fs::write(PathBuf::from(dir).join("cases.bin"), file).unwrap();
    check(cases);
}

/// The firmware's measurements need signatures, and the firmware has no room to sign.
#[test]
fn the_stored_signatures_are_reproducible() {
    fn signed<P: ml_dsa::MlDsaParams>() -> Vec<u8> {
        let signer = ml_dsa::ExpandedSigningKey::<P>::from_seed(&[0; 32].into());
        let signature = signer.sign_deterministic(b"pqlink", &[]).unwrap().encode();
        [&signer.verifying_key().encode()[..], &signature].concat()
    }
    assert_eq!(signed::<MlDsa44>(), include_bytes!("../signed-44.bin"));
    assert_eq!(signed::<MlDsa65>(), include_bytes!("../signed-65.bin"));
    assert_eq!(signed::<MlDsa87>(), include_bytes!("../signed-87.bin"));
}
