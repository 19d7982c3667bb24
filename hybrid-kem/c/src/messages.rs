//! Messages: acknowledged, in order, and of any size.

use core::ffi::c_void;

use hybrid_kem::Instant;
use hybrid_kem::messages::{self, Buffers, ChannelId, Messages, Name, Options, Ticket};

use crate::layer::{Channels, MessageLayer};
use crate::link::{Link, cleared, with_whole};
use crate::memory;
use crate::policy::PQLINK_NEVER;
use crate::report::Detail;
use crate::status::*;

/// The most channels that one link can have.
pub const PQLINK_MAX_CHANNELS: usize = 4;
/// Bytes enough for a link's message layer, on any target, beside its channels' buffers.
pub const PQLINK_MESSAGES_SIZE: usize = 2048;
const _: () = assert!(memory::needed::<MessageLayer>() <= PQLINK_MESSAGES_SIZE);
/// What a message takes in an outbox beside its own bytes.
pub const PQLINK_OUTBOX_OVERHEAD: usize = 12;
const _: () = assert!(PQLINK_OUTBOX_OVERHEAD == messages::OUTBOX_OVERHEAD);
/// The channel that `pqlink listen`, `connect` and `gateway` carry. Numbers 8 to 15 are yours too.
pub const PQLINK_CHANNEL_APPLICATION: u8 = 0;

/// One ordered channel each way. A message that is long, lost or unread holds up only its own.
#[repr(C)]
pub struct Channel {
    /// Keeps each message that you send until its outcome. NULL if the channel only receives.
    pub outbox: *mut u8,
    /// Its size.
    pub outbox_size: usize,
    /// All that the peer can make this node hold. NULL if the channel only sends.
    pub inbox: *mut u8,
    /// Its size. A whole message can be one byte shorter up to 128, and two up to 16 KiB.
    pub inbox_size: usize,
    /// The longest message to accept, or 0 for what fits the inbox. A longer one is read in pieces.
    pub limit: u32,
    /// The channel's number, below 16.
    pub id: u8,
}

/// The memory of a link's messages. The link keeps all of it but the `channels` array itself.
#[repr(C)]
pub struct MessagesConfig {
    /// From one to PQLINK_MAX_CHANNELS, with different numbers.
    pub channels: *const Channel,
    /// How many.
    pub channel_count: usize,
    /// Retained RAM for the messages that wait through a sleep, or NULL if they fit beside the session:
    /// about 240 bytes of outbox with one channel, and 45 fewer with each further one.
    pub retained: *mut u8,
    /// Its size. The outboxes' sizes, 50 bytes, and 150 for each channel are always enough.
    pub retained_size: usize,
}

/// A message or a piece of one, where it lies in the inbox until the next call on the link.
#[repr(C)]
pub struct Message {
    /// Its bytes.
    pub data: *const u8,
    /// How many. After a failure, 0.
    pub len: usize,
    /// With `channel` and `number`, a name that no other message has.
    pub flow: u64,
    /// Its place in the flow.
    pub number: u32,
    /// Where in the message these bytes lie. Zero begins a message, even if the last is unfinished.
    pub offset: u32,
    /// The length of the whole message.
    pub total_len: u32,
    /// Its channel.
    pub channel: u8,
}

impl Default for Message {
    fn default() -> Self {
        Self {
            data: core::ptr::null(),
            len: 0,
            flow: 0,
            number: 0,
            offset: 0,
            total_len: 0,
            channel: 0,
        }
    }
}

impl Message {
    fn new(name: Name, data: &[u8], offset: u32, total_len: u32) -> Self {
        Self {
            data: data.as_ptr(),
            len: data.len(),
            flow: name.flow,
            number: name.number,
            offset,
            total_len,
            channel: name.channel.number(),
        }
    }

    fn name(&self) -> Result<Name, Status> {
        Ok(Name {
            flow: self.flow,
            channel: channel_id(self.channel)?,
            number: self.number,
        })
    }
}

fn channel_id(number: u8) -> Result<ChannelId, Status> {
    given(ChannelId::new(number))
}

impl Channel {
    unsafe fn load(&self) -> Result<Buffers<&'static mut [u8]>, Status> {
        // SAFETY: the caller's promise that both are the link's until it is wiped.
        let (outbox, inbox) = unsafe {
            (
                memory::bytes_mut(self.outbox, self.outbox_size)?,
                memory::bytes_mut(self.inbox, self.inbox_size)?,
            )
        };
        let buffers = Buffers::new(channel_id(self.id)?, outbox, inbox);
        Ok(match self.limit {
            0 => buffers,
            limit => buffers.with_limit(limit),
        })
    }
}

fn with_messages(
    link: Option<&mut Link>,
    body: impl FnOnce(&mut Channels) -> Result<(), Detail>,
) -> Status {
    with_whole(link, |link| {
        let layer = link.layer.as_deref_mut();
        body(layer.ok_or(messages::Error::NoChannel)?.messages())
    })
}

fn options(channel: u8, expiry: u64) -> Result<Options, Status> {
    let options = Options::on(channel_id(channel)?);
    Ok(match expiry {
        PQLINK_NEVER => options,
        _ => options.with_expiry(Instant::from_millis(expiry)),
    })
}

fn report(ticket: Ticket, out: Option<&mut u32>) {
    if let Some(out) = out {
        *out = ticket.serial;
    }
}

/// The bytes that a message layer needs in this build.
#[unsafe(no_mangle)]
pub extern "C" fn pqlink_messages_size() -> usize {
    memory::needed::<MessageLayer>()
}

/// Gives the link a message layer in `memory`, once, before it is resumed or has a session. The
/// link's own functions then run the layer too, put it to sleep, and report its events.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_messages_init(
    link: Option<&mut Link>,
    memory: *mut c_void,
    size: usize,
    config: Option<&MessagesConfig>,
) -> Status {
    with_whole(link, |link| {
        let config = given(config)?;
        if link.layer.is_some() || link.inner.session().is_some() {
            return Err(PQLINK_ERR_TOO_LATE.into());
        }
        let build = || {
            // SAFETY: the caller's promise.
            let (channels, retained) = unsafe {
                (
                    memory::slice(config.channels, config.channel_count)?,
                    memory::bytes_mut(config.retained, config.retained_size)?,
                )
            };
            // SAFETY: the caller's promise.
            let loaded = channels.iter().map_while(|it| unsafe { it.load() }.ok());
            let mut count = 0;
            let messages = Messages::from_channels(loaded.inspect(|_| count += 1));
            let messages = given(messages.filter(|_| count == channels.len()))?;
            Ok(MessageLayer::new(messages, retained))
        };
        let mut layer = core::ptr::null_mut();
        // SAFETY: the caller's promise that the memory is the link's until it is wiped.
        link.layer = Some(unsafe {
            memory::place(Some(&mut layer), memory, size, build)?;
            &mut *layer
        });
        Ok(())
    })
}

/// Queues a copy of `data`, and sends it whenever there is a session, until a PQLINK_EVENT_OUTCOME
/// with the same channel and `*ticket` says how it ended. `expiry` is the time at which to give up, or
/// PQLINK_NEVER. `ticket` may be NULL. After PQLINK_ERR_FULL, an outcome makes room.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_messages_send(
    link: Option<&mut Link>,
    channel: u8,
    data: *const c_void,
    len: usize,
    expiry: u64,
    ticket: Option<&mut u32>,
) -> Status {
    // SAFETY: the caller's promise.
    let data = unsafe { memory::slice(data.cast::<u8>(), len) };
    with_messages(link, |messages| {
        report(
            messages.send_with(options(channel, expiry)?, data?)?,
            ticket,
        );
        Ok(())
    })
}

/// As pqlink_messages_send, for a message that may be longer than the outbox. Answer each
/// PQLINK_EVENT_WRITABLE with pqlink_messages_write, and keep the source until the outcome.
#[unsafe(no_mangle)]
pub extern "C" fn pqlink_messages_begin(
    link: Option<&mut Link>,
    channel: u8,
    len: u32,
    expiry: u64,
    ticket: Option<&mut u32>,
) -> Status {
    with_messages(link, |messages| {
        report(messages.begin(options(channel, expiry)?, len)?, ticket);
        Ok(())
    })
}

/// Offers the begun message its bytes from `*offset` on. It takes as many as fit, and sets `*offset` to
/// where it needs them next.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_messages_write(
    link: Option<&mut Link>,
    channel: u8,
    offset: Option<&mut u32>,
    data: *const c_void,
    len: usize,
) -> Status {
    // SAFETY: the caller's promise.
    let data = unsafe { memory::slice(data.cast::<u8>(), len) };
    with_messages(link, |messages| {
        let offset = given(offset)?;
        *offset = messages.write(channel_id(channel)?, *offset, data?)?;
        Ok(())
    })
}

/// Ends all the channel's messages as expired.
#[unsafe(no_mangle)]
pub extern "C" fn pqlink_messages_cancel(link: Option<&mut Link>, channel: u8) -> Status {
    with_messages(link, |messages| {
        messages.cancel(channel_id(channel)?);
        Ok(())
    })
}

/// Takes the channel's next whole message, or gives PQLINK_NONE. The next pqlink_link_transmit tells
/// the sender that it was delivered, so deal with it first.
#[unsafe(no_mangle)]
pub extern "C" fn pqlink_messages_take(
    link: Option<&mut Link>,
    channel: u8,
    message: Option<&mut Message>,
) -> Status {
    let out = cleared(message);
    with_whole(link, |link| {
        let (out, channel) = (out?, channel_id(channel)?);
        let layer = link
            .layer
            .as_deref_mut()
            .ok_or(messages::Error::NoChannel)?;
        layer.admit(&mut link.inner, channel)?;
        let taken = layer.messages().take_from(channel).ok_or(PQLINK_NONE)?;
        *out = Message::new(taken.name, taken.data, 0, taken.data.len() as u32);
        Ok(())
    })
}

/// Reads up to `most` of the bytes that have arrived of a message, as for an image on its way to flash,
/// or gives PQLINK_NONE. After its last piece, pqlink_messages_acknowledge it.
#[unsafe(no_mangle)]
pub extern "C" fn pqlink_messages_read(
    link: Option<&mut Link>,
    channel: u8,
    most: usize,
    piece: Option<&mut Message>,
) -> Status {
    let out = cleared(piece);
    with_messages(link, |messages| {
        let out = out?;
        let piece = messages
            .read_piece(channel_id(channel)?, most)
            .ok_or(PQLINK_NONE)?;
        *out = Message::new(piece.name, piece.data, piece.offset, piece.len);
        Ok(())
    })
}

/// Tells the sender that this message, which has been read to its end, and all before it are taken.
#[unsafe(no_mangle)]
pub extern "C" fn pqlink_messages_acknowledge(
    link: Option<&mut Link>,
    message: Option<&Message>,
) -> Status {
    with_messages(link, |messages| {
        Ok(messages.acknowledge(given(message)?.name()?)?)
    })
}

/// Declines a message of which some or all has been read. The sender's outcome is a refusal.
#[unsafe(no_mangle)]
pub extern "C" fn pqlink_messages_refuse(
    link: Option<&mut Link>,
    message: Option<&Message>,
) -> Status {
    with_messages(link, |messages| {
        Ok(messages.refuse(given(message)?.name()?)?)
    })
}
