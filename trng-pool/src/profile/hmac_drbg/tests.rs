extern crate std;

use std::vec::Vec;
use std::{fs, vec};

use serde_json::Value;

use super::*;

fn bytes(field: &Value) -> Vec<u8> {
    hex::decode(field.as_str().expect("a hex string")).expect("hex")
}

#[test]
#[ignore = "reads $PQLINK_DATA"]
fn conformance_hmac_drbg() {
    let dir = test_data::path("kat");
    let mut cases = 0;
    for entry in fs::read_dir(&dir).expect("the directory of known answers") {
        let entry = entry.unwrap();
        let name = entry.file_name().into_string().unwrap();
        if !(name.starts_with("hmac-drbg") && name.ends_with(".json")) {
            continue;
        }
        let file: Value = serde_json::from_slice(&fs::read(entry.path()).unwrap()).unwrap();
        for case in file["cases"].as_array().unwrap() {
            let material = ["entropyInput", "nonce", "persoString"].map(|key| bytes(&case[key]));
            let mut drbg = Sha256Drbg::UNSEEDED;
            drbg.instantiate(&material.each_ref().map(Vec::as_slice));
            let expected = bytes(&case["returnedBits"]);
            let mut out = vec![0; expected.len()];
            for step in case["steps"].as_array().unwrap() {
                let additional = bytes(&step["additionalInput"]);
                match step["op"].as_str().unwrap() {
                    "generate" => drbg.generate_with(&mut out, &additional),
                    "reseed" => drbg.update(&[&bytes(&step["entropyInput"]), &additional]),
                    other => panic!("unknown step {other}"),
                }
            }
            assert_eq!(out, expected, "{name}: {}", case["id"]);
            cases += 1;
        }
    }
    assert!(cases > 0, "no HMAC_DRBG cases in {}", dir.display());
}

#[test]
fn a_request_leaves_none_of_the_state_that_served_it() {
    let mut drbg = Sha256Drbg::UNSEEDED;
    drbg.instantiate(&[&[7; 48]]);
    let before = [drbg.key, drbg.value];
    let mut out = [0; 32];
    drbg.generate(&mut out);
    for now in [drbg.key, drbg.value] {
        assert!(!before.contains(&now) && now != out);
    }
}
