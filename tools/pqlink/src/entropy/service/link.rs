//! CoAP inside the link: each record is one message.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use hybrid_kem::adapter::tokio::Incoming;
use hybrid_kem::{DropReason, Event, NodeId};
use tokio::net::UdpSocket;

use super::coap;
use super::handler::{Coap, Handler, log, ticks};
use super::limits::Client;
use crate::entropy::node::{self, Node};

/// Version 1 and kind 0, data, as `pqlink gateway` has them. The node's id follows.
const DATA: [u8; 2] = [1, 0];

/// Where records go that are not CoAP requests.
pub(super) enum Application {
    None,
    Echo,
    Service(UdpSocket, SocketAddr),
}

impl Application {
    pub(super) async fn service(address: SocketAddr) -> Result<Self> {
        let local = crate::link::local_address_for(&[address]);
        let socket = UdpSocket::bind(local).await;
        let socket = socket.with_context(|| format!("cannot bind {local}"))?;
        Ok(Self::Service(socket, address))
    }

    /// Returns the reply, if there is one at once.
    async fn deliver(&self, peer: NodeId, data: Vec<u8>) -> Option<Vec<u8>> {
        if let Self::Service(socket, service) = self {
            let datagram = [&DATA[..], &peer.to_bytes(), &data].concat();
            // A service that is down loses datagrams, as it would without us.
            _ = socket.send_to(&datagram, service).await;
        }
        matches!(self, Self::Echo).then_some(data)
    }

    /// The service's next datagram for a node, unless it is malformed. Cancel safe.
    async fn next<'a>(&self, buffer: &'a mut [u8]) -> Option<(NodeId, &'a [u8])> {
        let Self::Service(socket, service) = self else {
            return std::future::pending().await;
        };
        let received = socket.recv_from(buffer).await.ok();
        let (len, _) = received.filter(|(_, from)| from == service)?;
        let (id, data) = buffer[..len].strip_prefix(&DATA)?.split_first_chunk()?;
        Some((NodeId::new(*id), data))
    }
}

pub(super) async fn serve(
    node: Node,
    application: Application,
    handler: Arc<Handler>,
) -> Result<Infallible> {
    let (mut driver, mut line) = (node.driver, node.line_failure);
    let (mut coap, mut rng) = (Coap::new(handler.clone())?, crate::random::generator()?);
    let (mut calendar, mut buffer) = (ticks(Duration::from_secs(10)), vec![0; 1 << 16]);
    // Like any other, a record for a node that has just left is lost.
    loop {
        tokio::select! {
            incoming = driver.next(&mut rng) => match incoming? {
                Incoming::Data { peer, data } if coap::is_request(data) => {
                    let request = data.to_vec();
                    let room = driver.endpoint().session(peer).map_or(0, |it| it.max_data);
                    if let Some(reply) = coap.receive((peer, Client::Node(peer)), &request, room) {
                        _ = driver.queue(peer, &reply);
                    }
                }
                Incoming::Data { peer, data } => {
                    if let Some(reply) = application.deliver(peer, data.to_vec()).await {
                        _ = driver.queue(peer, &reply);
                    }
                }
                Incoming::Event { peer, event: event @ Event::HandshakeFailed(why) } => {
                    handler.warn(why.name(), format_args!("{peer}: {event}"));
                }
                Incoming::Event { peer, event } => {
                    if matches!(event, Event::Up(_) | Event::Down(_)) {
                        coap.forget(peer);
                    }
                    log(format_args!("{peer}: {event}"));
                }
                Incoming::Dropped { from, reason } if reason != DropReason::Duplicate => {
                    let message = format_args!("dropped a datagram from {from}: {reason}");
                    handler.warn(reason.name(), message);
                }
                _ => {}
            },
            (peer, reply) = coap.next() => {
                _ = driver.queue(peer, &reply);
            }
            downlink = application.next(&mut buffer) => {
                downlink.map(|(peer, data)| driver.queue(peer, data));
            }
            _ = calendar.tick() => node::set_calendar(&mut driver),
            Some(error) = line.recv() => return Err(error),
        }
    }
}
