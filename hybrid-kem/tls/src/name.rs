//! The name under which a server is known.

use core::net::IpAddr;

use crate::ConfigError;
use crate::error::require;

/// A server's host name or IP address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ServerName<'a>(pub(crate) Name<'a>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Name<'a> {
    Host(&'a [u8]),
    Address(IpAddr),
}

impl<'a> ServerName<'a> {
    /// An IP address if `text` reads as one, and else a [`host`](Self::host) name.
    pub fn new(text: &'a str) -> Result<Self, ConfigError> {
        text.parse().map(Self::address).or(Self::host(text))
    }

    /// A host name in ASCII, which for an international name is its `xn--` form.
    pub fn host(text: &'a str) -> Result<Self, ConfigError> {
        // RFC 6066, section 3: no trailing dot, and no address.
        let name = text.as_bytes();
        let name = name.strip_suffix(b".").unwrap_or(name);
        let allowed = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
        let mut numeric = false;
        for label in name.split(|&byte| byte == b'.') {
            let sound = (1..=63).contains(&label.len()) && label.iter().all(allowed);
            require(sound, ConfigError::ServerName)?;
            numeric = label.iter().all(u8::is_ascii_digit);
        }
        require(name.len() <= 253 && !numeric, ConfigError::ServerName)?;
        Ok(Self(Name::Host(name)))
    }

    /// An address, which is looked for in the certificate but not sent to the server.
    pub const fn address(address: IpAddr) -> Self {
        Self(Name::Address(address))
    }
}
