//! `pqlink ca issue` and `enrol`.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use hybrid_kem::fleet::{self, CREDENTIAL_LEN, Claims, Credential};
use hybrid_kem::{Kem, NodeId};
use jiff::Timestamp;
use jiff::civil::Date;
use zeroize::Zeroizing;

use super::batch::{self, Role, Row};
use super::holders::Holders;
use super::item::public_key_in_cell;
use super::register::Entry;
use super::store::{Signer, Store};
use crate::keyfile::{self, Access, replace};
use crate::signing_key::Passphrase;
use crate::spelled::Spelled;

/// Room for 100,000 keys in hex.
const MAX_CSV_MIB: u64 = 256;
pub(super) const DAY: u64 = 86_400;

#[derive(clap::Args)]
pub(crate) struct One {
    /// The issuer's folder
    #[arg(value_name = "DIR")]
    ca: PathBuf,
    /// The node's id, or its MAC address
    #[arg(long, value_name = "HEX16", value_parser = batch::parse_id)]
    id: NodeId,
    /// Its public key: a .pub file, PEM or DER, or the bytes or hex digits that the device put out
    #[arg(long, value_name = "FILE")]
    public_key: PathBuf,
    /// The credential to write. Only this node's earlier credential there is replaced
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// device (dials), gateway (accepts) or both
    #[arg(long, default_value_t)]
    role: Role,
    /// A note for `pqlink ca list`
    #[arg(long, value_parser = batch::parse_name)]
    name: Option<String>,
    /// The id of the device's recovery key set, which is then revoked with it
    #[arg(long, value_name = "HEX16", value_parser = batch::parse_id)]
    recovery_id: Option<NodeId>,
    #[command(flatten)]
    terms: Terms,
    /// Give a device another key while its earlier one is still valid, so that the two overlap
    #[arg(long)]
    another_key: bool,
}

#[derive(clap::Args)]
pub(crate) struct Many {
    /// The issuer's folder
    #[arg(value_name = "DIR")]
    ca: PathBuf,
    /// Columns: id, public_key (hex digits or a file), and any of name, role and recovery_id
    #[arg(value_name = "FILE.csv")]
    file: PathBuf,
    /// The folder that gets ID.cred for each row
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    terms: Terms,
    /// Give a device another key while its earlier one is still valid, so that the two overlap
    #[arg(long)]
    another_key: bool,
}

#[derive(clap::Args)]
pub(super) struct Terms {
    /// Expire after this many days [default: never]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=36_525))]
    days: Option<u32>,
    /// Expire at the end of this day, in UTC
    #[arg(long, value_name = "YYYY-MM-DD", conflicts_with = "days")]
    not_after: Option<Date>,
    /// The generation, by which many credentials can be withdrawn at once [default: the latest]
    #[arg(long, value_name = "N")]
    generation: Option<u32>,
    /// Vouch that this folder, though it was copied or moved, knows every credential ever issued
    #[arg(long)]
    register_complete: bool,
    #[command(flatten)]
    passphrase: Passphrase,
}

pub(super) struct Request {
    pub(super) row: Row,
    pub(super) kem: Kem,
    pub(super) key: Vec<u8>,
    /// The file for the credential, unless it goes straight to a device.
    pub(super) out: Option<PathBuf>,
    pub(super) origin: Origin,
}

/// Where a request's key comes from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    /// From the operator, who may have allowed the id a second key.
    Given { another_key: bool },
    /// It is a renewal.
    Register,
}

pub(super) fn one(args: &One) -> Result<()> {
    let (kem, key) = keyfile::read_public_key(&args.public_key)?;
    let row = Row {
        line: 0,
        id: args.id,
        public_key: String::new(),
        name: args.name.clone().unwrap_or_default(),
        role: args.role,
        recovery_id: args.recovery_id,
    };
    let request = Request {
        row,
        kem,
        key,
        out: Some(args.out.clone()),
        origin: Origin::Given {
            another_key: args.another_key,
        },
    };
    let (mut store, signer) = args.terms.open(&args.ca)?;
    issue_and_list(&mut store, &signer, &args.terms, &[request])
}

pub(super) fn many(args: &Many) -> Result<()> {
    let request = |(row, kem, key): (Row, _, _)| Request {
        out: Some(args.out.join(format!("{}.cred", row.id))),
        row,
        kem,
        key,
        origin: Origin::Given {
            another_key: args.another_key,
        },
    };
    let rows = read_table(&args.file);
    let rows = rows.with_context(|| format!("cannot enrol from {}", args.file.display()))?;
    let requests = Vec::from_iter(rows.into_iter().map(request));
    fs::create_dir_all(&args.out).with_context(|| format!("cannot make {}", args.out.display()))?;
    let (mut store, signer) = args.terms.open(&args.ca)?;
    issue_and_list(&mut store, &signer, &args.terms, &requests)
}

/// Each row of an enrolment table, with its public key.
pub(super) fn read_table(file: &Path) -> Result<Vec<(Row, Kem, Vec<u8>)>> {
    let text = crate::text::read(file, MAX_CSV_MIB)?;
    let folder = file.parent().unwrap_or(Path::new(""));
    let with_key = |row: Row| {
        ensure!(
            !keyfile::holds_a_key(&row.name),
            "line {}: the name looks like a key",
            row.line
        );
        let (kem, key) = public_key_in_cell(&row.public_key, folder)
            .with_context(|| format!("line {}", row.line))?;
        Ok((row, kem, key))
    };
    batch::parse(&text)?.into_iter().map(with_key).collect()
}

impl Terms {
    /// Opens an issuer's folder in order to sign under these terms.
    pub(super) fn open(&self, folder: &Path) -> Result<(Store, Signer)> {
        self.last_second()?;
        let (mut store, signer) = Store::open_to_sign(folder, &self.passphrase)?;
        if self.register_complete {
            store.register.incomplete_through = None;
            store.register.next_serial = None;
        }
        Ok((store, signer))
    }

    pub(super) fn last_second(&self) -> Result<Option<u64>> {
        let now = Timestamp::now().as_second().unsigned_abs();
        let Some(date) = self.not_after else {
            return Ok(self.days.map(|days| now + u64::from(days) * DAY));
        };
        let midnight = date.duration_since(Date::constant(1970, 1, 1)).as_secs();
        let last = u64::try_from(midnight).map_or(0, |midnight| midnight + DAY - 1);
        ensure!(last >= now, "{date} has passed");
        Ok(Some(last))
    }
}

pub(super) fn issue_and_list(
    store: &mut Store,
    signer: &Signer,
    terms: &Terms,
    requests: &[Request],
) -> Result<()> {
    let first = store.register.credentials.len();
    issue(store, signer, terms, requests)?;
    super::report::print_table(&store.register.credentials[first..], store)
}

/// Issues all of the requests or none. The register is written before any credential, so that
/// after a kill no credential exists that `revoke` does not know, and no serial is used twice.
pub(super) fn issue(
    store: &mut Store,
    signer: &Signer,
    terms: &Terms,
    requests: &[Request],
) -> Result<Vec<[u8; CREDENTIAL_LEN]>> {
    let not_after = terms.last_second()?;
    let issued = store.register.credentials.iter();
    let known = HashSet::<_>::from_iter(issued.map(|entry| (entry.serial, entry.id)));
    for request in requests {
        let Some(out) = &request.out else { continue };
        // A destination that is refused is reported below, after any fault in the request itself.
        let earlier = check_destination(request, store).unwrap_or(None);
        if earlier.is_some_and(|serial| !known.contains(&(serial, request.row.id))) {
            store.suspect_restore(&format!("{} is not in the register", out.display()))?;
        }
    }
    let generation = terms.generation.unwrap_or(store.latest_generation());
    ensure!(
        generation >= store.withdrawn.min_generation,
        "generation {generation} is withdrawn"
    );

    let (issued, mut serials) = (&store.register.credentials, store.free_serials());
    let mut holders = Holders::default();
    issued.iter().for_each(|entry| holders.note(entry, store));
    let (mut entries, mut credentials) = (Vec::new(), Vec::new());
    let mut rng = pqlink_gateway::host::generator()?;
    for request @ Request { row, kem, key, .. } in requests {
        let serial = serials.next().context("no serial is left")?;
        let entry = Entry {
            serial,
            id: row.id,
            role: row.role,
            kem: *kem,
            fingerprint: keyfile::fingerprint(key),
            generation,
            not_after,
            recovery_id: row.recovery_id.map(Spelled),
            name: row.name.clone(),
        };
        let checked = holders
            .check(&entry, store)
            .and_then(|()| match request.origin {
                Origin::Given { another_key: false } => holders.check_sole_key(&entry),
                _ => Ok(()),
            })
            .and_then(|()| check_destination(request, store));
        checked.with_context(|| request.failure())?;
        holders.note(&entry, store);
        let role = match row.role {
            Role::Device => fleet::Role::INITIATOR,
            Role::Gateway => fleet::Role::RESPONDER,
            Role::Both => fleet::Role::BOTH,
        };
        let claims = Claims::new(row.id, *kem, role, serial)
            .with_generation(generation)
            .with_not_after(not_after.unwrap_or(u64::MAX));
        credentials.push(signer.key.issue(&claims, key, &mut rng)?);
        entries.push(entry);
    }

    let first = store.register.credentials.len();
    store.register.credentials.append(&mut entries);
    store.register.next_serial = None;
    store.save_register()?;
    let unkept = requests
        .iter()
        .filter(|request| request.origin != Origin::Register);
    store.keep_keys(unkept.map(|request| (request.kem, &request.key[..])))?;
    for (request, credential) in requests.iter().zip(&credentials) {
        if let Some(out) = &request.out {
            replace(out, credential, Access::Public)?;
        }
    }
    if store.readmit() {
        store.publish(&signer.key)?;
        eprintln!("a revoked id is enrolled again, and gets in wherever the new list is loaded");
        store.announce_list();
    }
    let issued = &store.register.credentials[first..];
    for entry in issued
        .iter()
        .filter(|entry| store.withdrawn.ids.contains(&entry.id))
    {
        eprintln!(
            "warning: {} is kept out until you have renewed the other nodes, and run: \
             pqlink ca revoke {} --below-generation {generation}",
            entry.id,
            store.folder().display()
        );
    }
    Ok(credentials)
}

impl Request {
    fn failure(&self) -> String {
        match self.row.line {
            0 => format!("cannot issue for {}", self.row.id),
            line => format!("nothing was issued: line {line}"),
        }
    }
}

/// Only the same node's credential from this issuer may be replaced. Returns its serial.
fn check_destination(
    Request { row, key, out, .. }: &Request,
    store: &Store,
) -> Result<Option<u32>> {
    let Some(out) = out else { return Ok(None) };
    let folder = out.parent().filter(|folder| !folder.as_os_str().is_empty());
    if let Some(folder) = folder.filter(|folder| !folder.is_dir()) {
        bail!("there is no folder {}", folder.display());
    } else if !out.exists() {
        return Ok(None);
    }
    let refusal = |what: &str| {
        anyhow!(
            "{} exists and is {what}, so it is not replaced",
            out.display()
        )
    };
    // Reading a pipe or a terminal would wait for ever.
    ensure!(out.is_file(), refusal("not a credential"));
    let bytes = Zeroizing::new(keyfile::read_signed(out)?);
    let earlier = Credential::parse(&bytes).map_err(|_| refusal("not a credential"))?;
    let claims = earlier.claims();
    ensure!(
        claims.id() == row.id,
        refusal(&format!("the credential of {}", claims.id()))
    );
    ensure!(
        earlier.issuer() == store.issuer(),
        refusal("from another issuer")
    );
    // Gateways share an id, so only the key tells them apart.
    let list = &store.withdrawn;
    let withdrawn =
        list.serials.contains(&claims.serial()) || claims.generation() < list.min_generation;
    ensure!(
        claims.role() != fleet::Role::RESPONDER || withdrawn || store.signed_for(&earlier, key),
        refusal("the credential of a gateway with another key")
    );
    Ok(Some(claims.serial()))
}
