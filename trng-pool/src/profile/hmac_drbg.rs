//! HMAC_DRBG with SHA-256, SP 800-90A 10.1.2.

use hmac::digest::FixedOutput;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use zeroize::Zeroize;

use super::sealed::Generator;

/// SHA-256 conditioning at full entropy, into HMAC_DRBG at 256-bit strength: the profile for a
/// test laboratory.
///
/// It is instantiated from two conditioned blocks, the nonce and the entropy input, and reseeded
/// from one. Bytes from [`Pool::add_entropy`](crate::Pool::add_entropy) are additional input.
pub struct Sha256Drbg {
    key: [u8; 32],
    /// Holds the nonce until the entropy input arrives.
    value: [u8; 32],
    stage: Stage,
}

#[derive(PartialEq)]
enum Stage {
    Empty,
    HasNonce,
    Instantiated,
}

impl Sha256Drbg {
    /// 10.1.2.3. `material` is the entropy input, the nonce and any personalisation string.
    fn instantiate(&mut self, material: &[&[u8]]) {
        (self.key, self.value, self.stage) = ([0; 32], [1; 32], Stage::Instantiated);
        self.update(material);
    }

    /// 10.1.2.2; also all of 10.1.2.4, reseeding, since the pool keeps the reseed counter.
    fn update(&mut self, data: &[&[u8]]) {
        self.update_keyed(&mut self.keyed(), data);
    }

    /// `keyed` is kept equal to [`Self::keyed`], which costs two compressions to make.
    fn update_keyed(&mut self, keyed: &mut Hmac<Sha256>, data: &[&[u8]]) {
        let rounds = if data.iter().all(|part| part.is_empty()) {
            1
        } else {
            2
        };
        for round in 0..rounds {
            let mut mac = keyed.clone();
            mac.update(&self.value);
            mac.update(&[round]);
            data.iter().for_each(|part| mac.update(part));
            mac.finalize_into((&mut self.key).into());
            *keyed = self.keyed();
            self.advance(keyed);
        }
    }

    /// 10.1.2.5.
    fn generate_with(&mut self, out: &mut [u8], additional: &[u8]) {
        let mut keyed = self.keyed();
        if !additional.is_empty() {
            self.update_keyed(&mut keyed, &[additional]);
        }
        for chunk in out.chunks_mut(32) {
            self.advance(&keyed);
            chunk.copy_from_slice(&self.value[..chunk.len()]);
        }
        self.update_keyed(&mut keyed, &[additional]);
    }

    /// V = HMAC(Key, V).
    fn advance(&mut self, keyed: &Hmac<Sha256>) {
        let mut mac = keyed.clone();
        mac.update(&self.value);
        mac.finalize_into((&mut self.value).into());
    }

    fn keyed(&self) -> Hmac<Sha256> {
        // HMAC pads its key to a block with zeros; doing so here leaves no error to handle.
        let mut block = zeroize::Zeroizing::new([0; 64]);
        block[..32].copy_from_slice(&self.key);
        Hmac::new((&*block).into())
    }
}

impl super::Hash for Sha256 {
    fn new() -> Self {
        Self::default()
    }

    fn update(&mut self, bytes: &[u8]) {
        sha2::Digest::update(self, bytes);
    }

    fn finish(&mut self, digest: &mut [u8; 32]) {
        sha2::Digest::finalize_into_reset(self, digest.into());
    }
}

impl Generator for Sha256Drbg {
    type Hash = Sha256;
    const UNSEEDED: Self = Self {
        key: [0; 32],
        value: [0; 32],
        stage: Stage::Empty,
    };
    /// Computed with Python's `hashlib` and `hmac`.
    const KNOWN_ANSWER: [u8; 32] = [
        0xfa, 0xf7, 0x32, 0xa4, 0xc5, 0xab, 0xa8, 0xe9, 0x31, 0xad, 0x55, 0xf7, 0x35, 0x95, 0x22,
        0xc2, 0x83, 0x9f, 0x9d, 0x25, 0x09, 0x13, 0x6e, 0xe7, 0xcf, 0xa0, 0xc3, 0xff, 0x8e, 0x9c,
        0xa2, 0x06,
    ];

    fn is_seeded(&self) -> bool {
        self.stage == Stage::Instantiated
    }

    fn reseed(&mut self, block: &[u8; 32]) {
        match self.stage {
            Stage::Empty => (self.value, self.stage) = (*block, Stage::HasNonce),
            Stage::HasNonce => {
                let nonce = zeroize::Zeroizing::new(self.value);
                self.instantiate(&[block, &*nonce]);
            }
            Stage::Instantiated => self.update(&[block]),
        }
    }

    fn stir(&mut self, bytes: &[u8]) {
        // The standard takes additional input only with a request, so this is one for no bytes.
        self.generate_with(&mut [], bytes);
    }

    fn generate(&mut self, out: &mut [u8]) {
        self.generate_with(out, &[]);
    }
}

impl Drop for Sha256Drbg {
    fn drop(&mut self) {
        self.key.zeroize();
        self.value.zeroize();
    }
}

#[cfg(test)]
mod tests;
