//! Records in two steps, for a cipher that works by DMA on several at once.

use core::fmt;

use super::{Endpoint, Received, Transmit};
use crate::provider::{BackendError, CipherBackend, Provider};
use crate::session::{Parts, Which};
use crate::storage::{Storage, Table};
use crate::wire::{Header, Packet};
use crate::{Address, DropReason, Instant, NodeId, RekeyPolicy, SendError};

/// What a cipher needs to start on one record. The record's first [`HEADER_LEN`](crate::HEADER_LEN)
/// bytes are the associated data, and its last [`TAG_LEN`](crate::TAG_LEN) the tag.
///
/// A rekey may drop the key while the record is in flight, so a back end that queues work must
/// keep a dropped key's slot until its records are through.
#[non_exhaustive]
pub struct Offload<'a, C: CipherBackend> {
    /// The endpoint's cipher back end.
    pub backend: &'a mut C,
    /// The key.
    pub key: &'a C::Key,
    /// The nonce. Seal at most one record with it.
    pub nonce: [u8; 12],
}

/// Stands for a record that a cipher is opening.
#[derive(Debug)]
#[must_use = "the record is not delivered until `complete_open`"]
pub struct OpenTicket {
    from: Address,
    header: Header,
    len: usize,
}

impl<P: Provider, S: Storage, R: RekeyPolicy> Endpoint<'_, P, S, R> {
    /// The first half of [`seal_in_place`](Self::seal_in_place): writes the header and spends the
    /// nonce, which is never given out again whatever becomes of the record. The caller has the
    /// cipher encrypt the data and append the tag, and then sends it.
    ///
    /// # Errors
    /// If there is no session, or the record would not fit the MTU or the buffer.
    #[inline]
    pub fn submit_seal(
        &mut self,
        now: Instant,
        peer: NodeId,
        buffer: &mut [u8],
        len: usize,
    ) -> Result<(Offload<'_, P::Cipher>, Transmit), SendError> {
        self.context.advance(now);
        let (row, nonce) = self.spend(peer, buffer, len)?;
        let session = self.peers.get(row).and_then(|state| state.session.as_ref());
        let session = session.ok_or(SendError::NotConnected)?;
        let transmit = Transmit {
            to: session.binding.address,
            len: len + crate::OVERHEAD,
        };
        Ok((
            Offload {
                backend: self.provider.cipher(),
                key: &session.send_key,
                nonce,
            },
            transmit,
        ))
    }

    /// The first half of [`handle_datagram`](Self::handle_datagram), for a data record with a new
    /// counter in a session's current epoch. For anything else it returns `None` and changes
    /// nothing: give that datagram to `handle_datagram`.
    pub fn submit_open(
        &mut self,
        now: Instant,
        from: Address,
        datagram: &[u8],
    ) -> Option<(Offload<'_, P::Cipher>, OpenTicket)> {
        self.context.advance(now);
        let Ok(Packet::Record(header)) = Packet::parse(datagram) else {
            return None;
        };
        let row = self
            .peers
            .find_sid(header.sid)
            .filter(|_| !header.control)?;
        let session = self.peers.get(row)?.session.as_ref()?;
        let which = session.select(&header, datagram.len() - crate::OVERHEAD, &self.context);
        (which == Ok(Which::Current) && session.hard_limit(&self.context).is_none()).then(|| {
            let nonce = session.binding.suite.cipher().nonce(header.counter);
            let offload = Offload {
                backend: self.provider.cipher(),
                key: &session.receive_key,
                nonce,
            };
            (
                offload,
                OpenTicket {
                    from,
                    header,
                    len: datagram.len(),
                },
            )
        })
    }

    /// The second half: takes the cipher's verdict, as [`CipherBackend::open`] would give it, and the
    /// record with its data decrypted in place. Records may complete in any order.
    ///
    /// # Errors
    /// If the verdict is bad, a copy of the record completed first, or its epoch is gone. The data
    /// is then wiped.
    pub fn complete_open<'d>(
        &mut self,
        now: Instant,
        ticket: OpenTicket,
        verdict: Result<(), BackendError>,
        record: &'d mut [u8],
    ) -> Result<Received<'d>, DropReason> {
        self.context.advance(now);
        let outcome = self.redeem(&ticket, verdict, record);
        outcome.inspect_err(|&reason| self.stats.count_drop(reason))
    }

    fn redeem<'d>(
        &mut self,
        OpenTicket { from, header, len }: &OpenTicket,
        verdict: Result<(), BackendError>,
        record: &'d mut [u8],
    ) -> Result<Received<'d>, DropReason> {
        let record = record
            .get_mut(..*len)
            .and_then(Parts::of)
            .ok_or(DropReason::Malformed)?;
        let row = self
            .peers
            .find_sid(header.sid)
            .ok_or(DropReason::UnknownSession);
        let selected = row.and_then(|row| Ok((row, self.select(row, header, record.data.len())?)));
        if selected.is_err() || verdict.is_err() {
            record.data.fill(0);
        }
        let (row, which) = selected?;
        self.conclude(row, which, *from, header, verdict, record.data)?
            .ok_or(DropReason::Malformed)
    }
}

impl<C: CipherBackend> fmt::Debug for Offload<'_, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Offload")
            .field("nonce", &self.nonce)
            .finish_non_exhaustive()
    }
}
