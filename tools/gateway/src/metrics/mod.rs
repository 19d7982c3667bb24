//! Counters, and the page from which Prometheus reads them.

use std::collections::VecDeque;
use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use prometheus::core::Collector;
use prometheus::{
    IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, TEXT_FORMAT, TextEncoder,
};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

use crate::host::Endpoint;

const MAX_CLIENTS: usize = 32;
const MAX_REQUEST: usize = 8192;
const PATIENCE: Duration = Duration::from_secs(10);

/// Asks the gateway's loop for the page.
pub(crate) type Scrape = oneshot::Sender<String>;

/// What the gateway counts as it happens. The endpoints keep the other counts.
pub(crate) struct Metrics {
    registry: Registry,
    pub(crate) rekeys: IntCounterVec,
    pub(crate) failures: IntCounterVec,
    pub(crate) downs: IntCounterVec,
    pub(crate) downlink_drops: IntCounterVec,
    pub(crate) reloads: IntCounterVec,
    pub(crate) messages: IntCounterVec,
    pub(crate) uplink_drops: IntCounter,
    pub(crate) service_connected: IntGauge,
    pub(crate) last_reload_failed: IntGauge,
}

fn named(name: &str, help: &str) -> Opts {
    Opts::new(name, help).namespace("pqlink")
}

fn add<C: Collector + Clone + 'static>(registry: &Registry, metric: prometheus::Result<C>) -> C {
    let added = metric.and_then(|it| registry.register(Box::new(it.clone())).map(|()| it));
    added.expect("the names are constant, valid and distinct")
}

impl Metrics {
    #[rustfmt::skip]
    pub(crate) fn new() -> Self {
        let registry = Registry::new();
        let by = |label, name, help| add(&registry, IntCounterVec::new(named(name, help), &[label]));
        let counter = |name, help| add(&registry, IntCounter::with_opts(named(name, help)));
        let gauge = |name, help| add(&registry, IntGauge::with_opts(named(name, help)));
        Self {
            rekeys: by("reason", "rekeys_total", "Changes of key."),
            failures: by("reason", "handshake_failures_total", "Handshakes and rekeys that failed."),
            downs: by("reason", "sessions_ended_total", "Sessions that ended."),
            downlink_drops: by("reason", "downlink_drops_total", "The service's messages that were not sent."),
            reloads: by("result", "reloads_total", "Reloads of the configuration."),
            messages: by("result", "uplink_messages_total", "Messages from devices that the service took or declined."),
            uplink_drops: counter("uplink_drops_total", "Plain records and statuses that did not reach the service."),
            service_connected: gauge("service_connected", "0 while the broker is unreachable."),
            last_reload_failed: gauge("last_reload_failed", "1 while the file is not the configuration in force."),
            registry,
        }
    }

    /// The page, with the endpoints' counts added together.
    pub(crate) fn page(&self, endpoints: &[&Endpoint], unsent: u64) -> String {
        let now = Registry::new();
        let sum = |count: fn(&Endpoint) -> u64| endpoints.iter().map(|it| count(it)).sum::<u64>();
        #[rustfmt::skip]
        let gauges = [
            ("sessions", "Sessions that are up.", sum(|it| it.peers().filter_map(|id| it.session(id)).count() as u64)),
            ("handshakes", "Handshakes and rekeys under way.", sum(|it| it.handshakes() as u64)),
        ];
        #[rustfmt::skip]
        let counters = [
            ("sessions_started_total", "Sessions that came up.", sum(|it| it.stats().sessions.into())),
            ("sessions_displaced_total", "Sessions replaced again and again, as by two devices with one id.", sum(|it| it.stats().displaced.into())),
            ("records_received_total", "Data records from devices.", sum(|it| it.stats().records_received)),
            ("records_sent_total", "Data records to devices.", sum(|it| it.stats().records_sent)),
            ("received_bytes_total", "Data from devices.", sum(|it| it.stats().bytes_received)),
            ("sent_bytes_total", "Data to devices.", sum(|it| it.stats().bytes_sent)),
            ("resends_total", "Flights sent again.", sum(|it| it.stats().resends.into())),
            ("unsent_datagrams_total", "Datagrams that the socket did not take.", unsent),
        ];
        for (name, help, value) in gauges {
            add(&now, IntGauge::with_opts(named(name, help))).set(value as i64);
        }
        for (name, help, value) in counters {
            add(&now, IntCounter::with_opts(named(name, help))).inc_by(value);
        }
        let drops = named("dropped_datagrams_total", "Datagrams dropped unanswered.");
        let drops = add(&now, IntCounterVec::new(drops, &["reason"]));
        let lists = named("revocation_list_version", "The list in force.");
        let lists = add(&now, IntGaugeVec::new(lists, &["issuer"]));
        for endpoint in endpoints {
            for (reason, count) in endpoint.stats().drops() {
                let dropped = drops.with_label_values(&[reason.name()]);
                dropped.inc_by(count.into());
            }
            for list in endpoint.issuers().filter_map(|id| endpoint.revocations(id)) {
                let version = lists.with_label_values(&[list.issuer().to_string()]);
                version.set(list.version().try_into().unwrap_or(i64::MAX));
            }
        }
        let families = [now.gather(), self.registry.gather()].concat();
        let page = TextEncoder::new().encode_to_string(&families);
        page.expect("a gathered family has a name and a sample")
    }
}

pub(crate) async fn serve(listener: TcpListener, scrapes: mpsc::Sender<Scrape>) {
    let mut clients = VecDeque::<JoinHandle<_>>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of file descriptors, most likely.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        // The oldest client makes room, so that idle connections cannot hold up a scrape.
        clients.retain(|client| !client.is_finished());
        if clients.len() == MAX_CLIENTS {
            clients.pop_front().inspect(|oldest| oldest.abort());
        }
        let client = tokio::time::timeout(PATIENCE, converse(stream, scrapes.clone()));
        clients.push_back(tokio::spawn(client));
    }
}

async fn converse(stream: TcpStream, scrapes: mpsc::Sender<Scrape>) {
    let service = hyper::service::service_fn(|request| respond(request, &scrapes));
    // Hyper answers what it cannot parse, and any other error is the client's leaving.
    _ = hyper::server::conn::http1::Builder::new()
        .max_buf_size(MAX_REQUEST)
        .header_read_timeout(None)
        .keep_alive(false)
        .half_close(true)
        .serve_connection(TokioIo::new(stream), service)
        .await;
}

async fn respond(
    request: Request<Incoming>,
    scrapes: &mpsc::Sender<Scrape>,
) -> anyhow::Result<Response<String>> {
    let (status, body) = match (request.method(), request.uri().path()) {
        (&Method::GET, "/metrics") => {
            let (scrape, page) = oneshot::channel();
            scrapes.send(scrape).await?;
            (StatusCode::OK, page.await?)
        }
        (&Method::GET, _) => (StatusCode::NOT_FOUND, "GET /metrics\n".into()),
        _ => (StatusCode::NOT_IMPLEMENTED, "GET /metrics\n".into()),
    };
    let response = Response::builder().status(status);
    Ok(response.header(CONTENT_TYPE, TEXT_FORMAT).body(body)?)
}
