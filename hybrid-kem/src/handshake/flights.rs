//! Noise messages as flights of fragments: cutting, reassembly and resending. A cold start and a
//! rekey differ only in how they wrap each fragment.

use crate::config::Span;
use crate::context::Context;
use crate::exchange::{Exchange, Tick};
use crate::noise::Layout;
use crate::wire::Piece;
use crate::{DropReason, Instant};

/// Fragments start at multiples of this, so that flights cut differently still add up.
const UNIT: usize = 32;

pub(crate) struct Flights {
    layout: Layout,
    /// Whether this node writes the odd messages and runs the resend timer.
    opener: bool,
    /// The message being reassembled, or 0.
    awaited: u8,
    /// Its units that have arrived: 177 for the longest message.
    units: [u32; 6],
    missing: u8,
    /// The message that may be sent again, or 0.
    written: u8,
    /// How much of it the flight under way has sent.
    cursor: Option<u16>,
    /// The answering node sends its reply again no sooner than this.
    quiet_until: Instant,
    pub(crate) exchange: Exchange,
}

/// Whether `len` bytes at `offset` are a valid fragment of this message.
pub(crate) fn fits(layout: &Layout, number: u8, offset: u16, len: usize) -> bool {
    let (offset, total) = (usize::from(offset), layout.len(number));
    let end = offset + len;
    len > 0
        && offset.is_multiple_of(UNIT)
        && (end == total || end < total && len.is_multiple_of(UNIT))
}

impl Flights {
    pub(crate) fn new(layout: Layout, opener: bool, context: &Context) -> Self {
        let mut flights = Self {
            layout,
            opener,
            awaited: 0,
            units: [0; 6],
            missing: 0,
            written: 0,
            cursor: None,
            quiet_until: Instant::ZERO,
            exchange: Exchange::new(context),
        };
        if !opener {
            flights.expect(1);
        }
        flights
    }

    fn expect(&mut self, number: u8) {
        let len = self.layout.len(number);
        self.awaited = if len > 0 { number } else { 0 };
        (self.units, self.missing) = ([0; 6], len.div_ceil(UNIT) as u8);
    }

    /// Whether a fragment is worth authenticating.
    pub(crate) fn check(&self, number: u8, offset: u16, len: usize) -> Result<(), DropReason> {
        if !fits(&self.layout, number, offset, len) {
            Err(DropReason::Malformed)
        } else if number == self.awaited || !self.opener && number + 1 == self.written {
            Ok(())
        } else {
            Err(DropReason::Duplicate)
        }
    }

    /// Takes an authentic fragment that has passed `check`. Returns whether it ends its message's
    /// reassembly.
    pub(crate) fn receive(
        &mut self,
        piece: &Piece<'_>,
        buffer: &mut [u8],
        context: &mut Context,
    ) -> bool {
        let region = self.layout.region(piece.number);
        let offset = usize::from(piece.offset);
        if !self.opener {
            self.exchange.progress(context);
        }
        if piece.number != self.awaited {
            // The peer lacks our reply. Only its flight's last fragment draws it again.
            if offset + piece.data.len() == region.len() && context.now >= self.quiet_until {
                self.cursor.get_or_insert(0);
            }
            return false;
        }
        let before = self.missing;
        let (mut at, mut rest) = (offset, piece.data);
        while let Some(unit @ [_, ..]) = rest.split_off(..rest.len().min(UNIT)) {
            let bit = 1 << (at / UNIT % 32);
            if let Some(word) = self.units.get_mut(at / UNIT / 32)
                && *word & bit == 0
            {
                *word |= bit;
                self.missing -= 1;
                crate::bytes::put(buffer, region.start + at, unit);
            }
            at += UNIT;
        }
        if self.missing == 0 {
            (self.awaited, self.written, self.cursor) = (0, 0, None);
            self.exchange = Exchange::new(context);
        } else if !self.opener {
            // A piece of the next message shows that our reply arrived.
            (self.written, self.cursor) = (0, None);
        } else if self.missing < before {
            self.exchange.progress(context);
        }
        self.missing == 0
    }

    /// Starts the first flight of a message that is now in the buffer.
    pub(crate) fn send(&mut self, number: u8, context: &Context) {
        (self.written, self.cursor) = (number, Some(0));
        self.expect(number + 1);
        self.exchange = Exchange::new(context);
    }

    pub(crate) fn written(&self) -> u8 {
        self.written
    }

    pub(crate) fn is_sending(&self) -> bool {
        self.cursor.is_some()
    }

    /// The next fragment of the flight under way, in at most `room` bytes, which is at least 32.
    pub(crate) fn next<'b>(
        &mut self,
        buffer: &'b [u8],
        room: usize,
        context: &mut Context,
    ) -> Option<Piece<'b>> {
        let offset = self.cursor.take()?;
        let rest = buffer
            .get(self.layout.region(self.written))?
            .get(usize::from(offset)..)?;
        let data = if rest.len() <= room {
            rest
        } else {
            rest.get(..room - room % UNIT)?
        };
        if data.len() < rest.len() {
            self.cursor = Some(offset + data.len() as u16);
        } else if self.opener {
            self.exchange.sent(context);
        } else {
            self.quiet_until = context.now.plus(context.config.span(Span::Retry) / 2);
        }
        Some(Piece {
            number: self.written,
            offset,
            data,
        })
    }

    pub(crate) fn tick(&mut self, now: Instant) -> Tick {
        let tick = self.exchange.tick(now);
        if tick == Tick::Resend && self.written != 0 {
            self.cursor = Some(0);
        }
        tick
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use rand_chacha::ChaCha8Rng;
    use rand_core::{Rng, SeedableRng};

    use super::*;
    use crate::Suite;
    use crate::layout::buffer_len;

    #[test]
    fn flights_cut_differently_add_up_and_the_first_copy_stays() {
        let mut rng = ChaCha8Rng::seed_from_u64(2);
        let mut context = Context::UNSET;
        for suite in Suite::all() {
            let layout = Layout::of(suite);
            let message: Vec<u8> = (0..buffer_len(suite))
                .map(|_| rng.next_u32() as u8)
                .collect();
            let mut buffer = std::vec![0; buffer_len(suite)];
            let mut sender = Flights::new(layout, true, &context);
            let mut receiver = Flights::new(layout, false, &context);
            'whole: loop {
                sender.send(1, &context);
                let room = 32 + rng.next_u32() as usize % 300;
                while let Some(piece) = sender.next(&message, room, &mut context) {
                    assert!(piece.data.len() <= room);
                    assert_eq!(receiver.check(1, piece.offset, piece.data.len()), Ok(()));
                    if rng.next_u32() & 1 == 0 {
                        continue;
                    } else if receiver.receive(&piece, &mut buffer, &mut context) {
                        break 'whole;
                    }
                    let other = std::vec![0xee; piece.data.len()];
                    let second = Piece {
                        data: &other,
                        ..piece
                    };
                    assert!(!receiver.receive(&second, &mut buffer, &mut context));
                }
            }
            assert_eq!(buffer[layout.region(1)], message[layout.region(1)]);
        }
    }

    #[test]
    fn only_the_awaited_message_passes_and_at_an_answerer_the_one_before() {
        let context = Context::UNSET;
        let fleet: Suite = "fleet-mlkem512-chacha".parse().unwrap();
        let passing = |flights: &Flights| -> Vec<u8> {
            assert_eq!(flights.check(1, 16, 32), Err(DropReason::Malformed));
            (0..=5)
                .filter(|&number| flights.check(number, 0, 32).is_ok())
                .collect()
        };
        let mut opener = Flights::new(Layout::of(fleet), true, &context);
        assert_eq!(passing(&opener), [0; 0]);
        opener.send(1, &context);
        assert_eq!(passing(&opener), [2]);
        opener.send(3, &context);
        assert_eq!(passing(&opener), [4]);
        let mut answerer = Flights::new(Layout::of(fleet), false, &context);
        assert_eq!(passing(&answerer), [1]);
        answerer.send(2, &context);
        assert_eq!(passing(&answerer), [1, 3]);
    }

    #[test]
    fn a_flight_starts_again_only_at_its_timer() {
        let mut context = Context::at(0);
        let mut flights = Flights::new(Layout::of(Suite::from_byte(0x11).unwrap()), true, &context);
        flights.send(1, &context);
        flights.next(&[0; 2000], 2000, &mut context).unwrap();
        for (now, again) in [(499, false), (500, true)] {
            flights.tick(Instant::from_millis(now));
            assert_eq!(flights.is_sending(), again);
        }
    }

    #[test]
    fn only_aligned_fragments_inside_the_message_fit() {
        let layout = &Layout::of(Suite::from_byte(0x11).unwrap());
        for (offset, len) in [(0, 816), (0, 32), (800, 16), (768, 48), (768, 32)] {
            assert!(fits(layout, 1, offset, len));
        }
        for (offset, len) in [
            (0, 0),
            (0, 33),
            (16, 32),
            (800, 32),
            (800, 15),
            (832, 32),
            (0, 817),
        ] {
            assert!(!fits(layout, 1, offset, len));
        }
        assert!(!fits(layout, 0, 0, 32) && !fits(layout, 3, 0, 32) && !fits(layout, 255, 0, 32));
    }
}
