//! A driver with the command's keys, log and reloading: one end of any link that the command runs.

use std::fmt::Display;
use std::io::{IsTerminal, Write};
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fa_kyber::Policy;
use hybrid_kem::adapter::Polled;
use hybrid_kem::messages::{self, ChannelId, Heap, Limits, Messages};
use hybrid_kem::{Address, Config, DropReason, Event, Instant, NodeId, Pattern, Peer};
use pqlink_gateway::host::{self, Driver, Endpoint, Generator, Warnings};
use pqlink_gateway::signals::Reloads;
use tokio::time::{Interval, MissedTickBehavior};

use super::keys;
use super::line::Line;
use crate::keyfile;

/// Whom a node links to.
#[derive(Clone, Copy)]
pub(crate) enum Role {
    Dial(NodeId, Address),
    Accept(NodeId),
    AcceptFleet,
}

/// What a [`Node`] is made from.
pub(crate) struct Plan<'a> {
    pub(crate) line: &'a Line,
    pub(crate) keys: &'a keys::Args,
    pub(crate) config: Config,
    pub(crate) policy: Policy,
    pub(crate) role: Role,
    pub(crate) bind: SocketAddr,
    pub(crate) limits: Limits,
}

pub(crate) struct Node {
    pub(crate) driver: Driver,
    pub(crate) generator: Generator,
    /// Its own address or serial port.
    pub(crate) name: String,
    /// Whether to keep events and dropped datagrams out of the log.
    pub(crate) quiet: bool,
    keys: keys::Args,
    policy: Policy,
    role: Role,
    warnings: Warnings,
    ticks: Interval,
    calendar_at: Instant,
    /// Only a server has these.
    reloads: Option<Reloads>,
    reload_due: bool,
    had_terminal: bool,
}

/// Unlike `eprintln`, this outlives the reader of the log.
pub(crate) fn log(message: impl Display) {
    _ = std::io::stderr().write_all(format!("{message}\n").as_bytes());
}

pub(crate) fn ticks(period: Duration) -> Interval {
    let mut interval = tokio::time::interval(period);
    interval.set_missed_tick_behavior(MissedTickBehavior::Delay);
    interval
}

impl Node {
    pub(crate) fn open(plan: Plan<'_>) -> Result<Self> {
        let dials = matches!(plan.role, Role::Dial(..));
        let reloads = (!dials).then(Reloads::listen).transpose()?;
        let mut endpoint = Endpoint::default();
        endpoint.configure(plan.config)?;
        load(&mut endpoint, plan.keys, plan.role, &plan.policy)?;
        let paced = !endpoint.medium().airtime(1).is_zero();
        let (socket, name) = plan.line.open(plan.bind)?;
        Ok(Self {
            driver: host::driver(endpoint, socket, plan.limits),
            generator: host::generator()?,
            name,
            quiet: false,
            keys: plan.keys.clone(),
            policy: plan.policy,
            role: plan.role,
            warnings: Warnings::default(),
            ticks: ticks(Duration::from_millis(if dials || paced {
                50
            } else {
                1000
            })),
            calendar_at: Instant::ZERO,
            reloads,
            reload_due: false,
            had_terminal: std::io::stderr().is_terminal(),
        })
    }

    /// As [`Driver::poll`], and logs what it returns. It also returns [`Polled::Idle`] now and then,
    /// so that the caller's coarse timeouts need no timers of their own. Cancel safe.
    pub(crate) async fn poll(&mut self) -> Result<Polled<'_, messages::Event>> {
        self.keep_house()?;
        let reload = async {
            match &mut self.reloads {
                Some(reloads) => reloads.next().await,
                None => std::future::pending().await,
            }
        };
        // The driver yields to the runtime when it is busy, and the other two then come first.
        let polled = tokio::select! {
            biased;
            _ = self.ticks.tick() => Polled::Idle,
            () = reload => {
                self.reload_due = true;
                Polled::Idle
            }
            polled = self.driver.poll(&mut self.generator) => {
                polled.with_context(|| format!("cannot use {}", self.name))?
            }
        };
        let fleet = matches!(self.role, Role::AcceptFleet);
        match polled {
            _ if self.quiet => {}
            // Any member of a fleet can cause these at will.
            Polled::Event(_, Event::HandshakeFailed(why))
                if fleet && !self.warnings.is_due(why.name()) => {}
            Polled::Event(peer, event) => log(format_args!("{peer}: {event}")),
            Polled::Dropped(from, reason)
                if reason != DropReason::Duplicate && self.warnings.is_due(reason.name()) =>
            {
                log(format_args!(
                    "warning: dropped a datagram from {from}: {reason}"
                ));
            }
            _ => {}
        }
        Ok(polled)
    }

    fn keep_house(&mut self) -> Result<()> {
        if self.driver.now() >= self.calendar_at {
            self.calendar_at = self.driver.now() + host::CALENDAR_INTERVAL;
            host::set_calendar(&mut self.driver);
        }
        if let Some((to, error)) = self.driver.take_send_error() {
            self.warn("send", format_args!("cannot send to {to}: {error}"));
        }
        if std::mem::take(&mut self.reload_due) {
            // The same signal says that the terminal has closed.
            let hung_up = self.had_terminal && !std::io::stderr().is_terminal();
            ensure!(!hung_up, "the terminal has closed");
            let endpoint = self.driver.endpoint_mut();
            match load(endpoint, &self.keys, self.role, &self.policy) {
                Ok(()) => log("reloaded"),
                Err(error) => {
                    let error = keyfile::redact(&format!("{error:#}"));
                    log(format_args!(
                        "error: the earlier file stays in force: {error}"
                    ));
                }
            }
        }
        Ok(())
    }

    pub(crate) fn warn(&mut self, kind: &'static str, message: impl Display) {
        if self.warnings.is_due(kind) {
            log(format_args!("warning: {message}"));
        }
    }

    /// The messages of the node's only peer, or of one that has just had a message event.
    pub(crate) fn messages(&mut self, peer: NodeId) -> &mut Messages<Heap> {
        let messages = self.driver.layer_mut().peer(peer);
        messages.expect("the hub has this peer, or room for it")
    }

    /// Sends the peer's messages back. One that the outbox has no room for stays unread, so a peer
    /// that does not take its echoes is slowed down.
    pub(crate) fn echo(&mut self, peer: NodeId, event: messages::Event) {
        let (messages, channel) = (self.messages(peer), ChannelId::APPLICATION);
        if matches!(event, messages::Event::NewFlow { channel: of, .. } if of == channel) {
            // The peer has started afresh, and is not owed the echoes of its earlier run.
            messages.cancel(channel);
        }
        while let Some((next, room)) = messages.peek(channel).zip(messages.room(channel))
            && next.len as usize <= room
            && let Some(data) = messages.take().map(|message| message.data.to_vec())
        {
            // There is room, and a peer that sends messages also takes them.
            _ = messages.send(&data);
        }
    }

    /// Gives each of the peer's messages to `deliver`, and acknowledges or declines it as that says.
    pub(crate) fn hand_over(&mut self, peer: NodeId, mut deliver: impl FnMut(&[u8]) -> bool) {
        let messages = self.messages(peer);
        while let Some(message) = messages.read(ChannelId::APPLICATION) {
            let name = message.name;
            // Neither fails for the message that was read last.
            _ = match deliver(message.data) {
                true => messages.acknowledge(name),
                false => messages.refuse(name),
            };
        }
    }

    /// Sends the acknowledgements that are owed, and then CLOSE.
    pub(crate) async fn close(&mut self, peer: NodeId, patience: Duration) {
        let closing = async {
            self.driver.flush().await;
            self.driver.endpoint_mut().close(peer);
            self.driver.flush().await;
        };
        _ = tokio::time::timeout(patience, closing).await;
    }
}

/// The lists come first, so that trouble with a key file cannot keep a revocation out.
fn load(endpoint: &mut Endpoint, keys: &keys::Args, role: Role, policy: &Policy) -> Result<()> {
    let issuers = keys.trust(endpoint, !matches!(role, Role::Dial(..)))?;
    let keys = keys.key_set(endpoint.provider_mut(), &issuers)?;
    let peer = match role {
        Role::Dial(id, address) => Peer::dial(id, address),
        Role::Accept(id) => Peer::accept(id),
        Role::AcceptFleet => {
            let fleet = keys.suite().pattern() == Pattern::Fleet;
            ensure!(fleet, "psk and pinned keys need --peer-id");
            return Ok(endpoint.accept_fleet([keys], policy.clone())?);
        }
    };
    Ok(endpoint.set_peer(peer.with_policy(policy.clone()), [keys])?)
}
