//! Long-term keys: blank ones, unfit credentials, keys that hardware holds, and a hash engine that fails.

use std::cell::RefCell;
use std::rc::Rc;

use hybrid_kem::fleet::{Claims, CredentialError, ISSUER_KEY_LEN, IssueError, IssuerKey, Role};
use hybrid_kem::provider::{
    Algorithms, BackendError, ChaCha, KemBackend, MlKem512, Pinned, Software, sizes,
};
use hybrid_kem::sim::{Network, address};
use hybrid_kem::storage::Growing;
use hybrid_kem::{
    Config, ConfigError, Endpoint, Kem, KeySet, Link, NodeId, Peer, ResumeError, Retained, Root,
    StaticKey,
};

use crate::harness::*;
use crate::spy::{FAIL_HASH_AT, OPERATIONS, Watched};

/// `sound` as memory can hold it: cleared, erased, and with its start, middle or end unwritten.
fn blanked(sound: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let len = sound.len();
    let spans = [0..len, 0..len / 2, len / 2..len, 11..19, len - 8..len];
    let erased = spans.into_iter().map(move |span| {
        let mut key = sound.to_vec();
        key[span].fill(0xff);
        key
    });
    erased.chain([vec![0; len]])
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
    for seed in blanked(&[7; 64]).chain([[[0; 32], [7; 32]].concat()]) {
        assert_eq!(derive(Kem::MlKem768, &seed), Some(ConfigError::BlankSeed));
    }
    let (used, unused) = ([7; 32], [0xff; 32]);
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

fn fleet_keys(credential: Vec<u8>) -> Keys {
    let (root, key) = (
        Root::shared(&ROOT).unwrap(),
        static_key(Kem::MlKem512, 1.into()),
    );
    KeySet::fleet(suite(FLEET), &root, key, credential, None).unwrap()
}

#[test]
fn a_credential_that_no_peer_would_take_is_refused_in_either_order_of_set_up() {
    let (kem, own, other) = (Kem::MlKem512, NodeId::from(1), NodeId::from(2));
    let good = issue(0, claims(kem, own), own);
    let damaged = |at: usize| {
        let mut credential = good.clone();
        credential[at] ^= 1;
        credential
    };
    type Step = fn(&mut Endpoint<'static, Watched, Growing>, Keys) -> Result<(), ConfigError>;
    let trust: Step = |node, _| node.trust_issuer(ISSUERS[0].public_key()).map(drop);
    let dial: Step = |node, keys| node.set_peer(Peer::dial(2.into(), address(1)), [keys]);
    let accept: Step = |node, keys| node.set_peer(Peer::accept(2.into()), [keys]);
    let accept_fleet: Step = |node, keys| node.accept_fleet([keys], ());
    for (configure, wrong_role) in [
        (dial, Role::RESPONDER),
        (accept, Role::INITIATOR),
        (accept_fleet, Role::INITIATOR),
    ] {
        for (credential, refusal) in [
            (good.clone(), None),
            (
                issue(0, claims(kem, own), other),
                Some(CredentialError::BadSignature),
            ),
            (damaged(23), Some(CredentialError::BadSignature)),
            (damaged(1000), Some(CredentialError::BadSignature)),
            (
                issue(0, claims(kem, other), own),
                Some(CredentialError::WrongId),
            ),
            (
                issue(0, Claims::new(own, kem, wrong_role, 1), own),
                Some(CredentialError::WrongRole),
            ),
        ] {
            for steps in [[configure, trust], [trust, configure]] {
                let (mut node, keys) = (Endpoint::default(), fleet_keys(credential.clone()));
                node.configure(Config::new(own)).unwrap();
                let outcome = steps
                    .iter()
                    .try_for_each(|step| step(&mut node, keys.clone()));
                assert_eq!(outcome.err(), refusal.map(ConfigError::Credential));
            }
        }
    }
}

#[test]
fn a_refused_renewal_leaves_the_link_as_it_was() {
    let mut pair = Setup::new(FLEET).connect(0);
    let keys = fleet_keys(issue(0, claims(Kem::MlKem512, 1.into()), 2.into()));
    let peer = Peer::dial(2.into(), address(1));
    let refused = pair.with_node(0, |link, _| {
        link.configure(Config::new(1.into()), peer, [keys])
    });
    assert_eq!(
        refused,
        Err(ConfigError::Credential(CredentialError::BadSignature))
    );
    assert!(pair.talks());
}

#[test]
fn a_sleeper_verifies_its_credential_only_when_it_has_no_session_under_it() {
    let setup = Setup::new(FLEET);
    let (mut pair, mut memory) = (setup.connect(0), [0; Retained::LEN]);
    let mut retained = Retained::new(&mut memory);
    let verifications = |keys: Keys| {
        let (mut link, before) = (Node::default(), OPERATIONS.get());
        setup.configure(&mut link, 0, [keys]);
        link.trust_issuer(ISSUERS[0].public_key()).unwrap();
        OPERATIONS.get() - before
    };
    assert_eq!(verifications(retained.vouch_for(setup.keys(0))), 1);
    assert!(pair.with_node(0, |link, now| link.suspend(now, &mut retained)));
    assert_eq!(verifications(retained.vouch_for(setup.keys(0))), 0);
    let rotated = key_set(
        setup.suite,
        &Root::shared(&[9; 32]).unwrap(),
        setup.ids[0],
        setup.ids[1],
    );
    assert_eq!(verifications(retained.vouch_for(rotated)), 1);
}

#[test]
fn a_provider_of_one_kem_and_one_cipher_names_its_suite() {
    use hybrid_kem::provider::{AesGcm, DialOnly, Fleet, MlDsa44, Psk, XWing, small};

    type Sensor = Algorithms<small::MlKem512, small::ChaCha, DialOnly<Psk>>;
    assert_eq!(Sensor::SUITE, suite(PSK));
    assert_eq!(Link::<Sensor>::SUITE, suite(PSK));
    assert_eq!(Algorithms::<MlKem512, AesGcm, Pinned>::SUITE, suite(PINNED));
    assert_eq!(
        Algorithms::<XWing, ChaCha, Fleet<MlDsa44>>::SUITE,
        suite("fleet-xwing-chacha")
    );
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
