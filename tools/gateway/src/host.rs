//! What a link needs from a host: algorithms, randomness, clocks and a bound on its warnings.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use fa_kyber::Policy;
use hybrid_kem::adapter::tokio::{Socket, Udp};
use hybrid_kem::messages::{ChannelId, GrowingPeers, Limits};
use hybrid_kem::storage::Growing;
use trng_pool::noise::FromFn;
use trng_pool::{Claim, NoiseError, Pool, Source};

/// Every suite, with the ciphers that are fastest on a host.
pub type Provider = hybrid_kem::provider::Host;
/// An endpoint that grows with its peers.
pub type Endpoint = hybrid_kem::Endpoint<'static, Provider, Growing, Policy>;
/// Its driver, which also carries each peer's messages.
pub type Driver = hybrid_kem::adapter::tokio::Driver<Provider, Policy, Hub>;
/// Every peer's messages.
pub type Hub = hybrid_kem::messages::Hub<GrowingPeers>;
/// The operating system's generator, health-tested and conditioned as a device's would be.
pub type Generator = Pool<Source<FromFn<fn(&mut [u8]) -> Result<usize, NoiseError>>>>;

/// The longest message to or from a service. With its envelope it fits in one UDP datagram.
pub const MAX_UPLINK: usize = 65_000;
/// The devices that a server accepts at once, by default.
pub const MAX_PEERS: u32 = 1 << 20;
/// What a server holds for each device that speaks to a service.
pub const SERVICE_LIMITS: Limits = Limits::new()
    .with_peers(MAX_PEERS)
    .with_channel(ChannelId::APPLICATION, 2 * MAX_UPLINK, 2 * MAX_UPLINK)
    .with_limit(ChannelId::APPLICATION, MAX_UPLINK as u32);

/// How often an endpoint's calendar should follow the system's.
pub const CALENDAR_INTERVAL: Duration = Duration::from_secs(10);
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// Starts a generator.
pub fn generator() -> Result<Generator> {
    let read: fn(&mut [u8]) -> _ = |bytes| {
        getrandom::fill(bytes)
            .map(|()| bytes.len())
            .map_err(|_| NoiseError::Transient)
    };
    Pool::start(Source::from_fn(read, Claim::whitened(4000)))
        .context("the operating system's random generator is unusable")
}

/// A runtime with one thread for the datagrams.
pub fn runtime() -> Result<tokio::runtime::Runtime> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    Ok(builder.enable_all().build()?)
}

/// A driver whose keys and credentials age by the system's clocks.
pub fn driver(endpoint: Endpoint, socket: Box<dyn Socket>, limits: Limits) -> Driver {
    let driver = hybrid_kem::adapter::tokio::Driver::on(endpoint, socket);
    let mut driver = driver.with_layer(Hub::growing(limits));
    // Keys age while a laptop sleeps, which the usual monotonic clock does not count on Linux.
    #[cfg(target_os = "linux")]
    driver.set_clock(|| {
        let time = rustix::time::clock_gettime(rustix::time::ClockId::Boottime);
        time.try_into().unwrap_or_default()
    });
    set_calendar(&mut driver);
    driver
}

/// Gives the endpoint the system's date.
pub fn set_calendar(driver: &mut Driver) {
    let now = driver.now();
    driver.endpoint_mut().set_unix_time(now, unix_time());
}

pub(crate) fn unix_time() -> u64 {
    let elapsed = SystemTime::UNIX_EPOCH.elapsed();
    elapsed.unwrap_or_default().as_secs()
}

/// Binds a socket for a driver.
pub fn bind(address: SocketAddr) -> Result<Box<dyn Socket>> {
    let socket = UdpSocket::bind(address).and_then(Udp::new);
    let socket = socket.with_context(|| format!("cannot bind {address}"))?;
    Ok(Box::new(socket))
}

/// Whether a host's name or address, which may be in brackets, is this machine's loopback.
pub(crate) fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    address.map_or(host.eq_ignore_ascii_case("localhost"), |it| {
        it.is_loopback()
    })
}

/// Lets the process open as many files as the system allows it. If that fails, fewer can be opened.
pub(crate) fn raise_file_limit() {
    #[cfg(target_os = "linux")]
    {
        use rustix::process::{Resource, getrlimit, setrlimit};
        let mut limit = getrlimit(Resource::Nofile);
        limit.current = limit.maximum;
        _ = setrlimit(Resource::Nofile, limit);
    }
}

/// Any port that reaches these peers, on loopback if they all are.
pub fn local_address_for(peers: &[SocketAddr]) -> SocketAddr {
    let loopback = peers.iter().all(|peer| peer.ip().is_loopback());
    let ip: IpAddr = match (peers.iter().any(SocketAddr::is_ipv6), loopback) {
        (false, true) => Ipv4Addr::LOCALHOST.into(),
        (false, false) => Ipv4Addr::UNSPECIFIED.into(),
        (true, true) => Ipv6Addr::LOCALHOST.into(),
        (true, false) => Ipv6Addr::UNSPECIFIED.into(),
    };
    (ip, 0).into()
}

/// Anyone can send junk, so each kind of warning is given at most once in ten seconds.
#[derive(Debug, Default)]
pub struct Warnings(HashMap<&'static str, Instant>);

impl Warnings {
    /// Whether to give a warning of this kind now.
    pub fn is_due(&mut self, kind: &'static str) -> bool {
        let due = (self.0.get(kind)).is_none_or(|last| last.elapsed() >= WARNING_INTERVAL);
        if due {
            self.0.insert(kind, Instant::now());
        }
        due
    }
}
