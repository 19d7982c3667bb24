//! The restart test (3.1.4): does the source do the same thing each time it starts?

use super::{Symbols, check_width, counting::mode_count};
use crate::{Error, special::binomial_tail};

/// The number of restarts, and of samples after each.
pub const RESTARTS: usize = 1000;

/// The chance that one row or column fails the sanity check: 1% over all 2000 (3.1.4.3).
const ALPHA: f64 = 0.000_005;

/// What [`restart`] found.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Restart {
    /// The entropy under test, in bits a sample.
    pub h_initial: f64,
    /// The lowest estimate on the restarts, one after another.
    pub h_rows: f64,
    /// The lowest estimate on all first samples, then all second samples, and so on.
    pub h_columns: f64,
    /// The highest count of one value in any row or column.
    pub highest_count: usize,
    /// The highest count that the sanity check allows.
    pub cutoff: usize,
}

impl Restart {
    /// The validated min-entropy of a sample, or `None` if the test failed (3.1.4.2).
    pub fn min_entropy(&self) -> Option<f64> {
        let lowest = self.h_rows.min(self.h_columns);
        let passed = self.highest_count <= self.cutoff && lowest >= self.h_initial / 2.0;
        passed.then_some(lowest.min(self.h_initial))
    }
}

/// Tests the entropy `h_initial` against [`RESTARTS`] restarts of as many samples, one restart
/// after another.
///
/// # Errors
///
/// The wrong number of samples, a sample that does not fit in `bits`, or an impossible entropy.
pub fn restart(samples: &[u8], bits: u8, h_initial: f64) -> Result<Restart, Error> {
    check_width(samples, bits)?;
    let (found, expected) = (samples.len(), RESTARTS * RESTARTS);
    if found != expected {
        return Err(Error::WrongLength { found, expected });
    }
    if !(0.0..=f64::from(bits)).contains(&h_initial) {
        return Err(Error::Claim);
    }
    let columns = (0..RESTARTS).flat_map(|column| samples[column..].iter().step_by(RESTARTS));
    let columns: Vec<u8> = columns.copied().collect();
    let lines = samples.chunks(RESTARTS).chain(columns.chunks(RESTARTS));
    let lowest = |data| {
        let findings = Symbols::ranked(data).examine(&|| ())?;
        Ok(findings.lowest().unwrap_or(0.0))
    };
    let (h_rows, h_columns) = rayon::join(|| lowest(samples), || lowest(&columns));
    Ok(Restart {
        h_initial,
        h_rows: h_rows?,
        h_columns: h_columns?,
        highest_count: lines.map(mode_count).fold(0, usize::max),
        cutoff: cutoff(h_initial),
    })
}

/// The standard's binomial follows one value, but the check takes whichever is most common, so it
/// fails good sources too often. NIST's tool simulates the worst source of the given entropy, which
/// has as many values of the top probability as fit. This adds up those values' tails instead,
/// which is nearly exact so far out, and gives the same answer every time.
fn cutoff(entropy: f64) -> usize {
    let p = (-entropy).exp2();
    let values = p.recip().floor();
    let exceeded = |count: usize| {
        let tail = |p| binomial_tail(count + 1, RESTARTS, p);
        values * tail(p) + tail(1.0 - values * p)
    };
    let mut counts = 0..RESTARTS;
    counts.find(|&n| exceeded(n) <= ALPHA).unwrap_or(RESTARTS)
}
