//! One gateway and many devices, on fixed and on growing storage.

use std::cell::Cell;
use std::rc::Rc;

use hybrid_kem::sim::{Faults, Network, address};
use hybrid_kem::storage::{Fixed, Growing, Storage};
use hybrid_kem::{
    Address, Config, ConfigError, DownReason, DropReason, Endpoint, Event, Failure, NodeId, Peer,
    Root,
};

use crate::harness::*;
use crate::spy::Watched;

const GATEWAY: u64 = 200;

/// Node 0 is the gateway, and node `n` the device with id `n`.
struct Site<S: Storage>(Network<Box<Endpoint<'static, Watched, S>>>);

fn keys(name: &str, own: u64, peer: u64) -> Keys {
    let root = if name == PSK {
        Root::private(&[own.min(peer) as u8; 32])
    } else {
        Root::shared(&ROOT)
    };
    key_set(suite(name), &root.unwrap(), own.into(), peer.into())
}

impl<S: Storage> Site<S> {
    fn new(tune: impl FnOnce(Config) -> Config) -> Self {
        crate::spy::forget();
        let mut site = Self(Network::new(0));
        site.0
            .add(address(0), Self::node(tune(Config::new(GATEWAY.into()))));
        site.gateway(|gateway| gateway.accept_fleet([keys(FLEET, GATEWAY, 0)], ()))
            .unwrap();
        site
    }

    fn node(config: Config) -> Box<Endpoint<'static, Watched, S>> {
        let mut node = Box::<Endpoint<'_, _, _>>::default();
        node.configure(config).unwrap();
        node.trust_issuer(ISSUERS[0].public_key()).unwrap();
        node
    }

    fn gateway<T>(&mut self, lend: impl FnOnce(&mut Endpoint<'static, Watched, S>) -> T) -> T {
        self.0.with_node(0, |gateway, _| lend(gateway))
    }

    fn enrol(&mut self, name: &str, id: u64) {
        self.gateway(|gateway| {
            gateway.set_peer(Peer::accept(id.into()), [keys(name, GATEWAY, id)])
        })
        .unwrap();
    }

    fn add_device(&mut self, name: &str, id: u64, at: Address) {
        let mut device = Self::node(Config::new(id.into()));
        device
            .set_peer(
                Peer::dial(GATEWAY.into(), address(0)),
                [keys(name, id, GATEWAY)],
            )
            .unwrap();
        assert_eq!(self.0.add(at, device), id as usize);
    }

    /// The devices, of the first `count`, with which a record crosses each way.
    fn reachable(&mut self, count: u64) -> Vec<u64> {
        for id in 1..=count {
            _ = self.0.send(id as usize, GATEWAY.into(), &[id as u8]);
            _ = self.0.send(0, id.into(), &[id as u8]);
        }
        self.0.run_for(secs(1));
        let heard = self.0.take_data(0);
        assert!(
            heard
                .iter()
                .all(|(from, data)| *data == [u64::from(*from) as u8])
        );
        let answered =
            |&id: &u64| self.0.take_data(id as usize) == [(GATEWAY.into(), vec![id as u8])];
        (1..=count)
            .filter(answered)
            .filter(|&id| heard.iter().any(|(from, _)| *from == id.into()))
            .collect()
    }

    /// Devices on IPv4 addresses open slots and never fill them.
    fn stall_ipv4(&mut self) {
        self.0.set_tap(|datagram| {
            let stalled = datagram.from.ip().is_some_and(|from| from.is_ipv4());
            if stalled && datagram.bytes[0] == 0x04 {
                vec![]
            } else {
                vec![PASS]
            }
        });
    }

    /// Adds a fleet device on each of these hosts in turn, and returns the devices evicted.
    fn crowd(&mut self, hosts: &[u8]) -> Vec<u64> {
        self.stall_ipv4();
        for (id, &host) in (1..).zip(hosts) {
            let at = Address::Ip(([192, 0, 2, host], id as u16).into());
            self.add_device(FLEET, id, at);
            self.0.run_for(millis(50));
        }
        let mut events = self.0.take_events(0);
        events.retain(|(_, event)| *event == Event::HandshakeFailed(Failure::Evicted));
        events.into_iter().map(|(id, _)| id.into()).collect()
    }

    fn dropped(&self, reason: DropReason) -> u32 {
        self.0.node(0).stats().dropped(reason)
    }
}

fn one_host(port: u64) -> Address {
    Address::Ip(([192, 0, 2, 1], port as u16).into())
}

fn peers_come_and_go_under_traffic<S: Storage>() {
    let mut site = Site::<S>::new(|config| config);
    site.0.set_faults(Faults::new().with_loss(0.1));
    let name = |id| [FLEET, PSK, PINNED][id as usize % 3];
    for id in 1..=9 {
        if name(id) != FLEET {
            site.enrol(name(id), id);
        }
        site.add_device(name(id), id, address(id as u32));
    }
    site.0.run_for(secs(120));
    site.0.set_faults(Faults::new());
    assert_eq!(site.reachable(9), [1, 2, 3, 4, 5, 6, 7, 8, 9]);

    (1..=9).for_each(|id| {
        site.0
            .with_node(0, |gateway, now| gateway.rekey(now, id.into()))
            .unwrap()
    });
    site.0.run_for(millis(12));
    site.0.take_events(0);
    site.enrol(PSK, 1);
    site.enrol(PSK, 2);
    assert!(
        site.gateway(|gateway| gateway.remove_peer(4.into()) && !gateway.remove_peer(4.into()))
    );
    assert!(!site.gateway(|gateway| gateway.remove_peer(GATEWAY.into())));
    site.gateway(|gateway| gateway.load_revocations(revocations(0, 1, 0, &[3], &[])))
        .unwrap();
    assert_eq!(site.reachable(9), [1, 5, 6, 7, 8, 9]);
    site.gateway(|gateway| gateway.accept_fleet([], ()))
        .unwrap();
    assert_eq!(site.reachable(9), [1, 5, 7, 8]);
    assert!(
        site.0
            .take_events(0)
            .contains(&(2.into(), Event::Down(DownReason::KeysRemoved)))
    );
    let mut peers: Vec<u64> = site.0.node(0).peers().map(u64::from).collect();
    peers.sort();
    assert_eq!(peers, [1, 2, 5, 7, 8]);

    site.enrol(PSK, 4);
    site.0.run_for(secs(90));
    assert_eq!(site.reachable(9), [1, 4, 5, 7, 8]);
    assert_eq!(site.0.node(0).handshakes(), 0);
}

#[test]
fn peers_come_and_go_on_either_storage() {
    peers_come_and_go_under_traffic::<Growing>();
    peers_come_and_go_under_traffic::<Fixed<10, 3>>();
}

#[test]
fn a_full_table_says_so_and_evicts_no_session() {
    let mut site = Site::<Growing>::new(|config| config.with_limits(2, 8));
    for id in 1..=3 {
        site.add_device(FLEET, id, address(id as u32));
        site.0.run_for(secs(1));
    }
    assert!(site.reachable(3) == [1, 2] && site.dropped(DropReason::TableFull) > 0);
    let added =
        site.gateway(|gateway| gateway.set_peer(Peer::accept(7.into()), [keys(PSK, GATEWAY, 7)]));
    assert_eq!(added, Err(ConfigError::Full));
    site.gateway(|gateway| gateway.close(1.into()));
    site.0.set_awake(1, false);
    site.0.run_for(secs(10));
    assert_eq!(site.reachable(3), [2, 3]);
}

#[test]
fn a_crowd_from_one_address_starves_neither_a_newcomer_nor_a_live_link() {
    let mut site = Site::<Growing>::new(|config| config.with_limits(100, 8));
    site.add_device(FLEET, 1, address(1));
    site.0.run_for(secs(1));
    site.stall_ipv4();
    (2..=11).for_each(|id| site.add_device(FLEET, id, one_host(id)));
    site.0.run_for(secs(1));
    assert!(site.0.node(0).handshakes() == 6 && site.dropped(DropReason::NoSlot) > 0);

    site.0
        .with_node(0, |gateway, now| gateway.rekey(now, 1.into()))
        .unwrap();
    site.add_device(FLEET, 12, address(12));
    site.0.run_for(secs(1));
    assert_eq!(site.reachable(12), [1, 12]);
    assert_eq!(site.0.node(0).session(1.into()).unwrap().epoch, 1);
    let evicted =
        |(_, event): &&(NodeId, Event)| *event == Event::HandshakeFailed(Failure::Evicted);
    assert_eq!(site.0.take_events(0).iter().filter(evicted).count(), 1);
}

#[test]
fn a_fleet_credential_cannot_claim_an_id_that_has_its_own_keys() {
    let mut site = Site::<Growing>::new(|config| config);
    site.enrol(PSK, 1);
    site.add_device(FLEET, 1, address(1));
    site.0.run_for(secs(1));
    assert!(site.reachable(1).is_empty() && site.dropped(DropReason::WrongSuite) > 0);
    let both = [keys(PSK, GATEWAY, 1), keys(FLEET, GATEWAY, 1)];
    site.gateway(|gateway| gateway.set_peer(Peer::accept(1.into()), both))
        .unwrap();
    site.0.run_for(secs(10));
    assert_eq!(site.reachable(1), [1]);
}

#[test]
fn a_recovery_id_is_another_peer_and_is_revoked_with_its_device() {
    let mut site = Site::<Growing>::new(|config| config);
    site.add_device(FLEET, 1, address(1));
    site.enrol(PSK, 2);
    site.add_device(PSK, 2, address(2));
    site.0.run_for(secs(1));
    assert_eq!(site.reachable(2), [1, 2]);
    site.gateway(|gateway| gateway.load_revocations(revocations(0, 1, 0, &[1], &[2.into()])))
        .unwrap();
    for _ in 0..3 {
        assert!(site.reachable(2).is_empty());
        site.0.run_for(secs(40));
    }
    assert!(site.dropped(DropReason::Revoked) > 0);
    site.gateway(|gateway| gateway.distrust_issuer(ISSUERS[0].id()));
    site.0.run_for(secs(60));
    assert!(site.reachable(2).is_empty());
}

#[test]
fn dialling_dead_peers_starves_neither_a_newcomer_nor_a_rekey() {
    let mut site = Site::<Fixed<16, 4>>::new(|config| config);
    for id in 50..58 {
        let peer = Peer::dial(id.into(), address(id as u32));
        site.gateway(|gateway| gateway.set_peer(peer, [keys(PSK, GATEWAY, id)]))
            .unwrap();
    }
    site.add_device(FLEET, 1, address(1));
    site.0.run_for(secs(1));
    site.0
        .with_node(0, |gateway, now| gateway.rekey(now, 1.into()))
        .unwrap();
    assert_eq!(site.reachable(1), [1]);
    assert_eq!(site.0.node(0).session(1.into()).unwrap().epoch, 1);
}

#[test]
fn a_slot_is_evicted_only_for_a_host_that_holds_two_fewer() {
    // Four handshakes leave three slots for newcomers.
    let evicted = |hosts: &[u8]| Site::<Growing>::new(|it| it.with_limits(9, 4)).crowd(hosts);
    assert_eq!(evicted(&[1, 2, 3, 4]), [0; 0]);
    assert_eq!(evicted(&[1, 2, 2, 1]), [0; 0]);
    assert!(matches!(evicted(&[1, 2, 2, 3])[..], [2 | 3]));
}

#[test]
fn of_two_handshakes_one_is_kept_from_newcomers() {
    let mut site = Site::<Growing>::new(|config| config.with_limits(9, 2));
    site.crowd(&[1, 2]);
    assert_eq!(site.0.node(0).handshakes(), 1);
}

#[test]
fn slots_do_not_use_up_the_share_for_dialling() {
    let mut site = Site::<Growing>::new(|config| config.with_limits(9, 4));
    site.crowd(&[1, 2, 3]);
    let peer = Peer::dial(50.into(), address(50));
    site.gateway(|gateway| gateway.set_peer(peer, [keys(PSK, GATEWAY, 50)]))
        .unwrap();
    site.0.run_for(millis(1));
    assert_eq!(site.0.node(0).handshakes(), 4);
}

#[test]
fn a_cold_start_takes_a_rekeys_buffer_only_if_there_is_no_other() {
    for buffers in [1, 2] {
        let mut site = Site::<Growing>::new(|config| config);
        site.add_device(FLEET, 1, address(1));
        let config = Config::new(1.into())
            .with_key_age(secs(200), secs(400))
            .with_session_age(secs(400))
            .with_limits(1, buffers);
        site.0
            .with_node(1, |device, _| device.configure(config))
            .unwrap();
        // The device dials again at 300 s, while the gateway leaves its rekey unanswered.
        site.0.run_for(secs(299));
        site.0.set_awake(0, false);
        site.0
            .with_node(1, |device, now| device.rekey(now, GATEWAY.into()))
            .unwrap();
        let dialled = Rc::new(Cell::new(false));
        let seen = dialled.clone();
        site.0.set_tap(move |datagram| {
            seen.update(|seen| seen || datagram.bytes[0] == 0x01);
            vec![]
        });
        site.0.run_for(secs(2));
        assert!(dialled.get());
        assert_eq!(site.0.node(1).handshakes(), buffers as _);
    }
}
