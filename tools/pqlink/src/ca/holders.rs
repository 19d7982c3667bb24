//! The rules on who may hold a key or an id.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, bail, ensure};
use hybrid_kem::NodeId;

use super::batch::Role;
use super::register::{Entry, VALID};
use super::store::Store;
use crate::spelled::Spelled;

/// Whose each key and id is.
#[derive(Default)]
pub(super) struct Holders {
    /// By fingerprint: the id, and whether any credential for the key has escaped revocation.
    keys: HashMap<String, (NodeId, bool)>,
    /// For a recovery id its device, and for any other id `None`.
    ids: HashMap<NodeId, Option<NodeId>>,
    /// Each id's valid credentials, by their keys' fingerprints: the latest serial, and its role.
    valid: HashMap<NodeId, BTreeMap<String, (u32, Role)>>,
}

impl Holders {
    pub(super) fn note(&mut self, entry: &Entry, store: &Store) {
        let holder = self.keys.entry(entry.fingerprint.clone());
        holder.or_insert((entry.id, false)).1 |= !store.withdrawn.serials.contains(&entry.serial);
        self.ids.insert(entry.id, None);
        self.ids.extend(
            entry
                .recovery_id
                .map(|recovery| (recovery.0, Some(entry.id))),
        );
        if entry.status(&store.withdrawn) == VALID {
            let keys = self.valid.entry(entry.id).or_default();
            keys.insert(entry.fingerprint.clone(), (entry.serial, entry.role));
        }
    }

    /// Two devices with one id could each pose as the other. Gateways share theirs on purpose.
    pub(super) fn check_sole_key(&self, entry: &Entry) -> Result<()> {
        let keys = self.valid.get(&entry.id);
        let is_renewal = |keys: &&BTreeMap<_, _>| keys.contains_key(&entry.fingerprint);
        let mut others = keys.filter(|it| !is_renewal(it)).into_iter().flatten();
        match others.find(|(_, (_, role))| [*role, entry.role] != [Role::Gateway; 2]) {
            Some((_, (serial, _))) => bail!(
                "{} has another key, under serial {serial}: check the id, revoke that \
                 credential, or give --another-key",
                entry.id
            ),
            None => Ok(()),
        }
    }

    pub(super) fn check(&self, entry: &Entry, store: &Store) -> Result<()> {
        let (id, recovery) = (entry.id, entry.recovery_id.map(|recovery| recovery.0));
        match self.keys.get(&entry.fingerprint) {
            Some((_, false)) => bail!("this key was revoked; make a new one"),
            Some(&(other, _)) if other != id => bail!(
                "{other} has the same key: check the file, and the devices' random generators"
            ),
            _ => {}
        }
        if let Some(Some(device)) = self.ids.get(&id) {
            bail!("{id} is the recovery id of {device}");
        } else if let Some(recovery) = recovery {
            let free = self
                .ids
                .get(&recovery)
                .is_none_or(|&device| device == Some(id));
            ensure!(
                free && recovery != id,
                "the recovery id {recovery} is in use"
            );
        }
        let barred = store.register.barred.contains(&Spelled(id));
        let mut ids = (!barred).then_some(id).into_iter().chain(recovery);
        if let Some(id) = ids.find(|id| store.withdrawn.ids.contains(id)) {
            bail!("the id {id} is denied for good; choose another");
        }
        match store.doubtful_generation() {
            Some(last) if barred && entry.generation <= last => bail!(
                "{id} was revoked, and a restore may have hidden a credential that would get back \
                 in with it. If this folder is the latest copy, give --register-complete. If not, \
                 issue this and every other node a credential with --generation {next}, then revoke \
                 --below-generation {next}",
                next = last.saturating_add(1)
            ),
            _ => Ok(()),
        }
    }
}
