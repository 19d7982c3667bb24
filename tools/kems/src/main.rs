//! Compares ML-KEM, X-Wing, elliptic curves and RSA on the machine that runs it. `docs/internals/kems.md`
//! gives the method.

mod chart;
mod measure;
mod memory;
mod schemes;
mod tables;

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Parser;

const CSV_MARK: &str = "scheme,generate_runs,";

/// Times key generation, encapsulation and decapsulation, and measures sizes and peak memory.
#[derive(Parser)]
struct Options {
    /// How often to time each operation. RSA makes one key for every 50 runs.
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    runs: u32,
    /// Also write the figures as CSV.
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// Also draw them as SVG.
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

fn main() -> Result<()> {
    let options = Options::parse();
    // A bad path should not cost a whole measurement.
    let csv = options
        .csv
        .map(|path| create(&path, CSV_MARK))
        .transpose()?;
    let chart = options
        .chart
        .map(|path| create(&path, chart::TITLE))
        .transpose()?;
    if cfg!(debug_assertions) {
        eprintln!("warning: these figures mean nothing unless built with --release");
    }

    let rows = measure::run(schemes::all(), options.runs)?;
    if let Some(mut file) = csv {
        file.write_all(tables::csv(&rows).as_bytes())?;
    }
    if let Some(mut file) = chart {
        file.write_all(chart::svg(&rows)?.as_bytes())?;
    }
    Ok(std::io::stdout().write_all(tables::text(&rows).as_bytes())?)
}

/// Opens an output. A file that is there is replaced only if `mark` shows that this program wrote it.
fn create(path: &Path, mark: &str) -> Result<File> {
    if path.is_file() {
        let mut head = Vec::new();
        File::open(path)?.take(1 << 16).read_to_end(&mut head)?;
        let ours = head.is_empty() || String::from_utf8_lossy(&head).contains(mark);
        ensure!(
            ours,
            "{} exists and is not an earlier result",
            path.display()
        );
    }
    File::create(path).with_context(|| format!("cannot write {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_scheme_agrees_with_itself_and_reaches_every_output() {
        let rows = measure::run(schemes::all(), 2).unwrap();
        let (text, csv) = (tables::text(&rows), tables::csv(&rows));
        let chart = chart::svg(&rows).unwrap();
        for row in &rows {
            assert!(text.contains(row.label) && chart.contains(row.label));
            assert!(row.times.iter().all(|time| time.mean > 0.0) && row.peak.stack > 0);
        }
        assert!(!chart.contains("NaN") && !chart.contains("inf"));
        let widths = Vec::from_iter(csv.lines().map(|line| line.split(',').count()));
        assert_eq!(widths, [16; 13]);

        let path = std::env::temp_dir().join(format!("kems-{}", std::process::id()));
        for (contents, own, other) in [
            (&csv, CSV_MARK, chart::TITLE),
            (&chart, chart::TITLE, CSV_MARK),
        ] {
            std::fs::write(&path, contents).unwrap();
            assert!(create(&path, other).is_err() && create(&path, own).is_ok());
        }
        std::fs::remove_file(path).unwrap();

        let row = |key| rows.iter().find(|row| row.key == key).unwrap();
        let (usual, small, rsa) = (row("mlkem768"), row("mlkem768_small"), row("rsa2048"));
        assert!(small.peak.stack < usual.peak.stack && small.peak.heap == 0);
        assert!(rsa.peak.heap > 256 && rsa.key_in_memory > 512);
        assert_eq!(rsa.times.map(|time| time.runs), [1, 2, 2]);
    }
}
