//! CoAP inside the link: a request is one message on the entropy channel, or one plain record.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result};
use hybrid_kem::adapter::Polled;
use hybrid_kem::messages::{self, ChannelId, Limits, Options};
use hybrid_kem::{Event, NodeId};
use pqlink_gateway::envelope::{self, Kind};
use pqlink_gateway::host;
use tokio::net::UdpSocket;

use super::coap;
use super::handler::{Coap, Handler};
use super::limits::Client;
use crate::link::node::Node;

/// The longest CoAP message (RFC 7252, 4.6).
const MAX_COAP: usize = 1152;
pub(super) const LIMITS: Limits =
    host::SERVICE_LIMITS.with_channel(ChannelId::ENTROPY, 16 * MAX_COAP, 2 * MAX_COAP);

/// How a request came, and so how its answer goes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Carrier {
    Message,
    Record,
}

/// Where the messages and records go that are not for the entropy service.
pub(super) enum Application {
    None,
    Echo,
    Service(UdpSocket, SocketAddr),
}

impl Application {
    pub(super) async fn service(address: SocketAddr) -> Result<Self> {
        let local = host::local_address_for(&[address]);
        let socket = UdpSocket::bind(local).await;
        let socket = socket.with_context(|| format!("cannot bind {local}"))?;
        socket.writable().await?;
        Ok(Self::Service(socket, address))
    }

    /// Returns whether it is on its way. A service that is down loses it, as it would without us.
    fn deliver(&self, peer: NodeId, data: &[u8]) -> bool {
        let Self::Service(socket, service) = self else {
            return false;
        };
        let datagram = envelope::encode(Kind::Data, peer, data);
        socket.try_send_to(&datagram, *service).is_ok()
    }

    /// The service's next datagram for a node, unless it is malformed. Cancel safe.
    async fn next<'a>(&self, buffer: &'a mut [u8]) -> Option<(NodeId, &'a [u8])> {
        let Self::Service(socket, service) = self else {
            return std::future::pending().await;
        };
        let received = socket.recv_from(buffer).await.ok();
        let (len, _) = received.filter(|(_, from)| from == service)?;
        let (kind, peer, data) = envelope::decode(&buffer[..len])?;
        (kind == Kind::Data).then_some((peer, data))
    }
}

struct Server {
    node: Node,
    coap: Coap<(NodeId, Carrier)>,
    application: Application,
}

pub(super) async fn serve(
    node: Node,
    application: Application,
    handler: Arc<Handler>,
) -> Result<Infallible> {
    let (coap, mut buffer) = (Coap::new(handler)?, vec![0; 1 << 16]);
    let mut server = Server {
        node,
        coap,
        application,
    };
    loop {
        tokio::select! {
            polled = server.node.poll() => match polled? {
                Polled::Data(peer, data) => {
                    let data = data.to_vec();
                    server.on_record(peer, &data);
                }
                Polled::Layer(peer, event) => server.take_messages(peer, event),
                Polled::Event(peer, Event::Up(_) | Event::Down(_)) => server.forget(peer),
                _ => {}
            },
            (to, reply) = server.coap.next() => server.send(to, &reply),
            downlink = server.application.next(&mut buffer) => {
                downlink.inspect(|&(peer, data)| server.send((peer, Carrier::Record), data));
            }
        }
    }
}

impl Server {
    fn on_record(&mut self, peer: NodeId, data: &[u8]) {
        if coap::is_request(data) {
            let session = self.node.driver.endpoint().session(peer);
            self.request(
                (peer, Carrier::Record),
                data,
                session.map_or(0, |it| it.max_data),
            );
        } else if matches!(self.application, Application::Echo) {
            self.send((peer, Carrier::Record), data);
        } else {
            self.application.deliver(peer, data);
        }
    }

    fn take_messages(&mut self, peer: NodeId, event: messages::Event) {
        while let Some(request) = self.node.messages(peer).take_from(ChannelId::ENTROPY) {
            let request = request.data.to_vec();
            self.request((peer, Carrier::Message), &request, MAX_COAP);
        }
        match self.application {
            Application::Echo => self.node.echo(peer, event),
            _ => (self.node).hand_over(peer, |data| self.application.deliver(peer, data)),
        }
    }

    fn request(&mut self, from: (NodeId, Carrier), request: &[u8], room: usize) {
        if let Some(reply) = self
            .coap
            .receive((from, Client::Node(from.0)), request, room)
        {
            self.send(from, &reply);
        }
    }

    /// What a node that has left, or takes nothing, cannot be sent is lost. CoAP then asks again.
    fn send(&mut self, (peer, carrier): (NodeId, Carrier), data: &[u8]) {
        match carrier {
            Carrier::Record => _ = self.node.driver.queue(peer, data),
            Carrier::Message => {
                let messages = self.node.driver.layer_mut().peer(peer);
                _ = messages.map(|it| it.send_with(Options::on(ChannelId::ENTROPY), data));
            }
        }
    }

    /// An answer is sent only within the session that asked for it.
    fn forget(&mut self, peer: NodeId) {
        self.coap.forget((peer, Carrier::Record));
        self.coap.forget((peer, Carrier::Message));
        if self.node.driver.layer().get(peer).is_some() {
            self.node.messages(peer).cancel(ChannelId::ENTROPY);
        }
    }
}
