//! What a link tells: events, its state, and reasons in words.

use core::ffi::c_char;
use core::fmt::{self, Write};

use hybrid_kem::fleet::RevocationError;
use hybrid_kem::messages::{self, Outcome};
use hybrid_kem::provider::BackendError;
use hybrid_kem::{ConfigError, DropReason, RekeyReason, ResumeError, SendError};

use crate::link::Link;
use crate::policy::*;
use crate::status::*;
use crate::{memory, pool};

/// A session came up, in place of any earlier one. Data can flow.
pub const PQLINK_EVENT_UP: u32 = 1;
/// Records now go out under new keys.
pub const PQLINK_EVENT_REKEYED: u32 = 2;
/// The peer has stopped answering. The session stays, and a node that dials does so beside it.
pub const PQLINK_EVENT_UNANSWERED: u32 = 3;
/// A handshake failed. A node that dials tries again.
pub const PQLINK_EVENT_HANDSHAKE_FAILED: u32 = 4;
/// A rekey failed. The current keys stay in use.
pub const PQLINK_EVENT_REKEY_FAILED: u32 = 5;
/// The session ended.
pub const PQLINK_EVENT_DOWN: u32 = 6;
/// The peer keeps replacing a session that is in use: two devices may share its id.
pub const PQLINK_EVENT_DISPLACED: u32 = 7;
/// The peer no longer has the session, so recent plain records may be lost. A dial follows.
pub const PQLINK_EVENT_SESSION_LOST: u32 = 8;
/// The largest datagram that is known to cross the path is now `value` bytes.
pub const PQLINK_EVENT_PATH_MTU: u32 = 9;
/// The message with this `channel` and `ticket` has ended with `outcome`. Its length is `value`.
pub const PQLINK_EVENT_OUTCOME: u32 = 10;
/// More has arrived on `channel`: take or read until PQLINK_NONE.
pub const PQLINK_EVENT_READABLE: u32 = 11;
/// The message that was begun on `channel` has room for its bytes from offset `value` on.
pub const PQLINK_EVENT_WRITABLE: u32 = 12;
/// The peer has given up on `value` messages on `channel`.
pub const PQLINK_EVENT_GAP: u32 = 13;
/// One node has started afresh, and the peer's messages on `channel` go on from number `value`. One
/// that was read in part will not be finished.
pub const PQLINK_EVENT_NEW_FLOW: u32 = 14;
/// The peer no longer knows of messages on `channel` that it acknowledged.
pub const PQLINK_EVENT_PEER_LOST_PLACE: u32 = 15;
/// The peer takes only plain records, so the messages that were waiting are refused.
pub const PQLINK_EVENT_PEER_LACKS_MESSAGES: u32 = 16;
/// A device: reset now, so that the bootloader starts a new image, or the old one after a failed trial.
pub const PQLINK_EVENT_UPDATE_READY: u32 = 17;
/// A device: news of its lists, its credential, an update or its flash, for a log.
pub const PQLINK_EVENT_UPKEEP: u32 = 18;

/// The peer's application has taken the message.
pub const PQLINK_OUTCOME_DELIVERED: u8 = 1;
/// The peer will not take it. pqlink_link_explain says why.
pub const PQLINK_OUTCOME_REFUSED: u8 = 2;
/// It expired after some of it was sent, so the peer may have taken it.
pub const PQLINK_OUTCOME_EXPIRED: u8 = 3;
/// It expired before any of it was sent.
pub const PQLINK_OUTCOME_UNSENT: u8 = 4;

/// A change in the link, or news of its messages. A field that the kind does not name is zero.
#[repr(C)]
#[derive(Default)]
pub struct Event {
    /// A PQLINK_EVENT_ value. Ignore any other.
    pub kind: u32,
    /// For PQLINK_EVENT_REKEYED, a PQLINK_REASON_ value.
    pub reason: u32,
    /// What pqlink_messages_send or pqlink_messages_begin gave.
    pub ticket: u32,
    /// A number, as the kind says.
    pub value: u32,
    /// A channel's number.
    pub channel: u8,
    /// A PQLINK_OUTCOME_ value.
    pub outcome: u8,
}

/// A link as it stands, with its counters since pqlink_link_init.
#[repr(C)]
pub struct State {
    /// Data records sealed.
    pub records_sent: u64,
    /// Data records delivered.
    pub records_received: u64,
    /// Datagrams dropped.
    pub dropped: u32,
    /// Sessions that came up.
    pub sessions: u32,
    /// Changes of key within sessions.
    pub rekeys: u32,
    /// The most data in one record; 0 without a session.
    pub max_data: u16,
    /// There is a session.
    pub up: bool,
    /// Nothing is under way, due or unacknowledged, so the node may sleep.
    pub idle: bool,
    /// The most data in a record that is known to cross the path; 0 without a session.
    pub path_data: u16,
    /// The messages whose outcome has yet to be reported.
    pub unsettled: u32,
    /// Each PQLINK_EVENT_DISPLACED.
    pub displaced: u32,
    /// The round trip, or 0 if none has been measured.
    pub round_trip_ms: u32,
    /// When the medium is free for pqlink_link_seal, or 0 if it is now.
    pub ready_at: u64,
}

macro_rules! details {
    ($($(#[$when:meta])? $variant:ident($type:ty),)*) => {
        /// Kept as a value, so that only a caller of `pqlink_link_explain` links the words.
        #[derive(Clone, Copy)]
        pub(crate) enum Detail {
            Plain(Status),
            $($(#[$when])? $variant($type),)*
        }

        $($(#[$when])? impl From<$type> for Detail {
            fn from(why: $type) -> Self {
                Self::$variant(why)
            }
        })*

        impl fmt::Display for Detail {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self {
                    Self::Plain(status) => f.write_str(text(*status).to_str().unwrap_or_default()),
                    $($(#[$when])? Self::$variant(why) => why.fmt(f),)*
                }
            }
        }
    };
}

details! {
    Config(ConfigError),
    Revocation(RevocationError),
    Send(SendError),
    Dropped(DropReason),
    Resume(ResumeError),
    Entropy(trng_pool::Error),
    Event(hybrid_kem::Event),
    Message(messages::Error),
    Outcome(Outcome),
    News(&'static str),
    #[cfg(feature = "device")]
    Device(hybrid_kem_device::Error),
    #[cfg(feature = "device")]
    Upkeep(hybrid_kem_device::Event),
}

impl From<Status> for Detail {
    fn from(status: Status) -> Self {
        Self::Plain(status)
    }
}

impl Detail {
    pub(crate) fn status(self) -> Status {
        match self {
            Self::Plain(status) => status,
            Self::Config(ConfigError::Unsupported) => PQLINK_ERR_UNSUPPORTED,
            Self::Config(ConfigError::Backend(BackendError::Fault)) => PQLINK_ERR_HARDWARE,
            Self::Config(_) | Self::Revocation(_) => PQLINK_ERR_CONFIG,
            Self::Send(SendError::NotConnected) => PQLINK_ERR_NOT_CONNECTED,
            Self::Send(SendError::TooLong) => PQLINK_ERR_TOO_LONG,
            Self::Send(SendError::BufferTooSmall) => PQLINK_ERR_SIZE,
            Self::Send(SendError::Busy) => PQLINK_ERR_BUSY,
            Self::Send(_) => PQLINK_ERR_CIPHER,
            Self::Dropped(_) => PQLINK_ERR_DROPPED,
            Self::Resume(_) => PQLINK_NONE,
            Self::Entropy(why) => pool::status_of(why),
            Self::Message(messages::Error::Full) => PQLINK_ERR_FULL,
            Self::Message(messages::Error::TooLong) => PQLINK_ERR_TOO_LONG,
            Self::Message(messages::Error::PeerLacksMessages) => PQLINK_ERR_PEER_LACKS_MESSAGES,
            Self::Message(messages::Error::SnapshotTooLong) => PQLINK_ERR_SIZE,
            Self::Message(messages::Error::AlreadyInUse) => PQLINK_ERR_TOO_LATE,
            Self::Message(_) => PQLINK_ERR_ARGUMENT,
            Self::Event(_) | Self::Outcome(_) | Self::News(_) => PQLINK_OK,
            #[cfg(feature = "device")]
            Self::Upkeep(_) => PQLINK_OK,
            #[cfg(feature = "device")]
            Self::Device(why) => crate::device::status_of(why),
        }
    }
}

impl Event {
    fn of_link(event: hybrid_kem::Event) -> (Self, Detail) {
        use hybrid_kem::Event::*;
        let mut out = Self::default();
        out.kind = match event {
            Up(_) => PQLINK_EVENT_UP,
            Rekeyed { reason, .. } => {
                out.reason = reason_of(reason);
                PQLINK_EVENT_REKEYED
            }
            Unanswered => PQLINK_EVENT_UNANSWERED,
            HandshakeFailed(_) => PQLINK_EVENT_HANDSHAKE_FAILED,
            RekeyFailed(_) => PQLINK_EVENT_REKEY_FAILED,
            Down(_) => PQLINK_EVENT_DOWN,
            Displaced => PQLINK_EVENT_DISPLACED,
            SessionLost => PQLINK_EVENT_SESSION_LOST,
            PathMtu(mtu) => {
                out.value = mtu.into();
                PQLINK_EVENT_PATH_MTU
            }
            _ => 0,
        };
        (out, event.into())
    }

    pub(crate) fn of_messages(event: messages::Event) -> (Self, Detail) {
        use messages::Event::*;
        let on = |kind, channel: messages::ChannelId, value| Self {
            kind,
            channel: channel.number(),
            value,
            ..Self::default()
        };
        let (out, words) = match event {
            Outcome {
                ticket,
                len,
                outcome,
            } => {
                let mut out = on(PQLINK_EVENT_OUTCOME, ticket.channel, len);
                (out.ticket, out.outcome) = (ticket.serial, outcome_of(outcome));
                return (out, outcome.into());
            }
            Readable(channel) => (on(PQLINK_EVENT_READABLE, channel, 0), "more has arrived"),
            Writable { channel, offset } => (
                on(PQLINK_EVENT_WRITABLE, channel, offset),
                "the outbox has room",
            ),
            Gap { channel, missed } => (
                on(PQLINK_EVENT_GAP, channel, missed),
                "the peer has given up on messages",
            ),
            NewFlow { channel, first } => (
                on(PQLINK_EVENT_NEW_FLOW, channel, first),
                "the peer's messages are of a new flow",
            ),
            PeerLostPlace(channel) => (
                on(PQLINK_EVENT_PEER_LOST_PLACE, channel, 0),
                "the peer has lost its place",
            ),
            PeerLacksMessages => (
                on(PQLINK_EVENT_PEER_LACKS_MESSAGES, Default::default(), 0),
                "the peer takes only plain records",
            ),
            _ => (Self::default(), ""),
        };
        (out, words.into())
    }
}

fn reason_of(reason: RekeyReason) -> u32 {
    match reason {
        RekeyReason::Age => PQLINK_REASON_AGE,
        RekeyReason::Volume => PQLINK_REASON_VOLUME,
        RekeyReason::Congestion => PQLINK_REASON_CONGESTION,
        RekeyReason::Application => PQLINK_REASON_APPLICATION,
        RekeyReason::Peer => PQLINK_REASON_PEER,
        _ => PQLINK_REASON_ANOMALY,
    }
}

fn outcome_of(outcome: Outcome) -> u8 {
    match outcome {
        Outcome::Delivered => PQLINK_OUTCOME_DELIVERED,
        Outcome::Refused(_) => PQLINK_OUTCOME_REFUSED,
        Outcome::Expired {
            may_have_arrived: false,
        } => PQLINK_OUTCOME_UNSENT,
        _ => PQLINK_OUTCOME_EXPIRED,
    }
}

/// Takes the next event, or gives PQLINK_NONE. The link's latest eight are kept, and all of its
/// messages'.
#[unsafe(no_mangle)]
pub extern "C" fn pqlink_link_event(link: Option<&mut Link>, event: Option<&mut Event>) -> Status {
    run(|| {
        let (link, out) = (given(link)?, given(event)?);
        let event = link.inner.poll_event();
        if let (Some(event), Some(layer)) = (event, &mut link.layer) {
            layer.on_link_event(event);
        }
        let event = event.map(Event::of_link);
        let event = event.or_else(|| link.layer.as_mut()?.event(&mut link.inner));
        (*out, link.detail) = event.ok_or(PQLINK_NONE)?;
        Ok(())
    })
}

/// Reads the link's state.
#[unsafe(no_mangle)]
pub extern "C" fn pqlink_link_state(link: Option<&Link>, state: Option<&mut State>) -> Status {
    run(|| {
        let Link {
            inner: link, layer, ..
        } = given(link)?;
        let (stats, session) = (link.stats(), link.session());
        let round_trip = session.and_then(|session| session.round_trip);
        *given(state)? = State {
            records_sent: stats.records_sent,
            records_received: stats.records_received,
            dropped: stats
                .drops()
                .fold(0, |sum, drops| sum.wrapping_add(drops.1)),
            sessions: stats.sessions,
            rekeys: stats.rekeys,
            max_data: session.map_or(0, |session| session.max_data as u16),
            up: session.is_some(),
            idle: link.is_idle() && layer.as_ref().is_none_or(|layer| layer.is_idle()),
            path_data: session.map_or(0, |session| session.path_data as u16),
            unsettled: layer.as_ref().map_or(0, |layer| layer.unsettled()),
            displaced: stats.displaced,
            round_trip_ms: round_trip.map_or(0, |time| time.as_millis() as u32),
            ready_at: link.ready_at().map_or(0, hybrid_kem::Instant::as_millis),
        };
        Ok(())
    })
}

/// The room left in a buffer, which takes as much as fits.
struct Room<'a>(&'a mut [u8]);

impl Write for Room<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let len = text.len().min(self.0.len());
        let filled = self.0.split_off_mut(..len).ok_or(fmt::Error)?;
        filled.copy_from_slice(&text.as_bytes()[..len]);
        Ok(())
    }
}

/// Writes the link's latest error or event in words, with what to check, and returns `text`. The
/// words are cut to fit, end in a NUL, and hold no secret; 200 bytes take any. Without a buffer it
/// returns "".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_link_explain(
    link: Option<&Link>,
    text: *mut c_char,
    size: usize,
) -> *const c_char {
    // SAFETY: the caller's promise.
    let Ok(buffer @ [_, ..]) = (unsafe { memory::bytes_mut(text.cast(), size) }) else {
        return c"".as_ptr();
    };
    buffer.fill(0);
    let detail = link.map_or(Detail::Plain(PQLINK_ERR_ARGUMENT), |link| link.detail);
    _ = write!(Room(&mut buffer[..size - 1]), "{detail}");
    text
}
