//! Input, progress and output of `assess` and `sts`.

use std::fs::File;
use std::io::{ErrorKind, IsTerminal, Read, Write};
use std::path::Path;
use std::process::ExitCode;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::capture::{Capture, Options};
use crate::keyfile::redact;
use crate::report::{Destination, Page};

const MAX_FILE: usize = 1 << 30;
/// Enough to recognise a file's type, even a tar archive's.
const LEAST_READ: usize = 512;
/// So much text may be a banner, or too little to show what its digits are.
const MAX_UNCLEAR: usize = 1 << 20;

/// What a command wants of a capture.
#[derive(Clone, Copy)]
pub(super) enum Want {
    /// All the bits, which a byte holds eight of unless something says otherwise.
    Bits,
    /// At least this many samples, if there are so many.
    Samples(usize),
}

/// Reads a capture, and says on standard error how.
pub(super) fn load(path: &Path, options: &Options, want: Want) -> Result<Capture> {
    let read = || match path.to_str() {
        Some("-") => read(std::io::stdin().lock(), 0, options, want),
        _ => read(File::open(path)?, path.metadata()?.len(), options, want),
    };
    let capture = read().with_context(|| format!("cannot read {}", name(path)))?;
    eprintln!("{}", describe(path, &capture));
    for warning in &capture.warnings {
        eprintln!("warning: {}", redact(warning));
    }
    Ok(capture)
}

/// A device may never end, and may block, so this never asks for more than the samples need.
fn read(mut source: impl Read, size: u64, options: &Options, want: Want) -> Result<Capture> {
    let (samples, is_packed) = match want {
        Want::Bits => (usize::MAX, true),
        Want::Samples(samples) => (samples, false),
    };
    let (mut file, mut length) = (Vec::new(), binary_length(samples, options));
    loop {
        const TOO_LONG: &str = "it is over the limit of 1 GiB";
        ensure!(size.min(length as u64) <= MAX_FILE as u64, TOO_LONG);
        let more = length.min(MAX_FILE + 1) - file.len();
        file.try_reserve_exact(more.min(size as usize))
            .context(NO_MEMORY)?;
        let mut ended = source.by_ref().take(more as u64).read_to_end(&mut file)? < more;
        ensure!(file.len() <= MAX_FILE, TOO_LONG);
        let is_text = options.is_text(&file);
        if is_text && !ended {
            ended = !finish_line(&mut source, &mut file)?;
        }
        need_memory(file.len().saturating_mul(if is_text { 6 } else { 2 }))?;
        length = match Capture::parse(&file, options, is_packed) {
            Ok(capture) if !ended && capture.sample_count() < samples => {
                // Lines vary in length, so this stops short of where the rest should end.
                let each = file.len() as f64 / capture.sample_count() as f64;
                let rest = 0.9 * each * (samples - capture.sample_count()) as f64;
                file.len() + (rest as usize).clamp(1, 8 * file.len())
            }
            Err(_) if !ended && is_text && file.len() < MAX_UNCLEAR => 2 * file.len(),
            outcome => return outcome,
        };
    }
}

/// The bytes of so many samples in a binary file.
fn binary_length(samples: usize, options: &Options) -> usize {
    let (samples, word) = (samples.min(usize::MAX / 16), options.word.unwrap_or(1));
    let length = match options.packed {
        Some(_) => samples.div_ceil(8 / usize::from(options.bits.unwrap_or(1))),
        None if options.low_bits => samples * word,
        None => samples,
    };
    length.max(LEAST_READ).next_multiple_of(word)
}

/// Reads to the end of a line or, in a very long one, of a number. False at the end of the file.
fn finish_line(source: &mut impl Read, file: &mut Vec<u8>) -> Result<bool> {
    for count in 0..8192 {
        let last = match file[..] {
            [0xff, 0xfe, .., low, _] if file.len().is_multiple_of(2) => low,
            [0xff, 0xfe, ..] | [] => 0,
            [.., last] => last,
        };
        if b"\n\r".contains(&last) || (count > 4096 && b" ,".contains(&last)) {
            break;
        } else if source.by_ref().take(1).read_to_end(file)? == 0 {
            return Ok(false);
        }
    }
    Ok(true)
}

const NO_MEMORY: &str = "there is too little memory for this capture; use a shorter one";

/// Fails if the system would refuse so many bytes, since an allocation that fails later aborts.
pub(super) fn need_memory(bytes: usize) -> Result<()> {
    let mut room = Vec::<u8>::new();
    let outcome = room.try_reserve_exact(bytes.saturating_add(4 << 20));
    std::hint::black_box(&room);
    let megabytes = bytes.div_ceil(1_000_000);
    outcome
        .ok()
        .with_context(|| format!("{NO_MEMORY} (this needs {megabytes} MB more)"))
}

/// Starts the worker threads, which need memory too, and returns their number.
pub(super) fn start_threads() -> Result<usize> {
    let started = rayon::ThreadPoolBuilder::new().build_global();
    started.context("cannot start threads; there may be too little memory")?;
    // A thread's first allocation sets address space aside for it.
    Ok(rayon::broadcast(|_| std::hint::black_box(vec![0u8; 1])).len())
}

pub(super) fn name(path: &Path) -> String {
    match path.to_str() {
        Some("-") => "standard input".to_owned(),
        _ => path.to_string_lossy().replace(char::is_control, "\u{fffd}"),
    }
}

pub(super) fn describe(path: &Path, capture: &Capture) -> String {
    let size = match capture.bits {
        1 => format!("{} bits", capture.sample_count()),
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

#[cfg(test)]
mod tests {
    use rand_core::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn no_more_is_read_than_the_samples_need() {
        let mut noise = vec![0; 20_000];
        rand_chacha::ChaCha8Rng::seed_from_u64(0).fill_bytes(&mut noise);
        let lines =
            |count| String::from_iter(noise[..count].iter().map(|it| format!("adc {it}\n")));
        let text = lines(20_000);
        for (file, needed) in [(&noise[..], 5000), (text.as_bytes(), lines(5000).len())] {
            let mut rest = file;
            let capture = read(&mut rest, 0, &Options::default(), Want::Samples(5000)).unwrap();
            assert!(capture.samples().eq(noise[..5000].iter().copied()));
            assert_eq!(file.len() - rest.len(), needed);
        }
    }
}
