//! ARP, the scan and the peer table, through the public interface.

use core::net::Ipv4Addr;
use core::time::Duration;
use std::collections::BTreeSet;

use fa_kyber::Instant;
use fa_kyber::discovery::{Arp, ArpError, Mac, PeerState, PeerTable, Scan, Station, neighbours};
use rand_chacha::ChaCha8Rng;
use rand_core::{Rng, SeedableRng};

fn station(mac: u8, host: u8) -> Station {
    Station::new(Mac::new([2, 0, 0, 0, 0, mac]), [10, 0, 0, host].into())
}

fn node(number: u8) -> Station {
    station(number, number)
}

fn at(seconds: u64) -> Instant {
    Instant::from_millis(seconds * 1000)
}

const REQUEST: &[u8; 42] =
    b"\xff\xff\xff\xff\xff\xff\x02\0\0\0\0\x01\x08\x06\0\x01\x08\0\x06\x04\0\x01\
    \x02\0\0\0\0\x01\x0a\0\0\x01\0\0\0\0\0\0\x0a\0\0\x02";
const REPLY: &[u8; 42] = b"\x02\0\0\0\0\x01\x02\0\0\0\0\x02\x08\x06\0\x01\x08\0\x06\x04\0\x02\
    \x02\0\0\0\0\x02\x0a\0\0\x02\x02\0\0\0\0\x01\x0a\0\0\x01";

#[test]
fn frames_are_laid_out_as_in_rfc_826() {
    let request = Arp::request(node(1), node(2).ip());
    assert_eq!(request.to_frame()[..42], *REQUEST);
    assert_eq!(Arp::parse(REQUEST), Ok(request));
    let reply = request.reply(node(2)).unwrap();
    assert_eq!(reply.to_frame()[..42], *REPLY);
    assert_eq!(Arp::parse(&reply.to_frame()).unwrap().sender(), node(2));
    assert_eq!(request.reply(node(3)), None);
    assert_eq!(reply.reply(node(1)), None, "a reply must not draw a reply");

    let tagged = [&REQUEST[..12], b"\x81\0\0\x07", &REQUEST[12..]].concat();
    assert_eq!(Arp::parse(&tagged), Ok(request));
}

#[test]
fn faulty_frames_are_told_apart() {
    for length in 0..42 {
        assert_eq!(Arp::parse(&REQUEST[..length]), Err(ArpError::Truncated));
    }
    for index in 12..22 {
        let mut frame = *REQUEST;
        frame[index] ^= 0x10;
        let error = if index < 14 {
            ArpError::NotArp
        } else {
            ArpError::Unsupported
        };
        assert_eq!(Arp::parse(&frame), Err(error));
    }
}

#[test]
fn only_resolved_neighbours_on_the_interface_are_hints() {
    let table = "\
IP address       HW type     Flags       HW address            Mask     Device
10.0.0.2         0x1         0x2         02:00:00:00:00:02     *        eth0
10.0.0.3         0x1         0x0         02:00:00:00:00:03     *        eth0
10.0.0.4         0x1         0x6         02:00:00:00:00:04     *        eth0
10.0.0.5         0x1         0x2         02:00:00:00:00:05     *        eth1
10.0.0.6         0x20        0x2         02:00:00:00:00:06     *        eth0
10.0.0.7         0x1         0x2         ff:ff:ff:ff:ff:ff     *        eth0
10.0.0.8         0x1         0x2         02:00:00:00:00:08:09  *        eth0
10.0.0.9         0x1         0x2         02:00:00";
    assert_eq!(
        Vec::from_iter(neighbours(table, "eth0")),
        [node(2), node(4)]
    );
    assert_eq!(node(10).to_string(), "10.0.0.10 at 02:00:00:00:00:0a");
}

#[test]
fn a_sweep_asks_for_every_other_host_once_and_then_rests() {
    let own = Ipv4Addr::new(10, 0, 0, 77);
    for (prefix, hosts) in [
        (0, 65_533),
        (16, 65_533),
        (24, 253),
        (30, 1),
        (31, 1),
        (32, 0),
        (99, 0),
    ] {
        let mut scan = Scan::new(own, prefix);
        for _sweep in 0..2 {
            let mut asked = BTreeSet::new();
            let mut now = scan.next_deadline();
            while let Some(ip) = scan.poll(now) {
                assert!(asked.insert(ip) && ip != own && ip.octets()[..2] == [10, 0]);
                assert_eq!(scan.poll(now), None);
                now = scan.next_deadline();
            }
            assert_eq!(asked.len(), hosts, "/{prefix}");
            assert_eq!(scan.next_deadline(), now + Duration::from_secs(60));
        }
    }
}

#[test]
fn the_lower_mac_dials_with_backoff_until_the_hint_expires() {
    let mut table = PeerTable::<4>::new(node(5));
    assert!(table.hint(at(0), node(4)) && table.hint(at(0), node(6)));
    let mut dials = Vec::new();
    while let Some(now) = table.next_deadline() {
        if let Some(peer) = table.poll_dial(now) {
            assert_eq!(peer, node(6));
            dials.push(now.as_millis() / 1000);
        }
    }
    assert_eq!(dials, [0, 5, 15, 35, 75, 155]);
    assert_eq!(table.peers().count(), 0);
}

#[test]
fn a_link_outlives_expiry_and_is_redialled_when_it_ends() {
    let mut table = PeerTable::<1>::new(node(1));
    assert!(table.linked(at(0), node(2)));
    assert!(!table.linked(at(0), node(3)) && !table.hint(at(0), node(3)));
    assert_eq!(
        (table.poll_dial(at(9999)), table.next_deadline()),
        (None, None)
    );
    table.unlinked(at(9999), node(2));
    assert_eq!(table.poll_dial(at(9999)), Some(node(2)));
    assert_eq!(
        Vec::from_iter(table.peers()),
        [(node(2), PeerState::Dialling)]
    );
}

#[test]
fn a_forgery_that_comes_first_does_not_hide_the_true_peer() {
    let mut table = PeerTable::<4>::new(node(1));
    table.hint(at(0), station(2, 66));
    table.hint(at(0), node(2));
    let dialled = [table.poll_dial(at(0)), table.poll_dial(at(1))];
    assert!(dialled.contains(&Some(node(2))));
    table.linked(at(1), node(2));
    assert_eq!(
        Vec::from_iter(table.peers()),
        [(node(2), PeerState::Linked)]
    );
}

#[test]
fn no_flood_of_forged_hints_touches_a_link_or_hurries_the_dialling() {
    let mut rng = ChaCha8Rng::seed_from_u64(826);
    let mut table = PeerTable::<8>::new(node(1));
    let links = [node(2), node(3)];
    for link in links {
        table.linked(at(0), link);
    }
    let mut dials = 0;
    for now in (0..100_000).map(Instant::from_millis) {
        let [mac, host, ..] = rng.next_u32().to_le_bytes();
        table.hint(now, station(mac % 32, host % 32));
        if let Some(peer) = table.poll_dial(now) {
            dials += 1;
            assert!(
                (1..=3)
                    .map(node)
                    .all(|known| known.mac() != peer.mac() && known.ip() != peer.ip())
            );
        }
        let linked = table.peers().filter(|peer| peer.1 == PeerState::Linked);
        assert!(linked.map(|peer| peer.0).eq(links));
    }
    assert!((900..=1000).contains(&dials), "{dials} dials in 100 s");
}

#[test]
fn the_dial_gap_and_the_expiry_are_the_callers() {
    let mut table = PeerTable::<4>::new(node(1))
        .with_dial_gap(Duration::from_secs(2))
        .with_expiry(Duration::from_secs(4));
    assert!(table.hint(at(0), node(2)) && table.hint(at(0), node(3)));
    let dials = [0, 1, 2].map(|second| table.poll_dial(at(second)).is_some());
    assert_eq!(dials, [true, false, true]);
    assert_eq!(table.next_deadline(), Some(at(4)));
    assert_eq!((table.poll_dial(at(4)), table.peers().count()), (None, 0));
}
