//! The loop that joins the devices' links to the store and the service.

use std::fmt::Display;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use hybrid_kem::adapter::Polled;
use hybrid_kem::fleet::RevocationList;
use hybrid_kem::{DropReason, Event, NodeId, SendError, messages};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, interval, timeout_at};
use tracing::{debug, error, info, warn};

use crate::devices::Devices;
use crate::host::{self, Warnings};
use crate::metrics::{self, Metrics};
use crate::ports::Ports;
use crate::service::{Service, Status};
use crate::signals::{Reloads, Stops};
use crate::store::{News, NewsReceiver, Request, Store, Topic};
use crate::upkeep::Upkeep;
use crate::{Settings, keyfile};

/// The datagrams that are handled in a row before the loop looks at anything else.
const BURST: usize = 64;
const SEEN_INTERVAL: Duration = Duration::from_secs(60);
const STOP_TIME: Duration = Duration::from_secs(5);

/// A gateway whose sockets are bound and whose store is open.
pub struct Gateway {
    ports: Ports,
    devices: Devices,
    upkeep: Upkeep,
    store: Store,
    news: NewsReceiver,
    service: Service,
    settings: Settings,
    metrics: Arc<Metrics>,
    metrics_listener: Option<TcpListener>,
    lost_log_lines: Box<dyn Fn() -> u64>,
    warnings: Warnings,
    stops: Stops,
}

impl Gateway {
    /// Binds the sockets, opens the store and starts on the service's side. It waits for a PostgreSQL
    /// server that is down.
    pub async fn start(settings: Settings) -> Result<Self> {
        let metrics = Arc::new(Metrics::new());
        // The sockets come first, so that a second start by mistake does not replace the first.
        let mut ports = Ports::bind(&settings, &metrics)?;
        let mut metrics_listener = None;
        if let Some(bind) = settings.file.metrics.as_ref().map(|it| it.get_ref().0.0) {
            let listener = TcpListener::bind(bind).await;
            metrics_listener = Some(listener.with_context(|| format!("cannot bind {bind}"))?);
        }
        let opening = Store::open(settings.store.clone(), settings.member(), metrics.clone());
        let (store, mut news) = opening.await?;
        let stored = news.try_recv().into_iter().flatten();
        let stored = Vec::from_iter(stored.filter_map(|news| match news {
            News::List(list) => Some(list),
            _ => None,
        }));
        for (port, driver) in ports.iter_mut().enumerate() {
            settings.trust(driver.endpoint_mut(), &stored)?;
            let now = driver.now();
            settings.apply(port, driver.endpoint_mut(), now, None)?;
        }
        let mut gateway = Self {
            ports,
            upkeep: Upkeep::new(settings.catalogue.clone()),
            devices: Devices::new(store.clone(), settings.file.mailbox.enabled)?,
            service: Service::start(&settings, store.clone(), metrics.clone())?,
            store,
            news,
            settings,
            metrics,
            metrics_listener,
            lost_log_lines: Box::new(|| 0),
            warnings: Warnings::default(),
            stops: Stops::listen()?,
        };
        stored.iter().for_each(|list| gateway.offer_list(list));
        gateway.share_lists();
        Ok(gateway)
    }

    /// The addresses that devices dial.
    pub fn addresses(&self) -> Vec<SocketAddr> {
        Vec::from_iter(self.ports.iter().flat_map(|driver| driver.local_addr()))
    }

    /// Where `/metrics` and `/health` are served, if they are.
    pub fn metrics_address(&self) -> Option<SocketAddr> {
        self.metrics_listener.as_ref()?.local_addr().ok()
    }

    /// Has the metrics show how many lines the log has dropped. The log must never block, since it is
    /// written on the packet path.
    pub fn count_lost_log_lines(&mut self, count: impl Fn() -> u64 + 'static) {
        self.lost_log_lines = Box::new(count);
    }

    /// Runs until SIGINT or SIGTERM, and loads the configuration again at each of the `reloads`.
    pub async fn serve(mut self, reloads: Reloads) -> Result<()> {
        let ended = self.run(reloads).await;
        self.stop().await;
        ended
    }

    async fn run(&mut self, mut reloads: Reloads) -> Result<()> {
        let ((scraper, mut scrapes), mut server) = (mpsc::channel(1), JoinSet::new());
        if let Some(listener) = self.metrics_listener.take() {
            server.spawn(metrics::serve(listener, scraper, self.metrics.clone()));
        }
        let (mut calendar, mut seen) = (interval(host::CALENDAR_INTERVAL), interval(SEEN_INTERVAL));
        let mut loading = JoinSet::new();
        loop {
            tokio::select! {
                polled = poll_fn(|cx| self.ports.poll(cx)) => {
                    self.on_polled(polled?);
                    for _ in 1..BURST {
                        match poll_fn(|cx| Poll::Ready(self.ports.poll(cx))).await {
                            Poll::Ready(polled) => self.on_polled(polled?),
                            Poll::Pending => break,
                        }
                    }
                }
                news = self.news.recv() => {
                    let news = news.context("the store has stopped")?;
                    news.into_iter().try_for_each(|news| self.on_news(news))?;
                }
                downlink = self.service.next() => self.on_plain_downlink(downlink?),
                Some(scrape) = scrapes.recv() => drop(scrape.send(self.metrics_page())),
                _ = calendar.tick() => self.ports.iter_mut().for_each(host::set_calendar),
                _ = seen.tick() => self.devices.note_seen(&self.ports, SEEN_INTERVAL),
                () = reloads.next(), if loading.is_empty() => {
                    let path = self.settings.path.clone();
                    loading.spawn_blocking(move || Settings::load(&path));
                }
                Some(loaded) = loading.join_next() => self.reload(loaded?)?,
                () = self.stops.next() => return Ok(()),
            }
        }
    }

    fn on_polled(&mut self, (port, polled): (usize, Polled<'_, messages::Event>)) {
        match polled {
            Polled::Data(peer, _) => {
                let topic = self.settings.topic_of_data(peer);
                let may_store = !self.devices.is_over_quota(peer);
                self.service
                    .deliver(peer, topic, self.ports.record(), may_store);
            }
            Polled::Event(peer, event) => self.on_event(port, peer, event),
            Polled::Layer(peer, event) if self.devices.port(peer) == Some(port) => {
                self.devices.on_message_event(&mut self.ports, peer, event);
                let messages = self.devices.messages(&mut self.ports, peer);
                let reports = messages.map(|it| self.upkeep.on_event(peer, it, event));
                let may_store = !self.devices.is_over_quota(peer);
                for report in reports.into_iter().flatten() {
                    let report = report.to_string();
                    self.service
                        .deliver(peer, Topic::Update, report.as_bytes(), may_store);
                }
            }
            Polled::Dropped(from, reason) if reason != DropReason::Duplicate => {
                self.warn(
                    reason.name(),
                    format_args!("dropped a datagram from {from}: {reason}"),
                );
            }
            _ => {}
        }
        while let Some(peer) = self.ports[port].take_heard() {
            self.devices.on_heard(&mut self.ports, peer);
        }
    }

    fn on_event(&mut self, port: usize, peer: NodeId, event: Event) {
        match event {
            Event::Up(suite) => {
                let session = self.ports[port].endpoint().session(peer);
                let from = session.map(|it| tracing::field::display(it.address));
                let serial = session.and_then(|it| Some(it.credential?.serial()));
                info!(%peer, %suite, from, serial, "up");
                let topic = self.settings.topic_of_data(peer);
                self.upkeep.forget(peer);
                self.devices.on_up(&mut self.ports, port, peer, topic);
                self.service.announce(peer, Status::Up(serial));
            }
            Event::Down(reason) => {
                info!(%peer, "{event}");
                self.metrics.downs.count(reason.name());
                if self.devices.on_down(&mut self.ports, port, peer) {
                    self.upkeep.forget(peer);
                    self.service.announce(peer, Status::Down(reason.name()));
                }
            }
            Event::Rekeyed { reason, .. } => {
                self.metrics.rekeys.count(reason.name());
                debug!(%peer, "{event}");
            }
            Event::HandshakeFailed(failure) | Event::RekeyFailed(failure) => {
                self.metrics.failures.count(failure.name());
                debug!(%peer, "{event}");
                self.warn(failure.name(), format_args!("{peer}: {event}"));
            }
            Event::Displaced => {
                debug!(%peer, "{event}");
                self.warn("displaced", format_args!("{peer}: {event}"));
            }
            _ => info!(%peer, "{event}"),
        }
    }

    fn on_news(&mut self, news: News) -> Result<()> {
        match &news {
            News::Replaced => bail!(
                "another gateway has started under the name {}; give each its own `client_id`",
                self.settings.name
            ),
            News::RolledBack => {
                error!("the store has lost what it had committed; every device must dial again");
                self.share_lists();
            }
            News::OverQuota(peer) => {
                self.metrics.over_quota.inc();
                let message =
                    "has `max_backlog` waiting for the service, so no more of it is stored";
                self.warn("quota", format_args!("{peer} {message}"));
            }
            News::UnderQuota(_) => self.metrics.over_quota.dec(),
            News::List(list) => {
                self.load_list(list);
                self.offer_list(list);
                self.ask_outdated_devices();
            }
            _ => {}
        }
        if let Some(peer) = self.devices.on_news(&mut self.ports, news)
            && let Some(messages) = self.devices.messages(&mut self.ports, peer)
        {
            self.upkeep.on_loaded(peer, messages);
        }
        Ok(())
    }

    /// A list that another gateway has stored. The endpoint checks it as it does any other.
    fn load_list(&mut self, bytes: &Arc<[u8]>) {
        let Ok(list) = RevocationList::parse(bytes) else {
            return warn!("a revocation list in the store is damaged");
        };
        for endpoint in self.ports.iter_mut().map(|driver| driver.endpoint_mut()) {
            let (issuer, version) = (list.issuer(), list.version());
            if (endpoint.revocations(issuer)).is_some_and(|it| it.version() < version) {
                match endpoint.load_revocations(bytes.clone()) {
                    Ok(()) => info!(%issuer, version, "took a revocation list from the store"),
                    Err(error) => error!(%issuer, version, "cannot use a stored list: {error}"),
                }
            }
        }
    }

    /// Gives the lists in the issuers' files to the store, and to the devices.
    fn share_lists(&mut self) {
        for list in Vec::from_iter(self.settings.lists().cloned()) {
            self.offer_list(&list);
            self.store.ask(Request::List(list));
        }
        self.ask_outdated_devices();
    }

    /// Only a list that has verified and is in force goes to devices.
    fn offer_list(&mut self, bytes: &Arc<[u8]>) {
        let Ok(list) = RevocationList::parse(bytes) else {
            return;
        };
        let in_force = self.ports[0].endpoint().revocations(list.issuer());
        if in_force.is_some_and(|it| it.version() == list.version()) {
            self.upkeep.on_list(bytes);
        }
    }

    fn ask_outdated_devices(&mut self) {
        for peer in self.upkeep.outdated() {
            if let Some(messages) = self.devices.messages(&mut self.ports, peer) {
                self.upkeep.ask(peer, messages);
            }
        }
    }

    fn on_plain_downlink(&mut self, (peer, data): (NodeId, Vec<u8>)) {
        let port = self.devices.port(peer).ok_or(SendError::NotConnected);
        match port.and_then(|port| self.ports[port].queue(peer, &data)) {
            Ok(()) => self.metrics.downlinks.count("sent"),
            Err(error) => {
                self.metrics.on_downlink_drop(error.name());
                // Without the mailbox, every gateway on a broker sees every downlink.
                if error != SendError::NotConnected {
                    let message = format_args!("dropped {} bytes for {peer}: {error}", data.len());
                    self.warn(error.name(), message);
                }
            }
        }
    }

    fn warn(&mut self, kind: &'static str, message: impl Display) {
        if self.warnings.is_due(kind) {
            warn!("{message}");
        }
    }

    fn metrics_page(&self) -> String {
        self.metrics.page(&self.ports, (self.lost_log_lines)())
    }

    /// Fails only if the endpoint refuses settings that a trial endpoint accepted. To stop is then
    /// safer than to run on half a configuration.
    fn reload(&mut self, loaded: Result<Settings>) -> Result<()> {
        let checked = loaded.and_then(|new| {
            let check = new.check_reload(&self.settings, self.ports[0].endpoint_mut());
            check.with_context(|| new.path.display().to_string())?;
            Ok(new)
        });
        self.metrics.last_reload_failed.set(checked.is_err().into());
        (self.metrics.reloads).count(if checked.is_ok() { "ok" } else { "refused" });
        match checked {
            Ok(new) => {
                for (port, driver) in self.ports.iter_mut().enumerate() {
                    let now = driver.now();
                    new.apply(port, driver.endpoint_mut(), now, Some(&self.settings))?;
                    driver.set_workers(new.workers());
                }
                self.service.reload(&new);
                self.upkeep.set_catalogue(new.catalogue.clone());
                self.settings = new;
                self.share_lists();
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
        let deadline = Instant::now() + STOP_TIME;
        for port in 0..self.ports.len() {
            let driver = &mut self.ports[port];
            // Acknowledgements go first, which spares the devices a resend.
            driver.try_flush();
            for id in Vec::from_iter(driver.endpoint().peers()) {
                driver.endpoint_mut().close(id);
            }
            _ = timeout_at(deadline, driver.flush()).await;
            while let Some((peer, event)) = self.ports[port].endpoint_mut().poll_event() {
                self.on_event(port, peer, event);
                // A fleet's worth of statuses must not overrun the service's thread.
                if self.service.is_behind() {
                    tokio::time::sleep_until(deadline.min(Instant::now() + STOP_TIME / 100)).await;
                }
            }
        }
        self.service.stop().await;
        self.store.ask(Request::Stop);
        let stopped = async { while self.news.recv().await.is_some() {} };
        _ = timeout_at(Instant::now() + STOP_TIME, stopped).await;
    }
}
