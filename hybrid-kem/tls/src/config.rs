//! Whom to trust, and what to offer.

use core::fmt;
use core::time::Duration;

use crate::error::require;
use crate::name::Name;
use crate::provider::{Aead, Group, Signer};
use crate::time::millis;
use crate::wire::MAX_INNER_PLAINTEXT;
use crate::x509::Certificate;
use crate::{Calendar, ConfigError, ServerName};

/// The settings of a connection. Each constructor is one way to authenticate the server, and there
/// is no way to do without.
#[derive(Clone, Copy)]
pub struct Config<'a> {
    pub(crate) trust: Trust<'a>,
    pub(crate) name: Option<ServerName<'a>>,
    pub(crate) groups: &'a [Group],
    pub(crate) ciphers: &'a [Aead],
    pub(crate) alpn: &'a [&'a [u8]],
    pub(crate) record_size_limit: u16,
    pub(crate) mtu: u16,
    pub(crate) retransmit_ms: u32,
    pub(crate) timeout_ms: u32,
    pub(crate) resumable_ms: u64,
    pub(crate) partial_acks: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Trust<'a> {
    Psk { identity: &'a [u8], key: &'a [u8] },
    Pins(&'a [[u8; 32]]),
    Anchors(&'a [&'a [u8]], Calendar),
}

impl<'a> Config<'a> {
    /// Trusts whoever holds an external pre-shared key, which must be random and no password.
    /// The key exchange still runs (`psk_dhe_ke`), so a later theft of the key opens no recording.
    ///
    /// Share each key between one client and one server only (RFC 9257, section 4).
    pub fn psk(identity: &'a [u8], key: &'a [u8]) -> Result<Self, ConfigError> {
        let sound = (1..=255).contains(&identity.len()) && (16..=64).contains(&key.len());
        // Erased or unwritten memory would be a key that everyone holds.
        require(sound && !hybrid_kem_crypto::is_blank(key), ConfigError::Psk)?;
        Ok(Self::new(Trust::Psk { identity, key }))
    }

    /// Trusts a server whose certificate holds one of these keys, whatever else it says. A pin is
    /// the SHA-256 of a DER SubjectPublicKeyInfo, as [`pin`](crate::x509::pin) gives it.
    pub fn pinned(pins: &'a [[u8; 32]]) -> Result<Self, ConfigError> {
        require(!pins.is_empty(), ConfigError::NoTrust)?;
        Ok(Self::new(Trust::Pins(pins)))
    }

    /// Trusts a chain for `name` that leads to one of `anchors`, which are DER certificates.
    ///
    /// The date does not advance, so make a new `Config` for each connection.
    pub fn chain(
        name: ServerName<'a>,
        anchors: &'a [&'a [u8]],
        calendar: Calendar,
    ) -> Result<Self, ConfigError> {
        require(!anchors.is_empty(), ConfigError::NoTrust)?;
        let sound = anchors.iter().all(|der| Certificate::parse(der).is_ok());
        require(sound, ConfigError::Anchor)?;
        Ok(Self::new(Trust::Anchors(anchors, calendar)).with_server_name(name))
    }

    const fn new(trust: Trust<'a>) -> Self {
        Self {
            trust,
            name: None,
            groups: &Group::ALL,
            ciphers: &Aead::ALL,
            alpn: &[],
            record_size_limit: MAX_INNER_PLAINTEXT as u16,
            mtu: 1200,
            // RFC 9147, section 5.8.2.
            retransmit_ms: 1000,
            timeout_ms: 60_000,
            // The longest that RFC 8446, section 4.6.1 lets one authentication be carried over.
            resumable_ms: 7 * 86_400_000,
            partial_acks: false,
        }
    }

    /// The name to send to a server that has several (RFC 6066), and to look for in a chain.
    #[must_use]
    pub const fn with_server_name(mut self, name: ServerName<'a>) -> Self {
        self.name = Some(name);
        self
    }

    /// The groups to offer, best first; those that the back ends lack are left out. A key share is
    /// sent for the first. The default is [`Group::ALL`].
    #[must_use]
    pub const fn with_groups(mut self, groups: &'a [Group]) -> Self {
        self.groups = groups;
        self
    }

    /// The ciphers to offer, likewise. The default is [`Aead::ALL`].
    #[must_use]
    pub const fn with_ciphers(mut self, ciphers: &'a [Aead]) -> Self {
        self.ciphers = ciphers;
        self
    }

    /// The application protocols to offer (RFC 7301). A server that knows no ALPN chooses none.
    pub fn with_alpn(mut self, protocols: &'a [&'a [u8]]) -> Result<Self, ConfigError> {
        let sound = protocols.iter().all(|it| (1..=255).contains(&it.len()));
        require(sound && protocols.len() <= 16, ConfigError::Alpn)?;
        self.alpn = protocols;
        Ok(self)
    }

    /// Asks the server to keep a record's data and type byte within `limit` (RFC 8449, and
    /// RFC 6066's maximum fragment length for servers that know only that). Over TLS the receive
    /// buffer's size is asked for anyway. Servers are free to ignore both.
    pub fn with_record_size_limit(mut self, limit: u16) -> Result<Self, ConfigError> {
        let sound = (64..=MAX_INNER_PLAINTEXT).contains(&limit.into());
        require(sound, ConfigError::RecordSizeLimit)?;
        self.record_size_limit = limit;
        Ok(self)
    }

    /// DTLS: the longest datagram to send. The default is 1,200 bytes.
    pub fn with_mtu(mut self, mtu: u16) -> Result<Self, ConfigError> {
        require((256..=16_384).contains(&mtu), ConfigError::Mtu)?;
        self.mtu = mtu;
        Ok(self)
    }

    /// DTLS: the wait before the first retransmission, which then doubles, and how long to wait
    /// for the server's whole flight or its acknowledgement. The defaults are 1 s and 60 s.
    pub fn with_timers(
        mut self,
        retransmit: Duration,
        timeout: Duration,
    ) -> Result<Self, ConfigError> {
        let checked = |span| match millis(span) {
            millis @ 1..=86_400_000 => Ok(millis as u32),
            _ => Err(ConfigError::Timer),
        };
        (self.retransmit_ms, self.timeout_ms) = (checked(retransmit)?, checked(timeout)?);
        Ok(self)
    }

    /// DTLS: after a loss, tell the server which part of its flight has arrived, so that it sends
    /// the rest at once and nothing twice (RFC 9147, section 7.1).
    ///
    /// This is off by default, because OpenSSL 4.1.0 aborts the handshake at such an ACK. Recovery
    /// then waits for the server's timer. All that must be acknowledged always is.
    #[must_use]
    pub const fn with_partial_acks(mut self, enabled: bool) -> Self {
        self.partial_acks = enabled;
        self
    }

    /// DTLS: the age, sleep included, past which a suspended session is not resumed. The default
    /// is seven days.
    #[must_use]
    pub const fn with_resumable_age(mut self, age: Duration) -> Self {
        self.resumable_ms = millis(age);
        self
    }

    pub(crate) fn host_name(&self) -> Option<&'a [u8]> {
        match self.name?.0 {
            Name::Host(name) => Some(name),
            Name::Address(_) => None,
        }
    }

    pub(crate) fn is_psk(&self) -> bool {
        matches!(self.trust, Trust::Psk { .. })
    }

    /// The code of the longest fragment within the record size limit, if that is a restriction
    /// which RFC 6066, section 4 can express. Code `n` stands for `256 << n` bytes.
    pub(crate) fn fragment_code(&self) -> Option<u8> {
        let limit = usize::from(self.record_size_limit);
        let code = (1..=4).rev().find(|code| 256 << code < limit);
        code.filter(|_| limit < MAX_INNER_PLAINTEXT)
    }
}

impl fmt::Debug for Config<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let trust = match self.trust {
            Trust::Psk { .. } => "psk",
            Trust::Pins(_) => "pinned",
            Trust::Anchors(..) => "chain",
        };
        f.debug_struct("Config")
            .field("trust", &trust)
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}

/// A client's certificates and key, for a server that asks for them.
pub struct Identity<'a> {
    pub(crate) chain: &'a [&'a [u8]],
    pub(crate) signer: &'a mut dyn Signer,
}

impl<'a> Identity<'a> {
    /// `chain` is DER certificates, the client's own first. They are sent as they are.
    pub fn new(chain: &'a [&'a [u8]], signer: &'a mut dyn Signer) -> Result<Self, ConfigError> {
        let sound = chain.iter().all(|der| (1..=0xffff).contains(&der.len()));
        require(
            sound && (1..=8).contains(&chain.len()),
            ConfigError::Identity,
        )?;
        Ok(Self { chain, signer })
    }
}

impl fmt::Debug for Identity<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Identity").finish_non_exhaustive()
    }
}
