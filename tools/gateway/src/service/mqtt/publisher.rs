//! The gateway's own connection, on which all that is for the service is published.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use anyhow::Result;
use tokio::sync::mpsc;
use tokio::time::{Instant, interval, sleep, timeout};
use tracing::warn;

use super::backlog::Backlog;
use super::codec::{Incoming, Publish};
use super::connection::{Connection, RECONNECT_PAUSE};
use super::presence::Presence;
use super::{Arrival, Broker, Shared, intake};
use crate::store::{Order, Outgoing, Request};

/// The most publications that await an acknowledgement, unless the broker allows fewer.
const WINDOW: u16 = 256;
/// No more is encoded while this many bytes wait for the socket.
const MAX_UNWRITTEN: usize = 1 << 18;
/// A publication that is the oldest in flight when this many connections break is set aside, since the
/// broker may be hanging up on it.
const MAX_TRIES: u8 = 3;
/// Such publications are left out for this long after connecting, or two of them would take turns at
/// breaking the connection, and nothing behind them would go. The store offers them again later.
const QUARANTINE: Duration = Duration::from_secs(30);
const STOP_TIME: Duration = Duration::from_secs(3);
/// Packet ids that no publication has.
const DOWNLINKS: u16 = u16::MAX;
const GATEWAYS: u16 = u16::MAX - 1;

pub(super) struct Publisher<'a> {
    shared: &'a Shared,
    broker: Broker,
    backlog: Backlog<'a>,
    presence: Presence,
    arrivals: mpsc::Sender<Arrival>,
    in_flight: VecDeque<(u16, Outgoing)>,
    /// Stored publications that the broker has acknowledged, each with the number of the next PINGREQ.
    /// mosquitto acknowledges before it saves or forwards, so a crash just then would lose them. They stay
    /// in the store until the broker has come round to answering that ping.
    settling: VecDeque<(u64, i64)>,
    pongs: u64,
    last_id: u16,
    /// The stored publication that was the oldest in flight at the last breaks, and their number.
    suspect: Option<(i64, u8)>,
    /// Those that have used up their tries.
    quarantined: HashSet<i64>,
    connected_at: Instant,
}

impl<'a> Publisher<'a> {
    pub(super) fn new(
        shared: &'a Shared,
        plain: mpsc::Receiver<Outgoing>,
        arrivals: mpsc::Sender<Arrival>,
    ) -> Self {
        Self {
            shared,
            broker: shared.broker(),
            backlog: Backlog::new(shared, plain),
            presence: Presence::new(&shared.broker(), &shared.store.id),
            arrivals,
            in_flight: VecDeque::new(),
            settling: VecDeque::new(),
            pongs: 0,
            last_id: 0,
            suspect: None,
            quarantined: HashSet::new(),
            connected_at: Instant::now(),
        }
    }

    /// Returns once the gateway has stopped.
    pub(super) async fn run(mut self) {
        let (mut last_error, mut pause) = (String::new(), Duration::ZERO);
        while let Some(opened) = self.connect(pause).await {
            let ended = match opened {
                Ok(connection) => self.converse(connection).await,
                Err(error) => Err(error),
            };
            let was_connected = self.shared.is_publishing.get();
            self.on_disconnected();
            let Err(error) = ended.map_err(|error| error.to_string()) else {
                break;
            };
            if was_connected || error != last_error {
                warn!(?error, "no connection to the broker; trying every second");
            }
            (last_error, pause) = (error, RECONNECT_PAUSE);
        }
        if timeout(2 * STOP_TIME, self.backlog.finish()).await.is_err() {
            tracing::error!("plain uplinks are lost: neither the broker nor the store took them");
        }
    }

    /// Returns `None` if the gateway stops first.
    async fn connect(&mut self, pause: Duration) -> Option<Result<Connection>> {
        let (broker, will) = (self.shared, self.presence.down());
        let mut opening = std::pin::pin!(async {
            sleep(pause).await;
            let broker = broker.broker();
            Connection::open(&broker, &broker.name, Some(will)).await
        });
        while !self.backlog.is_stopping() {
            tokio::select! {
                opened = &mut opening => return Some(opened),
                () = self.backlog.turn(false) => {}
            }
        }
        None
    }

    async fn converse(&mut self, mut connection: Connection) -> Result<()> {
        let gateways = format!("{}/gateway/+", self.broker.prefix);
        connection.codec.subscribe(GATEWAYS, &gateways, false)?;
        if self.broker.has_mailbox {
            // The session may date from a run without the mailbox.
            (connection.codec).unsubscribe(DOWNLINKS, &self.broker.downlink_filter())?;
        }
        // The answer follows the retained announcements.
        connection.codec.ping()?;
        self.presence.on_connected();
        self.connected_at = Instant::now();

        let mut feed = self.shared.store.feed(Order::Stored);
        let (mut stored, mut through) = (VecDeque::new(), 0);
        let (mut ticks, mut stop_at) = (interval(RECONNECT_PAUSE), None);
        loop {
            // Acknowledgements that have come make room, so that many publications go in one write.
            while let Some(packet) = connection.codec.read()? {
                if let Err(conflict) = self.on_packet(&mut connection, packet)? {
                    connection.close().await;
                    _ = self.arrivals.send(Err(conflict)).await;
                    return Ok(());
                }
            }
            if !self.settling.is_empty() && self.pongs == connection.codec.pings {
                connection.codec.ping()?;
            }
            if self.presence.has_joined() && !self.shared.is_publishing.get() {
                announce(&mut connection, self.presence.up())?;
                self.shared
                    .store
                    .ask(Request::WantLease(self.broker.has_mailbox));
                self.shared.set(&self.shared.is_publishing, true);
            }
            let window = connection
                .terms
                .receive_maximum
                .unwrap_or(WINDOW)
                .clamp(1, WINDOW);
            while self.in_flight.len() < window.into()
                && connection.codec.output.len() < MAX_UNWRITTEN
                && let Some(item) = stored.pop_front().or_else(|| self.backlog.pop(through))
            {
                self.publish(&mut connection, item)?;
            }
            if self.backlog.is_stopping() {
                let is_done = self.backlog.is_empty()
                    && self.in_flight.is_empty()
                    && self.settling.is_empty();
                if is_done || *stop_at.get_or_insert(Instant::now() + STOP_TIME) <= Instant::now() {
                    announce(&mut connection, self.presence.down())?;
                    connection.close().await;
                    return Ok(());
                }
            }
            tokio::select! {
                progress = connection.progress(true) => progress?,
                Some(fed) = feed.recv() => {
                    stored.extend(fed.items);
                    through = fed.through;
                }
                () = self.backlog.turn(true) => {}
                _ = ticks.tick() => {
                    self.presence.on_tick();
                    if !self.broker.has_mailbox && !self.shared.is_subscribed.get() {
                        (connection.codec).subscribe(DOWNLINKS, &self.broker.downlink_filter(), true)?;
                    }
                }
            }
        }
    }

    /// The inner error is one that ends the gateway.
    fn on_packet(&mut self, connection: &mut Connection, packet: Incoming) -> Result<Result<()>> {
        let mut answer = None;
        match packet {
            Incoming::PubAck(id, refusal) => {
                self.on_acknowledged(id, refusal, connection.codec.pings + 1)
            }
            Incoming::Pong => {
                self.on_pong(connection.codec.pings);
                answer = self.presence.on_caught_up();
            }
            Incoming::SubAck(DOWNLINKS, granted) => intake::on_suback(self.shared, granted),
            Incoming::SubAck(_, false) => warn!(
                "the broker refuses a subscription to {}/gateway/+, so a gateway with another \
                 store would go unnoticed",
                self.broker.prefix
            ),
            Incoming::Publish(publish) => {
                if let Some(id) = publish.id {
                    connection.codec.acknowledge(id)?;
                }
                if publish.topic.rsplit('/').nth(1) == Some("gateway") {
                    match self.presence.on_publish(&publish) {
                        Ok(it) => answer = it,
                        Err(conflict) => return Ok(Err(conflict)),
                    }
                } else if let Some(it) = intake::downlink(self.shared, connection, &publish)
                    && self.arrivals.try_send(Ok((it.peer, it.data))).is_err()
                {
                    self.shared.metrics.on_downlink_drop("busy");
                }
            }
            _ => {}
        }
        answer.map_or(Ok(()), |it| announce(connection, it)).map(Ok)
    }

    fn publish(&mut self, connection: &mut Connection, item: Outgoing) -> Result<()> {
        let is_quarantined = item.seq.is_some_and(|seq| self.quarantined.contains(&seq));
        if is_quarantined && self.connected_at.elapsed() < QUARANTINE {
            self.on_refused(&item, "it hangs up");
            return Ok(());
        }
        let id = (item.seq.is_some() || self.broker.confirms_plain).then(|| self.next_id());
        let before = connection.codec.output.len();
        connection.codec.publish(&Publish {
            topic: format!("{}/{}/{}", self.broker.prefix, item.peer, item.topic.name()),
            id,
            payload: item.data.clone().into(),
            correlation: item.correlation.clone().into(),
            name: item.name.clone(),
            ..Publish::default()
        })?;
        let len = connection.codec.output.len() - before;
        match id {
            _ if connection
                .terms
                .max_packet
                .is_some_and(|max| len > max as usize) =>
            {
                connection.codec.output.truncate(before);
                self.on_refused(&item, "it is over the maximum packet size");
            }
            Some(id) => self.in_flight.push_back((id, item)),
            None => self.shared.metrics.plain_forwarded.inc(),
        }
        Ok(())
    }

    /// A broker acknowledges in order (MQTT 5.0, 4.6), but an id must not be reused even if it does not.
    fn next_id(&mut self) -> u16 {
        loop {
            self.last_id = self.last_id % (GATEWAYS - 1) + 1;
            if self
                .in_flight
                .front()
                .is_none_or(|oldest| oldest.0 != self.last_id)
            {
                return self.last_id;
            }
        }
    }

    fn on_acknowledged(&mut self, id: u16, refusal: Option<String>, next_ping: u64) {
        let place = self.in_flight.iter().position(|it| it.0 == id);
        let Some((_, item)) = place.and_then(|place| self.in_flight.remove(place)) else {
            return;
        };
        match (refusal, item.seq) {
            (Some(reason), _) => self.on_refused(&item, &reason),
            (None, Some(seq)) => self.settling.push_back((next_ping, seq)),
            (None, None) => self.shared.metrics.plain_forwarded.inc(),
        }
    }

    fn on_pong(&mut self, pings: u64) {
        self.pongs = pings.min(self.pongs + 1);
        let settled = self.settling.partition_point(|it| it.0 <= self.pongs);
        for (_, seq) in self.settling.drain(..settled) {
            self.quarantined.remove(&seq);
            self.shared.metrics.handed_over.inc();
            self.shared.store.ask(Request::Taken(seq));
        }
    }

    fn on_refused(&self, item: &Outgoing, reason: &str) {
        let (shared, peer, topic) = (self.shared, item.peer, item.topic.name());
        let fate = match item.seq {
            Some(seq) => {
                shared.metrics.set_aside.inc();
                shared.store.ask(Request::SetAside(seq));
                "stays in the store, and is tried again every minute"
            }
            None => {
                shared.metrics.uplink_drops.inc();
                "is dropped"
            }
        };
        let message = format_args!("the broker refuses {peer}/{topic} ({reason}), which {fate}");
        shared.warn("refused", message);
    }

    fn on_disconnected(&mut self) {
        let shared = self.shared;
        if !self.broker.has_mailbox {
            shared.is_subscribed.set(false);
        }
        if shared.is_publishing.get() {
            shared.store.ask(Request::WantLease(false));
        }
        shared.set(&shared.is_publishing, false);
        if let Some(seq) = self.in_flight.front().and_then(|it| it.1.seq) {
            let earlier = self.suspect.filter(|it| it.0 == seq).map_or(0, |it| it.1);
            self.suspect = Some((seq, earlier.saturating_add(1)));
            self.quarantined
                .extend((earlier >= MAX_TRIES - 1).then_some(seq));
        }
        // The store feeds its own again.
        (self.settling, self.pongs) = Default::default();
        let items = self.in_flight.drain(..).map(|it| it.1);
        self.backlog
            .put_back(items.filter(|item| item.seq.is_none()));
    }
}

fn announce(connection: &mut Connection, mut announcement: Publish) -> Result<()> {
    announcement.retain &= connection.retains;
    connection.codec.publish(&announcement)
}
