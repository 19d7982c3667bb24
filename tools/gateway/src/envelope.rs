//! The datagrams between a gateway and a UDP service: `version:1 | kind:1 | id:8 | data`.

use hybrid_kem::NodeId;

const VERSION: u8 = 1;

/// What a datagram holds. From [`Message`](Self::Message) on, its data begins with an 8-byte token,
/// and its sender repeats it until that is acknowledged.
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
    /// A message from the device, or for its mailbox.
    Message = 4,
    /// A message from a recovery id.
    RecoveryMessage = 5,
    /// How a message for the device ended: that message's token, and then JSON.
    Result = 6,
    /// The token of a datagram that has been taken.
    Acknowledgement = 7,
}

/// A datagram for the service.
pub fn encode(kind: Kind, peer: NodeId, data: &[u8]) -> Vec<u8> {
    [&[VERSION, kind as u8][..], &peer.to_bytes(), data].concat()
}

/// The parts of a datagram, unless it is malformed or of a kind that no service sends.
pub fn decode(datagram: &[u8]) -> Option<(Kind, NodeId, &[u8])> {
    let (&kind, rest) = datagram.strip_prefix(&[VERSION])?.split_first()?;
    let (id, data) = rest.split_first_chunk()?;
    let mut kinds = [Kind::Data, Kind::Message, Kind::Acknowledgement].into_iter();
    Some((kinds.find(|&it| it as u8 == kind)?, NodeId::new(*id), data))
}
