//! Finding peers on an Ethernet segment, with no server.
//!
//! A [`Scan`] says which address to ask for next, [`Arp`] writes the question and reads the
//! answers, and a [`PeerTable`] remembers them and says whom to dial. Where a kernel owns ARP,
//! feed the table from its [`neighbours`] instead.
//!
//! ARP is not authenticated, so all of this is only a hint of where a peer may be. The channel's
//! handshake decides who is there, and nothing here can end or move a link that is up.
//!
//! ```
//! use fa_kyber::Instant;
//! use fa_kyber::discovery::{Arp, Mac, PeerTable, Station};
//!
//! let us = Station::new(Mac::new([2, 0, 0, 0, 0, 1]), [10, 0, 0, 1].into());
//! let them = Station::new(Mac::new([2, 0, 0, 0, 0, 2]), [10, 0, 0, 2].into());
//! let now = Instant::ZERO;
//! let mut table = PeerTable::<8>::new(us);
//!
//! let question = Arp::request(us, them.ip()).to_frame();
//! let answer = Arp::parse(&question)?.reply(them).unwrap().to_frame(); // on the other node
//! table.hint(now, Arp::parse(&answer)?.sender());
//!
//! assert_eq!(table.poll_dial(now), Some(them)); // the lower MAC dials
//! table.linked(now, them); // once the handshake has proved who it is
//! # Ok::<(), fa_kyber::discovery::ArpError>(())
//! ```

mod arp;
mod neighbours;
mod scan;
mod table;

use core::fmt;
use core::net::Ipv4Addr;

pub use arp::{Arp, ArpError};
pub use neighbours::neighbours;
pub use scan::Scan;
pub use table::{PeerState, PeerTable};

/// An Ethernet address, ordered as its bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Mac([u8; 6]);

impl Mac {
    /// The address with these bytes, in the order of the wire.
    pub const fn new(octets: [u8; 6]) -> Self {
        Self(octets)
    }

    /// The bytes, in the order of the wire.
    pub const fn octets(self) -> [u8; 6] {
        self.0
    }
}

impl fmt::Display for Mac {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [first, rest @ ..] = self.0;
        write!(f, "{first:02x}")?;
        rest.iter().try_for_each(|octet| write!(f, ":{octet:02x}"))
    }
}

/// A node's two addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Station {
    mac: Mac,
    ip: [u8; 4],
}

impl Station {
    /// The node with these addresses.
    pub const fn new(mac: Mac, ip: Ipv4Addr) -> Self {
        Self {
            mac,
            ip: ip.octets(),
        }
    }

    /// Its Ethernet address.
    pub const fn mac(self) -> Mac {
        self.mac
    }

    /// Its IPv4 address.
    pub const fn ip(self) -> Ipv4Addr {
        Ipv4Addr::from_bits(u32::from_be_bytes(self.ip))
    }

    /// Whether both addresses could belong to one other host on a segment.
    fn is_host(self) -> bool {
        let group = self.mac.0[0] & 1 == 1;
        // 0/8 is "this network", 127/8 loopback, and from 224 up multicast or reserved (RFC 1122).
        !group && self.mac.0 != [0; 6] && matches!(self.ip[0], 1..=126 | 128..=223)
    }

    fn shares_an_address(self, other: Self) -> bool {
        self.mac == other.mac || self.ip == other.ip
    }
}

impl fmt::Display for Station {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.ip(), self.mac)
    }
}
