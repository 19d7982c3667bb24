//! `pqlink gateway`.

mod admin;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use pqlink_gateway::signals::Reloads;
use pqlink_gateway::{Gateway, Settings, host};
use tracing::Level;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};

/// The lines that may wait for a slow reader of the log. Later ones are dropped, and counted.
const LOG_BACKLOG: usize = 16_384;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub(crate) struct Args {
    /// The configuration. SIGHUP reloads it, and every file that it names
    #[arg(value_name = "CONFIG.toml", required = true)]
    config: Option<PathBuf>,
    /// Check the configuration and its files, and stop
    #[arg(long)]
    check: bool,
    /// error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log: Level,
    /// Write each line of the log as a JSON object
    #[arg(long)]
    json: bool,
    #[command(subcommand)]
    admin: Option<admin::Command>,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    match (&args.admin, &args.config) {
        (Some(command), _) => crate::printed(host::runtime()?.block_on(admin::run(command))),
        (None, Some(config)) => serve(args, config),
        (None, None) => anyhow::bail!("give the configuration"),
    }
}

fn serve(args: &Args, config: &Path) -> Result<ExitCode> {
    let writer = NonBlockingBuilder::default().buffered_lines_limit(LOG_BACKLOG);
    let (mut writer, guard) = writer.finish(std::io::stderr());
    let _flush = Flush(Some(guard));
    let log = tracing_subscriber::fmt().with_writer(writer.clone());
    let log = log
        .log_internal_errors(false)
        .with_max_level(args.log)
        .with_target(false);
    match args.json {
        true => log.json().flatten_event(true).init(),
        false => log.init(),
    }
    if args.check {
        Settings::load(config)?;
        println!("{} is valid", config.display());
        return Ok(ExitCode::SUCCESS);
    }
    host::runtime()?.block_on(async {
        let reloads = Reloads::listen()?;
        let mut gateway = Gateway::start(Settings::load(config)?).await?;
        let lost = writer.error_counter();
        gateway.count_lost_log_lines(move || lost.dropped_lines() as u64);
        // Scripts wait for these lines, so they come at any level.
        let metrics = gateway
            .metrics_address()
            .map(|it| format!("metrics on http://{it}/metrics"));
        let ports = gateway
            .addresses()
            .into_iter()
            .map(|it| format!("listening on {it}"));
        for line in metrics.into_iter().chain(ports) {
            let line = match args.json {
                true => {
                    let now = jiff::Timestamp::now().to_string();
                    serde_json::json!({ "timestamp": now, "level": "INFO", "message": line })
                        .to_string()
                }
                false => line,
            };
            writer.write_all((line + "\n").as_bytes())?;
        }
        gateway.serve(reloads).await.map(|()| ExitCode::SUCCESS)
    })
}

/// Gives the log a moment to empty. The guard alone would report a full log on standard output, which
/// may be the same full pipe, and so never let the process end.
struct Flush(Option<WorkerGuard>);

impl Drop for Flush {
    fn drop(&mut self) {
        let (done, wait) = std::sync::mpsc::channel::<()>();
        let guard = self.0.take();
        std::thread::spawn(move || drop((guard, done)));
        _ = wait.recv_timeout(Duration::from_secs(2));
    }
}
