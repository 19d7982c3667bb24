//! Every contender as a KEM: bytes in, bytes out, and a 32-byte secret.

use std::marker::PhantomData;

use anyhow::{Result, anyhow};
use hybrid_kem::Kem;
use hybrid_kem::provider::{self, KemBackend, small};
use p256::elliptic_curve::ecdh::EphemeralSecret;
use p256::elliptic_curve::sec1::{FromSec1Point, ModulusSize, ToSec1Point};
use p256::elliptic_curve::{CurveArithmetic, FieldBytes, Generate, PublicKey};
use rand_chacha::ChaCha20Rng;
use rand_core::Rng;
use rsa::traits::PublicKeyParts;
use rsa::{BoxedUint, Oaep};
use sha2::{Digest, Sha256};

use crate::measure::{Contender, contender};

pub type Random = ChaCha20Rng;
pub type Secret = [u8; 32];

#[derive(Clone, Copy)]
pub struct Sizes {
    pub public_key: usize,
    /// The shortest form from which the key can be rebuilt.
    pub private_key: usize,
    pub ciphertext: usize,
}

pub trait Scheme {
    type Key;
    /// How many encapsulations and decapsulations are timed under each key.
    const RUNS_PER_KEY: u32 = 1;

    fn sizes(&self) -> Sizes;
    fn generate(&mut self, rng: &mut Random, public: &mut [u8]) -> Result<Self::Key>;
    /// Starts from the key's bytes and checks them, as a peer must.
    fn encapsulate(
        &mut self,
        rng: &mut Random,
        public: &[u8],
        ciphertext: &mut [u8],
    ) -> Result<Secret>;
    fn decapsulate(
        &mut self,
        rng: &mut Random,
        key: &Self::Key,
        public: &[u8],
        ciphertext: &[u8],
    ) -> Result<Secret>;
}

#[rustfmt::skip]
pub fn all() -> Vec<Box<dyn Contender>> {
    vec![
        contender("mlkem512", "ML-KEM-512", Ours(provider::MlKem512, Kem::MlKem512)),
        contender("mlkem768", "ML-KEM-768", Ours(provider::MlKem768, Kem::MlKem768)),
        contender("mlkem1024", "ML-KEM-1024", Ours(provider::MlKem1024, Kem::MlKem1024)),
        contender("mlkem512_small", "ML-KEM-512 small", Ours(small::MlKem512, Kem::MlKem512)),
        contender("mlkem768_small", "ML-KEM-768 small", Ours(small::MlKem768, Kem::MlKem768)),
        contender("mlkem1024_small", "ML-KEM-1024 small", Ours(small::MlKem1024, Kem::MlKem1024)),
        contender("xwing", "X-Wing", Ours(provider::XWing, Kem::XWing)),
        contender("x25519", "X25519", Ecdh(X25519)),
        contender("p256", "P-256", Ecdh(Nist::<p256::NistP256>(PhantomData))),
        contender("p384", "P-384", Ecdh(Nist::<p384::NistP384>(PhantomData))),
        contender("p521", "P-521", Ecdh(Nist::<p521::NistP521>(PhantomData))),
        contender("rsa2048", "RSA-2048", Rsa),
    ]
}

fn draw<const N: usize>(rng: &mut Random) -> [u8; N] {
    let mut bytes = [0; N];
    rng.fill_bytes(&mut bytes);
    bytes
}

/// A back end of `hybrid-kem`, called as a link calls it.
struct Ours<B>(B, Kem);

impl<B: KemBackend> Scheme for Ours<B> {
    type Key = B::Secret;

    fn sizes(&self) -> Sizes {
        Sizes {
            public_key: self.1.public_key_len(),
            private_key: if self.1 == Kem::XWing { 32 } else { 64 },
            ciphertext: self.1.ciphertext_len(),
        }
    }

    fn generate(&mut self, rng: &mut Random, public: &mut [u8]) -> Result<Self::Key> {
        Ok(self.0.generate(self.1, &draw(rng), public)?)
    }

    fn encapsulate(&mut self, rng: &mut Random, public: &[u8], out: &mut [u8]) -> Result<Secret> {
        let (Self(backend, kem), mut secret) = (self, [0; 32]);
        backend.encapsulate(*kem, public, &draw(rng), out, &mut secret)?;
        Ok(secret)
    }

    fn decapsulate(
        &mut self,
        _: &mut Random,
        key: &Self::Key,
        public: &[u8],
        ciphertext: &[u8],
    ) -> Result<Secret> {
        let mut secret = [0; 32];
        self.0.decapsulate(key, public, ciphertext, &mut secret)?;
        Ok(secret)
    }
}

trait Curve {
    type Key;
    const SCALAR_LEN: usize;
    const POINT_LEN: usize;

    fn generate(rng: &mut Random, point: &mut [u8]) -> Self::Key;
    /// A hash that has absorbed the shared coordinate.
    fn agree(key: &Self::Key, point: &[u8]) -> Result<Sha256>;
}

/// Diffie-Hellman as a KEM: the ciphertext is a fresh public key, and the secret is SHA-256 of the
/// shared coordinate and both public keys.
struct Ecdh<C>(C);

impl<C: Curve> Scheme for Ecdh<C> {
    type Key = C::Key;

    fn sizes(&self) -> Sizes {
        Sizes {
            public_key: C::POINT_LEN,
            private_key: C::SCALAR_LEN,
            ciphertext: C::POINT_LEN,
        }
    }

    fn generate(&mut self, rng: &mut Random, public: &mut [u8]) -> Result<Self::Key> {
        Ok(C::generate(rng, public))
    }

    fn encapsulate(&mut self, rng: &mut Random, public: &[u8], out: &mut [u8]) -> Result<Secret> {
        let hash = C::agree(&C::generate(rng, out), public)?;
        Ok(bind(hash, out, public))
    }

    fn decapsulate(
        &mut self,
        _: &mut Random,
        key: &Self::Key,
        public: &[u8],
        ciphertext: &[u8],
    ) -> Result<Secret> {
        Ok(bind(C::agree(key, ciphertext)?, ciphertext, public))
    }
}

fn bind(mut hash: Sha256, ciphertext: &[u8], public: &[u8]) -> Secret {
    hash.update(ciphertext);
    hash.update(public);
    hash.finalize().into()
}

struct X25519;

impl Curve for X25519 {
    type Key = x25519_dalek::StaticSecret;
    const SCALAR_LEN: usize = 32;
    const POINT_LEN: usize = 32;

    fn generate(rng: &mut Random, point: &mut [u8]) -> Self::Key {
        let key = Self::Key::random_from_rng(rng);
        point.copy_from_slice(x25519_dalek::PublicKey::from(&key).as_bytes());
        key
    }

    fn agree(key: &Self::Key, point: &[u8]) -> Result<Sha256> {
        let shared = key.diffie_hellman(&<[u8; 32]>::try_from(point)?.into());
        Ok(Sha256::new_with_prefix(shared.as_bytes()))
    }
}

/// A NIST curve, with uncompressed points as in TLS.
struct Nist<C>(PhantomData<C>);

impl<C> Curve for Nist<C>
where
    C: CurveArithmetic<FieldBytesSize: ModulusSize>,
    C::AffinePoint: FromSec1Point<C> + ToSec1Point<C>,
{
    type Key = EphemeralSecret<C>;
    const SCALAR_LEN: usize = size_of::<FieldBytes<C>>();
    const POINT_LEN: usize = 1 + 2 * Self::SCALAR_LEN;

    fn generate(rng: &mut Random, point: &mut [u8]) -> Self::Key {
        let key = Self::Key::generate_from_rng(rng);
        point.copy_from_slice(key.public_key().to_sec1_point(false).as_bytes());
        key
    }

    fn agree(key: &Self::Key, point: &[u8]) -> Result<Sha256> {
        let shared = key.diffie_hellman(&PublicKey::from_sec1_bytes(point)?);
        Ok(Sha256::new_with_prefix(shared.raw_secret_bytes()))
    }
}

/// OAEP with SHA-256 on 32 random bytes. The public key is the modulus, since the exponent is
/// always 65537, and the private key is the two primes.
struct Rsa;

impl Scheme for Rsa {
    type Key = rsa::PrivateKey;
    const RUNS_PER_KEY: u32 = 50;

    fn sizes(&self) -> Sizes {
        Sizes {
            public_key: 256,
            private_key: 256,
            ciphertext: 256,
        }
    }

    fn generate(&mut self, rng: &mut Random, public: &mut [u8]) -> Result<Self::Key> {
        let key = Self::Key::new(rng, 2048)?;
        public.copy_from_slice(&key.n().to_be_bytes());
        Ok(key)
    }

    fn encapsulate(&mut self, rng: &mut Random, public: &[u8], out: &mut [u8]) -> Result<Secret> {
        let key = rsa::PublicKey::new(BoxedUint::from_be_slice(public, 2048)?, 65537u32.into())?;
        let secret = draw(rng);
        out.copy_from_slice(&key.encrypt(rng, Oaep::<Sha256>::new(), &secret)?);
        Ok(secret)
    }

    fn decapsulate(
        &mut self,
        rng: &mut Random,
        key: &Self::Key,
        _: &[u8],
        ciphertext: &[u8],
    ) -> Result<Secret> {
        let secret = key.decrypt_blinded(rng, Oaep::<Sha256>::new(), ciphertext)?;
        Secret::try_from(secret).map_err(|_| anyhow!("the secret is not 32 bytes"))
    }
}
