//! `pqlink tls connect`: the firmware's TLS and DTLS client, on a host.

mod carry;
mod connection;
mod signer;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use hybrid_kem_tls::provider::{Aead, Group};
use hybrid_kem_tls::{Calendar, Config, Identity, ServerName, x509};
use rustls::pki_types::CertificateDer;

use self::connection::{Connection, Memory};
use self::signer::KeySigner;
use crate::{identity, keyfile};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Dial a server, and carry standard input and output to and from it
    Connect(Connect),
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("trust").required(true))]
pub(crate) struct Connect {
    /// The server
    #[arg(value_name = "HOST:PORT")]
    address: String,
    /// Trust chains that lead to one of these certificates, in PEM or DER
    #[arg(long, value_name = "FILE", group = "trust")]
    ca: Option<PathBuf>,
    /// Trust the keys of these certificates, whatever their names and dates
    #[arg(long, value_name = "FILE", group = "trust")]
    pin: Option<PathBuf>,
    /// Trust whoever holds this pre-shared key, from `pqlink keygen`
    #[arg(long, value_name = "FILE", group = "trust", requires = "psk_identity")]
    psk_file: Option<PathBuf>,
    /// The name under which the server knows the pre-shared key
    #[arg(long, value_name = "TEXT", conflicts_with_all = ["ca", "pin"])]
    psk_identity: Option<String>,
    /// The name to ask for and to find in the certificate [default: the HOST]
    #[arg(long, value_name = "HOST")]
    name: Option<String>,
    /// Use DTLS over UDP. Each read of the input is one datagram, which may be lost
    #[arg(long)]
    dtls: bool,
    /// The client's certificates, for a server that asks for them
    #[arg(
        long,
        value_name = "PEM",
        requires = "key",
        conflicts_with = "psk_file"
    )]
    cert: Option<PathBuf>,
    /// The client's ML-DSA or P-256 key
    #[arg(long, value_name = "PEM", requires = "cert")]
    key: Option<PathBuf>,
    /// Offer only these groups, in this order [default: all]
    #[arg(long, value_name = "NAME", ignore_case = true, value_delimiter = ',',
        value_parser = one_of(Group::ALL.map(|group| (group.name(), group))))]
    group: Vec<Group>,
    /// Offer only these ciphers, in this order [default: both]
    #[arg(long, value_name = "NAME", ignore_case = true, value_delimiter = ',',
        value_parser = one_of([("chacha", Aead::ChaCha20Poly1305), ("aes128gcm", Aead::Aes128Gcm)]))]
    cipher: Vec<Aead>,
    /// Offer these application protocols
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    alpn: Vec<String>,
    /// Use a handshake buffer of this size, as a device would
    #[arg(long, value_name = "BYTES", default_value_t = 65_536, value_parser = clap::value_parser!(u32).range(..=1 << 20))]
    handshake_buffer: u32,
    /// Use a TLS receive buffer of this size, as a device would
    #[arg(long, value_name = "BYTES", conflicts_with = "dtls", default_value_t = hybrid_kem_tls::tls::MAX_RECORD_LEN as u16)]
    record_buffer: u16,
    /// Give up if the handshake is not over after this many seconds
    #[arg(long, value_name = "SECONDS", default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..=86_400))]
    timeout: u32,
    /// After the input ends, close once no data has arrived for this many seconds
    #[arg(long, value_name = "SECONDS", default_value_t = 1)]
    wait: u32,
}

fn one_of<T, const N: usize>(choices: [(&'static str, T); N]) -> impl TypedValueParser<Value = T>
where
    T: Copy + Send + Sync + 'static,
{
    PossibleValuesParser::new(choices.map(|(name, _)| name)).try_map(move |text| {
        let choice = choices
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(&text));
        choice.map(|&(_, value)| value).ok_or("unknown")
    })
}

pub(crate) fn run(Command::Connect(args): &Command) -> Result<ExitCode> {
    let host = (args.address.rsplit_once(':')).filter(|(_, port)| port.parse::<u16>().is_ok());
    let (host, _) = host.with_context(|| format!("{:?} should be HOST:PORT", args.address))?;
    let name = args
        .name
        .as_deref()
        .unwrap_or(host)
        .trim_matches(['[', ']']);
    let name = ServerName::new(name).with_context(|| format!("cannot use the name {name:?}"))?;

    let trusted = args.ca.as_deref().or(args.pin.as_deref());
    let trusted = trusted
        .map(readable_certificates)
        .transpose()?
        .unwrap_or_default();
    let anchors = Vec::from_iter(trusted.iter().map(|der| &**der));
    let pins = Vec::from_iter(anchors.iter().flat_map(|der| x509::pin(der)));
    let psk = args
        .psk_file
        .as_deref()
        .map(keyfile::read_root)
        .transpose()?;
    let mut config = match (&psk, &args.psk_identity) {
        (Some(key), Some(identity)) => Config::psk(identity.as_bytes(), &**key)?,
        _ if args.pin.is_some() => Config::pinned(&pins)?,
        _ => {
            let today = Calendar::UnixTime(SystemTime::UNIX_EPOCH.elapsed()?.as_secs());
            Config::chain(name, &anchors, today)?
        }
    };
    let alpn = Vec::from_iter(args.alpn.iter().map(String::as_bytes));
    let timeout = Duration::from_secs(args.timeout.into());
    config = config.with_server_name(name).with_alpn(&alpn)?;
    config = config.with_timers(Duration::from_secs(1), timeout)?;
    if !args.group.is_empty() {
        config = config.with_groups(&args.group);
    }
    if !args.cipher.is_empty() {
        config = config.with_ciphers(&args.cipher);
    }

    let own = args.cert.as_deref().zip(args.key.as_deref());
    let own = own
        .map(|(cert, key)| identity::Identity::load(cert, key))
        .transpose()?;
    let chain = Vec::from_iter(
        own.iter()
            .flat_map(|it| &it.certified.cert)
            .map(|der| &**der),
    );
    let mut signer = own
        .as_ref()
        .map(|it| KeySigner::new(&*it.certified.key))
        .transpose()?;
    let identity = signer
        .as_mut()
        .map(|signer| Identity::new(&chain, signer))
        .transpose()?;

    let mut memory = Memory::new(args.handshake_buffer as usize, args.record_buffer.into());
    let connection = Connection::new(args.dtls, config, identity, &mut memory)?;
    let (address, wait) = (
        crate::link::resolve(&args.address)?,
        Duration::from_secs(args.wait.into()),
    );
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    Ok(
        match runtime.block_on(carry::run(connection, address, timeout, wait)) {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => {
                eprintln!("error: {error:#}");
                ExitCode::FAILURE
            }
        },
    )
}

/// A system's bundle may hold a few that are not strict DER, which must not spoil the rest.
fn readable_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let all = identity::certificates(path)?.into_iter();
    let (sound, damaged): (Vec<_>, Vec<_>) = all.partition(|der| x509::pin(der).is_ok());
    ensure!(
        !sound.is_empty(),
        "cannot use {}: it holds no well-formed certificate. If it is a PKCS #7 or #12 bundle, \
         `openssl pkcs7 -print_certs` or `openssl pkcs12 -nokeys` takes them out",
        path.display()
    );
    if !damaged.is_empty() {
        eprintln!(
            "warning: {} of the certificates in {} are malformed, and left out",
            damaged.len(),
            path.display()
        );
    }
    Ok(sound)
}
