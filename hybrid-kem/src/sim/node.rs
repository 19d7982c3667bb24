//! What the network can drive.

use alloc::boxed::Box;

use rand_core::CryptoRng;

use crate::provider::Provider;
use crate::storage::Storage;
use crate::{
    Address, Endpoint, Event, Instant, Link, NodeId, Received, RekeyPolicy, SendError, Transmit,
};

/// A [`Link`], an [`Endpoint`], a `Box<dyn Node>` to mix them, or a wrapper of your own. The
/// methods are those of `Endpoint`.
pub trait Node {
    /// Runs the timers and the work. A node that models a slow processor may leave work for its
    /// next deadline.
    fn advance(&mut self, now: Instant, rng: &mut dyn CryptoRng);
    /// See [`Endpoint::next_deadline`].
    fn deadline(&mut self) -> Option<Instant>;
    /// See [`Endpoint::handle_datagram`].
    fn receive<'d>(
        &mut self,
        now: Instant,
        from: Address,
        datagram: &'d mut [u8],
    ) -> Option<Received<'d>>;
    /// See [`Endpoint::poll_transmit`].
    fn transmit(&mut self, now: Instant, out: &mut [u8]) -> Option<Transmit>;
    /// See [`Endpoint::poll_event`].
    fn event(&mut self) -> Option<(NodeId, Event)>;
    /// See [`Endpoint::seal`].
    ///
    /// # Errors
    /// As there.
    fn seal_for(
        &mut self,
        now: Instant,
        peer: NodeId,
        data: &[u8],
        out: &mut [u8],
    ) -> Result<Transmit, SendError>;
}

impl<P: Provider, S: Storage, R: RekeyPolicy> Node for Endpoint<'_, P, S, R> {
    fn advance(&mut self, now: Instant, rng: &mut dyn CryptoRng) {
        self.handle_timeout(now);
        while self.work(now, rng) == Ok(true) {}
    }

    fn deadline(&mut self) -> Option<Instant> {
        Endpoint::next_deadline(self)
    }

    fn receive<'d>(
        &mut self,
        now: Instant,
        from: Address,
        datagram: &'d mut [u8],
    ) -> Option<Received<'d>> {
        self.handle_datagram(now, from, datagram).ok().flatten()
    }

    fn transmit(&mut self, now: Instant, out: &mut [u8]) -> Option<Transmit> {
        self.poll_transmit(now, out).ok().flatten()
    }

    fn event(&mut self) -> Option<(NodeId, Event)> {
        self.poll_event()
    }

    fn seal_for(
        &mut self,
        now: Instant,
        peer: NodeId,
        data: &[u8],
        out: &mut [u8],
    ) -> Result<Transmit, SendError> {
        self.seal(now, peer, data, out)
    }
}

macro_rules! forward {
    ($node:ident => $inner:expr) => {
        fn advance(&mut $node, now: Instant, rng: &mut dyn CryptoRng) {
            Node::advance($inner, now, rng);
        }

        fn deadline(&mut $node) -> Option<Instant> {
            Node::deadline($inner)
        }

        fn receive<'d>(&mut $node, now: Instant, from: Address, datagram: &'d mut [u8]) -> Option<Received<'d>> {
            Node::receive($inner, now, from, datagram)
        }

        fn transmit(&mut $node, now: Instant, out: &mut [u8]) -> Option<Transmit> {
            Node::transmit($inner, now, out)
        }

        fn event(&mut $node) -> Option<(NodeId, Event)> {
            Node::event($inner)
        }

        fn seal_for(&mut $node, now: Instant, peer: NodeId, data: &[u8], out: &mut [u8]) -> Result<Transmit, SendError> {
            Node::seal_for($inner, now, peer, data, out)
        }
    };
}

impl<P: Provider, R: RekeyPolicy, const KEYS: usize> Node for Link<'_, P, R, KEYS> {
    forward!(self => self.endpoint_mut());
}

impl<N: Node + ?Sized> Node for Box<N> {
    forward!(self => &mut **self);
}
