//! What the caller says about a peer.

use crate::{Address, NodeId, RekeyPolicy};

/// A peer's id, which of the two nodes dials, and the policy that rotates their keys.
#[derive(Clone, Debug)]
pub struct Peer<R = ()> {
    pub(crate) id: NodeId,
    pub(crate) dial: Option<Address>,
    pub(crate) accept: bool,
    pub(super) policy: R,
}

impl Peer {
    /// A peer that this node dials, and dials again whenever the link is down.
    pub const fn dial(id: NodeId, address: Address) -> Self {
        Self {
            id,
            dial: Some(address),
            accept: false,
            policy: (),
        }
    }

    /// A peer that dials this node.
    pub const fn accept(id: NodeId) -> Self {
        Self {
            id,
            dial: None,
            accept: true,
            policy: (),
        }
    }

    /// A peer that this node both dials and accepts. All its key sets need private roots.
    pub const fn dial_and_accept(id: NodeId, address: Address) -> Self {
        Self {
            id,
            dial: Some(address),
            accept: true,
            policy: (),
        }
    }

    /// Rotates this link's keys when `policy` says so, as well as at the limits. Either node
    /// may ask for a rekey, so the one that keeps keys for the shorter time decides.
    pub const fn with_policy<R: RekeyPolicy>(self, policy: R) -> Peer<R> {
        Peer {
            id: self.id,
            dial: self.dial,
            accept: self.accept,
            policy,
        }
    }
}
