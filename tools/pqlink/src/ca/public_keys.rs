//! The nodes' public keys, which a renewal signs again.
//!
//! They would make the register ten times as long, and every command reads that whole. So they have
//! a file of their own, one to a line, which only grows. A key counts only by having a fingerprint
//! that is in the register, so a repeated, foreign or half-written line does no harm.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufWriter, Write};

use anyhow::{Context, Result};
use hybrid_kem::Kem;

use super::store::Store;
use crate::keyfile::{self, Key};

const FILE: &str = "register.keys";

impl Store {
    pub(super) fn keep_keys<'a>(
        &self,
        keys: impl IntoIterator<Item = (Kem, &'a [u8])>,
    ) -> Result<()> {
        let path = self.folder().join(FILE);
        let append = || {
            let mut file = BufWriter::new(File::options().append(true).create(true).open(&path)?);
            // This ends any line that a kill has cut short.
            file.write_all(b"\n")?;
            for (kem, key) in keys {
                file.write_all(&keyfile::encode(
                    Some((keyfile::PUBLIC_KEY, &kem.to_string())),
                    key,
                ))?;
            }
            file.into_inner()?.sync_all()
        };
        append().with_context(|| format!("cannot write {}", path.display()))
    }

    /// Those of the keys with these fingerprints that have been kept, by fingerprint.
    pub(super) fn find_keys(&self, wanted: &HashSet<&str>) -> Result<HashMap<String, Vec<u8>>> {
        let (path, mut found) = (self.folder().join(FILE), HashMap::new());
        let mut read = || {
            for line in crate::text::decode(File::open(&path)?).split(b'\n') {
                let key = Key::parse(&line?).and_then(Key::into_public_key);
                let key = key.ok().map(|(_, key)| (keyfile::fingerprint(&key), key));
                found.extend(key.filter(|(fingerprint, _)| wanted.contains(&**fingerprint)));
            }
            io::Result::Ok(())
        };
        if !wanted.is_empty() && path.exists() {
            read().with_context(|| format!("cannot read {}", path.display()))?;
        }
        Ok(found)
    }
}
