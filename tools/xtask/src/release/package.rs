//! The crates as a stranger gets them: from their packages, and from a git URL.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::LIBRARIES;
use crate::shell;

/// Every crate has the workspace's version, and so has xtask.
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Published for the command, which depends on it.
const GATEWAY: &str = "pqlink-gateway";

/// What the front pages' examples use for their randomness.
const EXAMPLE_DEPENDENCIES: &str = r#"
getrandom = "0.4"
rand_chacha = { version = "0.10", default-features = false }
rand_core = "0.10"
"#;

/// Packs the crates, looks inside, and builds each library alone from its package.
pub(crate) fn check() -> Result<()> {
    let unpacked = pack("--no-verify")?;
    for name in LIBRARIES {
        let project = new_project(name, &format!("version = {}", json!(VERSION)), &unpacked)?;
        // A release of some dependency must not change this check's result.
        fs::copy(
            shell::root().join("Cargo.lock"),
            project.path().join("Cargo.lock"),
        )?;
        run_examples(project.path(), &unpacked.patches())?;
    }
    Ok(())
}

/// Has cargo verify the packages, builds each library from the last commit with the newest
/// dependencies, and installs the command both ways.
pub(super) fn soak() -> Result<()> {
    let unpacked = pack("")?;
    let url = format!("file://{}", shell::root().display());
    for name in LIBRARIES {
        let project = new_project(name, &format!("git = {}", json!(url)), &unpacked)?;
        run_examples(project.path(), &[])?;
    }
    let package = unpacked.of("pqlink");
    install(|cargo| cargo.arg("--path").arg(&package).args(unpacked.patches()))?;
    install(|cargo| cargo.args(["--locked", "--git", &url, "pqlink"]))
}

/// `cargo` in `directory`. All these builds share their dependencies.
fn cargo(directory: &Path, args: &str) -> Command {
    let mut command = shell::cargo(args);
    command
        .current_dir(directory)
        .env("CARGO_TARGET_DIR", target_dir())
        .env("CARGO_PROFILE_DEV_DEBUG", "false");
    command
}

fn target_dir() -> PathBuf {
    shell::root().join("target/packages")
}

/// Packs the whole workspace, and unpacks the published crates outside the checkout.
fn pack(options: &str) -> Result<Unpacked> {
    let args = format!("package --quiet --locked --workspace --allow-dirty {options}");
    shell::run(&mut cargo(shell::root(), &args))?;
    let unpacked = Unpacked(tempfile::tempdir()?);
    for name in LIBRARIES.into_iter().chain([GATEWAY, "pqlink"]) {
        let archive = target_dir().join(format!("package/{name}-{VERSION}.crate"));
        let mut tar = shell::tool("tar", "apt-get install tar")?;
        shell::run(tar.arg("-xzf").arg(archive).current_dir(&unpacked.0))?;
        inspect(&unpacked.of(name)).with_context(|| format!("in the package of {name}"))?;
    }
    Ok(unpacked)
}

struct Unpacked(tempfile::TempDir);

impl Unpacked {
    fn of(&self, name: &str) -> PathBuf {
        self.0.path().join(format!("{name}-{VERSION}"))
    }

    /// Arguments that make the packages stand in for the registry's.
    fn patches(&self) -> Vec<String> {
        let patch = |name| {
            format!(
                "--config=patch.crates-io.{name}.path={}",
                json!(self.of(name))
            )
        };
        LIBRARIES.into_iter().chain([GATEWAY]).map(patch).collect()
    }
}

fn inspect(package: &Path) -> Result<()> {
    for licence in ["LICENSE-APACHE", "LICENSE-MIT"] {
        let text = fs::read(package.join(licence)).context(licence)?;
        let ours = fs::read(shell::root().join(licence))?;
        ensure!(text == ours, "{licence} is not the project's");
    }
    let readme = fs::read_to_string(package.join("README.md")).context("README.md")?;
    for link in readme.split("](").skip(1) {
        let target = link.split([')', '#']).next().unwrap_or_default();
        ensure!(
            !target.starts_with("..") && package.join(target).exists() || target.contains("://"),
            "README.md links to {target}, which is not there"
        );
    }
    Ok(())
}

/// A project that depends on one library alone, and has that library's front page as its own.
fn new_project(name: &str, source: &str, unpacked: &Unpacked) -> Result<tempfile::TempDir> {
    let library = fs::read_to_string(unpacked.of(name).join("src/lib.rs"))?;
    let lines = library.lines().filter(|line| line.starts_with("//!"));
    let mut page: String = lines.flat_map(|line| [line, "\n"]).collect();
    if page.is_empty() {
        let readme = fs::read_to_string(unpacked.of(name).join("README.md"))?;
        page = format!("#![doc = {readme:?}]");
    }
    let project = tempfile::tempdir()?;
    let manifest = format!(
        "[package]\nname = \"uses-{name}\"\nedition = \"2024\"\n\
         [lib]\npath = \"lib.rs\"\n\
         [dependencies]\n{name} = {{ {source} }}\n\
         [dev-dependencies]{EXAMPLE_DEPENDENCIES}"
    );
    fs::write(project.path().join("Cargo.toml"), manifest)?;
    fs::write(project.path().join("lib.rs"), page)?;
    Ok(project)
}

fn run_examples(project: &Path, options: &[String]) -> Result<()> {
    // A plain build comes first, since the examples' dependencies might lend a missing feature.
    shell::run(cargo(project, "build --quiet").args(options))?;
    let report = shell::output(cargo(project, "test --quiet --doc").args(options))?;
    let result = report.lines().find(|line| line.starts_with("test result"));
    let result = result.filter(|line| !line.contains(" 0 passed"));
    eprintln!("{}", result.context("the front page has no example")?);
    Ok(())
}

fn install(source: impl FnOnce(&mut Command) -> &mut Command) -> Result<()> {
    let root = tempfile::tempdir()?;
    shell::run(source(&mut cargo(root.path(), "install --debug --root .")))?;
    super::demo(&mut Command::new(root.path().join("bin/pqlink")))
}
