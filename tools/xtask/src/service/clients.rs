//! The clients that others wrote, fetched and built once under `$PQLINK_CACHE`.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::cross::cached;

/// Debian 12's own curl has neither ML-KEM nor ML-DSA.
const CURL: &str = "8.23.0";

pub(super) fn curl() -> Result<PathBuf> {
    let prefix = cached(&format!("curl-{CURL}"), |prefix| {
        crate::conda::create(prefix, &[], &[format!("curl={CURL}")])
    })?;
    Ok(prefix.join("bin/curl"))
}

/// Builds `client.c` into `folder`.
pub(super) fn wolfssl(folder: &Path) -> Result<PathBuf> {
    let program = folder.join("wolfssl-client");
    crate::wolfssl::link(Path::new("tools/xtask/src/service/client.c"), &program)?;
    Ok(program)
}
