//! `pl-node` on the Verilated cores, linked to a node in software that echoes every record
//! and message.

use std::cell::RefCell;
use std::error::Error;

use hybrid_kem::messages::{Lent, Messages};
use hybrid_kem::provider::{AesGcm, Algorithms, KemBackend, MlKem768, Psk};
use hybrid_kem::{Address, Config, Event, Instant, KeySet, Layer, Link, NodeId, Peer, Root};
use pl_drivers::trng;
use pl_drivers::wait::WithInterrupt;
use pl_node::{GCM_DMA, MTU, Node, Output};
use pl_sim::{Bench, Delay, Irq, Memory, Mode, Port};
use pl_sim_gcm::Gcm;
use pl_sim_trng::Rings;
use rand::SeedableRng;
use rand_chacha::ChaCha20Rng;
use trng_pool::Claim;

/// The suite that both nodes run.
pub const SUITE: &str = "psk-mlkem768-aesgcm";

/// The simulated PL, each core with a clock of its own.
pub struct Pl {
    /// The AES-GCM core's bench.
    pub gcm_bench: Bench,
    /// The TRNG's bench.
    pub trng_bench: Bench,
    /// The TRNG's rings.
    pub rings: Rings,
    gcm: RefCell<Gcm>,
}

impl Pl {
    /// Powers the cores up.
    ///
    /// # Errors
    /// If the AES-GCM core fails its self-test.
    pub fn new(mode: Mode) -> Result<Self, pl_drivers::Error> {
        let gcm_bench = pl_sim_gcm::bench(mode);
        let (trng_bench, rings) = pl_sim_trng::bench(1);
        let gcm = pl_sim_gcm::open(&gcm_bench, GCM_DMA)?.into();
        Ok(Self {
            gcm_bench,
            trng_bench,
            rings,
            gcm,
        })
    }
}

/// The two nodes, and the perfect wire between them.
pub struct System<'a, K: KemBackend> {
    /// The node on the PL, which dials.
    pub node: Node<'a, K, Port, Memory, WithInterrupt<Delay, Irq>, Port>,
    /// The links' time, which the caller moves. The cores' clocks are apart from it.
    pub now: Instant,
    /// The plain records that have come back.
    pub echoes: Vec<Vec<u8>>,
    /// The messages that have come back.
    pub replies: Vec<Vec<u8>>,
    /// What the PL node has reported.
    pub events: Vec<Event>,
    /// Every datagram that the PL node has sent.
    pub sent: Vec<Vec<u8>>,
    /// The most records that were in the core at once.
    pub peak_in_flight: usize,
    /// Datagrams on their way to the PL node.
    pub inbound: Vec<Vec<u8>>,
    peer: Link<'static, Algorithms<MlKem768, AesGcm, Psk>>,
    peer_messages: Messages<Lent<'static>>,
    peer_rng: ChaCha20Rng,
}

impl<'a, K: KemBackend> System<'a, K> {
    /// Starts the PL node with `kem` and `policy`, and the software node.
    ///
    /// # Errors
    /// If the TRNG does not start, or `kem` lacks ML-KEM-768.
    pub fn new(pl: &'a Pl, kem: K, policy: fa_kyber::Config) -> Result<Self, Box<dyn Error>> {
        let entropy = pl_node::entropy(
            pl.trng_bench.core_registers(),
            trng::Config::new(pl_sim_trng::INTERVAL),
            Claim::packed_bits(500),
            &mut pl.trng_bench.delay(),
        )?;
        let mut node = Node::new(kem, &pl.gcm, entropy, messages());
        let mut peer = Link::default();

        let (suite, root) = (SUITE.parse()?, Root::private(&[0x5A; 32])?);
        let (ours, theirs) = (NodeId::from(1), NodeId::from(2));
        let config = |id| Config::new(id).with_mtu(MTU as u16);
        let dial = Peer::dial(theirs, Address::None).with_policy(fa_kyber::Policy::new(policy));
        node.link()
            .configure(config(ours), dial, [KeySet::psk(suite, &root)?])?;
        peer.configure(
            config(theirs),
            Peer::accept(ours),
            [KeySet::psk(suite, &root)?],
        )?;
        Ok(Self {
            node,
            now: Instant::ZERO,
            echoes: Vec::new(),
            replies: Vec::new(),
            events: Vec::new(),
            sent: Vec::new(),
            peak_in_flight: 0,
            inbound: Vec::new(),
            peer,
            peer_messages: messages(),
            peer_rng: ChaCha20Rng::seed_from_u64(2),
        })
    }

    /// Moves the links' time on.
    pub fn pass(&mut self, millis: u64) {
        self.now = Instant::from_millis(self.now.as_millis() + millis);
    }

    /// Sends one record from the PL node, as soon as its queue has room.
    ///
    /// # Errors
    /// The node's.
    pub fn send(&mut self, data: &[u8]) -> Result<(), pl_node::Error> {
        self.run_until(|system| system.node.has_room() && system.inbound.is_empty())?;
        self.node.send(self.now, data)
    }

    /// Runs both nodes until nothing is left in the core or on the wire.
    ///
    /// # Errors
    /// The node's.
    pub fn settle(&mut self) -> Result<(), pl_node::Error> {
        self.run_until(|system| system.node.in_flight() == 0 && system.inbound.is_empty())
    }

    /// Sends a message from the PL node, and runs both nodes until its echo has come.
    ///
    /// # Errors
    /// The node's, or if the message does not fit its outbox.
    pub fn exchange(&mut self, message: &[u8]) -> Result<Vec<u8>, Box<dyn Error>> {
        self.node.messages().send(message)?;
        self.run_until(|system| !system.replies.is_empty())?;
        Ok(self.replies.remove(0))
    }

    /// A record from the software node, not yet on the wire.
    ///
    /// # Errors
    /// If that node has no session.
    pub fn seal_at_peer(&mut self, data: &[u8]) -> Result<Vec<u8>, pl_node::Error> {
        let mut buffer = [0; MTU];
        let record = self.peer.seal(self.now, data, &mut buffer)?;
        Ok(buffer[..record.len].to_vec())
    }

    fn run_until(&mut self, done: impl Fn(&Self) -> bool) -> Result<(), pl_node::Error> {
        loop {
            // A hung core shows only once time passes.
            for _ in 0..1_000 {
                if !self.turn()? && done(self) {
                    return Ok(());
                }
            }
            self.pass(1);
        }
    }

    /// One turn of the loop around each node. Returns whether another is due at once.
    fn turn(&mut self) -> Result<bool, pl_node::Error> {
        self.peak_in_flight = self.peak_in_flight.max(self.node.in_flight());
        let first_new = self.sent.len();
        while let Some(output) = self.node.poll(self.now)? {
            match output {
                Output::Transmit(_, datagram) => self.sent.push(datagram.to_vec()),
                Output::Data(data) => self.echoes.push(data.to_vec()),
                Output::Event(event) => self.events.push(event),
                Output::Message(_) => {
                    while let Some(message) = self.node.messages().take() {
                        self.replies.push(message.data.to_vec());
                    }
                }
            }
        }
        self.run_peer(first_new)?;

        let mut given = false;
        while self.node.has_room() && !self.inbound.is_empty() {
            let (before, mut datagram) = (self.node.in_flight(), self.inbound.remove(0));
            let data = self.node.receive(self.now, Address::None, &mut datagram)?;
            self.echoes.extend(data.map(<[u8]>::to_vec));
            // What was not queued has been handled, and may draw a reply.
            given |= self.node.in_flight() == before;
        }
        Ok(given)
    }

    fn run_peer(&mut self, first_new: usize) -> Result<(), pl_node::Error> {
        let (now, mut buffer) = (self.now, [0; MTU]);
        self.peer.handle_timeout(now);
        self.peer_messages
            .handle_timeout(self.peer.endpoint_mut(), now);
        // A responder can answer nothing until it has drawn its cookie secret.
        while self.peer.work(now, &mut self.peer_rng) == Ok(true) {}
        for index in first_new..self.sent.len() {
            let mut datagram = self.sent[index].clone();
            let (messages, endpoint) = (&mut self.peer_messages, self.peer.endpoint_mut());
            if let Ok(Some(record)) =
                messages.handle_datagram(endpoint, now, Address::None, &mut datagram)
            {
                let echo = self.seal_at_peer(record.data)?;
                self.inbound.push(echo);
            }
        }
        while self.peer.work(now, &mut self.peer_rng) == Ok(true) {}
        while let Some(transmit) = self.peer.poll_transmit(now, &mut buffer)? {
            self.inbound.push(buffer[..transmit.len].to_vec());
        }

        let (messages, endpoint) = (&mut self.peer_messages, self.peer.endpoint_mut());
        while messages.poll_event().is_some() {}
        while let Some(echo) = messages.take().map(|message| message.data.to_vec()) {
            messages
                .send(&echo)
                .expect("one message is echoed at a time");
        }
        let Ok(()) = messages.work(&mut self.peer_rng);
        while let Some(transmit) = messages.poll_transmit(endpoint, now, &mut buffer)? {
            self.inbound.push(buffer[..transmit.len].to_vec());
        }
        Ok(())
    }
}

fn messages<'a>() -> Messages<Lent<'a>> {
    Messages::new(vec![0; 1 << 14].leak(), vec![0; 1 << 14].leak())
}
