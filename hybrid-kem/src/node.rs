//! What all of an endpoint's peers share.

use crate::context::Context;
use crate::event::bump;
use crate::handshake::{Handshakes, Purpose};
use crate::path::Pacer;
use crate::provider::Provider;
use crate::storage::{HandshakeIndex, Queue, Storage};
use crate::trust::Trust;
use crate::{Event, Failure, NodeId, Stats};

/// The endpoint lends this to one peer at a time. Each part guards its own state.
pub(crate) struct Node<'k, P: Provider, S: Storage, R> {
    pub(crate) provider: P,
    pub(crate) context: Context,
    pub(crate) trust: Trust<'k, P, S, R>,
    pub(crate) handshakes: Handshakes<'k, P, S>,
    pub(crate) pacer: Pacer,
    /// A message layer runs on this node.
    pub(crate) takes_messages: bool,
    pub(crate) stats: Stats,
    events: S::Events<(NodeId, Event)>,
}

impl<P: Provider, S: Storage, R> Node<'_, P, S, R> {
    pub(crate) const fn new(provider: P) -> Self {
        Self {
            provider,
            context: Context::UNSET,
            trust: Trust::NONE,
            handshakes: Handshakes::NONE,
            pacer: Pacer::FREE,
            takes_messages: false,
            stats: Stats::ZERO,
            events: Queue::EMPTY,
        }
    }

    pub(crate) fn emit(&mut self, peer: NodeId, event: Event) {
        #[cfg(feature = "defmt")]
        defmt::debug!("{}: {}", peer, event);
        #[cfg(feature = "log")]
        log::debug!("{peer}: {event}");
        self.stats.count_event(event);
        if !self.events.put((peer, event)) {
            // The oldest event gives way, since the newest say how things stand.
            self.events.get();
            _ = self.events.put((peer, event));
            bump(&mut self.stats.events_lost);
        }
    }

    pub(crate) fn has_event(&self) -> bool {
        !self.events.is_empty()
    }

    pub(crate) fn poll_event(&mut self) -> Option<(NodeId, Event)> {
        self.events.get()
    }

    /// Frees a handshake's row, and reports the failure if there is one. The caller tells the peer.
    pub(crate) fn end_handshake(
        &mut self,
        index: HandshakeIndex,
        failure: Option<Failure>,
    ) -> Option<Purpose> {
        let (peer, purpose) = self.handshakes.remove(index)?;
        match (failure, purpose) {
            (None, _) => {}
            (Some(failure), Purpose::Rekey { .. }) => self.emit(peer, Event::RekeyFailed(failure)),
            (Some(failure), _) => self.emit(peer, Event::HandshakeFailed(failure)),
        }
        Some(purpose)
    }
}
