//! `pqlink gateway`: many devices on one side, and the user's own service on the other.

mod file;
mod metrics;
mod mqtt;
mod service;
mod settings;
mod signals;

use std::collections::HashMap;
use std::net::UdpSocket;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use fa_kyber::Policy;
use hybrid_kem::adapter::tokio::{Driver, Incoming};
use hybrid_kem::provider::SoftwareFleet;
use hybrid_kem::{DropReason, Event, Instant, NodeId, SendError};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tracing::{Level, debug, error, info, warn};

use self::metrics::Counters;
use self::service::{Downlink, Kind, Service};
use self::settings::{Endpoint, Settings, unix_time};
use self::signals::{Reloads, Request, Signals};

/// Anyone can send junk, so each kind of drop is logged at most this often.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);
/// How often the endpoint's calendar follows the system's.
const CALENDAR_INTERVAL: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The configuration. SIGHUP reloads it, and every file that it names
    #[arg(value_name = "CONFIG.toml")]
    config: PathBuf,
    /// Check the configuration and its files, and stop
    #[arg(long)]
    check: bool,
    /// error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log: Level,
}

struct Gateway {
    driver: Driver<SoftwareFleet, Policy>,
    service: Service,
    settings: Settings,
    counters: Counters,
    warned: HashMap<&'static str, Instant>,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let log = tracing_subscriber::fmt().with_writer(std::io::stderr);
    // Reporting a log that cannot be written would panic, on the same closed stream.
    log.log_internal_errors(false)
        .with_max_level(args.log)
        .with_target(false)
        .init();
    if args.check {
        Settings::load(&args.config)?;
        println!("{} is valid", args.config.display());
    } else {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        runtime.block_on(async {
            let reloads = Reloads::listen()?;
            let gateway = Gateway::start(Settings::load(&args.config)?).await?;
            gateway.serve(&args.config, reloads).await
        })?;
    }
    Ok(ExitCode::SUCCESS)
}

impl Gateway {
    async fn start(settings: Settings) -> Result<Self> {
        let mut endpoint = Endpoint::default();
        settings.apply(&mut endpoint, Instant::ZERO, None)?;
        endpoint.set_unix_time(Instant::ZERO, unix_time());
        let bind = settings.bind();
        let socket = UdpSocket::bind(bind).with_context(|| format!("cannot bind {bind}"))?;
        let mut driver = Driver::new(endpoint, socket)?;
        driver.set_workers(settings.workers());
        Ok(Self {
            driver,
            service: Service::start(&settings).await?,
            settings,
            counters: Counters::default(),
            warned: HashMap::new(),
        })
    }

    async fn serve(mut self, path: &Path, reloads: Reloads) -> Result<()> {
        let (mut rng, mut signals) = (crate::random::generator()?, Signals::listen(reloads)?);
        let (scraper, mut scrapes) = mpsc::channel(1);
        if let Some(bind) = self
            .settings
            .file
            .metrics
            .as_ref()
            .map(|it| it.get_ref().0.0)
        {
            let listener = TcpListener::bind(bind).await;
            let listener = listener.with_context(|| format!("cannot bind {bind}"))?;
            eprintln!("metrics on http://{}/metrics", listener.local_addr()?);
            tokio::spawn(metrics::serve(listener, scraper));
        }
        eprintln!("listening on {}", self.driver.local_addr()?);
        let (mut calendar, mut loading) =
            (tokio::time::interval(CALENDAR_INTERVAL), JoinSet::new());
        loop {
            tokio::select! {
                incoming = self.driver.next(&mut rng) => match incoming? {
                    Incoming::Data { peer, data } => {
                        let kind = if self.settings.is_recovery(peer) { Kind::Recovery } else { Kind::Data };
                        if !self.service.deliver(kind, peer, data).await {
                            self.on_uplink_drop();
                        }
                    }
                    Incoming::Event { peer, event } => self.on_event(peer, event).await,
                    Incoming::Dropped { reason: DropReason::Duplicate, .. } => {}
                    Incoming::Dropped { from, reason } => {
                        self.warn(reason.name(), format_args!("dropped a datagram from {from}: {reason}"));
                    }
                    _ => {}
                },
                downlink = self.service.next() => self.on_downlink(downlink?),
                Some(scrape) = scrapes.recv() => drop(scrape.send(metrics::page(&self))),
                _ = calendar.tick() => {
                    let now = self.driver.now();
                    self.driver.endpoint_mut().set_unix_time(now, unix_time());
                }
                request = signals.next(loading.is_empty()) => match request {
                    Request::Reload => {
                        let path = path.to_owned();
                        loading.spawn_blocking(move || Settings::load(&path));
                    }
                    Request::Stop => break,
                },
                Some(loaded) = loading.join_next() => self.reload(path, loaded?)?,
            }
        }
        self.stop().await;
        Ok(())
    }

    async fn on_event(&mut self, peer: NodeId, event: Event) {
        let status = match event {
            Event::Up(suite) => {
                let session = self.driver.endpoint().session(peer);
                let from = session.map(|it| tracing::field::display(it.address));
                let serial = session
                    .and_then(|it| it.credential)
                    .map(|claims| claims.serial());
                info!(%peer, %suite, from, serial, "up");
                (Kind::Up, "")
            }
            Event::Down(reason) => {
                info!(%peer, "{event}");
                self.counters.downs.count(reason.name());
                (Kind::Down, reason.name())
            }
            Event::Rekeyed { reason, .. } => {
                self.counters.rekeys.count(reason.name());
                return debug!(%peer, "{event}");
            }
            Event::HandshakeFailed(failure) | Event::RekeyFailed(failure) => {
                self.counters.failures.count(failure.name());
                debug!(%peer, "{event}");
                return self.warn(failure.name(), format_args!("{peer}: {event}"));
            }
            _ => return info!(%peer, "{event}"),
        };
        if !self
            .service
            .deliver(status.0, peer, status.1.as_bytes())
            .await
        {
            self.on_uplink_drop();
        }
    }

    fn on_uplink_drop(&mut self) {
        self.counters.uplink_drops += 1;
        self.warn(
            "uplink",
            "dropped a message: the service is not taking them",
        );
    }

    fn on_downlink(&mut self, downlink: Downlink) {
        let Some((peer, data)) = downlink else {
            self.counters.downlink_drops.count("malformed");
            return self.warn(
                "downlink",
                "ignored a downlink that is malformed, retained or not from the service",
            );
        };
        if let Err(error) = self.driver.queue(peer, &data) {
            self.counters.downlink_drops.count(error.name());
            // Every gateway on a broker sees every downlink.
            if error != SendError::NotConnected {
                self.warn(
                    error.name(),
                    format_args!("dropped {} bytes for {peer}: {error}", data.len()),
                );
            }
        }
    }

    fn warn(&mut self, kind: &'static str, message: impl std::fmt::Display) {
        let now = self.driver.now();
        if self
            .warned
            .get(kind)
            .is_none_or(|&last| now - last >= WARNING_INTERVAL)
        {
            self.warned.insert(kind, now);
            warn!("{message}");
        }
    }

    /// Fails only if the endpoint refuses what its twin accepted. To stop is then safer than to run
    /// on half a configuration.
    fn reload(&mut self, path: &Path, loaded: Result<Settings>) -> Result<()> {
        let checked = loaded.and_then(|new| {
            let check = new.check_reload(&self.settings);
            check
                .with_context(|| path.display().to_string())
                .map(|()| new)
        });
        self.counters.stale = checked.is_err();
        match checked {
            Ok(new) => {
                let now = self.driver.now();
                new.apply(self.driver.endpoint_mut(), now, Some(&self.settings))?;
                self.driver.set_workers(new.workers());
                self.service.reload(&new);
                self.settings = new;
                self.counters.reloads.count("ok");
                info!("reloaded");
            }
            Err(error) => {
                self.counters.reloads.count("refused");
                let error = format!("{error:#}").replace(char::is_control, " ");
                error!("the old configuration stays: {error}");
            }
        }
        Ok(())
    }

    /// Tells every device, so that each moves to another gateway without waiting for a timeout.
    async fn stop(mut self) {
        info!("stopping");
        let endpoint = self.driver.endpoint_mut();
        Vec::from_iter(endpoint.peers())
            .into_iter()
            .for_each(|id| endpoint.close(id));
        _ = tokio::time::timeout(Duration::from_secs(5), self.driver.flush()).await;
        while let Some((peer, event)) = self.driver.endpoint_mut().poll_event() {
            self.on_event(peer, event).await;
        }
        self.service.stop().await;
    }
}
