//! The ACK that the client owes (RFC 9147, section 7).

use super::record::RecordNumber;
use crate::wire::Writer;

pub(super) const ENTRY_LEN: usize = 16;

/// Records whose handshake messages have all been taken, in rising order.
#[derive(Default)]
pub(super) struct Acks {
    records: [RecordNumber; 8],
    len: usize,
    due: bool,
}

impl Acks {
    /// A record that finds no room goes unacknowledged, and will come again.
    pub(super) fn add(&mut self, mut number: RecordNumber) {
        let len = self.len;
        for (index, slot) in self.records.iter_mut().enumerate() {
            if index == len {
                *slot = number;
                self.len += 1;
                break;
            } else if *slot == number {
                break;
            } else if *slot > number {
                core::mem::swap(slot, &mut number);
            }
        }
    }

    /// An ACK is to be sent, even an empty one.
    pub(super) fn request(&mut self) {
        self.due = true;
    }

    pub(super) fn is_due(&self) -> bool {
        self.due
    }

    /// Writes an ACK of at most `room` bytes.
    pub(super) fn write(&self, room: usize, out: &mut Writer<'_>) {
        let count = self.len.min(room.saturating_sub(2) / ENTRY_LEN);
        out.number(2, count * ENTRY_LEN);
        for number in self.records.iter().take(count) {
            out.u64(number.epoch.into());
            out.u64(number.sequence);
        }
    }
}
