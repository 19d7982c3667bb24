//! The loop that drives the link between its two sides.

use std::collections::{HashMap, VecDeque};
use std::fmt::Display;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::process::ExitCode;
use std::sync::mpsc::Receiver;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use hybrid_kem::{Address, DropReason, Event, Failure, Instant, SendError};

use super::Link;
use super::local::Local;
use super::transport::Transport;
use crate::random::Generator;

/// Datagrams from a tunnel's clients that wait for the link to come up.
const HELD: usize = 64;
/// Anyone can send junk, so each kind of warning is printed at most this often.
const WARNING_INTERVAL: Duration = Duration::from_secs(5);

/// What the reading threads report.
pub(crate) enum Input {
    /// From the network.
    Datagram(Address, Vec<u8>),
    /// From a local UDP program.
    Local(SocketAddr, Vec<u8>),
    /// From standard input.
    Stream(Vec<u8>),
    /// Standard input has ended, perhaps in an error.
    End(Option<std::io::Error>),
    Failed(std::io::Error),
}

/// What `connect` adds: moving between addresses, giving up, and finishing.
pub(super) struct Dialler {
    addresses: VecDeque<Address>,
    /// How long an address may stay silent while the link is down: three HELLOs.
    patience: Duration,
    /// When the address at the front was dialled, or last heard from.
    heard: Instant,
    /// Until the link first comes up: when to give up, and the best guess at why.
    give_up: Option<Instant>,
    failure: Option<Failure>,
    wait: Duration,
    /// Once the input has ended: when to close.
    finish: Option<Instant>,
}

impl Dialler {
    pub(super) fn new(
        addresses: Vec<Address>,
        retry: Duration,
        timeout: Option<Duration>,
        wait: Duration,
    ) -> Self {
        let (heard, give_up) = (
            Instant::ZERO,
            timeout.map(|timeout| Instant::ZERO + timeout),
        );
        Self {
            addresses: addresses.into(),
            patience: 6 * retry,
            heard,
            give_up,
            failure: None,
            wait,
            finish: None,
        }
    }
}

pub(super) struct Pump {
    link: Box<Link>,
    transport: Transport,
    local: Local,
    dialler: Option<Dialler>,
    generator: Generator,
    started: Duration,
    outbox: VecDeque<Vec<u8>>,
    buffer: Vec<u8>,
    warned: HashMap<&'static str, Instant>,
}

impl Pump {
    pub(super) fn new(
        link: Box<Link>,
        transport: Transport,
        local: Local,
        dialler: Option<Dialler>,
    ) -> Result<Self> {
        Ok(Self {
            link,
            transport,
            local,
            dialler,
            generator: crate::random::generator()?,
            started: uptime(),
            outbox: VecDeque::new(),
            buffer: vec![0; u16::MAX.into()],
            warned: HashMap::new(),
        })
    }

    fn now(&self) -> Instant {
        Instant::ZERO + uptime().saturating_sub(self.started)
    }

    pub(super) fn run(mut self, inputs: &Receiver<Input>) -> Result<ExitCode> {
        let status = loop {
            self.send_data();
            self.flush()?;
            if let Some(status) = self.steer()? {
                break status;
            }
            // The dialler's own times are coarse, so a short nap serves them.
            let nap = self.now()
                + Duration::from_millis(if self.dialler.is_some() { 100 } else { 60_000 });
            let until = self
                .link
                .next_deadline()
                .map_or(nap, |deadline| deadline.min(nap));
            if let Ok(input) = inputs.recv_timeout(until - self.now())
                && !self.take(input)?
            {
                break ExitCode::SUCCESS;
            }
        };
        self.link.close();
        self.flush().map(|()| status)
    }

    /// Returns false once nobody reads standard output any more.
    fn take(&mut self, input: Input) -> Result<bool> {
        let now = self.now();
        match input {
            Input::Datagram(from, mut bytes) => {
                match self.link.handle_datagram(now, from, &mut bytes) {
                    Ok(data) => {
                        if let Some(dialler) = &mut self.dialler {
                            dialler.heard = now;
                            dialler.failure.get_or_insert(Failure::NoReply);
                            dialler.finish = dialler.finish.map(|at| {
                                if data.is_some() {
                                    now + dialler.wait
                                } else {
                                    at
                                }
                            });
                        }
                        match data {
                            Some(data) if matches!(self.local, Local::Echo) => {
                                self.outbox.push_back(data.to_vec())
                            }
                            Some(data) => match self.local.deliver(data) {
                                Err(error) if error.kind() == ErrorKind::BrokenPipe => {
                                    return Ok(false);
                                }
                                written => written.context("cannot write to standard output")?,
                            },
                            None => {}
                        }
                    }
                    Err(DropReason::Duplicate) => {}
                    Err(reason) => self.warn(
                        reason.name(),
                        format_args!("dropped a datagram from {from}: {reason}"),
                    ),
                }
            }
            Input::Local(from, bytes) => {
                if self.local.admit(Some(from)) && self.outbox.len() < HELD {
                    self.outbox.push_back(bytes);
                }
            }
            Input::Stream(bytes) => {
                self.local.admit(None);
                // The session may have changed since these bytes were asked for.
                let most = self
                    .link
                    .session()
                    .map_or(bytes.len(), |session| session.max_data);
                self.outbox.extend(bytes.chunks(most).map(<[u8]>::to_vec));
            }
            Input::End(error) => match (error, &mut self.dialler) {
                (None, Some(dialler)) => dialler.finish = Some(now + dialler.wait),
                (Some(error), Some(_)) => return Err(error).context("cannot read standard input"),
                (Some(error), None) => eprintln!("warning: cannot read standard input: {error}"),
                (None, None) => {}
            },
            Input::Failed(error) => {
                return Err(error).context(format!("cannot read {}", self.transport.name()));
            }
        }
        Ok(true)
    }

    fn send_data(&mut self) {
        while let Some(data) = self.outbox.pop_front() {
            match self.link.seal(self.now(), &data, &mut self.buffer) {
                Ok(transmit) => self.send(transmit),
                Err(SendError::NotConnected) => return self.outbox.push_front(data),
                Err(error) => self.warn(
                    error.name(),
                    format_args!("dropped {} bytes: {error}", data.len()),
                ),
            }
        }
        if let Some(session) = self.link.session() {
            self.local.ask(session.max_data);
        }
    }

    /// One turn of the link's own loop.
    fn flush(&mut self) -> Result<()> {
        let now = self.now();
        let unix = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        self.link.endpoint_mut().set_unix_time(now, unix.as_secs());
        self.link.handle_timeout(now);
        while self
            .link
            .work(now, &mut self.generator)
            .context("the random generator failed")?
        {}
        while let Some(transmit) = self.link.poll_transmit(self.now(), &mut self.buffer)? {
            self.send(transmit);
        }
        while let Some(event) = self.link.poll_event() {
            eprintln!("{}: {event}", self.link.peer());
            match (event, &mut self.dialler) {
                (Event::Up(_), Some(dialler)) => dialler.give_up = None,
                (Event::HandshakeFailed(failure), Some(dialler)) => dialler.failure = Some(failure),
                _ => {}
            }
        }
        Ok(())
    }

    fn send(&mut self, transmit: hybrid_kem::Transmit) {
        // A network that is down for now loses datagrams, which the protocol allows for.
        if let Err(error) = self
            .transport
            .send(transmit.to, &self.buffer[..transmit.len])
        {
            self.warn(
                "send",
                format_args!("cannot send to {}: {error}", transmit.to),
            );
        }
    }

    /// Returns the exit status when `connect` is over.
    fn steer(&mut self) -> Result<Option<ExitCode>> {
        let (now, answering) = (
            self.now(),
            self.link.session().is_some_and(|session| session.answering),
        );
        let Some(dialler) = &mut self.dialler else {
            return Ok(None);
        };
        let (address, failure) = (
            dialler.addresses[0],
            dialler.failure.unwrap_or(Failure::NoCookie),
        );
        if dialler.give_up.is_some_and(|at| now >= at) {
            eprintln!("error: no link to {address}: {failure}");
            return Ok(Some(ExitCode::FAILURE));
        } else if dialler.finish.is_some_and(|at| now >= at) && self.outbox.is_empty() {
            return Ok(Some(ExitCode::SUCCESS));
        } else if answering {
            (dialler.heard, dialler.failure) = (now, None);
        } else if now >= dialler.heard + dialler.patience {
            dialler.heard = now;
            dialler.addresses.rotate_left(1);
            self.link.dial(dialler.addresses[0])?;
            self.warn(
                "silence",
                format_args!("no link to {address} yet: {failure}"),
            );
        }
        Ok(None)
    }

    fn warn(&mut self, kind: &'static str, message: impl Display) {
        let now = self.now();
        if self
            .warned
            .get(kind)
            .is_none_or(|&last| now - last >= WARNING_INTERVAL)
        {
            self.warned.insert(kind, now);
            eprintln!("warning: {message}");
        }
    }
}

/// Keys age while a laptop sleeps, which `std::time::Instant` does not count on Linux.
#[cfg(target_os = "linux")]
fn uptime() -> Duration {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Boottime);
    time.try_into().unwrap_or_default()
}

#[cfg(not(target_os = "linux"))]
fn uptime() -> Duration {
    static ORIGIN: std::sync::LazyLock<std::time::Instant> =
        std::sync::LazyLock::new(std::time::Instant::now);
    ORIGIN.elapsed()
}
