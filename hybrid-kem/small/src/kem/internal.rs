//! The internal algorithms of FIPS 203, section 6. Callers have checked all lengths; a wrong one
//! would give `None`, so that nothing here can panic.

use subtle::ConstantTimeEq;

use super::codec::POLY_LEN;
use super::pke::{self, Ciphertext, Pke, Secret};
use super::poly::Poly;
use crate::error::{Error, require};
use crate::secret::{declassify, wiping_frames};
use crate::sha3::{SHA3_256, SHA3_512, SHAKE256};

/// Every named secret of an operation.
pub(super) struct Workspace<V: ?Sized = [Poly]> {
    /// The output of G: ρ and σ, or K and r.
    g: [[u8; 32]; 2],
    /// The decrypted message.
    m: [u8; 32],
    pke: Pke<V>,
}

impl<const K: usize> Workspace<[Poly; K]> {
    const ZERO: Self = Self {
        g: [[0; 32]; 2],
        m: [0; 32],
        pke: Pke::ZERO,
    };

    /// Lends a workspace to `operation`, and wipes it and the frames below it afterwards.
    ///
    /// Never inlined, so that the memory is not charged to the caller's frame for good.
    #[inline(never)]
    pub(super) fn lend<T>(operation: impl FnOnce(&mut Workspace) -> T) -> T {
        let mut workspace = Self::ZERO;
        let result = wiping_frames(|| operation(&mut workspace));
        workspace = Self::ZERO;
        zeroize::optimization_barrier(&workspace);
        result
    }
}

/// An expanded decapsulation key: ŝ, the encapsulation key, its hash, and z (Algorithm 16).
type Expanded<'a> = (&'a [u8], &'a [u8], &'a [u8; 32], &'a [u8]);

pub(super) fn split_expanded(bytes: &[u8], k: usize) -> Option<Expanded<'_>> {
    let (s, rest) = bytes.split_at_checked(POLY_LEN * k)?;
    let (key, rest) = rest.split_at_checked(POLY_LEN * k + 32)?;
    let (hash, z) = rest.split_first_chunk()?;
    Some((s, key, hash, z))
}

// Inlining is pinned here and below to keep the deepest chain of frames short: one step of an
// algorithm should not sit on the locals of another.
impl Workspace {
    /// Algorithm 16, as far as the encapsulation key, and ŝ if there is a place for it.
    pub(super) fn generate(
        &mut self,
        seed: &[u8; 64],
        key: &mut [u8],
        s: Option<&mut [u8]>,
    ) -> Option<()> {
        self.expand_seed(seed);
        let [rho, sigma] = &self.g;
        *key.last_chunk_mut()? = *rho;
        self.pke.generate(sigma, key, s)
    }

    /// Algorithm 16.
    pub(super) fn generate_expanded(
        &mut self,
        seed: &[u8; 64],
        key: &mut [u8],
        out: &mut [u8],
    ) -> Option<()> {
        let (s, rest) = out.split_at_mut_checked(POLY_LEN * self.pke.rank())?;
        let (key_copy, rest) = rest.split_at_mut_checked(key.len())?;
        let (hash, z) = rest.split_at_mut_checked(32)?;
        self.generate(seed, key, Some(s))?;
        key_copy.copy_from_slice(key);
        self.pke.sponge.hash(SHA3_256, &[key]).squeeze(hash);
        *z.first_chunk_mut::<32>()? = *seed.last_chunk()?;
        Some(())
    }

    /// Algorithm 17.
    pub(super) fn encapsulate(
        &mut self,
        key: &[u8],
        m: &[u8; 32],
        c: &mut [u8],
        k: &mut [u8; 32],
    ) -> Option<()> {
        self.m = *m;
        self.hash_key(key);
        self.encrypt(key, Ciphertext::Write(c))?;
        *k = self.g[0];
        Some(())
    }

    /// Algorithm 18, with ŝ, h and z derived as Algorithm 16 would.
    pub(super) fn decapsulate(
        &mut self,
        seed: &[u8; 64],
        key: &[u8],
        c: &[u8],
        k: &mut [u8; 32],
    ) -> Result<(), Error> {
        self.expand_seed(seed);
        let [rho, sigma] = &self.g;
        require(Some(rho) == pke::rho(key), Error::DecapsulationKey)?;
        (self.pke.decrypt(Secret::Seed(sigma), c, &mut self.m)).ok_or(Error::Length)?;
        self.hash_key(key);
        self.confirm(key, &seed[32..], c, k).ok_or(Error::Length)
    }

    /// Algorithm 18.
    pub(super) fn decapsulate_expanded(
        &mut self,
        expanded: &[u8],
        c: &[u8],
        k: &mut [u8; 32],
    ) -> Option<()> {
        let (s, key, hash, z) = split_expanded(expanded, self.pke.rank())?;
        self.pke.decrypt(Secret::Packed(s), c, &mut self.m)?;
        self.g[0] = *hash;
        self.confirm(key, z, c, k)
    }

    /// Sets `g` to (ρ, σ) = G(d ‖ k).
    #[inline(never)]
    fn expand_seed(&mut self, seed: &[u8; 64]) {
        let rank = [self.pke.rank() as u8];
        let sponge = self.pke.sponge.hash(SHA3_512, &[&seed[..32], &rank]);
        sponge.squeeze(self.g.as_flattened_mut());
        declassify(&mut self.g[0]);
    }

    /// Leaves h = H(key) in `g[0]`, where [`encrypt`](Self::encrypt) expects it.
    #[inline(never)]
    fn hash_key(&mut self, key: &[u8]) {
        self.pke
            .sponge
            .hash(SHA3_256, &[key])
            .squeeze(&mut self.g[0]);
    }

    /// Sets `g` to (K, r) = G(m ‖ h), and encrypts m under r.
    #[inline(always)]
    fn encrypt(&mut self, key: &[u8], c: Ciphertext) -> Option<()> {
        let sponge = self.pke.sponge.hash(SHA3_512, &[&self.m, &self.g[0]]);
        sponge.squeeze(self.g.as_flattened_mut());
        self.pke.encrypt(key, &self.m, &self.g[1], c)
    }

    /// Lines 6 to 11 of Algorithm 18. Whether `c` was genuine is itself a secret.
    #[inline(always)]
    fn confirm(&mut self, key: &[u8], z: &[u8], c: &[u8], k: &mut [u8; 32]) -> Option<()> {
        let mut difference = 0;
        self.encrypt(key, Ciphertext::Compare(c, &mut difference))?;
        self.pke.sponge.hash(SHAKE256, &[z, c]).squeeze(k);
        replace_if_zero(difference, k, &self.g[0]);
        Some(())
    }
}

#[inline(never)]
fn replace_if_zero(condition: u32, old: &mut [u8; 32], new: &[u8; 32]) {
    // Not `conditional_assign`, whose negation branches when overflow checks are on.
    let mask = condition.ct_eq(&0).unwrap_u8().wrapping_neg();
    for (old, new) in old.iter_mut().zip(new) {
        *old ^= mask & (*old ^ new);
    }
}
