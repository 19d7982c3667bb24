//! The released `pqlink`, built once from this repository's history.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::{command, cross, shell};

const COMMIT: &str = "a78d926";

/// Where the released program is, under `$PQLINK_CACHE`.
pub(crate) fn program() -> Result<PathBuf> {
    let folder = cross::cache()?.join(format!("released-{COMMIT}"));
    fs::create_dir_all(&folder)?;
    // Several checkouts may share one cache.
    let lock = File::create(folder.join("lock"))?;
    lock.lock()?;
    let program = folder.join("pqlink");
    if !program.is_file() {
        let source = tempfile::tempdir_in(&folder)?;
        export(source.path())?;
        // A rename is whole, so an interrupted build leaves nothing to be taken for the program.
        let staged = folder.join("pqlink.new");
        fs::copy(compile(source.path())?, &staged)?;
        fs::rename(staged, &program)?;
    }
    Ok(program)
}

/// Writes the release's sources into `folder`.
pub(crate) fn export(folder: &Path) -> Result<()> {
    let archive = folder.join("source.tar");
    let mut git = shell::tool("git", "apt-get install git")?;
    git.args(["archive", COMMIT, "--output"]).arg(&archive);
    ensure!(
        git.stdin(Stdio::null()).status()?.success(),
        "this checkout lacks commit {COMMIT}, the release; clone the repository with its \
         history, or run: git fetch --unshallow"
    );
    let mut tar = shell::tool("tar", "apt-get install tar")?;
    shell::run(tar.arg("-xmf").arg(&archive).current_dir(folder))
}

/// Builds with this workspace's intermediate files, so that each dependency that still has the
/// release's version and features is not compiled again.
fn compile(source: &Path) -> Result<PathBuf> {
    let metadata = |folder| -> Result<Value> {
        let mut cargo = shell::cargo("metadata --no-deps --format-version 1");
        let json = shell::output(cargo.current_dir(folder))?;
        Ok(serde_json::from_str(&json)?)
    };
    let (ours, released) = (metadata(shell::root())?, metadata(source)?);
    // Naming one small test selects the features that `cargo test --workspace` does.
    let mut args = "--locked --workspace --test completions".to_owned();
    // Cargo names a member's files by its relative path and its profile, so the release's crates
    // would be taken for this checkout's. A profile of their own keeps them apart.
    for member in released["packages"].as_array().context("no members")? {
        let name = member["name"].as_str().context("a member has no name")?;
        args += &format!(" --config profile.dev.package.{name}.codegen-units=61");
    }
    let shared = ours["build_directory"].as_str();
    let shared = shared.context("cargo names no build directory")?;
    command::build_with(&args, |cargo| {
        cargo
            .current_dir(source)
            .env("CARGO_BUILD_BUILD_DIR", shared)
            .env("CARGO_TARGET_DIR", source.join("target"));
    })
}
