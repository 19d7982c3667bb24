//! `pqlink policy`: what a rotation policy would do on recorded traffic, and how to tune it.

mod fit;
mod plot;
mod replay;
mod simulate;
mod trace;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use fa_kyber::Config;
use pqlink_gateway::policy::{self as settings, Settings};

use simulate::Extent;
use trace::Trace;

/// The longest settings file.
const MAX_SETTINGS_MIB: u64 = 1;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show what a policy would have done on recorded traffic
    Replay(replay::Args),
    /// Fit the volume threshold to recorded traffic, and print the policy as TOML
    Fit(fit::Args),
}

pub(crate) fn run(command: &Command) -> Result<ExitCode> {
    let outcome = match command {
        Command::Replay(args) => replay::run(args),
        Command::Fit(args) => fit::run(args),
    };
    // A reader such as `head` has seen all that it wants.
    let closed = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    match outcome {
        Err(error) if !error.downcast_ref().is_some_and(closed) => Err(error),
        _ => Ok(ExitCode::SUCCESS),
    }
}

#[derive(clap::Args)]
struct Input {
    /// A time column, byte columns and any error columns; `-` for standard input
    #[arg(value_name = "FILE.csv")]
    file: PathBuf,
    /// A preset (default, battery-sensor, gateway) or a TOML file of settings
    #[arg(long, value_name = "PRESET|FILE", default_value = "default")]
    policy: PathBuf,
    #[command(flatten)]
    options: trace::Options,
}

impl Input {
    fn open(&self) -> Result<(Config, Trace, Extent)> {
        let config = load(&self.policy)?.config(Config::DEFAULT)?;
        let read = || {
            let bytes: Box<dyn Read> = match self.file.to_str() {
                Some("-") => Box::new(io::stdin()),
                _ => Box::new(File::open(&self.file)?),
            };
            let trace = Trace::read(crate::text::decode(bytes), &self.options)?;
            Extent::of(&trace).map(|extent| (trace, extent))
        };
        let (trace, extent) =
            read().with_context(|| format!("cannot read {}", self.file.display()))?;
        for note in &trace.notes {
            eprintln!("{}", crate::keyfile::redact(note));
        }
        Ok((config, trace, extent))
    }
}

/// Reads the value of a `--policy` option: a preset's name, or else a TOML file.
pub(crate) fn load(preset_or_file: &Path) -> Result<Settings> {
    if let Some(preset) = preset_or_file.to_str().and_then(Settings::preset) {
        return Ok(preset);
    }
    let name = preset_or_file.display();
    let presets = settings::PRESETS.map(|preset| preset.0).join(", ");
    let file = File::open(preset_or_file).with_context(|| {
        format!("policy {name} is neither a preset ({presets}) nor a readable file")
    })?;
    let read = || {
        let text = pqlink_gateway::settings_text::read(file, MAX_SETTINGS_MIB)?;
        ensure!(!text.trim().is_empty(), "the file is empty");
        Settings::parse(&text)
    };
    read().with_context(|| format!("cannot load the policy in {name}"))
}
