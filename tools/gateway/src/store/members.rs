//! The gateways that share a store: who is alive, and who holds the lease.

use anyhow::Result;

use super::database::values;
use super::transaction::Transaction;
use crate::file::MailboxLimits;

/// A gateway that has committed nothing for this many milliseconds is taken to be dead. Being wrong
/// costs only repeats for the service, since every change checks its claim or the lease.
pub(super) const LIFETIME: i64 = 6000;

/// A gateway, as the store knows it.
pub(crate) struct Member {
    pub(crate) name: String,
    pub(crate) service: String,
    /// Whether its downlinks come from a broker, which only the holder of the lease may read.
    pub(crate) needs_lease: bool,
    pub(crate) limits: MailboxLimits,
    /// Each device's quota, as a [weight](super::Outgoing::weight).
    pub(crate) max_backlog: usize,
}

/// What a gateway's own row says at the start of a transaction.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Membership {
    New,
    Current,
    /// This very transaction was committed, though the answer to its COMMIT never came.
    Committed,
    RolledBack,
    Replaced,
}

impl Transaction<'_> {
    pub(super) async fn membership(&mut self) -> Result<Membership> {
        let select = "SELECT run, batch, holds_lease FROM gateways WHERE name = $1";
        let rows = (self
            .database
            .rows(select, &values![&self.member.name])
            .await)?;
        let (run, batch, holds_lease): (i64, i64, i64) = rows.first().copied().unwrap_or_default();
        let ours = &mut self.position;
        ours.holds_lease = holds_lease != 0;
        Ok(match run == ours.run {
            _ if ours.run == 0 => Membership::New,
            true if batch == ours.batch => Membership::Committed,
            true if batch == ours.batch - 1 => Membership::Current,
            false if run > ours.run => Membership::Replaced,
            _ => Membership::RolledBack,
        })
    }

    pub(super) async fn register(&mut self) -> Result<()> {
        let Member { name, service, .. } = self.member;
        let upsert = "INSERT INTO gateways (name, service, run, batch, seen_at) \
             VALUES ($1, $2, $3, 0, $3) ON CONFLICT (name) DO UPDATE SET service = $2, \
             run = CASE WHEN gateways.run < $3 THEN $3 ELSE gateways.run + 1 END RETURNING run";
        let values = values![name, service, self.now];
        (self.position.run,) = self.database.row(upsert, &values).await?;
        self.position.first_seq = self.position.next_seq;
        let ended = "UPDATE devices SET up = 0 WHERE gateway = $1 AND up = 1";
        self.database.run(ended, &values![name]).await.map(drop)
    }

    pub(super) async fn adopt_from_the_dead(&mut self) -> Result<()> {
        let Member { name, service, .. } = self.member;
        let bury = "UPDATE gateways SET seen_at = 0, holds_lease = 0 \
             WHERE service = $1 AND name <> $2 AND seen_at BETWEEN 1 AND $3 RETURNING name";
        let values = values![service, name, self.now - LIFETIME];
        for (dead,) in self.database.rows::<(String,)>(bury, &values).await? {
            let adopt = "UPDATE outgoing SET gateway = $1 WHERE gateway = $2";
            self.effects.adopted |= self.database.run(adopt, &values![name, &dead]).await? > 0;
        }
        Ok(())
    }

    pub(super) async fn settle_lease(&mut self, wanted: bool) -> Result<()> {
        let Member { name, service, .. } = self.member;
        let others =
            "SELECT count(*) FROM gateways WHERE service = $1 AND name <> $2 AND holds_lease = 1";
        let (others,): (i64,) = self.database.row(others, &values![service, name]).await?;
        self.position.holds_lease = wanted && others == 0;
        Ok(())
    }

    /// A gateway that is stopping says that it died long ago, so that the others take over at once.
    pub(super) async fn sign_off(&mut self, stopping: bool) -> Result<()> {
        let (at, seen_at) = (self.position, if stopping { 1 } else { self.now });
        let update =
            "UPDATE gateways SET batch = $1, seen_at = $2, holds_lease = $3 WHERE name = $4";
        let values = values![at.batch, seen_at, at.holds_lease, &self.member.name];
        self.database.run(update, &values).await.map(drop)
    }
}
