//! The `pqlink` command, for the checks that talk to it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use anyhow::{Context, Result};

use crate::shell;

/// `pqlink` with these space-separated arguments, run from `directory`.
pub(crate) fn pqlink(directory: &Path, args: &str) -> Result<Command> {
    let mut command = Command::new(program()?);
    command.current_dir(directory).args(args.split_whitespace());
    Ok(command)
}

/// Where the program is. It is built from this checkout, once a run, unless `$PQLINK_BIN` names
/// a file called `pqlink` to test in its place, such as an installed one or an older release.
pub(crate) fn program() -> Result<&'static Path> {
    static PROGRAM: OnceLock<PathBuf> = OnceLock::new();
    if let Some(program) = PROGRAM.get() {
        return Ok(program);
    }
    let program = match std::env::var_os("PQLINK_BIN") {
        Some(program) => std::path::absolute(program)?,
        // With the workspace's features, the tests' build of the dependencies serves again.
        None => set_aside(&build("--locked --workspace --bins --tests")?)?,
    };
    Ok(PROGRAM.get_or_init(|| program))
}

/// Puts a program where no build in the other lane of checks replaces it.
fn set_aside(program: &Path) -> Result<PathBuf> {
    let folder = program.with_file_name("under-test");
    std::fs::create_dir_all(&folder)?;
    let draft = tempfile::tempdir_in(&folder)?;
    let (draft, copy) = (draft.path().join("pqlink"), folder.join("pqlink"));
    // A link, since a file that a forked child still has open for writing cannot be run.
    std::fs::hard_link(program, &draft)?;
    std::fs::rename(draft, &copy)?;
    Ok(copy)
}

/// Runs `cargo build` with these arguments, and returns the `pqlink` that it made.
pub(crate) fn build(args: &str) -> Result<PathBuf> {
    build_with(args, |_| {})
}

/// Like [`build`], after `prepare` has set cargo's folder or environment.
pub(crate) fn build_with(args: &str, prepare: impl FnOnce(&mut Command)) -> Result<PathBuf> {
    let mut cargo = shell::cargo(&format!(
        "build --quiet {args} --message-format json-render-diagnostics"
    ));
    prepare(&mut cargo);
    let messages = shell::output(&mut cargo)?;
    let program = messages.lines().find_map(|line| {
        let message: serde_json::Value = serde_json::from_str(line).ok()?;
        let wanted = message["target"]["name"] == "pqlink" && message["profile"]["test"] == false;
        message["executable"]
            .as_str()
            .filter(|_| wanted)
            .map(PathBuf::from)
    });
    program.context("cargo built no pqlink")
}
