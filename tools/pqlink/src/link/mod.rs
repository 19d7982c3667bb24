//! `pqlink listen` and `pqlink connect`: one link, between a network and something local.

mod dialler;
mod forward;
pub(crate) mod keys;
mod line;
mod local;
pub(crate) mod node;
mod pipe;
mod state;
mod stdio;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use fa_kyber::Policy;
use hybrid_kem::{Address, Config, NodeId};
use pqlink_gateway::host;

use self::dialler::Dialler;
use self::forward::{Service, Tunnel};
pub(crate) use self::line::{Line, resolve};
use self::local::{Echo, Link};
use self::node::{Node, Plan, Role, log};
use self::pipe::Pipe;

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
    /// Send every message and record back, in place of using standard input and output
    #[arg(long)]
    echo: bool,
    /// Hand what arrives to the UDP service at this address, and carry its replies back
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
    /// Tunnel the UDP datagrams that arrive at this local address as plain records, and return the
    /// replies, in place of using standard input and output. Several programs take turns
    #[arg(long, value_name = "LOCAL_ADDR")]
    forward: Option<String>,
    /// Give up once the peer has been silent or gone for this many seconds; 0 is never
    /// [default: 30, more on a slow medium, or never with --forward]
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<u32>,
    /// Once the input is acknowledged, close when no data has arrived for this many seconds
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
    #[command(flatten)]
    pipe: pipe::Args,
    #[command(flatten)]
    keys: keys::Args,
    #[command(flatten)]
    state: state::Args,
}

impl Common {
    fn link(&self, config: Config, role: Role, bind: SocketAddr) -> Result<Link> {
        let settings = self
            .policy
            .as_deref()
            .map(crate::policy::load)
            .transpose()?;
        let policy = settings
            .unwrap_or_default()
            .config(fa_kyber::Config::DEFAULT)?;
        if let Some(warning) = pqlink_gateway::policy::shortened(&policy, &config) {
            log(format_args!("warning: {warning}"));
        }
        let dials = matches!(role, Role::Dial(..));
        let mut node = Node::open(Plan {
            line: &self.line,
            keys: &self.keys,
            config,
            policy: Policy::new(policy).with_seed(self.id.into()),
            role,
            bind,
            limits: self.state.limits(pipe::LIMITS, dials),
        })?;
        Ok(Link {
            state: self
                .state
                .open(&self.keys, &mut node.driver, self.peer_id, dials)?,
            node,
            peer: self.peer_id,
            dialler: None,
            linger: 10 * config.retry_interval(),
        })
    }
}

pub(crate) fn listen(args: &Listen) -> Result<ExitCode> {
    let common = &args.common;
    host::runtime()?.block_on(async {
        let (config, role) = (common.line.config(common.id), Role::Accept(common.peer_id));
        let link = common.link(config, role, resolve(&args.bind)?)?;
        let service = args.forward.as_deref().map(resolve).transpose()?;
        log(format_args!("listening on {}", link.node.name));
        match service {
            Some(service) => link.run(Service::new(service).await?).await,
            None if args.echo => link.run(Echo).await,
            None => link.run(Pipe::new(common.pipe, None)).await,
        }
    })
}

pub(crate) fn connect(args: &Connect) -> Result<ExitCode> {
    let common = &args.common;
    let peers = args.addresses.iter().map(|address| resolve(address));
    let peers = peers.collect::<Result<Vec<_>>>()?;
    let alike = peers.iter().all(|it| it.is_ipv4() == peers[0].is_ipv4());
    ensure!(alike, "the addresses must be all IPv4 or all IPv6");
    let mut addresses = Vec::from_iter(peers.iter().copied().map(Address::Ip));
    addresses.extend(peers.is_empty().then_some(Address::None));

    let mut config = common.line.config(common.id);
    let timeout = match args.timeout {
        Some(0) => None,
        Some(seconds) => Some(Duration::from_secs(seconds.into())),
        None => (args.forward.is_none()).then(|| Line::timeout(&config)),
    };
    // A peer that has nothing to say is asked in time, so that its silence means that it is gone.
    if let Some(timeout) = timeout {
        config = config.with_idle_probe(config.idle_probe().min(timeout / 3));
    }
    host::runtime()?.block_on(async {
        let role = Role::Dial(common.peer_id, addresses[0]);
        let mut link = common.link(config, role, host::local_address_for(&peers))?;
        link.dialler = Some(Dialler::new(addresses, config.retry_interval(), timeout));
        let wait = Duration::from_secs(args.wait.into());
        match &args.forward {
            Some(address) => link.run(Tunnel::new(resolve(address)?).await?).await,
            None => link.run(Pipe::new(common.pipe, Some(wait))).await,
        }
    })
}
