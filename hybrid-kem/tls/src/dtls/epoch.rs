//! The keys and record numbers of each epoch (RFC 9147, sections 4.2, 4.5 and 6.1).

use super::record::{self, Ciphertext, EPOCH_BITS, RecordNumber};
use super::replay::Window;
use crate::Error;
use crate::protection::{EXPANSION, Opened, TAG_LEN, TrafficKeys};
use crate::provider::{Aead, RecordCipher};
use crate::schedule::TrafficSecret;
use crate::wire::{Body, Protocol, Writer};

/// The forgeries at which a key is given up. Section 4.5.3 would allow 2^36.
const FORGERY_LIMIT: u32 = u32::MAX;
/// The server is asked for a new key after this many.
pub(super) const FORGERIES_BEFORE_UPDATE: u32 = FORGERY_LIMIT / 2;

/// What the server sends under one key.
pub(super) struct ReadEpoch<C: RecordCipher> {
    pub(super) number: u32,
    pub(super) keys: TrafficKeys<C>,
    pub(super) window: Window,
    pub(super) forgeries: u32,
}

pub(super) enum Verdict<'d> {
    New(RecordNumber, Opened<'d>),
    Replayed,
    Forged,
}

impl<C: RecordCipher> ReadEpoch<C> {
    pub(super) fn new(
        cipher: &mut C,
        aead: Aead,
        number: u32,
        secret: TrafficSecret,
    ) -> Result<Self, Error> {
        Ok(Self {
            number,
            keys: TrafficKeys::new(cipher, Protocol::Dtls, aead, secret)?,
            window: Window::default(),
            forgeries: 0,
        })
    }

    pub(super) fn is_named_by(&self, record: &Ciphertext<'_>) -> bool {
        matches!(&*record.header, [first, ..] if (*first ^ self.number as u8) & EPOCH_BITS == 0)
    }

    #[inline(never)]
    pub(super) fn open<'d>(
        &mut self,
        cipher: &mut C,
        record: Ciphertext<'d>,
    ) -> Result<Verdict<'d>, Error> {
        let has_tag = record.payload.len() >= TAG_LEN;
        // Section 4.2.3. The header is authenticated as it was before its number was masked.
        if let Some(sample) = record.payload.first_chunk() {
            let mask = self.keys.mask(cipher, sample)?;
            let mut partial = 0;
            for (byte, mask) in record
                .header
                .iter_mut()
                .skip(1)
                .take(record.sequence_len)
                .zip(mask)
            {
                *byte ^= mask;
                partial = partial << 8 | u16::from(*byte);
            }
            let sequence = (self.window).reconstruct(partial, 8 * record.sequence_len as u32);
            // Section 4.5.1: the window is asked only afterwards, so that its answer cannot be timed.
            if let Some(opened) = self
                .keys
                .open(cipher, sequence, record.header, record.payload)?
            {
                let epoch = self.number;
                return Ok(match self.window.admit(sequence) {
                    true => Verdict::New(RecordNumber { epoch, sequence }, opened),
                    false => Verdict::Replayed,
                });
            }
        }
        // A record too short to have a tag is no attempt on the key.
        self.forgeries = self.forgeries.saturating_add(has_tag.into());
        match self.forgeries {
            FORGERY_LIMIT => Err(Error::Exhausted),
            _ => Ok(Verdict::Forged),
        }
    }
}

/// What the client sends in one epoch. Epoch 0 has no keys, nor has any once the last record is out.
pub(super) struct WriteEpoch<C: RecordCipher> {
    pub(super) number: u32,
    pub(super) keys: Option<TrafficKeys<C>>,
    /// No sequence number from here on has been given out.
    pub(super) next: u32,
}

/// The right to send one record. It is not `Clone`, and only an epoch makes one, so that no nonce
/// is used twice.
pub(super) struct Sequence(u32);

impl Sequence {
    pub(super) fn get(&self) -> u32 {
        self.0
    }
}

impl<C: RecordCipher> WriteEpoch<C> {
    pub(super) const PLAINTEXT: Self = Self {
        number: record::PLAINTEXT_EPOCH,
        keys: None,
        next: 0,
    };

    pub(super) fn new(
        cipher: &mut C,
        aead: Aead,
        number: u32,
        secret: TrafficSecret,
    ) -> Result<Self, Error> {
        Ok(Self {
            number,
            keys: Some(TrafficKeys::new(cipher, Protocol::Dtls, aead, secret)?),
            next: 0,
        })
    }

    /// The next sequence number. The keys refuse any past their limit, so saturating is safe.
    pub(super) fn take_sequence(&mut self) -> Sequence {
        let sequence = Sequence(self.next);
        self.next = self.next.saturating_add(1);
        sequence
    }

    /// Writes one record at the start of `out`, and returns its length.
    #[inline(never)]
    pub(super) fn write(
        &self,
        cipher: &mut C,
        sequence: Sequence,
        connection_id: &[u8],
        kind: u8,
        content: Body<'_>,
        out: &mut [u8],
    ) -> Result<usize, Error> {
        if self.number == record::PLAINTEXT_EPOCH {
            return record::write_plaintext(out, kind, sequence.0, content);
        }
        let keys = self.keys.as_ref().ok_or(Error::Exhausted)?;
        let payload_len = Writer::measure(content) + EXPANSION;
        let header_len = Writer::window(out, 0, &|out| {
            record::write_header(out, self.number, sequence.0, connection_id, payload_len);
        });
        let (header, rest) = out
            .split_at_mut_checked(header_len)
            .ok_or(Error::RecordBuffer)?;
        let payload = rest.get_mut(..payload_len).ok_or(Error::RecordBuffer)?;
        Writer::window(payload, 0, content);
        keys.seal(cipher, sequence.0, header, kind, payload)?;
        // Section 4.2.3. The tag alone makes the payload long enough to sample.
        let mask = keys.mask(cipher, payload.first_chunk().ok_or(Error::RecordBuffer)?)?;
        if let [.., high, low, _, _] = header {
            (*high, *low) = (*high ^ mask[0], *low ^ mask[1]);
        }
        Ok(header_len + payload_len)
    }
}
