//! The application: a link to every other board, with the cryptography on the CPU.

use fa_kyber::Policy;
use hybrid_kem::adapter::{Polled, Pump};
use hybrid_kem::messages::{FixedPeers, Hub, Lent};
use hybrid_kem::provider::{AesGcm, Algorithms, MlKem768, Psk};
use hybrid_kem::storage::Fixed;
use hybrid_kem::{Endpoint, Instant, KeySet, Peer};
use trng_pool::{Pool, Sources};

use crate::network::Network;
use crate::provision::{Board, Provision};
use crate::soc::Every;
use crate::stream::{self, Boxes, Stream};
use crate::{BOARDS, MTU, OrHalt, SUITE, claim, log};

/// The algorithms of [`SUITE`], and no others.
pub type Provider = Algorithms<MlKem768, AesGcm, Psk>;
type Links = Endpoint<'static, Provider, Fixed<{ BOARDS - 1 }, BOARDS, 1>, Policy>;
type Layer = Hub<FixedPeers<Lent<'static>, { BOARDS - 1 }>>;

/// This board's side of every link.
pub struct Mesh {
    network: Network,
    links: &'static mut Links,
    pump: Pump<'static, &'static mut Layer>,
    streams: [Stream; BOARDS],
    tick: Every,
}

impl Mesh {
    /// Accepts every provisioned peer. Call it once.
    #[inline(never)]
    pub fn start(provision: Provision, network: Network, policy: fa_kyber::Config) -> Self {
        // A constant, or it would pass over the stack.
        let links = claim!(Links = const { Links::new(Algorithms::new(MlKem768, AesGcm, Psk)) });
        links
            .configure(crate::config(provision.own))
            .or_halt("settings");
        for (board, root) in provision.peers() {
            let seed = u64::from(provision.own.id()) << 8 ^ u64::from(board.id());
            let peer = Peer::accept(board.id()).with_policy(Policy::new(policy).with_seed(seed));
            let keys = KeySet::psk(SUITE, root).or_halt("key");
            links.set_peer(peer, [keys]).or_halt("peer");
        }
        let [rx, tx] = claim!([[u8; MTU]; 2] = [[0; MTU]; 2]);
        let boxes = claim!([Boxes; BOARDS - 1] = [Boxes::NEW; BOARDS - 1]);
        let hub = claim!(Layer = Hub::fixed(boxes.each_mut().map(Boxes::messages)));
        Self {
            network,
            links,
            pump: Pump::new(rx, tx).with_layer(hub),
            streams: Default::default(),
            tick: Every::millis(stream::INTERVAL_MILLIS),
        }
    }

    /// One bounded turn of the main loop. Returns whether another is due at once.
    pub fn poll(&mut self, now: Instant, pool: &mut Pool<impl Sources>) -> bool {
        let mut busy = self.network.poll(now);
        if let Some((board, address)) = self.network.poll_dial(now)
            && let Err(why) = self.links.dial(board.id(), address)
        {
            log!("{board}: not dialled: {why}");
        }
        // Enough steps to empty the inbox as fast as it fills.
        for _ in 0..16 {
            if !self.step(now, pool) {
                break;
            }
            busy = true;
        }

        let (counts, tick) = (self.network.upkeep(now), self.tick.is_due(now));
        if let Some(counts) = counts {
            let errors = counts.crc_errors() + counts.length_errors();
            log!("wire: bytes {} errors {errors}", counts.wire_bytes());
        }
        for (board, stream) in Board::all().zip(&mut self.streams) {
            if let Some(counts) = counts {
                self.links
                    .lend_policy(now, board.id(), |it| it.observe(now.into(), counts));
            }
            let Some(session) = self.links.session(board.id()) else {
                continue;
            };
            if counts.is_some() {
                stream.report(board, &session);
                let address = session.answering.then_some(session.address);
                self.network.set_linked(now, board, address);
            }
            if tick && let Some(messages) = self.pump.layer_mut().peer(board.id()) {
                stream.produce(messages);
            }
        }
        busy || tick
    }

    fn step(&mut self, now: Instant, pool: &mut Pool<impl Sources>) -> bool {
        match self.pump.poll(self.links, &mut self.network, now, pool) {
            Ok(Polled::Idle) => return false,
            Ok(Polled::Layer(peer, event)) => {
                if let Some(board) = Board::with_id(peer)
                    && let Some(messages) = self.pump.layer_mut().peer(peer)
                {
                    self.streams[board.index()].handle(event, messages);
                }
            }
            Ok(Polled::Event(peer, event)) => {
                if let Some(board) = Board::with_id(peer) {
                    log!("{board}: {event}");
                    let session = self.links.session(peer).filter(|it| it.answering);
                    self.network
                        .set_linked(now, board, session.map(|it| it.address));
                }
            }
            Ok(_) => {}
            Err(why) => log!("{why}"),
        }
        true
    }
}
