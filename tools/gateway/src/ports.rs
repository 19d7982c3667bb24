//! The devices' side: an endpoint and a driver for each port, since each port has its own medium.

use std::collections::VecDeque;
use std::net::UdpSocket;
use std::ops::{Deref, DerefMut};
use std::pin::pin;
use std::task::{Context, Poll};

use anyhow::{Context as _, Result};
use hybrid_kem::adapter::Polled;
use hybrid_kem::adapter::tokio::Udp;
use hybrid_kem::messages;

use crate::host::{self, Driver, Endpoint, Generator};
use crate::metrics::Metrics;
use crate::{Settings, upkeep};

pub(crate) struct Ports {
    drivers: Vec<Driver>,
    /// The order in which they are polled, which rotates so that a busy one starves no other.
    turns: VecDeque<usize>,
    generator: Generator,
    record: Vec<u8>,
}

impl Ports {
    /// The endpoints have yet to be given the settings.
    pub(crate) fn bind(settings: &Settings, metrics: &Metrics) -> Result<Self> {
        // `max_peers` bounds the sessions, and a device has messages only while it has one.
        let limits = upkeep::with_channels(host::SERVICE_LIMITS).with_peers(u32::MAX);
        let mut drivers = Vec::new();
        for port in &settings.ports {
            let socket = UdpSocket::bind(port.bind)
                .inspect(|socket| metrics.kernel_drops.watch(socket, "devices"))
                .and_then(Udp::new)
                .with_context(|| format!("cannot bind {}", port.bind))?;
            let mut driver = host::driver(Endpoint::default(), Box::new(socket), limits.clone());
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

    /// [`Driver::poll`] on every port, and the index of the one that answered. The data of a plain
    /// record is left in [`record`](Self::record).
    pub(crate) fn poll(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(usize, Polled<'static, messages::Event>)>> {
        for _ in 0..self.turns.len() {
            let port = self.turns[0];
            self.turns.rotate_left(1);
            // All of a driver's state is in the driver, so its future need not be kept.
            let polling = pin!(self.drivers[port].poll(&mut self.generator));
            if let Poll::Ready(polled) = polling.poll(cx)? {
                return Poll::Ready(Ok((port, detach(polled, &mut self.record))));
            }
        }
        Poll::Pending
    }

    pub(crate) fn record(&self) -> &[u8] {
        &self.record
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
