//! Stand-ins for the KEM, the cipher and the signature. They hide nothing, but any change to what
//! they cover shows, and they refuse to seal twice under one nonce.

use std::cell::RefCell;
use std::collections::BTreeSet;

use hybrid_kem::provider::{
    Algorithms, BackendError, CipherBackend, Fleet, KemBackend, SignatureBackend, sizes,
};
use hybrid_kem::{Cipher, Kem};
use sha2::{Digest, Sha256};

pub(crate) type Provider = Algorithms<Toy, Toy, Fleet<Toy>>;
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
pub(crate) struct Toy(usize);

pub(crate) fn provider(side: usize) -> Provider {
    Algorithms::new(Toy(side), Toy(side), Fleet(Toy(side)))
}

fn hash(parts: &[&[u8]]) -> [u8; 32] {
    let hasher = parts.iter().fold(Sha256::new(), Sha256::chain_update);
    hasher.finalize().into()
}

pub(crate) fn tag(key: &Key, nonce: &[u8; 12], aad: &[u8], data: &[u8]) -> [u8; 16] {
    *hash(&[key, nonce, aad, data]).first_chunk().unwrap()
}

pub(crate) fn sign(public: &[u8], context: &[u8], message: &[&[u8]]) -> [u8; 2420] {
    let mut signature = [0; 2420];
    signature[..32].copy_from_slice(&hash(&[&[public, context], message].concat()));
    signature
}

impl Toy {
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

impl KemBackend for Toy {
    type Secret = ();
    type Sizes = sizes::UpTo1024;

    fn supports(&self, _: Kem) -> bool {
        true
    }

    fn generate(&mut self, _: Kem, seed: &[u8; 64], public: &mut [u8]) -> Result<(), BackendError> {
        // Small coefficients pass the check of FIPS 203, which leaves the last 32 bytes free.
        public.fill(0x11);
        *public.last_chunk_mut().unwrap() = hash(&[seed]);
        self.hardware(public)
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
        ciphertext.fill(random[0]);
        *ciphertext.last_chunk_mut().unwrap() = *random;
        *shared = hash(&[public, ciphertext]);
        self.hardware(ciphertext)
    }

    fn decapsulate(
        &mut self,
        (): &(),
        public: &[u8],
        ciphertext: &[u8],
        shared: &mut [u8; 32],
    ) -> Result<(), BackendError> {
        *shared = hash(&[public, ciphertext]);
        self.hardware(&mut [])
    }
}

impl CipherBackend for Toy {
    type Key = Key;

    fn supports(&self, _: Cipher) -> bool {
        true
    }

    fn load(&mut self, _: Cipher, key: &Key) -> Result<Key, BackendError> {
        WATCH.with_borrow_mut(|watch| watch.keys.push(*key));
        self.hardware(&mut []).map(|()| *key)
    }

    fn seal(
        &mut self,
        key: &Key,
        nonce: &[u8; 12],
        aad: &[u8],
        data: &mut [u8],
    ) -> Result<[u8; 16], BackendError> {
        let fresh = WATCH.with_borrow_mut(|watch| watch.sealed.insert((*key, *nonce)));
        assert!(fresh, "a nonce repeats");
        self.hardware(data).map(|()| tag(key, nonce, aad, data))
    }

    fn open(
        &mut self,
        key: &Key,
        nonce: &[u8; 12],
        aad: &[u8],
        data: &mut [u8],
        given: &[u8; 16],
    ) -> Result<(), BackendError> {
        self.hardware(&mut [])?;
        if tag(key, nonce, aad, data) != *given {
            return Err(BackendError::Rejected);
        }
        WATCH.with_borrow_mut(|watch| watch.opened = Some((*key, *nonce, data.to_vec())));
        Ok(())
    }
}

impl SignatureBackend for Toy {
    fn verify(
        &mut self,
        public: &[u8; 1312],
        context: &[u8],
        message: &[&[u8]],
        signature: &[u8; 2420],
    ) -> Result<(), BackendError> {
        let valid = sign(public, context, message) == *signature;
        valid.then_some(()).ok_or(BackendError::Rejected)
    }
}
