//! The configuration file as it is written. `docs/gateway.md` is its reference.

use std::net::SocketAddr;
use std::num::{NonZeroU32, NonZeroUsize};
use std::ops::Range;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, ensure};
use hybrid_kem::{NodeId, Suite};
use serde::Deserialize;
use toml::Spanned;

use crate::policy;
use crate::spelled::Spelled;

/// A value that is written as a string, and where it stands.
pub(super) type Word<T> = Spanned<Spelled<T>>;
pub(super) type Name = Spanned<PathBuf>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct File {
    pub(super) version: Option<Spanned<u8>>,
    pub(super) id: Word<NodeId>,
    pub(super) bind: Option<Word<Bind>>,
    pub(super) metrics: Option<Word<Bind>>,
    pub(super) mtu: Option<Spanned<u16>>,
    pub(super) retry_interval: Option<Word<Span>>,
    pub(super) idle_probe: Option<Word<Span>>,
    pub(super) soft_key_age: Option<Word<Span>>,
    pub(super) hard_key_age: Option<Word<Span>>,
    pub(super) session_age: Option<Word<Span>>,
    pub(super) roaming: Option<bool>,
    pub(super) max_peers: Option<Spanned<NonZeroU32>>,
    pub(super) max_handshakes: Option<NonZeroU32>,
    pub(super) workers: Option<NonZeroUsize>,
    #[serde(default)]
    pub(super) issuer: Vec<Issuer>,
    #[serde(default)]
    pub(super) fleet: Vec<Fleet>,
    #[serde(default)]
    pub(super) peer: Vec<Peer>,
    pub(super) policy: Option<Spanned<policy::Settings>>,
    pub(super) udp: Option<Spanned<Udp>>,
    pub(super) mqtt: Option<Spanned<Mqtt>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Issuer {
    pub(super) public_key: Name,
    /// Required, so that a forgotten line cannot let a stolen device back in.
    pub(super) revocations: Name,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Fleet {
    pub(super) suite: Word<Suite>,
    pub(super) root_file: Name,
    pub(super) key: Name,
    pub(super) credential: Name,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Peer {
    pub(super) id: Word<NodeId>,
    pub(super) suite: Word<Suite>,
    pub(super) psk_file: Option<Name>,
    pub(super) root_file: Option<Name>,
    pub(super) key: Option<Name>,
    pub(super) peer_key: Option<Name>,
    #[serde(default)]
    pub(super) private_root: bool,
    #[serde(default)]
    pub(super) recovery: bool,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Udp {
    pub(super) service: Spelled<Bind>,
    pub(super) bind: Option<Spelled<Bind>>,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Mqtt {
    pub(super) broker: Spelled<Broker>,
    pub(super) prefix: Option<Spelled<Prefix>>,
    pub(super) client_id: Option<String>,
    pub(super) username: Option<String>,
    pub(super) password_file: Option<PathBuf>,
    #[serde(default)]
    pub(super) qos: u8,
}

/// An IP address and a port.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Bind(pub(super) SocketAddr);

#[derive(Clone, PartialEq)]
pub(super) struct Broker {
    pub(super) host: String,
    pub(super) port: u16,
}

/// The topic levels before a device's id.
#[derive(Clone, PartialEq)]
pub(super) struct Prefix(pub(super) String);

#[derive(Clone, Copy)]
pub(super) struct Span(pub(super) Duration);

impl File {
    pub(super) fn parse(text: &str) -> Result<Self> {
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

pub(super) fn line(text: &str, span: Range<usize>) -> String {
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

impl FromStr for Broker {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.strip_prefix("mqtt://").unwrap_or(text);
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !text.ends_with(']') => (host, port.parse().ok()),
            _ => (text, Some(1883)),
        };
        let plain = !host.is_empty() && !host.contains(['/', '@', ' ']);
        let port = port
            .filter(|_| plain)
            .context("expected \"HOST:PORT\", for plain MQTT over TCP")?;
        Ok(Self {
            host: host.into(),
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
