//! The `pqlink` command.
//!
//! Results go to standard output; progress and warnings to standard error. The exit status is 0
//! when done, 1 when the thing tested failed, and 2 for bad usage or input.

mod entropy;
#[allow(dead_code)]
mod policy;
mod report;
#[allow(dead_code)]
mod text;

use std::process::ExitCode;

use clap::Parser;

/// A post-quantum secure link for firmware, and the tools around it.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Qualify a noise source
    #[command(subcommand)]
    Entropy(entropy::Command),
}

/// A command returns `ExitCode::FAILURE` when the thing it tests fails, and an error for bad input.
fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Entropy(command) => entropy::run(command),
    }
}

fn main() -> ExitCode {
    run(Command::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}
