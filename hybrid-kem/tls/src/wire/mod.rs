//! The presentation language (RFC 8446, section 3), and the code points.

mod reader;
mod writer;

pub(crate) use self::reader::Reader;
pub(crate) use self::writer::{Body, Writer};

/// The most data in a record (RFC 8446, section 5.1).
pub(crate) const MAX_PLAINTEXT: usize = 1 << 14;
/// The same with the content type, which is what a record size limit counts.
pub(crate) const MAX_INNER_PLAINTEXT: usize = MAX_PLAINTEXT + 1;

/// Which record layer a handshake runs over.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Protocol {
    Tls,
    Dtls,
}

impl Protocol {
    /// Version 1.3, as `supported_versions` has it.
    pub(crate) const fn version(self) -> u16 {
        match self {
            Self::Tls => 0x0304,
            Self::Dtls => 0xfefc,
        }
    }

    /// Version 1.2, which the older fields keep.
    pub(crate) const fn legacy_version(self) -> u16 {
        match self {
            Self::Tls => 0x0303,
            Self::Dtls => 0xfefd,
        }
    }

    /// RFC 8446, section 7.1, and RFC 9147, section 5.9.
    pub(crate) const fn label_prefix(self) -> &'static [u8; 6] {
        match self {
            Self::Tls => b"tls13 ",
            Self::Dtls => b"dtls13",
        }
    }
}

/// `ContentType`.
pub(crate) mod content {
    pub(crate) const CHANGE_CIPHER_SPEC: u8 = 20;
    pub(crate) const ALERT: u8 = 21;
    pub(crate) const HANDSHAKE: u8 = 22;
    pub(crate) const APPLICATION_DATA: u8 = 23;
    pub(crate) const ACK: u8 = 26;
}

/// `HandshakeType`.
pub(crate) mod message {
    pub(crate) const CLIENT_HELLO: u8 = 1;
    pub(crate) const SERVER_HELLO: u8 = 2;
    pub(crate) const HELLO_VERIFY_REQUEST: u8 = 3;
    pub(crate) const NEW_SESSION_TICKET: u8 = 4;
    pub(crate) const ENCRYPTED_EXTENSIONS: u8 = 8;
    pub(crate) const NEW_CONNECTION_ID: u8 = 10;
    pub(crate) const CERTIFICATE: u8 = 11;
    pub(crate) const CERTIFICATE_REQUEST: u8 = 13;
    pub(crate) const CERTIFICATE_VERIFY: u8 = 15;
    pub(crate) const FINISHED: u8 = 20;
    pub(crate) const KEY_UPDATE: u8 = 24;
    pub(crate) const MESSAGE_HASH: u8 = 254;

    /// What precedes a body in the transcript, under either record layer (RFC 9147, section 5.2).
    pub(crate) const fn header(kind: u8, len: usize) -> [u8; 4] {
        let [_, high, middle, low] = (len as u32).to_be_bytes();
        [kind, high, middle, low]
    }
}

/// `ExtensionType`.
pub(crate) mod extension {
    pub(crate) const SERVER_NAME: u16 = 0;
    pub(crate) const MAX_FRAGMENT_LENGTH: u16 = 1;
    pub(crate) const SUPPORTED_GROUPS: u16 = 10;
    pub(crate) const SIGNATURE_ALGORITHMS: u16 = 13;
    pub(crate) const ALPN: u16 = 16;
    pub(crate) const RECORD_SIZE_LIMIT: u16 = 28;
    pub(crate) const PRE_SHARED_KEY: u16 = 41;
    pub(crate) const SUPPORTED_VERSIONS: u16 = 43;
    pub(crate) const COOKIE: u16 = 44;
    pub(crate) const PSK_KEY_EXCHANGE_MODES: u16 = 45;
    pub(crate) const KEY_SHARE: u16 = 51;
    pub(crate) const CONNECTION_ID: u16 = 54;
}

/// Copies as much as both have room for, and says how much that was.
#[inline(never)]
pub(crate) fn copy(to: &mut [u8], from: &[u8]) -> usize {
    for (to, from) in to.iter_mut().zip(from) {
        *to = *from;
    }
    to.len().min(from.len())
}
