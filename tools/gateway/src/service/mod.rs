//! The user's own service, to and from which the gateway carries each device's data.

pub(crate) mod mqtt;
mod udp;

use std::sync::Arc;

use anyhow::{Result, bail};
use hybrid_kem::NodeId;

use self::mqtt::Mqtt;
use self::udp::Udp;
use crate::Settings;
use crate::metrics::Metrics;
use crate::store::{Store, Topic};

/// It takes messages and results from the store, and posts mail there, by itself. Only plain records
/// and statuses pass through these calls.
pub(crate) enum Service {
    Udp(Box<Udp>),
    Mqtt(Mqtt),
}

/// How a device's session stands.
#[derive(Clone, Copy)]
pub(crate) enum Status {
    /// With the serial of its credential.
    Up(Option<u32>),
    /// With the name of the reason.
    Down(&'static str),
}

impl Service {
    pub(crate) fn start(settings: &Settings, store: Store, metrics: Arc<Metrics>) -> Result<Self> {
        match (&settings.file.udp, &settings.broker) {
            (Some(udp), _) => Ok(Self::Udp(Udp::start(udp.get_ref(), store, metrics)?.into())),
            (_, Some(broker)) => Mqtt::start(broker.clone(), store, metrics).map(Self::Mqtt),
            _ => bail!("no service is configured"),
        }
    }

    pub(crate) fn reload(&self, settings: &Settings) {
        if let (Self::Mqtt(mqtt), Some(broker)) = (self, &settings.broker) {
            mqtt.reload(broker.clone());
        }
    }

    /// A slow service loses plain records, which is counted, and holds up no link.
    pub(crate) fn deliver(&mut self, peer: NodeId, topic: Topic, data: &[u8], may_store: bool) {
        match self {
            Self::Udp(udp) => udp.deliver(peer, topic, data),
            Self::Mqtt(mqtt) if may_store => mqtt.deliver(peer, topic, data.into()),
            // It would have to queue behind the device's backlog, which is in the store.
            Self::Mqtt(mqtt) => mqtt.on_dropped(),
        }
    }

    pub(crate) fn announce(&mut self, peer: NodeId, status: Status) {
        match self {
            Self::Udp(udp) => udp.announce(peer, status),
            Self::Mqtt(mqtt) => mqtt.announce(peer, status),
        }
    }

    /// Whether plain records are coming faster than they are taken.
    pub(crate) fn is_behind(&self) -> bool {
        matches!(self, Self::Mqtt(mqtt) if mqtt.is_behind())
    }

    /// The next downlink that is to go as a plain record, at once or not at all. Cancel safe.
    pub(crate) async fn next(&mut self) -> Result<(NodeId, Vec<u8>)> {
        match self {
            Self::Udp(udp) => Ok(udp.next().await),
            Self::Mqtt(mqtt) => mqtt.next().await,
        }
    }

    /// Gives what is in memory a moment to reach the service, and the rest to the store.
    pub(crate) async fn stop(self) {
        if let Self::Mqtt(mqtt) = self {
            mqtt.stop().await;
        }
    }
}
