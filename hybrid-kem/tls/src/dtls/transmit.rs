//! What the client sends: flights, ACKs, alerts and data.

use super::ack::Acks;
use super::epoch::WriteEpoch;
use super::flight::Outstanding;
use super::record::{self, HANDSHAKE_EPOCH, PLAINTEXT_EPOCH};
use super::timer::Timer;
use super::{Client, fragment};
use crate::error::require;
use crate::handshake::{ConnectionId, Flight, Message};
use crate::protection::UPDATE_AFTER;
use crate::provider::Provider;
use crate::wire::{Body, Protocol, content};
use crate::{Error, Instant, SendError};

impl<P: Provider> Client<'_, P> {
    /// Writes the next datagram that the protocol needs sent, and returns it.
    ///
    /// `out` must have room for the MTU, or the connection may fail with [`Error::RecordBuffer`].
    pub fn poll_transmit<'o>(&mut self, now: Instant, out: &'o mut [u8]) -> Option<&'o [u8]> {
        let room = out.len().min(self.handshake.config().mtu.into());
        let out = out.get_mut(..room).filter(|_| self.has_transmit())?;
        let len = self.transmit(now, out).or_else(|error| {
            self.fail(error);
            self.write_alert(out)
        });
        if self.closure.is_silent() {
            (self.flight, self.timer, self.writing_before) = (None, None, None);
            self.writing.keys = None;
        }
        out.get(..len.ok()?).filter(|it| !it.is_empty())
    }

    /// The most data that [`seal`](Self::seal) takes.
    pub fn max_data(&self) -> usize {
        self.content_room(self.handshake.terms.connection_id.as_bytes().len())
    }

    /// Makes a datagram of `data` in `out`, and returns it. A record adds 22 bytes, and the
    /// connection id if there is one.
    pub fn seal<'o>(&mut self, data: &[u8], out: &'o mut [u8]) -> Result<&'o [u8], SendError> {
        self.closure.check_writable()?;
        require(self.handshake.is_established(), SendError::NotConnected)?;
        require(!self.has_flight_to_send(), SendError::Pending)?;
        let id_len = self.handshake.terms.connection_id.as_bytes().len();
        let len = data.len() + record::overhead(self.writing.number, id_len);
        let out = out.get_mut(..len).filter(|_| data.len() <= self.max_data());
        let out = out.ok_or(SendError::TooLong)?;
        let written = self.write(content::APPLICATION_DATA, &|out| out.bytes(data), out);
        written.map_err(|error| SendError::Failed(self.fail(error)))?;
        self.stats.bytes = self.stats.bytes.wrapping_add(data.len() as u64);
        if self.writing.next >= UPDATE_AFTER && self.flight.is_none() {
            self.updates.start();
        }
        Ok(out)
    }

    pub(super) fn has_transmit(&self) -> bool {
        !self.closure.is_silent()
            && (self.has_alert_to_send() || self.acks.is_due() || self.has_flight_to_send())
    }

    /// Nothing is sent after an alert. So `close_notify` waits while the server may lack the
    /// Finished, without which it can read none of the client's data. A failure does not wait.
    fn has_alert_to_send(&self) -> bool {
        let must_wait = self.writing_before.is_some() && !self.closure.is_read_closed();
        self.closure.check_writable().is_err() && !must_wait
    }

    fn has_flight_to_send(&self) -> bool {
        match &self.flight {
            Some(flight) => flight.has_unsent(),
            None => self.may_update(),
        }
    }

    /// Section 8: a KeyUpdate waits until all before it is acknowledged, and needs an ACK itself.
    fn may_update(&self) -> bool {
        self.updates.is_due()
            && self.handshake.is_established()
            && self.flight.is_none()
            && !self.closure.is_read_closed()
            && self.closure.check_writable().is_ok()
    }

    fn transmit(&mut self, now: Instant, out: &mut [u8]) -> Result<usize, Error> {
        if self.acks.is_due() && self.closure.check().is_ok() {
            let (acks, room): (Acks, _) = (core::mem::take(&mut self.acks), self.max_data());
            return self.write(content::ACK, &|out| acks.write(room, out), out);
        }
        if self.may_update()
            && let Some(request) = self.updates.take()
        {
            self.start_flight(Message::key_update(request))?;
        }
        if !self.has_flight_to_send() {
            return self.write_alert(out);
        }
        // The wait for an answer starts when the flight leaves, however long it took to make.
        let config = self.handshake.config();
        self.timer.get_or_insert_with(|| Timer::start(now, config));
        self.write_pieces(out)
    }

    /// Fills a datagram with the pieces that are due.
    fn write_pieces(&mut self, out: &mut [u8]) -> Result<usize, Error> {
        let (handshake, mut len) = (&self.handshake, 0);
        let Some(flight) = &mut self.flight else {
            return Ok(0);
        };
        // Section 4.2.1: a retransmission keeps the epoch of the original.
        let epoch = self.writing_before.as_mut().unwrap_or(&mut self.writing);
        let id = handshake.terms.connection_id.as_bytes();
        let overhead = record::overhead(epoch.number, id.len()) + fragment::HEADER_LEN;
        while let Some((message, piece)) = flight.next(handshake)
            && let Some(out) = out.get_mut(len..len + overhead + piece.len)
        {
            let body: Body<'_> = &|out| {
                piece.write_header(out);
                out.part(piece.offset, piece.len, &|out| {
                    handshake.write_body(message, out)
                });
            };
            let sequence = epoch.take_sequence();
            flight.sent(sequence.get());
            len += epoch.write(
                self.provider.cipher(),
                sequence,
                id,
                content::HANDSHAKE,
                body,
                out,
            )?;
        }
        require(len > 0, Error::RecordBuffer).map(|()| len)
    }

    fn write_alert(&mut self, out: &mut [u8]) -> Result<usize, Error> {
        match self.closure.take_alert() {
            Some(alert) => self.write(content::ALERT, &|out| out.bytes(&alert), out),
            None => Ok(0),
        }
    }

    /// One record, in the newest epoch.
    fn write(&mut self, kind: u8, content: Body<'_>, out: &mut [u8]) -> Result<usize, Error> {
        let id = self.handshake.terms.connection_id.as_bytes();
        let sequence = self.writing.take_sequence();
        (self.writing).write(self.provider.cipher(), sequence, id, kind, content, out)
    }

    fn content_room(&self, id_len: usize) -> usize {
        let mtu = usize::from(self.handshake.config().mtu);
        let room = mtu - record::overhead(self.writing.number, id_len);
        room.min(self.handshake.terms.send_limit.into())
    }

    /// The longest piece of a message. It leaves room for any id that the server may yet send.
    pub(super) fn fragment_room(&self) -> usize {
        let id_len = usize::from(self.handshake.terms.takes_ids) * ConnectionId::MAX_LEN;
        self.content_room(id_len)
            .saturating_sub(fragment::HEADER_LEN)
    }

    /// Makes `messages` the outstanding flight, in the newest epoch.
    pub(super) fn start_flight(&mut self, messages: Flight) -> Result<(), Error> {
        let (first, epoch) = (self.next_message_seq, self.writing.number);
        let next = first.checked_add(messages.len() as u16);
        self.next_message_seq = next.ok_or(Error::Exhausted)?;
        let room = self.fragment_room();
        self.flight = Some(Outstanding::new(
            &self.handshake,
            messages,
            first,
            epoch,
            room,
        )?);
        self.timer = None;
        Ok(())
    }

    /// The server has acknowledged all of the outstanding flight.
    pub(super) fn end_flight(&mut self) -> Result<(), Error> {
        let epoch = self.flight.take().map(|flight| flight.epoch);
        (self.timer, self.writing_before) = (None, None);
        if let (Some(epoch), Some(keys)) = (epoch, &self.writing.keys)
            && !matches!(epoch, PLAINTEXT_EPOCH | HANDSHAKE_EPOCH)
        {
            // Section 8: it was a KeyUpdate, and only now may the new keys be used.
            let (aead, secret) = (
                self.handshake.terms.aead,
                keys.secret().next(Protocol::Dtls),
            );
            self.writing = WriteEpoch::new(self.provider.cipher(), aead, epoch + 1, secret)?;
            self.stats.updates_sent = self.stats.updates_sent.wrapping_add(1);
        }
        Ok(())
    }
}
