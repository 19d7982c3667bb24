//! Binomial cutoffs in integer arithmetic, so that they serve in `const` and without an FPU.

/// 2^(-1/1000): the chance of guessing a sample that holds one millibit.
const ONE_MILLIBIT: Real = Real {
    mantissa: 0xffd2_96f3_0e08_f92b,
    exponent: -64,
};

/// Probabilities are summed in units of 2^-`SCALE`, far below any false-alarm rate in use.
const SCALE: i32 = 120;

/// The smallest `c` with P(Binomial(`trials`, 2^-H) >= `c`) <= 2^-`alpha_log2`, H being `millibits`
/// / 1000. This is SP 800-90B 4.4.2's 1 + CRITBINOM; `trials` + 1 means that no count is so rare.
pub(crate) const fn cutoff(trials: u16, millibits: u16, alpha_log2: u8) -> u16 {
    let p = ONE_MILLIBIT.pow(millibits);
    let q = Real::new((1 << SCALE) - p.fixed(), -SCALE);
    let odds = q.div(p);
    let alpha = 1 << (SCALE - alpha_log2 as i32);

    // The upper tail is summed from its far end, since 1 - alpha would round to 1.
    let (mut count, mut term, mut tail) = (trials, p.pow(trials), 0);
    loop {
        tail += term.fixed();
        if tail > alpha {
            return count + 1;
        }
        let ways = Real::new(count as u128, 0).div(Real::new((trials - count + 1) as u128, 0));
        term = term.mul(ways).mul(odds);
        count -= 1;
    }
}

/// 2^-H in units of 2^-16, for H above zero.
pub(crate) const fn guess_rate(millibits: u16) -> u16 {
    (ONE_MILLIBIT.pow(millibits).fixed() >> (SCALE - 16)) as u16
}

/// A positive `mantissa` x 2^`exponent`, with the mantissa's top bit set.
#[derive(Clone, Copy)]
struct Real {
    mantissa: u64,
    exponent: i32,
}

impl Real {
    const fn new(value: u128, exponent: i32) -> Self {
        let zeros = value.leading_zeros();
        Self {
            mantissa: (value << zeros >> 64) as u64,
            exponent: exponent + 64 - zeros as i32,
        }
    }

    const fn mul(self, other: Self) -> Self {
        let product = self.mantissa as u128 * other.mantissa as u128;
        Self::new(product, self.exponent + other.exponent)
    }

    const fn div(self, other: Self) -> Self {
        let quotient = ((self.mantissa as u128) << 64) / other.mantissa as u128;
        Self::new(quotient, self.exponent - 64 - other.exponent)
    }

    const fn pow(mut self, mut power: u16) -> Self {
        let mut result = Self::new(1, 0);
        while power > 0 {
            if power & 1 == 1 {
                result = result.mul(self);
            }
            self = self.mul(self);
            power >>= 1;
        }
        result
    }

    /// A value of at most 1, in units of 2^-`SCALE`.
    const fn fixed(self) -> u128 {
        let shift = self.exponent + SCALE;
        if shift >= 0 {
            (self.mantissa as u128) << shift
        } else {
            (self.mantissa as u128).unbounded_shr(shift.unsigned_abs())
        }
    }
}
