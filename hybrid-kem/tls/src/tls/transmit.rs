//! What the client sends: flights, alerts and data (RFC 8446, section 5).

use super::{Client, HEADER_LEN, MIN_TRANSMIT_BUFFER};
use crate::error::require;
use crate::handshake::Message;
use crate::protection::{EXPANSION, UPDATE_AFTER};
use crate::provider::Provider;
use crate::schedule::TrafficSecret;
use crate::wire::{Protocol, Writer, content, copy};
use crate::{Error, SendError};

impl<P: Provider> Client<'_, P> {
    /// Writes the next record that the protocol needs sent, and returns it.
    ///
    /// `out` must have [`MIN_TRANSMIT_BUFFER`] bytes, or the connection fails with
    /// [`Error::RecordBuffer`]. Messages are cut to fit it.
    pub fn poll_transmit<'o>(&mut self, out: &'o mut [u8]) -> Option<&'o [u8]> {
        if self.closure.is_silent() {
            return None;
        }
        let len = self.transmit(out).or_else(|error| {
            self.fail(error);
            self.write_alert(out)
        });
        if self.closure.is_silent() {
            self.writing = None;
        }
        out.get(..len.ok()?).filter(|it| !it.is_empty())
    }

    /// Makes one record in `out` from as much of `data` as fits. Returns how much that was, and
    /// the record, which is 22 bytes longer.
    pub fn seal<'o>(
        &mut self,
        data: &[u8],
        out: &'o mut [u8],
    ) -> Result<(usize, &'o [u8]), SendError> {
        self.closure.check_writable()?;
        require(self.handshake.is_established(), SendError::NotConnected)?;
        // Section 4.6.3: a KeyUpdate that was asked for goes before any more data.
        require(
            self.flight.is_empty() && !self.updates.is_due(),
            SendError::Pending,
        )?;
        let taken = copy(self.content_room(out).ok_or(SendError::TooLong)?, data);
        let len = self.finish_record(content::APPLICATION_DATA, taken, out);
        let len = len.map_err(|error| SendError::Failed(self.fail(error)))?;
        self.stats.bytes = self.stats.bytes.wrapping_add(taken as u64);
        if (self.writing.as_ref()).is_some_and(|it| it.sequence >= UPDATE_AFTER.into()) {
            self.updates.start();
        }
        Ok((taken, out.get(..len).unwrap_or_default()))
    }

    fn transmit(&mut self, out: &mut [u8]) -> Result<usize, Error> {
        require(out.len() >= MIN_TRANSMIT_BUFFER, Error::RecordBuffer)?;
        if self.flight.is_empty()
            && self.handshake.is_established()
            && self.closure.check_writable().is_ok()
            && let Some(writing) = &self.writing
            && let Some(request) = self.updates.take()
        {
            let next = writing.keys.secret().next(Protocol::Tls);
            self.start_flight(Message::key_update(request), Some(next));
            self.stats.updates_sent = self.stats.updates_sent.wrapping_add(1);
        }
        if self.flight.is_empty() {
            return self.write_alert(out);
        }
        let room = self.content_room(out).ok_or(Error::RecordBuffer)?;
        let total = Writer::window(room, self.flight_sent, &|out| {
            for &message in self.flight {
                self.handshake.write_message(message, out);
            }
        });
        let taken = room.len().min(total.saturating_sub(self.flight_sent));
        let len = self.finish_record(content::HANDSHAKE, taken, out)?;
        self.flight_sent += taken;
        if self.flight_sent >= total {
            // A clone, so that the original is dropped, and so wiped, where it lies.
            if let Some(secret) = self
                .after_flight
                .as_ref()
                .map(|it| TrafficSecret(it.0.clone()))
            {
                self.writing = Some(self.direction(secret)?);
            }
            self.start_flight(&[], None);
        }
        Ok(len)
    }

    fn write_alert(&mut self, out: &mut [u8]) -> Result<usize, Error> {
        let Some(alert) = self.closure.take_alert() else {
            return Ok(0);
        };
        copy(self.content_room(out).ok_or(Error::RecordBuffer)?, &alert);
        self.finish_record(content::ALERT, alert.len(), out)
    }

    /// The part of `out` that a record's content may fill, if that is anything.
    fn content_room<'o>(&self, out: &'o mut [u8]) -> Option<&'o mut [u8]> {
        let room = out.len().checked_sub(HEADER_LEN + EXPANSION + 1)? + 1;
        let room = room.min(self.handshake.terms.send_limit.into());
        out.get_mut(HEADER_LEN..HEADER_LEN + room)
    }

    /// Makes a record around the `len` bytes of content that are in place, and returns its length.
    fn finish_record(&mut self, kind: u8, len: usize, out: &mut [u8]) -> Result<usize, Error> {
        let (outer_kind, len) = match self.writing {
            Some(_) => (content::APPLICATION_DATA, len + EXPANSION),
            // Data cannot get here without keys; if it did, it would not leave in the clear.
            None if kind == content::APPLICATION_DATA => return Err(Error::Exhausted),
            None => (kind, len),
        };
        let (header, rest) = out
            .split_at_mut_checked(HEADER_LEN)
            .ok_or(Error::RecordBuffer)?;
        let payload = rest.get_mut(..len).ok_or(Error::RecordBuffer)?;
        Writer::window(header, 0, &|out| {
            out.u8(outer_kind);
            out.u16(Protocol::Tls.legacy_version());
            out.number(2, len);
        });
        if let Some(writing) = &mut self.writing {
            let sequence = u32::try_from(writing.sequence).map_err(|_| Error::Exhausted)?;
            writing.sequence += 1;
            (writing.keys).seal(self.provider.cipher(), sequence, header, kind, payload)?;
        }
        Ok(HEADER_LEN + len)
    }
}
