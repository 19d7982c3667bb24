//! Real sockets, through the tokio adapter.

use std::net::UdpSocket;
use std::time::{Duration, Instant};

use bench::Figures;
use hybrid_kem::Event;
use hybrid_kem::adapter::tokio::{Driver, Incoming};
use rand_chacha::ChaCha8Rng;
use rand_core::SeedableRng;
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;

use crate::fleet::{Fleet, MTU};

fn socket() -> UdpSocket {
    UdpSocket::bind("127.0.0.1:0").expect("a loopback socket (check `ulimit -n`)")
}

/// One thread for datagrams and one for KEM work.
fn runtime() -> Runtime {
    let mut builder = Builder::new_current_thread();
    builder.enable_all().max_blocking_threads(1);
    builder.build().unwrap()
}

/// The mean CPU time of sending and of receiving one full datagram, without batching.
pub fn system_call_cost() -> Duration {
    let (socket, mut bytes) = (socket(), [0; MTU]);
    socket.connect(socket.local_addr().unwrap()).unwrap();
    let mut round_trip = || {
        socket.send(&bytes).unwrap();
        socket.recv(&mut bytes).unwrap();
    };
    Duration::from_nanos(bench::least_ns(20, 200, &mut [&mut round_trip])[0] as u64 / 2)
}

pub fn reconnect(fleet: &Fleet, size: usize, figures: &mut Figures) {
    let (gateway, listener) = (fleet.gateway(), socket());
    let address = listener.local_addr().unwrap();
    let server = runtime();
    let serving = server.spawn(async move {
        let mut driver = Driver::new(gateway, listener).unwrap();
        let mut rng = ChaCha8Rng::seed_from_u64(u64::MAX);
        loop {
            driver.next(&mut rng).await.unwrap();
        }
    });
    let stop = serving.abort_handle();
    let thread = std::thread::spawn(move || server.block_on(serving).is_err());

    let crowd = async {
        let (mut devices, start) = (JoinSet::new(), Instant::now());
        for n in 0..size {
            let mut driver = Driver::new(fleet.device(n, address.into()), socket()).unwrap();
            let mut rng = ChaCha8Rng::seed_from_u64(n as u64);
            devices.spawn(async move {
                while !matches!(
                    driver.next(&mut rng).await.unwrap(),
                    Incoming::Event {
                        event: Event::Up(_),
                        ..
                    }
                ) {}
            });
        }
        let all = tokio::time::timeout(Duration::from_secs(600), devices.join_all());
        all.await.expect("every device comes up");
        start.elapsed()
    };
    let elapsed = runtime().block_on(crowd);
    stop.abort();
    thread.join().unwrap();
    figures.set("reconnect_1k_loopback_s", elapsed.as_secs_f64());
}
