//! `pqlink update`: the vendor's key, and the updates that it signs.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use hybrid_kem::fleet::IssuerId;
use hybrid_kem::provider::Dsa;
use hybrid_kem_device::manifest::{Change, KeyId, MAX_CHANGES, Manifest, UpdateKey};
use pqlink_gateway::{host, update_file};
use zeroize::Zeroizing;

use crate::keyfile::{self, Access, Key, Kind};
use crate::signing_key::{self, Passphrase};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Make the vendor's signing key, and its public key in FILE.pub
    Keygen {
        /// The secret file to make. Keep it offline: no gateway or device needs it
        file: PathBuf,
        /// mldsa44, mldsa65 or mldsa87
        #[arg(long, value_name = "NAME", default_value = "mldsa65", value_parser = keyfile::dsa)]
        algorithm: Dsa,
        #[command(flatten)]
        passphrase: Passphrase,
    },
    /// Sign an image, or a change to the keys that devices trust, or both
    Sign(Sign),
    /// Check an update as a device would, and describe it
    Verify {
        /// The update
        file: PathBuf,
        /// The vendor's public key
        #[arg(long, value_name = "FILE.pub")]
        key: PathBuf,
    },
}

#[derive(clap::Args)]
pub(crate) struct Sign {
    /// The bytes for the device's slot, such as a .bin file
    image: Option<PathBuf>,
    /// The vendor's secret key
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// The kind of device, as its firmware names it
    #[arg(long, value_name = "NAME")]
    product: String,
    /// The version that the image says it is. A device takes only a higher one than it has
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    version: u64,
    /// The update to write. Only an earlier update there is replaced
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Have devices trust this issuer too, and move to its credentials
    #[arg(long, value_name = "FILE.pub")]
    add_issuer: Vec<PathBuf>,
    /// Have devices forget this issuer. One whose credential is from it refuses the update
    #[arg(long, value_name = "FILE.pub")]
    retire_issuer: Vec<PathBuf>,
    /// Have devices take updates under this key too
    #[arg(long, value_name = "FILE.pub")]
    add_update_key: Vec<PathBuf>,
    /// Have devices take no more updates under this key
    #[arg(long, value_name = "FILE.pub")]
    retire_update_key: Vec<PathBuf>,
    #[command(flatten)]
    passphrase: Passphrase,
}

pub(crate) fn run(command: &Command) -> Result<ExitCode> {
    match command {
        Command::Keygen {
            file,
            algorithm,
            passphrase,
        } => crate::printed(keygen(file, *algorithm, passphrase)),
        Command::Sign(args) => crate::printed(sign(args)),
        Command::Verify { file, key } => verify(file, key),
    }
}

fn keygen(file: &Path, algorithm: Dsa, passphrase: &Passphrase) -> Result<()> {
    let mut public_file = file.to_owned();
    public_file.as_mut_os_string().push(".pub");
    [file, &public_file]
        .into_iter()
        .try_for_each(keyfile::ensure_absent)?;
    let (passphrase, mut seed) = (
        signing_key::choose(passphrase.file())?,
        Zeroizing::new([0; 32]),
    );
    host::generator()?.fill(&mut *seed)?;
    let (key, name) = (
        UpdateKey::from_seed(algorithm, &seed)?,
        keyfile::dsa_name(algorithm),
    );
    let state = passphrase.as_ref().map_or("not encrypted", |_| "encrypted");
    let secret = signing_key::encode((keyfile::UPDATE_SEED, name), &seed, passphrase)?;
    keyfile::create(file, &secret, Access::Secret)?;
    let public = keyfile::encode(Some((keyfile::UPDATE_KEY, name)), key.public_key());
    keyfile::create(&public_file, &public, Access::Public)?;
    let (file, public_file) = (file.display(), public_file.display());
    eprintln!(
        "wrote {file} ({state}), to keep offline and back up, and {public_file}, whose fingerprint is:"
    );
    Ok(writeln!(
        std::io::stdout(),
        "{}",
        keyfile::fingerprint(key.public_key())
    )?)
}

fn sign(args: &Sign) -> Result<()> {
    let image = args
        .image
        .as_deref()
        .map(read_image)
        .transpose()?
        .unwrap_or_default();
    let keys = |files: &[PathBuf], read: fn(&Path) -> Result<Vec<u8>>| {
        files
            .iter()
            .map(|file| read(file))
            .collect::<Result<Vec<_>>>()
    };
    let old_issuers = keys(&args.retire_issuer, keyfile::read_issuer_key)?;
    let new_issuers = keys(&args.add_issuer, keyfile::read_issuer_key)?;
    let old_keys = keys(&args.retire_update_key, keyfile::read_update_key)?;
    let new_keys = keys(&args.add_update_key, keyfile::read_update_key)?;
    // Retiring comes first, since it makes room.
    let mut changes = Vec::from_iter(
        old_issuers
            .iter()
            .map(|it| Change::RetireIssuer(IssuerId::of(it))),
    );
    changes.extend(
        old_keys
            .iter()
            .map(|it| Change::RetireUpdateKey(KeyId::of(it))),
    );
    changes.extend(new_issuers.iter().map(|it| Change::AddIssuer(it)));
    changes.extend(new_keys.iter().map(|it| Change::AddUpdateKey(it)));
    ensure!(
        !image.is_empty() || !changes.is_empty(),
        "give an image, or a key to add or retire"
    );
    ensure!(
        changes.len() <= MAX_CHANGES,
        "an update adds and retires at most {MAX_CHANGES} keys"
    );
    let is_update = || update_file::read(&args.out).is_ok_and(|it| Manifest::split(&it).is_ok());
    ensure!(
        !args.out.exists() || args.out.is_file() && is_update(),
        "{} exists and is not an update, so it is not replaced",
        args.out.display()
    );

    let key = signing_key::read(&args.key, &args.passphrase, |key: Key| match key.kind {
        Kind::UpdateSeed(algorithm) => Ok(UpdateKey::from_seed(
            algorithm,
            &*keyfile::exactly(&key.bytes)?,
        )?),
        _ => Err(key.is_not("a secret key from `pqlink update keygen`")),
    })?;
    let manifest = key.sign(
        &args.product,
        args.version,
        &image,
        &changes,
        &mut host::generator()?,
    )?;
    keyfile::replace(&args.out, &[&manifest[..], &image].concat(), Access::Public)?;
    eprintln!("wrote {}", args.out.display());
    describe(&Manifest::parse(&manifest)?)
}

/// A device would write any of these to its slot as they are, and fail to start.
fn read_image(path: &Path) -> Result<Vec<u8>> {
    let image = update_file::read(path)?;
    let name = path.display();
    ensure!(!image.is_empty(), "{name} is empty");
    ensure!(
        image.len() as u64 <= update_file::MAX_MIB << 20,
        "{name} is over the limit of {} MiB",
        update_file::MAX_MIB
    );
    ensure!(
        Manifest::split(&image).is_err(),
        "{name} is already a signed update"
    );
    let is_secret = image.len() < 4096
        && Key::parse(&image).is_ok_and(|key| key.kind.access() == Access::Secret);
    ensure!(!is_secret, "{name} is a secret key, not an image");
    Ok(image)
}

fn verify(file: &Path, key: &Path) -> Result<ExitCode> {
    let (key, bytes) = (keyfile::read_update_key(key)?, update_file::read(file)?);
    let verified = update_file::whole(&bytes).and_then(|it| Ok(it.verify(&key).map(|()| it)?));
    match verified.with_context(|| format!("{} does not verify", file.display())) {
        Ok(manifest) => crate::printed(describe(&manifest)),
        Err(error) => {
            eprintln!("error: {error:#}");
            Ok(ExitCode::FAILURE)
        }
    }
}

fn describe(manifest: &Manifest<'_>) -> Result<()> {
    let summary = manifest.summary();
    let mut fields = vec![
        ("product", summary.product.into()),
        ("version", summary.version.to_string()),
        ("size", summary.size.to_string()),
        ("sha256", hex::encode(summary.digest)),
        (
            "signed by",
            format!(
                "{} key {}",
                keyfile::dsa_name(summary.algorithm),
                summary.key
            ),
        ),
    ];
    fields.extend(manifest.changes().map(|change| match change {
        Change::AddIssuer(key) => ("adds", format!("issuer {}", IssuerId::of(key))),
        Change::RetireIssuer(id) => ("retires", format!("issuer {id}")),
        Change::AddUpdateKey(key) => ("adds", format!("update key {}", KeyId::of(key))),
        Change::RetireUpdateKey(id) => ("retires", format!("update key {id}")),
        _ => ("changes", "something unknown".into()),
    }));
    let mut out = std::io::stdout();
    Ok(fields
        .iter()
        .try_for_each(|(name, value)| writeln!(out, "{name:12} {value}"))?)
}
