//! The protocol's own datagrams. Each is built when it is polled, in the caller's buffer.

use super::{Endpoint, Transmit};
use crate::bytes::Reader;
use crate::handshake::Outgoing;
use crate::provider::{Provider, accepts};
use crate::session::Parts;
use crate::storage::{HandshakeIndex, Queue, Storage, Table};
use crate::{Address, Instant, MIN_MTU, RekeyPolicy, SendError, bytes};

impl<P: Provider, S: Storage, R: RekeyPolicy> Endpoint<'_, P, S, R> {
    /// Whether [`poll_transmit`](Self::poll_transmit) has something to send.
    pub fn has_transmit(&self) -> bool {
        self.peers.first_transmit().is_some()
            || self.node.handshakes.first_transmit().is_some()
            || !self.replies.is_empty()
    }

    /// Writes the next handshake or control datagram, if there is one. A buffer smaller than the
    /// MTU only makes for more fragments.
    ///
    /// A flight's resend timer starts when its last datagram is polled, so on a slow line poll
    /// each one when there is room to send it.
    ///
    /// # Errors
    /// [`SendError::BufferTooSmall`] if `out` is shorter than [`MIN_MTU`]. Nothing is lost.
    pub fn poll_transmit(
        &mut self,
        now: Instant,
        out: &mut [u8],
    ) -> Result<Option<Transmit>, SendError> {
        self.advance(now);
        if out.len() < MIN_MTU.into() {
            return Err(SendError::BufferTooSmall);
        }
        // Each turn uses up one pending datagram. One that the back end fails on counts as lost.
        loop {
            let written =
                if let Some((to, packet)) = accepts::<P>().then(|| self.replies.get()).flatten() {
                    Address::decode(&mut Reader(&to)).map(|to| (to, bytes::put(out, 0, &packet)))
                } else if let found @ Some(_) = self.peers.first_transmit() {
                    self.with_peer(found, |peer, node| peer.write_control(node, out))
                        .flatten()
                } else if let Some(index) = self.node.handshakes.first_transmit() {
                    self.write_handshake(index, out)
                } else {
                    return Ok(None);
                };
            if let Some((to, len)) = written {
                return Ok(Some(Transmit { to, len }));
            }
        }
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
            Outgoing::Hello(hello) => Some((
                to,
                self.with_peer(self.find(id), |peer, node| {
                    peer.write_hello(node.provider.hash(), hello, out)
                })??,
            )),
            Outgoing::Control(len) => {
                let record = Parts::of(out.get_mut(..len)?)?;
                self.with_peer(self.find(id), |peer, node| peer.seal_control(node, record))?
            }
        }
    }
}
