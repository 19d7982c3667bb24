//! One pair of record keys, with its counters and limits.

use super::replay::ReplayWindow;
use crate::config::Span;
use crate::context::Context;
use crate::noise::Keys;
use crate::provider::{BackendError, CipherBackend};
use crate::time::Since;
use crate::wire::{Control, Header, RecordType};
use crate::{Cipher, DownReason, HEADER_LEN, Instant, OVERHEAD, RekeyReason, TAG_LEN};

// The hard limits for one key; the soft ones are half. Blocks and forgeries keep AES-GCM's and
// Poly1305's bounds far from any advantage (RFC 9001, appendix B, has the analysis).
pub(crate) const MAX_RECORDS: u32 = u32::MAX;
pub(crate) const MAX_BLOCKS: u64 = 1 << 34;
pub(crate) const MAX_FORGERIES: u64 = 1 << 36;

pub(crate) struct Epoch {
    pub(crate) number: u16,
    pub(crate) cipher: Cipher,
    pub(crate) keys: Keys,
    pub(crate) derived: Since,
    /// The counter of the next record to send.
    pub(crate) counter: u32,
    pub(crate) blocks: u64,
    pub(crate) forgeries: u64,
    pub(crate) window: ReplayWindow,
}

/// A record cut into its header, its data and its tag.
pub(crate) struct Parts<'a> {
    pub(crate) header: &'a mut [u8; HEADER_LEN],
    pub(crate) data: &'a mut [u8],
    pub(crate) tag: &'a mut [u8; TAG_LEN],
}

impl<'a> Parts<'a> {
    #[inline]
    pub(crate) fn of(record: &'a mut [u8]) -> Option<Self> {
        let (header, rest) = record.split_first_chunk_mut()?;
        let (data, tag) = rest.split_last_chunk_mut()?;
        Some(Self { header, data, tag })
    }

    /// Lays out a control record at the start of `out`.
    pub(crate) fn control(control: &Control<'_>, out: &'a mut [u8]) -> Option<Self> {
        let len = control.encode(out.get_mut(HEADER_LEN..)?);
        Self::of(out.get_mut(..len + OVERHEAD)?)
    }

    pub(crate) fn len(&self) -> usize {
        self.data.len() + OVERHEAD
    }

    #[inline]
    pub(crate) fn seal<C: CipherBackend>(
        &mut self,
        backend: &mut C,
        key: &C::Key,
        nonce: &[u8; 12],
    ) -> Result<(), BackendError> {
        *self.tag = backend.seal(key, nonce, self.header, self.data)?;
        Ok(())
    }

    #[inline]
    pub(crate) fn open<C: CipherBackend>(
        &mut self,
        backend: &mut C,
        key: &C::Key,
        nonce: &[u8; 12],
    ) -> Result<(), BackendError> {
        backend.open(key, nonce, self.header, self.data, self.tag)
    }
}

impl Clone for Epoch {
    /// One copy of the keys and one of the rest, where the derived one copies each field.
    #[inline(never)]
    fn clone(&self) -> Self {
        Self {
            keys: self.keys.clone(),
            ..*self
        }
    }
}

impl Epoch {
    pub(crate) fn new(number: u16, cipher: Cipher, keys: Keys, context: &Context) -> Self {
        let (derived, window) = (Since::now(context.now), ReplayWindow::EMPTY);
        Self {
            number,
            cipher,
            keys,
            derived,
            counter: 0,
            blocks: 0,
            forgeries: 0,
            window,
        }
    }

    /// Writes the header of a record for the receiver's `sid`, and returns its nonce. This is the
    /// only source of record nonces, and a nonce is spent whether or not the record is ever sealed.
    #[inline]
    pub(crate) fn spend(
        &mut self,
        sid: u32,
        kind: RecordType,
        record: &mut Parts<'_>,
    ) -> Result<[u8; 12], DownReason> {
        let blocks = self.blocks + record.data.len().div_ceil(16) as u64 + 1;
        if self.counter == MAX_RECORDS || blocks > MAX_BLOCKS {
            return Err(DownReason::KeyUsedUp);
        }
        let counter = self.counter;
        (self.counter, self.blocks) = (counter + 1, blocks);
        *record.header = Header::encode(kind, self.number, sid, counter);
        Ok(crate::suite::nonce(self.cipher, counter))
    }

    /// Seals a control record under a key that is loaded for this one call.
    pub(crate) fn seal_once<C: CipherBackend>(
        &mut self,
        backend: &mut C,
        sid: u32,
        record: &mut Parts<'_>,
    ) -> Option<()> {
        let nonce = self.spend(sid, RecordType::Control, record).ok()?;
        C::handling_keys(|| {
            let key = backend.load(self.cipher, &self.keys.send).ok()?;
            record.seal(backend, &key, &nonce).ok()
        })
    }

    /// Opens a record under a key that is loaded for this one call.
    pub(crate) fn open_once<C: CipherBackend>(
        &self,
        backend: &mut C,
        counter: u32,
        record: &mut Parts<'_>,
    ) -> Result<(), BackendError> {
        C::handling_keys(|| {
            let key = backend.load(self.cipher, &self.keys.receive)?;
            record.open(backend, &key, &crate::suite::nonce(self.cipher, counter))
        })
    }

    pub(crate) fn count_forgery(&mut self) {
        self.forgeries = self.forgeries.saturating_add(1);
    }

    #[inline]
    pub(super) fn soft_limit(&self, age: u64, context: &Context) -> Option<RekeyReason> {
        if self.derived.age(context.now) >= age {
            Some(RekeyReason::Age)
        } else if self.counter > MAX_RECORDS / 2 || self.blocks >= MAX_BLOCKS / 2 {
            Some(RekeyReason::Volume)
        } else if self.forgeries >= MAX_FORGERIES / 2 {
            Some(RekeyReason::Anomaly)
        } else {
            None
        }
    }

    /// When a hard limit wipes this epoch.
    pub(super) fn ends_at(&self, context: &Context) -> Instant {
        if self.forgeries < MAX_FORGERIES {
            context.when(self.derived, Span::HardKeyAge)
        } else {
            context.now
        }
    }

    #[inline]
    pub(crate) fn hard_limit(&self, context: &Context) -> Option<DownReason> {
        if context.passed(self.derived, Span::HardKeyAge) {
            Some(DownReason::KeyExpired)
        } else if self.forgeries >= MAX_FORGERIES {
            Some(DownReason::KeyUsedUp)
        } else {
            None
        }
    }
}
