//! The service as an MQTT 3.1.1 broker. The client has a thread of its own.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use hybrid_kem::NodeId;
use rumqttc::{
    Client, Connection, Event, MqttOptions, Outgoing, Packet, QoS, Request, Subscribe,
    SubscribeReasonCode,
};
use tokio::sync::mpsc;
use zeroize::Zeroizing;

use super::file;
use super::service::{Downlink, Kind};
use super::settings::Settings;

/// The messages that may wait in each direction: a status for each of 10,000 devices, and more.
const BACKLOG: usize = 16_384;
/// MQTT's own limit (2.2.3). A message over ours would break the connection, and if the broker had
/// retained it, every later one too.
const MAX_PACKET: usize = 268_435_455;
const RECONNECT_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Mqtt {
    client: Client,
    client_id: String,
    prefix: String,
    qos: QoS,
    downlinks: mpsc::Receiver<Downlink>,
    shared: Arc<Shared>,
}

/// What the gateway and the client's thread tell each other.
#[derive(Default)]
struct Shared {
    /// For the next connection.
    password: Mutex<Zeroizing<String>>,
    /// Held to add to the client's queue, so that nothing overtakes what is being put back.
    order: Mutex<()>,
    connected: AtomicBool,
    lost: AtomicU64,
}

pub(super) fn password(table: &file::Mqtt, settings: &Settings) -> Result<Zeroizing<String>> {
    let Some(path) = table.password_file.as_ref().map(|name| settings.path(name)) else {
        return Ok(Zeroizing::default());
    };
    let text = crate::keyfile::read_text(&path, crate::keyfile::Access::Secret)?;
    Ok(text.lines().next().unwrap_or_default().to_owned().into())
}

impl Mqtt {
    pub(super) fn start(table: &file::Mqtt, password: &str) -> Result<Self> {
        // Gateways may share their node id, but a broker takes each client id once.
        let random = format!("pqlink{:016x}", getrandom::u64()?);
        let client_id = table.client_id.clone().unwrap_or(random);
        let mut options = MqttOptions::new(&client_id, &table.broker.0.host, table.broker.0.port);
        options.set_keep_alive(Duration::from_secs(20));
        options.set_max_packet_size(MAX_PACKET, MAX_PACKET);
        if let Some(username) = &table.username {
            options.set_credentials(username, password);
        }
        let (client, mut connection) = Client::new(options, BACKLOG);
        connection.eventloop.network_options.set_tcp_nodelay(true);
        let (sender, downlinks) = mpsc::channel(BACKLOG);
        let mqtt = Self {
            client,
            client_id,
            prefix: table
                .prefix
                .as_ref()
                .map_or("pqlink", |prefix| &prefix.0.0)
                .to_owned(),
            qos: if table.qos == 0 {
                QoS::AtMostOnce
            } else {
                QoS::AtLeastOnce
            },
            downlinks,
            shared: Arc::default(),
        };
        mqtt.set_password(password);
        let (prefix, qos, shared) = (mqtt.prefix.clone(), mqtt.qos, mqtt.shared.clone());
        let client = mqtt.client.clone();
        std::thread::spawn(move || converse(connection, &client, &prefix, qos, &sender, &shared));
        Ok(mqtt)
    }

    pub(super) fn set_password(&self, password: &str) {
        let place = self.shared.password.lock();
        *place.unwrap_or_else(PoisonError::into_inner) = password.to_owned().into();
    }

    pub(super) fn is_connected(&self) -> bool {
        self.shared.connected.load(Relaxed)
    }

    pub(super) fn lost(&self) -> u64 {
        self.shared.lost.load(Relaxed)
    }

    pub(super) fn publish(&self, kind: Kind, peer: NodeId, data: &[u8]) -> bool {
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
        let topic = format!("{}/{peer}/{leaf}", self.prefix);
        let _order = self.shared.order.lock();
        self.client
            .try_publish(topic, self.qos, false, payload)
            .is_ok()
    }

    pub(super) async fn next(&mut self) -> Result<Downlink> {
        self.downlinks
            .recv()
            .await
            .context("the MQTT client has stopped")
    }

    /// Gives what is queued a moment to reach the broker.
    pub(super) async fn stop(mut self) {
        if self.is_connected() && self.client.try_disconnect().is_ok() {
            let ended = async { while self.downlinks.recv().await.is_some() {} };
            _ = tokio::time::timeout(Duration::from_secs(5), ended).await;
        }
    }
}

/// Keeps a connection and a subscription for as long as the gateway runs.
fn converse(
    mut connection: Connection,
    client: &Client,
    prefix: &str,
    qos: QoS,
    downlinks: &mpsc::Sender<Downlink>,
    shared: &Shared,
) {
    let mut last_error = String::new();
    while let Ok(event) = connection.recv() {
        let pending = &mut connection.eventloop.pending;
        match event {
            // This goes ahead of the queue, which an outage may have filled.
            Ok(Event::Incoming(Packet::ConnAck(_))) => {
                let filter = format!("{prefix}/+/downlink");
                pending.push_front(Request::Subscribe(Subscribe::new(filter, qos)));
            }
            Ok(Event::Incoming(Packet::SubAck(ack))) => {
                if ack.return_codes.contains(&SubscribeReasonCode::Failure) {
                    tracing::error!("the broker refuses a subscription to {prefix}/+/downlink");
                }
                shared.connected.store(true, Relaxed);
                last_error.clear();
                tracing::info!("connected to the broker");
            }
            // A retained command would be carried out again at each reconnection.
            Ok(Event::Incoming(Packet::Publish(message))) => {
                let id = message
                    .topic
                    .rsplit('/')
                    .nth(1)
                    .and_then(|id| id.parse().ok());
                let usable = !message.retain && message.payload.len() <= hybrid_kem::MAX_DATA;
                let downlink = id
                    .filter(|_| usable)
                    .map(|id| (id, message.payload.to_vec()));
                if downlinks.blocking_send(downlink).is_err() {
                    return;
                }
            }
            Ok(Event::Outgoing(Outgoing::Disconnect)) => return,
            Ok(_) => {}
            Err(error) => {
                shared.connected.store(false, Relaxed);
                if !pending.is_empty() {
                    let _order = shared.order.lock();
                    // This takes in what has been published since.
                    connection.eventloop.clean();
                    let lost = requeue(connection.eventloop.pending.drain(..), client);
                    shared.lost.fetch_add(lost, Relaxed);
                }
                let error = error.to_string();
                if error != last_error {
                    tracing::warn!(?error, "no connection to the broker; trying every second");
                }
                last_error = error;
                std::thread::sleep(RECONNECT_PAUSE);
                let options = &mut connection.eventloop.mqtt_options;
                if let (Some(login), Ok(password)) = (options.credentials(), shared.password.lock())
                {
                    options.set_credentials(login.username, password.as_str());
                }
            }
        }
    }
}

/// Takes back the queue that the client empties when a connection breaks, and returns how many
/// messages are lost. One that was sent, and so has a packet id, may be what the broker hung up on.
fn requeue(requests: impl Iterator<Item = Request>, client: &Client) -> u64 {
    let is_lost = |request| match request {
        Request::Publish(it) if it.pkid == 0 => {
            let queued = client.try_publish(it.topic, it.qos, false, it.payload);
            queued.is_err()
        }
        Request::Publish(_) => true,
        _ => false,
    };
    requests.map(is_lost).map(u64::from).sum()
}
