//! The libFuzzer targets of `fuzz/`, on stable Rust and without a sanitizer.

use std::path::Path;
use std::process::Command;
use std::sync::Mutex;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};

use crate::shell;

const MANIFEST: &str = "--manifest-path fuzz/Cargo.toml";

/// The instrumentation that `cargo fuzz build -s none` asks for, which saves CI installing it.
const RUSTFLAGS: &str = "--cfg fuzzing -Cdebug-assertions -Coverflow-checks -Cpasses=sancov-module \
    -Cllvm-args=-sanitizer-coverage-level=4 -Cllvm-args=-sanitizer-coverage-inline-8bit-counters \
    -Cllvm-args=-sanitizer-coverage-pc-table -Cllvm-args=-sanitizer-coverage-trace-compares";

pub(crate) fn check() -> Result<()> {
    shell::run(&mut shell::cargo(&format!("fmt {MANIFEST} --check")))?;
    // Linting links nothing, so it need not compile libFuzzer's C++ a second time.
    shell::run(
        shell::cargo_outside(&format!("clippy --locked {MANIFEST} -- -D warnings"))
            .env("CUSTOM_LIBFUZZER_PATH", "unused/libfuzzer.a"),
    )?;
    // With a count of runs and a fixed seed, a failure in CI is one that the next run finds too.
    // Comparisons would bring in addresses, and reloading the corpus would bring in the clock.
    let options = ["-runs=2000", "-seed=1", "-use_cmp=0", "-reload=0"];
    run_all(&options, tempfile::tempdir()?.path())
}

/// Ten minutes of each target, going on from the corpus that `cargo fuzz` also keeps.
pub(crate) fn soak() -> Result<()> {
    run_all(&["-max_total_time=600"], &shell::root().join("fuzz/corpus"))
}

fn run_all(options: &[&str], corpora: &Path) -> Result<()> {
    shell::tool("c++", "apt-get install g++")?;
    let host = shell::output(Command::new("rustc").args(["--print", "host-tuple"]))?;
    let host = host.trim();
    // Naming the target keeps the instrumentation out of build scripts and macros.
    let build = format!("build --locked --release {MANIFEST} --target {host}");
    let fuzz = shell::root().join("fuzz");
    shell::run(
        shell::cargo(&build)
            .arg("--target-dir")
            .arg(fuzz.join("target"))
            .env("RUSTFLAGS", RUSTFLAGS),
    )?;

    let programs = fuzz.join("target").join(host).join("release");
    let mut names = Vec::new();
    for entry in fuzz.join("fuzz_targets").read_dir()? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        names.extend(name.strip_suffix(".rs").map(str::to_owned));
    }
    ensure!(!names.is_empty(), "fuzz/fuzz_targets holds no target");
    names.sort();

    let (waiting, failed) = (Mutex::new(names.iter()), Mutex::new(Vec::new()));
    let next = || waiting.lock().expect("no worker panics").next();
    let work = || {
        while let Some(name) = next() {
            match run(name, &programs, corpora, options) {
                Ok(runs) => println!("{name:16} {runs:>12} executions"),
                Err(error) => {
                    eprintln!("{name}: {error:#}");
                    failed.lock().expect("no worker panics").push(name.as_str());
                }
            }
        }
    };
    let cores = thread::available_parallelism()?.get();
    thread::scope(|scope| (0..cores).for_each(|_| _ = scope.spawn(work)));
    let failed = failed.into_inner().expect("no worker panics");
    ensure!(failed.is_empty(), "fuzzing failed: {}", failed.join(", "));
    Ok(())
}

/// Returns how many inputs it tried.
fn run(name: &str, programs: &Path, corpora: &Path, options: &[&str]) -> Result<u64> {
    let fuzz = shell::root().join("fuzz");
    let (seeds, corpus) = (fuzz.join("seeds").join(name), corpora.join(name));
    ensure!(seeds.is_dir(), "{} is missing", seeds.display());
    // libFuzzer adds to the first corpus that it is given, and saves a failing input where it runs.
    let artifacts = fuzz.join("artifacts").join(name);
    fs::create_dir_all(&artifacts)?;
    fs::create_dir_all(&corpus)?;
    let output = Command::new(programs.join(name))
        .current_dir(&artifacts)
        .args(options)
        .args(["-timeout=120", "-verbosity=0", "-print_final_stats=1"])
        .args([corpus, seeds])
        .output()
        .context("cannot start it")?;
    let log = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "{log}\nthe input is in {}",
        artifacts.display()
    );
    let count = |line: &str| {
        line.strip_prefix("stat::number_of_executed_units:")?
            .trim()
            .parse()
            .ok()
    };
    log.lines()
        .find_map(count)
        .with_context(|| format!("no count of executions in:\n{log}"))
}
