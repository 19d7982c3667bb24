//! Pinned tools from conda-forge, kept under `$PQLINK_CACHE`.

use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::Result;

use crate::{cross, shell};

/// The folder `name`, which holds these `PACKAGE=VERSION`s and none of their dependencies.
pub(crate) fn install(name: &str, packages: &[impl AsRef<str>]) -> Result<PathBuf> {
    // Checks run side by side, and micromamba has one cache of packages.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    let prefix = cross::cache()?.join(name);
    // Written last, so that an interrupted installation is made again.
    let done = prefix.join(".installed");
    if !done.is_file() {
        shell::run(
            shell::tool("micromamba", "the installer at mamba.readthedocs.io")?
                .args(["create", "--quiet", "--yes", "--no-deps"])
                .args(["--channel", "conda-forge", "--prefix"])
                .arg(&prefix)
                .args(packages.iter().map(AsRef::as_ref))
                .stdout(std::io::stderr()),
        )?;
        std::fs::write(done, [])?;
    }
    Ok(prefix)
}
