//! A protocol above the link, which a driver runs beside the endpoint.

use core::convert::Infallible;

use rand_core::TryCryptoRng;

use crate::provider::Provider;
use crate::storage::Storage;
use crate::{
    Address, DropReason, Endpoint, Event, Instant, NodeId, Received, RekeyPolicy, SendError,
    Transmit,
};

/// A protocol with timers and datagrams of its own, carried in an endpoint's records.
///
/// Each [driver](crate::adapter) takes one with `with_layer`, and makes these calls in the
/// endpoint's [calling order](Endpoint#calling-order). It hands out every event before it polls for
/// datagrams, so that an application's reply can share a record with an acknowledgement.
///
/// The provided methods do nothing beyond the endpoint, and `()` is the layer that has only those.
#[allow(unused_variables, reason = "the names document the provided methods")]
pub trait Layer {
    /// What the layer reports to the application.
    type Event;

    /// Called in place of [`Endpoint::handle_datagram`]. Returns the data of a record that is not
    /// the layer's own.
    ///
    /// # Errors
    /// Says why the datagram was dropped.
    #[inline]
    fn handle_datagram<'d, P: Provider, S: Storage, R: RekeyPolicy>(
        &mut self,
        endpoint: &mut Endpoint<'_, P, S, R>,
        now: Instant,
        from: Address,
        datagram: &'d mut [u8],
    ) -> Result<Option<Received<'d>>, DropReason> {
        endpoint.handle_datagram(now, from, datagram)
    }

    /// Runs the layer's timers. It follows [`Endpoint::handle_timeout`], and comes before the first
    /// datagram in either direction.
    fn handle_timeout<P: Provider, S: Storage, R: RekeyPolicy>(
        &mut self,
        endpoint: &mut Endpoint<'_, P, S, R>,
        now: Instant,
    ) {
    }

    /// Writes the layer's next datagram. It is called when the endpoint has none of its own.
    ///
    /// # Errors
    /// If `out` is too short for any datagram.
    fn poll_transmit<P: Provider, S: Storage, R: RekeyPolicy>(
        &mut self,
        endpoint: &mut Endpoint<'_, P, S, R>,
        now: Instant,
        out: &mut [u8],
    ) -> Result<Option<Transmit>, SendError> {
        Ok(None)
    }

    /// Sees each of the endpoint's events before the application does.
    fn on_link_event(&mut self, peer: NodeId, event: &Event) {}

    /// The layer's next event, and the peer that it concerns.
    fn poll_event(&mut self) -> Option<(NodeId, Self::Event)> {
        None
    }

    /// Whether [`work`](Self::work) has something to do.
    fn has_work(&self) -> bool {
        false
    }

    /// Draws the randomness that the layer needs.
    ///
    /// # Errors
    /// If the generator fails. The call is repeated later.
    fn work<G: TryCryptoRng + ?Sized>(&mut self, rng: &mut G) -> Result<(), G::Error> {
        Ok(())
    }

    /// When to call [`handle_timeout`](Self::handle_timeout) and
    /// [`poll_transmit`](Self::poll_transmit) again.
    fn next_deadline<P: Provider, S: Storage, R: RekeyPolicy>(
        &self,
        endpoint: &Endpoint<'_, P, S, R>,
    ) -> Option<Instant> {
        None
    }

    /// Whether the layer has nothing to send and awaits no answer, so that the node may sleep.
    fn is_idle(&self) -> bool {
        true
    }
}

impl Layer for () {
    type Event = Infallible;
}

impl<L: Layer> Layer for &mut L {
    type Event = L::Event;

    #[inline]
    fn handle_datagram<'d, P: Provider, S: Storage, R: RekeyPolicy>(
        &mut self,
        endpoint: &mut Endpoint<'_, P, S, R>,
        now: Instant,
        from: Address,
        datagram: &'d mut [u8],
    ) -> Result<Option<Received<'d>>, DropReason> {
        L::handle_datagram(self, endpoint, now, from, datagram)
    }

    fn handle_timeout<P: Provider, S: Storage, R: RekeyPolicy>(
        &mut self,
        endpoint: &mut Endpoint<'_, P, S, R>,
        now: Instant,
    ) {
        L::handle_timeout(self, endpoint, now);
    }

    fn poll_transmit<P: Provider, S: Storage, R: RekeyPolicy>(
        &mut self,
        endpoint: &mut Endpoint<'_, P, S, R>,
        now: Instant,
        out: &mut [u8],
    ) -> Result<Option<Transmit>, SendError> {
        L::poll_transmit(self, endpoint, now, out)
    }

    fn on_link_event(&mut self, peer: NodeId, event: &Event) {
        L::on_link_event(self, peer, event);
    }

    fn poll_event(&mut self) -> Option<(NodeId, L::Event)> {
        L::poll_event(self)
    }

    fn has_work(&self) -> bool {
        L::has_work(self)
    }

    fn work<G: TryCryptoRng + ?Sized>(&mut self, rng: &mut G) -> Result<(), G::Error> {
        L::work(self, rng)
    }

    fn next_deadline<P: Provider, S: Storage, R: RekeyPolicy>(
        &self,
        endpoint: &Endpoint<'_, P, S, R>,
    ) -> Option<Instant> {
        L::next_deadline(self, endpoint)
    }

    fn is_idle(&self) -> bool {
        L::is_idle(self)
    }
}
