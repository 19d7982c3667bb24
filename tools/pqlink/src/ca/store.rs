//! An issuer's folder. Each file in it is replaced whole, and writers take turns.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hybrid_kem::fleet::{Credential, IssuerId, IssuerKey, RevocationList};
use hybrid_kem::provider::SoftwareFleet;
use zeroize::Zeroizing;

use super::register::{Register, Withdrawn};
use super::restore;
use crate::keyfile::{self, Access, ISSUER_ALGORITHM, ISSUER_SEED, Kind, replace};
use crate::signing_key::{self, Passphrase};
use crate::spelled::Spelled;

const SECRET: &str = "issuer.key";
const PUBLIC: &str = "issuer.pub";
const ROOT: &str = "fleet.root";
const REGISTER: &str = "register.json";
const REVOCATIONS: &str = "revocations.bin";
/// Holds the [`restore::stamp`] of the register as it was last written.
const STAMP: &str = "register.stamp";

/// The folder's public contents.
pub(super) struct Store {
    folder: PathBuf,
    public_key: Vec<u8>,
    pub(super) register: Register,
    pub(super) withdrawn: Withdrawn,
    /// Whether this run has found a sign of a restore.
    pub(super) suspected: bool,
}

/// The secret key, and the sole right to change the folder for as long as this lives.
pub(super) struct Signer {
    pub(super) key: IssuerKey,
    _lock: File,
}

/// Fills a temporary folder and then names it, so that there is never half an issuer.
pub(super) fn init(folder: &Path, passphrase: &Passphrase) -> Result<()> {
    keyfile::ensure_absent(folder)?;
    let passphrase = signing_key::choose(passphrase.file())?;
    let parent = folder.parent().filter(|it| !it.as_os_str().is_empty());
    let parent = parent.unwrap_or(Path::new("."));
    let cannot = || format!("cannot make {}", folder.display());
    let mut staged = tempfile::tempdir_in(parent).with_context(cannot)?;

    let mut secrets = Zeroizing::new([[0; 32]; 2]);
    pqlink_gateway::host::generator()?.fill(secrets.as_flattened_mut())?;
    let [seed, root] = &*secrets;
    let key = IssuerKey::from_seed(seed);
    let public: &[u8] = key.public_key();
    let encrypted = passphrase.is_some();
    let public_file = keyfile::encode(Some((keyfile::ISSUER_KEY, ISSUER_ALGORITHM)), public);
    for (name, contents, access) in [
        (
            SECRET,
            signing_key::encode((ISSUER_SEED, ISSUER_ALGORITHM), seed, passphrase)?,
            Access::Secret,
        ),
        (PUBLIC, public_file, Access::Public),
        (ROOT, keyfile::encode(None, root), Access::Secret),
    ] {
        keyfile::create(&staged.path().join(name), &contents, access)?;
    }
    let mut store = Store {
        folder: staged.path().to_owned(),
        public_key: public.to_vec(),
        register: Register::default(),
        withdrawn: Withdrawn::default(),
        suspected: false,
    };
    store.publish(&key)?;
    fs::rename(&staged, folder).with_context(cannot)?;
    staged.disable_cleanup(true);
    #[cfg(unix)]
    File::open(parent)?.sync_all().with_context(cannot)?;

    if !encrypted {
        let folder = folder.display();
        eprintln!(
            "{SECRET} is not encrypted; to give it a passphrase, run: pqlink ca passphrase {folder}"
        );
    }
    eprintln!(
        "made issuer {} in {}; keep {SECRET} offline, and back the folder up. Its fingerprint is:",
        key.id(),
        folder.display()
    );
    println!("{}", keyfile::fingerprint(public));
    Ok(())
}

pub(super) fn change_passphrase(folder: &Path, old: &Passphrase, new: Option<&Path>) -> Result<()> {
    signing_key::change_passphrase(&folder.join(SECRET), old, new, |key| {
        Ok(((ISSUER_SEED, ISSUER_ALGORITHM), seed_of(key)?))
    })
}

fn seed_of(key: keyfile::Key) -> Result<signing_key::Seed> {
    ensure!(
        key.kind == Kind::IssuerSeed,
        key.is_not(Kind::IssuerSeed.describe())
    );
    keyfile::exactly(&key.bytes)
}

impl Store {
    pub(super) fn open(folder: &Path) -> Result<Self> {
        let public_key = keyfile::read_issuer_key(&folder.join(PUBLIC)).with_context(|| {
            let folder = folder.display();
            format!("{folder} is not an issuer's folder, as `pqlink ca init` makes")
        })?;
        let path = folder.join(REGISTER);
        let read = || {
            let text = std::io::read_to_string(crate::text::decode(File::open(&path)?))?;
            let register: Register = serde_json::from_str(&text)?;
            let known = (1..=Register::LATEST_VERSION).contains(&register.version);
            ensure!(known, "it is of a later format");
            Ok(register)
        };
        let mut store = Self {
            folder: folder.to_owned(),
            public_key,
            register: read().with_context(|| format!("cannot read {}", path.display()))?,
            withdrawn: Withdrawn::default(),
            suspected: false,
        };

        let path = store.list_path();
        let bytes = keyfile::read_signed(&path)?;
        let check = || {
            let (list, signed) = (store.verified(&bytes)?, store.register.list_version);
            ensure!(
                list.version() >= signed,
                "it is version {}, but version {signed} has been signed; put that one back",
                list.version()
            );
            Ok(Withdrawn::from(list))
        };
        store.withdrawn = check().with_context(|| format!("cannot use {}", path.display()))?;
        Ok(store)
    }

    /// Waits for any other writer, and only then reads the folder.
    pub(super) fn open_to_sign(folder: &Path, passphrase: &Passphrase) -> Result<(Self, Signer)> {
        let path = folder.join(SECRET);
        let key = IssuerKey::from_seed(&*signing_key::read(&path, passphrase, seed_of)?);
        let lock = File::options()
            .append(true)
            .create(true)
            .open(folder.join("lock"));
        let lock = lock.and_then(|file| file.lock().map(|()| file));
        let _lock = lock.with_context(|| format!("cannot lock {}", folder.display()))?;
        let mut store = Self::open(folder)?;
        ensure!(
            store.issuer() == key.id(),
            "{} does not belong to {PUBLIC}",
            path.display()
        );
        let stamp = restore::stamp(&folder.join(REGISTER))?;
        if store.withdrawn.version > store.register.list_version {
            store.suspect_restore(&format!("{REVOCATIONS} is newer than {REGISTER}"))?;
        } else if fs::read_to_string(folder.join(STAMP)).ok() != Some(stamp) {
            let cause = "was copied, restored, or written by an earlier release";
            store.suspect_restore(&format!("{REGISTER} {cause}"))?;
        }
        Ok((store, Signer { key, _lock }))
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(super) fn issuer(&self) -> IssuerId {
        IssuerId::of(&self.public_key)
    }

    pub(super) fn root(&self) -> Result<Zeroizing<[u8; 32]>> {
        keyfile::read_root(&self.folder.join(ROOT))
    }

    pub(super) fn list_path(&self) -> PathBuf {
        self.folder.join(REVOCATIONS)
    }

    /// A list, if this issuer signed it.
    pub(super) fn verified<'a>(&self, bytes: &'a [u8]) -> Result<RevocationList<'a>> {
        let list = RevocationList::parse(bytes)?;
        list.verify(&mut SoftwareFleet::default(), &self.public_key)?;
        Ok(list)
    }

    /// Whether this issuer signed `credential` for this public key.
    pub(super) fn signed_for(&self, credential: &Credential<'_>, key: &[u8]) -> bool {
        let provider = &mut SoftwareFleet::default();
        credential.verify(provider, &self.public_key, key).is_ok()
    }

    pub(super) fn latest_generation(&self) -> u32 {
        let issued = self
            .register
            .credentials
            .iter()
            .map(|entry| entry.generation);
        issued.fold(self.withdrawn.min_generation, u32::max)
    }

    /// The serials to give out, in order.
    pub(super) fn free_serials(&self) -> impl Iterator<Item = u32> + use<> {
        let issued = self.register.credentials.iter().map(|entry| entry.serial);
        let after_last = issued
            .clone()
            .next_back()
            .map_or(1, |last| last.saturating_add(1));
        let mut taken = self.withdrawn.serials.clone();
        taken.extend(issued);
        (self.register.next_serial.unwrap_or(after_last)..RevocationList::FIRST_READMISSION_SERIAL)
            .filter(move |serial| !taken.contains(serial))
    }

    /// Takes off the list each barred id that has been enrolled again, unless a credential that
    /// the register lacks could get in with it. Returns whether the list changed.
    pub(super) fn readmit(&mut self) -> bool {
        if self.doubtful_generation().is_some() {
            return false;
        }
        let (list, mut changed) = (&mut self.withdrawn, false);
        for entry in &self.register.credentials {
            if self.register.barred.contains(&Spelled(entry.id))
                && !list.serials.contains(&entry.serial)
                && entry.generation >= list.min_generation
                && list.ids.remove(&entry.id)
            {
                list.serials
                    .insert(RevocationList::readmission_serial(entry.id));
                changed = true;
            }
        }
        changed
    }

    pub(super) fn save_register(&mut self) -> Result<()> {
        self.register.version = self.register.least_version();
        let json = serde_json::to_string_pretty(&self.register)? + "\n";
        let path = self.folder.join(REGISTER);
        replace(&path, json.as_bytes(), Access::Public)?;
        replace(
            &self.folder.join(STAMP),
            restore::stamp(&path)?.as_bytes(),
            Access::Public,
        )
    }

    /// Signs `withdrawn` as the next version. The list alone is the record of what is revoked, so
    /// the register's `list_version` may lag behind it, but never run ahead.
    pub(super) fn publish(&mut self, key: &IssuerKey) -> Result<()> {
        // Otherwise a kill would leave a barred id looking as if it were denied for good.
        if !self.register.barred.is_empty() {
            self.save_register()?;
        }
        let list = &mut self.withdrawn;
        list.version = list.version.checked_add(1).context("no version is left")?;
        let serials = Vec::from_iter(list.serials.iter().copied());
        let ids = Vec::from_iter(list.ids.iter().copied());
        let mut bytes = vec![0; RevocationList::encoded_len(serials.len(), ids.len())];
        let (version, generation) = (list.version, list.min_generation);
        let rng = &mut pqlink_gateway::host::generator()?;
        key.revoke(version, generation, &serials, &ids, &mut bytes, rng)?;
        replace(&self.list_path(), &bytes, Access::Public)?;
        self.register.list_version = version;
        self.register
            .barred
            .retain(|id| self.withdrawn.ids.contains(&id.0));
        self.register.incomplete_through = self.doubtful_generation();
        self.save_register()
    }

    pub(super) fn announce_list(&self) {
        eprintln!(
            "wrote version {} of {}; it takes effect at each gateway and device that loads it",
            self.withdrawn.version,
            self.list_path().display()
        );
    }
}
