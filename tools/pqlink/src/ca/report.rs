//! `pqlink ca list` and `show`.

use std::io::{BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use hybrid_kem::fleet::{Credential, IssuerId, RevocationList, Role};
use hybrid_kem::provider::Software;
use hybrid_kem::{NodeId, StaticKey};
use jiff::Timestamp;

use super::item::{self, Item};
use super::register::Entry;
use super::store::Store;
use crate::keyfile::{Key, Kind, exactly, fingerprint};

#[derive(clap::Args)]
pub(crate) struct List {
    /// The issuer's folder
    #[arg(value_name = "DIR")]
    ca: PathBuf,
    /// Only this node's credentials
    #[arg(long, value_name = "HEX16", value_parser = super::batch::parse_id)]
    id: Option<NodeId>,
    /// Print JSON in place of a table
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub(crate) struct Show {
    /// A key, root, credential or revocation list. No secret is printed
    file: PathBuf,
    /// For a credential, also show what this issuer's register says of its serial
    #[arg(long, value_name = "DIR")]
    ca: Option<PathBuf>,
}

pub(super) fn list(args: &List) -> Result<()> {
    #[derive(serde::Serialize)]
    struct WithStatus<'a> {
        #[serde(flatten)]
        entry: &'a Entry,
        status: &'static str,
    }
    let store = Store::open(&args.ca)?;
    let entries = store.register.credentials.iter();
    let entries = entries.filter(|entry| args.id.is_none_or(|id| id == entry.id));
    if !args.json {
        return print_table(entries, &store);
    }
    let rows = Vec::from_iter(entries.map(|entry| WithStatus {
        entry,
        status: entry.status(&store.withdrawn),
    }));
    Ok(writeln!(
        std::io::stdout(),
        "{}",
        serde_json::to_string_pretty(&rows)?
    )?)
}

pub(super) fn print_table<'a>(
    entries: impl IntoIterator<Item = &'a Entry>,
    store: &Store,
) -> Result<()> {
    let mut out = BufWriter::new(std::io::stdout().lock());
    let mut row = |[serial, id, role, status, expires, key, name]: [&str; 7]| {
        let row =
            format!("{serial:>6}  {id:16}  {role:7}  {status:9}  {expires:10}  {key:24}  {name}");
        writeln!(out, "{}", row.trim_end())
    };
    row(["SERIAL", "ID", "ROLE", "STATUS", "EXPIRES", "KEY", "NAME"])?;
    for entry in entries {
        row([
            &entry.serial.to_string(),
            &entry.id.to_string(),
            &entry.role.to_string(),
            entry.status(&store.withdrawn),
            expiry(entry.not_after)
                .split('T')
                .next()
                .unwrap_or_default(),
            &entry.fingerprint,
            &entry.name.replace(char::is_control, " "),
        ])?;
    }
    Ok(out.flush()?)
}

fn expiry(not_after: Option<u64>) -> String {
    let time = not_after.and_then(|second| Timestamp::from_second(second.try_into().ok()?).ok());
    time.map_or("never".into(), |time| time.to_string())
}

fn join(items: impl Iterator<Item = impl ToString>) -> String {
    let items = Vec::from_iter(items.map(|item| item.to_string()));
    if items.is_empty() {
        "none".into()
    } else {
        items.join(" ")
    }
}

pub(super) fn show(args: &Show) -> Result<()> {
    let item = item::read(&args.file)?;
    ensure!(
        args.ca.is_none() || matches!(item, Item::Credential(_)),
        "--ca is for credentials"
    );
    let fields = match item {
        Item::Credential(bytes) => {
            let store = args.ca.as_deref().map(Store::open).transpose()?;
            describe_credential(&Credential::parse(&bytes)?, store.as_ref())?
        }
        Item::Revocations(bytes) => {
            let list = RevocationList::parse(&bytes)?;
            vec![
                ("kind", "revocation list (signature not checked)".into()),
                ("issuer", list.issuer().to_string()),
                ("version", list.version().to_string()),
                (
                    "generations",
                    format!("{} and later", list.min_generation()),
                ),
                ("serials", join(list.serials())),
                ("ids", join(list.ids())),
            ]
        }
        Item::Key(key) => describe_key(&key)?,
    };
    let mut out = std::io::stdout();
    Ok(fields
        .iter()
        .try_for_each(|(name, value)| writeln!(out, "{name:12} {value}"))?)
}

fn describe_key(Key { kind, bytes }: &Key) -> Result<Vec<(&'static str, String)>> {
    Ok(match *kind {
        Kind::IssuerKey => vec![
            ("kind", "issuer's public key".into()),
            ("issuer", IssuerId::of(bytes).to_string()),
            ("fingerprint", fingerprint(bytes)),
        ],
        Kind::PublicKey(kem) => vec![
            ("kind", format!("{kem} public key")),
            ("fingerprint", fingerprint(bytes)),
        ],
        Kind::Seed(kem) => {
            let key = StaticKey::from_seed(&mut Software::default(), kem, &*exactly(bytes)?)?;
            vec![
                ("kind", format!("{kem} secret key")),
                ("fingerprint", fingerprint(key.public_key())),
            ]
        }
        Kind::UpdateKey(dsa) => vec![
            (
                "kind",
                format!("{} public key for updates", crate::keyfile::dsa_name(dsa)),
            ),
            (
                "key",
                hybrid_kem_device::manifest::KeyId::of(bytes).to_string(),
            ),
            ("fingerprint", fingerprint(bytes)),
        ],
        Kind::UpdateSeed(_) => vec![("kind", "secret key for updates".into())],
        Kind::Root => vec![("kind", "root or pre-shared key".into())],
        Kind::IssuerSeed => vec![("kind", "issuer's secret key".into())],
    })
}

fn describe_credential(
    credential: &Credential<'_>,
    store: Option<&Store>,
) -> Result<Vec<(&'static str, String)>> {
    let claims = credential.claims();
    let roles = [(Role::INITIATOR, "device"), (Role::RESPONDER, "gateway")].into_iter();
    let roles = roles.filter_map(|(role, name)| claims.role().permits(role).then_some(name));
    let mut fields = vec![
        (
            "kind",
            format!("{} credential (signature not checked)", claims.kem()),
        ),
        ("id", claims.id().to_string()),
        ("role", join(roles)),
        ("issuer", credential.issuer().to_string()),
        ("serial", claims.serial().to_string()),
        ("generation", claims.generation().to_string()),
        ("expires", expiry(claims.not_after())),
    ];
    if let Some(store) = store {
        ensure!(
            credential.issuer() == store.issuer(),
            "the credential is from another issuer"
        );
        let mut entries = store.register.credentials.iter();
        let entry = entries.find(|it| (it.serial, it.id) == (claims.serial(), claims.id()));
        let entry = entry.context("the register has no such credential")?;
        fields.extend([
            ("fingerprint", entry.fingerprint.clone()),
            ("recovery id", join(entry.recovery_id.iter().map(|id| id.0))),
            ("status", entry.status(&store.withdrawn).into()),
        ]);
    }
    Ok(fields)
}
