//! The gateway with real servers: its tests that `cargo test` leaves out, its unit and its figures.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::figures::{self, Figures};
use crate::{command, released, shell};

pub(crate) fn check() -> Result<()> {
    check_unit()?;
    shell::run(&mut tests("")?)
}

/// A thousand kills, half on each store.
pub(crate) fn soak() -> Result<()> {
    shell::run(
        tests("chaos")?
            .arg("--nocapture")
            .env("PQLINK_KILLS", "500"),
    )
}

pub(crate) fn figures() -> Result<Figures> {
    let program = command::build("--locked --release --package pqlink")?;
    let mut figures = figures::bench_after("gateway", |it| _ = it.env("PQLINK_BIN", program))?;
    let output = shell::output(tests("chaos")?.arg("--nocapture"))?;
    for line in output.lines().filter(|line| line.starts_with('{')) {
        for (key, value) in serde_json::from_str::<Figures>(line)? {
            *figures.entry(key).or_default() += value;
        }
    }
    Ok(figures)
}

fn tests(filter: &str) -> Result<Command> {
    shell::tool(
        "mosquitto_sub",
        "apt-get install mosquitto mosquitto-clients",
    )?;
    shell::tool("coap-server-notls", "apt-get install libcoap3-bin")?;
    shell::tool("openssl", "apt-get install openssl")?;
    shell::tool("pkill", "apt-get install procps")?;
    let mut cargo = shell::cargo(&format!(
        "test --locked --workspace --test fleet -- --ignored --skip conformance {filter}"
    ));
    cargo.env("PQLINK_POSTGRES", postgres()?);
    cargo.env("PQLINK_RELEASED", released::build::program()?);
    Ok(cargo)
}

/// The folder of PostgreSQL's server programs, which Debian keeps off the `PATH`.
fn postgres() -> Result<PathBuf> {
    let versions = fs::read_dir("/usr/lib/postgresql")
        .into_iter()
        .flatten()
        .flatten();
    let folders = versions.map(|version| version.path().join("bin"));
    (folders
        .filter(|folder| folder.join("initdb").is_file())
        .max())
    .context("PostgreSQL is missing; get it with: apt-get install postgresql")
}

/// systemd wants the unit's program to exist, and reports most mistakes only as warnings.
fn check_unit() -> Result<()> {
    let unit = fs::read_to_string(shell::root().join("tools/gateway/pqlink-gateway.service"))?;
    let folder = tempfile::tempdir()?;
    let copy = folder.path().join("pqlink-gateway.service");
    let program = command::program()?.to_string_lossy();
    fs::write(&copy, unit.replace("/usr/local/bin/pqlink", &program))?;
    let mut verify = shell::tool("systemd-analyze", "apt-get install systemd")?;
    let output = verify
        .args(["verify", "--recursive-errors=no"])
        .arg(copy)
        .output()?;
    let report = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success() && !report.contains("pqlink-gateway"),
        "{report}"
    );
    Ok(())
}
