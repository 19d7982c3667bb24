//! The CPU time and peak memory of `pqlink entropy assess` and `sts`, as whole processes.

use std::io::Write;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use rand_chacha::ChaCha8Rng;
use rand_core::{Rng, SeedableRng};
use wait4::Wait4;

use super::Figures;
use crate::shell;

/// Adds the commands' figures to `figures`.
pub(super) fn measure(mut figures: Figures) -> Result<Figures> {
    let mut build = shell::cargo("build --locked --release --package pqlink --target-dir target");
    shell::run(&mut build)?;
    // `assess` gets a million 8-bit samples, and `sts` 100 sequences of a million bits.
    for (words, bytes) in [
        (&["assess"][..], 1_000_000),
        (&["sts", "--length", "1000000"], 12_500_000),
    ] {
        let (seconds, megabytes) = cost(words, bytes)?;
        let (tenfold_seconds, tenfold_megabytes) = cost(words, 10 * bytes)?;
        for (key, value) in [
            ("cpu_seconds", seconds),
            ("peak_mb", megabytes),
            ("tenfold_cpu_ratio", tenfold_seconds / seconds),
            ("tenfold_peak_mb", tenfold_megabytes),
        ] {
            figures.insert(format!("{}_{key}", words[0]), value);
        }
    }
    Ok(figures)
}

/// The user and system seconds of all threads, and the peak resident megabytes, of one run.
fn cost(words: &[&str], bytes: usize) -> Result<(f64, f64)> {
    // Written in pieces, because a child's peak memory starts from its parent's.
    let mut file = tempfile::NamedTempFile::new()?;
    let (mut rng, mut piece) = (ChaCha8Rng::seed_from_u64(0), [0; 50_000]);
    for _ in 0..bytes / piece.len() {
        rng.fill_bytes(&mut piece);
        file.write_all(&piece)?;
    }
    let mut command = Command::new(shell::root().join("target/release/pqlink"));
    command.arg("entropy").args(words).arg(file.path());
    let run = command.stdout(Stdio::null()).spawn()?.wait4()?;
    ensure!(
        run.status.success(),
        "{command:?} ended with {}",
        run.status
    );
    let seconds = (run.rusage.utime + run.rusage.stime).as_secs_f64();
    Ok((seconds, run.rusage.maxrss as f64 / 1e6))
}
