//! Which of the peer's records have arrived, and when to say so.

use super::buffer::Buffer;
use super::congestion::{MAX_ACK_DELAY, Millis, until};
use super::frame::{Header, Writer};
use super::memory::Store;

#[cfg_attr(test, derive(Clone))]
pub(super) struct Receipts<S> {
    /// The latest spans of numbers. To forget one costs at worst a needless resend.
    spans: Buffer<(u32, u32), S>,
    largest: u32,
    /// When an acknowledgement is due, if one is owed.
    due: Option<Millis>,
}

impl<S: Store<(u32, u32)>> Receipts<S> {
    pub(super) const fn new(store: S) -> Self {
        Self {
            spans: Buffer::new(store),
            largest: 0,
            due: None,
        }
    }

    pub(super) fn begin_session(&mut self) {
        self.spans.clear();
        (self.largest, self.due) = (0, None);
    }

    /// Notes a record, and returns whether it is the newest.
    ///
    /// As in RFC 9000, section 13.2, the answer is due at once for every second record and for one
    /// out of order. Otherwise it waits for the mark, so that one datagram carries both. Nor does it
    /// wait once a transfer has met loss, since the sender's window is then too small to spare a record.
    pub(super) fn note(&mut self, now: Millis, header: Header, has_data: bool) -> bool {
        let newest = header.number > self.largest;
        let in_order = header.number - 1 == self.largest || (newest && header.alone);
        if newest && header.alone {
            self.spans.clear();
        }
        self.largest = self.largest.max(header.number);
        if self.spans.room() == 0 {
            self.spans.pop_front(1);
        }
        self.spans.insert(header.number, header.number + 1);
        if header.elicits {
            let may_wait = has_data && self.spans.len() == 1 && self.due.is_none() && in_order;
            self.due = Some(now.wrapping_add(if may_wait { MAX_ACK_DELAY } else { 0 }));
        }
        newest
    }

    pub(super) fn deadline(&self) -> Option<Millis> {
        self.due
    }

    pub(super) fn is_due(&self, now: Millis) -> bool {
        self.due.is_some_and(|due| until(due, now) == 0)
    }

    /// Writes the acknowledgement if one is owed, and returns how many spans it has.
    pub(super) fn write(&mut self, writer: &mut Writer<'_>) -> u8 {
        match self.due.take() {
            Some(_) => writer.acknowledge(self.spans.items()),
            None => 0,
        }
    }
}

#[cfg(test)]
impl<S: Store<(u32, u32)>> core::hash::Hash for Receipts<S> {
    fn hash<H: core::hash::Hasher>(&self, state: &mut H) {
        (&self.spans, self.largest, self.due.is_some()).hash(state);
    }
}
