//! Seeded runs with loss, duplication, reordering, rekeys, roaming, sleep, reboots and rollbacks.
//!
//! Each message has a serial that is unique in the run, and a ledger checks what becomes of it.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::mem::take;
use std::rc::Rc;

use hybrid_kem::Instant;
use hybrid_kem::messages::{
    ChannelId, Event, Hub, Limits, Mark, Memory, Messages, Name, Options, Outcome, Refusal, Ticket,
};
use hybrid_kem::rand_core::Rng;
use hybrid_kem::sim::{Faults, Network, address};

use crate::harness::*;
use crate::sleep::Ram;

const CHANNELS: [ChannelId; 2] = [APP, UPDATES];
const BUFFER: usize = 400;
/// The longest message that the application's channel takes.
const LIMIT: usize = BUFFER - 2;

struct Record {
    len: usize,
    expires: bool,
    taken: bool,
    settled: bool,
}

#[derive(Default)]
struct Ledger {
    messages: Vec<Record>,
    names: BTreeMap<Name, u32>,
    /// Whether the run puts old copies of the stores back.
    rollbacks: bool,
    outcomes: BTreeMap<&'static str, u64>,
}

fn content(serial: u32, len: usize) -> Vec<u8> {
    [&serial.to_be_bytes()[..], &pattern(serial, len - 4)].concat()
}

fn is_declined(serial: u32) -> bool {
    serial % 41 == 7
}

/// What a node keeps of one channel through a reboot, if it has a store.
#[derive(Clone, Default)]
struct Stored {
    mark: Option<Mark>,
    /// The serial of the last message taken.
    last: Option<u32>,
    outbox: VecDeque<(u32, Option<Name>)>,
}

#[derive(Default)]
struct Lane {
    stored: Stored,
    /// The tickets of the first messages of `stored.outbox`: those that the layer has.
    tickets: VecDeque<Ticket>,
    /// Names that are being committed, and messages that are.
    naming: Vec<(u32, Name)>,
    read: Vec<(u32, Name, Mark)>,
    partial: Vec<u8>,
}

struct App {
    ledger: Rc<RefCell<Ledger>>,
    has_store: bool,
    lanes: [Lane; 2],
    paused: bool,
    /// The store is slow, so commits wait.
    stalled: bool,
}

impl Application for App {
    fn run<M: Memory>(&mut self, messages: &mut Messages<M>, now: Instant, event: Option<Event>) {
        let ledger = &mut *self.ledger.borrow_mut();
        for (lane, channel) in self.lanes.iter_mut().zip(CHANNELS) {
            if self.has_store {
                messages.hold_numbers(channel).unwrap();
            }
            if let Some(event) = event {
                lane.on_event(messages, channel, event, ledger);
            }
            lane.queue(messages, channel, now, ledger);
            if !self.paused {
                lane.read(messages, channel, ledger);
            }
            if !self.stalled {
                lane.commit(messages, ledger);
            }
        }
    }
}

impl Lane {
    fn queue<M: Memory>(
        &mut self,
        messages: &mut Messages<M>,
        channel: ChannelId,
        now: Instant,
        ledger: &Ledger,
    ) {
        while let Some(&(serial, name)) = self.stored.outbox.get(self.tickets.len()) {
            let record = &ledger.messages[serial as usize];
            let mut options = name.map_or(Options::on(channel), Options::named);
            if record.expires {
                options = options.with_expiry(now + millis(u64::from(serial) % 1500));
            }
            let queued = match serial % 2 == 0 && record.len < BUFFER / 2 {
                true => messages.send_with(options, &content(serial, record.len)),
                false => messages.begin(options, record.len as u32),
            };
            match queued {
                Ok(ticket) => self.tickets.push_back(ticket),
                Err(error) => return assert_eq!(error.name(), "full"),
            }
        }
    }

    fn on_event<M: Memory>(
        &mut self,
        messages: &mut Messages<M>,
        ours: ChannelId,
        event: Event,
        ledger: &mut Ledger,
    ) {
        match event {
            Event::Writable { channel, offset } if channel == ours => {
                let (serial, _) = self.stored.outbox[self.tickets.len() - 1];
                let data = content(serial, ledger.messages[serial as usize].len);
                let piece = data[offset as usize..].chunks(150).next().unwrap();
                messages.write(channel, offset, piece).unwrap();
            }
            Event::Numbered { ticket, name } if ticket.channel == ours => {
                let place = ticket.serial.wrapping_sub(self.tickets[0].serial) as usize;
                self.naming.push((self.stored.outbox[place].0, name));
            }
            Event::Outcome {
                ticket,
                len,
                outcome,
            } if ticket.channel == ours => {
                assert_eq!(
                    self.tickets.pop_front(),
                    Some(ticket),
                    "outcomes are out of order"
                );
                let (serial, _) = self.stored.outbox.pop_front().unwrap();
                assert_eq!(len as usize, ledger.messages[serial as usize].len);
                ledger.settle(serial, ours, outcome);
            }
            Event::PeerLacksMessages => panic!("both nodes have the layer"),
            _ => {}
        }
    }

    fn read<M: Memory>(
        &mut self,
        messages: &mut Messages<M>,
        channel: ChannelId,
        ledger: &mut Ledger,
    ) {
        loop {
            let (name, mark) = if channel == APP {
                let Some(message) = messages.read(channel) else {
                    break;
                };
                self.partial = message.data.to_vec();
                (message.name, message.mark)
            } else {
                let Some(piece) = messages.read_piece(channel, 170) else {
                    break;
                };
                if piece.offset == 0 {
                    self.partial.clear();
                }
                assert_eq!(
                    piece.offset as usize,
                    self.partial.len(),
                    "a piece is out of place"
                );
                self.partial.extend(piece.data);
                if !piece.is_last() {
                    continue;
                }
                (piece.name, piece.mark())
            };
            let data = take(&mut self.partial);
            let serial = u32::from_be_bytes(*data.first_chunk().unwrap());
            let len = ledger.messages[serial as usize].len;
            assert!(data == content(serial, len), "a message is spliced");
            let named = *ledger.names.entry(name).or_insert(serial);
            assert_eq!(named, serial, "two messages have one name");
            match is_declined(serial) {
                true => messages.refuse(name).unwrap(),
                false => self.read.push((serial, name, mark)),
            }
        }
    }

    fn commit<M: Memory>(&mut self, messages: &mut Messages<M>, ledger: &mut Ledger) {
        for (serial, name) in self.naming.drain(..) {
            let stored = self.stored.outbox.iter_mut().find(|it| it.0 == serial);
            if let Some((_, slot)) = stored {
                *slot = Some(name);
                messages.release(name).unwrap();
            }
        }
        for (serial, name, mark) in self.read.drain(..) {
            let in_order = Some(serial) > self.stored.last;
            assert!(in_order || ledger.rollbacks, "taken twice or out of order");
            let record = &mut ledger.messages[serial as usize];
            record.taken = true;
            (self.stored.mark, self.stored.last) = (Some(mark), Some(serial));
            // This fails if the sender has moved to another flow meanwhile.
            _ = messages.acknowledge(name);
        }
    }
}

impl Ledger {
    fn settle(&mut self, serial: u32, channel: ChannelId, outcome: Outcome) {
        let record = &mut self.messages[serial as usize];
        let is_right = match outcome {
            Outcome::Delivered => record.taken,
            Outcome::Refused(Refusal::Declined) => is_declined(serial),
            Outcome::Refused(Refusal::TooLong) => channel == APP && record.len > LIMIT,
            Outcome::Expired { .. } if self.rollbacks => true,
            Outcome::Expired { may_have_arrived } => {
                record.expires && (may_have_arrived || !record.taken)
            }
            _ => false,
        };
        assert!(is_right, "message {serial} must not end as {outcome:?}");
        assert!(!record.settled || self.rollbacks, "two outcomes");
        record.settled = true;
        *self.outcomes.entry(outcome.name()).or_default() += 1;
    }
}

struct Run {
    net: Net<App>,
    ledger: Rc<RefCell<Ledger>>,
    tune: Tune,
    ram: Ram,
    asleep_since: Option<Instant>,
    backups: [[Stored; 2]; 2],
    moves: u32,
}

impl Run {
    fn new(seed: u64) -> Self {
        let ledger = Rc::new(RefCell::new(Ledger {
            rollbacks: seed % 8 >= 6,
            ..Ledger::default()
        }));
        let tunes: [Tune; 3] = [|it| it, |it| it.with_mtu(256), |it| it.with_mtu(64)];
        let mut run = Self {
            net: Network::new(seed),
            ledger,
            tune: tunes[[0, 0, 1, 1, 2][seed as usize % 5]],
            ram: Ram::new(2 * BUFFER + 350),
            asleep_since: None,
            backups: Default::default(),
            moves: 2,
        };
        for number in [GATEWAY, DEVICE] {
            let has_store = seed % 8 >= 6 || seed >> number & 1 == 1;
            let node = run.boot(number, has_store, Default::default());
            run.net.add(address(number as u32), node);
        }
        run
    }

    fn stack(&self, number: usize) -> Stack {
        let limits = Limits::new()
            .with_channel(APP, 8 * BUFFER, BUFFER)
            .with_channel(UPDATES, BUFFER, 4 * BUFFER)
            .with_limit(UPDATES, 1 << 20);
        match number {
            GATEWAY => Stack::Gateway(endpoint(1, self.tune), Hub::growing(limits)),
            _ => Stack::Device(link(DEVICE, self.tune), small(BUFFER).into()),
        }
    }

    fn boot(&self, number: usize, has_store: bool, stored: [Stored; 2]) -> Node<App> {
        let (mut stack, peer) = (self.stack(number), id(1 - number));
        for (stored, channel) in stored.iter().zip(CHANNELS) {
            if let Some(mark) = stored.mark {
                with_messages!(&mut stack, peer, |it| it.restore_mark(channel, mark)).unwrap();
            }
        }
        let lanes = stored.map(|stored| Lane {
            stored,
            ..Lane::default()
        });
        let app = App {
            ledger: self.ledger.clone(),
            has_store,
            lanes,
            paused: false,
            stalled: false,
        };
        let mut node = Node::new(stack, app);
        node.only_peer = Some(peer);
        node
    }

    fn stored(&self, number: usize) -> [Stored; 2] {
        let lanes = &self.net.node(number).app.lanes;
        lanes.each_ref().map(|lane| lane.stored.clone())
    }

    fn reboot(&mut self, number: usize, stored: [Stored; 2]) {
        let has_store = self.net.node(number).app.has_store;
        let mut kept = if has_store {
            stored
        } else {
            Default::default()
        };
        for Stored { outbox, .. } in &mut kept {
            // A message that was passed over for a name had expired or was too long.
            let named = outbox.iter().rposition(|it| it.1.is_some());
            let last = named.map_or(0, |index| outbox[index].0);
            outbox.retain(|&(serial, name)| name.is_some() || serial >= last);
        }
        // What the node no longer has can get no outcome.
        for (before, after) in self.stored(number).iter().zip(&kept) {
            for &(serial, _) in &before.outbox {
                let lost = after.outbox.iter().all(|it| it.0 != serial);
                self.ledger.borrow_mut().messages[serial as usize].settled |= lost;
            }
        }
        let node = self.boot(number, has_store, kept);
        self.net.reboot(number, node);
        if number == DEVICE {
            self.asleep_since = None;
        }
    }

    fn wake(&mut self) {
        if let Some(since) = self.asleep_since.take() {
            let (stack, slept) = (self.stack(DEVICE), self.net.now() - since);
            assert!(self.ram.resume(&mut self.net, stack, slept).messages);
            self.net.with_node(DEVICE, |node, _| {
                node.app.lanes.iter_mut().for_each(|lane| lane.read.clear());
            });
        }
    }

    fn below(&mut self, bound: usize) -> usize {
        self.net.rng().next_u32() as usize % bound
    }

    fn write(&mut self, number: usize) {
        let (lane, expires) = (usize::from(self.below(4) == 0), self.below(8) == 0);
        let most = [40, 40, 40, 200, 2 * BUFFER][self.below(5)] << (2 * lane);
        let len = 4 + self.below(most);
        let ledger = &mut *self.ledger.borrow_mut();
        self.net.with_node(number, |node, _| {
            let outbox = &mut node.app.lanes[lane].stored.outbox;
            if outbox.len() < 60 {
                outbox.push_back((ledger.messages.len() as u32, None));
                ledger.messages.push(Record {
                    len,
                    expires,
                    taken: false,
                    settled: false,
                });
            }
        });
    }

    fn step(&mut self) {
        let number = self.below(2);
        match self.below(100) {
            0..55 => (0..=self.below(12)).for_each(|_| self.write(number)),
            55..63 => {
                let (paused, stalled) = (self.below(4) == 0, self.below(3) == 0);
                self.net.with_node(number, |node, _| {
                    (node.app.paused, node.app.stalled) = (paused, stalled);
                });
            }
            63..68 => {
                let faults = Faults::new()
                    .with_loss([0.0, 0.02, 0.1, 0.2, 0.4, 1.0][self.below(6)])
                    .with_duplication(0.05)
                    .with_latency(millis(self.below(40) as u64))
                    .with_jitter(millis([0, 10, 200][self.below(3)]));
                self.net.set_faults(faults);
            }
            68..70 => self.net.with_node(number, |node, now| {
                with_parts!(&mut node.stack, |it, _| _ = it.rekey(now, id(1 - number)));
            }),
            70..74 if self.asleep_since.is_none() => match self.ram.suspend(&mut self.net) {
                Ok(_) => self.asleep_since = Some(self.net.now()),
                Err(error) => assert_eq!(error.name(), "names_held"),
            },
            70..90 => self.wake(),
            90 => {
                self.moves += 1;
                self.net.move_to(DEVICE, address(self.moves));
            }
            91 => self.reboot(number, self.stored(number)),
            92..95 => self.backups[number] = self.stored(number),
            95 if self.ledger.borrow().rollbacks => {
                self.reboot(number, self.backups[number].clone());
            }
            96 => self.net.run_for(secs(40)),
            _ => {}
        }
        // A short pause leaves the next upset to find records in flight.
        let longest = [3, 60, 1500][self.below(3)];
        let pause = self.below(longest);
        self.net.run_for(millis(pause as u64));
    }

    /// Mends everything, after which every message must come to its outcome.
    fn finish(mut self) -> BTreeMap<&'static str, u64> {
        self.net.set_faults(path());
        self.wake();
        for number in [GATEWAY, DEVICE] {
            self.net.with_node(number, |node, _| {
                (node.app.paused, node.app.stalled) = (false, false);
            });
        }
        // A device that only listens would take a probe's time to find that the gateway restarted.
        self.write(DEVICE);
        settle(&mut self.net);
        let ledger = self.ledger.take();
        let open = ledger.messages.iter().position(|it| !it.settled);
        assert_eq!(open, None, "a message has no outcome");
        ledger.outcomes
    }
}

/// Runs seeds from `first` on, until this many messages have had an outcome.
fn campaign(first: u64, messages: u64) {
    let mut totals = BTreeMap::<&str, u64>::new();
    for seed in first.. {
        let outcome = std::panic::catch_unwind(|| {
            let mut run = Run::new(seed);
            (0..400).for_each(|_| run.step());
            run.finish()
        });
        for (name, count) in outcome.unwrap_or_else(|_| panic!("seed {seed}")) {
            *totals.entry(name).or_default() += count;
        }
        if totals.values().sum::<u64>() >= messages {
            println!("{} runs: {totals:?}", seed + 1 - first);
            break;
        }
    }
    assert!(
        totals["delivered"] > messages * 2 / 3 && totals.len() == 3,
        "{totals:?}"
    );
}

#[test]
fn what_is_acknowledged_was_taken_and_every_message_has_an_outcome() {
    campaign(0, 30_000);
}

#[test]
#[ignore = "cargo xtask soak messages"]
fn a_million_messages() {
    campaign(1000, 1_000_000);
}
