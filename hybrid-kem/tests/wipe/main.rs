//! Secrets are gone from memory after drop.
//!
//! The test knows none of them by value. It reads what is left of each object, and of every heap
//! block as it is freed, and objects to anything that looks random and never crossed the wire.

#![allow(unsafe_code, reason = "it reads memory that has been given up")]

mod stack;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::sync::Arc;

use hybrid_kem::fleet::{Claims, IssuerKey, Role};
use hybrid_kem::provider::{
    Algorithms, AnyKem, Fleet, MlDsa44, Provider, Ring, SoftwareFleet, small,
};
use hybrid_kem::storage::{Fixed, Growing, Storage};
use hybrid_kem::{
    Address, Config, Endpoint, Instant, Kem, KeySet, NodeId, Pattern, Peer, Root, StaticKey, Suite,
};
use rand_chacha::ChaCha8Rng;
use rand_core::{Rng, SeedableRng};

thread_local! {
    /// The blocks that this thread has freed while `WATCHING`, one after another.
    static FREED: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
    static WATCHING: Cell<bool> = const { Cell::new(false) };
}

struct Watcher;

#[global_allocator]
static WATCHER: Watcher = Watcher;

// SAFETY: the system's allocator does all the work.
unsafe impl GlobalAlloc for Watcher {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise. Zeros, so that a block holds only what its owner put there.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if WATCHING.replace(false) {
            // SAFETY: the block is still allocated.
            FREED.with_borrow_mut(|freed| freed.extend(unsafe { read(block, layout.size()) }));
            WATCHING.set(true);
        }
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

/// # Safety
/// The bytes must be allocated. Padding is read as whatever the machine holds there.
unsafe fn read(start: *const u8, len: usize) -> impl Iterator<Item = u8> {
    // SAFETY: the caller's promise.
    (0..len).map(move |i| unsafe { start.add(i).read_volatile() })
}

fn watching<T>(action: impl FnOnce() -> T) -> T {
    WATCHING.set(true);
    let result = action();
    WATCHING.set(false);
    result
}

/// A value at a fixed address, whose memory outlives it.
struct Held<T>(Box<ManuallyDrop<T>>);

impl<T> Held<T> {
    fn new(value: T) -> Self {
        let mut place = Box::new(MaybeUninit::zeroed());
        place.write(ManuallyDrop::new(value));
        // SAFETY: just written.
        Self(unsafe { place.assume_init() })
    }

    fn bytes(&self) -> Vec<u8> {
        // SAFETY: the box is live.
        unsafe { read((&raw const *self.0).cast(), size_of::<T>()) }.collect()
    }

    /// Its memory after it is dropped, and all the blocks that have been freed.
    fn remains(mut self) -> Vec<u8> {
        // SAFETY: from here on the value is only read as bytes.
        watching(|| unsafe { ManuallyDrop::drop(&mut self.0) });
        [self.bytes(), FREED.take()].concat()
    }
}

#[derive(Default)]
struct Public(HashSet<[u8; 6]>);

impl Public {
    fn learn(&mut self, bytes: &[u8]) {
        self.0.extend(
            bytes
                .windows(6)
                .map(|run| <[u8; 6]>::try_from(run).unwrap()),
        );
    }

    /// Where 24 bytes look random and are not public. Pointers, counters and times hold zeros or
    /// repeats; a 32-byte key has nine such windows, nearly all of which pass.
    fn secret_in(&self, memory: &[u8]) -> Option<(usize, String)> {
        let mut rest = memory.to_vec();
        for (at, run) in memory.windows(6).enumerate() {
            if run != [0; 6] && self.0.contains(run) {
                rest[at..at + 6].fill(0);
            }
        }
        let random = |run: &[u8]| run.iter().collect::<HashSet<_>>().len() >= 21;
        // `ml-kem` frees its public polynomials as they are. Its secret ones have a test of their own.
        let polynomial =
            |run: &[u8]| (0..2).any(|odd| run.iter().skip(odd).step_by(2).all(|&high| high <= 13));
        let at = (rest.windows(24))
            .position(|run| run[..4] != [0; 4] && !polynomial(run) && random(run))?;
        Some((at, hex::encode(&rest[at..rest.len().min(at + 120)])))
    }
}

#[inline(never)]
fn new_node<P: Provider + Default, S: Storage>() -> Held<Endpoint<'static, P, S>> {
    Held::new(Endpoint::default())
}

/// Runs a cold start and two rekeys for `turns` turns, and drops both nodes as they then stand.
fn drop_after<P: Provider + Default + 'static, S: Storage>(suite: Suite, turns: u64) {
    let (mut rng, mut public) = (ChaCha8Rng::seed_from_u64(turns), Public::default());
    let (mut root, mut seed) = ([0; 32], [0; 64]);
    rng.fill_bytes(&mut root);
    let (root, ids) = (Root::private(&root).unwrap(), [1, 2].map(NodeId::from));
    let issuer = (suite.pattern() == Pattern::Fleet).then(|| IssuerKey::from_seed(&[1; 32]));
    let statics = ids.map(|_| {
        rng.fill_bytes(&mut seed);
        Arc::new(StaticKey::from_seed(&mut P::default(), suite.kem(), &seed).unwrap())
    });
    let mut nodes = [0, 1].map(|side| {
        // Or what earlier cases left on the stack would be copied into the empty parts of this one.
        zeroize::zeroize_stack::<{ 1 << 18 }>();
        let mut node = new_node::<P, S>();
        let (own, other) = (statics[side].clone(), statics[1 - side].public_key());
        public.learn(other);
        let keys = match (suite.pattern(), &issuer) {
            (Pattern::Psk, _) => KeySet::psk(suite, &root),
            (_, None) => KeySet::pinned(suite, &root, own, other.to_vec()),
            (_, Some(issuer)) => {
                let claims = Claims::new(ids[side], suite.kem(), Role::BOTH, 1);
                let credential = issuer.issue(&claims, own.public_key(), &mut rng).unwrap();
                public.learn(&credential);
                public.learn(issuer.public_key());
                node.0.trust_issuer(issuer.public_key().to_vec()).unwrap();
                KeySet::fleet(suite, &root, own, credential.to_vec(), None)
            }
        };
        let peer = [Peer::dial(ids[1], Address::None), Peer::accept(ids[0])];
        node.0.configure(Config::new(ids[side])).unwrap();
        watching(|| node.0.set_peer(peer[side].clone(), keys)).unwrap();
        node
    });

    let mut out = [0; 8192];
    for turn in 0..turns {
        let (now, side) = (Instant::from_millis(1000 * turn), turn as usize % 2);
        watching(|| {
            _ = nodes[side].0.rekey(now, ids[1 - side]);
            nodes[side].0.handle_timeout(now);
            while nodes[side].0.work(now, &mut rng).unwrap() {}
        });
        while let Some(sent) = watching(|| nodes[side].0.poll_transmit(now, &mut out)).unwrap() {
            public.learn(&out[..sent.len]);
            let datagram = &mut out[..sent.len];
            watching(|| {
                _ = nodes[1 - side]
                    .0
                    .handle_datagram(now, Address::None, datagram)
            });
            // A rekey's messages are public too, but for the record around them.
            public.learn(datagram);
        }
    }
    assert_eq!(nodes[0].0.stats().rekeys > 1, turns == LONG);
    assert!(
        public.secret_in(&nodes[0].bytes()).is_some(),
        "the search misses a live secret"
    );
    for mut node in nodes {
        // What is waiting to be sent is public too.
        while let Some(sent) = node.0.poll_transmit(Instant::ZERO, &mut out).unwrap() {
            public.learn(&out[..sent.len]);
        }
        assert_eq!(
            public.secret_in(&node.remains()),
            None,
            "{suite} after {turns} turns"
        );
    }
}

const LONG: u64 = 30;

fn drop_in_every_state<P: Provider + Default + 'static, S: Storage>(suite: &str) {
    for turns in (1..12).chain([LONG]) {
        drop_after::<P, S>(suite.parse().unwrap(), turns);
    }
}

type Small = Algorithms<small::MlKem512, small::ChaCha, Fleet<small::MlDsa44>>;

#[test]
fn a_device_leaves_no_secret_whatever_it_was_doing() {
    for suite in ["psk-mlkem512-chacha", "fleet-mlkem512-chacha"] {
        drop_in_every_state::<Small, Fixed<1, 1>>(suite);
    }
}

#[test]
fn a_gateway_frees_no_secret_whatever_it_was_doing() {
    drop_in_every_state::<SoftwareFleet, Growing>("pinned-xwing-aesgcm");
    drop_in_every_state::<Algorithms<AnyKem, Ring, Fleet<MlDsa44>>, Growing>("psk-mlkem512-aesgcm");
}

#[test]
fn long_term_keys_leave_no_secret() {
    fn check<T>(key: T, public: &Public) {
        let key = Held::new(key);
        assert!(
            public.secret_in(&key.bytes()).is_some(),
            "the search misses a live secret"
        );
        assert_eq!(
            public.secret_in(&key.remains()),
            None,
            "{}",
            std::any::type_name::<T>()
        );
    }

    let (mut seed, mut public) = ([0; 64], Public::default());
    ChaCha8Rng::seed_from_u64(0).fill_bytes(&mut seed);
    let (bytes, suite) = (
        seed.first_chunk().unwrap(),
        "psk-mlkem512-chacha".parse().unwrap(),
    );
    let root = Root::private(bytes).unwrap();
    check(KeySet::<Small>::psk(suite, &root).unwrap(), &public);
    check(root, &public);
    let key = StaticKey::from_seed(&mut Small::default(), suite.kem(), &seed).unwrap();
    public.learn(key.public_key());
    check(key, &public);
}

#[test]
fn an_expanded_ml_kem_key_leaves_no_secret_polynomial() {
    let theirs = ml_kem::DecapsulationKey768::from_seed([7; 64].into());
    #[allow(deprecated, reason = "the only way to learn the secret vector")]
    let expanded = ml_kem::ExpandedKeyEncoding::to_expanded_bytes(&theirs);
    // Its first eight coefficients as they lie in memory, from twelve bits each (FIPS 203, 4.2.1).
    let packed = u128::from_le_bytes(*expanded.first_chunk().unwrap());
    let coefficient = |i| ((packed >> (12 * i)) as u16 & 0xfff).to_ne_bytes();
    let secret: Vec<u8> = (0..8).flat_map(coefficient).collect();
    let holds_it = |memory: Vec<u8>| memory.windows(secret.len()).any(|run| run == secret);

    let key = || StaticKey::from_seed(&mut SoftwareFleet::default(), Kem::MlKem768, &[7; 64]);
    assert!(!holds_it(Held::new(watching(key).unwrap()).remains()));
    assert!(
        holds_it(Held::new(secret.clone()).remains()),
        "the search misses it"
    );
}
