use ml_kem::{Decapsulate, KeyExport};
use pl_drivers::mlkem::ParameterSet;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::{Driver, Rig};

/// Seeded inputs, and what the `ml-kem` crate makes of them. The names are those of FIPS 203.
#[allow(missing_docs)]
pub struct Case {
    pub set: ParameterSet,
    pub number: u64,
    pub seed: [u8; 64],
    pub m: [u8; 32],
    pub ek: Vec<u8>,
    pub dk: Vec<u8>,
    pub c: Vec<u8>,
    pub secret: [u8; 32],
    /// `c` with one bit flipped, and its implicit-rejection secret.
    pub forged: (Vec<u8>, [u8; 32]),
}

/// The cycles from each call of the driver to its return.
#[allow(missing_docs)]
pub struct Cycles {
    pub keygen: u64,
    pub encaps: u64,
    pub decaps: u64,
    pub load: u64,
}

impl Case {
    /// The case of this number.
    pub fn new(set: ParameterSet, number: u64) -> Self {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(number << 8 | set as u64);
        let (seed, m): ([u8; 64], [u8; 32]) = (rng.random(), rng.random());
        let bit = rng.random_range(0..8 * set.ciphertext_len());
        macro_rules! with {
            ($key:ty) => {{
                let key = <$key>::from_seed(seed.into());
                let (c, secret) = key.encapsulation_key().encapsulate_deterministic(&m.into());
                let mut forged = c;
                forged[bit / 8] ^= 1 << (bit % 8);
                #[allow(
                    deprecated,
                    reason = "the expanded form is the one that the core loads"
                )]
                let dk = ml_kem::ExpandedKeyEncoding::to_expanded_bytes(&key).to_vec();
                Self {
                    set,
                    number,
                    seed,
                    m,
                    ek: key.encapsulation_key().to_bytes().to_vec(),
                    dk,
                    c: c.to_vec(),
                    secret: secret.into(),
                    forged: (forged.to_vec(), key.decapsulate(&forged).into()),
                }
            }};
        }
        match set {
            ParameterSet::MlKem512 => with!(ml_kem::DecapsulationKey512),
            ParameterSet::MlKem768 => with!(ml_kem::DecapsulationKey768),
            _ => with!(ml_kem::DecapsulationKey1024),
        }
    }

    /// Generates, encapsulates and decapsulates on the core; then loads the key, and decapsulates
    /// the forgery with that copy.
    ///
    /// # Panics
    /// If any result differs from `ml-kem`'s.
    pub fn check(&self, rig: &Rig, kem: &mut Driver<'_>) -> Cycles {
        let Self { set, number, .. } = *self;
        let name = format!("{set:?}, case {number}");
        let (mut ek, mut c) = (vec![0; self.ek.len()], vec![0; self.c.len()]);

        let (key, keygen) = rig.timed(|| kem.generate(set, &self.seed, &mut ek).expect(&name));
        assert!(ek == self.ek, "{name}: ek");
        let (sent, encaps) = rig.timed(|| kem.encapsulate(set, &ek, &self.m, &mut c).expect(&name));
        assert!(c == self.c, "{name}: c");
        assert_eq!(sent.as_bytes(), &self.secret, "{name}: Encaps");
        let (received, decaps) = rig.timed(|| kem.decapsulate(&key, &c).expect(&name));
        assert_eq!(received.as_bytes(), &self.secret, "{name}: Decaps");

        let (copy, load) = rig.timed(|| kem.load(set, &self.dk).expect(&name));
        let rejected = kem.decapsulate(&copy, &self.forged.0).expect(&name);
        assert_eq!(rejected.as_bytes(), &self.forged.1, "{name}: rejection");
        Cycles {
            keygen,
            encaps,
            decaps,
            load,
        }
    }
}
