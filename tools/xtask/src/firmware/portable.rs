//! The libraries on every promised target and in their feature combinations, and the adapters' tests.

use anyhow::{Result, ensure};

use crate::{cross, shell};

const PROGRAM: &str = "--manifest-path tools/link-check/Cargo.toml";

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
    ("hybrid-kem-crypto", "defmt,ml-dsa,small"),
    ("hybrid-kem-device", "defmt,embassy-boot,trng-pool"),
    (
        "hybrid-kem-tls",
        "defmt,embedded-io,fa-kyber,ml-dsa-sign,p256",
    ),
    ("fa-kyber", "defmt"),
    ("trng-pool", "defmt,rand_core_0_6,rand_core_0_9,remote"),
    ("pl-drivers", "defmt"),
];

/// Links one program from the four crates for each target. It has no allocator and no C library,
/// so a need for either, or for atomics that the chip lacks, fails here.
pub(crate) fn check_portable() -> Result<()> {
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
        format!("clippy --locked {PROGRAM} --features device -- -D warnings"),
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

/// Links a device whose panic handler calls a function that does not exist, and then one with a
/// planted panic, which must fail for that reason.
pub(crate) fn check_no_panic() -> Result<()> {
    let link = |target, features| {
        let args =
            format!("build --locked --release {PROGRAM} --bin no-panic --features {features}");
        let mut command = cross::cargo(target, &args)?;
        command.env("CARGO_TARGET_DIR", shell::root().join("target/portable"));
        anyhow::Ok(command)
    };
    for target in [cross::CORTEX_M4, cross::RISCV32] {
        shell::run(&mut link(target, "device")?)?;
    }
    let control = link(cross::CORTEX_M4, "device,control")?.output()?;
    let said = String::from_utf8_lossy(&control.stderr);
    ensure!(
        said.contains("undefined symbol: a_panic_is_reachable"),
        "the planted panic went unnoticed:\n{said}"
    );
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
