//! Routes records to their peers, in one step or, for a cipher that works by DMA, in two.

use core::fmt;

use super::{Endpoint, Received, Transmit};
use crate::peer::PeerLink;
use crate::provider::{BackendError, CipherBackend, Provider};
use crate::session::{Parts, Which};
use crate::storage::{List, Storage, Table};
use crate::wire::{Header, Packet, RecordType};
use crate::{
    Address, DropReason, Failure, HEADER_LEN, Instant, NodeId, OVERHEAD, Peer, RekeyPolicy,
    SendError,
};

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
    /// Seals a copy of `data` as one record in `out`, which needs [`OVERHEAD`] bytes more.
    ///
    /// # Errors
    /// As for [`seal_in_place`](Self::seal_in_place).
    pub fn seal(
        &mut self,
        now: Instant,
        peer: NodeId,
        data: &[u8],
        out: &mut [u8],
    ) -> Result<Transmit, SendError> {
        let room = out.get_mut(HEADER_LEN..HEADER_LEN + data.len());
        room.ok_or(SendError::BufferTooSmall)?.copy_from_slice(data);
        self.seal_in_place(now, peer, out, data.len())
    }

    /// Seals the `len` bytes at `buffer[HEADER_LEN..]`, with a header before them and a tag after.
    /// A record is never split or resent, and unless the medium is paced a rekey never holds one up.
    ///
    /// This may start a rekey or a probe, so go round the loop afterwards.
    ///
    /// # Errors
    /// If there is no session, the medium is busy, the record would not fit, or the cipher fails.
    /// The data is then wiped from the buffer, so that sending it by mistake shows nothing.
    #[inline]
    pub fn seal_in_place(
        &mut self,
        now: Instant,
        peer: NodeId,
        buffer: &mut [u8],
        len: usize,
    ) -> Result<Transmit, SendError> {
        self.seal_as(RecordType::Data, now, peer, buffer, len)
    }

    /// As [`seal_in_place`](Self::seal_in_place), for the message layer's frames.
    pub(crate) fn seal_frames(
        &mut self,
        now: Instant,
        peer: NodeId,
        buffer: &mut [u8],
        len: usize,
    ) -> Result<Transmit, SendError> {
        self.seal_as(RecordType::Frames, now, peer, buffer, len)
    }

    #[inline]
    fn seal_as(
        &mut self,
        kind: RecordType,
        now: Instant,
        peer: NodeId,
        buffer: &mut [u8],
        len: usize,
    ) -> Result<Transmit, SendError> {
        let sealed = self
            .spend(kind, now, peer, buffer, len)
            .and_then(|(offload, transmit)| {
                let record = buffer.get_mut(..transmit.len).and_then(Parts::of);
                let sealed = record.ok_or(SendError::BufferTooSmall)?.seal(
                    offload.backend,
                    offload.key,
                    &offload.nonce,
                );
                sealed.map(|()| transmit).map_err(SendError::Backend)
            });
        sealed.inspect_err(|_| {
            buffer
                .iter_mut()
                .skip(HEADER_LEN)
                .take(len)
                .for_each(|byte| *byte = 0)
        })
    }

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
        self.spend(RecordType::Data, now, peer, buffer, len)
    }

    #[inline]
    fn spend(
        &mut self,
        kind: RecordType,
        now: Instant,
        peer: NodeId,
        buffer: &mut [u8],
        len: usize,
    ) -> Result<(Offload<'_, P::Cipher>, Transmit), SendError> {
        self.advance(now);
        // The protocol's own datagrams go first, or a busy sender would never rekey.
        let paced = self.medium().is_paced();
        if paced && (self.ready_at().is_some() || self.has_transmit()) {
            let session = self.peer(peer).and_then(PeerLink::session);
            return Err(session.map_or(SendError::NotConnected, |_| SendError::Busy));
        }
        let found = self.find(peer);
        let spent = self.with_peer_unless_steady(found, |peer, node| {
            let spent = peer.spend(node, kind, buffer, len);
            (spent, matches!(spent, Ok((_, false))))
        });
        let (nonce, _) = spent.ok_or(SendError::NotConnected)??;
        if paced {
            self.node.pacer.charge(len + OVERHEAD, &self.node.context);
        }
        let session = found.and_then(|index| self.peers.get(index)?.session());
        let session = session.ok_or(SendError::NotConnected)?;
        let (backend, key) = (self.node.provider.cipher(), session.epochs().send_key());
        let (to, len) = (session.binding().address, len + OVERHEAD);
        Ok((
            Offload {
                backend,
                key,
                nonce,
            },
            Transmit { to, len },
        ))
    }

    #[inline]
    pub(super) fn on_record<'d>(
        &mut self,
        from: Address,
        header: &Header,
        datagram: &'d mut [u8],
    ) -> Result<Option<Received<'d>>, DropReason> {
        let mut record = Parts::of(datagram).ok_or(DropReason::Malformed)?;
        let opened = self.with_peer_unless_steady(self.peers.find_sid(header.sid), |peer, node| {
            let changed = peer.on_record(node, from, header, &mut record);
            (changed.map(|_| peer.id()), changed == Ok(false))
        });
        let peer = opened.unwrap_or_else(|| self.on_first_record(from, header, &mut record))?;
        Ok((!header.control).then_some(Received {
            peer,
            data: record.data,
        }))
    }

    /// Opens a record for a cold start that has its keys. If it is valid the session comes up.
    /// Not inlined, which keeps its frame off the path of the usual record.
    #[inline(never)]
    fn on_first_record(
        &mut self,
        from: Address,
        header: &Header,
        record: &mut Parts<'_>,
    ) -> Result<NodeId, DropReason> {
        let node = &mut self.node;
        let (index, handshake) = node
            .handshakes
            .by_sid(header.sid)
            .ok_or(DropReason::UnknownSession)?;
        let id = handshake.peer();
        let trusted = node
            .trust
            .recheck(id, handshake.binding(), node.context.now);
        (node.handshakes)
            .update(index, |it, _| {
                it.open(header, record, &mut node.provider, &node.context)
            })
            .ok_or(DropReason::UnknownSession)??;
        let outcome = match trusted {
            Ok(()) => {
                let found = self.find(id).or_else(|| {
                    let policy = self.node.trust.member_policy(id)?;
                    self.add_peer(Peer::accept(id).with_policy(policy), List::EMPTY)
                });
                let outcome = self.with_peer(found, |peer, node| {
                    P::Cipher::handling_keys(|| peer.come_up(node, index))?;
                    peer.on_verdict(node, Which::Current, from, header, Ok(()), record.data)
                });
                self.dial_random.on_session_up();
                outcome.unwrap_or(Err(DropReason::TableFull))
            }
            Err(error) => {
                self.end_handshake(index, Some(Failure::Credential(error)));
                Err(DropReason::Revoked)
            }
        };
        // A record that is not delivered does not release its plaintext either.
        outcome.map(|_| id).inspect_err(|_| record.data.fill(0))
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
        self.advance(now);
        let Ok(Packet::Record(header)) = Packet::parse(datagram) else {
            return None;
        };
        let (len, context) = (datagram.len(), &self.node.context);
        let session = self
            .peers
            .get(self.peers.find_sid(header.sid)?)
            .and_then(PeerLink::session)?;
        let usual = !header.control
            && !header.messages
            && session.select(&header, len - OVERHEAD, context) == Ok(Which::Current)
            && session.hard_limit(context).is_none();
        let offload = Offload {
            backend: self.node.provider.cipher(),
            key: session.epochs().receive_key(),
            nonce: crate::suite::nonce(session.binding().suite.cipher(), header.counter),
        };
        usual.then_some((offload, OpenTicket { from, header, len }))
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
        self.advance(now);
        let OpenTicket { from, header, len } = ticket;
        let outcome = (record
            .get_mut(..len)
            .and_then(Parts::of)
            .ok_or(DropReason::Malformed))
        .and_then(|Parts { data, .. }| {
            let opened = self.with_peer(self.peers.find_sid(header.sid), |peer, node| {
                let which = peer.select(node, &header, data.len())?;
                peer.on_verdict(node, which, from, &header, verdict, data)
                    .map(|_| peer.id())
            });
            let peer = opened.unwrap_or(Err(DropReason::UnknownSession));
            Ok(Received {
                peer: peer.inspect_err(|_| data.fill(0))?,
                data,
            })
        });
        outcome.inspect_err(|&reason| self.node.stats.count_drop(reason))
    }
}

impl<C: CipherBackend> fmt::Debug for Offload<'_, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Offload")
            .field("nonce", &self.nonce)
            .finish_non_exhaustive()
    }
}
