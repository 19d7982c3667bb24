//! Two links under pinned-mlkem768, on the command's provider, joined in memory.

use std::hint::black_box;
use std::time::Duration;

use hybrid_kem::provider::{Host, KemBackend, MlKem768};
use hybrid_kem::{
    Address, Cipher, Config, Instant, Kem, KeySet, Link, Pattern, Peer, Root, StaticKey, Suite,
};
use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::SeedableRng;

/// Short enough for five rekeys a second.
const RETRY: Duration = Duration::from_millis(5);

/// The settings of node 0, which dials `address` and leads, and of node 1.
pub fn nodes(
    cipher: Cipher,
    mtu: u16,
    address: Address,
) -> [(Config, Peer, KeySet<'static, Host>); 2] {
    let suite = Suite::new(Pattern::Pinned, Kem::MlKem768, cipher);
    let keys = [1, 2].map(|byte| {
        let key = StaticKey::from_seed(&mut Host::default(), suite.kem(), &[byte; 64]);
        &*Box::leak(Box::new(key.unwrap()))
    });
    let peers = [
        (0, Peer::dial(1.into(), address)),
        (1, Peer::accept(0.into())),
    ];
    peers.map(|(side, peer)| {
        let root = Root::private(&[3; 32]).unwrap();
        let keys = KeySet::pinned(suite, &root, keys[side], keys[1 - side].public_key());
        let config = Config::new((side as u64).into()).with_mtu(mtu);
        (config.with_retry_interval(RETRY), peer, keys.unwrap())
    })
}

pub struct Pair {
    nodes: [Box<Link<'static, Host>>; 2],
    now: Instant,
    rng: ChaCha20Rng,
    buffer: Vec<u8>,
}

impl Pair {
    /// A pair that is up.
    pub fn new(cipher: Cipher, mtu: u16) -> Self {
        let nodes = nodes(cipher, mtu, Address::None).map(|(config, peer, keys)| {
            let mut link = Box::new(Link::default());
            link.configure(config, peer, [keys]).unwrap();
            link
        });
        let mut pair = Self {
            nodes,
            now: Instant::ZERO,
            rng: ChaCha20Rng::seed_from_u64(0),
            buffer: vec![0; mtu.into()],
        };
        pair.cold_start();
        pair
    }

    /// Passes datagrams until neither node has any.
    fn settle(&mut self) {
        let mut quiet = 0;
        for side in [1, 0].into_iter().cycle() {
            let node = &mut self.nodes[side];
            node.handle_timeout(self.now);
            while node.work(self.now, &mut self.rng).unwrap() {}
            quiet += 1;
            while let Some(transmit) = self.nodes[side]
                .poll_transmit(self.now, &mut self.buffer)
                .unwrap()
            {
                let datagram = &mut self.buffer[..transmit.len];
                self.nodes[1 - side]
                    .handle_datagram(self.now, Address::None, datagram)
                    .unwrap();
                quiet = 0;
            }
            if quiet == 2 {
                return;
            }
        }
    }

    /// Everything from HELLO to ACK at both ends, after closing the last session.
    pub fn cold_start(&mut self) {
        let sessions = self.nodes[0].stats().sessions;
        self.nodes[0].close();
        self.settle();
        self.nodes[0].dial(Address::None).unwrap();
        self.settle();
        assert_eq!(self.nodes[0].stats().sessions, sessions + 1);
    }

    pub fn rekey(&mut self) {
        let rekeys = self.nodes[1].stats().rekeys;
        self.now = self.now + 20 * RETRY;
        self.nodes[0].rekey(self.now).unwrap();
        self.settle();
        assert_eq!(self.nodes[1].stats().rekeys, rekeys + 1);
    }

    /// Seals and opens `len` bytes in place.
    pub fn record(&mut self, len: usize) {
        let transmit = self.nodes[0]
            .seal_in_place(self.now, &mut self.buffer, len)
            .unwrap();
        self.open(transmit.len);
    }

    pub fn copy_record(&mut self, data: &[u8]) {
        let transmit = self.nodes[0]
            .seal(self.now, data, &mut self.buffer)
            .unwrap();
        self.open(transmit.len);
    }

    fn open(&mut self, len: usize) {
        let datagram = black_box(&mut self.buffer[..len]);
        black_box(
            self.nodes[1]
                .handle_datagram(self.now, Address::None, datagram)
                .unwrap()
                .unwrap(),
        );
    }
}

/// The seven KEM operations of a pinned cold start, without the hashing around them.
pub fn kem_alone() -> impl FnMut() {
    let (mut public, mut ciphertext, mut shared) = ([0; 1184], [0; 1088], [0; 32]);
    move || {
        let (kem, seed) = (Kem::MlKem768, black_box([1; 64]));
        let secret = MlKem768.generate(kem, &seed, &mut public).unwrap();
        for _ in 0..3 {
            MlKem768
                .encapsulate(kem, &public, &seed, &mut ciphertext, &mut shared)
                .unwrap();
            MlKem768
                .decapsulate(&secret, &public, &ciphertext, black_box(&mut shared))
                .unwrap();
        }
    }
}
