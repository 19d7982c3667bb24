//! Three endpoints that account for their heap and for every record that reaches them.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use fa_kyber::Policy;
use hybrid_kem::fleet::{Claims, IssuerKey, Role};
use hybrid_kem::provider::SoftwareFleet;
use hybrid_kem::sim::{Node, address};
use hybrid_kem::storage::Growing;
use hybrid_kem::wire::Packet;
use hybrid_kem::{
    Address, Config, Endpoint, Event, Instant, Kem, KeySet, NodeId, Peer, Received, Root,
    SendError, StaticKey, Transmit,
};
use rand_core::CryptoRng;

type Inner = Endpoint<'static, SoftwareFleet, Growing, Policy>;

/// Node 2 leads one link and follows in the other, and dials one and accepts the other.
pub(crate) fn id(node: usize) -> NodeId {
    NodeId::from([1, 3, 2][node])
}

pub(crate) struct Metered {
    pub(crate) endpoint: Inner,
    /// The bytes that calls to the endpoint have allocated and not freed.
    pub(crate) heap: i64,
    /// Data records that came for a session that this node no longer had.
    pub(crate) orphans: Cell<u32>,
    /// This node's session id with each peer.
    sids: HashMap<NodeId, u32>,
    /// The session id, epoch and counter of each record delivered.
    delivered: HashSet<(u32, u16, u32)>,
}

impl Metered {
    /// Nodes 0 and 1 dial each other under psk, 2 dials 0 under pinned, and 1 dials 2 as a member of
    /// its fleet. Each node has another of the policy's presets.
    pub(crate) fn boot(node: usize, rng: &mut impl CryptoRng) -> Self {
        let key = |node: usize| {
            let (provider, seed) = (&mut SoftwareFleet::default(), [node as u8 + 1; 64]);
            Arc::new(StaticKey::from_seed(provider, Kem::MlKem512, &seed).unwrap())
        };
        let (issuer, own) = (IssuerKey::from_seed(&[3; 32]), key(node));
        let claims = Claims::new(id(node), Kem::MlKem512, Role::BOTH, 1);
        let credential = issuer.issue(&claims, own.public_key(), rng).unwrap();
        let suite = |name: &str| name.parse().unwrap();
        let (private, shared) = (Root::private(&[4; 32]), Root::shared(&[5; 32]));
        let (private, shared) = (private.unwrap(), shared.unwrap());
        let psk = KeySet::psk(suite("psk-mlkem512-chacha"), &private);
        let pinned = suite("pinned-mlkem512-aesgcm");
        let pinned = KeySet::pinned(
            pinned,
            &shared,
            own.clone(),
            key(2 - node).public_key().to_vec(),
        );
        let fleet = suite("fleet-mlkem512-aesgcm");
        let fleet = KeySet::fleet(fleet, &shared, own, credential.to_vec(), None);
        let links = match node {
            0 => vec![
                (Peer::dial_and_accept(id(1), address(1)), &psk),
                (Peer::accept(id(2)), &pinned),
            ],
            1 => vec![
                (Peer::dial_and_accept(id(0), address(0)), &psk),
                (Peer::dial(id(2), address(2)), &fleet),
            ],
            _ => vec![(Peer::dial(id(0), address(0)), &pinned)],
        };
        let presets = [
            fa_kyber::Config::DEFAULT,
            fa_kyber::Config::BATTERY_SENSOR,
            fa_kyber::Config::GATEWAY,
        ];
        let policy = Policy::new(presets[node]);

        let mut metered = Self {
            endpoint: Inner::default(),
            heap: 0,
            orphans: Cell::new(0),
            sids: HashMap::new(),
            delivered: HashSet::new(),
        };
        metered.call(|endpoint| {
            endpoint.configure(Config::new(id(node))).unwrap();
            endpoint.trust_issuer(issuer.public_key().to_vec()).unwrap();
            for (peer, keys) in &links {
                let peer = peer.clone().with_policy(policy.clone());
                endpoint.set_peer(peer, [(*keys).clone().unwrap()]).unwrap();
            }
            if node == 2 {
                endpoint
                    .accept_fleet([fleet.clone().unwrap()], policy)
                    .unwrap();
            }
        });
        metered
    }

    fn call<T>(&mut self, call: impl FnOnce(&mut Inner) -> T) -> T {
        let mut result = None;
        let counts = allocation_counter::measure(|| result = Some(call(&mut self.endpoint)));
        self.heap += counts.bytes_current;
        result.unwrap()
    }

    fn has_session(&self, sid: u32) -> bool {
        let mut sids = self.sids.iter();
        sids.any(|(&peer, &own)| own == sid && self.endpoint.session(peer).is_some())
    }
}

impl Node for Metered {
    fn receive<'d>(
        &mut self,
        now: Instant,
        from: Address,
        datagram: &'d mut [u8],
    ) -> Option<Received<'d>> {
        let header = match Packet::parse(datagram) {
            Ok(Packet::Record(header)) => Some(header),
            _ => None,
        };
        let sessions = self.endpoint.stats().sessions;
        let outcome = self.call(|endpoint| endpoint.handle_datagram(now, from, datagram));
        let header = header?;
        if self.endpoint.stats().sessions != sessions {
            let peer = (0..3).find(|&node| address(node) == from).unwrap();
            self.sids.insert(id(peer as usize), header.sid);
        }
        let record = (header.sid, header.epoch, header.counter);
        match &outcome {
            _ if header.control => {}
            Ok(_) => assert!(self.delivered.insert(record), "{header:?} came twice"),
            Err(_) if self.delivered.contains(&record) => {}
            Err(why) if self.has_session(header.sid) => panic!("{header:?} was lost: {why}"),
            Err(_) => *self.orphans.get_mut() += 1,
        }
        outcome.ok()?
    }

    fn advance(&mut self, now: Instant, rng: &mut dyn CryptoRng) {
        self.call(|endpoint| endpoint.advance(now, rng));
    }

    fn deadline(&mut self) -> Option<Instant> {
        self.call(Node::deadline)
    }

    fn transmit(&mut self, now: Instant, out: &mut [u8]) -> Option<Transmit> {
        self.call(|endpoint| endpoint.transmit(now, out))
    }

    fn event(&mut self) -> Option<(NodeId, Event)> {
        self.call(Node::event)
    }

    fn seal_for(
        &mut self,
        now: Instant,
        peer: NodeId,
        data: &[u8],
        out: &mut [u8],
    ) -> Result<Transmit, SendError> {
        self.call(|endpoint| endpoint.seal(now, peer, data, out))
    }
}
