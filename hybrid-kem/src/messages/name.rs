//! What channels and messages are called.

use core::fmt;

/// One of sixteen independent, ordered channels in each direction. A message that is long, lost or
/// unread holds up only its own.
///
/// Numbers 4 to 7 are reserved for this project, and 8 to 15 are the application's to use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct ChannelId(u8);

impl ChannelId {
    /// The application's messages, and the default.
    pub const APPLICATION: Self = Self(0);
    /// Fleet management: revocation lists and credentials.
    pub const MANAGEMENT: Self = Self(1);
    /// Firmware updates.
    pub const UPDATES: Self = Self(2);
    /// The entropy service. What leaves this channel's buffers is erased by the end of the driver's
    /// turn, and on the heap when they are dropped.
    pub const ENTROPY: Self = Self(3);
    /// How many channels there are.
    pub const COUNT: usize = 16;

    /// The channel with this number, if it is below [`COUNT`](Self::COUNT).
    pub const fn new(number: u8) -> Option<Self> {
        match (number as usize) < Self::COUNT {
            true => Some(Self(number)),
            false => None,
        }
    }

    /// The channel's number.
    pub const fn number(self) -> u8 {
        self.0
    }

    pub(super) const fn is_secret(self) -> bool {
        self.0 == Self::ENTROPY.0
    }

    /// The channel in the low four bits of a frame's first byte.
    pub(super) const fn in_byte(byte: u8) -> Self {
        Self(byte & 0x0f)
    }
}

/// What both ends call a message. A name outlives rekeys, sessions, sleep and failover, and two
/// different messages never have the same one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Name {
    /// The random id that the sender drew for this run of messages. It is never zero.
    pub flow: u64,
    /// The channel.
    pub channel: ChannelId,
    /// The message's place in the flow, from zero.
    pub number: u32,
}

/// The sender's own handle on a message, from the call that queues it to its outcome. A message
/// has no [`Name`] until it is first sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Ticket {
    /// The channel.
    pub channel: ChannelId,
    /// Counts the channel's messages from zero, through sleep too, and wraps.
    pub serial: u32,
}

/// What a receiver has taken on one channel: the messages of `flow` from `since` up to, but not
/// including, `next`. Stored with the messages, it keeps a restart from taking one twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Mark {
    /// The sender's flow.
    pub flow: u64,
    /// The first message after the last gap.
    pub since: u32,
    /// The first message that has not been taken.
    pub next: u32,
}

impl fmt::Display for ChannelId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// As in `00c0ffee00c0ffee-0-17`.
impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}-{}-{}", self.flow, self.channel, self.number)
    }
}
