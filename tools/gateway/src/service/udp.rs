//! The service as a UDP socket.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use hybrid_kem::NodeId;
use tokio::net::UdpSocket;

use super::news::News;
use crate::envelope::{self, Kind};
use crate::{file, host};

pub(crate) struct Udp {
    socket: UdpSocket,
    service: SocketAddr,
    buffer: Vec<u8>,
}

impl Udp {
    pub(super) async fn start(table: &file::Udp) -> Result<Self> {
        let service = table.service.0.0;
        let bind = (table.bind).map_or(host::local_address_for(&[service]), |bind| bind.0.0);
        let socket = UdpSocket::bind(bind).await;
        let socket = socket.with_context(|| format!("cannot bind {bind}"))?;
        // Only a connected socket learns that the port is closed, and only on loopback at once.
        if service.ip().is_loopback() {
            socket.connect(service).await?;
        }
        socket.writable().await?;
        tracing::info!(%service, from = %socket.local_addr()?, "forwarding over UDP");
        Ok(Self {
            socket,
            service,
            buffer: vec![0; 1 << 16],
        })
    }

    /// Returns whether the system took the datagram, and knows of nothing in its way.
    pub(super) fn send(&self, kind: Kind, peer: NodeId, data: &[u8]) -> bool {
        let datagram = envelope::encode(kind, peer, data);
        match self.service.ip().is_loopback() {
            true => {
                self.socket.try_send(&datagram).is_ok()
                    && matches!(self.socket.take_error(), Ok(None))
            }
            false => self.socket.try_send_to(&datagram, self.service).is_ok(),
        }
    }

    pub(super) async fn next(&mut self) -> News {
        loop {
            // An error here reports an ICMP message, which is no reason to stop.
            if let Ok((len, from)) = self.socket.recv_from(&mut self.buffer).await {
                // Only the service may speak to devices.
                return match envelope::decode(&self.buffer[..len]) {
                    Some((peer, data)) if from == self.service => News::Downlink(peer, data.into()),
                    _ => News::Malformed,
                };
            }
        }
    }
}
