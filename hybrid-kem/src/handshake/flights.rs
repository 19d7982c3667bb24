//! Noise messages as flights of fragments: cutting, reassembly, selective retransmission, and
//! shrinking. A cold start and a rekey differ only in how they wrap each fragment and MISSING.
//!
//! The *opener* writes the odd messages and runs the only retransmission timer. The *answerer* sends
//! nothing unless a packet draws it.

use super::units::{UNIT, Units};
use crate::config::Span;
use crate::context::Context;
use crate::exchange::{Exchange, Tick};
use crate::noise::Layout;
use crate::path::Path;
use crate::wire::{Lacking, Piece};
use crate::{DropReason, Instant};

/// An opener whose peer answers MISSING retransmits up to this many datagrams unasked. If more are
/// outstanding it asks first, since most of them have probably arrived.
const BLIND_DATAGRAMS: usize = 3;
/// The score at which fragments shrink; see [`Flights::on_fruitless_round`].
const SHRINK_SCORE: u8 = 4;

pub(crate) struct Flights {
    layout: Layout,
    opener: bool,
    /// The message being reassembled, or 0, and its units that have yet to arrive.
    awaited: u8,
    missing: Units,
    /// The message that may be sent again, or 0, and its units that the peer is not known to have.
    written: u8,
    lacking: Units,
    /// The fewest that the peer has said it lacks. Only a new low is progress, or a replayed MISSING
    /// could keep an exchange alive.
    fewest: u8,
    /// The unit that the flight under way has reached.
    cursor: Option<u8>,
    /// The message for which a MISSING is waiting to be sent, or 0.
    report: u8,
    /// The peer has sent a MISSING, so it also understands them.
    selective: bool,
    /// A packet has come from the peer since the timer last ran out.
    heard: bool,
    /// The last retransmission that was answered but brought no progress, and the score of such.
    fruitless: (u8, u8),
    /// No packet from the peer draws another flight before this.
    quiet_until: Instant,
    /// The same for the answerer's empty MISSING.
    reported_until: Instant,
    /// The flight under way is a message's first, or follows progress.
    earned: bool,
    pub(crate) exchange: Exchange,
}

/// The next packet of a flight, before it is wrapped.
pub(crate) enum Next<'a> {
    Piece(Piece<'a>),
    Missing(Lacking<'a>),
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
    pub(crate) fn new(layout: Layout, opener: bool, path: &Path, context: &Context) -> Self {
        let mut flights = Self {
            layout,
            opener,
            awaited: 0,
            missing: Units::NONE,
            written: 0,
            lacking: Units::NONE,
            fewest: 0,
            cursor: None,
            report: 0,
            selective: false,
            heard: false,
            fruitless: (0, 0),
            quiet_until: Instant::ZERO,
            reported_until: Instant::ZERO,
            earned: false,
            exchange: Exchange::new(path, context),
        };
        if !opener {
            flights.expect(1);
        }
        flights
    }

    fn expect(&mut self, number: u8) {
        let len = self.layout.len(number);
        self.awaited = if len > 0 { number } else { 0 };
        self.missing = Units::from(0, len);
    }

    /// Starts the first flight of a message that is now in the buffer.
    pub(crate) fn send(&mut self, number: u8, context: &Context) {
        self.lacking = Units::from(0, self.layout.len(number));
        (self.written, self.cursor, self.fewest) = (number, Some(0), self.lacking.count() as u8);
        (self.heard, self.earned) = (false, true);
        self.expect(number + 1);
        self.exchange.reset(context);
    }

    pub(crate) fn is_sending(&self) -> bool {
        self.cursor.is_some() || self.report != 0
    }

    /// Whether the peer may still lack a slot for message 1.
    pub(crate) fn needs_open(&self) -> bool {
        self.written == 1 && !self.selective && !self.reply_has_begun()
    }

    fn reply_has_begun(&self) -> bool {
        self.missing.count() < self.layout.len(self.awaited).div_ceil(UNIT)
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

    /// Takes an authentic fragment that has passed `check`. Returns whether it completes its message.
    pub(crate) fn on_piece(
        &mut self,
        piece: &Piece<'_>,
        buffer: &mut [u8],
        context: &mut Context,
    ) -> bool {
        let region = self.layout.region(piece.number);
        let offset = usize::from(piece.offset);
        let ends_flight = !self.opener && offset + piece.data.len() == region.len();
        self.heard = true;
        if !self.opener {
            self.exchange.prolong(context);
        }
        if piece.number != self.awaited {
            // The peer lacks some of our reply.
            if ends_flight && self.may_answer(context) {
                self.cursor = self.lacking.first(0).map(|unit| unit as u8);
            }
            return false;
        }
        let mut new = false;
        for (unit, bytes) in (offset / UNIT..).zip(piece.data.chunks(UNIT)) {
            if self.missing.remove(unit) {
                new = true;
                crate::bytes::put(buffer, region.start + unit * UNIT, bytes);
            }
        }
        if new {
            // A piece of the next message shows that ours has arrived.
            (self.cursor, self.lacking) = (None, Units::NONE);
        }
        if self.missing.count() == 0 {
            (self.awaited, self.written, self.report, self.fruitless) = (0, 0, 0, (0, 0));
            self.exchange.reset(context);
            return true;
        }
        if !self.opener {
            if core::mem::take(&mut self.written) != 0 {
                self.quiet_until = Instant::ZERO;
            }
            if ends_flight && self.may_answer(context) {
                self.report = self.awaited;
            }
        } else if new {
            // Cutting a flight short must not leave the timer stopped.
            (self.report, self.fruitless) = (0, (0, 0));
            self.exchange.reset(context);
            self.exchange.sent(context);
        }
        false
    }

    /// Whether a MISSING is worth authenticating. Returns its units.
    pub(super) fn check_missing(&self, lacking: &Lacking<'_>) -> Result<Units, DropReason> {
        let number = lacking.number;
        let units =
            Units::parse(lacking.bitmap, self.layout.len(number)).ok_or(DropReason::Malformed)?;
        let early = !self.opener && self.awaited != 0 && number == self.awaited + 1;
        (number == self.written || early)
            .then_some(units)
            .ok_or(DropReason::Duplicate)
    }

    /// Takes an authentic MISSING that has passed `check_missing`.
    pub(super) fn on_missing(
        &mut self,
        number: u8,
        units: Units,
        path: &mut Path,
        context: &mut Context,
    ) {
        (self.selective, self.heard) = (true, true);
        let may_answer = self.may_answer(context);
        if !self.opener {
            self.exchange.prolong(context);
            if number == self.written {
                // An empty MISSING follows the reply's fragments, even if those have only just gone.
                // It is small, so it shows the opener a path that drops only large datagrams.
                self.lacking = units;
                if context.now >= self.reported_until {
                    self.report = number - 1;
                    self.reported_until = context.now.plus(context.config.span(Span::Retry) / 2);
                }
                self.cursor = self.cursor.or(may_answer.then_some(0));
            } else if may_answer {
                self.report = self.awaited;
            }
            return;
        }
        self.lacking = if self.reply_has_begun() {
            Units::NONE
        } else {
            units
        };
        if self.lacking.count() < self.fewest.into() {
            (self.fewest, self.fruitless) = (self.lacking.count() as u8, (0, 0));
            self.earned = true;
            self.exchange.progress(context);
        } else {
            self.on_fruitless_round(path, context);
        }
        if may_answer && self.lacking.count() > 0 {
            self.cursor = Some(0);
        }
    }

    /// The peer has answered a retransmission, and none of the fragments got through. Random loss
    /// does that too, but seldom twice running, since it also takes the small packets. So such a
    /// round scores 1, or 3 if the one before was the same.
    fn on_fruitless_round(&mut self, path: &mut Path, context: &mut Context) {
        let (round, (last, score)) = (self.exchange.resends(), self.fruitless);
        let outstanding = match self.lacking.count() {
            0 => self.missing.count(),
            lacking => lacking,
        };
        let smaller = path
            .narrower()
            .filter(|&size| (outstanding + 1) * UNIT > size.into());
        let Some(size) = smaller.filter(|_| round > last) else {
            return;
        };
        self.fruitless = (
            round,
            score + if last > 0 && round == last + 1 { 3 } else { 1 },
        );
        if self.fruitless.1 >= SHRINK_SCORE {
            (path.mtu, self.fruitless) = (size, (0, 0));
            self.exchange.progress(context);
        }
    }

    /// Anyone can replay the packets that draw a flight, so they do that at most once in T / 2.
    fn may_answer(&self, context: &Context) -> bool {
        !self.is_sending() && context.now >= self.quiet_until
    }

    /// The next packet of the flight under way. A fragment has at most `room` bytes, at least 32.
    pub(crate) fn next<'a>(
        &'a mut self,
        buffer: &'a [u8],
        room: usize,
        path: &Path,
        context: &mut Context,
    ) -> Option<Next<'a>> {
        // MISSING goes last, so that the answer to it counts the fragments. But once the reply has
        // begun it goes first, or the fragment would draw the whole reply again.
        let report_first = self.opener && self.report != 0 && self.reply_has_begun();
        let start = self
            .cursor
            .and_then(|cursor| self.lacking.first(cursor.into()));
        let piece = match start {
            Some(start) if !report_first => Some(self.cut(buffer, start, room)),
            _ => None,
        };
        let report = match piece {
            Some(_) => 0,
            None => core::mem::take(&mut self.report),
        };
        self.cursor = self
            .cursor
            .and_then(|cursor| Some(self.lacking.first(cursor.into())? as u8));
        // On a slow medium a flight can take longer than the exchange's time.
        if (self.earned || !self.opener) && context.config.medium.is_paced() {
            self.exchange.prolong(context);
        }
        if !self.is_sending() {
            self.earned = false;
            if self.opener {
                self.exchange.sent(context);
            }
            // An opener's first flight draws a MISSING at once, and that should be heeded.
            if !self.opener && context.now >= self.quiet_until || self.selective && report == 0 {
                self.quiet_until = context.now.plus(context.config.span(Span::Retry) / 2);
            }
        }
        if piece.is_some() || report == 0 {
            return piece.map(Next::Piece);
        }
        let units = if report == self.awaited {
            &self.missing
        } else {
            &Units::NONE
        };
        let bitmap = units.bitmap(self.layout.len(report));
        Some(Next::Missing(Lacking {
            number: report,
            size: path.mtu,
            bitmap,
        }))
    }

    /// The run of lacking units from `start`, as far as it fits, and moves the cursor past it.
    fn cut<'b>(&mut self, buffer: &'b [u8], start: usize, room: usize) -> Piece<'b> {
        let message = buffer
            .get(self.layout.region(self.written))
            .unwrap_or_default();
        let (offset, mut end) = (start * UNIT, start);
        while self.lacking.contains(end) && ((end + 1) * UNIT).min(message.len()) <= offset + room {
            end += 1;
        }
        self.cursor = Some(end as u8);
        let data = message
            .get(offset..(end * UNIT).min(message.len()))
            .unwrap_or_default();
        Piece {
            number: self.written,
            offset: offset as u16,
            data,
        }
    }

    /// Runs the timers. With a retransmission, also says whether the peer was silent since the last.
    pub(crate) fn tick(&mut self, path: &Path, now: Instant) -> (Tick, bool) {
        let tick = self.exchange.tick(now);
        if tick != Tick::Resend {
            return (tick, false);
        }
        if self.written != 0 {
            if !self.selective && self.reply_has_begun() {
                // A peer that knows no MISSING repeats its reply when our last unit comes again.
                let len = self.layout.len(self.written);
                self.lacking = Units::from(len.saturating_sub(1) / UNIT, len);
            }
            let few = self.lacking.count() * UNIT
                <= BLIND_DATAGRAMS * usize::from(path.mtu).saturating_sub(UNIT);
            self.cursor = (few || !self.selective).then_some(0);
            self.report = self.awaited;
        }
        (tick, !core::mem::take(&mut self.heard))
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

    const PATH: Path = Path::new(1200);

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
            let mut sender = Flights::new(layout, true, &PATH, &context);
            let mut receiver = Flights::new(layout, false, &PATH, &context);
            'whole: loop {
                sender.send(1, &context);
                let room = 32 + rng.next_u32() as usize % 300;
                while let Some(Next::Piece(piece)) =
                    sender.next(&message, room, &PATH, &mut context)
                {
                    assert!(piece.data.len() <= room);
                    assert_eq!(receiver.check(1, piece.offset, piece.data.len()), Ok(()));
                    if rng.next_u32() & 1 == 0 {
                        continue;
                    } else if receiver.on_piece(&piece, &mut buffer, &mut context) {
                        break 'whole;
                    }
                    let other = std::vec![0xee; piece.data.len()];
                    let second = Piece {
                        data: &other,
                        ..piece
                    };
                    assert!(!receiver.on_piece(&second, &mut buffer, &mut context));
                }
            }
            assert_eq!(buffer[layout.region(1)], message[layout.region(1)]);
        }
    }

    #[test]
    fn missing_draws_exactly_the_units_that_it_names() {
        let mut rng = ChaCha8Rng::seed_from_u64(5);
        let (mut context, mut path) = (Context::UNSET, PATH);
        for suite in Suite::all() {
            let (layout, buffer) = (Layout::of(suite), std::vec![0; buffer_len(suite)]);
            let mut sender = Flights::new(layout, true, &path, &context);
            sender.send(1, &context);
            while sender.next(&buffer, 1000, &path, &mut context).is_some() {}
            let mut bitmap = std::vec![0; layout.len(1).div_ceil(256)];
            rng.fill_bytes(&mut bitmap);
            let lacking = Lacking {
                number: 1,
                size: 1200,
                bitmap: &bitmap,
            };
            let mut wanted = sender.check_missing(&lacking).unwrap();
            sender.on_missing(1, wanted, &mut path, &mut context);
            let room = 32 + rng.next_u32() as usize % 100;
            while let Some(Next::Piece(piece)) = sender.next(&buffer, room, &path, &mut context) {
                assert!(
                    fits(&layout, 1, piece.offset, piece.data.len()) && piece.data.len() <= room
                );
                let first = usize::from(piece.offset) / UNIT;
                assert!(
                    (first..first + piece.data.len().div_ceil(UNIT)).all(|it| wanted.remove(it))
                );
            }
            assert_eq!(wanted.count(), 0);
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
        let mut opener = Flights::new(Layout::of(fleet), true, &PATH, &context);
        assert_eq!(passing(&opener), [0; 0]);
        opener.send(1, &context);
        assert_eq!(passing(&opener), [2]);
        opener.send(3, &context);
        assert_eq!(passing(&opener), [4]);
        let mut answerer = Flights::new(Layout::of(fleet), false, &PATH, &context);
        assert_eq!(passing(&answerer), [1]);
        answerer.send(2, &context);
        assert_eq!(passing(&answerer), [1, 3]);
    }

    #[test]
    fn a_flight_starts_again_only_at_its_timer() {
        let mut context = Context::at(0);
        let mut flights = Flights::new(
            Layout::of(Suite::from_byte(0x11).unwrap()),
            true,
            &PATH,
            &context,
        );
        flights.send(1, &context);
        flights.next(&[0; 2000], 2000, &PATH, &mut context).unwrap();
        for (now, again) in [(499, false), (500, true)] {
            flights.tick(&PATH, Instant::from_millis(now));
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
