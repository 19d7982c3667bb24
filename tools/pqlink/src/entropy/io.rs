//! Input, progress and output of `assess` and `sts`.

use std::fs::File;
use std::io::{ErrorKind, IsTerminal, Read, Write};
use std::path::Path;
use std::process::ExitCode;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::capture::{Bytes, Capture, Options};
use crate::keyfile::redact;
use crate::report::{Destination, Page};

const MAX_FILE: u64 = 1 << 30;

/// Reads a capture, and says on standard error how.
pub(super) fn load(path: &Path, options: &Options, default: Bytes) -> Result<Capture> {
    let capture = read(path)
        .and_then(|file| Capture::parse(file, options, default))
        .with_context(|| format!("cannot read {}", name(path)))?;
    eprintln!("{}", describe(path, &capture));
    for warning in &capture.warnings {
        eprintln!("warning: {}", redact(warning));
    }
    Ok(capture)
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let fits = |size: u64| {
        ensure!(size <= MAX_FILE, "it is over the limit of 1 GiB");
        Ok(())
    };
    let mut bytes = Vec::new();
    if path == Path::new("-") {
        let input = std::io::stdin().lock();
        input.take(MAX_FILE + 1).read_to_end(&mut bytes)?;
    } else {
        let file = File::open(path)?;
        fits(file.metadata()?.len())?;
        file.take(MAX_FILE + 1).read_to_end(&mut bytes)?;
    }
    fits(bytes.len() as u64)?;
    Ok(bytes)
}

pub(super) fn name(path: &Path) -> String {
    match path.to_str() {
        Some("-") => "standard input".to_owned(),
        _ => path.to_string_lossy().replace(char::is_control, "\u{fffd}"),
    }
}

pub(super) fn describe(path: &Path, capture: &Capture) -> String {
    let size = match capture.bits {
        1 => format!("{} bits", capture.bit_count()),
        bits => format!("{} samples of {bits} bits", capture.sample_count()),
    };
    let reading = redact(&capture.reading);
    format!("Read {} as {reading}: {size}.", name(path))
}

/// Counts work on standard error, once it has taken long enough for anyone to wonder.
pub(super) struct Progress {
    unit: &'static str,
    due: Mutex<Instant>,
}

impl Progress {
    pub(super) fn new(unit: &'static str) -> Self {
        let due = Mutex::new(Instant::now() + Duration::from_secs(1));
        Self { unit, due }
    }

    pub(super) fn show(&self, done: usize, total: usize) {
        if let Ok(mut due) = self.due.lock()
            && Instant::now() >= *due
        {
            // On a terminal the next, longer line overwrites this one.
            let (end, pause) = match std::io::stderr().is_terminal() {
                true if done < total => ('\r', 100),
                _ => ('\n', 2000),
            };
            eprint!("{done} of {total} {} done{end}", self.unit);
            *due = Instant::now() + Duration::from_millis(pause);
        }
    }
}

/// Where the results go.
#[derive(clap::Args)]
pub(super) struct Output {
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
    /// Also draw the results in a self-contained page
    #[arg(long, value_name = "FILE.html", value_parser = Destination::parser())]
    report: Option<Destination>,
}

/// A command's results, in each form.
pub(super) trait Results {
    fn text(&self) -> String;
    fn json(&self) -> serde_json::Value;
    fn page(&self) -> Page;
    fn passed(&self) -> bool;
}

impl Output {
    pub(super) fn write(&self, results: &impl Results) -> Result<ExitCode> {
        let text = match self.json {
            true => format!("{:#}\n", results.json()),
            false => results.text(),
        };
        match std::io::stdout().write_all(text.as_bytes()) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
            other => other?,
        }
        if let Some(report) = &self.report {
            report.save(&results.page())?;
        }
        Ok(ExitCode::from(u8::from(!results.passed())))
    }
}

/// Aligns a table for the terminal.
pub(super) fn table(header: &[&str], rows: Vec<Vec<String>>) -> String {
    let header = header.iter().map(|&cell| cell.to_owned()).collect();
    let rows: Vec<Vec<String>> = [header].into_iter().chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].len()).fold(0, usize::max);
    let widths: Vec<_> = (0..rows[0].len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths);
        let line: String = cells
            .map(|(cell, width)| format!("{cell:width$}  "))
            .collect();
        line.trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}
