//! A device and its gateway on the virtual network, at default settings.

use std::sync::Arc;
use std::time::Duration;

use hybrid_kem::fleet::{Claims, IssuerKey, Role};
use hybrid_kem::provider::SoftwareFleet;
use hybrid_kem::sim::{Faults, Network, address};
use hybrid_kem::{
    Config, Instant, KeySet, Link, Medium, NodeId, Pattern, Peer, Root, StaticKey, Suite,
};
use rand_chacha::ChaCha8Rng;
use rand_core::{Rng, SeedableRng};

pub type Node = Box<Link<'static, SoftwareFleet>>;

/// The nodes' numbers on the network, and their ids. The device has the lower, and leads rekeys.
pub const DEVICE: usize = 0;
pub const GATEWAY: usize = 1;
const IDS: [NodeId; 2] = [NodeId::new([1; 8]), NodeId::new([2; 8])];

const PATH: Faults = Faults::new()
    .with_latency(Duration::from_millis(20))
    .with_jitter(Duration::from_millis(10));

/// What both nodes are provisioned with.
pub struct Setup {
    keys: [KeySet<'static, SoftwareFleet>; 2],
    issuer: Option<Arc<[u8]>>,
    medium: Medium,
}

impl Setup {
    pub fn new(suite: &str, medium: Medium) -> Self {
        let suite: Suite = suite.parse().unwrap();
        if suite.pattern() == Pattern::Psk {
            let keys = KeySet::psk(suite, &Root::private(&[7; 32]).unwrap()).unwrap();
            let (keys, issuer) = ([keys.clone(), keys], None);
            return Self {
                keys,
                issuer,
                medium,
            };
        }
        let (issuer, root) = (
            IssuerKey::from_seed(&[1; 32]),
            Root::shared(&[2; 32]).unwrap(),
        );
        let mut rng = ChaCha8Rng::seed_from_u64(0);
        let keys = [(DEVICE, Role::INITIATOR), (GATEWAY, Role::RESPONDER)].map(|(side, role)| {
            let (kem, mut seed) = (suite.kem(), [0; 64]);
            rng.fill_bytes(&mut seed);
            let key = StaticKey::from_seed(&mut SoftwareFleet::default(), kem, &seed).unwrap();
            let claims = Claims::new(IDS[side], kem, role, side as u32 + 1);
            let credential = issuer.issue(&claims, key.public_key(), &mut rng).unwrap();
            KeySet::fleet(suite, &root, Arc::new(key), credential.to_vec(), None).unwrap()
        });
        let issuer = Some(issuer.public_key()[..].into());
        Self {
            keys,
            issuer,
            medium,
        }
    }

    /// A node as it is after a boot.
    pub fn boot(&self, side: usize) -> Node {
        let mut link = Node::default();
        let peer = match side {
            DEVICE => Peer::dial(IDS[GATEWAY], address(GATEWAY as u32)),
            _ => Peer::accept(IDS[DEVICE]),
        };
        let config = Config::new(IDS[side]).with_medium(self.medium);
        link.configure(config, peer, [self.keys[side].clone()])
            .unwrap();
        if let Some(issuer) = &self.issuer {
            link.trust_issuer(issuer.clone()).unwrap();
        }
        link
    }
}

pub struct Pair(pub Network<Node>);

impl Pair {
    /// Both nodes have just booted.
    pub fn new(setup: &Setup, seed: u64, loss: f64) -> Self {
        let mut pair = Self(Network::new(seed));
        pair.0.set_medium(setup.medium);
        pair.set_loss(loss);
        for side in [DEVICE, GATEWAY] {
            pair.0.add(address(side as u32), setup.boot(side));
        }
        pair
    }

    /// The link is up, over a path without loss.
    pub fn connected(setup: &Setup, seed: u64) -> Self {
        let mut pair = Self::new(setup, seed, 0.0);
        assert!(pair.connect(Duration::from_secs(10)));
        pair
    }

    pub fn set_loss(&mut self, loss: f64) {
        self.0.set_faults(PATH.with_loss(loss));
    }

    /// Runs until both ends have a session, or for `limit`.
    pub fn connect(&mut self, limit: Duration) -> bool {
        let is_up = |net: &Network<Node>, side| net.node(side).session().is_some();
        self.0
            .run_until(limit, |net| is_up(net, DEVICE) && is_up(net, GATEWAY))
    }

    /// Sends a plain record of 32 bytes, and returns whether the link took it.
    pub fn send(&mut self, side: usize) -> bool {
        self.0.send(side, IDS[1 - side], &[0x5a; 32]).is_ok()
    }

    /// A time from zero to `most`, by the seed.
    pub fn random(&mut self, most: Duration) -> Duration {
        Duration::from_millis(self.0.rng().next_u64() % most.as_millis() as u64)
    }

    pub fn seconds_since(&self, start: Instant) -> f64 {
        (self.0.now() - start).as_secs_f64()
    }

    /// The bytes that both nodes have sent, lost ones included.
    pub fn bytes(&self) -> f64 {
        (self.0.usage(DEVICE).bytes + self.0.usage(GATEWAY).bytes) as f64
    }

    /// The datagrams that broke the medium's frame size or duty cycle.
    pub fn refused(&self) -> f64 {
        (self.0.usage(DEVICE).refused + self.0.usage(GATEWAY).refused) as f64
    }
}
