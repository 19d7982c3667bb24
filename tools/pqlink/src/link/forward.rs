//! `--forward`: a UDP program's datagrams as plain records.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use hybrid_kem::messages;
use hybrid_kem::{DownReason, Event, Instant};
use pqlink_gateway::host;
use tokio::net::UdpSocket;

use super::local::{Link, Local};
use super::node::log;

/// The datagrams that may wait for the link, or for their turn.
const MAX_WAITING: usize = 64;
const REPORT_INTERVAL: Duration = Duration::from_secs(2);
/// How long an answer may take. After that it is taken to be lost.
const ANSWER_TIME: Duration = Duration::from_secs(10);
/// How long a program waits for its turn if the peer has never answered anything.
const ONE_WAY_WAIT: Duration = Duration::from_secs(3);
/// The quiet after a program's last answer, in which a further one may come.
const QUIET: Duration = Duration::from_millis(200);

/// A local socket, the datagrams from it that wait for the link, and a count of all that is dropped.
struct Port {
    socket: UdpSocket,
    buffer: Vec<u8>,
    /// Each with its sender and, once it has been seen at the link, its time of arrival.
    waiting: VecDeque<(SocketAddr, Vec<u8>, Option<Instant>)>,
    /// For each cause, the drops so far and the number last reported.
    drops: BTreeMap<&'static str, (u64, u64)>,
    report_at: Instant,
    /// Why the datagrams that wait cannot go.
    obstacle: &'static str,
}

const LINK_DOWN: &str = "the link is down";

impl Port {
    async fn bind(address: SocketAddr) -> Result<Self> {
        let socket = UdpSocket::bind(address).await;
        let socket = socket.with_context(|| format!("cannot bind {address}"))?;
        socket.writable().await?;
        Ok(Self {
            socket,
            buffer: vec![0; 1 << 16],
            waiting: VecDeque::new(),
            drops: BTreeMap::new(),
            report_at: Instant::ZERO,
            obstacle: LINK_DOWN,
        })
    }

    fn count_drop(&mut self, cause: &'static str) {
        self.drops.entry(cause).or_default().0 += 1;
    }

    /// Takes a datagram from `only`, or else from anyone. Cancel safe.
    async fn receive(&mut self, only: Option<SocketAddr>) {
        // An error here reports an ICMP message, which is not authentic and so ends nothing.
        match self.socket.recv_from(&mut self.buffer).await {
            Ok((_, from)) if only.is_some_and(|only| only != from) => {
                self.count_drop("they are not from the service");
            }
            Ok(_) if self.waiting.len() == MAX_WAITING => self.count_drop(self.obstacle),
            Ok((len, from)) => self
                .waiting
                .push_back((from, self.buffer[..len].into(), None)),
            Err(_) => {}
        }
    }

    /// Returns whether the system took it. A program that is down loses it, as it would without us.
    fn deliver(&mut self, to: Result<SocketAddr, &'static str>, data: &[u8]) -> bool {
        let refused = |_| "the system did not take them for the local program";
        let sent = to.and_then(|to| self.socket.try_send_to(data, to).map_err(refused));
        sent.inspect_err(|cause| self.count_drop(cause)).is_ok()
    }

    /// Seals the datagrams that wait, for as long as `may_go` allows their senders.
    fn send(&mut self, link: &mut Link, mut may_go: impl FnMut(SocketAddr, Instant) -> bool) {
        let now = link.node.driver.now();
        if let Some((.., arrived)) = self.waiting.back_mut() {
            arrived.get_or_insert(now);
        }
        while let Some((from, data, arrived)) = self.waiting.front() {
            self.obstacle = match link.session() {
                None => LINK_DOWN,
                Some(_) if link.is_backed_up() => "they come faster than the medium carries",
                Some(session) if data.len() > session.max_data => {
                    self.count_drop("they do not fit in a record at the link's MTU");
                    self.waiting.pop_front();
                    continue;
                }
                Some(_) if !may_go(*from, arrived.unwrap_or(now)) => {
                    "another program is using the tunnel"
                }
                Some(session) => {
                    link.send_record(data);
                    self.waiting.pop_front();
                    if !session.answering {
                        self.count_drop("the peer is not answering, though they were sent");
                    }
                    continue;
                }
            };
            break;
        }
        for (cause, (count, said)) in self.drops.iter_mut().filter(|it| it.1.0 > it.1.1) {
            if now >= self.report_at {
                log(format_args!(
                    "warning: dropped {count} datagrams so far because {cause}"
                ));
                (*said, self.report_at) = (*count, now + REPORT_INTERVAL);
            }
        }
    }
}

/// `listen --forward`: records go to one service, and its answers come back.
pub(super) struct Service {
    port: Port,
    address: SocketAddr,
}

impl Service {
    pub(super) async fn new(address: SocketAddr) -> Result<Self> {
        let port = Port::bind(host::local_address_for(&[address])).await?;
        Ok(Self { port, address })
    }
}

impl Local for Service {
    fn on_record(&mut self, _: &mut Link, data: Vec<u8>) {
        self.port.deliver(Ok(self.address), &data);
    }

    /// A peer that closes the link is done with one program. Late answers for that program go to a
    /// port that is closed, and so cannot reach the next.
    async fn on_event(&mut self, _: &mut Link, event: Event) -> Result<()> {
        if event == Event::Down(DownReason::ClosedByPeer) {
            self.port.socket = Self::new(self.address).await?.port.socket;
            self.port.waiting.clear();
        }
        Ok(())
    }

    fn on_message_event(&mut self, link: &mut Link, _: messages::Event) -> Result<()> {
        link.node
            .hand_over(link.peer, |data| self.port.deliver(Ok(self.address), data));
        Ok(())
    }

    fn advance(&mut self, link: &mut Link) -> Result<bool> {
        self.port.send(link, |_, _| true);
        Ok(false)
    }

    async fn ready(&mut self) {
        self.port.receive(Some(self.address)).await;
    }
}

/// `connect --forward`: local programs' datagrams go to the peer, and the answers come back.
pub(super) struct Tunnel {
    port: Port,
    turns: Turns,
}

impl Tunnel {
    pub(super) async fn new(address: SocketAddr) -> Result<Self> {
        let port = Port::bind(address).await?;
        log(format_args!("listening on {}", port.socket.local_addr()?));
        let turns = Turns::default();
        Ok(Self { port, turns })
    }
}

impl Local for Tunnel {
    fn on_record(&mut self, link: &mut Link, data: Vec<u8>) {
        let to = self.turns.on_answer(link.node.driver.now());
        self.port.deliver(to, &data);
    }

    async fn on_event(&mut self, link: &mut Link, event: Event) -> Result<()> {
        if let (Event::Down(_), true, Some(dialler)) = (event, self.turns.closing, &link.dialler) {
            self.turns.begin_afresh();
            let endpoint = link.node.driver.endpoint_mut();
            endpoint.dial(link.peer, dialler.address())?;
        }
        Ok(())
    }

    fn on_message_event(&mut self, link: &mut Link, _: messages::Event) -> Result<()> {
        let now = link.node.driver.now();
        link.node.hand_over(link.peer, |data| {
            self.port.deliver(self.turns.on_answer(now), data)
        });
        Ok(())
    }

    fn advance(&mut self, link: &mut Link) -> Result<bool> {
        let (now, was_closing) = (link.node.driver.now(), self.turns.closing);
        (self.port).send(link, |from, arrived| {
            self.turns.may_send(now, from, arrived)
        });
        if self.turns.closing && !was_closing {
            link.node.driver.endpoint_mut().close(link.peer);
        }
        Ok(false)
    }

    async fn ready(&mut self) {
        self.port.receive(None).await;
    }
}

/// Which program the peer's datagrams are for.
///
/// A record does not say whom it answers, so programs take turns. A turn ends once the program has
/// its answers or they are overdue, and the next turn has a new session, which no record of the
/// earlier one can enter.
#[derive(Default)]
struct Turns {
    owner: Option<SocketAddr>,
    /// The datagrams that were sent, less the answers that came.
    unanswered: u32,
    sent_at: Instant,
    answered_at: Option<Instant>,
    /// The unanswered datagrams are from several programs, so an answer could be anyone's.
    mixed: bool,
    /// The turn is over, and its session is being closed.
    closing: bool,
}

impl Turns {
    fn may_send(&mut self, now: Instant, from: SocketAddr, arrived: Instant) -> bool {
        if now - self.sent_at >= ANSWER_TIME {
            self.unanswered = 0;
        }
        let overdue = |wait| now - arrived >= wait;
        if self.closing {
            return false;
        } else if self.mixed || self.owner.is_some_and(|owner| owner != from) {
            if self.unanswered == 0 {
                let quiet = self.answered_at.is_none_or(|at| now - at >= QUIET);
                self.closing = quiet || overdue(ANSWER_TIME);
                return false;
            } else if self.answered_at.is_some() || !self.mixed && !overdue(ONE_WAY_WAIT) {
                return false;
            }
            // Programs that only send need not wait for one another.
            self.mixed = true;
        }
        (self.owner, self.sent_at) = (Some(from), now);
        self.unanswered = self.unanswered.saturating_add(1);
        true
    }

    /// Where a datagram from the peer goes, or why it is dropped.
    fn on_answer(&mut self, now: Instant) -> Result<SocketAddr, &'static str> {
        self.unanswered = self.unanswered.saturating_sub(1);
        self.answered_at = Some(now);
        match self.owner {
            _ if self.mixed => Err("they could be the answer to more than one local program"),
            owner => owner.ok_or("no local program has sent anything yet"),
        }
    }

    fn begin_afresh(&mut self) {
        (self.owner, self.mixed, self.closing) = (None, false, false);
    }
}
