//! Where a store is.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hybrid_kem::NodeId;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use url::Url;

use crate::host;

/// The parameters that are passed on. The driver would log any other, with its value.
const PARAMETERS: [&str; 12] = [
    "application_name",
    "dbname",
    "host",
    "hostaddr",
    "options",
    "password",
    "port",
    "sslcert",
    "sslkey",
    "sslmode",
    "sslrootcert",
    "user",
];

/// Displayed without any password.
#[derive(Clone, PartialEq)]
pub(crate) enum Location {
    Sqlite(PathBuf),
    Postgres(Url),
}

impl Location {
    /// What the `store` setting means in a configuration that lies in `folder`.
    pub(crate) fn of(setting: Option<&str>, folder: &Path, id: NodeId) -> Result<Self> {
        let Some(setting) = setting else {
            // systemd separates several directories with colons.
            let state = std::env::var_os("STATE_DIRECTORY").filter(|it| !it.is_empty());
            let state = state.and_then(|it| std::env::split_paths(&it).next());
            let folder = state.as_deref().unwrap_or(folder);
            return Ok(Self::Sqlite(folder.join(format!("{id}.sqlite"))));
        };
        // libpq's `host=db password=...` must not become a file's name, which errors show.
        if !setting.contains("://")
            && !setting.contains("password=")
            && !setting.starts_with("postgres:")
        {
            ensure!(!setting.is_empty(), "`store` is empty");
            return Ok(Self::Sqlite(folder.join(setting)));
        }
        let url = Url::parse(setting).ok();
        let mut url = (url.filter(|url| {
            matches!(url.scheme(), "postgres" | "postgresql") && url.has_authority()
        }))
        .context("`store` is the name of a SQLite file, or a postgres:// address")?;
        ensure!(
            url.query_pairs().all(|it| PARAMETERS.contains(&&*it.0)),
            "`store` takes no parameters but {}",
            PARAMETERS.join(", ")
        );
        let option = |names: &[&str]| {
            let mut pairs = url.query_pairs().filter(|it| names.contains(&&*it.0));
            pairs.next().map(|it| it.1.into_owned())
        };
        let server = option(&["host", "hostaddr"]).or(url.host_str().map(str::to_owned));
        let is_local = |it: &str| it.starts_with('/') || it.starts_with("%2F");
        let is_remote = server.is_some_and(|it| !is_local(&it) && !host::is_loopback(&it));
        // PostgreSQL's own default lets anyone on the path turn encryption off.
        if is_remote && option(&["sslmode"]).is_none() {
            url.query_pairs_mut().append_pair("sslmode", "verify-full");
        }
        Ok(Self::Postgres(url))
    }

    pub(super) fn url(&self) -> Result<Url> {
        match self {
            Self::Postgres(url) => Ok(url.clone()),
            Self::Sqlite(path) => {
                // SQLite gives a meaning of its own to names such as `:memory:`.
                let path = std::path::absolute(path)?;
                let path = percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
                Ok(format!("sqlite:{path}").parse()?)
            }
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(path) => path.display().fmt(f),
            Self::Postgres(url) => {
                let host = url.host_str().unwrap_or_default();
                write!(f, "postgres://{host}{}", url.path())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_in_a_form_that_is_not_taken_is_refused_unseen() {
        for setting in [
            "postgres://db/fleet?sslpassword=secret",
            "host=db password=secret",
            "postgres:u:secret@db/fleet",
        ] {
            let refusal = Location::of(Some(setting), "".as_ref(), 1.into())
                .err()
                .unwrap();
            assert!(!format!("{refusal:#}").contains("secret"));
        }
    }

    #[test]
    fn a_remote_server_is_verified_by_default_and_no_password_is_shown() {
        for (setting, verified) in [
            ("postgres://u:secret@db.example/fleet", true),
            ("postgres://u:secret@localhost/fleet?host=db.example", true),
            (
                "postgres://u@db.example/fleet?password=secret&sslmode=disable",
                false,
            ),
            ("postgres://u:secret@[::1]/fleet", false),
            ("postgres:///fleet?host=/run/postgresql", false),
        ] {
            let location = Location::of(Some(setting), "".as_ref(), 1.into()).unwrap();
            let url = location.url().unwrap();
            assert_eq!(url.as_str().contains("verify-full"), verified, "{setting}");
            assert!(!location.to_string().contains("secret"));
        }
    }
}
