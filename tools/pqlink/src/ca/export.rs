//! `pqlink ca export`.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use zeroize::Zeroizing;

use super::item::{self, Item};
use crate::keyfile::{self, Access, Key, Kind};

const BYTES_PER_LINE: usize = 16;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A key, root, credential or revocation list
    file: PathBuf,
    #[arg(long, value_enum)]
    format: Format,
    /// The array's name in source [default: after the kind of file]
    #[arg(long, value_parser = identifier)]
    name: Option<String>,
    /// A new file to write, which a secret needs [default: standard output]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// The bytes that the library takes, for flash or `include_bytes!`
    Bytes,
    Rust,
    C,
    /// An ML-KEM or ML-DSA key for OpenSSL and other software (RFCs 9935 and 9881)
    Pem,
}

fn identifier(name: &str) -> Result<String> {
    let letters = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    ensure!(
        letters && name.starts_with(|c: char| c.is_ascii_alphabetic()),
        "a name is a letter, then letters, digits and underscores"
    );
    Ok(name.to_owned())
}

pub(super) fn run(args: &Args) -> Result<()> {
    let (kind, bytes, name, about) = match item::read(&args.file)? {
        Item::Credential(bytes) => (None, bytes.into(), "CREDENTIAL", "A node's credential"),
        Item::Revocations(bytes) => (None, bytes.into(), "REVOCATIONS", "A revocation list"),
        Item::Key(Key { kind, bytes }) => {
            let (name, about) = match kind {
                Kind::IssuerKey => ("ISSUER_KEY", "An issuer's public key"),
                Kind::PublicKey(_) => ("PUBLIC_KEY", "A node's public key"),
                Kind::UpdateKey(_) => ("UPDATE_KEY", "A vendor's public key"),
                Kind::Seed(_) | Kind::IssuerSeed | Kind::UpdateSeed(_) => {
                    ("KEY_SEED", "Secret: the seed of a node's key")
                }
                Kind::Root => ("ROOT", "Secret: a root or pre-shared key"),
            };
            (Some(kind), bytes, name, about)
        }
    };
    let access = kind.map_or(Access::Public, Kind::access);
    let (name, len) = (args.name.as_deref().unwrap_or(name), bytes.len());
    let output = match args.format {
        Format::Bytes => bytes,
        Format::Pem => pem(kind, &bytes)?,
        Format::Rust => {
            let head = format!("/// {about}.\npub static {name}: [u8; {len}] = [");
            source(&head, &bytes, "];")
        }
        Format::C => {
            let head = format!(
                "#include <stdint.h>\n\n/* {about}. */\nstatic const uint8_t {name}[{len}] = {{"
            );
            source(&head, &bytes, "};")
        }
    };
    if let Some(out) = &args.out {
        return keyfile::create(out, &output, access);
    }
    ensure!(
        access == Access::Public,
        "this is a secret, so give --out FILE"
    );
    let mut stdout = std::io::stdout();
    ensure!(
        args.format != Format::Bytes || !stdout.is_terminal(),
        "bytes are not for a terminal; give --out FILE"
    );
    Ok(stdout.write_all(&output).and_then(|()| stdout.flush())?)
}

fn pem(kind: Option<Kind>, bytes: &[u8]) -> Result<Zeroizing<Vec<u8>>> {
    let text = match kind {
        Some(Kind::IssuerKey) => keyfile::public_key_pem(keyfile::ISSUER_ALGORITHM, bytes)?.into(),
        Some(Kind::PublicKey(kem)) => keyfile::public_key_pem(&kem.to_string(), bytes)?.into(),
        Some(Kind::UpdateKey(dsa)) => {
            keyfile::public_key_pem(keyfile::dsa_name(dsa), bytes)?.into()
        }
        Some(Kind::Seed(kem)) => keyfile::seed_pem(&kem.to_string(), bytes)?,
        _ => bail!("only a node's keys and the public keys of issuers and vendors have a PEM form"),
    };
    Ok(text.as_bytes().to_vec().into())
}

fn source(head: &str, bytes: &[u8], tail: &str) -> Zeroizing<Vec<u8>> {
    let digits = keyfile::encode(None, bytes);
    // Sized at once, since growing would leave a copy behind.
    let mut text = Zeroizing::new(Vec::with_capacity(head.len() + 7 * bytes.len() + 16));
    text.extend(head.bytes());
    for (index, &[high, low]) in digits.as_chunks().0.iter().enumerate() {
        if index.is_multiple_of(BYTES_PER_LINE) {
            text.extend(b"\n   ");
        }
        text.extend([b' ', b'0', b'x', high, low, b',']);
    }
    text.extend(format!("\n{tail}\n").bytes());
    text
}
