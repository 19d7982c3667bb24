//! For a board: the node of `cargo xtask run pl`, with both its noise and its AES-GCM in the PL, on
//! one link to the lowest peer that it has a key for. Linked, never run on a board.

#![no_std]
#![no_main]

mod hardware;

use core::cell::RefCell;

use fa_kyber::Policy;
use hybrid_kem::adapter::Port;
use hybrid_kem::provider::MlKem768;
use hybrid_kem::{Address, Instant, KeySet, Peer};
use pl_drivers::gcm::Gcm;
use pl_drivers::memory::{Coherent, StaticMemory};
use pl_drivers::registers::Mmio;
use pl_node::{Error, GCM_DMA, Output};
use zynqmp::network::Network;
use zynqmp::provision::{Board, Provision};
use zynqmp::soc::{self, Delay, Every};
use zynqmp::stream::{self, Boxes, Stream};
use zynqmp::{MTU, OrHalt, SUITE, claim, log};

const GCM: usize = 0xa400_0000;
const GCM_ENGINE: usize = 0xa401_0000;

type Node<'a> = pl_node::Node<'a, MlKem768, Mmio, StaticMemory<Coherent>, Delay, &'static Mmio>;

#[unsafe(no_mangle)]
extern "C" fn main() -> ! {
    let provision = Provision::take();
    let (network, entropy) = hardware::start(provision.own);
    // SAFETY: both are mapped as device memory, and go to their driver alone.
    let (core, engine) = unsafe { (soc::registers(GCM), soc::registers(GCM_ENGINE)) };
    let memory = soc::dma_memory(GCM_DMA.memory_len());
    let gcm = RefCell::new(Gcm::new(core, engine, memory, GCM_DMA, Delay).or_halt("AES-GCM core"));

    let messages = claim!(Boxes = Boxes::NEW).messages();
    let mut node = Node::new(MlKem768, &gcm, entropy, messages);
    let (peer, root) = provision.peers().next().expect("`take` found a key");
    let policy = Policy::new(fa_kyber::Config::DEFAULT).with_seed(provision.own.id().into());
    let keys = KeySet::psk(SUITE, root).or_halt("key");
    let (config, accept) = (zynqmp::config(provision.own), Peer::accept(peer.id()));
    node.link()
        .configure(config, accept.with_policy(policy), [keys])
        .or_halt("settings");
    drop(provision);

    let mut system = System {
        node,
        network,
        peer,
        stream: Stream::default(),
        tick: Every::millis(stream::INTERVAL_MILLIS),
    };
    let mut complain = Every::millis(1000);
    loop {
        let now = soc::now();
        match system.poll(now) {
            Err(Error::Pl(why)) => {
                log!("restarting the AES-GCM core: {why}");
                // This image never falls back to software.
                system.node.recover(now).or_halt("AES-GCM core");
            }
            Err(why) if complain.is_due(now) => log!("{why}"),
            _ => {}
        }
    }
}

struct System<'a> {
    node: Node<'a>,
    network: Network,
    peer: Board,
    stream: Stream,
    tick: Every,
}

impl System<'_> {
    fn poll(&mut self, now: Instant) -> Result<(), Error> {
        self.network.poll(now);
        self.supervise(now);
        let mut buffer = [0; MTU];
        while self.node.has_room()
            && let Ok(Some((from, len))) = self.network.try_receive(&mut buffer)
        {
            self.node.receive(now, from, &mut buffer[..len])?;
        }
        if self.tick.is_due(now) {
            self.stream.produce(self.node.messages());
        }
        while let Some(output) = self.node.poll(now)? {
            match output {
                Output::Transmit(to, datagram) => transmit(&mut self.network, now, to, datagram),
                Output::Message(event) => self.stream.handle(event, self.node.messages()),
                // The boards send each other no plain records.
                Output::Data(_) => {}
                Output::Event(event) => log!("{}: {event}", self.peer),
            }
        }
        Ok(())
    }

    /// Joins discovery and the GEM's counters to the link.
    fn supervise(&mut self, now: Instant) {
        let link = self.node.link();
        if let Some((board, address)) = self.network.poll_dial(now)
            && board == self.peer
        {
            link.dial(address).or_halt("peer");
        }
        if let Some(counts) = self.network.upkeep(now) {
            link.lend_policy(now, |policy| policy.observe(now.into(), counts));
            let session = link.session().filter(|it| it.answering);
            self.network
                .set_linked(now, self.peer, session.map(|it| it.address));
            session.inspect(|it| self.stream.report(self.peer, it));
        }
    }
}

/// The core finishes records in bursts longer than an outbox, so each goes straight to the GEM.
fn transmit(network: &mut Network, now: Instant, to: Address, datagram: &[u8]) {
    if let Err(why) = network.try_send(to, datagram) {
        log!("{why}");
    }
    network.poll(now);
}
