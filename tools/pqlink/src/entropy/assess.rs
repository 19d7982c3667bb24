//! `pqlink entropy assess`: from raw noise to a claim.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Map, Value, json};
use trng_pool::Claim;
use trng_pool_assess::non_iid::{self, Assessment, Estimate, Restart};

use super::capture::{self, Capture};
use super::claim;
use super::io::{self, Output, Progress, Results, Want};
use crate::report::{BarChart, LineChart, Page};

/// The most memory that the estimators need.
const BYTES_A_BIT: usize = 16;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Consecutive raw samples, a million or more; `-` is standard input
    #[arg(default_value = "-")]
    file: PathBuf,
    /// Also run the restart test, on 1000 restarts of 1000 samples saved in the same way
    #[arg(long, value_name = "FILE")]
    restart: Option<PathBuf>,
    /// The bits a sample that your model of the source predicts; the claim never exceeds it
    #[arg(long, value_name = "H")]
    model_entropy: Option<f64>,
    /// Read and assess only the first N samples; the file may be a device
    #[arg(long, value_name = "N")]
    samples: Option<usize>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    capture: capture::Options,
}

pub(super) fn run(args: &Args) -> Result<ExitCode> {
    let wanted = args.samples.unwrap_or(usize::MAX);
    let capture = io::load(&args.file, &args.capture, Want::Samples(wanted))?;
    let bits = capture.bits;
    let model = args.model_entropy.unwrap_or(bits.into());
    ensure!(
        model > 0.0 && model <= bits.into(),
        "--model-entropy must be above 0 and at most {bits}, the bits in a sample"
    );
    let count = capture.sample_count().min(wanted);
    let most = non_iid::MAX_BITS / usize::from(bits);
    ensure!(
        count <= most,
        "{count} samples are over the limit of {most}; assess the first million with --samples 1000000"
    );
    let restarts = args.restart.as_deref();
    let restarts = restarts
        .map(|path| load_restarts(path, args, bits))
        .transpose()?;

    io::start_threads()?;
    let largest = count.max(restarts.as_ref().map_or(0, Vec::len));
    io::need_memory(largest * (1 + BYTES_A_BIT * usize::from(bits)))?;
    let samples: Vec<u8> = capture.samples().take(count).collect();
    let progress = Progress::new("steps");
    let assessment = non_iid::assess(&samples, bits, |done, total| progress.show(done, total))
        .context("cannot assess the capture (SP 800-90B asks for 1000000 samples)")?;
    let initial = assessment.min_entropy().min(model);
    let restart = restarts.map(|samples| non_iid::restart(&samples, bits, initial));
    let restart = restart.transpose()?;
    let claim = match restart.map_or(Some(initial), |restart| restart.min_entropy()) {
        _ if assessment.distinct_symbols() == 1 => Err(anyhow!("the capture is constant")),
        // SP 800-90B 3.1.1. The estimators cannot see a period or a drift that is as long as the
        // capture: a counter that has yet to wrap scores 3 bits a byte.
        Some(_) if count < non_iid::REQUIRED_SAMPLES => Err(anyhow!(
            "{count} samples are too few to support one; capture at least {}",
            non_iid::REQUIRED_SAMPLES
        )),
        Some(entropy) => claim::derive(entropy, bits, args.capture.packed),
        None => Err(anyhow!("the restart test failed")),
    };

    let warnings = explain(&samples, &assessment);
    for warning in &warnings {
        eprintln!("warning: {warning}");
    }
    args.output.write(&Findings {
        file: &args.file,
        capture,
        samples,
        assessment,
        restart,
        claim,
        warnings,
    })
}

fn load_restarts(path: &Path, args: &Args, bits: u8) -> Result<Vec<u8>> {
    let capture = io::load(path, &args.capture, Want::Samples(usize::MAX))?;
    let (found, needed) = (capture.sample_count(), non_iid::RESTARTS.pow(2));
    ensure!(
        found == needed,
        "the restart test needs exactly {needed} samples, 1000 from each of 1000 restarts, not {found}"
    );
    ensure!(
        capture.bits <= bits,
        "the restart samples are wider than the others; state the width with --bits"
    );
    Ok(capture.samples().collect())
}

/// What is wrong with the capture, as opposed to the source's entropy being low.
fn explain(samples: &[u8], assessment: &Assessment) -> Vec<String> {
    let mut warnings = Vec::new();
    if samples.len() < non_iid::REQUIRED_SAMPLES {
        warnings.push(format!(
            "the capture is short: SP 800-90B asks for {} samples, and an estimate from {} is only a guide",
            non_iid::REQUIRED_SAMPLES,
            samples.len()
        ));
    }
    if assessment.distinct_symbols() == 1 {
        warnings.push(format!(
            "the capture is constant: every sample is {}. Is the source enabled and clocked?",
            samples[0]
        ));
    } else if let Some(repeat) = assessment.long_repeat() {
        let (first, second, length) = (repeat.first, repeat.second, repeat.length);
        let period = second - first;
        warnings.push(if period <= length {
            format!(
                "{} samples from sample {first} repeat with a period of {period}. \
                 Is the source stuck or locked, or was a buffer saved more than once?",
                length + period
            )
        } else {
            format!(
                "the {length} samples from sample {first} repeat at sample {second}, \
                 which is too long for chance. Was a buffer saved twice?"
            )
        });
    }
    warnings
}

struct Findings<'a> {
    file: &'a Path,
    capture: Capture,
    samples: Vec<u8>,
    assessment: Assessment,
    restart: Option<Restart>,
    /// The claim, or why there is none.
    claim: Result<Claim>,
    warnings: Vec<String>,
}

const HEADER: [&str; 3] = ["Estimator", "Bits a sample", "Bits a bit"];

impl Findings<'_> {
    fn rows(&self) -> Vec<Vec<String>> {
        let sets = [self.assessment.literal(), self.assessment.bitstring()];
        let mut estimators: Vec<_> = sets.concat().iter().map(Estimate::estimator).collect();
        estimators.sort();
        estimators.dedup();
        let cell = |value: Option<f64>| value.map_or("-".to_owned(), |h| format!("{h:.6}"));
        let row = |name: &str, [a, b]: [Option<f64>; 2]| vec![name.to_owned(), cell(a), cell(b)];
        let rows = estimators.into_iter().map(|estimator| {
            let found = sets.map(|set| set.iter().find(|e| e.estimator() == estimator));
            row(
                estimator.name(),
                found.map(|e| e.map(Estimate::min_entropy)),
            )
        });
        let lowest = [
            Some(self.assessment.h_original()),
            self.assessment.h_bitstring(),
        ];
        rows.chain([row("lowest", lowest)]).collect()
    }

    fn conclusions(&self) -> [String; 2] {
        let assessed = format!(
            "Assessed min-entropy: {:.6} bits in each {}-bit sample.",
            self.assessment.min_entropy(),
            self.capture.bits
        );
        let restart = self.restart.map(|restart| {
            format!(
                "Restart test of {:.6}: {}. Rows {:.6}, columns {:.6} (each needs half); \
                 highest count of one value {} (at most {}).",
                restart.h_initial,
                restart.min_entropy().map_or("FAILED", |_| "passed"),
                restart.h_rows,
                restart.h_columns,
                restart.highest_count,
                restart.cutoff
            )
        });
        let not_run = "Restart test: not run; a validation needs it (--restart FILE).";
        [assessed, restart.unwrap_or(not_run.to_owned())]
    }

    fn claim_text(&self) -> String {
        match &self.claim {
            Ok(claim) => claim::code(claim),
            Err(reason) => format!("No claim: {reason}.\n"),
        }
    }
}

impl Results for Findings<'_> {
    fn text(&self) -> String {
        let (table, conclusions) = (io::table(&HEADER, self.rows()), self.conclusions());
        format!(
            "{table}\n{}\n\n{}",
            conclusions.join("\n"),
            self.claim_text()
        )
    }

    fn json(&self) -> Value {
        let estimate = |estimate: &Estimate| {
            let mut json = json!({ "min_entropy": estimate.min_entropy() });
            for &(name, value) in estimate.details() {
                json[name] = match value.fract() {
                    0.0 => json!(value as i64),
                    _ => json!(value),
                };
            }
            (estimate.estimator().name().to_owned(), json)
        };
        let set =
            |estimates: &[Estimate]| Value::Object(Map::from_iter(estimates.iter().map(estimate)));
        let found = &self.assessment;
        let mut estimators = json!({ "literal": set(found.literal()) });
        if !found.bitstring().is_empty() {
            estimators["bitstring"] = set(found.bitstring());
        }
        json!({
            "read_as": self.capture.reading,
            "samples": self.samples.len(),
            "distinct_symbols": found.distinct_symbols(),
            "bits_per_symbol": self.capture.bits,
            "h_original": found.h_original(),
            "h_bitstring": found.h_bitstring(),
            "assessed_min_entropy": found.min_entropy(),
            "estimators": estimators,
            "long_repeat": found.long_repeat().map(|repeat| json!({
                "first": repeat.first,
                "second": repeat.second,
                "length": repeat.length,
            })),
            "restart": self.restart.map(|restart| json!({
                "passed": restart.min_entropy().is_some(),
                "min_entropy": restart.min_entropy(),
                "h_i": restart.h_initial,
                "h_r": restart.h_rows,
                "h_c": restart.h_columns,
                "x_max": restart.highest_count,
                "x_cutoff": restart.cutoff,
            })),
            "claim": self.claim.as_ref().ok().map(claim::json),
            "no_claim": self.claim.as_ref().err().map(ToString::to_string),
            "warnings": ([&self.capture.warnings[..], &self.warnings].concat()),
        })
    }

    fn page(&self) -> Page {
        let (found, bits) = (&self.assessment, f64::from(self.capture.bits));
        let mut page = Page::new(format!("Entropy assessment of {}", io::name(self.file)));
        page.paragraph(io::describe(self.file, &self.capture));
        for warning in self.capture.warnings.iter().chain(&self.warnings) {
            page.paragraph(format!("Warning: {warning}"));
        }
        for conclusion in self.conclusions() {
            page.paragraph(conclusion);
        }
        page.code(self.claim_text());

        let mut bars = BarChart::new("Min-entropy, in bits a sample");
        for estimate in found.literal() {
            bars.bar(estimate.estimator().name(), estimate.min_entropy());
        }
        for estimate in found.bitstring() {
            let label = format!("{}, on the bits", estimate.estimator().name());
            bars.bar(label, bits * estimate.min_entropy());
        }
        page.heading("SP 800-90B estimates, non-IID track")
            .bar_chart(bars.limit("assessed", found.min_entropy()))
            .table(&HEADER, self.rows());

        let mut counts = vec![0.0; 1 << self.capture.bits];
        self.samples
            .iter()
            .for_each(|&s| counts[usize::from(s)] += 1.0);
        let steps = counts
            .iter()
            .zip(0..)
            .flat_map(|(&count, value)| [0.0, 1.0].map(|edge| (f64::from(value) + edge, count)));
        let block = self.samples.len().div_ceil(400);
        let means = self
            .samples
            .chunks(block)
            .enumerate()
            .map(|(index, block_samples)| {
                let sum: f64 = block_samples.iter().copied().map(f64::from).sum();
                ((index * block) as f64, sum / block_samples.len() as f64)
            });
        let mut drift = LineChart::new("Drift over the capture", "sample", "value");
        drift.line(format!("mean of {block} samples"), means);
        if let Some(repeat) = found.long_repeat() {
            drift.markers("long repeat", [repeat.first as f64, repeat.second as f64]);
        }
        page.heading("The samples")
            .line_chart(LineChart::new("Values", "value", "samples").line("count", steps))
            .line_chart(&drift);
        page
    }

    fn passed(&self) -> bool {
        self.claim.is_ok()
    }
}
