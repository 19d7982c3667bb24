//! Records out.

use super::{Messages, SMALLEST_RECORD, find};
use crate::OVERHEAD;
use crate::messages::congestion::Millis;
use crate::messages::frame::{Header, Kind, Writer};
use crate::messages::recovery::{Probe, Range};
use crate::messages::{Buffers, Memory};

impl<M: Memory> Messages<M> {
    /// Writes the next record's plaintext, if there is one, and returns its length. `out` is as long
    /// as the path allows, and `slack` is what a slow medium adds to a timeout.
    pub(in crate::messages) fn poll_record(
        &mut self,
        out: &mut [u8],
        slack: Millis,
    ) -> Option<usize> {
        let len = match self.state.may_send() && self.recovery.next() < u32::MAX {
            true => {
                self.recovery.set_path(out.len() + OVERHEAD, slack);
                self.write_record(out)
            }
            false => None,
        };
        self.set_poll_timer();
        if len.is_none() {
            self.tidy();
        }
        len
    }

    fn write_record(&mut self, out: &mut [u8]) -> Option<usize> {
        let (now, number) = (self.state.now(), self.recovery.next());
        let probe = self.recovery.probe();
        let room = match probe {
            Some(Probe::Small) => out.len().min(SMALLEST_RECORD),
            _ => out.len(),
        };
        let mut writer = Writer::record(out.get_mut(..room)?, number);

        let data = match probe {
            Some(Probe::Small) => None,
            _ => self.choose_data(&writer),
        };
        let pings = probe.is_some() || (self.state.owes_ping && self.state.awaits_news());
        let floors = self.channels().iter().any(|it| it.outbox.owes_floor());
        let delay = match data.is_some() || pings || floors {
            true => self.recovery.delay(now),
            false => None,
        };
        self.state.send_at = delay.map(|delay| now.wrapping_add(delay));
        let may_elicit = delay == Some(0);
        if !may_elicit && !self.owes_answer() {
            return None;
        }

        let spans = self.receipts.write(&mut writer);
        if let Some((channel, generation)) = self.state.owes_closed
            && writer.frame(Kind::Closed, channel, &[generation], &[])
        {
            self.state.owes_closed = None;
        }
        // A probe for data stays owed if the answers have left that no room.
        let mut elicits = may_elicit && pings && data.is_none();
        for channel in self.channels_mut() {
            channel.inbox.write_answers(&mut writer);
            elicits |= may_elicit && channel.outbox.write_floor(number, &mut writer);
        }
        let data = data
            .filter(|_| may_elicit)
            .and_then(|range| self.write_data(range, &mut writer));
        let header = Header {
            number,
            waiting: self.is_waiting(),
            elicits: elicits || data.is_some(),
            alone: !self.recovery.is_in_flight(),
        };
        let len = writer.finish(header, spans);
        self.state.said_waiting = header.waiting;
        if header.elicits {
            self.state.owes_ping = false;
            self.recovery.on_sent(now, len + OVERHEAD, data);
        } else {
            self.recovery.on_sent_quietly();
        }
        Some(len)
    }

    /// Whether something is worth a record although it elicits no answer.
    fn owes_answer(&mut self) -> bool {
        self.receipts.is_due(self.state.now())
            || self.state.owes_closed.is_some()
            || self.channels().iter().any(|it| it.inbox.is_urgent())
            || (self.state.said_waiting && !self.is_waiting())
    }

    /// Whether there is anything that the peer has not acknowledged receiving.
    fn is_waiting(&mut self) -> bool {
        self.state.more_waiting
            || self.channels().iter().any(|it| it.outbox.has_unsent())
            || self.oldest_data().is_some()
    }

    pub(super) fn oldest_data(&mut self) -> Option<(Range, bool)> {
        let channels = self.channels.as_mut();
        self.recovery.oldest_data(|record, range| {
            find(channels, range.channel)
                .is_some_and(|it| it.outbox.still_needs(record, range.start))
        })
    }

    /// Lost data, or else, with a length of zero, where the channel whose turn it is has new data.
    fn choose_data(&mut self, empty: &Writer<'_>) -> Option<Range> {
        while let Some((range, true)) = self.oldest_data() {
            if usize::from(range.len) <= empty.room_for_data(range.start.position) {
                return Some(range);
            }
            // The path has narrowed. A new stream is cut to the new size, and so no range is ever split.
            find(self.channels_mut(), range.channel)?.outbox.restart();
        }
        let (clock, last) = (self.state.clock, self.state.turn);
        let mut chosen: Option<(u8, Range)> = None;
        for Buffers { outbox, .. } in self.channels.as_mut() {
            let channel = outbox.channel();
            let wait = channel.number().wrapping_sub(last).wrapping_sub(1);
            if let Some(start) = outbox.sendable(clock)
                && chosen.is_none_or(|(shortest, _)| wait < shortest)
            {
                let len = 0;
                chosen = Some((
                    wait,
                    Range {
                        channel,
                        start,
                        len,
                    },
                ));
            }
        }
        chosen
            .map(|(_, range)| range)
            .filter(|_| self.recovery.has_place())
    }

    /// Writes DATA for what [`choose_data`](Self::choose_data) gave, if that fits.
    fn write_data(&mut self, mut range: Range, writer: &mut Writer<'_>) -> Option<Range> {
        let outbox = &mut find(self.channels.as_mut(), range.channel)?.outbox;
        let (room, resent) = (writer.room_for_data(range.start.position), range.len);
        // New data leaves a byte spare, since a later record's number may be longer.
        if room < usize::from(resent) || (resent == 0 && room < 2) {
            return None;
        }
        writer.frame(Kind::Data, range.channel, &[range.start.position], &[]);
        if resent > 0 {
            writer.fill(resent.into(), |out| {
                outbox.resend(self.state.clock, range.start, out)
            });
            self.recovery.take_oldest_data();
            self.state.resends = self.state.resends.wrapping_add(1);
        } else {
            range.len = writer.fill(room - 1, |out| outbox.send(self.state.clock, out)) as u16;
            self.state.turn = range.channel.number();
            self.on_progress();
        }
        Some(range)
    }

    /// Frees what the peer has of a message that is longer than the outbox.
    pub(in crate::messages) fn make_room(&mut self) {
        for Buffers { outbox, .. } in self.channels.as_mut() {
            if outbox.is_writing() {
                let unacknowledged = self.recovery.unacknowledged().filter(|&(record, range)| {
                    range.channel == outbox.channel() && outbox.is_of_stream(record)
                });
                let lowest = unacknowledged.map(|(_, range)| range.start.position).min();
                outbox.free(lowest);
            }
        }
    }

    pub(in crate::messages) fn tidy(&mut self) {
        self.recovery.shrink();
        let more_comes = self.state.peer_waiting == Some(true);
        for channel in self.channels_mut() {
            channel.outbox.tidy();
            channel.inbox.tidy(more_comes);
        }
    }
}
