//! The node of `cargo xtask run pl` on a board: one link, to the lowest peer that there is a key for,
//! on the PL's cores. It restarts a core that fails, and never falls back to software.

use core::cell::RefCell;

use fa_kyber::Policy;
use hybrid_kem::adapter::Port;
use hybrid_kem::provider::{KemBackend, MlKem768, Provider};
use hybrid_kem::{Address, Instant, KeySet, Peer};
use pl_drivers::gcm::Gcm;
use pl_drivers::mlkem::{self, Core, MlKem};
use pl_drivers::registers::Mmio;
use pl_node::{Error, GCM_DMA, Output};

use crate::hardware::Hardware;
use crate::network::Network;
use crate::provision::Board;
use crate::soc::{self, Block, Buffers, Delay, Every};
use crate::stream::{self, Boxes, Stream};
use crate::{MTU, OrHalt, SUITE, claim, log};

type Node<'a, K> = pl_node::Node<'a, K, Mmio, Buffers, Delay, &'static Mmio>;

/// Runs with AES-GCM in the PL, and ML-KEM on the CPU.
pub fn run(hardware: Hardware) -> ! {
    run_on(hardware, MlKem768, |_| {})
}

/// Runs with both in the PL.
pub fn run_with_mlkem_core(hardware: Hardware) -> ! {
    // SAFETY: there is only one `Hardware`, and this never returns.
    let (core, engine) = unsafe { (soc::pl(Block::MlKem), soc::pl(Block::MlKemDma)) };
    let core = Core::new(core).or_halt("ML-KEM core");
    let queues = soc::dma_config(mlkem::dma_config());
    let memory = soc::buffers(queues.memory_len());
    let kem = MlKem::new(&core, engine, memory, queues, Delay).or_halt("ML-KEM core");
    run_on(hardware, kem, |kem| {
        // The link has given up the exchange that met the fault, and will try again.
        if let Some(why) = kem.fault() {
            log!("restarting the ML-KEM core: {why}");
            kem.recover().or_halt("ML-KEM core");
        }
    })
}

fn run_on<K: KemBackend>(hardware: Hardware, kem: K, look_after: fn(&mut K)) -> ! {
    let Hardware {
        provision,
        network,
        entropy,
    } = hardware;
    // SAFETY: there is only one `Hardware`, and this never returns.
    let (core, engine) = unsafe { (soc::pl(Block::Gcm), soc::pl(Block::GcmDma)) };
    let queues = soc::dma_config(GCM_DMA);
    let memory = soc::buffers(queues.memory_len());
    let gcm = RefCell::new(Gcm::new(core, engine, memory, queues, Delay).or_halt("AES-GCM core"));

    let messages = claim!(Boxes = Boxes::NEW).messages();
    let mut node = Node::new(kem, &gcm, entropy, messages);
    let (peer, root) = provision.peers().next().expect("`take` found a key");
    let policy = Policy::new(fa_kyber::Config::DEFAULT).with_seed(provision.own.id().into());
    let keys = KeySet::psk(SUITE, root).or_halt("key");
    let (config, accept) = (crate::config(provision.own), Peer::accept(peer.id()));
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
        look_after(system.node.link().endpoint_mut().provider_mut().kem());
        match system.poll(now) {
            Err(Error::Pl(why)) => {
                log!("restarting the AES-GCM core: {why}");
                system.node.recover(now).or_halt("AES-GCM core");
            }
            Err(why) if complain.is_due(now) => log!("{why}"),
            _ => {}
        }
    }
}

struct System<'a, K: KemBackend> {
    node: Node<'a, K>,
    network: Network,
    peer: Board,
    stream: Stream,
    tick: Every,
}

impl<K: KemBackend> System<'_, K> {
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
