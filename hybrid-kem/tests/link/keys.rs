//! Long-term keys: blank ones, keys that hardware holds, and a hash engine that fails.

use std::cell::RefCell;
use std::rc::Rc;

use hybrid_kem::fleet::{ISSUER_KEY_LEN, IssueError, IssuerKey};
use hybrid_kem::provider::{
    Algorithms, BackendError, ChaCha, KemBackend, MlKem512, Pinned, Software, sizes,
};
use hybrid_kem::sim::{Network, address};
use hybrid_kem::{
    Config, ConfigError, Kem, KeySet, Link, NodeId, Peer, ResumeError, Retained, Root, StaticKey,
};

use crate::harness::*;
use crate::spy::FAIL_HASH_AT;

/// `sound` as flash can hold it: erased or cleared, and with its start, middle or end unwritten.
fn blanked(sound: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let len = sound.len();
    let spans = [0..len, 0..len / 2, len / 2..len, 11..19, len - 8..len];
    spans.into_iter().flat_map(move |span| {
        [0, 0xff].map(|erased| {
            let mut key = sound.to_vec();
            key[span.clone()].fill(erased);
            key
        })
    })
}

#[test]
fn blank_roots_and_seeds_are_refused() {
    let node = NodeId::from(1);
    for root in blanked(&[7; 32]).map(|it| it.try_into().unwrap()) {
        assert_eq!(Root::private(&root).err(), Some(ConfigError::ZeroRoot));
        assert_eq!(Root::shared(&root).err(), Some(ConfigError::ZeroRoot));
        let (issuer, kem) = (IssuerKey::from_seed(&root), Kem::MlKem512);
        let issued = issuer.issue(&claims(kem, node), &public_key(kem, node), &mut rng(0));
        assert_eq!(issued.err(), Some(IssueError::BlankSeed));
    }
    let derive = |kem, seed: &[u8]| {
        StaticKey::from_seed(&mut Software::default(), kem, seed.try_into().unwrap()).err()
    };
    for seed in blanked(&[7; 64]) {
        assert_eq!(derive(Kem::MlKem768, &seed), Some(ConfigError::BlankSeed));
    }
    let (used, unused) = ([7; 32], [0; 32]);
    assert_eq!(derive(Kem::XWing, &[used, unused].concat()), None);
    assert_eq!(
        derive(Kem::XWing, &[unused, used].concat()),
        Some(ConfigError::BlankSeed)
    );
}

#[test]
fn blank_public_keys_are_refused() {
    let (kem, [own, peer]) = (Kem::MlKem512, [1, 2].map(NodeId::from));
    let root = Root::shared(&ROOT).unwrap();
    for key in blanked(&public_key(kem, peer)) {
        let issued = ISSUERS[0].issue(&claims(kem, peer), &key, &mut rng(0));
        assert_eq!(issued.err(), Some(IssueError::BadPublicKey));
        let pinned = Keys::pinned(suite(PINNED), &root, static_key(kem, own), key);
        assert_eq!(pinned.err(), Some(ConfigError::BadPublicKey));
    }
    for key in blanked(&[7; ISSUER_KEY_LEN]) {
        assert_eq!(
            Node::default().trust_issuer(key),
            Err(ConfigError::BadPublicKey)
        );
    }
}

/// A secure element. Its keys stay in its slots, and a handle is a slot's number.
#[derive(Clone, Default)]
struct Element(Rc<RefCell<Vec<<MlKem512 as KemBackend>::Secret>>>);

impl Element {
    /// What the factory does: the element makes a key, and gives out only the public half.
    fn provision(&mut self, noise: u8) -> (usize, Vec<u8>) {
        let mut public = vec![0; Kem::MlKem512.public_key_len()];
        let slot = self.generate(Kem::MlKem512, &[noise; 64], &mut public);
        (slot.unwrap(), public)
    }

    fn provider(&self) -> Algorithms<Self, ChaCha, Pinned> {
        Algorithms::new(self.clone(), ChaCha, Pinned)
    }
}

impl KemBackend for Element {
    type Secret = usize;
    type Sizes = sizes::UpTo512;

    fn supports(&self, kem: Kem) -> bool {
        MlKem512.supports(kem)
    }

    fn generate(
        &mut self,
        kem: Kem,
        seed: &[u8; 64],
        public: &mut [u8],
    ) -> Result<usize, BackendError> {
        let mut slots = self.0.borrow_mut();
        slots.push(MlKem512.generate(kem, seed, public)?);
        Ok(slots.len() - 1)
    }

    fn encapsulate(
        &mut self,
        kem: Kem,
        public: &[u8],
        random: &[u8; 64],
        ciphertext: &mut [u8],
        shared: &mut [u8; 32],
    ) -> Result<(), BackendError> {
        MlKem512.encapsulate(kem, public, random, ciphertext, shared)
    }

    fn decapsulate(
        &mut self,
        &slot: &usize,
        public: &[u8],
        ciphertext: &[u8],
        shared: &mut [u8; 32],
    ) -> Result<(), BackendError> {
        let slots = self.0.borrow();
        let key = slots.get(slot).ok_or(BackendError::Fault)?;
        MlKem512.decapsulate(key, public, ciphertext, shared)
    }
}

#[test]
fn a_static_key_can_stay_in_a_secure_element() {
    let (suite, root) = (
        suite("pinned-mlkem512-chacha"),
        Root::shared(&ROOT).unwrap(),
    );
    let mut elements = [Element::default(), Element::default()];
    let keys = [0, 1].map(|side| elements[side].provision(side as u8 + 1));
    let ids = [1, 2].map(NodeId::from);
    let mut net = Network::new(0);
    for (side, peer) in [Peer::dial(ids[1], address(1)), Peer::accept(ids[0])]
        .into_iter()
        .enumerate()
    {
        let (mut provider, (slot, public)) = (elements[side].provider(), &keys[side]);
        let own = StaticKey::from_handle(&mut provider, suite.kem(), *slot, public).unwrap();
        let set = KeySet::pinned(
            suite,
            &root,
            &*Box::leak(Box::new(own)),
            keys[1 - side].1.clone(),
        );
        let mut link: Box<Link<'static, _>> = Box::new(Link::new(provider));
        link.configure(Config::new(ids[side]), peer, set).unwrap();
        net.add(address(side as u32), link);
    }
    net.run_for(secs(1));
    assert!(net.node(0).session().is_some() && net.node(1).session().is_some());
}

#[test]
fn a_handle_is_refused_with_any_public_key_but_its_own() {
    let mut element = Element::default();
    let ((slot, public), (_, other)) = (element.provision(1), element.provision(2));
    let error = |kem, slot, public: &[u8]| {
        StaticKey::from_handle(&mut element.provider(), kem, slot, public).err()
    };
    let kem = Kem::MlKem512;
    assert_eq!(error(kem, slot, &public), None);
    assert_eq!(error(kem, slot, &other), Some(ConfigError::KeyMismatch));
    assert_eq!(
        error(kem, slot, &public[1..]),
        Some(ConfigError::BadPublicKey)
    );
    assert_eq!(
        error(Kem::MlKem768, slot, &public),
        Some(ConfigError::Unsupported)
    );
    assert_eq!(
        error(kem, 9, &public),
        Some(ConfigError::Backend(BackendError::Fault))
    );
}

#[test]
fn any_one_call_to_the_hash_may_fail() {
    for call in 1..300 {
        let mut pair = Setup::new(PSK).start(0);
        FAIL_HASH_AT.set(call);
        let rekeyed = (0..150).any(|_| {
            _ = pair.with_node(1, |link, now| link.rekey(now));
            pair.talks() && pair.epochs()[0] > Some(0) && FAIL_HASH_AT.get() == 0
        });
        assert!(rekeyed, "call {call}");
    }
}

#[test]
fn a_snapshot_that_could_not_be_tagged_is_not_left_behind() {
    let (mut pair, mut memory) = (Setup::new(PSK).connect(0), [0; Retained::LEN]);
    FAIL_HASH_AT.set(1);
    pair.with_node(0, |link, now| {
        let mut retained = Retained::new(&mut memory);
        assert!(!link.suspend(now, &mut retained));
        assert_eq!(
            link.resume(now, &mut retained, PASS),
            Err(ResumeError::Empty)
        );
    });
}
