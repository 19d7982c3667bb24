//! One real endpoint with a clock of its own, and the things that can happen to it.

use std::sync::Arc;
use std::time::Duration;

use hybrid_kem::fleet::{Claims, IssuerKey, Role};
use hybrid_kem::provider::Provider;
use hybrid_kem::sim::address;
use hybrid_kem::storage::Fixed;
use hybrid_kem::{
    Config, Endpoint, Event, Instant, Kem, KeySet, NodeId, Pattern, Peer, Root, StaticKey, Suite,
};
use rand_chacha::ChaCha8Rng;
use rand_core::SeedableRng;

use crate::toy::{Sealing, Toys};

const RETRY: Duration = Duration::from_millis(500);
/// Any exchange, slot or cookie is over after this long without progress.
const PATIENCE: Duration = RETRY.saturating_mul(60);
/// Every message of every pattern fits in one datagram of this size.
pub(crate) const WHOLE: u16 = 4200;

/// Node 0 dials node 1.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Setup {
    pub(crate) suite: &'static str,
    pub(crate) leader: usize,
    pub(crate) both_dial: bool,
    pub(crate) private_root: bool,
    pub(crate) mtu: u16,
    /// A `Link` has one handshake buffer. With three, a cold start runs beside a rekey.
    pub(crate) buffers: u32,
}

/// What the two nodes keep across reboots.
pub(crate) struct Provisioned {
    setup: Setup,
    keys: [KeySet<'static, Toys>; 2],
    issuer: Option<Arc<[u8]>>,
}

pub(crate) struct Node {
    endpoint: Box<Endpoint<'static, Toys, Fixed<1, 3, 1>>>,
    side: usize,
    peer: NodeId,
    rng: ChaCha8Rng,
    buffer: Vec<u8>,
    pub(crate) now: Instant,
    pub(crate) sent: Vec<Vec<u8>>,
    pub(crate) events: Vec<Event>,
}

impl Setup {
    fn id(&self, side: usize) -> NodeId {
        NodeId::from(1 + u64::from(side != self.leader))
    }

    pub(crate) fn provision(self) -> Provisioned {
        let suite: Suite = self.suite.parse().unwrap();
        let root = match self.private_root {
            true => Root::private(&[1; 32]).unwrap(),
            false => Root::shared(&[1; 32]).unwrap(),
        };
        let statics = [2, 3].map(|seed| {
            let key = StaticKey::from_seed(&mut Toys::default(), Kem::MlKem512, &[seed; 64]);
            Arc::new(key.unwrap())
        });
        let issuer = (suite.pattern() == Pattern::Fleet).then(|| IssuerKey::from_seed(&[4; 32]));
        let keys = [0, 1].map(|side| {
            let (own, peer) = (statics[side].clone(), statics[1 - side].public_key());
            if let Some(issuer) = &issuer {
                let claims = Claims::new(self.id(side), Kem::MlKem512, Role::BOTH, 1);
                let rng = &mut ChaCha8Rng::seed_from_u64(0);
                let credential = issuer.issue(&claims, own.public_key(), rng).unwrap();
                KeySet::fleet(suite, &root, own, credential.to_vec(), None)
            } else if suite.pattern() == Pattern::Pinned {
                KeySet::pinned(suite, &root, own, peer.to_vec())
            } else {
                KeySet::psk(suite, &root)
            }
            .unwrap()
        });
        Provisioned {
            setup: self,
            keys,
            issuer: issuer.map(|issuer| issuer.public_key()[..].into()),
        }
    }
}

impl Provisioned {
    /// Starts a node, with its clock at zero and randomness that no other boot has.
    pub(crate) fn boot(&self, side: usize, boots: u8) -> Node {
        let setup = &self.setup;
        let (id, at) = (setup.id(1 - side), address(1 - side as u32));
        let peer = match side {
            _ if setup.both_dial => Peer::dial_and_accept(id, at),
            0 => Peer::dial(id, at),
            _ => Peer::accept(id),
        };
        let config = Config::new(setup.id(side))
            .with_mtu(setup.mtu)
            .with_retry_interval(RETRY)
            .with_limits(1, setup.buffers);
        let mut node = Node {
            endpoint: Box::default(),
            side,
            peer: id,
            rng: ChaCha8Rng::seed_from_u64(2 * u64::from(boots) + side as u64),
            buffer: vec![0; setup.mtu.into()],
            now: Instant::ZERO,
            sent: Vec::new(),
            events: Vec::new(),
        };
        let endpoint = &mut node.endpoint;
        endpoint.configure(config).unwrap();
        endpoint.set_peer(peer, [self.keys[side].clone()]).unwrap();
        if let Some(issuer) = &self.issuer {
            endpoint.trust_issuer(issuer.clone()).unwrap();
        }
        node.turn(Instant::ZERO);
        node
    }
}

impl Node {
    /// One turn of the loop that `Endpoint` documents.
    pub(crate) fn turn(&mut self, now: Instant) {
        self.now = now;
        for _ in 0..100 {
            let endpoint = &mut self.endpoint;
            endpoint.handle_timeout(now);
            while endpoint.work(now, &mut self.rng) == Ok(true) {}
            while let Some(transmit) = endpoint.poll_transmit(now, &mut self.buffer).unwrap() {
                self.sent.push(self.buffer[..transmit.len].to_vec());
            }
            while let Some((_, event)) = endpoint.poll_event() {
                self.events.push(event);
            }
            if self.deadline().is_none_or(|deadline| deadline > now) {
                return;
            }
        }
        panic!("the node never comes to rest");
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.endpoint.next_deadline()
    }

    /// When the next input comes: late enough to draw a repeated reply, but before any timer.
    pub(crate) fn soon(&self) -> Instant {
        let soon = self.now + RETRY / 2;
        let before = |deadline: Instant| Instant::from_millis(deadline.as_millis() - 1);
        self.deadline().map_or(soon, |at| soon.min(before(at)))
    }

    /// Returns whether the datagram held data, or `None` if the node refuses it.
    pub(crate) fn receive(&mut self, now: Instant, datagram: &[u8]) -> Option<bool> {
        let (from, copy) = (
            address(1 - self.side as u32),
            &mut self.buffer[..datagram.len()],
        );
        copy.copy_from_slice(datagram);
        let received = self.endpoint.handle_datagram(now, from, copy).ok()?;
        let data = received.inspect(|it| assert_eq!(it.data, [1 - self.side as u8]));
        let data = data.is_some();
        self.turn(now);
        Some(data)
    }

    pub(crate) fn send(&mut self, now: Instant) -> Option<()> {
        let (data, out) = ([self.side as u8], &mut self.buffer);
        let transmit = self.endpoint.seal(now, self.peer, &data, out).ok()?;
        self.sent.push(out[..transmit.len].to_vec());
        self.turn(now);
        Some(())
    }

    pub(crate) fn rekey(&mut self, now: Instant) -> Option<()> {
        self.endpoint.rekey(now, self.peer).ok()?;
        self.turn(now);
        Some(())
    }

    /// Jumps to the next deadline, unless that is only a key's or a session's age.
    pub(crate) fn time_out(&mut self) -> Option<()> {
        self.turn(self.deadline().filter(|&at| at <= self.now + PATIENCE)?);
        Some(())
    }

    /// Hears nothing until every exchange has failed. Only the last timer's datagrams get out.
    pub(crate) fn outage(&mut self) {
        let end = self.now + PATIENCE;
        while let Some(deadline) = self.deadline().filter(|&at| at <= end) {
            self.sent.clear();
            self.turn(deadline);
        }
        self.turn(end);
    }

    pub(crate) fn is_up(&self) -> bool {
        self.endpoint.session(self.peer).is_some()
    }

    pub(crate) fn take_sealings(&mut self) -> Vec<Sealing> {
        std::mem::take(&mut self.endpoint.provider_mut().cipher().sealings)
    }
}
