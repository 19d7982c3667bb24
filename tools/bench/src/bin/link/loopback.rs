//! Goodput between two threads over loopback UDP: the command's driver, and plain sockets with a system
//! call for each datagram.

use std::net::UdpSocket;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use hybrid_kem::adapter::{Polled, tokio::Driver};
use hybrid_kem::provider::Host;
use hybrid_kem::{Cipher, Endpoint, Event, NodeId};
use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::SeedableRng;

const ROUND: Duration = Duration::from_secs(1);
const REKEYS: u32 = 5;
const MTU: u16 = 9000;

/// The flow control, which is a counter in shared memory and the same for both kinds of traffic.
#[derive(Default)]
struct Flow {
    delivered: AtomicUsize,
    done: AtomicBool,
}

/// Inside the default socket buffer of 208 KB, of which a datagram takes about twice its size.
fn window(len: usize) -> usize {
    (90_000 / len).min(64)
}

impl Flow {
    fn room(&self, sent: usize, len: usize) -> usize {
        window(len) - (sent - self.delivered.load(Relaxed))
    }

    fn finish(&self, len: usize) -> f64 {
        self.done.store(true, Relaxed);
        (8 * len * self.delivered.load(Relaxed)) as f64 / ROUND.as_micros() as f64
    }
}

fn sockets() -> [UdpSocket; 2] {
    [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap())
}

pub fn plain_mbps(len: usize) -> f64 {
    let ([sender, receiver], flow) = (sockets(), Flow::default());
    sender.connect(receiver.local_addr().unwrap()).unwrap();
    receiver.set_nonblocking(true).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut buffer = [0; MTU as usize];
            while !flow.done.load(Relaxed) {
                let batch = (0..16)
                    .map_while(|_| receiver.recv(&mut buffer).ok())
                    .count();
                flow.delivered.fetch_add(batch, Relaxed);
            }
        });
        let (data, started, mut sent) = (vec![0; len], Instant::now(), 0);
        while started.elapsed() < ROUND {
            for _ in 0..flow.room(sent, len) {
                sender.send(&data).unwrap();
                sent += 1;
            }
        }
        flow.finish(len)
    })
}

/// With `rekeys`, five rekeys must finish within the round.
pub fn link_mbps(cipher: Cipher, len: usize, rekeys: bool) -> f64 {
    let ([near, far], flow) = (sockets(), Flow::default());
    let [sender, receiver] = crate::ours::nodes(cipher, MTU, far.local_addr().unwrap().into()).map(
        |(config, peer, keys)| {
            let mut endpoint = Endpoint::default();
            endpoint.configure(config).unwrap();
            endpoint.set_peer(peer, [keys]).unwrap();
            endpoint
        },
    );
    let runtime = || {
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap()
    };
    std::thread::scope(|scope| {
        scope.spawn(|| {
            runtime().block_on(async { receive(Driver::new(receiver, far).unwrap(), &flow).await })
        });
        runtime()
            .block_on(async { send(Driver::new(sender, near).unwrap(), &flow, len, rekeys).await })
    })
}

async fn receive(mut driver: Driver<Host>, flow: &Flow) {
    let rng = &mut ChaCha20Rng::seed_from_u64(1);
    while !flow.done.load(Relaxed) {
        if let Polled::Data(..) = driver.poll(rng).await.unwrap() {
            flow.delivered.fetch_add(1, Relaxed);
        }
    }
}

async fn send(mut driver: Driver<Host>, flow: &Flow, len: usize, rekeys: bool) -> f64 {
    let (rng, peer, data) = (
        &mut ChaCha20Rng::seed_from_u64(2),
        NodeId::from(1),
        vec![0; len],
    );
    while !matches!(
        driver.poll(rng).await.unwrap(),
        Polled::Event(_, Event::Up(_))
    ) {}
    let (started, mut sent, mut begun) = (Instant::now(), 0, 0);
    while started.elapsed() < ROUND {
        // Half a window at a time, so that the two ends work at once.
        let half = window(len).div_ceil(2);
        if flow.room(sent, len) >= half {
            (0..half).for_each(|_| driver.queue(peer, &data).unwrap());
            sent += half;
        }
        if rekeys && started.elapsed() >= ROUND / REKEYS * begun {
            let now = driver.now();
            driver.endpoint_mut().rekey(now, peer).unwrap();
            begun += 1;
        }
        // One turn sends the batch, runs the timers and reads the socket.
        let mut turn = std::pin::pin!(driver.poll(rng));
        std::future::poll_fn(|cx| std::task::Poll::Ready(_ = turn.as_mut().poll(cx))).await;
        tokio::task::yield_now().await;
    }
    let mbps = flow.finish(len);
    // A last record wakes the receiver, which then sees that the round is over.
    driver.send(peer, &data).await.unwrap();
    let finished = driver.endpoint().stats().rekeys;
    assert!(
        !rekeys || finished >= REKEYS,
        "only {finished} rekeys finished: the machine is too busy"
    );
    mbps
}
