//! A path of 20 Mbit/s with a round trip of 50 ms, between one client and a server on loopback.

use std::net::{SocketAddr, UdpSocket};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use rand_chacha::ChaCha8Rng;
use rand_core::{Rng, SeedableRng};

pub const ANY_PORT: &str = "127.0.0.1:0";
const BITS_PER_SECOND: f64 = 20e6;
const IP_AND_UDP: usize = 28;
const LATENCY: Duration = Duration::from_millis(25);
/// The drop-tail queue holds one round trip.
const QUEUE: Duration = Duration::from_millis(50);
/// The relay's threads end after this much silence.
const LINGER: Duration = Duration::from_secs(20);

/// Starts a relay that loses this share of the datagrams each way, and returns its address.
pub fn start(server: SocketAddr, loss: f64, seed: u64) -> SocketAddr {
    let [front, back] = [(); 2].map(|()| Arc::new(UdpSocket::bind(ANY_PORT).unwrap()));
    let address = front.local_addr().unwrap();
    let (client, server) = (Arc::new(OnceLock::new()), Arc::new(OnceLock::from(server)));
    let ends = [(front, client), (back, server)];
    for way in 0..2 {
        let (from, to) = (ends[way].clone(), ends[1 - way].clone());
        thread::spawn(move || carry(from, to, loss, 2 * seed + way as u64));
    }
    address
}

/// A socket, and the one node that it talks to.
type End = (Arc<UdpSocket>, Arc<OnceLock<SocketAddr>>);

fn carry((inlet, source): End, (outlet, destination): End, loss: f64, seed: u64) {
    let (line, arrivals) = mpsc::channel::<(Instant, Vec<u8>)>();
    thread::spawn(move || {
        for (due, datagram) in arrivals {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            // The node may have gone, once the transfer is over.
            _ = outlet.send_to(&datagram, destination.wait());
        }
    });
    let (mut rng, mut buffer) = (ChaCha8Rng::seed_from_u64(seed), [0; 2048]);
    let mut free_at = Instant::now();
    inlet.set_read_timeout(Some(LINGER)).unwrap();
    while let Ok((len, from)) = inlet.recv_from(&mut buffer) {
        source.get_or_init(|| from);
        let now = Instant::now();
        let lost = f64::from(rng.next_u32()) < loss * 2_f64.powi(32);
        if !lost && free_at <= now + QUEUE {
            let bits = 8 * (len + IP_AND_UDP);
            free_at = free_at.max(now) + Duration::from_secs_f64(bits as f64 / BITS_PER_SECOND);
            line.send((free_at + LATENCY, buffer[..len].into()))
                .unwrap();
        }
    }
}
