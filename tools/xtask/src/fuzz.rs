//! The libFuzzer targets of `fuzz/`, on stable Rust and without a sanitizer.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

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
    // A fixed seed makes a failure in CI one that the next run finds too.
    run_all(&["-max_total_time=3", "-seed=1"])
}

pub(crate) fn soak() -> Result<()> {
    run_all(&["-max_total_time=600"])
}

fn run_all(options: &[&str]) -> Result<()> {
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
    names.iter().try_for_each(|name| {
        let seeds = fuzz.join("seeds").join(name);
        run(&programs.join(name), &seeds, options).with_context(|| format!("fuzz target `{name}`"))
    })
}

fn run(program: &Path, seeds: &Path, options: &[&str]) -> Result<()> {
    ensure!(seeds.is_dir(), "{} is missing", seeds.display());
    // libFuzzer adds to the first corpus that it is given, and saves a crash where it runs.
    let scratch = tempfile::tempdir()?;
    std::fs::create_dir(scratch.path().join("corpus"))?;
    let output = Command::new(program)
        .current_dir(&scratch)
        .args(options)
        .args(["-timeout=60", "corpus"])
        .arg(seeds)
        .output()
        .with_context(|| format!("cannot start {}", program.display()))?;
    let log = String::from_utf8_lossy(&output.stderr);
    if !output.status.success() {
        bail!("{log}\nthe input is in {}", scratch.keep().display());
    }
    let name = program.file_name().unwrap_or_default().display();
    eprintln!("{name}: {}", log.lines().last().unwrap_or_default());
    Ok(())
}
