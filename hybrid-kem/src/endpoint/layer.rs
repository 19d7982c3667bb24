//! What the message layer needs of an endpoint, beside `receive` and `seal_frames`.

use super::Endpoint;
use crate::provider::Provider;
use crate::storage::Storage;
use crate::{Instant, NodeId, RekeyPolicy};

impl<P: Provider, S: Storage, R: RekeyPolicy> Endpoint<'_, P, S, R> {
    /// From now on, ACK says that this node takes messages.
    pub(crate) fn offer_messages(&mut self) {
        self.node.takes_messages = true;
    }

    /// The caller's latest reading of its clock.
    pub(crate) fn now(&self) -> Instant {
        self.node.context.reading()
    }

    /// The layer is retransmitting, so the link finds out whether the peer is still there.
    pub(crate) fn await_answer(&mut self, now: Instant, peer: NodeId) {
        self.advance(now);
        self.with_peer(self.find(peer), |peer, node| {
            peer.await_answer(&node.context)
        });
    }

    /// Large records are being lost while small ones pass.
    pub(crate) fn narrow_path(&mut self, now: Instant, peer: NodeId) {
        self.advance(now);
        self.with_peer(self.find(peer), |peer, node| {
            let size = peer.session()?.binding().path.narrower();
            size.map(|size| peer.narrow_path(node, size))
        });
    }

    /// Marks the session as one that the layer has numbered records in, and returns whether it was
    /// unmarked. The mark survives sleep.
    pub(crate) fn claim_session(&mut self, peer: NodeId) -> bool {
        let claimed = self.with_peer(self.find(peer), |peer, _| {
            peer.session_mut().map(|it| it.claim())
        });
        claimed == Some(Some(true))
    }

    /// Sends CLOSE and ends the session. Unlike after [`close`](Self::close), a node that dials then
    /// dials again.
    #[doc(hidden)]
    pub fn restart_session(&mut self, peer: NodeId) {
        self.with_peer(self.find(peer), |peer, _| {
            peer.session_mut().map(|it| it.close())
        });
    }
}
