//! Finding and running other programs.

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// The root of the checkout.
pub(crate) fn root() -> &'static Path {
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    here.ancestors().nth(2).expect("xtask lives in tools/xtask")
}

/// `cargo` with these space-separated arguments, run from the root.
pub(crate) fn cargo(args: &str) -> Command {
    cargo_at(std::env::var_os("CARGO").unwrap_or("cargo".into()), args)
}

/// Like [`cargo`], with another toolchain's program.
pub(crate) fn cargo_at(program: impl AsRef<OsStr>, args: &str) -> Command {
    let mut command = Command::new(program);
    command.current_dir(root()).args(args.split_whitespace());
    // `cargo run` describes xtask in these. Some build scripts, `ring`'s among them, watch them,
    // and would compile their C again whenever a build here follows one from the shell.
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(&name);
        }
    }
    command
}

/// Like [`cargo`], for a host package outside the workspace. It builds in the workspace's target
/// directory, where the dependencies that they have in common already are.
pub(crate) fn cargo_outside(args: &str) -> Command {
    let mut command = cargo(args);
    if std::env::var_os("CARGO_TARGET_DIR").is_none() {
        command.env("CARGO_TARGET_DIR", root().join("target"));
    }
    command
}

/// A program from `PATH`, run from the root; `install` tells the user how to get it.
pub(crate) fn tool(name: &str, install: &str) -> Result<Command> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = std::env::split_paths(&path).any(|dir| dir.join(name).is_file());
    ensure!(found, "`{name}` is not on PATH; get it with: {install}");
    let mut command = Command::new(name);
    command.current_dir(root());
    Ok(command)
}

pub(crate) fn run(command: &mut Command) -> Result<()> {
    let status = command
        .status()
        .with_context(|| format!("cannot start {command:?}"))?;
    ensure!(status.success(), "{command:?} ended with {status}");
    Ok(())
}

/// Runs a command and returns its standard output.
pub(crate) fn output(command: &mut Command) -> Result<String> {
    let output = command
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("cannot start {command:?}"))?;
    let text = String::from_utf8_lossy(&output.stdout).into_owned();
    ensure!(
        output.status.success(),
        "{command:?} ended with {}\n{text}",
        output.status
    );
    Ok(text)
}
