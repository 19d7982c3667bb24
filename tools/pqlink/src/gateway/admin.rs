//! `pqlink gateway devices`, `mailbox`, `purge` and `backup`.

use std::fmt::Display;
use std::io::{BufWriter, Write};
use std::path::PathBuf;

use anyhow::Result;
use hybrid_kem::NodeId;
use pqlink_gateway::{Admin, DeviceEntry, MailEntry};
use serde::Serialize;

/// How many of a downlink's bytes the table shows.
const PREVIEW_LEN: usize = 40;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List the devices in the store: when each was last seen, its serial and its waiting mail
    Devices(Target),
    /// Show the downlinks that wait for a device
    Mailbox(Mailbox),
    /// End the downlinks that wait for a device, each with the result `expired`
    Purge(Mailbox),
    /// Copy a SQLite store to a new file, while its gateways run
    Backup {
        /// The gateway's configuration
        #[arg(value_name = "CONFIG.toml")]
        config: PathBuf,
        /// The copy
        file: PathBuf,
    },
}

#[derive(clap::Args)]
pub(super) struct Target {
    /// The gateway's configuration
    #[arg(value_name = "CONFIG.toml")]
    config: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub(super) struct Mailbox {
    #[command(flatten)]
    target: Target,
    /// The device
    #[arg(value_parser = crate::ca::parse_id)]
    id: NodeId,
}

pub(super) async fn run(command: &Command) -> Result<()> {
    let (Command::Devices(Target { config, .. })
    | Command::Mailbox(Mailbox {
        target: Target { config, .. },
        ..
    })
    | Command::Purge(Mailbox {
        target: Target { config, .. },
        ..
    })
    | Command::Backup { config, .. }) = command;
    let mut admin = Admin::open(config).await?;
    match command {
        Command::Devices(target) => target.print(admin.devices().await?, |it| device_table(it))?,
        Command::Mailbox(Mailbox { target, id }) => {
            target.print(admin.mailbox(*id).await?, |it| mail_table(it))?;
        }
        Command::Purge(Mailbox { target, id }) => {
            let count = admin.purge(*id).await?;
            let line = |_: &_| vec![format!("purged {count} downlinks for {id}")];
            target.print(serde_json::json!({ "purged": count }), line)?;
        }
        Command::Backup { file, .. } => {
            admin.back_up(file).await?;
            eprintln!("wrote {}", file.display());
        }
    }
    admin.close().await;
    Ok(())
}

impl Target {
    fn print<T: Serialize>(&self, value: T, table: impl Fn(&T) -> Vec<String>) -> Result<()> {
        let lines = match self.json {
            true => vec![serde_json::to_string_pretty(&value)?],
            false => table(&value),
        };
        let mut out = BufWriter::new(std::io::stdout().lock());
        lines.iter().try_for_each(|line| writeln!(out, "{line}"))?;
        Ok(out.flush()?)
    }
}

fn or_dash(value: Option<impl Display>) -> String {
    value.map_or("-".into(), |it| it.to_string())
}

fn device_table(devices: &[DeviceEntry]) -> Vec<String> {
    let header = ["ID", "STATE", "LAST SEEN", "SERIAL", "WAITING", "GATEWAY"].map(String::from);
    let rows = devices.iter().map(|it| {
        [
            it.id.to_string(),
            if it.up { "up" } else { "down" }.into(),
            or_dash(it.last_seen.map(|time| time.0)),
            or_dash(it.serial),
            it.waiting.to_string(),
            or_dash(it.gateway.as_ref().map(|name| name.escape_debug())),
        ]
    });
    let line = |[id, state, seen, serial, waiting, gateway]: [String; 6]| {
        format!("{id:16}  {state:5}  {seen:20}  {serial:>6}  {waiting:>7}  {gateway}")
    };
    [header].into_iter().chain(rows).map(line).collect()
}

fn mail_table(mail: &[MailEntry]) -> Vec<String> {
    let header = ["ID", "EXPIRES", "SENT", "BYTES", "BEGINS WITH"].map(String::from);
    let rows = mail.iter().map(|it| {
        [
            it.id.to_string(),
            or_dash(it.expires.map(|time| time.0)),
            if it.may_have_arrived { "maybe" } else { "no" }.into(),
            it.data.len().to_string(),
            it.data[..it.data.len().min(PREVIEW_LEN)]
                .escape_ascii()
                .to_string(),
        ]
    });
    let line = |[id, expires, sent, len, start]: [String; 5]| {
        format!("{id:>10}  {expires:20}  {sent:5}  {len:>5}  {start}")
    };
    [header].into_iter().chain(rows).map(line).collect()
}
