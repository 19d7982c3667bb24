//! The data: numbered messages whose every byte the receiver can check. Replace it with your own.

use hybrid_kem::SessionInfo;
use hybrid_kem::messages::{Event, Lent, Messages, OUTBOX_OVERHEAD, Outcome};

use crate::log;
use crate::provision::Board;

/// The bytes of a message, which fit in one record.
pub const RECORD: usize = 1024;
/// The time between two messages to one peer.
pub const INTERVAL_MILLIS: u64 = 20;

/// Room for one peer's messages: two on their way in each direction.
pub struct Boxes {
    outbox: [u8; 2 * (RECORD + OUTBOX_OVERHEAD)],
    inbox: [u8; 2 * (RECORD + 2)],
}

impl Boxes {
    /// Empty ones.
    pub const NEW: Self = Self {
        outbox: [0; _],
        inbox: [0; _],
    };

    /// The message layer on this memory.
    pub fn messages(&mut self) -> Messages<Lent<'_>> {
        Messages::new(&mut self.outbox, &mut self.inbox)
    }
}

/// The traffic with one peer.
#[derive(Default)]
pub struct Stream {
    sent: u64,
    delivered: u64,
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
    /// Queues the next message, unless the peer has yet to take those before it.
    pub fn produce(&mut self, messages: &mut Messages<Lent<'_>>) {
        self.sent += u64::from(messages.send(&record(self.sent + 1)).is_ok());
    }

    /// Counts an outcome, or takes what the peer has sent.
    pub fn handle(&mut self, event: Event, messages: &mut Messages<Lent<'_>>) {
        if let Event::Outcome { outcome, .. } = event {
            self.delivered += u64::from(outcome == Outcome::Delivered);
        }
        while let Some(message) = messages.take() {
            match message.data.first_chunk() {
                Some(&number) if message.data == record(u64::from_be_bytes(number)) => {
                    self.good += 1
                }
                _ => self.bad += 1,
            }
        }
    }

    /// Prints how things stand.
    pub fn report(&self, peer: Board, session: &SessionInfo) {
        let (
            Self {
                sent,
                delivered,
                good,
                bad,
            },
            epoch,
        ) = (self, session.epoch);
        log!(
            "{peer}: epoch {epoch} sent {sent} delivered {delivered} received {good} garbled {bad}"
        );
    }
}
