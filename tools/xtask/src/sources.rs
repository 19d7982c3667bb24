//! Other projects' sources and programs, from the registries that carry them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::{cross, shell};

/// Has cargo download a crate, for a package that is never built, and returns its folder.
pub(crate) fn of_crate(name: &str, version: &str) -> Result<PathBuf> {
    let scratch = tempfile::tempdir()?;
    let manifest = scratch.path().join("Cargo.toml");
    let text = format!(
        "[package]\nname = 'fetch'\nedition = '2024'\n[lib]\npath = 'none.rs'\n[workspace]\n\
         [dependencies]\n{name} = '={version}'\n"
    );
    fs::write(&manifest, text)?;
    let mut metadata = shell::cargo("metadata --quiet --format-version 1 --manifest-path");
    let metadata: serde_json::Value = shell::output(metadata.arg(manifest))?.parse()?;
    let mut packages = metadata["packages"].as_array().into_iter().flatten();
    let package = packages.find(|package| package["name"] == name);
    let manifest = package.and_then(|package| package["manifest_path"].as_str());
    let folder = manifest.and_then(|manifest| Path::new(manifest).parent());
    Ok(folder
        .with_context(|| format!("cargo fetched no {name}"))?
        .into())
}

/// The upstream sources of a package in this `suite` of Debian.
pub(crate) fn of_debian(suite: &str, name: &str, version: &str) -> Result<PathBuf> {
    cross::cached(&format!("{name}-{version}"), |folder| {
        let apt = Apt::new("deb-src", suite)?;
        apt.run(&["source", "--download-only", name])?;
        fs::create_dir(folder)?;
        let archive = apt.0.path().join(format!("{name}_{version}.orig.tar.xz"));
        let mut tar = shell::tool("tar", "apt-get install tar xz-utils")?;
        shell::run(
            tar.current_dir(folder)
                .args(["--strip-components=1", "-xf"])
                .arg(archive),
        )
    })
}

/// apt on the machine's mirror, for a suite that need not be the machine's own. It has a state of its
/// own, and installs nothing.
pub(crate) struct Apt(TempDir);

impl Apt {
    /// `kind` is `deb` or `deb-src`.
    pub(crate) fn new(kind: &str, suite: &str) -> Result<Self> {
        let query = ["indextargets", "--no-release-info", "--format=$(REPO_URI)"];
        let mirrors = shell::output(apt_get()?.args(query))?;
        let mirror = mirrors.lines().find(|uri| uri.ends_with("/debian/"));
        let mirror = mirror.context("apt knows no mirror of Debian")?;
        let apt = Self(tempfile::tempdir()?);
        for folder in ["lists/partial", "archives/partial", "parts"] {
            fs::create_dir_all(apt.0.path().join(folder))?;
        }
        fs::write(
            apt.0.path().join("sources.list"),
            format!("{kind} {mirror} {suite} main\n"),
        )?;
        fs::write(apt.0.path().join("status"), [])?;
        apt.run(&["update"]).map(|()| apt)
    }

    /// Unpacks a package, and all that it depends on, under `root`.
    pub(crate) fn unpack(&self, package: &str, root: &Path) -> Result<()> {
        self.run(&[
            "install",
            "--download-only",
            "--no-install-recommends",
            package,
        ])?;
        for file in fs::read_dir(self.0.path().join("archives"))? {
            let file = file?.path();
            if file.extension().is_some_and(|it| it == "deb") {
                shell::run(
                    shell::tool("dpkg", "a Debian machine")?
                        .arg("-x")
                        .arg(file)
                        .arg(root),
                )?;
            }
        }
        Ok(())
    }

    fn run(&self, args: &[&str]) -> Result<()> {
        let places = [
            ("Etc::SourceList", "sources.list"),
            ("Etc::SourceParts", "parts"),
            ("State::Lists", "lists"),
            ("State::Status", "status"),
            ("Cache", ""),
        ];
        let here = self.0.path();
        let options =
            places.map(|(key, name)| format!("-oDir::{key}={}", here.join(name).display()));
        shell::run(
            apt_get()?
                .current_dir(here)
                .args(options)
                .arg("-qq")
                .args(args),
        )
    }
}

fn apt_get() -> Result<Command> {
    shell::tool("apt-get", "a Debian machine")
}
