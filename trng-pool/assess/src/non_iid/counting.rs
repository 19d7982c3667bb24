//! The estimators that count in one pass (6.3.1 to 6.3.4).

use super::{Estimate, Estimator, Symbols, Z, bisect, upper_bound};

pub(super) fn estimate(symbols: &Symbols) -> Vec<Estimate> {
    let values = &symbols.values;
    let mut estimates = vec![most_common_value(values)];
    if symbols.is_binary() {
        estimates.extend([collision(values), markov(values)]);
        estimates.extend(compression(values));
    }
    estimates
}

pub(super) fn histogram(values: &[u8]) -> [usize; 256] {
    let mut counts = [0; 256];
    values.iter().for_each(|&v| counts[usize::from(v)] += 1);
    counts
}

pub(super) fn mode_count(values: &[u8]) -> usize {
    histogram(values).into_iter().fold(0, usize::max)
}

fn most_common_value(values: &[u8]) -> Estimate {
    let count = mode_count(values) as f64;
    let p_hat = count / values.len() as f64;
    let p = upper_bound(p_hat, values.len());
    let details = [("Mode count", count), ("p-hat", p_hat), ("p_u", p)];
    Estimate::new(Estimator::MostCommonValue, p, 1.0, &details)
}

fn collision(bits: &[u8]) -> Estimate {
    // Two equal bits collide at once; otherwise the third bit must repeat one of them.
    let (mut end, mut collisions) = (0, 0);
    while let [first, second, ..] = bits[end..] {
        let time = 2 + usize::from(first != second);
        if end + time > bits.len() {
            break;
        }
        end += time;
        collisions += 1;
    }
    let (v, sum) = (f64::from(collisions), end as f64);
    let mean = sum / v;
    let sigma = ((mean - 2.0) * (3.0 - mean) * v / (v - 1.0)).sqrt();
    let bound = (mean - Z * sigma / v.sqrt()).max(2.0);
    // For bits, the equation of step 7 reduces to mean = 2 + 2p(1 - p).
    let p = 0.5 + (1.25 - bound / 2.0).max(0.0).sqrt();
    let details = [
        ("v", v),
        ("Sum t_i", sum),
        ("X-bar", mean),
        ("sigma-hat", sigma),
        ("X-bar'", bound),
        ("p", p),
    ];
    Estimate::new(Estimator::Collision, p, 1.0, &details)
}

fn markov(bits: &[u8]) -> Estimate {
    let mut pairs = [[0u32; 2]; 2];
    for pair in bits.windows(2) {
        pairs[usize::from(pair[0])][usize::from(pair[1])] += 1;
    }
    let [[p00, p01], [p10, p11]] =
        pairs.map(|row| row.map(|count| f64::from(count) / f64::from((row[0] + row[1]).max(1))));
    let p0 = histogram(bits)[0] as f64 / bits.len() as f64;
    let p1 = 1.0 - p0;
    let paths = [
        p0 * p00.powi(127),
        p0 * p01.powi(64) * p10.powi(63),
        p0 * p01 * p11.powi(126),
        p1 * p10 * p00.powi(126),
        p1 * p10.powi(64) * p01.powi(63),
        p1 * p11.powi(127),
    ];
    let p = paths.into_iter().fold(0.0, f64::max);
    let details = [
        ("P_0", p0),
        ("P_1", p1),
        ("P_{0,0}", p00),
        ("P_{0,1}", p01),
        ("P_{1,0}", p10),
        ("P_{1,1}", p11),
        ("p-hat_max", p),
    ];
    Estimate::new(Estimator::Markov, p.max(0.5f64.powi(128)), 128.0, &details)
}

/// The blocks that only fill the compression estimator's dictionary.
const WARM_UP: usize = 1000;

fn compression(bits: &[u8]) -> Option<Estimate> {
    let blocks = bits.as_chunks::<6>().0;
    let v = blocks.len().checked_sub(WARM_UP).filter(|&v| v >= 2)? as f64;
    let mut last_seen = [0; 64];
    let (mut sum, mut squares) = (0.0, 0.0);
    for (block, at) in blocks.iter().zip(1..) {
        let previous = std::mem::replace(&mut last_seen[crate::number(block)], at);
        if at > WARM_UP {
            let log = ((at - previous) as f64).log2();
            sum += log;
            squares += log * log;
        }
    }
    let mean = sum / v;
    let sigma = 0.5907 * (squares / (v - 1.0) - mean * mean).max(0.0).sqrt();
    let bound = mean - Z * sigma / v.sqrt();
    let expected = |p: f64| (g(p, blocks.len()) + 63.0 * g((1.0 - p) / 63.0, blocks.len())) / v;
    let p = match 1.0 / 64.0 {
        _ if bound <= 0.0 => 1.0,
        uniform if expected(uniform) <= bound => uniform,
        uniform => bisect(uniform, |p| expected(p) > bound),
    };
    let details = [
        ("X-bar", mean),
        ("sigma-hat", sigma),
        ("X-bar'", bound),
        ("p", p),
    ];
    Some(Estimate::new(Estimator::Compression, p, 6.0, &details))
}

/// v times G(z) of 6.3.4, step 7, with its two sums exchanged so that one pass is enough.
fn g(z: f64, blocks: usize) -> f64 {
    let (mut sum, mut power) = (0.0, 1.0);
    for u in 1..=blocks {
        let later_blocks = (blocks - u.max(WARM_UP)) as f64;
        let first_sight = f64::from(u8::from(u > WARM_UP));
        sum += (u as f64).log2() * power * z * (z * later_blocks + first_sight);
        power *= 1.0 - z;
        if power < 1e-20 {
            break;
        }
    }
    sum
}
