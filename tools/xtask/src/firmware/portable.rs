//! The libraries on every promised target and in their feature combinations, and the adapters' tests.

use anyhow::Result;

use crate::{cross, shell};

/// Checked on the Cortex-M0, which has neither atomics nor floating point.
const COMBINATIONS: &[(&str, &str)] = &[
    ("hybrid-kem", "defmt"),
    ("hybrid-kem", "log"),
    ("hybrid-kem", "smoltcp"),
    ("hybrid-kem", "embedded-io"),
    (
        "hybrid-kem",
        "defmt,log,embassy-net,embedded-io,ipv6,fa-kyber,ml-dsa,small",
    ),
    ("fa-kyber", "defmt"),
    ("trng-pool", "defmt,rand_core_0_6,rand_core_0_9"),
    ("pl-drivers", "defmt"),
];

/// Links one program from the four crates for each target. It has no allocator and no C library,
/// so a need for either, or for atomics that the chip lacks, fails here.
pub(crate) fn check_portable() -> Result<()> {
    const PROGRAM: &str = "--manifest-path tools/link-check/Cargo.toml";
    shell::run(&mut shell::cargo(&format!("fmt --check {PROGRAM}")))?;
    let run = |target, args: String| {
        let mut command = cross::cargo(target, &args)?;
        shell::run(command.env("CARGO_TARGET_DIR", shell::root().join("target/portable")))
    };
    for target in cross::TARGETS {
        run(target, format!("build --locked {PROGRAM}"))?;
    }
    run(
        cross::CORTEX_M0,
        format!("clippy --locked {PROGRAM} -- -D warnings"),
    )?;
    for (package, features) in COMBINATIONS {
        let choice = format!("--package {package} --features {features}");
        run(
            cross::CORTEX_M0,
            format!("clippy --locked {choice} -- -D warnings"),
        )?;
    }
    Ok(())
}

/// The adapters on the real `smoltcp` and `embassy-net`, on the host.
pub(crate) fn check_adapters() -> Result<()> {
    const TESTS: &str = "--manifest-path hybrid-kem/adapter-tests/Cargo.toml";
    for args in [
        format!("fmt --check {TESTS}"),
        format!("test --locked {TESTS}"),
        format!("clippy --locked --all-targets {TESTS} -- -D warnings"),
    ] {
        shell::run(&mut shell::cargo_outside(&args))?;
    }
    Ok(())
}
