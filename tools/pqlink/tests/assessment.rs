//! `pqlink entropy assess` and `sts`, as a user runs them and against NIST's answers.

use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use rand_chacha::ChaCha8Rng;
use rand_core::{Rng, SeedableRng};
use serde_json::Value;

struct Run {
    status: i32,
    stdout: String,
    stderr: String,
}

impl Run {
    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).expect(&self.stderr)
    }
}

/// Runs `pqlink entropy` with these words, then these paths.
fn entropy(words: &str, paths: &[&Path], input: &[u8]) -> Run {
    let mut stdin = tempfile::tempfile().unwrap();
    stdin.write_all(input).unwrap();
    stdin.rewind().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_pqlink"));
    command.arg("entropy").args(words.split(' ')).args(paths);
    let output = command.stdin(stdin).output().unwrap();
    Run {
        status: output.status.code().unwrap(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    ChaCha8Rng::seed_from_u64(seed).fill_bytes(&mut bytes);
    bytes
}

#[test]
fn assess_ends_with_code_that_compiles() {
    // Each of these is both compiled here and compared with what the command prints.
    macro_rules! prints {
        ($flags:literal, $($code:tt)*) => {{
            $($code)*
            let words = concat!("assess --samples 1000000 --model-entropy 0.5", $flags);
            let run = entropy(words, &[], &noise(0, 1_000_000));
            let squeeze = |text: &str| text.split_whitespace().collect::<String>();
            assert!(squeeze(&run.stdout).ends_with(&squeeze(stringify!($($code)*))), "{}", run.stdout);
            let cutoff = CLAIM.cutoff(trng_pool::health::Test::AdaptiveProportion).unwrap();
            assert!(run.stdout.contains(&format!("{} intermittent", cutoff.intermittent)));
            assert_eq!(run.status, 0);
        }};
    }
    prints!(
        " --bits 1 --low-bits",
        const CLAIM: trng_pool::Claim = trng_pool::Claim::samples(1, 500);
    );
    prints!(
        " --packed msb",
        const CLAIM: trng_pool::Claim = trng_pool::Claim::packed_bits(500);
    );
    prints!(
        " --packed lsb",
        const CLAIM: trng_pool::Claim =
            match trng_pool::Claim::new(trng_pool::Format::PackedLsbFirst, 500) {
                Ok(claim) => claim,
                Err(_) => panic!(),
            };
    );
}

#[test]
fn a_short_capture_gives_estimates_but_no_claim() {
    let counter = Vec::from_iter(0..=255);
    let run = entropy("assess", &[], &counter);
    assert_eq!(run.status, 1);
    assert!(run.stdout.contains("most_common_value") && !run.stdout.contains("CLAIM"));
    assert!(run.stdout.contains("No claim: 256 samples are too few"));

    let words = "assess --json --packed msb --samples 999999";
    let found = entropy(words, &[], &noise(0, 125_000)).json();
    assert!(found["assessed_min_entropy"].as_f64().unwrap() > 0.5);
    assert!(found["claim"].is_null() && found["no_claim"].is_string());
}

#[test]
fn poor_captures_are_explained() {
    let repeating = noise(0, 1000).repeat(50);
    for (words, input, status, explanation) in [
        ("assess", &[][..], 2, "empty"),
        ("assess", &noise(0, 50), 2, "too short"),
        ("assess", &noise(0, 5000), 1, "short"),
        ("assess", &[7; 50_000], 1, "constant"),
        ("assess", &repeating, 1, "period of 1000"),
        ("assess --model-entropy 9", &repeating, 2, "at most 8"),
        ("sts", &noise(0, 5), 2, "too short"),
        ("sts", &[0; 50_000], 1, "constant"),
        ("sts", &repeating, 1, "repeats every 8000 bits"),
        (
            "sts --sequences 9 --length 100000",
            &repeating,
            2,
            "too short",
        ),
        ("sts --length 0", &repeating, 2, "above zero"),
    ] {
        let run = entropy(words, &[], input);
        assert_eq!(run.status, status, "{words}: {}", run.stderr);
        assert!(run.stderr.contains(explanation), "{words}: {}", run.stderr);
    }
}

#[test]
fn a_failed_restart_test_withholds_the_claim() {
    let dir = tempfile::tempdir().unwrap();
    let restarts = dir.path().join("restarts.bin");
    for (bytes, status) in [(noise(1, 125_000), 0), (noise(1, 125).repeat(1000), 1)] {
        std::fs::write(&restarts, bytes).unwrap();
        let words = "assess --json --packed msb --restart";
        let run = entropy(words, &[&restarts], &noise(0, 125_000));
        assert_eq!(run.status, status, "{}", run.stderr);
        assert_eq!(run.json()["restart"]["passed"], status == 0);
        assert_eq!(run.json()["claim"].is_object(), status == 0);
    }
}

#[test]
fn reports_keep_names_as_text_and_spare_the_capture() {
    let dir = tempfile::tempdir().unwrap();
    let (capture, report) = (dir.path().join("a&b.bin"), dir.path().join("report.html"));
    std::fs::write(&capture, noise(0, 20_000)).unwrap();
    for (words, status) in [
        ("assess --report", 1),
        ("sts --report", 0),
        ("sts --sequences 10 --report", 0),
    ] {
        assert_eq!(entropy(words, &[&report, &capture], &[]).status, status);
        let html = std::fs::read_to_string(&report).unwrap();
        assert!(html.contains("a&amp;b.bin") && html.contains("<svg") && !html.contains("http"));
        assert_eq!(entropy(words, &[&capture, &capture], &[]).status, 2);
    }
    assert_eq!(std::fs::read(&capture).unwrap(), noise(0, 20_000));
}

#[cfg(target_os = "linux")]
#[test]
fn too_little_memory_is_refused() {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(&noise(0, 4_000_000)).unwrap();
    for verb in ["assess", "sts"] {
        let script = format!("ulimit -v 300000 && exec \"$0\" entropy {verb} \"$1\"");
        let mut shell = Command::new("sh");
        shell.args(["-c", &script, env!("CARGO_BIN_EXE_pqlink")]);
        let output = shell.arg(file.path()).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{verb}");
        assert!(String::from_utf8_lossy(&output.stderr).contains("too little memory"));
    }
}

/// Each answer file of this kind, and the folder that holds its data.
fn answers(folder: &str, suffix: &str) -> (PathBuf, Vec<Value>) {
    let dir = test_data::path(folder);
    let paths = dir.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let answers: Vec<Value> = paths
        .filter(|path| path.to_string_lossy().ends_with(suffix))
        .map(|path| serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap())
        .collect();
    assert!(!answers.is_empty(), "no *{suffix} in {}", dir.display());
    (dir, answers)
}

/// The same shape, and every number within `tolerance`.
fn assert_close(found: &Value, expected: &Value, tolerance: f64, at: &str) {
    match (found, expected) {
        (Value::Number(a), Value::Number(b)) => {
            let error = (a.as_f64().unwrap() - b.as_f64().unwrap()).abs();
            assert!(error <= tolerance, "{at}: {a}, not {b}");
        }
        (Value::Array(a), Value::Array(b)) => {
            assert_eq!(a.len(), b.len(), "{at}");
            for (index, (a, b)) in a.iter().zip(b).enumerate() {
                assert_close(a, b, tolerance, &format!("{at}[{index}]"));
            }
        }
        (Value::Object(a), Value::Object(b)) => {
            for key in a.keys().chain(b.keys()) {
                assert_close(
                    &found[key],
                    &expected[key],
                    tolerance,
                    &format!("{at}.{key}"),
                );
            }
        }
        (Value::String(_), Value::String(_)) if at.ends_with("not_applicable") => {}
        _ => assert_eq!(found, expected, "{at}"),
    }
}

#[test]
#[ignore = "needs $PQLINK_DATA"]
fn conformance_sp800_90b() {
    let (dir, answers) = answers("sp800-90b", ".expected.json");
    for expected in answers {
        let file = expected["file"].as_str().unwrap();
        let found = entropy("assess --json", &[&dir.join(file)], &[]).json();
        assert_eq!(found["long_repeat"], Value::Null, "{file}");
        for key in [
            "samples",
            "distinct_symbols",
            "bits_per_symbol",
            "estimators",
            "h_original",
            "h_bitstring",
            "assessed_min_entropy",
        ] {
            assert_close(&found[key], &expected[key], 1e-6, &format!("{file} {key}"));
        }
    }
}

#[test]
#[ignore = "needs $PQLINK_DATA"]
fn conformance_sp800_22_p_values() {
    let (dir, answers) = answers("sp800-22", ".expected.json");
    for expected in answers {
        let file = expected["file"].as_str().unwrap();
        let run = entropy("sts --json", &[&dir.join(file)], &[]);
        assert_close(&run.json()["p_values"], &expected["sts_2_1_2"], 2e-6, file);
        // The constants of Appendix B must pass, and a source with a p-value of zero must not.
        let tests = expected["sts_2_1_2"].as_object().unwrap().values();
        let mut p_values = tests.filter_map(Value::as_array).flatten();
        assert_eq!(run.status, i32::from(p_values.any(|p| p == 0.0)), "{file}");
    }
}

#[test]
#[ignore = "needs $PQLINK_DATA"]
fn conformance_sp800_22_reports() {
    let (dir, answers) = answers("sp800-22", ".report.json");
    for expected in answers {
        let file = expected["input"].as_str().unwrap();
        let (count, length) = (&expected["sequences"], &expected["bits_per_sequence"]);
        let words = format!("sts --json --sequences {count} --length {length}");
        let found = entropy(&words, &[&dir.join(file)], &[]).json();
        assert_close(&found["rows"], &expected["rows"], 2e-6, file);
    }
}

#[test]
fn correcting_the_slips_changes_only_two_p_values() {
    let bytes = noise(0, 20_000);
    let [nist, corrected] = ["sts --json", "sts --json --corrected"]
        .map(|words| entropy(words, &[], &bytes).json()["p_values"].take());
    let tests = nist.as_object().unwrap().keys();
    let changed: Vec<_> = tests
        .filter(|&test| nist[test] != corrected[test])
        .collect();
    assert_eq!(changed, ["LinearComplexity", "OverlappingTemplate"]);
}
