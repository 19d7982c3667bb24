//! SHA-256's compression function (FIPS 180-4, section 6.2.2).
//!
//! After eight rounds the working variables are back in their places, so unrolling that far, and no
//! further, costs no moves.

#[inline(never)]
pub(crate) fn sha256_compress(state: &mut [u32; 8], block: &[u8; 64], k: &[u32; 64]) {
    let w = &mut [0; 64];
    for t in 0..16 {
        w[t] = u32::from_be_bytes([
            block[4 * t],
            block[4 * t + 1],
            block[4 * t + 2],
            block[4 * t + 3],
        ]);
    }
    for t in 16..64 {
        let (x, y) = (w[t - 15], w[t - 2]);
        let s0 = x.rotate_right(7) ^ x.rotate_right(18) ^ x >> 3;
        let s1 = y.rotate_right(17) ^ y.rotate_right(19) ^ y >> 10;
        w[t] = (s1.wrapping_add(w[t - 7])).wrapping_add(s0.wrapping_add(w[t - 16]));
    }

    let [mut a, mut b, mut c, mut d, mut e, mut f, mut g, mut h] = *state;
    for t in 0..8 {
        let (k, w) = (&k.as_chunks::<8>().0[t], &w.as_chunks::<8>().0[t]);
        round(
            [a, b, c],
            &mut d,
            [e, f, g],
            &mut h,
            k[0].wrapping_add(w[0]),
        );
        round(
            [h, a, b],
            &mut c,
            [d, e, f],
            &mut g,
            k[1].wrapping_add(w[1]),
        );
        round(
            [g, h, a],
            &mut b,
            [c, d, e],
            &mut f,
            k[2].wrapping_add(w[2]),
        );
        round(
            [f, g, h],
            &mut a,
            [b, c, d],
            &mut e,
            k[3].wrapping_add(w[3]),
        );
        round(
            [e, f, g],
            &mut h,
            [a, b, c],
            &mut d,
            k[4].wrapping_add(w[4]),
        );
        round(
            [d, e, f],
            &mut g,
            [h, a, b],
            &mut c,
            k[5].wrapping_add(w[5]),
        );
        round(
            [c, d, e],
            &mut f,
            [g, h, a],
            &mut b,
            k[6].wrapping_add(w[6]),
        );
        round(
            [b, c, d],
            &mut e,
            [f, g, h],
            &mut a,
            k[7].wrapping_add(w[7]),
        );
    }
    let sums = [a, b, c, d, e, f, g, h];
    for t in 0..8 {
        state[t] = state[t].wrapping_add(sums[t]);
    }
    *w = [0; 64];
    zeroize::optimization_barrier(w);
}

/// Step 3, with the renaming left to the caller: `d` becomes the new e, and `h` the new a.
#[inline(always)]
fn round([a, b, c]: [u32; 3], d: &mut u32, [e, f, g]: [u32; 3], h: &mut u32, k_plus_w: u32) {
    // Each Σ ends in one rotation, which Arm's addition takes for free.
    let sigma1 = (e ^ e.rotate_right(5) ^ e.rotate_right(19)).rotate_right(6);
    let sigma0 = (a ^ a.rotate_right(11) ^ a.rotate_right(20)).rotate_right(2);
    let (choice, majority) = (g ^ e & (f ^ g), a & b | c & (a | b));
    let t1 = (h.wrapping_add(k_plus_w).wrapping_add(choice)).wrapping_add(sigma1);
    *d = d.wrapping_add(t1);
    *h = t1.wrapping_add(majority).wrapping_add(sigma0);
}
