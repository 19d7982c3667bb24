//! What a link tells: events, its state, and reasons in words.

use core::ffi::c_char;
use core::fmt::{self, Write};

use hybrid_kem::fleet::RevocationError;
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

/// A change in the link.
#[repr(C)]
pub struct Event {
    /// A PQLINK_EVENT_ value. Ignore any other.
    pub kind: u32,
    /// For PQLINK_EVENT_REKEYED, a PQLINK_REASON_ value.
    pub reason: u32,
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
    /// No handshake or rekey is under way, so the node may sleep.
    pub idle: bool,
}

macro_rules! details {
    ($($variant:ident($type:ty),)*) => {
        /// Kept as a value, so that only a caller of `pqlink_link_explain` links the words.
        #[derive(Clone, Copy)]
        pub(crate) enum Detail {
            Plain(Status),
            $($variant($type),)*
        }

        $(impl From<$type> for Detail {
            fn from(why: $type) -> Self {
                Self::$variant(why)
            }
        })*

        impl fmt::Display for Detail {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self {
                    Self::Plain(status) => f.write_str(text(*status).to_str().unwrap_or_default()),
                    $(Self::$variant(why) => why.fmt(f),)*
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
            Self::Config(_) | Self::Revocation(_) => PQLINK_ERR_CONFIG,
            Self::Send(SendError::NotConnected) => PQLINK_ERR_NOT_CONNECTED,
            Self::Send(SendError::TooLong) => PQLINK_ERR_TOO_LONG,
            Self::Send(SendError::BufferTooSmall) => PQLINK_ERR_SIZE,
            Self::Send(_) => PQLINK_ERR_CIPHER,
            Self::Dropped(_) => PQLINK_ERR_DROPPED,
            Self::Resume(_) => PQLINK_NONE,
            Self::Entropy(why) => pool::status_of(why),
            Self::Event(_) => PQLINK_OK,
        }
    }
}

/// Takes the next event, or gives PQLINK_NONE. The latest eight are kept.
#[unsafe(no_mangle)]
pub extern "C" fn pqlink_link_event(link: Option<&mut Link>, event: Option<&mut Event>) -> Status {
    use hybrid_kem::Event::*;
    run(|| {
        let (link, out) = (given(link)?, given(event)?);
        let event = link.inner.poll_event().ok_or(PQLINK_NONE)?;
        link.detail = event.into();
        out.kind = match event {
            Up(_) => PQLINK_EVENT_UP,
            Rekeyed { .. } => PQLINK_EVENT_REKEYED,
            Unanswered => PQLINK_EVENT_UNANSWERED,
            HandshakeFailed(_) => PQLINK_EVENT_HANDSHAKE_FAILED,
            RekeyFailed(_) => PQLINK_EVENT_REKEY_FAILED,
            Down(_) => PQLINK_EVENT_DOWN,
            _ => 0,
        };
        out.reason = match event {
            Rekeyed { reason, .. } => match reason {
                RekeyReason::Age => PQLINK_REASON_AGE,
                RekeyReason::Volume => PQLINK_REASON_VOLUME,
                RekeyReason::Congestion => PQLINK_REASON_CONGESTION,
                RekeyReason::Application => PQLINK_REASON_APPLICATION,
                RekeyReason::Peer => PQLINK_REASON_PEER,
                _ => PQLINK_REASON_ANOMALY,
            },
            _ => PQLINK_REASON_NONE,
        };
        Ok(())
    })
}

/// Reads the link's state.
#[unsafe(no_mangle)]
pub extern "C" fn pqlink_link_state(link: Option<&Link>, state: Option<&mut State>) -> Status {
    run(|| {
        let link = &given(link)?.inner;
        let (stats, session) = (link.stats(), link.session());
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
            idle: link.is_idle(),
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
