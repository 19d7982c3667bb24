//! The protocol's own datagrams. Each is built when it is polled, in the caller's buffer.

use super::handshake::{Purpose, Stage};
use super::{Endpoint, Transmit};
use crate::bytes::Reader;
use crate::provider::{CipherBackend, Provider, accepts};
use crate::session::{Binding, Parts};
use crate::storage::{Queue, Storage, Table};
use crate::wire::{Control, FRAG_HEADER_LEN, Fragment};
use crate::{
    Address, Instant, MAX_DATA, MIN_MTU, OVERHEAD, RekeyPolicy, SendError, TAG_LEN, bytes,
};

impl<P: Provider, S: Storage, R: RekeyPolicy> Endpoint<'_, P, S, R> {
    /// Whether [`poll_transmit`](Self::poll_transmit) has something to send.
    pub fn has_transmit(&self) -> bool {
        self.peers.first_transmit().is_some()
            || self.handshakes.first_transmit().is_some()
            || !self.cookies.is_drained()
    }

    /// Writes the next handshake or control datagram, if there is one. A buffer smaller than the
    /// MTU only makes for more fragments.
    ///
    /// A flight's resend timer starts when its last datagram is polled, so on a slow line poll
    /// each one when there is room to send it.
    ///
    /// # Errors
    /// [`SendError::BufferTooSmall`] if `out` is shorter than [`MIN_MTU`]. Nothing is lost.
    #[inline(never)]
    pub fn poll_transmit(
        &mut self,
        now: Instant,
        out: &mut [u8],
    ) -> Result<Option<Transmit>, SendError> {
        self.context.advance(now);
        if out.len() < MIN_MTU.into() {
            return Err(SendError::BufferTooSmall);
        } else if accepts::<P>()
            && let Some((to, packet)) = self.cookies.get()
            && let Some(to) = Address::decode(&mut Reader(&to))
        {
            return Ok(Some(Transmit {
                to,
                len: bytes::put(out, 0, &packet),
            }));
        }
        // Each turn uses up one pending datagram. One that the cipher fails on counts as lost.
        loop {
            let transmit = if let Some(row) = self.peers.first_transmit() {
                let transmit = self.write_control(row, out);
                self.settle_peer(row);
                transmit
            } else if let Some(row) = self.handshakes.first_transmit() {
                let transmit = self.write_handshake(row, out);
                self.settle_handshake(row);
                transmit
            } else {
                return Ok(None);
            };
            if transmit.is_some() {
                return Ok(transmit);
            }
        }
    }

    #[inline(never)]
    fn write_control(&mut self, row: u32, out: &mut [u8]) -> Option<Transmit> {
        let session = self.peers.get_mut(row)?.session.as_mut()?;
        let (control, closing) = (session.take_control(&mut self.context)?, session.closing);
        let transmit = self.seal_control(row, Parts::control(&control, out)?);
        closing
            .into_iter()
            .for_each(|reason| self.end_session(row, reason));
        transmit
    }

    fn seal_control(&mut self, row: u32, mut record: Parts<'_>) -> Option<Transmit> {
        let session = self.peers.get_mut(row)?.session.as_mut()?;
        match session
            .hard_limit(&self.context)
            .map_or_else(|| session.spend(true, &mut record), Err)
        {
            Ok(nonce) => {
                record
                    .seal(self.provider.cipher(), &session.send_key, &nonce)
                    .ok()?;
                Some(Transmit {
                    to: session.binding.address,
                    len: record.len(),
                })
            }
            Err(reason) => {
                self.end_session(row, reason);
                None
            }
        }
    }

    #[inline(never)]
    fn write_handshake(&mut self, row: u32, out: &mut [u8]) -> Option<Transmit> {
        let (handshake, buffer) = self.handshakes.with_buffer(row)?;
        let Binding {
            mtu,
            remote_sid,
            address,
            ..
        } = handshake.binding;
        let peer = handshake.peer;
        let room = out.len().min(mtu.into());
        let len = match (
            core::mem::take(&mut handshake.lead),
            handshake.stage.get_mut(),
            handshake.purpose,
        ) {
            (true, Some(Stage::Hello), _) => self.write_hello(row, out)?,
            (true, Some(Stage::Keyed(epoch)), _) => {
                handshake.flights.exchange.sent(&mut self.context);

                let mut record = Parts::control(&Control::Confirm, out)?;
                epoch.hard_limit(&self.context).is_none().then_some(())?;
                let nonce = epoch.spend(remote_sid, true, &mut record).ok()?;
                let key = self
                    .provider
                    .cipher()
                    .load(epoch.cipher, &epoch.keys.send)
                    .ok()?;
                record.seal(self.provider.cipher(), &key, &nonce).ok()?;
                record.len()
            }
            (true, ..) => handshake.write_open(self.context.config.id, out)?,
            (false, _, Purpose::Rekey { epoch }) => {
                let room = (room - OVERHEAD).min(MAX_DATA) - Control::REKEY_HEADER_LEN;
                let piece = handshake
                    .flights
                    .next(buffer.as_ref(), room, &mut self.context)?;
                let record = Parts::control(&Control::Rekey { epoch, piece }, out)?;
                return self.seal_control(self.peer_row(peer)?, record);
            }
            (false, ..) => {
                let room = room - FRAG_HEADER_LEN - TAG_LEN;
                let piece = handshake
                    .flights
                    .next(buffer.as_ref(), room, &mut self.context)?;
                let (number, offset, data) = (piece.number, piece.offset, piece.data);
                let len = Fragment {
                    number,
                    offset,
                    sid: remote_sid,
                    data,
                }
                .encode(out);
                handshake
                    .fragment_key
                    .as_ref()?
                    .sign(out.get_mut(..len)?, &[]);
                len
            }
        };
        Some(Transmit { to: address, len })
    }
}
