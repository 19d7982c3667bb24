//! The requests that are committed together.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use hybrid_kem::NodeId;
use hybrid_kem::messages::{Mark, Name};
use tokio::sync::oneshot;

use super::{Cause, Claim, Downlink, Outcome, Outgoing};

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
    /// Whether anyone is waiting for it.
    pub(super) fn is_awaited(&self) -> bool {
        let for_devices = self.ended.len() + self.named.len() + self.uplinks.len();
        let for_service = self.spills.len() + self.posts.len();
        for_devices + for_service + self.pages.len() + self.claims.len() + self.lists.len() > 0
    }
}
