//! `pqlink entropy`: qualifying a noise source, and serving its entropy.

mod assess;
pub(crate) mod capture;
mod certs;
mod claim;
mod fetch;
mod io;
mod service;
mod sts;

use std::process::ExitCode;

/// The `entropy` subcommands.
#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Estimate the min-entropy of raw noise (SP 800-90B) and print the claim for firmware
    Assess(assess::Args),
    /// Run the fifteen statistical tests of SP 800-22 on one sequence or many
    Sts(sts::Args),
    /// Serve health-tested random bytes inside the link, over HTTPS or over DTLS
    Serve(Box<service::Args>),
    /// Draw random bytes from `pqlink entropy serve` inside the link, as a device does
    Fetch(Box<fetch::Args>),
    /// Make test certificates for `pqlink entropy serve`
    Certs(certs::Args),
}

pub(crate) fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Assess(args) => assess::run(&args),
        Command::Sts(args) => sts::run(&args),
        Command::Serve(args) => service::run(&args),
        Command::Fetch(args) => fetch::run(&args),
        Command::Certs(args) => certs::run(&args),
    }
}
