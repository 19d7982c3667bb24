//! CoAP over DTLS 1.3: the peers of one UDP socket.

mod records;
mod session;

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::net::UdpSocket;

pub(super) use self::session::Acceptor;
use self::session::{ROOM, Session};
use super::handler::{Coap, Handler, ticks};
use super::limits::{Member, victim};

/// How often OpenSSL's retransmission timers, which start at a second, are looked at.
const TICK: Duration = Duration::from_millis(100);

struct Peer {
    session: Session,
    /// Tells this session from an earlier one at the same address.
    serial: u64,
    /// Of its ClientHello.
    random: [u8; 32],
    /// When the handshake began, or the last request came.
    since: Instant,
}

/// An address can be in both tables: anyone can send a ClientHello in its name, so its session
/// stands until the new handshake has finished (RFC 9147 section 5.11).
struct Server {
    socket: UdpSocket,
    acceptor: Acceptor,
    handler: Arc<Handler>,
    coap: Coap<(SocketAddr, u64)>,
    pending: HashMap<SocketAddr, Peer>,
    established: HashMap<SocketAddr, Peer>,
    serial: u64,
    /// Room for any record, since the rest of one would be read as another request.
    plaintext: Vec<u8>,
}

pub(super) async fn serve(
    socket: UdpSocket,
    acceptor: Acceptor,
    handler: Arc<Handler>,
) -> Result<Infallible> {
    socket.writable().await?;
    let mut server = Server {
        socket,
        acceptor,
        coap: Coap::new(handler.clone())?,
        handler,
        pending: HashMap::new(),
        established: HashMap::new(),
        serial: 0,
        plaintext: vec![0; 1 << 14],
    };
    let (mut tick, mut buffer) = (ticks(TICK), vec![0; 1 << 16]);
    loop {
        tokio::select! {
            // An error here is ICMP, which anyone can forge.
            received = server.socket.recv_from(&mut buffer) => if let Ok((len, from)) = received {
                server.on_datagram(from, &buffer[..len])?;
            },
            ((to, serial), reply) = server.coap.next() => {
                if let Some(peer) = server.established.get_mut(&to).filter(|it| it.serial == serial) {
                    peer.session.write(&reply);
                    peer.flush(&server.socket, to);
                }
            }
            _ = tick.tick() => server.on_tick(),
        }
    }
}

fn members(peers: &HashMap<SocketAddr, Peer>) -> impl Iterator<Item = Member<SocketAddr>> {
    peers.iter().map(|(&key, peer)| Member {
        key,
        client: key.ip().into(),
        unproven: !peer.session.is_validated(),
        since: peer.since,
    })
}

impl Peer {
    /// A socket that is full loses datagrams, as any router may.
    fn flush(&mut self, socket: &UdpSocket, to: SocketAddr) {
        for datagram in self.session.take_datagrams() {
            _ = socket.try_send_to(&datagram, to);
        }
    }
}

impl Server {
    fn on_datagram(&mut self, from: SocketAddr, datagram: &[u8]) -> Result<()> {
        if records::is_encrypted(datagram) {
            self.on_records(from, datagram);
        } else if let Some(random) = records::hello_random(datagram)
            // A device that reboots in mid-handshake may come back from the same port.
            && self.pending.get(&from).is_none_or(|it| it.random != random)
        {
            self.admit(from, random)?;
        }
        let Some(mut peer) = self.pending.remove(&from) else {
            return Ok(());
        };
        let outcome = peer.session.handshake(datagram);
        peer.flush(&self.socket, from);
        match outcome {
            Ok(false) => _ = self.pending.insert(from, peer),
            Ok(true) => self.establish(from, peer),
            Err(why) => {
                let message = format_args!("no DTLS with {from}: {why}");
                self.handler.warn("dtls", message);
            }
        }
        Ok(())
    }

    fn admit(&mut self, from: SocketAddr, random: [u8; 32]) -> Result<()> {
        self.pending.remove(&from);
        if let Some(address) = victim(members(&self.pending), self.handler.limits.max_handshakes) {
            self.pending.remove(&address);
        }
        self.serial += 1;
        let peer = Peer {
            session: self.acceptor.session()?,
            serial: self.serial,
            random,
            since: Instant::now(),
        };
        self.pending.insert(from, peer);
        Ok(())
    }

    fn establish(&mut self, from: SocketAddr, mut peer: Peer) {
        // Without a word, which the new session could not read.
        if let Some(old) = self.established.remove(&from) {
            self.coap.forget((from, old.serial));
        }
        if let Some(address) = victim(
            members(&self.established),
            self.handler.limits.max_connections,
        ) {
            self.close(address);
        }
        peer.since = Instant::now();
        self.established.insert(from, peer);
        // A request may have overtaken the Finished, or shared its datagram.
        self.on_records(from, &[]);
    }

    fn on_records(&mut self, from: SocketAddr, datagram: &[u8]) {
        let Some(peer) = self.established.get_mut(&from) else {
            return;
        };
        peer.session.feed(datagram);
        loop {
            match peer.session.read(&mut self.plaintext) {
                Ok(Some(len)) => {
                    peer.since = Instant::now();
                    let sender = ((from, peer.serial), from.ip().into());
                    if let Some(reply) = self.coap.receive(sender, &self.plaintext[..len], ROOM) {
                        peer.session.write(&reply);
                    }
                }
                Ok(None) => return peer.flush(&self.socket, from),
                Err(_) => return self.close(from),
            }
        }
    }

    fn close(&mut self, address: SocketAddr) {
        if let Some(mut peer) = self.established.remove(&address) {
            peer.session.close();
            peer.flush(&self.socket, address);
            self.coap.forget((address, peer.serial));
        }
    }

    fn on_tick(&mut self) {
        let timeout = self.handler.limits.timeout();
        self.pending.retain(|&address, peer| {
            let lives = peer.since.elapsed() < 6 * timeout && peer.session.retransmit();
            peer.flush(&self.socket, address);
            lives
        });
        let idle = self.established.iter();
        let idle = idle.filter(|(_, peer)| peer.since.elapsed() > 30 * timeout);
        for address in Vec::from_iter(idle.map(|(&address, _)| address)) {
            self.close(address);
        }
    }
}
