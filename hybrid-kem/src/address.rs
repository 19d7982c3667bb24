//! Who a node is, and where.

use core::fmt;
use core::net::{IpAddr, SocketAddr, SocketAddrV6};
use core::str::FromStr;

use crate::ConfigError;

/// A node's provisioned 8-byte name, written as 16 hex digits.
///
/// Of two nodes, the one with the lower id leads their rekeys.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct NodeId([u8; 8]);

impl NodeId {
    /// The id with these bytes.
    pub const fn new(bytes: [u8; 8]) -> Self {
        Self(bytes)
    }

    /// A MAC address behind two zero bytes.
    pub const fn from_mac([a, b, c, d, e, f]: [u8; 6]) -> Self {
        Self([0, 0, a, b, c, d, e, f])
    }

    /// The bytes as they go on the wire.
    pub const fn to_bytes(self) -> [u8; 8] {
        self.0
    }
}

impl From<u64> for NodeId {
    fn from(id: u64) -> Self {
        Self(id.to_be_bytes())
    }
}

impl From<NodeId> for u64 {
    fn from(id: NodeId) -> Self {
        Self::from_be_bytes(id.0)
    }
}

impl FromStr for NodeId {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let digits = text.len() == 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        let id = u64::from_str_radix(text, 16).ok().filter(|_| digits);
        id.map(Self::from).ok_or(ConfigError::MalformedId)
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", u64::from(*self))
    }
}

impl fmt::Debug for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Where a datagram comes from or goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Address {
    /// The other end of a link without addresses, such as a serial line.
    None,
    /// A UDP address.
    Ip(SocketAddr),
    /// An address of the caller's own kind: a MAC address, a radio's short address, a port number.
    Other(u64),
}

impl Address {
    pub(crate) const ENCODED_LEN: usize = 23;

    /// The UDP address, if this is one.
    pub const fn ip(self) -> Option<SocketAddr> {
        match self {
            Self::Ip(address) => Some(address),
            _ => None,
        }
    }

    /// What counts as one address when slots are shared out: an IPv4 address or an IPv6 /64.
    pub(crate) fn host(self) -> u64 {
        match self {
            Self::None => 0,
            Self::Other(address) => address,
            Self::Ip(address) => match address.ip().to_canonical() {
                IpAddr::V4(ip) => ip.to_bits().into(),
                IpAddr::V6(ip) => (ip.to_bits() >> 64) as u64,
            },
        }
    }

    /// `kind:1 | address:16 | port:2 | scope:4`, for cookies and snapshots.
    pub(crate) fn encode(self) -> [u8; Self::ENCODED_LEN] {
        let (kind, bits, port, scope): (u8, u128, u16, u32) = match self {
            Self::None => (0, 0, 0, 0),
            Self::Other(address) => (1, address.into(), 0, 0),
            Self::Ip(SocketAddr::V4(v4)) => (4, v4.ip().to_bits().into(), v4.port(), 0),
            Self::Ip(SocketAddr::V6(v6)) => (6, v6.ip().to_bits(), v6.port(), v6.scope_id()),
        };
        crate::bytes::join![
            [kind],
            bits.to_be_bytes(),
            port.to_be_bytes(),
            scope.to_be_bytes()
        ]
    }

    pub(crate) fn decode(reader: &mut crate::bytes::Reader<'_>) -> Option<Self> {
        let (kind, bits) = (reader.u8()?, u128::from_be_bytes(*reader.array()?));
        let (port, scope) = (reader.u16()?, reader.u32()?);
        Some(match kind {
            0 => Self::None,
            1 => Self::Other(bits as u64),
            4 => Self::Ip(((bits as u32).to_be_bytes(), port).into()),
            6 => Self::Ip(SocketAddrV6::new(bits.into(), port, 0, scope).into()),
            _ => return None,
        })
    }
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        Self::Ip(address)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("the line"),
            Self::Ip(address) => address.fmt(f),
            Self::Other(address) => write!(f, "{address:#x}"),
        }
    }
}
