//! `tools/kems`, the comparison of KEMs that users run on their own boards.

use anyhow::{Context, Result};

use crate::figures::Figures;
use crate::shell;

pub(crate) const MANIFEST: &str = "--manifest-path tools/kems/Cargo.toml";

pub(crate) fn check() -> Result<()> {
    for args in [
        format!("fmt --check {MANIFEST}"),
        format!("clippy --locked --all-targets {MANIFEST} -- -D warnings"),
        format!("test --locked {MANIFEST}"),
    ] {
        shell::run(&mut shell::cargo_outside(&args))?;
    }
    Ok(())
}

/// Each cell of the program's CSV, which it leaves in `target/figures` with its chart.
pub(crate) fn figures() -> Result<Figures> {
    let dir = shell::root().join("target/figures");
    std::fs::create_dir_all(&dir)?;
    let files = "--csv target/figures/kems.csv --chart target/figures/kems.svg";
    shell::run(&mut shell::cargo(&format!(
        "run --locked --release {MANIFEST} -- {files}"
    )))?;
    let csv = std::fs::read_to_string(dir.join("kems.csv"))?;
    let mut lines = csv.lines().map(|line| Vec::from_iter(line.split(',')));
    let columns = lines.next().context("kems wrote no figures")?;
    let mut figures = Figures::new();
    for cells in lines {
        for (column, cell) in columns.iter().zip(&cells).skip(1) {
            figures.insert(format!("{}_{column}", cells[0]), cell.parse()?);
        }
    }
    Ok(figures)
}
