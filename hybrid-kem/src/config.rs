//! A node's own settings.

use core::time::Duration;

use crate::time::millis;
use crate::{ConfigError, MIN_MTU, NodeId};

/// A node's id, MTU, timers and limits. The defaults suit UDP over the internet.
#[derive(Clone, Copy, Debug)]
pub struct Config {
    pub(crate) id: NodeId,
    pub(crate) mtu: u16,
    retry: u32,
    pub(crate) soft_key_age: u64,
    pub(crate) hard_key_age: u64,
    pub(crate) session_age: u64,
    pub(crate) idle_probe: u64,
    pub(crate) probes: bool,
    pub(crate) roaming: bool,
    pub(crate) max_peers: u32,
    pub(crate) max_handshakes: u32,
}

/// The protocol's times. Those up to `SlotLife` are multiples of the retry interval `T`.
#[derive(Clone, Copy)]
pub(crate) enum Span {
    Retry,
    /// How long a replaced epoch still receives.
    Linger,
    /// The least time between two INITs.
    RekeyGap,
    /// The silence after which a sender probes.
    Probe,
    /// The life of a cookie, and of an exchange or slot that makes no progress.
    ExchangeTimeout,
    SlotLife,
    HardKeyAge,
    /// The age at which an initiator replaces its session.
    Redial,
    SessionAge,
    IdleProbe,
}

impl Config {
    /// The default age at which a key in use is replaced.
    pub const SOFT_KEY_AGE: Duration = Duration::from_secs(30 * 60);
    /// The default age at which a key ends its session.
    pub const HARD_KEY_AGE: Duration = Duration::from_secs(4 * 3600);
    /// The default life of a session.
    pub const SESSION_AGE: Duration = Duration::from_secs(24 * 3600);

    /// The defaults, for the node with this id.
    pub const fn new(id: NodeId) -> Self {
        Self {
            id,
            mtu: 1200,
            retry: 500,
            soft_key_age: const { millis(Self::SOFT_KEY_AGE) },
            hard_key_age: const { millis(Self::HARD_KEY_AGE) },
            session_age: const { millis(Self::SESSION_AGE) },
            idle_probe: u64::MAX,
            probes: true,
            roaming: true,
            max_peers: 1 << 20,
            max_handshakes: 16_384,
        }
    }

    /// The largest whole datagram that this node takes: at least 64, by default 1200. A session
    /// uses the lower of the two nodes' values.
    #[must_use]
    pub const fn with_mtu(mut self, mtu: u16) -> Self {
        self.mtu = mtu;
        self
    }

    /// The first wait for a reply: 1 ms to one hour, by default 500 ms. It must cover a round trip
    /// and the peer's KEM work, and both nodes should agree on it.
    ///
    /// Every other protocol time is a multiple: an old key lingers for 10 of these, rekeys are 20
    /// apart, a sender probes after 30, and an exchange fails after 60.
    #[must_use]
    pub const fn with_retry_interval(mut self, interval: Duration) -> Self {
        let interval = millis(interval);
        self.retry = if interval > u32::MAX as u64 {
            u32::MAX
        } else {
            interval as u32
        };
        self
    }

    /// A key in use is replaced at the `soft` age (30 minutes) and ends the session at the `hard`
    /// age (4 hours), which is at least twice as long. For a node that sleeps, both nodes' hard
    /// ages must outlast the sleep plus the soft age.
    #[must_use]
    pub const fn with_key_age(mut self, soft: Duration, hard: Duration) -> Self {
        self.soft_key_age = millis(soft);
        self.hard_key_age = millis(hard);
        self
    }

    /// A session ends at this age (24 hours), which is at least the hard key age. Its initiator
    /// replaces it with a fresh handshake at three quarters.
    #[must_use]
    pub const fn with_session_age(mut self, age: Duration) -> Self {
        self.session_age = millis(age);
        self
    }

    /// Whether a node that sends data and hears nothing asks for a sign of life (it does).
    #[must_use]
    pub const fn with_sending_probe(mut self, probes: bool) -> Self {
        self.probes = probes;
        self
    }

    /// Asks for a sign of life after this much silence, even with nothing to send (never, by
    /// default). A node that only listens needs it to notice that its peer has rebooted; it also
    /// keeps a NAT's binding open.
    #[must_use]
    pub const fn with_idle_probe(mut self, silence: Duration) -> Self {
        self.idle_probe = millis(silence);
        self
    }

    /// Whether a responder follows a peer whose address changes (it does).
    #[must_use]
    pub const fn with_roaming(mut self, roaming: bool) -> Self {
        self.roaming = roaming;
        self
    }

    /// Bounds the memory of an endpoint with growing storage: by default 2^20 peers, and 16,384
    /// handshakes and rekeys at once. Newcomers get at most three quarters of the latter, and
    /// dialling half.
    #[must_use]
    pub const fn with_limits(mut self, peers: u32, handshakes: u32) -> Self {
        self.max_peers = peers;
        self.max_handshakes = handshakes;
        self
    }

    /// What an endpoint holds until it is configured: all zeros, which [`check`](Self::check) refuses.
    pub(crate) const UNSET: Self = Self {
        id: NodeId::new([0; 8]),
        mtu: 0,
        retry: 0,
        soft_key_age: 0,
        hard_key_age: 0,
        session_age: 0,
        idle_probe: 0,
        probes: false,
        roaming: false,
        max_peers: 0,
        max_handshakes: 0,
    };

    pub(crate) const fn span(&self, span: Span) -> u64 {
        let retries = match span {
            Span::Retry => 1,
            Span::Linger => 10,
            Span::RekeyGap => 20,
            Span::Probe => 30,
            Span::ExchangeTimeout => 60,
            Span::SlotLife => 240,
            Span::HardKeyAge => return self.hard_key_age,
            Span::Redial => return self.session_age - self.session_age / 4,
            Span::SessionAge => return self.session_age,
            Span::IdleProbe => return self.idle_probe,
        };
        self.retry as u64 * retries
    }

    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        if self.mtu < MIN_MTU {
            Err(ConfigError::MtuTooSmall)
        } else if !(1..=3_600_000).contains(&self.retry) || self.idle_probe == 0 {
            Err(ConfigError::BadInterval)
        } else if !(1..=self.hard_key_age / 2).contains(&self.soft_key_age)
            || self.session_age < self.hard_key_age
        {
            Err(ConfigError::BadAges)
        } else if self.max_peers == 0 || self.max_handshakes == 0 {
            Err(ConfigError::Full)
        } else {
            Ok(())
        }
    }
}
