//! SHA-256's compression function (FIPS 180-4), for the link's handshake.

/// Folds one block into a SHA-256 state (section 6.2.2). Padding is the caller's.
///
/// It takes under a kilobyte of flash, where the `sha2` crate's takes seven on a Cortex-M4. The
/// message schedule is wiped.
#[inline]
pub fn sha256_compress(state: &mut [u32; 8], block: &[u8; 64]) {
    crate::backend::sha256_compress(state, block, &K);
}

/// Section 4.2.2: the fractional parts of the cube roots of the first 64 primes.
static K: [u32; 64] = {
    let (mut table, mut count, mut candidate) = ([0; 64], 0, 2);
    while count < 64 {
        let mut divisor = 2;
        while candidate % divisor != 0 {
            divisor += 1;
        }
        if divisor == candidate {
            let (mut root, mut bit): (u128, _) = (0, 1 << 35);
            while bit > 0 {
                if (root | bit).pow(3) <= candidate << 96 {
                    root |= bit;
                }
                bit >>= 1;
            }
            table[count] = root as u32;
            count += 1;
        }
        candidate += 1;
    }
    table
};
