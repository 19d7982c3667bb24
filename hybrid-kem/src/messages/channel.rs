//! A channel's two halves, and the memory that they are given.

#[cfg(feature = "alloc")]
use alloc::boxed::Box;
use core::fmt;

use super::ChannelId;
use super::inbox::{Inbox, whole_limit};
#[cfg(feature = "alloc")]
use super::memory::Growing;
use super::memory::{Bytes, LENT_SPANS};
use super::outbox::Outbox;

/// One channel's memory, for [`Messages::with_channels`](super::Messages::with_channels).
pub struct Buffers<B: Bytes> {
    pub(super) outbox: Outbox<B>,
    pub(super) inbox: Inbox<B>,
}

impl<'a> Buffers<&'a mut [u8]> {
    /// Lends a channel an outbox and an inbox. Either may be empty, if the channel is one-way.
    ///
    /// The outbox keeps each message until its outcome, and needs
    /// [`OUTBOX_OVERHEAD`](super::OUTBOX_OVERHEAD) bytes beside each. The inbox is all that the peer
    /// can make this node hold. It takes a message one byte shorter than itself up to 128 bytes, two
    /// up to 16 KiB and three up to 2 MiB; longer ones are refused.
    pub const fn new(channel: ChannelId, outbox: &'a mut [u8], inbox: &'a mut [u8]) -> Self {
        let limit = whole_limit(inbox.len());
        Self {
            outbox: Outbox::new(channel, outbox),
            inbox: Inbox::new(channel, inbox, LENT_SPANS, limit),
        }
    }

    /// Sets the longest message that the channel takes. One that is longer than the inbox never
    /// arrives whole, and must be [read in pieces](super::Messages::read_piece).
    #[must_use]
    pub const fn with_limit(mut self, limit: u32) -> Self {
        self.inbox.set_limit(limit);
        self
    }
}

impl<B: Bytes> fmt::Debug for Buffers<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffers")
            .field("channel", &self.outbox.channel())
            .finish_non_exhaustive()
    }
}

/// The channels of a peer whose buffers are on the heap, and how far those may grow.
///
/// The sizes mean what they do for [`Buffers::new`]. A buffer in use may take twice its size from
/// the allocator, and an idle one takes nothing.
#[cfg(feature = "alloc")]
#[derive(Clone, Debug)]
pub struct Limits {
    channels: [Option<Sizes>; ChannelId::COUNT],
    pub(super) peers: u32,
}

#[cfg(feature = "alloc")]
#[derive(Clone, Copy, Debug)]
struct Sizes {
    outbox: usize,
    inbox: usize,
    limit: u32,
}

#[cfg(feature = "alloc")]
impl Limits {
    /// The longest message under [`Limits::new`], 1 MiB.
    pub const DEFAULT_MESSAGE: usize = 1 << 20;

    /// The application's channel alone, with room for one of the longest messages each way.
    pub const fn new() -> Self {
        let outbox = Self::DEFAULT_MESSAGE + super::OUTBOX_OVERHEAD;
        let inbox = Self::DEFAULT_MESSAGE + 3;
        let (channels, peers) = ([None; _], 1 << 18);
        Self { channels, peers }.with_channel(ChannelId::APPLICATION, outbox, inbox)
    }

    /// Sets how many peers a [`Hub`](super::Hub) keeps, with or without a session: 262,144 by default.
    #[must_use]
    pub const fn with_peers(mut self, peers: u32) -> Self {
        self.peers = peers;
        self
    }

    /// Adds a channel, or gives it other sizes.
    #[must_use]
    pub const fn with_channel(mut self, channel: ChannelId, outbox: usize, inbox: usize) -> Self {
        self.channels[channel.number() as usize] = Some(Sizes {
            outbox,
            inbox,
            limit: whole_limit(inbox),
        });
        self
    }

    /// As [`Buffers::with_limit`], for a channel that has been added.
    #[must_use]
    pub const fn with_limit(mut self, channel: ChannelId, limit: u32) -> Self {
        if let Some(sizes) = &mut self.channels[channel.number() as usize] {
            sizes.limit = limit;
        }
        self
    }

    pub(super) fn channels(&self) -> Box<[Buffers<Growing<u8>>]> {
        /// The holes that a stream may have before records beyond them are dropped.
        const HOLES: usize = 256;

        let channels = (0..).zip(self.channels).filter_map(|(number, sizes)| {
            let (channel, sizes) = (ChannelId::new(number)?, sizes?);
            let bytes = |size| Growing::up_to(size).secret_if(channel.is_secret());
            let mut inbox = Inbox::new(channel, bytes(sizes.inbox), Growing::up_to(HOLES), 0);
            inbox.set_limit(sizes.limit);
            let outbox = Outbox::new(channel, bytes(sizes.outbox));
            Some(Buffers { outbox, inbox })
        });
        channels.collect()
    }
}

#[cfg(feature = "alloc")]
impl Default for Limits {
    fn default() -> Self {
        Self::new()
    }
}
