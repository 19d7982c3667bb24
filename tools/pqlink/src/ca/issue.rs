//! `pqlink ca issue` and `enrol`.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use hybrid_kem::fleet::{self, Claims, Credential};
use hybrid_kem::{Kem, NodeId};
use jiff::Timestamp;
use jiff::civil::Date;
use zeroize::Zeroizing;

use super::batch::{self, Role, Row};
use super::item::public_key_in_cell;
use super::register::{Entry, VALID};
use super::signing_key::Passphrase;
use super::store::{Store, replace};
use crate::keyfile::{self, Access};
use crate::spelled::Spelled;

/// Room for 100,000 keys in hex.
const MAX_CSV_MIB: u64 = 256;
const DAY: u64 = 86_400;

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
}

#[derive(clap::Args)]
struct Terms {
    /// Expire after this many days [default: never]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=36_525))]
    days: Option<u32>,
    /// Expire at the end of this day, in UTC
    #[arg(long, value_name = "YYYY-MM-DD", conflicts_with = "days")]
    not_after: Option<Date>,
    /// The generation, by which many credentials can be withdrawn at once [default: the latest]
    #[arg(long, value_name = "N")]
    generation: Option<u32>,
    /// Give a device another key while its earlier one is still valid, so that the two overlap
    #[arg(long)]
    another_key: bool,
    /// Vouch that this folder, though it was copied or moved, knows every credential ever issued
    #[arg(long)]
    register_complete: bool,
    #[command(flatten)]
    passphrase: Passphrase,
}

struct Request {
    row: Row,
    kem: Kem,
    key: Vec<u8>,
    out: PathBuf,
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
    let out = args.out.clone();
    issue(&args.ca, &args.terms, &[Request { row, kem, key, out }])
}

pub(super) fn many(args: &Many) -> Result<()> {
    let read = || {
        let text = crate::text::read(&args.file, MAX_CSV_MIB)?;
        let folder = args.file.parent().unwrap_or(Path::new(""));
        let request = |row: Row| {
            ensure!(
                !keyfile::holds_a_key(&row.name),
                "line {}: the name looks like a key",
                row.line
            );
            let (kem, key) = public_key_in_cell(&row.public_key, folder)
                .with_context(|| format!("line {}", row.line))?;
            let out = args.out.join(format!("{}.cred", row.id));
            Ok(Request { row, kem, key, out })
        };
        batch::parse(&text)?
            .into_iter()
            .map(request)
            .collect::<Result<Vec<_>>>()
    };
    let requests = read().with_context(|| format!("cannot enrol from {}", args.file.display()))?;
    fs::create_dir_all(&args.out).with_context(|| format!("cannot make {}", args.out.display()))?;
    issue(&args.ca, &args.terms, &requests)
}

impl Terms {
    fn last_second(&self) -> Result<Option<u64>> {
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

/// Issues all of the requests or none. The register is written before any credential, so that
/// after a kill no credential exists that `revoke` does not know, and no serial is used twice.
fn issue(folder: &Path, terms: &Terms, requests: &[Request]) -> Result<()> {
    let not_after = terms.last_second()?;
    let (mut store, signer) = Store::open_to_sign(folder, &terms.passphrase)?;
    if terms.register_complete {
        (
            store.register.incomplete_through,
            store.register.next_serial,
        ) = (None, None);
    }
    let issued = store.register.credentials.iter();
    let known = HashSet::<_>::from_iter(issued.map(|entry| (entry.serial, entry.id)));
    for request in requests {
        // A destination that is refused is reported below, after any fault in the request itself.
        let earlier = check_destination(request, &store).unwrap_or(None);
        if earlier.is_some_and(|serial| !known.contains(&(serial, request.row.id))) {
            store.suspect_restore(&format!("{} is not in the register", request.out.display()))?;
        }
    }
    let generation = terms.generation.unwrap_or(store.latest_generation());
    ensure!(
        generation >= store.withdrawn.min_generation,
        "generation {generation} is withdrawn"
    );

    let (issued, mut serials) = (&store.register.credentials, store.free_serials());
    let mut holders = Holders::default();
    issued.iter().for_each(|entry| holders.note(entry, &store));
    let (mut entries, mut credentials) = (Vec::new(), Vec::new());
    let mut rng = pqlink_gateway::host::generator()?;
    for request @ Request { row, kem, key, out } in requests {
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
            .check(&entry, &store)
            .and_then(|()| match terms.another_key {
                true => Ok(()),
                false => holders.check_sole_key(&entry),
            })
            .and_then(|()| check_destination(request, &store));
        checked.with_context(|| request.failure())?;
        holders.note(&entry, &store);
        let role = match row.role {
            Role::Device => fleet::Role::INITIATOR,
            Role::Gateway => fleet::Role::RESPONDER,
            Role::Both => fleet::Role::BOTH,
        };
        let claims = Claims::new(row.id, *kem, role, serial)
            .with_generation(generation)
            .with_not_after(not_after.unwrap_or(u64::MAX));
        credentials.push((out, signer.key.issue(&claims, key, &mut rng)?));
        entries.push(entry);
    }

    let first = store.register.credentials.len();
    store.register.credentials.append(&mut entries);
    store.register.next_serial = None;
    store.save_register()?;
    for (out, credential) in credentials {
        replace(out, &credential, Access::Public)?;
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
            folder.display()
        );
    }
    super::report::print_table(issued, &store)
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

/// Whose each key and id is.
#[derive(Default)]
struct Holders {
    /// By fingerprint: the id, and whether any credential for the key has escaped revocation.
    keys: HashMap<String, (NodeId, bool)>,
    /// For a recovery id its device, and for any other id `None`.
    ids: HashMap<NodeId, Option<NodeId>>,
    /// Each id's valid credentials, by their keys' fingerprints: the latest serial, and its role.
    valid: HashMap<NodeId, BTreeMap<String, (u32, Role)>>,
}

impl Holders {
    fn note(&mut self, entry: &Entry, store: &Store) {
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
    fn check_sole_key(&self, entry: &Entry) -> Result<()> {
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

    fn check(&self, entry: &Entry, store: &Store) -> Result<()> {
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
