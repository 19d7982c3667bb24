//! A breadth-first search of the pair's states, and the properties that it checks.
//!
//! The network holds every datagram ever sent, and may hand any of them over at any time, or never.
//! So it has no state of its own, and a state of the whole is one history for each node.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use hybrid_kem::wire::Packet;

use crate::history::{Datagram, Histories, History, Input};
use crate::node::Setup;
use crate::recovery::recover;

type State = [History; 2];

/// After one upset, no node has to wait for an exchange to fail before it dials. After two, a replayed
/// OPEN may have left a slot that says HERE and yet cannot go on.
const SLOWEST_RECOVERY: [Duration; 2] = [Duration::from_secs(30), Duration::from_secs(50)];

/// The most of each that one run has, at the two nodes together. Loss and reordering are free.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bounds {
    /// Timers, outages, reboots, and copies that a node takes of a datagram that it has had.
    pub(crate) upsets: u8,
    /// Calls for a rekey.
    pub(crate) rekeys: u8,
    /// Data records, apart from the two that are tried in every state.
    pub(crate) records: u8,
    /// QUERYs, their answers and MISSINGs that arrive. From every state, the run that checks recovery
    /// delivers any number.
    pub(crate) repairs: u8,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Start {
    Cold,
    /// After a clean cold start, whose datagrams the network still holds.
    Up,
    /// After that, the responder has rebooted and the dialler has probed it twice.
    Restarted,
}

pub(crate) struct Summary {
    pub(crate) states: usize,
    /// The inputs in the longest run.
    pub(crate) depth: usize,
    pub(crate) slowest_recovery: Duration,
}

struct Search {
    histories: Histories,
    /// Each state found, and the one that it was first reached from.
    found: HashMap<State, Option<State>>,
    queue: VecDeque<(State, Bounds)>,
}

/// Visits every state within the bounds.
///
/// # Panics
/// With a shortest run that breaks a property.
pub(crate) fn explore(setup: Setup, start: Start, bounds: Bounds) -> Summary {
    let (histories, mut state) = Histories::new(setup.provision());
    let mut search = Search {
        histories,
        found: HashMap::from([(state, None)]),
        queue: VecDeque::new(),
    };
    if start != Start::Cold {
        state = search.connect(state);
    }
    if start == Start::Restarted {
        for (side, input) in [(1, Input::Boot), (0, Input::Timer), (0, Input::Timer)] {
            let next = search.step(state, side, input).unwrap();
            search.found.insert(next, Some(state));
            state = next;
        }
    }
    search.queue.push_back((state, bounds));
    let mut slowest_recovery = Duration::ZERO;
    while let Some((next, left)) = search.queue.pop_front() {
        state = next;
        search.expand(state, left);
        let nodes = state.map(|history| search.histories.node(history));
        let wait = recover(nodes).unwrap_or_else(|broken| search.fail(&[state], broken));
        if wait > SLOWEST_RECOVERY[usize::from(bounds.upsets > 1)] {
            search.fail(&[state], "the link is slow to come up again");
        }
        slowest_recovery = slowest_recovery.max(wait);
    }
    Summary {
        states: search.found.len(),
        depth: search.run(state).len() - 1,
        slowest_recovery,
    }
}

impl Bounds {
    /// What is left after an input, if there is enough.
    fn spend(mut self, input: Input, copy: bool, repair: bool) -> Option<Self> {
        let account = match input {
            Input::Receive(_) if repair && !copy => &mut self.repairs,
            Input::Receive(_) if !copy => return Some(self),
            Input::Rekey => &mut self.rekeys,
            Input::Send => &mut self.records,
            _ => &mut self.upsets,
        };
        *account = account.checked_sub(1)?;
        Some(self)
    }
}

impl Search {
    /// Delivers every datagram once, in order.
    fn connect(&mut self, mut state: State) -> State {
        let mut arrivals = VecDeque::new();
        let mut senders = vec![0, 1];
        loop {
            for side in senders.drain(..) {
                let sent = &self.histories[state[side]].sent;
                arrivals.extend(sent.iter().map(|&datagram| (1 - side, datagram)));
            }
            let Some((side, datagram)) = arrivals.pop_front() else {
                assert!(state.iter().all(|&it| self.histories[it].session.is_some()));
                return state;
            };
            if let Some(next) = self.step(state, side, Input::Receive(datagram)) {
                self.found.insert(next, Some(state));
                state = next;
                senders.push(side);
            }
        }
    }

    fn expand(&mut self, state: State, left: Bounds) {
        const LOCAL: [Input; 5] = [
            Input::Rekey,
            Input::Send,
            Input::Timer,
            Input::Outage,
            Input::Boot,
        ];
        for side in 0..2 {
            let steps = self.histories.steps(state[1 - side]);
            let mut held = Vec::from_iter(steps.flat_map(|step| step.sent.iter().copied()));
            held.sort();
            held.dedup();
            for input in held.into_iter().map(Input::Receive).chain(LOCAL) {
                let copy = self
                    .histories
                    .steps(state[side])
                    .any(|it| it.input == input);
                if let (true, Input::Receive(datagram)) = (copy, input)
                    && self.histories.is_record(datagram)
                {
                    self.refuses_copy(state, side, datagram);
                } else if let Some(left) = left.spend(input, copy, self.histories.is_repair(input))
                    && let Some(next) = self.step(state, side, input)
                    && !self.found.contains_key(&next)
                {
                    self.found.insert(next, Some(state));
                    self.queue.push_back((next, left));
                }
            }
            self.try_data(state, side);
        }
    }

    /// Gives one node an input, and checks what it seals.
    fn step(&mut self, state: State, side: usize, input: Input) -> Option<State> {
        let mut next = state;
        next[side] = self.histories.extend(state[side], input)?;

        let step = &self.histories[next[side]];
        let earlier = || state.iter().flat_map(|&it| self.histories.steps(it));
        for (index, sealing) in step.sealings.iter().enumerate() {
            if step.sealings[..index].contains(sealing)
                || earlier().any(|step| step.sealings.contains(sealing))
            {
                self.fail(&[state, next], "a nonce repeats");
            }
        }
        if let Input::Receive(taken) = input
            && !self.histories.is_record(taken)
        {
            if step.session != self.histories[state[side]].session {
                self.fail(&[state, next], "what is no record changes a session");
            }
            // Anyone can replay these two from a victim's address.
            let length = |&it: &Datagram| self.histories.bytes(it).len();
            if matches!(
                self.histories.packet(taken),
                Packet::Hello(_) | Packet::Query(_)
            ) && step.sent.iter().map(length).sum::<usize>() > length(&taken)
            {
                self.fail(&[state, next], "a reply is longer than what drew it");
            }
        }
        for datagram in step.sent.clone() {
            if self.histories.is_record(datagram) && !self.had_key(state[1 - side], datagram) {
                self.fail(&[state, next], "a key that the peer never had");
            }
        }
        Some(next)
    }

    /// A node had a record's key if it would have taken the record at some point of its history.
    fn had_key(&mut self, history: History, record: Datagram) -> bool {
        let (past, input) = (
            Vec::from_iter(self.histories.past(history)),
            Input::Receive(record),
        );
        past.into_iter()
            .any(|it| self.histories.extend(it, input).is_some())
    }

    fn refuses_copy(&mut self, state: State, side: usize, record: Datagram) {
        if let Some(next) = self.step(state, side, Input::Receive(record)) {
            self.fail(&[state, next], "a record is taken twice");
        }
    }

    /// While both nodes are in one session, whatever its epochs, a record sent now arrives.
    fn try_data(&mut self, state: State, side: usize) {
        let Some(sent) = self.step(state, side, Input::Send) else {
            return;
        };
        let record = Input::Receive(self.histories[sent[side]].sent[0]);
        let [ours, theirs] = state.map(|it| self.histories[it].session);
        if ours == theirs && self.histories.extend(state[1 - side], record).is_none() {
            self.fail(&[state, sent], "a rekey loses a record");
        }
    }

    /// The states from switching on to this one.
    fn run(&self, state: State) -> Vec<State> {
        let mut run = Vec::from_iter(std::iter::successors(Some(state), |it| self.found[it]));
        run.reverse();
        run
    }

    /// `ending` begins with a state that has been found.
    fn fail(&self, ending: &[State], broken: &str) -> ! {
        let run = [&self.run(ending[0]), &ending[1..]].concat();
        let changes = run
            .windows(2)
            .map(|it| it[1][usize::from(it[0][0] == it[1][0])]);
        let steps = run[0].into_iter().chain(changes);
        let lines = Vec::from_iter(steps.map(|step| self.histories.describe(step)));
        panic!("counterexample: {broken}\n  {}", lines.join("\n  "));
    }
}
