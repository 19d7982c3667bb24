//! `pqlink ca revoke`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use hybrid_kem::NodeId;

use super::batch::parse_id;
use super::register::Entry;
use super::store::Store;
use crate::keyfile;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true).multiple(true))]
pub(crate) struct Args {
    /// The issuer's folder
    #[arg(value_name = "DIR")]
    ca: PathBuf,
    /// A node: every credential for this id, and its recovery ids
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
}

pub(super) fn run(args: &Args) -> Result<()> {
    let (mut store, signer) = Store::open_to_sign(&args.ca)?;
    let (issued, mut list) = (&store.register.credentials, store.withdrawn.clone());
    // A typing mistake must not pass for a revocation.
    let find = |what: String, wanted: &dyn Fn(&Entry) -> bool| {
        let found: Vec<_> = issued.iter().filter(|entry| wanted(entry)).collect();
        ensure!(
            !found.is_empty(),
            "nothing was revoked: no credential has {what}"
        );
        Ok(found)
    };
    for &id in &args.id {
        for entry in find(format!("the id {id}"), &|entry| entry.id == id)? {
            list.serials.insert(entry.serial);
            list.ids
                .extend(entry.recovery_id.map(|recovery| recovery.0));
        }
    }
    for file in &args.public_key {
        let fingerprint = keyfile::fingerprint(&super::item::read_public_key(file)?.1);
        let what = format!("the key in {}", file.display());
        let found = find(what, &|entry| entry.fingerprint == fingerprint)?;
        list.serials.extend(found.iter().map(|entry| entry.serial));
    }
    for &serial in &args.serial {
        find(format!("serial {serial}"), &|entry| entry.serial == serial)?;
        list.serials.insert(serial);
    }
    list.ids.extend(&args.deny_id);
    if let Some(generation) = args.below_generation {
        let what = format!("generation {generation} or later");
        find(what, &|entry| entry.generation >= generation)?;
        list.min_generation = list.min_generation.max(generation);
    }

    if list == store.withdrawn {
        eprintln!(
            "already revoked: version {} of the list stands",
            list.version
        );
        return Ok(());
    }
    let before = std::mem::replace(&mut store.withdrawn, list);
    store.publish(&signer.key)?;
    let changed = |entry: &&Entry| entry.status(&before) != entry.status(&store.withdrawn);
    super::report::print_table(store.register.credentials.iter().filter(changed), &store)?;
    eprintln!(
        "wrote version {} of {}; it takes effect at each gateway and device that loads it",
        store.withdrawn.version,
        store.list_path().display()
    );
    Ok(())
}
