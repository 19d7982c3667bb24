//! Goodput between two threads over loopback UDP, one system call a datagram.

use std::net::UdpSocket;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use hybrid_kem::provider::AnyCipher;
use hybrid_kem::{Address, Cipher};
use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::SeedableRng;

use crate::ours::{Node, Pair};

const ROUND: Duration = Duration::from_secs(1);
const REKEYS: u32 = 5;
const MTU: u16 = 9000;
/// The nodes run their timers, and the sender reads its socket, once in this many datagrams.
const BATCH: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Traffic {
    Plain,
    Steady(Cipher),
    /// With five completed rekeys a second.
    Rekeying(Cipher),
}

struct End {
    link: Option<Node<AnyCipher>>,
    socket: UdpSocket,
    started: Instant,
    rng: ChaCha20Rng,
    buffer: Vec<u8>,
}

impl End {
    fn now(&self) -> hybrid_kem::Instant {
        hybrid_kem::Instant::ZERO + self.started.elapsed()
    }

    fn send(&mut self, len: usize) {
        let now = self.now();
        let sealed = self
            .link
            .as_mut()
            .map(|link| link.seal_in_place(now, &mut self.buffer, len).unwrap());
        self.socket
            .send(&self.buffer[..sealed.map_or(len, |transmit| transmit.len)])
            .unwrap();
    }

    /// Takes one datagram if there is one, and says whether it was data.
    fn receive(&mut self) -> Option<bool> {
        let len = self.socket.recv(&mut self.buffer).ok()?;
        let now = self.now();
        let Some(link) = &mut self.link else {
            return Some(true);
        };
        Some(matches!(
            link.handle_datagram(now, Address::None, &mut self.buffer[..len]),
            Ok(Some(_))
        ))
    }

    fn turn(&mut self) {
        let now = self.now();
        let Some(link) = &mut self.link else { return };
        link.handle_timeout(now);
        while link.work(now, &mut self.rng).unwrap() {}
        while let Some(transmit) = link.poll_transmit(now, &mut self.buffer).unwrap() {
            self.socket.send(&self.buffer[..transmit.len]).unwrap();
        }
    }
}

/// One round. A counter in shared memory is the flow control, the same for every kind of traffic.
pub fn goodput_mbps(traffic: Traffic, len: usize) -> f64 {
    let links = match traffic {
        Traffic::Plain => [None, None],
        Traffic::Steady(cipher) | Traffic::Rekeying(cipher) => {
            Pair::new(AnyCipher, cipher, MTU).nodes.map(Some)
        }
    };
    let started = Instant::now();
    let mut seeds = 1..;
    let [mut sender, mut receiver] = links.map(|link| {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.set_nonblocking(true).unwrap();
        let rng = ChaCha20Rng::seed_from_u64(seeds.next().unwrap());
        End {
            link,
            socket,
            started,
            rng,
            buffer: vec![0; MTU.into()],
        }
    });
    sender
        .socket
        .connect(receiver.socket.local_addr().unwrap())
        .unwrap();
    receiver
        .socket
        .connect(sender.socket.local_addr().unwrap())
        .unwrap();

    // Well inside the default socket buffer of 208 KB, of which each datagram takes about twice its size.
    let window = (60_000 / len).min(40);
    let (delivered, done) = (AtomicUsize::new(0), AtomicBool::new(false));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                let batch = (0..BATCH)
                    .map_while(|_| receiver.receive())
                    .filter(|&data| data)
                    .count();
                delivered.fetch_add(batch, Ordering::Relaxed);
                receiver.turn();
            }
        });
        let (mut sent, mut rekeys) = (0, 0);
        while started.elapsed() < ROUND {
            let room = window - (sent - delivered.load(Ordering::Relaxed));
            (0..room.min(BATCH)).for_each(|_| sender.send(len));
            sent += room.min(BATCH);
            while sender.receive().is_some() {}
            if matches!(traffic, Traffic::Rekeying(_))
                && started.elapsed() >= ROUND / REKEYS * rekeys
            {
                let now = sender.now();
                sender.link.as_mut().unwrap().rekey(now).unwrap();
                rekeys += 1;
            }
            sender.turn();
        }
        done.store(true, Ordering::Relaxed);
    });
    // A round in which the machine was too busy to finish its rekeys does not count.
    let short = receiver
        .link
        .is_some_and(|link| link.stats().rekeys < REKEYS);
    if short && matches!(traffic, Traffic::Rekeying(_)) {
        return 0.0;
    }
    (8 * len * delivered.into_inner()) as f64 / ROUND.as_micros() as f64
}
