//! Pinned tools from conda-forge, kept under `$PQLINK_CACHE`.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::Result;

use crate::{cross, shell};

/// The folder `name`, which holds these `PACKAGE=VERSION`s and none of their dependencies.
pub(crate) fn install(name: &str, packages: &[impl AsRef<str>]) -> Result<PathBuf> {
    let prefix = cross::cache()?.join(name);
    // Written last, so that an interrupted installation is made again.
    let done = prefix.join(".installed");
    if !done.is_file() {
        create(&prefix, &["--no-deps"], packages)?;
        std::fs::write(done, [])?;
    }
    Ok(prefix)
}

/// Has micromamba put `packages` into `prefix`, from conda-forge alone.
pub(crate) fn create(prefix: &Path, options: &[&str], packages: &[impl AsRef<str>]) -> Result<()> {
    // Checks run side by side, and micromamba has one cache of packages.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    shell::run(
        shell::tool("micromamba", "the installer at mamba.readthedocs.io")?
            .args(["create", "--quiet", "--yes", "--override-channels"])
            .args(options)
            .args(["--channel", "conda-forge", "--prefix"])
            .arg(prefix)
            .args(packages.iter().map(AsRef::as_ref))
            .stdout(std::io::stderr()),
    )
}
