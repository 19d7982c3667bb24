//! `pqlink keygen`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use hybrid_kem::provider::Software;
use hybrid_kem::{Kem, StaticKey};
use zeroize::Zeroizing;

use crate::keyfile::{self, Access};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The secret file to make. It is private to its owner, and is never overwritten
    file: PathBuf,
    /// Make a static key pair for the pinned or fleet pattern, with its public key in FILE.pub:
    /// mlkem512, mlkem768, mlkem1024 or xwing. Without this, make a pre-shared key or root
    #[arg(long)]
    kem: Option<Kem>,
}

pub(crate) fn run(Args { file, kem }: &Args) -> Result<ExitCode> {
    let mut seed = Zeroizing::new([0; 64]);
    pqlink_gateway::host::generator()?.fill(&mut *seed)?;
    let Some(kem) = *kem else {
        keyfile::create(file, &keyfile::encode(None, &seed[..32]), Access::Secret)?;
        eprintln!(
            "wrote {}; both nodes need it, and nobody else",
            file.display()
        );
        return Ok(ExitCode::SUCCESS);
    };
    let key = StaticKey::from_seed(&mut Software::default(), kem, &seed)?;
    let mut public_file = file.clone();
    public_file.as_mut_os_string().push(".pub");
    keyfile::ensure_absent(&public_file)?;
    let name = kem.to_string();
    keyfile::create(
        file,
        &keyfile::encode(Some((keyfile::SECRET_KEY, &name)), &*seed),
        Access::Secret,
    )?;
    let public = keyfile::encode(Some((keyfile::PUBLIC_KEY, &name)), key.public_key());
    keyfile::create(&public_file, &public, Access::Public)?;
    eprintln!(
        "wrote {} and {}, whose fingerprint is:",
        file.display(),
        public_file.display()
    );
    println!("{}", keyfile::fingerprint(key.public_key()));
    Ok(ExitCode::SUCCESS)
}
