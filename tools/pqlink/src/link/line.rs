//! The options that describe the path, for every command that runs a link.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use hybrid_kem::adapter::tokio::{Framed, Socket};
use hybrid_kem::{Config, Medium, NodeId};
use pqlink_gateway::host;
use serial2_tokio::SerialPort;

#[derive(clap::Args)]
#[group(id = "line")]
pub(crate) struct Line {
    /// What the path is, which sets the MTU, timers, pacing, probes and key ages: ethernet, wifi,
    /// cellular, ble, lora, or lora-sf7 to lora-sf12. Give both nodes the same
    /// [default: a serial line if --baud is given, and else ethernet]
    #[arg(long, value_name = "NAME")]
    medium: Option<Medium>,
    /// The largest datagram that this node takes, at least 64 [default: 1200, or the medium's]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(64..=65_507))]
    mtu: Option<u16>,
    /// Use this serial port, with COBS frames, in place of UDP
    #[arg(long, value_name = "PATH")]
    serial: Option<PathBuf>,
    /// The serial port's speed, to which the link then paces itself [default: 115200, not paced]
    #[arg(long, value_name = "N", requires = "serial", value_parser = clap::value_parser!(u32).range(1..))]
    baud: Option<u32>,
    /// The shortest wait for a reply, of which the link's other times are multiples
    /// [default: 500, or the medium's]
    #[arg(long, value_name = "MS")]
    retry_ms: Option<u32>,
}

impl Line {
    /// Sets only what the user has, so that the rest follows from the medium.
    pub(crate) fn config(&self, id: NodeId) -> Config {
        let medium = self.medium.or(self.baud.map(Medium::serial));
        let config = Config::new(id).with_medium(medium.unwrap_or_default());
        let config = self.mtu.map_or(config, |mtu| config.with_mtu(mtu));
        let retry = self.retry_ms.map(|ms| Duration::from_millis(ms.into()));
        retry.map_or(config, |retry| config.with_retry_interval(retry))
    }

    /// How long a command waits for its peer by default.
    pub(crate) fn timeout(config: &Config) -> Duration {
        Duration::from_secs(30).max(60 * config.retry_interval())
    }

    /// Opens the serial port, or else binds this address. Also returns the name of what it opened.
    pub(super) fn open(&self, bind: SocketAddr) -> Result<(Box<dyn Socket>, String)> {
        let Some(path) = &self.serial else {
            let socket = host::bind(bind)?;
            let name = socket.local_addr()?.to_string();
            return Ok((socket, name));
        };
        let (port, name) = (
            SerialPort::open(path, self.baud.unwrap_or(115_200)),
            path.display().to_string(),
        );
        let port = port.with_context(|| format!("cannot open {name}"))?;
        Ok((Box::new(Framed::new(port)), name))
    }
}

/// Prefers IPv4, so that `localhost` finds a node on its default address.
pub(crate) fn resolve(address: &str) -> Result<SocketAddr> {
    let mut found = address.to_socket_addrs().with_context(|| {
        format!("cannot use the address {address:?}, which should be HOST:PORT")
    })?;
    (found.by_ref().min_by_key(SocketAddr::is_ipv6))
        .with_context(|| format!("{address:?} has no address"))
}
