//! `pqlink ca`: an issuer in a folder, and the credentials and revocation lists that it signs.

mod batch;
mod export;
mod holders;
mod issue;
mod item;
pub(crate) mod provision;
mod public_keys;
mod register;
mod renew;
mod report;
mod restore;
mod revoke;
mod store;

use std::path::PathBuf;

use anyhow::Result;

pub(crate) use self::batch::parse_id;
use crate::signing_key::Passphrase;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Create an issuer, a fleet root and an empty revocation list in a new folder
    Init {
        /// The folder to make
        #[arg(value_name = "DIR")]
        ca: PathBuf,
        #[command(flatten)]
        passphrase: Passphrase,
    },
    /// Encrypt the issuer's key with a passphrase, or change that passphrase
    Passphrase {
        /// The issuer's folder
        #[arg(value_name = "DIR")]
        ca: PathBuf,
        #[command(flatten)]
        passphrase: Passphrase,
        /// Take the new passphrase from this file's first line [default: ask at the terminal]
        #[arg(long, value_name = "FILE")]
        new_passphrase_file: Option<PathBuf>,
    },
    /// Sign a credential for one node's public key, or renew one
    Issue(issue::One),
    /// Sign a credential for each row of a CSV file
    #[command(alias = "enroll")]
    Enrol(issue::Many),
    /// Sign new credentials for those that expire soon
    Renew(renew::Args),
    /// List the credentials issued
    List(report::List),
    /// Describe a key, a credential or a revocation list
    Show(report::Show),
    /// Sign the next revocation list
    Revoke(revoke::Args),
    /// Write a key, credential or list as bytes for flash, as Rust or C source, or as PEM
    Export(export::Args),
}

pub(crate) fn run(command: &Command) -> Result<()> {
    match command {
        Command::Init { ca, passphrase } => store::init(ca, passphrase),
        Command::Passphrase {
            ca,
            passphrase,
            new_passphrase_file,
        } => store::change_passphrase(ca, passphrase, new_passphrase_file.as_deref()),
        Command::Issue(args) => issue::one(args),
        Command::Enrol(args) => issue::many(args),
        Command::Renew(args) => renew::run(args),
        Command::List(args) => report::list(args),
        Command::Show(args) => report::show(args),
        Command::Revoke(args) => revoke::run(args),
        Command::Export(args) => export::run(args),
    }
}
