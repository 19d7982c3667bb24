//! `fa-kyber` with its optional features and on bare metal.

use anyhow::{Result, ensure};

use crate::{cross, figures, shell};

pub(crate) fn check() -> Result<()> {
    const CRATE: &str = "--locked --package fa-kyber";
    let run = |args: String| shell::run(&mut shell::cargo(&args));
    run(format!(
        "clippy {CRATE} --all-features --all-targets -- -D warnings"
    ))?;
    run(format!("test {CRATE} --features std --test counters"))?;
    shell::run(
        shell::cargo(&format!("doc {CRATE} --all-features --no-deps"))
            .env("RUSTDOCFLAGS", "-D warnings"),
    )?;
    for target in [cross::CORTEX_M0, cross::RISCV32] {
        shell::run(&mut cross::cargo(target, &format!("build {CRATE}"))?)?;
    }
    Ok(())
}

/// A billion samples through the window, and the detector against its targets.
pub(crate) fn soak() -> Result<()> {
    shell::run(&mut shell::cargo(
        "test --locked --release --package fa-kyber --lib a_billion -- --ignored",
    ))?;
    let figures = figures::bench("policy")?;
    ensure!(
        figures["detection_rate"] >= 0.98
            && figures["false_alarms"] <= 8.0
            && figures["windows_found"] >= 2.0,
        "the detector misses a target: {figures:#?}"
    );
    Ok(())
}
