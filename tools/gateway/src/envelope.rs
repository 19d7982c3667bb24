//! The datagrams between a gateway and a UDP service: `version:1 | kind:1 | id:8 | data`.

use hybrid_kem::NodeId;

const VERSION: u8 = 1;

/// What a service is told about a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// Data from the device, or for it.
    Data = 0,
    /// Data from a recovery id, which may only be allowed to re-provision its device.
    Recovery = 1,
    /// A session came up.
    Up = 2,
    /// The session ended. The data is the name of the reason.
    Down = 3,
}

/// A datagram for the service.
pub fn encode(kind: Kind, peer: NodeId, data: &[u8]) -> Vec<u8> {
    [&[VERSION, kind as u8][..], &peer.to_bytes(), data].concat()
}

/// The device and the data in a datagram from the service, unless it is malformed.
pub fn decode(datagram: &[u8]) -> Option<(NodeId, &[u8])> {
    let rest = datagram.strip_prefix(&[VERSION, Kind::Data as u8])?;
    let (id, data) = rest.split_first_chunk()?;
    Some((NodeId::new(*id), data))
}
