//! `pqlink gateway`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use pqlink_gateway::signals::Reloads;
use pqlink_gateway::{Gateway, Settings, host};
use tracing::Level;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The configuration. SIGHUP reloads it, and every file that it names
    #[arg(value_name = "CONFIG.toml")]
    config: PathBuf,
    /// Check the configuration and its files, and stop
    #[arg(long)]
    check: bool,
    /// error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log: Level,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let log = tracing_subscriber::fmt().with_writer(std::io::stderr);
    // Reporting a log that cannot be written would panic, on the same closed stream.
    log.log_internal_errors(false)
        .with_max_level(args.log)
        .with_target(false)
        .init();
    if args.check {
        Settings::load(&args.config)?;
        println!("{} is valid", args.config.display());
        return Ok(ExitCode::SUCCESS);
    }
    host::runtime()?.block_on(async {
        let reloads = Reloads::listen()?;
        let gateway = Gateway::start(Settings::load(&args.config)?).await?;
        if let Some(address) = gateway.metrics_address() {
            eprintln!("metrics on http://{address}/metrics");
        }
        for address in gateway.addresses() {
            eprintln!("listening on {address}");
        }
        gateway.serve(reloads).await.map(|()| ExitCode::SUCCESS)
    })
}
