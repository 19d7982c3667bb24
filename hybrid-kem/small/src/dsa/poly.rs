//! ML-DSA's ring (FIPS 204, 7.5). Verification has no secrets, so nothing here hides its timing.

pub(super) const Q: i32 = 8_380_417;

/// q⁻¹ mod 2³².
const Q_INVERSE: i32 = 58_728_449;
const _: () = assert!(Q.wrapping_mul(Q_INVERSE) == 1);

pub(super) type Poly = [i32; 256];

/// ab / 2³² within ±q, for a product within ±2³¹q (Algorithm 49).
#[inline(always)]
pub(super) fn multiply(a: i32, b: i32) -> i32 {
    let product = i64::from(a) * i64::from(b);
    let multiple = i64::from((product as i32).wrapping_mul(-Q_INVERSE)) * i64::from(Q);
    ((product + multiple) >> 32) as i32
}

/// x 2³² mod q, for constants: the form in which [`multiply`] gives a plain product.
pub(super) const fn montgomery(x: i64) -> i32 {
    ((x << 32) % Q as i64) as i32
}

/// 1753^BitRev₈(i).
static ZETAS: [i32; 256] = {
    let mut table = [0; 256];
    let (mut exponent, mut power) = (0, 1);
    while exponent < 256 {
        table[(exponent as u8).reverse_bits() as usize] = montgomery(power);
        power = power * 1753 % Q as i64;
        exponent += 1;
    }
    table
};

/// Calls `butterfly` on each pair of coefficients `1 << level` apart, with its group's `zeta`.
#[cfg(not(rv32im))]
#[inline(always)]
fn layer(
    poly: &mut Poly,
    level: u32,
    zeta: impl Fn(usize) -> i32,
    butterfly: impl Fn(i32, i32, i32) -> (i32, i32),
) {
    let mut rest = poly.as_mut_slice();
    let mut group = 0;
    while let Some(low) = rest.split_off_mut(..1 << level)
        && let Some(high) = rest.split_off_mut(..1 << level)
    {
        let zeta = zeta(group);
        group += 1;
        for (a, b) in low.iter_mut().zip(high) {
            (*a, *b) = butterfly(*a, *b, zeta);
        }
    }
}

/// Algorithm 41. Coefficients within ±q come out within ±9q.
#[inline(never)]
pub(super) fn ntt(poly: &mut Poly) {
    #[cfg(rv32im)]
    crate::backend::pqlink_dsa_ntt(poly, &ZETAS);
    #[cfg(not(rv32im))]
    for level in (0..8).rev() {
        let zeta = |group| ZETAS[((128 >> level) + group) % 256];
        layer(poly, level, zeta, |a, b, zeta| {
            let t = multiply(b, zeta);
            (a + t, a - t)
        });
    }
}

/// Algorithm 42 on a sum of results of [`multiply`], whose factor 2⁻³² it cancels.
#[inline(never)]
pub(super) fn inverse_ntt(poly: &mut Poly) {
    // 8347681 is 1/256. Scaling first leaves ±q, and eight doublings of that just fit 32 bits.
    for x in poly.iter_mut() {
        *x = multiply(*x, const { montgomery(montgomery(8_347_681) as i64) });
    }
    #[cfg(rv32im)]
    crate::backend::pqlink_dsa_inverse_butterflies(poly, &ZETAS);
    #[cfg(not(rv32im))]
    for level in 0..8 {
        let zeta = |group| ZETAS[((256 >> level) - 1 - group) % 256];
        layer(poly, level, zeta, |a, b, zeta| {
            (a + b, multiply(b - a, zeta))
        });
    }
}

/// The representative of x in 0..q.
#[inline(always)]
pub(super) fn canonical(x: i32) -> i32 {
    // q is just under 2²³, so this leaves less than q on either side of zero.
    let near = x - (((x >> 22) + 1) >> 1) * Q;
    if near < 0 { near + Q } else { near }
}

#[cfg(test)]
mod tests {
    use rand_core::{Rng, SeedableRng};

    use super::*;

    #[test]
    #[ignore = "billions of inputs; `cargo xtask check small` runs it"]
    fn exhaustive_canonical() {
        for start in (-256..256).map(|n| n * Q) {
            let wrong = (0..Q).fold(0, |wrong, x| wrong | (canonical(start + x) ^ x));
            assert_eq!(wrong, 0, "from {start}");
        }
    }

    #[test]
    fn products_of_extreme_polynomials_match_the_schoolbook() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(3);
        for case in 0..50 {
            let mut draw = |_| {
                (Q - 1 - case)
                    * if rng.next_u32() % 50 < case as u32 {
                        -1
                    } else {
                        1
                    }
            };
            let mut a: Poly = core::array::from_fn(&mut draw);
            let mut b: Poly = core::array::from_fn(&mut draw);
            let mut expected = [0; 256];
            for (i, j) in (0..256).flat_map(|i| (0..256).map(move |j| (i, j))) {
                let sign = if i + j < 256 { 5 } else { -5 };
                expected[(i + j) % 256] += sign * i64::from(a[i]) * i64::from(b[j]);
            }
            ntt(&mut a);
            ntt(&mut b);
            let mut sum = core::array::from_fn(|i| 5 * multiply(a[i], b[i]));
            inverse_ntt(&mut sum);
            let expected = expected.map(|x| x.rem_euclid(Q.into()) as i32);
            assert_eq!(sum.map(canonical), expected);
        }
    }
}
