//! The FPGA cores: their simulation, and what they cost.

mod synthesis;

use std::process::Command;

use anyhow::Result;

pub(crate) use self::synthesis::synthesise;
use crate::figures::Figures;
use crate::{cross, shell};

/// `cargo` in the simulator's workspace. Building a core there also lints its RTL.
pub(crate) fn sim(args: &str) -> Result<Command> {
    shell::tool("verilator", "apt-get install verilator")?;
    shell::tool("c++", "apt-get install g++")?;
    let mut command = shell::cargo(args);
    command.current_dir(shell::root().join("pl-drivers/sim"));
    Ok(command)
}

pub(crate) fn check() -> Result<()> {
    let drivers = "--locked --package pl-drivers --all-features";
    shell::run(&mut shell::cargo(&format!(
        "clippy {drivers} --all-targets -- -D warnings"
    )))?;
    shell::run(
        shell::cargo(&format!("doc {drivers} --no-deps")).env("RUSTDOCFLAGS", "-D warnings"),
    )?;
    // The cache upkeep is compiled for this target only.
    shell::run(&mut cross::cargo(
        cross::AARCH64,
        "clippy --locked --package pl-drivers --features async -- -D warnings",
    )?)?;

    shell::run(&mut sim("fmt --all --check")?)?;
    shell::run(&mut sim(
        "clippy --locked --workspace --all-targets -- -D warnings",
    )?)?;
    shell::run(&mut sim("test --locked --workspace")?)
}

pub(crate) fn figures() -> Result<Figures> {
    synthesise("gcm", "pq_gcm", &["common", "gcm"])
}
