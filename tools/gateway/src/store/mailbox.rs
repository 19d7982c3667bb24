//! A downlink's life in the store, from the service's post to its one result.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::Result;
use hybrid_kem::NodeId;
use hybrid_kem::messages::Name;
use sha2::{Digest, Sha256};

use super::batch::Batch;
use super::database::{Value, node_id, values};
use super::devices::name;
use super::transaction::{Position, Transaction};
use super::{Claim, Downlink, Mail, News, Outcome, Outgoing, PAGE_LEN, Page, Topic};

/// A device's owner knows better how its mail ended, and gets this many milliseconds to say so.
const EXPIRY_GRACE: i64 = 1000;
const MAX_EXPIRED: usize = 4096;
/// A page ends after this many bytes, though never before a downlink that has a name.
const PAGE_BYTES: usize = 64 << 10;
const MAX_CORRELATION: usize = 1024;

impl Transaction<'_> {
    pub(super) async fn take_posts(&mut self, batch: &Batch) -> Result<()> {
        let service = &self.member.service;
        self.effects.posted = self.position.holds_lease || !self.member.needs_lease;
        if !self.effects.posted {
            return Ok(());
        } else if let Some(before) = batch.forget_receipts {
            let delete = "DELETE FROM receipts WHERE service = $1 AND stored_at < $2";
            self.database.run(delete, &values![service, before]).await?;
        }
        let (mut rows, mut receipts, mut lengths) = (Vec::new(), HashMap::new(), HashMap::new());
        for downlink in batch.posts.iter().flat_map(|it| &it.0) {
            if self.is_repeat(downlink, &mut receipts).await? {
                self.effects.downlinks.push("repeat");
                continue;
            }
            let Downlink {
                peer,
                data,
                correlation,
                ..
            } = downlink;
            if !lengths.contains_key(peer) {
                let count = "SELECT count(*) FROM downlinks WHERE device = $1 AND expires_at > 0";
                let (len,): (i64,) = self.database.row(count, &values![*peer]).await?;
                lengths.insert(*peer, len);
            }
            let (seq, len) = (self.take_seq(), lengths.entry(*peer).or_default());
            let expiry = downlink.expiry.unwrap_or(self.member.limits.expiry);
            if let Some(reason) = self.refusal(downlink, expiry, *len) {
                let correlation = correlation.iter().copied().take(MAX_CORRELATION).collect();
                self.report(*peer, seq, correlation, Outcome::Refused(reason));
                self.effects.downlinks.push("refused");
                continue;
            }
            let expires_at = self.now.saturating_add_unsigned(expiry.as_millis() as u64);
            rows.push(values![seq, *peer, service, expires_at, correlation, data]);
            *len += 1;
            self.position.waiting += 1;
            self.effects.downlinks.push("stored");
        }
        self.position.changes += i64::from(!rows.is_empty());
        let insert = "INSERT INTO downlinks (seq, device, service, expires_at, correlation, data) \
             VALUES {}";
        self.database.run_for(insert, &rows).await?;
        let receipts = receipts.into_iter();
        let receipts = receipts.map(|(packet, hash)| values![service, packet, hash, self.now]);
        let upsert = "INSERT INTO receipts (service, packet, hash, stored_at) VALUES {} \
             ON CONFLICT (service, packet) DO UPDATE \
             SET hash = excluded.hash, stored_at = excluded.stored_at";
        self.database
            .run_for(upsert, &Vec::from_iter(receipts))
            .await
    }

    fn refusal(&self, downlink: &Downlink, expiry: Duration, len: i64) -> Option<&'static str> {
        let limits = &self.member.limits;
        let refusals = [
            (downlink.data.len() > limits.max_size, "too_long"),
            (
                downlink.correlation.len() > MAX_CORRELATION,
                "correlation_too_long",
            ),
            (expiry > limits.max_expiry, "expiry_too_long"),
            (len >= limits.max_per_device.into(), "mailbox_full"),
            (
                self.position.waiting >= limits.max_total.into(),
                "store_full",
            ),
        ];
        refusals.into_iter().find(|it| it.0).map(|it| it.1)
    }

    /// Whether the downlink has been taken before. Either way its receipt joins the `fresh` ones.
    async fn is_repeat(
        &mut self,
        downlink: &Downlink,
        fresh: &mut HashMap<i64, i64>,
    ) -> Result<bool> {
        let Some(packet) = downlink.packet else {
            return Ok(false);
        };
        let hash = Sha256::new_with_prefix(downlink.peer.to_bytes())
            .chain_update(downlink.data.len().to_be_bytes())
            .chain_update(&downlink.data)
            .chain_update(&downlink.correlation);
        let hash = i64::from_be_bytes(hash.finalize().as_chunks().0[0]);
        Ok(match fresh.insert(packet, hash) {
            _ if !downlink.may_be_repeat => false,
            Some(earlier) => earlier == hash,
            None => {
                let select = "SELECT hash FROM receipts WHERE service = $1 AND packet = $2";
                let values = values![&self.member.service, packet];
                self.database.rows::<(i64,)>(select, &values).await? == [(hash,)]
            }
        })
    }

    pub(super) async fn page(&mut self, peer: NodeId, after: i64) -> Result<Page> {
        let select = "SELECT seq, flow, number, expires_at, data FROM downlinks \
             WHERE device = $1 AND seq > $2 AND service = $3 AND expires_at > $4 \
             ORDER BY seq LIMIT $5";
        let values = values![
            peer,
            after,
            &self.member.service,
            self.now,
            PAGE_LEN as i64 + 1
        ];
        let rows: Vec<(i64, i64, i64, i64, Vec<u8>)> = self.database.rows(select, &values).await?;
        let named = rows
            .iter()
            .rposition(|row| row.1 != 0)
            .map_or(0, |it| it + 1);
        let (mut page, mut bytes) = (Page::default(), 0);
        for (seq, flow, number, expires_at, data) in rows {
            let len = page.mail.len();
            if len == PAGE_LEN || (len >= named && bytes >= PAGE_BYTES) {
                page.has_more = true;
                break;
            }
            bytes += data.len();
            page.mail.push(Mail {
                seq,
                name: name(flow, number),
                expires_at: Instant::now() + Duration::from_millis(expires_at.abs_diff(self.now)),
                data,
            });
        }
        Ok(page)
    }

    pub(super) async fn name_mail(
        &mut self,
        named: &[(Claim, i64, Name)],
        owned: &HashSet<Claim>,
    ) -> Result<()> {
        let (mut last_names, mut stale) = (HashMap::new(), HashSet::new());
        for &(claim, seq, name) in named.iter().filter(|it| owned.contains(&it.0)) {
            let update =
                "UPDATE downlinks SET flow = $1, number = $2 WHERE seq = $3 AND expires_at > 0";
            match self
                .database
                .run(update, &values![name.flow, name.number, seq])
                .await?
            {
                0 => _ = stale.insert(claim),
                _ => _ = last_names.insert(claim, name),
            }
        }
        for (claim, name) in last_names {
            let update = "UPDATE devices SET last_flow = $1, last_number = $2 WHERE id = $3";
            (self
                .database
                .run(update, &values![name.flow, name.number, claim.peer])
                .await)?;
            if !stale.contains(&claim) {
                self.effects.news.push(News::Named(claim, name));
            }
        }
        let stale = stale.into_iter().map(|claim| News::Stale(claim.peer));
        self.effects.news.extend(stale);
        Ok(())
    }

    pub(super) async fn end_mail(
        &mut self,
        ended: &[(Claim, i64, Outcome)],
        owned: &HashSet<Claim>,
    ) -> Result<()> {
        for &(claim, seq, outcome) in ended {
            // That a downlink has gone out is true whoever owns the device now.
            if owned.contains(&claim) || matches!(outcome, Outcome::Delivered | Outcome::Sent) {
                self.end_where("seq = $1", &values![seq], |_, _| outcome)
                    .await?;
            }
            if outcome == Outcome::Sent {
                self.effects.news.push(News::Sent(claim));
            }
        }
        Ok(())
    }

    pub(super) async fn expire_mail(&mut self) -> Result<()> {
        let expired = "seq IN (SELECT seq FROM downlinks WHERE expires_at <= $1 AND service = $2 \
             ORDER BY expires_at LIMIT $3)";
        let values = values![
            self.now - EXPIRY_GRACE,
            &self.member.service,
            MAX_EXPIRED as i64
        ];
        let outcome = |is_named, is_purged| Outcome::Expired {
            reason: if is_purged { "purged" } else { "timeout" },
            may_have_arrived: is_named,
        };
        let count = self.end_where(expired, &values, outcome).await?;
        self.effects.review_again = count == MAX_EXPIRED;
        Ok(())
    }

    /// The device is ahead of a restored store, so what has no name here may have arrived under one.
    pub(super) async fn expire_restored_mail(&mut self, peer: NodeId) -> Result<()> {
        let restored = "device = $1 AND seq < $2 AND flow = 0 AND service = $3";
        let values = values![peer, self.position.first_seq, &self.member.service];
        let outcome = |_, _| Outcome::Expired {
            reason: "restored",
            may_have_arrived: true,
        };
        self.end_where(restored, &values, outcome).await.map(drop)
    }

    /// Only the transaction that deletes a downlink reports on it, so each has one result. `outcome`
    /// is told whether it had a name, and whether it was purged.
    async fn end_where(
        &mut self,
        condition: &str,
        values: &[Value<'_>],
        outcome: impl Fn(bool, bool) -> Outcome,
    ) -> Result<usize> {
        let delete = format!(
            "DELETE FROM downlinks WHERE {condition} \
             RETURNING seq, device, flow, expires_at, correlation"
        );
        let mut rows: Vec<(i64, i64, i64, i64, Vec<u8>)> =
            self.database.rows(&delete, values).await?;
        rows.sort_unstable_by_key(|row| row.0);
        let count = rows.len();
        self.position.waiting -= count as i64;
        for (seq, device, flow, expires_at, correlation) in rows {
            let outcome = outcome(flow != 0, expires_at == 0);
            self.report(node_id(device), seq, correlation, outcome);
        }
        Ok(count)
    }

    fn report(&mut self, peer: NodeId, seq: i64, correlation: Vec<u8>, outcome: Outcome) {
        let mut result = serde_json::json!({ "id": seq, "outcome": outcome.name() });
        if let Outcome::Expired { reason, .. } | Outcome::Refused(reason) = outcome {
            result["reason"] = reason.into();
        }
        if let Outcome::Expired {
            may_have_arrived, ..
        } = outcome
        {
            result["may_have_arrived"] = may_have_arrived.into();
        }
        self.effects.outcomes.push(outcome.name());
        self.queue(Outgoing {
            name: format!("result-{seq}"),
            correlation,
            ..Outgoing::new(peer, Topic::Result, result.to_string().into())
        });
    }

    pub(super) async fn find_mail(&mut self, before: Position) -> Result<()> {
        let purged = "SELECT id FROM devices WHERE purged > $1 AND gateway = $2 AND up = 1";
        let posted = "SELECT DISTINCT device FROM downlinks CROSS JOIN devices \
             WHERE seq >= $1 AND id = device AND gateway = $2 AND up = 1";
        let searches = [
            (purged, before.changes.max(0), News::Stale as fn(_) -> _),
            (posted, before.next_seq, News::Mail),
        ];
        for (select, since, news) in searches {
            let values = values![since, &self.member.name];
            let ids = self.database.rows(select, &values).await?.into_iter();
            self.effects.news.extend(ids.map(|(id,)| news(node_id(id))));
        }
        Ok(())
    }
}
