//! Counters, and the page from which Prometheus reads them.

mod http;
mod kernel;

use hybrid_kem::{DownReason, Failure, RekeyReason, SendError};
use prometheus::core::Collector;
use prometheus::{IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, TextEncoder};

pub(crate) use self::http::serve;
use self::kernel::KernelDrops;
use crate::host::{Driver, Endpoint};
use crate::store::Outcome;

/// What the gateway's threads count as it happens. The endpoints keep the other counts.
pub(crate) struct Metrics {
    registry: Registry,
    pub(crate) rekeys: Labelled,
    pub(crate) failures: Labelled,
    pub(crate) downs: Labelled,
    pub(crate) reloads: Labelled,
    pub(crate) downlinks: Labelled,
    downlink_drops: Labelled,
    pub(crate) results: Labelled,
    pub(crate) kernel_drops: KernelDrops,
    pub(crate) plain_uplinks: IntCounter,
    pub(crate) plain_forwarded: IntCounter,
    pub(crate) plain_stored: IntCounter,
    pub(crate) uplink_drops: IntCounter,
    pub(crate) stored_messages: IntCounter,
    pub(crate) handed_over: IntCounter,
    pub(crate) set_aside: IntCounter,
    pub(crate) store_failures: IntCounter,
    pub(crate) mail_waiting: IntGauge,
    pub(crate) over_quota: IntGauge,
    pub(crate) store_working: IntGauge,
    pub(crate) service_connected: IntGauge,
    pub(crate) last_reload_failed: IntGauge,
}

/// A counter with one label.
pub(crate) struct Labelled(IntCounterVec);

impl Labelled {
    pub(crate) fn count(&self, value: &str) {
        self.0.with_label_values(&[value]).inc();
    }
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
        // A series that first appears at 1 shows no increase, so each begins at 0.
        let by = |label, values: &[&str], name, help| {
            let counters = add(&registry, IntCounterVec::new(named(name, help), &[label]));
            values.iter().for_each(|value| _ = counters.with_label_values(&[value]));
            Labelled(counters)
        };
        let counter = |name, help| add(&registry, IntCounter::with_opts(named(name, help)));
        let gauge = |name, help| add(&registry, IntGauge::with_opts(named(name, help)));
        let drop_reasons = [SendError::NAMES, &["malformed"]].concat();
        let fates = ["stored", "refused", "repeat", "sent", "dropped"];
        Self {
            rekeys: by("reason", RekeyReason::NAMES, "rekeys_total", "Changes of key."),
            failures: by("reason", Failure::NAMES, "handshake_failures_total", "Handshakes and rekeys that failed."),
            downs: by("reason", DownReason::NAMES, "sessions_ended_total", "Sessions that ended."),
            reloads: by("result", &["ok", "refused"], "reloads_total", "Reloads of the configuration."),
            downlinks: by("result", &fates, "downlinks_total", "All that the service has sent for devices."),
            downlink_drops: by("reason", &drop_reasons, "downlink_drops_total", "Downlinks that were dropped without a result."),
            results: by("outcome", &Outcome::NAMES, "results_total", "Downlinks that have had their result."),
            kernel_drops: KernelDrops::new(by("side", &["devices", "service"], "kernel_drops_total", "Datagrams for which a socket had no room.").0),
            plain_uplinks: counter("plain_uplinks_total", "Plain records and statuses for the service."),
            plain_forwarded: counter("uplinks_forwarded_total", "Plain records and statuses that went to the service from memory."),
            plain_stored: counter("uplinks_stored_total", "Plain records and statuses that went to the store."),
            uplink_drops: counter("uplink_drops_total", "Plain records and statuses that reached neither."),
            stored_messages: counter("uplink_messages_total", "Messages from devices that were stored and acknowledged."),
            handed_over: counter("handed_over_total", "Uplinks and results that the service took from the store."),
            set_aside: counter("set_aside_total", "Times that the broker refused something from the store."),
            store_failures: counter("store_failures_total", "Transactions that failed, and were tried again."),
            mail_waiting: gauge("mail_waiting", "Downlinks in the store, for all its gateways."),
            over_quota: gauge("devices_over_quota", "Devices with `max_backlog` in the store, of which no more is stored."),
            store_working: gauge("store_working", "0 while the store fails, and nothing is acknowledged."),
            service_connected: gauge("service_connected", "0 while the broker is unreachable or refuses the subscription."),
            last_reload_failed: gauge("last_reload_failed", "1 while the file is not the configuration in force."),
            registry,
        }
    }

    pub(crate) fn on_downlink_drop(&self, reason: &str) {
        self.downlinks.count("dropped");
        self.downlink_drops.count(reason);
    }

    pub(crate) fn on_malformed_downlink(&self) {
        self.on_downlink_drop("malformed");
    }

    /// The page, with the ports' counts added together.
    pub(crate) fn page(&self, ports: &[Driver], lost_log_lines: u64) -> String {
        let endpoints = Vec::from_iter(ports.iter().map(Driver::endpoint));
        let unsent = ports.iter().map(Driver::unsent).sum();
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
            ("records_received_total", "Records from devices, with those of the message layer.", sum(|it| it.stats().records_received)),
            ("records_sent_total", "Records to devices, with those of the message layer.", sum(|it| it.stats().records_sent)),
            ("received_bytes_total", "Data from devices.", sum(|it| it.stats().bytes_received)),
            ("sent_bytes_total", "Data to devices.", sum(|it| it.stats().bytes_sent)),
            ("resends_total", "Flights sent again.", sum(|it| it.stats().resends.into())),
            ("unsent_datagrams_total", "Datagrams that the socket did not take.", unsent),
            ("log_drops_total", "Lines that the log dropped because it was not read.", lost_log_lines),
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
