//! Hands the service what is stored for it, in order, and deletes what it has taken.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use hybrid_kem::NodeId;
use tokio::sync::mpsc;

use super::database::{Database, Value, node_id, values};
use super::shares::{SHARE, Shares};
use super::{Fed, Order, Outgoing, Topic};

/// The [weight](Outgoing::weight) that the service may have in hand before it is fed more.
const WINDOW: usize = 4 << 20;
/// The same with shares. Devices that the service ignores keep theirs, so there is room for thousands.
const SHARED_WINDOW: usize = 64 << 20;
const FETCH_LEN: usize = 512;
/// The most rows that one share holds.
const CATCH_UP_LEN: usize = SHARE / Outgoing::OVERHEAD;
const RETRY_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Feed {
    service: Option<mpsc::UnboundedSender<Fed>>,
    /// Every row of ours up to this one has been fed, or passed over for lack of a share.
    through: i64,
    /// The device and the weight of each row that the service has in hand, and the sum of the weights.
    in_hand: HashMap<i64, (NodeId, usize)>,
    weight: usize,
    shares: Option<Shares>,
    /// The rows that are yet to be deleted.
    taken: HashSet<i64>,
    has_set_aside: bool,
    /// When to look again at the rows that were set aside.
    retry_at: Option<Instant>,
}

impl Feed {
    pub(super) fn restart(&mut self, service: mpsc::UnboundedSender<Fed>, order: Order) {
        *self = Self {
            service: Some(service),
            shares: (order == Order::ByDevice).then(Shares::default),
            taken: std::mem::take(&mut self.taken),
            ..Self::default()
        };
    }

    /// A restored store may give the numbers of the rows that were fed to other rows.
    pub(super) fn forget(&mut self) {
        *self = Self {
            service: self.service.take(),
            shares: self.shares.as_ref().map(|_| Shares::default()),
            ..Self::default()
        };
    }

    /// Rows that have been passed over may have become ours.
    pub(super) fn rewind(&mut self) {
        self.through = 0;
        self.shares.iter_mut().for_each(Shares::rewind);
    }

    pub(super) fn on_taken(&mut self, seq: i64) {
        if self.take_back(seq) {
            self.taken.insert(seq);
        }
    }

    pub(super) fn on_set_aside(&mut self, seq: i64) {
        self.take_back(seq);
        self.has_set_aside = true;
    }

    /// Returns whether the service had the row in hand.
    fn take_back(&mut self, seq: i64) -> bool {
        let Some((peer, weight)) = self.in_hand.remove(&seq) else {
            return false;
        };
        self.weight -= weight;
        if let Some(shares) = &mut self.shares {
            shares.on_taken(peer, weight);
        }
        true
    }

    pub(super) fn has_taken(&self) -> bool {
        !self.taken.is_empty()
    }

    /// Follow it with [`on_deleted`](Self::on_deleted) once it is committed.
    pub(super) async fn delete_taken(&self, database: &mut Database) -> Result<()> {
        let mut taken = Vec::from_iter(self.taken.iter().copied());
        taken.sort_unstable();
        let mut singles = Vec::new();
        for run in taken.chunk_by(|a, b| a + 1 == *b) {
            if let [first, .., last] = *run
                && run.len() >= 16
            {
                let delete = "DELETE FROM outgoing WHERE seq BETWEEN $1 AND $2";
                database.run(delete, &values![first, last]).await?;
            } else {
                singles.extend(run.iter().map(|&seq| values![seq]));
            }
        }
        let delete = "DELETE FROM outgoing WHERE seq IN ({})";
        database.run_for(delete, &singles).await
    }

    pub(super) fn on_deleted(&mut self) {
        self.taken.clear();
    }

    fn has_room(&self) -> bool {
        let window = self.shares.as_ref().map_or(WINDOW, |_| SHARED_WINDOW);
        self.weight < window && self.service.as_ref().is_some_and(|it| !it.is_closed())
    }

    /// Takes all our rows with numbers in `stored`, which saves reading them back.
    pub(super) fn on_stored(&mut self, items: Vec<Outgoing>, stored: std::ops::Range<i64>) {
        if self.has_room() && self.through + 1 == stored.start && !stored.is_empty() {
            self.hand_over(items, stored.end - 1);
        }
    }

    /// Whether [`fetch`](Self::fetch) has something to do.
    pub(super) fn is_hungry(&mut self, next_seq: i64) -> bool {
        // Only once the newest row has been fed, or a long run of refused rows would hide all behind it.
        if self.has_set_aside && self.through + 1 >= next_seq {
            self.retry_at.get_or_insert(Instant::now() + RETRY_INTERVAL);
        }
        if self.retry_at.take_if(|at| *at <= Instant::now()).is_some() {
            self.has_set_aside = false;
            self.rewind();
        }
        self.has_room() && (self.through + 1 < next_seq || self.hungry_device().is_some())
    }

    fn hungry_device(&self) -> Option<(NodeId, i64)> {
        self.shares.as_ref()?.hungry()
    }

    pub(super) async fn fetch(
        &mut self,
        database: &mut Database,
        gateway: &str,
        next_seq: i64,
    ) -> Result<()> {
        for _ in 0..FETCH_LEN / CATCH_UP_LEN {
            let Some((peer, first)) = self.hungry_device() else {
                break;
            };
            let passed_over = "device = $1 AND seq BETWEEN $2 AND $3 AND gateway = $4";
            let values = values![peer, first, self.through, gateway];
            let rows = select(database, passed_over, &values, CATCH_UP_LEN).await?;
            let last = rows.get(CATCH_UP_LEN - 1).and_then(|row| row.seq);
            self.shares.iter_mut().for_each(Shares::catch_up);
            self.hand_over(self.without_fed(rows), self.through);
            if let Some((shares, last)) = self.shares.as_mut().zip(last) {
                shares.pass_over(peer, last + 1);
            }
        }
        if self.through + 1 < next_seq {
            let unseen = "seq > $1 AND seq < $2 AND gateway = $3";
            let values = values![self.through, next_seq, gateway];
            let rows = select(database, unseen, &values, FETCH_LEN).await?;
            let last = rows.get(FETCH_LEN - 1).and_then(|row| row.seq);
            self.hand_over(self.without_fed(rows), last.unwrap_or(next_seq - 1));
        }
        Ok(())
    }

    fn without_fed(&self, mut rows: Vec<Outgoing>) -> Vec<Outgoing> {
        let is_new = |seq| !self.in_hand.contains_key(&seq) && !self.taken.contains(&seq);
        rows.retain(|row| row.seq.is_some_and(is_new));
        rows
    }

    fn hand_over(&mut self, mut items: Vec<Outgoing>, through: i64) {
        items.retain(|item| {
            let (peer, seq, weight) = (item.peer, item.seq.unwrap_or_default(), item.weight());
            let is_fed = (self.shares.as_mut()).is_none_or(|it| it.admit(peer, seq, weight));
            if is_fed {
                self.in_hand.insert(seq, (peer, weight));
                self.weight += weight;
            }
            is_fed
        });
        self.through = through;
        if let Some(service) = &self.service {
            // A service that has hung up starts over with a new channel.
            _ = service.send(Fed { items, through });
        }
    }
}

/// The oldest rows that meet the condition.
async fn select(
    database: &mut Database,
    condition: &str,
    values: &[Value<'_>],
    limit: usize,
) -> Result<Vec<Outgoing>> {
    type Row = (i64, i64, i64, String, Vec<u8>, Vec<u8>);
    let select = format!(
        "SELECT seq, device, topic, name, correlation, data FROM outgoing \
         WHERE {condition} ORDER BY seq LIMIT {limit}"
    );
    let rows: Vec<Row> = database.rows(&select, values).await?;
    let items = rows
        .into_iter()
        .map(|(seq, device, topic, name, correlation, data)| {
            Ok(Outgoing {
                seq: Some(seq),
                peer: node_id(device),
                topic: Topic::from_column(topic).context("a row has an unknown topic")?,
                name,
                correlation,
                data,
            })
        });
    items.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refused_rows_are_not_tried_again_before_the_newest_has_been_fed() {
        let mut feed = Feed::default();
        feed.hand_over(Vec::new(), 512);
        feed.on_set_aside(1);
        feed.is_hungry(1000);
        assert_eq!(feed.retry_at, None);
        feed.hand_over(Vec::new(), 999);
        feed.is_hungry(1000);
        feed.retry_at = feed.retry_at.map(|_| Instant::now());
        feed.is_hungry(1000);
        assert_eq!(feed.through, 0);
    }
}
