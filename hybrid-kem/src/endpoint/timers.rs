//! Routes deadlines to their peers and handshakes.

use super::Endpoint;
use crate::event::bump;
use crate::peer::PeerLink;
use crate::provider::Provider;
use crate::storage::{HandshakeIndex, IndexKeys, Storage, Table, indexes};
use crate::{Instant, RekeyPolicy};

impl<P: Provider, S: Storage, R: RekeyPolicy> Endpoint<'_, P, S, R> {
    /// When to call [`handle_timeout`](Self::handle_timeout), which may be at once. Any other call
    /// may move it. Calling early is harmless.
    pub fn next_deadline(&self) -> Option<Instant> {
        let peers = self
            .peers
            .first_deadline()
            .map_or(Instant::NEVER, |(at, _)| at);
        let handshakes = self
            .node
            .handshakes
            .first_deadline()
            .map_or(Instant::NEVER, |(at, _)| at);
        let paced = match self.has_transmit() {
            true => self.node.pacer.ready_at(self.medium()),
            false => Instant::NEVER,
        };
        // A datagram that may leave now is the caller's to poll, and no deadline.
        let paced = if paced > self.node.context.now {
            paced
        } else {
            Instant::NEVER
        };
        let deadline = peers.min(handshakes).min(paced);
        (deadline != Instant::NEVER).then(|| self.node.context.to_reading(deadline))
    }

    /// Runs every timer that is due, once. It does no KEM work.
    #[inline(never)]
    pub fn handle_timeout(&mut self, now: Instant) {
        self.advance(now);
        let now = self.node.context.now;
        // Each tick moves its row's deadline past now, or frees the row. The bounds only make that
        // certain whatever a policy answers.
        for _ in 0..self.node.handshakes.len() {
            match self.node.handshakes.first_deadline() {
                Some((at, index)) if at <= now => self.tick_handshake(index),
                _ => break,
            }
        }
        for _ in 0..self.peers.used() {
            let Some((_, index)) = self.peers.first_deadline().filter(|&(at, _)| at <= now) else {
                break;
            };
            self.with_peer(Some(index), PeerLink::tick);
            // A policy that names a deadline in the past must not hold up the peers behind it.
            if let Some(&keys) = self
                .peers
                .index_keys(index)
                .filter(|keys| keys.deadline <= now)
            {
                self.peers.reindex(
                    index,
                    IndexKeys {
                        deadline: now.plus(1),
                        ..keys
                    },
                );
            }
        }
    }

    /// Takes a reading of the caller's clock.
    #[inline]
    pub(crate) fn advance(&mut self, now: Instant) {
        if self.node.context.advance(now) {
            self.tick_policies();
        }
    }

    /// Policies run on the caller's clock, so each has to see a step before its deadline means anything.
    #[cold]
    fn tick_policies(&mut self) {
        for index in indexes(self.peers.end()) {
            self.with_peer(Some(index), |peer, node| peer.lend_policy(|_| (), node));
        }
    }

    fn tick_handshake(&mut self, index: HandshakeIndex) {
        let now = self.node.context.now;
        let ticked =
            (self.node.handshakes).update(index, |it, _| (it.tick(now), it.is_rekey(), it.peer()));
        match ticked {
            Some((Ok(Some(silent)), rekey, id)) => {
                bump(&mut self.node.stats.resends);
                let peer = self.find(id).filter(|_| silent && rekey);
                self.with_peer(peer, |peer, node| peer.on_silent_rekey(&node.context));
            }
            Some((Err(_), true, id)) => {
                _ = self.with_peer(self.find(id), PeerLink::on_rekey_timeout)
            }
            Some((Err(failure), ..)) => self.end_handshake(index, Some(failure)),
            _ => {}
        }
    }
}
