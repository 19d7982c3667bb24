//! What can go wrong, in words, and the alert that tells the server.

use core::fmt;

use crate::Alert;
use crate::provider::BackendError;

/// Why a connection ended. It cannot be used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Error {
    /// The server gave up. Before the ServerHello, anyone on the path can send this in its name.
    Alert(Alert),
    /// The server lacks something that this client needs.
    Incompatible(Incompatible),
    /// The server, or someone on the path, broke the protocol.
    Misbehaved(Misbehaviour),
    /// The server's certificate is not trusted.
    Certificate(CertificateError),
    /// A back end or the signer failed.
    Backend(BackendError),
    /// A message or certificate does not fit the handshake buffer.
    HandshakeBuffer,
    /// A record does not fit the buffer that was given for it.
    RecordBuffer,
    /// The server did not answer in time. DTLS only.
    TimedOut,
    /// The stream ended with no `close_notify`, so data may be missing. TLS only.
    Truncated,
    /// A key reached its limit of records or forgeries, or a counter its end.
    Exhausted,
    /// The connection was closed during its handshake.
    Cancelled,
    /// The session was moved into retained memory.
    Suspended,
}

impl Error {
    /// RFC 8446, section 6.2.
    pub(crate) fn alert(self) -> Option<Alert> {
        Some(match self {
            Self::Alert(_) | Self::TimedOut | Self::Truncated | Self::Suspended => return None,
            Self::Incompatible(it) => it.alert(),
            Self::Misbehaved(it) => it.alert(),
            Self::Certificate(it) => it.alert(),
            Self::Backend(_) | Self::HandshakeBuffer | Self::RecordBuffer | Self::Exhausted => {
                Alert::INTERNAL_ERROR
            }
            Self::Cancelled => Alert::CLOSE_NOTIFY,
        })
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Alert(alert) => return write!(f, "the server gave up: {alert}"),
            Self::Incompatible(it) => return it.fmt(f),
            Self::Misbehaved(it) => return it.fmt(f),
            Self::Certificate(it) => return it.fmt(f),
            Self::Backend(it) => return it.fmt(f),
            Self::HandshakeBuffer => "a message or certificate does not fit the handshake buffer",
            Self::RecordBuffer => "a record does not fit its buffer",
            Self::TimedOut => "the server did not answer in time",
            Self::Truncated => "the server broke off the connection without closing it",
            Self::Exhausted => "a key or counter of the connection is used up",
            Self::Cancelled => "the connection was closed during its handshake",
            Self::Suspended => "the session is suspended",
        })
    }
}

impl core::error::Error for Error {}

impl From<BackendError> for Error {
    fn from(error: BackendError) -> Self {
        Self::Backend(error)
    }
}

/// An enum whose variants are documented and displayed by the same words.
macro_rules! worded {
    ($(#[$doc:meta])* $name:ident { $($variant:ident: $words:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[cfg_attr(feature = "defmt", derive(defmt::Format))]
        #[non_exhaustive]
        pub enum $name {
            $(#[doc = $words] $variant,)*
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self {
                    $(Self::$variant => $words,)*
                })
            }
        }

        impl core::error::Error for $name {}
    };
}

/// The same, for the causes under one variant of [`Error`], each with its alert.
macro_rules! causes {
    (
        $(#[$doc:meta])*
        $name:ident in $outer:ident { $($variant:ident => $alert:ident: $words:literal,)* }
    ) => {
        worded! { $(#[$doc])* $name { $($variant: $words,)* } }

        impl $name {
            fn alert(self) -> Alert {
                match self {
                    $(Self::$variant => Alert::$alert,)*
                }
            }
        }

        impl From<$name> for Error {
            fn from(cause: $name) -> Self {
                Self::$outer(cause)
            }
        }
    };
}

causes! {
    /// What the server lacks.
    Incompatible in Incompatible {
        NotTls => UNEXPECTED_MESSAGE: "the server's answer is not TLS",
        Version => PROTOCOL_VERSION: "the server does not speak version 1.3",
        PskRefused => HANDSHAKE_FAILURE: "the server did not take the pre-shared key",
        LongConnectionId => HANDSHAKE_FAILURE: "the server's connection id is over 32 bytes",
        SmallRecords => INTERNAL_ERROR: "the client's flight would take over 64 records",
    }
}

causes! {
    /// How the protocol was broken.
    Misbehaviour in Misbehaved {
        Malformed => DECODE_ERROR: "the server sent a malformed message",
        UnexpectedMessage => UNEXPECTED_MESSAGE: "the server sent a message out of turn",
        IllegalParameter => ILLEGAL_PARAMETER: "the server chose what was not offered or allowed",
        UnsolicitedExtension => UNSUPPORTED_EXTENSION: "the server sent an extension unasked",
        MissingExtension => MISSING_EXTENSION: "the server left out an extension that it must send",
        BadSignature => DECRYPT_ERROR: "the server did not sign with its certificate's key",
        BadFinished => DECRYPT_ERROR: "the server saw a different handshake",
        BadRecord => BAD_RECORD_MAC: "a record is not authentic",
        RecordOverflow => RECORD_OVERFLOW: "the server sent a record over the size limit",
    }
}

causes! {
    /// Why a certificate or its chain is not trusted.
    CertificateError in Certificate {
        Malformed => BAD_CERTIFICATE: "a certificate is malformed",
        UnknownIssuer => UNKNOWN_CA: "the server's chain leads to no trusted authority",
        NotPinned => BAD_CERTIFICATE: "the server's key is not the pinned one",
        WrongName => BAD_CERTIFICATE: "the name is not among the certificate's alternative names",
        Expired => CERTIFICATE_EXPIRED: "a certificate has expired",
        NotYetValid => CERTIFICATE_EXPIRED: "a certificate is not valid yet, or the clock is behind",
        BadSignature => BAD_CERTIFICATE: "a certificate was not signed by the authority of that name",
        NotAuthority => BAD_CERTIFICATE: "a certificate's issuer is not a certificate authority",
        PathTooLong => BAD_CERTIFICATE: "the chain is longer than an authority, or this client, allows",
        KeyUsage => BAD_CERTIFICATE: "a certificate's key usage forbids this use",
        Purpose => BAD_CERTIFICATE: "a certificate's extended key usage does not include servers",
        UnsupportedExtension => UNSUPPORTED_CERTIFICATE:
            "a certificate has name or policy constraints, or an unknown critical extension",
        UnsupportedAlgorithm => UNSUPPORTED_CERTIFICATE:
            "a certificate uses an algorithm that this client lacks",
    }
}

worded! {
    /// Why a setting was refused.
    ConfigError {
        Psk: "a pre-shared key has 16 to 64 bytes that are not blank, and its identity 1 to 255",
        NoTrust: "there is no pin or authority to trust",
        Anchor: "an authority's certificate is malformed",
        ServerName: "the server's name is no host name or IP address",
        Alpn: "ALPN takes up to 16 protocols, of 1 to 255 bytes each",
        RecordSizeLimit: "a record size limit is from 64 to 16,385 bytes",
        Mtu: "an MTU is from 256 to 16,384 bytes",
        Timer: "a timer is from a millisecond to a day",
        NoGroup: "the back ends have none of the groups",
        NoCipher: "the back end has none of the ciphers",
        NoVerifier: "certificates and pins need a signature back end",
        Identity: "a client's chain has 1 to 8 certificates of up to 65,535 bytes each",
        Buffer: "a buffer is too small",
        Random: "the random generator failed",
    }
}

worded! {
    /// Why a session was not suspended. It goes on as before.
    SuspendError {
        NotConnected: "there is no open session",
        Busy: "a message has yet to be sent, received whole or acknowledged",
    }
}

worded! {
    /// Why a session was not resumed. The snapshot is gone, and a new handshake is needed.
    ResumeError {
        NoSnapshot: "there is no snapshot, or it is damaged or was made under other trust",
        TooOld: "the session is too old",
        Backend: "the cipher back end could not load the keys",
    }
}

/// Why data was not sealed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum SendError {
    /// The handshake is not over.
    NotConnected,
    /// `poll_transmit` has something that must go first.
    Pending,
    /// The record would not fit the buffer, the MTU or the server's limit.
    TooLong,
    /// `close` was called.
    Closed,
    /// The connection has ended.
    Failed(Error),
}

impl fmt::Display for SendError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotConnected => "the handshake is not over",
            Self::Pending => "a handshake message must be sent first",
            Self::TooLong => "the data does not fit a record",
            Self::Closed => "the connection is closed",
            Self::Failed(error) => return error.fmt(f),
        })
    }
}

impl core::error::Error for SendError {}

#[inline(always)]
pub(crate) fn require<E>(condition: bool, error: E) -> Result<(), E> {
    if condition { Ok(()) } else { Err(error) }
}
