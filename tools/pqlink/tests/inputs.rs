//! Files as other tools save them: each gives the result of its clean twin, or is refused by name.

use std::path::Path;
use std::process::{Command, Output};

use serde_json::{Value, json};

fn pqlink<'a>(dir: &Path, words: impl IntoIterator<Item = &'a str>) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_pqlink"));
    command.current_dir(dir).args(words).output().unwrap()
}

/// What `args` made of `file`, without what depends on the file's name or form; or its refusal.
fn outcome(dir: &Path, args: &str, file: &str) -> Result<Value, String> {
    let scratch = tempfile::tempdir().unwrap();
    let [ca, out] = ["ca", "out"].map(|name| scratch.path().join(name).display().to_string());
    if args.starts_with("ca ") {
        assert!(pqlink(dir, ["ca", "init", &ca]).status.success());
    }
    let words = args.split(' ').map(|word| match word {
        "{}" => file,
        "CA" => &ca,
        "OUT" => &out,
        word => word,
    });
    let output = pqlink(dir, words);
    let errors = String::from_utf8(output.stderr).unwrap();
    match output.status.code() {
        Some(0 | 1) => {}
        // The file's name must not pass for the cause.
        Some(2) => return Err(errors.replace(file, "FILE")),
        _ => panic!("{file}: {errors}"),
    }
    let parse = |bytes: &[u8]| serde_json::from_slice::<Value>(bytes).unwrap();
    Ok(match args.split(' ').next() {
        Some("entropy") => {
            let found = parse(&output.stdout);
            json!([
                found["samples"],
                found["bits_per_symbol"],
                found["estimators"]
            ])
        }
        Some("policy") => parse(&output.stdout),
        Some("ca") => {
            let register = parse(&std::fs::read(Path::new(&ca).join("register.json")).unwrap());
            let issued = register["credentials"].as_array().unwrap().iter();
            issued
                .map(|it| json!([it["id"], it["kem"], it["fingerprint"]]))
                .collect()
        }
        _ => String::from_utf8(output.stdout).unwrap().into(),
    })
}

#[test]
#[ignore = "needs $PQLINK_DATA"]
fn conformance_files_are_read_rightly_or_refused_by_name() {
    let dir = test_data::path("inputs");
    let cases = std::fs::read(dir.join("cases.json")).unwrap();
    let cases: Vec<Value> = serde_json::from_slice(&cases).unwrap();
    assert!(!cases.is_empty());
    let mut faults = Vec::new();
    for case in cases {
        let [file, args] = ["file", "args"].map(|key| case[key].as_str().unwrap());
        match (outcome(&dir, args, file), case["same_as"].as_str()) {
            (Ok(found), Some(clean)) if Ok(&found) == outcome(&dir, args, clean).as_ref() => {}
            (Ok(found), None)
                if case["bytes"].is_number()
                    && found["summary"]["bytes"].as_f64() == case["bytes"].as_f64() => {}
            (Ok(_), _) => faults.push(format!("{file} is misread")),
            (Err(refusal), _) => {
                let names = case["or_refuse_naming"].as_str();
                if !names.is_some_and(|it| it.split('|').any(|name| refusal.contains(name))) {
                    faults.push(format!("{file}: {refusal}"));
                }
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn the_command_in_a_refusal_settles_it() {
    let dir = tempfile::tempdir().unwrap();
    let rows = (0..9).map(|it| format!("{it},port 1,5\n{it},port 2,7\n"));
    let text = format!("time,link,bytes\n{}", String::from_iter(rows));
    std::fs::write(dir.path().join("two links.csv"), text).unwrap();
    let refusal = pqlink(dir.path(), ["policy", "replay", "two links.csv", "--json"]);
    assert_eq!(refusal.status.code(), Some(2));
    let refusal = String::from_utf8(refusal.stderr).unwrap();
    let totals = refusal
        .lines()
        .filter(|it| it.starts_with("    "))
        .map(|command| {
            let words = shlex::split(command).unwrap();
            let output = pqlink(dir.path(), words[1..].iter().map(String::as_str));
            serde_json::from_slice::<Value>(&output.stdout).unwrap()["summary"]["bytes"].as_f64()
        });
    assert_eq!(Vec::from_iter(totals), [Some(45.0), Some(63.0)]);
}
