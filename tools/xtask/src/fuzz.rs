//! The libFuzzer targets of `fuzz/`, on stable Rust.

use std::num::NonZeroU32;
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

/// These run on stand-ins for the primitives, and then once more on the real ones.
const LINK_TARGETS: [&str; 4] = ["hostile_peer", "link", "messages", "snapshot"];

/// How the targets are built and run.
struct Campaign<'a> {
    sanitizer: bool,
    /// libFuzzer's options.
    options: &'a [&'a str],
    /// Options that override those, on the real primitives.
    real_options: &'a [&'a str],
    corpora: &'a Path,
}

pub(crate) fn check() -> Result<()> {
    shell::run(&mut shell::cargo(&format!("fmt {MANIFEST} --check")))?;
    // Linting links nothing, so it need not compile libFuzzer's C++ a second time.
    shell::run(
        shell::cargo_outside(&format!("clippy --locked {MANIFEST} -- -D warnings"))
            .env("CUSTOM_LIBFUZZER_PATH", "unused/libfuzzer.a"),
    )?;
    // With a count of runs and a fixed seed, a failure in CI is one that the next run finds too.
    // Comparisons would bring in addresses, and reloading the corpus would bring in the clock.
    run_all(&Campaign {
        sanitizer: false,
        options: &["-runs=2000", "-seed=1", "-use_cmp=0", "-reload=0"],
        real_options: &["-runs=50"],
        corpora: tempfile::tempdir()?.path(),
    })
}

/// Each target under AddressSanitizer, going on from the corpus that `cargo fuzz` also keeps.
pub(crate) fn soak() -> Result<()> {
    let seconds = std::env::var("PQLINK_FUZZ_SECONDS").unwrap_or("600".into());
    let seconds: NonZeroU32 = seconds.parse().context("PQLINK_FUZZ_SECONDS")?;
    run_all(&Campaign {
        sanitizer: true,
        options: &[&format!("-max_total_time={seconds}")],
        real_options: &[],
        corpora: &shell::root().join("fuzz/corpus"),
    })
}

fn run_all(campaign: &Campaign) -> Result<()> {
    shell::tool("c++", "apt-get install g++")?;
    let host = shell::output(Command::new("rustc").args(["--print", "host-tuple"]))?;
    let host = host.trim();
    // Naming the target keeps the instrumentation out of build scripts and macros.
    let build = format!("build --locked --release {MANIFEST} --target {host}");
    let fuzz = shell::root().join("fuzz");
    let mut build = shell::cargo(&build);
    let mut target = fuzz.join("target");
    if campaign.sanitizer {
        target.push("asan");
        // The option is unstable, but the stable toolchain ships the sanitizer's runtime.
        build.env("RUSTC_BOOTSTRAP", "1");
        build.env("RUSTFLAGS", format!("{RUSTFLAGS} -Zsanitizer=address"));
    } else {
        build.env("RUSTFLAGS", RUSTFLAGS);
    }
    shell::run(build.arg("--target-dir").arg(&target))?;

    let programs = target.join(host).join("release");
    let mut names = Vec::new();
    for entry in fuzz.join("fuzz_targets").read_dir()? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        names.extend(name.strip_suffix(".rs").map(str::to_owned));
    }
    ensure!(!names.is_empty(), "fuzz/fuzz_targets holds no target");
    names.sort();

    let plain = names.iter().map(|name| (name.as_str(), false));
    let runs = plain.chain(LINK_TARGETS.map(|name| (name, true)));
    let (waiting, failed) = (Mutex::new(runs), Mutex::new(Vec::new()));
    let next = || waiting.lock().expect("no worker panics").next();
    let work = || {
        while let Some((name, real)) = next() {
            let label = format!("{name}{}", if real { " (real)" } else { "" });
            match run(name, real, &programs, campaign) {
                Ok(runs) => println!("{label:20} {runs:>12} executions"),
                Err(error) => {
                    eprintln!("{label}: {error:#}");
                    failed.lock().expect("no worker panics").push(label);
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
fn run(name: &str, real: bool, programs: &Path, campaign: &Campaign) -> Result<u64> {
    let fuzz = shell::root().join("fuzz");
    let seeds = fuzz.join("seeds").join(name);
    let folder = format!("{name}{}", if real { "-real" } else { "" });
    let corpus = campaign.corpora.join(&folder);
    ensure!(seeds.is_dir(), "{} is missing", seeds.display());
    // libFuzzer adds to the first corpus that it is given, and saves a failing input where it runs.
    let artifacts = fuzz.join("artifacts").join(&folder);
    fs::create_dir_all(&artifacts)?;
    fs::create_dir_all(&corpus)?;
    let mut command = Command::new(programs.join(name));
    command.current_dir(&artifacts).args(campaign.options);
    if real {
        command
            .env("PQLINK_FUZZ_REAL", "1")
            .args(campaign.real_options);
    }
    let output = command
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
