//! The order of calls to an endpoint and its layer, which every driver shares.

use core::ops::Range;

use rand_core::TryCryptoRng;

use super::Polled;
use crate::provider::Provider;
use crate::storage::Storage;
use crate::{
    Address, Endpoint, HEADER_LEN, Instant, Layer, NodeId, RekeyPolicy, SendError, Transmit,
};

/// How long a failed generator is left alone, so that it cannot keep the caller spinning.
const GENERATOR_PAUSE_MILLIS: u64 = 1000;

/// A layer, and the state of driving it together with an endpoint.
pub(super) struct Stack<L> {
    pub(super) layer: L,
    /// The generator is not asked before this time.
    work_at: Instant,
}

/// A [`Polled`] that does not yet borrow the receive buffer, so that a loop can return it.
pub(super) enum Step<E> {
    Data(NodeId, Range<usize>),
    Other(Polled<'static, E>),
}

impl<E> Step<E> {
    pub(super) fn borrow(self, buffer: &mut [u8]) -> Polled<'_, E> {
        match self {
            Self::Data(peer, data) => Polled::Data(peer, buffer.get_mut(data).unwrap_or_default()),
            Self::Other(polled) => polled,
        }
    }
}

impl<L: Layer> Stack<L> {
    pub(super) const fn new(layer: L) -> Self {
        Self {
            layer,
            work_at: Instant::ZERO,
        }
    }

    pub(super) fn handle_timeout<P: Provider, S: Storage, R: RekeyPolicy>(
        &mut self,
        endpoint: &mut Endpoint<'_, P, S, R>,
        now: Instant,
    ) {
        // A clock that has started again, as after a sleep, must not prolong the pause.
        if self.work_at > now.plus(GENERATOR_PAUSE_MILLIS) {
            self.work_at = Instant::ZERO;
        }
        endpoint.handle_timeout(now);
        self.layer.handle_timeout(endpoint, now);
    }

    // Not inlined: a driver's frame lies under every KEM operation.
    #[inline(never)]
    pub(super) fn poll_event<P: Provider, S: Storage, R: RekeyPolicy>(
        &mut self,
        endpoint: &mut Endpoint<'_, P, S, R>,
    ) -> Option<Polled<'static, L::Event>> {
        if let Some((peer, event)) = endpoint.poll_event() {
            self.layer.on_link_event(peer, &event);
            return Some(Polled::Event(peer, event));
        }
        let (peer, event) = self.layer.poll_event()?;
        Some(Polled::Layer(peer, event))
    }

    /// Draws the layer's randomness, or else has `run` do the endpoint's work. Returns whether
    /// either was done.
    pub(super) fn work<'k, P: Provider, S: Storage, R: RekeyPolicy, G: TryCryptoRng + ?Sized>(
        &mut self,
        endpoint: &mut Endpoint<'k, P, S, R>,
        now: Instant,
        rng: &mut G,
        run: impl FnOnce(&mut Endpoint<'k, P, S, R>, &mut G) -> Result<bool, G::Error>,
    ) -> Result<bool, G::Error> {
        let outcome = if now < self.work_at {
            Ok(false)
        } else if self.layer.has_work() {
            self.layer.work(rng).map(|()| true)
        } else if endpoint.has_work() {
            run(endpoint, rng)
        } else {
            Ok(false)
        };
        outcome.inspect_err(|_| self.work_at = now.plus(GENERATOR_PAUSE_MILLIS))
    }

    pub(super) fn poll_transmit<P: Provider, S: Storage, R: RekeyPolicy>(
        &mut self,
        endpoint: &mut Endpoint<'_, P, S, R>,
        now: Instant,
        out: &mut [u8],
    ) -> Result<Option<Transmit>, SendError> {
        match endpoint.poll_transmit(now, out)? {
            None => self.layer.poll_transmit(endpoint, now, out),
            transmit => Ok(transmit),
        }
    }

    /// Takes the datagram at `buffer[datagram]`.
    #[inline]
    pub(super) fn handle_datagram<P: Provider, S: Storage, R: RekeyPolicy>(
        &mut self,
        endpoint: &mut Endpoint<'_, P, S, R>,
        now: Instant,
        from: Address,
        buffer: &mut [u8],
        datagram: Range<usize>,
    ) -> Step<L::Event> {
        let start = datagram.start + HEADER_LEN;
        let datagram = buffer.get_mut(datagram).unwrap_or_default();
        match self.layer.handle_datagram(endpoint, now, from, datagram) {
            Ok(Some(record)) => Step::Data(record.peer, start..start + record.data.len()),
            Ok(None) => Step::Other(Polled::Busy),
            Err(reason) => Step::Other(Polled::Dropped(from, reason)),
        }
    }

    /// The earliest timer of the endpoint and the layer.
    pub(super) fn next_timer<P: Provider, S: Storage, R: RekeyPolicy>(
        &self,
        endpoint: &Endpoint<'_, P, S, R>,
    ) -> Option<Instant> {
        earlier(endpoint.next_deadline(), self.layer.next_deadline(endpoint))
    }

    /// When the generator may next be asked, if anything waits for it.
    pub(super) fn next_work<P: Provider, S: Storage, R: RekeyPolicy>(
        &self,
        endpoint: &Endpoint<'_, P, S, R>,
    ) -> Option<Instant> {
        (endpoint.has_work() || self.layer.has_work()).then_some(self.work_at)
    }
}

pub(super) fn earlier(a: Option<Instant>, b: Option<Instant>) -> Option<Instant> {
    match (a, b) {
        (Some(a), Some(b)) => Some(a.min(b)),
        _ => a.or(b),
    }
}
