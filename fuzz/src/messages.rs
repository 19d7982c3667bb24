//! Two links with the message layer. One has the real keys, and seals whatever frames it likes.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use hybrid_kem::adapter::{Polled, Port, Pump};
use hybrid_kem::messages::{Buffers, ChannelId, Event, Lent, Messages, Name, Options};
use hybrid_kem::rand_core::{TryCryptoRng, TryRng};
use hybrid_kem::{
    Address, Cipher, Config, HEADER_LEN, Instant, KeySet, Link, NodeId, Peer, Retained, Root,
    TAG_LEN,
};

use crate::forger::Seal;
use crate::watch::{self, Provider, WATCH};

const VICTIM: usize = 0;
const LIAR: usize = 1;
const CHANNELS: [ChannelId; 2] = [ChannelId::APPLICATION, ChannelId::ENTROPY];
const BUFFER: usize = 96;
const MTU: usize = 128;
const FRAMES: u8 = 0x12;

struct Node<'m> {
    link: Link<'static, Provider>,
    messages: Messages<Lent<'m, 2>>,
    /// For each channel: the messages queued, those settled, and where reading has got to.
    queued: [u32; 2],
    settled: [u32; 2],
    place: [Option<(Name, u32)>; 2],
}

impl<'m> Node<'m> {
    fn new(side: usize, [a, b, c, d]: &'m mut [[u8; BUFFER]; 4]) -> Self {
        let suite = "psk-mlkem512-chacha".parse().unwrap();
        let keys = KeySet::psk(suite, &Root::private(&[7; 32]).unwrap()).unwrap();
        let [own, peer] = [side, 1 - side].map(|side| NodeId::from(side as u64 + 1));
        let peer = match side {
            VICTIM => Peer::accept(peer),
            _ => Peer::dial(peer, Address::None),
        };
        let mut link = Link::new(watch::provider(side));
        let config = Config::new(own).with_mtu(MTU as u16);
        link.configure(config, peer, [keys]).unwrap();
        let messages = Messages::with_channels([
            Buffers::new(CHANNELS[0], a, b),
            Buffers::new(CHANNELS[1], c, d).with_limit(1000),
        ]);
        Self {
            link,
            messages,
            queued: [0; 2],
            settled: [0; 2],
            place: [None; 2],
        }
    }

    fn queue(&mut self, lane: usize, options: Options, len: u8) {
        if let Ok(ticket) = self.messages.begin(options, len.into()) {
            assert_eq!(ticket.serial, self.queued[lane]);
            self.queued[lane] += 1;
        }
    }

    /// Reads one piece, and returns whether there was one.
    fn read(&mut self, lane: usize, most: usize, refuse: bool) -> bool {
        let Some(piece) = self.messages.read_piece(CHANNELS[lane], most) else {
            return false;
        };
        let (name, is_last) = (piece.name, piece.is_last());
        let end = piece.offset + piece.data.len() as u32;
        assert!(end <= piece.len && piece.len <= [BUFFER as u32, 1000][lane]);
        let follows = self.place[lane] == Some((name, piece.offset));
        assert!(piece.offset == 0 || follows, "a piece is out of place");
        self.place[lane] = Some((name, end));
        if refuse {
            self.messages.refuse(name).unwrap();
        } else if is_last {
            self.messages.acknowledge(name).unwrap();
        }
        true
    }

    fn run(&mut self, wire: &mut Wire, now: Instant, rng: &mut Counter) {
        let (rx, tx) = (&mut [0; MTU], &mut [0; MTU]);
        let mut pump = Pump::new(rx, tx).with_layer(&mut self.messages);
        for _ in 0..10_000 {
            match pump.poll(self.link.endpoint_mut(), wire, now, rng).unwrap() {
                Polled::Layer(_, Event::Outcome { ticket, .. }) => {
                    let lane = usize::from(ticket.channel != CHANNELS[0]);
                    assert_eq!(
                        ticket.serial, self.settled[lane],
                        "outcomes are out of order"
                    );
                    self.settled[lane] += 1;
                }
                Polled::Layer(_, Event::Writable { channel, offset }) => {
                    pump.layer_mut().write(channel, offset, &[1; 50]).unwrap();
                }
                Polled::Data(..) => panic!("frames come out as a plain record"),
                Polled::Idle => return assert!(self.messages.status().unread <= 2 * BUFFER),
                _ => {}
            }
        }
        panic!("a node spins");
    }
}

/// What is on its way to each side, as one side sees it.
#[derive(Default)]
struct Wire {
    side: usize,
    towards: [VecDeque<Vec<u8>>; 2],
}

impl Port for Wire {
    type Error = Infallible;

    fn try_send(&mut self, _: Address, datagram: &[u8]) -> Result<bool, Infallible> {
        self.towards[1 - self.side].push_back(datagram.into());
        Ok(true)
    }

    fn try_receive(&mut self, buffer: &mut [u8]) -> Result<Option<(Address, usize)>, Infallible> {
        Ok(self.towards[self.side].pop_front().map(|datagram| {
            buffer[..datagram.len()].copy_from_slice(&datagram);
            (Address::None, datagram.len())
        }))
    }
}

/// It is seeded from the whole input, so that an input cannot know the flow ids that will be drawn.
struct Counter(DefaultHasher);

impl TryRng for Counter {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        self.try_next_u64().map(|word| word as u32)
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        self.0.write_u8(0);
        Ok(self.0.finish())
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        for chunk in bytes.chunks_mut(8) {
            chunk.copy_from_slice(&self.try_next_u64()?.to_le_bytes()[..chunk.len()]);
        }
        Ok(())
    }
}

impl TryCryptoRng for Counter {}

/// Puts `with` in place of `cut` bytes of a message record's plaintext, and seals it again.
fn rewrite(record: &mut Vec<u8>, at: usize, cut: usize, with: &[u8]) {
    *record = Seal::of_record(record, Cipher::ChaCha).forge(record, |body| {
        let at = body.len().min(HEADER_LEN + at);
        body.splice(at..body.len().min(at + cut), with.iter().copied());
        body.truncate(MTU - TAG_LEN);
    });
}

struct Run<'m> {
    nodes: [Node<'m>; 2],
    wire: Wire,
    now: Instant,
    rng: Counter,
}

impl Run<'_> {
    fn turn(&mut self, side: usize) {
        self.wire.side = side;
        self.nodes[side].run(&mut self.wire, self.now, &mut self.rng);
    }

    fn step(&mut self, [action, a, b]: [u8; 3], input: &mut &[u8]) {
        let (side, lane) = (usize::from(action >> 7), usize::from(action >> 6 & 1));
        let (node, options) = (&mut self.nodes[side], Options::on(CHANNELS[lane]));
        let wait = Duration::from_millis(u64::from(b) * u64::from(b));
        match action % 16 {
            0 | 1 => node.queue(lane, options, a),
            2 => node.queue(lane, options.with_expiry(self.now + wait), a),
            3 | 4 => _ = node.read(lane, a.into(), b == 0),
            5 => self.now = self.now + wait,
            6 => _ = self.wire.towards[side].remove(a.into()),
            7 => self.wire.towards[side].make_contiguous().reverse(),
            8 => {
                let (mut memory, more) = ([0; Retained::LEN], &mut [0; 2 * BUFFER + 350]);
                let (retained, now) = (&mut Retained::uncached(&mut memory), self.now);
                let Node { link, messages, .. } = node;
                messages.suspend_into(link, now, retained, more).unwrap();
                let resumed = messages.resume_from(link, now, retained, more, wait);
                assert!(resumed.unwrap().messages, "a snapshot does not load");
            }
            9..=12 => {
                let with = input.split_off(..usize::from(b >> 3).min(input.len()));
                let mut records = self.wire.towards[VICTIM].iter_mut().rev();
                if let Some(record) = records.find(|it| it[0] == FRAMES) {
                    let cut = [0, 1, 1, 1, 2, 3, 5, MTU][usize::from(b & 7)];
                    rewrite(record, usize::from(a % 48), cut, with.unwrap());
                }
            }
            _ => {}
        }
        self.turn(side);
    }
}

/// Takes steps of three bytes, of which a lie is followed by the bytes that it inserts. Then the
/// liar restarts as an honest node, and every message of both must get its outcome.
pub fn messages(mut input: &[u8]) {
    WATCH.take();
    let mut rng = Counter(DefaultHasher::new());
    input.hash(&mut rng.0);
    let [one, other, honest] = &mut [[[0; BUFFER]; 4]; 3];
    let mut run = Run {
        nodes: [Node::new(VICTIM, one), Node::new(LIAR, other)],
        wire: Wire::default(),
        now: Instant::ZERO,
        rng,
    };
    (0..10).for_each(|turn| run.turn(turn % 2));
    for _ in 0..200 {
        let Some((&step, rest)) = input.split_first_chunk() else {
            break;
        };
        input = rest;
        run.step(step, &mut input);
    }

    run.nodes[LIAR] = Node::new(LIAR, honest);
    run.nodes[LIAR].queue(0, Options::on(CHANNELS[0]), 20);
    for turn in 0..4000 {
        let node = &mut run.nodes[turn % 2];
        while node.read(0, BUFFER, false) || node.read(1, BUFFER, false) {}
        run.turn(turn % 2);
        run.now = run.now + Duration::from_millis(50);
        if run.nodes.iter().all(|node| node.settled == node.queued) {
            return;
        }
    }
    panic!("a message never gets its outcome");
}
