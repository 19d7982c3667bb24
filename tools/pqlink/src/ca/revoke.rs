//! `pqlink ca revoke`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hybrid_kem::NodeId;

use super::batch::Role;
use super::parse_id;
use super::register::{Entry, VALID};
use super::store::Store;
use crate::keyfile;
use crate::signing_key::Passphrase;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true).multiple(true))]
pub(crate) struct Args {
    /// The issuer's folder
    #[arg(value_name = "DIR")]
    ca: PathBuf,
    /// A node, until it is enrolled with a new key: its id, every credential for it, and its
    /// recovery ids
    #[arg(long, value_name = "HEX16", group = "what", value_parser = parse_id)]
    id: Vec<NodeId>,
    /// Every credential for this key: one gateway among several that share an id
    #[arg(long, value_name = "FILE", group = "what")]
    public_key: Vec<PathBuf>,
    /// One credential, such as one that a renewal has replaced
    #[arg(long, value_name = "N", group = "what")]
    serial: Vec<u32>,
    /// An id under every pattern and for good, even if this issuer never saw it
    #[arg(long, value_name = "HEX16", group = "what", value_parser = parse_id)]
    deny_id: Vec<NodeId>,
    /// Every credential of a generation below N
    #[arg(long, value_name = "N", group = "what")]
    below_generation: Option<u32>,
    /// All that another list of this issuer's denies, after the folder was restored from a backup
    #[arg(long, value_name = "FILE", group = "what")]
    merge: Vec<PathBuf>,
    #[command(flatten)]
    passphrase: Passphrase,
}

pub(super) fn run(args: &Args) -> Result<()> {
    let (mut store, signer) = Store::open_to_sign(&args.ca, &args.passphrase)?;
    let before = store.withdrawn.clone();
    let merged = merge_all(&mut store, &args.merge)?;
    apply(args, &mut store).context("nothing was revoked")?;
    store.readmit();
    if store.withdrawn == before && !merged {
        store.save_register()?;
        eprintln!(
            "already revoked: version {} of the list stands",
            before.version
        );
        return Ok(());
    }
    store.publish(&signer.key)?;
    let changed = |entry: &&Entry| entry.status(&before) != entry.status(&store.withdrawn);
    super::report::print_table(store.register.credentials.iter().filter(changed), &store)?;
    store.announce_list();
    Ok(())
}

fn apply(args: &Args, store: &mut Store) -> Result<()> {
    for &id in &args.id {
        let what = format!("the id {id}; --deny-id keeps out an id that the register lacks");
        let found = find(store, &what, |entry| entry.id == id)?;
        let recovery_ids = found.iter().filter_map(|entry| entry.recovery_id);
        store.withdrawn.ids.extend(recovery_ids.map(|id| id.0));
        bar(store, id);
    }
    for file in &args.public_key {
        revoke_key(store, file)?;
    }
    for &serial in &args.serial {
        find(store, &format!("serial {serial}"), |entry| {
            entry.serial == serial
        })?;
        store.withdrawn.serials.insert(serial);
    }
    for &id in &args.deny_id {
        bar(store, id);
        store.register.barred.retain(|barred| barred.0 != id);
    }
    if let Some(generation) = args.below_generation {
        let what = format!("generation {generation} or later");
        find(store, &what, |entry| entry.generation >= generation)?;
        store.withdrawn.min_generation = store.withdrawn.min_generation.max(generation);
    }
    Ok(())
}

/// Fails if there is no such credential, since a typing mistake must not pass for a revocation.
fn find(store: &Store, what: &str, wanted: impl Fn(&Entry) -> bool) -> Result<Vec<Entry>> {
    let entries = store.register.credentials.iter();
    let found = Vec::from_iter(entries.filter(|entry| wanted(entry)).cloned());
    ensure!(!found.is_empty(), "no credential has {what}");
    Ok(found)
}

/// Lists an id and its known serials. The id keeps out any serial that a restore has hidden, and
/// the serials keep the old key out once the id is enrolled again.
fn bar(store: &mut Store, id: NodeId) {
    let entries = store
        .register
        .credentials
        .iter()
        .filter(|entry| entry.id == id);
    store
        .withdrawn
        .serials
        .extend(entries.map(|entry| entry.serial));
    // An id that is denied for good stays so.
    if store.withdrawn.ids.insert(id) {
        store.register.barred.insert(crate::spelled::Spelled(id));
    }
}

fn revoke_key(store: &mut Store, file: &Path) -> Result<()> {
    let fingerprint = keyfile::fingerprint(&keyfile::read_public_key(file)?.1);
    let what = format!("the key in {}", file.display());
    let found = find(store, &what, |entry| entry.fingerprint == fingerprint)?;
    store
        .withdrawn
        .serials
        .extend(found.iter().map(|entry| entry.serial));
    let Some(generation) = store.doubtful_generation() else {
        return Ok(());
    };
    // A list cannot name a key. It can name the id, unless other nodes may be using that.
    let id = found[0].id;
    let mut entries = store
        .register
        .credentials
        .iter()
        .filter(|entry| entry.id == id);
    if entries.all(|entry| entry.role == Role::Device && entry.status(&store.withdrawn) != VALID) {
        bar(store, id);
    } else {
        eprintln!(
            "warning: if this folder is an older backup, a later credential for {what} still gets \
             in. Renew the other nodes with --generation {next}, then revoke --below-generation {next}",
            next = generation.saturating_add(1)
        );
    }
    Ok(())
}

/// Returns whether any of the lists was news. A node that holds such a list needs a later one.
fn merge_all(store: &mut Store, files: &[PathBuf]) -> Result<bool> {
    files
        .iter()
        .try_fold(false, |news, file| Ok(merge(store, file)? | news))
}

fn merge(store: &mut Store, file: &Path) -> Result<bool> {
    let (ours, theirs) = (
        keyfile::read_signed(&store.list_path())?,
        keyfile::read_signed(file)?,
    );
    let other = store.verified(&theirs);
    let other = other.with_context(|| format!("cannot use {}", file.display()))?;
    if ours == theirs || store.verified(&ours)?.check_succeeds(&other).is_ok() {
        return Ok(false);
    }
    let list = &mut store.withdrawn;
    list.version = list.version.max(other.version());
    list.min_generation = list.min_generation.max(other.min_generation());
    list.serials.extend(other.serials());
    for id in other.ids() {
        let mut entries = store.register.credentials.iter();
        if entries.any(|entry| entry.id == id) {
            bar(store, id);
        } else {
            store.withdrawn.ids.insert(id);
        }
    }
    store.suspect_restore(&format!(
        "{} was signed from another copy of this folder",
        file.display()
    ))?;
    Ok(true)
}
