//! The ML-KEM core's figures and timeline. Its tests run with the other cores', in the `pl` check.

use anyhow::{Context, Result};

use crate::figures::Figures;
use crate::pl::{sim, synthesise};
use crate::shell;

const PICTURE: &str = "docs/accelerator-timeline.svg";

fn run(program: &str) -> Result<String> {
    shell::output(&mut sim(&format!(
        "run --locked --package pl-sim-mlkem --bin {program}"
    ))?)
}

/// Prints each unit's busy and stall counters, and redraws the manual's timeline.
pub(crate) fn timeline() -> Result<()> {
    std::fs::write(shell::root().join(PICTURE), run("mlkem-timeline")?)?;
    eprintln!("wrote {PICTURE}");
    Ok(())
}

/// Agreement with `ml-kem` on 1,000 cases of each parameter set.
pub(crate) fn soak() -> Result<()> {
    shell::run(&mut sim(
        "test --locked --package pl-sim-mlkem --test core -- --ignored",
    )?)
}

pub(crate) fn figures() -> Result<Figures> {
    let mut figures = synthesise("mlkem", "pq_mlkem", &["common", "mlkem"])?;
    let cycles = serde_json::from_str::<Figures>(&run("mlkem-figures")?);
    figures.extend(cycles.context("the simulator printed no figures")?);
    Ok(figures)
}
