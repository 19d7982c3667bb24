//! `trng-pool`: its features, NIST's ring capture, and what it links on cores without atomics or
//! an FPU.

use anyhow::{Result, ensure};

use crate::{cross, shell};

const LINK_TEST: &str = "--manifest-path trng-pool/link-test/Cargo.toml";

/// Parts of the names of the soft-float routines, in their generic and their ARM spelling.
const FLOAT: [&str; 6] = ["sf3", "df3", "__float", "__fix", "__aeabi_f", "__aeabi_d"];

pub(crate) fn check() -> Result<()> {
    for features in ["--lib", "--all-features"] {
        shell::run(&mut shell::cargo(&format!(
            "clippy --locked -p trng-pool {features} -- -D warnings"
        )))?;
    }
    shell::run(&mut shell::cargo(
        "test --locked --workspace --test all nist_ring -- --ignored",
    ))?;

    shell::run(&mut shell::cargo(&format!("fmt --check {LINK_TEST}")))?;
    let lint = format!("clippy --locked --profile no-lto {LINK_TEST} -- -D warnings");
    shell::run(&mut cross::cargo(cross::CORTEX_M0, &lint)?)?;
    for target in [cross::CORTEX_M0, cross::RISCV32] {
        link(target, "", "4sha2", "7blake2s")?;
        link(target, "--features lean", "7blake2s", "4sha2")?;
    }
    Ok(())
}

/// `wanted` and `unwanted` are crates or modules, as they appear in mangled symbols.
fn link(target: &str, features: &str, wanted: &str, unwanted: &str) -> Result<()> {
    let dir = shell::root().join("target/pool-link-test");
    let build = format!("build --locked --profile no-lto {LINK_TEST} {features}");
    shell::run(cross::cargo(target, &build)?.arg("--target-dir").arg(&dir))?;
    let symbols = shell::output(
        shell::tool("nm", "apt-get install binutils")?
            .arg(dir.join(target).join("no-lto/pool-link-test")),
    )?;
    ensure!(
        symbols.contains(wanted),
        "{target} {features}: no symbol of {wanted}"
    );
    for line in symbols.lines() {
        // Mangled names end in a hash, which could spell anything.
        let float = line.contains(" __") && FLOAT.iter().any(|part| line.contains(part));
        ensure!(
            !float && !line.contains(unwanted),
            "{target} {features} links {line}"
        );
    }
    Ok(())
}
