//! The states of single nodes.
//!
//! An endpoint cannot be copied or looked into, but it is a function of its inputs. So a state is
//! a history of inputs, kept in a tree, and replaying one gives the endpoint back.

use std::collections::HashMap;
use std::ops::Index;
use std::rc::Rc;

use hybrid_kem::wire::Packet;
use hybrid_kem::{Event, HEADER_LEN};

use crate::node::{Node, Provisioned};
use crate::toy::Sealing;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct History(u32);

/// Equal bytes have equal numbers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Datagram(u32);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Input {
    Boot,
    Receive(Datagram),
    Timer,
    Outage,
    Rekey,
    Send,
}

/// A history's last input, and what came of it.
pub(crate) struct Step {
    before: Option<History>,
    side: usize,
    pub(crate) input: Input,
    pub(crate) sent: Box<[Datagram]>,
    pub(crate) sealings: Box<[Sealing]>,
    /// The two session ids of the session that is up.
    pub(crate) session: Option<[u32; 2]>,
}

pub(crate) struct Histories {
    provisioned: Provisioned,
    steps: Vec<Step>,
    after: HashMap<(History, Input), Option<History>>,
    bytes: Vec<Rc<[u8]>>,
    numbers: HashMap<Rc<[u8]>, Datagram>,
    /// Each side's last node, which spares a replay when it is wanted again.
    spare: [Option<(History, Node)>; 2],
}

impl Histories {
    /// With the two nodes just switched on.
    pub(crate) fn new(provisioned: Provisioned) -> (Self, [History; 2]) {
        let mut histories = Self {
            provisioned,
            steps: Vec::new(),
            after: HashMap::new(),
            bytes: Vec::new(),
            numbers: HashMap::new(),
            spare: [None, None],
        };
        let start = [0, 1].map(|side| {
            let node = histories.provisioned.boot(side, 0);
            histories.record(None, side, Input::Boot, node)
        });
        (histories, start)
    }

    /// A history and all that it extends, the latest first.
    pub(crate) fn past(&self, history: History) -> impl Iterator<Item = History> {
        std::iter::successors(Some(history), |&it| self[it].before)
    }

    pub(crate) fn steps(&self, history: History) -> impl Iterator<Item = &Step> {
        self.past(history).map(|it| &self[it])
    }

    fn boots(&self, history: History) -> u8 {
        let steps = self.steps(history);
        steps.filter(|step| step.input == Input::Boot).count() as u8
    }

    /// The history one input longer, or `None` if the node refuses that input.
    pub(crate) fn extend(&mut self, history: History, input: Input) -> Option<History> {
        if let Some(&known) = self.after.get(&(history, input)) {
            return known;
        }
        let side = self[history].side;
        let longer = if input == Input::Boot {
            let node = self.provisioned.boot(side, self.boots(history));
            Some(self.record(Some(history), side, input, node))
        } else {
            let mut node = self.node(history);
            let deadline = node.deadline();
            if self.apply(&mut node, input).is_some() {
                Some(self.record(Some(history), side, input, node))
            } else {
                // A refused record may correct a deadline that was early, which a replay would not.
                self.spare[side] = (node.deadline() == deadline).then_some((history, node));
                None
            }
        };
        self.after.insert((history, input), longer);
        longer
    }

    /// The node as this history leaves it.
    pub(crate) fn node(&mut self, history: History) -> Node {
        let Step {
            before,
            side,
            input,
            ..
        } = self[history];
        if let Some((_, node)) = self.spare[side].take_if(|spare| spare.0 == history) {
            return node;
        }
        let mut node = if input == Input::Boot {
            self.provisioned.boot(side, self.boots(history) - 1)
        } else {
            let mut node = self.node(before.unwrap());
            self.apply(&mut node, input).expect("a replay is refused");
            node
        };
        // The first run may have come after refused inputs, and this one leaves them out.
        let recorded = self[history].sent.iter().map(|&it| self.bytes(it));
        assert!(node.sent.iter().eq(recorded), "a replay differs");
        node.sent.clear();
        node.events.clear();
        node.take_sealings();
        node
    }

    fn apply(&self, node: &mut Node, input: Input) -> Option<()> {
        let now = node.soon();
        match input {
            Input::Receive(datagram) => _ = node.receive(now, self.bytes(datagram))?,
            Input::Timer => node.time_out()?,
            Input::Outage => node.outage(),
            Input::Rekey => node.rekey(now)?,
            Input::Send => node.send(now)?,
            Input::Boot => unreachable!("booting makes a new node"),
        }
        Some(())
    }

    fn record(
        &mut self,
        before: Option<History>,
        side: usize,
        input: Input,
        mut node: Node,
    ) -> History {
        let came_up = node.events.drain(..).any(|it| matches!(it, Event::Up(_)));
        let session = match (before, input) {
            (Some(before), Input::Receive(record)) if came_up => self.session_of(before, record),
            _ => before.and_then(|before| self[before].session.filter(|_| node.is_up())),
        };
        assert_eq!(session.is_some(), node.is_up());
        let step = Step {
            before,
            side,
            input,
            sent: node.sent.drain(..).map(|it| self.number(it)).collect(),
            sealings: node.take_sealings().into(),
            session,
        };
        let history = History(self.steps.len() as u32);
        self.steps.push(step);
        self.spare[side] = Some((history, node));
        history
    }

    /// The session ids in the OPEN, sent or taken, that led to the session of this record.
    fn session_of(&self, history: History, record: Datagram) -> Option<[u32; 2]> {
        let Packet::Record(header) = self.packet(record) else {
            return None;
        };
        let mut seen = self.steps(history).flat_map(|step| {
            let taken = match step.input {
                Input::Receive(datagram) => Some(datagram),
                _ => None,
            };
            step.sent.iter().copied().chain(taken)
        });
        seen.find_map(|datagram| match self.packet(datagram) {
            Packet::Open(open) => {
                Some([open.hello.sid, open.responder_sid]).filter(|it| it.contains(&header.sid))
            }
            _ => None,
        })
    }

    fn number(&mut self, bytes: Vec<u8>) -> Datagram {
        *self.numbers.entry(bytes.into()).or_insert_with_key(|key| {
            self.bytes.push(key.clone());
            Datagram(self.bytes.len() as u32 - 1)
        })
    }

    pub(crate) fn bytes(&self, datagram: Datagram) -> &[u8] {
        &self.bytes[datagram.0 as usize]
    }

    pub(crate) fn packet(&self, datagram: Datagram) -> Packet<'_> {
        Packet::parse(self.bytes(datagram)).unwrap()
    }

    pub(crate) fn is_record(&self, datagram: Datagram) -> bool {
        matches!(self.packet(datagram), Packet::Record(_))
    }

    /// Whether this is the arrival of a QUERY, an answer or a MISSING. The toy cipher hides nothing.
    pub(crate) fn is_repair(&self, input: Input) -> bool {
        let Input::Receive(datagram) = input else {
            return false;
        };
        match self.packet(datagram) {
            Packet::Query(_) | Packet::Answer(_) | Packet::Missing(_) => true,
            Packet::Record(header) => header.control && self.bytes(datagram)[HEADER_LEN] == 0x07,
            _ => false,
        }
    }

    /// One line of a counterexample.
    pub(crate) fn describe(&self, history: History) -> String {
        let step = &self[history];
        let input = match step.input {
            Input::Boot => "boots".into(),
            Input::Receive(datagram) => format!("takes {}", self.name(datagram)),
            Input::Timer => "reaches its next deadline".into(),
            Input::Outage => "hears nothing for 60 T".into(),
            Input::Rekey => "is asked to rekey".into(),
            Input::Send => "is given data".into(),
        };
        let sent = step.sent.iter().map(|&it| self.name(it));
        sent.fold(format!("node {} {input}", step.side), |line, name| {
            line + ", sends " + &name
        })
    }

    fn name(&self, datagram: Datagram) -> String {
        const CONTROLS: [&str; 9] = [
            "REQUEST", "INIT", "RESP", "CONFIRM", "ACK", "CLOSE", "MISSING", "PADDING", "SIZE",
        ];
        let Ok(packet) = Packet::parse(self.bytes(datagram)) else {
            return format!("#{} (malformed)", datagram.0);
        };
        let name = match packet {
            Packet::Hello(_) => "HELLO".into(),
            Packet::Cookie(_) => "COOKIE".into(),
            Packet::Open(_) => "OPEN".into(),
            Packet::Query(_) => "QUERY".into(),
            Packet::Answer(it) => if it.here { "HERE" } else { "GONE" }.into(),
            Packet::Missing(it) => format!("MISSING of message {}", it.lacking.number),
            Packet::Fragment(it) => format!("message {} from byte {}", it.number, it.offset),
            Packet::Record(header) if header.control => {
                let control = CONTROLS[usize::from(self.bytes(datagram)[HEADER_LEN]) - 1];
                format!("{control} in epoch {}", header.epoch)
            }
            Packet::Record(header) => format!("data in epoch {}", header.epoch),
            other => format!("{other:?}"),
        };
        format!("#{} ({name})", datagram.0)
    }
}

impl Index<History> for Histories {
    type Output = Step;

    fn index(&self, history: History) -> &Step {
        &self.steps[history.0 as usize]
    }
}
