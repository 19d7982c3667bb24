//! Noticing that an issuer's folder may be an older backup, and limiting the harm.
//!
//! A backup lacks the credentials and lists that were signed after it was made. Nothing in its
//! contents shows that, but the file system does: a copy of the register is another file than the
//! one that was written. A snapshot of a whole disk escapes this test, which is why `revoke --id`
//! never relies on the register alone.

use std::fs;
use std::io;
use std::path::Path;

use anyhow::Result;

use super::store::Store;

/// After a restore, serials go on from a random place in this range. It lies above those of an
/// issuer that counted from 1, and leaves 2^30 before the readmission serials.
const RESTART: std::ops::Range<u32> = 100_000_000..1 << 30;

/// What tells this file from a copy of it. No program can set a file's change time.
#[cfg(unix)]
pub(super) fn stamp(file: &Path) -> io::Result<String> {
    use std::os::unix::fs::MetadataExt;
    let about = fs::metadata(file)?;
    Ok(format!(
        "{} {}.{:09}\n",
        about.ino(),
        about.ctime(),
        about.ctime_nsec()
    ))
}

#[cfg(not(unix))]
pub(super) fn stamp(file: &Path) -> io::Result<String> {
    let about = fs::metadata(file)?;
    Ok(format!(
        "{:?} {:?}\n",
        about.created().ok(),
        about.modified()?
    ))
}

impl Store {
    /// Records that the register may lack credentials, moves the serials away from those, and says
    /// what to do. The record is saved with the register.
    pub(super) fn suspect_restore(&mut self, evidence: &str) -> Result<()> {
        let generation = self.latest_generation();
        self.register.incomplete_through = Some(generation);
        if std::mem::replace(&mut self.suspected, true) {
            return Ok(());
        }
        let mut random = [0; 4];
        pqlink_gateway::host::generator()?.fill(&mut random)?;
        let offset = u32::from_be_bytes(random) % (RESTART.end - RESTART.start);
        self.register.next_serial = Some(RESTART.start + offset);
        let (folder, next) = (self.folder().display(), generation.saturating_add(1));
        eprintln!(
            "warning: {evidence}, so the register may lack credentials. New serials will avoid them.\n\
             If {folder} is the latest copy, there is nothing to do. If it is an older backup:\n  \
             1. Take in the latest list that your nodes have: pqlink ca revoke {folder} --merge FILE\n  \
             2. Renew every node with --generation {next}, or more if {next} has been used.\n  \
             3. Withdraw the unknown credentials: pqlink ca revoke {folder} --below-generation {next}"
        );
        Ok(())
    }

    /// The last generation in which a credential that the register lacks could still be valid.
    pub(super) fn doubtful_generation(&self) -> Option<u32> {
        let last = self.register.incomplete_through;
        last.filter(|&last| last >= self.withdrawn.min_generation)
    }
}
