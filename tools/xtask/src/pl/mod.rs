//! The FPGA cores: their simulation, and what they cost.

pub(crate) mod proofs;
mod synthesis;
pub(crate) mod timing;

use std::fs::File;
use std::process::Command;

use anyhow::{Context, Result};

pub(crate) use self::synthesis::synthesise;
use crate::command::pqlink;
use crate::figures::Figures;
use crate::{cross, shell};

/// The directories under `pl-drivers/rtl` that hold each core, as it goes into a chip.
pub(crate) const GCM: &[&str] = &["common", "gcm"];
pub(crate) const TRNG: &[&str] = &["common", "trng", "ring/ultrascale"];
pub(crate) const MLKEM: &[&str] = &["common", "mlkem"];

/// `cargo` in the simulator's workspace. Building a core there also lints its RTL.
pub(crate) fn sim(args: &str) -> Result<Command> {
    shell::tool("verilator", "apt-get install verilator")?;
    shell::tool("c++", "apt-get install g++")?;
    let mut command = shell::cargo(args);
    command.current_dir(shell::root().join("pl-drivers/sim"));
    Ok(command)
}

pub(crate) fn check() -> Result<()> {
    check_drivers()?;
    check_vivado_files()?;
    shell::run(&mut sim("fmt --all --check")?)?;
    shell::run(&mut sim(
        "clippy --locked --workspace --all-targets -- -D warnings",
    )?)?;
    shell::run(&mut sim("test --locked --workspace")?)?;
    run()?;
    check_statistics()
}

fn check_drivers() -> Result<()> {
    let drivers = "--locked --package pl-drivers --all-features";
    shell::run(&mut shell::cargo(&format!(
        "clippy {drivers} --all-targets -- -D warnings"
    )))?;
    shell::run(
        shell::cargo(&format!("doc {drivers} --no-deps")).env("RUSTDOCFLAGS", "-D warnings"),
    )?;
    shell::run(&mut shell::cargo(
        "test --locked --package pl-drivers --features linux --lib",
    ))?;
    // The cache upkeep is compiled for this target only.
    shell::run(&mut cross::cargo(
        cross::AARCH64,
        "clippy --locked --package pl-drivers --features async -- -D warnings",
    )?)
}

/// All that can be said of them without Vivado: the Tcl runs, the wrappers and the real ring pass
/// the linter, and the overlays compile.
fn check_vivado_files() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    for (part, overlay) in [("xczu4ev", "pqlink"), ("xc7z020", "pqlink-zynq7000")] {
        let mut dry_run = shell::tool("tclsh", "apt-get install tcl")?;
        shell::run(
            dry_run
                .arg("pl-drivers/vivado/dry_run.tcl")
                .arg(scratch.path())
                .arg(part),
        )?;
        shell::run(
            shell::tool("dtc", "apt-get install device-tree-compiler")?
                .args([
                    "-@",
                    "-I",
                    "dts",
                    "-O",
                    "dtb",
                    &format!("pl-drivers/vivado/{overlay}.dtso"),
                    "-o",
                ])
                .arg(scratch.path().join("overlay.dtbo")),
        )?;
    }
    for (core, dirs) in [("gcm", GCM), ("trng", TRNG), ("mlkem", MLKEM)] {
        let mut lint = shell::tool("verilator", "apt-get install verilator")?;
        // A ring is a combinational loop on purpose. The models' builds keep that warning on.
        lint.args(["--lint-only", "-Wall", "-Wno-UNOPTFLAT"]);
        let sources = synthesis::sources(dirs)?;
        lint.args(sources.iter().filter(|file| file.ends_with("_pkg.sv")));
        for dir in dirs.iter().chain(&["ring/lint"]) {
            lint.args(["-y", &format!("pl-drivers/rtl/{dir}")]);
        }
        shell::run(lint.arg(scratch.path().join(format!("pq_{core}_wrapper.v"))))?;
    }
    Ok(())
}

/// Healthy rings, through the core, the driver and the pool, must pass SP 800-22.
fn check_statistics() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let path = scratch.path().join("conditioned.bin");
    shell::run(
        program("trng-stream")?
            .arg("2500000")
            .stdout(File::create(&path)?),
    )?;
    let sts = "entropy sts conditioned.bin --sequences 20 --length 1000000";
    shell::run(&mut pqlink(scratch.path(), sts)?)
}

pub(crate) fn run() -> Result<()> {
    shell::run(&mut program("pl-sim-system")?)
}

/// One of the simulator's programs, ready for its arguments.
fn program(name: &str) -> Result<Command> {
    sim(&format!("run --locked --quiet --bin {name} --"))
}

pub(crate) fn figures() -> Result<Figures> {
    let mut figures = Figures::new();
    for (core, dirs) in [("gcm", GCM), ("trng", TRNG)] {
        let json = shell::output(&mut program(&format!("{core}-figures"))?)?;
        let speed = serde_json::from_str::<Figures>(&json);
        figures.extend(speed.context("the simulator printed no figures")?);
        figures.extend(synthesise(core, &format!("pq_{core}"), dirs)?);
    }
    Ok(figures)
}
