//! K-PKE (FIPS 203, section 5), one polynomial of the result at a time.
//!
//! Only the secret vector is ever held whole. The rank k is that vector's length, so one copy of
//! the code serves every parameter set. Callers have checked all lengths; a wrong one would give
//! `None`, so that nothing here can panic.

use super::codec::{self, POLY_LEN};
use super::field::{Factor, R};
use super::poly::{Blocks, Poly};
use super::sample::{add_matrix_product, add_noise};
use crate::sha3::Sponge;

/// η₂ of Table 2; [`eta1`] and [`widths`] are the rest of it.
const ETA2: u8 = 2;

const fn eta1(k: usize) -> u8 {
    if k == 2 { 3 } else { 2 }
}

/// d_u and d_v.
pub(super) const fn widths(k: usize) -> (u32, u32) {
    if k == 4 { (11, 5) } else { (10, 4) }
}

/// Where decryption finds ŝ.
#[derive(Clone, Copy)]
pub(super) enum Secret<'a> {
    /// σ, from which it is sampled again.
    Seed(&'a [u8; 32]),
    Packed(&'a [u8]),
}

/// What encryption does with each polynomial of the ciphertext.
pub(super) enum Ciphertext<'a> {
    Write(&'a mut [u8]),
    /// Sets bits in the word if it differs from these bytes.
    Compare(&'a [u8], &'a mut u32),
}

impl Ciphertext<'_> {
    #[inline(never)]
    fn put(&mut self, at: usize, poly: &Poly, d: u32) -> Option<()> {
        let range = at..at + 32 * d as usize;
        match self {
            Self::Write(bytes) => codec::compress_into(poly, d, bytes.get_mut(range)?),
            Self::Compare(bytes, sum) => **sum |= codec::difference(poly, d, bytes.get(range)?)?,
        }
        Some(())
    }
}

/// The working memory: k + 1 polynomials and one hash state.
pub(super) struct Pke<V: ?Sized = [Poly]> {
    pub(super) sponge: Sponge,
    sum: Poly,
    vector: V,
}

impl<const K: usize> Pke<[Poly; K]> {
    pub(super) const ZERO: Self = Self {
        sponge: Sponge::new(),
        sum: Poly::ZERO,
        vector: [Poly::ZERO; K],
    };
}

impl Pke {
    pub(super) fn rank(&self) -> usize {
        self.vector.len()
    }

    /// Algorithm 13 from line 2, with `key` already ending in ρ. Writes ŝ only if asked.
    #[inline(never)]
    pub(super) fn generate(
        &mut self,
        sigma: &[u8; 32],
        key: &mut [u8],
        s: Option<&mut [u8]>,
    ) -> Option<()> {
        let k = self.rank();
        self.sample_vector(sigma);
        if let Some(bytes) = s {
            for (i, s) in self.vector.iter().enumerate() {
                codec::encode(s, packed_mut(bytes, i)?);
            }
        }
        for s in &mut self.vector {
            // This cancels the 1/R of the products, which no inverse transform will.
            s.scale(const { Factor::new(R) });
        }
        for i in 0..k {
            self.sum.clear();
            add_noise(
                &mut self.sponge,
                sigma,
                (k + i) as u8,
                eta1(k),
                &mut self.sum,
            );
            self.sum.ntt();
            for (j, s) in self.vector.iter().enumerate() {
                let indices = [j as u8, i as u8];
                add_matrix_product(&mut self.sponge, rho(key)?, indices, s, &mut self.sum);
            }
            codec::encode(&self.sum, packed_mut(key, i)?);
        }
        Some(())
    }

    /// Algorithm 14.
    #[inline(never)]
    pub(super) fn encrypt(
        &mut self,
        key: &[u8],
        m: &[u8; 32],
        r: &[u8; 32],
        mut c: Ciphertext,
    ) -> Option<()> {
        let k = self.rank();
        let (du, dv) = widths(k);
        self.sample_vector(r);
        // Rows 0 to k − 1 are u. Row k is v, with t̂ in place of a column of the matrix.
        for i in 0..=k {
            self.sum.clear();
            for (j, y) in self.vector.iter().enumerate() {
                if i < k {
                    let indices = [i as u8, j as u8];
                    add_matrix_product(&mut self.sponge, rho(key)?, indices, y, &mut self.sum);
                } else {
                    add_packed_product(packed(key, j)?, y, &mut self.sum);
                }
            }
            self.sum.inverse_ntt();
            add_noise(&mut self.sponge, r, (k + i) as u8, ETA2, &mut self.sum);
            if i == k {
                codec::add_decompressed(&mut self.sum, 1, m)?;
            }
            c.put(32 * du as usize * i, &self.sum, if i < k { du } else { dv })?;
        }
        Some(())
    }

    /// Algorithm 15.
    #[inline(never)]
    pub(super) fn decrypt(&mut self, secret: Secret, mut c: &[u8], m: &mut [u8; 32]) -> Option<()> {
        let k = self.rank();
        let (du, dv) = widths(k);
        let [u, s] = self.vector.first_chunk_mut()?;
        self.sum.clear();
        for i in 0..k {
            let bytes;
            (bytes, c) = c.split_at_checked(32 * du as usize)?;
            u.clear();
            codec::add_decompressed(u, du, bytes)?;
            u.ntt();
            match secret {
                Secret::Packed(bytes) => add_packed_product(packed(bytes, i)?, u, &mut self.sum),
                Secret::Seed(sigma) => {
                    sample_secret(&mut self.sponge, sigma, i, k, s);
                    add_product(s, u, &mut self.sum);
                }
            }
        }
        self.sum.inverse_ntt();
        self.sum.scale(const { Factor::new(-1) });
        codec::add_decompressed(&mut self.sum, dv, c)?;
        codec::compress_into(&self.sum, 1, m);
        Some(())
    }

    /// ŝ from σ, or ŷ from r.
    fn sample_vector(&mut self, seed: &[u8; 32]) {
        let k = self.rank();
        for (i, poly) in self.vector.iter_mut().enumerate() {
            sample_secret(&mut self.sponge, seed, i, k, poly);
        }
    }
}

#[inline(never)]
fn sample_secret(sponge: &mut Sponge, seed: &[u8; 32], i: usize, k: usize, poly: &mut Poly) {
    poly.clear();
    add_noise(sponge, seed, i as u8, eta1(k), poly);
    poly.ntt();
}

/// Adds a ∘ b / R to `sum`.
#[inline(never)]
fn add_product(a: &Poly, b: &Poly, sum: &mut Poly) {
    (0..16).for_each(|index| sum.multiply_add(a, b, index));
}

/// Adds ByteDecode₁₂(a) ∘ b / R to `sum`.
#[inline(never)]
fn add_packed_product(a: &[u8; POLY_LEN], b: &Poly, sum: &mut Poly) {
    let mut window = Blocks::<1>::ZERO;
    for (index, bytes) in a.as_chunks().0.as_chunks().0.iter().enumerate() {
        codec::decode(bytes, &mut window.0[0]);
        sum.multiply_add(&window, b, index);
    }
}

/// Polynomial `i` of an encoded vector. Chunking by 384 would put a division in the object code.
pub(super) fn packed(bytes: &[u8], i: usize) -> Option<&[u8; POLY_LEN]> {
    bytes.get(POLY_LEN * i..)?.first_chunk()
}

fn packed_mut(bytes: &mut [u8], i: usize) -> Option<&mut [u8; POLY_LEN]> {
    bytes.get_mut(POLY_LEN * i..)?.first_chunk_mut()
}

pub(super) fn rho(key: &[u8]) -> Option<&[u8; 32]> {
    key.last_chunk()
}
