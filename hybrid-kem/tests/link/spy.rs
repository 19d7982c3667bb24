//! Back ends that watch every test: no nonce may repeat under a key. They also count, record and fail.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};

use hybrid_kem::provider::{
    Algorithms, AnyCipher, AnyKem, BackendError, CipherBackend, Fleet, HashBackend, KemBackend,
    MlDsa44, Secret, Sha2, SignatureBackend, sizes,
};
use hybrid_kem::{Cipher, Kem};

pub(crate) type Watched = Algorithms<Spy, Spy, Fleet<Spy>, Spy>;

thread_local! {
    /// KEM and signature operations so far.
    pub(crate) static OPERATIONS: Cell<u32> = const { Cell::new(0) };
    /// The randomness of each key generation and encapsulation.
    pub(crate) static SEEDS: RefCell<Vec<[u8; 64]>> = const { RefCell::new(Vec::new()) };
    /// Generated public keys get a coefficient that is out of range.
    pub(crate) static MALFORM: Cell<bool> = const { Cell::new(false) };
    /// The call that fails, counted from 1; 0 for none.
    pub(crate) static FAIL_AT: Cell<u32> = const { Cell::new(0) };
    /// The same for the hash, which is counted apart because it is called far more often.
    pub(crate) static FAIL_HASH_AT: Cell<u32> = const { Cell::new(0) };
    /// A node that lies: where it would seal the first text, it seals the second.
    pub(crate) static SUBSTITUTE: RefCell<Option<[Vec<u8>; 2]>> = const { RefCell::new(None) };
    static NONCES: RefCell<HashMap<[u8; 32], HashSet<[u8; 12]>>> = RefCell::default();
}

/// For a test that runs the same seed again.
pub(crate) fn forget() {
    NONCES.take();
    SEEDS.take();
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Spy;

fn hardware() -> Result<(), BackendError> {
    FAIL_AT.with(count_down)
}

fn count_down(calls: &Cell<u32>) -> Result<(), BackendError> {
    let fails = calls.replace(calls.get().saturating_sub(1)) == 1;
    if fails {
        Err(BackendError::Fault)
    } else {
        Ok(())
    }
}

fn operation(seed: Option<&[u8; 64]>) -> Result<(), BackendError> {
    OPERATIONS.set(OPERATIONS.get() + 1);
    SEEDS.with_borrow_mut(|seeds| seeds.extend(seed));
    hardware()
}

impl KemBackend for Spy {
    type Secret = <AnyKem as KemBackend>::Secret;
    type Sizes = sizes::UpTo1024;

    fn supports(&self, _: Kem) -> bool {
        true
    }

    fn generate(
        &mut self,
        kem: Kem,
        seed: &[u8; 64],
        public: &mut [u8],
    ) -> Result<Self::Secret, BackendError> {
        operation(Some(seed))?;
        let secret = AnyKem.generate(kem, seed, public)?;
        if MALFORM.get() {
            public[..2].fill(0xff);
        }
        Ok(secret)
    }

    fn encapsulate(
        &mut self,
        kem: Kem,
        public: &[u8],
        random: &[u8; 64],
        ciphertext: &mut [u8],
        shared: &mut [u8; 32],
    ) -> Result<(), BackendError> {
        operation(Some(random))?;
        AnyKem.encapsulate(kem, public, random, ciphertext, shared)
    }

    fn decapsulate(
        &mut self,
        secret: &Self::Secret,
        public: &[u8],
        ciphertext: &[u8],
        shared: &mut [u8; 32],
    ) -> Result<(), BackendError> {
        operation(None)?;
        AnyKem.decapsulate(secret, public, ciphertext, shared)
    }
}

impl CipherBackend for Spy {
    type Key = (<AnyCipher as CipherBackend>::Key, [u8; 32]);

    fn supports(&self, _: Cipher) -> bool {
        true
    }

    fn load(&mut self, cipher: Cipher, key: &[u8; 32]) -> Result<Self::Key, BackendError> {
        hardware()?;
        Ok((AnyCipher.load(cipher, key)?, *key))
    }

    fn seal(
        &mut self,
        key: &Self::Key,
        nonce: &[u8; 12],
        aad: &[u8],
        data: &mut [u8],
    ) -> Result<[u8; 16], BackendError> {
        assert!(
            NONCES.with_borrow_mut(|used| used.entry(key.1).or_default().insert(*nonce)),
            "a nonce repeats"
        );
        hardware()?;
        SUBSTITUTE.with_borrow(|texts| match texts {
            Some([honest, lie]) if honest == data => data.copy_from_slice(lie),
            _ => {}
        });
        AnyCipher.seal(&key.0, nonce, aad, data)
    }

    fn open(
        &mut self,
        key: &Self::Key,
        nonce: &[u8; 12],
        aad: &[u8],
        data: &mut [u8],
        tag: &[u8; 16],
    ) -> Result<(), BackendError> {
        hardware()?;
        AnyCipher.open(&key.0, nonce, aad, data, tag)
    }
}

/// An engine that can only hash, and keeps HMAC keys as they are.
impl HashBackend for Spy {
    type State = <Sha2 as HashBackend>::State;
    type MacKey = Secret;

    fn begin(&mut self) -> Result<Self::State, BackendError> {
        Sha2.begin()
    }

    fn update(&mut self, state: &mut Self::State, data: &[u8]) -> Result<(), BackendError> {
        Sha2.update(state, data)
    }

    fn digest(&mut self, state: &Self::State, out: &mut [u8; 32]) -> Result<(), BackendError> {
        FAIL_HASH_AT.with(count_down)?;
        Sha2.digest(state, out)
    }

    fn mac(
        &mut self,
        key: &Secret,
        parts: &[&[u8]],
        out: &mut [u8; 32],
    ) -> Result<(), BackendError> {
        self.hmac(&**key, parts, out)
    }
}

impl SignatureBackend for Spy {
    fn verify(
        &mut self,
        public: &[u8; 1312],
        context: &[u8],
        message: &[&[u8]],
        signature: &[u8; 2420],
    ) -> Result<(), BackendError> {
        operation(None)?;
        MlDsa44.verify(public, context, message, signature)
    }
}
