//! The requests that are committed together.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use hybrid_kem::NodeId;
use hybrid_kem::messages::{Mark, Name};
use tokio::sync::oneshot;

use super::{Cause, Claim, Downlink, Outcome, Outgoing};

/// Each claim and release is a round trip or more. After an outage there may be one for every device, and a
/// transaction of them all would time out, again and again.
const MAX_SESSIONS: usize = 1_000;

/// A transaction takes the fields in this order. That has the effect of taking the requests in theirs,
/// since nothing is asked under a claim before it is answered, or after it is replaced. The maps keep
/// a batch from growing with sessions that come and go while the database is away.
#[derive(Default)]
pub(super) struct Batch {
    pub(super) ended: Vec<(Claim, i64, Outcome)>,
    pub(super) named: Vec<(Claim, i64, Name)>,
    pub(super) uplinks: Vec<(Claim, Mark, Outgoing)>,
    pub(super) spills: Vec<(Vec<Outgoing>, oneshot::Sender<i64>)>,
    pub(super) forget_receipts: Option<i64>,
    pub(super) posts: Vec<(Vec<Downlink>, oneshot::Sender<i64>)>,
    pub(super) pages: Vec<(Claim, i64)>,
    pub(super) claims: HashMap<NodeId, (Claim, Cause)>,
    pub(super) seen: HashSet<NodeId>,
    pub(super) released: HashMap<NodeId, Claim>,
    pub(super) lists: Vec<Arc<[u8]>>,
}

impl Batch {
    /// Takes as much as one transaction should do. A release stays behind with its claim.
    pub(super) fn take(&mut self) -> Self {
        let mut batch = std::mem::take(self);
        let excess = batch.claims.len().saturating_sub(MAX_SESSIONS);
        self.claims = batch.claims.extract_if(|_, _| true).take(excess).collect();
        self.released = batch
            .released
            .extract_if(|peer, _| self.claims.contains_key(peer))
            .collect();
        let excess = batch.released.len().saturating_sub(MAX_SESSIONS);
        self.released
            .extend(batch.released.extract_if(|_, _| true).take(excess));
        batch
    }

    /// Whether anyone is waiting for it.
    pub(super) fn is_awaited(&self) -> bool {
        let for_devices = self.ended.len() + self.named.len() + self.uplinks.len();
        let for_service = self.spills.len() + self.posts.len();
        for_devices + for_service + self.pages.len() + self.claims.len() + self.lists.len() > 0
            || self.released.len() >= MAX_SESSIONS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_sessions_are_spread_over_transactions_and_none_is_released_before_its_claim() {
        let (mut pending, mut claimed, mut released) = (Batch::default(), HashSet::new(), 0);
        for id in 0..2_500 {
            let claim = Claim {
                peer: id.into(),
                number: 1,
            };
            pending
                .claims
                .insert(claim.peer, (claim, Cause::Session(None)));
            pending.released.insert(claim.peer, claim);
        }
        while pending.is_awaited() {
            let batch = pending.take();
            assert!(batch.claims.len().max(batch.released.len()) <= MAX_SESSIONS);
            claimed.extend(batch.claims.into_keys());
            assert!(batch.released.keys().all(|peer| claimed.contains(peer)));
            released += batch.released.len();
        }
        assert_eq!((claimed.len(), released), (2_500, 2_500));
    }
}
