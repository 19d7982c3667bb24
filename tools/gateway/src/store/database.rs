//! One connection, and the little in which SQLite's and PostgreSQL's dialects differ.

use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use hybrid_kem::NodeId;
use sqlx::any::{AnyArguments, AnyConnectOptions, AnyRow};
use sqlx::{AnyConnection, Arguments, ConnectOptions, Executor, FromRow};

use super::Location;

const VERSION: i64 = 1;
/// The most rows in one statement. Only powers of two are used, so that few are ever prepared.
const MAX_ROWS: usize = 128;

pub(super) struct Database {
    connection: AnyConnection,
    is_postgres: bool,
}

/// A statement's parameter. No column is ever NULL.
#[derive(Clone, Copy)]
pub(super) enum Value<'a> {
    Number(i64),
    Text(&'a str),
    Bytes(&'a [u8]),
}

/// An array of [`Value`]s.
macro_rules! values {
    ($($value:expr),* $(,)?) => { [$($crate::store::database::Value::from($value)),*] };
}
pub(super) use values;

/// A tuple that a row is read as.
pub(super) trait Row: for<'r> FromRow<'r, AnyRow> {}
impl<T: for<'r> FromRow<'r, AnyRow>> Row for T {}

impl Database {
    /// Connects, and makes the tables if there are none.
    pub(super) async fn open(location: &Location) -> Result<Self> {
        if let Location::Sqlite(path) = location
            && !path.exists()
        {
            // Another gateway in the folder may be quicker.
            create_private(path).or_else(|error| path.exists().then_some(()).ok_or(error))?;
        }
        sqlx::any::install_default_drivers();
        let options = AnyConnectOptions::from_url(&location.url()?)?;
        let mut database = Self {
            connection: options.disable_statement_logging().connect().await?,
            is_postgres: matches!(location, Location::Postgres(_)),
        };
        // A commit must be on the disk before anything is acknowledged. The timeout frees the lock of
        // a gateway whose host has died in mid-transaction.
        let session = database.dialect(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; \
             PRAGMA journal_size_limit = 67108864",
            "SET synchronous_commit = on; SET idle_in_transaction_session_timeout = '5s'",
        );
        database.script(session).await?;
        database.migrate().await?;
        Ok(database)
    }

    fn dialect<T>(&self, sqlite: T, postgres: T) -> T {
        if self.is_postgres { postgres } else { sqlite }
    }

    async fn migrate(&mut self) -> Result<()> {
        let begin = "BEGIN; SELECT pg_advisory_xact_lock(1886481518)";
        self.script(self.dialect("BEGIN IMMEDIATE", begin)).await?;
        let tables = self.dialect(
            "SELECT count(*) FROM sqlite_schema WHERE name = 'store'",
            "SELECT count(*) FROM pg_tables \
             WHERE tablename = 'store' AND schemaname = current_schema()",
        );
        if self.row::<(i64,)>(tables, &[]).await? == (0,) {
            let schema = include_str!("schema.sql").replace("BLOB", self.dialect("BLOB", "BYTEA"));
            self.script(&schema).await?;
            let id = format!("{:016x}", getrandom::u64()?);
            let insert = "INSERT INTO store (version, id) VALUES ($1, $2)";
            self.run(insert, &values![VERSION, &id]).await?;
        }
        let (version,): (i64,) = self.row("SELECT version FROM store", &[]).await?;
        ensure!(
            version == VERSION,
            "it has version {version}, and this program reads version {VERSION}"
        );
        self.script("COMMIT").await
    }

    /// Begins a transaction that excludes every other writer, and returns the time.
    pub(super) async fn lock(&mut self) -> Result<i64> {
        let begin = self.dialect("BEGIN IMMEDIATE", "BEGIN; SELECT 1 FROM store FOR UPDATE");
        self.script(begin).await?;
        self.now().await
    }

    /// Unix milliseconds on the one clock that all gateways share.
    pub(super) async fn now(&mut self) -> Result<i64> {
        let now = self.dialect(
            "SELECT CAST(unixepoch('subsec') * 1000 AS INTEGER)",
            "SELECT CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)",
        );
        Ok(self.row::<(i64,)>(now, &[]).await?.0)
    }

    /// Returns the connection if it is worth keeping after an error. SQLite's is, because a full
    /// disk has no room for the files that a new one needs.
    pub(super) async fn recover(mut self) -> Option<Self> {
        if self.is_postgres {
            return None;
        }
        // This fails if the error has already ended the transaction.
        _ = self.script("ROLLBACK").await;
        Some(self)
    }

    pub(super) async fn close(self) {
        _ = sqlx::Connection::close(self.connection).await;
    }

    pub(super) async fn script(&mut self, sql: &str) -> Result<()> {
        self.connection.execute(sql).await?;
        Ok(())
    }

    /// Returns the number of rows that were changed.
    pub(super) async fn run(&mut self, sql: &str, values: &[Value<'_>]) -> Result<u64> {
        let query = sqlx::query_with(sql, arguments(values)?);
        Ok(query.execute(&mut self.connection).await?.rows_affected())
    }

    pub(super) async fn rows<T: Row>(&mut self, sql: &str, values: &[Value<'_>]) -> Result<Vec<T>> {
        let query = sqlx::query_with(sql, arguments(values)?);
        let rows = query.fetch_all(&mut self.connection).await?;
        Ok(rows.iter().map(T::from_row).collect::<Result<_, _>>()?)
    }

    pub(super) async fn row<T: Row>(&mut self, sql: &str, values: &[Value<'_>]) -> Result<T> {
        let row = self.rows(sql, values).await?.pop();
        row.context("a row is missing from the store")
    }

    /// As [`rows`](Self::rows), with a list of tuples in place of the statement's `{}`.
    pub(super) async fn rows_for<T: Row, const N: usize>(
        &mut self,
        sql: &str,
        mut tuples: &[[Value<'_>; N]],
    ) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        while let Some(log) = tuples.len().min(MAX_ROWS).checked_ilog2() {
            let values = tuples.split_off(..1 << log).unwrap_or_default();
            let mut list = String::new();
            for index in 0..values.len() * N {
                list += match index % N {
                    0 if index == 0 => "(",
                    0 => "),(",
                    _ => ",",
                };
                // SQLite looks a numbered parameter up in time that grows with their count.
                match self.is_postgres {
                    true => write!(list, "${}", index + 1)?,
                    false => list.push('?'),
                }
            }
            let sql = sql.replace("{}", &(list + ")"));
            rows.extend(self.rows(&sql, values.as_flattened()).await?);
        }
        Ok(rows)
    }

    /// As [`rows_for`](Self::rows_for), for a statement that returns nothing.
    pub(super) async fn run_for<const N: usize>(
        &mut self,
        sql: &str,
        tuples: &[[Value<'_>; N]],
    ) -> Result<()> {
        self.rows_for::<(), N>(sql, tuples).await.map(drop)
    }
}

/// Makes an empty file that only its owner can read, since a store holds the devices' data.
pub(super) fn create_private(path: &Path) -> std::io::Result<()> {
    let mut options = std::fs::File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create_new(true).open(path).map(drop)
}

fn arguments<'a>(values: &[Value<'a>]) -> Result<AnyArguments<'a>> {
    let mut arguments = AnyArguments::default();
    for &value in values {
        match value {
            Value::Number(number) => arguments.add(number),
            Value::Text(text) => arguments.add(text),
            Value::Bytes(bytes) => arguments.add(bytes),
        }
        .map_err(sqlx::Error::Encode)?;
    }
    Ok(arguments)
}

pub(super) fn node_id(column: i64) -> NodeId {
    column.cast_unsigned().into()
}

macro_rules! conversions {
    ($($type:ty => |$it:ident| $value:expr,)*) => {$(
        impl<'a> From<$type> for Value<'a> {
            fn from($it: $type) -> Self {
                $value
            }
        }
    )*};
}

conversions! {
    i64 => |it| Self::Number(it),
    u64 => |it| Self::Number(it.cast_signed()),
    u32 => |it| Self::Number(it.into()),
    bool => |it| Self::Number(it.into()),
    NodeId => |it| u64::from(it).into(),
    &'a str => |it| Self::Text(it),
    &'a String => |it| Self::Text(it),
    &'a [u8] => |it| Self::Bytes(it),
    &'a Vec<u8> => |it| Self::Bytes(it),
}
