//! One transaction: its steps in order, and what follows from it once it is committed.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use hybrid_kem::NodeId;
use hybrid_kem::fleet::RevocationList;

use super::batch::Batch;
use super::database::{Database, values};
use super::members::{Member, Membership};
use super::{Claim, News, Outgoing};

/// What a gateway carries from one transaction to the next.
#[derive(Clone, Copy, Default)]
pub(super) struct Position {
    /// Zero until it is registered.
    pub(super) run: i64,
    pub(super) batch: i64,
    /// Mail from this number on was stored during this run, and so is in no restored backup.
    pub(super) first_seq: i64,
    pub(super) next_seq: i64,
    pub(super) changes: i64,
    pub(super) waiting: i64,
    pub(super) holds_lease: bool,
}

/// What a transaction is to do beside its batch.
#[derive(Clone, Copy)]
pub(super) struct Duties {
    /// Look for expired mail, dead gateways and a free lease.
    pub(super) review: bool,
    pub(super) wants_lease: bool,
    pub(super) stopping: bool,
}

/// What holds once the transaction is committed.
#[derive(Default)]
pub(super) struct Effects {
    pub(super) position: Position,
    pub(super) now: i64,
    pub(super) news: Vec<News>,
    pub(super) outgoing: Vec<Outgoing>,
    /// Rows of `outgoing` that are older than this transaction have become ours.
    pub(super) adopted: bool,
    /// The claimed devices that already had rows in `outgoing`.
    pub(super) backlogged: Vec<NodeId>,
    /// More mail has expired than one transaction takes.
    pub(super) review_again: bool,
    /// Whether the posts were taken.
    pub(super) posted: bool,
    /// Labels for the metrics.
    pub(super) downlinks: Vec<&'static str>,
    pub(super) outcomes: Vec<&'static str>,
    pub(super) uplinks: u64,
}

pub(super) struct Transaction<'a> {
    pub(super) database: &'a mut Database,
    pub(super) member: &'a Member,
    pub(super) now: i64,
    pub(super) position: Position,
    pub(super) effects: Effects,
}

impl<'a> Transaction<'a> {
    pub(super) async fn begin(
        database: &'a mut Database,
        member: &'a Member,
        before: Position,
    ) -> Result<Self> {
        let now = database.lock().await?;
        let counters = "SELECT next_seq, waiting, changes FROM store";
        let (next_seq, waiting, changes) = database.row(counters, &[]).await?;
        Ok(Self {
            database,
            member,
            now,
            position: Position {
                batch: before.batch + 1,
                next_seq,
                waiting,
                changes,
                ..before
            },
            effects: Effects::default(),
        })
    }

    /// Does all but commit.
    pub(super) async fn apply(
        mut self,
        batch: &Batch,
        mut before: Position,
        membership: Membership,
        mut duties: Duties,
    ) -> Result<Effects> {
        if membership != Membership::Current {
            self.position.next_seq = self.position.next_seq.max(before.next_seq);
            self.register().await?;
            (before.next_seq, before.changes) = (self.position.next_seq, -1);
            (self.effects.adopted, duties.review) = (true, true);
        }
        if membership == Membership::RolledBack {
            self.effects.news.push(News::RolledBack);
        }
        if duties.review {
            self.adopt_from_the_dead().await?;
            self.settle_lease(duties.wants_lease).await?;
        }
        let owned: HashSet<Claim> = self.check_claims(batch).await?;
        self.end_mail(&batch.ended, &owned).await?;
        self.name_mail(&batch.named, &owned).await?;
        self.store_uplinks(&batch.uplinks, &owned).await?;
        for item in batch.spills.iter().flat_map(|it| &it.0) {
            self.queue(item.clone());
        }
        self.take_posts(batch).await?;
        for &(claim, after) in batch.pages.iter().filter(|it| owned.contains(&it.0)) {
            let page = self.page(claim.peer, after).await?;
            self.effects.news.push(News::Page(claim, page));
        }
        for &(claim, cause) in batch.claims.values() {
            self.claim(claim, cause).await?;
        }
        self.find_backlogs(batch).await?;
        self.note_presence(batch).await?;
        self.store_lists(&batch.lists).await?;
        let has_changed = self.position.changes != before.changes;
        if has_changed {
            self.find_changes(before).await?;
        }
        if has_changed || duties.review {
            self.expire_mail().await?;
        }
        self.insert_outgoing().await?;
        self.sign_off(duties.stopping).await?;
        let at = self.position;
        let counters = "UPDATE store SET next_seq = $1, waiting = $2, changes = $3";
        let values = values![at.next_seq, at.waiting, at.changes];
        self.database.run(counters, &values).await?;
        (self.effects.position, self.effects.now) = (at, self.now);
        Ok(self.effects)
    }

    pub(super) fn take_seq(&mut self) -> i64 {
        self.position.next_seq += 1;
        self.position.next_seq - 1
    }

    /// Keeps something for the service.
    pub(super) fn queue(&mut self, item: Outgoing) {
        let seq = Some(self.take_seq());
        self.effects.outgoing.push(Outgoing { seq, ..item });
    }

    async fn insert_outgoing(&mut self) -> Result<()> {
        let rows = Vec::from_iter(self.effects.outgoing.iter().map(|it| {
            let (seq, gateway) = (it.seq.unwrap_or_default(), &self.member.name);
            let topic = it.topic as i64;
            values![
                seq,
                gateway,
                it.peer,
                topic,
                &it.name,
                &it.correlation,
                &it.data
            ]
        }));
        let insert = "INSERT INTO outgoing (seq, gateway, device, topic, name, correlation, data) \
             VALUES {}";
        self.database.run_for(insert, &rows).await
    }

    async fn store_lists(&mut self, lists: &[Arc<[u8]>]) -> Result<()> {
        for bytes in lists {
            let list = RevocationList::parse(bytes)?;
            let (issuer, changes) = (list.issuer().to_string(), self.position.changes + 1);
            let version = i64::try_from(list.version()).unwrap_or(i64::MAX);
            let upsert = "INSERT INTO revocations (issuer, version, changed, list) \
                 VALUES ($1, $2, $3, $4) ON CONFLICT (issuer) DO UPDATE \
                 SET version = $2, changed = $3, list = $4 WHERE revocations.version < $2";
            let values = values![&issuer, version, changes, &**bytes];
            if self.database.run(upsert, &values).await? > 0 {
                self.position.changes = changes;
            }
        }
        Ok(())
    }

    /// Tells of the lists, the purges and the mail that anyone has stored since `before`.
    async fn find_changes(&mut self, before: Position) -> Result<()> {
        let lists = "SELECT list FROM revocations WHERE changed > $1";
        let lists = self.database.rows(lists, &values![before.changes]).await?;
        let lists = lists.into_iter().map(|(it,): (Vec<u8>,)| it.into());
        self.effects.news.extend(lists.map(News::List));
        self.find_mail(before).await
    }
}
