//! `pqlink entropy certs`: a throw-away authority, and a server certificate from it.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose,
};
use rustls::pki_types::ServerName;
use zeroize::Zeroizing;

use crate::keyfile::{self, Access};

const DAY: Duration = Duration::from_secs(86_400);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where to write ca.pem, which clients trust, and the server's cert.pem and key.pem
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// A host name or IP address of the server
    #[arg(long, value_name = "NAME", default_values = ["localhost", "127.0.0.1", "::1"])]
    name: Vec<String>,
    /// The algorithm of both keys
    #[arg(long, value_enum, default_value_t = Algorithm::Mldsa44)]
    algorithm: Algorithm,
    /// How long the certificates last
    #[arg(long, value_name = "N", default_value_t = 90, value_parser = clap::value_parser!(u32).range(1..=3650))]
    days: u32,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Algorithm {
    /// ML-DSA-44
    Mldsa44,
    /// ECDSA on P-256, for clients that cannot verify ML-DSA
    P256,
}

pub(super) fn run(args: &Args) -> Result<ExitCode> {
    for name in &args.name {
        let valid = ServerName::try_from(name.strip_prefix("*.").unwrap_or(name)).is_ok();
        ensure!(valid, "{name:?} is no host name or IP address");
    }
    let paths = ["ca.pem", "cert.pem", "key.pem"].map(|name| args.folder.join(name));
    paths.iter().try_for_each(|it| keyfile::ensure_absent(it))?;
    let algorithm = match args.algorithm {
        Algorithm::Mldsa44 => &rcgen::PKCS_ML_DSA_44,
        Algorithm::P256 => &rcgen::PKCS_ECDSA_P256_SHA256,
    };
    let generate = || KeyPair::generate_for(algorithm).map(Zeroizing::new);
    // The authority's key is never stored, so trusting it trusts this one server.
    let (ca_key, key) = (generate()?, generate()?);

    let mut ca = params("pqlink test CA", &[], args.days)?;
    ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let mut server = params("pqlink test server", &args.name, args.days)?;
    server.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    server.use_authority_key_identifier_extension = true;
    let issuer = Issuer::from_params(&ca, &*ca_key);
    let contents = [
        (ca.self_signed(&*ca_key)?.pem(), Access::Public),
        (server.signed_by(&*key, &issuer)?.pem(), Access::Public),
        (key.serialize_pem(), Access::Secret),
    ];
    let contents = contents.map(|(text, access)| (Zeroizing::new(text), access));

    let made = std::fs::create_dir_all(&args.folder);
    made.with_context(|| format!("cannot create {}", args.folder.display()))?;
    for (path, (text, access)) in paths.iter().zip(contents) {
        keyfile::create(path, text.as_bytes(), access)?;
        eprintln!("wrote {}", path.display());
    }
    Ok(ExitCode::SUCCESS)
}

fn params(subject: &str, names: &[String], days: u32) -> Result<CertificateParams> {
    let now = Duration::from_secs(SystemTime::UNIX_EPOCH.elapsed()?.as_secs());
    let now = rcgen::date_time_ymd(1970, 1, 1) + now;
    let mut params = CertificateParams::new(names)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, subject);
    // A day early, for a client whose clock is behind.
    (params.not_before, params.not_after) = (now - DAY, now + days * DAY);
    Ok(params)
}
