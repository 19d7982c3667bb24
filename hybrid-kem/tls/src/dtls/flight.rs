//! The flight that the server has yet to acknowledge (RFC 9147, sections 5.8 and 7.2).
//!
//! There is one at a time: a ClientHello, the final flight, or a KeyUpdate. It is cut into pieces
//! once, and each piece travels as one fragment in a record of its own.

use core::num::NonZeroUsize;

use super::fragment::Fragment;
use crate::error::require;
use crate::handshake::{Flight, Handshake, Message};
use crate::provider::Provider;
use crate::{Error, Incompatible};

const MAX_PIECES: u8 = u64::BITS as u8;
/// How many runs of records are remembered, so that a late ACK still counts.
const RUNS: usize = 16;

pub(super) struct Outstanding {
    messages: Flight,
    first_message_seq: u16,
    pub(super) epoch: u32,
    piece_len: NonZeroUsize,
    /// Bit `n` stands for piece `n`, in both.
    unacknowledged: u64,
    unsent: u64,
    /// The oldest gives way to the newest.
    runs: [Run; RUNS],
    newest: usize,
}

/// Consecutive pieces that went out in consecutive records.
#[derive(Clone, Copy, Default)]
struct Run {
    sequence: u32,
    piece: u8,
    len: u8,
}

impl Outstanding {
    pub(super) fn new<P: Provider>(
        handshake: &Handshake<'_, P>,
        messages: Flight,
        first_message_seq: u16,
        epoch: u32,
        piece_len: usize,
    ) -> Result<Self, Error> {
        let piece_len = NonZeroUsize::new(piece_len).ok_or(Incompatible::SmallRecords)?;
        // No message of the client's is empty.
        let count = |&it| handshake.body_len(it).div_ceil(piece_len.get());
        let pieces: usize = messages.iter().map(count).sum();
        let few = (1..=MAX_PIECES.into()).contains(&pieces);
        require(few, Incompatible::SmallRecords)?;
        let all = u64::MAX >> (usize::from(MAX_PIECES) - pieces);
        Ok(Self {
            messages,
            first_message_seq,
            epoch,
            piece_len,
            unacknowledged: all,
            unsent: all,
            runs: [Run::default(); RUNS],
            newest: 0,
        })
    }

    pub(super) fn has_unsent(&self) -> bool {
        self.unsent != 0
    }

    pub(super) fn is_acknowledged(&self) -> bool {
        self.unacknowledged == 0
    }

    pub(super) fn retransmit(&mut self) {
        self.unsent = self.unacknowledged;
    }

    /// The first piece that is due.
    pub(super) fn next<P: Provider>(
        &self,
        handshake: &Handshake<'_, P>,
    ) -> Option<(Message, Fragment)> {
        let piece_len = self.piece_len.get();
        let mut piece = self
            .has_unsent()
            .then_some(self.unsent.trailing_zeros() as usize)?;
        for (&message, index) in self.messages.iter().zip(0..) {
            let total = handshake.body_len(message);
            let offset = piece * piece_len;
            if offset < total {
                let fragment = Fragment {
                    kind: message.kind(),
                    total,
                    message_seq: self.first_message_seq + index,
                    offset,
                    len: piece_len.min(total - offset),
                };
                return Some((message, fragment));
            }
            piece -= total.div_ceil(piece_len);
        }
        None
    }

    /// The piece that [`next`](Self::next) gave went out in this record.
    pub(super) fn sent(&mut self, sequence: u32) {
        let piece = self.unsent.trailing_zeros() as u8;
        self.unsent &= self.unsent.wrapping_sub(1);
        let run = &mut self.runs[self.newest % RUNS];
        if (run.sequence + u32::from(run.len), run.piece + run.len) == (sequence, piece) {
            run.len += 1;
        } else {
            self.newest = (self.newest + 1) % RUNS;
            self.runs[self.newest] = Run {
                sequence,
                piece,
                len: 1,
            };
        }
    }

    /// The server has this record of the flight's epoch.
    pub(super) fn acknowledge(&mut self, sequence: u64) {
        for run in &self.runs {
            let into = sequence.wrapping_sub(run.sequence.into());
            if into < run.len.into() {
                self.unacknowledged &= !(1 << ((run.piece + into as u8) % MAX_PIECES));
            }
        }
        self.unsent &= self.unacknowledged;
    }
}
