//! One end of the link that carries the service, on UDP or a serial port.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::path::Path;
use std::sync::mpsc::sync_channel;
use std::time::SystemTime;

use anyhow::{Context, Error, Result, ensure};
use fa_kyber::Policy;
use hybrid_kem::provider::SoftwareFleet;
use hybrid_kem::storage::Growing;
use hybrid_kem::{Address, Config, KeySet, NodeId, Pattern, Peer};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc::{Receiver, Sender, channel};

use crate::link::{self, Input, Line, Transport, keys};

type Endpoint = hybrid_kem::Endpoint<'static, SoftwareFleet, Growing, Policy>;
pub(super) type Driver = hybrid_kem::adapter::tokio::Driver<SoftwareFleet, Policy>;

/// The most fleet members that may have a session at once.
const MAX_PEERS: u32 = 1 << 20;

#[derive(clap::Args)]
#[group(id = "node")]
#[command(next_help_heading = "Link")]
pub(super) struct Args {
    #[command(flatten)]
    pub(super) line: Line,
    #[command(flatten)]
    keys: keys::Args,
}

pub(super) struct Node {
    pub(super) driver: Driver,
    /// Its own address or port.
    pub(super) name: String,
    /// Yields an error if the serial port fails.
    pub(super) line_failure: Receiver<Error>,
}

pub(super) fn runtime() -> Result<Runtime> {
    Ok(Builder::new_current_thread().enable_all().build()?)
}

/// Credentials expire by the system's clock.
pub(super) fn set_calendar(driver: &mut Driver) {
    let (now, unix) = (driver.now(), SystemTime::UNIX_EPOCH.elapsed());
    let seconds = unix.unwrap_or_default().as_secs();
    driver.endpoint_mut().set_unix_time(now, seconds);
}

impl Node {
    /// Accepts `peer`, or else the whole fleet.
    pub(super) fn accept(
        args: &Args,
        id: NodeId,
        peer: Option<NodeId>,
        bind: SocketAddr,
        handshakes: u16,
    ) -> Result<Self> {
        let config = args
            .line
            .config(id)
            .with_limits(MAX_PEERS, handshakes.into());
        let (mut endpoint, keys) = args.endpoint(config)?;
        let policy = Policy::new(fa_kyber::Config::GATEWAY);
        if let Some(peer) = peer {
            endpoint.set_peer(Peer::accept(peer).with_policy(policy), [keys])?;
        } else {
            let fleet = keys.suite().pattern() == Pattern::Fleet;
            ensure!(fleet, "psk and pinned keys need --peer-id");
            endpoint.accept_fleet([keys], policy)?;
        }
        Ok(Self::open(args, endpoint, bind)?.0)
    }

    /// Dials `peer` at `address`, or else over the serial port.
    pub(super) fn dial(
        args: &Args,
        id: NodeId,
        peer: NodeId,
        address: Option<SocketAddr>,
    ) -> Result<Self> {
        let (endpoint, keys) = args.endpoint(args.line.config(id))?;
        let bind = link::local_address_for(address.as_slice());
        let (mut node, line) = Self::open(args, endpoint, bind)?;
        let address = line.or(address).context("give ADDR or --serial")?;
        let peer =
            Peer::dial(peer, address.into()).with_policy(Policy::new(fa_kyber::Config::DEFAULT));
        node.driver.endpoint_mut().set_peer(peer, [keys])?;
        Ok(node)
    }

    /// Also returns the address that stands for the serial port's far end.
    fn open(
        args: &Args,
        endpoint: Endpoint,
        bind: SocketAddr,
    ) -> Result<(Self, Option<SocketAddr>)> {
        let (failed, line_failure) = channel(1);
        let (socket, name, line) = if let Some(path) = &args.line.serial {
            let (socket, line) = bridge(path, args.line.baud, failed)?;
            (socket, path.display().to_string(), Some(line))
        } else {
            let socket = UdpSocket::bind(bind).with_context(|| format!("cannot bind {bind}"))?;
            let name = socket.local_addr()?.to_string();
            (socket, name, None)
        };
        let mut driver = Driver::new(endpoint, socket)?;
        set_calendar(&mut driver);
        let node = Self {
            driver,
            name,
            line_failure,
        };
        Ok((node, line))
    }
}

impl Args {
    fn endpoint(&self, config: Config) -> Result<(Endpoint, KeySet<'static, SoftwareFleet>)> {
        let mut endpoint = Endpoint::default();
        endpoint.configure(config)?;
        let keys = self.keys.load(&mut endpoint)?;
        Ok((endpoint, keys))
    }
}

/// The driver wants a UDP socket, so a serial port's frames reach it through a pair of them on
/// loopback. Returns the driver's socket and the address of the other.
fn bridge(path: &Path, baud: u32, failed: Sender<Error>) -> Result<(UdpSocket, SocketAddr)> {
    let (inputs, queue) = sync_channel(256);
    let port = Transport::serial(path, baud, inputs.clone())?;
    let loopback = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
    let near = UdpSocket::bind(loopback)?;
    let far = link::read_socket(loopback, inputs, Input::Local)?;
    let line = far.local_addr()?;
    far.connect(near.local_addr()?)?;
    // Other systems refuse to send to an address from a connected socket.
    #[cfg(target_os = "linux")]
    near.connect(line)?;
    std::thread::spawn(move || {
        let carried = queue.iter().try_for_each(|input| match input {
            Input::Datagram(_, bytes) => far.send(&bytes).map(drop),
            Input::Local(_, bytes) => port.send(Address::None, &bytes),
            Input::Failed(error) => Err(error),
            Input::Stream(_) | Input::End(_) => Ok(()),
        });
        if let Err(error) = carried.with_context(|| format!("cannot use {}", port.name())) {
            _ = failed.try_send(error);
        }
    });
    Ok((near, line))
}
