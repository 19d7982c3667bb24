//! Keeps one device from filling the store with what the service has yet to take.
//!
//! A backlog is weighed in the database, because a count in memory would have to follow restarts,
//! restored backups and the rows that other gateways adopt. Weighing reads the whole backlog, so it is
//! done only now and then, and a device may pass its quota by a little.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use anyhow::Result;
use hybrid_kem::NodeId;

use super::database::{Database, values};
use super::{News, Outgoing, Topic};

/// A device is weighed this many times while it stores a whole quota.
const WEIGHINGS: usize = 8;
/// Weighing the devices that are over their quota takes one part in this many of the store's time.
const DUTY: u32 = 20;
const MAX_PAUSE: Duration = Duration::from_secs(5);

pub(super) struct Quota {
    limit: usize,
    /// The [weight](Outgoing::weight) that each device has stored since it was weighed.
    unweighed: HashMap<NodeId, usize>,
    /// The devices that have stored enough to be weighed again.
    due: VecDeque<NodeId>,
    /// The devices that are over their quota, and when the first of them is next weighed.
    over: VecDeque<NodeId>,
    weigh_at: Instant,
}

impl Quota {
    pub(super) fn new(limit: usize) -> Self {
        Self {
            limit,
            unweighed: HashMap::new(),
            due: VecDeque::new(),
            over: VecDeque::new(),
            weigh_at: Instant::now(),
        }
    }

    pub(super) fn on_stored(&mut self, items: &[Outgoing]) {
        // Results are the service's doing, and may be for any id at all.
        for item in items.iter().filter(|it| it.topic != Topic::Result) {
            self.add(item.peer, item.weight());
        }
    }

    /// These devices bring a backlog from an earlier run or another gateway, which may be of any size.
    pub(super) fn on_claimed(&mut self, peers: &[NodeId]) {
        peers.iter().for_each(|&peer| self.add(peer, self.limit));
    }

    fn add(&mut self, peer: NodeId, weight: usize) {
        let step = self.limit.div_ceil(WEIGHINGS);
        let unweighed = self.unweighed.entry(peer).or_default();
        let before = std::mem::replace(unweighed, unweighed.saturating_add(weight));
        if before < step && *unweighed >= step {
            self.due.push_back(peer);
        }
    }

    pub(super) fn is_due(&self) -> bool {
        !self.due.is_empty()
    }

    /// Weighs at most one device of each queue, and tells of those that have crossed their quota.
    pub(super) async fn weigh(
        &mut self,
        database: &mut Database,
        us: &str,
    ) -> Result<Option<News>> {
        if let Some(&peer) = self.due.front() {
            let is_news = !self.over.contains(&peer) && self.is_over(database, us, peer).await?;
            self.due.pop_front();
            self.unweighed.remove(&peer);
            if is_news {
                self.over.push_back(peer);
                return Ok(Some(News::OverQuota(peer)));
            }
        }
        let start = Instant::now();
        if let Some(&peer) = self.over.front().filter(|_| self.weigh_at <= start) {
            let is_over = self.is_over(database, us, peer).await?;
            self.weigh_at = Instant::now() + MAX_PAUSE.min(start.elapsed() * DUTY);
            self.over.pop_front();
            if !is_over {
                return Ok(Some(News::UnderQuota(peer)));
            }
            self.over.push_back(peer);
        }
        Ok(None)
    }

    async fn is_over(&self, database: &mut Database, us: &str, peer: NodeId) -> Result<bool> {
        let select = "SELECT count(*), coalesce(sum(length(data)), 0) FROM outgoing \
             WHERE device = $1 AND gateway = $2";
        let (rows, bytes): (i64, i64) = database.row(select, &values![peer, us]).await?;
        Ok(rows as usize * Outgoing::OVERHEAD + bytes as usize >= self.limit)
    }
}
