//! `pqlink entropy sts`: the SP 800-22 tests.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use serde_json::{Map, Value, json};
use trng_pool_assess::sts::{self, Constants, PValues, Row, Suite, Test};

use super::capture::{self, Capture};
use super::io::{self, Output, Progress, Results, Want};
use crate::report::{BarChart, Page};

/// The length at which every test is sound.
const USUAL_LENGTH: usize = 1_000_000;

/// Each sequence's p-values stay in memory.
const MAX_SEQUENCES: usize = 100_000;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The bits to test; `-` is standard input
    #[arg(default_value = "-")]
    file: PathBuf,
    /// How many sequences to test [default: as many as fit]
    #[arg(long, value_name = "N")]
    sequences: Option<usize>,
    /// The bits in each sequence [default: the whole file, shared among the sequences]
    #[arg(long, value_name = "BITS")]
    length: Option<usize>,
    /// Correct the slips of NIST's tool instead of matching it
    #[arg(long)]
    corrected: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    capture: capture::Options,
}

pub(super) fn run(args: &Args) -> Result<ExitCode> {
    let capture = io::load(&args.file, &args.capture, Want::Bits)?;
    let (count, length) = divide(bit_count(&capture), args)?;
    let threads = io::start_threads()?.min(count);
    io::need_memory(memory(length.min(sts::MAX_LENGTH), threads) + count * 4096)?;
    let constants = match args.corrected {
        true => Constants::Corrected,
        false => Constants::Nist,
    };
    let suite = Suite::new(length, constants)
        .context("cannot test sequences of this length (every test is sound on 1000000 bits)")?;
    let warnings = explain(&capture, count, length);
    for warning in &warnings {
        eprintln!("warning: {warning}");
    }

    let (progress, done) = (Progress::new("sequences"), AtomicUsize::new(0));
    let test = |index| {
        let p_values = suite.run(&sequence(&capture, index * length, length));
        progress.show(done.fetch_add(1, Ordering::Relaxed) + 1, count);
        p_values
    };
    let sequences: Result<Vec<_>, _> = (0..count).into_par_iter().map(test).collect();
    let sequences = sequences?;
    args.output.write(&Findings {
        file: &args.file,
        rows: sts::summarise(&sequences, constants),
        capture,
        length,
        sequences,
        warnings,
    })
}

/// The most bytes that the spectral test needs, in each thread and once more for its tables.
fn memory(length: usize, threads: usize) -> usize {
    let mut rest = length;
    for factor in [2, 3, 5] {
        while rest.is_multiple_of(factor) {
            rest /= factor;
        }
    }
    // A length with other prime factors may be transformed by way of a much longer one.
    (1 + threads) * length * if rest == 1 { 32 } else { 128 }
}

fn bit_count(capture: &Capture) -> usize {
    capture.sample_count() * usize::from(capture.bits)
}

/// Up to `length` of the samples' bits, most significant first, from bit `start`.
fn sequence(capture: &Capture, start: usize, length: usize) -> Vec<bool> {
    let width = usize::from(capture.bits_in_byte());
    let lead = start % width;
    let mut bits = Vec::with_capacity(length + 16);
    let bytes = capture.bytes.iter().skip(start / width);
    for byte in bytes.take((lead + length).div_ceil(width)) {
        bits.extend((0..width).rev().map(|shift| byte >> shift & 1 == 1));
    }
    bits.drain(..lead.min(bits.len()));
    bits.truncate(length);
    bits
}

/// The period in bits, if the capture is one stretch of whole bytes over and over.
fn period(capture: &Capture) -> Option<usize> {
    // If there is a period, it is where the first half next occurs.
    let bytes = &capture.bytes;
    let half = &bytes[..bytes.len() / 2];
    let period = 1 + memchr::memmem::find(bytes.get(1..)?, half)?;
    let repeats = half.len() >= 64 && bytes.starts_with(&bytes[period..]);
    repeats.then_some(period * usize::from(capture.bits_in_byte()))
}

/// The number of sequences and their length.
fn divide(bits: usize, args: &Args) -> Result<(usize, usize)> {
    ensure!(
        args.sequences != Some(0) && args.length != Some(0),
        "--sequences and --length must be above zero"
    );
    let length = args
        .length
        .unwrap_or(match bits / args.sequences.unwrap_or(1) {
            share if share > sts::MAX_LENGTH => USUAL_LENGTH,
            share => share.max(1),
        });
    let count = args.sequences.unwrap_or(bits / length).max(1);
    ensure!(
        count <= bits / length,
        "the capture is too short: {bits} bits do not make {count} sequence(s) of {length}"
    );
    ensure!(
        count <= MAX_SEQUENCES,
        "{count} sequences are over the limit of {MAX_SEQUENCES}; pass --sequences"
    );
    Ok((count, length))
}

fn explain(capture: &Capture, count: usize, length: usize) -> Vec<String> {
    let mut warnings = Vec::new();
    let unused = bit_count(capture) - count * length;
    if unused > 0 {
        warnings.push(format!("the last {unused} bits are not tested"));
    }
    let unsound = Test::all().filter(|test| length < test.sound_length());
    let unsound: Vec<_> = unsound.map(Test::name).collect();
    if !unsound.is_empty() {
        warnings.push(format!(
            "{length} bits are too short for these tests, which the verdict leaves out: {}",
            unsound.join(", ")
        ));
    }
    match period(capture) {
        Some(_)
            if capture
                .samples()
                .all(|s| Some(s) == capture.samples().next()) =>
        {
            warnings.push("the capture is constant. Is the source enabled and clocked?".into());
        }
        Some(bits) => warnings.push(format!(
            "the capture repeats every {bits} bits. Is the source stuck or locked, \
             or was a buffer saved more than once?"
        )),
        None => {}
    }
    warnings
}

struct Findings<'a> {
    file: &'a Path,
    capture: Capture,
    length: usize,
    sequences: Vec<PValues>,
    rows: Vec<Row>,
    warnings: Vec<String>,
}

impl Findings<'_> {
    fn single(&self) -> Option<&PValues> {
        self.sequences.first().filter(|_| self.sequences.len() == 1)
    }

    fn tests(&self) -> impl Iterator<Item = &[Row]> {
        self.rows.chunk_by(|a, b| a.test == b.test)
    }

    fn why_not(&self, test: Test) -> String {
        match test.least_length() {
            least if self.length < least => format!("needs {least} bits"),
            _ => "needs a walk of 500 cycles".to_owned(),
        }
    }

    fn header(&self) -> &'static [&'static str] {
        match self.single() {
            Some(_) => &["Test", "Passed", "Lowest p", "Result"],
            None => &["Test", "Worst row", "Lowest uniformity p", "Result"],
        }
    }

    /// One line for each of the fifteen tests.
    fn overview(&self) -> Vec<Vec<String>> {
        let line = |rows: &[Row]| {
            let Row { test, total, .. } = rows[0];
            let passed = rows.iter().map(|row| row.passed);
            let (passed, lowest, marked) = match self.single() {
                Some(p_values) => (
                    format!("{}/{}", passed.sum::<usize>(), rows.len()),
                    p_values
                        .of(test)
                        .into_iter()
                        .flatten()
                        .copied()
                        .reduce(f64::min),
                    rows.iter().filter(|row| row.passed == 0).count(),
                ),
                None => (
                    format!("{}/{total}", passed.fold(total, usize::min)),
                    rows.iter()
                        .filter_map(|row| row.uniformity)
                        .reduce(f64::min),
                    rows.iter().filter(|row| row.flagged).count(),
                ),
            };
            let result = match marked {
                _ if total == 0 => format!("not applicable: {}", self.why_not(test)),
                _ if rows.iter().any(|row| row.failed) => "FAILED".to_owned(),
                _ if self.length < test.sound_length() => "too short to judge".to_owned(),
                0 => "ok".to_owned(),
                _ => format!("{marked} of {} flagged, within chance", rows.len()),
            };
            let passed = if total == 0 { "-".to_owned() } else { passed };
            vec![test.name().to_owned(), passed, decimals(lowest), result]
        };
        self.tests().map(line).collect()
    }

    fn verdict(&self) -> String {
        let (count, length) = (self.sequences.len(), self.length);
        let failed = self
            .tests()
            .filter(|rows| rows.iter().any(|row| row.failed));
        let outcome = match failed.count() {
            0 => "passed. That rules out gross faults, and says nothing about entropy".to_owned(),
            failed => format!("FAILED {failed} of the 15 tests by more than chance explains"),
        };
        format!("{count} sequence(s) of {length} bits: {outcome}.")
    }

    fn row_json(&self, row: &Row) -> Value {
        match row.total {
            0 => json!({ "test": row.test.name(), "not_applicable": self.why_not(row.test) }),
            _ => json!({
                "test": row.test.name(),
                "bins": row.bins,
                "uniformity_p": row.uniformity,
                "passed": row.passed,
                "total": row.total,
                "flagged": row.flagged,
            }),
        }
    }
}

fn decimals(p: Option<f64>) -> String {
    p.map_or("-".to_owned(), |p| format!("{p:.6}"))
}

impl Results for Findings<'_> {
    fn text(&self) -> String {
        let table = io::table(self.header(), self.overview());
        format!("{table}\n{}\n", self.verdict())
    }

    fn json(&self) -> Value {
        let failed = self
            .tests()
            .filter(|rows| rows.iter().any(|row| row.failed));
        let mut json = json!({
            "read_as": self.capture.reading,
            "sequences": self.sequences.len(),
            "bits_per_sequence": self.length,
            "passed": self.passed(),
            "failed_tests": failed.map(|rows| rows[0].test.name()).collect::<Vec<_>>(),
            "warnings": ([&self.capture.warnings[..], &self.warnings].concat()),
        });
        match self.single() {
            Some(p_values) => {
                let entry = |test: Test| (test.name().to_owned(), json!(p_values.of(test)));
                json["p_values"] = Map::from_iter(Test::all().map(entry)).into();
            }
            None => json["rows"] = self.rows.iter().map(|row| self.row_json(row)).collect(),
        }
        json
    }

    fn page(&self) -> Page {
        let mut page = Page::new(format!("SP 800-22 tests of {}", io::name(self.file)));
        page.paragraph(io::describe(self.file, &self.capture));
        for warning in self.capture.warnings.iter().chain(&self.warnings) {
            page.paragraph(format!("Warning: {warning}"));
        }
        page.paragraph(self.verdict())
            .table(self.header(), self.overview());

        let mut tenths = BarChart::new("All p-values by tenth; random data spreads them evenly");
        for bin in 0..10 {
            let count: usize = self.rows.iter().map(|row| row.bins[bin]).sum();
            let low = bin as f64 / 10.0;
            tenths.bar(format!("{low:.1} to {:.1}", low + 0.1), count as f64);
        }
        let total: usize = self.rows.iter().map(|row| row.total).sum();
        let mut failures = BarChart::new("P-values below 0.01, in percent");
        for rows in self.tests().filter(|rows| rows[0].total > 0) {
            let failed: usize = rows.iter().map(|row| row.total - row.passed).sum();
            let share = failed as f64 / (rows.len() * rows[0].total) as f64;
            failures.bar(rows[0].test.name(), 100.0 * share);
        }
        page.bar_chart(tenths.limit("expected", total as f64 / 10.0))
            .bar_chart(failures.limit("expected", 100.0 * sts::ALPHA));

        let rows = self.rows.iter().filter(|row| row.total > 0);
        let name = |row: &Row| format!("{} {}", row.test.name(), row.index + 1);
        let star = |starred: bool| if starred { "*" } else { "" }.to_owned();
        page.heading("Every row");
        match self.single() {
            Some(p_values) => page.table(
                &["Test", "p", "Below 0.01"],
                rows.map(|row| {
                    let p = p_values.of(row.test).map(|all| all[row.index]);
                    [name(row), decimals(p), star(row.passed == 0)]
                }),
            ),
            None => page.table(
                &[
                    "Test",
                    "P-values by tenth",
                    "Uniformity p",
                    "Passed",
                    "Flagged",
                ],
                rows.map(|row| {
                    let bins = row.bins.map(|count| count.to_string()).join(" ");
                    let passed = format!("{}/{}", row.passed, row.total);
                    [
                        name(row),
                        bins,
                        decimals(row.uniformity),
                        passed,
                        star(row.flagged),
                    ]
                }),
            ),
        };
        page
    }

    fn passed(&self) -> bool {
        !self.rows.iter().any(|row| row.failed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sequence_may_start_inside_a_byte() {
        let mut options = capture::Options::default();
        let packed = Capture::parse(&[0xc1, 0x02], &options, true).unwrap();
        assert_eq!(sequence(&packed, 6, 3), [false, true, false]);
        options.bits = Some(3);
        let narrow = Capture::parse(&[5, 1], &options, true).unwrap();
        assert_eq!(sequence(&narrow, 1, 9), [false, true, false, false, true]);
    }
}
