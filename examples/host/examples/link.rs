//! `hybrid-kem` on its own: a sensor sends one reading to a gateway over UDP, and learns that it
//! has arrived.

use std::error::Error;
use std::io;
use std::net::UdpSocket;
use std::time::Duration;

use getrandom::SysRng;
use hybrid_kem::adapter::{Polled, Port, Pump};
use hybrid_kem::messages::{self, Messages};
use hybrid_kem::provider::{Algorithms, ChaCha, MlKem768, Psk};
use hybrid_kem::{Address, Config, Event, Instant, KeySet, Link, NodeId, Peer, Root};

type Provider = Algorithms<MlKem768, ChaCha, Psk>;
type Outcome = Result<(), Box<dyn Error + Send + Sync>>;

fn main() -> Outcome {
    // In a product both nodes are provisioned with this key; `pqlink keygen` makes one.
    let mut root = [0; 32];
    getrandom::fill(&mut root).map_err(|error| error.to_string())?;
    let keys = KeySet::psk("psk-mlkem768-chacha".parse()?, &Root::private(&root)?)?;

    let (sensor, gateway) = (NodeId::from(1), NodeId::from(2));
    let (near, far) = (
        UdpSocket::bind("127.0.0.1:0")?,
        UdpSocket::bind("127.0.0.1:0")?,
    );
    let (dial, copy) = (Peer::dial(gateway, far.local_addr()?.into()), keys.clone());
    let accepting = std::thread::spawn(move || run(far, gateway, Peer::accept(sensor), copy, None));
    run(near, sensor, dial, keys, Some("21.5 °C"))?;
    accepting.join().map_err(|_| "the gateway stopped")?
}

/// Runs one node until its session ends.
fn run(
    socket: UdpSocket,
    id: NodeId,
    peer: Peer,
    keys: KeySet<Provider>,
    reading: Option<&str>,
) -> Outcome {
    let mut link = Link::<Provider>::default();
    link.configure(Config::new(id), peer, [keys])?;
    let started = std::time::Instant::now();
    let now = || Instant::ZERO + started.elapsed();

    let (mut outbox, mut inbox) = ([0; 256], [0; 256]);
    let mut messages = Messages::new(&mut outbox, &mut inbox);
    if let Some(reading) = reading {
        // It waits in the outbox for a session, and then until the gateway has taken it.
        messages.send(reading.as_bytes())?;
    }

    socket.set_nonblocking(true)?;
    let (mut port, mut rx, mut tx) = (Udp(socket), [0; 1200], [0; 1200]);
    let mut pump = Pump::new(&mut rx, &mut tx).with_layer(messages);
    loop {
        let polled = pump.poll(link.endpoint_mut(), &mut port, now(), &mut SysRng);
        match polled.map_err(|error| error.to_string())? {
            Polled::Layer(_, messages::Event::Outcome { outcome, .. }) => {
                println!("{id}: {outcome}");
                link.close();
            }
            Polled::Layer(_, messages::Event::Readable(_)) => {
                while let Some(message) = pump.layer_mut().take() {
                    println!("{id}: received {}", String::from_utf8_lossy(message.data));
                }
            }
            Polled::Event(_, Event::Down(_)) => return Ok(()),
            Polled::Event(_, event) => println!("{id}: {event}"),
            // Firmware would sleep until a datagram comes, or `pump.next_deadline`.
            Polled::Idle => std::thread::sleep(Duration::from_millis(1)),
            _ => {}
        }
    }
}

struct Udp(UdpSocket);

impl Port for Udp {
    type Error = io::Error;

    fn try_send(&mut self, to: Address, datagram: &[u8]) -> io::Result<bool> {
        let to = to.ip().ok_or(io::ErrorKind::AddrNotAvailable)?;
        Ok(unless_blocked(self.0.send_to(datagram, to))?.is_some())
    }

    fn try_receive(&mut self, buffer: &mut [u8]) -> io::Result<Option<(Address, usize)>> {
        let received = unless_blocked(self.0.recv_from(buffer))?;
        Ok(received.map(|(len, from)| (from.into(), len)))
    }
}

fn unless_blocked<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
        result => result.map(Some),
    }
}
