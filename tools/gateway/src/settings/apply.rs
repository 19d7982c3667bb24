//! Puts settings in force on an endpoint, at the start and at each reload.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use fa_kyber::Policy;
use hybrid_kem::fleet::RevocationList;
use hybrid_kem::{ConfigError, Instant, NodeId};
use toml::Spanned;

use super::Settings;
use crate::host::{Endpoint, MAX_PEERS};

impl Settings {
    /// Whether these settings can follow `old` in a running gateway, which has this endpoint.
    pub(crate) fn check_reload(&self, old: &Self, endpoint: &mut Endpoint) -> Result<()> {
        self.unchanged("id", Some(&self.file.id), Some(&old.file.id))?;
        self.unchanged("bind", self.file.bind.as_ref(), old.file.bind.as_ref())?;
        let paths = |it: &Self| Vec::from_iter(it.ports.iter().map(|it| (it.bind, it.medium)));
        let same = paths(self) == paths(old);
        ensure!(same, "changing a port or its medium takes a restart");
        self.unchanged(
            "metrics",
            self.file.metrics.as_ref(),
            old.file.metrics.as_ref(),
        )?;
        self.unchanged(
            "`max_backlog`",
            self.file.max_backlog.as_ref(),
            old.file.max_backlog.as_ref(),
        )?;
        ensure!(self.store == old.store, "changing `store` takes a restart");
        ensure!(
            self.file.mailbox == old.file.mailbox,
            "changing [mailbox] takes a restart"
        );
        self.unchanged("[udp]", self.file.udp.as_ref(), old.file.udp.as_ref())?;
        self.unchanged("[mqtt]", self.file.mqtt.as_ref(), old.file.mqtt.as_ref())?;
        // An issuer's list goes with it, which must not let a revoked recovery id back in.
        let (before, after) = (old.denied_ids(), self.denied_ids());
        for peer in &self.file.peer {
            self.at(&peer.id, |id| {
                let pardoned = before.contains(&id.0) && !after.contains(&id.0);
                ensure!(
                    !pardoned,
                    "{} is revoked, and no list says so any more; remove it",
                    id.0
                );
                Ok(())
            })?;
        }
        for (id, issuer) in &self.issuers {
            // A file that has not changed may be behind a list from the store.
            if old
                .issuers
                .get(id)
                .is_none_or(|old| old.list == issuer.list)
            {
                continue;
            }
            self.at(&issuer.list, |list| {
                let new = RevocationList::parse(list)?.version();
                let old = endpoint.revocations(*id).map_or(0, |it| it.version());
                endpoint
                    .check_revocations(list)
                    .map_err(|error| match new > old {
                        true => anyhow!("cannot use the revocation list: {error}"),
                        false => anyhow!(
                            "the revocation list is version {new}, but version {old} is in force"
                        ),
                    })
            })?;
        }
        Ok(())
    }

    fn denied_ids(&self) -> BTreeSet<NodeId> {
        self.lists()
            .flat_map(|list| RevocationList::parse(list))
            .flat_map(|list| list.ids())
            .collect()
    }

    fn unchanged<T: PartialEq>(
        &self,
        name: &str,
        new: Option<&Spanned<T>>,
        old: Option<&Spanned<T>>,
    ) -> Result<()> {
        match new {
            _ if new == old => Ok(()),
            Some(new) => self.at(new, |_| bail!("changing {name} takes a restart")),
            None => bail!("removing {name} takes a restart"),
        }
    }

    /// Gives the endpoint the issuers, each with the newest of its lists: the one in force, a `stored`
    /// one or the one in its file.
    pub(crate) fn trust(&self, endpoint: &mut Endpoint, stored: &[Arc<[u8]>]) -> Result<()> {
        for (&id, issuer) in &self.issuers {
            endpoint.trust_issuer(issuer.key.clone())?;
            let is_theirs =
                |it: &&Arc<[u8]>| RevocationList::parse(it).is_ok_and(|it| it.issuer() == id);
            if let Some(list) = stored.iter().find(is_theirs) {
                let loaded = endpoint.load_revocations(list.clone());
                loaded.with_context(|| format!("cannot use the stored list of issuer {id}"))?;
            }
            match endpoint.load_revocations(issuer.list.get_ref().clone()) {
                Err(error) if endpoint.revocations(id).is_some() && !stored.is_empty() => {
                    tracing::warn!(
                        issuer = %id,
                        "the store's revocation list stays in force, in place of the file's: {error}"
                    )
                }
                Err(_) if endpoint.revocations(id).is_some() => {}
                loaded => loaded?,
            }
        }
        Ok(())
    }

    /// Ends only the links whose keys are gone or revoked. The others keep their sessions and,
    /// unless the policy's settings have changed, what their policies have learnt.
    pub(crate) fn apply(
        &self,
        port: usize,
        endpoint: &mut Endpoint,
        now: Instant,
        old: Option<&Self>,
    ) -> Result<()> {
        let config = self.ports[port].config;
        let handshakes = self.file.max_handshakes.map_or(16_384, |most| most.get());
        // A listed peer gets its row even if fleet members have filled the table.
        endpoint.configure(config.with_limits(u32::MAX, handshakes))?;
        if let Some(old) = old {
            for &id in old
                .issuers
                .keys()
                .filter(|id| !self.issuers.contains_key(id))
            {
                endpoint.distrust_issuer(id);
            }
            for &id in old.peers.keys().filter(|id| !self.peers.contains_key(id)) {
                endpoint.remove_peer(id);
            }
        }
        self.trust(endpoint, &[])?;
        endpoint.accept_fleet(self.fleet.iter().cloned(), Policy::new(self.policy))?;
        let mut blocked = Vec::new();
        for (&id, listed) in &self.peers {
            let learnt = endpoint.lend_policy(now, id, |policy| policy.clone());
            match endpoint.set_peer(self.peer(id), listed.keys.iter().cloned()) {
                // Its key is moving here from a peer that has yet to be given its own new one.
                Err(ConfigError::RootReused) => {
                    endpoint.remove_peer(id);
                    blocked.push((id, listed));
                }
                outcome => outcome?,
            }
            learnt.map(|learnt| endpoint.lend_policy(now, id, |policy| *policy = learnt));
        }
        for (id, listed) in blocked {
            endpoint.set_peer(self.peer(id), listed.keys.iter().cloned())?;
        }
        if old.is_some_and(|old| old.policy != self.policy) {
            for id in Vec::from_iter(endpoint.peers()) {
                let mut fresh = self.policy_for(id);
                let key_age = endpoint.session(id).map_or(Duration::ZERO, |it| it.key_age);
                let derived = Instant::ZERO + (now - (Instant::ZERO + key_age));
                fresh.rotated(derived.into());
                endpoint.lend_policy(now, id, |policy| *policy = fresh);
            }
        }
        Ok(endpoint.configure(config.with_limits(self.max_peers(), handshakes))?)
    }

    fn max_peers(&self) -> u32 {
        let most = self.file.max_peers.as_ref();
        most.map_or(MAX_PEERS, |most| most.get_ref().get())
    }
}
