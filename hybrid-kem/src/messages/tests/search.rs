//! Every run of one sender and one receiver, within a number of upsets. `docs/internals/assurance.md` has the
//! method, and `cargo xtask soak broken-rules` shows that it finds faults.

use core::hash::{BuildHasher, BuildHasherDefault};
use std::collections::{HashSet, VecDeque};
use std::hash::DefaultHasher;
use std::vec::Vec;
use std::{format, println};

use super::{APP, End};
use crate::messages::machine::SMALLEST_RECORD;
use crate::messages::{Event, Mark, Name, Options, Outcome};

const SENDER: usize = 0;
const RECEIVER: usize = 1;
/// Runs are far shorter than this, unless the two ends go round in circles.
const LONGEST_RUN: usize = 150;
const STUCK: &str = "a message never gets its outcome";

#[derive(Clone, Copy)]
struct Setup {
    lengths: &'static [u8],
    outbox: usize,
    inbox: usize,
    /// The message that the receiver declines.
    declined: Option<u8>,
    /// Whether the receiver reads each piece as it comes.
    in_pieces: bool,
}

/// The first six happen freely, and each of the others is an upset. The number is that of an end.
#[derive(Clone, Copy, Debug)]
enum Step {
    Queue,
    Read,
    Commit,
    Receive(usize),
    ReceiveLate(usize),
    /// It is free only when nothing else can happen.
    Timer(usize),
    Lose(usize),
    Delay(usize),
    NewSession,
    Sleep(usize),
    Cancel,
    /// The receiver forgets everything, or loads its first or its latest mark.
    RestoreReceiver(Option<Mark>),
    /// The sender loads a store that held its messages `from..to`.
    RestoreSender {
        from: u8,
        to: u8,
    },
}

#[derive(Clone, Hash)]
struct World {
    ends: [End; 2],
    /// The records on their way to each end, and one that may be overtaken for any length of time.
    paths: [VecDeque<Vec<u8>>; 2],
    late: [Option<Vec<u8>>; 2],
    upsets: u8,
    flows: u64,

    /// How many messages the sender has queued, those that have no outcome, and each one's name.
    queued: u8,
    unsettled: VecDeque<u8>,
    names: Vec<(u8, Name)>,

    partial: Vec<u8>,
    read: VecDeque<(u8, Name, Mark)>,
    marks: Vec<Mark>,
    taken: Vec<u8>,
    /// Either end has lost state, so that a message may be taken again.
    rolled_back: bool,
}

type Check = Result<(), &'static str>;

fn ensure(holds: bool, fault: &'static str) -> Check {
    if holds { Ok(()) } else { Err(fault) }
}

fn content(setup: &Setup, message: u8) -> Vec<u8> {
    let len = setup.lengths[usize::from(message)];
    (0..len).map(|at| message << 6 | at).collect()
}

impl World {
    fn new(setup: &Setup, upsets: u8) -> Self {
        let mut world = Self {
            ends: [End::new(setup.outbox, 0), End::new(0, setup.inbox)],
            paths: Default::default(),
            late: Default::default(),
            upsets,
            flows: 0,
            queued: 0,
            unsettled: VecDeque::new(),
            names: Vec::new(),
            partial: Vec::new(),
            read: VecDeque::new(),
            marks: Vec::new(),
            taken: Vec::new(),
            rolled_back: false,
        };
        world.ends[SENDER].0.hold_numbers(APP).unwrap();
        // The exchange that opens a session is searched whenever a new one begins.
        world.turn(setup).unwrap();
        while let Some(end) = (0..2).find(|&end| !world.paths[end].is_empty()) {
            world.take_step(setup, Step::Receive(end)).unwrap();
        }
        world
    }

    /// The steps that can be taken, each with whether it is an upset.
    fn steps(&self, setup: &Setup) -> Vec<(Step, bool)> {
        let (sender, receiver) = (&self.ends[SENDER].0, &self.ends[RECEIVER].0);
        let more = usize::from(self.queued) < setup.lengths.len() && sender.room(APP).is_some();
        let readable = receiver.peek(APP);
        let readable = readable.is_some_and(|piece| setup.in_pieces || piece.is_whole());
        let mut free = Vec::from_iter(more.then_some(Step::Queue));
        free.extend(readable.then_some(Step::Read));
        free.extend(self.read.front().map(|_| Step::Commit));
        let (mut upsets, mut timers) = (std::vec![Step::NewSession], Vec::new());
        for end in [SENDER, RECEIVER] {
            if !self.paths[end].is_empty() {
                free.push(Step::Receive(end));
                upsets.push(Step::Lose(end));
                upsets.extend(self.late[end].is_none().then_some(Step::Delay(end)));
            }
            timers.extend(self.ends[end].0.deadline().map(|at| (at, end)));
            upsets.push(Step::Sleep(end));
        }
        timers.sort_unstable();
        let mut timers = timers.into_iter().map(|(_, end)| Step::Timer(end));
        if free.is_empty() {
            free.extend(timers.next());
        }
        upsets.extend(timers);
        free.extend(
            (0..2).filter_map(|end| self.late[end].as_ref().map(|_| Step::ReceiveLate(end))),
        );

        upsets.extend(self.unsettled.front().map(|_| Step::Cancel));
        let marks = [self.marks.first(), self.marks.last()]
            .into_iter()
            .flatten();
        upsets.extend(
            marks
                .copied()
                .map(Some)
                .chain([None])
                .map(Step::RestoreReceiver),
        );
        let oldest = self.unsettled.front().map_or(self.queued, |&it| it);
        for from in 0..=oldest {
            let named = (from..self.queued).take_while(|&it| self.follows(from, it));
            upsets.extend(named.map(|last| Step::RestoreSender { from, to: last + 1 }));
        }
        upsets.push(Step::RestoreSender { from: 0, to: 0 });

        let upsets = upsets.into_iter().filter(|_| self.upsets > 0);
        let free = free.into_iter().map(|step| (step, false));
        free.chain(upsets.map(|step| (step, true))).collect()
    }

    fn name(&self, message: u8) -> Option<Name> {
        let named = self.names.iter().find(|it| it.0 == message);
        named.map(|it| it.1)
    }

    /// Whether a store could have held all from `first` to `last` under their names.
    fn follows(&self, first: u8, last: u8) -> bool {
        self.name(first).zip(self.name(last)).is_some_and(|(a, b)| {
            a.flow == b.flow && b.number == a.number + u32::from(last - first)
        })
    }

    fn take_step(&mut self, setup: &Setup, step: Step) -> Check {
        let [sender, receiver] = &mut self.ends;
        match step {
            Step::Queue => {
                let len = setup.lengths[usize::from(self.queued)].into();
                sender.0.begin(Options::on(APP), len).unwrap();
                self.unsettled.push_back(self.queued);
                self.queued += 1;
            }
            Step::Read => self.read(setup)?,
            Step::Commit => {
                let (message, name, mark) = self.read.pop_front().unwrap();
                let in_order = self.rolled_back || self.taken.last() < Some(&message);
                ensure(in_order, "a message is taken twice or out of order")?;
                self.taken.push(message);
                self.marks.push(mark);
                _ = receiver.0.acknowledge(name);
            }
            Step::Receive(end) => {
                let record = self.paths[end].pop_front().unwrap();
                self.ends[end].0.handle_record(&record);
            }
            Step::ReceiveLate(end) => {
                let record = self.late[end].take().unwrap();
                self.ends[end].0.handle_record(&record);
            }
            Step::Timer(end) => {
                let deadline = self.ends[end].0.deadline().unwrap();
                self.ends[1 - end].0.state.advance(deadline);
                self.ends[end].wait_until(deadline);
            }
            Step::Lose(end) => _ = self.paths[end].pop_front(),
            Step::Delay(end) => self.late[end] = self.paths[end].pop_front(),
            Step::NewSession => {
                (self.paths, self.late) = Default::default();
                self.ends.iter_mut().for_each(End::begin_session);
            }
            Step::Sleep(end) => {
                self.ends[end].sleep();
                self.read.retain(|_| end == SENDER);
            }
            Step::Cancel => sender.0.cancel(APP),
            Step::RestoreReceiver(mark) => {
                self.rolled_back |= mark != self.marks.last().copied();
                self.read.clear();
                receiver.0.reload();
                mark.inspect(|&mark| receiver.0.restore_mark(APP, mark).unwrap());
                receiver.0.reloaded();
            }
            Step::RestoreSender { from, to } => {
                self.rolled_back = true;
                self.unsettled.clear();
                self.ends[SENDER].0.reload();
                for message in from..to {
                    let options = Options::named(self.name(message).unwrap());
                    let (sender, data) = (&mut self.ends[SENDER].0, content(setup, message));
                    let whole = sender.send_with(options, &data);
                    if whole
                        .or_else(|_| sender.begin(options, data.len() as u32))
                        .is_err()
                    {
                        break;
                    }
                    self.unsettled.push_back(message);
                }
                self.ends[SENDER].0.reloaded();
            }
        }
        self.turn(setup)
    }

    fn read(&mut self, setup: &Setup) -> Check {
        let receiver = &mut self.ends[RECEIVER].0;
        let piece = receiver.read_piece(APP, usize::MAX).unwrap();
        let (name, mark, is_last) = (piece.name, piece.mark(), piece.is_last());
        self.partial.truncate(piece.offset as usize);
        self.partial.extend(piece.data);
        let named = self.names.iter().rev().find(|it| it.1 == name);
        let message = named.ok_or("a message is spliced")?.0;
        let expected = content(setup, message);
        let whole = self.partial == expected;
        let intact = expected.starts_with(&self.partial) && whole == is_last;
        ensure(intact, "a message is spliced")?;
        if is_last {
            self.partial.clear();
            match setup.declined == Some(message) {
                true => receiver.refuse(name).unwrap(),
                false => self.read.push_back((message, name, mark)),
            }
        }
        Ok(())
    }

    /// Each end handles its events and sends what it has.
    fn turn(&mut self, setup: &Setup) -> Check {
        loop {
            if self.ends[SENDER].0.wants_flow() {
                self.flows += 1;
                self.ends[SENDER].0.begin_flow(self.flows);
            }
            match self.ends[SENDER].event() {
                Some(event) => self.on_event(setup, event)?,
                None => break,
            }
        }
        while self.ends[RECEIVER].event().is_some() {}
        for end in [SENDER, RECEIVER] {
            let records = self.ends[end].records(SMALLEST_RECORD, self.flows);
            self.paths[1 - end].extend(records);
        }
        Ok(())
    }

    fn on_event(&mut self, setup: &Setup, event: Event) -> Check {
        let sender = &mut self.ends[SENDER].0;
        match event {
            Event::Writable { offset, .. } => {
                let data = content(setup, *self.unsettled.back().unwrap());
                sender.write(APP, offset, &data[offset as usize..]).unwrap();
            }
            Event::Numbered { name, .. } => {
                sender.release(name).unwrap();
                let is_new = self.names.iter().all(|it| it.1 != name);
                ensure(is_new, "two messages have one name")?;
                let unnamed = self.unsettled.iter().find(|&&it| self.name(it).is_none());
                self.names.push((*unnamed.unwrap(), name));
            }
            Event::Outcome { outcome, .. } => {
                let message = self.unsettled.pop_front().unwrap();
                let taken = self.taken.contains(&message);
                match outcome {
                    Outcome::Delivered => ensure(taken, "a message is delivered but not taken")?,
                    Outcome::Refused(_) => {
                        ensure(
                            setup.declined == Some(message),
                            "a message is wrongly refused",
                        )?;
                    }
                    Outcome::Expired { may_have_arrived } => {
                        ensure(may_have_arrived || !taken, "an unsent message is taken")?;
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }
}

struct Search {
    setup: Setup,
    seen: HashSet<u64>,
    /// The steps so far, each with the state that it was taken in.
    run: Vec<(u64, Step)>,
}

impl Search {
    fn visit(&mut self, world: &World) -> Check {
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(world);
        if !self.seen.insert(hash) {
            let circles = self.run.iter().any(|&(state, _)| state == hash);
            return ensure(!circles, STUCK);
        }
        let steps = world.steps(&self.setup);
        let is_over = steps.iter().all(|&(_, upset)| upset);
        let settled = world.unsettled.is_empty() && world.ends.iter().all(|end| end.0.is_idle());
        let stuck = (is_over && !settled) || self.run.len() > LONGEST_RUN;
        ensure(!stuck, STUCK)?;
        for (step, upset) in steps {
            let mut next = world.clone();
            next.upsets -= u8::from(upset);
            self.run.push((hash, step));
            next.take_step(&self.setup, step)?;
            self.visit(&next)?;
            self.run.pop();
        }
        Ok(())
    }
}

fn search(name: &str, setup: Setup, upsets: u8) {
    let mut search = Search {
        setup,
        seen: HashSet::new(),
        run: Vec::new(),
    };
    if let Err(fault) = search.visit(&World::new(&setup, upsets)) {
        let steps = search
            .run
            .iter()
            .map(|(_, step)| format!("\n  step {step:?}"));
        panic!(
            "counterexample: {fault}{}",
            std::string::String::from_iter(steps)
        );
    }
    println!("{name}: {} states", search.seen.len());
    assert!(search.seen.len() > 100, "the search has stopped short");
}

const SHORT: Setup = Setup {
    lengths: &[3, 3],
    outbox: 200,
    inbox: 64,
    declined: None,
    in_pieces: false,
};
const ONE: Setup = Setup {
    lengths: &[3],
    ..SHORT
};
const DECLINED: Setup = Setup {
    declined: Some(0),
    ..SHORT
};
/// A sender that is restored to before the second message still has one to number.
const THREE: Setup = Setup {
    lengths: &[1, 1, 1],
    ..SHORT
};
/// The first message takes two records, and the two overfill the inbox.
const SPLIT: Setup = Setup {
    lengths: &[40, 2],
    inbox: 41,
    in_pieces: true,
    ..SHORT
};
/// The first message is longer than the outbox.
const STREAMED: Setup = Setup {
    lengths: &[50, 2],
    outbox: 36,
    ..SHORT
};

macro_rules! searches {
    ($($(#[$attribute:meta])? $name:ident: $setup:ident, $upsets:literal;)*) => {$(
        #[test]
        $(#[$attribute])?
        fn $name() {
            search(stringify!($name), $setup, $upsets);
        }
    )*};
}

// `cargo xtask soak messages` runs the ignored ones.
searches! {
    short: SHORT, 1;
    declined: DECLINED, 1;
    split: SPLIT, 1;
    streamed: STREAMED, 1;

    #[ignore] long_three: THREE, 1;
    #[ignore] long_one: ONE, 2;
    #[ignore] long_short: SHORT, 2;
    #[ignore] long_declined: DECLINED, 2;
    #[ignore] long_streamed: STREAMED, 2;
}
