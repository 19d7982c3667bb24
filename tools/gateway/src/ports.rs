//! The devices' side: an endpoint and a driver for each port, since each port has its own medium.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::ops::{Deref, DerefMut};
use std::pin::pin;
use std::task::Poll;

use anyhow::Result;
use hybrid_kem::adapter::Polled;
use hybrid_kem::messages::{self, Heap, Messages};
use hybrid_kem::{Instant, NodeId};

use crate::Settings;
use crate::host::{self, Driver, Endpoint, Generator};

pub(crate) struct Ports {
    drivers: Vec<Driver>,
    /// The order in which they are polled, which rotates so that a busy one starves no other.
    turns: VecDeque<usize>,
    generator: Generator,
    /// A copy of the last plain record.
    record: Vec<u8>,
}

impl Ports {
    pub(crate) fn bind(settings: &Settings) -> Result<Self> {
        // A reload can raise `max_peers`, but not this.
        let peers = settings.max_peers().max(host::MAX_PEERS);
        let limits = host::SERVICE_LIMITS.with_peers(peers);
        let mut drivers = Vec::new();
        for (index, port) in settings.ports.iter().enumerate() {
            let mut endpoint = Endpoint::default();
            settings.apply(index, &mut endpoint, Instant::ZERO, None)?;
            let mut driver = host::driver(endpoint, host::bind(port.bind)?, limits.clone());
            driver.set_workers(settings.workers());
            drivers.push(driver);
        }
        Ok(Self {
            turns: (0..drivers.len()).collect(),
            drivers,
            generator: host::generator()?,
            record: Vec::new(),
        })
    }

    /// [`Driver::poll`] on every port, and the index of the one that answered. Cancel safe.
    pub(crate) async fn poll(&mut self) -> Result<(usize, Polled<'_, messages::Event>)> {
        let (port, polled) = poll_fn(|cx| {
            for _ in 0..self.turns.len() {
                let port = self.turns[0];
                self.turns.rotate_left(1);
                // All of a driver's state is in the driver, so its future need not be kept.
                let polling = pin!(self.drivers[port].poll(&mut self.generator));
                if let Poll::Ready(polled) = polling.poll(cx) {
                    let polled = polled.map(|it| detach(it, &mut self.record));
                    return Poll::Ready(polled.map(|it| (port, it)));
                }
            }
            Poll::Pending
        })
        .await?;
        Ok(match polled {
            Polled::Data(peer, _) => (port, Polled::Data(peer, &mut self.record)),
            other => (port, other),
        })
    }

    /// The port on which a device was heard last, if it has a session on any.
    pub(crate) fn find(&self, peer: NodeId) -> Option<usize> {
        let silence = |port: usize| Some((self[port].endpoint().session(peer)?.silence, port));
        Some((0..self.len()).filter_map(silence).min()?.1)
    }

    /// A device's messages, unless it has none and the port has no room for more.
    pub(crate) fn messages(&mut self, port: usize, peer: NodeId) -> Option<&mut Messages<Heap>> {
        self[port].layer_mut().peer(peer)
    }
}

/// Moves any data to `record`, which ends the borrow of the driver.
fn detach<E>(polled: Polled<'_, E>, record: &mut Vec<u8>) -> Polled<'static, E> {
    match polled {
        Polled::Data(peer, data) => {
            (*data).clone_into(record);
            Polled::Data(peer, &mut [])
        }
        Polled::Event(peer, event) => Polled::Event(peer, event),
        Polled::Layer(peer, event) => Polled::Layer(peer, event),
        Polled::Dropped(from, reason) => Polled::Dropped(from, reason),
        _ => Polled::Busy,
    }
}

impl Deref for Ports {
    type Target = [Driver];

    fn deref(&self) -> &[Driver] {
        &self.drivers
    }
}

impl DerefMut for Ports {
    fn deref_mut(&mut self) -> &mut [Driver] {
        &mut self.drivers
    }
}
