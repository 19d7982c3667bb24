//! `pqlink entropy`: qualifying a noise source.

mod assess;
pub(crate) mod capture;
mod claim;
mod io;
mod sts;

use std::process::ExitCode;

/// The `entropy` subcommands.
#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Estimate the min-entropy of raw noise (SP 800-90B) and print the claim for firmware
    Assess(assess::Args),
    /// Run the fifteen statistical tests of SP 800-22 on one sequence or many
    Sts(sts::Args),
}

pub(crate) fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Assess(args) => assess::run(&args),
        Command::Sts(args) => sts::run(&args),
    }
}
