//! The protocol's own datagrams. Each is built when it is polled, in the caller's buffer.

use super::{Endpoint, Transmit};
use crate::bytes::Reader;
use crate::handshake::Outgoing;
use crate::provider::{Provider, accepts};
use crate::session::Parts;
use crate::storage::{HandshakeIndex, Queue, Storage, Table};
use crate::{Address, Instant, MIN_MTU, Medium, RekeyPolicy, SendError, bytes};

impl<P: Provider, S: Storage, R: RekeyPolicy> Endpoint<'_, P, S, R> {
    /// Whether [`poll_transmit`](Self::poll_transmit) has something to send, now or once
    /// the medium is ready.
    pub fn has_transmit(&self) -> bool {
        self.peers.first_transmit().is_some()
            || self.node.handshakes.first_transmit().is_some()
            || !self.replies.is_empty()
    }

    /// Writes the next handshake or control datagram, if there is one. A buffer smaller than the
    /// MTU only makes for more fragments.
    ///
    /// On a [medium](crate::Medium) with a bit rate, this gives out datagrams no faster than they can
    /// leave, and [`next_deadline`](Self::next_deadline) says when to ask again.
    ///
    /// # Errors
    /// [`SendError::BufferTooSmall`] if `out` is shorter than [`MIN_MTU`]. Nothing is lost.
    #[inline(never)]
    pub fn poll_transmit(
        &mut self,
        now: Instant,
        out: &mut [u8],
    ) -> Result<Option<Transmit>, SendError> {
        self.advance(now);
        if out.len() < MIN_MTU.into() {
            return Err(SendError::BufferTooSmall);
        } else if self.ready_at().is_some() {
            return Ok(None);
        }
        // Each turn uses up one pending datagram. One that the back end fails on counts as lost.
        loop {
            let reply = accepts::<P>().then(|| self.replies.get()).flatten();
            let written = if let Some((to, len, packet)) = reply {
                Address::decode(&mut Reader(&to))
                    .map(|to| (to, bytes::put(out, 0, &packet).min(len.into())))
            } else if let found @ Some(_) = self.peers.first_transmit() {
                self.with_peer(found, |peer, node| peer.write_control(node, out))
                    .flatten()
            } else if let Some(index) = self.node.handshakes.first_transmit() {
                self.write_handshake(index, out)
            } else {
                return Ok(None);
            };
            if let Some((to, len)) = written {
                self.node.pacer.charge(len, &self.node.context);
                if reply.is_some() {
                    self.node.pacer.on_reply(self.node.context.now);
                }
                return Ok(Some(Transmit { to, len }));
            }
        }
    }

    /// When the medium can take the next datagram, or `None` if it can now.
    pub fn ready_at(&self) -> Option<Instant> {
        let context = &self.node.context;
        let at = self.node.pacer.ready_at(&context.config.medium);
        (at > context.now).then(|| context.to_reading(at))
    }

    /// The medium that the node was configured with.
    pub fn medium(&self) -> &Medium {
        &self.node.context.config.medium
    }

    fn write_handshake(
        &mut self,
        index: HandshakeIndex,
        out: &mut [u8],
    ) -> Option<(Address, usize)> {
        let node = &mut self.node;
        let (id, to, outgoing) = node.handshakes.update(index, |it, buffer| {
            let outgoing = it.write(buffer.as_ref(), out, &mut node.provider, &mut node.context);
            (it.peer(), it.binding().address, outgoing)
        })?;
        match outgoing? {
            Outgoing::Datagram(len) => Some((to, len)),
            Outgoing::Gated(len, key_set) => {
                let packet = out.get_mut(..len)?;
                self.with_peer(self.find(id), |peer, node| {
                    peer.sign(node.provider.hash(), packet, key_set)
                })??;
                Some((to, len))
            }
            Outgoing::Control(len) => {
                let record = Parts::of(out.get_mut(..len)?)?;
                self.with_peer(self.find(id), |peer, node| peer.seal_control(node, record))?
            }
        }
    }
}
