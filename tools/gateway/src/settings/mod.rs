//! A configuration with its keys read and everything checked.

mod apply;
mod load;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use fa_kyber::Policy;
use hybrid_kem::fleet::IssuerId;
use hybrid_kem::{Config, KeySet, Medium, NodeId, Peer};
use toml::Spanned;

use crate::file::{self, File};
use crate::host::Provider;
use crate::service::mqtt::Broker;
use crate::store::{Location, Member, Topic};
use crate::upkeep::Catalogue;

type Keys = KeySet<'static, Provider>;

/// Five months of short readings, at one a minute.
const MAX_BACKLOG: usize = 64 << 20;

/// A gateway's configuration, with its keys read and everything checked.
pub struct Settings {
    text: String,
    pub(crate) path: PathBuf,
    pub(crate) file: File,
    /// What the gateway is called in the store and at the broker.
    pub(crate) name: String,
    pub(crate) store: Location,
    pub(crate) broker: Option<Broker>,
    pub(crate) catalogue: Arc<Catalogue>,
    pub(crate) ports: Vec<Port>,
    policy: fa_kyber::Config,
    issuers: BTreeMap<IssuerId, Issuer>,
    fleet: Vec<Keys>,
    peers: BTreeMap<NodeId, Listed>,
}

pub(crate) struct Port {
    pub(crate) bind: SocketAddr,
    medium: Medium,
    config: Config,
}

struct Issuer {
    key: Arc<[u8]>,
    list: Spanned<Arc<[u8]>>,
}

struct Listed {
    keys: Vec<Keys>,
    recovery: bool,
}

impl Settings {
    pub(crate) fn member(&self) -> Member {
        Member {
            name: self.name.clone(),
            service: (self.broker.as_ref())
                .map_or("udp".into(), |it| format!("mqtt:{}", it.prefix)),
            needs_lease: self.broker.is_some(),
            limits: self.file.mailbox,
            max_backlog: (self.file.max_backlog.as_ref())
                .map_or(MAX_BACKLOG, |it| it.get_ref().get()),
        }
    }

    /// The revocation lists in the issuers' files.
    pub(crate) fn lists(&self) -> impl Iterator<Item = &Arc<[u8]>> {
        self.issuers.values().map(|issuer| issuer.list.get_ref())
    }

    /// By default, every core but the one that carries the records.
    pub(crate) fn workers(&self) -> NonZeroUsize {
        let spare = std::thread::available_parallelism().map_or(0, |cores| cores.get() - 1);
        self.file
            .workers
            .or(NonZeroUsize::new(spare))
            .unwrap_or(NonZeroUsize::MIN)
    }

    pub(crate) fn topic_of_data(&self, id: NodeId) -> Topic {
        match self.peers.get(&id) {
            Some(peer) if peer.recovery => Topic::Recovery,
            _ => Topic::Uplink,
        }
    }

    /// Blames the line of `value` for an error in `check`.
    fn at<T, U>(&self, value: &Spanned<T>, check: impl FnOnce(&T) -> Result<U>) -> Result<U> {
        check(value.get_ref()).with_context(|| file::line(&self.text, value.span()))
    }

    fn peer(&self, id: NodeId) -> Peer<Policy> {
        Peer::accept(id).with_policy(self.policy_for(id))
    }

    fn policy_for(&self, id: NodeId) -> Policy {
        Policy::new(self.policy).with_seed(id.into())
    }
}
