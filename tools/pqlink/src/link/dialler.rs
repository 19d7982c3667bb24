//! What `connect` adds to a link: moving between addresses, and giving up.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::{Result, bail};
use hybrid_kem::adapter::Polled;
use hybrid_kem::{Address, Event, Failure, Instant, NodeId};

use super::node::Node;

/// A longer gap between two looks means that this process was stopped, which is not the peer's fault.
const LONGEST_STEP: Duration = Duration::from_secs(1);

pub(super) struct Dialler {
    addresses: VecDeque<Address>,
    /// How long an address may stay silent while the link is down: three HELLOs.
    patience: Duration,
    timeout: Option<Duration>,
    looked_at: Instant,
    /// The time since the address at the front was dialled, or last sent a good datagram.
    unheard: Duration,
    /// The time since the last valid record.
    silence: Duration,
    was_up: bool,
    /// The best guess at why there is no link.
    failure: Option<Failure>,
}

impl Dialler {
    pub(super) fn new(addresses: Vec<Address>, retry: Duration, timeout: Option<Duration>) -> Self {
        Self {
            addresses: addresses.into(),
            patience: 6 * retry,
            timeout,
            looked_at: Instant::ZERO,
            unheard: Duration::ZERO,
            silence: Duration::ZERO,
            was_up: false,
            failure: None,
        }
    }

    pub(super) fn address(&self) -> Address {
        self.addresses[0]
    }

    pub(super) fn observe<E>(&mut self, polled: &Polled<'_, E>) {
        match polled {
            Polled::Event(_, Event::Up(_)) => (self.was_up, self.silence) = (true, Duration::ZERO),
            Polled::Event(_, Event::HandshakeFailed(failure)) => self.failure = Some(*failure),
            Polled::Busy | Polled::Data(..) => {
                self.unheard = Duration::ZERO;
                self.failure.get_or_insert(Failure::NoReply);
            }
            _ => {}
        }
    }

    /// Call this often. Fails once the peer has been silent or gone for the timeout.
    pub(super) fn steer(&mut self, node: &mut Node, peer: NodeId) -> Result<()> {
        let (now, session) = (node.driver.now(), node.driver.endpoint().session(peer));
        let step = LONGEST_STEP.min(now - std::mem::replace(&mut self.looked_at, now));
        self.unheard += step;
        self.silence = (self.silence + step).min(session.map_or(Duration::MAX, |it| it.silence));
        let (address, failure) = (self.address(), self.failure.unwrap_or(Failure::NoCookie));
        match self.timeout.filter(|&timeout| self.silence >= timeout) {
            Some(_) if !self.was_up => bail!("no link to {address}: {failure}"),
            Some(timeout) => {
                let state = session.map_or("gone", |_| "silent");
                bail!("the peer has been {state} for {} s", timeout.as_secs());
            }
            None if session.is_some_and(|session| session.answering) => {
                (self.unheard, self.failure) = (Duration::ZERO, None);
            }
            None if self.unheard >= self.patience => {
                self.unheard = Duration::ZERO;
                self.addresses.rotate_left(1);
                node.driver.endpoint_mut().dial(peer, self.address())?;
                node.warn(
                    "silence",
                    format_args!("no link to {address} yet: {failure}"),
                );
            }
            None => {}
        }
        Ok(())
    }
}
