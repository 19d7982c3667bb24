//! NIST's ACVP answers, from the outside test data.

use pl_drivers::Error;
use pl_drivers::mlkem::{ParameterSet, Request};
use pl_sim::Mode;
use pl_sim_mlkem::{Driver, Rig, SETS};
use serde_json::Value;

/// Runs `test` on every case of a file, which must cover all three parameter sets.
fn each_case(name: &str, test: impl Fn(&mut Driver<'_>, ParameterSet, &Value) -> bool) {
    let path = test_data::path(&format!("kat/ml-kem-{name}.json"));
    let text = std::fs::read(&path).unwrap_or_else(|e| panic!("{}: {e}", path.display()));
    let file: Value = serde_json::from_slice(&text).unwrap();
    let cases = file["cases"].as_array().unwrap();

    let rig = Rig::new(Mode::ScatterGather);
    let kem = &mut rig.driver().unwrap();
    let mut passed = 0;
    for (set, number) in SETS {
        let before = passed;
        for case in cases {
            if case["parameterSet"] == format!("ML-KEM-{number}") {
                assert!(test(kem, set, case), "{name}, case {}", case["tcId"]);
                passed += 1;
            }
        }
        assert!(passed > before, "{name} has no cases of {set:?}");
    }
    assert_eq!(passed, cases.len());
    println!("{name}: {passed} cases");
}

fn bytes(case: &Value, field: &str) -> Vec<u8> {
    hex::decode(case[field].as_str().expect(field)).unwrap()
}

#[test]
fn key_generation() {
    each_case("keygen", |kem, set, case| {
        let seed = [bytes(case, "d"), bytes(case, "z")]
            .concat()
            .try_into()
            .unwrap();
        let mut ek = vec![0; set.encapsulation_key_len()];
        let mut dk = vec![0; set.expanded_key_len()];
        kem.generate(set, &seed, &mut ek).unwrap();
        kem.submit(Request::GenerateAndExport(set, &seed)).unwrap();
        kem.finish(&mut dk).unwrap();
        ek == bytes(case, "ek") && dk == bytes(case, "dk")
    });
}

#[test]
fn encapsulation() {
    each_case("encaps", |kem, set, case| {
        let (ek, m) = (bytes(case, "ek"), bytes(case, "m").try_into().unwrap());
        let mut c = vec![0; set.ciphertext_len()];
        let secret = kem.encapsulate(set, &ek, &m, &mut c).unwrap();
        c == bytes(case, "c") && secret.as_bytes()[..] == bytes(case, "k")
    });
}

#[test]
fn decapsulation() {
    each_case("decaps", |kem, set, case| {
        let key = kem.load(set, &bytes(case, "dk")).unwrap();
        let secret = kem.decapsulate(&key, &bytes(case, "c")).unwrap();
        secret.as_bytes()[..] == bytes(case, "k")
    });
}

#[test]
fn key_checks() {
    each_case("keycheck", |kem, set, case| {
        let result = match case["function"].as_str().unwrap() {
            "decapsulationKeyCheck" => kem.load(set, &bytes(case, "dk")).map(drop),
            "encapsulationKeyCheck" => {
                let c = &mut vec![0; set.ciphertext_len()];
                kem.encapsulate(set, &bytes(case, "ek"), &[0; 32], c)
                    .map(drop)
            }
            other => panic!("unknown function {other}"),
        };
        match case["testPassed"].as_bool().unwrap() {
            true => result.is_ok(),
            false => matches!(result, Err(Error::InvalidKey | Error::Length)),
        }
    });
}
