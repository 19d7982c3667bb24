//! Plain records and statuses, which pass through memory unless the broker is away or behind.

use std::collections::VecDeque;

use tokio::sync::{mpsc, oneshot};

use super::Shared;
use crate::store::{self, Outgoing, Request, Standing};

/// A queue this long goes to the store although the broker is there.
const SPILL_LEN: usize = 4096;
/// The longest queue, while the store takes nothing either.
const MAX_LEN: usize = 16_384;

pub(super) struct Backlog<'a> {
    shared: &'a Shared,
    /// `None` once the gateway is stopping.
    arrivals: Option<mpsc::Receiver<Outgoing>>,
    queue: VecDeque<Outgoing>,
    spill: Option<oneshot::Receiver<i64>>,
    /// The records in memory wait until the store's feed has passed this, which keeps them in order.
    barrier: i64,
}

impl<'a> Backlog<'a> {
    pub(super) fn new(shared: &'a Shared, arrivals: mpsc::Receiver<Outgoing>) -> Self {
        let mut backlog = Self {
            shared,
            arrivals: Some(arrivals),
            queue: VecDeque::new(),
            spill: None,
            barrier: 0,
        };
        // An earlier run may have left some in the store.
        backlog.spill();
        backlog
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.arrivals.is_none()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.queue.is_empty() && self.spill.is_none()
    }

    /// The next record to publish, given how far the stored ones have been published.
    pub(super) fn pop(&mut self, through: i64) -> Option<Outgoing> {
        let is_next = self.spill.is_none() && through >= self.barrier;
        // Fresh records are worth more than their order.
        let is_stuck = || *self.shared.store.standing.borrow() == Standing::Failing;
        (is_next || is_stuck()).then(|| self.queue.pop_front())?
    }

    /// Takes back, in order, what a broken connection may not have delivered.
    pub(super) fn put_back(&mut self, items: impl DoubleEndedIterator<Item = Outgoing>) {
        items.rev().for_each(|item| self.queue.push_front(item));
    }

    fn spill(&mut self) {
        let items = self.queue.drain(..).collect();
        self.spill = Some(
            self.shared
                .store
                .call(|answer| Request::Spill(items, answer)),
        );
    }

    /// Waits for records to arrive or to be stored. Cancel safe.
    pub(super) async fn turn(&mut self, is_connected: bool) {
        let enough = if is_connected { SPILL_LEN } else { 1 };
        if self.spill.is_none() && self.queue.len() >= enough {
            self.spill();
        }
        let (room, mut arrived) = (MAX_LEN.saturating_sub(self.queue.len()), Vec::new());
        let arrivals = async {
            match self.arrivals.as_mut().filter(|_| room > 0) {
                Some(arrivals) => arrivals.recv_many(&mut arrived, room).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            count = arrivals => self.arrivals = self.arrivals.take().filter(|_| count > 0),
            barrier = store::answer(&mut self.spill) => self.barrier = barrier.unwrap_or(0),
        }
        self.queue.extend(arrived);
    }

    /// Puts all that is left in the store.
    pub(super) async fn finish(&mut self) {
        while !self.is_empty() {
            self.turn(false).await;
        }
    }
}
