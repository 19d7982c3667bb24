//! Hands the service what is stored for it, in order, and deletes what it has taken.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use hybrid_kem::NodeId;
use tokio::sync::mpsc;

use super::database::{Database, node_id, values};
use super::{Fed, Outgoing, Topic};

/// The [weight](Outgoing::weight) that the service may have in hand before it is fed more.
const WINDOW: usize = 4 << 20;
/// How much more it may have in hand, of the devices that are withheld.
const MAX_WITHHELD: usize = 64 << 20;
const FETCH_LEN: usize = 512;
const RETRY_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Feed {
    service: Option<mpsc::UnboundedSender<Fed>>,
    /// Every row of ours up to this one has been fed, unless its device is withheld.
    through: i64,
    /// The device and the weight of each row that the service has in hand, and the sum of the weights.
    in_hand: HashMap<i64, (NodeId, usize)>,
    weight: usize,
    /// The devices whose rows the service is not taking, and their part of `weight`.
    withheld: HashMap<NodeId, Withheld>,
    withheld_weight: usize,
    /// The rows that are yet to be deleted.
    taken: HashSet<i64>,
    has_set_aside: bool,
    /// When to look again at the rows that were set aside.
    retry_at: Option<Instant>,
}

struct Withheld {
    weight: usize,
    /// The first of the device's rows that was passed over.
    first_skipped: i64,
}

impl Feed {
    pub(super) fn restart(&mut self, service: mpsc::UnboundedSender<Fed>) {
        *self = Self {
            service: Some(service),
            taken: std::mem::take(&mut self.taken),
            ..Self::default()
        };
    }

    /// A restored store may give the numbers of the rows that were fed to other rows.
    pub(super) fn forget(&mut self) {
        *self = Self {
            service: self.service.take(),
            ..Self::default()
        };
    }

    /// Rows that have been passed over may have become ours.
    pub(super) fn rewind(&mut self) {
        self.through = 0;
    }

    pub(super) fn on_taken(&mut self, seq: i64) {
        if self.take_back(seq) {
            self.taken.insert(seq);
        }
    }

    pub(super) fn on_set_aside(&mut self, seq: i64) {
        self.has_set_aside |= self.take_back(seq);
    }

    /// Returns whether the service had the row in hand.
    fn take_back(&mut self, seq: i64) -> bool {
        let Some((peer, weight)) = self.in_hand.remove(&seq) else {
            return false;
        };
        self.weight -= weight;
        if let Some(withheld) = self.withheld.remove(&peer) {
            self.withheld_weight -= withheld.weight;
            self.through = self.through.min(withheld.first_skipped - 1);
        }
        true
    }

    pub(super) fn withhold(&mut self, peer: NodeId) {
        if self.withheld.contains_key(&peer) {
            return;
        }
        let rows = self.in_hand.values().filter(|it| it.0 == peer);
        let (weight, first_skipped) = (rows.map(|it| it.1).sum(), i64::MAX);
        // With no row in hand, as after `forget`, nothing would ever release the device.
        if weight > 0 {
            self.withheld_weight += weight;
            self.withheld.insert(
                peer,
                Withheld {
                    weight,
                    first_skipped,
                },
            );
        }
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
        self.weight < WINDOW + self.withheld_weight.min(MAX_WITHHELD)
            && self.service.as_ref().is_some_and(|it| !it.is_closed())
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
        self.has_room() && self.through + 1 < next_seq
    }

    pub(super) async fn fetch(
        &mut self,
        database: &mut Database,
        gateway: &str,
        next_seq: i64,
    ) -> Result<()> {
        type Row = (i64, i64, i64, String, Vec<u8>, Vec<u8>);
        let select = "SELECT seq, device, topic, name, correlation, data FROM outgoing \
             WHERE seq > $1 AND seq < $2 AND gateway = $3 ORDER BY seq LIMIT $4";
        let values = values![self.through, next_seq, gateway, FETCH_LEN as i64];
        let rows: Vec<Row> = database.rows(select, &values).await?;
        let through = rows.get(FETCH_LEN - 1).map_or(next_seq - 1, |row| row.0);
        let is_new = |seq| !self.in_hand.contains_key(&seq) && !self.taken.contains(&seq);
        let rows = rows.into_iter().filter(|row| is_new(row.0));
        let items = rows.map(|(seq, device, topic, name, correlation, data)| {
            Ok(Outgoing {
                seq: Some(seq),
                peer: node_id(device),
                topic: Topic::from_column(topic).context("a row has an unknown topic")?,
                name,
                correlation,
                data,
            })
        });
        self.hand_over(items.collect::<Result<_>>()?, through);
        Ok(())
    }

    fn hand_over(&mut self, mut items: Vec<Outgoing>, through: i64) {
        items.retain(|item| {
            let seq = item.seq.unwrap_or_default();
            if let Some(withheld) = self.withheld.get_mut(&item.peer) {
                withheld.first_skipped = withheld.first_skipped.min(seq);
                return false;
            }
            self.in_hand.insert(seq, (item.peer, item.weight()));
            self.weight += item.weight();
            true
        });
        self.through = through;
        if let Some(service) = &self.service {
            // A service that has hung up starts over with a new channel.
            _ = service.send(Fed { items, through });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(peer: u64, seq: i64, len: usize) -> Outgoing {
        Outgoing {
            seq: Some(seq),
            ..Outgoing::new(peer.into(), Topic::Uplink, vec![0; len])
        }
    }

    #[test]
    fn a_withheld_device_leaves_room_and_goes_on_where_it_stopped() {
        let (mut feed, (service, mut fed)) = (Feed::default(), mpsc::unbounded_channel());
        feed.restart(service);
        feed.on_stored(vec![row(7, 1, WINDOW)], 1..2);
        assert_eq!(fed.try_recv().unwrap().items.len(), 1);
        assert!(!feed.is_hungry(5));
        feed.withhold(7.into());
        feed.on_stored(vec![row(8, 2, 0), row(7, 3, 0), row(8, 4, 0)], 2..5);
        let seqs = Vec::from_iter(fed.try_recv().unwrap().items.iter().flat_map(|it| it.seq));
        assert_eq!((seqs, feed.is_hungry(5)), (vec![2, 4], false));
        feed.on_taken(1);
        assert_eq!((feed.through, feed.is_hungry(5)), (2, true));
    }

    #[test]
    fn refused_rows_are_not_tried_again_before_the_newest_has_been_fed() {
        let mut feed = Feed::default();
        feed.hand_over(vec![row(7, 1, 0)], 512);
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
