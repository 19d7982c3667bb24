//! Fleet devices that run the real protocol with the message layer, each on a socket of its own.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::sync::Arc;

use hybrid_kem::adapter::{Polled, tokio::Driver};
use hybrid_kem::fleet::{Claims, IssuerKey, RevocationList, Role};
use hybrid_kem::messages::{Event, Heap, Limits, Messages};
use hybrid_kem::provider::{Algorithms, AnyKem, Fleet, MlDsa44, Ring};
use hybrid_kem::{Config, Endpoint, Kem, KeySet, NodeId, Peer, Root, StaticKey};
use rand_chacha::ChaCha8Rng;
use rand_core::SeedableRng;

type Provider = Algorithms<AnyKem, Ring, Fleet<MlDsa44>>;

pub const GATEWAY: NodeId = NodeId::new([0xff; 8]);
pub const ROOT: [u8; 32] = [2; 32];
/// One key pair serves all, which spares only the key generation. Each has its own credential.
pub const SEED: [u8; 64] = [3; 64];

pub struct Enrolment {
    pub issuer: IssuerKey,
    key: Arc<StaticKey<Provider>>,
}

pub struct Device {
    pub driver: Driver<Provider, (), Messages<Heap>>,
    /// Another handle on the driver's socket.
    pub socket: UdpSocket,
    rng: ChaCha8Rng,
}

pub fn id(device: usize) -> NodeId {
    NodeId::from(device as u64 + 1)
}

pub fn runtime() -> tokio::runtime::Runtime {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder
        .enable_all()
        .max_blocking_threads(1)
        .build()
        .unwrap()
}

impl Enrolment {
    pub fn new() -> Self {
        let key = StaticKey::from_seed(&mut Provider::default(), Kem::MlKem768, &SEED);
        Self {
            issuer: IssuerKey::from_seed(&[1; 32]),
            key: key.unwrap().into(),
        }
    }

    pub fn credential(&self, id: NodeId, role: Role) -> Vec<u8> {
        let claims = Claims::new(id, Kem::MlKem768, role, u64::from(id) as u32);
        let rng = &mut ChaCha8Rng::seed_from_u64(id.into());
        self.issuer
            .issue(&claims, self.key.public_key(), rng)
            .unwrap()
            .into()
    }

    pub fn empty_list(&self) -> Vec<u8> {
        let mut list = vec![0; RevocationList::encoded_len(0, 0)];
        let rng = &mut ChaCha8Rng::seed_from_u64(0);
        self.issuer.revoke(1, 0, &[], &[], &mut list, rng).unwrap();
        list
    }

    /// The devices from 0 up to `count`, none of which has dialled yet.
    pub fn keys(&self, count: usize) -> Vec<KeySet<'static, Provider>> {
        let (suite, root) = (
            "fleet-mlkem768-chacha".parse().unwrap(),
            Root::shared(&ROOT).unwrap(),
        );
        let keys = |n| {
            let credential = self.credential(id(n), Role::INITIATOR);
            KeySet::fleet(suite, &root, self.key.clone(), credential, None).unwrap()
        };
        (0..count).map(keys).collect()
    }

    /// Each device has an IP address of its own in 127/8.
    pub fn device(&self, n: usize, keys: KeySet<'static, Provider>, gateway: SocketAddr) -> Device {
        let mut endpoint = Endpoint::default();
        endpoint.configure(Config::new(id(n))).unwrap();
        endpoint
            .trust_issuer(self.issuer.public_key().to_vec())
            .unwrap();
        endpoint
            .set_peer(Peer::dial(GATEWAY, gateway.into()), [keys])
            .unwrap();
        let socket = UdpSocket::bind((Ipv4Addr::from(0x7f01_0000 + n as u32), 0));
        let socket = socket.expect("a loopback socket (check `ulimit -n`)");
        let driver = Driver::new(endpoint, socket.try_clone().unwrap()).unwrap();
        Device {
            driver: driver.with_layer(Messages::growing(Limits::new())),
            socket,
            rng: ChaCha8Rng::seed_from_u64(n as u64),
        }
    }

    /// `count` devices whose links are up.
    pub async fn connect(&self, count: usize, gateway: SocketAddr) -> Vec<Device> {
        let mut devices = Vec::new();
        for (n, keys) in self.keys(count).into_iter().enumerate() {
            devices.push(self.device(n, keys, gateway).come_up().await);
        }
        devices
    }
}

impl Device {
    pub async fn poll(&mut self) -> Polled<'_, Event> {
        self.driver.poll(&mut self.rng).await.unwrap()
    }

    /// Returns once the gateway has claimed the device in its store, and said whether mail is waiting.
    pub async fn come_up(mut self) -> Self {
        while self.driver.layer().status().peer_waiting.is_none() {
            self.poll().await;
        }
        self.driver.flush().await;
        self
    }
}
