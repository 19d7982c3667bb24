//! `pqlink policy`, as a user runs it.

use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

const START: u64 = 1_700_000_000;

fn pqlink(dir: &Path, args: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_pqlink"));
    command
        .current_dir(dir)
        .arg("policy")
        .args(args.split(' '))
        .output()
        .unwrap()
}

fn succeed(dir: &Path, args: &str) -> String {
    let output = pqlink(dir, args);
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

fn replay(dir: &Path, args: &str) -> Value {
    serde_json::from_str(&succeed(dir, &format!("replay --json {args}"))).unwrap()
}

/// A day of one-minute rows in `day.csv`.
fn day(row: impl Fn(u64) -> (u64, u64)) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    let rows = (0..=1440).map(|minute| {
        format!(
            "{},{},{}\n",
            START + 60 * minute,
            row(minute).0,
            row(minute).1
        )
    });
    std::fs::write(
        dir.path().join("day.csv"),
        format!("time,bytes,crc_errors\n{}", String::from_iter(rows)),
    )
    .unwrap();
    dir
}

#[test]
fn a_calm_day_rotates_on_the_half_hour() {
    let dir = day(|_| (1000, 0));
    let result = replay(dir.path(), "day.csv");
    assert_eq!(
        (&result["rows"], &result["alarms"]),
        (&1441.into(), &Value::Array(vec![]))
    );
    let rotations = result["rotations"].as_array().unwrap();
    assert_eq!(rotations.len(), 48);
    for (index, rotation) in (1..).zip(rotations) {
        assert_eq!(
            (&rotation["time"], &rotation["reason"]),
            (&(START + 1800 * index).into(), &"age".into())
        );
    }
    assert_eq!(rotations[1]["bytes"], 30_000);
    assert_eq!(result["summary"]["timer"]["rotations"], 144);
    assert_eq!(
        result["summary"]["timer"]["most_key_bytes"], 11_000,
        "the first key has the first row too"
    );
}

#[test]
fn a_burst_of_errors_is_one_alarm_and_a_rotation() {
    let dir = day(|minute| (1000, if (605..612).contains(&minute) { 90 } else { 0 }));
    let result = replay(dir.path(), "day.csv --report day.html");
    let time = START + 607 * 60;
    assert_eq!(
        result["alarms"],
        serde_json::json!([{"time": time, "cause": "crc_errors"}])
    );
    assert_eq!(
        (
            &result["rotations"][20]["time"],
            &result["rotations"][20]["reason"]
        ),
        (&time.into(), &"anomaly".into())
    );
    let page = std::fs::read_to_string(dir.path().join("day.html")).unwrap();
    assert!(page.matches("<svg").count() == 4 && page.contains("2023-11-15 08:20:20"));
    assert!(succeed(dir.path(), "replay day.csv").contains("2023-11-15 08:20:20  crc_errors"));
    assert_eq!(
        pqlink(dir.path(), "replay day.csv --report ./day.csv")
            .status
            .code(),
        Some(2)
    );
}

#[test]
fn no_key_passes_the_volume_limit_even_within_a_row() {
    let dir = day(|_| (2_500_000, 0));
    std::fs::write(dir.path().join("small.toml"), "max_volume = 1_000_000").unwrap();
    let result = replay(dir.path(), "day.csv --policy small.toml --timer 20s");
    let rotations = result["rotations"].as_array().unwrap();
    assert_eq!(rotations.len(), 3602);
    assert!(
        rotations
            .iter()
            .all(|key| key["bytes"] == 1_000_000 && key["reason"] == "volume")
    );
    assert_eq!(rotations[100]["seconds"], 24);
    assert_eq!(result["summary"]["timer"]["most_key_bytes"], 3_333_333);
}

#[test]
fn a_comment_in_the_settings_may_be_latin_1() {
    let dir = day(|_| (1000, 0));
    std::fs::write(dir.path().join("old.toml"), b"max_age = '1h' # S\xfcd\n").unwrap();
    let result = replay(dir.path(), "day.csv --policy old.toml");
    assert_eq!(result["rotations"][0]["seconds"], 3600);
}

#[test]
fn what_fit_prints_loads_and_gives_the_wanted_rate() {
    let dir = day(|minute| {
        (
            (3e8 * (1.5 + (minute as f64 / 200.0).sin())) as u64 + minute % 7 * 20_000_000,
            0,
        )
    });
    for rate in [3.0, 12.0] {
        let settings = succeed(dir.path(), &format!("fit day.csv --per-hour {rate}"));
        std::fs::write(dir.path().join("fitted.toml"), settings).unwrap();
        let result = replay(dir.path(), "day.csv --policy fitted.toml");
        let got = result["summary"]["policy"]["rotations_per_hour"]
            .as_f64()
            .unwrap();
        assert!((got / rate - 1.0).abs() < 0.03, "{got} for {rate}");
    }
    let too_few = pqlink(dir.path(), "fit day.csv --per-hour 1");
    assert!(String::from_utf8_lossy(&too_few.stderr).contains("max_age (30m)"));
}

#[test]
fn bad_input_prints_nothing_and_exits_with_2() {
    let dir = day(|_| (10u64.pow(17), 0));
    for (args, message) in [
        ("replay day.csv --json", "rotations, and the limit is"),
        ("replay absent.csv", "cannot read absent.csv"),
        ("replay day.csv --policy sensr", "neither a preset"),
        ("replay day.csv --bytes octets", "no column \"octets\""),
        ("fit day.csv --per-hour 0", "--per-hour"),
    ] {
        let output = pqlink(dir.path(), args);
        assert_eq!(
            (output.status.code(), output.stdout.len()),
            (Some(2), 0),
            "{args}"
        );
        assert!(
            String::from_utf8_lossy(&output.stderr).contains(message),
            "{args}"
        );
    }
}

#[test]
#[ignore = "reads the series under $PQLINK_DATA"]
fn conformance_real_series_keep_the_limits_and_seldom_alarm() {
    let traces = test_data::path("traces");
    let files = traces
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let files: Vec<_> = files.filter(|name| name.ends_with(".csv")).collect();
    assert!(!files.is_empty(), "no series in {}", traces.display());
    for file in files {
        let result = replay(&traces, &file);
        let policy = &result["summary"]["policy"];
        assert!(
            policy["longest_key_seconds"].as_f64().unwrap() <= 1800.0,
            "{file}"
        );
        assert!(
            policy["most_key_bytes"].as_u64().unwrap() <= 1 << 37,
            "{file}"
        );
        let alarms = result["alarms"].as_array().unwrap().len() as u64;
        assert!(
            alarms <= 3 + result["rows"].as_u64().unwrap() / 500,
            "{file}: {alarms} alarms"
        );
    }
}
