//! A node's own settings: as the caller gives them, and as the medium completes them.

use core::time::Duration;

use crate::medium::PLACES;
use crate::time::millis;
use crate::{ConfigError, MIN_MTU, Medium, NodeId};

const HOUR: u64 = 3_600_000;

/// A node's id, medium, timers and limits. The defaults suit UDP over the internet.
///
/// Whatever is not set follows from the [medium](Self::with_medium), in any order of the calls.
#[derive(Clone, Copy, Debug)]
pub struct Config {
    id: NodeId,
    medium: Medium,
    mtu: Option<u16>,
    retry: Option<u64>,
    soft_key_age: Option<u64>,
    hard_key_age: Option<u64>,
    session_age: Option<u64>,
    idle_probe: Option<u64>,
    probes: bool,
    roaming: bool,
    max_peers: u32,
    max_handshakes: u32,
}

/// A [`Config`] that has been completed and checked. Times are in milliseconds.
#[derive(Clone, Copy)]
pub(crate) struct Settings {
    pub(crate) id: NodeId,
    pub(crate) medium: Medium,
    pub(crate) mtu: u16,
    retry: u32,
    /// How long the medium is busy with a probe.
    probe_cost: u32,
    soft_key_age: u64,
    /// The caller chose the soft age, so a policy cannot lengthen it.
    soft_key_age_binds: bool,
    hard_key_age: u64,
    session_age: u64,
    idle_probe: u64,
    /// The caller asked for idle probes, so a node that was dialled sends them too.
    pub(crate) responder_probes: bool,
    pub(crate) probes: bool,
    pub(crate) roaming: bool,
    pub(crate) max_peers: u32,
    pub(crate) max_handshakes: u32,
}

/// The protocol's times. `T` is the retry interval.
#[derive(Clone, Copy)]
pub(crate) enum Span {
    Retry,
    /// How long a replaced epoch still receives.
    Linger,
    /// The least time between two INITs.
    RekeyGap,
    /// The silence after which a sender probes.
    Probe,
    /// The same after many records.
    BusyProbe,
    /// The least time between two QUERYs.
    QueryGap,
    /// The time between two tries of a larger datagram on a path that has narrowed.
    SizeProbe,
    /// The life of a cookie, and of an exchange or slot that makes no progress.
    ExchangeTimeout,
    /// The silence after which a peer is no longer taken to be there.
    LongSilence,
    SlotLife,
    /// A session that is replaced sooner than this has been displaced.
    ShortSession,
    HardKeyAge,
    SessionAge,
    IdleProbe,
}

impl Config {
    /// The age at which a key in use is replaced, on the default medium and without a policy.
    pub const SOFT_KEY_AGE: Duration = Duration::from_secs(30 * 60);
    /// The age at which a key ends its session, on the default medium.
    pub const HARD_KEY_AGE: Duration = Duration::from_secs(4 * 3600);
    /// The life of a session on the default medium.
    pub const SESSION_AGE: Duration = Duration::from_secs(24 * 3600);

    /// The defaults, for the node with this id.
    pub const fn new(id: NodeId) -> Self {
        Self {
            id,
            medium: Medium::ETHERNET,
            mtu: None,
            retry: None,
            soft_key_age: None,
            hard_key_age: None,
            session_age: None,
            idle_probe: None,
            probes: true,
            roaming: true,
            max_peers: 1 << 20,
            max_handshakes: 16_384,
        }
    }

    /// Declares what the path can carry. The MTU, the retry interval, the probes and the key ages
    /// follow from it, and if it has a bit rate the node paces all that it sends.
    #[must_use]
    pub const fn with_medium(mut self, medium: Medium) -> Self {
        self.medium = medium;
        self
    }

    /// The largest whole datagram that this node takes: at least 64, by default 1200. A session
    /// uses the lower of the two nodes' values.
    #[must_use]
    pub const fn with_mtu(mut self, mtu: u16) -> Self {
        self.mtu = Some(mtu);
        self
    }

    /// The shortest wait for a reply, which covers the peer's KEM work: 1 ms to one hour, by default
    /// 500 ms. On a path with a longer round trip the node waits longer by itself.
    ///
    /// The other protocol times are multiples: an old key lingers for 10 of these, rekeys are 20
    /// apart, a sender probes after at most 30, and an exchange fails after 60.
    #[must_use]
    pub const fn with_retry_interval(mut self, interval: Duration) -> Self {
        self.retry = Some(millis(interval));
        self
    }

    /// A key in use is replaced at the `soft` age, even if a policy would keep it longer, and ends
    /// the session at the `hard` age, which is at least twice as long.
    #[must_use]
    pub const fn with_key_age(mut self, soft: Duration, hard: Duration) -> Self {
        self.soft_key_age = Some(millis(soft));
        self.with_hard_key_age(hard)
    }

    /// A key ends its session at this age (4 hours). It is replaced at its policy's greatest age, or
    /// without a policy after 30 minutes, and in any case by half of this.
    ///
    /// A sleep that outlasts either node's hard age costs a handshake on waking.
    #[must_use]
    pub const fn with_hard_key_age(mut self, age: Duration) -> Self {
        self.hard_key_age = Some(millis(age));
        self
    }

    /// A session ends at this age, which is at least the hard key age. The default is 24 hours, or
    /// twice the hard key age if that is longer. The initiator replaces the session with a fresh
    /// handshake at three quarters.
    #[must_use]
    pub const fn with_session_age(mut self, age: Duration) -> Self {
        self.session_age = Some(millis(age));
        self
    }

    /// Whether a node that sends data and hears nothing asks for a sign of life (it does).
    #[must_use]
    pub const fn with_sending_probe(mut self, probes: bool) -> Self {
        self.probes = probes;
        self
    }

    /// Asks for a sign of life after this much silence, even with nothing to send; `Duration::MAX`
    /// turns that off. It is how a node that only listens notices that its peer has restarted, and
    /// it keeps a NAT's mapping open. By default only the node that dialled does so, after 25 s or,
    /// on a metered medium, 20 minutes.
    #[must_use]
    pub const fn with_idle_probe(mut self, silence: Duration) -> Self {
        self.idle_probe = Some(millis(silence));
        self
    }

    /// Whether a responder follows a peer whose address changes (it does).
    #[must_use]
    pub const fn with_roaming(mut self, roaming: bool) -> Self {
        self.roaming = roaming;
        self
    }

    /// Bounds the memory of an endpoint with growing storage: by default 2^20 peers, and 16,384
    /// handshakes and rekeys at once, and at least one of each. Newcomers get at most three quarters
    /// of the latter, and dialling half.
    #[must_use]
    pub const fn with_limits(mut self, peers: u32, handshakes: u32) -> Self {
        self.max_peers = peers;
        self.max_handshakes = handshakes;
        self
    }

    /// The retry interval that these settings come to, with the medium's share.
    pub fn retry_interval(&self) -> Duration {
        Duration::from_millis(self.fill_in().span(Span::Retry))
    }

    /// The MTU that these settings come to.
    pub fn mtu(&self) -> u16 {
        self.mtu.unwrap_or(self.medium.mtu())
    }

    /// The hard key age that these settings come to.
    pub fn hard_key_age(&self) -> Duration {
        Duration::from_millis(self.fill_in().hard_key_age)
    }

    /// The silence after which a node that has dialled probes, as these settings come to.
    pub fn idle_probe(&self) -> Duration {
        Duration::from_millis(self.fill_in().idle_probe)
    }

    /// This is inlined, with what it calls and its callers up to `Link::configure`, so that settings
    /// which are constants are worked out by the compiler. That saves a sensor 640 bytes of flash.
    #[inline(always)]
    pub(crate) fn complete(&self) -> Result<Settings, ConfigError> {
        let settings = self.fill_in();
        let Settings {
            soft_key_age,
            hard_key_age,
            ..
        } = settings;
        if settings.mtu < MIN_MTU {
            Err(ConfigError::MtuTooSmall)
        } else if !(1..=HOUR).contains(&settings.retry.into()) || settings.idle_probe == 0 {
            Err(ConfigError::BadInterval)
        } else if !(1..=hard_key_age / 2).contains(&soft_key_age)
            || settings.session_age < hard_key_age
        {
            Err(ConfigError::BadAges)
        } else if self.max_peers == 0 || self.max_handshakes == 0 {
            Err(ConfigError::Full)
        } else {
            Ok(settings)
        }
    }

    /// "Media" in `docs/reference/protocol.md` explains the figures.
    #[inline(always)]
    fn fill_in(&self) -> Settings {
        let medium = self.medium;
        let mtu = self.mtu.unwrap_or(medium.mtu());
        let (full, small) = (medium.busy(mtu.into()) >> PLACES, medium.busy(32) >> PLACES);
        let (retry, idle_probe, key_age) = match medium.is_metered() {
            true => (1000, HOUR / 3, 6 * HOUR),
            false => (500, 25_000, HOUR / 2),
        };
        // Our last datagram has to cross, and the peer's first may have to wait out its silence.
        let crossing = full + 2 * (medium.air(mtu.into()) >> PLACES);
        let retry = self.retry.unwrap_or((retry + crossing).min(HOUR));
        // A rekey is about a hundred small datagrams' worth, and gets a hundredth of the medium.
        let key_age = (8192 * small).clamp(key_age, 7 * 24 * HOUR);
        let hard_key_age = self.hard_key_age.unwrap_or(8 * key_age);
        let session_age = (48 * key_age)
            .min(90 * 24 * HOUR)
            .max(hard_key_age.saturating_mul(2));
        Settings {
            id: self.id,
            medium,
            mtu,
            retry: retry.try_into().unwrap_or(u32::MAX),
            probe_cost: small.min(HOUR) as u32,
            soft_key_age: self.soft_key_age.unwrap_or(key_age.min(hard_key_age / 2)),
            soft_key_age_binds: self.soft_key_age.is_some(),
            hard_key_age,
            session_age: self.session_age.unwrap_or(session_age),
            idle_probe: self.idle_probe.unwrap_or(idle_probe.max(512 * small)),
            responder_probes: self.idle_probe.is_some(),
            probes: self.probes,
            roaming: self.roaming,
            max_peers: self.max_peers,
            max_handshakes: self.max_handshakes,
        }
    }
}

impl Settings {
    /// What an endpoint holds until it is configured. All zeros, so that a `static` takes no flash.
    pub(crate) const UNSET: Self = Self {
        id: NodeId::new([0; 8]),
        medium: Medium::ZERO,
        mtu: 0,
        retry: 0,
        probe_cost: 0,
        soft_key_age: 0,
        soft_key_age_binds: false,
        hard_key_age: 0,
        session_age: 0,
        idle_probe: 0,
        responder_probes: false,
        probes: false,
        roaming: false,
        max_peers: 0,
        max_handshakes: 0,
    };

    pub(crate) fn is_set(&self) -> bool {
        self.mtu != 0
    }

    /// The age at which a key is replaced, given the greatest that the peer's policy allows.
    pub(crate) fn soft_key_age(&self, policy: Option<Duration>) -> u64 {
        match policy.map(millis) {
            Some(age) if self.soft_key_age_binds => age.min(self.soft_key_age),
            Some(age) => age.min(self.hard_key_age / 2),
            None => self.soft_key_age,
        }
    }

    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline)]
    pub(crate) fn span(&self, span: Span) -> u64 {
        // So many retry intervals, or on a slow medium so many times what a probe costs.
        let (retries, probes): (u32, u32) = match span {
            Span::Retry => (1, 0),
            Span::Linger => (10, 0),
            Span::RekeyGap => (20, 0),
            Span::Probe => (30, 512),
            Span::BusyProbe => (6, 128),
            Span::QueryGap => (1, 16),
            Span::ExchangeTimeout => (60, 0),
            Span::LongSilence => (240, 0),
            Span::SlotLife => (240, 2048),
            Span::ShortSession | Span::SizeProbe => (1200, 0),
            Span::HardKeyAge => return self.hard_key_age,
            Span::SessionAge => return self.session_age,
            Span::IdleProbe => return self.idle_probe,
        };
        (u64::from(self.retry) * u64::from(retries))
            .max(u64::from(self.probe_cost) * u64::from(probes))
    }
}
