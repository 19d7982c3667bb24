//! Counters, and the page from which Prometheus reads them (text format 0.0.4).

use std::collections::BTreeMap;
use std::fmt::{Display, Write};
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, mpsc, oneshot};

use super::Gateway;

const MAX_CLIENTS: usize = 32;
const MAX_REQUEST: usize = 8192;
const PATIENCE: Duration = Duration::from_secs(10);

/// Asks the gateway's loop for the page.
pub(super) type Scrape = oneshot::Sender<String>;

/// Counts by one label, whose values are the program's own words and need no escaping.
#[derive(Default)]
pub(super) struct Tally(BTreeMap<String, u64>);

impl Tally {
    pub(super) fn count(&mut self, label: &str) {
        match self.0.get_mut(label) {
            Some(count) => *count += 1,
            None => _ = self.0.insert(label.to_owned(), 1),
        }
    }

    fn rows(&self) -> impl Iterator<Item = (&str, u64)> {
        self.0.iter().map(|(label, &count)| (label.as_str(), count))
    }
}

/// What the endpoint does not count itself.
#[derive(Default)]
pub(super) struct Counters {
    pub(super) rekeys: Tally,
    pub(super) failures: Tally,
    pub(super) downs: Tally,
    pub(super) downlink_drops: Tally,
    pub(super) uplink_drops: u64,
    pub(super) reloads: Tally,
    pub(super) stale: bool,
}

#[derive(Default)]
struct Page(String);

impl Page {
    fn head(&mut self, name: &str, help: &str) {
        let kind = if name.ends_with("_total") {
            "counter"
        } else {
            "gauge"
        };
        _ = writeln!(
            self.0,
            "# HELP pqlink_{name} {help}\n# TYPE pqlink_{name} {kind}"
        );
    }

    fn family(
        &mut self,
        name: &str,
        label: &str,
        help: &str,
        rows: impl Iterator<Item = (impl Display, u64)>,
    ) {
        self.head(name, help);
        for (value, count) in rows {
            _ = writeln!(self.0, "pqlink_{name}{{{label}=\"{value}\"}} {count}");
        }
    }
}

pub(super) fn page(gateway: &Gateway) -> String {
    let (endpoint, own) = (gateway.driver.endpoint(), &gateway.counters);
    let (stats, mut page) = (endpoint.stats(), Page::default());
    let sessions = endpoint
        .peers()
        .filter(|&id| endpoint.session(id).is_some())
        .count();
    #[rustfmt::skip]
    let plain = [
        ("sessions", "Sessions that are up.", sessions as u64),
        ("handshakes", "Handshakes and rekeys under way.", endpoint.handshakes() as u64),
        ("sessions_started_total", "Sessions that came up.", stats.sessions.into()),
        ("records_received_total", "Data records from devices.", stats.records_received),
        ("records_sent_total", "Data records to devices.", stats.records_sent),
        ("received_bytes_total", "Data from devices.", stats.bytes_received),
        ("sent_bytes_total", "Data to devices.", stats.bytes_sent),
        ("resends_total", "Flights sent again.", stats.resends.into()),
        ("unsent_datagrams_total", "Datagrams that the socket did not take.", gateway.driver.unsent()),
        ("uplink_drops_total", "Messages that could not be sent to the service.", own.uplink_drops + gateway.service.lost()),
        ("service_connected", "0 while the broker is unreachable.", gateway.service.is_connected().into()),
        ("last_reload_failed", "1 while the file is not the configuration in force.", own.stale.into()),
    ];
    for (name, help, value) in plain {
        page.head(name, help);
        _ = writeln!(page.0, "pqlink_{name} {value}");
    }
    #[rustfmt::skip]
    let tallies = [
        ("rekeys_total", "reason", "Changes of key.", &own.rekeys),
        ("handshake_failures_total", "reason", "Handshakes and rekeys that failed.", &own.failures),
        ("sessions_ended_total", "reason", "Sessions that ended.", &own.downs),
        ("downlink_drops_total", "reason", "The service's messages that were not sent.", &own.downlink_drops),
        ("reloads_total", "result", "Reloads of the configuration.", &own.reloads),
    ];
    for (name, label, help, tally) in tallies {
        page.family(name, label, help, tally.rows());
    }
    let drops = stats
        .drops()
        .map(|(reason, count)| (reason.name(), count.into()));
    page.family(
        "dropped_datagrams_total",
        "reason",
        "Datagrams dropped unanswered.",
        drops,
    );
    let lists = endpoint
        .issuers()
        .filter_map(|id| Some((id, endpoint.revocations(id)?.version())));
    page.family(
        "revocation_list_version",
        "issuer",
        "The list in force.",
        lists,
    );
    page.0
}

pub(super) async fn serve(listener: TcpListener, scrapes: mpsc::Sender<Scrape>) {
    let places = Arc::new(Semaphore::new(MAX_CLIENTS));
    while let Ok(place) = places.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of file descriptors, most likely.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let answer = tokio::time::timeout(PATIENCE, answer(stream, scrapes.clone()));
        tokio::spawn(async move { (answer.await, place) });
    }
}

/// Serves one request. A client that misbehaves is just disconnected.
async fn answer(mut stream: TcpStream, scrapes: mpsc::Sender<Scrape>) -> Option<()> {
    let (mut bytes, mut len) = (vec![0; MAX_REQUEST], 0);
    let status = loop {
        len += stream
            .read(&mut bytes[len..])
            .await
            .ok()
            .filter(|&read| read > 0)?;
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(&bytes[..len]) {
            Ok(httparse::Status::Partial) if len < MAX_REQUEST => {}
            Ok(httparse::Status::Complete(_)) => {
                break match (request.method?, request.path?.split('?').next()?) {
                    ("GET", "/metrics") => "200 OK",
                    ("GET", _) => "404 Not Found",
                    _ => "501 Not Implemented",
                };
            }
            _ => break "400 Bad Request",
        }
    };
    let body = if status.starts_with("200") {
        let (scrape, page) = oneshot::channel();
        scrapes.send(scrape).await.ok()?;
        page.await.ok()?
    } else {
        "GET /metrics\n".to_owned()
    };
    let response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n\
         Content-Length: {}\r\nConnection: close\r\n\r\n{body}",
        body.len()
    );
    stream.write_all(response.as_bytes()).await.ok()
}
