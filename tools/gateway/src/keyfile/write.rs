//! Writing a file so that it is either whole or absent.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::Access;

/// Writes a file that must not exist yet. A kill or a full disk leaves it whole or absent.
pub fn create(path: &Path, bytes: &[u8], access: Access) -> Result<()> {
    ensure_absent(path)?;
    write_through(path, bytes, access, |file| file.persist_noclobber(path))
}

/// Replaces a file, or makes it. A kill or a full disk leaves the old contents or the new.
pub fn replace(path: &Path, bytes: &[u8], access: Access) -> Result<()> {
    // If the name is a link, say to the list that a gateway reads, it is the target that must change.
    let target = path.is_symlink().then(|| fs::canonicalize(path).ok());
    let path = target.as_ref().and_then(Option::as_deref).unwrap_or(path);
    write_through(path, bytes, access, |file| file.persist(path))
}

/// Fails if anything has this name.
pub fn ensure_absent(path: &Path) -> Result<()> {
    ensure!(
        path.symlink_metadata().is_err(),
        "{} exists, and is never overwritten",
        path.display()
    );
    Ok(())
}

/// Writes `bytes` to a temporary file beside `path`, and has `publish` give it its name.
pub fn write_through(
    path: &Path,
    bytes: &[u8],
    access: Access,
    publish: impl FnOnce(tempfile::NamedTempFile) -> Result<File, tempfile::PersistError>,
) -> Result<()> {
    let folder = path
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."));
    let write = || -> std::io::Result<()> {
        // A temporary file is private to its owner unless told otherwise.
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        if access == Access::Public {
            builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644));
        }
        let mut file = builder.tempfile_in(folder)?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        publish(file)?;
        #[cfg(unix)]
        File::open(folder)?.sync_all()?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
