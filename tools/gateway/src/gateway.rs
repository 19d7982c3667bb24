//! The loop that joins the devices' links to the service.

use std::collections::{HashSet, VecDeque};
use std::fmt::Display;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use hybrid_kem::adapter::Polled;
use hybrid_kem::messages::{self, ChannelId, Piece};
use hybrid_kem::{DownReason, DropReason, Event, NodeId, SendError};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tracing::{debug, error, info, warn};

use crate::envelope::Kind;
use crate::host::{self, Warnings};
use crate::metrics::{self, Metrics};
use crate::ports::Ports;
use crate::service::{News, Offer, Receipt, Service};
use crate::signals::{Reloads, Stops};
use crate::{Settings, keyfile};

/// How often messages are offered again to a service that could not take them.
const OFFER_INTERVAL: Duration = Duration::from_millis(200);

/// A gateway whose sockets are bound.
pub struct Gateway {
    ports: Ports,
    service: Service,
    /// The ports and devices whose messages wait for the service, in turn.
    stalled: VecDeque<(usize, NodeId)>,
    is_stalled: HashSet<(usize, NodeId)>,
    settings: Settings,
    metrics: Metrics,
    metrics_listener: Option<TcpListener>,
    warnings: Warnings,
    stops: Stops,
}

impl Gateway {
    /// Binds the sockets and starts on the service's side.
    pub async fn start(settings: Settings) -> Result<Self> {
        let ports = Ports::bind(&settings)?;
        let mut metrics_listener = None;
        if let Some(bind) = settings.file.metrics.as_ref().map(|it| it.get_ref().0.0) {
            let listener = TcpListener::bind(bind).await;
            metrics_listener = Some(listener.with_context(|| format!("cannot bind {bind}"))?);
        }
        let metrics = Metrics::new();
        Ok(Self {
            ports,
            stalled: VecDeque::new(),
            is_stalled: HashSet::new(),
            service: Service::start(&settings, metrics.uplink_drops.clone()).await?,
            settings,
            metrics,
            metrics_listener,
            warnings: Warnings::default(),
            stops: Stops::listen()?,
        })
    }

    /// The addresses that devices dial.
    pub fn addresses(&self) -> Vec<SocketAddr> {
        Vec::from_iter(self.ports.iter().flat_map(|driver| driver.local_addr()))
    }

    /// Where the metrics are served, if they are.
    pub fn metrics_address(&self) -> Option<SocketAddr> {
        self.metrics_listener.as_ref()?.local_addr().ok()
    }

    /// Runs until SIGINT or SIGTERM, and loads the configuration again at each of the `reloads`.
    pub async fn serve(mut self, mut reloads: Reloads) -> Result<()> {
        let ((scraper, mut scrapes), mut server) = (mpsc::channel(1), JoinSet::new());
        if let Some(listener) = self.metrics_listener.take() {
            server.spawn(metrics::serve(listener, scraper));
        }
        let mut calendar = tokio::time::interval(host::CALENDAR_INTERVAL);
        let mut offers = tokio::time::interval(OFFER_INTERVAL);
        offers.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let mut loading = JoinSet::new();
        loop {
            tokio::select! {
                polled = self.ports.poll() => match polled? {
                    (_, Polled::Data(peer, data)) => {
                        let kind = self.settings.kind_of_data(peer);
                        if !self.service.deliver(kind, peer, data) {
                            self.on_uplink_drop();
                        }
                    }
                    (port, Polled::Event(peer, event)) => self.on_event(port, peer, event),
                    (port, Polled::Layer(peer, messages::Event::Readable(_))) => {
                        _ = self.offer_messages(port, peer);
                    }
                    (_, Polled::Dropped(from, reason)) if reason != DropReason::Duplicate => {
                        self.warn(reason.name(), format_args!("dropped a datagram from {from}: {reason}"));
                    }
                    _ => {}
                },
                news = self.service.next() => self.on_news(news?),
                _ = offers.tick(), if !self.stalled.is_empty() => self.offer_stalled(),
                Some(scrape) = scrapes.recv() => drop(scrape.send(self.metrics_page())),
                _ = calendar.tick() => self.ports.iter_mut().for_each(host::set_calendar),
                () = reloads.next(), if loading.is_empty() => {
                    let path = self.settings.path.clone();
                    loading.spawn_blocking(move || Settings::load(&path));
                }
                Some(loaded) = loading.join_next() => self.reload(loaded?)?,
                () = self.stops.next() => break,
            }
        }
        self.stop().await;
        Ok(())
    }

    fn on_event(&mut self, port: usize, peer: NodeId, event: Event) {
        let metrics = &self.metrics;
        let (kind, reason) = match event {
            Event::Up(suite) => {
                let session = self.ports[port].endpoint().session(peer);
                let from = session.map(|it| tracing::field::display(it.address));
                let serial = session.and_then(|it| Some(it.credential?.serial()));
                info!(%peer, %suite, from, serial, "up");
                (Kind::Up, "")
            }
            Event::Down(reason) => {
                info!(%peer, "{event}");
                metrics.downs.with_label_values(&[reason.name()]).inc();
                if matches!(reason, DownReason::KeysRemoved | DownReason::Credential(_)) {
                    self.ports[port].layer_mut().remove(peer);
                }
                // A device that has moved to another port is still up.
                if self.ports.find(peer).is_some_and(|other| other != port) {
                    return;
                }
                (Kind::Down, reason.name())
            }
            Event::Rekeyed { reason, .. } => {
                metrics.rekeys.with_label_values(&[reason.name()]).inc();
                return debug!(%peer, "{event}");
            }
            Event::HandshakeFailed(failure) | Event::RekeyFailed(failure) => {
                metrics.failures.with_label_values(&[failure.name()]).inc();
                debug!(%peer, "{event}");
                return self.warn(failure.name(), format_args!("{peer}: {event}"));
            }
            Event::Displaced => {
                debug!(%peer, "{event}");
                return self.warn("displaced", format_args!("{peer}: {event}"));
            }
            _ => return info!(%peer, "{event}"),
        };
        if !self.service.deliver(kind, peer, reason.as_bytes()) {
            self.on_uplink_drop();
        }
    }

    fn on_uplink_drop(&mut self) {
        self.metrics.uplink_drops.inc();
        self.warn(
            "uplink",
            "dropped an uplink: the service is not taking them",
        );
    }

    /// Hands the service a device's messages, in order. Returns false if some have to wait.
    fn offer_messages(&mut self, port: usize, peer: NodeId) -> bool {
        let Some(messages) = self.ports.messages(port, peer) else {
            return true;
        };
        let (kind, channel) = (self.settings.kind_of_data(peer), ChannelId::APPLICATION);
        while let Some(Piece { name, data, .. }) = messages.peek(channel).filter(Piece::is_whole) {
            match self.service.offer(kind, Receipt { port, peer, name }, data) {
                Offer::Queued => _ = messages.read(channel),
                Offer::Taken => {
                    messages.take();
                    self.metrics.messages.with_label_values(&["taken"]).inc();
                }
                Offer::Later => {
                    if self.is_stalled.insert((port, peer)) {
                        self.stalled.push_back((port, peer));
                    }
                    return false;
                }
            }
        }
        true
    }

    fn offer_stalled(&mut self) {
        while let Some((port, peer)) = self.stalled.pop_front() {
            self.is_stalled.remove(&(port, peer));
            if !self.offer_messages(port, peer) {
                break;
            }
        }
    }

    fn on_news(&mut self, news: News) {
        // Settling fails only if the device has since started afresh, and no longer waits for it.
        let result = match news {
            News::Downlink(peer, data) => return self.on_downlink(peer, &data),
            News::Malformed => {
                let drops = &self.metrics.downlink_drops;
                drops.with_label_values(&["malformed"]).inc();
                let message =
                    "ignored a downlink that is malformed, retained or not from the service";
                return self.warn("downlink", message);
            }
            News::Taken(Receipt { port, peer, name }) => {
                _ = self
                    .ports
                    .messages(port, peer)
                    .map(|it| it.acknowledge(name));
                "taken"
            }
            News::Declined(Receipt { port, peer, name }) => {
                _ = self.ports.messages(port, peer).map(|it| it.refuse(name));
                let message =
                    format_args!("declined a message from {peer}: the broker hangs up on it");
                self.warn("declined", message);
                "declined"
            }
        };
        self.metrics.messages.with_label_values(&[result]).inc();
        self.offer_stalled();
    }

    fn on_downlink(&mut self, peer: NodeId, data: &[u8]) {
        let port = self.ports.find(peer).ok_or(SendError::NotConnected);
        if let Err(error) = port.and_then(|port| self.ports[port].queue(peer, data)) {
            let drops = &self.metrics.downlink_drops;
            drops.with_label_values(&[error.name()]).inc();
            // Every gateway on a broker sees every downlink.
            if error != SendError::NotConnected {
                let message = format_args!("dropped {} bytes for {peer}: {error}", data.len());
                self.warn(error.name(), message);
            }
        }
    }

    fn warn(&mut self, kind: &'static str, message: impl Display) {
        if self.warnings.is_due(kind) {
            warn!("{message}");
        }
    }

    fn metrics_page(&self) -> String {
        let connected = self.service.is_connected();
        self.metrics.service_connected.set(connected.into());
        let endpoints = Vec::from_iter(self.ports.iter().map(|driver| driver.endpoint()));
        let unsent = self.ports.iter().map(|driver| driver.unsent()).sum();
        self.metrics.page(&endpoints, unsent)
    }

    /// Fails only if the endpoint refuses settings that a trial endpoint accepted. To stop is then
    /// safer than to run on half a configuration.
    fn reload(&mut self, loaded: Result<Settings>) -> Result<()> {
        let checked = loaded.and_then(|new| {
            let check = new.check_reload(&self.settings);
            check.with_context(|| new.path.display().to_string())?;
            Ok(new)
        });
        self.metrics.last_reload_failed.set(checked.is_err().into());
        let result = if checked.is_ok() { "ok" } else { "refused" };
        self.metrics.reloads.with_label_values(&[result]).inc();
        match checked {
            Ok(new) => {
                for (port, driver) in self.ports.iter_mut().enumerate() {
                    let now = driver.now();
                    new.apply(port, driver.endpoint_mut(), now, Some(&self.settings))?;
                    driver.set_workers(new.workers());
                }
                self.service.reload(&new);
                self.settings = new;
                info!("reloaded");
            }
            Err(error) => {
                let error = keyfile::redact(&format!("{error:#}")).replace(char::is_control, " ");
                error!("the old configuration stays: {error}");
            }
        }
        Ok(())
    }

    /// Tells every device, so that each moves to another gateway without waiting for a timeout.
    async fn stop(mut self) {
        info!("stopping");
        let deadline = tokio::time::Instant::now() + Duration::from_secs(5);
        for port in 0..self.ports.len() {
            let driver = &mut self.ports[port];
            // Acknowledgements go first, or their messages would be sent again to the next gateway.
            driver.try_flush();
            for id in Vec::from_iter(driver.endpoint().peers()) {
                driver.endpoint_mut().close(id);
            }
            _ = tokio::time::timeout_at(deadline, driver.flush()).await;
            while let Some((peer, event)) = self.ports[port].endpoint_mut().poll_event() {
                self.on_event(port, peer, event);
            }
        }
        self.service.stop().await;
    }
}
