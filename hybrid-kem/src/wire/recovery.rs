//! The packets by which a link recovers: QUERY, its answers, and MISSING.

use super::{GONE, HERE, MISSING, QUERY, UNSIGNED, write_under_kf};
use crate::bytes::{Reader, join};
use crate::{NodeId, Suite, TAG_LEN};

const QUERY_LEN: usize = 50;
/// Shorter than QUERY, so that a node amplifies nothing.
const ANSWER_LEN: usize = 29;

/// The fields of QUERY.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Query {
    /// The session's suite.
    pub suite: Suite,
    /// The asker's session id.
    pub sid: u32,
    /// The session id that the peer should know.
    pub peer_sid: u32,
    /// Who asks.
    pub asker: NodeId,
    /// Who is asked.
    pub peer: NodeId,
    /// The age of the session or attempt in milliseconds, which serves as the nonce.
    pub(crate) age: u64,
}

/// The fields of HERE and GONE.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Answer {
    /// Whether the node has the session or slot.
    pub here: bool,
    /// The asker's session id.
    pub sid: u32,
    pub(crate) age: u64,
}

/// The fields of MISSING in a cold start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Missing<'a> {
    /// The receiver's session id.
    pub sid: u32,
    /// What the sender lacks.
    pub lacking: Lacking<'a>,
}

/// What a node lacks of a Noise message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lacking<'a> {
    /// The message, counted from 1.
    pub number: u8,
    /// The largest datagram that it wants.
    pub size: u16,
    /// A bit for each 32 bytes, from the top bit of the first byte on.
    pub bitmap: &'a [u8],
}

impl Query {
    pub(super) fn read(mut fields: Reader<'_>) -> Option<Self> {
        let query = Self {
            suite: Suite::from_byte(fields.u8()?)?,
            sid: fields.u32()?,
            peer_sid: fields.u32()?,
            asker: fields.u64()?.into(),
            peer: fields.u64()?.into(),
            age: fields.u64()?,
        };
        fields.0.is_empty().then_some(query)
    }

    /// The packet without its tag.
    pub(crate) fn body(&self) -> [u8; QUERY_LEN - TAG_LEN] {
        join![
            [QUERY, self.suite.to_byte()],
            self.sid.to_be_bytes(),
            self.peer_sid.to_be_bytes(),
            self.asker.to_bytes(),
            self.peer.to_bytes(),
            self.age.to_be_bytes()
        ]
    }

    pub(crate) fn encode(&self) -> [u8; QUERY_LEN] {
        join![self.body(), UNSIGNED]
    }

    pub(crate) fn answer(&self, here: bool) -> [u8; ANSWER_LEN] {
        let kind = if here { HERE } else { GONE };
        join![
            [kind],
            self.sid.to_be_bytes(),
            self.age.to_be_bytes(),
            UNSIGNED
        ]
    }
}

impl Answer {
    pub(super) fn read(kind: u8, mut fields: Reader<'_>) -> Option<Self> {
        let (here, sid, age) = (kind == HERE, fields.u32()?, fields.u64()?);
        fields.0.is_empty().then_some(Self { here, sid, age })
    }
}

impl<'a> Missing<'a> {
    pub(super) fn read(mut fields: Reader<'a>) -> Option<Self> {
        let (number, size, sid) = (fields.u8()?, fields.u16()?, fields.u32()?);
        let lacking = Lacking {
            number,
            size,
            bitmap: fields.0,
        };
        (!fields.0.is_empty()).then_some(Self { sid, lacking })
    }

    /// Writes the packet with room for its tag, and returns its length.
    pub(crate) fn encode(&self, out: &mut [u8]) -> usize {
        let Lacking {
            number,
            size,
            bitmap,
        } = self.lacking;
        write_under_kf([MISSING, number], size, self.sid, bitmap, out)
    }
}
