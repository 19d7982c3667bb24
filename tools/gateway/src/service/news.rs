//! What any kind of service tells the gateway.

use hybrid_kem::NodeId;
use hybrid_kem::messages::Name;

/// Stands for a device's message while the service is taking it.
#[derive(Clone, Copy)]
pub(crate) struct Receipt {
    pub(crate) port: usize,
    pub(crate) peer: NodeId,
    pub(crate) name: Name,
}

/// What became of a message that was offered to the service.
pub(crate) enum Offer {
    Taken,
    /// [`News`] of it will follow.
    Queued,
    /// The service cannot take it now, and it stays in the device's inbox.
    Later,
}

pub(crate) enum News {
    Downlink(NodeId, Vec<u8>),
    /// The service sent something that is no downlink.
    Malformed,
    Taken(Receipt),
    Declined(Receipt),
}
