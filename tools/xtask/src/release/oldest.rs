//! The oldest compilers that we promise, and aarch64 Linux.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};

use super::LIBRARIES;
use crate::{conda, kems, shell};

/// The workspace's `rust-version`.
const OLDEST: &str = "1.89.0";
/// For the features that bring in `smoltcp`, which needs it.
const OLDEST_WITH_SMOLTCP: &str = "1.91.1";
const SMOLTCP_FEATURES: [&str; 2] = ["smoltcp", "embassy-net"];

const AARCH64_LINUX: &str = "aarch64-unknown-linux-gnu";

/// The libraries with no feature, and with all that do not need `smoltcp`.
pub(crate) fn check() -> Result<()> {
    let metadata = shell::output(&mut shell::cargo("metadata --format-version 1 --no-deps"))?;
    let metadata: serde_json::Value = serde_json::from_str(&metadata)?;
    let mut features = Vec::new();
    for name in LIBRARIES {
        let mut packages = metadata["packages"].as_array().into_iter().flatten();
        let package = packages.find(|it| it["name"] == name).unwrap_or_default();
        let declared = package["rust_version"].as_str().unwrap_or("nothing");
        ensure!(
            OLDEST.strip_suffix(".0") == Some(declared),
            "{name} declares {declared}, but {OLDEST} is what is tested"
        );
        let all = package["features"].as_object().into_iter().flatten();
        let chosen = all.filter(|it| !SMOLTCP_FEATURES.contains(&it.0.as_str()));
        features.extend(chosen.map(|it| format!("{name}/{}", it.0)));
    }
    check_libraries("")?;
    check_libraries(&format!("--features {}", features.join(",")))
}

/// The other features; then both programs, built by the oldest compiler for a Raspberry Pi and run
/// under QEMU. The times that they print there mean nothing.
pub(super) fn soak() -> Result<()> {
    let args = "check --locked --package hybrid-kem --package pl-drivers --all-features";
    shell::run(&mut cargo(OLDEST_WITH_SMOLTCP, args)?)?;

    let install = "apt-get install gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user";
    let linker = shell::tool("aarch64-linux-gnu-gcc", install)?;
    let emulated = |program: &str, manifest: &str| -> Result<Command> {
        let mut qemu = shell::tool("qemu-aarch64", install)?;
        let build = format!("build --locked {manifest} --bin {program} --target {AARCH64_LINUX}");
        shell::run(cargo(OLDEST, &build)?.env(
            "CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER",
            linker.get_program(),
        ))?;
        qemu.args(["-cpu", "cortex-a76", "-L", "/usr/aarch64-linux-gnu"]);
        let built = target_dir().join(AARCH64_LINUX).join("debug");
        qemu.arg(built.join(program));
        Ok(qemu)
    };
    shell::output(emulated("kems", kems::MANIFEST)?.args(["--runs", "2"]))?;
    // Not the demo, whose verdict needs a real processor's speed. These run a KEM, ML-DSA
    // and aws-lc.
    let folder = tempfile::tempdir()?;
    for args in [
        "keygen --kem xwing node.key",
        "ca init ca",
        "ca issue ca --id 0000000000000001 --public-key node.key.pub --out node.cred",
        "ca show node.cred --ca ca",
        "entropy certs tls",
    ] {
        let mut pqlink = emulated("pqlink", "--package pqlink")?;
        shell::run(pqlink.current_dir(&folder).args(args.split(' ')))?;
    }
    Ok(())
}

fn check_libraries(features: &str) -> Result<()> {
    let packages = LIBRARIES.join(" --package ");
    let args = format!("check --locked --package {packages} {features}");
    shell::run(&mut cargo(OLDEST, &args)?)
}

fn target_dir() -> PathBuf {
    shell::root().join("target/oldest")
}

/// Like [`shell::cargo`], with this version of the whole toolchain.
fn cargo(version: &str, args: &str) -> Result<Command> {
    let host = format!("{}-unknown-linux-gnu", std::env::consts::ARCH);
    let mut packages = vec![
        format!("rust={version}"),
        format!("rust-std-{host}={version}"),
    ];
    // conda-forge lacks it for some releases, and only this one builds for the board.
    if version == OLDEST {
        packages.push(format!("rust-std-{AARCH64_LINUX}={version}"));
    }
    let bin = conda::install(&format!("rust-{version}"), &packages)?.join("bin");
    let mut command = shell::cargo_at(bin.join("cargo"), args);
    command
        .env("RUSTC", bin.join("rustc"))
        // Only the newest compiler's lints are heeded; these have false alarms.
        .env("RUSTFLAGS", "--cap-lints=allow")
        .env("CARGO_TARGET_DIR", target_dir());
    Ok(command)
}
