//! The configuration file as it is written. `docs/reference/gateway.md` is its reference.

use std::net::SocketAddr;
use std::num::{NonZeroU32, NonZeroUsize};
use std::ops::Range;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, ensure};
use hybrid_kem::{Medium, Suite};
use serde::Deserialize;
use toml::Spanned;

use crate::policy;
use crate::service::mqtt::Version;
use crate::spelled::{Id, Spelled};

/// A value that is written as a string, and where it stands.
pub(crate) type Word<T> = Spanned<Spelled<T>>;
pub(crate) type Name = Spanned<PathBuf>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct File {
    pub(crate) version: Option<Spanned<u8>>,
    pub(crate) id: Spanned<Id>,
    pub(crate) bind: Option<Word<Bind>>,
    pub(crate) medium: Option<Word<Medium>>,
    #[serde(default)]
    pub(crate) port: Vec<Port>,
    pub(crate) metrics: Option<Word<Bind>>,
    pub(crate) store: Option<Spanned<String>>,
    pub(crate) mtu: Option<Spanned<u16>>,
    pub(crate) retry_interval: Option<Word<Span>>,
    pub(crate) idle_probe: Option<Word<Span>>,
    pub(crate) soft_key_age: Option<Word<Span>>,
    pub(crate) hard_key_age: Option<Word<Span>>,
    pub(crate) session_age: Option<Word<Span>>,
    pub(crate) roaming: Option<bool>,
    pub(crate) max_peers: Option<Spanned<NonZeroU32>>,
    pub(crate) max_handshakes: Option<NonZeroU32>,
    pub(crate) max_backlog: Option<Spanned<NonZeroUsize>>,
    pub(crate) workers: Option<NonZeroUsize>,
    #[serde(default)]
    pub(crate) issuer: Vec<Issuer>,
    #[serde(default)]
    pub(crate) fleet: Vec<Fleet>,
    #[serde(default)]
    pub(crate) peer: Vec<Peer>,
    pub(crate) policy: Option<Spanned<policy::Settings>>,
    #[serde(default)]
    pub(crate) mailbox: MailboxLimits,
    pub(crate) updates: Option<Spanned<Updates>>,
    pub(crate) udp: Option<Spanned<Udp>>,
    pub(crate) mqtt: Option<Spanned<Mqtt>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Port {
    pub(crate) bind: Word<Bind>,
    pub(crate) medium: Option<Word<Medium>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Issuer {
    pub(crate) public_key: Name,
    /// Required, so that a forgotten line cannot let a stolen device back in.
    pub(crate) revocations: Name,
    pub(crate) credentials: Option<Name>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Updates {
    pub(crate) folder: PathBuf,
    pub(crate) ids: Option<Vec<Id>>,
    pub(crate) percent: Option<f64>,
    #[serde(default)]
    pub(crate) rollout: Vec<Rollout>,
}

/// Another audience, for one file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Rollout {
    pub(crate) file: PathBuf,
    pub(crate) ids: Option<Vec<Id>>,
    pub(crate) percent: Option<f64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Fleet {
    pub(crate) suite: Word<Suite>,
    pub(crate) root_file: Name,
    pub(crate) key: Name,
    pub(crate) credential: Name,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Peer {
    pub(crate) id: Spanned<Id>,
    pub(crate) suite: Word<Suite>,
    pub(crate) psk_file: Option<Name>,
    pub(crate) root_file: Option<Name>,
    pub(crate) key: Option<Name>,
    pub(crate) peer_key: Option<Name>,
    #[serde(default)]
    pub(crate) private_root: bool,
    #[serde(default)]
    pub(crate) recovery: bool,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Udp {
    pub(crate) service: Spelled<Bind>,
    pub(crate) bind: Option<Spelled<Bind>>,
    #[serde(default)]
    pub(crate) transparent: bool,
    #[serde(default)]
    pub(crate) messages: bool,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Mqtt {
    pub(crate) broker: Spelled<Address>,
    pub(crate) version: Option<Spelled<Version>>,
    pub(crate) prefix: Option<Spelled<Prefix>>,
    pub(crate) client_id: Option<String>,
    pub(crate) username: Option<String>,
    pub(crate) password_file: Option<PathBuf>,
    pub(crate) ca_file: Option<PathBuf>,
    pub(crate) cert_file: Option<PathBuf>,
    pub(crate) key_file: Option<PathBuf>,
    pub(crate) qos: Option<u8>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct MailboxLimits {
    pub(crate) enabled: bool,
    #[serde(deserialize_with = "span")]
    pub(crate) expiry: Duration,
    #[serde(deserialize_with = "span")]
    pub(crate) max_expiry: Duration,
    pub(crate) max_size: usize,
    pub(crate) max_per_device: u32,
    pub(crate) max_total: u32,
}

impl Default for MailboxLimits {
    fn default() -> Self {
        const DAY: Duration = Duration::from_secs(24 * 3600);
        Self {
            enabled: true,
            expiry: DAY,
            max_expiry: 49 * DAY,
            max_size: crate::host::MAX_UPLINK,
            max_per_device: 1000,
            max_total: 1_000_000,
        }
    }
}

fn span<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
    crate::spelled::deserialize(from).map(|Span(span)| span)
}

/// An IP address and a port.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Bind(pub(crate) SocketAddr);

/// A broker's.
#[derive(Clone, PartialEq)]
pub(crate) struct Address {
    pub(crate) scheme: Option<Scheme>,
    pub(crate) host: String,
    pub(crate) port: u16,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scheme {
    Plain,
    Tls,
}

/// The topic levels before a device's id.
#[derive(Clone, PartialEq)]
pub(crate) struct Prefix(pub(crate) String);

#[derive(Clone, Copy)]
pub(crate) struct Span(pub(crate) Duration);

impl File {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        // The parser's own report would copy the line, and any secret put there, into the log.
        let file: Self = toml::from_str(text).map_err(|error| {
            let message = anyhow!("{}", error.message().trim().replace(char::is_control, " "));
            match error.span() {
                Some(span) => message.context(line(text, span)),
                None => message,
            }
        })?;
        match &file.version {
            Some(version) if *version.get_ref() != 1 => {
                Err(anyhow!("this program reads version 1").context(line(text, version.span())))
            }
            _ => Ok(file),
        }
    }
}

pub(crate) fn line(text: &str, span: Range<usize>) -> String {
    let breaks = text.bytes().take(span.start).filter(|&byte| byte == b'\n');
    format!("line {}", 1 + breaks.count())
}

impl FromStr for Bind {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let address = text.replacen("localhost:", "127.0.0.1:", 1).parse().ok();
        address
            .map(Self)
            .context("expected an IP address and a port, like \"0.0.0.0:4433\" or \"[::1]:4433\"")
    }
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (scheme, default_port, text) = match text.split_once("://") {
            Some(("mqtt", rest)) => (Some(Scheme::Plain), 1883, rest.trim_end_matches('/')),
            Some(("mqtts", rest)) => (Some(Scheme::Tls), 8883, rest.trim_end_matches('/')),
            _ => (None, 1883, text),
        };
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !text.ends_with(']') => (host, port.parse().ok()),
            _ => (text, Some(default_port)),
        };
        let plain = !host.is_empty() && !host.contains(['/', '@', ' ']);
        let port = port
            .filter(|_| plain)
            .context("expected \"HOST:PORT\", which may follow mqtt:// or, for TLS, mqtts://")?;
        Ok(Self {
            scheme,
            host: host.trim_matches(['[', ']']).into(),
            port,
        })
    }
}

impl FromStr for Prefix {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let prefix = text.trim_end_matches('/');
        let special = |c: char| c.is_control() || "+#$".contains(c);
        ensure!(
            (1..=200).contains(&prefix.len()) && !prefix.contains(special),
            "a prefix is 1 to 200 bytes, without +, # or $"
        );
        Ok(Self(prefix.into()))
    }
}

impl FromStr for Span {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        policy::parse_span(text).map(Self)
    }
}
