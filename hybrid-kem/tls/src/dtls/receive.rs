//! From a datagram to its records, and from those to the handshake and the application.

use core::fmt;

use super::ack::ENTRY_LEN;
use super::epoch::{FORGERIES_BEFORE_UPDATE, ReadEpoch, Verdict};
use super::fragment::{Fragment, Place};
use super::record::{self, Ciphertext, FIRST_APPLICATION_EPOCH, HANDSHAKE_EPOCH, PLAINTEXT_EPOCH};
use super::record::{Record, RecordNumber};
use super::{Client, Step};
use crate::error::require;
use crate::protection::Opened;
use crate::provider::Provider;
use crate::wire::{Protocol, Reader, content, message};
use crate::{Error, Instant, Misbehaviour};

const UNEXPECTED: Error = Error::Misbehaved(Misbehaviour::UnexpectedMessage);

/// A received datagram, and how far [`Client::poll`] has got in it. Give it to one client only.
/// Dropping it early is the same as losing the rest.
#[derive(Default)]
pub struct Datagram<'d> {
    records: &'d mut [u8],
    /// What is left of the current handshake record.
    fragments: &'d [u8],
    number: RecordNumber,
    /// Whether a fragment of that record was dropped, so that it must not be acknowledged.
    incomplete: bool,
}

impl<'d> Datagram<'d> {
    /// Its records are decrypted in place.
    pub fn new(bytes: &'d mut [u8]) -> Self {
        Self {
            records: bytes,
            ..Self::default()
        }
    }

    /// For a call when nothing has arrived.
    pub fn none() -> Self {
        Self::default()
    }

    fn enter(&mut self, number: RecordNumber, fragments: &'d [u8]) {
        (self.number, self.fragments, self.incomplete) = (number, fragments, false);
    }
}

impl fmt::Debug for Datagram<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Datagram").finish_non_exhaustive()
    }
}

impl<P: Provider> Client<'_, P> {
    /// Takes one fragment or record, if there is any.
    #[inline(never)]
    pub(super) fn receive<'d>(
        &mut self,
        now: Instant,
        datagram: &mut Datagram<'d>,
    ) -> Result<Option<Step<'d>>, Error> {
        if !datagram.fragments.is_empty() {
            self.take_fragment(now, datagram)?;
            return Ok(Some(Step::Busy));
        }
        if datagram.records.is_empty() {
            return Ok(None);
        }
        match record::split(&mut datagram.records) {
            Some(Record::Ciphertext(record)) => {
                if let Some((number, opened)) = self.open(record)? {
                    return self.take_protected(number, opened, datagram).map(Some);
                }
            }
            // Once there are keys, only what they protect is heard.
            Some(Record::Plaintext {
                kind,
                sequence,
                content,
            }) if self.is_in_the_clear() => {
                let epoch = PLAINTEXT_EPOCH;
                match kind {
                    content::HANDSHAKE => datagram.enter(RecordNumber { epoch, sequence }, content),
                    content::ALERT if content.len() == 2 => self.closure.receive(content, false)?,
                    // Section 7.2. It may be forged, so it hastens the hello but spares no part of it.
                    content::ACK => self.hurry(),
                    _ => {}
                }
            }
            _ => {}
        }
        Ok(Some(Step::Busy))
    }

    /// Decrypts a record, if it is authentic and new.
    fn open<'d>(
        &mut self,
        record: Ciphertext<'d>,
    ) -> Result<Option<(RecordNumber, Opened<'d>)>, Error> {
        let mut epochs = self.reading.iter_mut().chain(&mut self.reading_before);
        let Some(epoch) = epochs.find(|epoch| epoch.is_named_by(&record)) else {
            return Ok(None);
        };
        match epoch.open(self.provider.cipher(), record)? {
            Verdict::New(number, opened) => {
                // Section 8: the old keys go once the server has used the new. Only data counts,
                // as OpenSSL sends ACKs under the new while it repeats its KeyUpdate under the old.
                // Epoch 2 stays for as long as it may bring news of the final flight.
                let is_data = opened.kind == content::APPLICATION_DATA;
                if is_data && self.is_newest(number.epoch) && self.writing_before.is_none() {
                    self.reading_before = None;
                }
                return Ok(Some((number, opened)));
            }
            Verdict::Replayed => self.stats.replays = self.stats.replays.wrapping_add(1),
            Verdict::Forged => {
                self.stats.bad_tags = self.stats.bad_tags.wrapping_add(1);
                if epoch.forgeries == FORGERIES_BEFORE_UPDATE {
                    self.updates.start();
                }
            }
        }
        Ok(None)
    }

    fn take_protected<'d>(
        &mut self,
        number: RecordNumber,
        Opened {
            kind,
            content,
            inner_len,
        }: Opened<'d>,
        datagram: &mut Datagram<'d>,
    ) -> Result<Step<'d>, Error> {
        // Section 5.10: what counts is a record's number, and not when it arrives.
        if self.closed_at.is_some_and(|alert| number > alert) {
            return Ok(Step::Busy);
        }
        let within_limit = inner_len <= self.handshake.terms.receive_limit.into();
        require(within_limit, Misbehaviour::RecordOverflow)?;
        match kind {
            // There are no keys for these epochs until the server is authenticated.
            content::APPLICATION_DATA if number.epoch >= FIRST_APPLICATION_EPOCH => {
                self.stats.bytes = self.stats.bytes.wrapping_add(content.len() as u64);
                return Ok(Step::Data(content));
            }
            content::HANDSHAKE if !content.is_empty() => datagram.enter(number, content),
            content::ACK => self.take_ack(number, content)?,
            content::ALERT => {
                (self.closure).receive(content, self.handshake.is_established())?;
                if self.closure.is_read_closed() && self.closed_at.is_none() {
                    self.closed_at = Some(number);
                    // A KeyUpdate is of no more use, but the server may yet lack the final flight.
                    if self.writing_before.is_none() {
                        (self.flight, self.timer) = (None, None);
                    }
                    return Ok(Step::Closed);
                }
            }
            _ => return Err(UNEXPECTED),
        }
        Ok(Step::Busy)
    }

    /// Passes on what the handshake can take of the first fragment. A fragment stays first until
    /// all of it is old.
    fn take_fragment(&mut self, now: Instant, datagram: &mut Datagram<'_>) -> Result<(), Error> {
        let mut rest = Reader::new(datagram.fragments);
        let epoch = datagram.number.epoch;
        let parsed = Fragment::read(&mut rest).and_then(|(fragment, bytes)| {
            let place = self.position.of(&fragment);
            self.check_epoch(epoch, &fragment, &place)?;
            Ok((fragment, bytes, place))
        });
        let (fragment, bytes, place) = match parsed {
            Ok(parsed) => parsed,
            // Section 4.5.2: anyone can send a record in the clear, so a bad one is only dropped.
            Err(_) if epoch == PLAINTEXT_EPOCH => {
                datagram.fragments = &[];
                return Ok(());
            }
            Err(error) => return Err(error),
        };
        match place {
            Place::Start | Place::Next(_) => {
                let overlap = if let Place::Next(overlap) = place {
                    overlap
                } else {
                    self.handshake.begin(fragment.kind, fragment.total)?;
                    0
                };
                let new = bytes.get(overlap..).unwrap_or_default();
                let taken = self.handshake.feed(new);
                self.position.advance(&fragment, taken)?;
                if let (None, Some(timer)) = (&self.flight, &mut self.timer) {
                    timer.progress(now, self.handshake.config());
                }
                if taken < new.len() {
                    return Ok(());
                }
            }
            // Section 5.8.1: the server repeats its flight because it lacks the answer.
            Place::Old if self.answers(epoch, &fragment) => self.hurry(),
            Place::Old => {}
            Place::Early | Place::Contradictory => {
                datagram.incomplete = true;
                // Section 7.1.
                if self.flight.is_none() && !self.handshake.is_established() {
                    self.hurry();
                }
            }
        }
        datagram.fragments = rest.rest();
        if rest.is_empty() && !datagram.incomplete {
            self.note_taken(datagram.number);
        }
        Ok(())
    }

    /// Whether a message may come in this epoch (section 6.1).
    fn check_epoch(&self, epoch: u32, fragment: &Fragment, place: &Place) -> Result<(), Error> {
        let allowed = match place {
            Place::Old | Place::Early => true,
            Place::Contradictory => return Err(Misbehaviour::IllegalParameter.into()),
            _ if self.handshake.is_established() => match fragment.kind {
                // Other messages may follow a KeyUpdate under the old keys, but no second one.
                message::KEY_UPDATE => self.is_newest(epoch),
                _ => epoch >= FIRST_APPLICATION_EPOCH,
            },
            _ if self.is_in_the_clear() => {
                matches!(
                    fragment.kind,
                    message::SERVER_HELLO | message::HELLO_VERIFY_REQUEST
                )
            }
            _ => epoch == HANDSHAKE_EPOCH,
        };
        require(allowed, UNEXPECTED)
    }

    /// Whether `fragment` ends the flight to which the outstanding one is the answer.
    fn answers(&self, epoch: u32, fragment: &Fragment) -> bool {
        let in_handshake = |it: &super::Outstanding| it.epoch == epoch && epoch <= HANDSHAKE_EPOCH;
        self.flight.as_ref().is_some_and(in_handshake)
            && fragment.message_seq + 1 == self.position.message_seq
            && fragment.is_last()
    }

    fn hurry(&mut self) {
        if self.timer.as_mut().is_some_and(super::Timer::hurry) {
            self.recover();
        }
    }

    /// Section 7.1: the final flight answers the server's, and each later message needs an ACK.
    fn note_taken(&mut self, number: RecordNumber) {
        if number.epoch >= FIRST_APPLICATION_EPOCH {
            self.acks.add(number);
            self.acks.request();
        } else if !self.handshake.is_established() {
            self.acks.add(number);
        }
    }

    /// Section 7.2.
    fn take_ack(&mut self, carrier: RecordNumber, content: &[u8]) -> Result<(), Error> {
        let mut list = Reader::new(content).last_vector(2)?;
        require(
            list.rest().len().is_multiple_of(ENTRY_LEN),
            Misbehaviour::Malformed,
        )?;
        // An ACK travels in the epoch of what it acknowledges, or a later one. That does not hold
        // for a KeyUpdate, since each side then counts its own epochs.
        let credible =
            |it: &&mut super::Outstanding| it.epoch.min(FIRST_APPLICATION_EPOCH) <= carrier.epoch;
        let Some(flight) = self.flight.as_mut().filter(credible) else {
            return Ok(());
        };
        while !list.is_empty() {
            let (epoch, sequence) = (list.u64()?, list.u64()?);
            if epoch == flight.epoch.into() {
                flight.acknowledge(sequence);
            }
        }
        if flight.is_acknowledged() {
            return self.end_flight();
        }
        self.hurry();
        Ok(())
    }

    /// The server has sent a KeyUpdate (section 8).
    pub(super) fn update_reading(&mut self) -> Result<(), Error> {
        let reading = self.reading.as_ref().ok_or(UNEXPECTED)?;
        let (number, secret) = (
            reading.number + 1,
            reading.keys.secret().next(Protocol::Dtls),
        );
        let aead = self.handshake.terms.aead;
        self.reading_before = None;
        let next = ReadEpoch::new(self.provider.cipher(), aead, number, secret)?;
        self.reading_before = self.reading.replace(next);
        self.stats.updates_received = self.stats.updates_received.wrapping_add(1);
        Ok(())
    }

    fn is_newest(&self, epoch: u32) -> bool {
        self.reading.as_ref().is_some_and(|it| it.number == epoch)
    }
}
