//! The endpoint's own randomness, which it stretches from the caller's generator.

use hybrid_kem_crypto::HmacKey;
use rand_core::TryCryptoRng;

use crate::secret::Secret;

/// Attempts take this many requests from the generator before they start to spare it.
const FREE_REQUESTS: u32 = 16;

/// Drawn once a boot. It keys the cookies and gives the responder's session ids, so that the packet
/// path needs no generator. Each use has inputs of a length of its own.
pub(super) struct BootSecret {
    key: HmacKey,
    sids: u64,
}

impl BootSecret {
    pub(super) fn new(secret: &Secret) -> Self {
        Self {
            key: HmacKey::new(secret),
            sids: 0,
        }
    }

    pub(super) fn cookie(&self, parts: &[&[u8]]) -> [u8; 16] {
        self.key.mac(parts).as_chunks().0[0]
    }

    pub(super) fn session_id(&mut self) -> u32 {
        let bits = self.key.mac(&[&self.sids.to_be_bytes()]);
        self.sids = self.sids.wrapping_add(1);
        u32::from_be_bytes(bits.as_chunks().0[0])
    }

    pub(super) fn jitter_seed(&self) -> u32 {
        u32::from_be_bytes(self.key.mac(&[]).as_chunks().0[0])
    }
}

/// The nonces and KEM seeds of attempts.
///
/// A pool without a live source serves a limited number of requests, and dialling in vain must not
/// spend them. So after a few requests without a session, only those whose number is a power of two
/// go to the generator. They key an HMAC ratchet that serves the rest. Its key is replaced at each
/// use, so a later compromise shows no earlier seed.
pub(super) struct DialRandom {
    /// Since a session last came up.
    requests: u32,
    ratchet: Secret,
}

impl DialRandom {
    pub(super) const NEW: Self = Self {
        requests: 0,
        ratchet: Secret::ZERO,
    };

    pub(super) fn fill<G: TryCryptoRng + ?Sized>(
        &mut self,
        rng: &mut G,
        out: &mut [u8],
    ) -> Result<(), G::Error> {
        if self.requests < FREE_REQUESTS {
            rng.try_fill_bytes(out)?;
        } else {
            if self.requests.is_power_of_two() {
                rng.try_fill_bytes(&mut *self.ratchet)?;
            }
            let key = HmacKey::new(&self.ratchet);
            self.ratchet = key.mac(&[&[0]]);
            for (number, block) in (1..=u8::MAX).zip(out.chunks_mut(32)) {
                block
                    .iter_mut()
                    .zip(key.mac(&[&[number]]).iter())
                    .for_each(|(out, byte)| *out = *byte);
            }
        }
        self.requests = self.requests.saturating_add(1);
        Ok(())
    }

    pub(super) fn on_session_up(&mut self) {
        *self = Self::NEW;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand_chacha::ChaCha8Rng;
    use rand_core::SeedableRng;

    use super::*;

    #[test]
    fn ten_thousand_seeds_take_26_requests_and_no_half_of_one_repeats() {
        let mut seen = BTreeSet::new();
        for seed in 0..2 {
            let (mut rng, mut random) = (ChaCha8Rng::seed_from_u64(seed), DialRandom::NEW);
            for _ in 0..10_000 {
                let mut seed = [0; 64];
                random.fill(&mut rng, &mut seed).unwrap();
                assert!(
                    seed.as_chunks::<32>()
                        .0
                        .iter()
                        .all(|&half| seen.insert(half))
                );
                assert!(!seen.contains(&*random.ratchet));
            }
            assert_eq!(rng.get_word_pos(), (16 * 64 + 10 * 32) / 4);
        }
    }
}
