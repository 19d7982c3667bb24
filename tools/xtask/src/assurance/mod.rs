//! The long tests of `docs/internals/assurance.md`, and the checks that those tests can fail.

mod message_rules;
pub(crate) mod models;
pub(crate) mod mutants;
pub(crate) mod rules;
mod scratch;
mod suite;

use anyhow::{Result, ensure};

use crate::shell;

/// With the build that `cargo test --workspace` has made.
pub(crate) fn month() -> Result<()> {
    run_ignored("--workspace --test month a_month")
}

pub(crate) fn months() -> Result<()> {
    run_ignored("--release --package hybrid-kem --test month other_months")
}

pub(crate) fn explore() -> Result<()> {
    run_ignored("--release --package hybrid-kem --test explore")
}

/// A million messages on real links, and the layer's deeper searches.
pub(crate) fn messages() -> Result<()> {
    run_ignored("--release --package hybrid-kem --test messages")?;
    run_ignored("--release --package hybrid-kem --lib messages::")
}

fn run_ignored(tests: &str) -> Result<()> {
    let command = format!("test --locked {tests} -- --ignored --show-output");
    let report = shell::output(&mut shell::cargo(&command))?;
    print!("{report}");
    ensure!(!report.contains(" 0 passed"), "no test fits `{tests}`");
    Ok(())
}
