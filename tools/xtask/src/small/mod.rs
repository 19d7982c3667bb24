//! The checks, soak and figures of `hybrid-kem-small`; docs/internals/low-stack.md describes them.

mod firmware;
mod keccak;
mod keccak_rv32;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use self::firmware::Build;
use crate::cross::{self, CORTEX_M0, CORTEX_M4, CORTEX_M33, RISCV32};
use crate::figures::Figures;
use crate::shell;

const VALGRIND: &str = "--manifest-path hybrid-kem/small/valgrind/Cargo.toml";
/// With the whole workspace selected, what `cargo test --workspace` built serves again.
const TEST: &str = "test --locked --workspace";

/// The Cortex-M4 figures that no change may exceed, whether optimising for speed or for size.
const LIMITS: [(&str, f64); 7] = [
    ("mlkem512_stack", 3_072.0),
    ("mlkem768_stack", 3_584.0),
    ("mldsa44_stack", 8_192.0),
    ("mldsa44_lean_stack", 3_584.0),
    ("mldsa65_lean_stack", 4_096.0),
    ("mlkem512_instructions", 1_200_000.0),
    ("mlkem768_instructions", 2_000_000.0),
];

pub(crate) fn check() -> Result<()> {
    generated_assembly_is_current()?;
    lint()?;
    shell::run(&mut shell::cargo(&format!(
        "{TEST} --lib exhaustive -- --ignored"
    )))?;
    valgrind()?;

    let few = export_cases(30)?;
    for target in [CORTEX_M4, RISCV32, CORTEX_M0] {
        for profile in ["release", "size", "plain"] {
            let build = Build::new(target, profile)?;
            let cases = build.run("cases", &few)?["cases"];
            let variants = build.run("leaks", &few)?["variants"];
            eprintln!("{build}: {cases} cases pass; {variants} variants of each secret look alike");
            if target == CORTEX_M4 {
                build.has_no_division()?;
            }
            if target == CORTEX_M4 && profile != "plain" {
                within_limits(&build)?;
            }
        }
    }
    let build = Build::new(CORTEX_M4, "release")?;
    let cases = build.run("cases", &export_cases(1000)?)?["cases"];
    eprintln!("{build}: {cases} cases pass");
    // Its machine has no timer that counts instructions, so `leaks` cannot run there.
    let build = Build::new(CORTEX_M33, "release")?;
    build.has_the_assembly()?;
    let cases = build.run("cases", &few)?["cases"];
    eprintln!("{build}: {cases} cases pass");
    Ok(())
}

pub(crate) fn soak() -> Result<()> {
    let mut test =
        shell::cargo("test --locked --release --package hybrid-kem-small --test suite agrees_with");
    shell::run(test.env("PQLINK_SMALL_CASES", "100000"))
}

pub(crate) fn figures() -> Result<Figures> {
    let mut all = Figures::new();
    let mut add = |prefix: &str, figures: Figures| {
        all.extend(
            figures
                .into_iter()
                .map(|(key, n)| (format!("{prefix}{key}"), n)),
        );
    };
    for (target, prefix) in [(CORTEX_M4, ""), (RISCV32, "riscv32_")] {
        let build = Build::with_peers(target)?;
        let mut ours = measure(&build, "measure")?;
        if target == RISCV32 {
            ours.retain(is_total);
        }
        add(prefix, ours);
        let mut peers = measure(&build, "peers")?;
        peers.retain(is_total);
        add(prefix, peers);
    }
    let build = Build::new(CORTEX_M4, "size")?;
    let mut size = measure(&build, "measure")?;
    size.retain(is_total);
    size.insert("mlkem512_flash".into(), build.flash("sensor")?);
    size.insert("everything_flash".into(), build.flash("everything")?);
    add("size_", size);
    add("", crate::firmware::devices()?);
    Ok(all)
}

/// The `device` group's stacks of ML-DSA, whose verification is the lean one.
pub(crate) fn lean_stacks() -> Result<Figures> {
    let all = measure(&Build::new(CORTEX_M4, "release")?, "measure")?;
    let row = |set| (format!("{set}_stack"), all[&format!("{set}_lean_stack")]);
    Ok(["mldsa44", "mldsa65"].map(row).into())
}

#[expect(clippy::ptr_arg, reason = "the signature that `retain` needs")]
fn is_total(key: &String, _: &mut f64) -> bool {
    !key.contains("keygen") && !key.contains("caps")
}

/// A program's figures, and for each KEM the sum of the three standard operations and the peak
/// stack of all of them.
fn measure(build: &Build, program: &str) -> Result<Figures> {
    let mut figures = build.run(program, shell::root())?;
    let steps = figures.clone();
    for kem in steps
        .keys()
        .filter_map(|key| key.strip_suffix("_encaps_stack"))
    {
        let step = |name| steps[&format!("{kem}_{name}_instructions")];
        let total = step("keygen") + step("encaps") + step("decaps");
        let stacks = steps
            .iter()
            .filter(|(key, _)| key.starts_with(kem) && key.ends_with("_stack"));
        let peak = stacks.fold(0.0, |peak, (_, bytes)| bytes.max(peak));
        figures.insert(format!("{kem}_instructions"), total);
        figures.insert(format!("{kem}_stack"), peak);
    }
    Ok(figures)
}

fn within_limits(build: &Build) -> Result<()> {
    let figures = measure(build, "measure")?;
    for (key, limit) in LIMITS {
        let value = figures[key];
        ensure!(value <= limit, "{build}: {key} is {value}, over {limit}");
    }
    Ok(())
}

fn scratch(name: &str) -> Result<PathBuf> {
    let dir = shell::root().join("target/small").join(name);
    fs::create_dir_all(&dir)?;
    Ok(dir)
}

/// A directory whose `cases.bin` has NIST's answers and `seeds` seeded cases a parameter set.
fn export_cases(seeds: u32) -> Result<PathBuf> {
    let dir = scratch(&seeds.to_string())?;
    // Should the filter ever match no test, the firmware must not find an old file.
    fs::write(dir.join("cases.bin"), [])?;
    shell::run(
        shell::cargo(&format!(
            "{TEST} --test suite export_for_the_emulators -- --ignored"
        ))
        .env("PQLINK_SMALL_CASES", seeds.to_string())
        .env("PQLINK_SMALL_OUT", &dir),
    )?;
    Ok(dir)
}

fn generated_assembly_is_current() -> Result<()> {
    for (backend, listing) in [
        ("armv7em", keccak::listing()),
        ("rv32im", keccak_rv32::listing()),
    ] {
        let committed = shell::root().join(format!("hybrid-kem/small/src/{backend}/keccak.s"));
        if !fs::read_to_string(&committed)?.lines().eq(listing.lines()) {
            let fresh = scratch(backend)?.join("keccak.s");
            fs::write(&fresh, listing)?;
            bail!(
                "{} is stale; replace it with {}",
                committed.display(),
                fresh.display()
            );
        }
    }
    Ok(())
}

fn lint() -> Result<()> {
    for manifest in [firmware::MANIFEST, VALGRIND] {
        shell::run(&mut shell::cargo(&format!("fmt {manifest} --check")))?;
    }
    let clippy = |args: &str| format!("clippy --locked {args} -- -D warnings");
    shell::run(&mut shell::cargo(&clippy(VALGRIND)))?;
    for target in cross::TARGETS {
        let args = clippy("--package hybrid-kem-small --all-features");
        shell::run(&mut cross::cargo(target, &args)?)?;
    }
    for (target, features) in [(CORTEX_M4, "--all-features"), (RISCV32, "")] {
        let args = clippy(&format!("{} {features}", firmware::MANIFEST));
        shell::run(&mut cross::cargo(target, &args)?)?;
    }
    Ok(())
}

fn valgrind() -> Result<()> {
    let target_dir = shell::root().join("hybrid-kem/small/valgrind/target");
    for profile in ["valgrind", "valgrind-size"] {
        let mut valgrind = shell::tool("valgrind", "apt-get install valgrind")?;
        shell::run(
            shell::cargo(&format!(
                "build --locked {VALGRIND} --profile {profile} --target-dir"
            ))
            .arg(&target_dir)
            .env_remove("CARGO_ENCODED_RUSTFLAGS")
            .env("RUSTFLAGS", "--cfg pqlink_valgrind"),
        )?;
        // The program counts valgrind's reports itself, since it provokes one as a control.
        let program = target_dir.join(profile).join("small-valgrind");
        shell::run(valgrind.arg("--quiet").arg(program))
            .with_context(|| format!("constant time, profile {profile}"))?;
    }
    Ok(())
}
