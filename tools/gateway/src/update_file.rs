//! A signed update on disk: a manifest, and then its image.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use hybrid_kem_device::manifest::Manifest;

/// The longest image, in mebibytes. A gateway keeps each update in memory.
pub const MAX_MIB: u64 = 256;
/// More than any manifest takes.
const MANIFEST_ROOM: u64 = 32 << 10;

/// Reads an update or a bare image.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let read = || {
        let (file, limit, mut bytes) = (
            File::open(path)?,
            (MAX_MIB << 20) + MANIFEST_ROOM,
            Vec::new(),
        );
        let fits = file.metadata()?.len() <= limit
            && file.take(limit + 1).read_to_end(&mut bytes)? as u64 <= limit;
        ensure!(fits, "it is over the limit of {MAX_MIB} MiB");
        Ok(bytes)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// The file's manifest, if what follows that is its image. The signature is not checked.
pub fn whole(file: &[u8]) -> Result<Manifest<'_>> {
    let split = Manifest::split(file).ok();
    let (manifest, image) = split
        .context("it is not an update from `pqlink update sign`, or is cut short or damaged")?;
    let (found, signed) = (image.len(), manifest.summary().size);
    ensure!(
        found == signed as usize,
        "its image has {found} bytes, and {signed} were signed"
    );
    ensure!(
        manifest.matches(image),
        "its image is not the one that was signed"
    );
    Ok(manifest)
}
