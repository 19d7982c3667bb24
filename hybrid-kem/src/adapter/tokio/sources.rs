//! Which of a host's addresses each datagram leaves from.
//!
//! On a socket bound to a wildcard, the system chooses the source by its routes. A peer that dialled
//! another of the host's addresses would never see the answer, since its NAT, firewall or connected
//! socket drops it (RFC 1122, section 4.1.3.5).

use core::net::IpAddr;
use std::collections::{HashMap, VecDeque};

use crate::Address;
use crate::wire::Packet;

/// The fewest new entries between two prunings.
const PRUNING_GAP: usize = 4096;

/// Only datagrams that the endpoint has accepted count, and HELLO and QUERY, which anyone can replay,
/// steer nothing but their own replies. A node that dials leaves the choice to the system, since it
/// may move to another network.
#[derive(Default)]
pub(super) struct Sources {
    /// For each stateless reply that the endpoint has queued, in the same order.
    replies: VecDeque<(Address, IpAddr)>,
    /// For the peers that have dialled this node.
    peers: HashMap<Address, Dialled>,
    /// The entries that `peers` has gained since it was pruned.
    added: usize,
}

struct Dialled {
    local: IpAddr,
    /// It was used since the last pruning, so it may be for a handshake that is under way.
    recent: bool,
}

impl Sources {
    /// Notes a datagram that the endpoint has accepted. `is_responder` says whether the peer dialled
    /// the session with a given id.
    pub(super) fn on_accepted(
        &mut self,
        (from, local): (Address, IpAddr),
        datagram: &[u8],
        is_responder: impl FnOnce(u32) -> bool,
    ) {
        match Packet::parse(datagram) {
            Ok(Packet::Hello(_) | Packet::Query(_)) => {
                return self.replies.push_back((from, local));
            }
            Ok(Packet::Open(_)) => {}
            Ok(Packet::Record(header)) if is_responder(header.sid) => {}
            _ => return,
        }
        let recent = true;
        self.added += usize::from(self.peers.insert(from, Dialled { local, recent }).is_none());
    }

    /// The source for a datagram that the endpoint has just made, unless the system is to choose.
    pub(super) fn choose(&mut self, to: Address, datagram: &[u8]) -> Option<IpAddr> {
        if self.replies.is_empty() && self.peers.is_empty() {
            return None;
        }
        match Packet::parse(datagram) {
            Ok(Packet::Cookie(_) | Packet::Answer(_)) => {
                let mut replies = core::iter::from_fn(|| self.replies.pop_front());
                replies.find(|&(asker, _)| asker == to).map(|it| it.1)
            }
            Ok(Packet::Hello(_)) => {
                self.peers.remove(&to);
                None
            }
            _ => self.peers.get(&to).map(|dialled| dialled.local),
        }
    }

    /// Whether enough entries are new to pay for a pass over all of them.
    pub(super) fn needs_pruning(&self) -> bool {
        self.added >= PRUNING_GAP.max(self.peers.len() / 3)
    }

    /// Forgets the addresses that are neither recent nor those of `sessions`.
    pub(super) fn prune(&mut self, sessions: impl Iterator<Item = Address>) {
        for address in sessions {
            self.peers.entry(address).and_modify(|it| it.recent = true);
        }
        self.peers.retain(|_, it| core::mem::take(&mut it.recent));
        self.added = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn peers_that_come_and_go_take_bounded_memory_and_displace_no_session() {
        let mut record = [0; crate::OVERHEAD];
        record[0] = crate::wire::RecordType::Data as u8;
        let (mut sources, local) = (Sources::default(), IpAddr::from([192, 0, 2, 1]));
        let lasting = Address::Other(0);
        for peer in (0..10 * PRUNING_GAP as u64).map(Address::Other) {
            sources.on_accepted((peer, local), &record, |_| true);
            if sources.needs_pruning() {
                sources.prune([lasting].into_iter());
            }
            assert_eq!(sources.choose(peer, &record), Some(local));
            assert!(sources.peers.len() <= 2 * PRUNING_GAP + 1);
        }
        assert_eq!(sources.choose(lasting, &record), Some(local));
        assert_eq!(sources.choose(Address::Other(1), &record), None);
    }
}
