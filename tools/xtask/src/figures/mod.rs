//! `cargo xtask figures GROUP`: one flat object of numbers for each group.

mod assessment;

use std::collections::BTreeMap;
use std::process::Command;

use anyhow::{Context, Result};

use crate::{Job, shell};

pub(crate) type Figures = BTreeMap<String, f64>;

const GROUPS: &[Job<Figures>] = &[
    ("firmware", crate::firmware::figures),
    ("freertos", crate::c::freertos::figures),
    ("link", || bench("link")),
    ("backends", || bench("backends")),
    ("entropy", || assessment::measure(bench("entropy")?)),
    ("policy", || bench("policy")),
    ("fleet", || bench("fleet")),
    ("device", crate::firmware::device),
    ("gateway", crate::gateway::figures),
    ("recovery", recovery),
    ("messages", messages),
    ("pl", crate::pl::figures),
    ("accelerator", crate::accelerator::figures),
    ("kems", crate::kems::figures),
    ("service", crate::service::figures),
    ("small", crate::small::figures),
    ("timing", crate::pl::timing::figures),
    ("tls", crate::tls::figures),
];

pub(crate) fn publish(group: &str) -> Result<()> {
    let figures = crate::find(GROUPS, group)?.1()?;
    let width = figures.keys().map(String::len).max().unwrap_or(0);
    for (key, value) in &figures {
        let decimals = if value.fract() == 0.0 { 0 } else { 3 };
        println!("{key:width$}  {value:>14.decimals$}");
    }
    let dir = shell::root().join("target/figures");
    std::fs::create_dir_all(&dir)?;
    let path = dir.join(format!("{group}.json"));
    std::fs::write(&path, serde_json::to_string_pretty(&figures)? + "\n")?;
    eprintln!("wrote {}", path.display());
    Ok(())
}

/// One link's scenarios, and a whole fleet's return after its gateway's restart.
fn recovery() -> Result<Figures> {
    let mut figures = bench("recovery")?;
    figures.extend(bench_with("fleet", "reconnect")?);
    Ok(figures)
}

/// The transfers are those of a release build of the command.
fn messages() -> Result<Figures> {
    let program = crate::command::build("--locked --release --package pqlink")?;
    let mut figures = bench_after("messages", |command| _ = command.env("PQLINK_BIN", program))?;
    figures.extend(crate::firmware::message_sensor()?);
    Ok(figures)
}

/// Runs the program of `tools/bench` that has this name, under the feature of the same name.
/// It prints its figures as JSON.
pub(crate) fn bench(name: &str) -> Result<Figures> {
    bench_with(name, "")
}

fn bench_with(name: &str, arguments: &str) -> Result<Figures> {
    bench_after(name, |command| {
        _ = command.args(arguments.split_whitespace())
    })
}

pub(crate) fn bench_after(name: &str, prepare: impl FnOnce(&mut Command)) -> Result<Figures> {
    let mut command = shell::cargo(&format!(
        "run --locked --release --manifest-path tools/bench/Cargo.toml --features {name} --bin {name} --"
    ));
    prepare(&mut command);
    let json = shell::output(&mut command)?;
    serde_json::from_str(&json).with_context(|| format!("bench `{name}` printed no figures"))
}

/// Lints the benchmarks. Nothing runs, so the peers' C need not be optimised.
pub(crate) fn check() -> Result<()> {
    const BENCH: &str = "--manifest-path tools/bench/Cargo.toml";
    shell::run(&mut shell::cargo(&format!("fmt {BENCH} --check")))?;
    shell::run(&mut shell::cargo_outside(&format!(
        "clippy --locked {BENCH} --all-features -- -D warnings"
    )))
}
