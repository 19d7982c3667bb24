//! What the gateway asks of its store, and what the store tells it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hybrid_kem::NodeId;
use hybrid_kem::messages::{Mark, Name};
use tokio::sync::{mpsc, oneshot};

/// The most downlinks that are loaded for a device at once, and so the most that have names.
pub(crate) const PAGE_LEN: usize = 32;

/// Requests take effect in the order in which one thread makes them.
pub(crate) enum Request {
    /// Makes this gateway the device's owner. It draws [`News::Loaded`].
    Claim(Claim, Cause),
    /// The device's session has ended.
    Release(Claim),
    /// These devices have been heard lately.
    Seen(Vec<NodeId>),
    /// It draws [`News::Stored`] and [`News::Room`].
    Uplink(Claim, Mark, Outgoing),
    /// Asks for the downlinks after this one. It draws [`News::Page`].
    Page(Claim, i64),
    /// A downlink has got its name. It draws [`News::Named`].
    Name(Claim, i64, Name),
    /// A downlink has its outcome.
    End(Claim, i64, Outcome),
    /// Downlinks from the service. The answer is the store's time, and none comes without the lease.
    Post(Vec<Downlink>, oneshot::Sender<i64>),
    /// The service will not repeat what was posted before this time.
    ForgetReceipts(i64),
    /// Plain uplinks that cannot stay in memory. The answer is the [`Fed::through`] that covers them.
    Spill(Vec<Outgoing>, oneshot::Sender<i64>),
    /// Sends all that the service has yet to take to this channel, from the oldest on.
    Feed(mpsc::UnboundedSender<Fed>, Order),
    /// The service has taken what had this number.
    Taken(i64),
    /// The service will not take it now. It is fed again within a minute.
    SetAside(i64),
    /// Whether this gateway is able to take downlinks from the broker.
    WantLease(bool),
    /// A revocation list that is in force here.
    List(Arc<[u8]>),
    /// Commits what has been asked, and leaves the rest to the other gateways.
    Stop,
}

/// One session's ownership of a device.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Claim {
    pub(crate) peer: NodeId,
    pub(crate) number: i64,
}

/// Why a device is claimed.
#[derive(Clone, Copy)]
pub(crate) enum Cause {
    /// A session has come up, under a credential with this serial.
    Session(Option<u32>),
    /// What was loaded under this earlier number is out of date.
    Stale(i64),
    /// As `Stale`, because the device has had downlinks that the store knows nothing of.
    Ahead(i64),
}

pub(crate) enum News {
    Loaded(Claim, Loaded),
    Page(Claim, Page),
    /// The device's uplinks up to this one are on the disk.
    Stored(Claim, Name),
    /// Uplinks of this [weight](Outgoing::weight) have left memory.
    Room(usize),
    /// The service has yet to take `max_backlog` of the device's data, so no more is to be stored.
    OverQuota(NodeId),
    UnderQuota(NodeId),
    /// The downlinks up to this one may be sent.
    Named(Claim, Name),
    /// The outcome of a downlink that went as a plain record is on the disk.
    Sent(Claim),
    /// There is new mail for the device.
    Mail(NodeId),
    /// Some of the mail that was loaded for the device must not be sent.
    Stale(NodeId),
    /// Another session owns the device.
    Superseded(Claim),
    /// A revocation list, which may be newer than the one in force.
    List(Arc<[u8]>),
    /// The database has lost transactions that it had committed, as when a backup is restored.
    RolledBack,
    /// A gateway has been started under this one's name.
    Replaced,
}

pub(crate) struct Loaded {
    pub(crate) mark: Option<Mark>,
    pub(crate) last_name: Option<Name>,
    pub(crate) page: Page,
}

#[derive(Default)]
pub(crate) struct Page {
    pub(crate) mail: Vec<Mail>,
    pub(crate) has_more: bool,
}

/// A stored downlink.
pub(crate) struct Mail {
    pub(crate) seq: i64,
    pub(crate) name: Option<Name>,
    pub(crate) expires_at: Instant,
    pub(crate) data: Vec<u8>,
}

/// A downlink as it comes from the service.
pub(crate) struct Downlink {
    pub(crate) peer: NodeId,
    pub(crate) data: Vec<u8>,
    pub(crate) expiry: Option<Duration>,
    pub(crate) correlation: Vec<u8>,
    /// The number under which its sender would repeat it.
    pub(crate) packet: Option<i64>,
    /// Whether its sender may have sent it before.
    pub(crate) may_be_repeat: bool,
}

/// How a downlink ended. The reasons are stable labels.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Outcome {
    Delivered,
    /// It went as a plain record, of which nothing more can be known.
    Sent,
    Expired {
        reason: &'static str,
        may_have_arrived: bool,
    },
    Refused(&'static str),
}

impl Outcome {
    pub(crate) const NAMES: [&str; 4] = ["delivered", "sent", "expired", "refused"];

    pub(crate) fn name(self) -> &'static str {
        Self::NAMES[match self {
            Self::Delivered => 0,
            Self::Sent => 1,
            Self::Expired { .. } => 2,
            Self::Refused(_) => 3,
        }]
    }
}

/// Something for the service.
#[derive(Clone)]
pub(crate) struct Outgoing {
    /// Its number in the store, unless it is only in memory.
    pub(crate) seq: Option<i64>,
    pub(crate) peer: NodeId,
    pub(crate) topic: Topic,
    /// What tells a repeat from a new one. A plain record has none.
    pub(crate) name: String,
    pub(crate) correlation: Vec<u8>,
    pub(crate) data: Vec<u8>,
}

impl Outgoing {
    /// The weight of one that has no data.
    pub(super) const OVERHEAD: usize = 256;

    pub(crate) fn new(peer: NodeId, topic: Topic, data: Vec<u8>) -> Self {
        Self {
            seq: None,
            peer,
            topic,
            name: String::new(),
            correlation: Vec::new(),
            data,
        }
    }

    /// Roughly the memory that it takes.
    pub(crate) fn weight(&self) -> usize {
        Self::OVERHEAD + self.data.len()
    }
}

/// The numbers are stored.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Topic {
    Uplink = 0,
    Recovery = 1,
    Status = 2,
    Result = 3,
    Update = 4,
}

impl Topic {
    pub(super) fn from_column(number: i64) -> Option<Self> {
        use Topic::*;
        let mut all = [Uplink, Recovery, Status, Result, Update].into_iter();
        all.find(|&topic| topic as i64 == number)
    }

    pub(crate) fn name(self) -> &'static str {
        ["uplink", "recovery", "status", "result", "update"][self as usize]
    }
}

/// The order in which a service is fed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Order {
    /// That of the store, which [`Fed::through`] follows.
    Stored,
    /// Each device's rows are in order, and one device's do not wait for another's.
    ByDevice,
}

pub(crate) struct Fed {
    pub(crate) items: Vec<Outgoing>,
    /// Everything up to this number has now been fed.
    pub(crate) through: i64,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Standing {
    /// The last transaction failed.
    Failing,
    /// This gateway has not asked for the lease.
    Working,
    /// It takes the downlinks from the broker.
    HoldsLease,
    /// Another gateway does.
    AwaitsLease,
}
