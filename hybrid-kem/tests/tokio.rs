//! The tokio adapter, on loopback sockets.

use std::future::poll_fn;
use std::net::UdpSocket;
use std::pin::pin;
use std::task::{Context, Poll};
use std::time::Duration;

use hybrid_kem::adapter::tokio::{Driver, Framed, Incoming};
use hybrid_kem::adapter::{Error, Polled};
use hybrid_kem::messages::{self, Limits, Messages, Outcome};
use hybrid_kem::provider::Software;
use hybrid_kem::storage::Growing;
use hybrid_kem::{
    Address, Config, DownReason, DropReason, Endpoint, Event, KeySet, Medium, NodeId, Peer, Root,
    SendError,
};
use rand_chacha::ChaCha8Rng;
use rand_core::{SeedableRng, TryCryptoRng, TryRng};
use tokio::io::AsyncWriteExt;

const DEVICE: NodeId = NodeId::new([1; 8]);
const GATEWAY: NodeId = NodeId::new([2; 8]);

#[derive(Debug, PartialEq)]
enum Seen {
    Data(Vec<u8>),
    Event(Event),
    Dropped(DropReason),
}

struct Side {
    driver: Driver<Software>,
    rng: ChaCha8Rng,
    seen: Vec<Seen>,
}

fn endpoint(config: Config, peer: Peer) -> Endpoint<'static, Software, Growing> {
    let root = Root::private(&[7; 32]).unwrap();
    let keys = KeySet::psk("psk-mlkem512-chacha".parse().unwrap(), &root).unwrap();
    let mut endpoint = Endpoint::default();
    endpoint.configure(config).unwrap();
    endpoint.set_peer(peer, [keys]).unwrap();
    endpoint
}

impl Side {
    fn new(id: NodeId, peer: Peer) -> Self {
        Self::on(UdpSocket::bind("127.0.0.1:0").unwrap(), id, peer)
    }

    fn on(socket: UdpSocket, id: NodeId, peer: Peer) -> Self {
        let endpoint = endpoint(Config::new(id), peer);
        Self {
            driver: Driver::new(endpoint, socket).unwrap(),
            rng: ChaCha8Rng::seed_from_u64(id.into()),
            seen: Vec::new(),
        }
    }

    /// Polls `next` once and drops it, so that every test cancels it at every chance.
    fn poll(&mut self, cx: &mut Context<'_>) {
        if let Poll::Ready(incoming) = pin!(self.driver.next(&mut self.rng)).poll(cx) {
            self.seen.push(match incoming.unwrap() {
                Incoming::Data { data, .. } => Seen::Data(data.to_vec()),
                Incoming::Event { event, .. } => Seen::Event(event),
                Incoming::Dropped { reason, .. } => Seen::Dropped(reason),
                other => panic!("{other:?}"),
            });
            cx.waker().wake_by_ref();
        }
    }

    fn data(&self) -> Vec<&[u8]> {
        let data = self.seen.iter().filter_map(|seen| match seen {
            Seen::Data(data) => Some(&data[..]),
            _ => None,
        });
        data.collect()
    }
}

struct Pair {
    device: Side,
    gateway: Side,
}

impl Pair {
    fn new() -> Self {
        let gateway = Side::new(GATEWAY, Peer::accept(DEVICE));
        let address = gateway.driver.local_addr().unwrap();
        let device = Side::new(DEVICE, Peer::dial(GATEWAY, address.into()));
        Self { device, gateway }
    }

    async fn up() -> Self {
        let mut pair = Self::new();
        pair.run_until(|pair| pair.device.driver.endpoint().session(GATEWAY).is_some())
            .await;
        pair
    }

    async fn run_until(&mut self, done: impl Fn(&Self) -> bool) {
        let run = poll_fn(|cx| {
            self.device.poll(cx);
            self.gateway.poll(cx);
            if done(self) {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        });
        // The limit only turns a lost wake-up into a failure.
        tokio::select! {
            biased;
            () = tokio::time::sleep(Duration::from_secs(120)) => panic!("the drivers stalled"),
            () = run => {}
        }
    }
}

#[tokio::test]
async fn batches_keep_boundaries_and_order_through_a_rekey() {
    let mut pair = Pair::up().await;
    let now = pair.device.driver.now();
    let endpoint = pair.device.driver.endpoint_mut();
    endpoint.rekey(now, GATEWAY).unwrap();

    // Equal lengths join into runs; a shorter one ends a run, and a longer one starts the next.
    let lengths = [500, 500, 500, 20, 500, 1172, 0, 0, 1, 1172];
    let records: Vec<_> = (0..40).map(|n| vec![n as u8; lengths[n % 10]]).collect();
    for record in &records {
        pair.device.driver.queue(GATEWAY, record).unwrap();
    }
    pair.run_until(|pair| {
        let session = pair.gateway.driver.endpoint().session(DEVICE).unwrap();
        pair.gateway.data().len() == records.len() && session.epoch == 1
    })
    .await;
    assert_eq!(pair.gateway.data(), records);
    assert_eq!(pair.device.driver.unsent(), 0);
}

#[tokio::test]
async fn refusals_and_junk_leave_the_link_usable() {
    let mut pair = Pair::up().await;
    let device = &mut pair.device.driver;
    for len in [1173, 70_000] {
        let refusal = device.send(GATEWAY, &vec![0; len]).await;
        assert_eq!(refusal, Err(SendError::TooLong));
    }
    assert_eq!(device.queue(DEVICE, b""), Err(SendError::NotConnected));

    let stranger = UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = pair.gateway.driver.local_addr().unwrap();
    for junk in [&[][..], &[0xff; 9000]] {
        stranger.send_to(junk, address).unwrap();
    }
    device.send(GATEWAY, b"last words").await.unwrap();
    device.endpoint_mut().close(GATEWAY);
    device.flush().await;
    let expected = [
        Seen::Dropped(DropReason::Malformed),
        Seen::Dropped(DropReason::UnknownType),
        Seen::Data(b"last words".to_vec()),
        Seen::Event(Event::Down(DownReason::ClosedByPeer)),
    ];
    pair.run_until(|pair| expected.iter().all(|it| pair.gateway.seen.contains(it)))
        .await;
}

/// All of 127/8 is the host's on Linux, where the routes would answer from 127.0.0.1.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_wildcard_socket_answers_from_the_address_that_was_dialled() {
    use std::net::SocketAddr;

    let socket = UdpSocket::bind("0.0.0.0:0").unwrap();
    let port = socket.local_addr().unwrap().port();
    let [dialled, other] = [2, 3].map(|host| SocketAddr::from(([127, 0, 0, host], port)));
    let gateway = Side::on(socket, GATEWAY, Peer::accept(DEVICE));
    // Like a NAT, a connected socket takes nothing from any other address.
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.connect(dialled).unwrap();
    let impostor = socket.try_clone().unwrap();
    let device = Side::on(socket, DEVICE, Peer::dial(GATEWAY, dialled.into()));
    let mut pair = Pair { device, gateway };
    pair.run_until(|pair| pair.device.driver.endpoint().session(GATEWAY).is_some())
        .await;

    // Neither a good HELLO nor junk from the device's address turns its session's records away.
    let mut caller = endpoint(Config::new(DEVICE), Peer::dial(GATEWAY, other.into()));
    let (now, mut hello) = (hybrid_kem::Instant::ZERO, [0; 1200]);
    caller.handle_timeout(now);
    while caller.work(now, &mut ChaCha8Rng::seed_from_u64(0)).unwrap() {}
    let len = caller.poll_transmit(now, &mut hello).unwrap().unwrap().len;
    impostor.send_to(&hello[..len], other).unwrap();
    impostor.send_to(&[0x10; 100], other).unwrap();
    let junk = Seen::Dropped(DropReason::Malformed);
    pair.run_until(|pair| pair.gateway.seen.contains(&junk))
        .await;
    let gateway = &mut pair.gateway.driver;
    (0..3).for_each(|_| gateway.queue(DEVICE, b"down").unwrap());
    pair.run_until(|pair| pair.device.data().len() == 3).await;
}

#[tokio::test]
async fn a_failed_generator_is_reported_and_loses_nothing() {
    struct Broken;
    impl TryCryptoRng for Broken {}
    impl TryRng for Broken {
        type Error = std::fmt::Error;

        fn try_next_u32(&mut self) -> Result<u32, Self::Error> {
            Err(std::fmt::Error)
        }

        fn try_next_u64(&mut self) -> Result<u64, Self::Error> {
            Err(std::fmt::Error)
        }

        fn try_fill_bytes(&mut self, _: &mut [u8]) -> Result<(), Self::Error> {
            Err(std::fmt::Error)
        }
    }

    let mut pair = Pair::new();
    let outcome = pair.device.driver.next(&mut Broken).await;
    assert!(matches!(outcome, Err(Error::Random(_))), "{outcome:?}");
    pair.run_until(|pair| pair.device.driver.endpoint().session(GATEWAY).is_some())
        .await;

    // While a rekey waits for the generator, records flow.
    let device = &mut pair.device.driver;
    let now = device.now();
    device.endpoint_mut().rekey(now, GATEWAY).unwrap();
    while !matches!(device.next(&mut Broken).await, Err(Error::Random(_))) {}
    pair.gateway.driver.send(DEVICE, b"still").await.unwrap();
    for _ in 0..100 {
        if let Ok(Incoming::Data { data, .. }) = device.next(&mut Broken).await {
            return assert_eq!(data, b"still");
        }
    }
    panic!("nothing is received");
}

#[tokio::test]
async fn messages_and_paced_records_cross_a_byte_stream() {
    // A pipe so short that every frame is written and read in pieces.
    let (mut near, far) = tokio::io::duplex(50);
    near.write_all(b"line noise").await.unwrap();
    let medium = Medium::serial(1_000_000);
    let node = |id, peer, stream| {
        let endpoint = endpoint(Config::new(id).with_medium(medium), peer);
        Driver::on(endpoint, Box::new(Framed::new(stream)))
            .with_layer(Messages::growing(Limits::new()))
    };
    let mut device = node(DEVICE, Peer::dial(GATEWAY, Address::None), near);
    let mut gateway = node(GATEWAY, Peer::accept(DEVICE), far);
    let message = Vec::from_iter((0..20_000_u32).map(|at| (at % 300) as u8));
    device.layer_mut().send(&message).unwrap();

    let [mut a, mut b] = [1, 2].map(ChaCha8Rng::seed_from_u64);
    let (mut taken, mut records) = (None, Vec::new());
    let run = async {
        while records.len() < 20 {
            tokio::select! {
                polled = device.poll(&mut a) => {
                    if let Polled::Layer(_, messages::Event::Outcome { outcome, .. }) = polled.unwrap() {
                        assert_eq!(outcome, Outcome::Delivered);
                        (0..20).for_each(|number| device.queue(GATEWAY, &[number; 1000]).unwrap());
                        assert!(device.queued() > 0);
                    }
                }
                polled = gateway.poll(&mut b) => match polled.unwrap() {
                    Polled::Data(_, data) => records.push(data[0]),
                    _ => taken = taken.take().or(gateway.layer_mut().take().map(|it| it.data.to_vec())),
                },
            }
        }
    };
    tokio::time::timeout(Duration::from_secs(120), run)
        .await
        .unwrap();
    assert_eq!((taken, records), (Some(message), Vec::from_iter(0..20)));

    drop(device);
    let ended = loop {
        if let Err(error) = gateway.poll(&mut b).await {
            break error;
        }
    };
    assert!(matches!(ended, Error::Medium(_)), "{ended:?}");
}
