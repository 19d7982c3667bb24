//! `pqlink policy fit`: equation 3's coefficients from recorded traffic.
//!
//! At each row, the ideal threshold is the volume that flows in the next `1 / rate` hours. Least
//! squares fits that to equation 3's two terms. Bursts and the age limit keep the result from
//! giving exactly the rate wanted, so it is then scaled until a replay does.

use std::io::Write;

use anyhow::{Result, ensure};
use fa_kyber::Config;

use super::Input;
use super::settings::{show_span, to_toml};
use super::simulate::{self, Event, Extent};
use super::trace::Trace;

/// Scaling stops this close to the wanted rate, and warns if it ends further off than ten times this.
const TOLERANCE: f64 = 0.01;

/// The scale is sought within this many doublings of 1.
const REACH: f64 = 24.0;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The rotations an hour to aim for, from all causes
    #[arg(long, value_name = "PER_HOUR", default_value_t = 4.0)]
    per_hour: f64,
    #[command(flatten)]
    input: Input,
}

pub(super) fn run(args: &Args) -> Result<()> {
    let wanted = args.per_hour;
    ensure!(
        wanted > 0.0 && wanted <= 3600.0,
        "--per-hour must be above 0 and at most 3600"
    );
    let (base, trace, extent) = args.input.open()?;
    simulate::check_size(&base, &trace, &extent)?;
    ensure!(extent.bytes > 0.0, "the series has no traffic to fit");
    let rotations = wanted * extent.hours();
    ensure!(
        (2.0..=1e7).contains(&rotations),
        "{:.2} hours at {wanted} an hour is {rotations:.1} rotations, and a fit takes from 2 to 10 million; \
         change --per-hour or the length of the series",
        extent.hours()
    );

    let (line, peak) = regress(base, &trace, &extent, (3.6e6 / wanted) as u64)?;
    let scaled = |doublings: f64| line.apply(base, doublings.exp2());
    let rate_of = |config| rate(config, &trace, &extent, wanted);
    // No threshold is above the limit, so no fit rotates less often than this.
    let least = rate_of(base.with_fixed_volume(base.max_volume()))?;
    let mut best = (scaled(0.0), rate_of(scaled(0.0))?);
    if least <= wanted * (1.0 + TOLERANCE) {
        let (mut low, mut high, mut at, mut got) = (-REACH, REACH, 0.0, best.1);
        while (got / wanted - 1.0).abs() > TOLERANCE && high - low > 1e-3 {
            *(if got > wanted { &mut low } else { &mut high }) = at;
            at = f64::midpoint(low, high);
            got = rate_of(scaled(at))?;
            if (got - wanted).abs() < (best.1 - wanted).abs() {
                best = (scaled(at), got);
            }
        }
    } else if best.1 > least * (1.0 + TOLERANCE) {
        best = (base.with_fixed_volume(base.max_volume()), least);
    }
    let (config, got) = best;
    config.validate()?;

    if (got / wanted - 1.0).abs() > 10.0 * TOLERANCE {
        let (age, volume) = (show_span(base.max_age()), base.max_volume());
        let why = if least > wanted {
            format!(
                "max_age ({age}) and max_volume ({volume}) allow no fewer, and a fit never relaxes them; raise them with --policy"
            )
        } else {
            "the traffic is too thin or too uneven".into()
        };
        eprintln!("warning: the fit gives {got:.2} rotations an hour, not {wanted}: {why}");
    }
    if peak > f64::from(base.capacity()) {
        eprintln!(
            "warning: the traffic reaches {peak:.3e} bytes a second, above the policy's capacity, where beta has no effect"
        );
    }
    write!(
        std::io::stdout(),
        "# Fitted to {} rows, toward {wanted} rotations an hour; on them it gives {got:.2}.\n\
         # Equation 3 explains {:.0}% of the variance of the ideal threshold.\n{}",
        trace.row_count,
        100.0 * line.explained,
        to_toml(&config)?,
    )?;
    Ok(())
}

/// Rotations an hour, or infinity once there are far too many to be worth counting.
fn rate(config: Config, trace: &Trace, extent: &Extent, wanted: f64) -> Result<f64> {
    let (mut rotations, most) = (0.0, 3e7f64.min(1e6 + 4.0 * wanted * extent.hours()));
    let outcome = simulate::run(config, trace, |event| {
        rotations += f64::from(matches!(event, Event::Rotation(..)));
        ensure!(rotations <= most, "too many rotations");
        Ok(())
    });
    if rotations > most {
        return Ok(f64::INFINITY);
    }
    outcome.map(|_| rotations / extent.hours())
}

/// Fits the bytes of the next `period` milliseconds. Also returns the highest bandwidth.
fn regress(config: Config, trace: &Trace, extent: &Extent, period: u64) -> Result<(Line, f64)> {
    let mut ahead = trace.rows();
    // The bytes up to the row in hand, and the last two points of the same total further on.
    let mut total = 0.0;
    let (mut before, mut after) = ((extent.start, 0.0), (extent.start, 0.0));
    let (mut moments, mut peak) = (Moments::default(), 0f64);
    simulate::run(config, trace, |event| {
        let Event::Row(row, from, policy) = event else {
            return Ok(());
        };
        total += row.bytes as f64;
        let until = row.time + period;
        while after.0 < until {
            let Some(next) = ahead.next().transpose()? else {
                return Ok(());
            };
            (before, after) = (after, (next.time, after.1 + next.bytes as f64));
        }
        if row.time > from {
            let part = (until - before.0) as f64 / (after.0 - before.0) as f64;
            let ideal = before.1 + (after.1 - before.1) * part - total;
            let current = row.bytes as f64 * 1000.0 / (row.time - from) as f64;
            let [doublings, load] = config.threshold_terms(policy.bandwidth(), current as f32);
            moments.add([doublings.into(), load.into(), ideal]);
            peak = peak.max(current);
        }
        Ok(())
    })?;
    ensure!(moments.count >= 3.0, "the series has too few rows to fit");
    Ok((moments.solve(), peak))
}

/// The means and co-moments of equation 3's two terms and the ideal threshold, by Welford's method.
#[derive(Default)]
struct Moments {
    count: f64,
    means: [f64; 3],
    products: [[f64; 3]; 3],
}

struct Line {
    base: f64,
    alpha: f64,
    beta: f64,
    mean: f64,
    /// The coefficient of determination.
    explained: f64,
}

impl Moments {
    fn add(&mut self, point: [f64; 3]) {
        self.count += 1.0;
        let deltas: [f64; 3] = std::array::from_fn(|i| point[i] - self.means[i]);
        for ((mean, products), delta) in self.means.iter_mut().zip(&mut self.products).zip(deltas) {
            *mean += delta / self.count;
            for (product, other) in products.iter_mut().zip(deltas) {
                *product += delta * other * (1.0 - 1.0 / self.count);
            }
        }
    }

    fn solve(&self) -> Line {
        let [[aa, ab, ay], [_, bb, by], [_, _, yy]] = self.products;
        // A slight ridge keeps the answer finite when the terms move together, and the second
        // part gives no weight to a term that hardly moves at all.
        let ridge = |sum: f64, mean: f64| sum * 1.001 + self.count * (1e-6 * mean * mean + 1e-40);
        let (aa, bb) = (ridge(aa, self.means[0]), ridge(bb, self.means[1]));
        let determinant = aa * bb - ab * ab;
        let (alpha, beta) = (
            (ay * bb - by * ab) / determinant,
            (by * aa - ay * ab) / determinant,
        );
        let [doublings, load, mean] = self.means;
        let explained = if yy > 0.0 {
            (alpha * ay + beta * by) / yy
        } else {
            1.0
        };
        Line {
            base: mean - alpha * doublings - beta * load,
            alpha,
            beta,
            mean,
            explained,
        }
    }
}

impl Line {
    fn apply(&self, config: Config, scale: f64) -> Config {
        // A line goes through zero somewhere, and there the lower bound must stop a storm.
        let least = ((self.mean * scale / 8.0) as u64).clamp(1, config.max_volume());
        config
            .with_base_volume((self.base * scale) as f32)
            .with_alpha((self.alpha * scale) as f32)
            .with_beta((self.beta * scale) as f32)
            .with_min_volume(least)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_regression_recovers_a_known_plane() {
        let mut moments = Moments::default();
        for index in 0..1000 {
            let (doublings, load) = (f64::from(index % 17), f64::from(index % 10) / 10.0);
            moments.add([doublings, load, 5e9 + 2e8 * doublings - 3e9 * load]);
        }
        let line = moments.solve();
        for (got, wanted) in [
            (line.base, 5e9),
            (line.alpha, 2e8),
            (line.beta, -3e9),
            (line.explained, 1.0),
        ] {
            assert!((got / wanted - 1.0).abs() < 0.002, "{got} is not {wanted}");
        }
    }
}
