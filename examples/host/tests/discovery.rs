//! Nodes that know each other's keys but no addresses find each other by ARP, key and rotate.
//!
//! The channel's datagrams cross the virtual network; ARP frames cross a hub beside it.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use fa_kyber::Policy;
use fa_kyber::discovery::{Arp, Mac, PeerState, PeerTable, Scan, Station};
use hybrid_kem::provider::Software;
use hybrid_kem::sim::Network;
use hybrid_kem::storage::Growing;
use hybrid_kem::{Address, Config, Endpoint, Event, KeySet, NodeId, Peer, Root};

const TICK: Duration = Duration::from_millis(20);

fn station(node: usize) -> Station {
    // MACs are not in the order of the addresses.
    let mac = Mac::new([2, 0, 0, 0, 0, (node as u8).wrapping_mul(157)]);
    Station::new(mac, Ipv4Addr::new(10, 0, 0, node as u8 + 1))
}

fn id(station: Station) -> NodeId {
    NodeId::from_mac(station.mac().octets())
}

fn address(station: Station) -> Address {
    SocketAddr::from((station.ip(), 4433)).into()
}

struct Segment {
    network: Network<Endpoint<'static, Software, Growing, Policy>>,
    tables: Vec<PeerTable<100>>,
    scans: Vec<Scan>,
    stations: BTreeMap<NodeId, Station>,
    dials: usize,
    /// How many link ends changed their key in each second.
    rekeys: BTreeMap<u64, usize>,
}

impl Segment {
    /// Every node is switched on in the same millisecond.
    fn new(nodes: usize) -> Self {
        let stations = || (0..nodes).map(station);
        let mut network = Network::new(4);
        for us in stations() {
            let mut endpoint = Endpoint::default();
            endpoint
                .configure(Config::new(id(us)).with_limits(100, 100))
                .unwrap();
            for them in stations().filter(|&them| them != us) {
                let mut root = [7; 32];
                root[..6].copy_from_slice(&us.mac().min(them.mac()).octets());
                root[6..12].copy_from_slice(&us.mac().max(them.mac()).octets());
                let suite = "psk-mlkem512-chacha".parse().unwrap();
                let keys = KeySet::psk(suite, &Root::private(&root).unwrap()).unwrap();
                let policy =
                    Policy::default().with_seed(u64::from(id(us)) << 16 ^ u64::from(id(them)));
                endpoint
                    .set_peer(Peer::accept(id(them)).with_policy(policy), [keys])
                    .unwrap();
            }
            network.add(address(us), endpoint);
        }
        Self {
            network,
            tables: stations().map(PeerTable::new).collect(),
            scans: stations().map(|us| Scan::new(us.ip(), 25)).collect(),
            stations: stations().map(|station| (id(station), station)).collect(),
            dials: 0,
            rekeys: BTreeMap::new(),
        }
    }

    /// Hands a frame to the nodes that it is addressed to, and their answers to the hub in turn.
    fn hub(&mut self, frame: &[u8]) {
        let (now, arp) = (self.network.now().into(), Arp::parse(frame).unwrap());
        for node in 0..self.tables.len() {
            if frame[..6] == [0xff; 6] || frame[..6] == station(node).mac().octets() {
                // As RFC 826 has it, a node learns from a request only if it is the one asked for.
                let reply = arp.reply(station(node));
                if reply.is_some() || frame[0] != 0xff {
                    self.tables[node].hint(now, arp.sender());
                }
                reply.inspect(|reply| self.hub(&reply.to_frame()));
            }
        }
    }

    fn discover_for(&mut self, span: Duration) {
        for _ in 0..span.div_duration_f64(TICK) as u32 {
            let now = self.network.now().into();
            for node in 0..self.tables.len() {
                if let Some(ip) = self.scans[node].poll(now) {
                    self.hub(&Arp::request(station(node), ip).to_frame());
                }
                if let Some(peer) = self.tables[node].poll_dial(now) {
                    assert!(station(node).mac() < peer.mac());
                    self.dials += 1;
                    self.network
                        .with_node(node, |endpoint, _| endpoint.dial(id(peer), address(peer)))
                        .unwrap();
                }
            }
            self.run_for(TICK);
        }
    }

    fn run_for(&mut self, span: Duration) {
        self.network.run_for(span);
        let now = self.network.now();
        for (node, table) in self.tables.iter_mut().enumerate() {
            for (peer, event) in self.network.take_events(node) {
                match event {
                    Event::Up(_) => assert!(table.linked(now.into(), self.stations[&peer])),
                    Event::Rekeyed { .. } => {
                        *self.rekeys.entry(now.as_millis() / 1000).or_default() += 1
                    }
                    other => panic!("node {node}, peer {peer}: {other}"),
                }
            }
        }
    }

    /// Every pair has one link, from one dial, to the true address.
    fn assert_meshed(&self) {
        let nodes = self.tables.len();
        assert_eq!(self.dials, nodes * (nodes - 1) / 2);
        for (node, table) in self.tables.iter().enumerate() {
            assert_eq!(table.peers().count(), nodes - 1);
            for (peer, state) in table.peers() {
                assert_eq!(state, PeerState::Linked);
                assert_eq!(
                    self.network.node(node).session(id(peer)).unwrap().address,
                    address(peer)
                );
            }
        }
    }
}

#[test]
fn three_nodes_find_each_other_and_forged_arp_moves_no_link() {
    let mut segment = Segment::new(3);
    segment.discover_for(Duration::from_secs(5));
    segment.assert_meshed();

    let stranger = station(77);
    for (victim, target) in
        (0..3).flat_map(|victim| (0..3).map(move |target| (station(victim), station(target))))
    {
        for lie in [
            Station::new(victim.mac(), stranger.ip()),
            Station::new(stranger.mac(), victim.ip()),
        ] {
            segment.hub(
                &Arp::request(target, lie.ip())
                    .reply(lie)
                    .unwrap()
                    .to_frame(),
            );
        }
    }
    segment.discover_for(Duration::from_secs(600));
    segment.assert_meshed();
    segment
        .network
        .send(0, id(station(2)), b"still here")
        .unwrap();
    segment.run_for(TICK);
    assert_eq!(
        segment.network.take_data(2),
        [(id(station(0)), b"still here".to_vec())]
    );

    for _ in 0..1300 {
        segment.run_for(Duration::from_secs(1));
    }
    assert_eq!(Vec::from_iter(segment.rekeys.into_values()), [2, 2, 2]);
}

#[test]
fn a_hundred_nodes_mesh_and_do_not_rotate_in_lockstep() {
    let mut segment = Segment::new(100);
    segment.discover_for(Duration::from_secs(15));
    segment.assert_meshed();

    for _ in 0..1810 {
        segment.run_for(Duration::from_secs(1));
    }
    assert_eq!(
        segment.rekeys.values().sum::<usize>(),
        100 * 99,
        "each link rotates once"
    );
    let busiest = segment.rekeys.values().max().unwrap();
    println!(
        "rotations spread over {} s; the busiest second has {busiest} of 9900",
        segment.rekeys.len()
    );
    assert!(*busiest < 100 * 99 / 50);
}
