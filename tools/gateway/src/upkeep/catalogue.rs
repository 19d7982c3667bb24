//! The renewed credentials and the signed updates that a gateway has to offer.
//!
//! A file that cannot be used is left out with a warning, since it may be half copied, and must not
//! keep a new revocation list from being loaded.

use std::collections::BTreeMap;
use std::fs;
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hybrid_kem::NodeId;
use hybrid_kem::fleet::Credential;
use hybrid_kem_device::manifest::{Manifest, Summary, UpdateId};
use hybrid_kem_device::wire::{Held, Holdings};
use tracing::warn;

use super::audience::Audience;
use crate::{file, keyfile, update_file};

#[derive(Default)]
pub(crate) struct Catalogue {
    /// A fleet's credentials would fill memory, so each is read again when it is wanted.
    credentials: BTreeMap<NodeId, Vec<(Held, PathBuf)>>,
    /// The highest version first.
    updates: Vec<Update>,
}

pub(super) struct Update {
    file: Vec<u8>,
    manifest_len: usize,
    id: UpdateId,
    audience: Audience,
}

impl Catalogue {
    pub(crate) fn add_credentials(&mut self, folder: &Path) -> Result<()> {
        let files = files_in(folder)?.into_iter();
        for path in files.filter(|path| {
            path.extension()
                .is_some_and(|it| it.eq_ignore_ascii_case("cred"))
        }) {
            let read = keyfile::read_signed(&path).and_then(|bytes| {
                let credential = Credential::parse(&bytes)?;
                Ok((credential.claims().id(), Held::from(&credential)))
            });
            match read {
                Ok((id, held)) => self.credentials.entry(id).or_default().push((held, path)),
                Err(error) => warn!(?path, "the credential is not offered: {error:#}"),
            }
        }
        Ok(())
    }

    pub(crate) fn add_updates(&mut self, folder: &Path, table: &file::Updates) -> Result<()> {
        let (everyone, files) = (
            Audience::new(table.ids.as_deref(), table.percent)?,
            files_in(folder)?,
        );
        let mut audiences = BTreeMap::new();
        for rollout in &table.rollout {
            let path = folder.join(&rollout.file);
            // Otherwise a slip in the name would offer the file to every device.
            ensure!(
                files.contains(&path),
                "there is no {} for its [[updates.rollout]]",
                path.display()
            );
            audiences.insert(
                path,
                Audience::new(rollout.ids.as_deref(), rollout.percent)?,
            );
        }
        for path in files {
            let read = update_file::read(&path).and_then(|file| {
                let manifest = update_file::whole(&file)?;
                Ok(Update {
                    manifest_len: manifest.as_bytes().len(),
                    id: manifest.summary().id(),
                    audience: audiences.get(&path).unwrap_or(&everyone).clone(),
                    file,
                })
            });
            match read {
                Ok(update) => self.updates.push(update),
                Err(error) => warn!(?path, "the update is not offered: {error:#}"),
            }
        }
        self.updates
            .sort_by_key(|it| std::cmp::Reverse(it.id.version));
        Ok(())
    }

    /// The newest credential for the device, if that is newer than its own.
    pub(super) fn credential_for(&self, peer: NodeId, mut holdings: Holdings) -> Option<Vec<u8>> {
        let mut newest = None;
        for (held, path) in self.credentials.get(&peer)? {
            if holdings.wants_credential(*held) {
                (holdings.credential, newest) = (*held, Some(path));
            }
        }
        let read = keyfile::read_signed(newest?);
        read.inspect_err(|error| warn!(%peer, "no renewal: {error:#}"))
            .ok()
    }

    /// The updates for the device, the highest version first.
    pub(super) fn updates_for(&self, peer: NodeId) -> impl Iterator<Item = (Summary<'_>, &Update)> {
        let updates = self
            .updates
            .iter()
            .filter(move |it| it.audience.includes(peer));
        updates.filter_map(|it| Some((Manifest::parse(it.manifest()).ok()?.summary(), it)))
    }

    /// A device says nothing of an update for another product, so a misspelt name shows only here.
    pub(super) fn log(&self) {
        for update in self
            .updates
            .iter()
            .flat_map(|it| Manifest::parse(it.manifest()))
        {
            let Summary {
                product, version, ..
            } = update.summary();
            tracing::info!(product, version, "an update is on offer");
        }
    }

    pub(super) fn image(&self, peer: NodeId, id: UpdateId) -> Option<&[u8]> {
        let update = (self.updates.iter()).find(|it| it.id == id && it.audience.includes(peer))?;
        update.file.get(update.manifest_len..)
    }

    /// Changes when what the device would be offered does.
    pub(super) fn hash_for(&self, peer: NodeId, hasher: &mut impl Hasher) {
        for (held, _) in self.credentials.get(&peer).into_iter().flatten() {
            (held.issuer.to_bytes(), held.serial).hash(hasher);
        }
        let updates = self.updates.iter().filter(|it| it.audience.includes(peer));
        updates.for_each(|it| (it.id, it.manifest().last_chunk::<256>()).hash(hasher));
    }
}

impl Update {
    pub(super) fn manifest(&self) -> &[u8] {
        &self.file[..self.manifest_len]
    }
}

/// In order of name, without the hidden ones, which are what editors and copiers leave.
fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
    let entries = entries.with_context(|| format!("cannot read {}", folder.display()))?;
    let shown = entries
        .iter()
        .filter(|it| !it.file_name().as_encoded_bytes().starts_with(b"."));
    let mut files = Vec::from_iter(shown.map(|it| it.path()).filter(|path| path.is_file()));
    files.sort();
    Ok(files)
}
