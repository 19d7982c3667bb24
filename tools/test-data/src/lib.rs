//! Finds the outside data that the conformance tests read: NIST's answers and real traffic.

use std::path::{Path, PathBuf};

/// A file or folder under `$PQLINK_DATA`, which is `../shared/data` by default. A relative value
/// counts from the root of the checkout, wherever cargo runs the test.
pub fn path(name: &str) -> PathBuf {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let data = std::env::var_os("PQLINK_DATA").unwrap_or("../shared/data".into());
    root.join(data).join(name)
}
