//! A relay between one client and a server, which counts what passes and can mistreat datagrams.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use rand_chacha::ChaCha8Rng;
use rand_core::{Rng, SeedableRng};

use super::ANY_PORT;

/// A datagram that waits to be overtaken goes on by itself after this long.
const HOLD: Duration = Duration::from_millis(50);
/// Random faults spare the later datagrams, so that every run ends.
const STORM: usize = 40;

/// Datagrams are numbered from 0 as they arrive, both ways together.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Faults {
    None,
    Drop(usize),
    /// The next one overtakes it.
    Swap(usize),
    /// From this seed, a tenth each are lost, overtaken, doubled, and followed by a damaged copy.
    Random(u64),
}

#[derive(Clone, Default)]
pub(super) struct Tally {
    datagrams: usize,
    pub(super) faults: usize,
    /// Bytes of UDP or TCP payload, both ways together.
    pub(super) bytes: usize,
    pub(super) first_datagram: Vec<u8>,
}

/// Its thread ends soon after this is dropped.
pub(super) struct Relay {
    pub(super) address: SocketAddr,
    tally: Arc<Mutex<Tally>>,
}

impl Relay {
    pub(super) fn udp(server: SocketAddr, faults: Faults) -> Result<Self> {
        let socket = UdpSocket::bind(ANY_PORT)?;
        socket.set_read_timeout(Some(HOLD))?;
        let (address, tally) = (socket.local_addr()?, Arc::default());
        let shared = Arc::clone(&tally);
        thread::spawn(move || carry(&socket, server, faults, &shared));
        Ok(Self { address, tally })
    }

    /// Carries one connection.
    pub(super) fn tcp(server: SocketAddr) -> Result<Self> {
        let listener = TcpListener::bind(ANY_PORT)?;
        let (address, tally) = (listener.local_addr()?, Arc::default());
        let shared = Arc::clone(&tally);
        thread::spawn(move || {
            let (client, server) = (listener.accept()?.0, TcpStream::connect(server)?);
            thread::scope(|scope| {
                scope.spawn(|| copy(&client, &server, &shared));
                copy(&server, &client, &shared)
            })
        });
        Ok(Self { address, tally })
    }

    pub(super) fn tally(&self) -> Tally {
        self.tally.lock().expect("no holder panics").clone()
    }
}

fn copy(mut from: &TcpStream, mut to: &TcpStream, tally: &Mutex<Tally>) -> io::Result<()> {
    let mut buffer = [0; 16_384];
    to.set_nodelay(true)?;
    while let len @ 1.. = from.read(&mut buffer)? {
        tally.lock().expect("no holder panics").bytes += len;
        to.write_all(&buffer[..len])?;
    }
    to.shutdown(Shutdown::Write)
}

fn carry(socket: &UdpSocket, server: SocketAddr, faults: Faults, shared: &Arc<Mutex<Tally>>) {
    let mut rng = match faults {
        Faults::Random(seed) => Some(ChaCha8Rng::seed_from_u64(seed)),
        _ => None,
    };
    let (mut buffer, mut client, mut held) = ([0; 2048], None, None);
    // A client that has left is no reason to stop.
    let send = |(datagram, to): (Vec<u8>, SocketAddr)| _ = socket.send_to(&datagram, to);
    while Arc::strong_count(shared) > 1 {
        let Ok((len, from)) = socket.recv_from(&mut buffer) else {
            held.take().map(send);
            continue;
        };
        let down = from == server;
        client = client.or((!down).then_some(from));
        // The port may have been another relay's, to which the server is still sending.
        let Some(to) = client.map(|client| if down { client } else { server }) else {
            continue;
        };
        let datagram = buffer[..len].to_vec();
        let mut tally = shared.lock().expect("no holder panics");
        let index = tally.datagrams;
        if index == 0 {
            tally.first_datagram.clone_from(&datagram);
        }
        tally.datagrams += 1;
        tally.bytes += len;
        let roll = rng
            .as_mut()
            .filter(|_| index < STORM)
            .map(|rng| rng.next_u32() % 10);
        let leaving = if faults == Faults::Drop(index) || roll == Some(0) {
            vec![]
        } else if held.is_none() && (faults == Faults::Swap(index) || roll == Some(1)) {
            held = Some((datagram, to));
            tally.faults += 1;
            continue;
        } else if roll == Some(2) {
            vec![datagram.clone(), datagram]
        } else if roll == Some(3) && !down && is_encrypted(&datagram) {
            let mut damaged = datagram.clone();
            damaged[len - 1] ^= 1;
            vec![datagram, damaged]
        } else {
            vec![datagram]
        };
        tally.faults += usize::from(leaving.len() != 1);
        let leaving = leaving.into_iter().map(|datagram| (datagram, to));
        leaving.chain(held.take()).for_each(send);
    }
}

/// Nothing protects a handshake from a forged record in the clear.
fn is_encrypted(datagram: &[u8]) -> bool {
    matches!(datagram, [0x20..=0x3f, ..])
}
