//! What an endpoint reports: events, sessions and counters.

use core::fmt;
use core::time::Duration;

use crate::fleet::Claims;
use crate::{Address, DownReason, DropReason, Failure, Suite};

/// A change in the link to one peer. For more about the session, ask for its [`SessionInfo`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Event {
    /// A session came up, in place of any earlier one. Data can flow.
    Up(Suite),
    /// Records now go out under new keys.
    Rekeyed {
        /// The number of the new epoch.
        epoch: u16,
        /// What asked for it.
        reason: RekeyReason,
    },
    /// The peer has stopped answering. The session stays open, since the peer may be asleep. A node
    /// that can dial also starts a new handshake.
    Unanswered,
    /// The peer says that it no longer has this session: it has restarted, or the session has ended
    /// there. The plain records sent since the peer was last heard may be lost, so send again what
    /// matters once the new handshake, which starts now, has brought the link up.
    SessionLost,
    /// The path's limit has changed: rekeys and messages now use datagrams of at most this size. A
    /// plain record that holds more than [`SessionInfo::path_data`] may not arrive.
    PathMtu(u16),
    /// The peer has replaced a session that was in use, for at least the third time in a row. Two
    /// devices probably share its id and key, and each loses what it sends while the other is up. A
    /// device that keeps resetting looks the same.
    Displaced,
    /// A handshake failed. A node that dials tries again.
    HandshakeFailed(Failure),
    /// A rekey failed. The current keys stay in use, and it is tried again with the next record.
    RekeyFailed(Failure),
    /// The session ended.
    Down(DownReason),
}

/// What made a rekey due.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum RekeyReason {
    /// The application called `rekey`.
    Application,
    /// The peer asked for it or began it.
    Peer,
    /// The key's age.
    Age,
    /// The amount of traffic under the key.
    Volume,
    /// Errors, replays or forgeries.
    Anomaly,
    /// Other traffic on the link.
    Congestion,
}

/// A session as it stands.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct SessionInfo {
    /// The suite in use.
    pub suite: Suite,
    /// Where records go.
    pub address: Address,
    /// The most data that one record holds.
    pub max_data: usize,
    /// The most data in a record that the path is not known to drop; see [`Event::PathMtu`].
    pub path_data: usize,
    /// The smoothed round trip, once it has been measured.
    pub round_trip: Option<Duration>,
    /// Whether the peer has the message layer, once it has said.
    pub takes_messages: Option<bool>,
    /// This node's id for the session, as captures show it.
    pub id: u32,
    /// The epoch under which records go out.
    pub epoch: u16,
    /// The age of that epoch's keys.
    pub key_age: Duration,
    /// The time since the last valid record from the peer.
    pub silence: Duration,
    /// False from [`Event::Unanswered`] or [`Event::SessionLost`] until the next valid record.
    pub answering: bool,
    /// What the peer's credential says, in a fleet session.
    pub credential: Option<Claims>,
}

/// An endpoint's counters since it was made. The narrow ones wrap.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Stats {
    /// Data records sealed.
    pub records_sent: u64,
    /// Data records delivered.
    pub records_received: u64,
    /// Bytes of data sealed.
    pub bytes_sent: u64,
    /// Bytes of data delivered.
    pub bytes_received: u64,
    /// Sessions that came up.
    pub sessions: u32,
    /// Each [`Event::Displaced`].
    pub displaced: u32,
    /// Changes of epoch.
    pub rekeys: u32,
    /// Handshakes and rekeys that failed.
    pub failures: u32,
    /// Flights sent again for want of a reply.
    pub resends: u32,
    /// Events discarded because they were not polled in time.
    pub events_lost: u32,
    dropped: [u32; DropReason::ALL.len()],
}

impl Stats {
    pub(crate) const ZERO: Self = Self {
        records_sent: 0,
        records_received: 0,
        bytes_sent: 0,
        bytes_received: 0,
        sessions: 0,
        displaced: 0,
        rekeys: 0,
        failures: 0,
        resends: 0,
        events_lost: 0,
        dropped: [0; DropReason::ALL.len()],
    };

    /// The datagrams dropped for one reason.
    pub fn dropped(&self, reason: DropReason) -> u32 {
        self.dropped[reason as usize]
    }

    /// Every reason, with the datagrams dropped for it.
    pub fn drops(&self) -> impl Iterator<Item = (DropReason, u32)> {
        DropReason::ALL.iter().copied().zip(self.dropped)
    }

    pub(crate) fn count_event(&mut self, event: Event) {
        match event {
            Event::Up(_) => bump(&mut self.sessions),
            Event::Rekeyed { .. } => bump(&mut self.rekeys),
            Event::HandshakeFailed(_) | Event::RekeyFailed(_) => bump(&mut self.failures),
            Event::Displaced => bump(&mut self.displaced),
            Event::Unanswered | Event::SessionLost | Event::PathMtu(_) | Event::Down(_) => {}
        }
    }

    pub(crate) fn count_drop(&mut self, reason: DropReason) {
        bump(&mut self.dropped[reason as usize]);
    }
}

pub(crate) fn bump(counter: &mut u32) {
    *counter = counter.wrapping_add(1);
}

impl RekeyReason {
    /// Every [`name`](Self::name), so that a metric can have all its series from the start.
    pub const NAMES: &[&str] = &[
        "application",
        "peer",
        "age",
        "volume",
        "anomaly",
        "congestion",
    ];

    /// The variant's name in snake case: a stable label for logs and metrics.
    pub const fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}

impl fmt::Display for RekeyReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Up(suite) => write!(f, "up under {suite}"),
            Self::Rekeyed { epoch, reason } => write!(f, "rekeyed to epoch {epoch} ({reason})"),
            Self::Unanswered => f.write_str("not answering"),
            Self::SessionLost => f.write_str("the peer has lost the session"),
            Self::PathMtu(size) => write!(f, "the path carries datagrams of up to {size} bytes"),
            Self::Displaced => {
                f.write_str("displaced again and again: two devices may share this id")
            }
            Self::HandshakeFailed(why) => write!(f, "handshake failed: {why}"),
            Self::RekeyFailed(why) => write!(f, "rekey failed: {why}"),
            Self::Down(why) => write!(f, "down: {why}"),
        }
    }
}
