//! The service as an MQTT 3.1.1 broker. The client has a thread of its own.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result};
use hybrid_kem::NodeId;
use prometheus::IntCounter;
use rumqttc::{
    AsyncClient, ClientError, Event, EventLoop, MqttOptions, Outgoing, Packet, QoS,
    SubscribeReasonCode,
};
use tokio::sync::{mpsc, watch};
use zeroize::Zeroizing;

use super::news::{News, Offer, Receipt};
use crate::envelope::Kind;
use crate::{file, host};

/// What may wait in each direction: a status for each of 10,000 devices, and more.
const BACKLOG: usize = 16_384;
/// The devices' messages that may await the broker's acknowledgement. Others stay in their inboxes.
const MAX_UNACKNOWLEDGED: usize = 256;
/// A message that is the oldest in flight when this many connections break is declined, since the
/// broker may be hanging up on it.
const MAX_TRIES: u8 = 3;
/// MQTT's own limit (2.2.3). A message over ours would break the connection, and if the broker had
/// retained it, every later one too.
const MAX_PACKET: usize = 268_435_455;
const RECONNECT_PAUSE: Duration = Duration::from_secs(1);

pub(crate) struct Mqtt {
    client_id: String,
    prefix: String,
    qos: QoS,
    uplinks: mpsc::Sender<Uplink>,
    news: mpsc::Receiver<News>,
    unacknowledged: usize,
    /// For the next connection.
    password: watch::Sender<Zeroizing<String>>,
    connected: Arc<AtomicBool>,
}

struct Uplink {
    topic: String,
    qos: QoS,
    payload: Vec<u8>,
    /// Set if the device awaits an acknowledgement.
    receipt: Option<Receipt>,
    tries: u8,
}

impl Mqtt {
    pub(super) fn start(table: &file::Mqtt, password: &str, lost: IntCounter) -> Result<Self> {
        // Gateways may share their node id, but a broker takes each client id once.
        let random = format!("pqlink{:016x}", getrandom::u64()?);
        let client_id = table.client_id.clone().unwrap_or(random);
        let mut options = MqttOptions::new(&client_id, &table.broker.0.host, table.broker.0.port);
        options.set_keep_alive(Duration::from_secs(20));
        options.set_max_packet_size(MAX_PACKET, MAX_PACKET);
        let prefix = table.prefix.as_ref().map_or("pqlink", |prefix| &prefix.0.0);
        let qos = rumqttc::qos(table.qos)?;
        let ((uplinks, queue), (teller, news)) = (mpsc::channel(BACKLOG), mpsc::channel(BACKLOG));
        let (password, passwords) = watch::channel(password.to_owned().into());
        let client = Client {
            options,
            login: table.username.clone().map(|name| (name, passwords)),
            filter: format!("{prefix}/+/downlink"),
            qos,
            news: teller,
            connected: Arc::default(),
            lost,
            unsent: RefCell::default(),
            in_flight: RefCell::default(),
        };
        let (connected, runtime) = (client.connected.clone(), host::runtime()?);
        std::thread::spawn(move || runtime.block_on(client.run(queue)));
        Ok(Self {
            client_id,
            prefix: prefix.into(),
            qos,
            uplinks,
            news,
            unacknowledged: 0,
            password,
            connected,
        })
    }

    pub(super) fn set_password(&self, password: &str) {
        self.password.send_replace(password.to_owned().into());
    }

    pub(super) fn is_connected(&self) -> bool {
        self.connected.load(Relaxed)
    }

    pub(super) fn publish(
        &self,
        kind: Kind,
        peer: NodeId,
        data: &[u8],
        receipt: Option<Receipt>,
    ) -> bool {
        let status = |state, reason: Option<_>| {
            let status =
                serde_json::json!({ "state": state, "reason": reason, "gateway": self.client_id });
            ("status", status.to_string().into_bytes())
        };
        let (leaf, payload) = match kind {
            Kind::Data => ("uplink", data.to_vec()),
            Kind::Recovery => ("recovery", data.to_vec()),
            Kind::Up => status("up", None),
            Kind::Down => status("down", Some(String::from_utf8_lossy(data))),
        };
        let uplink = Uplink {
            topic: format!("{}/{peer}/{leaf}", self.prefix),
            // Only at QoS 1 does the broker say that it has a message.
            qos: receipt.map_or(self.qos, |_| QoS::AtLeastOnce),
            payload,
            receipt,
            tries: 0,
        };
        self.uplinks.try_send(uplink).is_ok()
    }

    pub(super) fn offer(&mut self, kind: Kind, receipt: Receipt, data: &[u8]) -> Offer {
        let room = self.is_connected() && self.unacknowledged < MAX_UNACKNOWLEDGED;
        if !room || !self.publish(kind, receipt.peer, data, Some(receipt)) {
            return Offer::Later;
        }
        self.unacknowledged += 1;
        Offer::Queued
    }

    pub(super) async fn next(&mut self) -> Result<News> {
        let news = self.news.recv().await;
        let settled = matches!(news, Some(News::Taken(_) | News::Declined(_)));
        self.unacknowledged -= usize::from(settled);
        news.context("the MQTT client has stopped")
    }

    /// Gives what is queued a moment to reach the broker.
    pub(super) async fn stop(mut self) {
        if self.is_connected() {
            drop(self.uplinks);
            let ended = async { while self.news.recv().await.is_some() {} };
            _ = tokio::time::timeout(Duration::from_secs(5), ended).await;
        }
    }
}

/// The thread's side. Each connection gets a new `rumqttc` client, and the uplinks stay here until
/// they are done with, so that this knows which one the broker has acknowledged.
struct Client {
    options: MqttOptions,
    login: Option<(String, watch::Receiver<Zeroizing<String>>)>,
    filter: String,
    qos: QoS,
    news: mpsc::Sender<News>,
    connected: Arc<AtomicBool>,
    lost: IntCounter,
    /// Given to `rumqttc`, which writes them in this order.
    unsent: RefCell<VecDeque<Uplink>>,
    /// Written at QoS 1, each with its packet id until the broker acknowledges that.
    in_flight: RefCell<VecDeque<(Option<u16>, Uplink)>>,
}

impl Client {
    /// Keeps a connection and a subscription for as long as the gateway runs.
    async fn run(self, mut queue: mpsc::Receiver<Uplink>) {
        let (mut last_error, mut again) = (String::new(), VecDeque::new());
        while !self.news.is_closed() {
            let mut options = self.options.clone();
            if let Some((name, password)) = &self.login {
                options.set_credentials(name, password.borrow().as_str());
            }
            let (client, mut events) = AsyncClient::new(options, 64);
            events.network_options.set_tcp_nodelay(true);
            let ended = tokio::select! {
                Err(error) = self.feed(&client, &mut again, &mut queue) => Err(error.into()),
                ended = self.listen(&mut events) => ended,
            };
            let Err(error) = ended.map_err(|error| error.to_string()) else {
                return;
            };
            if self.connected.swap(false, Relaxed) || error != last_error {
                tracing::warn!(?error, "no connection to the broker; trying every second");
            }
            last_error = error;
            again = self.take_back().await.into_iter().chain(again).collect();
            tokio::time::sleep(RECONNECT_PAUSE).await;
        }
    }

    /// What a broken connection leaves to be published again. A plain record that was in flight is
    /// not among it, as it may have arrived or may be what the broker hung up on.
    async fn take_back(&self) -> Vec<Uplink> {
        let mut again = Vec::new();
        for (place, (id, mut uplink)) in self.in_flight.take().into_iter().enumerate() {
            uplink.tries += u8::from(place == 0);
            match uplink.receipt {
                None => self.lost.inc_by(id.is_some().into()),
                Some(receipt) if uplink.tries == MAX_TRIES => {
                    _ = self.news.send(News::Declined(receipt)).await;
                }
                Some(_) => again.push(uplink),
            }
        }
        again.extend(self.unsent.take());
        again
    }

    async fn feed(
        &self,
        client: &AsyncClient,
        again: &mut VecDeque<Uplink>,
        queue: &mut mpsc::Receiver<Uplink>,
    ) -> Result<(), ClientError> {
        client.subscribe(&self.filter, self.qos).await?;
        loop {
            let uplink = match again.pop_front() {
                None => queue.recv().await,
                uplink => uplink,
            };
            let Some(uplink) = uplink else {
                return client.disconnect().await;
            };
            let (topic, payload) = (uplink.topic.clone(), uplink.payload.clone());
            let publishing = client.publish(topic, uplink.qos, false, payload);
            self.unsent.borrow_mut().push_back(uplink);
            publishing.await?;
        }
    }

    /// Returns once the gateway has stopped, or else with the connection's error.
    async fn listen(&self, events: &mut EventLoop) -> Result<()> {
        loop {
            match events.poll().await? {
                Event::Incoming(Packet::SubAck(ack)) => {
                    if ack.return_codes.contains(&SubscribeReasonCode::Failure) {
                        tracing::error!("the broker refuses a subscription to {}", self.filter);
                    }
                    self.connected.store(true, Relaxed);
                    tracing::info!("connected to the broker");
                }
                Event::Incoming(Packet::Publish(message)) => {
                    let id = message.topic.rsplit('/').nth(1);
                    // A retained command would be carried out again at each reconnection.
                    let usable = !message.retain && message.payload.len() <= hybrid_kem::MAX_DATA;
                    let news = match id.and_then(|id| id.parse().ok()).filter(|_| usable) {
                        Some(id) => News::Downlink(id, message.payload.to_vec()),
                        None => News::Malformed,
                    };
                    _ = self.news.send(news).await;
                }
                Event::Outgoing(Outgoing::Publish(id)) => {
                    let written = self.unsent.borrow_mut().pop_front();
                    let written = written.filter(|uplink| uplink.qos == QoS::AtLeastOnce);
                    (self.in_flight.borrow_mut()).extend(written.map(|it| (Some(id), it)));
                }
                Event::Incoming(Packet::PubAck(ack)) => {
                    for receipt in self.acknowledge(ack.pkid) {
                        _ = self.news.send(News::Taken(receipt)).await;
                    }
                }
                Event::Outgoing(Outgoing::Disconnect) => return Ok(()),
                _ => {}
            }
        }
    }

    /// The messages that are now taken. Acknowledging one to its device acknowledges all before it,
    /// so they are given in order even if the broker's acknowledgements are not.
    fn acknowledge(&self, id: u16) -> Vec<Receipt> {
        let mut in_flight = self.in_flight.borrow_mut();
        if let Some((awaited, _)) = in_flight.iter_mut().find(|it| it.0 == Some(id)) {
            *awaited = None;
        }
        let done = in_flight.iter().take_while(|it| it.0.is_none()).count();
        Vec::from_iter(in_flight.drain(..done).filter_map(|it| it.1.receipt))
    }
}
