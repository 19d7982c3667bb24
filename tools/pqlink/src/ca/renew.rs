//! `pqlink ca renew`.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use hybrid_kem::NodeId;
use hybrid_kem::fleet::Credential;
use jiff::Timestamp;

use super::batch::{Role, Row, parse_id};
use super::issue::{self, DAY, Origin, Request, Terms};
use super::register::{EXPIRED, Entry, VALID};
use super::store::Store;
use crate::keyfile;

#[derive(clap::Args)]
#[command(mut_arg("days", |days| days.help("Expire after this many days")))]
pub(crate) struct Args {
    /// The issuer's folder
    #[arg(value_name = "DIR")]
    ca: PathBuf,
    /// The folder that gets ID.cred for each device, and that the gateways hand out
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Renew the credentials that expire within this many days
    #[arg(long, value_name = "DAYS", default_value_t = 30, conflicts_with_all = ["all", "id"])]
    within: u32,
    /// Renew every valid credential, as for a new --generation
    #[arg(long, conflicts_with = "id")]
    all: bool,
    /// Renew this node alone, even if its credential has expired
    #[arg(long, value_name = "HEX16", value_parser = parse_id)]
    id: Vec<NodeId>,
    /// A public key, or an enrolment table (.csv), with keys that the issuer's folder lacks
    #[arg(long, value_name = "FILE", num_args = 1..)]
    keys: Vec<PathBuf>,
    #[command(flatten)]
    terms: Terms,
}

/// A device, or one of the gateways that share an id, with its credentials for its latest key.
struct Node<'a> {
    latest: &'a Entry,
    earlier: Vec<&'a Entry>,
}

pub(super) fn run(args: &Args) -> Result<()> {
    let (mut store, signer) = args.terms.open(&args.ca)?;
    for file in &args.keys {
        take_keys(&store, file)?;
    }
    let (mut requests, mut keyless) = (Vec::new(), Vec::new());
    let chosen = choose(args, &store)?;
    let mut keys = store.find_keys(&chosen.iter().map(|it| &*it.fingerprint).collect())?;
    for entry in chosen {
        ensure!(
            entry.not_after.is_none() || args.terms.last_second()?.is_some(),
            "the credential of {} expires, so give the new one's life with --days or --not-after",
            entry.id
        );
        match keys.remove(&entry.fingerprint) {
            Some(key) => requests.push(request(entry, key, &args.out)),
            None => keyless.push(entry.id),
        }
    }
    if requests.is_empty() {
        store.save_register()?;
    } else {
        let folder = &args.out;
        fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
        issue::issue_and_list(&mut store, &signer, &args.terms, &requests)?;
    }
    for request in requests.iter().filter(|it| it.row.role == Role::Gateway) {
        let file = request.out.as_deref().unwrap_or(&args.out).display();
        eprintln!("{file} is a gateway's own; copy it over that gateway's `credential`");
    }
    match requests.len() {
        0 => eprintln!("renewed nothing"),
        count => eprintln!("renewed {count}; reload the gateways, and they hand them out"),
    }
    match keyless[..] {
        [] => Ok(()),
        [first, ..] => bail!(
            "{} not renewed, the first of them {first}: the folder lacks their public keys, as when \
             an earlier release issued them. Give the keys or enrolment tables with --keys",
            keyless.len()
        ),
    }
}

/// The credentials to renew.
fn choose<'a>(args: &Args, store: &'a Store) -> Result<Vec<&'a Entry>> {
    let nodes = nodes(&store.register.credentials);
    let status = |entry: &Entry| entry.status(&store.withdrawn);
    if !args.id.is_empty() {
        let latest = nodes.iter().map(|node| node.latest);
        let named = latest.filter(|entry| args.id.contains(&entry.id));
        let named = Vec::from_iter(named.filter(|entry| [VALID, EXPIRED].contains(&status(entry))));
        for id in &args.id {
            ensure!(
                named.iter().any(|entry| entry.id == *id),
                "nothing was renewed: {id} has no credential, or its latest is revoked or withdrawn"
            );
        }
        return Ok(named);
    }
    // Letting a credential run out is one way to retire a device, so none comes back unasked.
    let expired = nodes.iter().filter(|node| status(node.latest) == EXPIRED);
    if let count @ 1.. = expired.count() {
        eprintln!("left out {count} that have expired; --id renews such a one");
    }
    let horizon = Timestamp::now().as_second().unsigned_abs() + u64::from(args.within) * DAY;
    let expires_soon =
        |entry: &Entry| status(entry) == VALID && entry.not_after.is_some_and(|it| it <= horizon);
    // A run that was killed may have recorded a renewal, and not written its file.
    let is_stranded = |node: &Node<'_>| {
        node.earlier.iter().any(|entry| expires_soon(entry))
            && serial_in(&file_for(node.latest, &args.out)) != Some(node.latest.serial)
    };
    let valid = nodes.iter().filter(|node| status(node.latest) == VALID);
    let due = valid.filter(|node| args.all || expires_soon(node.latest) || is_stranded(node));
    Ok(due.map(|node| node.latest).collect())
}

/// In the order of enrolment. A device that has been given another key is leaving its earlier one.
fn nodes(register: &[Entry]) -> Vec<Node<'_>> {
    let (mut nodes, mut places) = (Vec::<Node<'_>>::new(), HashMap::new());
    for entry in register {
        let gateway = (entry.role == Role::Gateway).then_some(&entry.fingerprint);
        let place = *places.entry((entry.id, gateway)).or_insert(nodes.len());
        match nodes.get_mut(place) {
            Some(node) => {
                node.earlier.push(node.latest);
                node.earlier
                    .retain(|it| it.fingerprint == entry.fingerprint);
                node.latest = entry;
            }
            None => nodes.push(Node {
                latest: entry,
                earlier: Vec::new(),
            }),
        }
    }
    nodes
}

fn file_for(entry: &Entry, folder: &Path) -> PathBuf {
    folder.join(match entry.role {
        Role::Gateway => format!("gateway-{}.cred", entry.fingerprint),
        Role::Device | Role::Both => format!("{}.cred", entry.id),
    })
}

fn serial_in(file: &Path) -> Option<u32> {
    let bytes = file.is_file().then(|| keyfile::read_signed(file).ok())??;
    Some(Credential::parse(&bytes).ok()?.claims().serial())
}

fn request(entry: &Entry, key: Vec<u8>, folder: &Path) -> Request {
    Request {
        row: Row {
            line: 0,
            id: entry.id,
            public_key: String::new(),
            name: entry.name.clone(),
            role: entry.role,
            recovery_id: entry.recovery_id.map(|id| id.0),
        },
        kem: entry.kem,
        key,
        out: Some(file_for(entry, folder)),
        origin: Origin::Register,
    }
}

fn take_keys(store: &Store, file: &Path) -> Result<()> {
    if !(file.extension()).is_some_and(|it| it.eq_ignore_ascii_case("csv")) {
        let (kem, key) = keyfile::read_public_key(file)?;
        return store.keep_keys([(kem, &key[..])]);
    }
    let rows = issue::read_table(file).with_context(|| format!("cannot use {}", file.display()))?;
    store.keep_keys(rows.iter().map(|(_, kem, key)| (*kem, &key[..])))
}
