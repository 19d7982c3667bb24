//! `pqlink listen` and `pqlink connect`: one link, between a network and something local.

pub(crate) mod keys;
mod line;
mod local;
mod pump;
mod transport;

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc::sync_channel;
use std::time::Duration;

use anyhow::{Context, Result};
use fa_kyber::Policy;
use hybrid_kem::provider::SoftwareFleet;
use hybrid_kem::{Address, NodeId, Peer};

pub(crate) use self::line::Line;
use self::local::Local;
pub(crate) use self::pump::Input;
use self::pump::{Dialler, Pump};
pub(crate) use self::transport::{Transport, local_address_for, read_socket};

type Link = hybrid_kem::Link<'static, SoftwareFleet, Policy, 8>;

/// Datagrams that may wait between a reading thread and the link.
const BACKLOG: usize = 4096;

#[derive(clap::Args)]
pub(crate) struct Listen {
    /// The UDP address to listen on; use 0.0.0.0:4433 to be reached from other machines
    #[arg(
        long,
        value_name = "ADDR",
        default_value = "127.0.0.1:4433",
        conflicts_with = "serial"
    )]
    bind: String,
    /// Send every record back, in place of using standard input and output
    #[arg(long)]
    echo: bool,
    /// Hand records to the UDP service at this address, and carry its replies back
    #[arg(long, value_name = "ADDR", conflicts_with = "echo")]
    forward: Option<String>,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub(crate) struct Connect {
    /// The peer's HOST:PORT. Given several, move to the next whenever one does not answer
    #[arg(
        value_name = "ADDR",
        required_unless_present = "serial",
        conflicts_with = "serial"
    )]
    addresses: Vec<String>,
    /// Tunnel the UDP datagrams that arrive at this local address, and return the replies to the
    /// latest sender, in place of using standard input and output
    #[arg(long, value_name = "LOCAL_ADDR")]
    forward: Option<String>,
    /// Give up if the link has not come up after this many seconds; 0 is never
    /// [default: 30, or never with --forward]
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<u32>,
    /// After the input ends, close once no data has arrived for this many seconds
    #[arg(long, value_name = "SECONDS", default_value_t = 1)]
    wait: u32,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
struct Common {
    /// This node's id
    #[arg(long, value_name = "HEX16", value_parser = crate::ca::parse_id)]
    id: NodeId,
    /// The peer's id
    #[arg(long, value_name = "HEX16", value_parser = crate::ca::parse_id)]
    peer_id: NodeId,
    #[command(flatten)]
    line: Line,
    /// When to rotate keys: a preset's name or a TOML file
    #[arg(long, value_name = "PRESET|FILE")]
    policy: Option<PathBuf>,
    /// Send standard input no faster than this many kbit/s. Nothing is resent, so stay below
    /// what the path carries
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(1..))]
    max_kbps: u32,
    #[command(flatten)]
    keys: keys::Args,
}

impl Common {
    fn link(&self, peer: Peer, idle_probe: Duration) -> Result<Box<Link>> {
        let settings = self
            .policy
            .as_deref()
            .map(crate::policy::load)
            .transpose()?
            .unwrap_or_default();
        let policy =
            Policy::new(settings.config(fa_kyber::Config::DEFAULT)?).with_seed(self.id.into());
        let config = self.line.config(self.id).with_idle_probe(idle_probe);
        let mut link = Box::<Link>::default();
        let keys = self.keys.load(link.endpoint_mut())?;
        link.configure(config, peer.with_policy(policy), [keys])?;
        Ok(link)
    }
}

pub(crate) fn listen(args: &Listen) -> Result<ExitCode> {
    let common = &args.common;
    let link = common.link(Peer::accept(common.peer_id), Duration::MAX)?;
    let service = args.forward.as_deref().map(resolve).transpose()?;
    let (inputs, queue) = sync_channel(BACKLOG);
    let transport = match &common.line.serial {
        Some(path) => Transport::serial(path, common.line.baud, inputs.clone())?,
        None => Transport::udp(resolve(&args.bind)?, inputs.clone())?,
    };
    let local = match service {
        Some(service) => Local::service(service, inputs)?,
        None if args.echo => Local::Echo,
        None => Local::stdio(common.max_kbps, inputs),
    };
    eprintln!("listening on {}", transport.name());
    Pump::new(link, transport, local, None)?.run(&queue)
}

pub(crate) fn connect(args: &Connect) -> Result<ExitCode> {
    let common = &args.common;
    let peers = args
        .addresses
        .iter()
        .map(|address| resolve(address))
        .collect::<Result<Vec<_>>>()?;
    anyhow::ensure!(
        peers
            .iter()
            .all(|peer| peer.is_ipv4() == peers[0].is_ipv4()),
        "the addresses must be all IPv4 or all IPv6"
    );
    let mut addresses: Vec<_> = peers.iter().copied().map(Address::Ip).collect();
    addresses.extend(peers.is_empty().then_some(Address::None));
    // Probing an idle link notices a peer's reboot, and keeps a NAT's binding open.
    let link = common.link(
        Peer::dial(common.peer_id, addresses[0]),
        50 * common.line.retry(),
    )?;
    let (inputs, queue) = sync_channel(BACKLOG);
    let transport = match &common.line.serial {
        Some(path) => Transport::serial(path, common.line.baud, inputs.clone())?,
        None => Transport::udp(local_address_for(&peers), inputs.clone())?,
    };
    let local = match &args.forward {
        Some(address) => Local::tunnel(resolve(address)?, inputs)?,
        None => Local::stdio(common.max_kbps, inputs),
    };
    let seconds = |seconds: u32| Duration::from_secs(seconds.into());
    let timeout = args
        .timeout
        .or(args.forward.is_none().then_some(30))
        .filter(|&timeout| timeout > 0);
    let dialler = Dialler::new(
        addresses,
        common.line.retry(),
        timeout.map(seconds),
        seconds(args.wait),
    );
    Pump::new(link, transport, local, Some(dialler))?.run(&queue)
}

/// Prefers IPv4, so that `localhost` finds a node on its default address.
pub(crate) fn resolve(address: &str) -> Result<SocketAddr> {
    let found = address
        .to_socket_addrs()
        .map(|found| found.min_by_key(SocketAddr::is_ipv6));
    let found = found.with_context(|| {
        format!("cannot use the address {address:?}, which should be HOST:PORT")
    })?;
    found.with_context(|| format!("{address:?} has no address"))
}
