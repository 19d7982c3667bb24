//! The user's own service, to and from which the gateway carries each device's data.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::{Context, Result, bail};
use hybrid_kem::NodeId;
use tokio::net::UdpSocket;

use super::file;
use super::mqtt::Mqtt;
use super::settings::Settings;

/// The first byte of each datagram to and from a UDP service. A kind and an id follow.
const VERSION: u8 = 1;

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Data = 0,
    /// Data from a recovery id, which may only be allowed to re-provision its device.
    Recovery = 1,
    Up = 2,
    /// With the name of the reason.
    Down = 3,
}

/// Data for a device; `None` if the service's message was malformed.
pub(super) type Downlink = Option<(NodeId, Vec<u8>)>;

pub(super) enum Service {
    Udp {
        socket: UdpSocket,
        service: SocketAddr,
        buffer: Vec<u8>,
    },
    Mqtt(Mqtt),
}

impl Service {
    pub(super) async fn start(settings: &Settings) -> Result<Self> {
        match (&settings.file.udp, &settings.file.mqtt) {
            (Some(udp), _) => Self::udp(udp.get_ref()).await,
            (_, Some(mqtt)) => Mqtt::start(mqtt.get_ref(), &settings.mqtt_password).map(Self::Mqtt),
            _ => bail!("no service is configured"),
        }
    }

    async fn udp(udp: &file::Udp) -> Result<Self> {
        let service = udp.service.0.0;
        let loopback: IpAddr = match service {
            SocketAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
            SocketAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
        };
        let bind = udp.bind.map_or((loopback, 0).into(), |bind| bind.0.0);
        let socket = UdpSocket::bind(bind)
            .await
            .with_context(|| format!("cannot bind {bind}"))?;
        tracing::info!(%service, from = %socket.local_addr()?, "forwarding over UDP");
        Ok(Self::Udp {
            socket,
            service,
            buffer: vec![0; 1 << 16],
        })
    }

    pub(super) fn reload(&self, settings: &Settings) {
        if let Self::Mqtt(mqtt) = self {
            mqtt.set_password(&settings.mqtt_password);
        }
    }

    pub(super) fn is_connected(&self) -> bool {
        match self {
            Self::Udp { .. } => true,
            Self::Mqtt(mqtt) => mqtt.is_connected(),
        }
    }

    /// Messages that were accepted by `deliver`, and lost with a connection to the broker.
    pub(super) fn lost(&self) -> u64 {
        match self {
            Self::Udp { .. } => 0,
            Self::Mqtt(mqtt) => mqtt.lost(),
        }
    }

    /// Returns whether the message is on its way. A slow service loses messages, and holds up no link.
    pub(super) async fn deliver(&self, kind: Kind, peer: NodeId, data: &[u8]) -> bool {
        match self {
            Self::Udp {
                socket, service, ..
            } => {
                let datagram = [&[VERSION, kind as u8][..], &peer.to_bytes(), data].concat();
                socket.send_to(&datagram, service).await.is_ok()
            }
            Self::Mqtt(mqtt) => mqtt.publish(kind, peer, data),
        }
    }

    /// Cancel safe.
    pub(super) async fn next(&mut self) -> Result<Downlink> {
        let (socket, service, buffer) = match self {
            Self::Udp {
                socket,
                service,
                buffer,
            } => (socket, service, buffer),
            Self::Mqtt(mqtt) => return mqtt.next().await,
        };
        // Windows reports an ICMP error here, which is no reason to stop.
        let received = socket.recv_from(buffer).await.ok();
        // Only the service may speak to devices.
        let datagram = received
            .filter(|(_, from)| from == service)
            .map(|(len, _)| &buffer[..len]);
        let rest = datagram.and_then(|it| it.strip_prefix(&[VERSION, Kind::Data as u8]));
        let parts = rest.and_then(<[u8]>::split_first_chunk);
        Ok(parts.map(|(id, data)| (NodeId::new(*id), data.to_vec())))
    }

    pub(super) async fn stop(self) {
        if let Self::Mqtt(mqtt) = self {
            mqtt.stop().await;
        }
    }
}
