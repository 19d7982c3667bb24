//! A sensor and its gateway in virtual time, each on a `Pump` at default settings.

use std::collections::{BTreeSet, VecDeque};
use std::convert::Infallible;
use std::time::Duration;

use bench::Figures;
use hybrid_kem::adapter::{Polled, Port, Pump};
use hybrid_kem::messages::{Event, Heap, Limits, Messages};
use hybrid_kem::provider::Software;
use hybrid_kem::{Address, Config, Instant, KeySet, Link, NodeId, Peer, Retained, Root};
use rand_chacha::ChaCha8Rng;
use rand_core::{Rng, SeedableRng};

use crate::median;

const SENSOR: usize = 0;
const GATEWAY: usize = 1;
const LATENCY: Duration = Duration::from_millis(25);
const MINUTE: Duration = Duration::from_secs(60);

struct Node {
    link: Link<'static, Software>,
    messages: Messages<Heap>,
}

impl Node {
    fn boot(side: usize) -> Self {
        let suite = "psk-mlkem512-chacha".parse().unwrap();
        let keys = KeySet::psk(suite, &Root::private(&[7; 32]).unwrap()).unwrap();
        let ids = [1, 2].map(NodeId::from);
        let peer = match side {
            SENSOR => Peer::dial(ids[GATEWAY], Address::None),
            _ => Peer::accept(ids[SENSOR]),
        };
        let mut link = Link::default();
        link.configure(Config::new(ids[side]), peer, [keys])
            .unwrap();
        let messages = Messages::growing(Limits::new());
        Self { link, messages }
    }
}

/// The datagrams on their way to each side, as one side sees them.
#[derive(Default)]
struct Wire {
    now: Instant,
    side: usize,
    towards: [VecDeque<(Instant, Vec<u8>)>; 2],
    sizes: Vec<usize>,
}

impl Port for Wire {
    type Error = Infallible;

    fn try_send(&mut self, _: Address, datagram: &[u8]) -> Result<bool, Infallible> {
        self.sizes.push(datagram.len());
        self.towards[1 - self.side].push_back((self.now + LATENCY, datagram.into()));
        Ok(true)
    }

    fn try_receive(&mut self, buffer: &mut [u8]) -> Result<Option<(Address, usize)>, Infallible> {
        let queue = &mut self.towards[self.side];
        let due = queue.front().is_some_and(|&(at, _)| at <= self.now);
        Ok(due
            .then(|| queue.pop_front())
            .flatten()
            .map(|(_, datagram)| {
                buffer[..datagram.len()].copy_from_slice(&datagram);
                (Address::None, datagram.len())
            }))
    }
}

struct Site {
    /// A node that is asleep or down is `None`.
    nodes: [Option<Node>; 2],
    wire: Wire,
    rng: ChaCha8Rng,
    sent: u32,
    /// The readings that any gateway has taken, and when the last was.
    taken: BTreeSet<u32>,
    taken_at: Instant,
    rekeyed: bool,
}

impl Site {
    /// The link is up and has carried a reading.
    fn new(seed: u64) -> Self {
        let mut site = Self {
            nodes: [SENSOR, GATEWAY].map(|side| Some(Node::boot(side))),
            wire: Wire::default(),
            rng: ChaCha8Rng::seed_from_u64(seed),
            sent: 0,
            taken: BTreeSet::new(),
            taken_at: Instant::ZERO,
            rekeyed: false,
        };
        site.report();
        site.run_until_idle();
        site
    }

    fn sensor(&mut self) -> &mut Node {
        self.nodes[SENSOR].as_mut().unwrap()
    }

    fn report(&mut self) {
        let mut reading = [0; 32];
        reading[..4].copy_from_slice(&self.sent.to_be_bytes());
        self.sensor().messages.send(&reading).unwrap();
        self.sent += 1;
    }

    /// Runs both nodes, and returns when there is next something to do.
    fn turn(&mut self) -> Option<Instant> {
        let mut deadlines = Vec::new();
        for (side, node) in self.nodes.iter_mut().enumerate() {
            let Some(Node { link, messages }) = node else {
                self.wire.towards[side].clear();
                continue;
            };
            let (now, rx, tx) = (self.wire.now, &mut [0; 1200], &mut [0; 1200]);
            let (endpoint, mut pump) =
                (link.endpoint_mut(), Pump::new(rx, tx).with_layer(messages));
            self.wire.side = side;
            loop {
                match pump
                    .poll(endpoint, &mut self.wire, now, &mut self.rng)
                    .unwrap()
                {
                    Polled::Layer(_, Event::Readable(_)) => {
                        while let Some(message) = pump.layer_mut().take() {
                            let serial = u32::from_be_bytes(*message.data.first_chunk().unwrap());
                            self.taken.insert(serial);
                            self.taken_at = now;
                        }
                    }
                    Polled::Event(..) => self.rekeyed = true,
                    Polled::Idle => break,
                    _ => {}
                }
            }
            deadlines.extend(pump.next_deadline(endpoint));
        }
        let arrivals = self.wire.towards.iter().filter_map(VecDeque::front);
        arrivals.map(|it| it.0).chain(deadlines).min()
    }

    fn run_until(&mut self, limit: Duration, done: impl Fn(&Self) -> bool) {
        let end = self.wire.now + limit;
        loop {
            let next = self.turn().map_or(end, |next| next.min(end));
            if done(self) || self.wire.now == end {
                return;
            }
            self.wire.now = self.wire.now.max(next);
        }
    }

    fn run_until_idle(&mut self) {
        let is_idle = |node: &Node| node.link.is_idle() && node.messages.is_idle();
        self.run_until(10 * MINUTE, |site| site.nodes[SENSOR].iter().all(is_idle));
    }

    /// A deep sleep: the sensor keeps only its retained RAM.
    fn sleep(&mut self, time: Duration) {
        let mut memory = [0; Retained::LEN];
        let retained = &mut Retained::uncached(&mut memory);
        let Node {
            mut link,
            mut messages,
        } = self.nodes[SENSOR].take().unwrap();
        messages
            .suspend(&mut link, self.wire.now, retained)
            .unwrap();
        self.run_until(time, |_| false);
        let Node { link, messages } = self.nodes[SENSOR].insert(Node::boot(SENSOR));
        let resumed = messages.resume(link, self.wire.now, retained, time);
        assert!(resumed.unwrap().messages);
    }
}

/// A day of one reading a minute. The figures are the worst of the wakes that had no rekey or
/// handshake in them, and count all that either side sent up to the next wake.
pub fn wakes(figures: &mut Figures) {
    let mut site = Site::new(0);
    site.sleep(MINUTE);
    let mut wakes = Vec::new();
    for _ in 0..1440 {
        (site.wire.sizes, site.rekeyed) = (Vec::new(), false);
        site.report();
        site.run_until_idle();
        site.sleep(MINUTE);
        let bytes: usize = site.wire.sizes.iter().sum();
        wakes.push((site.rekeyed, site.wire.sizes.len() as f64, bytes as f64));
    }
    assert_eq!(site.taken.len(), site.sent as usize);
    let plain = || wakes.iter().filter(|wake| !wake.0);
    let total: f64 = wakes.iter().map(|it| it.2).sum();
    figures.set("wake_datagrams", plain().map(|it| it.1).fold(0.0, f64::max));
    figures.set("wake_bytes", plain().map(|it| it.2).fold(0.0, f64::max));
    figures.set("wake_bytes_with_rekeys", total / wakes.len() as f64);
    figures.set("wakes_with_rekey", (wakes.len() - plain().count()) as f64);
}

/// The gateway restarts with no state, at a seeded moment, under a sensor that sends ten readings a
/// second, that sends its next some seconds later, or that is asleep. The gap runs from the restart,
/// or from the next reading if that is later, until the new gateway has taken one.
pub fn restarts(figures: &mut Figures) {
    let (mut lost, mut gaps) = (0, Vec::new());
    for seed in 0..300 {
        let mut site = Site::new(seed);
        let tenth = Duration::from_millis(100);
        for _ in 0..site.rng.next_u32() % 50 {
            site.report();
            site.run_until(tenth, |_| false);
        }
        site.report();
        let moment = Duration::from_millis((site.rng.next_u32() % 100).into());
        site.run_until(moment, |_| false);
        if seed % 3 > 0 {
            site.run_until_idle();
        }
        site.nodes[GATEWAY] = Some(Node::boot(GATEWAY));
        match seed % 3 {
            0 => {}
            1 => site.run_until(50 * tenth, |_| false),
            _ => site.sleep(MINUTE),
        }
        let start = site.wire.now;
        site.report();
        while site.taken_at <= start {
            assert!(site.wire.now < start + 10 * MINUTE, "nothing arrives");
            site.run_until(tenth, |site| site.taken_at > start);
            if seed % 3 == 0 {
                site.report();
            }
        }
        gaps.push((site.taken_at - start).as_secs_f64());
        site.run_until_idle();
        lost += site.sent as usize - site.taken.len();
    }
    figures.set("restart_lost", lost as f64);
    figures.set("restart_gap_s", gaps.iter().copied().fold(0.0, f64::max));
    figures.set("restart_gap_s_median", median(gaps));
}
