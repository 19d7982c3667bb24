//! The tokio adapter, on loopback sockets.

use std::future::poll_fn;
use std::net::UdpSocket;
use std::pin::pin;
use std::task::{Context, Poll};
use std::time::Duration;

use hybrid_kem::adapter::Error;
use hybrid_kem::adapter::tokio::{Driver, Incoming};
use hybrid_kem::provider::Software;
use hybrid_kem::{
    Config, DownReason, DropReason, Endpoint, Event, KeySet, NodeId, Peer, Root, SendError,
};
use rand_chacha::ChaCha8Rng;
use rand_core::{SeedableRng, TryCryptoRng, TryRng};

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

impl Side {
    fn new(id: NodeId, peer: Peer) -> Self {
        let root = Root::private(&[7; 32]).unwrap();
        let keys = KeySet::psk("psk-mlkem512-chacha".parse().unwrap(), &root).unwrap();
        let mut endpoint = Endpoint::default();
        endpoint.configure(Config::new(id)).unwrap();
        endpoint.set_peer(peer, [keys]).unwrap();
        Self {
            driver: Driver::new(endpoint, UdpSocket::bind("127.0.0.1:0").unwrap()).unwrap(),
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
