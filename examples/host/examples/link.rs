//! `hybrid-kem` on its own: a sensor sends one reading to a gateway over UDP.

use std::error::Error;
use std::net::UdpSocket;
use std::time::Duration;

use getrandom::SysRng;
use hybrid_kem::provider::{Algorithms, ChaCha, MlKem768, Psk};
use hybrid_kem::{Config, Event, Instant, KeySet, Link, NodeId, Peer, Root};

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
    let accepting =
        std::thread::spawn(move || run(&far, gateway, Peer::accept(sensor), copy, None));
    run(&near, sensor, dial, keys, Some("21.5 °C"))?;
    accepting.join().map_err(|_| "the gateway stopped")?
}

/// Runs one node until its session ends.
fn run(
    socket: &UdpSocket,
    id: NodeId,
    peer: Peer,
    keys: KeySet<Provider>,
    reading: Option<&str>,
) -> Outcome {
    let mut link = Link::<Provider>::default();
    link.configure(Config::new(id), peer, [keys])?;
    let started = std::time::Instant::now();
    let now = || Instant::ZERO + started.elapsed();
    let mut buffer = [0; 1200];
    loop {
        link.handle_timeout(now());
        while link
            .work(now(), &mut SysRng)
            .map_err(|error| error.to_string())?
        {}
        while let Some(datagram) = link.poll_transmit(now(), &mut buffer)? {
            socket.send_to(&buffer[..datagram.len], datagram.to.ip().ok_or("not UDP")?)?;
        }
        if let Some(event) = link.poll_event() {
            println!("{id}: {event}");
            if let (Event::Up(_), Some(reading)) = (event, reading) {
                let record = link.seal(now(), reading.as_bytes(), &mut buffer)?;
                socket.send_to(&buffer[..record.len], record.to.ip().ok_or("not UDP")?)?;
                link.close();
            } else if let Event::Down(_) = event {
                return Ok(());
            }
            continue;
        }
        let wait = link
            .next_deadline()
            .map(|at| (at - now()).max(Duration::from_millis(1)));
        socket.set_read_timeout(wait)?;
        if let Ok((len, from)) = socket.recv_from(&mut buffer)
            && let Ok(Some(data)) = link.handle_datagram(now(), from.into(), &mut buffer[..len])
        {
            println!("{id}: received {}", String::from_utf8_lossy(data));
        }
    }
}
