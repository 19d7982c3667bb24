//! Seeded cases whose expected results come from RustCrypto's crates.

use hybrid_kem_small::Error;
use ml_kem::{Decapsulate, KeyExport};
use rand_chacha::ChaCha8Rng;
use rand_core::{Rng, SeedableRng};
use sha3::Digest;

use crate::Case;
use crate::case::{op, refusal};

struct Dice(ChaCha8Rng);

impl Dice {
    fn new(kind: u8, seed: u64) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed << 8 | u64::from(kind)))
    }

    fn below(&mut self, bound: usize) -> usize {
        self.0.next_u32() as usize % bound
    }

    fn array<const N: usize>(&mut self) -> [u8; N] {
        let mut bytes = [0; N];
        self.0.fill_bytes(&mut bytes);
        bytes
    }

    fn bytes(&mut self, longest: usize) -> Vec<u8> {
        let mut bytes = vec![0; self.below(longest + 1)];
        self.0.fill_bytes(&mut bytes);
        bytes
    }

    /// Mostly one flipped bit, the hardest change to notice; sometimes extreme or random bytes.
    fn damage(&mut self, bytes: &mut [u8]) {
        let at = self.below(bytes.len());
        match self.below(8) {
            0 => bytes[at..].fill(0),
            1 => bytes[at..].fill(0xff),
            2 => self.0.fill_bytes(bytes),
            _ => bytes[at] ^= 1 << self.below(8),
        }
    }
}

/// Key generation, encapsulation to a sound or damaged key, and decapsulation of a sound and of a
/// damaged ciphertext. Even seeds use the seed form of the private key, odd ones the expanded form.
macro_rules! kem_cases {
    ($name:ident, $set:ty, $rank:literal) => {
        pub(crate) fn $name(number: u64) -> Vec<Case> {
            let mut dice = Dice::new($rank, number);
            let (seed, random) = (dice.array::<64>(), dice.array::<32>());
            let private = ml_kem::DecapsulationKey::<$set>::from_seed(seed.into());
            let public = private.encapsulation_key();
            let key = public.to_bytes();
            #[allow(deprecated)]
            let expanded = ml_kem::ExpandedKeyEncoding::to_expanded_bytes(&private);
            let case =
                |op, inputs: &[&[u8]], out: &[&[u8]]| Case::new(op, $rank, inputs, &out.concat());

            let mut cases = vec![match number % 2 {
                0 => case(op::GENERATE, &[&seed], &[&key]),
                _ => case(op::GENERATE_EXPANDED, &[&seed], &[&key, &expanded]),
            }];

            let mut target = key.clone();
            if dice.below(4) == 0 {
                dice.damage(&mut target);
            }
            let expected = match ml_kem::EncapsulationKey::<$set>::new(&target) {
                Ok(target) => {
                    let (c, k) = target.encapsulate_deterministic(&random.into());
                    [&k[..], &c].concat()
                }
                Err(_) => refusal(Error::EncapsulationKey).to_vec(),
            };
            cases.push(case(op::ENCAPSULATE, &[&target, &random], &[&expected]));

            let (mut c, _) = public.encapsulate_deterministic(&random.into());
            for _ in 0..2 {
                let k = private.decapsulate(&c);
                cases.push(match number % 2 {
                    0 => case(op::DECAPSULATE, &[&seed, &key, &c], &[&k]),
                    _ => case(op::DECAPSULATE_EXPANDED, &[&expanded, &c], &[&k]),
                });
                dice.damage(&mut c);
            }
            cases
        }
    };
}

kem_cases!(kem_512, ml_kem::MlKem512, 2);
kem_cases!(kem_768, ml_kem::MlKem768, 3);
kem_cases!(kem_1024, ml_kem::MlKem1024, 4);

/// A sound signature, and the same with one input damaged.
pub(crate) fn dsa<P: ml_dsa::MlDsaParams, const ROWS: u8>(number: u64) -> Vec<Case> {
    let mut dice = Dice::new(10 + ROWS, number);
    let signer = ml_dsa::ExpandedSigningKey::<P>::from_seed(&dice.array().into());
    let (mut context, mut message) = (dice.bytes(255), dice.bytes(1400));
    let mut key = signer.verifying_key().encode();
    let signed = signer.sign_deterministic(&message, &context).unwrap();
    let mut signature = signed.encode();
    let sound = Case::new(
        op::VERIFY,
        ROWS,
        &[&key, &context, &message, &signature],
        &[],
    );

    match dice.below(6) {
        0 => dice.damage(&mut key),
        // Moves the boundary between the two, and leaves their concatenation alone.
        1 => message.splice(..0, context.pop()).for_each(drop),
        2 => message.push(0),
        // The hint, whose length is 84, 61 or 83 bytes.
        3 => dice.damage(signature.last_chunk_mut::<84>().unwrap()),
        _ => dice.damage(&mut signature),
    }
    let verifier = ml_dsa::VerifyingKey::<P>::decode(&key);
    let valid = ml_dsa::Signature::decode(&signature)
        .is_some_and(|decoded| verifier.verify_with_context(&message, &context, &decoded));
    let expected = if valid {
        &[][..]
    } else {
        &refusal(Error::Signature)
    };
    let inputs = [&key[..], &context, &message, &signature];
    vec![sound, Case::new(op::VERIFY, ROWS, &inputs, expected)]
}

/// Inputs of each length up to three blocks in turn, cut at random places.
pub(crate) fn hashes(number: u64) -> Vec<Case> {
    use shake::{ExtendableOutput, Shake256};

    let mut dice = Dice::new(1, number);
    let input = &dice.array::<410>()[..number as usize % 410];
    let mut cuts = [(); 3].map(|()| dice.below(input.len() + 1));
    cuts.sort();
    let [a, b, c] = cuts;
    let parts = [&input[..a], &input[a..b], &input[b..c], &input[c..]];
    let mut stream = dice.bytes(410);
    Shake256::digest_xof(input, &mut stream);
    let (before, block) = (dice.array::<32>(), dice.array());
    let mut state = core::array::from_fn(|i| u32::from_be_bytes(before.as_chunks().0[i]));
    sha2::block_api::compress256(&mut state, &[block]);
    let after = state.map(u32::to_be_bytes);
    vec![
        Case::new(op::SHA256, 0, &[&before, &block], after.as_flattened()),
        Case::new(op::SHA3_256, 0, &parts, &sha3::Sha3_256::digest(input)),
        Case::new(op::SHAKE256, 0, &parts, &stream),
    ]
}

/// Messages of each length up to five blocks in turn: sealed, opened, and opened after damage.
pub(crate) fn aead(number: u64) -> Vec<Case> {
    use chacha20poly1305::{AeadInOut, ChaCha20Poly1305, KeyInit};

    let mut dice = Dice::new(5, number);
    let (mut key, mut nonce, mut aad) = (dice.array::<32>(), dice.array::<12>(), dice.bytes(70));
    let plain = &dice.array::<321>()[..number as usize % 321];
    let mut sealed = plain.to_vec();
    let tag = ChaCha20Poly1305::new(&key.into())
        .encrypt_inout_detached(&nonce.into(), &aad, sealed.as_mut_slice().into())
        .unwrap();
    sealed.extend(tag);
    let mut cases = vec![
        Case::new(op::SEAL, 0, &[&key, &nonce, &aad, plain], &sealed),
        Case::new(op::OPEN, 0, &[&key, &nonce, &aad, &sealed], plain),
    ];
    let (at, bit) = (dice.below(1 << 16), 1 << dice.below(8));
    match dice.below(6) {
        0 => key[at % 32] ^= bit,
        1 => nonce[at % 12] ^= bit,
        2 => aad.push(0),
        3 => sealed[plain.len() + at % 16] ^= bit,
        _ => sealed[at % (plain.len() + 16)] ^= bit,
    }
    cases.push(Case::new(
        op::OPEN,
        0,
        &[&key, &nonce, &aad, &sealed],
        &refusal(Error::Tag),
    ));
    cases
}
