//! An issuer's folder. Each file in it is replaced whole, and writers take turns.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hybrid_kem::fleet::{IssuerId, IssuerKey, RevocationList};
use hybrid_kem::provider::SoftwareFleet;
use zeroize::Zeroizing;

use super::register::{Register, Withdrawn};
use crate::keyfile::{self, Access, ISSUER_ALGORITHM};

/// The kind of key file that holds an issuer's 32-byte seed.
pub(super) const ISSUER_SEED: &str = "pqlink-issuer-secret-key";

const SECRET: &str = "issuer.key";
const PUBLIC: &str = "issuer.pub";
const ROOT: &str = "fleet.root";
const REGISTER: &str = "register.json";
const REVOCATIONS: &str = "revocations.bin";
const VERSION: u8 = 1;

/// The folder's public contents.
pub(super) struct Store {
    folder: PathBuf,
    pub(super) issuer: IssuerId,
    pub(super) register: Register,
    pub(super) withdrawn: Withdrawn,
}

/// The secret key, and the sole right to change the folder for as long as this lives.
pub(super) struct Signer {
    pub(super) key: IssuerKey,
    _lock: File,
}

/// Replaces a file, or makes it. A kill or a full disk leaves the old contents or the new.
pub(super) fn replace(path: &Path, bytes: &[u8], access: Access) -> Result<()> {
    // If the name is a link, say to the list that a gateway reads, it is the target that must change.
    let target = path.is_symlink().then(|| fs::canonicalize(path).ok());
    let path = target.as_ref().and_then(Option::as_deref).unwrap_or(path);
    keyfile::write_through(path, bytes, access, |file| file.persist(path))
}

/// Fills a temporary folder and then names it, so that there is never half an issuer.
pub(super) fn init(folder: &Path) -> Result<()> {
    keyfile::ensure_absent(folder)?;
    let parent = folder.parent().filter(|it| !it.as_os_str().is_empty());
    let parent = parent.unwrap_or(Path::new("."));
    let cannot = || format!("cannot make {}", folder.display());
    let mut staged = tempfile::tempdir_in(parent).with_context(cannot)?;

    let mut secrets = Zeroizing::new([[0; 32]; 2]);
    crate::random::generator()?.fill(secrets.as_flattened_mut())?;
    let [seed, root] = &*secrets;
    let key = IssuerKey::from_seed(seed);
    let public: &[u8] = key.public_key();
    for (name, kind, bytes, access) in [
        (SECRET, Some(ISSUER_SEED), &seed[..], Access::Secret),
        (PUBLIC, Some(keyfile::ISSUER_KEY), public, Access::Public),
        (ROOT, None, &root[..], Access::Secret),
    ] {
        let text = keyfile::encode(kind.map(|kind| (kind, ISSUER_ALGORITHM)), bytes);
        keyfile::create(&staged.path().join(name), &text, access)?;
    }
    let mut store = Store {
        folder: staged.path().to_owned(),
        issuer: key.id(),
        register: Register {
            version: VERSION,
            list_version: 0,
            credentials: Vec::new(),
        },
        withdrawn: Withdrawn::default(),
    };
    store.publish(&key)?;
    fs::rename(&staged, folder).with_context(cannot)?;
    staged.disable_cleanup(true);
    #[cfg(unix)]
    File::open(parent)?.sync_all().with_context(cannot)?;

    eprintln!(
        "made issuer {} in {}; keep {SECRET} offline, and back the folder up. Its fingerprint is:",
        key.id(),
        folder.display()
    );
    println!("{}", keyfile::fingerprint(public));
    Ok(())
}

impl Store {
    pub(super) fn open(folder: &Path) -> Result<Self> {
        let public = keyfile::read_issuer_key(&folder.join(PUBLIC)).with_context(|| {
            let folder = folder.display();
            format!("{folder} is not an issuer's folder, as `pqlink ca init` makes")
        })?;
        let path = folder.join(REGISTER);
        let read = || {
            let text = std::io::read_to_string(crate::text::decode(File::open(&path)?))?;
            let register: Register = serde_json::from_str(&text)?;
            ensure!(register.version == VERSION, "it is of a later format");
            Ok(register)
        };
        let register = read().with_context(|| format!("cannot read {}", path.display()))?;

        let path = folder.join(REVOCATIONS);
        let bytes = keyfile::read_signed(&path)?;
        let check = || {
            let list = RevocationList::parse(&bytes)?;
            list.verify(&mut SoftwareFleet::default(), &public)?;
            ensure!(
                list.version() >= register.list_version,
                "it is version {}, but version {} has been signed; put that one back",
                list.version(),
                register.list_version
            );
            Ok(Withdrawn::from(list))
        };
        Ok(Self {
            folder: folder.to_owned(),
            issuer: IssuerId::of(&public),
            withdrawn: check().with_context(|| format!("cannot use {}", path.display()))?,
            register,
        })
    }

    /// Waits for any other writer, and only then reads the folder.
    pub(super) fn open_to_sign(folder: &Path) -> Result<(Self, Signer)> {
        let path = folder.join(SECRET);
        let key = keyfile::read_key(&path, ISSUER_SEED, Access::Secret, |algorithm, seed| {
            ensure!(algorithm == ISSUER_ALGORITHM, "its algorithm is unknown");
            Ok(IssuerKey::from_seed(&*keyfile::exactly(seed)?))
        })?;
        let lock = File::create(folder.join("lock")).and_then(|file| file.lock().map(|()| file));
        let _lock = lock.with_context(|| format!("cannot lock {}", folder.display()))?;
        let store = Self::open(folder)?;
        ensure!(
            store.issuer == key.id(),
            "{} does not belong to {PUBLIC}",
            path.display()
        );
        Ok((store, Signer { key, _lock }))
    }

    pub(super) fn save_register(&self) -> Result<()> {
        let json = serde_json::to_string_pretty(&self.register)? + "\n";
        replace(&self.folder.join(REGISTER), json.as_bytes(), Access::Public)
    }

    pub(super) fn list_path(&self) -> PathBuf {
        self.folder.join(REVOCATIONS)
    }

    /// Signs `withdrawn` as the next version. The list goes first, since it alone is the record of
    /// what is revoked: the register may lag behind it, but never run ahead.
    pub(super) fn publish(&mut self, key: &IssuerKey) -> Result<()> {
        let list = &mut self.withdrawn;
        list.version = list.version.checked_add(1).context("no version is left")?;
        let serials = Vec::from_iter(list.serials.iter().copied());
        let ids = Vec::from_iter(list.ids.iter().copied());
        let mut bytes = vec![0; RevocationList::encoded_len(serials.len(), ids.len())];
        let (version, generation) = (list.version, list.min_generation);
        let rng = &mut crate::random::generator()?;
        key.revoke(version, generation, &serials, &ids, &mut bytes, rng)?;
        replace(&self.list_path(), &bytes, Access::Public)?;
        self.register.list_version = version;
        self.save_register()
    }
}
