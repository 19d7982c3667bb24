//! What the layer reports: events, outcomes, errors and its status.

use core::fmt;

use super::{ChannelId, Name, Ticket};
use crate::error::reasons;

/// News of the messages to or from one peer. None is ever lost for want of polling.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Event {
    /// A message that this node sent has ended, and its room in the outbox is free. Each message
    /// has one outcome, and a channel's outcomes come in the order of its messages.
    Outcome {
        /// Which message.
        ticket: Ticket,
        /// Its length.
        len: u32,
        /// How it ended.
        outcome: Outcome,
    },
    /// More has arrived on this channel, though perhaps not yet a whole message. This is not
    /// repeated for what is left unread.
    Readable(ChannelId),
    /// The message that is being written in pieces has room for its bytes from `offset` on. The
    /// offset goes back if the peer has lost bytes that the outbox no longer holds.
    Writable {
        /// The channel.
        channel: ChannelId,
        /// What to pass to [`write`](super::Messages::write).
        offset: u32,
    },
    /// The peer has given up on messages that this node had not read, or had read only in part.
    Gap {
        /// The channel.
        channel: ChannelId,
        /// How many will never come.
        missed: u32,
    },
    /// The peer's messages now belong to a flow that this node did not know, because one of the two
    /// has started afresh. A message that had been read in part will not be finished.
    NewFlow {
        /// The channel.
        channel: ChannelId,
        /// The first number that will come. Above zero, this node has joined in mid-stream.
        first: u32,
    },
    /// The peer no longer knows of messages that it acknowledged: it has lost its state, or is
    /// another node. Delivery goes on from the first message without an outcome.
    PeerLostPlace(ChannelId),
    /// The peer has had messages of a restored flow that the store knows nothing of, so the store has
    /// been rolled back. Messages in it that have no name may have arrived under one.
    PeerIsAhead(ChannelId),
    /// The peer takes only plain records, so the messages that were waiting for it are refused.
    PeerLacksMessages,
    /// Under [`hold_numbers`](super::Messages::hold_numbers), a message has got its name. It is
    /// sent once that has been stored and [released](super::Messages::release).
    Numbered {
        /// Which message.
        ticket: Ticket,
        /// Its name.
        name: Name,
    },
}

/// How a message ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Outcome {
    /// The peer's application has taken it.
    Delivered,
    /// The peer will not take it.
    Refused(Refusal),
    /// This node has stopped trying.
    Expired {
        /// Whether any of it was sent. If so, the peer may have taken it.
        may_have_arrived: bool,
    },
}

reasons! {
    /// Why a peer will not take a message.
    Refusal {
        TooLong = "the message is longer than the peer's limit",
        Declined = "the peer's application declined the message",
        NoChannel = "the peer does not receive on this channel",
        PeerLacksMessages = "the peer takes only plain records",
    }
}

reasons! {
    /// Why a call on [`Messages`](super::Messages) did nothing.
    Error {
        Full = "the outbox has no room until an earlier message has had its outcome",
        TooLong = "the message is longer than the outbox can ever hold",
        NoChannel = "the channel has no buffers",
        PeerLacksMessages = "the peer takes only plain records",
        NotWriting = "no message on this channel is being written in pieces",
        UnknownName = "the name is not that of a message in hand",
        OutOfOrder = "named messages must be of one flow, in order, and before any other",
        SnapshotTooLong = "the waiting messages do not fit in the retained memory",
        AlreadyInUse = "messages were queued before resuming",
        Suspended = "the layer is suspended, and must be resumed first",
        NamesHeld = "a name has not been released",
    }
}

/// How things stand with one peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Status {
    /// This node's messages whose outcome has yet to be polled, on all channels.
    pub unsettled: u32,
    /// The bytes of the inboxes that are in use, gaps included.
    pub unread: usize,
    /// The bytes of all messages that were reported as delivered since boot or waking.
    pub delivered_bytes: u64,
    /// Whether the peer has more to send than has arrived. `None` until it has said so in this
    /// session, and again on waking.
    pub peer_waiting: Option<bool>,
    /// Whether the peer is known to take only plain records.
    pub peer_lacks_messages: bool,
    /// Records whose data was sent again. It wraps.
    pub resends: u32,
}

impl Outcome {
    /// `delivered`, `refused` or `expired`: a stable label for logs and metrics.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Delivered => "delivered",
            Self::Refused(_) => "refused",
            Self::Expired { .. } => "expired",
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())?;
        match *self {
            Self::Delivered => Ok(()),
            Self::Refused(why) => write!(f, ": {why}"),
            Self::Expired { may_have_arrived } => f.write_str(match may_have_arrived {
                true => ", but may have arrived",
                false => " before it was sent",
            }),
        }
    }
}
