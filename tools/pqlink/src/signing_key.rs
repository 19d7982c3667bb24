//! An issuer's or a vendor's signing key on disk: private to its owner, or encrypted with a passphrase by age.

use std::io::{IsTerminal, Read};
use std::path::{Path, PathBuf};

use age::secrecy::{ExposeSecret, SecretString};
use age::{DecryptError, scrypt};
use anyhow::{Context, Result, anyhow, bail, ensure};
use zeroize::Zeroizing;

use crate::keyfile::{self, Access, Key};

/// scrypt's cost as a power of two, which takes 256 MiB. It is fixed, because age would otherwise
/// choose it by timing this machine, and choose a weak one while the machine is busy.
const WORK: u8 = 18;
/// The most that a file may ask for, which takes 4 GiB.
const MOST_WORK: u8 = 22;

pub(crate) type Seed = Zeroizing<[u8; 32]>;
/// The kind and the algorithm, as a key file spells them.
pub(crate) type Label = (&'static str, &'static str);

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Passphrase {
    /// Take the passphrase of the signing key from this file's first line [default: ask at the
    /// terminal]
    #[arg(long, value_name = "FILE")]
    passphrase_file: Option<PathBuf>,
}

impl Passphrase {
    pub(crate) fn file(&self) -> Option<&Path> {
        self.passphrase_file.as_deref()
    }
}

/// Opens the key's file, and gives the key to `take`.
pub(crate) fn read<T>(
    path: &Path,
    passphrase: &Passphrase,
    take: impl FnOnce(Key) -> Result<T>,
) -> Result<T> {
    let mut file = keyfile::read_bytes(path)?;
    let open = || {
        let encrypted = keyfile::is_encrypted(&file);
        if encrypted {
            let passphrase = match passphrase.file() {
                Some(file) => first_line(file)?,
                None if at_a_terminal() => ask(&format!("Passphrase for {}: ", path.display()))?,
                None => bail!("it is encrypted; give --passphrase-file FILE, or use a terminal"),
            };
            file = decrypt(&file, passphrase)?;
        }
        // The kind comes first: a public key given by mistake is no reason for alarm.
        let taken = take(Key::parse(&file)?)?;
        ensure!(
            encrypted || !keyfile::others_can_read(path),
            "others can read it, and could sign with it; if nobody has, run: chmod 600 {}",
            path.display()
        );
        Ok(taken)
    };
    open().with_context(|| format!("cannot use {}", path.display()))
}

/// The contents of the key's file.
pub(crate) fn encode(
    label: Label,
    seed: &[u8; 32],
    passphrase: Option<SecretString>,
) -> Result<Zeroizing<Vec<u8>>> {
    let plain = keyfile::encode(Some(label), seed);
    let Some(passphrase) = passphrase else {
        return Ok(plain);
    };
    let mut recipient = scrypt::Recipient::new(passphrase);
    recipient.set_work_factor(WORK);
    Ok(age::encrypt_and_armor(&recipient, &plain)?
        .into_bytes()
        .into())
}

/// A new passphrase from `file` or the terminal, or `None` if none is typed or there is no terminal.
pub(crate) fn choose(file: Option<&Path>) -> Result<Option<SecretString>> {
    if let Some(file) = file {
        return first_line(file).map(Some);
    } else if !at_a_terminal() {
        return Ok(None);
    }
    let first = ask("New passphrase for the signing key (empty for none): ")?;
    if first.expose_secret().is_empty() {
        return Ok(None);
    }
    let same = ask("Again: ")?.expose_secret() == first.expose_secret();
    ensure!(same, "the two passphrases differ");
    Ok(Some(first))
}

/// Encrypts the key at `path` anew, if `take` accepts it.
pub(crate) fn change_passphrase(
    path: &Path,
    old: &Passphrase,
    new: Option<&Path>,
    take: impl FnOnce(Key) -> Result<(Label, Seed)>,
) -> Result<()> {
    ensure!(
        new.is_some() || at_a_terminal(),
        "give --new-passphrase-file FILE, or use a terminal"
    );
    let (label, seed) = read(path, old, take)?;
    let new = choose(new)?;
    let state = if new.is_some() {
        "encrypted with the new passphrase, unlike its earlier backups"
    } else {
        "not encrypted"
    };
    keyfile::replace(path, &encode(label, &seed, new)?, Access::Secret)?;
    eprintln!("{} is now {state}", path.display());
    Ok(())
}

fn at_a_terminal() -> bool {
    std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
}

fn ask(prompt: &str) -> Result<SecretString> {
    let typed = rpassword::prompt_password(prompt).context("cannot ask for the passphrase")?;
    Ok(Zeroizing::new(typed).as_str().into())
}

fn first_line(file: &Path) -> Result<SecretString> {
    // The error leaves out the file's name, which may be the passphrase itself.
    let text = keyfile::read_text(file, Access::Secret)
        .map_err(|error| anyhow!("cannot read the passphrase's file: {}", error.root_cause()))?;
    let line = text.split(['\r', '\n']).next().unwrap_or_default();
    ensure!(
        !line.is_empty(),
        "the first line of the passphrase's file is empty"
    );
    // Replacing what cannot be decoded would weaken the passphrase.
    ensure!(
        !line.contains(char::REPLACEMENT_CHARACTER),
        "the passphrase's file is not UTF-8"
    );
    Ok(line.into())
}

fn decrypt(file: &[u8], passphrase: SecretString) -> Result<Zeroizing<Vec<u8>>> {
    let mut identity = scrypt::Identity::new(passphrase);
    identity.set_max_work_factor(MOST_WORK);
    let armoured = age::armor::ArmoredReader::new(file.trim_ascii_start());
    let opened = age::Decryptor::new_buffered(armoured)
        .and_then(|file| file.decrypt(std::iter::once(&identity as _)));
    let mut reader = opened.map_err(|error| match error {
        DecryptError::DecryptionFailed => anyhow!("the passphrase is wrong"),
        DecryptError::NoMatchingKeys => anyhow!("it is encrypted to a key, not a passphrase"),
        DecryptError::ExcessiveWork { .. } => anyhow!("opening it would take over 4 GiB"),
        _ => anyhow!("it is damaged"),
    })?;
    // Sized at once, since growing would leave a copy behind.
    let mut plain = Zeroizing::new(Vec::with_capacity(file.len()));
    reader.read_to_end(&mut plain).context("it is damaged")?;
    Ok(plain)
}
