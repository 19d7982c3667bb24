//! What upkeep keeps through a sleep. A power cut loses it, which costs some work and nothing else.

use core::time::Duration;

use crate::codec::Fields;
use crate::store::Span;

const VERSION: u8 = 1;
const MINUTE: u32 = 60_000;

/// Times are milliseconds, which count down while the device is awake and while it sleeps.
#[derive(Default)]
pub(super) struct Progress {
    /// For each [`Wear`], how long until all that it has caused is paid for.
    debts: [u32; 3],
    /// Until a renewal that has failed is tried again.
    pub(super) renewal_wait: u32,
    /// Until the work that failed, or could not be afforded, is tried again.
    pub(super) pause: u32,
    /// Until an image on trial has failed, or one that is ready no longer waits for its report to leave.
    pub(super) update_wait: u32,
    /// Handshakes that have failed, by which two credentials and several addresses take turns.
    pub(super) failures: u8,
    pub(super) owes_holdings: bool,
    pub(super) owes_status: bool,
    pub(super) owes_fetch: bool,
    /// The reports are owed again when the pause ends.
    pub(super) reports_again: bool,
    /// The message layer has the oldest message of the outbox in flash.
    pub(super) is_sending: bool,
    /// How much of the image is in the slot.
    pub(super) image_len: u32,
    /// For the management channel and the update channel.
    pub(super) transfers: [Transfer; 2],
}

/// A message that is being written to flash as it arrives.
#[derive(Clone, Copy, Default)]
pub(super) struct Transfer {
    /// The first byte of the message, or zero if there is none.
    pub(super) kind: u8,
    /// The low half of its flow, and its number.
    pub(super) name: [u32; 2],
    /// The store's, when the blob was reserved.
    pub(super) epoch: u32,
    pub(super) blob: Span,
}

/// What a gateway can make a device write. Each has a burst and then a rate, so that a hostile
/// gateway cannot wear the flash out.
#[derive(Clone, Copy)]
pub(super) enum Wear {
    /// The mark of a message.
    Mark,
    /// A list, credential or manifest that has yet to verify.
    Document,
    /// A pass over the slot.
    Image,
}

impl Wear {
    /// What one costs, and how many may be owed.
    const fn terms(self) -> (u32, u32) {
        match self {
            Self::Mark => (MINUTE / 6, 1024),
            Self::Document => (30 * MINUTE, 8),
            Self::Image => (8 * 60 * MINUTE, 3),
        }
    }
}

impl Progress {
    pub(super) const LEN: usize = 96;

    pub(super) fn pass(&mut self, span: Duration) {
        let millis = u32::try_from(span.as_millis()).unwrap_or(u32::MAX);
        let waits = [
            &mut self.renewal_wait,
            &mut self.pause,
            &mut self.update_wait,
        ];
        for time in self.debts.iter_mut().chain(waits) {
            *time = time.saturating_sub(millis);
        }
    }

    /// How long until one more can be afforded.
    pub(super) fn wait_for(&self, wear: Wear) -> u32 {
        let (cost, burst) = wear.terms();
        self.debts[wear as usize].saturating_sub(cost * (burst - 1))
    }

    pub(super) fn charge(&mut self, wear: Wear) {
        self.debts[wear as usize] = self.debts[wear as usize].saturating_add(wear.terms().0);
    }

    /// What the issuer or the vendor has signed is in limited supply, and so is free.
    pub(super) fn refund(&mut self, wear: Wear) {
        self.debts[wear as usize] = self.debts[wear as usize].saturating_sub(wear.terms().0);
    }

    pub(super) fn owe_reports(&mut self) {
        (self.owes_holdings, self.owes_status, self.owes_fetch) = (true, true, true);
    }

    pub(super) fn save(&mut self, memory: &mut [u8; Self::LEN]) {
        Fields::save(memory, |fields| self.walk(&mut { VERSION }, fields));
    }

    /// The memory is erased, since a reset from now on makes it out of date.
    pub(super) fn take(memory: &mut [u8; Self::LEN]) -> Option<Self> {
        let (mut progress, mut version) = (Self::default(), 0);
        Fields::load(memory, |fields| progress.walk(&mut version, fields));
        zeroize::Zeroize::zeroize(memory);
        (version == VERSION).then_some(progress)
    }

    fn walk(&mut self, version: &mut u8, fields: &mut Fields<'_>) {
        fields.u8(version);
        fields.u8(&mut self.failures);
        let others = [
            &mut self.renewal_wait,
            &mut self.pause,
            &mut self.update_wait,
            &mut self.image_len,
        ];
        self.debts
            .iter_mut()
            .chain(others)
            .for_each(|it| fields.u32(it));
        let owed = [
            &mut self.owes_holdings,
            &mut self.owes_status,
            &mut self.owes_fetch,
        ];
        let flags = owed
            .into_iter()
            .chain([&mut self.reports_again, &mut self.is_sending]);
        flags.for_each(|it| fields.flag(it));
        for Transfer {
            kind,
            name,
            epoch,
            blob,
        } in &mut self.transfers
        {
            fields.u8(kind);
            name.iter_mut().chain([epoch]).for_each(|it| fields.u32(it));
            blob.walk(fields);
        }
    }
}
