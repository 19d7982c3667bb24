//! The application's calls: sending, receiving, and what a store needs.

use core::fmt;

use super::channel::Buffers;
use super::machine::{Conversation, Messages, find};
use super::memory::{AtMost, LENT_SPANS, Lent, Memory};
#[cfg(feature = "alloc")]
use super::memory::{Growing, Heap};
use super::queue::{NEVER, State};
use super::receipts::Receipts;
use super::recovery::{Recovery, Sent};
use super::{ChannelId, Error, MAX_MESSAGE, Mark, Name, Ticket};
use crate::Instant;

/// How a message is sent. By default it is on the application's channel, and never expires.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    channel: ChannelId,
    expiry: Option<Instant>,
    name: Option<Name>,
}

impl Options {
    /// A message on this channel.
    pub const fn on(channel: ChannelId) -> Self {
        Self {
            channel,
            expiry: None,
            name: None,
        }
    }

    /// A stored message that an earlier run has [named](super::Event::Numbered), and that may
    /// therefore have arrived. Queue all such messages first, in order. They are settled under
    /// their old flow, and a new one is drawn for those that follow.
    pub const fn named(name: Name) -> Self {
        Self {
            name: Some(name),
            ..Self::on(name.channel)
        }
    }

    /// The time at which the message ends as [expired](super::Outcome::Expired). None of it is sent
    /// after that, but its outcome waits for those of the messages before it. Sleep counts.
    #[must_use]
    pub const fn with_expiry(mut self, expiry: Instant) -> Self {
        self.expiry = Some(expiry);
        self
    }
}

/// A whole message, where it lies in the inbox.
#[non_exhaustive]
pub struct Message<'a> {
    /// Its name.
    pub name: Name,
    /// Its bytes, which may be none.
    pub data: &'a [u8],
    /// The channel's mark once it is acknowledged: what a store commits beside it.
    pub mark: Mark,
}

/// Part of a message, where it lies in the inbox.
pub struct Piece<'a> {
    /// The message's name.
    pub name: Name,
    /// The whole message's length.
    pub len: u32,
    /// Where in the message this piece lies. Zero begins a message, even if the last is unfinished.
    pub offset: u32,
    /// Its bytes, which are none only if the message is empty.
    pub data: &'a [u8],
    pub(super) since: u32,
}

impl<'a> Piece<'a> {
    /// Whether it ends the message.
    pub fn is_last(&self) -> bool {
        self.data.len() as u32 == self.len - self.offset
    }

    /// Whether it is the whole message.
    pub fn is_whole(&self) -> bool {
        self.data.len() as u32 == self.len
    }

    /// The channel's mark once the message is acknowledged.
    pub fn mark(&self) -> Mark {
        Mark {
            flow: self.name.flow,
            since: self.since,
            next: self.name.number.saturating_add(1),
        }
    }

    fn into_message(self) -> Message<'a> {
        Message {
            name: self.name,
            data: self.data,
            mark: self.mark(),
        }
    }
}

impl<'a> Messages<Lent<'a>> {
    /// The application's channel alone, on these buffers; [`Buffers::new`] says what they hold.
    pub const fn new(outbox: &'a mut [u8], inbox: &'a mut [u8]) -> Self {
        Self::with_channels([Buffers::new(ChannelId::APPLICATION, outbox, inbox)])
    }
}

impl<'a, const CHANNELS: usize> Messages<Lent<'a, CHANNELS>> {
    /// These channels, which must all differ. A message on any other is refused.
    pub const fn with_channels(channels: [Buffers<&'a mut [u8]>; CHANNELS]) -> Self {
        Self::with_window(channels)
    }
}

impl<'a, const CHANNELS: usize, const RECORDS: usize> Messages<Lent<'a, CHANNELS, RECORDS>> {
    /// As [`with_channels`](Messages::with_channels), with as many records in flight as the type
    /// says. The usual seven a round trip can be too few to fill a fast path.
    pub const fn with_window(channels: [Buffers<&'a mut [u8]>; CHANNELS]) -> Self {
        const { assert!(RECORDS >= 2, "one record is kept for probes") };
        Self {
            channels,
            recovery: Recovery::new([Sent::NONE; RECORDS]),
            receipts: Receipts::new(LENT_SPANS),
            state: Conversation::NEW,
        }
    }
}

impl<'a, const CHANNELS: usize> Messages<AtMost<'a, CHANNELS>> {
    /// These channels, unless there are none or too many, or two have one id.
    pub fn from_channels(
        channels: impl IntoIterator<Item = Buffers<&'a mut [u8]>>,
    ) -> Option<Self> {
        let mut messages = Self {
            channels: heapless::Vec::new(),
            recovery: Recovery::new([Sent::NONE; _]),
            receipts: Receipts::new(LENT_SPANS),
            state: Conversation::NEW,
        };
        for channel in channels {
            if messages.get(channel.outbox.channel()).is_some() {
                return None;
            }
            messages.channels.push(channel).ok()?;
        }
        (!messages.channels.is_empty()).then_some(messages)
    }
}

#[cfg(feature = "alloc")]
impl Messages<Heap> {
    /// Channels whose buffers are on the heap.
    pub fn growing(limits: impl core::borrow::Borrow<super::Limits>) -> Self {
        Self {
            channels: limits.borrow().channels(),
            recovery: Recovery::new(Growing::up_to(4096)),
            receipts: Receipts::new(Growing::up_to(16)),
            state: Conversation::NEW,
        }
    }
}

/// # Sending
impl<M: Memory> Messages<M> {
    /// Queues a copy of `data` on the application's channel. It is sent, whenever there is a
    /// session, until [`Event::Outcome`](super::Event::Outcome) says how it ended.
    ///
    /// # Errors
    /// [`Error::Full`] until an outcome has made room. Otherwise if it can never fit, or the peer is
    /// known to take only plain records.
    pub fn send(&mut self, data: &[u8]) -> Result<Ticket, Error> {
        self.send_with(Options::on(ChannelId::APPLICATION), data)
    }

    /// As [`send`](Self::send), on another channel or with an expiry.
    ///
    /// # Errors
    /// As for `send`, or if the channel has no buffers, or a name is out of order.
    pub fn send_with(&mut self, options: Options, data: &[u8]) -> Result<Ticket, Error> {
        self.queue(options, data.len(), data)
    }

    /// Queues a message of `len` bytes, which may be more than the outbox holds. Answer each
    /// [`Event::Writable`](super::Event::Writable) with [`write`](Self::write), and keep the source
    /// until the outcome. The channel is full while the message is being written.
    ///
    /// # Errors
    /// As for [`send_with`](Self::send_with).
    pub fn begin(&mut self, options: Options, len: u32) -> Result<Ticket, Error> {
        self.queue(options, len as usize, &[])
    }

    #[inline]
    fn queue(&mut self, options: Options, len: usize, data: &[u8]) -> Result<Ticket, Error> {
        if self.state.suspended {
            return Err(Error::Suspended);
        } else if self.state.peer_lacks_messages() {
            return Err(Error::PeerLacksMessages);
        }
        let len = u32::try_from(len).ok().filter(|&len| len <= MAX_MESSAGE);
        let len = len.ok_or(Error::TooLong)?;
        let expiry = options.expiry.map_or(NEVER, |at| self.state.time_of(at));
        let outbox = &mut self.channel(options.channel)?.outbox;
        match options.name {
            Some(name) => outbox.push_named(name, len, data, expiry),
            None => outbox.push(len, data, expiry),
        }
    }

    /// Gives the message that was [begun](Self::begin) its bytes from `offset` on. It takes as many
    /// as fit, or none if it needs another offset, and returns the offset that it needs next.
    ///
    /// # Errors
    /// If no message on the channel lacks any bytes.
    pub fn write(&mut self, channel: ChannelId, offset: u32, piece: &[u8]) -> Result<u32, Error> {
        self.make_room();
        self.channel(channel)?.outbox.write(offset, piece)
    }

    /// The longest message that the channel's outbox would take now, if it would take any.
    pub fn room(&self, channel: ChannelId) -> Option<usize> {
        self.get(channel)?.outbox.room()
    }

    /// Ends all the channel's messages as [expired](super::Outcome::Expired).
    pub fn cancel(&mut self, channel: ChannelId) {
        if let Ok(channel) = self.channel(channel) {
            channel.outbox.give_up(NEVER, State::EXPIRED_UNSENT);
        }
    }

    /// Tells the peer that there is more to come than has been queued, so that it stays awake.
    pub fn set_more_waiting(&mut self, waiting: bool) {
        self.state.more_waiting = waiting;
    }

    fn channel(&mut self, id: ChannelId) -> Result<&mut Buffers<M::Bytes>, Error> {
        find(self.channels_mut(), id).ok_or(Error::NoChannel)
    }

    fn get(&self, id: ChannelId) -> Option<&Buffers<M::Bytes>> {
        self.channels().iter().find(|it| it.outbox.channel() == id)
    }
}

/// # Receiving
///
/// What is not read stays in the inbox, and a full inbox stops the sender. Unread bytes may also go
/// away, as in a new session, and are then sent again.
impl<M: Memory> Messages<M> {
    /// Takes the next whole message on the application's channel. The sender is told that it was
    /// delivered with the next datagram, so deal with it before going round the loop.
    pub fn take(&mut self) -> Option<Message<'_>> {
        self.take_from(ChannelId::APPLICATION)
    }

    /// As [`take`](Self::take), on any channel. It also acknowledges all that was read before.
    pub fn take_from(&mut self, channel: ChannelId) -> Option<Message<'_>> {
        self.read_whole(channel, true)
    }

    /// Reads the next whole message without acknowledging it, as when it must first be stored. Later
    /// ones can be read meanwhile. Follow it with [`acknowledge`](Self::acknowledge); if the node is
    /// [suspended](Self::suspend) before that, the message comes again.
    pub fn read(&mut self, channel: ChannelId) -> Option<Message<'_>> {
        self.read_whole(channel, false)
    }

    fn read_whole(&mut self, channel: ChannelId, acknowledge: bool) -> Option<Message<'_>> {
        let inbox = &mut self.channel(channel).ok()?.inbox;
        inbox.peek().filter(Piece::is_whole)?;
        inbox.read(usize::MAX, acknowledge).map(Piece::into_message)
    }

    /// What has arrived of the next message, without reading it.
    pub fn peek(&self, channel: ChannelId) -> Option<Piece<'_>> {
        self.get(channel)?.inbox.peek()
    }

    /// Reads up to `most` of the bytes that have arrived, as for an image on its way to flash. After
    /// a message's [last](Piece::is_last) piece, [`acknowledge`](Self::acknowledge) it.
    pub fn read_piece(&mut self, channel: ChannelId, most: usize) -> Option<Piece<'_>> {
        let channel = self.channel(channel).ok().filter(|_| most > 0)?;
        channel.inbox.read(most, false)
    }

    /// Tells the sender that this message, and all that were read before it, have been taken.
    ///
    /// # Errors
    /// If it has not been read to its end, or the sender has since left its flow.
    pub fn acknowledge(&mut self, name: Name) -> Result<(), Error> {
        self.channel(name.channel)?.inbox.acknowledge(name)
    }

    /// Declines a message that has been seen and not acknowledged. The sender hears of it once those
    /// before it are acknowledged, and sends again any after it that were read.
    ///
    /// # Errors
    /// If the name is not that of such a message.
    pub fn refuse(&mut self, name: Name) -> Result<(), Error> {
        self.channel(name.channel)?.inbox.refuse(name)
    }
}

/// # Keeping messages in a store
///
/// A store, or flash, can be rolled back, so it holds only names and marks, and never the right to
/// go on numbering a flow.
impl<M: Memory> Messages<M> {
    /// What has been taken on this channel, once the peer has stated a flow.
    pub fn mark(&self, channel: ChannelId) -> Option<Mark> {
        self.get(channel)?.inbox.mark()
    }

    /// Replaces the channel's mark with a stored one. What was read beyond it comes again.
    ///
    /// # Errors
    /// If the channel has no buffers.
    pub fn restore_mark(&mut self, channel: ChannelId, mark: Mark) -> Result<(), Error> {
        let inbox = &mut self.channel(channel)?.inbox;
        inbox.restore(mark.flow, mark.since, mark.next);
        Ok(())
    }

    /// Gives the last name that the store knows of, when all its named messages have had outcomes.
    /// Before a new flow begins, [`Event::PeerIsAhead`](super::Event::PeerIsAhead) then shows whether
    /// the peer has had later ones. With [named](Options::named) messages this is not needed.
    ///
    /// # Errors
    /// If the channel has no buffers, or already has messages.
    pub fn restore_flow(&mut self, last: Name) -> Result<(), Error> {
        let outbox = &mut self.channel(last.channel)?.outbox;
        outbox.restore_flow(last.flow, last.number.saturating_add(1))
    }

    /// From now on each message on this channel waits, once it is [named](super::Event::Numbered),
    /// until it is [released](Self::release). Store the name meanwhile, and after a restart queue
    /// the message as [`Options::named`]: the peer then takes it only once.
    ///
    /// # Errors
    /// If the channel has no buffers.
    pub fn hold_numbers(&mut self, channel: ChannelId) -> Result<(), Error> {
        self.channel(channel).map(|it| it.outbox.hold_numbers())
    }

    /// Lets this message be sent, and those named before it.
    ///
    /// # Errors
    /// If this run has not given the name, or has left its flow.
    pub fn release(&mut self, name: Name) -> Result<(), Error> {
        self.channel(name.channel)?.outbox.release(name)
    }

    /// Forgets all marks, and all messages without giving their outcomes, because the store knows
    /// better: another gateway may have served the peer meanwhile. Nothing is sent or reported until
    /// [`reloaded`](Self::reloaded), so the marks and messages can take their time to load.
    pub fn reload(&mut self) {
        self.state.reloading = true;
        for channel in self.channels_mut() {
            channel.outbox.clear();
            channel.inbox.restore(0, 0, 0);
        }
    }

    /// Ends a [`reload`](Self::reload).
    pub fn reloaded(&mut self) {
        self.state.reloading = false;
    }
}

impl fmt::Debug for Message<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Message({}, {} bytes)", self.name, self.data.len())
    }
}

impl fmt::Debug for Piece<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, offset, len, total) = (self.name, self.offset, self.data.len(), self.len);
        write!(f, "Piece({name}, {len} bytes at {offset} of {total})")
    }
}
