//! The data: numbered records whose every byte the receiver can check. Replace it with your own.

use hybrid_kem::SessionInfo;

use crate::log;
use crate::provision::Board;

/// The bytes of data in a record.
pub const RECORD: usize = 1024;
/// The time between two records to one peer.
pub const INTERVAL_MILLIS: u64 = 20;

/// The traffic with one peer.
#[derive(Default)]
pub struct Stream {
    sent: u64,
    good: u64,
    bad: u64,
}

fn record(number: u64) -> [u8; RECORD] {
    let mut data = [0; RECORD];
    for (offset, word) in (0..).zip(data.as_chunks_mut().0) {
        *word = number.wrapping_add(offset).to_be_bytes();
    }
    data
}

impl Stream {
    /// The next record's data.
    pub fn produce(&mut self) -> [u8; RECORD] {
        self.sent += 1;
        record(self.sent)
    }

    /// Takes data from the peer.
    pub fn consume(&mut self, data: &[u8]) {
        match data.first_chunk() {
            Some(&number) if data == record(u64::from_be_bytes(number)) => self.good += 1,
            _ => self.bad += 1,
        }
    }

    /// Prints how things stand.
    pub fn report(&self, peer: Board, session: &SessionInfo) {
        let (Self { sent, good, bad }, epoch) = (self, session.epoch);
        log!("{peer}: epoch {epoch} sent {sent} received {good} garbled {bad}");
    }
}
