//! Records in.

use core::mem::take;

use super::{Messages, find};
use crate::bytes::Reader;
use crate::messages::frame::{self, Frame};
use crate::messages::inbox::TOO_LONG;
use crate::messages::queue::State;
use crate::messages::{Buffers, ChannelId, Memory};

impl<M: Memory> Messages<M> {
    /// Takes a record's plaintext. One that is malformed, or whose data finds no room, is not
    /// acknowledged; what it said before that point stands.
    pub(in crate::messages) fn handle_record(&mut self, plaintext: &[u8]) -> Option<()> {
        let now = self.state.now();
        let mut reader = Reader(plaintext);
        let (header, acknowledged) = frame::read_header(&mut reader)?;
        self.recovery.on_heard();
        self.recovery
            .on_acknowledged(now, acknowledged)
            .then_some(())?;
        let mut has_data = false;
        while !reader.0.is_empty() {
            let (channel, frame) = frame::read_frame(&mut reader)?;
            has_data = matches!(frame, Frame::Data { .. });
            self.on_frame(header.number, channel, frame)?;
        }
        self.state.heard |= has_data;
        if self.receipts.note(now, header, has_data) {
            (self.state.peer_waiting, self.state.owes_ping) = (Some(header.waiting), false);
        }
        Some(())
    }

    fn on_frame(&mut self, record: u32, id: ChannelId, frame: Frame<'_>) -> Option<()> {
        let channel = find(self.channels.as_mut(), id);
        if let Frame::Floor { generation, .. } = frame {
            if generation == 0 || generation > record {
                return None;
            } else if !channel.as_ref().is_some_and(|it| it.inbox.is_usable()) {
                self.state.owes_closed = Some((id, generation));
                return Some(());
            }
        }
        let Some(Buffers { outbox, inbox }) = channel else {
            return Some(());
        };
        match frame {
            Frame::Floor {
                generation,
                floor,
                flow,
            } => inbox.on_floor(generation, flow, floor),
            Frame::Data { position, bytes } => {
                inbox.on_data(record, position, bytes).then_some(())?
            }
            Frame::Place(place) => outbox.on_place(record, &place),
            Frame::Restart { generation } => outbox.on_restart(generation),
            Frame::Closed { generation } => outbox.on_closed(generation),
            Frame::Mark { mark, credit } => {
                if outbox.on_mark(record, mark, credit, None) {
                    self.on_progress();
                }
            }
            Frame::Refuse { mark, reason } => {
                let refusal = match reason {
                    TOO_LONG => State::TOO_LONG,
                    _ => State::DECLINED,
                };
                outbox.on_mark(record, mark, 0, Some(refusal));
            }
        }
        Some(())
    }

    /// Ends the poll timer's back-off. A timer that is running briskly is left alone, so that a busy
    /// channel cannot keep a stalled one from being polled.
    pub(super) fn on_progress(&mut self) {
        if take(&mut self.state.polls) > 0 {
            self.state.poll_at = None;
        }
    }
}
