//! ARP for IPv4 over Ethernet (RFC 826).

use core::fmt;
use core::net::Ipv4Addr;

use super::{Mac, Station};

const ETHERTYPE_ARP: [u8; 2] = [0x08, 0x06];
const ETHERTYPE_VLAN: [u8; 2] = [0x81, 0x00];

/// Hardware type Ethernet, protocol IPv4, and the lengths of their addresses.
const ETHERNET_IPV4: [u8; 6] = [0, 1, 0x08, 0x00, 6, 4];

/// One ARP request or reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Arp {
    is_request: bool,
    sender: Station,
    target: Station,
}

impl Arp {
    /// A broadcast from `sender` that asks who has `target`.
    pub const fn request(sender: Station, target: Ipv4Addr) -> Self {
        Self {
            is_request: true,
            sender,
            target: Station::new(Mac([0; 6]), target),
        }
    }

    /// Reads an Ethernet frame, from its destination address on. One 802.1Q tag is skipped, and
    /// padding is ignored.
    ///
    /// # Errors
    ///
    /// [`ArpError::NotArp`] for any other protocol's frame; the rest for a faulty ARP frame.
    pub fn parse(mut frame: &[u8]) -> Result<Self, ArpError> {
        fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N], ArpError> {
            let (head, rest) = bytes.split_first_chunk().ok_or(ArpError::Truncated)?;
            *bytes = rest;
            Ok(*head)
        }
        let frame = &mut frame;
        take::<12>(frame)?;
        let mut ethertype = take(frame)?;
        if ethertype == ETHERTYPE_VLAN {
            take::<2>(frame)?;
            ethertype = take(frame)?;
        }
        if ethertype != ETHERTYPE_ARP {
            return Err(ArpError::NotArp);
        }
        let is_request = match (take(frame)?, take(frame)?) {
            (ETHERNET_IPV4, [0, 1]) => true,
            (ETHERNET_IPV4, [0, 2]) => false,
            _ => return Err(ArpError::Unsupported),
        };
        let mut station = || {
            Ok(Station {
                mac: Mac(take(frame)?),
                ip: take(frame)?,
            })
        };
        Ok(Self {
            is_request,
            sender: station()?,
            target: station()?,
        })
    }

    /// Who the frame claims to be from. Both requests and replies are worth a
    /// [`hint`](super::PeerTable::hint).
    pub const fn sender(&self) -> Station {
        self.sender
    }

    /// The answer that `us` owes, if this asks for its address. Most IP stacks send it themselves.
    pub fn reply(&self, us: Station) -> Option<Self> {
        (self.is_request && self.target.ip == us.ip).then_some(Self {
            is_request: false,
            sender: us,
            target: self.sender,
        })
    }

    /// The Ethernet frame, padded to the 60 bytes that precede the shortest frame's checksum.
    pub fn to_frame(&self) -> [u8; 60] {
        let (destination, operation) = if self.is_request {
            ([0xff; 6], 1)
        } else {
            (self.target.mac.0, 2)
        };
        let fields: [&[u8]; 9] = [
            &destination,
            &self.sender.mac.0,
            &ETHERTYPE_ARP,
            &ETHERNET_IPV4,
            &[0, operation],
            &self.sender.mac.0,
            &self.sender.ip,
            &self.target.mac.0,
            &self.target.ip,
        ];
        let mut frame = [0; 60];
        for (to, from) in frame.iter_mut().zip(fields.into_iter().flatten()) {
            *to = *from;
        }
        frame
    }
}

/// Why a frame gave no [`Arp`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum ArpError {
    /// The frame belongs to another protocol.
    NotArp,
    /// The frame ends too soon.
    Truncated,
    /// It is ARP, but not a request or reply for IPv4 over Ethernet.
    Unsupported,
}

impl fmt::Display for ArpError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotArp => "not an ARP frame",
            Self::Truncated => "truncated frame",
            Self::Unsupported => "not an ARP request or reply for IPv4 over Ethernet",
        })
    }
}

impl core::error::Error for ArpError {}
