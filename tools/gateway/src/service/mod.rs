//! The user's own service, to and from which the gateway carries each device's data.

mod mqtt;
mod news;
mod udp;

use anyhow::{Result, bail};
use hybrid_kem::NodeId;
use prometheus::IntCounter;

use self::mqtt::Mqtt;
pub(crate) use self::news::{News, Offer, Receipt};
use self::udp::Udp;
use crate::Settings;
use crate::envelope::Kind;

pub(crate) enum Service {
    Udp(Udp),
    Mqtt(Mqtt),
}

impl Service {
    /// `lost` counts what [`deliver`](Self::deliver) accepted and a broken connection then lost.
    pub(crate) async fn start(settings: &Settings, lost: IntCounter) -> Result<Self> {
        match (&settings.file.udp, &settings.file.mqtt) {
            (Some(udp), _) => Udp::start(udp.get_ref()).await.map(Self::Udp),
            (_, Some(mqtt)) => {
                Mqtt::start(mqtt.get_ref(), &settings.mqtt_password, lost).map(Self::Mqtt)
            }
            _ => bail!("no service is configured"),
        }
    }

    pub(crate) fn reload(&self, settings: &Settings) {
        if let Self::Mqtt(mqtt) = self {
            mqtt.set_password(&settings.mqtt_password);
        }
    }

    pub(crate) fn is_connected(&self) -> bool {
        match self {
            Self::Udp(_) => true,
            Self::Mqtt(mqtt) => mqtt.is_connected(),
        }
    }

    /// Returns whether a plain record or a status is on its way. A slow service loses them, and
    /// holds up no link.
    pub(crate) fn deliver(&self, kind: Kind, peer: NodeId, data: &[u8]) -> bool {
        match self {
            Self::Udp(udp) => udp.send(kind, peer, data),
            Self::Mqtt(mqtt) => mqtt.publish(kind, peer, data, None),
        }
    }

    /// Offers a message, which the device keeps until it is acknowledged.
    pub(crate) fn offer(&mut self, kind: Kind, receipt: Receipt, data: &[u8]) -> Offer {
        match self {
            Self::Udp(udp) if udp.send(kind, receipt.peer, data) => Offer::Taken,
            Self::Udp(_) => Offer::Later,
            Self::Mqtt(mqtt) => mqtt.offer(kind, receipt, data),
        }
    }

    /// Cancel safe.
    pub(crate) async fn next(&mut self) -> Result<News> {
        match self {
            Self::Udp(udp) => Ok(udp.next().await),
            Self::Mqtt(mqtt) => mqtt.next().await,
        }
    }

    pub(crate) async fn stop(self) {
        if let Self::Mqtt(mqtt) = self {
            mqtt.stop().await;
        }
    }
}
