//! `pqlink provision`: one device's identity, over a serial line or as an image of its store.

use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use hybrid_kem::provider::SoftwareFleet;
use hybrid_kem::{Kem, NodeId};
use hybrid_kem_device::provision::{
    Bundle, MAX_REPLY_LEN, MAX_REQUEST_LEN, Reply, Request, WRITE_LEN,
};
use hybrid_kem_device::{HeapFlash, MAX_UPDATE_KEYS};
use pqlink_gateway::host;
use serial2::SerialPort;
use zeroize::Zeroizing;

use super::batch::{self, Role, Row};
use super::issue::{self, Origin, Terms};
use super::store::{Signer, Store};
use crate::keyfile::{self, Access};

const RESEND_INTERVAL: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("route").required(true))]
pub(crate) struct Args {
    /// The issuer's folder
    #[arg(long, value_name = "DIR", default_value = "ca")]
    ca: PathBuf,
    /// The serial port of a device that waits to be provisioned, and has made its own key
    #[arg(long, value_name = "PATH", group = "route")]
    serial: Option<PathBuf>,
    /// The serial port's speed
    #[arg(long, value_name = "N", default_value_t = 115_200)]
    baud: u32,
    /// Give up on a device that is silent for this many seconds
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    timeout: u32,
    /// Make the key here, and write a store for a line that programs flash. The file holds the device's
    /// secrets: flash it to one device only, and then delete it
    #[arg(long, value_name = "FILE", group = "route", requires = "id")]
    image: Option<PathBuf>,
    /// The size of the store's partition, in KiB
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = clap::value_parser!(u32).range(40..=32_768))]
    store_kib: u32,
    /// The KEM of the key in an image
    #[arg(long, default_value = "mlkem512", conflicts_with = "serial")]
    kem: Kem,
    /// The device's id [default: the one that it proposes, such as its MAC address]
    #[arg(long, value_name = "HEX16", value_parser = batch::parse_id)]
    id: Option<NodeId>,
    /// A note for `pqlink ca list`
    #[arg(long, value_parser = batch::parse_name)]
    name: Option<String>,
    /// The vendor's public key, under which the device takes updates. Up to three may be given
    #[arg(long, value_name = "FILE.pub", required_unless_present = "no_updates")]
    update_key: Vec<PathBuf>,
    /// Give the device no update key, so that it can never be updated
    #[arg(long, conflicts_with = "update_key")]
    no_updates: bool,
    #[command(flatten)]
    terms: Terms,
    /// Give the id another key while its earlier one is still valid, as after erasing a device
    #[arg(long)]
    another_key: bool,
}

struct Issuer<'a> {
    args: &'a Args,
    store: Store,
    signer: Signer,
    update_keys: Vec<Vec<u8>>,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    ensure!(
        args.update_key.len() <= MAX_UPDATE_KEYS,
        "a device holds at most {MAX_UPDATE_KEYS} update keys"
    );
    let update_keys = args
        .update_key
        .iter()
        .map(|file| keyfile::read_update_key(file));
    let update_keys = update_keys.collect::<Result<_>>()?;
    let (store, signer) = args.terms.open(&args.ca)?;
    let mut issuer = Issuer {
        args,
        store,
        signer,
        update_keys,
    };
    let id = match (&args.serial, args.image.as_ref().zip(args.id)) {
        (Some(path), _) => {
            let port = SerialPort::open(path, args.baud);
            let port = port.with_context(|| format!("cannot open {}", path.display()))?;
            match issuer.over_serial(Line {
                port,
                patience: Duration::from_secs(args.timeout.into()),
            }) {
                Err(error) if error.is::<DeviceFault>() => {
                    eprintln!("error: {error:#}");
                    return Ok(ExitCode::FAILURE);
                }
                outcome => outcome?,
            }
        }
        (None, Some((path, id))) => issuer.write_image(path, id).map(|()| id)?,
        (None, None) => bail!("give --serial or --image"),
    };
    eprintln!("provisioned {id}");
    let issued = issuer.store.register.credentials.last();
    crate::printed(super::report::print_table(issued, &issuer.store))
}

impl Issuer<'_> {
    /// Issues a credential, and returns all that the device needs.
    fn bundle_for(&mut self, id: NodeId, kem: Kem, key: &[u8]) -> Result<Zeroizing<Vec<u8>>> {
        ensure!(
            kem.is_valid_public_key(key) && !hybrid_kem::is_blank(key),
            "the device's public key is not valid"
        );
        let root = self.store.root()?;
        let request = issue::Request {
            row: Row {
                line: 0,
                id,
                public_key: String::new(),
                name: self.args.name.clone().unwrap_or_default(),
                role: Role::Device,
                recovery_id: None,
            },
            kem,
            key: key.into(),
            out: None,
            origin: Origin::Given {
                another_key: self.args.another_key,
            },
        };
        let credential = issue::issue(&mut self.store, &self.signer, &self.args.terms, &[request])?;
        let list = keyfile::read_signed(&self.store.list_path())?;
        let update_keys = Vec::from_iter(self.update_keys.iter().map(Vec::as_slice));
        let issuer = self.signer.key.public_key();
        Ok(Bundle::encode(
            &root,
            credential.as_flattened(),
            &[issuer],
            &[&list],
            &update_keys,
        )?)
    }

    fn write_image(&mut self, path: &Path, id: NodeId) -> Result<()> {
        keyfile::ensure_absent(path)?;
        let (mut flash, mut seed) = (
            HeapFlash::erased(self.args.store_kib as usize * 1024),
            Zeroizing::new([0; 64]),
        );
        host::generator()?.fill(&mut *seed)?;
        let (mut store, provider) = (
            hybrid_kem_device::Store::open(&mut flash)?,
            &mut SoftwareFleet::default(),
        );
        store.set_key(provider, self.args.kem, &seed)?;
        let (kem, key) = store.public_key().context("the key was not stored")?;
        let bundle = self.bundle_for(id, kem, key)?;
        store
            .provision(provider, &bundle)
            .context("cannot make the image")?;
        keyfile::create(path, &flash.0, Access::Secret)
    }

    fn over_serial(&mut self, mut line: Line) -> Result<NodeId> {
        let (proposed, kem, key) = line.ask(Request::Identify, |reply| match reply {
            Reply::Identity {
                id,
                kem,
                public_key,
            } => Some((id, kem, public_key.to_vec())),
            _ => None,
        })?;
        let id = self.args.id.unwrap_or(proposed);
        ensure!(
            self.args.id.is_some() || !hybrid_kem::is_blank(&id.to_bytes()),
            "the device proposes no id; give --id"
        );
        let bundle = self.bundle_for(id, kem, &key)?;
        let total = bundle.len().try_into()?;
        for (offset, bytes) in (0..).step_by(WRITE_LEN).zip(bundle.chunks(WRITE_LEN)) {
            let end = Reply::Written(offset + bytes.len() as u32);
            line.ask(
                Request::Write {
                    total,
                    offset,
                    bytes,
                },
                |reply| (reply == end).then_some(()),
            )?;
        }
        line.ask(Request::Install, |reply| {
            (reply == Reply::Installed(id)).then_some(id)
        })
    }
}

/// Marks an error that is the device's and not the operator's, for the exit status.
#[derive(Debug)]
struct DeviceFault;

impl std::fmt::Display for DeviceFault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("cannot provision the device")
    }
}

/// COBS frames between zero bytes, as on a link. A device's log on the same line is passed over.
struct Line {
    port: SerialPort,
    patience: Duration,
}

impl Line {
    /// Repeats a request until `take` finds its answer.
    fn ask<T>(&mut self, request: Request<'_>, take: impl Fn(Reply<'_>) -> Option<T>) -> Result<T> {
        let (mut datagram, mut frame) = (
            Zeroizing::new([0; MAX_REQUEST_LEN]),
            Zeroizing::new([0; 2 * MAX_REQUEST_LEN]),
        );
        let datagram = request
            .encode(&mut *datagram)
            .context("the request is too long")?;
        let len = cobs::encode(datagram, &mut frame[1..]) + 2;
        let (end, mut arriving) = (Instant::now() + self.patience, Vec::new());
        let mut converse = || {
            self.port.set_read_timeout(RESEND_INTERVAL)?;
            let mut resend_at = Instant::now();
            while Instant::now() < end {
                if Instant::now() >= resend_at {
                    self.port.write_all(&frame[..len])?;
                    self.port.flush()?;
                    resend_at = Instant::now() + RESEND_INTERVAL;
                }
                let mut byte = [0];
                match Read::read_exact(&mut self.port, &mut byte) {
                    Err(error) if error.kind() == ErrorKind::TimedOut => continue,
                    read => read?,
                }
                if byte != [0] {
                    arriving.push(byte[0]);
                    arriving.truncate(2 * MAX_REPLY_LEN);
                    // A long reply on a slow line is not talked over.
                    resend_at = resend_at.max(Instant::now() + RESEND_INTERVAL / 50);
                    continue;
                }
                let len = cobs::decode_in_place(&mut arriving).unwrap_or(0);
                match Reply::parse(&arriving[..len]) {
                    Some(Reply::Refused(error)) => bail!("it refuses: {error}"),
                    reply => match reply.and_then(&take) {
                        Some(answer) => return Ok(answer),
                        None => arriving.clear(),
                    },
                }
            }
            bail!(match request {
                Request::Identify =>
                    "it does not answer. A device that is already provisioned never does",
                Request::Install =>
                    "it has not said whether it took its credential; reset it, and see whether it dials",
                _ => "it has stopped answering; reset it, and run this again",
            })
        };
        converse().context(DeviceFault)
    }
}
