//! Who owns each device, and what has been taken of its uplinks.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use hybrid_kem::messages::{ChannelId, Mark, Name};

use super::batch::Batch;
use super::database::{node_id, values};
use super::members::Member;
use super::transaction::Transaction;
use super::{Cause, Claim, Loaded, News, Outgoing};

/// The name in these two columns, if there is one.
pub(super) fn name(flow: i64, number: i64) -> Option<Name> {
    (flow != 0).then_some(Name {
        flow: flow.cast_unsigned(),
        channel: ChannelId::APPLICATION,
        number: number as u32,
    })
}

impl Transaction<'_> {
    /// The batch's claims that still hold. The gateway is told of the others.
    pub(super) async fn check_claims(&mut self, batch: &Batch) -> Result<HashSet<Claim>> {
        let mut used = HashSet::<Claim>::from_iter(batch.uplinks.iter().map(|it| it.0));
        used.extend(batch.ended.iter().map(|it| it.0));
        used.extend(batch.named.iter().map(|it| it.0));
        used.extend(batch.pages.iter().map(|it| it.0));
        let ids = Vec::from_iter(used.iter().map(|claim| values![claim.peer]));
        let select = "SELECT id, owner FROM devices WHERE id IN ({})";
        let rows = self.database.rows_for(select, &ids).await?;
        let owned = HashSet::from_iter(rows.into_iter().map(|(id, number)| Claim {
            peer: node_id(id),
            number,
        }));
        let lost = used.difference(&owned).copied();
        self.effects.news.extend(lost.map(News::Superseded));
        Ok(owned)
    }

    pub(super) async fn store_uplinks(
        &mut self,
        uplinks: &[(Claim, Mark, Outgoing)],
        owned: &HashSet<Claim>,
    ) -> Result<()> {
        let (mut marks, mut weight) = (HashMap::new(), 0);
        for (claim, mark, item) in uplinks {
            weight += item.weight();
            if owned.contains(claim) {
                marks.insert(*claim, *mark);
                self.queue(item.clone());
                self.effects.uplinks += 1;
            }
        }
        let rows = marks.iter();
        let rows =
            rows.map(|(it, mark)| values![it.peer, self.now, mark.flow, mark.since, mark.next]);
        let upsert = "INSERT INTO devices (id, seen_at, mark_flow, mark_since, mark_next) \
             VALUES {} ON CONFLICT (id) DO UPDATE SET seen_at = excluded.seen_at, \
             mark_flow = excluded.mark_flow, mark_since = excluded.mark_since, \
             mark_next = excluded.mark_next";
        self.database.run_for(upsert, &Vec::from_iter(rows)).await?;
        for (claim, mark) in marks {
            let last = name(mark.flow.cast_signed(), i64::from(mark.next) - 1);
            self.effects
                .news
                .extend(last.map(|it| News::Stored(claim, it)));
        }
        self.effects
            .news
            .extend((weight > 0).then_some(News::Room(weight)));
        Ok(())
    }

    pub(super) async fn claim(&mut self, claim: Claim, cause: Cause) -> Result<()> {
        const LOADED: &str = "RETURNING mark_flow, mark_since, mark_next, last_flow, last_number";
        let (
            Claim { peer, number },
            Member {
                name: us, service, ..
            },
        ) = (claim, self.member);
        let mut rows: Vec<(i64, i64, i64, i64, i64)> = match cause {
            Cause::Session(serial) => {
                let upsert = format!(
                    "INSERT INTO devices (id, owner, gateway, up, seen_at, serial) \
                     VALUES ($1, $2, $3, 1, $4, $5) ON CONFLICT (id) DO UPDATE \
                     SET owner = $2, gateway = $3, up = 1, seen_at = $4, serial = $5 {LOADED}"
                );
                let values = values![peer, number, us, self.now, serial.map_or(-1, i64::from)];
                self.database.rows(&upsert, &values).await?
            }
            Cause::Stale(earlier) | Cause::Ahead(earlier) => {
                let update =
                    format!("UPDATE devices SET owner = $1 WHERE id = $2 AND owner = $3 {LOADED}");
                (self
                    .database
                    .rows(&update, &values![number, peer, earlier])
                    .await)?
            }
        };
        let Some((flow, since, next, last_flow, last_number)) = rows.pop() else {
            self.effects.news.push(News::Superseded(claim));
            return Ok(());
        };
        if matches!(cause, Cause::Ahead(_)) {
            self.expire_restored_mail(peer).await?;
        }
        // The device's older uplinks must reach the service before those that it sends from now on.
        let adopt = "UPDATE outgoing SET gateway = $1 WHERE device = $2 AND gateway <> $1 \
             AND gateway IN (SELECT name FROM gateways WHERE service = $3)";
        self.effects.adopted |= self
            .database
            .run(adopt, &values![us, peer, service])
            .await?
            > 0;
        let loaded = Loaded {
            mark: (flow != 0).then_some(Mark {
                flow: flow.cast_unsigned(),
                since: since as u32,
                next: next as u32,
            }),
            last_name: name(last_flow, last_number),
            page: self.page(peer, 0).await?,
        };
        self.effects.news.push(News::Loaded(claim, loaded));
        Ok(())
    }

    pub(super) async fn find_backlogs(&mut self, batch: &Batch) -> Result<()> {
        let ids = Vec::from_iter(batch.claims.keys().map(|&peer| values![peer]));
        let select = "SELECT DISTINCT device FROM outgoing WHERE device IN ({})";
        let rows = self.database.rows_for(select, &ids).await?.into_iter();
        self.effects.backlogged = rows.map(|(id,)| node_id(id)).collect();
        Ok(())
    }

    pub(super) async fn note_presence(&mut self, batch: &Batch) -> Result<()> {
        let seen = Vec::from_iter(batch.seen.iter().map(|&peer| values![peer, self.now]));
        let upsert = "INSERT INTO devices (id, seen_at) VALUES {} \
             ON CONFLICT (id) DO UPDATE SET seen_at = excluded.seen_at";
        self.database.run_for(upsert, &seen).await?;
        for claim in batch.released.values() {
            let update = "UPDATE devices SET up = 0 WHERE id = $1 AND owner = $2";
            (self
                .database
                .run(update, &values![claim.peer, claim.number])
                .await)?;
        }
        Ok(())
    }
}
