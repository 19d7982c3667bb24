//! NIST's ACVP answers, as cases.

use hybrid_kem_small::Error;
use serde_json::Value;

use crate::Case;
use crate::case::{op, refusal};

/// The cases of every file under `$PQLINK_DATA/kat` whose name starts with `prefix`.
pub(crate) fn cases(prefix: &str) -> Vec<Case> {
    let dir = test_data::path("kat");
    let entries = std::fs::read_dir(&dir).unwrap_or_else(|e| panic!("{}: {e}", dir.display()));
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let mut cases = Vec::new();
    for path in paths {
        let name = path.file_name().unwrap().to_string_lossy();
        if name.starts_with(prefix) && name.ends_with(".json") {
            let file: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
            cases.extend(file["cases"].as_array().unwrap().iter().flat_map(convert));
        }
    }
    assert!(!cases.is_empty(), "no {prefix} files in {}", dir.display());
    cases
}

fn convert(json: &Value) -> Vec<Case> {
    let has = |name| json[name].is_string();
    let get = |name| hex::decode(json[name].as_str().unwrap_or_default()).unwrap();
    let verdict = |error| match json["testPassed"].as_bool().unwrap() {
        true => vec![],
        false => refusal(error).to_vec(),
    };
    let rank = match json["parameterSet"].as_str().unwrap() {
        "ML-KEM-512" => 2,
        "ML-KEM-768" => 3,
        "ML-KEM-1024" => 4,
        "ML-DSA-44" => 4,
        "ML-DSA-65" => 6,
        "ML-DSA-87" => 8,
        other => panic!("unknown parameter set {other}"),
    };
    let case = |op, inputs: &[&[u8]], expected: &[u8]| Case::new(op, rank, inputs, expected);
    let [ek, dk, c, k] = ["ek", "dk", "c", "k"].map(get);

    if has("signature") {
        let internal = json["signatureInterface"] == "internal";
        let op = if internal {
            op::VERIFY_INTERNAL
        } else {
            op::VERIFY
        };
        let inputs = ["pk", "context", "message", "signature"].map(get);
        let inputs = inputs.each_ref().map(Vec::as_slice);
        vec![case(op, &inputs, &verdict(Error::Signature))]
    } else if json["function"] == "encapsulationKeyCheck" {
        let sized = ek.len() == 384 * usize::from(rank) + 32;
        let error = if sized {
            Error::EncapsulationKey
        } else {
            Error::Length
        };
        vec![case(op::CHECK_KEY, &[&ek], &verdict(error))]
    } else if json["function"] == "decapsulationKeyCheck" {
        let sized = dk.len() == 768 * usize::from(rank) + 96;
        let error = if sized {
            Error::DecapsulationKey
        } else {
            Error::Length
        };
        vec![case(op::CHECK_EXPANDED, &[&dk], &verdict(error))]
    } else if has("d") {
        let seed = [get("d"), get("z")].concat();
        vec![
            case(op::GENERATE, &[&seed], &ek),
            case(op::GENERATE_EXPANDED, &[&seed], &[ek, dk].concat()),
        ]
    } else if has("m") {
        vec![case(op::ENCAPSULATE, &[&ek, &get("m")], &[k, c].concat())]
    } else {
        vec![case(op::DECAPSULATE_EXPANDED, &[&dk, &c], &k)]
    }
}
