//! What an operator can see and change in a store, whether or not its gateways are running.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use hybrid_kem::NodeId;
use jiff::Timestamp;
use serde::Serialize;

use super::Location;
use super::database::{Database, create_private, node_id, values};
use super::members::LIFETIME;
use crate::spelled::{self, Spelled};

/// An operator's connection to a store.
pub struct Admin {
    database: Database,
    location: Location,
}

/// A device that has had a session, or has mail.
#[derive(Serialize)]
#[non_exhaustive]
pub struct DeviceEntry {
    /// Its id.
    #[serde(with = "spelled")]
    pub id: NodeId,
    /// Whether it has a session with a gateway that is running.
    pub up: bool,
    /// The name of the gateway of its last session.
    pub gateway: Option<String>,
    /// When it was last heard, to within a minute.
    pub last_seen: Option<Spelled<Timestamp>>,
    /// The serial of the credential that it last used.
    pub serial: Option<u32>,
    /// The downlinks that wait for it.
    pub waiting: u64,
}

/// A downlink that waits.
#[derive(Serialize)]
#[non_exhaustive]
pub struct MailEntry {
    /// The `id` that its result will have.
    pub id: i64,
    /// When it expires.
    pub expires: Option<Spelled<Timestamp>>,
    /// Whether any of it may have been sent.
    pub may_have_arrived: bool,
    /// Its correlation data, which JSON has in hex.
    #[serde(serialize_with = "hex")]
    pub correlation: Vec<u8>,
    /// Its bytes, which JSON has in hex.
    #[serde(serialize_with = "hex")]
    pub data: Vec<u8>,
}

impl Admin {
    /// Opens the store of the configuration at `path`. It reads no key.
    pub async fn open(path: &Path) -> Result<Self> {
        let location = crate::Settings::store_of(path)?;
        if let Location::Sqlite(file) = &location {
            ensure!(
                file.exists(),
                "there is no store in {location}. If the gateway runs under systemd, set \
                 STATE_DIRECTORY as that does"
            );
        }
        let database = Database::open(&location).await;
        let database = database.map_err(|error| anyhow::anyhow!("{error}"));
        Ok(Self {
            database: database.with_context(|| format!("cannot open {location}"))?,
            location,
        })
    }

    /// Every device, in order of id.
    pub async fn devices(&mut self) -> Result<Vec<DeviceEntry>> {
        let alive_since = self.database.now().await? - LIFETIME;
        let unseen = |id| DeviceEntry {
            id: node_id(id),
            up: false,
            gateway: None,
            last_seen: None,
            serial: None,
            waiting: 0,
        };
        let select = "SELECT id, up, gateway, gateways.seen_at, devices.seen_at, serial \
             FROM devices JOIN gateways ON name = gateway";
        let rows: Vec<(i64, i64, String, i64, i64, i64)> = self.database.rows(select, &[]).await?;
        let mut devices = BTreeMap::new();
        for (id, up, gateway, gateway_seen_at, seen_at, serial) in rows {
            let entry = DeviceEntry {
                up: up == 1 && gateway_seen_at > alive_since,
                gateway: Some(gateway),
                last_seen: time(seen_at),
                serial: serial.try_into().ok(),
                ..unseen(id)
            };
            devices.insert(entry.id, entry);
        }
        let count = "SELECT device, count(*) FROM downlinks WHERE expires_at > 0 GROUP BY device";
        for (id, waiting) in self.database.rows::<(i64, i64)>(count, &[]).await? {
            devices.entry(node_id(id)).or_insert(unseen(id)).waiting = waiting.cast_unsigned();
        }
        Ok(devices.into_values().collect())
    }

    /// The downlinks that wait for a device, in order.
    pub async fn mailbox(&mut self, id: NodeId) -> Result<Vec<MailEntry>> {
        let select = "SELECT seq, expires_at, flow, correlation, data FROM downlinks \
             WHERE device = $1 AND expires_at > 0 ORDER BY seq";
        let rows = self.database.rows(select, &values![id]).await?.into_iter();
        let entry = |(id, expires_at, flow, correlation, data): (_, _, i64, _, _)| MailEntry {
            id,
            expires: time(expires_at),
            may_have_arrived: flow != 0,
            correlation,
            data,
        };
        Ok(rows.map(entry).collect())
    }

    /// Ends the downlinks that wait for a device, and returns their number. A gateway gives each its
    /// result.
    pub async fn purge(&mut self, id: NodeId) -> Result<u64> {
        self.database.lock().await?;
        let purge = "UPDATE downlinks SET expires_at = 0 WHERE device = $1 AND expires_at > 0";
        let count = self.database.run(purge, &values![id]).await?;
        (self
            .database
            .script("UPDATE store SET changes = changes + 1")
            .await)?;
        let tell = "UPDATE devices SET purged = (SELECT changes FROM store) WHERE id = $1";
        self.database.run(tell, &values![id]).await?;
        self.database.script("COMMIT").await?;
        Ok(count)
    }

    /// Copies a SQLite store, as it is at one moment, to a file that does not exist yet.
    pub async fn back_up(&mut self, to: &Path) -> Result<()> {
        if let Location::Postgres(_) = self.location {
            bail!("back a PostgreSQL store up with pg_dump");
        }
        let failed = || format!("cannot write {}", to.display());
        let path = std::path::absolute(to).with_context(failed)?;
        let name = path.to_str().with_context(failed)?;
        create_private(to).with_context(failed)?;
        let copied = self.database.run("VACUUM INTO $1", &values![name]).await;
        let synced = copied.and_then(|_| Ok(std::fs::File::open(to)?.sync_all()?));
        // Half a backup must not pass for a whole one.
        (synced.inspect_err(|_| _ = std::fs::remove_file(to))).with_context(failed)
    }

    /// Closes the connection in good order.
    pub async fn close(self) {
        self.database.close().await;
    }
}

fn time(millis: i64) -> Option<Spelled<Timestamp>> {
    Timestamp::from_second(millis / 1000).ok().map(Spelled)
}

fn hex<S: serde::Serializer>(bytes: &[u8], to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(&format_args!("{:x}", base16ct::HexDisplay(bytes)))
}
