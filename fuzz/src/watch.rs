//! Back ends that watch how the link uses the primitives, and fail when told to. They refuse to seal
//! twice under one nonce.

use std::cell::RefCell;
use std::collections::BTreeSet;

use hybrid_kem::provider::{
    Algorithms, BackendError, CipherBackend, Fleet, KemBackend, SignatureBackend, sizes,
};
use hybrid_kem::{Cipher, Kem};

use crate::primitives::{self, CipherKey, KemSecret};

pub(crate) type Provider = Algorithms<Watched, Watched, Fleet<Watched>>;
pub(crate) type Key = [u8; 32];

thread_local! {
    pub(crate) static WATCH: RefCell<Watch> = RefCell::default();
}

/// What both nodes' back ends have seen in this run.
#[derive(Default)]
pub(crate) struct Watch {
    pub(crate) keys: Vec<Key>,
    pub(crate) sealed: BTreeSet<(Key, [u8; 12])>,
    pub(crate) delivered: BTreeSet<(Key, [u8; 12])>,
    /// The last message whose tag was right.
    pub(crate) opened: Option<(Key, [u8; 12], Vec<u8>)>,
    /// For each side: how many calls to leave alone, and what to do to the next.
    pub(crate) tricks: [Option<(u8, Trick)>; 2],
}

#[derive(Clone, Copy)]
pub(crate) enum Trick {
    Fail,
    /// Changes a public key, a ciphertext or a plaintext before it is hashed and sealed.
    Flip {
        at: usize,
        mask: u8,
    },
}

/// The back ends of one side.
#[derive(Clone, Copy)]
pub(crate) struct Watched(usize);

pub(crate) fn provider(side: usize) -> Provider {
    Algorithms::new(Watched(side), Watched(side), Fleet(Watched(side)))
}

impl Watched {
    fn hardware(self, output: &mut [u8]) -> Result<(), BackendError> {
        let due = WATCH.with_borrow_mut(|watch| match &mut watch.tricks[self.0] {
            Some((patience @ 1.., _)) => {
                *patience -= 1;
                None
            }
            trick => trick.take(),
        });
        match due {
            Some((_, Trick::Fail)) => return Err(BackendError::Fault),
            Some((_, Trick::Flip { at, mask })) if !output.is_empty() => {
                output[at % output.len()] ^= mask;
            }
            _ => {}
        }
        Ok(())
    }
}

impl KemBackend for Watched {
    type Secret = KemSecret;
    type Sizes = sizes::UpTo1024;

    fn supports(&self, _: Kem) -> bool {
        true
    }

    fn generate(
        &mut self,
        kem: Kem,
        seed: &[u8; 64],
        public: &mut [u8],
    ) -> Result<KemSecret, BackendError> {
        let secret = primitives::generate(kem, seed, public);
        self.hardware(public).map(|()| secret)
    }

    fn encapsulate(
        &mut self,
        kem: Kem,
        public: &[u8],
        random: &[u8; 64],
        ciphertext: &mut [u8],
        shared: &mut [u8; 32],
    ) -> Result<(), BackendError> {
        assert!(kem.is_valid_public_key(public), "an unchecked key is used");
        primitives::encapsulate(kem, public, random, ciphertext, shared)?;
        self.hardware(ciphertext)
    }

    fn decapsulate(
        &mut self,
        secret: &KemSecret,
        public: &[u8],
        ciphertext: &[u8],
        shared: &mut [u8; 32],
    ) -> Result<(), BackendError> {
        primitives::decapsulate(secret, public, ciphertext, shared)?;
        self.hardware(&mut [])
    }
}

impl CipherBackend for Watched {
    type Key = CipherKey;

    fn supports(&self, _: Cipher) -> bool {
        true
    }

    fn load(&mut self, cipher: Cipher, key: &Key) -> Result<CipherKey, BackendError> {
        WATCH.with_borrow_mut(|watch| watch.keys.push(*key));
        self.hardware(&mut []).map(|()| (cipher, *key))
    }

    fn seal(
        &mut self,
        key: &CipherKey,
        nonce: &[u8; 12],
        aad: &[u8],
        data: &mut [u8],
    ) -> Result<[u8; 16], BackendError> {
        let fresh = WATCH.with_borrow_mut(|watch| watch.sealed.insert((key.1, *nonce)));
        assert!(fresh, "a nonce repeats");
        self.hardware(data)
            .map(|()| primitives::seal(key, nonce, aad, data))
    }

    fn open(
        &mut self,
        key: &CipherKey,
        nonce: &[u8; 12],
        aad: &[u8],
        data: &mut [u8],
        given: &[u8; 16],
    ) -> Result<(), BackendError> {
        self.hardware(&mut [])?;
        primitives::open(key, nonce, aad, data, given)?;
        WATCH.with_borrow_mut(|watch| watch.opened = Some((key.1, *nonce, data.to_vec())));
        Ok(())
    }
}

impl SignatureBackend for Watched {
    fn verify(
        &mut self,
        public: &[u8; 1312],
        context: &[u8],
        message: &[&[u8]],
        signature: &[u8; 2420],
    ) -> Result<(), BackendError> {
        primitives::verify(public, context, message, signature)
    }
}
