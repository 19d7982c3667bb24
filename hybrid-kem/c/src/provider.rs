//! The link's back ends: each takes the application's hardware where it has some, and else software.

use hybrid_kem::provider::{
    self, Algorithms, BackendError, CipherBackend, DefaultHash, HashBackend, KemBackend, Secret,
};
use hybrid_kem::{Cipher, Kem};
use hybrid_kem_crypto::HmacKey;

use crate::hardware::{Handle, Hardware};
use crate::software::{Ciphers, Kems};

pub(crate) type Provider = Algorithms<Engines, Engines, Patterns, Engines>;

#[cfg(not(feature = "pinned"))]
type Patterns = provider::Psk;
#[cfg(all(feature = "pinned", not(feature = "fleet")))]
type Patterns = provider::Pinned;
#[cfg(feature = "fleet")]
type Patterns = provider::Fleet<provider::small::MlDsa44>;

pub(crate) const fn with(hardware: Option<&'static Hardware>) -> Provider {
    #[cfg(not(feature = "fleet"))]
    let patterns = Patterns {};
    #[cfg(feature = "fleet")]
    let patterns = provider::Fleet(provider::small::MlDsa44);
    let engines = Engines(hardware);
    Algorithms::with_hash(engines, engines, patterns, engines)
}

#[derive(Clone, Copy)]
pub(crate) struct Engines(Option<&'static Hardware>);

impl Engines {
    fn for_kem(self, kem: Kem) -> Option<&'static Hardware> {
        self.0.filter(|it| it.has_kem(kem))
    }

    fn for_cipher(self, cipher: Cipher) -> Option<&'static Hardware> {
        (self.0).filter(|it| cipher == Cipher::AesGcm && it.aes_gcm_seal.is_some())
    }

    fn for_hash(self) -> Option<&'static Hardware> {
        self.0.filter(|it| it.sha256.is_some())
    }
}

pub(crate) enum KemSecret {
    Software(<Kems as KemBackend>::Secret),
    Engine(Kem, Handle),
}

impl KemBackend for Engines {
    type Secret = KemSecret;
    type Sizes = <Kems as KemBackend>::Sizes;

    fn supports(&self, kem: Kem) -> bool {
        Kems.supports(kem)
    }

    fn generate(
        &mut self,
        kem: Kem,
        seed: &[u8; 64],
        public: &mut [u8],
    ) -> Result<KemSecret, BackendError> {
        Ok(match self.for_kem(kem) {
            Some(engine) => KemSecret::Engine(kem, engine.generate(kem, seed, public)?),
            None => KemSecret::Software(Kems.generate(kem, seed, public)?),
        })
    }

    fn restore(
        &mut self,
        kem: Kem,
        seed: &[u8; 64],
        public: &mut [u8],
    ) -> Result<Self::Secret, BackendError> {
        // The seed is in flash anyway. An engine that outlives a reset would gain a copy at each boot.
        Kems.restore(kem, seed, public).map(KemSecret::Software)
    }

    fn encapsulate(
        &mut self,
        kem: Kem,
        public: &[u8],
        random: &[u8; 64],
        ciphertext: &mut [u8],
        shared: &mut [u8; 32],
    ) -> Result<(), BackendError> {
        match self.for_kem(kem) {
            Some(engine) => engine.encapsulate(kem, public, random, ciphertext, shared),
            None => Kems.encapsulate(kem, public, random, ciphertext, shared),
        }
    }

    fn decapsulate(
        &mut self,
        secret: &KemSecret,
        public: &[u8],
        ciphertext: &[u8],
        shared: &mut [u8; 32],
    ) -> Result<(), BackendError> {
        match secret {
            KemSecret::Engine(kem, handle) => handle.decapsulate(*kem, public, ciphertext, shared),
            KemSecret::Software(secret) => Kems.decapsulate(secret, public, ciphertext, shared),
        }
    }
}

#[allow(
    clippy::large_enum_variant,
    reason = "there is no allocator to box with"
)]
pub(crate) enum CipherKey {
    Software(<Ciphers as CipherBackend>::Key),
    /// A microcontroller's engine has one key register, so it is given the key with each record.
    Engine(&'static Hardware, Secret),
}

impl CipherBackend for Engines {
    type Key = CipherKey;

    fn supports(&self, cipher: Cipher) -> bool {
        self.for_cipher(cipher).is_some() || Ciphers {}.supports(cipher)
    }

    fn load(&mut self, cipher: Cipher, key: &[u8; 32]) -> Result<CipherKey, BackendError> {
        match self.for_cipher(cipher) {
            Some(engine) => Ok(CipherKey::Engine(engine, key.into())),
            None => Ciphers {}.load(cipher, key).map(CipherKey::Software),
        }
    }

    fn seal(
        &mut self,
        key: &CipherKey,
        nonce: &[u8; 12],
        aad: &[u8],
        data: &mut [u8],
    ) -> Result<[u8; 16], BackendError> {
        match key {
            CipherKey::Engine(engine, key) => engine.seal(key, nonce, aad, data),
            CipherKey::Software(key) => Ciphers {}.seal(key, nonce, aad, data),
        }
    }

    fn open(
        &mut self,
        key: &CipherKey,
        nonce: &[u8; 12],
        aad: &[u8],
        data: &mut [u8],
        tag: &[u8; 16],
    ) -> Result<(), BackendError> {
        match key {
            CipherKey::Engine(engine, key) => engine.open(key, nonce, aad, data, tag),
            CipherKey::Software(key) => Ciphers {}.open(key, nonce, aad, data, tag),
        }
    }

    #[inline]
    fn handling_keys<T>(operation: impl FnOnce() -> T) -> T {
        Ciphers::handling_keys(operation)
    }
}

/// A key is made before it is known who will use it: an engine takes it raw, and software prepared.
#[derive(Clone)]
pub(crate) struct MacKey(Secret, HmacKey);

impl From<&[u8; 32]> for MacKey {
    fn from(key: &[u8; 32]) -> Self {
        Self(key.into(), HmacKey::new(key))
    }
}

/// The link asks only for whole hashes and MACs, so an engine need not save and restore its state.
/// Running hashes stay in software.
impl HashBackend for Engines {
    type State = <DefaultHash as HashBackend>::State;
    type MacKey = MacKey;

    fn begin(&mut self) -> Result<Self::State, BackendError> {
        DefaultHash {}.begin()
    }

    fn update(&mut self, state: &mut Self::State, data: &[u8]) -> Result<(), BackendError> {
        DefaultHash {}.update(state, data)
    }

    fn digest(&mut self, state: &Self::State, out: &mut [u8; 32]) -> Result<(), BackendError> {
        DefaultHash {}.digest(state, out)
    }

    fn hash(&mut self, parts: &[&[u8]], out: &mut [u8; 32]) -> Result<(), BackendError> {
        match self.for_hash() {
            Some(engine) => engine.hash(&[], parts, out),
            None => DefaultHash {}.hash(parts, out),
        }
    }

    fn mac(
        &mut self,
        MacKey(key, prepared): &MacKey,
        parts: &[&[u8]],
        out: &mut [u8; 32],
    ) -> Result<(), BackendError> {
        let Some(engine) = self.for_hash() else {
            *out = *prepared.mac(parts);
            return Ok(());
        };
        // FIPS 198-1, section 4.
        let (mut block, mut inner) = (Secret([0x36; 64]), Secret::ZERO);
        block
            .iter_mut()
            .zip(key.iter())
            .for_each(|(pad, key)| *pad ^= key);
        engine.hash(&*block, parts, &mut inner)?;
        block.iter_mut().for_each(|pad| *pad ^= 0x36 ^ 0x5c);
        engine.hash(&*block, &[&*inner], out)
    }
}
