//! An issuer, a gateway and its devices. Devices alternate between the two ciphers.

use std::sync::Arc;

use fa_kyber::Policy;
use hybrid_kem::fleet::{Claims, IssuerKey, Role};
use hybrid_kem::provider::SoftwareFleet;
use hybrid_kem::storage::Growing;
use hybrid_kem::{
    Address, Cipher, Config, Endpoint, Kem, KeySet, NodeId, Pattern, Peer, Root, StaticKey, Suite,
};
use rand_chacha::ChaCha8Rng;
use rand_core::{Rng, SeedableRng};

pub type Device = Endpoint<'static, SoftwareFleet, Growing>;
pub type Gateway = Endpoint<'static, SoftwareFleet, Growing, Policy>;
type Keys = KeySet<'static, SoftwareFleet>;

pub const GATEWAY: NodeId = NodeId::new([0xff; 8]);
pub const CIPHERS: [Cipher; 2] = [Cipher::ChaCha, Cipher::AesGcm];
pub const RECORD: [u8; 1420] = [0x5a; 1420];
pub const MTU: usize = RECORD.len() + hybrid_kem::OVERHEAD;

pub struct Fleet {
    issuer: Arc<[u8]>,
    gateway: [Keys; 2],
    devices: Vec<Keys>,
}

pub fn id(device: usize) -> NodeId {
    NodeId::from(device as u64 + 1)
}

impl Fleet {
    pub fn enrol(devices: usize) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(0);
        let issuer = IssuerKey::from_seed(&[1; 32]);
        let root = Root::shared(&[2; 32]).unwrap();
        let mut enrol = |id: NodeId, role, cipher| {
            let mut seed = [0; 64];
            rng.fill_bytes(&mut seed);
            let kem = Kem::MlKem768;
            let key = StaticKey::from_seed(&mut SoftwareFleet::default(), kem, &seed).unwrap();
            let claims = Claims::new(id, kem, role, u64::from(id) as u32);
            let credential = issuer.issue(&claims, key.public_key(), &mut rng).unwrap();
            let suite = Suite::new(Pattern::Fleet, kem, cipher);
            KeySet::fleet(suite, &root, Arc::new(key), credential.to_vec(), None).unwrap()
        };
        Self {
            issuer: issuer.public_key()[..].into(),
            gateway: CIPHERS.map(|cipher| enrol(GATEWAY, Role::RESPONDER, cipher)),
            devices: (0..devices)
                .map(|n| enrol(id(n), Role::INITIATOR, CIPHERS[n % 2]))
                .collect(),
        }
    }

    pub fn size(&self) -> usize {
        self.devices.len()
    }

    pub fn gateway(&self) -> Gateway {
        let mut gateway = Gateway::default();
        let config = Config::new(GATEWAY).with_mtu(MTU as u16);
        gateway.configure(config).unwrap();
        gateway.trust_issuer(self.issuer.clone()).unwrap();
        let policy = Policy::new(fa_kyber::Config::GATEWAY);
        gateway.accept_fleet(self.gateway.clone(), policy).unwrap();
        gateway
    }

    pub fn device(&self, n: usize, gateway: Address) -> Device {
        let mut device = Device::default();
        let config = Config::new(id(n)).with_mtu(MTU as u16);
        device.configure(config).unwrap();
        device.trust_issuer(self.issuer.clone()).unwrap();
        let keys = [self.devices[n].clone()];
        device.set_peer(Peer::dial(GATEWAY, gateway), keys).unwrap();
        device
    }
}
