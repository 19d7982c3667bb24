//! What someone who depends on pqlink relies on; docs/guides/installing.md describes each check.

mod oldest;
mod package;

use std::process::Command;

use anyhow::{Result, ensure};

pub(crate) use self::oldest::check as check_oldest;
pub(crate) use self::package::check as check_packages;
use crate::{command, conda, shell};

const LIBRARIES: [&str; 9] = [
    "fa-kyber",
    "trng-pool",
    "trng-pool-assess",
    "hybrid-kem-small",
    "hybrid-kem-crypto",
    "hybrid-kem",
    "hybrid-kem-device",
    "hybrid-kem-tls",
    "pl-drivers",
];

const CARGO_DENY: &str = "0.19.0";

/// What is too slow for CI. Run it before a release.
pub(crate) fn soak() -> Result<()> {
    package::soak()?;
    oldest::soak()
}

/// Licences, duplicates and sources. Advisories change without a commit, so they are left to
/// `cargo deny check advisories`.
pub(crate) fn check_dependencies() -> Result<()> {
    let package = format!("cargo-deny={CARGO_DENY}");
    let prefix = conda::install(&format!("cargo-deny-{CARGO_DENY}"), &[package])?;
    for args in [
        "check licenses sources bans",
        "--manifest-path hybrid-kem/c/Cargo.toml check licenses sources",
    ] {
        shell::run(
            Command::new(prefix.join("bin/cargo-deny"))
                .current_dir(shell::root())
                .arg("--locked")
                .args(args.split(' '))
                .args(["--config", "deny.toml"])
                .args(["--allow", "license-not-encountered"]),
        )?;
    }
    Ok(())
}

/// Has bash load the completion script, and complete as if Tab were pressed.
pub(crate) fn check_completions() -> Result<()> {
    const SCRIPT: &str = r#"source <("$0" completions bash)
        COMP_WORDS=(pqlink "$@") COMP_CWORD=$#
        _pqlink pqlink "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[*]}""#;
    for (typed, offered) in [
        ("gate", "gateway"),
        ("policy re", "replay"),
        ("listen --psk", "--psk-file"),
        ("completions z", "zsh"),
    ] {
        let mut bash = shell::tool("bash", "apt-get install bash")?;
        bash.args(["-c", SCRIPT]).arg(command::program()?);
        let found = shell::output(bash.args(typed.split(' ')))?;
        ensure!(found.trim() == offered, "`{typed}` completes to `{found}`");
    }
    Ok(())
}

/// Runs `pqlink demo`, whose exit status says whether the link did all that it shows.
fn demo(pqlink: &mut Command) -> Result<()> {
    let elsewhere = tempfile::tempdir()?;
    shell::run(pqlink.current_dir(&elsewhere).arg("demo"))
}
