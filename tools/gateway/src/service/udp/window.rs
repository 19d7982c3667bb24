//! What a UDP service is to acknowledge, and when each datagram is sent and resent.
//!
//! A device has one datagram outstanding, which keeps its messages in order. Devices do not wait for
//! each other, since a service may well ignore those that it does not know.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use hybrid_kem::NodeId;
use tokio::time::Instant;

use super::BURST;
use crate::store::Outgoing;

const RESEND_INTERVAL: Duration = Duration::from_secs(1);
/// The rest of the window is kept for first tries.
const MAX_RESENT: usize = BURST / 2;

/// Each device with a queue is in exactly one of `unsent`, `in_flight` and `overdue`.
#[derive(Default)]
pub(super) struct Window {
    queues: HashMap<NodeId, VecDeque<Outgoing>>,
    unsent: VecDeque<NodeId>,
    /// In the order of sending.
    in_flight: VecDeque<Flight>,
    overdue: VecDeque<NodeId>,
}

struct Flight {
    peer: NodeId,
    overdue_at: Instant,
    is_resend: bool,
}

impl Window {
    pub(super) fn push(&mut self, item: Outgoing) {
        let queue = self.queues.entry(item.peer).or_default();
        if queue.is_empty() {
            self.unsent.push_back(item.peer);
        }
        queue.push_back(item);
    }

    pub(super) fn may_send(&self) -> bool {
        self.in_flight.len() < BURST && (!self.unsent.is_empty() || self.may_resend())
    }

    fn may_resend(&self) -> bool {
        let resent = || self.in_flight.iter().filter(|it| it.is_resend).count();
        !self.overdue.is_empty() && resent() < MAX_RESENT
    }

    /// The next datagram to send or resend.
    pub(super) fn poll_send(&mut self, now: Instant) -> Option<&Outgoing> {
        let is_resend = self.may_send().then(|| self.may_resend())?;
        let peer = match is_resend {
            true => self.overdue.pop_front()?,
            false => self.unsent.pop_front()?,
        };
        self.in_flight.push_back(Flight {
            peer,
            overdue_at: now + RESEND_INTERVAL,
            is_resend,
        });
        self.queues.get(&peer)?.front()
    }

    /// When [`poll_overdue`](Self::poll_overdue) next has something.
    pub(super) fn deadline(&self) -> Option<Instant> {
        Some(self.in_flight.front()?.overdue_at)
    }

    /// A device whose acknowledgement has not come in time.
    pub(super) fn poll_overdue(&mut self, now: Instant) -> Option<NodeId> {
        self.deadline().filter(|&at| at <= now)?;
        let peer = self.in_flight.pop_front()?.peer;
        self.overdue.push_back(peer);
        Some(peer)
    }

    /// Returns whether this was the device's outstanding token.
    pub(super) fn acknowledge(&mut self, peer: NodeId, token: i64) -> bool {
        let is_next =
            |it: &&mut VecDeque<Outgoing>| it.front().and_then(|it| it.seq) == Some(token);
        let Some(queue) = self.queues.get_mut(&peer).filter(is_next) else {
            return false;
        };
        queue.pop_front();
        match self.in_flight.iter().position(|it| it.peer == peer) {
            Some(place) => _ = self.in_flight.remove(place),
            // It is late, or answers what an earlier run sent.
            None => {
                self.overdue.retain(|&it| it != peer);
                self.unsent.retain(|&it| it != peer);
            }
        }
        match queue.is_empty() {
            true => _ = self.queues.remove(&peer),
            false => self.unsent.push_back(peer),
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Topic;

    fn message(peer: u64, seq: i64) -> Outgoing {
        Outgoing {
            seq: Some(seq),
            ..Outgoing::new(peer.into(), Topic::Uplink, Vec::new())
        }
    }

    fn send_all(window: &mut Window, now: Instant) -> Vec<(NodeId, i64)> {
        while window.poll_overdue(now).is_some() {}
        let next = || window.poll_send(now).map(|it| (it.peer, it.seq.unwrap()));
        std::iter::from_fn(next).collect()
    }

    #[test]
    fn ignored_devices_are_resent_in_turn_and_hold_up_no_other() {
        let (mut window, mut now) = (Window::default(), Instant::now());
        (0..400).for_each(|seq| window.push(message(seq as u64 % 200, seq)));
        let mut tries = [0; 400];
        for _ in 0..20 {
            now += RESEND_INTERVAL;
            let sent = send_all(&mut window, now);
            assert!(sent.len() <= BURST);
            sent.iter().for_each(|it| tries[it.1 as usize] += 1);
        }
        assert!(tries[..200].iter().all(|&it| it >= 3) && tries[200..] == [0; 200]);

        (400..500).for_each(|seq| window.push(message(200, seq)));
        for seq in 400..500 {
            assert_eq!(send_all(&mut window, now), [(200.into(), seq)]);
            assert!(!window.acknowledge(200.into(), seq + 1));
            assert!(window.acknowledge(200.into(), seq));
        }
    }

    #[test]
    fn a_late_acknowledgement_ends_the_resends() {
        let (mut window, now) = (Window::default(), Instant::now());
        (1..=2).for_each(|seq| window.push(message(7, seq)));
        assert_eq!(send_all(&mut window, now), [(7.into(), 1)]);
        let later = now + RESEND_INTERVAL;
        assert_eq!(window.poll_overdue(later), Some(7.into()));
        assert!(window.acknowledge(7.into(), 1));
        assert_eq!(send_all(&mut window, later), [(7.into(), 2)]);
        assert!(window.acknowledge(7.into(), 2));
        assert!(window.queues.is_empty() && window.deadline().is_none());
    }
}
