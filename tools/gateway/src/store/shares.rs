//! Gives each device a small share of what the service has in hand.
//!
//! This is for a service that takes each device's rows at their own pace. Without it, the backlog of a
//! device that is slow or ignored would take all the room, and stand in front of every other's rows.

use std::collections::{HashMap, VecDeque};

use hybrid_kem::NodeId;

/// A device that has this [weight](super::Outgoing::weight) in hand is passed over.
pub(super) const SHARE: usize = 4 << 10;

#[derive(Default)]
pub(super) struct Shares {
    in_hand: HashMap<NodeId, usize>,
    /// The devices that have been passed over.
    behind: HashMap<NodeId, Behind>,
    /// Those of them that have room again, in turn.
    hungry: VecDeque<NodeId>,
}

struct Behind {
    /// The first of its rows that was passed over.
    seq: i64,
    is_hungry: bool,
}

impl Shares {
    /// Whether the row may be fed. A device's rows must be offered in order.
    pub(super) fn admit(&mut self, peer: NodeId, seq: i64, weight: usize) -> bool {
        let is_admitted = !self.behind.contains_key(&peer) && self.weight(peer) < SHARE;
        match is_admitted {
            true => *self.in_hand.entry(peer).or_default() += weight,
            false => self.pass_over(peer, seq),
        }
        is_admitted
    }

    pub(super) fn pass_over(&mut self, peer: NodeId, seq: i64) {
        let is_hungry = false;
        self.behind.entry(peer).or_insert(Behind { seq, is_hungry });
        self.note_room(peer);
    }

    pub(super) fn on_taken(&mut self, peer: NodeId, weight: usize) {
        match self.weight(peer) - weight {
            0 => self.in_hand.remove(&peer),
            rest => self.in_hand.insert(peer, rest),
        };
        self.note_room(peer);
    }

    fn weight(&self, peer: NodeId) -> usize {
        self.in_hand.get(&peer).copied().unwrap_or(0)
    }

    fn note_room(&mut self, peer: NodeId) {
        if self.weight(peer) <= SHARE / 2
            && let Some(behind) = self.behind.get_mut(&peer)
            && !std::mem::replace(&mut behind.is_hungry, true)
        {
            self.hungry.push_back(peer);
        }
    }

    /// A device that has room again, and the first of its rows that was passed over.
    pub(super) fn hungry(&self) -> Option<(NodeId, i64)> {
        let peer = *self.hungry.front()?;
        Some((peer, self.behind.get(&peer)?.seq))
    }

    /// That device's rows are about to be offered from there.
    pub(super) fn catch_up(&mut self) {
        if let Some(peer) = self.hungry.pop_front() {
            self.behind.remove(&peer);
        }
    }

    /// All rows are about to be offered again.
    pub(super) fn rewind(&mut self) {
        self.behind.clear();
        self.hungry.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_device_past_its_share_goes_on_from_the_row_that_was_passed_over() {
        let (mut shares, [slow, other]) = (Shares::default(), [7, 8].map(NodeId::from));
        let admitted = [1, 2, 3].map(|seq| shares.admit(slow, seq, SHARE / 2));
        assert_eq!((admitted, shares.hungry()), ([true, true, false], None));
        assert!(shares.admit(other, 4, 10 * SHARE));
        shares.on_taken(slow, SHARE / 2);
        assert!(!shares.admit(slow, 5, 1), "it would overtake row 3");
        assert_eq!(shares.hungry(), Some((slow, 3)));
        shares.catch_up();
        assert!(shares.admit(slow, 3, 1) && shares.hungry().is_none());
    }
}
