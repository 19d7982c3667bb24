//! Bounds on what one client, and all of them together, can take.

use std::collections::HashMap;
use std::hash::Hash;
use std::net::{IpAddr, Ipv6Addr};
use std::time::{Duration, Instant};

use clap::value_parser;
use hybrid_kem::NodeId;

/// A client that has been quiet may use up this much of its rate at once.
const BURST: Duration = Duration::from_secs(2);
/// Clients that have asked within the last `BURST`. More are refused.
const MAX_ACTIVE: usize = 65_536;

#[derive(Clone, Copy, clap::Args)]
#[command(next_help_heading = "Limits")]
pub(super) struct Limits {
    /// The requests a second from one node or IP address
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = value_parser!(u32).range(1..))]
    pub(super) rate: u32,
    /// The unfinished handshakes of each listener
    #[arg(long, value_name = "N", default_value_t = 256, value_parser = value_parser!(u16).range(4..))]
    pub(super) max_handshakes: u16,
    /// The established HTTPS connections, and also DTLS sessions
    #[arg(long, value_name = "N", default_value_t = 512, value_parser = value_parser!(u16).range(1..))]
    pub(super) max_connections: u16,
    /// How long an HTTPS client may take over its handshake or its next request. A DTLS handshake,
    /// which must outlast losses, gets 6 times this, and an idle DTLS session 30 times
    #[arg(long, value_name = "SECONDS", default_value_t = 10, value_parser = value_parser!(u16).range(1..))]
    timeout: u16,
}

impl Limits {
    pub(super) fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout.into())
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Client {
    Node(NodeId),
    Network(IpAddr),
}

impl From<IpAddr> for Client {
    /// One host can choose among all the addresses of its /64.
    fn from(address: IpAddr) -> Self {
        Self::Network(match address.to_canonical() {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        })
    }
}

/// The generic cell rate algorithm: each request books a slot, at most `BURST` ahead.
///
/// The `governor` crate has the same algorithm, but cannot refuse new clients while it serves known
/// ones. With a million networks asking between two sweeps, its table peaked at 104 MB of heap in
/// version 0.10; this one stops at `MAX_ACTIVE` and 8 MB.
pub(super) struct Rate {
    slot: Duration,
    booked: HashMap<Client, Instant>,
    swept: Instant,
}

impl Rate {
    pub(super) fn new(per_second: u32, now: Instant) -> Self {
        Self {
            slot: Duration::from_secs(1) / per_second,
            booked: HashMap::new(),
            swept: now,
        }
    }

    pub(super) fn admit(&mut self, client: Client, now: Instant) -> bool {
        if now >= self.swept + BURST {
            self.booked.retain(|_, until| *until > now);
            self.swept = now;
        }
        let booked = self.booked.get(&client);
        let until = booked.map_or(now, |&until| until.max(now)) + self.slot;
        let admitted = until <= now + BURST && (booked.is_some() || self.booked.len() < MAX_ACTIVE);
        if admitted {
            self.booked.insert(client, until);
        }
        admitted
    }
}

/// One holder of a place in a table of handshakes or connections.
pub(super) struct Member<K> {
    pub(super) key: K,
    pub(super) client: Client,
    /// Its address may be forged.
    pub(super) unproven: bool,
    pub(super) since: Instant,
}

/// Who makes room for a newcomer once there are `most`: the longest waiting of the client that has
/// most. So a client that hoards places loses its own, and cannot keep others out.
///
/// Against proven addresses all the unproven count as one client, so a flood of forged ones displaces
/// no proven member. Among themselves they count by address, so one host displaces only its own.
pub(super) fn victim<K>(members: impl Iterator<Item = Member<K>>, most: u16) -> Option<K> {
    let members = Vec::from_iter(members);
    if members.len() < most.into() {
        return None;
    }
    let mut sizes = HashMap::<_, usize>::new();
    for member in &members {
        *sizes.entry((member.client, member.unproven)).or_default() += 1;
    }
    let unproven = members.iter().filter(|member| member.unproven).count();
    let worst = members.into_iter().max_by_key(|member| {
        let own = sizes[&(member.client, member.unproven)];
        let class = if member.unproven { unproven } else { own };
        (class, own, std::cmp::Reverse(member.since))
    });
    worst.map(|member| member.key)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn client(address: &str) -> Client {
        address.parse::<IpAddr>().unwrap().into()
    }

    #[test]
    fn each_client_gets_its_rate_and_a_burst() {
        let start = Instant::now();
        let mut rate = Rate::new(200, start);
        let (greedy, steady) = (client("192.0.2.1"), client("192.0.2.2"));
        let mut served = 0;
        for millis in 0..=10_000 {
            let now = start + Duration::from_millis(millis);
            served += u32::from(rate.admit(greedy, now));
            assert!(millis % 10 != 0 || rate.admit(steady, now));
        }
        assert_eq!(served, 200 * 12);
        assert!(rate.admit(steady, start + Duration::from_secs(60)));
        assert_eq!(rate.booked.len(), 1);
    }

    #[test]
    fn a_host_is_one_client_under_any_of_its_addresses() {
        assert!(client("2001:db8::1") == client("2001:db8::ffff:2"));
        assert!(client("2001:db8::1") != client("2001:db8:0:1::1"));
        assert!(client("::ffff:192.0.2.1") == client("192.0.2.1"));
        assert!(client("::ffff:192.0.2.1") != client("::ffff:192.0.2.2"));
    }

    /// The members are hosts, oldest first, and those from 100 up are unproven.
    fn evicted(hosts: &[u8], most: u16) -> Option<u64> {
        let start = Instant::now();
        let members = hosts.iter().zip(0..).map(|(&host, key)| Member {
            key,
            client: IpAddr::from([192, 0, 2, host]).into(),
            unproven: host >= 100,
            since: start + Duration::from_secs(key),
        });
        victim(members, most)
    }

    #[test]
    fn a_hoarder_loses_its_own_oldest_place() {
        assert_eq!(evicted(&[1, 2, 2], 4), None);
        assert_eq!(evicted(&[1, 2, 2], 3), Some(1));
    }

    #[test]
    fn unproven_hellos_displace_their_own_hosts_first_and_then_each_other() {
        assert_eq!(evicted(&[1, 100, 101, 101], 4), Some(2));
        assert_eq!(evicted(&[1, 1, 100, 101, 102], 4), Some(2));
        assert_eq!(evicted(&[100, 1, 1, 1], 4), Some(1));
    }
}
