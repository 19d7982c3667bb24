//! The store's thread: when to commit, and what to do when that fails.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tracing::{error, info, warn};

use super::batch::Batch;
use super::database::Database;
use super::feed::Feed;
use super::members::{Member, Membership};
use super::quota::Quota;
use super::transaction::{Duties, Effects, Position, Transaction};
use super::{Location, News, Request, Standing};
use crate::metrics::Metrics;

/// How soon mail that another gateway has stored is noticed.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A third of the time after which a gateway is taken to be dead.
const REVIEW_INTERVAL: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// A database that takes longer over one transaction is taken to be gone.
const PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct Worker {
    location: Location,
    member: Member,
    metrics: Arc<Metrics>,
    news: mpsc::UnboundedSender<Vec<News>>,
    standing: watch::Sender<Standing>,
    database: Option<Database>,
    position: Position,
    feed: Feed,
    quota: Quota,
    pending: Batch,
    /// The batch that is being committed, or has failed.
    current: Option<Batch>,
    /// What follows from `current`, if its COMMIT has been sent.
    in_doubt: Option<Effects>,
    wants_lease: bool,
    stopping: bool,
    is_replaced: bool,
    review_at: Instant,
    poll_at: Instant,
    /// The last error that was logged, while it lasts.
    trouble: Option<String>,
}

impl Worker {
    pub(super) fn new(
        location: Location,
        member: Member,
        metrics: Arc<Metrics>,
        news: mpsc::UnboundedSender<Vec<News>>,
        standing: watch::Sender<Standing>,
    ) -> Self {
        Self {
            quota: Quota::new(member.max_backlog),
            location,
            member,
            metrics,
            news,
            standing,
            database: None,
            position: Position::default(),
            feed: Feed::default(),
            pending: Batch::default(),
            current: None,
            in_doubt: None,
            wants_lease: false,
            stopping: false,
            is_replaced: false,
            review_at: Instant::now(),
            poll_at: Instant::now(),
            trouble: None,
        }
    }

    /// Returns the store's id. It waits for a server that is down, since a gateway that started
    /// without the stored lists could let a revoked device in.
    pub(super) async fn register(&mut self) -> Result<String> {
        loop {
            let id = async {
                self.commit().await?;
                let database = connect(&mut self.database, &self.location).await?;
                database.row("SELECT id FROM store", &[]).await
            };
            match (patiently(id).await, &self.location) {
                (Ok((id,)), _) => return Ok(id),
                (Err(error), Location::Postgres(_)) if is_passing(&error) => {
                    self.on_failure(&error).await;
                    sleep(RETRY_PAUSE).await;
                }
                (Err(error), location) => {
                    return Err(anyhow!("{error}")).context(format!(
                        "cannot keep the store in {location}; name a file that the gateway can \
                         write, or a PostgreSQL database, with `store`"
                    ));
                }
            }
        }
    }

    pub(super) async fn run(mut self, mut requests: mpsc::UnboundedReceiver<Request>) {
        while !self.news.is_closed() {
            let is_busy = self.pending.is_awaited()
                || self.feed.is_hungry(self.position.next_seq)
                || self.quota.is_due();
            if self.trouble.is_some() {
                sleep(RETRY_PAUSE).await;
            } else if !is_busy && !self.stopping {
                let request = timeout_at(self.poll_at, requests.recv()).await;
                _ = request.map(|it| self.accept(it.unwrap_or(Request::Stop)));
            }
            while let Ok(request) = requests.try_recv() {
                self.accept(request);
            }
            let is_last = self.stopping && self.current.is_none();
            match patiently(self.step()).await {
                Ok(()) if is_last || self.is_replaced => break,
                Ok(()) => {}
                Err(error) => self.on_failure(&error).await,
            }
        }
        if let Some(database) = self.database.take() {
            database.close().await;
        }
    }

    fn accept(&mut self, request: Request) {
        let batch = &mut self.pending;
        match request {
            Request::Claim(claim, cause) => _ = batch.claims.insert(claim.peer, (claim, cause)),
            Request::Release(claim) => _ = batch.released.insert(claim.peer, claim),
            Request::Seen(peers) => batch.seen.extend(peers),
            Request::Uplink(claim, mark, item) => batch.uplinks.push((claim, mark, item)),
            Request::Page(claim, after) => batch.pages.push((claim, after)),
            Request::Name(claim, seq, name) => batch.named.push((claim, seq, name)),
            Request::End(claim, seq, outcome) => batch.ended.push((claim, seq, outcome)),
            Request::Post(downlinks, answer) => batch.posts.push((downlinks, answer)),
            Request::ForgetReceipts(before) => batch.forget_receipts = Some(before),
            Request::Spill(items, answer) => batch.spills.push((items, answer)),
            Request::List(list) => batch.lists.push(list),
            Request::Feed(service, order) => self.feed.restart(service, order),
            Request::Taken(seq) => self.feed.on_taken(seq),
            Request::SetAside(seq) => self.feed.on_set_aside(seq),
            Request::WantLease(wanted) => {
                (self.wants_lease, self.review_at) = (wanted, Instant::now());
            }
            Request::Stop => {
                (self.stopping, self.wants_lease) = (true, false);
                self.review_at = Instant::now();
            }
        }
    }

    async fn step(&mut self) -> Result<()> {
        let now = Instant::now();
        let mut is_due = self.pending.is_awaited() || self.review_at <= now;
        is_due |= self.stopping || self.trouble.is_some();
        if !is_due && self.poll_at <= now {
            self.poll_at = now + POLL_INTERVAL;
            let database = connect(&mut self.database, &self.location).await?;
            let (changes,): (i64,) = database.row("SELECT changes FROM store", &[]).await?;
            is_due = changes != self.position.changes || self.feed.has_taken();
        }
        if is_due {
            self.commit().await?;
        }
        self.fetch().await?;
        let database = connect(&mut self.database, &self.location).await?;
        if let Some(news) = self.quota.weigh(database, &self.member.name).await? {
            _ = self.news.send(vec![news]);
        }
        Ok(())
    }

    async fn fetch(&mut self) -> Result<()> {
        let next_seq = self.position.next_seq;
        if self.feed.is_hungry(next_seq) {
            let database = connect(&mut self.database, &self.location).await?;
            (self.feed.fetch(database, &self.member.name, next_seq).await)?;
        }
        Ok(())
    }

    async fn commit(&mut self) -> Result<()> {
        let database = connect(&mut self.database, &self.location).await?;
        let batch = self.current.get_or_insert_with(|| self.pending.take());
        let duties = Duties {
            review: self.review_at <= Instant::now(),
            wants_lease: self.wants_lease,
            stopping: self.stopping,
        };
        let mut transaction = Transaction::begin(database, &self.member, self.position).await?;
        match transaction.membership().await? {
            Membership::Replaced => {
                self.is_replaced = true;
                _ = self.news.send(vec![News::Replaced]);
                return database.script("ROLLBACK").await;
            }
            Membership::Committed => database.script("ROLLBACK").await?,
            membership => {
                let effects = transaction
                    .apply(batch, self.position, membership, duties)
                    .await?;
                if membership == Membership::RolledBack {
                    self.feed.forget();
                }
                self.feed.delete_taken(database).await?;
                self.in_doubt = Some(effects);
                database.script("COMMIT").await?;
                self.feed.on_deleted();
                if duties.review {
                    self.review_at = Instant::now() + REVIEW_INTERVAL;
                }
            }
        }
        let committed = self.current.take().zip(self.in_doubt.take());
        let (batch, effects) = committed.context("the store has a transaction that is not ours")?;
        self.on_commit(batch, effects);
        Ok(())
    }

    fn on_commit(&mut self, batch: Batch, effects: Effects) {
        let before = std::mem::replace(&mut self.position, effects.position);
        let (metrics, next_seq) = (&self.metrics, self.position.next_seq);
        metrics.stored_messages.inc_by(effects.uplinks);
        metrics.mail_waiting.set(self.position.waiting);
        metrics.store_working.set(1);
        (effects.downlinks.iter()).for_each(|it| metrics.downlinks.count(it));
        (effects.outcomes.iter()).for_each(|it| metrics.results.count(it));
        if !effects.news.is_empty() {
            _ = self.news.send(effects.news);
        }
        for (items, answer) in batch.spills {
            metrics.plain_stored.inc_by(items.len() as u64);
            _ = answer.send(next_seq - 1);
        }
        for (_, answer) in batch.posts.into_iter().filter(|_| effects.posted) {
            _ = answer.send(effects.now);
        }
        self.quota.on_stored(&effects.outgoing);
        self.quota.on_claimed(&effects.backlogged);
        match effects.adopted {
            true => self.feed.rewind(),
            false => (self.feed).on_stored(effects.outgoing, before.next_seq..next_seq),
        }
        if effects.review_again {
            (self.review_at, self.poll_at) = (Instant::now(), Instant::now());
        }
        if self.trouble.take().is_some() {
            info!("the store works again");
        }
        self.set_standing(match (self.wants_lease, self.position.holds_lease) {
            (false, _) => Standing::Working,
            (true, true) => Standing::HoldsLease,
            (true, false) => Standing::AwaitsLease,
        });
    }

    async fn on_failure(&mut self, error: &Error) {
        self.metrics.store_working.set(0);
        self.metrics.store_failures.inc();
        self.set_standing(Standing::Failing);
        let error = error.to_string();
        if self.trouble.as_ref() != Some(&error) {
            let store = tracing::field::display(&self.location);
            match self.position.run {
                0 => warn!(store, ?error, "waiting for the store"),
                _ => error!(store, ?error, "the store fails, so nothing is acknowledged"),
            }
        }
        self.trouble = Some(error);
        self.recover().await;
        // On a full disk, handing the service its backlog is what makes room.
        if self.database.is_some() && patiently(self.drain()).await.is_err() {
            self.recover().await;
        }
    }

    async fn recover(&mut self) {
        if let Some(database) = self.database.take() {
            self.database = timeout(PATIENCE, database.recover()).await.ok().flatten();
        }
    }

    async fn drain(&mut self) -> Result<()> {
        self.fetch().await?;
        let database = connect(&mut self.database, &self.location).await?;
        // This lets the log be written from its start again, which needs no new space.
        database.script("PRAGMA wal_checkpoint(RESTART)").await?;
        self.feed.delete_taken(database).await?;
        self.feed.on_deleted();
        Ok(())
    }

    fn set_standing(&self, standing: Standing) {
        (self.standing).send_if_modified(|it| std::mem::replace(it, standing) != standing);
    }
}

async fn connect<'a>(slot: &'a mut Option<Database>, at: &Location) -> Result<&'a mut Database> {
    match slot {
        Some(database) => Ok(database),
        None => Ok(slot.insert(Database::open(at).await?)),
    }
}

async fn patiently<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let late = || sqlx::Error::Io(std::io::ErrorKind::TimedOut.into());
    timeout(PATIENCE, work).await.map_err(|_| late())?
}

/// Whether the server is out of reach, or is starting or stopping (SQLSTATE class 57).
fn is_passing(error: &Error) -> bool {
    match error.downcast_ref() {
        Some(sqlx::Error::Io(error)) => error.kind() != std::io::ErrorKind::InvalidData,
        Some(sqlx::Error::Database(error)) => error.code().is_some_and(|it| it.starts_with("57")),
        _ => false,
    }
}
