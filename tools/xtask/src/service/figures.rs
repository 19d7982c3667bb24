//! The three ways in, side by side: each client's own clock, and bytes counted at a relay.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::relay::{Faults, Relay};
use super::site::{Group, Server, Site, finish, get};
use crate::command;
use crate::figures::Figures;

const HANDSHAKES: usize = 51;
const REQUESTS: u16 = 1001;
/// For the fleet handshake, the message layer's greeting and the close.
const HANDSHAKE_LIMIT: usize = 10_400;

#[derive(Clone, Copy)]
enum Way {
    Link,
    Https,
    Dtls,
}

/// The `service` group.
pub(crate) fn figures() -> Result<Figures> {
    let release = "--locked --release --package pqlink --features dtls";
    let site = Site::new(&command::build(release)?)?;
    let server = site.serve("mldsa", "")?;
    let mut figures = Figures::new();
    for (way, name) in [
        (Way::Link, "link"),
        (Way::Https, "https"),
        (Way::Dtls, "dtls"),
    ] {
        let address = way.address(&server);
        let handshakes = (0..HANDSHAKES).map(|_| Ok(way.draw(&site, address, 1)?.0));
        let handshake = median(handshakes.collect::<Result<_>>()?)?;
        let request = way.draw(&site, address, REQUESTS)?.1;
        let (handshake_bytes, request_bytes) = way.bytes(&site, &server)?;
        for (key, value) in [
            ("handshake_ms", handshake),
            ("request_ms", request),
            ("handshake_bytes", handshake_bytes as f64),
            ("request_bytes", request_bytes as f64),
        ] {
            figures.insert(format!("{name}_{key}"), value);
        }
    }
    Ok(figures)
}

pub(super) fn check_bytes(site: &Site, server: &Server) -> Result<()> {
    let (bytes, request) = Way::Link.bytes(site, server)?;
    eprintln!("link_handshake_bytes: {bytes} of {HANDSHAKE_LIMIT}; a request takes {request}");
    ensure!(bytes < HANDSHAKE_LIMIT, "the fleet handshake is too long");
    Ok(())
}

impl Way {
    fn address(self, server: &Server) -> SocketAddr {
        match self {
            Self::Link => server.link,
            Self::Https => server.https,
            Self::Dtls => server.dtls,
        }
    }

    /// Asks for 32 bytes `count` times in one session. Returns the milliseconds of the handshake and
    /// of the median request.
    fn draw(self, site: &Site, address: SocketAddr, count: u16) -> Result<(f64, f64)> {
        match self {
            Self::Link => {
                let bytes = 32 * u32::from(count);
                let words = format!(
                    "entropy fetch {address} --per-request 32 --bytes {bytes} --retry-ms 9000"
                );
                let summary = String::from_utf8(finish(&mut site.device(&words))?.stderr)?;
                let after = |label| summary.split(label).nth(1)?.split(' ').next()?.parse().ok();
                let times = after("handshake ").zip(after("request "));
                times.with_context(|| format!("fetch printed {summary:?}"))
            }
            Self::Https => {
                let options = "--curves X25519MLKEM768 --out-null --write-out \
                    %{time_namelookup},%{time_appconnect},%{time_pretransfer},%{time_total}\\n";
                let path = format!("/entropy/32#[1-{count}]");
                let text = String::from_utf8(site.curl(address, "mldsa", options, &path)?)?;
                let row = |line: &str| line.split(',').map(str::parse).collect();
                let rows: Vec<Vec<f64>> = text.lines().map(row).collect::<Result<_, _>>()?;
                ensure!(rows.len() == usize::from(count), "curl printed {text:?}");
                let request = median(rows.iter().map(|row| row[3] - row[2]).collect())?;
                Ok((1e3 * (rows[0][1] - rows[0][0]), 1e3 * request))
            }
            Self::Dtls => {
                let requests = Vec::from_iter((0..count).map(|id| get(id, "entropy/32")));
                let run = site.wolfssl(address, "mldsa", Group::MlKem512, &requests)?;
                (0..requests.len()).try_for_each(|index| run.payload(index, 32).map(drop))?;
                let times = run.answers.iter().map(|answer| answer.0);
                Ok((run.handshake, median(times.collect())?))
            }
        }
    }

    /// Of a handshake with its close, and of a request with its answer.
    fn bytes(self, site: &Site, server: &Server) -> Result<(usize, usize)> {
        let short = self.session_bytes(site, server, 1)?;
        let request = self.session_bytes(site, server, 11)?.saturating_sub(short) / 10;
        Ok((short.saturating_sub(request), request))
    }

    /// The least of three, since a slow machine only adds resends.
    fn session_bytes(self, site: &Site, server: &Server, count: u16) -> Result<usize> {
        let once = |_| {
            let relay = match self {
                Self::Https => Relay::tcp(server.https)?,
                _ => Relay::udp(self.address(server), Faults::None)?,
            };
            self.draw(site, relay.address, count)?;
            // For the closing messages.
            std::thread::sleep(Duration::from_millis(200));
            Ok(relay.tally().bytes)
        };
        let runs = (0..3).map(once).collect::<Result<Vec<_>>>()?;
        runs.into_iter().min().context("no run")
    }
}

fn median(mut values: Vec<f64>) -> Result<f64> {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().context("no samples")
}
