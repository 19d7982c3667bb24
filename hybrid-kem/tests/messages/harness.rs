//! A device on a `Link` and a gateway on an `Endpoint`, each with the layer, on the virtual network.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use hybrid_kem::messages::{
    Buffers, ChannelId, Event, GrowingPeers, Heap, Hub, Lent, Limits, Memory, Messages, Outcome,
};
use hybrid_kem::provider::{Provider, Software};
use hybrid_kem::rand_core::CryptoRng;
use hybrid_kem::sim::{self, Datagram, Faults, Network, address};
use hybrid_kem::storage::{Growing, Storage};
use hybrid_kem::{
    Address, Config, Endpoint, Instant, KeySet, Layer, Link, NodeId, Peer, Received, Root,
    SendError, Transmit,
};

pub(crate) const APP: ChannelId = ChannelId::APPLICATION;
pub(crate) const UPDATES: ChannelId = ChannelId::UPDATES;
/// The nodes' numbers on the network.
pub(crate) const GATEWAY: usize = 0;
pub(crate) const DEVICE: usize = 1;
/// The first byte of a message record.
pub(crate) const FRAMES: u8 = 0x12;

pub(crate) fn id(number: usize) -> NodeId {
    NodeId::from(number as u64 + 100)
}

pub(crate) fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub(crate) fn lend(len: usize) -> &'static mut [u8] {
    vec![0xee; len].leak()
}

/// Bytes in which any misplaced piece shows.
pub(crate) fn pattern(seed: u32, len: usize) -> Vec<u8> {
    let byte = |at: u32| ((at ^ seed.rotate_left(16)).wrapping_mul(0x9e37_79b1) >> 24) as u8;
    (0..len as u32).map(byte).collect()
}

pub(crate) type Small = Messages<Lent<'static, 2>>;

/// Two channels, each with buffers of this size. Updates may be longer than that.
pub(crate) fn small(size: usize) -> Small {
    Messages::with_channels([
        Buffers::new(APP, lend(size), lend(size)),
        Buffers::new(UPDATES, lend(size), lend(size)).with_limit(1 << 20),
    ])
}

pub(crate) fn limits() -> Limits {
    Limits::new().with_channel(UPDATES, 1 << 20, 1 << 20)
}

pub(crate) fn keys(device: usize) -> [KeySet<'static, Software>; 1] {
    let mut root = [7; 32];
    root[..4].copy_from_slice(&(device as u32).to_be_bytes());
    let suite = "psk-mlkem512-chacha".parse().unwrap();
    [KeySet::psk(suite, &Root::private(&root).unwrap()).unwrap()]
}

pub(crate) type Tune = fn(Config) -> Config;

pub(crate) fn link(number: usize, tune: Tune) -> Box<Link<'static, Software>> {
    let mut link = Box::<Link<'_, Software>>::default();
    let gateway = Peer::dial(id(GATEWAY), address(GATEWAY as u32));
    link.configure(tune(Config::new(id(number))), gateway, keys(number))
        .unwrap();
    link
}

pub(crate) fn endpoint(devices: usize, tune: Tune) -> Box<Endpoint<'static, Software, Growing>> {
    let mut endpoint = Box::<Endpoint<'_, Software, Growing>>::default();
    endpoint.configure(tune(Config::new(id(GATEWAY)))).unwrap();
    for number in 1..=devices {
        let device = Peer::accept(id(number));
        endpoint.set_peer(device, keys(number)).unwrap();
    }
    endpoint
}

/// What runs above the layer. It is called after each event, and whenever the node runs.
pub(crate) trait Application {
    fn run<M: Memory>(&mut self, messages: &mut Messages<M>, now: Instant, event: Option<Event>);
}

/// Takes every whole message unless it is paused, and keeps a list of all that happens.
#[derive(Default)]
pub(crate) struct Log {
    pub(crate) paused: bool,
    pub(crate) taken: Vec<Vec<u8>>,
    pub(crate) outcomes: Vec<Outcome>,
    /// All but outcomes, `Readable` and `Writable`.
    pub(crate) events: Vec<Event>,
    /// What is being written in pieces.
    pub(crate) source: Vec<u8>,
    pub(crate) offsets: Vec<u32>,
}

impl Application for Log {
    fn run<M: Memory>(&mut self, messages: &mut Messages<M>, _: Instant, event: Option<Event>) {
        match event {
            Some(Event::Outcome { outcome, .. }) => self.outcomes.push(outcome),
            Some(Event::Writable { channel, offset }) => {
                self.offsets.push(offset);
                let piece = &self.source[offset as usize..];
                messages.write(channel, offset, piece).unwrap();
            }
            Some(Event::Readable(_)) | None => {}
            Some(event) => self.events.push(event),
        }
        while let Some(message) = (!self.paused).then(|| messages.take()).flatten() {
            self.taken.push(message.data.to_vec());
        }
    }
}

#[allow(clippy::large_enum_variant, reason = "a test has only a few nodes")]
pub(crate) enum Stack {
    Device(Box<Link<'static, Software>>, Box<Small>),
    Host(Box<Link<'static, Software>>, Box<Messages<Heap>>),
    Gateway(Box<Endpoint<'static, Software, Growing>>, Hub<GrowingPeers>),
    FixedGateway(
        Box<Endpoint<'static, Software, Growing>>,
        Box<Hub<hybrid_kem::messages::FixedPeers<Lent<'static, 2>, 2>>>,
    ),
    /// A gateway without the layer.
    Plain(Box<Endpoint<'static, Software, Growing>>),
}

impl Stack {
    pub(crate) fn device(size: usize) -> Self {
        Self::Device(link(DEVICE, |it| it), small(size).into())
    }

    pub(crate) fn host(number: usize) -> Self {
        Self::Host(link(number, |it| it), Messages::growing(limits()).into())
    }

    pub(crate) fn gateway(devices: usize) -> Self {
        Self::Gateway(endpoint(devices, |it| it), Hub::growing(limits()))
    }
}

/// Runs `$body` with the stack's endpoint and layer, whatever their types.
macro_rules! with_parts {
    ($stack:expr, |$endpoint:pat_param, $layer:pat_param| $body:expr) => {
        match $stack {
            Stack::Device(link, layer) => {
                let ($endpoint, $layer) = (link.endpoint_mut(), &mut **layer);
                $body
            }
            Stack::Host(link, layer) => {
                let ($endpoint, $layer) = (link.endpoint_mut(), &mut **layer);
                $body
            }
            Stack::Gateway(endpoint, layer) => {
                let ($endpoint, $layer) = (&mut **endpoint, layer);
                $body
            }
            Stack::FixedGateway(endpoint, layer) => {
                let ($endpoint, $layer) = (&mut **endpoint, &mut **layer);
                $body
            }
            Stack::Plain(endpoint) => {
                let ($endpoint, $layer) = (&mut **endpoint, &mut ());
                $body
            }
        }
    };
}
pub(crate) use with_parts;

/// Runs `$body` with the messages that a stack keeps for a peer.
macro_rules! with_messages {
    ($stack:expr, $peer:expr, |$messages:ident| $body:expr) => {
        match $stack {
            Stack::Device(_, $messages) => $body,
            Stack::Host(_, $messages) => $body,
            Stack::Gateway(_, hub) => {
                let $messages = hub.peer($peer).unwrap();
                $body
            }
            Stack::FixedGateway(_, hub) => {
                let $messages = hub.peer($peer).unwrap();
                $body
            }
            Stack::Plain(_) => panic!("this node has no layer"),
        }
    };
}
pub(crate) use with_messages;

/// Makes calls on a node's messages to and from the other node of a pair.
macro_rules! on {
    ($net:expr, $number:expr, |$messages:ident| $body:expr) => {
        $net.with_node($number, |node, _| {
            with_messages!(&mut node.stack, id(1 - $number), |$messages| $body)
        })
    };
}
pub(crate) use on;

pub(crate) struct Node<A = Log> {
    pub(crate) stack: Stack,
    pub(crate) app: A,
    pub(crate) link_events: Vec<hybrid_kem::Event>,
    /// Set for a gateway whose application must run even when there is no event.
    pub(crate) only_peer: Option<NodeId>,
    runs: (Instant, u32),
}

impl<A> Node<A> {
    pub(crate) fn new(stack: Stack, app: A) -> Self {
        Self {
            stack,
            app,
            link_events: Vec::new(),
            only_peer: None,
            runs: (Instant::ZERO, 0),
        }
    }

    pub(crate) fn is_idle(&self) -> bool {
        match &self.stack {
            Stack::Device(link, messages) => link.is_idle() && messages.is_idle(),
            Stack::Host(link, messages) => link.is_idle() && messages.is_idle(),
            Stack::Gateway(_, hub) => hub.is_idle(),
            Stack::FixedGateway(_, hub) => hub.is_idle(),
            Stack::Plain(_) => true,
        }
    }

    pub(crate) fn sessions(&self) -> usize {
        let is_up = |event: &&_| matches!(event, hybrid_kem::Event::Up(_));
        self.link_events.iter().filter(is_up).count()
    }

    fn next_event(&mut self) -> Option<(NodeId, Event)> {
        match &mut self.stack {
            Stack::Device(_, messages) => messages.poll_event(),
            Stack::Host(_, messages) => messages.poll_event(),
            Stack::Gateway(_, hub) => hub.poll_event(),
            Stack::FixedGateway(_, hub) => hub.poll_event(),
            Stack::Plain(_) => None,
        }
    }
}

fn turn<P: Provider, S: Storage>(
    endpoint: &mut Endpoint<'_, P, S>,
    layer: &mut impl Layer,
    now: Instant,
    rng: &mut dyn CryptoRng,
    events: &mut Vec<hybrid_kem::Event>,
) {
    endpoint.handle_timeout(now);
    layer.handle_timeout(endpoint, now);
    while endpoint.work(now, rng) == Ok(true) {}
    if layer.has_work() {
        layer.work(rng).unwrap();
    }
    while let Some((peer, event)) = endpoint.poll_event() {
        layer.on_link_event(peer, &event);
        events.push(event);
    }
}

impl<A: Application> sim::Node for Node<A> {
    fn advance(&mut self, now: Instant, rng: &mut dyn CryptoRng) {
        self.runs = (
            now,
            if self.runs.0 == now {
                self.runs.1 + 1
            } else {
                0
            },
        );
        if self.runs.1 == 10_000 {
            with_parts!(&mut self.stack, |endpoint, layer| {
                let link = (endpoint.next_deadline(), endpoint.has_work());
                let own = (layer.next_deadline(endpoint), layer.has_work());
                panic!("the node spins at {now:?}: link {link:?}, {layer:?} {own:?}");
            });
        }
        let events = &mut self.link_events;
        with_parts!(&mut self.stack, |endpoint, layer| {
            turn(endpoint, layer, now, rng, events);
        });
        let is_link = matches!(self.stack, Stack::Device(..) | Stack::Host(..));
        if let Some(peer) = self.only_peer.or(is_link.then_some(id(GATEWAY))) {
            with_messages!(&mut self.stack, peer, |it| self.app.run(it, now, None));
        }
        while let Some((peer, event)) = self.next_event() {
            let event = Some(event);
            with_messages!(&mut self.stack, peer, |it| self.app.run(it, now, event));
        }
        let events = &mut self.link_events;
        with_parts!(&mut self.stack, |endpoint, layer| {
            turn(endpoint, layer, now, rng, events);
        });
    }

    fn deadline(&mut self) -> Option<Instant> {
        with_parts!(&mut self.stack, |endpoint, layer| {
            let busy = endpoint.has_work() || endpoint.has_event() || layer.has_work();
            let timers = [endpoint.next_deadline(), layer.next_deadline(endpoint)];
            let timer = timers.into_iter().flatten().min();
            if busy { Some(Instant::ZERO) } else { timer }
        })
    }

    fn receive<'d>(
        &mut self,
        now: Instant,
        from: Address,
        datagram: &'d mut [u8],
    ) -> Option<Received<'d>> {
        with_parts!(&mut self.stack, |endpoint, layer| {
            let received = layer.handle_datagram(endpoint, now, from, datagram);
            received.ok().flatten()
        })
    }

    fn transmit(&mut self, now: Instant, out: &mut [u8]) -> Option<Transmit> {
        with_parts!(&mut self.stack, |endpoint, layer| {
            let own = endpoint.poll_transmit(now, out).unwrap();
            own.or_else(|| layer.poll_transmit(endpoint, now, out).unwrap())
        })
    }

    fn event(&mut self) -> Option<(NodeId, hybrid_kem::Event)> {
        None
    }

    fn seal_for(
        &mut self,
        now: Instant,
        peer: NodeId,
        data: &[u8],
        out: &mut [u8],
    ) -> Result<Transmit, SendError> {
        with_parts!(&mut self.stack, |endpoint, _| {
            endpoint.seal(now, peer, data, out)
        })
    }
}

pub(crate) type Net<A = Log> = Network<Node<A>>;

/// A path with a round trip of 50 ms.
pub(crate) fn path() -> Faults {
    Faults::new().with_latency(millis(25))
}

pub(crate) fn logging(stack: Stack) -> Node {
    Node::new(stack, Log::default())
}

/// A gateway and a device that have yet to meet.
pub(crate) fn cold_pair(seed: u64, gateway: Stack, device: Stack) -> Net {
    let mut net = Network::new(seed);
    net.set_faults(path());
    net.add(address(GATEWAY as u32), logging(gateway));
    net.add(address(DEVICE as u32), logging(device));
    net
}

/// A gateway, and a device with buffers of this size, that are up and idle.
pub(crate) fn pair(size: usize) -> Net {
    let mut net = cold_pair(1, Stack::gateway(1), Stack::device(size));
    net.run_for(secs(2));
    assert_eq!(net.node(DEVICE).sessions(), 1);
    settle(&mut net);
    net
}

/// Runs until both nodes are idle.
#[track_caller]
pub(crate) fn settle<A: Application>(net: &mut Net<A>) {
    net.run_for(millis(1));
    let idle = |net: &mut Net<A>| net.node(GATEWAY).is_idle() && net.node(DEVICE).is_idle();
    assert!(net.run_until(secs(3600), idle), "a node never becomes idle");
}

pub(crate) fn log(net: &Net, number: usize) -> &Log {
    &net.node(number).app
}

pub(crate) fn pause(net: &mut Net, number: usize, paused: bool) {
    net.with_node(number, |node, _| {
        (node.app.paused, node.only_peer) = (paused, Some(id(1 - number)));
    });
}

/// Notes every datagram from now on, and drops those that `passes` rejects.
pub(crate) fn watch(
    net: &mut Net,
    mut passes: impl FnMut(&Datagram) -> bool + 'static,
) -> Rc<RefCell<Vec<Datagram>>> {
    let seen = Rc::<RefCell<Vec<Datagram>>>::default();
    let list = seen.clone();
    net.set_tap(move |datagram| {
        list.borrow_mut().push(datagram.clone());
        Vec::from_iter(passes(datagram).then_some(Duration::ZERO))
    });
    seen
}

pub(crate) fn is_from(datagram: &Datagram, number: usize) -> bool {
    datagram.from == address(number as u32)
}
