//! Tail probabilities, defined at the edges where `statrs` would panic.

use statrs::function::{beta::beta_reg, erf::erfc, gamma::gamma_ur};

/// P(|Z| >= |z|) for a standard normal Z.
pub(crate) fn normal_two_sided(z: f64) -> f64 {
    erfc(z.abs() / std::f64::consts::SQRT_2)
}

pub(crate) fn normal_cdf(z: f64) -> f64 {
    erfc(-z / std::f64::consts::SQRT_2) / 2.0
}

/// P(X >= statistic) for a chi-square X.
pub(crate) fn chi_square_tail(statistic: f64, degrees: usize) -> f64 {
    if statistic <= 0.0 {
        return 1.0;
    }
    gamma_ur(degrees as f64 / 2.0, statistic / 2.0)
}

/// P(X >= count) for a binomial X.
pub(crate) fn binomial_tail(count: usize, trials: usize, p: f64) -> f64 {
    match count {
        0 => 1.0,
        _ if count > trials => 0.0,
        _ => beta_reg(count as f64, (trials - count + 1) as f64, p.clamp(0.0, 1.0)),
    }
}
